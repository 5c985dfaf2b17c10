//! An empty result has `hints` if its filter is a likely mistake. Hints reveal nothing outside the token's scope.

use serde_json::{Value, json};

use super::ACME_PATH;
use crate::dev::{DevServer, parse_reference};
use crate::harness::{ApiClient, build_sample_entry, build_sample_entry_with, get_entry_time};

/// The number of entries that follow entry 1, so that entry 1 is not among the newest entries that hints sample.
const LATER_ENTRY_COUNT: u32 = 300;

/// Starts a server whose entries 1 and 1000 have unusual values, and are not on the timeline `incident:P1`.
async fn start_server_with_entries() -> DevServer {
    let dev_server = DevServer::start().await;
    let old_fields = json!({
        "type": "ConsoleLogin", "subject": parse_reference("host:db1"),
        "actor": {"type": "user", "id": "U42", "name": "Ada Lovelace"},
        "summary": "The quota is exceeded", "context": {"user_agent": "curl/8.5"},
    });
    let new_fields = json!({
        "type": "user.login", "subject": parse_reference("host:db2"),
        "details": {"role": "Admin", "amount": 4000, "due": "2026-03-04T10:00:00Z", "body": r#"{"owner":"Lee"}"#},
    });
    let unusual_entries = [build_sample_entry_with(1, old_fields), build_sample_entry_with(1000, new_fields)];
    dev_server
        .publish_entries((2..2 + LATER_ENTRY_COUNT).map(build_sample_entry).chain(unusual_entries))
        .await;
    dev_server
}

/// Returns the `hints` of an empty result, or `null` if it has none.
async fn get_hints(api_client: &ApiClient, path: &str) -> Value {
    let body = api_client.get(path).await.assert_status(200).json();
    assert!(
        body["entries"] == json!([]) || body["total"] == 0,
        "expected an empty result for {path}, found {body}"
    );
    body["hints"].clone()
}

#[tokio::test]
async fn an_empty_result_has_a_hint_for_each_likely_mistake() {
    let dev_server = start_server_with_entries().await;
    for (filter, expected_text) in [
        (
            "q=tpye:login",
            "`tpye` is not a field, so `tpye:login` was searched as text. Did you mean `type:login`?",
        ),
        ("q=actor.id:U42", "`actor:U42`"),
        ("q=detail.role:owner", "`details.role:owner`"),
        ("q=role:owner", "`details.role:owner`"),
        ("q=since:7d", "separate parameter"),
        ("q=type%3Dnote", "`type:note`"),
        ("q=ada+or+bob", "Write `OR`"),
        ("q=type:note+type:user.login", "`type:note OR type:user.login`"),
        ("type=-page.view", "`-type:page.view`"),
        ("type=-page.*", "`-type:page.*`"),
        ("type=note,user.login", "`type:note OR type:user.login`"),
        ("correlation_id=order*", "`correlation_id:order*`"),
        ("type=consolelogin", "`type=ConsoleLogin`"),
        ("q=type:console*", "`type:Console*`"),
        ("q=details.role:admin", "`details.role:Admin`"),
        ("q=actor:u42", "`actor:U42`"),
        ("type=user", "`type=user.*`"),
        ("q=type:login", "`type:user.login`"),
        ("type=user.lgoin", "`type=user.login`"),
        ("q=actor:Ada", "`ref:user:U42`"),
        ("timeline=user:U42", "`user:U42` occurs as `actor`"),
        ("timeline=incident:p1", "`incident:P1`"),
        ("q=details.rloe:*", "No recent entry has a value at `details.rloe`. Did you mean `details.role`?"),
        ("q=details.body.onwer:*", "`details.body.owner`"),
        ("q=user_agent:curl", "`user_agent:curl*`"),
        ("q=summary:quota", "whole value. For these words in any value, use the query `quota`."),
        ("q=deploy+NOT+ERROR", "`-ERROR`"),
        ("q=deploy+NOT+ERROR&type=note", "`-ERROR`"),
        ("q=created_at:%3E2026-01-01", "`since` and `until`"),
        ("q=time:%3E2026-01-01T10:00:00Z", "`since` and `until`"),
        ("q=details.amount:%3E%3D1,000", "`details.amount:>=1000`"),
        ("q=details.amount:1,000..5,000", "`details.amount:1000..5000`"),
        ("q=details.amount:!%3D3", "`-details.amount:3`"),
        ("q=details.amount:%3D40", "`details.amount:40`"),
        ("q=type:!%3Dnote", "`-type:note`"),
        ("q=details.due:%3E%3D2026", "`details.due:>=2026-01`"),
        ("q=details.due:2026..2027", "`details.due:2026-01..2027-12`"),
        ("since=2024-01-01&until=2024-01-01", "`since` equals `until`"),
        ("since=2025-01-01", &format!("The newest entry is from {}", get_entry_time(1000))),
        ("until=2023-01-01", &format!("The oldest entry is from {}", get_entry_time(1))),
    ] {
        for route in ["entries", "stats"] {
            let hints = get_hints(&dev_server.api_client, &format!("{ACME_PATH}/{route}?{filter}")).await;
            assert!(
                hints[0].as_str().is_some_and(|hint| hint.contains(expected_text)),
                "{route}?{filter}: expected {expected_text:?} in the first of {hints}"
            );
            assert_eq!(hints[1], Value::Null, "{route}?{filter}: {hints}");
        }
    }
    let hints =
        get_hints(&dev_server.api_client, &format!("{ACME_PATH}/timelines/incident/P1?type=Note")).await;
    assert_eq!(hints, json!(["Values are case-sensitive. Did you mean `type=note`?"]));
}

#[tokio::test]
async fn hints_are_absent_without_a_likely_mistake_and_after_the_first_page() {
    let dev_server = start_server_with_entries().await;
    for route in [
        "entries?q=absent",
        "entries?q=arn:aws:s3:::logs*",
        "entries?q=https://example.com",
        "entries?q=%22this+or+tpye:that%22",
        "entries?q=details.role:owner",
        "entries?q=details.amount:40",
        "entries?q=details.amount:2026..2027",
        "entries?q=type:absent+NOT+ERROR",
        "entries?type=ConsoleLogin&outcome=failure",
        "timelines/incident/P404",
        "entries?type=Note&cursor=desc.7ZZZZZZZZZZZZZZZZZZZZZZZZZ",
    ] {
        assert_eq!(
            get_hints(&dev_server.api_client, &format!("{ACME_PATH}/{route}")).await,
            Value::Null,
            "{route}"
        );
    }
    assert_eq!(dev_server.get_json("entries?q=note+OR+tpye:login").await["hints"], Value::Null);
}

#[tokio::test]
async fn g12_hints_do_not_depend_on_entries_outside_the_token() {
    let dev_server = start_server_with_entries().await;
    dev_server.publish_entries([build_sample_entry_with(5, json!({"account": "globex"}))]).await;
    for (account, token_options, newest_number, oldest_number) in
        [("acme", "--timeline incident:P1", 1 + LATER_ENTRY_COUNT, 2), ("globex", "--ttl 1h", 5, 5)]
    {
        let token = dev_server.create_read_token(&format!("--account {account} {token_options}")).await;
        let api_client = dev_server.api_client.with_token(&token);
        let newest_hint =
            format!("The newest entry is from {}, which is before `since`.", get_entry_time(newest_number));
        let oldest_hint = format!(
            "The oldest entry is from {}, which is not before `until`.",
            get_entry_time(oldest_number)
        );
        let details_path_hints = json!(["No recent entry has a value at `details.role`."]);
        for (filter, expected_hints) in [
            ("type=consolelogin", Value::Null),
            ("type=user", Value::Null),
            ("q=actor:u42", Value::Null),
            ("q=actor:Ada", Value::Null),
            ("q=user_agent:curl", Value::Null),
            ("q=summary:quota", Value::Null),
            ("subject=user:U42", Value::Null),
            ("q=details.role:admin", details_path_hints),
            ("since=2025-01-01", json!([newest_hint])),
            ("until=2023-01-01", json!([oldest_hint])),
        ] {
            for route in ["entries", "stats"] {
                let path = format!("/v1/accounts/{account}/{route}?{filter}");
                assert_eq!(get_hints(&api_client, &path).await, expected_hints, "{path}");
            }
        }
    }
}

#[tokio::test]
async fn commands_print_hints_to_standard_error() {
    let dev_server = start_server_with_entries().await;
    for command_line in [
        "search type:Note",
        "timeline incident:P1 --type Note",
        "stats --type Note",
        "export -q type:Note",
        "export -q type:Note --output empty.parquet",
        "redact -q type:Note --reason test",
    ] {
        let output = dev_server.build_annal_command(&format!("{command_line} --account acme")).run().await;
        assert!(
            output.stderr.contains("hint: Values are case-sensitive."),
            "{command_line}: {}",
            output.stderr
        );
        assert!(!output.assert_success().contains("hint: "), "{command_line}");
    }
}
