//! Timelines are complete and ordered when segments overlap or have erased entries, and a timeline token's cursors
//! reveal no ID outside its timeline.

use annal_creator::compaction::MergeUrgency;
use annal_shared::{EntryFilter, EntryId, Order, Time};
use annal_store::read::{self, EntryPage, MAX_PAGE_BYTES, PageQuery};
use annal_store::{Database, StoreError};
use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::test_store::TestStore;
use crate::harness::{build_sample_entry_with, build_sample_id};

/// The start of the entries' time range, in Unix milliseconds.
const START_MILLIS: i64 = 1_700_000_000_000;
/// The length of the entries' time range.
const SPAN_MILLIS: i64 = 30_000;

#[tokio::test]
async fn timelines_are_complete_when_segments_overlap_on_sqlite() {
    let directory = tempfile::tempdir().unwrap();
    assert_timelines_are_complete(&Database::from_sqlite_path(&directory.path().join("annal.db")), 1).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn timelines_are_complete_when_segments_overlap_on_postgres() {
    let database = crate::harness::Database::new().await;
    assert_timelines_are_complete(&Database::from_postgres_url(&database.url).unwrap(), 2).await;
}

#[tokio::test]
async fn a_timeline_tokens_cursors_reveal_no_id_of_another_timeline() {
    const ENTRY_COUNT: u32 = 1200;
    let directory = tempfile::tempdir().unwrap();
    let mut store = TestStore::new(&Database::from_sqlite_path(&directory.path().join("annal.db"))).await;
    // The bounds of all parts are IDs of `user:other`, and the parts exceed one listing.
    let is_in_scope = |entry_number: &u32| entry_number % 30 == 4;
    let build_user_entry = |entry_number| {
        let user_id = if is_in_scope(&entry_number) { "own" } else { "other" };
        let fields = json!({"subject": {"type": "user", "id": user_id}, "details": {"n": entry_number}});
        build_sample_entry_with(entry_number, fields)
    };
    for start_number in (0..ENTRY_COUNT).step_by(10) {
        store.append_batch(0, &Vec::from_iter((start_number..start_number + 10).map(build_user_entry))).await;
    }
    // A fully redacted entry leaves the timeline, although its segment's terms still list it.
    let redacted_numbers = [34, 604, 1174];
    store.apply_erasure(json!({"ids": redacted_numbers.map(build_sample_id), "all": true})).await;
    let timeline_numbers = (0..ENTRY_COUNT).filter(is_in_scope).filter(|n| !redacted_numbers.contains(n));
    let timeline_ids = Vec::from_iter(timeline_numbers.map(build_sample_id));

    let mut partial_page_count = 0;
    for (query_text, expected_count) in
        [("note", timeline_ids.len()), ("details.n:64", 1), ("details.n:<0", 0)]
    {
        for order in [Order::NewestFirst, Order::OldestFirst] {
            let mut filter = EntryFilter { search_query: query_text.parse().ok(), ..EntryFilter::default() };
            filter.restrict_to_token_scope(&"user:own".parse().unwrap());
            let account = "acme".to_owned();
            let mut queries =
                [PageQuery { account, filter, order, max_entries: 5, after_id: None, skip_count: 0 }];
            let mut entry_count = 0;
            loop {
                // With a limit of 1 byte, each round loads one entry, so pages end early.
                let page = read::read_pages(&mut store.reader, &queries, None, 1).await.unwrap().remove(0);
                entry_count += page.entries.len();
                let Some(cursor_id) = page.next_cursor else { break };
                assert!(timeline_ids.contains(&cursor_id.to_string()), "cursor {cursor_id} for {queries:?}");
                partial_page_count += usize::from(page.entries.is_empty());
                queries[0].after_id = Some(cursor_id);
            }
            assert_eq!(entry_count, expected_count, "{query_text}, {order}");
        }
    }
    assert_ne!(partial_page_count, 0, "no page ended at its work limit");
}

/// Runs seeded rounds of writes and erasures, and compares a timeline's pages with a scan after each.
async fn assert_timelines_are_complete(database: &Database, rng_seed: u64) {
    let mut store = TestStore::new(database).await;
    let rng = &mut Rng::seed_from_u64(rng_seed);
    let convert_offset_to_time = |offset_millis: i64| Time::from_millis(START_MILLIS + offset_millis);
    for round_index in 0..12 {
        // The batch's IDs are within one millisecond, within 500 ms, or spread over the entire range.
        let (start_millis, width_millis) =
            [(9000, 1), (rng.random_range(0..SPAN_MILLIS), 500), (0, SPAN_MILLIS)][round_index % 3];
        let batch: Vec<_> = (0..rng.random_range(1..300))
            .map(|_| {
                let id = EntryId::from_parts(
                    convert_offset_to_time(start_millis + rng.random_range(0..width_millis)),
                    rng.random(),
                );
                let [subject, related] =
                    [(); 2].map(|()| json!({"type": "team", "id": rng.random_range(0..3)}));
                json!({"id": id, "account": "acme", "type": "note", "subject": subject, "related": [related]})
            })
            .collect();
        store.append_batch(0, &batch).await;
        if round_index % 4 == 3 {
            let entries = store.scan_entries().await;
            let ids: Vec<_> = entries.sample(rng, 100).map(|stored_entry| stored_entry.entry.id).collect();
            store.apply_erasure(json!({"ids": ids, "all": true})).await;
            store.apply_erasure(json!({"before": convert_offset_to_time(round_index as i64 * 700)})).await;
            // Round 7 skips compaction, so that reads must apply the patches and the floor.
            if round_index != 7 {
                store.run_compaction_jobs(MergeUrgency::ErasuresOnly).await;
            }
        }
        let entries = store.scan_entries().await;
        assert_batched_reads_match_single_reads(
            &mut store,
            convert_offset_to_time(rng.random_range(0..SPAN_MILLIS)),
        )
        .await;
        for order in [Order::NewestFirst, Order::OldestFirst] {
            let mut filter = EntryFilter {
                since: rng.random_bool(0.3).then(|| convert_offset_to_time(rng.random_range(0..9000))),
                until: rng
                    .random_bool(0.3)
                    .then(|| convert_offset_to_time(rng.random_range(9000..SPAN_MILLIS))),
                ..EntryFilter::default()
            };
            filter.restrict_to_timeline(&"team:1".parse().unwrap());
            let matching_entries = entries.iter().filter(|stored_entry| filter.matches(&stored_entry.entry));
            let mut all_expected_ids: Vec<_> =
                matching_entries.map(|stored_entry| stored_entry.entry.id).collect();
            if order == Order::NewestFirst {
                all_expected_ids.reverse();
            }
            let page_limit = *[2, 7, 25, 100].choose(rng).unwrap();
            let mut query = PageQuery {
                account: "acme".to_owned(),
                filter,
                order,
                max_entries: page_limit,
                after_id: None,
                skip_count: 0,
            };
            for expected_ids in all_expected_ids.chunks(page_limit) {
                let page = read::read_page(&mut store.reader, &query, None).await.unwrap();
                let actual_ids: Vec<_> =
                    page.entries.iter().map(|served_entry| served_entry.positioned_entry.entry.id).collect();
                assert_eq!(actual_ids, expected_ids, "round {round_index}: {query:?}");
                assert_eq!(
                    page.next_cursor.is_none(),
                    expected_ids.last() == all_expected_ids.last(),
                    "round {round_index}: {query:?}"
                );
                query.after_id = page.next_cursor;
            }
        }
    }
}

/// Asserts that timelines read in one call return the same pages as when each is read separately.
async fn assert_batched_reads_match_single_reads(store: &mut TestStore, until: Time) {
    let queries = ["team:2", "team:none", "team:0", "team:2"].map(|reference| {
        let mut filter = EntryFilter { until: Some(until), ..EntryFilter::default() };
        filter.restrict_to_timeline(&reference.parse().unwrap());
        PageQuery {
            account: "acme".to_owned(),
            filter,
            order: Order::NewestFirst,
            max_entries: 7,
            after_id: None,
            skip_count: 0,
        }
    });
    let unfiltered_queries = [PageQuery { filter: EntryFilter::default(), ..queries[0].clone() }];
    // The store cannot reach this watermark, so each read with `requirement` must fail.
    let shared_baseline = read::SharedBaseline::default();
    shared_baseline.raise_watermark(read::Watermark {
        confirmed_at: annal_shared::Time::from_millis(i64::MAX),
        record_count: i64::MAX,
        erasure_count: 0,
        has_caught_up: true,
    });
    let requirement = shared_baseline.create_requirement();
    for queries in [&queries[..], &unfiltered_queries] {
        let read_result =
            read::read_pages(&mut store.reader, queries, Some(&requirement), MAX_PAGE_BYTES).await;
        assert!(matches!(read_result, Err(StoreError::NotServing)), "{read_result:?}");
    }
    let summarize_page = |page: EntryPage| (page.to_json(), page.next_cursor);
    let batched_pages = read::read_pages(&mut store.reader, &queries, None, MAX_PAGE_BYTES).await.unwrap();
    for (query, page) in queries.iter().zip(batched_pages) {
        assert_eq!(
            summarize_page(page),
            summarize_page(read::read_page(&mut store.reader, query, None).await.unwrap())
        );
    }
}
