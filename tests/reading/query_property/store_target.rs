//! Runs the property test on the store's read functions, with random layouts of the segments.

use std::collections::BTreeSet;

use annal_creator::compaction::{MergeUrgency, request_rewrite_of_all_segments};
use annal_shared::{EntryFilter, Order};
use annal_store::Database;
use annal_store::read::{self, FeedCursor, FeedQuery, PageQuery, SerializedEntry, StatsQuery};
use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use super::generate::generate_entry;
use super::{QueryTarget, ReadRequest, TOKEN_TIMELINE, assert_target_agrees_with_model, select_seed};
use crate::harness::get_entry_time;
use crate::reading::test_store::TestStore;

const ROUND_COUNT: u32 = 8;
const QUERIES_PER_ROUND: u32 = 20;
/// `FROM` clauses that each select a row if the layout has a feature that the test must cover.
const LAYOUT_FEATURES: [&str; 5] = [
    // An account has more parts than its first listing.
    "(SELECT account FROM segment_parts GROUP BY account HAVING count(*) > 48) crowded_accounts",
    // Segments of two levels coexist.
    "segments WHERE level > (SELECT min(level) FROM segments)",
    // A part has several blocks.
    "segment_parts WHERE entry_count > 60",
    "segment_parts WHERE patches IS NOT NULL",
    "segments WHERE oldest_at < (SELECT max(floor_at) FROM accounts)",
];

#[tokio::test]
async fn random_queries_agree_with_a_naive_evaluator_in_random_layouts_on_sqlite() {
    let directory = tempfile::tempdir().unwrap();
    assert_store_agrees_with_model(&Database::from_sqlite_path(&directory.path().join("annal.db")), 1).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn random_queries_agree_with_a_naive_evaluator_in_random_layouts_on_postgres() {
    let database = crate::harness::Database::new().await;
    assert_store_agrees_with_model(&Database::from_postgres_url(&database.url).unwrap(), 2).await;
}

async fn assert_store_agrees_with_model(database: &Database, default_seed: u64) {
    let mut target = StoreTarget {
        store: TestStore::new(database).await,
        rng: Rng::seed_from_u64(select_seed(default_seed)),
        unobserved_features: LAYOUT_FEATURES.into(),
    };
    assert_target_agrees_with_model(&mut target, default_seed, ROUND_COUNT, QUERIES_PER_ROUND).await;
    assert_eq!(target.unobserved_features, BTreeSet::new(), "no query ran on these layouts");
}

struct StoreTarget {
    store: TestStore,
    rng: Rng,
    /// The elements of `LAYOUT_FEATURES` that have selected no row so far.
    unobserved_features: BTreeSet<&'static str>,
}

impl QueryTarget for StoreTarget {
    /// Appends `entries` in small batches to random partitions, among entries of another account that have the same IDs.
    async fn publish_entries(&mut self, mut entries: &[Value]) {
        while !entries.is_empty() {
            let max_batch_size = if self.rng.random_bool(0.95) { 2 } else { 12 };
            let batch_size = self.rng.random_range(1..=max_batch_size).min(entries.len());
            let mut batch = entries.split_off(..batch_size).unwrap().to_vec();
            if self.rng.random_bool(0.3) {
                let mut other_entry = batch[0].clone();
                other_entry["account"] = "initech".into();
                // The padding raises the segment's level, and ends a block.
                other_entry["summary"] = ".".repeat(self.rng.random_range(1..40_000)).into();
                batch.push(other_entry);
            }
            let partition_index = self.rng.random_range(0..2);
            // A record of partition 1 displaces this one.
            if partition_index == 1 && self.rng.random_bool(0.3) {
                let mut displaced_entry = generate_entry(0, &mut self.rng);
                for field in ["id", "account"] {
                    displaced_entry[field] = batch[0][field].clone();
                }
                self.store.append_batch(0, &[displaced_entry]).await;
            }
            self.store.append_batch(partition_index, &batch).await;
        }
    }

    async fn apply_erasure(&mut self, erasure: Value) {
        self.store.apply_erasure(erasure).await;
        for from_clause in LAYOUT_FEATURES {
            if self.store.count_rows(from_clause).await > 0 {
                self.unobserved_features.remove(from_clause);
            }
        }
    }

    async fn run_maintenance(&mut self, round_index: u32) {
        match round_index {
            2 => self.store.run_compaction_jobs(MergeUrgency::Routine).await,
            4 => self.store.compact_segments().await,
            7 => {
                request_rewrite_of_all_segments(self.store.connection()).await.unwrap();
                self.store.run_compaction_jobs(MergeUrgency::ErasuresOnly).await;
            }
            _ => {}
        }
    }

    async fn list_ids(&mut self, request: &ReadRequest, order: Order, page_size: usize) -> Vec<String> {
        let account = "acme".to_owned();
        let filter = build_filter(request);
        let mut query =
            PageQuery { account, filter, order, max_entries: page_size, after_id: None, skip_count: 0 };
        let mut ids = Vec::new();
        loop {
            let page = read::read_page(&mut self.store.reader, &query, None).await.unwrap();
            ids.extend(page.entries.iter().map(format_id));
            query.after_id = page.next_cursor;
            if page.next_cursor.is_none() {
                return ids;
            }
        }
    }

    async fn read_feed_ids(&mut self, request: &ReadRequest, page_size: usize) -> Vec<String> {
        let reader = &mut self.store.reader;
        let stack_state = read::read_stack_state(reader).await.unwrap();
        let mut query = FeedQuery {
            account: "acme".to_owned(),
            filter: build_filter(request),
            start_cursor: FeedCursor::default(),
            max_entries: page_size,
        };
        let mut ids = Vec::new();
        loop {
            let page = read::read_feed(reader, &query, &stack_state, &Default::default()).await.unwrap();
            ids.extend(page.entries.iter().map(format_id));
            query.start_cursor = page.next_cursor;
            if page.is_caught_up {
                return ids;
            }
        }
    }

    async fn count_entries(&mut self, request: &ReadRequest) -> u64 {
        let query = StatsQuery::new("acme".to_owned(), build_filter(request));
        read::compute_stats(&mut self.store.reader, &query, None).await.unwrap().unwrap().total
    }
}

fn build_filter(request: &ReadRequest) -> EntryFilter {
    let query_text = &request.query_text;
    let mut filter = EntryFilter {
        search_query: Some(
            query_text.parse().unwrap_or_else(|error| panic!("cannot parse {query_text}: {error}")),
        ),
        since: Some(get_entry_time(request.entry_numbers.start)),
        until: Some(get_entry_time(request.entry_numbers.end)),
        ..EntryFilter::default()
    };
    if let Some(timeline) = request.timeline {
        filter.restrict_to_timeline(&timeline.parse().unwrap());
    }
    if request.has_timeline_token {
        filter.restrict_to_token_scope(&TOKEN_TIMELINE.parse().unwrap());
    }
    filter
}

fn format_id(serialized_entry: &SerializedEntry) -> String {
    serialized_entry.positioned_entry.entry.id.to_string()
}
