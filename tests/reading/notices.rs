//! Pages and counts include the notices below a floor, before and after compaction.

use annal_shared::{EntryFilter, EntryId, Field, FilterTerm, Order};
use annal_store::Database;
use annal_store::read::{self, PageQuery, StatsQuery};
use serde_json::{Value, json};

use super::test_store::{ERASURE_PARTITION_INDEX, TestStore};
use crate::harness::{build_sample_entry, build_sample_id, get_entry_time};

/// This count exceeds the number of entries that one round of a page loads.
const REDACTION_COUNT: u32 = 2100;

/// Builds an erasure record for `acme`, whose notice has the time of entry `entry_number`.
fn build_erasure(entry_number: u32, erasure_request: Value) -> Value {
    json!({"id": EntryId::new_notice(get_entry_time(entry_number), 0), "account": "acme", "by": "tester", "erase": erasure_request})
}

/// Builds a redaction of entry 9000, which does not exist, so that its only effect on reads is its notice.
fn build_redaction(entry_number: u32) -> Value {
    build_erasure(entry_number, json!({"ids": [build_sample_id(9000)], "reason": "Requested"}))
}

fn build_floor(entry_number: u32) -> Value {
    build_erasure(entry_number, json!({"before": get_entry_time(entry_number), "reason": "Retention"}))
}

/// Reads every page of `query`, and returns the entry IDs.
async fn list_ids(store: &mut TestStore, mut query: PageQuery) -> Vec<EntryId> {
    let mut ids = Vec::new();
    loop {
        let page = read::read_page(&mut store.reader, &query, None).await.unwrap();
        assert!(
            page.entries.len() <= query.max_entries,
            "{} entries, limit {}",
            page.entries.len(),
            query.max_entries
        );
        ids.extend(page.entries.iter().map(|served_entry| served_entry.positioned_entry.entry.id));
        query.skip_count -= page.skipped_count;
        query.after_id = page.next_cursor;
        if query.after_id.is_none() {
            return ids;
        }
    }
}

/// Asserts that pages and counts for several filters equal those from a scan of the segments.
async fn assert_reads_match_scan(store: &mut TestStore) {
    let stored_entries = store.scan_entries().await;
    let notice_count = stored_entries.iter().filter(|stored_entry| stored_entry.entry.id.is_notice()).count();
    // Each redaction and each of the two floors has a notice.
    assert_eq!(notice_count, REDACTION_COUNT as usize + 2);
    let build_type_filter = |entry_type| EntryFilter {
        term_groups: vec![vec![FilterTerm::parse(Field::Type, entry_type).unwrap()]],
        ..EntryFilter::default()
    };
    let ids = vec![
        EntryId::new_notice(get_entry_time(7), 0),
        build_sample_id(7).parse().unwrap(),
        build_sample_id(2202).parse().unwrap(),
    ];
    for (filter, page_limit, skip_count) in [
        (EntryFilter::default(), 1000, 0),
        (EntryFilter::default(), 1000, 2099),
        (EntryFilter { since: Some(get_entry_time(2097)), ..EntryFilter::default() }, 1, 0),
        (EntryFilter { since: Some(get_entry_time(2097)), ..EntryFilter::default() }, 4, 2),
        (
            EntryFilter {
                since: Some(get_entry_time(5)),
                until: Some(get_entry_time(9)),
                ..EntryFilter::default()
            },
            2,
            0,
        ),
        (EntryFilter { ids, ..EntryFilter::default() }, 1, 0),
        (build_type_filter("annal.floor"), 1, 0),
        (build_type_filter("note"), 2, 0),
    ] {
        let matching_entries =
            stored_entries.iter().filter(|stored_entry| filter.matches(&stored_entry.entry));
        let mut expected_ids: Vec<_> = matching_entries.map(|stored_entry| stored_entry.entry.id).collect();
        for order in [Order::OldestFirst, Order::NewestFirst] {
            let query = PageQuery {
                account: "acme".to_owned(),
                filter: filter.clone(),
                order,
                max_entries: page_limit,
                after_id: None,
                skip_count,
            };
            assert_eq!(list_ids(store, query).await, expected_ids[skip_count..], "{filter:?}, {order}");
            expected_ids.reverse();
        }
        let query = StatsQuery::new("acme".to_owned(), filter);
        let stats = read::compute_stats(&mut store.reader, &query, None).await.unwrap().unwrap();
        assert_eq!(stats.total, expected_ids.len() as u64, "{:?}", query.filter);
    }
}

async fn assert_notices_below_floor_are_served(database: &Database) {
    let mut store = TestStore::new(database).await;
    store.append_batch(0, &Vec::from_iter((0..20).chain(2195..2205).map(build_sample_entry))).await;
    store
        .append_batch(ERASURE_PARTITION_INDEX, &Vec::from_iter((100..REDACTION_COUNT).map(build_redaction)))
        .await;
    store.compact_segments().await;
    store.append_batch(ERASURE_PARTITION_INDEX, &[build_floor(2150), build_floor(2200)]).await;
    // These notices are already below the floor when they arrive.
    store.append_batch(ERASURE_PARTITION_INDEX, &Vec::from_iter((0..100).map(build_redaction))).await;
    assert_reads_match_scan(&mut store).await;

    store.compact_segments().await;

    // The notices of the redactions and of two floors remain, and so do entries 2200 to 2204.
    assert_eq!(store.count_entries().await, i64::from(REDACTION_COUNT) + 2 + 5);
    assert_reads_match_scan(&mut store).await;
}

#[tokio::test]
async fn pages_and_counts_include_notices_below_a_floor_on_sqlite() {
    let directory = tempfile::tempdir().unwrap();
    assert_notices_below_floor_are_served(&Database::from_sqlite_path(&directory.path().join("annal.db")))
        .await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn pages_and_counts_include_notices_below_a_floor_on_postgres() {
    let database = crate::harness::Database::new().await;
    assert_notices_below_floor_are_served(&Database::from_postgres_url(&database.url).unwrap()).await;
}
