//! Readers and writers that run concurrently with merges and with each other.

use std::cell::Cell;

use annal_creator::compaction::{
    Compactor, MergeQueue, MergeUrgency, compact_segments, request_rewrite_of_all_segments,
};
use annal_shared::EntryFilter;
use annal_store::read::{self, FeedCursor, FeedQuery, StatsQuery};
use annal_store::{ConnectionProfile, Database};
use serde_json::json;

use super::{get_entry_number, list_entry_numbers, open_postgres_store, wait_for_blocked_sessions};
use crate::harness::{build_sample_entries, build_sample_entry_with, get_entry_time};
use crate::reading::test_store::TestStore;

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g13_reads_during_merges_return_each_entry_once() {
    const ENTRY_COUNT: u32 = 120;
    const MIN_READ_COUNT: u32 = 15;
    const MIN_MERGE_COUNT: u32 = 30;
    let (postgres, database, mut store) = open_postgres_store().await;
    for start_number in 0..60 {
        let entries = build_sample_entries([start_number, ENTRY_COUNT - 1 - start_number]);
        store.append_batch(start_number as usize % 2, &entries).await;
    }
    // Without a cache, every read fetches pages that a merge may have deleted.
    let uncached_database = Database::from_postgres_url(&postgres.url).unwrap().with_cache_capacity(0);
    store.reader = uncached_database.connect(ConnectionProfile::Read, "test").await.unwrap();
    let read_count = Cell::new(0);
    let merge_count = Cell::new(0);
    let is_finished = || read_count.get() >= MIN_READ_COUNT && merge_count.get() >= MIN_MERGE_COUNT;

    let merge_future = async {
        let mut connection = database.connect(ConnectionProfile::Write, "test").await.unwrap();
        while !is_finished() {
            compact_segments(&mut connection).await.unwrap();
            request_rewrite_of_all_segments(&mut connection).await.unwrap();
            merge_count.set(merge_count.get() + 1);
        }
    };
    let read_future = async {
        let expected_numbers = Vec::from_iter(0..ENTRY_COUNT);
        while !is_finished() {
            assert_eq!(list_entry_numbers(&mut store, "note").await.unwrap(), expected_numbers);
            for account in ["acme", "*"] {
                assert_eq!(
                    read_sorted_feed(&mut store, account).await,
                    expected_numbers,
                    "feed of {account}"
                );
                let query = StatsQuery::new(account.to_owned(), EntryFilter::default());
                let stats = read::compute_stats(&mut store.reader, &query, None).await.unwrap().unwrap();
                assert_eq!(stats.total, u64::from(ENTRY_COUNT), "stats of {account}");
            }
            read_count.set(read_count.get() + 1);
        }
    };
    tokio::join!(merge_future, read_future);
}

/// Returns the sorted entry numbers in the feed of `account`, which must fit one page.
async fn read_sorted_feed(store: &mut TestStore, account: &str) -> Vec<u32> {
    let stack_state = read::read_stack_state(&mut store.reader).await.unwrap();
    let query = FeedQuery {
        account: account.to_owned(),
        filter: EntryFilter::default(),
        start_cursor: FeedCursor::default(),
        max_entries: 1000,
    };
    let page = read::read_feed(&mut store.reader, &query, &stack_state, &Default::default()).await.unwrap();
    let mut entry_numbers = Vec::from_iter(page.entries.iter().map(get_entry_number));
    entry_numbers.sort_unstable();
    entry_numbers
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g4_two_concurrent_writers_of_one_id_store_the_earlier_record() {
    let (postgres, database, mut later_store) = open_postgres_store().await;
    let mut earlier_store = TestStore::new(&database).await;
    let mut session = postgres.open_session().await;
    // In the first round, both writers also insert the account.
    for (entry_number, is_earlier_record_first) in [(0, false), (1, false), (2, true)] {
        let build_batch = |summary| [build_sample_entry_with(entry_number, json!({"summary": summary}))];
        let later_batch = build_batch("later");
        let earlier_batch = build_batch("earlier");
        let mut writes =
            [later_store.append_batch(0, &later_batch), earlier_store.append_batch(1, &earlier_batch)];
        if is_earlier_record_first {
            writes.reverse();
        }
        let [first_write, second_write] = writes;
        // The first writer blocks after it has found that the ID is new.
        session.run_sql("BEGIN; LOCK TABLE segment_pages IN SHARE MODE").await;
        let delayed_write = async {
            wait_for_blocked_sessions(&postgres, 1).await;
            second_write.await;
        };
        tokio::join!(first_write, delayed_write, async {
            wait_for_blocked_sessions(&postgres, 2).await;
            session.run_sql("ROLLBACK").await;
        });
    }

    let entries = later_store.scan_entries().await;
    let actual_entries =
        entries.iter().map(|stored_entry| (stored_entry.entry.id.time(), stored_entry.position.partition));
    assert_eq!(
        Vec::from_iter(actual_entries),
        [0, 1, 2].map(|entry_number| (get_entry_time(entry_number), 1))
    );
    assert_eq!(postgres.count_rows("unserved WHERE reason = 'id_conflict' AND log_partition = 0").await, 3);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn two_creators_merge_different_segments_concurrently() {
    const FAN_IN: u32 = 16;
    let (postgres, database, mut store) = open_postgres_store().await;
    let mut session = postgres.open_session().await;
    let run_merge = async |creator_index| {
        let mut connection = database.connect(ConnectionProfile::Write, "test").await.unwrap();
        let mut compactor = Compactor::for_creator(MergeQueue::Small, creator_index);
        assert!(compactor.run_step(&mut connection, MergeUrgency::Routine).await.unwrap());
    };
    let mut append_segments = async |start_number| {
        for entry_number in start_number..start_number + FAN_IN {
            store.append_batch(0, &build_sample_entries([entry_number])).await;
        }
    };
    append_segments(0).await;
    // Each merge blocks when it stages its output, after it has claimed its inputs.
    session.run_sql("BEGIN; LOCK TABLE unused_segments IN SHARE MODE").await;
    let follower_merge = async {
        wait_for_blocked_sessions(&postgres, 1).await;
        append_segments(FAN_IN).await;
        run_merge(1).await;
    };
    tokio::join!(run_merge(0), follower_merge, async {
        wait_for_blocked_sessions(&postgres, 2).await;
        session.run_sql("ROLLBACK").await;
    });
    assert_eq!(postgres.count_rows("segments").await, 2);

    // The follower has exited without deleting the pages of its inputs.
    assert_eq!(postgres.count_rows("unused_segments").await, 2 * FAN_IN as usize);
    compact_segments(&mut database.connect(ConnectionProfile::Write, "test").await.unwrap()).await.unwrap();
    assert_eq!(postgres.count_rows("segment_pages WHERE segment NOT IN (SELECT key FROM segments)").await, 0);
    assert_eq!(list_entry_numbers(&mut store, "note").await.unwrap(), Vec::from_iter(0..2 * FAN_IN));
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn follower_skips_its_step_during_a_complete_compaction() {
    const FAN_IN: u32 = 16;
    let (postgres, database, mut store) = open_postgres_store().await;
    for entry_number in 0..FAN_IN {
        store.append_batch(0, &build_sample_entries([entry_number])).await;
    }
    let mut session = postgres.open_session().await;
    // The complete compaction blocks when it stages its output, after it has paused the followers.
    session.run_sql("BEGIN; LOCK TABLE unused_segments IN SHARE MODE").await;
    let mut command_connection = database.connect(ConnectionProfile::Write, "test").await.unwrap();
    let follower_step = async {
        wait_for_blocked_sessions(&postgres, 1).await;
        let mut connection = database.connect(ConnectionProfile::Write, "test").await.unwrap();
        let mut compactor = Compactor::for_creator(MergeQueue::Small, 1);
        let step_result = compactor.run_step(&mut connection, MergeUrgency::Routine).await;
        session.run_sql("ROLLBACK").await;
        step_result
    };
    let (compaction_result, step_result) =
        tokio::join!(compact_segments(&mut command_connection), follower_step);
    assert!(!step_result.unwrap(), "expected no job in the follower's slot");
    compaction_result.unwrap();
    assert_eq!(postgres.count_rows("segments").await, 1);
}
