//! G14: the trees are a function of the log, and the stored rows yield them after any erasure.

use std::ops::Range;

use annal_creator::compaction::MergeUrgency;
use annal_creator::progress::PartitionProgress;
use annal_shared::proof::{PartitionSeed, TreeState};
use annal_shared::{DecodedRecord, EntryId, LogRecord, Role};
use annal_store::{ConnectionProfile, Database};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::records::{GeneratedLog, PARTITIONS, ParsedRecord, add_millis_to_start_time, build_entry_variant};
use super::stack::WriterStack;
use super::{ALL_RECORDS, SEED_COUNT, assert_content_equals, model};
use crate::harness::{TreeStates, recompute_trees};

/// The index in `PARTITIONS` of the first erasure partition.
const ERASURE_PARTITION_INDEX: usize = 3;
/// The number of generated logs in the default suite. The module `full` has the others.
const QUICK_SEED_COUNT: u64 = 4;

#[tokio::test]
async fn g14_any_batching_and_erasure_produces_the_same_trees_on_sqlite() {
    let directory = tempfile::tempdir().unwrap();
    let database = Database::from_sqlite_path(&directory.path().join("annal.db"));
    assert_trees_converge(&database, 0..QUICK_SEED_COUNT).await;
    assert_tombstones_follow_the_floor(&database).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g14_any_batching_and_erasure_produces_the_same_trees_on_postgres() {
    let test_database = crate::harness::Database::new().await;
    let database = Database::from_postgres_url(&test_database.url).unwrap();
    assert_trees_converge(&database, 0..QUICK_SEED_COUNT).await;
    assert_tombstones_follow_the_floor(&database).await;
}

mod full {
    use super::*;

    #[tokio::test]
    #[ignore = "needs Kafka and PostgreSQL; run scripts/test --full"]
    async fn g14_many_logs_produce_the_same_trees_in_any_batching() {
        let test_database = crate::harness::Database::new().await;
        let database = Database::from_postgres_url(&test_database.url).unwrap();
        assert_trees_converge(&database, QUICK_SEED_COUNT..SEED_COUNT).await;
    }
}

/// Returns the initial progress of `PARTITIONS`, with a seed in each entry partition.
fn create_seeded_progress() -> [PartitionProgress; PARTITIONS.len()] {
    PARTITIONS.map(|(_, partition, role)| {
        let seed = PartitionSeed { seed_bytes: [partition as u8; 16], start_offset: 0 };
        PartitionProgress { seed: (role == Role::Entries).then_some(seed), ..PartitionProgress::default() }
    })
}

async fn create_seeded_stack<'a>(database: &Database, log: &'a GeneratedLog) -> WriterStack<'a> {
    let mut stack = WriterStack::with_empty_database(database, log).await;
    stack.progress = create_seeded_progress();
    stack
}

/// Computes the trees from the records alone, with no erasure applied.
fn compute_expected_states(log: &GeneratedLog) -> TreeStates {
    let mut states = TreeStates::new();
    for ((records, mut progress), (topic, partition, role)) in
        log.0.iter().zip(create_seeded_progress()).zip(PARTITIONS)
    {
        for record in records {
            let log_record = LogRecord {
                position: record.position.clone(),
                received_at: record.received_at,
                has_append_time: true,
                value: record.value.as_bytes(),
            };
            let (DecodedRecord::Entry(positioned_entry)
            | DecodedRecord::Erasure { notice: positioned_entry, .. }) =
                progress.consume_record(&log_record, role)
            else {
                continue;
            };
            let entry = &positioned_entry.entry;
            let header_digest = positioned_entry.blinding.unwrap().compute_header_digest(entry);
            let tree_name = (entry.account.clone(), topic.to_owned(), partition);
            let mut state = states.remove(&tree_name);
            TreeState::append_record(
                &mut state,
                record.position.offset,
                record.received_at,
                entry.id.time(),
                header_digest,
            );
            states.insert(tree_name, state.unwrap());
        }
    }
    states
}

async fn assert_trees_converge(database: &Database, rng_seeds: Range<u64>) {
    database.migrate_schema().await.unwrap();
    let mut tombstone_count = 0;
    for rng_seed in rng_seeds {
        let log = GeneratedLog::from_seed(rng_seed);
        let rng = &mut Xoshiro256PlusPlus::seed_from_u64(rng_seed);
        let expected_states = compute_expected_states(&log);
        for max_record_count in [2, ALL_RECORDS] {
            let run_description = format!("seed {rng_seed}, batches of up to {max_record_count} records");
            let mut stack = create_seeded_stack(database, &log).await;
            while !stack.is_caught_up() {
                let partition_index = rng.random_range(0..PARTITIONS.len());
                stack.apply_batch(&[(partition_index, rng.random_range(1..=max_record_count))]).await;
                match rng.random_range(0..12) {
                    0 => stack.delete_expired_records().await,
                    1 => stack.run_compaction_job(MergeUrgency::ErasuresOnly).await,
                    2 => stack.run_compaction_job(MergeUrgency::Complete).await,
                    _ => {}
                }
            }
            assert_eq!(recompute_trees(database).await.states, expected_states, "{run_description}");
            stack.delete_expired_records().await;
            stack.compact_segments().await;
            let recomputed_trees = recompute_trees(database).await;
            assert_eq!(recomputed_trees.states, expected_states, "{run_description}, after compaction");
            assert_eq!(recomputed_trees.deletable_row_count, 0, "{run_description}");
            tombstone_count += recomputed_trees.tombstone_count;

            // No read returns a tombstone.
            let mut content = stack.read_content().await;
            let expected_content = model::compute_expected_content(&log);
            content.records.retain(|position, record| {
                record.body.is_some() || expected_content.records.contains_key(position)
            });
            assert_content_equals(&content, &expected_content, &run_description);
        }
    }
    assert!(tombstone_count > 0, "the seeds must produce tombstones");
}

/// Raises a floor through a tree of several tiles, whose entry `n` was created `n` milliseconds after the start time.
async fn assert_tombstones_follow_the_floor(database: &Database) {
    const APPEND_MILLIS: i64 = 10_000;
    let mut log = GeneratedLog::default();
    // The last three records are two copies of entry 10, and a new entry of the same age.
    for (elapsed_millis, id_suffix) in (0..600).map(|millis| (millis, 0)).chain([(10, 0), (10, 0), (10, 1)]) {
        let id = EntryId::from_parts(add_millis_to_start_time(elapsed_millis), id_suffix);
        log.append_record(0, APPEND_MILLIS, ParsedRecord::Entry(build_entry_variant("acme", id, 0, 0)));
    }
    // Each floor, and the numbers of tombstones and of tiles that remain after it.
    let floor_steps = [(100, 100 + 3, 4), (300, 300 - 256 + 3, 3), (550, 550 - 512 + 3, 1), (600, 0, 0)];
    for (floor_millis, ..) in floor_steps {
        let id = EntryId::new_notice(add_millis_to_start_time(APPEND_MILLIS), floor_millis as u128);
        let request = json!({"before": add_millis_to_start_time(floor_millis), "reason": "why"});
        log.append_record(
            ERASURE_PARTITION_INDEX,
            APPEND_MILLIS,
            ParsedRecord::Erasure { account: "acme", id, request },
        );
    }
    let mut stack = create_seeded_stack(database, &log).await;
    let mut connection = database.connect(ConnectionProfile::Admin, "test").await.unwrap();
    stack.apply_batch(&[(0, 601)]).await;
    for (floor_millis, expected_tombstone_count, expected_tile_count) in floor_steps {
        stack.apply_batch(&[(ERASURE_PARTITION_INDEX, 1)]).await;
        stack.delete_expired_records().await;
        // The last two records arrive below the first floor.
        stack.apply_batch(&[(0, ALL_RECORDS)]).await;
        stack.compact_segments().await;
        let recomputed_trees = recompute_trees(database).await;
        assert_eq!(recomputed_trees.tombstone_count, expected_tombstone_count, "floor {floor_millis}");
        assert_eq!(recomputed_trees.deletable_row_count, 0, "floor {floor_millis}");
        let tile_count: i64 =
            connection.fetch_all("SELECT count(*) FROM tree_tiles").await.unwrap()[0].decode().unwrap();
        assert_eq!(tile_count, expected_tile_count, "floor {floor_millis}");
    }
    assert_eq!(recompute_trees(database).await.states, compute_expected_states(&log));
}

#[tokio::test]
async fn a_floor_that_changes_no_row_does_not_rewrite_a_segment_with_tombstones() {
    const APPEND_MILLIS: i64 = 10_000;
    let directory = tempfile::tempdir().unwrap();
    let database = Database::from_sqlite_path(&directory.path().join("annal.db"));
    database.migrate_schema().await.unwrap();
    let mut log = GeneratedLog::default();
    for elapsed_millis in [900, 10] {
        let id = EntryId::from_parts(add_millis_to_start_time(elapsed_millis), 0);
        log.append_record(0, APPEND_MILLIS, ParsedRecord::Entry(build_entry_variant("acme", id, 0, 0)));
    }
    let floor_steps = [("acme", 100, true), ("acme", 200, false), ("*", 300, false), ("*", 901, true)];
    for (account, floor_millis, _) in floor_steps {
        let id = EntryId::new_notice(add_millis_to_start_time(APPEND_MILLIS), floor_millis as u128);
        let request = json!({"before": add_millis_to_start_time(floor_millis), "reason": "why"});
        log.append_record(
            ERASURE_PARTITION_INDEX,
            APPEND_MILLIS,
            ParsedRecord::Erasure { account, id, request },
        );
    }
    let mut stack = create_seeded_stack(&database, &log).await;
    let mut connection = database.connect(ConnectionProfile::Admin, "test").await.unwrap();
    stack.apply_batch(&[(0, ALL_RECORDS)]).await;
    for (_, floor_millis, is_rewrite_expected) in floor_steps {
        stack.apply_batch(&[(ERASURE_PARTITION_INDEX, 1)]).await;
        let changed_segment =
            connection.fetch_optional("SELECT key FROM segments WHERE change_count > 0").await.unwrap();
        assert_eq!(changed_segment.is_some(), is_rewrite_expected, "floor {floor_millis}");
        stack.compact_segments().await;
    }
    assert_eq!(recompute_trees(&database).await.tombstone_count, 0);
}
