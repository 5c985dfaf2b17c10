//! The upgrade recovers the access records that 0.1.0 stored as rejects while another stack was already upgraded.

use annal_creator::upgrade::upgrade_database;
use annal_publisher::now;
use annal_shared::{Entry, EntryId};
use annal_store::{ConnectionProfile, Database, Sql};

use super::ACCESS_TYPE;
use crate::harness::scan_segments;
use crate::shadow::fixtures::{
    DUMP_FILE_NAME, SQLITE_FILE_NAME, extract_sqlite, get_version_1_fixture_path, load_dump_without_upgrade,
};

async fn assert_upgrade_converts_rejected_records(database: &Database) {
    let record_id = EntryId::new_access_record(now(), 1);
    let unmarked_id = EntryId::from_parts(now(), 1);
    // The fixtures' account `acme` has the key 1.
    let insert_reject = "INSERT INTO unserved (log_offset, received_at, aged_at, account, log_topic, log_partition, id, \
        reason, body) SELECT $1, $2, $2, 1, key, 0, $3, 'invalid_field', $4 FROM topics WHERE role = 'entries'";
    let mut connection = database.connect(ConnectionProfile::Admin, "test").await.unwrap();
    for (entry_id, offset) in [record_id, record_id, unmarked_id].into_iter().zip(100_i64..) {
        let record_bytes = Entry::new(entry_id, "acme", ACCESS_TYPE).to_json().into_bytes();
        let statement = Sql::new(insert_reject).bind(offset).bind(now()).bind(entry_id).bind(record_bytes);
        connection.execute(statement).await.unwrap();
    }
    drop(connection);
    upgrade_database(database, &mut |_| {}).await.unwrap();

    let mut connection = database.connect(ConnectionProfile::Admin, "test").await.unwrap();
    let reject_rows = connection
        .fetch_all("SELECT reason FROM unserved WHERE log_offset >= 100 ORDER BY log_offset")
        .await
        .unwrap();
    let reasons: Vec<&str> = reject_rows.iter().map(|row| row.get(0).unwrap()).collect();
    assert_eq!(reasons, ["duplicate", "invalid_field"]);
    let mut stored_entries = scan_segments(&mut connection).await;
    stored_entries.retain(|stored_entry| stored_entry.entry.is_access_record());
    let ids_and_offsets: Vec<_> = stored_entries
        .iter()
        .map(|stored_entry| (stored_entry.entry.id, stored_entry.position.offset))
        .collect();
    assert_eq!(ids_and_offsets, [(record_id, 100)]);
}

#[tokio::test]
async fn upgrade_converts_rejected_access_records_on_sqlite() {
    let working_directory = extract_sqlite(&get_version_1_fixture_path(SQLITE_FILE_NAME));
    let database = Database::from_sqlite_path(&working_directory.path().join(".annal/annal.db"));
    assert_upgrade_converts_rejected_records(&database).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run scripts/test"]
async fn upgrade_converts_rejected_access_records_on_postgres() {
    let test_database = load_dump_without_upgrade(&get_version_1_fixture_path(DUMP_FILE_NAME)).await;
    assert_upgrade_converts_rejected_records(&Database::from_postgres_url(&test_database.url).unwrap()).await;
}
