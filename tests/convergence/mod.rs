//! G3: the same records produce the same content, in any batches, order and merges, on either engine.
//!
//! Every run is compared with one reference model, so the runs and the engines also agree with each other.

mod directives;
mod model;
mod records;
mod stack;
mod trees;
mod value_redactions;

use std::collections::BTreeSet;

use annal_creator::compaction::MergeUrgency;
use annal_store::Database;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use self::model::{StackContent, StoredRecord};
use self::records::GeneratedLog;
use self::stack::WriterStack;

const SEED_COUNT: u64 = 20;
/// The number of additional logs that have holds, releases, cancellations and grace periods (G15).
const DIRECTIVE_SEED_COUNT: u64 = 3;
/// A record count that selects all of a partition's remaining records.
const ALL_RECORDS: usize = usize::MAX;

#[tokio::test]
async fn g3_any_batching_and_interleaving_produces_the_same_content_on_sqlite() {
    let directory = tempfile::tempdir().unwrap();
    assert_converges(&Database::from_sqlite_path(&directory.path().join("annal.db")), DIRECTIVE_SEED_COUNT)
        .await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g3_any_batching_and_interleaving_produces_the_same_content_on_postgres() {
    let database = crate::harness::Database::new().await;
    assert_converges(&Database::from_postgres_url(&database.url).unwrap(), DIRECTIVE_SEED_COUNT).await;
}

/// Applies seeded logs to `database` in several batchings, and compares each result with the model.
async fn assert_converges(database: &Database, directive_seed_count: u64) {
    database.migrate_schema().await.unwrap();
    let mut observed_states = BTreeSet::new();
    for rng_seed in 0..SEED_COUNT + directive_seed_count {
        let has_directives = rng_seed >= SEED_COUNT;
        let log = if has_directives {
            GeneratedLog::with_directives(rng_seed)
        } else {
            GeneratedLog::from_seed(rng_seed)
        };
        let rng = &mut Xoshiro256PlusPlus::seed_from_u64(rng_seed);
        let expected_content = model::compute_expected_content(&log);
        // Batch sizes range from one record to the entire log.
        for (partition_count, max_record_count) in [(1, 1), (1, ALL_RECORDS), (3, 5), (5, ALL_RECORDS)] {
            let mut stack = WriterStack::with_empty_database(database, &log).await;
            // Indexes into `PARTITIONS`.
            let mut partition_order = [0, 1, 2, 3, 4];
            while !stack.is_caught_up() {
                partition_order.shuffle(rng);
                let record_counts =
                    partition_order.map(|partition| (partition, rng.random_range(1..=max_record_count)));
                stack.apply_batch(&record_counts[..partition_count]).await;
                match rng.random_range(0..20) {
                    0 | 1 => stack.delete_expired_records().await,
                    2 | 3 => stack.run_compaction_job(MergeUrgency::ErasuresOnly).await,
                    4 => stack.run_compaction_job(MergeUrgency::Routine).await,
                    5 => stack.run_compaction_job(MergeUrgency::Complete).await,
                    _ => {}
                }
            }
            assert_content_matches(
                stack,
                &expected_content,
                &format!("seed {rng_seed}, {partition_count} partitions of {max_record_count} records"),
            )
            .await;
        }
        observed_states.extend(expected_content.records.into_values().map(|record| record.state));
    }
    let all_states = [
        "unredacted",
        "values",
        "content",
        "all",
        "duplicate",
        "id_conflict",
        "purged",
        "invalid_field",
        "invalid_json",
    ];
    assert_eq!(
        observed_states,
        all_states.map(str::to_owned).into(),
        "the seeds must produce every record state"
    );

    // The stored entries exceed the size that one batch may load into memory.
    let log = GeneratedLog::with_large_entries();
    for partition_order in [[0, 1, 3], [1, 0, 3], [0, 3, 1]] {
        let mut stack = WriterStack::with_empty_database(database, &log).await;
        for partition in partition_order {
            stack.apply_batch(&[(partition, ALL_RECORDS)]).await;
        }
        assert_content_matches(
            stack,
            &model::compute_expected_content(&log),
            &format!("large entries, partitions {partition_order:?}"),
        )
        .await;
    }
}

/// Deletes the rejected records below floors, and asserts that the records and timelines of `stack` equal
/// `expected_content`, both before and after compaction.
async fn assert_content_matches(
    mut stack: WriterStack<'_>,
    expected_content: &StackContent,
    run_description: &str,
) {
    stack.delete_expired_records().await;
    assert_content_equals(&stack.read_content().await, expected_content, run_description);

    let stored_entry_count = stack.compact_segments().await;
    let run_description = format!("{run_description}, after compaction");
    assert_content_equals(&stack.read_content().await, expected_content, &run_description);
    let is_entry =
        |record: &&StoredRecord| ["unredacted", "values", "content", "all"].contains(&&*record.state);
    assert_eq!(
        stored_entry_count,
        expected_content.records.values().filter(is_entry).count(),
        "{run_description}"
    );
}

fn assert_content_equals(
    actual_content: &StackContent,
    expected_content: &StackContent,
    run_description: &str,
) {
    for position in expected_content.records.keys().chain(actual_content.records.keys()) {
        assert_eq!(
            actual_content.records.get(position),
            expected_content.records.get(position),
            "{run_description}: at {position}"
        );
    }
    assert_eq!(actual_content.timeline_entries, expected_content.timeline_entries, "{run_description}");
}

mod full {
    #[tokio::test]
    #[ignore = "slow; run scripts/test --full"]
    async fn g15_more_logs_with_holds_and_cancellations_produce_the_same_content() {
        let directory = tempfile::tempdir().unwrap();
        let database = super::Database::from_sqlite_path(&directory.path().join("annal.db"));
        let directive_seed_count = 10;
        super::assert_converges(&database, directive_seed_count).await;
    }
}
