//! Tests of the store's counts and completions by any field, before and after compaction.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use annal_shared::{EntryFilter, Interval};
use annal_store::Database;
use annal_store::read::{self, CompletionQuery, StatsLimitExceeded, StatsQuery};
use serde_json::{Value, json};

use super::test_store::TestStore;
use crate::harness::{build_sample_entry_with, build_sample_id, get_entry_time};

/// Each `group_by`, and the JSON pointers of its values in an entry of [`build_grouped_entry`].
const GROUP_POINTERS: [(&str, &[&str]); 7] = [
    ("type", &["/type"]),
    ("actor", &["/actor"]),
    ("related", &["/related/0", "/related/1"]),
    ("ref", &["/subject", "/actor", "/related/0", "/related/1"]),
    ("ip", &["/context/ip"]),
    ("details.items.sku", &["/details/items/0/sku", "/details/items/1/sku"]),
    ("account", &["/account"]),
];

/// Builds an entry whose two related references, and two SKUs, are sometimes equal. Each range of 50 entry
/// numbers has its own actor.
fn build_grouped_entry(entry_number: u32) -> Value {
    let build_team = |team_count| json!({"type": "team", "id": format!("T{}", entry_number % team_count)});
    let fields = json!({
        "type": format!("type{}", entry_number % 3),
        "actor": {"type": "user", "id": format!("U{}", entry_number / 50)},
        "related": [build_team(2), build_team(5)],
        "summary": if entry_number.is_multiple_of(4) { "disk is full" } else { "full is disk" },
        "context": {"ip": format!("10.0.0.{}", entry_number % 7)},
        "details": {"items": [{"sku": entry_number % 3}, {"sku": (entry_number % 4).to_string()}]},
    });
    build_sample_entry_with(entry_number, fields)
}

/// Returns the distinct values at `json_pointers` in `entry`.
fn collect_values(entry: &Value, json_pointers: &[&str]) -> BTreeSet<String> {
    let format_value = |value: &Value| match value {
        Value::Object(_) => format!("{}:{}", value["type"].as_str().unwrap(), value["id"].as_str().unwrap()),
        Value::String(string_value) => string_value.clone(),
        _ => value.to_string(),
    };
    json_pointers.iter().filter_map(|json_pointer| entry.pointer(json_pointer)).map(format_value).collect()
}

/// Asserts that stats and value completions equal counts from a scan of the segments.
async fn assert_groups_match_scan(store: &mut TestStore, state_name: &str) {
    let stored_entries = store.scan_entries().await;
    for search_text in [None, Some("type1"), Some("\"disk is full\"")] {
        let search_query = search_text.map(|search_text| search_text.parse().unwrap());
        let filter = EntryFilter { search_query, ..EntryFilter::default() };
        let matching_entries: Vec<Value> = (stored_entries.iter())
            .filter(|stored_entry| filter.matches(&stored_entry.entry))
            .map(|stored_entry| serde_json::from_str(&stored_entry.entry.to_json()).unwrap())
            .collect();
        for (field_name, json_pointers) in GROUP_POINTERS {
            let mut expected_groups = BTreeMap::<_, u64>::new();
            for value in matching_entries.iter().flat_map(|entry| collect_values(entry, json_pointers)) {
                *expected_groups.entry(value).or_default() += 1;
            }
            let case_name = format!("{field_name} for {search_text:?}, {state_name}");
            let group_field = field_name.parse().unwrap();
            let completion_query = CompletionQuery {
                account: "acme".to_owned(),
                filter: filter.clone(),
                prefix: String::new(),
                max_count: 1000,
            };
            let completions = read::complete_values(&mut store.reader, &completion_query, &group_field, None)
                .await
                .unwrap();
            let completed_groups: BTreeMap<_, _> = completions
                .values
                .into_iter()
                .map(|completion| (completion.value, completion.count))
                .collect();
            assert_eq!(completed_groups, expected_groups, "completions of {case_name}");
            assert!(!completions.is_sampled, "completions of {case_name} are sampled");

            let query = StatsQuery {
                group_by: Some(group_field),
                ..StatsQuery::new("acme".to_owned(), filter.clone())
            };
            let stats = read::compute_stats(&mut store.reader, &query, None).await.unwrap().unwrap();
            let actual_groups: BTreeMap<_, _> =
                stats.buckets.into_iter().flat_map(|bucket| bucket.groups.unwrap()).collect();
            assert_eq!(actual_groups, expected_groups, "stats of {case_name}");
            assert_eq!(stats.total, matching_entries.len() as u64, "total of {case_name}");
        }
    }
}

async fn assert_groups_match_scan_around_erasures(database: &Database) {
    let mut store = TestStore::new(database).await;
    store.append_batch(0, &Vec::from_iter((0..400).map(build_grouped_entry))).await;
    store.append_batch(0, &Vec::from_iter((400..451).map(build_grouped_entry))).await;
    assert_groups_match_scan(&mut store, "with two segments").await;
    // The dictionary still has the actors `U0` and `U1`, whose entries are all below this floor.
    store.apply_erasure(json!({"before": get_entry_time(120)})).await;
    assert_groups_match_scan(&mut store, "with a floor within the segment").await;
    let erased_ids = Vec::from_iter((200..250).chain([450]).map(build_sample_id));
    store.apply_erasure(json!({"ids": erased_ids, "all": true})).await;
    assert_groups_match_scan(&mut store, "after a redaction").await;
    store.compact_segments().await;
    assert_groups_match_scan(&mut store, "after compaction").await;
}

#[tokio::test]
async fn groups_and_completions_omit_erased_values_on_sqlite() {
    let directory = tempfile::tempdir().unwrap();
    let database = Database::from_sqlite_path(&directory.path().join("annal.db"));
    assert_groups_match_scan_around_erasures(&database).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn groups_and_completions_omit_erased_values_on_postgres() {
    let database = crate::harness::Database::new().await;
    assert_groups_match_scan_around_erasures(&Database::from_postgres_url(&database.url).unwrap()).await;
}

#[tokio::test]
async fn stats_select_the_top_groups_over_all_accounts_and_fail_after_their_timeout() {
    let directory = tempfile::tempdir().unwrap();
    let mut store = TestStore::new(&Database::from_sqlite_path(&directory.path().join("annal.db"))).await;
    // "shared" is the largest group overall, but in neither account.
    let group_sizes =
        [("acme", "first", 3), ("acme", "shared", 2), ("other", "second", 3), ("other", "shared", 2)];
    let entries: Vec<_> = (group_sizes.into_iter())
        .flat_map(|(account, entry_type, entry_count)| {
            vec![json!({"account": account, "type": entry_type}); entry_count]
        })
        .zip(0..)
        .map(|(fields, entry_number)| build_sample_entry_with(entry_number, fields))
        .collect();
    store.append_batch(0, &entries).await;
    let mut query = StatsQuery {
        interval: Interval::DAY,
        group_by: Some("type".parse().unwrap()),
        top_group_count: Some(1),
        ..StatsQuery::new("*".to_owned(), EntryFilter::default())
    };

    let stats = read::compute_stats(&mut store.reader, &query, None).await.unwrap().unwrap();
    let expected_buckets = json!([{"start": get_entry_time(0), "count": 10, "groups": {"shared": 4}}]);
    assert_eq!(json!(stats.buckets), expected_buckets);

    query.timeout = Duration::ZERO;
    let stats_result = read::compute_stats(&mut store.reader, &query, None).await.unwrap();
    assert_eq!(stats_result, Err(StatsLimitExceeded::Timeout));
}
