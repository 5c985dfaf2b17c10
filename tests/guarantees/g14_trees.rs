//! G14, on the write side: every stack builds the same trees from the log, and retains no salt of erased content.

use annal_shared::proof::Blinding;
use annal_shared::wire::State;
use annal_store::ConnectionProfile;
use serde_json::json;

use crate::harness::*;

async fn list_start_offsets(stack: &Stack, log: &TestLog) -> Vec<Option<i64>> {
    let partitions = stack.wait_until_caught_up(log).await.partitions;
    let entry_partitions = partitions.iter().filter(|partition| partition.topic == log.topic);
    entry_partitions.map(|partition| partition.proof_start_offset).collect()
}

async fn compact_and_verify(stack: &Stack, log: &TestLog) {
    stack.wait_until_caught_up(log).await;
    for command in ["compact", "verify"] {
        stack.build_annal_command(log, &[command]).run().await.assert_success();
    }
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g14_a_live_a_replayed_and_a_restored_stack_have_the_same_trees() {
    let log = TestLog::with_proofs(2).await;
    let (live_stack, replayed_stack, restored_stack) =
        tokio::join!(Stack::new(&log), Stack::new(&log), Stack::new(&log));
    // The creator has only the privileges that `annal setup` grants.
    let role_database = live_stack.database.create_role("creator").await;
    let start_live_creator =
        || log.build_program("annal-creator").env("ANNAL_DATABASE_URL", &role_database.url).start();
    let creator = start_live_creator();
    log.publish_entries(&build_sample_entries(0..600)).await;
    live_stack.wait_until_caught_up(&log).await;
    creator.stop().await;

    annal_gateway::refresh_seeds(&log.build_kafka_settings()).await.unwrap();
    let _live_creator = start_live_creator();
    log.publish_entries(&build_sample_entries([3, 530, 590])).await;
    log.send_value(0, "not an entry").await;
    let conflict_position =
        log.publish_entry(1, &build_sample_entry_with(595, json!({"summary": "A conflict"}))).await;
    live_stack.wait_until_caught_up(&log).await;
    let original_states = live_stack.database.recompute_trees().await.states;
    assert_eq!(original_states.values().map(|state| state.size()).sum::<u64>(), 604);

    live_stack.purge_rejects(&log, &[&conflict_position]).await;
    log.redact_entry(590).await;
    log.redact_entry_fully(591).await;
    log.publish_floor("--account=acme", 550).await;
    live_stack.wait_until_caught_up(&log).await;
    let erased_trees = wait_until("the creator to delete the rows below the floor", async || {
        Some(live_stack.database.recompute_trees().await).filter(|trees| trees.deletable_row_count == 0)
    })
    .await;
    assert!(erased_trees.tombstone_count > 0);
    assert!(original_states.iter().all(|(tree_name, state)| erased_trees.states[tree_name] == *state));

    let directory = tempfile::tempdir().unwrap();
    let snapshot_path = directory.path().join("stack.snapshot");
    live_stack.build_annal_command(&log, &["snapshot"]).args([&snapshot_path]).run().await.assert_success();
    restored_stack
        .build_annal_command(&log, &["restore"])
        .args([&snapshot_path])
        .run()
        .await
        .assert_success();
    assert_eq!(restored_stack.database.recompute_trees().await.states, erased_trees.states);

    log.publish_entries(&build_sample_entries([600, 601, 5])).await;
    let _other_creators = [&replayed_stack, &restored_stack].map(|stack| stack.start_creator(&log));
    compact_and_verify(&live_stack, &log).await;
    let expected_states = live_stack.database.recompute_trees().await.states;
    for stack in [&replayed_stack, &restored_stack] {
        compact_and_verify(stack, &log).await;
        assert_eq!(stack.database.recompute_trees().await.states, expected_states);
        assert_eq!(stack.list_entries().await, live_stack.list_entries().await);
        assert_eq!(stack.list_reject_reasons().await, live_stack.list_reject_reasons().await);
    }
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g14_no_table_has_the_salt_of_an_erased_record() {
    let log = TestLog::with_proofs(1).await;
    let stack = Stack::new(&log).await;
    // Entry 1 is deleted, 2 is redacted with its copy, 3 remains, and the conflicting copy of 3 is purged.
    log.publish_entries(&build_sample_entries([1, 2, 3, 1, 2])).await;
    let conflict_position =
        log.publish_entry(0, &build_sample_entry_with(3, json!({"summary": "A conflict"}))).await;
    let _creator = stack.start_creator_and_catch_up(&log).await;
    compact_and_verify(&stack, &log).await;

    let database = annal_store::Database::from_postgres_url(&stack.database.url).unwrap();
    let mut connection = database.connect(ConnectionProfile::Admin, "test").await.unwrap();
    let mut blindings: Vec<_> =
        scan_segments(&mut connection).await.into_iter().map(|entry| entry.blinding).collect();
    for row in connection.fetch_all("SELECT blinding FROM unserved ORDER BY log_offset").await.unwrap() {
        blindings.push(row.decode().unwrap());
    }
    let list_stored_salts = async || {
        // The dump has every table's bytes in hexadecimal, and segments do not compress their blinding values.
        let dump_text = stack.database.build_tool_command("pg_dump").run().await.assert_success();
        let is_stored = |blinding: &Option<Blinding>| {
            let Some(Blinding::Salt(salt)) = blinding else { panic!("expected a salt, found {blinding:?}") };
            dump_text.contains(&format!("{:032x}", u128::from_be_bytes(*salt)))
        };
        blindings.iter().map(is_stored).collect::<Vec<_>>()
    };
    assert_eq!(list_stored_salts().await, [true; 6]);

    stack.purge_rejects(&log, &[&conflict_position]).await;
    log.redact_entry(2).await;
    log.publish_floor("--account=acme", 2).await;
    compact_and_verify(&stack, &log).await;
    assert_eq!(list_stored_salts().await, [false, false, true, false, false, false]);
    assert_eq!(stack.database.recompute_trees().await.tombstone_count, 2);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g14_only_audit_start_seeds_a_topic_that_has_records() {
    let log = TestLog::new(2).await;
    let stack = Stack::new(&log).await;
    log.publish_entry(0, &build_sample_entry(0)).await;
    log.build_annal_command(&["setup"]).run().await.assert_output(0, &["proofs: not changed"]);
    annal_gateway::refresh_seeds(&log.build_kafka_settings()).await.unwrap();
    let creator = stack.start_creator(&log);
    assert_eq!(list_start_offsets(&stack, &log).await, [None, None]);
    let labels = [("topic", &*log.topic), ("partition", "0")];
    creator.wait_for_metric("annal_partition_uncovered", &labels, |gauge_value| gauge_value == 1.0).await;

    log.build_annal_command(&["audit", "start"]).run().await.assert_output(1, &["nothing was done"]);
    for entry_number in [1, 2] {
        log.build_annal_command(&["audit", "start", "--yes"]).run().await.assert_output(0, &["seeded"]);
        log.publish_entry(0, &build_sample_entry(entry_number)).await;
        assert_eq!(list_start_offsets(&stack, &log).await, [Some(2), Some(1)]);
    }
    let states = stack.database.recompute_trees().await.states;
    assert_eq!(Vec::from_iter(states.values().map(|state| state.size())), [2]);
    assert_eq!(stack.list_entries().await, build_sample_entries(0..3));
    assert!(stack.list_rejects().await.is_empty());
    compact_and_verify(&stack, &log).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g14_trees_continue_after_a_gap_and_remain_after_a_switch_of_logs() {
    let log = TestLog::with_proofs(1).await;
    let stack = Stack::new(&log).await;
    log.publish_entry(0, &build_sample_entry(0)).await;
    log.redact_entry(0).await;
    stack.start_creator_and_catch_up(&log).await.stop().await;
    log.delete_records_through(&log.publish_entry(0, &build_sample_entry(1)).await).await;
    let creator = stack.start_creator(&log);
    stack.wait_for_status("a halt", |status| status.state == State::Halted).await;
    stack.accept_gaps(&log, "Expired").await;
    stack.wait_for_position(&log.publish_entry(0, &build_sample_entry(2)).await).await;
    creator.stop().await;

    let new_log = TestLog::with_proofs(1).await;
    stack.build_annal_command(&new_log, &["switch-log", "--yes"]).run().await.assert_success();
    new_log.publish_entries(&build_sample_entries(0..3)).await;
    let _creator = stack.start_creator_and_catch_up(&new_log).await;
    let states = stack.database.recompute_trees().await.states;
    for (topic, expected_entry_count) in [(&log.topic, 2), (&new_log.topic, 3)] {
        let get_size = |topic: String| states[&("acme".to_owned(), topic, 0)].size();
        assert_eq!(get_size(topic.clone()), expected_entry_count, "{topic}");
        assert_eq!(get_size(annal_shared::get_erasure_topic(topic)), 1, "{topic}");
    }
}
