//! Ordinary queries are decided by the search index, and the others are scanned in bounded pages.

use annal_shared::{EntryFilter, Order};
use annal_store::read::{self, PageQuery, StatsQuery};
use annal_store::{Database, StoreError};
use rand::RngExt;
use serde_json::json;

use super::test_store::TestStore;
use crate::dev::{DevServer, get_entry_numbers};
use crate::harness::{ENTRIES_PATH, build_sample_entry_with, build_sample_id};

const ENTRY_COUNT: u32 = 600;
/// The number of the only entry that has the rare values.
const RARE_ENTRY_NUMBER: u32 = 7;

/// Makes a read fail if it loads an entry that is far from `RARE_ENTRY_NUMBER`, by deleting the pages in the middle
/// of the only segment. The entries' blocks occupy all but its first few and last few pages.
async fn delete_pages_of_common_entries(store: &mut TestStore) {
    let delete_sql = "DELETE FROM segment_pages \
        WHERE page_index BETWEEN (SELECT page_count / 4 FROM segments) AND (SELECT page_count * 3 / 4 FROM segments)";
    store.connection().execute_raw(delete_sql).await.unwrap();
    let query = StatsQuery::new("acme".to_owned(), parse_filter("details.padding:*"));
    let scan_result = read::compute_stats(&mut store.reader, &query, None).await;
    assert!(matches!(scan_result, Err(StoreError::Corrupt(_))), "a scan returned {scan_result:?}");
}

fn parse_filter(query_text: &str) -> EntryFilter {
    EntryFilter { search_query: Some(query_text.parse().unwrap()), ..EntryFilter::default() }
}

#[tokio::test]
async fn indexed_queries_load_only_their_candidates() {
    let directory = tempfile::tempdir().unwrap();
    let mut store = TestStore::new(&Database::from_sqlite_path(&directory.path().join("annal.db"))).await;
    let rare_fields = json!({
        "type": "user.login", "actor": {"type": "user", "id": "U42"}, "outcome": "failure",
        "context": {"ip": "203.0.113.9"}, "details": {"role": "admin"},
    });
    let common_fields = json!({"actor": {"type": "user", "id": "U4"}, "context": {"ip": "203.0.113.200"}, "details": {"role": "guest"}});
    let entries = (0..ENTRY_COUNT).map(|entry_number| {
        let fields = if entry_number == RARE_ENTRY_NUMBER { &rare_fields } else { &common_fields };
        let mut entry = build_sample_entry_with(entry_number, fields.clone());
        // Random punctuation has no words and compresses little, so it enlarges only the entries' blocks.
        let padding: String = (0..1000).map(|_| rand::rng().random_range('!'..='/')).collect();
        entry["details"]["padding"] = padding.into();
        entry
    });
    store.append_batch(0, &Vec::from_iter(entries)).await;
    delete_pages_of_common_entries(&mut store).await;

    let rare_id = build_sample_id(RARE_ENTRY_NUMBER);
    let id_query = format!("id:{rare_id}");
    for query_text in [
        "type:user.*",
        "-type:note",
        "actor:U42",
        "actor:user:U42",
        "ref:U42 OR impersonator:*",
        "outcome:failure",
        "details.role:admin",
        "ip:203.0.113.0/28",
        "-(ip:203.0.113.128/25 OR absent)",
        &id_query,
        &rare_id,
    ] {
        let filter = parse_filter(query_text);
        let stats_query = StatsQuery::new("acme".to_owned(), filter.clone());
        let stats =
            read::compute_stats(&mut store.reader, &stats_query, None).await.expect(query_text).unwrap();
        assert_eq!(stats.total, 1, "{query_text}");
        let account = "acme".to_owned();
        let query = PageQuery {
            account,
            filter,
            order: Order::NewestFirst,
            max_entries: 5,
            after_id: None,
            skip_count: 0,
        };
        let page = read::read_page(&mut store.reader, &query, None).await.expect(query_text);
        assert_eq!((page.entries.len(), page.next_cursor), (1, None), "{query_text}");
    }
}

mod full {
    use super::*;

    /// More entries than one page scans.
    const SCANNED_ENTRY_COUNT: u32 = 32_000;

    #[tokio::test]
    async fn a_scan_that_ends_early_has_a_cursor_which_commands_and_exports_follow() {
        let dev_server = DevServer::start().await;
        for start_number in (0..SCANNED_ENTRY_COUNT).step_by(1000) {
            let entries = (start_number..start_number + 1000).map(|entry_number| {
                json!({"id": build_sample_id(entry_number), "account": "acme", "type": "t", "details": {"n": entry_number}})
            });
            dev_server.publish_entries(entries).await;
        }
        let first_page = dev_server
            .api_client
            .get(&format!("{ENTRIES_PATH}?q=details.n:%3C2"))
            .await
            .assert_status(200)
            .json();
        assert_eq!(first_page["entries"], json!([]));
        assert!(first_page["next_cursor"].is_string(), "expected a cursor in {first_page}");
        for command_line in ["search --account acme details.n:<2", "export --account acme -q details.n:<2"] {
            let mut printed_numbers = get_entry_numbers(
                &dev_server.build_annal_command(command_line).run().await.parse_json_lines(),
            );
            printed_numbers.sort_unstable();
            assert_eq!(printed_numbers, [0, 1], "{command_line}");
        }
    }
}
