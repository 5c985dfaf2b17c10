//! The pages of a scan, and the reads between a value redaction and the rewrite of its segments.

use annal_creator::compaction::compact_segments;
use annal_shared::values::{Occurrence, OccurrenceRequest};
use annal_shared::{EntryFilter, Order};
use annal_store::Database;
use annal_store::read::{OccurrenceQuery, PageQuery, find_occurrences, read_page};
use serde_json::json;

use crate::harness::{build_sample_entry_with, scan_segments};
use crate::reading::test_store::TestStore;

/// Returns the occurrences of `value` in `account`, and the number of pages that had some. The segments are merged after
/// the first page.
async fn scan_for_value(store: &mut TestStore, account: &str, value: &str) -> (Vec<Occurrence>, usize) {
    let mut request = OccurrenceRequest { values: vec![value.to_owned()], ..Default::default() };
    let mut occurrences = Vec::new();
    let mut page_count = 0;
    loop {
        let query = OccurrenceQuery::new(account, &request).unwrap();
        let page = find_occurrences(store.connection(), &query, None).await.unwrap();
        page_count += usize::from(!page.occurrences.is_empty());
        occurrences.extend(page.occurrences);
        request.cursor = page.next_cursor;
        if request.cursor.is_none() {
            return (occurrences, page_count);
        }
        compact_segments(store.connection()).await.unwrap();
    }
}

#[tokio::test]
async fn scan_returns_each_entry_once_across_pages_and_merges() {
    const BATCH_COUNT: u32 = 70;
    const ENTRIES_PER_BATCH: u32 = 6;
    let directory = tempfile::tempdir().unwrap();
    let mut store = TestStore::new(&Database::from_sqlite_path(&directory.path().join("annal.db"))).await;
    // The batches' ranges of IDs overlap, and every second entry has 200 occurrences.
    for batch_index in 0..BATCH_COUNT {
        let build_entry = |entry_index| {
            let summary = if entry_index % 2 == 0 { "Ada, ".repeat(200) } else { "Bob".to_owned() };
            build_sample_entry_with(entry_index * BATCH_COUNT + batch_index, json!({"summary": summary}))
        };
        store.append_batch(0, &Vec::from_iter((0..ENTRIES_PER_BATCH).map(build_entry))).await;
    }
    let stored_entries = scan_segments(store.connection()).await;
    let matching_entries =
        stored_entries.iter().filter(|stored| stored.entry.summary.as_deref() != Some("Bob"));
    let expected_ids: Vec<_> = matching_entries.map(|stored| Some(stored.entry.id)).collect();

    for account in ["acme", "*"] {
        let (occurrences, page_count) = scan_for_value(&mut store, account, "ada").await;
        assert_eq!(Vec::from_iter(occurrences.iter().map(|occurrence| occurrence.target.id)), expected_ids);
        assert!(page_count > 2, "{page_count} pages for {account}");
    }
}

#[tokio::test]
async fn search_finds_a_pseudonym_before_its_segment_is_rewritten() {
    let directory = tempfile::tempdir().unwrap();
    let mut store = TestStore::new(&Database::from_sqlite_path(&directory.path().join("annal.db"))).await;
    store
        .append_batch(0, &[build_sample_entry_with(1, json!({"subject": {"type": "user", "id": "ada"}}))])
        .await;
    let (occurrences, _) = scan_for_value(&mut store, "acme", "ada").await;
    store.apply_erasure(json!({"targets": [occurrences[0].target]})).await;
    let pseudonym = scan_segments(store.connection()).await[0].entry.subject.clone().unwrap().id;

    for (query_text, expected_count) in
        [(format!("subject:user:{pseudonym}"), 1), ("subject:ada".to_owned(), 0)]
    {
        let mut filter = EntryFilter::default();
        filter.restrict_to_query(query_text.parse().unwrap());
        let query = PageQuery {
            account: "acme".to_owned(),
            filter,
            order: Order::NewestFirst,
            max_entries: 10,
            after_id: None,
            skip_count: 0,
        };
        let page = read_page(store.connection(), &query, None).await.unwrap();
        assert_eq!(page.entries.len(), expected_count, "{query_text}");
    }
}
