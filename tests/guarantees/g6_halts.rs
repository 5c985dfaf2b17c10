//! G6: a stack that cannot continue without losing records halts and reports it, until an operator acts.

use annal_shared::wire::{HaltCause, State, Status};
use serde_json::Value;

use crate::harness::*;

/// Asserts that the status, metrics and log report a halt of partition 0 with `cause` and `expected_detail`,
/// and that the stack still serves `expected_entries`.
async fn assert_halted(
    stack: &Stack,
    creator: &Server,
    cause: HaltCause,
    expected_detail: &str,
    expected_entries: &[Value],
) {
    let find_halt = |status: &Status| status.partitions[0].halted.clone().filter(|halt| halt.cause == cause);
    let status = stack
        .wait_for_status(&format!("a halt with cause {cause}"), |status| find_halt(status).is_some())
        .await;
    assert_eq!(status.state, State::Halted);
    assert!(find_halt(&status).unwrap().detail.contains(expected_detail), "{status:?}");
    let labels = [("topic", &*status.partitions[0].topic), ("partition", "0")];
    creator.wait_for_metric("annal_partition_halted", &labels, |gauge_value| gauge_value == 1.0).await;
    creator.wait_for_log_line(&["ERROR", cause.as_str(), expected_detail]).await;

    // Lag exceeds the threshold only after seconds, by which time a creator that ignored the halt would consume.
    stack.wait_for_http_status("/freshz", 503).await;
    assert_eq!(stack.list_entries().await, expected_entries);
}

/// Returns each gap of partition 0 as `(from_offset, to_offset, accepted_by, reason)`.
fn list_gaps(status: &Status) -> Vec<(i64, Option<i64>, &str, &str)> {
    let gaps = status.partitions[0].gaps.iter();
    gaps.map(|gap| (gap.from_offset, gap.to_offset, &*gap.accepted_by, &*gap.reason)).collect()
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g6_only_the_expired_partition_halts_until_the_gap_is_accepted() {
    let log = TestLog::new(2).await;
    let stack = Stack::new(&log).await;
    log.publish_entry(0, &build_sample_entry(0)).await;
    stack.start_creator_and_catch_up(&log).await.stop().await;
    for entry_number in 1..=3 {
        log.publish_entry(0, &build_sample_entry(entry_number)).await;
    }
    log.delete_records_through(&log.build_position(0, 2)).await;

    let creator = stack.start_creator(&log);
    stack.wait_for_position(&log.publish_entry(1, &build_sample_entry(4)).await).await;
    stack
        .build_annal_command(&log, &["accept-gap"])
        .stdin("n\n")
        .run()
        .await
        .assert_output(1, &["1 to 2", "nothing was done"]);
    assert_halted(&stack, &creator, HaltCause::Expired, "annal accept-gap", &build_sample_entries([0, 4]))
        .await;

    stack
        .build_annal_command(&log, &["accept-gap", "--yes", "--reason", "Lost"])
        .run()
        .await
        .assert_success();
    assert_eq!(list_gaps(&stack.wait_until_caught_up(&log).await), [(1, Some(3), "tester", "Lost")]);
    assert_eq!(stack.list_entries().await, build_sample_entries([0, 3, 4]));
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g6_a_recreated_topic_halts_running_and_stopped_stacks_until_they_switch_logs() {
    let mut log = TestLog::new(1).await;
    let (running_stack, stopped_stack) = tokio::join!(Stack::new(&log), Stack::new(&log));
    log.publish_entries(&build_sample_entries(0..2)).await;
    let creator = running_stack.start_creator_and_catch_up(&log).await;
    stopped_stack.start_creator_and_catch_up(&log).await.stop().await;

    log.recreate_topic().await;
    // A running creator may apply records that are published within three seconds (docs/guarantees.md).
    let is_recreated = |status: &Status| {
        status.partitions[0].halted.as_ref().is_some_and(|halt| halt.cause == HaltCause::Recreated)
    };
    running_stack.wait_for_status("a halt after the topic was re-created", is_recreated).await;
    log.publish_entries(&build_sample_entries(10..15)).await;

    for (stack, creator) in [(&running_stack, creator), (&stopped_stack, stopped_stack.start_creator(&log))] {
        assert_halted(stack, &creator, HaltCause::Recreated, "annal switch-log", &build_sample_entries(0..2))
            .await;
        stack
            .build_annal_command(&log, &["accept-gap", "--yes"])
            .run()
            .await
            .assert_output(1, &["annal status"]);
        stack
            .build_annal_command(&log, &["switch-log", "--yes"])
            .run()
            .await
            .assert_output(1, &["positions are never reused"]);
    }

    let new_log = TestLog::create_with_topic(&log.brokers, &format!("{}_b", log.topic), 1).await;
    new_log.publish_entries(&build_sample_entries(1..4)).await;
    running_stack
        .build_program(&new_log, "annal-creator")
        .run()
        .await
        .assert_output(1, &["ANNAL_TOPIC", "annal switch-log"]);
    running_stack
        .build_annal_command(&new_log, &["switch-log", "--yes", "--reason", "Recreated"])
        .run()
        .await
        .assert_success();
    let _creator = running_stack.start_creator(&new_log);

    let reason = format!("switched to {}: Recreated", new_log.topic);
    assert_eq!(
        list_gaps(&running_stack.wait_until_caught_up(&new_log).await),
        [(2, None, "tester", &*reason)]
    );
    assert_eq!(running_stack.list_entries().await, build_sample_entries(0..4));
    assert_eq!(running_stack.list_rejects().await, []);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g6_a_truncated_log_halts_a_stack_even_after_it_grows_past_the_stored_offset() {
    let kafka_server = Service::start_kafka().await;
    let log = TestLog::create_on_brokers(&kafka_server.address, 1).await;
    let (running_stack, stopped_stack) = tokio::join!(Stack::new(&log), Stack::new(&log));
    log.publish_entries(&build_sample_entries(0..2)).await;
    let data_directory = kafka_server.get_path("data");
    let backup_directory = kafka_server.get_path("older");
    kafka_server.run_command("pause").await;
    Program::new("cp").args(["-Rp"]).args([&data_directory, &backup_directory]).run().await.assert_success();
    kafka_server.run_command("resume").await;
    log.publish_entries(&build_sample_entries(2..5)).await;
    let creator = running_stack.start_creator_and_catch_up(&log).await;
    stopped_stack.start_creator_and_catch_up(&log).await.stop().await;

    kafka_server.run_command("kill").await;
    std::fs::remove_dir_all(&data_directory).unwrap();
    std::fs::rename(&backup_directory, &data_directory).unwrap();
    kafka_server.run_command("start").await;
    assert_halted(
        &running_stack,
        &creator,
        HaltCause::Truncated,
        "2 to 4 were truncated",
        &build_sample_entries(0..5),
    )
    .await;

    log.publish_entries(&build_sample_entries(10..20)).await;
    for (stack, creator) in [(&running_stack, creator), (&stopped_stack, stopped_stack.start_creator(&log))] {
        assert_halted(stack, &creator, HaltCause::Diverged, "annal switch-log", &build_sample_entries(0..5))
            .await;
    }
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g6_another_cluster_halts_a_stack_until_its_brokers_are_corrected() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    log.publish_entry(0, &build_sample_entry(0)).await;
    stack.start_creator_and_catch_up(&log).await.stop().await;
    let kafka_server = Service::start_kafka().await;
    let other_cluster_log = TestLog::create_with_topic(&kafka_server.address, &log.topic, 1).await;
    other_cluster_log.publish_entries(&build_sample_entries(10..15)).await;

    let creator = stack.start_creator(&other_cluster_log);
    assert_halted(&stack, &creator, HaltCause::WrongCluster, "ANNAL_KAFKA_BROKERS", &[build_sample_entry(0)])
        .await;
    creator.stop().await;

    log.publish_entry(0, &build_sample_entry(1)).await;
    let _creator = stack.start_creator_and_catch_up(&log).await;
    assert_eq!(stack.list_entries().await, build_sample_entries(0..2));
}
