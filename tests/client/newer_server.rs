//! The client accepts enum values and fields that a newer server has added.

use annal_client::Query;
use serde_json::{Value, json};

use super::create_client;
use super::mock_servers::{MOCK_TOKEN, MockRegionServer, build_response, build_served_entries};
use crate::harness::get_entry_time;

async fn start_server(response_body: Value) -> MockRegionServer {
    MockRegionServer::new(move |_| build_response(0, response_body.to_string())).await
}

#[tokio::test]
async fn entry_with_an_unknown_outcome_is_returned_with_its_json() {
    let mut entries = build_served_entries(&[1]);
    entries[0]["outcome"] = json!("partial");
    let server = start_server(json!({"entries": entries, "next_cursor": null, "new_field": 1})).await;

    let page = create_client(&[&server.url], MOCK_TOKEN).page(&Query::new("acme"), None).await.unwrap();

    assert_eq!(page.entries[0].outcome, None);
    assert_eq!(serde_json::from_str::<Value>(page.entries[0].json()).unwrap(), entries[0]);
}

#[tokio::test]
async fn unknown_state_and_halt_cause_are_reported_as_unknown() {
    let partition = json!({
        "topic": "log", "partition": 0, "current": true, "next_offset": 3, "position": null,
        "lag_records": 0, "lag_seconds": 0.0, "owner": null, "gaps": [],
        "halted": {"cause": "new_cause", "detail": "the hint"},
    });
    let server = start_server(json!({
        "stack": "east", "state": "new_state", "lag_seconds": 0.0, "search_lag_seconds": 0.0,
        "partitions": [partition],
    }))
    .await;

    let status = create_client(&[&server.url], MOCK_TOKEN).status().await.unwrap();

    let halt = status.partitions[0].halted.as_ref().unwrap();
    assert_eq!(status.state.as_str(), "unknown");
    assert_eq!(halt.cause.as_str(), "unknown");
    assert_eq!(halt.detail, "the hint");
}

#[tokio::test]
async fn reject_with_an_unknown_reason_is_listed() {
    let reject = json!({
        "position": "log:0:4", "received_at": get_entry_time(1), "account": "acme", "id": null,
        "reason": "new_reason", "detail": "the rule", "bytes_base64": null,
    });
    let server = start_server(json!({"rejects": [reject], "next_cursor": null})).await;

    let page = create_client(&[&server.url], MOCK_TOKEN).rejects("acme", 10, None).await.unwrap();

    assert_eq!(page.rejects[0].reason.as_str(), "unknown");
    assert_eq!(page.rejects[0].detail.as_deref(), Some("the rule"));
}
