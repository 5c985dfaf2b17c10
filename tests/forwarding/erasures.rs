//! Erasures and manifests, as a destination receives them.

use serde_json::json;

use super::destination::{TestDestination, start_dev_server};
use crate::harness::{
    build_sample_entries, build_sample_entry_with, build_sample_id, get_entry_time, wait_until,
};

#[tokio::test]
async fn g16_retry_omits_erased_content_and_query_retains_the_notice() {
    let dev = start_dev_server().await;
    let destination = TestDestination::create(&dev.api_client, json!({"query": "type:note"})).await;
    destination.receiver.set_status(503);
    let personal_entry = build_sample_entry_with(1, json!({"summary": "ada@example.com"}));
    dev.publish_entries([personal_entry, build_sample_entry_with(2, json!({"type": "page.view"}))]).await;
    destination.receiver.wait_for_requests(1).await;
    dev.post_erasure(json!({"ids": [build_sample_id(1)]})).await;
    // An attempt may be in flight, and the one after it starts after the erasure.
    destination.receiver.wait_for_requests(destination.receiver.list_requests().len() + 1).await;
    destination.receiver.set_status(200);

    let notice = destination.receiver.wait_for_entry_type("annal.redaction").await;
    assert_eq!(notice["details"]["ids"], json!([build_sample_id(1)]));
    let entries = json!(destination.receiver.list_entries());
    assert_eq!(destination.receiver.list_entry_numbers(), [1]);
    assert_eq!(entries[0]["redacted"], true);
    assert!(!entries.to_string().contains("ada@"), "expected no erased content in {entries}");
}

#[tokio::test]
async fn g16_floor_that_passes_the_cursor_is_reported() {
    let dev = start_dev_server().await;
    let destination = TestDestination::create(&dev.api_client, json!({})).await;
    destination.post_action("pause", json!({})).await;
    let erased_id = dev.publish_entries([json!({"account": "acme", "type": "note"})]).await["ids"][0].clone();
    // The floor must be later than the entry, and in the past.
    tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    let floor = annal_publisher::now();
    tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    dev.post_erasure(json!({"before": floor})).await;
    destination.post_action("resume", json!({})).await;

    let report = destination.receiver.wait_for_entry_type("annal.destination.loss").await;
    assert_eq!(report["details"]["reason"], "floor");
    assert_eq!(report["details"]["before"], json!(floor));
    let entries = destination.receiver.list_entries();
    assert!(
        entries.iter().all(|entry| entry["id"] != erased_id),
        "expected no entry {erased_id} in {entries:?}"
    );
}

#[tokio::test]
async fn g16_floor_that_erases_pending_entries_with_old_ids_is_reported() {
    let dev = start_dev_server().await;
    let destination = TestDestination::create(&dev.api_client, json!({"query": "type:note"})).await;
    destination.post_action("pause", json!({})).await;
    dev.publish_entries(build_sample_entries(1..=3)).await;
    destination.wait_for_status("a lag", |status| status["lag_seconds"].as_f64() > Some(0.0)).await;
    dev.post_erasure(json!({"before": get_entry_time(3)})).await;
    destination.post_action("resume", json!({})).await;

    let report = destination.receiver.wait_for_entry_type("annal.destination.loss").await;
    assert_eq!(report["details"]["before"], json!(get_entry_time(3)));
    assert_eq!(destination.receiver.list_entry_numbers(), [3]);
}

#[tokio::test]
async fn g16_floor_behind_the_cursor_is_not_a_loss() {
    let dev = start_dev_server().await;
    let destination = TestDestination::create(&dev.api_client, json!({"query": "type:note"})).await;
    dev.publish_entries(build_sample_entries(1..=3)).await;
    destination.receiver.wait_for_entries(1..=3).await;
    destination.post_action("pause", json!({})).await;
    dev.post_erasure(json!({"before": get_entry_time(3)})).await;
    destination.post_action("resume", json!({})).await;

    destination.receiver.wait_for_entry_type("annal.floor").await;
    assert_eq!(destination.wait_for_member("delivered_count", 4).await["loss_count"], 0);
}

#[tokio::test]
async fn g16_hidden_history_that_a_hold_or_a_cancellation_reveals_is_reported() {
    for is_hold in [true, false] {
        let dev = start_dev_server().await;
        dev.publish_entries(build_sample_entries(1..=3)).await;
        let floor = dev.post_erasure(json!({"before": get_entry_time(3)})).await;
        // The floor must precede the creation by at least a millisecond.
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        let members = json!({"from_start": true, "query": "type:note"});
        let destination = TestDestination::create(&dev.api_client, members).await;
        destination.receiver.wait_for_entry_type("annal.floor").await;
        assert_eq!(destination.wait_for_member("delivered_count", 2).await["loss_count"], 0);

        let path = if is_hold {
            "/v1/accounts/acme/holds".to_owned()
        } else {
            format!("/v1/accounts/acme/floors/{}/cancel", floor["id"].as_str().unwrap())
        };
        dev.api_client.post(&path, r#"{"reason": "Case 114"}"#).await.assert_status(202);

        let report = destination.receiver.wait_for_entry_type("annal.destination.loss").await;
        assert_eq!(report["details"]["before"], json!(get_entry_time(3)), "after POST {path}");
        destination.post_action("replay", json!({})).await;
        destination.receiver.wait_for_entries(1..=3).await;
    }
}

#[tokio::test]
async fn g16_hidden_history_that_a_longer_default_rule_reveals_is_reported() {
    let dev = start_dev_server().await;
    dev.publish_entries(build_sample_entries(1..=3)).await;
    for command_line in ["retention set --default --keep 1d", "retention apply"] {
        dev.build_annal_command(command_line).run().await.assert_output(0, &[]);
    }
    let members = json!({"from_start": true, "query": "type:note"});
    let destination = TestDestination::create(&dev.api_client, members).await;
    destination.receiver.wait_for_entry_type("annal.floor").await;

    let extend_command = "retention set --default --keep 36500d";
    dev.build_annal_command(extend_command).run().await.assert_output(0, &[]);

    let report = destination.receiver.wait_for_entry_type("annal.destination.loss").await;
    assert_eq!(report["details"]["reason"], "floor");
    destination.post_action("replay", json!({})).await;
    destination.receiver.wait_for_entries(1..=3).await;
}

#[tokio::test]
async fn g16_destination_that_asks_receives_the_signed_manifest() {
    let dev = start_dev_server().await;
    dev.publish_entries(build_sample_entries(1..=3)).await;
    let destination = TestDestination::create(&dev.api_client, json!({"manifests": true})).await;

    let document = wait_until("a manifest", async || {
        destination
            .receiver
            .list_requests()
            .iter()
            .flat_map(|request| request.parse_documents("annal.manifest"))
            .next()
    })
    .await;
    let served_manifest =
        dev.api_client.get("/v1/accounts/acme/manifest").await.assert_status(200).json()["manifest"]
            .to_string();
    assert!(document.to_string().contains(&served_manifest), "expected {served_manifest} in {document}");
}
