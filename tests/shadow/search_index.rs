//! An upgrade from schema version 1 discards that version's search index, and stops that version's servers.

use annal_shared::EntryId;
use annal_store::{Connection, ConnectionProfile, Sql};

use super::fixtures::{
    DUMP_FILE_NAME, SNAPSHOT_FILE_NAME, SQLITE_FILE_NAME, extract_sqlite, get_version_1_fixture_path,
    load_dump_without_upgrade,
};
use super::{build_restore_command, switch_to_log};
use crate::dev::{DevServer, REDACTIONS_PATH, get_entry_numbers};
use crate::harness::*;

/// The statement with which version 1 stores a segment. The fixtures' account `acme` has the key 1.
const INSERT_SEGMENT_SQL: &str =
    "INSERT INTO segments (account, low, high, weight, ids) VALUES (1, $1, $1, 512, $2)";

/// Builds the insert of a segment that covers only entry 4, and has no dictionary.
fn build_segment_insert() -> Sql<'static> {
    let id: EntryId = build_sample_id(4).parse().unwrap();
    Sql::new(INSERT_SEGMENT_SQL).bind(id).bind(id.to_bytes().to_vec())
}

/// Marks every entry as indexed, with a segment that lacks the words that version 1 did not index. The fixtures are
/// too small to have a segment. Returns the connection that wrote the segment.
async fn add_outdated_index(database: &annal_store::Database) -> Connection {
    let mut connection = database.connect(ConnectionProfile::Admin, "test").await.unwrap();
    connection.execute(build_segment_insert()).await.unwrap();
    let insert_marks_sql = "INSERT INTO index_marks (next_offset, account, log_topic, log_partition) \
        SELECT next_offset, 1, log_topic, log_partition FROM progress";
    connection.execute(insert_marks_sql).await.unwrap();
    connection
}

/// Asserts that each filter that version 1 did not support selects `expected_numbers`.
async fn assert_new_filters_select(api_client: &ApiClient, expected_numbers: &[u32]) {
    for filter in ["q=curl", "q=actor:U42", "q=ip:192.0.2.0/24", "timeline=user:U1", "impersonator=user:U1"] {
        let entries = api_client.list_all_pages(&format!("{ENTRIES_PATH}?{filter}"), "entries").await;
        assert_eq!(get_entry_numbers(&entries), expected_numbers, "{filter}");
        let stats =
            api_client.get(&format!("/v1/accounts/acme/stats?{filter}")).await.assert_status(200).json();
        assert_eq!(stats["total"], expected_numbers.len(), "{filter}");
    }
}

#[tokio::test]
async fn an_upgraded_sqlite_file_does_not_use_its_old_index() {
    let working_directory = extract_sqlite(&get_version_1_fixture_path(SQLITE_FILE_NAME));
    let database_path = working_directory.path().join(".annal/annal.db");
    drop(add_outdated_index(&annal_store::Database::from_sqlite_path(&database_path)).await);
    let dev_server = DevServer::start_in(working_directory, &[]).await;
    assert_new_filters_select(&dev_server.api_client, &[4]).await;

    let erasure = serde_json::json!({"ids": [build_sample_id(4)], "all": true, "reason": "Requested"});
    dev_server.api_client.post(REDACTIONS_PATH, erasure.to_string()).await.assert_status(202);
    assert_new_filters_select(&dev_server.api_client, &[]).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn an_upgraded_stack_does_not_use_its_old_index_and_refuses_the_old_servers_statements() {
    let upgraded_database = load_dump_without_upgrade(&get_version_1_fixture_path(DUMP_FILE_NAME)).await;
    let store_database = annal_store::Database::from_postgres_url(&upgraded_database.url).unwrap();
    let mut old_connection = add_outdated_index(&store_database).await;
    // Every batch of version 1 sets `last_hash`, and every read checks `erasures_applied`.
    let old_statements = [
        "UPDATE progress SET last_hash = last_hash",
        "SELECT id FROM current_epoch WHERE erasures_applied",
        "SELECT id FROM entries",
    ];
    for old_statement in old_statements {
        old_connection.execute(old_statement).await.unwrap();
    }

    // This session locks two tables in the opposite order to the migration.
    old_connection.execute_raw("BEGIN; SELECT FROM entries").await.unwrap();
    let complete_deadlock = async {
        let blocked_sessions =
            "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
        upgraded_database.wait_for_row_count(blocked_sessions, 1).await;
        // PostgreSQL may cancel either session, so this statement may fail.
        _ = old_connection.execute_raw("SELECT FROM progress").await;
        old_connection.execute_raw("ROLLBACK").await.unwrap();
    };
    let setup_command = build_annal_command(&["setup", "--database-url", &upgraded_database.url]);
    let (setup_output, ()) = tokio::join!(setup_command.run(), complete_deadlock);
    setup_output.assert_output(0, &["converted 4 entries"]);
    for old_statement in old_statements.map(Sql::new).into_iter().chain([build_segment_insert()]) {
        let error = old_connection.execute(old_statement).await.unwrap_err();
        assert!(
            format!("{error:?}").contains("does not exist"),
            "expected an undefined column or table, found {error:?}"
        );
    }

    let restored_database = Database::new().await;
    build_restore_command(&restored_database, &get_version_1_fixture_path(SNAPSHOT_FILE_NAME))
        .run()
        .await
        .assert_success();
    let compare_command = build_annal_command(&["compare", &upgraded_database.url, &restored_database.url]);
    compare_command.run().await.assert_output(0, &["0 differences"]);

    let log = TestLog::new(1).await;
    let (stack, _creator) = switch_to_log(&log, upgraded_database).await;
    assert_new_filters_select(&stack.api_client, &[4]).await;
}
