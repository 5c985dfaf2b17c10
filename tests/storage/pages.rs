//! A segment's stored pages: damage to one is detected, and erased text leaves all of them.

use annal_creator::compaction::MergeUrgency;
use annal_store::{ConnectionProfile, Database, Sql, StoreError};
use serde_json::json;

use super::list_entry_numbers;
use crate::harness::{build_sample_entries, build_sample_entry_with, build_sample_id, read_segment_text};
use crate::reading::test_store::TestStore;

#[tokio::test]
async fn g13_a_read_that_needs_a_damaged_or_missing_page_fails_with_its_segment_and_index() {
    let directory = tempfile::tempdir().unwrap();
    let database = Database::from_sqlite_path(&directory.path().join("annal.db")).with_cache_capacity(0);
    let mut store = TestStore::new(&database).await;
    store.append_batch(0, &build_sample_entries(0..1000)).await;
    let mut connection = database.connect(ConnectionProfile::Admin, "test").await.unwrap();
    let page_rows =
        connection.fetch_all("SELECT segment, page_index, bytes FROM segment_pages").await.unwrap();
    assert!(page_rows.len() > 3, "the segment has only {} pages", page_rows.len());

    let mut failure_count = 0;
    for page_row in page_rows {
        let segment_key: i64 = page_row.get(0).unwrap();
        let page_index: i32 = page_row.get(1).unwrap();
        let intact_page: &[u8] = page_row.get(2).unwrap();
        let mut changed_page = intact_page.to_vec();
        changed_page[0] ^= 1;
        for page in [Some(&changed_page[..]), Some(&intact_page[1..]), None, Some(intact_page)] {
            let delete_page = Sql::new("DELETE FROM segment_pages WHERE page_index = $1");
            connection.execute(delete_page.bind(page_index)).await.unwrap();
            if let Some(page) = page {
                let insert_page =
                    Sql::new("INSERT INTO segment_pages (segment, page_index, bytes) VALUES ($1, $2, $3)");
                connection.execute(insert_page.bind(segment_key).bind(page_index).bind(page)).await.unwrap();
            }
            // A read that does not need the page is complete.
            match list_entry_numbers(&mut store, "note").await {
                Ok(entry_numbers) => assert_eq!(entry_numbers, Vec::from_iter(0..1000), "page {page_index}"),
                Err(error @ StoreError::Corrupt(_)) if page != Some(intact_page) => {
                    let message = error.to_string();
                    let expected_names = [format!("segment {segment_key}"), format!("page {page_index}")];
                    assert!(expected_names.iter().all(|name| message.contains(name)), "{message}");
                    failure_count += 1;
                }
                Err(error) => panic!("unexpected error for page {page_index}: {error}"),
            }
        }
    }
    // The header, the entries and the terms each need a page, and each page had three kinds of damage.
    assert!(failure_count >= 9, "only {failure_count} reads failed");
}

#[tokio::test]
async fn g5_a_redacted_word_is_unsearchable_at_once_and_leaves_the_pages_with_a_rewrite() {
    let directory = tempfile::tempdir().unwrap();
    let database = Database::from_sqlite_path(&directory.path().join("annal.db"));
    let mut store = TestStore::new(&database).await;
    let build_entry = |entry_number| {
        build_sample_entry_with(
            entry_number,
            json!({"summary": if entry_number == 0 { "zymurgy" } else { "usual" }}),
        )
    };
    store.append_batch(0, &Vec::from_iter((0..1000).map(build_entry))).await;
    // The first entry is also in the compression dictionary, and a prefix of its word is a term.
    let occurrence_count = read_segment_text(&database).await.matches("zym").count();
    assert!(occurrence_count >= 3, "`zym` occurs {occurrence_count} times, expected at least 3");

    store.apply_erasure(json!({"ids": [build_sample_id(0)]})).await;
    assert_eq!(list_entry_numbers(&mut store, "zymurgy").await.unwrap(), [0; 0]);
    assert_eq!(list_entry_numbers(&mut store, "type:note -zymurgy -usual").await.unwrap(), [0]);

    store.run_compaction_jobs(MergeUrgency::ErasuresOnly).await;
    let segment_text = read_segment_text(&database).await;
    assert!(!segment_text.contains("zym") && segment_text.contains("usual"), "expected only `usual`");
}
