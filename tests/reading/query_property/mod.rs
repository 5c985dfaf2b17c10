//! A seeded property test of the query language. Each random query goes to the product as text, and to a naive
//! evaluator as a tree. Lists, timelines, the feed and stats must all select the entries that the evaluator does.
//!
//! The HTTP tests use only the API, and so do not depend on how entries are stored. The store tests also control
//! the batches and when compaction runs. `QUERY_SEED` selects another seed.

mod generate;
mod http_target;
mod model;
mod query;
mod store_target;

use annal_shared::Order;
use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use self::generate::{generate_entry, generate_query};
use self::model::Model;
use crate::harness::{build_sample_id, get_entry_time};

const ENTRIES_PER_ROUND: u32 = 60;
/// The timeline of the token that a request with `has_timeline_token` uses.
const TOKEN_TIMELINE: &str = "user:U1";

/// The filters of one read.
#[derive(Debug)]
struct ReadRequest {
    query_text: String,
    timeline: Option<&'static str>,
    has_timeline_token: bool,
    /// The entry numbers that are in the time range. It always excludes the erasures' notices, which are newer.
    entry_numbers: std::ops::Range<u32>,
}

/// The system under test. Every read returns entry IDs of the account `acme`, after following all cursors.
trait QueryTarget {
    async fn publish_entries(&mut self, entries: &[Value]);
    async fn apply_erasure(&mut self, erasure: Value);
    /// Called after the entries of each round, and before its erasure.
    async fn run_maintenance(&mut self, round_index: u32);
    async fn list_ids(&mut self, request: &ReadRequest, order: Order, page_size: usize) -> Vec<String>;
    async fn read_feed_ids(&mut self, request: &ReadRequest, page_size: usize) -> Vec<String>;
    async fn count_entries(&mut self, request: &ReadRequest) -> u64;
}

fn select_seed(default_seed: u64) -> u64 {
    std::env::var("QUERY_SEED").map_or(default_seed, |seed_text| seed_text.parse().unwrap())
}

/// Runs `round_count` rounds of writes and erasures, and compares `queries_per_round` random reads after each.
async fn assert_target_agrees_with_model(
    target: &mut impl QueryTarget,
    default_seed: u64,
    round_count: u32,
    queries_per_round: u32,
) {
    let seed = select_seed(default_seed);
    let rng = &mut Rng::seed_from_u64(seed);
    let number_limit = round_count * ENTRIES_PER_ROUND;
    // One entry in ten is out of order, so that the ID ranges of segments overlap.
    let mut entry_numbers = Vec::from_iter(0..number_limit);
    for _ in 0..number_limit / 20 {
        entry_numbers
            .swap(rng.random_range(0..number_limit) as usize, rng.random_range(0..number_limit) as usize);
    }
    let mut model = Model::default();
    let mut selective_query_count = 0;
    for (round_index, round_numbers) in (0..).zip(entry_numbers.chunks_mut(ENTRIES_PER_ROUND as usize)) {
        round_numbers.shuffle(rng);
        // The gateway refuses an entry below the floor.
        let entries: Vec<_> = (round_numbers.iter())
            .filter(|entry_number| **entry_number >= model.floor_number)
            .map(|entry_number| (*entry_number, generate_entry(*entry_number, rng)))
            .collect();
        target.publish_entries(&Vec::from_iter(entries.iter().map(|(_, entry)| entry.clone()))).await;
        entries.into_iter().for_each(|(entry_number, entry)| model.add_entry(entry_number, entry));
        target.run_maintenance(round_index).await;
        apply_random_erasure(target, &mut model, round_index, rng).await;

        for _ in 0..queries_per_round {
            let query = generate_query(&model, rng);
            let start_number = if rng.random_bool(0.2) { rng.random_range(0..number_limit / 2) } else { 0 };
            let end_number = if rng.random_bool(0.2) {
                rng.random_range(start_number..number_limit)
            } else {
                number_limit
            };
            let has_timeline_token = rng.random_bool(0.1);
            let timelines: &[_] =
                if has_timeline_token { &[TOKEN_TIMELINE] } else { &["user:U1", "incident:U2"] };
            let request = ReadRequest {
                query_text: query.to_string(),
                timeline: timelines.choose(rng).copied().filter(|_| rng.random_bool(0.2)),
                has_timeline_token,
                entry_numbers: start_number..end_number,
            };
            let expected_ids = model.select_ids(&query, &request);
            selective_query_count += u32::from((1..model.entries.len()).contains(&expected_ids.len()));
            let context = format!("seed {seed}, round {round_index}, {request:?}");
            assert_reads_return(target, &request, expected_ids, &context, rng).await;
        }
    }
    let query_count = round_count * queries_per_round;
    assert!(
        selective_query_count > query_count / 3,
        "seed {seed}: only {selective_query_count} of {query_count} queries matched some but not all entries"
    );
}

/// Applies a redaction of content, a full redaction, a floor or nothing, by turns.
async fn apply_random_erasure(
    target: &mut impl QueryTarget,
    model: &mut Model,
    round_index: u32,
    rng: &mut Rng,
) {
    match round_index % 4 {
        0 => {}
        3 => {
            model.raise_floor(round_index * ENTRIES_PER_ROUND / 5);
            target.apply_erasure(json!({"before": get_entry_time(model.floor_number)})).await;
        }
        erasure_index => {
            let is_full_redaction = erasure_index == 2;
            // The entries are close in time, so that most segments have no patch.
            let stored_numbers = Vec::from_iter(model.entries.keys().copied());
            let start_index = rng.random_range(0..stored_numbers.len());
            let redacted_numbers = Vec::from_iter(stored_numbers.into_iter().skip(start_index).take(12));
            let ids = Vec::from_iter(redacted_numbers.iter().copied().map(build_sample_id));
            target.apply_erasure(json!({"ids": ids, "all": is_full_redaction})).await;
            for entry_number in redacted_numbers {
                model.redact_entry(entry_number, is_full_redaction);
            }
        }
    }
}

/// Asserts that every kind of read for `request` selects `expected_ids`, which are in ascending order.
async fn assert_reads_return(
    target: &mut impl QueryTarget,
    request: &ReadRequest,
    mut expected_ids: Vec<String>,
    context: &str,
    rng: &mut Rng,
) {
    // The page size grows with the result, which limits the number of requests.
    let page_size = (expected_ids.len() / rng.random_range(1..5)).clamp(1, 1000);
    assert_eq!(target.count_entries(request).await, expected_ids.len() as u64, "stats: {context}");
    let mut feed_ids = target.read_feed_ids(request, page_size).await;
    feed_ids.sort();
    assert_eq!(feed_ids, expected_ids, "feed: {context}");
    for order in [Order::OldestFirst, Order::NewestFirst] {
        let listed_ids = target.list_ids(request, order, page_size).await;
        assert_eq!(listed_ids, expected_ids, "list with order {order} and limit {page_size}: {context}");
        expected_ids.reverse();
    }
}
