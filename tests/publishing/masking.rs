//! `ANNAL_MASK` on the paths that tests/import/masking.rs and tests/capture do not cover.

use annal_publisher::{Mask, PreparedRecord};
use annal_shared::{Entry, EntryDraft};
use serde_json::json;
use tempfile::TempDir;

use super::read_entry_topic;
use crate::dev::DevServer;
use crate::harness::*;

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn rejected_retry_masks_the_entry_and_its_validation_errors() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    log.publish_entry(0, &build_sample_entry(1)).await;
    log.publish_entry(0, &build_sample_entry_with(1, json!({"details": {"password": "first-secret"}}))).await;
    let _creator = stack.start_creator_and_catch_up(&log).await;
    let build_retry_command =
        || stack.build_annal_command(&log, &["rejected", "retry", "0:1"]).env("ANNAL_MASK", "password");

    build_retry_command().args(["--new-id"]).run().await.assert_success();
    let corrected_entry = build_sample_entry_with(2, json!({"details": {"password": "second-secret"}}));
    build_retry_command().args(["-"]).stdin(corrected_entry.to_string()).run().await.assert_success();
    let invalid_entry =
        r#"{"account":"acme","type":"t","details":{"password":{"third-secret":1,"third-secret":2}}}"#;
    let program_output =
        build_retry_command().args(["-"]).stdin(invalid_entry).run().await.assert_exit_code(1);

    assert!(!program_output.stderr.contains("third-secret"), "{}", program_output.stderr);
    let records = read_entry_topic(&log).await;
    let retried_records: Vec<_> = records.lines().skip(2).collect();
    assert_eq!(retried_records.len(), 2);
    assert!(
        retried_records.iter().all(|record| record.contains(r#""details":{"password":"[masked]"}"#)),
        "{records}"
    );
}

#[tokio::test]
async fn demo_entries_are_masked() {
    let dev_server = DevServer::start_in(TempDir::new().unwrap(), &["--demo", "--mask", "version"]).await;

    let entries = dev_server.list_entries(ENTRIES_PATH).await;
    let masked_values: Vec<_> = entries.iter().filter_map(|entry| entry["details"].get("version")).collect();

    assert!(!masked_values.is_empty());
    assert!(masked_values.iter().all(|value| *value == "[masked]"), "{masked_values:?}");
}

#[test]
fn every_constructor_of_an_entry_record_applies_the_mask() {
    let mask = Mask::new(["password"]);
    let entry_json = build_sample_entry_with(1, json!({"details": {"password": "hunter2"}})).to_string();
    let parsed_entry = Entry::from_stored(entry_json.as_bytes()).unwrap();

    for record in [
        PreparedRecord::from_draft(EntryDraft::parse(entry_json.as_bytes()).unwrap(), &mask).unwrap(),
        PreparedRecord::from_unchecked_content(
            parsed_entry.id,
            parsed_entry.account.clone(),
            &entry_json,
            &mask,
            str::to_owned,
        ),
        PreparedRecord::from_valid_entry(parsed_entry, &mask).unwrap(),
    ] {
        assert!(record.value().contains(r#""details":{"password":"[masked]"}"#), "{}", record.value());
    }
}
