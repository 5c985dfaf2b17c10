//! Delivery in `annal dev`: batches, retries, refused entries, and restarts.

use serde_json::{Value, json};

use super::destination::{TestDestination, start_dev_server, start_dev_server_in};
use super::receiver::Receiver;
use crate::harness::{ENTRIES_PATH, build_sample_entries, build_sample_entry_with, build_sample_id};

#[tokio::test]
async fn g16_destination_receives_served_entries_from_its_start() {
    let dev = start_dev_server().await;
    dev.publish_entries(build_sample_entries(1..=2500)).await;
    let new_entries_only = TestDestination::create(&dev.api_client, json!({})).await;
    let from_start = TestDestination::create(&dev.api_client, json!({"from_start": true})).await;
    dev.publish_entries([build_sample_entry_with(9000, json!({"account": "other"}))]).await;
    // An old ID that arrives late is a new entry of the feed.
    dev.publish_entries(build_sample_entries([0])).await;

    new_entries_only.receiver.wait_for_entries([0]).await;
    from_start.receiver.wait_for_entries([0]).await;
    assert_eq!(new_entries_only.receiver.list_entry_numbers(), [0]);
    assert_eq!(from_start.receiver.list_entry_numbers(), (1..=2500).chain([0]).collect::<Vec<_>>());
    assert_eq!(from_start.receiver.list_entries()[0], dev.get_entry(1).await);
    // The count includes the records of both creations.
    let status = from_start.wait_for_member("delivered_count", 2503).await;
    assert_eq!(status["state"], "active");
    assert_eq!(status["stack"], "dev");
    assert_eq!(status["lag_seconds"], 0.0);
}

#[tokio::test]
async fn g16_outage_is_retried_with_one_id_and_delays_no_other_destination() {
    let dev = start_dev_server().await;
    let hanging = TestDestination::create(&dev.api_client, json!({"query": "type:note"})).await;
    let failing = TestDestination::create(&dev.api_client, json!({"query": "type:note"})).await;
    let healthy = TestDestination::create(&dev.api_client, json!({})).await;
    hanging.receiver.set_responder(|_| None);
    failing.receiver.set_status(503);
    dev.publish_entries(build_sample_entries(1..=3)).await;
    hanging.receiver.wait_for_requests(1).await;
    failing.receiver.wait_for_requests(1).await;
    dev.publish_entries(build_sample_entries(4..=6)).await;

    healthy.receiver.wait_for_entries(1..=6).await;
    let status = failing.wait_for_member("state", "retrying").await;
    assert_eq!(status["last_error"]["message"], "the receiver is unavailable (HTTP 503)");
    assert!(status["lag_seconds"].as_f64().unwrap() > 0.0, "expected a lag in {status}");
    let requests = failing.receiver.wait_for_requests(2).await;
    assert_eq!(requests[0].get_header("webhook-id"), requests[1].get_header("webhook-id"));

    failing.receiver.set_status(200);
    assert_eq!(failing.wait_for_member("delivered_count", 6).await["last_error"], Value::Null);
    assert_eq!(failing.receiver.list_entry_numbers(), [1, 2, 3, 4, 5, 6]);
}

#[tokio::test]
async fn g16_refused_entries_are_skipped_and_reported() {
    let dev = start_dev_server().await;
    let destination = TestDestination::create(&dev.api_client, json!({"query": "type:note"})).await;
    destination.receiver.set_responder(|body| Some(if body.contains("poison") { 400 } else { 200 }));
    let poison_numbers = [1, 137, 138];
    let build_entry = |entry_number| {
        let summary = if poison_numbers.contains(&entry_number) { "poison" } else { "valid" };
        build_sample_entry_with(entry_number, json!({"summary": summary}))
    };
    dev.publish_entries((1..=300).map(build_entry)).await;

    // 297 valid entries, and one report for each refused entry.
    let status = destination.wait_for_member("delivered_count", 300).await;
    let valid_numbers: Vec<_> =
        (1..=300).filter(|entry_number| !poison_numbers.contains(entry_number)).collect();
    assert_eq!(destination.receiver.list_entry_numbers(), valid_numbers);
    assert_eq!(status["loss_count"], 3);
    assert_eq!(status["last_loss"]["ids"], json!([build_sample_id(138)]));
    let reports = dev.list_entries(&format!("{ENTRIES_PATH}?type=annal.destination.loss&order=asc")).await;
    let reported_ids: Vec<_> = reports.iter().map(|report| report["details"]["ids"][0].clone()).collect();
    assert_eq!(reported_ids, poison_numbers.map(build_sample_id));
    assert_eq!(destination.receiver.wait_for_entry_type("annal.destination.loss").await, reports[0]);
}

#[tokio::test]
async fn g16_refused_loss_report_causes_no_further_report() {
    let dev = start_dev_server().await;
    let destination = TestDestination::create(&dev.api_client, json!({})).await;
    destination
        .receiver
        .set_responder(|body| Some(if body.contains(&build_sample_id(1)) { 400 } else { 200 }));
    dev.publish_entries(build_sample_entries([1])).await;
    destination.wait_for_member("loss_count", 1).await;
    dev.publish_entries(build_sample_entries([2])).await;

    assert_eq!(destination.wait_for_member("delivered_count", 1).await["loss_count"], 1);
    assert_eq!(destination.receiver.list_entry_numbers(), [2]);
}

#[tokio::test]
async fn g16_large_entries_are_split_to_fit_the_receiver() {
    let dev = start_dev_server().await;
    let build_entry = |entry_number| {
        build_sample_entry_with(entry_number, json!({"details": {"text": "x".repeat(100_000)}}))
    };
    dev.publish_entries((1..=30).map(build_entry)).await;
    let receiver = Receiver::start().await;
    receiver.set_responder(|body| Some(if body.len() > 250_000 { 413 } else { 200 }));
    let destination =
        TestDestination::create_for_receiver(&dev.api_client, receiver, json!({"from_start": true})).await;

    destination.receiver.wait_for_entries(1..=30).await;
    assert_eq!(destination.receiver.list_entry_numbers(), (1..=30).collect::<Vec<_>>());
    let max_body_bytes =
        destination.receiver.list_requests().iter().map(|request| request.body_text.len()).max();
    assert!(max_body_bytes < Some(1_000_000), "expected bodies below 1 MB, got {max_body_bytes:?} bytes");
}

#[tokio::test]
async fn g16_wrong_credential_suspends_and_drops_nothing() {
    let dev = start_dev_server().await;
    for (status_code, action, entry_number) in [(401, "rotate", 1), (400, "resume", 2)] {
        let destination = TestDestination::create(&dev.api_client, json!({})).await;
        destination.receiver.set_status(status_code);
        dev.publish_entries(build_sample_entries([entry_number])).await;

        let status = destination.wait_for_member("state", "suspended").await;
        let message = status["last_error"]["message"].as_str().unwrap();
        assert!(message.contains(&format!("HTTP {status_code}")), "expected {status_code} in {message:?}");
        destination.receiver.set_status(200);
        assert_eq!(destination.post_action(action, json!({})).await["state"], "active");
        destination.receiver.wait_for_entries([entry_number]).await;
        destination.receiver.wait_for_entry_type("annal.destination.suspend").await;
        assert_eq!(destination.wait_for_member("last_error", Value::Null).await["loss_count"], 0);
    }
}

#[tokio::test]
async fn g16_dev_server_resumes_after_a_kill_and_repeats_nothing_after_a_stop() {
    let dev = start_dev_server().await;
    let destination = TestDestination::create(&dev.api_client, json!({})).await;
    dev.publish_entries(build_sample_entries([1])).await;
    destination.receiver.wait_for_entries([1]).await;
    dev.server.stop().await;

    let dev = start_dev_server_in(dev.working_directory).await;
    destination.receiver.set_status(503);
    dev.publish_entries(build_sample_entries([2])).await;
    destination.receiver.wait_for_requests(2).await;
    drop(dev.server);

    destination.receiver.set_status(200);
    let _dev = start_dev_server_in(dev.working_directory).await;
    destination.receiver.wait_for_entries([2]).await;
    assert_eq!(destination.receiver.list_entry_numbers(), [1, 2]);
}

#[tokio::test]
async fn g16_dev_server_skips_nothing_after_its_database_is_restored() {
    let dev = start_dev_server().await;
    let destination = TestDestination::create(&dev.api_client, json!({})).await;
    let data_directory = dev.get_data_directory();
    dev.server.stop().await;
    let database_paths = ["annal.db", "annal.db-wal", "annal.db-shm"].map(|name| data_directory.join(name));
    let backups = database_paths.each_ref().map(|path| std::fs::read(path).ok());

    let dev = start_dev_server_in(dev.working_directory).await;
    dev.publish_entries(build_sample_entries(1..=20)).await;
    destination.receiver.wait_for_entries(1..=20).await;
    dev.server.stop().await;
    for (path, backup) in database_paths.iter().zip(backups) {
        _ = std::fs::remove_file(path);
        if let Some(backup) = backup {
            std::fs::write(path, backup).unwrap();
        }
    }

    let dev = start_dev_server_in(dev.working_directory).await;
    dev.publish_entries(build_sample_entries(101..=130)).await;
    destination.receiver.wait_for_entries(101..=130).await;
}
