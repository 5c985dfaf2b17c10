//! The feed of all accounts is in offset order, although the parts of different accounts interleave.

use annal_shared::EntryFilter;
use annal_store::Database;
use annal_store::read::{self, FeedCursor, FeedQuery, ReadRequirement, SerializedEntry};
use serde_json::json;

use crate::harness::build_sample_entry_with;
use crate::reading::test_store::TestStore;

/// Reads the feed of `account` from `cursor` to its end, in pages of up to `max_entries`, and advances `cursor`.
pub async fn read_feed_to_end(
    store: &mut TestStore,
    account: &str,
    cursor: &mut FeedCursor,
    max_entries: usize,
) -> Vec<SerializedEntry> {
    let stack_state = read::read_stack_state(&mut store.reader).await.unwrap();
    let mut entries = Vec::new();
    loop {
        let query = FeedQuery {
            account: account.to_owned(),
            filter: EntryFilter::default(),
            start_cursor: cursor.clone(),
            max_entries,
        };
        let page = read::read_feed(&mut store.reader, &query, &stack_state, &ReadRequirement::default())
            .await
            .unwrap();
        entries.extend(page.entries);
        *cursor = page.next_cursor;
        if page.is_caught_up {
            return entries;
        }
    }
}

#[tokio::test]
async fn g10_feed_of_all_accounts_returns_every_entry_of_a_large_batch_with_rejects_in_offset_order() {
    const RECORD_COUNT: u32 = 20_000;
    let directory = tempfile::tempdir().unwrap();
    let mut store = TestStore::new(&Database::from_sqlite_path(&directory.path().join("annal.db"))).await;
    // A reject's offset is in no part, and the entries of `sparse` are further apart than one page.
    let is_reject = |offset: u32| offset % 5000 == 7;
    let build_record = |offset: u32| {
        let account = if offset % 6000 == 1 { "sparse".to_owned() } else { format!("dense-{}", offset % 3) };
        if is_reject(offset) {
            json!({})
        } else {
            build_sample_entry_with(offset, json!({"account": account}))
        }
    };
    store.append_batch(0, &Vec::from_iter((0..RECORD_COUNT).map(build_record))).await;

    let entries = read_feed_to_end(&mut store, "*", &mut FeedCursor::default(), 1000).await;

    let offsets: Vec<_> = entries.iter().map(|entry| entry.positioned_entry.position.offset as u32).collect();
    let expected_offsets: Vec<_> = (0..RECORD_COUNT).filter(|offset| !is_reject(*offset)).collect();
    assert!(
        offsets == expected_offsets,
        "{} offsets, expected {} in order",
        offsets.len(),
        expected_offsets.len()
    );
}
