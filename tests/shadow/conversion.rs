//! The conversion of schema version 1's rows to segments survives interruptions, concurrent runs and corrupt rows.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, resume_unwind};

use annal_creator::upgrade::{ConversionProgress, ConversionSummary, UpgradeError, upgrade_database};
use annal_shared::Entry;
use annal_store::{Connection, ConnectionProfile, Database, Sql, TransactionMode};
use futures_util::FutureExt;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::fixtures::{
    DUMP_FILE_NAME, SQLITE_FILE_NAME, extract_sqlite, get_version_1_fixture_path, load_dump_without_upgrade,
};
use crate::harness::{build_sample_entry, build_sample_entry_with, build_sample_id, scan_segments};

/// The entries that the fixtures serve, apart from their notices.
const FIXTURE_NUMBERS: Range<u32> = 1..5;
const FIXTURE_NOTICE_COUNT: usize = 3;
/// More entries than one statement of the conversion reads.
const SMALL_NUMBERS: Range<u32> = 10..1200;
/// These entries overflow one segment.
const LARGE_NUMBERS: Range<u32> = 1200..1340;

fn open_sqlite_fixture() -> (TempDir, Database) {
    let working_directory = extract_sqlite(&get_version_1_fixture_path(SQLITE_FILE_NAME));
    let database = Database::from_sqlite_path(&working_directory.path().join(".annal/annal.db"));
    (working_directory, database)
}

async fn open_postgres_fixture() -> (crate::harness::Database, Database) {
    let test_database = load_dump_without_upgrade(&get_version_1_fixture_path(DUMP_FILE_NAME)).await;
    let database = Database::from_postgres_url(&test_database.url).unwrap();
    (test_database, database)
}

async fn open_connection(database: &Database) -> Connection {
    database.connect(ConnectionProfile::Admin, "test").await.unwrap()
}

/// Inserts each of `entries` as schema version 1 does. The fixtures' account `acme` has the key 1.
async fn insert_version_1_rows(database: &Database, entries: impl Iterator<Item = Value>) {
    let statement = "INSERT INTO entries (log_offset, received_at, id, account, log_topic, log_partition, hashes, body) \
        SELECT $1, $2, $3, 1, key, 0, $4, $5 FROM topics WHERE role = 'entries'";
    let mut connection = open_connection(database).await;
    let mut transaction = connection.begin_transaction(TransactionMode::Write).await.unwrap();
    for (entry_json, offset) in entries.zip(100_i64..) {
        let entry = Entry::from_stored(entry_json.to_string().as_bytes()).unwrap();
        let insert = Sql::new(statement).bind(offset).bind(entry.id.time()).bind(entry.id);
        transaction.execute(insert.bind(Vec::new()).bind(entry.to_packed_bytes())).await.unwrap();
    }
    transaction.commit().await.unwrap();
}

/// Adds the small and the large entries, and entry 0, which is below the floor but not yet deleted.
async fn add_two_segments_of_rows(database: &Database) {
    let details = json!({"details": {"padding": ".".repeat(250_000)}});
    let large_entries =
        LARGE_NUMBERS.map(|entry_number| build_sample_entry_with(entry_number, details.clone()));
    let small_entries = SMALL_NUMBERS.chain([0]).map(build_sample_entry);
    insert_version_1_rows(database, small_entries.chain(large_entries)).await;
}

/// Cancels an upgrade after its first commit, and returns the number of rows that it had completed.
async fn interrupt_upgrade(database: &Database) -> u64 {
    let mut completed_row_count = 0;
    // Unwinding stops the upgrade at exactly this point, whereas it could continue before a cancellation is polled.
    let mut handle_progress = |progress: ConversionProgress| {
        completed_row_count = progress.completed_row_count;
        if completed_row_count > 0 {
            resume_unwind(Box::new(()));
        }
    };
    let result = AssertUnwindSafe(upgrade_database(database, &mut handle_progress)).catch_unwind().await;
    assert!(result.is_err(), "the upgrade ended before its first commit: {result:?}");
    let Err(error) = database.connect_and_check_schema(ConnectionProfile::Read, "test").await else {
        panic!("a database with {completed_row_count} converted rows passed the schema check")
    };
    assert!(error.to_string().contains("run `annal setup`"), "{error}");
    completed_row_count
}

/// Completes an upgrade, and returns the number of rows that were already complete at its start.
async fn finish_upgrade(database: &Database) -> u64 {
    let mut reports = Vec::new();
    upgrade_database(database, &mut |progress| reports.push(progress)).await.unwrap().unwrap();
    let last_report = reports[reports.len() - 1];
    assert_eq!(last_report.completed_row_count, last_report.total_row_count);
    reports[0].completed_row_count
}

async fn assert_each_entry_is_stored_once(database: &Database, expected_numbers: impl Iterator<Item = u32>) {
    let mut connection = database.connect_and_check_schema(ConnectionProfile::Admin, "test").await.unwrap();
    let stored_ids =
        scan_segments(&mut connection).await.into_iter().map(|stored_entry| stored_entry.entry.id);
    let (notice_ids, entry_ids): (Vec<_>, Vec<_>) = stored_ids.partition(|id| id.is_notice());
    assert_eq!(notice_ids.len(), FIXTURE_NOTICE_COUNT);
    assert_eq!(
        Vec::from_iter(entry_ids.iter().map(ToString::to_string)),
        Vec::from_iter(expected_numbers.map(build_sample_id))
    );
    // The scan applies the floor, so only the catalogue shows that entry 0 was not converted.
    let count_rows =
        connection.fetch_all("SELECT CAST(sum(entry_count) AS bigint) FROM segment_parts").await.unwrap();
    assert_eq!(count_rows[0].decode::<i64>().unwrap() as usize, notice_ids.len() + entry_ids.len());
}

async fn assert_interrupted_conversion_resumes(database: &Database) {
    add_two_segments_of_rows(database).await;
    let completed_row_count = interrupt_upgrade(database).await;
    assert_eq!(finish_upgrade(database).await, completed_row_count);
    assert_each_entry_is_stored_once(database, FIXTURE_NUMBERS.chain(SMALL_NUMBERS).chain(LARGE_NUMBERS))
        .await;
    assert_eq!(upgrade_database(database, &mut |_| {}).await.unwrap(), None);
}

#[tokio::test]
async fn interrupted_conversion_resumes_on_sqlite() {
    let (working_directory, database) = open_sqlite_fixture();
    assert_interrupted_conversion_resumes(&database).await;
    let file_bytes = working_directory.path().join(".annal/annal.db").metadata().unwrap().len();
    assert!(file_bytes < 10_000_000, "the file still has {file_bytes} bytes");
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn interrupted_conversion_resumes_on_postgres() {
    let (_test_database, database) = open_postgres_fixture().await;
    assert_interrupted_conversion_resumes(&database).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn interrupted_conversion_refuses_unknown_segments_and_restarts_after_its_rows_have_moved() {
    let (test_database, database) = open_postgres_fixture().await;
    add_two_segments_of_rows(&database).await;
    interrupt_upgrade(&database).await;

    test_database.run_sql("UPDATE segment_parts SET entry_count = entry_count + 1").await;
    let result = upgrade_database(&database, &mut |_| {}).await;
    assert!(matches!(result, Err(UpgradeError::UnexpectedSegments { .. })), "{result:?}");
    test_database.run_sql("UPDATE segment_parts SET entry_count = entry_count - 1").await;

    let reverse_rows =
        "CREATE INDEX reversed ON version_1_entries (id DESC); CLUSTER version_1_entries USING reversed";
    test_database.run_sql(reverse_rows).await;
    assert_eq!(finish_upgrade(&database).await, 0);
    assert_each_entry_is_stored_once(&database, FIXTURE_NUMBERS.chain(SMALL_NUMBERS).chain(LARGE_NUMBERS))
        .await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn only_one_of_two_concurrent_upgrades_converts() {
    let (_test_database, database) = open_postgres_fixture().await;
    insert_version_1_rows(&database, SMALL_NUMBERS.map(build_sample_entry)).await;
    let run_upgrade = async || upgrade_database(&database, &mut |_| {}).await.unwrap();
    let summaries: [Option<ConversionSummary>; 2] = tokio::join!(run_upgrade(), run_upgrade()).into();
    assert_eq!(summaries.iter().flatten().count(), 1, "{summaries:?}");
    assert_each_entry_is_stored_once(&database, FIXTURE_NUMBERS.chain(SMALL_NUMBERS)).await;
}

#[tokio::test]
async fn corrupt_entry_and_erasure_do_not_block_the_conversion() {
    let (_working_directory, database) = open_sqlite_fixture();
    let corrupt_rows = "UPDATE entries SET body = x'ff' WHERE redaction = 1; UPDATE erasures SET body = x'ff' WHERE log_offset = 1";
    open_connection(&database).await.execute_raw(corrupt_rows).await.unwrap();
    let summary = upgrade_database(&database, &mut |_| {}).await.unwrap().unwrap();
    assert_eq!(summary.entry_count as usize, FIXTURE_NUMBERS.len());
    assert_eq!(summary.corrupt_erasure_count, 1);
}
