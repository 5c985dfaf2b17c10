//! Each stored format, as an earlier build wrote it, must still open with the same content.
//!
//! `stored/` has a directory for each schema version. docs/testing.md explains how to regenerate the
//! current version's directory.

mod generate;

use std::path::{Path, PathBuf};

use annal_shared::{Reason, get_erasure_topic};
use flate2::read::GzDecoder;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{build_restore_command, read_feed, switch_to_log};
use crate::dev::{DevServer, get_entry_numbers};
use crate::harness::*;

const FIXTURES_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/shadow/stored");
pub const DUMP_FILE_NAME: &str = "database.sql";
pub const SQLITE_FILE_NAME: &str = "annal.db.gz";
pub const SNAPSHOT_FILE_NAME: &str = "stack.snapshot";
/// The values of Kafka records, one per line.
const ENTRY_RECORDS_FILE_NAME: &str = "entries.records";
const ERASURE_RECORDS_FILE_NAME: &str = "erasures.records";

/// Returns the path of `file_name` among the fixtures of schema version 1.
pub fn get_version_1_fixture_path(file_name: &str) -> PathBuf {
    Path::new(FIXTURES_DIRECTORY).join("1").join(file_name)
}

/// Returns an entry with every field, so that every kind of index key is stored.
fn build_entry_with_all_fields() -> Value {
    let fields = json!({
        "actor": {"type": "user", "id": "U42", "name": "Zoë"},
        "impersonator": {"type": "user", "id": "U1"},
        "details": {"nested": [true, null, 1.5, "数据库"]},
        "outcome": "failure",
        "context": {"ip": "192.0.2.1", "user_agent": "curl"},
        "correlation_id": "order-7",
        "source": "legacy",
        "source_id": "4711",
        // The stored fixtures contain this key, so it cannot be renamed.
        "unknown": {"kept": 1},
    });
    build_sample_entry_with(4, fields)
}

/// Asserts that `api_client` serves the fixture's entries, and returns the reasons of its rejects.
///
/// Entry 0 is below a floor, 1 is redacted, 2 is fully redacted, and 3 has a duplicate and a conflict.
async fn assert_fixture_content(api_client: &ApiClient) -> Vec<Reason> {
    let list_entries = async |query: &str| {
        api_client.list_all_pages(&format!("{ENTRIES_PATH}?order=asc&{query}"), "entries").await
    };
    let (notices, served_entries): (Vec<_>, Vec<_>) =
        list_entries("limit=100").await.into_iter().partition(is_notice);
    let mut redacted_entry = build_sample_entry_with(1, json!({"redacted": true}));
    redacted_entry.as_object_mut().unwrap().remove("summary");
    let fully_redacted_entry =
        json!({"id": build_sample_id(2), "account": "acme", "type": "note", "redacted": true});
    assert_eq!(
        Vec::from_iter(served_entries.into_iter().map(strip_server_fields)),
        [redacted_entry, fully_redacted_entry, build_sample_entry(3), build_entry_with_all_fields()]
    );
    assert_eq!(notices.len(), 3);

    for (query, expected_numbers) in [
        ("type=note", &[1, 2, 3, 4][..]),
        ("subject=incident:P1", &[1, 3, 4]),
        ("related=service:checkout", &[1, 3, 4]),
        ("actor=user:U42", &[4]),
        ("timeline=user:U1", &[4]),
        ("impersonator=user:U1", &[4]),
        ("outcome=failure", &[4]),
        ("correlation_id=order-7", &[4]),
        ("source_id=4711", &[4]),
        ("q=summary:Note*", &[3, 4]),
        ("q=zoe", &[4]),
        ("q=curl", &[4]),
    ] {
        assert_eq!(get_entry_numbers(&list_entries(query).await), expected_numbers, "{query}");
    }
    assert_eq!(get_entry_numbers(&read_feed(api_client).await), [1, 2, 3, 4]);
    let rejects = api_client.list_all_pages("/v1/accounts/*/rejects?order=asc", "rejects").await;
    rejects.iter().map(|reject| reject["reason"].as_str().unwrap().parse().unwrap()).collect()
}

async fn assert_stack_content(stack: &Stack) {
    assert_eq!(assert_fixture_content(&stack.api_client).await, [Reason::IdConflict, Reason::InvalidJson]);
}

/// Loads a dump, and upgrades its schema.
pub async fn load_dump(fixture_path: &Path) -> Database {
    let database = load_dump_without_upgrade(fixture_path).await;
    build_annal_command(&["setup", "--database-url", &database.url]).run().await.assert_success();
    database
}

pub async fn load_dump_without_upgrade(fixture_path: &Path) -> Database {
    let database = Database::without_schema().await;
    database
        .build_tool_command("psql")
        .args(["-Xq", "-v", "ON_ERROR_STOP=1", "-f"])
        .args([fixture_path])
        .run()
        .await
        .assert_success();
    database
}

async fn assert_dump_opens(fixture_path: &Path) {
    let (log, database) = tokio::join!(TestLog::new(1), load_dump(fixture_path));
    assert_stack_content(&switch_to_log(&log, database).await.0).await;
}

async fn assert_snapshot_opens(fixture_path: &Path) {
    let (log, database) = tokio::join!(TestLog::new(1), Database::new());
    build_restore_command(&database, fixture_path).run().await.assert_success();
    assert_stack_content(&switch_to_log(&log, database).await.0).await;
}

/// Creates a log from the records stored in `directory`.
pub async fn load_records(directory: &Path) -> TestLog {
    let log = TestLog::new(1).await;
    for (topic, file_name) in [
        (log.topic.clone(), ENTRY_RECORDS_FILE_NAME),
        (get_erasure_topic(&log.topic), ERASURE_RECORDS_FILE_NAME),
    ] {
        let kcat_command = Program::new("kcat").args(["-P", "-b", &log.brokers, "-t", &topic]);
        kcat_command.stdin(std::fs::read(directory.join(file_name)).unwrap()).run().await.assert_success();
    }
    log
}

async fn assert_records_replay(directory: &Path) {
    let log = load_records(directory).await;
    let stack = Stack::new(&log).await;
    let _creator = stack.start_creator_and_catch_up(&log).await;
    assert_stack_content(&stack).await;
}

/// Starts `annal dev` on a compressed SQLite file.
pub async fn load_sqlite(fixture_path: &Path) -> DevServer {
    DevServer::start_in(extract_sqlite(fixture_path), &[]).await
}

/// Returns a working directory for `annal dev` that contains a compressed SQLite file, as `.annal/annal.db`.
pub fn extract_sqlite(fixture_path: &Path) -> TempDir {
    let working_directory = TempDir::new().unwrap();
    std::fs::create_dir(working_directory.path().join(".annal")).unwrap();
    let mut database_file = std::fs::File::create(working_directory.path().join(".annal/annal.db")).unwrap();
    std::io::copy(&mut GzDecoder::new(std::fs::File::open(fixture_path).unwrap()), &mut database_file)
        .unwrap();
    working_directory
}

async fn assert_sqlite_opens(fixture_path: &Path) {
    let dev_server = load_sqlite(fixture_path).await;
    assert_eq!(assert_fixture_content(&dev_server.api_client).await, [Reason::IdConflict]);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn stored_fixtures_of_every_format_open() {
    let current_directory = Path::new(FIXTURES_DIRECTORY).join(annal_migrations::SCHEMA_VERSION.to_string());
    if std::env::var_os("MAKE_FIXTURES").is_some() {
        generate::write_all_fixtures(&current_directory).await;
    }
    let directories: Vec<PathBuf> = std::fs::read_dir(FIXTURES_DIRECTORY)
        .unwrap()
        .map(|directory_entry| directory_entry.unwrap().path())
        .collect();
    assert!(
        directories.contains(&current_directory),
        "{} does not exist; run this test with MAKE_FIXTURES=1",
        current_directory.display()
    );
    for directory in directories {
        eprintln!(
            "Opening {}. For an unreleased format, MAKE_FIXTURES=1 regenerates it.",
            directory.display()
        );
        assert_dump_opens(&directory.join(DUMP_FILE_NAME)).await;
        assert_snapshot_opens(&directory.join(SNAPSHOT_FILE_NAME)).await;
        assert_records_replay(&directory).await;
        assert_sqlite_opens(&directory.join(SQLITE_FILE_NAME)).await;
    }
}
