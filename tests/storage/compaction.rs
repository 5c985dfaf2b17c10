//! Compaction loses no entry or erasure, whatever runs concurrently and wherever it is interrupted.

use annal_creator::compaction::{Compactor, MergeQueue, MergeUrgency};
use annal_store::{ConnectionProfile, Database};
use serde_json::{Value, json};

use super::{list_entry_numbers, open_postgres_store, wait_for_blocked_sessions};
use crate::harness::{self, build_sample_entry_with, build_sample_id, get_entry_time, read_segment_text};
use crate::reading::test_store::TestStore;

/// The summaries of entries 0 to 5. No other field contains these words.
const SUMMARIES: [&str; 6] = ["aardvark", "bassoon", "cumquat", "dirigible", "eiderdown", "flamingo"];
/// Selects the segments that have pages and are not in the catalogue.
const REPLACED_SEGMENTS: &str =
    "(SELECT DISTINCT segment FROM segment_pages WHERE segment NOT IN (SELECT key FROM segments)) replaced";

fn build_summary_entry(entry_number: u32, summary: &str) -> Value {
    build_sample_entry_with(entry_number, json!({"summary": summary}))
}

/// Appends each of `SUMMARIES` as a segment of its own.
async fn append_summary_entries(store: &mut TestStore) {
    for (summary, entry_number) in SUMMARIES.into_iter().zip(0..) {
        store.append_batch(0, &[build_summary_entry(entry_number, summary)]).await;
    }
}

/// Runs one job that merges all small segments, on a new connection.
async fn merge_small_segments(database: &Database) -> annal_store::Result<bool> {
    let mut connection = database.connect(ConnectionProfile::Write, "test").await?;
    Compactor::new(MergeQueue::Small).run_step(&mut connection, MergeUrgency::Complete).await
}

/// Runs `change` after a merge has read its inputs, and before it replaces them.
async fn run_during_merge(
    postgres: &harness::Database,
    database: &Database,
    change: impl Future<Output = ()>,
) {
    let mut session = postgres.open_session().await;
    // Otherwise the job would only rewrite a segment that has a patch.
    session.run_sql("UPDATE segments SET change_count = 0").await;
    // A merge's first write is the key of its output.
    session.run_sql("BEGIN; LOCK TABLE unused_segments IN SHARE MODE").await;
    let (had_job, ()) = tokio::join!(merge_small_segments(database), async {
        wait_for_blocked_sessions(postgres, 1).await;
        change.await;
        session.run_sql("ROLLBACK").await;
    });
    assert!(had_job.unwrap(), "no merge ran");
    let input_count = postgres.count_rows(REPLACED_SEGMENTS).await;
    assert!(input_count >= SUMMARIES.len(), "the job replaced only {input_count} segments");
    assert_eq!(postgres.count_rows("unused_segments").await, input_count);
}

/// Asserts that `acme` serves `expected_summaries`, and that compaction then removes every other of `SUMMARIES`.
async fn assert_only_summaries_remain(
    store: &mut TestStore,
    database: &Database,
    expected_summaries: &[&str],
) {
    for is_compacted in [false, true] {
        if is_compacted {
            store.run_compaction_jobs(MergeUrgency::ErasuresOnly).await;
        }
        let entries = store.scan_entries().await;
        let summaries: Vec<_> = (entries.iter().map(|positioned_entry| &positioned_entry.entry))
            .filter(|entry| !entry.id.is_notice())
            .filter_map(|entry| entry.summary.as_deref())
            .collect();
        assert_eq!(summaries, expected_summaries, "is_compacted: {is_compacted}");
        for summary in SUMMARIES {
            let match_count = list_entry_numbers(store, summary).await.unwrap().len();
            let expected_count = usize::from(expected_summaries.contains(&summary));
            assert_eq!(match_count, expected_count, "matches of {summary}, is_compacted: {is_compacted}");
        }
    }
    let segment_text = read_segment_text(database).await;
    for summary in SUMMARIES {
        assert_eq!(segment_text.contains(summary), expected_summaries.contains(&summary), "{summary}");
    }
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g5_a_redaction_that_commits_during_a_merge_applies_to_its_output() {
    let (postgres, database, mut store) = open_postgres_store().await;
    append_summary_entries(&mut store).await;
    store.apply_erasure(json!({"ids": [build_sample_id(1)]})).await;

    let redaction = json!({"ids": [build_sample_id(1), build_sample_id(4)], "all": true});
    run_during_merge(&postgres, &database, store.apply_erasure(redaction)).await;

    assert_eq!(list_entry_numbers(&mut store, "subject:P1").await.unwrap(), [0, 2, 3, 5]);
    assert_only_summaries_remain(&mut store, &database, &["aardvark", "cumquat", "dirigible", "flamingo"])
        .await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g5_a_floor_that_commits_during_a_merge_applies_to_its_output() {
    let (postgres, database, mut store) = open_postgres_store().await;
    append_summary_entries(&mut store).await;

    run_during_merge(&postgres, &database, store.apply_erasure(json!({"before": get_entry_time(3)}))).await;

    assert_only_summaries_remain(&mut store, &database, &SUMMARIES[3..]).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g4_a_displacement_that_commits_during_a_merge_applies_to_its_output() {
    let (postgres, database, mut store) = open_postgres_store().await;
    append_summary_entries(&mut store).await;
    // The merge reads both records of entry 0, and only the displaced record of entry 2.
    store.append_batch(1, &[build_summary_entry(0, "earlier")]).await;

    run_during_merge(&postgres, &database, store.append_batch(1, &[build_summary_entry(2, "earlier")])).await;

    let expected_summaries = ["earlier", "bassoon", "earlier", "dirigible", "eiderdown", "flamingo"];
    assert_only_summaries_remain(&mut store, &database, &expected_summaries).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn an_interrupted_merge_changes_no_read_and_the_next_job_deletes_its_pages() {
    let (postgres, database, mut store) = open_postgres_store().await;
    append_summary_entries(&mut store).await;
    postgres.block_writes("segment_offsets").await;

    let merge_error = merge_small_segments(&database).await.unwrap_err();

    assert!(merge_error.to_string().contains("segment_offsets_is_refused"), "{merge_error}");
    assert_eq!(postgres.count_rows(REPLACED_SEGMENTS).await, 1, "the output's pages are stored");
    assert_eq!(list_entry_numbers(&mut store, "note").await.unwrap(), [0, 1, 2, 3, 4, 5]);

    postgres.unblock_writes("segment_offsets").await;
    store.apply_erasure(json!({"ids": [build_sample_id(0)]})).await;
    assert_only_summaries_remain(&mut store, &database, &SUMMARIES[1..]).await;
    assert_eq!(postgres.count_rows(REPLACED_SEGMENTS).await, 0);
    assert_eq!(postgres.count_rows("unused_segments").await, 0);
}
