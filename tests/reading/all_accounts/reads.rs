//! Compares the store's reads of all accounts with its reads of each account.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use annal_creator::compaction::MergeUrgency;
use annal_shared::{EntryFilter, EntryId, Order};
use annal_store::Database;
use annal_store::read::{
    self, AccountQuery, AllAccountsReader, FeedCursor, MAX_PAGE_BYTES, PageQuery, PageReader,
    SerializedEntry, StatsQuery,
};
use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::feed_order::read_feed_to_end;
use super::random_log::{generate_entry, generate_erasure, generate_filter, list_account_names};
use crate::harness::{build_sample_entry_with, build_sample_id, get_entry_time};
use crate::reading::test_store::{ERASURE_PARTITION_INDEX, TestStore};

#[tokio::test]
async fn reads_of_all_accounts_agree_with_reads_of_each_account_on_sqlite() {
    let directory = tempfile::tempdir().unwrap();
    assert_reads_agree(&Database::from_sqlite_path(&directory.path().join("annal.db")), 1).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn reads_of_all_accounts_agree_with_reads_of_each_account_on_postgres() {
    let database = crate::harness::Database::new().await;
    assert_reads_agree(&Database::from_postgres_url(&database.url).unwrap(), 2).await;
}

/// Runs seeded rounds of writes, erasures and compaction, and compares random reads after each.
async fn assert_reads_agree(database: &Database, rng_seed: u64) {
    let store = &mut TestStore::new(database).await;
    let rng = &mut Rng::seed_from_u64(rng_seed);
    let mut feed_cursor = FeedCursor::default();
    for round_index in 0..6 {
        let mut account_cursors = vec![feed_cursor.clone(); list_account_names().len()];
        for partition_index in [0, 1, 0] {
            let batch: Vec<_> = (0..rng.random_range(50..300)).map(|_| generate_entry(rng)).collect();
            store.append_batch(partition_index, &batch).await;
        }
        let erasures: Vec<_> = (0..3).map(|_| generate_erasure(rng, 50 + round_index * 50)).collect();
        store.append_batch(ERASURE_PARTITION_INDEX, &erasures).await;
        match round_index {
            1 => store.compact_segments().await,
            3 => store.run_compaction_jobs(MergeUrgency::ErasuresOnly).await,
            _ => {}
        }
        for _ in 0..10 {
            let filter = generate_filter(rng);
            let expected_entries = read_each_account(store, &filter).await;
            assert_stats_agree(store, &filter, &expected_entries, rng).await;
            assert_lists_agree(store, filter, expected_entries, rng).await;
        }
        assert_feeds_agree(store, &mut feed_cursor, &mut account_cursors, rng).await;
    }
    let segment_count = store.count_rows("segments").await;
    assert!(segment_count > 8, "{segment_count} segments do not exceed the first listing");

    let query = AccountQuery { name_prefix: String::new(), max_accounts: 100, after_cursor: None };
    let accounts = read::list_accounts(&mut store.reader, &query, None).await.unwrap().accounts;
    let account_names: Vec<_> = accounts.iter().map(|account| account.name.as_str()).collect();
    assert_eq!(account_names, Vec::from_iter(list_account_names().into_iter().filter(|name| *name != "*")));
}

fn to_json_texts(entries: &[SerializedEntry]) -> Vec<&str> {
    entries.iter().map(|entry| str::from_utf8(&entry.json).unwrap()).collect()
}

fn build_page_query(account: &str, filter: &EntryFilter, max_entries: usize) -> PageQuery {
    PageQuery {
        account: account.to_owned(),
        filter: filter.clone(),
        order: Order::OldestFirst,
        max_entries,
        after_id: None,
        skip_count: 0,
    }
}

/// Returns the matches of each account's own list, sorted by ID and then by account name.
async fn read_each_account(store: &mut TestStore, filter: &EntryFilter) -> Vec<SerializedEntry> {
    let mut entries = Vec::new();
    for account_name in list_account_names() {
        let mut query = build_page_query(account_name, filter, 1000);
        loop {
            let page = read::read_page(&mut store.reader, &query, None).await.unwrap();
            // The pages of `*` have the entries of all accounts. Its own entries are the notices of its floors.
            entries.extend(
                page.entries.into_iter().filter(|entry| entry.positioned_entry.entry.account == account_name),
            );
            query.after_id = page.next_cursor;
            if page.next_cursor.is_none() {
                break;
            }
        }
    }
    entries.sort_by_key(|entry| entry.positioned_entry.entry.id);
    entries
}

/// Asserts that the counts of all accounts, by account or by type, are those of `expected_entries`.
async fn assert_stats_agree(
    store: &mut TestStore,
    filter: &EntryFilter,
    expected_entries: &[SerializedEntry],
    rng: &mut Rng,
) {
    let group_field = if rng.random_bool(0.5) { "account" } else { "type" };
    let mut expected_groups = BTreeMap::new();
    for entry in expected_entries.iter().map(|entry| &entry.positioned_entry.entry) {
        let group_value = if group_field == "account" { &entry.account } else { &entry.kind };
        *expected_groups.entry(group_value.clone()).or_default() += 1;
    }
    let mut query = StatsQuery::new("*".to_owned(), filter.clone());
    query.group_by = Some(group_field.parse().unwrap());
    query.timeout = Duration::from_secs(600);
    let mut stats = read::compute_stats(&mut store.reader, &query, None).await.unwrap().unwrap();
    assert_eq!(stats.total, expected_entries.len() as u64, "{filter:?}");
    let groups = stats.buckets.pop().and_then(|bucket| bucket.groups).unwrap_or_default();
    assert_eq!(groups, expected_groups, "by {group_field}, for {filter:?}");
}

/// Reads the list of all accounts with random page sizes and merge timeouts. Some pages continue the previous merge, as
/// an export does, and others start from the cursor's text, as a request does.
async fn assert_lists_agree(
    store: &mut TestStore,
    filter: EntryFilter,
    mut expected_entries: Vec<SerializedEntry>,
    rng: &mut Rng,
) {
    let order = if rng.random_bool(0.5) { Order::OldestFirst } else { Order::NewestFirst };
    if order == Order::NewestFirst {
        expected_entries.reverse();
    }
    let mut reader = AllAccountsReader::new(filter.clone(), order, None);
    let mut entries = Vec::new();
    loop {
        reader.max_merge_duration =
            if rng.random_bool(0.3) { Duration::ZERO } else { Duration::from_secs(600) };
        let max_entries = rng.random_range(1..expected_entries.len() / 5 + 3);
        let max_bytes = if rng.random_bool(0.1) { 1 } else { MAX_PAGE_BYTES };
        let page = reader.read_page(&mut store.reader, max_entries, max_bytes, None).await.unwrap();
        assert!(page.entries.len() <= max_entries, "{} entries, limit {max_entries}", page.entries.len());
        entries.extend(page.entries);
        let Some(cursor) = page.next_cursor else { break };
        if rng.random_bool(0.5) {
            reader = AllAccountsReader::new(filter.clone(), order, Some(cursor.to_string().parse().unwrap()));
        }
    }
    assert!(
        to_json_texts(&entries) == to_json_texts(&expected_entries),
        "{} entries, expected {}, for {order} and {filter:?}",
        entries.len(),
        expected_entries.len()
    );
}

/// Asserts that the feed of all accounts has each entry of the accounts' feeds once, in each partition's order.
async fn assert_feeds_agree(
    store: &mut TestStore,
    feed_cursor: &mut FeedCursor,
    account_cursors: &mut [FeedCursor],
    rng: &mut Rng,
) {
    let entries = read_feed_to_end(store, "*", feed_cursor, rng.random_range(5..100)).await;
    let mut last_offsets = HashMap::new();
    for position in entries.iter().map(|entry| &entry.positioned_entry.position) {
        let previous_offset = last_offsets.insert((&position.topic, position.partition), position.offset);
        assert!(previous_offset < Some(position.offset), "{position} follows offset {previous_offset:?}");
    }
    let mut expected_entries = Vec::new();
    for (account_name, cursor) in list_account_names().into_iter().zip(account_cursors) {
        if account_name != "*" {
            expected_entries.extend(read_feed_to_end(store, account_name, cursor, 1000).await);
        }
    }
    let mut json_texts = to_json_texts(&entries);
    json_texts.sort_unstable();
    let mut expected_texts = to_json_texts(&expected_entries);
    expected_texts.sort_unstable();
    // Every account's feed has the notice of a floor for all accounts.
    expected_texts.dedup();
    assert!(json_texts == expected_texts, "{} entries, expected {}", json_texts.len(), expected_texts.len());
}

#[tokio::test]
async fn g5_an_export_of_all_accounts_applies_the_erasures_between_its_pages() {
    let directory = tempfile::tempdir().unwrap();
    let mut store = TestStore::new(&Database::from_sqlite_path(&directory.path().join("annal.db"))).await;
    let batch: Vec<_> =
        (1..=4).map(|entry_number| build_sample_entry_with(entry_number, json!({}))).collect();
    store.append_batch(0, &batch).await;
    let filter = EntryFilter { until: Some(get_entry_time(5)), ..EntryFilter::default() };
    let mut reader = PageReader::new(build_page_query("*", &filter, 1));
    assert_eq!(reader.read_next_page(&mut store.reader, None, MAX_PAGE_BYTES).await.unwrap().len(), 1);

    store.apply_erasure(json!({"before": get_entry_time(4)})).await;
    store.append_batch(0, &[build_sample_entry_with(9, json!({}))]).await;
    store.apply_erasure(json!({"ids": [build_sample_id(4)]})).await;

    let entries = reader.read_next_page(&mut store.reader, None, MAX_PAGE_BYTES).await.unwrap();
    let entry = &entries[0].positioned_entry.entry;
    assert_eq!(entry.id, build_sample_id(4).parse::<EntryId>().unwrap());
    assert_eq!(entry.summary, None);
    assert!(!reader.has_next_page(), "entry 4 is the last match");
}
