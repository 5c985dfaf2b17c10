//! The role from `annal setup --creator-role` can do all of a creator's work, but cannot alter rejects or erasures.

mod restore;
mod write_access;

use annal_shared::Reason;
use serde_json::json;

use crate::harness::*;

/// Starts a creator that connects with the URL of `role_database`.
fn start_creator(log: &TestLog, role_database: &Database) -> Server {
    log.build_program("annal-creator").env("ANNAL_DATABASE_URL", &role_database.url).start()
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn the_creator_role_can_replace_redact_purge_and_delete_below_a_floor() {
    let log = TestLog::new(2).await;
    let stack = Stack::new(&log).await;
    let creator = start_creator(&log, &stack.database.create_role("creator").await);
    let build_conflicting_entry = |entry_number| {
        build_sample_entry_with(entry_number, json!({"related": [{"type": "service", "id": "other"}]}))
    };
    let blocking_transaction = Transaction::begin(&log, 1, &json!("aborted")).await;
    for entry_number in [1, 5, 6, 7] {
        log.publish_entry(1, &build_sample_entry(entry_number)).await;
    }
    let mut later_positions = Vec::new();
    for entry in [
        build_conflicting_entry(1),
        build_conflicting_entry(5),
        build_sample_entry(5),
        build_conflicting_entry(6),
        build_conflicting_entry(7),
    ] {
        later_positions.push(log.publish_entry(0, &entry).await);
    }
    let invalid_position = log.send_value(0, "not an entry").await;
    stack.wait_for_position(&invalid_position).await;
    // Entry 5 is replaced unredacted, entry 6 after its redaction, and entry 7 before its redaction.
    log.redact_entry(6).await;
    stack.wait_until_caught_up(&log).await;
    blocking_transaction.abort().await;
    stack.wait_for_position(&log.build_position(1, 4)).await;

    log.redact_entry_fully(7).await;
    stack.purge_rejects(&log, &[&later_positions[1], &invalid_position]).await;
    log.publish_floor("--account=acme", 2).await;
    stack.wait_until_caught_up(&log).await;
    // `sweeping` is true while retention deletion is pending for an account.
    stack.database.wait_for_row_count("accounts WHERE sweeping", 0).await;
    stack.database.wait_for_row_count("segments WHERE change_count > 0", 0).await;
    stack.database.wait_for_row_count("unused_segments", 0).await;

    let mut redacted_entry = build_sample_entry_with(6, json!({"redacted": true}));
    redacted_entry.as_object_mut().unwrap().remove("summary");
    let fully_redacted_entry =
        json!({"id": build_sample_id(7), "account": "acme", "type": "note", "redacted": true});
    assert_eq!(stack.list_entries().await, [build_sample_entry(5), redacted_entry, fully_redacted_entry]);
    let rejects =
        stack.list_rejects().await.into_iter().map(|reject| (reject.reason, reject.bytes().is_some()));
    let expected_rejects =
        [(Reason::Purged, false), (Reason::IdConflict, true), (Reason::InvalidJson, false)];
    assert_eq!(rejects.collect::<Vec<_>>(), expected_rejects);
    assert_eq!(stack.database.count_rows("unserved").await, 5);
    stack.build_annal_command(&log, &["verify"]).run().await.assert_output(0, &["0 differences"]);
    for error_text in ["permission denied", "append-only"] {
        assert!(!creator.read_log().contains(error_text), "{}", creator.read_log());
    }
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn the_creator_role_cannot_otherwise_update_delete_or_truncate() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    let role_database = stack.database.create_role("creator").await;
    log.publish_entries(&build_sample_entries(1..4)).await;
    log.publish_entries(&build_sample_entries([1, 3])).await;
    log.send_value(0, "not an entry").await;
    log.redact_entry(2).await;
    let creator = start_creator(&log, &role_database);
    stack.wait_until_caught_up(&log).await;
    creator.stop().await;

    for table in ["unserved", "accounts", "erasures", "redactions", "purges", "floors", "gaps"] {
        role_database.assert_denied(&format!("DELETE FROM {table}")).await;
        role_database.assert_denied(&format!("TRUNCATE {table}")).await;
    }
    for table in ["segments", "segment_parts", "segment_offsets", "segment_pages", "unused_segments"] {
        role_database.assert_denied(&format!("TRUNCATE {table}")).await;
    }
    for statement in [
        "UPDATE segment_pages SET bytes = ''",
        "UPDATE segment_parts SET account = 0",
        "UPDATE segment_parts SET entry_count = 0",
        "UPDATE segment_offsets SET max_offset = 0",
        "UPDATE segments SET oldest_at = 0",
        "UPDATE unserved SET body = NULL",
        "UPDATE unserved SET reason = 'duplicate'",
        "UPDATE accounts SET floor_at = now_millis()",
        "UPDATE accounts SET name = 'globex'",
        "UPDATE erasures SET body = '{}'",
        "WITH none AS (DELETE FROM unserved WHERE false) MERGE INTO unserved USING (SELECT) one ON true WHEN MATCHED THEN DELETE",
        "ALTER TABLE unserved DISABLE TRIGGER guard",
        "DROP TABLE segment_pages",
    ] {
        role_database.assert_denied(statement).await;
    }

    // A statement that deletes a row below the floor must not also delete one above it.
    stack.database.run_sql(&format!("UPDATE accounts SET floor_at = {}", get_entry_time(2).millis())).await;
    role_database.assert_denied("DELETE FROM unserved").await;
    role_database.run_sql("DELETE FROM unserved WHERE aged_at < (SELECT max(floor_at) FROM accounts)").await;
    assert_eq!(stack.database.count_rows("unserved").await, 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run scripts/test"]
async fn the_querier_role_can_read_every_relation_and_write_none() {
    let database = Database::new().await;
    let role_database = database.create_role("querier").await;
    let select_incorrect_relations = "SELECT relname::text FROM pg_class \
        WHERE relnamespace = current_schema()::regnamespace AND relkind IN ('r', 'v') \
            AND (NOT has_table_privilege(oid, 'SELECT') OR has_table_privilege(oid, 'DELETE, TRUNCATE') \
                OR has_any_column_privilege(oid, 'INSERT, UPDATE'))";
    assert_eq!(role_database.run_sql(select_incorrect_relations).await, "");
}
