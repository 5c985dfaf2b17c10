//! Reads of more accounts than one statement covers. Every account has an entry with the same ID.

use annal_shared::{EntryFilter, Order};
use annal_store::Database;
use annal_store::read::{self, AccountQuery, AllAccountsReader, MAX_PAGE_BYTES, StatsQuery};
use serde_json::json;

use crate::harness::build_sample_entry_with;
use crate::reading::test_store::TestStore;

const ACCOUNT_COUNT: usize = 4200;

#[tokio::test]
async fn reads_cover_thousands_of_accounts_on_sqlite() {
    let directory = tempfile::tempdir().unwrap();
    assert_reads_cover_every_account(&Database::from_sqlite_path(&directory.path().join("annal.db"))).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn reads_cover_thousands_of_accounts_on_postgres() {
    let database = crate::harness::Database::new().await;
    assert_reads_cover_every_account(&Database::from_postgres_url(&database.url).unwrap()).await;
}

async fn assert_reads_cover_every_account(database: &Database) {
    let mut store = TestStore::new(database).await;
    let account_names: Vec<_> =
        (0..ACCOUNT_COUNT).map(|account_index| format!("tenant-{account_index:06}")).collect();
    // The chunks are appended in reverse, so that the order of the account keys differs from the order of the names.
    for chunk in account_names.rchunks(1000) {
        let batch: Vec<_> =
            chunk.iter().map(|name| build_sample_entry_with(1, json!({"account": name}))).collect();
        store.append_batch(0, &batch).await;
    }

    let mut query = AccountQuery { name_prefix: String::new(), max_accounts: 1000, after_cursor: None };
    let mut listed_names = Vec::new();
    loop {
        let page = read::list_accounts(&mut store.reader, &query, None).await.unwrap();
        listed_names.extend(page.accounts.into_iter().map(|account| account.name));
        let Some(cursor_text) = page.next_cursor else { break };
        query.after_cursor = Some(cursor_text.parse().unwrap());
    }
    assert!(
        listed_names == account_names,
        "{} accounts, expected {ACCOUNT_COUNT} in order",
        listed_names.len()
    );

    let mut reader = AllAccountsReader::new(EntryFilter::default(), Order::NewestFirst, None);
    let mut entry_accounts = Vec::new();
    loop {
        let page = reader.read_page(&mut store.reader, 1000, MAX_PAGE_BYTES, None).await.unwrap();
        entry_accounts.extend(page.entries.iter().map(|entry| entry.positioned_entry.entry.account.clone()));
        if page.next_cursor.is_none() {
            break;
        }
    }
    entry_accounts.reverse();
    assert!(
        entry_accounts == account_names,
        "{} entries, expected {ACCOUNT_COUNT} in order",
        entry_accounts.len()
    );

    let query = StatsQuery::new("*".to_owned(), EntryFilter::default());
    let stats = read::compute_stats(&mut store.reader, &query, None).await.unwrap().unwrap();
    assert_eq!(stats.total, ACCOUNT_COUNT as u64);
}
