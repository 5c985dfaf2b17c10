//! PagerDuty's routes, against `annal dev`.

use reqwest::Method;
use serde_json::{Value, json};

use super::events::{build_audit_record, build_log_entry, import_event, merge_fields};
use super::tokens::create_client_with_claims;
use crate::dev::{DevServer, get_entry_numbers, parse_reference};
use crate::harness::{
    ApiClient, ApiResponse, build_sample_entries, build_sample_entry_with, build_sample_id, get_entry_time,
};

/// Starts `annal dev`, publishes `entries`, and returns a client that can read `acme`.
async fn start_with_entries(entries: impl IntoIterator<Item = Value>) -> (DevServer, ApiClient) {
    let dev_server = DevServer::start().await;
    dev_server.publish_entries(entries).await;
    let api_client = create_client_with_claims(&dev_server, json!({})).await;
    (dev_server, api_client)
}

async fn get_json(api_client: &ApiClient, path: &str) -> Value {
    api_client.get(path).await.assert_status(200).json()
}

#[tokio::test]
async fn imported_event_is_served_unchanged_until_it_is_redacted() {
    let entries = [import_event(&build_log_entry()), import_event(&build_audit_record())];
    let same_source_id_entry =
        build_sample_entry_with(1, json!({"source": "billing", "source_id": "R2XQ7LM"}));
    let (dev_server, api_client) =
        start_with_entries(entries.iter().cloned().chain([same_source_id_entry])).await;

    let expected =
        merge_fields(build_log_entry(), json!({"self": format!("{}/log_entries/R2XQ7LM", api_client.url)}));
    assert_eq!(
        get_json(&api_client, "/log_entries/R2XQ7LM?incident_id=PI9").await,
        json!({"log_entry": expected})
    );
    assert_eq!(
        get_json(&api_client, &format!("/log_entries/{}", entries[0]["id"].as_str().unwrap())).await["log_entry"],
        expected
    );
    let expected_page =
        json!({"log_entries": [expected], "limit": 25, "offset": 0, "more": false, "total": null});
    assert_eq!(get_json(&api_client, "/incidents/PI9/log_entries").await, expected_page);
    let expected_page = json!({"records": [build_audit_record()], "limit": 25, "next_cursor": null});
    assert_eq!(get_json(&api_client, "/escalation_policies/PE4/audit/records").await, expected_page);
    api_client.get("/log_entries/k3-Vb_9").await.assert_status(404);

    dev_server.post_erasure(json!({"ids": [entries[0]["id"], entries[1]["id"]]})).await;
    for (path, id) in [("/log_entries/R2XQ7LM", "R2XQ7LM"), ("/audit/records", "k3-Vb_9")] {
        let response_body = api_client.get(path).await.assert_status(200).body_text;
        let redacted_substrings =
            ["Grace", "train", "Disk", "Storage", "Weekends", "192.0.2.7", "9fQx", "num_loops"];
        assert!(
            response_body.contains(id)
                && !redacted_substrings.iter().any(|substring| response_body.contains(substring)),
            "expected `{id}` and none of {redacted_substrings:?} in {response_body}"
        );
    }
}

#[tokio::test]
async fn native_entries_are_served_in_pagerduty_format() {
    let actor = json!({"type": "user", "id": "U7", "name": "Grace"});
    let details = json!({"channel": {"type": "sms"}, "level": 2});
    let (_dev_server, api_client) = start_with_entries([
        build_sample_entry_with(1, json!({"type": "escalate", "actor": actor, "details": details})),
        build_sample_entry_with(
            2,
            json!({"type": "sign_in", "subject": null, "actor": actor, "details": {"tries": 3}}),
        ),
    ])
    .await;
    let build_reference = |resource_type: &str, id: &str, name: Value| json!({"id": id, "type": format!("{resource_type}_reference"), "summary": name, "self": null, "html_url": null});
    let path = format!("/log_entries/{}", build_sample_id(1));
    let expected_actor = build_reference("user", "U7", json!("Grace"));
    let expected = json!({
        "id": build_sample_id(1), "type": "escalate_log_entry", "summary": "Note 1", "created_at": "2024-01-01T00:00:01Z",
        "self": format!("{}{path}", api_client.url), "html_url": null, "agent": expected_actor, "channel": {"type": "sms"},
        "incident": build_reference("incident", "P1", json!(null)), "service": build_reference("service", "checkout", json!(null)),
        "teams": [], "contexts": [], "event_details": {"level": "2"},
    });
    assert_eq!(get_json(&api_client, "/log_entries").await["log_entries"], json!([expected]));
    let localized_entry = get_json(
        &api_client,
        &format!("{path}?time_zone=Asia/Kolkata&include[]=incidents"),
    )
    .await["log_entry"]
        .take();
    assert_eq!(
        [&localized_entry["created_at"], &localized_entry["incident"]["type"]],
        ["2024-01-01T05:30:01+05:30", "incident"]
    );

    let record = get_json(&api_client, "/audit/records").await["records"][0].take();
    assert_eq!([&record["action"], &record["execution_time"]], ["sign_in", "2024-01-01T00:00:02.000Z"]);
    assert_eq!(
        (&record["actors"], &record["root_resource"]),
        (&json!([expected_actor]), &build_reference("account", "acme", json!(null)))
    );
    assert_eq!(record["details"]["fields"], json!([{"name": "tries", "value": "3"}]));
}

#[tokio::test]
async fn every_filter_restricts_its_list() {
    let user = parse_reference("user:U7");
    let api_key = parse_reference("api_key:U7");
    let service = parse_reference("service:S1");
    let build_method_details = |token| json!({"method": {"type": "api_token", "truncated_token": token}});
    let (_dev_server, api_client) = start_with_entries([
        build_sample_entry_with(1, json!({"type": "trigger", "related": [parse_reference("team:T1")]})),
        build_sample_entry_with(2, json!({"type": "notify", "actor": user, "related": [parse_reference("team:T2")]})),
        build_sample_entry_with(3, json!({"type": "resolve", "subject": parse_reference("incident:P2"), "related": [parse_reference("incident:P1")]})),
        build_sample_entry_with(4, json!({"type": "create", "subject": service, "actor": user, "details": build_method_details("aaaa")})),
        build_sample_entry_with(5, json!({"type": "update", "subject": service, "actor": api_key, "details": build_method_details("bbbb")})),
        build_sample_entry_with(6, json!({"type": "delete", "subject": parse_reference("schedule:S1"), "related": [service]})),
        build_sample_entry_with(7, json!({"subject": null, "related": [parse_reference("incident:P1")]})),
    ])
    .await;
    let format_time_range =
        |since, until| format!("since={}&until={}", get_entry_time(since), get_entry_time(until));
    for (path, expected_numbers) in [
        ("/log_entries?", &[3, 2, 1][..]),
        (&format!("/log_entries?{}", format_time_range(2, 3)), &[2]),
        ("/log_entries?since=2024-01-01T01:00:02&time_zone=Europe/Paris", &[3, 2]),
        ("/log_entries?is_overview=1", &[3, 1]),
        ("/log_entries?is_overview=false&since=&team_ids%5B%5D=T1&team_ids[]=T2&", &[2, 1]),
        ("/incidents/P1/log_entries?", &[2, 1]),
        ("/incidents/P3/log_entries?", &[]),
        ("/users/U7/log_entries?", &[2]),
        ("/audit/records?cursor=", &[7, 6, 5, 4]),
        (&format!("/audit/records?{}", format_time_range(5, 7)), &[6, 5]),
        ("/audit/records?root_resource_types[]=services&root_resource_types[]=incidents", &[5, 4]),
        ("/audit/records?root_resources_types[]=schedules", &[6]),
        ("/audit/records?actions[]=create&actions[]=delete", &[6, 4]),
        ("/audit/records?actor_type=api_key_reference", &[5]),
        ("/audit/records?actor_type=user_reference&actor_id=U7", &[4]),
        ("/audit/records?method_type=other", &[7, 6]),
        ("/audit/records?method_type=api_token&method_truncated_token=aaaa", &[4]),
        ("/services/S1/audit/records?", &[5, 4]),
        ("/v3/schedules/S1/audit/records?", &[6]),
    ] {
        let page = get_json(&api_client, &format!("{path}&total=true")).await;
        assert_eq!(
            get_entry_numbers(page.get("records").unwrap_or(&page["log_entries"]).as_array().unwrap()),
            expected_numbers,
            "{path}"
        );
        assert!(page.get("total").is_none_or(|total_count| total_count == expected_numbers.len()), "{path}");
    }
    let paged_records =
        api_client.list_all_pages("/audit/records?method_type=api_token&limit=1", "records").await;
    assert_eq!(get_entry_numbers(&paged_records), [5, 4]);
}

#[tokio::test]
async fn non_final_page_is_full_regardless_of_entry_size() {
    let build_large_entry =
        |entry_number| build_sample_entry_with(entry_number, json!({"summary": "x".repeat(200_000)}));
    let (_dev_server, api_client) = start_with_entries(
        build_sample_entries(1..=150).into_iter().chain((151..=200).map(build_large_entry)),
    )
    .await;
    for (query, expected_limit, newest_number, entry_count, has_more) in [
        ("limit=5&limit=1000", 100, 200, 100, true),
        ("limit=100&offset=100", 100, 100, 100, false),
        ("offset=190", 25, 10, 10, false),
        ("offset=99999999999", 25, 0, 0, false),
    ] {
        let page = get_json(&api_client, &format!("/log_entries?{query}")).await;
        assert_eq!(
            get_entry_numbers(page["log_entries"].as_array().unwrap()),
            Vec::from_iter((1..=newest_number).rev().take(entry_count))
        );
        assert_eq!((&page["limit"], &page["more"]), (&json!(expected_limit), &json!(has_more)), "{query}");
    }
}

#[tokio::test]
async fn errors_use_pagerduty_format_and_ignored_parameters_are_reported() {
    let (dev_server, api_client) = start_with_entries(build_sample_entries([1])).await;
    let anonymous_client = ApiClient::new(&api_client.url);
    let publisher_client = create_client_with_claims(&dev_server, json!({"scope": "publish"})).await;
    for (calling_client, path, expected_status, expected_code, expected_substring) in [
        (&api_client, "/log_entries?limit=0", 400, 2001, "`limit`"),
        (&api_client, "/log_entries?offset=-1", 400, 2001, "`offset`"),
        (&api_client, "/log_entries?total=maybe", 400, 2001, "`total`"),
        (&api_client, "/log_entries?since=yesterday", 400, 2001, "`since`"),
        (&api_client, "/log_entries?since=2024-02-01&until=2024-01-01", 400, 2001, "`until`"),
        (&api_client, "/log_entries?time_zone=Mars", 400, 2001, "`time_zone`"),
        (&api_client, "/log_entries?team_ids[]=", 400, 2001, "`team_ids[]`"),
        (&api_client, "/log_entries/%FF", 400, 2001, "UTF-8"),
        (&api_client, "/audit/records?cursor=17", 400, 2001, "`cursor`"),
        (&api_client, "/audit/records?actor_id=U7", 400, 2001, "`actor_type`"),
        (&api_client, "/audit/records?method_truncated_token=a", 400, 2001, "`method_type`"),
        (&dev_server.api_client, "/log_entries", 400, 2001, "`account`"),
        (&anonymous_client, "/log_entries", 401, 2006, "token"),
        (&publisher_client, "/audit/records", 403, 2010, "`read`"),
        (&api_client, "/log_entries/PNOSUCH", 404, 2100, "log entry"),
        (&api_client, "/log_entries?at_least=0:99&wait=0", 503, 2000, "`at_least`"),
    ] {
        let response = calling_client.get(path).await.assert_status(expected_status);
        assert_eq!(response.header("content-type"), Some("application/json"));
        assert_eq!(response.header("retry-after").is_some(), expected_status == 503);
        assert!(
            response.json()["error"]["code"] == expected_code
                && response.body_text.contains(expected_substring),
            "{path}: expected code {expected_code} and {expected_substring:?} in {}",
            response.body_text
        );
    }
    let put_request = api_client
        .build_request(Method::PUT, &format!("/log_entries/{}/channel", build_sample_id(1)))
        .body("{}");
    assert!(
        ApiResponse::from_request(put_request).await.assert_status(405).json()["error"]["errors"][0]
            .as_str()
            .unwrap()
            .contains("immutable")
    );

    let response =
        api_client.get("/log_entries?Since=2030-01-01&include[]=channels&include[]=alerts&a%0Ab=1").await;
    let ignored_parameters =
        response.assert_status(200).header("annal-ignored-parameters").map(str::to_owned);
    assert_eq!(ignored_parameters.as_deref(), Some("Since, a%0Ab, include[]=alerts"));
    assert_eq!(
        dev_server
            .api_client
            .get("/log_entries?account=acme")
            .await
            .assert_status(200)
            .header("annal-ignored-parameters"),
        None
    );
}
