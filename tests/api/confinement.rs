//! G12: a timeline token reveals nothing about other timelines.
//!
//! Every response to the token must be identical before and after other timelines receive entries.

use reqwest::Method;
use serde_json::{Value, json};

use super::routes::{ROUTE_CASES, RequiredAccess};
use crate::dev::{DevServer, parse_reference};
use crate::harness::{ApiClient, build_sample_entry_with, build_sample_id};

/// With this many entries, a query with two filters scans the more selective filter's index, not the timeline's.
const ENTRY_COUNT: u32 = 1500;

/// Builds entry `entry_number`. Even numbers are on the timeline `incident:A`, half of them as log entries and half as
/// audit records. Each odd-numbered entry sorts between two of those, and differs from them only in its timeline.
fn build_timeline_entry(entry_number: u32) -> Value {
    let timeline = parse_reference(if entry_number.is_multiple_of(2) { "incident:A" } else { "incident:B" });
    let subject = if entry_number % 4 < 2 { timeline.clone() } else { parse_reference("schedule:S") };
    let entry_type = if entry_number % 100 < 4 { "trigger" } else { "note" };
    let fields = json!({
        "type": entry_type, "subject": subject, "related": [timeline, parse_reference("team:T")], "summary": format!("A {entry_type}"),
        "actor": parse_reference("user:U7"), "source": "pagerduty", "source_id": format!("PD{}", entry_number / 2),
    });
    build_sample_entry_with(entry_number, fields)
}

/// Returns the path, status and body for every authenticated route, and for up to 3 pages of each filtered list.
async fn collect_responses(api_client: &ApiClient) -> Vec<(String, u16, String)> {
    let mut responses = Vec::new();
    for route_case in ROUTE_CASES.iter().filter(|route_case| {
        route_case.required_access != RequiredAccess::Public && !route_case.route.ends_with("/feed")
    }) {
        let response = route_case.send_request(api_client).await;
        responses.push((route_case.build_path(), response.status, response.body_text));
    }
    let filters = [
        "type=trigger",
        "q=trigger",
        "q=trigger+-note",
        "related=team:T",
        "subject=incident:B",
        "source_id=PD1",
    ];
    let list_paths =
        ["entries?limit=1", "entries?limit=2&order=asc", "timelines/incident/A?limit=3", "export?order=asc"];
    let stats_paths = [
        "stats?interval=minute&group_by=actor",
        "stats?group_by=type",
        "stats?group_by=related&top=2",
        "stats?group_by=ref&interval=all",
        "values?field=related",
        "values?field=summary",
        "fields?limit=100",
    ];
    let native_paths = list_paths
        .into_iter()
        .chain(stats_paths)
        .flat_map(|list_path| filters.map(|filter| format!("/v1/accounts/acme/{list_path}&{filter}")));
    let pagerduty_paths = [
        "/log_entries?total=true&is_overview=true&offset=3&limit=2",
        "/log_entries?total=true&team_ids[]=T&offset=370",
        "/log_entries/PD0?",
        "/audit/records?actions[]=trigger&limit=1",
        "/audit/records?root_resource_types[]=schedules&actor_type=user_reference&limit=2",
        "/audit/records?method_type=browser",
    ];
    for first_page_path in native_paths.chain(pagerduty_paths.map(str::to_owned)) {
        let mut path = first_page_path.clone();
        for _ in 0..3 {
            let response = api_client.get(&path).await.assert_status(200);
            let page: Value = serde_json::from_str(&response.body_text).unwrap_or_default();
            responses.push((path, response.status, response.body_text));
            let Some(cursor) = page["next_cursor"].as_str() else { break };
            path = format!("{first_page_path}&cursor={cursor}");
        }
    }
    responses
}

/// Returns all entries of the feed. Cursors are omitted, because they are positions in the log that all accounts share.
async fn read_feed(api_client: &ApiClient, filter: &str) -> Vec<Value> {
    let mut entries = Vec::new();
    let mut cursor_parameter = String::new();
    loop {
        let mut page = api_client
            .get(&format!("/v1/accounts/acme/feed?limit=1000&{filter}{cursor_parameter}"))
            .await
            .assert_status(200)
            .json();
        entries.append(page["entries"].as_array_mut().unwrap());
        if page["caught_up"] == true {
            return entries;
        }
        cursor_parameter = format!("&cursor={}", page["next_cursor"].as_str().unwrap());
    }
}

#[tokio::test]
async fn g12_timeline_token_reveals_nothing_about_other_timelines() {
    let dev_server = DevServer::start().await;
    let command = "token --key .annal/signing.key --account acme --scope read --timeline incident:A";
    let api_client = dev_server
        .api_client
        .with_token(&dev_server.build_annal_command(command).run().await.assert_success());
    let read_visible_data = async || {
        (
            collect_responses(&api_client).await,
            [read_feed(&api_client, "").await, read_feed(&api_client, "q=trigger").await],
        )
    };
    dev_server.publish_entries((0..ENTRY_COUNT).step_by(2).map(build_timeline_entry)).await;
    let (responses_before, feeds_before) = read_visible_data().await;
    // The timeline has half of the `ENTRY_COUNT` entries, and 4% of those have the type `trigger`.
    assert_eq!(feeds_before.each_ref().map(Vec::len), [750, 30]);

    dev_server.publish_entries((1..ENTRY_COUNT).step_by(2).map(build_timeline_entry)).await;
    dev_server.post_erasure(json!({"ids": [build_sample_id(5)]})).await;
    dev_server
        .api_client
        .post("/v1/accounts/*/redactions", r#"{"before":"2000-01-01","reason":"why"}"#)
        .await
        .assert_status(202);
    let (responses_after, feeds_after) = read_visible_data().await;

    for (response_before, response_after) in responses_before.iter().zip(&responses_after) {
        let (path, _, body_before) = response_before;
        let (_, _, body_after) = response_after;
        assert!(
            response_before == response_after,
            "{path} returned\n{body_before:.1500}\nand then\n{body_after:.1500}"
        );
    }
    assert_eq!(responses_after.len(), responses_before.len());
    assert!(
        feeds_after == feeds_before,
        "the feeds changed; entry counts before: {:?}, after: {:?}",
        feeds_before.each_ref().map(Vec::len),
        feeds_after.each_ref().map(Vec::len)
    );

    // The stream is in log order, so the delivery of this entry implies that all earlier records were processed.
    dev_server.publish_entries([build_timeline_entry(ENTRY_COUNT)]).await;
    let request =
        api_client.build_request(Method::GET, "/v1/accounts/acme/feed").header("accept", "text/event-stream");
    let mut stream = request.send().await.unwrap();
    let mut events = String::new();
    while !events.contains(&build_sample_id(ENTRY_COUNT)) {
        events += &String::from_utf8_lossy(&stream.chunk().await.unwrap().unwrap());
    }
    for forbidden_text in [r#""id":"B""#, "annal.redaction", "annal.floor"] {
        assert!(!events.contains(forbidden_text), "the event stream contains `{forbidden_text}`");
    }
}
