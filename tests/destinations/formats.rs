//! OCSF, and the limits that Datadog imposes on the encoding.

use annal_destinations::{Message, Outcome, get_batch_limits};
use annal_shared::destination_settings::DestinationKind::{Datadog, Webhook};
use annal_shared::destination_settings::{DestinationFormat, DestinationKind, DestinationSettings};
use serde_json::{Value, json};

use super::mock_receiver::{MockReceiver, RecordedRequest};
use super::{
    SAMPLE_SECRET, build_message, build_secrets, build_served_entry, create_sender, run_python_tool,
};

/// Sends `message` as OCSF to a mock, and returns the request.
async fn send_as_ocsf(kind: DestinationKind, message: Message) -> RecordedRequest {
    let receiver = MockReceiver::start().await;
    let settings = DestinationSettings {
        format: DestinationFormat::Ocsf,
        ..DestinationSettings::new(kind, &receiver.url)
    };
    assert_eq!(
        create_sender(&settings, &build_secrets(kind)).send_message(message).await,
        Outcome::Delivered
    );
    receiver.drain_requests().remove(0)
}

async fn convert_to_ocsf(message: Message) -> Vec<Value> {
    send_as_ocsf(Webhook, message).await.parse_body()["data"].as_array().unwrap().clone()
}

#[tokio::test]
#[ignore = "needs Python tools; run scripts/test"]
async fn ocsf_events_match_the_schema() {
    let complete_entry = json!({
        "type": "user.update",
        "actor": {"type": "user", "id": "U7", "name": "Grace \"G\""},
        "impersonator": {"type": "staff", "id": "S1"},
        "details": {"level": 2},
        "outcome": "failure",
        "context": {"ip": "2001:DB8::1", "user_agent": "curl"},
        "correlation_id": "C1",
        "source": "orders",
        "source_id": "7",
        "colour": "red",
    });
    let entries = [
        build_served_entry(1, complete_entry),
        build_served_entry(2, json!({"subject": null, "related": null, "summary": null, "redacted": true})),
        build_served_entry(3, json!({"context": {"ip": "not an address"}})),
    ];
    let mut events = convert_to_ocsf(build_message(&entries)).await;
    for (pointer, expected_value) in [
        ("/type_uid", json!(600_303)),
        ("/time", json!(1_704_067_201_000_i64)),
        ("/status_id", json!(2)),
        ("/actor/user/uid", json!("U7")),
        ("/src_endpoint/ip", json!("2001:db8::1")),
        ("/resources/1/uid", json!("checkout")),
        ("/metadata/tenant_uid", json!("acme")),
        ("/unmapped/details/level", json!(2)),
        ("/unmapped/impersonator/uid", json!("S1")),
        ("/unmapped/unknown_fields/colour", json!("red")),
    ] {
        assert_eq!(events[0].pointer(pointer), Some(&expected_value), "{pointer} in {}", events[0]);
    }
    events.extend(convert_to_ocsf(Message::Test).await);
    // The empty object shows that the validator reports errors.
    events.push(json!({}));
    let mut error_lists = run_python_tool("validate_ocsf.py", &events).await;
    assert_ne!(error_lists.pop(), Some(json!([])));
    assert_eq!(error_lists, vec![json!([]); 4]);
}

#[tokio::test]
async fn ocsf_activity_is_derived_from_the_verb_of_the_type() {
    let entry_types =
        ["list.create", "CreateAccessList", "report_viewed", "s3:DeleteObject", "list.archive", "address"];
    let entries = entry_types.map(|entry_type| build_served_entry(1, json!({"type": entry_type})));
    let events = convert_to_ocsf(build_message(&entries)).await;
    let activity_ids: Vec<_> = events.iter().map(|event| event["activity_id"].clone()).collect();
    assert_eq!(activity_ids, [1, 1, 2, 4, 99, 99]);
}

#[tokio::test]
async fn full_datadog_batch_is_within_the_size_count_and_age_limits() {
    let limits = get_batch_limits(Datadog);
    let overhead_bytes = build_served_entry(0, json!({"type": ""})).len();
    let summary = "x".repeat(limits.max_bytes / limits.max_entry_count - overhead_bytes);
    let entries = vec![build_served_entry(0, json!({"summary": summary})); limits.max_entry_count];
    let started_millis = jiff::Timestamp::now().as_millisecond();
    let request = send_as_ocsf(Datadog, build_message(&entries)).await;

    assert_eq!(request.get_header("dd-api-key"), SAMPLE_SECRET);
    assert!(request.body.len() < 5_000_000, "the body has {} bytes", request.body.len());
    let logs = request.parse_body();
    assert_eq!(logs.as_array().unwrap().len(), 1000);
    assert!(logs[0]["timestamp"].as_i64().unwrap() >= started_millis, "{}", logs[0]["timestamp"]);
    assert_eq!(logs[0]["created_at"], "2024-01-01T00:00:00.000Z");
}
