//! With duplicates, displacements and erasures, in every layout of the segments, each read returns the same result as a scan of the entries.

use std::collections::{BTreeMap, HashMap};

use annal_creator::compaction::{MergeUrgency, request_rewrite_of_all_segments};
use annal_shared::{EntryFilter, EntryId, Field, FilterTerm, Order, Position, PositionedEntry};
use annal_store::Database;
use annal_store::read::{self, FeedCursor, FeedQuery, PageQuery, StatsQuery};
use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::test_store::TestStore;
use crate::harness::{build_sample_entry_with, build_sample_id, get_entry_time};

/// The exclusive upper bound of random entry numbers.
const ENTRY_NUMBER_LIMIT: u32 = 2500;
/// A word that exceeds the maximum length of a dictionary term, so that the index truncates it.
const LONG_WORD: &str = "averyveryveryveryverylongwordthatiscut";
const STATS_INTERVAL_MILLIS: i64 = 300_000;
const WORDS: [&str; 8] = ["disk", "disks", "full", "déploy", "数据", "a1b2c3d4e5", "ok", LONG_WORD];

#[tokio::test]
async fn reads_agree_with_a_scan_in_every_layout_on_sqlite() {
    let directory = tempfile::tempdir().unwrap();
    assert_reads_match_scan(&Database::from_sqlite_path(&directory.path().join("annal.db")), 1).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn reads_agree_with_a_scan_in_every_layout_on_postgres() {
    let database = crate::harness::Database::new().await;
    assert_reads_match_scan(&Database::from_postgres_url(&database.url).unwrap(), 2).await;
}

/// Runs seeded rounds of writes, erasures and compaction, and compares random reads with a scan after each.
async fn assert_reads_match_scan(database: &Database, rng_seed: u64) {
    let mut store = TestStore::new(database).await;
    let rng = &mut Rng::seed_from_u64(rng_seed);
    let mut feed_positions = HashMap::new();
    let mut feed_cursor = FeedCursor::default();
    // The highest row count so far for each of `layout_features`.
    let mut max_row_counts = [0; 3];
    for round_index in 0..24 {
        // Most entry numbers are recent; some are backdated, and some repeat an earlier one.
        let batch: Vec<_> = (0..rng.random_range(1..200))
            .map(|_| {
                let entry_number = if rng.random_bool(0.8) {
                    round_index * 100 + rng.random_range(0..150)
                } else {
                    rng.random_range(0..ENTRY_NUMBER_LIMIT)
                };
                generate_entry(entry_number, rng)
            })
            .collect();
        let partition_index = usize::from(round_index % 4 == 3);
        store.append_batch(partition_index, &batch).await;
        match round_index % 8 {
            2 | 5 => {
                let ids: Vec<_> =
                    (0..20).map(|_| build_sample_id(rng.random_range(0..ENTRY_NUMBER_LIMIT))).collect();
                store.apply_erasure(json!({"ids": ids, "all": round_index % 8 == 5})).await;
            }
            6 => store.apply_erasure(json!({"before": get_entry_time(round_index * 20)})).await,
            _ => {}
        }
        match round_index {
            3 | 11 => store.compact_segments().await,
            7 | 19 => store.run_compaction_jobs(MergeUrgency::ErasuresOnly).await,
            17 => request_rewrite_of_all_segments(store.connection()).await.unwrap(),
            _ => {}
        }
        let layout_features =
            ["segments", "segment_parts WHERE patches IS NOT NULL", "segments WHERE level > 1"];
        for (max_row_count, from_clause) in max_row_counts.iter_mut().zip(layout_features) {
            *max_row_count = store.count_rows(from_clause).await.max(*max_row_count);
        }

        let entries = store.scan_entries().await;
        for _ in 0..6 {
            assert_stats_and_pages_match(&mut store, &entries, generate_filter(rng), rng).await;
        }
        read_feed_to_end(&mut store, &mut feed_cursor, &mut feed_positions, rng.random_range(1..300)).await;
        for PositionedEntry { entry, position, .. } in &entries {
            assert_eq!(
                feed_positions.get(&entry.id),
                Some(position),
                "round {round_index}: the feed missed {}",
                entry.id
            );
        }
    }
    assert!(
        max_row_counts[0] > 5 && max_row_counts[1] > 0 && max_row_counts[2] > 0,
        "seed {rng_seed} must reach every layout: row counts {max_row_counts:?}, expected above [5, 0, 0]"
    );

    store.apply_erasure(json!({"before": get_entry_time(ENTRY_NUMBER_LIMIT * 2)})).await;
    store.compact_segments().await;
    let acme_parts = "segment_parts WHERE account = (SELECT key FROM accounts WHERE floor_at > 0) \
        AND log_topic IN (SELECT key FROM topics WHERE role = 'entries')";
    assert_eq!(store.count_rows(acme_parts).await, 0, "entries of `acme` remain below its floor");
    assert_eq!(store.count_rows("segment_pages WHERE segment NOT IN (SELECT key FROM segments)").await, 0);
}

fn generate_entry(entry_number: u32, rng: &mut Rng) -> Value {
    let words: Vec<_> = (0..rng.random_range(1..5)).map(|_| *WORDS.choose(rng).unwrap()).collect();
    let fields = json!({
        "account": if rng.random_bool(0.9) { "acme" } else { "globex" },
        "type": format!("t{}", rng.random_range(0..3)),
        "subject": {"type": if rng.random_bool(0.5) { "incident" } else { "user" }, "id": format!("S{}", rng.random_range(0..3))},
        "actor": rng.random_bool(0.8).then(|| json!({"type": "user", "id": format!("U{}", rng.random_range(0..30))})),
        "related": [{"type": "incident", "id": format!("S{}", rng.random_range(0..6))}],
        "summary": words.join(" "),
        // Padding, so that a few entries fill a block.
        "details": {
            "note": format!("n{entry_number}{LONG_WORD}"),
            "filler": ".".repeat(if rng.random_bool(0.1) { 20_000 } else { 0 }),
        },
    });
    build_sample_entry_with(entry_number, fields)
}

fn generate_filter(rng: &mut Rng) -> EntryFilter {
    let mut filter = EntryFilter::default();
    let generate_term = |rng: &mut Rng, field| {
        let term_number = rng.random_range(0..4);
        let term_text = match field {
            Field::Type => format!("t{term_number}"),
            Field::Actor => format!("user:U{term_number}"),
            Field::SubjectType => ["incident", "user"][term_number % 2].to_owned(),
            _ => format!("incident:S{term_number}"),
        };
        FilterTerm::parse(field, &term_text).unwrap()
    };
    for field in [Field::Type, Field::Actor, Field::Subject, Field::Related, Field::SubjectType] {
        match rng.random_range(0..12) {
            0 | 1 => filter.term_groups.push(vec![generate_term(rng, field)]),
            2 => filter.term_groups.push(vec![generate_term(rng, field), generate_term(rng, field)]),
            3 => filter.excluded_terms.push(generate_term(rng, field)),
            _ => {}
        }
    }
    let generate_search_clause = |rng: &mut Rng| {
        let negation_prefix = if rng.random_bool(0.3) { "-" } else { "" };
        let first_word = *WORDS.choose(rng).unwrap();
        let second_word = *WORDS.choose(rng).unwrap();
        match rng.random_range(0..7) {
            0 => format!("{negation_prefix}\"{first_word} {second_word}\""),
            1 => format!("{negation_prefix}{first_word}*"),
            2 => format!("{negation_prefix}\"{first_word} d*\""),
            3 => format!("{negation_prefix}n{}*", rng.random_range(0..30)),
            4 => format!("{negation_prefix}{LONG_WORD}x"),
            _ => format!("{negation_prefix}{first_word}"),
        }
    };
    let clauses: Vec<_> = (0..rng.random_range(0..3)).map(|_| generate_search_clause(rng)).collect();
    filter.search_query = (!clauses.is_empty()).then(|| clauses.join(" ").parse().unwrap());
    filter.since = rng.random_bool(0.3).then(|| get_entry_time(rng.random_range(0..ENTRY_NUMBER_LIMIT / 2)));
    filter.until = rng
        .random_bool(0.3)
        .then(|| get_entry_time(rng.random_range(ENTRY_NUMBER_LIMIT / 2..ENTRY_NUMBER_LIMIT)));
    if rng.random_bool(0.15) {
        filter.restrict_to_token_scope(&"incident:S1".parse().unwrap());
    }
    filter
}

/// Asserts that the stats and the pages for `filter` equal those computed from `entries` in memory.
async fn assert_stats_and_pages_match(
    store: &mut TestStore,
    entries: &[PositionedEntry],
    filter: EntryFilter,
    rng: &mut Rng,
) {
    let mut matching_entries: Vec<_> = entries
        .iter()
        .map(|stored_entry| &stored_entry.entry)
        .filter(|entry| filter.matches(entry))
        .collect();
    let account = "acme".to_owned();
    let group_field = *[Field::Type, Field::Actor].choose(rng).unwrap();
    let mut expected_buckets: BTreeMap<_, (u64, BTreeMap<_, u64>)> = BTreeMap::new();
    for entry in &matching_entries {
        let (entry_count, group_counts) = expected_buckets
            .entry(entry.id.time().millis() / STATS_INTERVAL_MILLIS * STATS_INTERVAL_MILLIS)
            .or_default();
        *entry_count += 1;
        entry
            .iter_filter_terms()
            .filter(|term| term.field == group_field)
            .for_each(|term| *group_counts.entry(term.to_string()).or_default() += 1);
    }
    let query = StatsQuery {
        interval: format!("{}s", STATS_INTERVAL_MILLIS / 1000).parse().unwrap(),
        group_by: Some(read::GroupField::Indexed(group_field)),
        ..StatsQuery::new(account.clone(), filter.clone())
    };
    let buckets =
        read::compute_stats(&mut store.reader, &query, None).await.unwrap().unwrap().buckets.into_iter();
    let actual_buckets: BTreeMap<_, _> =
        buckets.map(|bucket| (bucket.start.millis(), (bucket.count, bucket.groups.unwrap()))).collect();
    assert_eq!(actual_buckets, expected_buckets, "{query:?}");

    let order = *Order::ALL.choose(rng).unwrap();
    if order == Order::NewestFirst {
        matching_entries.reverse();
    }
    let page_size = *[7, 60, 1000].choose(rng).unwrap();
    let skip_count = *[0, 0, 3, 200].choose(rng).unwrap();
    let mut query = PageQuery { account, filter, order, max_entries: page_size, after_id: None, skip_count };
    let mut actual_ids = Vec::new();
    loop {
        let page = read::read_page(&mut store.reader, &query, None).await.unwrap();
        actual_ids.extend(page.entries.iter().map(|served_entry| served_entry.positioned_entry.entry.id));
        query.after_id = page.next_cursor;
        query.skip_count -= page.skipped_count;
        if page.next_cursor.is_none() || actual_ids.len() > page_size * 4 {
            let expected_entries = matching_entries
                .iter()
                .skip(skip_count)
                .take(page.next_cursor.map_or(usize::MAX, |_| actual_ids.len()));
            return assert_eq!(
                actual_ids,
                expected_entries.map(|entry| entry.id).collect::<Vec<_>>(),
                "skip_count {skip_count}, {query:?}"
            );
        }
    }
}

/// Reads the feed from `cursor` until it has caught up, and records each entry in `feed_positions`.
async fn read_feed_to_end(
    store: &mut TestStore,
    cursor: &mut FeedCursor,
    feed_positions: &mut HashMap<EntryId, Position>,
    page_limit: usize,
) {
    let stack_state = read::read_stack_state(&mut store.reader).await.unwrap();
    loop {
        let query = FeedQuery {
            account: "acme".to_owned(),
            filter: EntryFilter::default(),
            start_cursor: cursor.clone(),
            max_entries: page_limit,
        };
        let page =
            read::read_feed(&mut store.reader, &query, &stack_state, &Default::default()).await.unwrap();
        for PositionedEntry { entry, position, .. } in
            page.entries.into_iter().map(|served_entry| served_entry.positioned_entry)
        {
            assert_eq!(entry.account, "acme");
            let previous_position = feed_positions.insert(entry.id, position.clone());
            assert!(
                previous_position
                    .is_none_or(|previous_position| previous_position.partition != position.partition),
                "{position} was delivered twice"
            );
        }
        *cursor = page.next_cursor.to_string().parse().unwrap();
        if page.is_caught_up {
            return;
        }
    }
}
