//! G8: a stack's creators share its partitions and commit nothing twice, independently of other stacks.

use std::collections::HashSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use annal_shared::wire::Status;
use rustix::process::Signal;

use crate::harness::*;

const MAX_TAKEOVER_DURATION: Duration = Duration::from_secs(10);
/// A `FROM` clause for the sessions that are waiting for a lock.
const WAITING_SESSIONS: &str =
    "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";

fn get_owners(status: &Status) -> HashSet<Option<String>> {
    status.partitions.iter().map(|partition_state| partition_state.owner.clone()).collect()
}

async fn wait_for_owner_count(stack: &Stack, owner_count: usize) {
    let has_expected_owners =
        |status: &Status| get_owners(status).len() == owner_count && !get_owners(status).contains(&None);
    stack
        .wait_for_status(&format!("{owner_count} creators to own the partitions"), has_expected_owners)
        .await;
}

/// Asserts that each entry was applied exactly once: a second application would store a duplicate.
async fn assert_applied_once(stack: &Stack, log: &TestLog, entry_numbers: Range<u32>) {
    stack.wait_until_caught_up(log).await;
    assert_eq!(stack.list_entries().await, build_sample_entries(entry_numbers));
    assert_eq!(stack.database.count_rows("unserved").await, 0);
}

async fn wait_for_takeover(stack: &Stack, log: &TestLog, failed_at: Instant) {
    stack.wait_until_caught_up(log).await;
    assert!(
        failed_at.elapsed() < MAX_TAKEOVER_DURATION,
        "the takeover lasted {:?}, expected under {MAX_TAKEOVER_DURATION:?}",
        failed_at.elapsed()
    );
    wait_for_owner_count(stack, 1).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g8_creators_share_the_partitions_and_take_over_from_one_that_is_killed() {
    let log = TestLog::new(4).await;
    let stack = Stack::new(&log).await;
    let first_creator = stack.start_creator_and_catch_up(&log).await;
    let second_creator = stack.start_creator(&log);
    wait_for_owner_count(&stack, 2).await;
    // The first creator briefly continues to read its revoked partitions and may commit every batch, so
    // publish until both have written.
    let mut published_count = 0;
    wait_until("both creators to write", async || {
        log.publish_entries(&build_sample_entries(published_count..published_count + 4)).await;
        published_count += 4;
        let metrics = [first_creator.get_metrics().await, second_creator.get_metrics().await];
        metrics.iter().all(|metrics| metrics.contains("annal_records_total")).then_some(())
    })
    .await;

    drop(first_creator);
    let killed_at = Instant::now();
    log.publish_entries(&build_sample_entries(published_count..published_count + 40)).await;

    wait_for_takeover(&stack, &log, killed_at).await;
    assert_applied_once(&stack, &log, 0..published_count + 40).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g8_a_creator_suspended_during_a_batch_is_replaced_and_commits_nothing_when_resumed() {
    let log = TestLog::new(2).await;
    let stack = Stack::new(&log).await;
    log.publish_entry(0, &build_sample_entry(0)).await;
    let suspended_creator = stack.start_creator_and_catch_up(&log).await;
    // Two writers lock their progress rows. One then waits for this lock, and the other for the account's row.
    let mut blocking_session = stack.database.open_session().await;
    blocking_session.run_sql("BEGIN; LOCK segment_pages IN SHARE MODE").await;
    log.publish_entries(&build_sample_entries(1..40)).await;
    stack.database.wait_for_row_count(WAITING_SESSIONS, 2).await;
    let _replacement_creator = stack.start_creator(&log);
    wait_for_owner_count(&stack, 2).await;

    suspended_creator.send_signal(Signal::STOP);
    let suspended_at = Instant::now();
    blocking_session.run_sql("COMMIT").await;
    wait_for_takeover(&stack, &log, suspended_at).await;

    suspended_creator.send_signal(Signal::CONT);
    wait_for_owner_count(&stack, 2).await;
    log.publish_entries(&build_sample_entries(40..80)).await;
    assert_applied_once(&stack, &log, 0..80).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g8_of_two_creators_that_write_the_same_record_only_one_commits() {
    let log = TestLog::new(2).await;
    let stack = Stack::new(&log).await;
    let first_creator = stack.start_creator_and_catch_up(&log).await;
    let mut blocking_session = stack.database.open_session().await;
    blocking_session.run_sql("BEGIN; LOCK progress IN SHARE MODE").await;
    log.publish_entries(&build_sample_entries(0..2)).await;
    stack.database.wait_for_row_count(WAITING_SESSIONS, 2).await;
    // The second creator is assigned a partition for which the first still has a batch in progress.
    let second_creator = stack.start_creator(&log);
    stack.database.wait_for_row_count(WAITING_SESSIONS, 3).await;

    blocking_session.run_sql("COMMIT").await;
    // On SIGTERM, a creator finishes its batches in progress.
    tokio::join!(first_creator.stop(), second_creator.stop());

    assert_applied_once(&stack, &log, 0..2).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g8_a_running_creator_discovers_new_partitions() {
    let mut log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    let _creator = stack.start_creator_and_catch_up(&log).await;

    log.increase_partition_count(3).await;
    log.publish_entries(&build_sample_entries(0..9)).await;

    assert_applied_once(&stack, &log, 0..9).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g8_a_cloned_stack_with_the_same_settings_acquires_no_partition_from_the_original() {
    let log = TestLog::new(4).await;
    let original_stack = Stack::new(&log).await;
    log.publish_entries(&build_sample_entries(0..8)).await;
    let _creator = original_stack.start_creator_and_catch_up(&log).await;
    let owners_before = get_owners(&original_stack.get_status().await);

    let cloned_stack = Stack::with_database(&log, original_stack.database.create_copy().await).await;
    let _clone_creator = cloned_stack.start_creator_and_catch_up(&log).await;
    log.publish_entries(&build_sample_entries(8..16)).await;

    for stack in [&original_stack, &cloned_stack] {
        assert_applied_once(stack, &log, 0..16).await;
    }
    assert_eq!(get_owners(&original_stack.get_status().await), owners_before);
    assert!(get_owners(&cloned_stack.get_status().await).is_disjoint(&owners_before));
}
