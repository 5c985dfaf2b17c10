//! Tests of holds and grace periods (G15) with Kafka and PostgreSQL: replays, snapshots and checks.

use annal_shared::get_erasure_topic;
use rdkafka::producer::FutureRecord;
use serde_json::{Value, json};

use super::{build_entries_of_both_accounts, get_id};
use crate::dev::get_entry_numbers;
use crate::harness::*;

const UNSAFE_ERASURES_METRIC: &str = "annal_unsafe_version_1_erasures";

/// Runs `command_line` with Kafka and no stack, and returns the JSON object that it prints.
async fn run_command(log: &TestLog, command_line: &str) -> Value {
    log.build_annal_command(&Vec::from_iter(command_line.split(' '))).run().await.parse_json_lines().remove(0)
}

async fn list_entry_numbers(log: &TestLog, stack: &Stack, account: &str) -> Vec<u32> {
    stack.wait_until_caught_up(log).await;
    get_entry_numbers(&stack.list_served_entries(&format!("/v1/accounts/{account}/entries")).await)
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g15_held_and_hidden_entries_survive_compaction_and_a_snapshot() {
    let log = TestLog::new(1).await;
    log.publish_entries(&build_entries_of_both_accounts()).await;
    let hold = run_command(&log, "hold create --account acme --reason Case").await;
    let prune_command = format!("prune --all-accounts --before {} --grace 0s --yes", get_entry_time(2));
    assert_eq!(run_command(&log, &prune_command).await["deferred_by"], json!([hold["id"]]));
    let pending_floor = run_command(&log, "prune --account globex --before now --yes").await;
    log.redact_entry(4).await;
    let stack = Stack::new(&log).await;
    let creator = stack.start_creator_and_catch_up(&log).await;
    creator.wait_for_metric("annal_holds", &[], |hold_count| hold_count == 1.0).await;
    stack.build_annal_command(&log, &["compact"]).run().await.assert_success();
    stack.build_annal_command(&log, &["verify"]).run().await.assert_success();
    assert_eq!(stack.list_entries().await, build_entries_of_both_accounts()[..4]);
    assert_eq!(list_entry_numbers(&log, &stack, "globex").await, [0; 0]);

    let directory = tempfile::tempdir().unwrap();
    let snapshot_path = directory.path().join("stack.snapshot");
    stack.build_annal_command(&log, &["snapshot"]).args([&snapshot_path]).run().await.assert_success();
    let restored_stack = Stack::new(&log).await;
    restored_stack
        .build_annal_command(&log, &["restore"])
        .args([&snapshot_path])
        .run()
        .await
        .assert_success();
    let _restored_creator = restored_stack.start_creator_and_catch_up(&log).await;
    assert_eq!(restored_stack.list_entries().await, build_entries_of_both_accounts()[..4]);
    run_command(&log, &format!("prune --cancel {}", get_id(&pending_floor))).await;
    run_command(&log, &format!("hold release {} --yes", get_id(&hold))).await;

    for stack in [&stack, &restored_stack] {
        assert_eq!(list_entry_numbers(&log, stack, "acme").await, [2, 3, 4]);
        assert_eq!(list_entry_numbers(&log, stack, "globex").await, [2, 3, 4]);
        assert_eq!(stack.list_entries().await[2]["redacted"], true);
        stack.build_annal_command(&log, &["verify"]).run().await.assert_success();
    }
    let compare_args = ["compare", &stack.database.url, &restored_stack.database.url];
    build_annal_command(&compare_args).run().await.assert_success();
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g15_a_running_stack_defers_and_reports_a_version_1_floor_against_a_hold() {
    let log = TestLog::new(1).await;
    log.publish_entries(&build_entries_of_both_accounts()).await;
    run_command(&log, "hold create --account acme --reason Case").await;
    let stack = Stack::new(&log).await;
    let creator = stack.start_creator_and_catch_up(&log).await;
    creator.wait_for_metric(UNSAFE_ERASURES_METRIC, &[], |erasure_count| erasure_count == 0.0).await;

    let floor = json!({
        "id": "01HK156YN3C5Q6WRBC5RN00003",
        "account": "*",
        "by": "ada",
        "erase": {"before": get_entry_time(3), "reason": "Pruned"},
    });
    let erasure_topic = get_erasure_topic(&log.topic);
    log.send_record(FutureRecord::to(&erasure_topic).partition(0).payload(floor.to_string().as_bytes()))
        .await;

    creator.wait_for_metric(UNSAFE_ERASURES_METRIC, &[], |erasure_count| erasure_count == 1.0).await;
    assert_eq!(list_entry_numbers(&log, &stack, "acme").await, [1, 2, 3, 4]);
    assert_eq!(list_entry_numbers(&log, &stack, "globex").await, [3, 4]);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn a_creator_ends_a_grace_period_if_no_gateway_runs() {
    let log = TestLog::new(1).await;
    log.publish_entries(&build_entries_of_both_accounts()).await;
    let stack = Stack::new(&log).await;
    let _creator = stack.start_creator_and_catch_up(&log).await;

    run_command(&log, "prune --account globex --before now --grace 1s --yes").await;

    wait_until("the deletion", async || {
        (!stack.database.read_segment_text().await.contains("globex-1")).then_some(())
    })
    .await;
    let retention = stack.api_client.get("/v1/accounts/globex/retention").await.assert_status(200).json();
    assert_eq!(retention["pending_floors"], json!([]));
}
