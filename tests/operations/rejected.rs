//! Tests of `annal rejected`, with direct access to a stack's database and Kafka.

use annal_shared::Reason;
use serde_json::{Value, json};

use crate::harness::*;

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn a_reject_is_listed_shown_corrected_for_every_stack_and_purged() {
    let log = TestLog::new(1).await;
    let (stack, other_stack) = tokio::join!(Stack::new(&log), Stack::new(&log));
    let invalid_entry = build_sample_entry_with(1, json!({"outcome": "fine"})).to_string();
    let invalid_field_position = log.send_value(0, &invalid_entry).await;
    let invalid_json_position = log.send_value(0, "not an entry").await;
    let _creators =
        tokio::join!(stack.start_creator_and_catch_up(&log), other_stack.start_creator_and_catch_up(&log));
    let build_rejected_command = |args: &[&str]| stack.build_annal_command(&log, &["rejected"]).args(args);
    let list_rejects = async |args: &[&str]| -> Vec<Value> {
        let rejects = build_rejected_command(args).run().await.parse_json_lines();
        rejects.iter().map(|reject| json!([reject["position"], reject["reason"]])).collect()
    };

    let acme_reject = json!([invalid_field_position, "invalid_field"]);
    assert_eq!(
        list_rejects(&["list"]).await,
        [json!([invalid_json_position, "invalid_json"]), acme_reject.clone()]
    );
    assert_eq!(list_rejects(&["list", "--account", "acme"]).await, [acme_reject]);
    build_rejected_command(&["show", "0:0"])
        .run()
        .await
        .assert_output(0, &[&build_sample_id(1), "`outcome` must be one of"]);
    assert_eq!(build_rejected_command(&["show", "0:0", "--raw"]).run().await.assert_success(), invalid_entry);
    build_rejected_command(&["show", "0:9"]).run().await.assert_output(1, &["no reject at 0:9"]);

    build_rejected_command(&["retry", "0:0"]).run().await.assert_output(1, &["`outcome`", "--raw"]);
    let receipts = build_rejected_command(&["retry", "0:0", "-"])
        .stdin(build_sample_entry(1).to_string())
        .run()
        .await
        .parse_json_lines();
    assert_eq!(receipts, [json!({"ids": [build_sample_id(1)], "at_least": log.build_position(0, 2)})]);

    build_rejected_command(&["purge", "0:1"])
        .stdin("n\n")
        .run()
        .await
        .assert_output(1, &["nothing was done"]);
    let preview = build_rejected_command(&["purge", "0:1", "--dry-run"]).run().await.parse_json_lines();
    assert_eq!(preview[0]["dry_run"], true);
    build_rejected_command(&["purge", "0:0"])
        .stdin("y\n")
        .run()
        .await
        .assert_output(0, &["This erases the bytes of 1 reject"]);

    for stack in [&stack, &other_stack] {
        stack.wait_until_caught_up(&log).await;
        assert_eq!(stack.list_entries().await, [build_sample_entry(1)]);
        let reject_bytes: Vec<_> = stack.list_rejects().await.iter().map(|reject| reject.bytes()).collect();
        assert_eq!(reject_bytes, [None, Some(b"not an entry".to_vec())]);
    }
    build_rejected_command(&["show", "0:0", "--raw"]).run().await.assert_output(1, &["were erased"]);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn a_record_that_lost_an_id_conflict_is_retried_under_a_new_id() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    log.publish_entry(0, &build_sample_entry(1)).await;
    let conflict_position =
        log.publish_entry(0, &build_sample_entry_with(1, json!({"summary": "Second"}))).await;
    let _creator = stack.start_creator_and_catch_up(&log).await;
    let build_retry_command =
        || stack.build_annal_command(&log, &["rejected", "retry", &conflict_position.to_string()]);

    build_retry_command().run().await.assert_output(1, &["--new-id"]);
    let new_id = build_retry_command().args(["--new-id"]).run().await.parse_json_lines()[0]["ids"][0].take();

    stack.wait_until_caught_up(&log).await;
    let served_entry = stack
        .api_client
        .get(&format!("{ENTRIES_PATH}/{}", new_id.as_str().unwrap()))
        .await
        .assert_status(200)
        .json();
    assert_eq!(
        (&served_entry["summary"], &served_entry["created_at"]),
        (&json!("Second"), &json!(get_entry_time(1)))
    );
    assert_eq!(stack.list_entries().await.len(), 2);
    assert_eq!(stack.list_reject_reasons().await, [(conflict_position, Reason::IdConflict)]);
}
