//! The creator counts valid entries that reached Kafka and are not served.

use serde_json::json;

use crate::harness::*;

const BELOW_FLOOR_METRIC: &str = "annal_entries_below_floor_total";

/// Returns the value of the counter `name`. Panics unless `server` exports exactly one series with `label`.
async fn get_counter_value(server: &Server, name: &str, label: &str) -> u64 {
    let metrics = server.get_metrics().await;
    let samples: Vec<_> =
        metrics.lines().filter(|line| line.starts_with(name) && line.contains(label)).collect();
    assert_eq!(samples.len(), 1, "expected one series of {name} with {label}");
    samples[0].rsplit_once(' ').unwrap().1.parse().unwrap()
}

/// Waits until `creator` has committed and counted `record_count` records.
async fn wait_for_records(creator: &Server, record_count: u32) {
    creator
        .wait_for_metric("annal_records_total", &[], |counter_value| counter_value == f64::from(record_count))
        .await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn id_conflicts_are_counted_and_duplicates_are_not() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    let creator = stack.start_creator_and_catch_up(&log).await;
    let label = r#"reason="id_conflict""#;
    log.publish_entries(&build_sample_entries([1, 1])).await;
    wait_for_records(&creator, 2).await;
    assert_eq!(get_counter_value(&creator, "annal_rejects_total", label).await, 0);

    log.publish_entry(0, &build_sample_entry_with(1, json!({"summary": "Different"}))).await;
    wait_for_records(&creator, 3).await;
    assert_eq!(get_counter_value(&creator, "annal_rejects_total", label).await, 1);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn only_entries_appended_after_their_floor_are_counted_live_and_in_a_replay() {
    let log = TestLog::new(1).await;
    let live_stack = Stack::new(&log).await;
    let live_creator = live_stack.start_creator_and_catch_up(&log).await;
    log.publish_entries(&build_sample_entries([1, 2, 3])).await;
    log.publish_floor("--account=acme", 10).await;
    live_stack.wait_until_caught_up(&log).await;
    // Entry 4 is below the first floor. Entry 15 is only below the second floor, which is appended later.
    log.publish_entries(&build_sample_entries([4, 15])).await;
    log.publish_floor("--all-accounts", 20).await;
    live_stack.wait_until_caught_up(&log).await;
    log.publish_entries(&[build_sample_entry_with(16, json!({"account": "other"})), build_sample_entry(20)])
        .await;

    let replay_stack = Stack::new(&log).await;
    let replay_creator = replay_stack.start_creator_and_catch_up(&log).await;
    for (stack, creator) in [(&live_stack, &live_creator), (&replay_stack, &replay_creator)] {
        wait_for_records(creator, 9).await;
        // Only entry 20 and the notices of the two floors remain after compaction.
        stack.database.wait_for_entry_count(3).await;
        creator.wait_for_metric(BELOW_FLOOR_METRIC, &[], |counter_value| counter_value >= 2.0).await;
        assert_eq!(get_counter_value(creator, BELOW_FLOOR_METRIC, "").await, 2);
    }
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn an_entry_that_is_applied_before_its_earlier_floor_is_counted() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    let creator = stack.start_creator_and_catch_up(&log).await;
    log.publish_entry(0, &build_sample_entry(1)).await;
    stack.database.block_writes("erasures").await;
    log.publish_floor("--account=acme", 10).await;
    log.publish_entry(0, &build_sample_entry(2)).await;
    stack.database.wait_for_entry_count(2).await;

    stack.database.unblock_writes("erasures").await;

    creator.wait_for_metric(BELOW_FLOOR_METRIC, &[], |counter_value| counter_value > 0.0).await;
    assert_eq!(get_counter_value(&creator, BELOW_FLOOR_METRIC, "").await, 1);
}
