//! Tests of the storage engine, which call the store and the creator's writer directly.

mod compaction;
mod concurrency;
mod objects;
mod pages;

use annal_shared::{EntryFilter, Order};
use annal_store::Database;
use annal_store::read::{self, PageQuery, SerializedEntry};

use crate::harness;
use crate::reading::test_store::TestStore;

/// Creates a PostgreSQL database, and returns its fixture, its connection options and its store.
async fn open_postgres_store() -> (harness::Database, Database, TestStore) {
    let postgres = harness::Database::new().await;
    let database = Database::from_postgres_url(&postgres.url).unwrap();
    let store = TestStore::new(&database).await;
    (postgres, database, store)
}

/// Waits until at least `min_count` sessions of `postgres` are waiting for a lock.
async fn wait_for_blocked_sessions(postgres: &harness::Database, min_count: usize) {
    let blocked_sessions = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock' \
        AND backend_type = 'client backend'";
    harness::wait_until(&format!("{min_count} blocked sessions"), async || {
        (postgres.count_rows(blocked_sessions).await >= min_count).then_some(())
    })
    .await;
}

/// Returns the number of a sample entry, which is in the low bits of its ID.
fn get_entry_number(serialized_entry: &SerializedEntry) -> u32 {
    serialized_entry.positioned_entry.entry.id.as_u128() as u32
}

/// Returns the numbers of the entries of `acme` that match `query_text`, oldest first.
async fn list_entry_numbers(store: &mut TestStore, query_text: &str) -> annal_store::Result<Vec<u32>> {
    let mut query = PageQuery {
        account: "acme".to_owned(),
        filter: EntryFilter { search_query: Some(query_text.parse().unwrap()), ..EntryFilter::default() },
        order: Order::OldestFirst,
        max_entries: 50,
        after_id: None,
        skip_count: 0,
    };
    let mut entry_numbers = Vec::new();
    loop {
        let page = read::read_page(&mut store.reader, &query, None).await?;
        entry_numbers.extend(page.entries.iter().map(get_entry_number));
        query.after_id = page.next_cursor;
        if query.after_id.is_none() {
            return Ok(entry_numbers);
        }
    }
}
