//! Rewrites of objects, on SQLite and without servers. A copy of the file is a backup that has its origin's epoch.

use std::time::Duration;

use annal_creator::compaction::compact_segments;
use annal_creator::tiering::{TieringSettings, synchronize_object_store};
use annal_store::{Connection, ConnectionProfile};

use super::*;
use crate::reading::test_store::TestStore;

const SETTINGS: TieringSettings =
    TieringSettings { min_age: Duration::from_hours(7 * 24), grace_period: Duration::from_hours(30 * 24) };

fn open_database(object_store: &TestObjectStore, file_name: &str) -> annal_store::Database {
    let database = annal_store::Database::from_sqlite_path(&object_store.directory.path().join(file_name));
    database.with_object_store(Some(&object_store.url)).unwrap()
}

async fn compact_both_tiers(connection: &mut Connection) {
    compact_segments(connection).await.unwrap();
    synchronize_object_store(connection, SETTINGS).await.unwrap();
}

/// Returns a store whose entries are in one object, a connection to a backup of it, and their storage ID.
async fn create_store_and_backup(object_store: &TestObjectStore) -> (TestStore, Connection, String) {
    let mut store = TestStore::new(&open_database(object_store, "origin.db")).await;
    store.append_batch(0, &build_old_entries(0..ENTRY_COUNT)).await;
    compact_both_tiers(store.connection()).await;
    let backup_path = object_store.directory.path().join("backup.db");
    store.connection().execute_raw(&format!("VACUUM INTO '{}'", backup_path.display())).await.unwrap();
    let mut backup =
        open_database(object_store, "backup.db").connect(ConnectionProfile::Admin, "test").await.unwrap();
    let storage_id =
        backup.fetch_all("SELECT storage_id FROM object_storage").await.unwrap()[0].get(0).unwrap();
    (store, backup, storage_id)
}

#[tokio::test]
async fn g4_an_object_retains_a_displaced_entry_for_backups_until_it_is_purged() {
    let object_store = TestObjectStore::in_directory();
    let (mut store, mut backup, storage_id) = create_store_and_backup(&object_store).await;
    store.append_batch(1, &[build_sample_entry(5)]).await;
    compact_both_tiers(store.connection()).await;
    store.apply_erasure(json!({"ids": [build_sample_id(6)]})).await;
    compact_both_tiers(store.connection()).await;
    let origin_entries = scan_segments(store.connection()).await;
    // The entries include the redaction's notice.
    assert_eq!(origin_entries.len(), ENTRY_COUNT as usize + 1);
    assert_eq!(origin_entries[5].position.partition, 1);

    synchronize_object_store(&mut backup, SETTINGS).await.unwrap();
    let backup_entries = scan_segments(&mut backup).await;
    assert_eq!(backup_entries.len(), ENTRY_COUNT as usize);
    assert_eq!(backup_entries[5].entry.summary, Some(build_unique_word(5)));
    assert!(backup_entries[6].redaction.is_some());

    let manifest_directory = object_store.directory.path().join(&storage_id).join("manifests");
    let backup_manifest =
        backup.fetch_all("SELECT manifest_name FROM object_storage").await.unwrap().remove(0);
    std::fs::remove_file(manifest_directory.join(backup_manifest.get::<&str>(0).unwrap())).unwrap();
    store.apply_erasure(json!({"reject": "log:0:5"})).await;
    compact_both_tiers(store.connection()).await;
    assert!(!object_store.contains_entry(&storage_id, 5).await);
    assert!(object_store.contains_entry(&storage_id, 7).await);
}

#[tokio::test]
async fn copies_that_have_the_same_epoch_write_separate_manifests() {
    let object_store = TestObjectStore::in_directory();
    let (mut store, mut backup, storage_id) = create_store_and_backup(&object_store).await;
    synchronize_object_store(&mut backup, SETTINGS).await.unwrap();
    store.apply_erasure(json!({"ids": [build_sample_id(6)]})).await;
    compact_both_tiers(store.connection()).await;

    let manifest_directory = object_store.directory.path().join(&storage_id).join("manifests");
    assert_eq!(std::fs::read_dir(manifest_directory).unwrap().count(), 2);
    assert_eq!(scan_segments(&mut backup).await[6].entry.summary, Some(build_unique_word(6)));
}
