//! The bridge and the outbox router with real Debezium, and the migration steps of docs/migrating.md.

use annal_shared::Reason;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::connect::DebeziumSource;
use super::{
    build_outbox_insert, build_relay, format_labels, get_example_path, get_field_texts, read_example,
    read_raw_records, wait_for_min_entry_count, wait_for_min_rejected_count,
};
use crate::harness::{Stack, TestLog};

const MIGRATION_GUIDE: &str = include_str!("../../docs/migrating.md");
const SNAPSHOT_ROW_COUNT: u32 = 20;

/// Returns SQL that inserts a customer for each ID of `series_bounds`, such as `1, 20`.
fn build_customer_insert(series_bounds: &str) -> String {
    format!(
        "INSERT INTO customers (id, email, password_hash) SELECT n, n || '@example.com', 'hunter2' \
         FROM generate_series({series_bounds}) AS n;"
    )
}

/// For each number, rolls back one transaction and commits one with three changes and an outbox row.
async fn run_transactions(source: &DebeziumSource, transaction_numbers: impl Iterator<Item = u32>) {
    let mut session = source.database.open_session().await;
    for transaction_number in transaction_numbers {
        let series_bounds = format!("{transaction_number}, {transaction_number}");
        let rolled_back_series = format!("-{transaction_number}, -{transaction_number}");
        session
            .run_sql(&format!(
                "BEGIN; {} {} ROLLBACK",
                build_customer_insert(&rolled_back_series),
                build_outbox_insert("rolled_back", &series_bounds)
            ))
            .await;
        let update_sql = format!("UPDATE customers SET credit = 5 WHERE id = {transaction_number}");
        let delete_sql = format!("DELETE FROM customers WHERE id = {transaction_number}");
        session
            .run_sql(&format!(
                "BEGIN; {} {update_sql}; {delete_sql}; {} COMMIT",
                build_customer_insert(&series_bounds),
                build_outbox_insert("committed", &series_bounds)
            ))
            .await;
    }
}

/// Formats each entry that the bridge published as its type and its subject's ID.
fn describe_changes(entries: &[Value]) -> Vec<String> {
    let changes = entries.iter().filter(|entry| entry["type"] != "note");
    changes
        .map(|entry| {
            format!("{} {}", entry["type"].as_str().unwrap(), entry["subject"]["id"].as_str().unwrap())
        })
        .collect()
}

#[tokio::test]
#[ignore = "needs Kafka, PostgreSQL and Debezium; run scripts/test"]
async fn debezium_encodings_and_unusual_changes_are_converted_without_data_loss() {
    let log = TestLog::new(1).await;
    let source = DebeziumSource::new(&log, "customers", "").await;
    let stack = Stack::new(&log).await;
    source.database.run_sql(&read_example("debezium/customers.sql")).await;
    let _creator = stack.start_creator(&log);
    let _connect = source.start_connect(&log, true).await;
    let _bridge = source.build_bridge(&log, get_example_path("debezium/customers.toml")).start();

    let script = r#"
        ALTER TABLE customers ALTER notes SET STORAGE EXTERNAL;
        INSERT INTO customers (id, email, credit, born, settings, notes, updated_by)
            VALUES (1, 'a@example.com', -12.5, '1969-07-20', '{"api_key": "hunter2", "rate": 1.10}', repeat('n', 9000), 'U7');
        UPDATE customers SET email = 'b@example.com', born = NULL, password_hash = 'hunter2';
        ALTER TABLE customers REPLICA IDENTITY DEFAULT;
        UPDATE customers SET credit = 1;
        ALTER TABLE customers REPLICA IDENTITY FULL;
        UPDATE customers SET id = 2;
        COPY customers (id, email) FROM stdin;
3	c@example.com
4	c@example.com
\.
        TRUNCATE customers;
        INSERT INTO annal_outbox (entry) VALUES ('not JSON'), (E'{"account": "a\\nb"}');
        BEGIN;
        INSERT INTO annal_outbox (entry) VALUES ('{"account": "acme", "type": "note", "details": {"a": [1, 2.50], "b": null}}');
        DELETE FROM annal_outbox;
        COMMIT;"#;
    source
        .database
        .build_tool_command("psql")
        .args(["-X", "-v", "ON_ERROR_STOP=1"])
        .stdin(script)
        .run()
        .await
        .assert_success();
    wait_for_min_entry_count(&stack, 9).await;

    let entries = stack.list_entries().await;
    let operations = ["insert", "update", "update", "delete", "insert", "insert", "insert", "truncate"];
    assert_eq!(get_field_texts(&entries[..8], "type"), operations.map(|op| format!("customer.{op}")));
    assert_eq!(entries[0]["actor"], json!({"type": "user", "id": "U7"}));
    let expected_details = json!({
        "changed": ["born", "email"],
        "before": {"born": "1969-07-20", "email": "a@example.com"},
        "after": {"born": null, "email": "b@example.com"},
    });
    assert_eq!(entries[1]["details"], expected_details);
    assert_eq!(entries[2]["details"]["unknown"], json!({"after": ["notes"]}));
    assert!(
        entries[2]["details"].get("before").is_none()
            && entries[2]["details"]["after"].get("notes").is_none()
    );
    assert_eq!(entries[3]["details"]["before"]["id"], 1);

    let records = read_raw_records(&log).await;
    for expected_text in
        [r#""credit":-12.50"#, r#""rate":1.10"#, r#""api_key":"[masked]""#, r#"{"a": [1, 2.50], "b": null}"#]
    {
        assert!(records.contains(expected_text), "expected {expected_text} in {records}");
    }
    assert!(!records.contains("hunter2") && !records.contains("__debezium"));
    let reasons: Vec<_> = stack.list_rejects().await.iter().map(|reject| reject.reason).collect();
    assert_eq!(reasons, [Reason::InvalidJson, Reason::InvalidField]);
}

#[tokio::test]
#[ignore = "needs Kafka, PostgreSQL and Debezium; run scripts/test"]
async fn backfill_bridge_and_outbox_overlap_without_gaps_or_duplicates() {
    let log = TestLog::new(2).await;
    let map_path = get_example_path("debezium/audit_log.toml");
    let schemaless_properties = "key.converter.schemas.enable=false\nvalue.converter.schemas.enable=false";
    let source = DebeziumSource::new(&log, "audit_log", schemaless_properties).await;
    let stack = Stack::new(&log).await;
    let database = &source.database;
    let _creator = stack.start_creator(&log);
    let create_table_sql = "CREATE TABLE audit_log (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, action text, user_id int,
        object_type text, object_id text, summary text, created_at timestamptz NOT NULL DEFAULT now())";
    database.run_sql(create_table_sql).await;
    let build_insert = |series_bounds| {
        format!(
            "INSERT INTO audit_log (action, user_id, object_type, object_id, summary)
             SELECT 'edit', nullif(n % 3, 0), 'page', n, 'event ' || n FROM generate_series({series_bounds}) AS n"
        )
    };
    database.run_sql(&build_insert("1, 30")).await;

    let exported_csv = database
        .build_tool_command("psql")
        .args(["-X", "--csv", "-c", "SELECT * FROM audit_log"])
        .run()
        .await
        .assert_success();
    let import_command =
        log.build_annal_command(&["import", "--account", "acme", "-", "--map"]).args([&map_path]);
    import_command.stdin(exported_csv).run().await.assert_success();
    database.run_sql("DELETE FROM audit_log WHERE id <= 10").await;
    database.run_sql(&build_insert("31, 40")).await;

    let _connect = source.start_connect(&log, false).await;
    let bridge = source.build_bridge(&log, &map_path).args(["--account", "acme"]).start();
    database.run_sql(&build_insert("41, 50")).await;

    // The service first writes both the row and its outbox entry, and finally only the entry.
    let documented_sql = MIGRATION_GUIDE
        .split("```sql")
        .nth(1)
        .and_then(|remaining_text| remaining_text.split("```").next())
        .unwrap();
    for event_number in 51..=60 {
        let object_columns = if event_number % 2 == 0 { "NULL, NULL" } else { "'page', '7'" };
        let values =
            format!("'edit', nullif({event_number} % 3, 0), {object_columns}, 'event {event_number}'");
        database.run_sql(&documented_sql.replace("$1, $2, $3, $4, $5", &values)).await;
    }
    database.run_sql(&build_outbox_insert("event", "61, 70")).await;
    build_relay(&log, database).args(["--once"]).run().await.assert_success();
    // The bridge publishes rows 11 to 60.
    bridge
        .wait_for_metric("annal_bridge_published_total", &[], |published_count| published_count == 50.0)
        .await;

    stack.wait_until_caught_up(&log).await;
    assert_eq!(get_field_texts(&stack.list_entries().await, "summary"), format_labels("event", 1..=70));
    assert!(stack.list_rejects().await.is_empty());
    assert_eq!(
        stack.database.count_rows("unserved").await,
        20 + 10,
        "expected 20 duplicates between the import and the bridge, and 10 between the bridge and the outbox"
    );
}

#[tokio::test]
#[ignore = "needs Kafka, PostgreSQL and Debezium; run scripts/test"]
async fn old_and_new_code_share_a_bridged_table_with_one_entry_for_each_change() {
    let log = TestLog::new(1).await;
    let source = DebeziumSource::new(&log, "customers", "").await;
    let stack = Stack::new(&log).await;
    source
        .database
        .run_sql(&(read_example("debezium/customers.sql") + "ALTER TABLE customers ADD audit_mark uuid"))
        .await;
    let where_setting = MIGRATION_GUIDE.lines().find(|line| line.starts_with("where = ")).unwrap();
    let map_file = NamedTempFile::new().unwrap();
    let example_map =
        read_example("debezium/customers.toml").replace("columns = [", "columns = [\"audit_mark\", ");
    std::fs::write(&map_file, format!("{where_setting}\n{example_map}")).unwrap();
    let _creator = stack.start_creator(&log);
    let _connect = source.start_connect(&log, true).await;
    let bridge = source.build_bridge(&log, map_file.path()).start();

    let append_outbox_insert = |change: &str| format!("{change}; {}", build_outbox_insert("new", "1, 1"));
    let sql_statements = [
        build_customer_insert("1, 1"),
        append_outbox_insert("UPDATE customers SET credit = 1, audit_mark = gen_random_uuid()"),
        "UPDATE customers SET credit = 2".to_owned(),
        append_outbox_insert(
            "INSERT INTO customers (id, email, audit_mark) VALUES (2, 'e', gen_random_uuid())",
        ),
        "DELETE FROM customers WHERE id = 1".to_owned(),
    ];
    for sql_statement in sql_statements {
        source.database.run_sql(&sql_statement).await;
    }
    // The skipped records are the two changes by new code and the delete's tombstone.
    bridge.wait_for_metric("annal_bridge_skipped_total", &[], |skipped_count| skipped_count == 3.0).await;
    wait_for_min_entry_count(&stack, 5).await;

    let entries = stack.list_entries().await;
    assert_eq!(describe_changes(&entries), ["customer.insert 1", "customer.update 1", "customer.delete 1"]);
    assert_eq!(entries.len(), 5);
}

mod full {
    use super::*;

    #[tokio::test]
    #[ignore = "needs Kafka, PostgreSQL and Debezium; run scripts/test --full"]
    async fn debezium_delivers_every_committed_change_once_across_kills() {
        let log = TestLog::new(2).await;
        let source = DebeziumSource::new(&log, "customers", "").await;
        let stack = Stack::new(&log).await;
        let build_bridge = || source.build_bridge(&log, get_example_path("debezium/customers.toml"));
        let _creator = stack.start_creator(&log);
        let first_bridge = build_bridge().start();
        source.database.run_sql(&read_example("debezium/customers.sql")).await;
        source
            .database
            .run_sql(&(build_customer_insert("1, 20") + &build_outbox_insert("committed", "1, 20")))
            .await;
        let connect = source.start_connect(&log, true).await;
        // The snapshots contain 20 customers and 20 outbox rows. Each of the 300 later transactions adds 4 entries.
        wait_for_min_entry_count(&stack, 40).await;
        source.stop_connect(connect).await;
        let early_offsets = std::fs::read(source.get_offsets_path()).unwrap();
        let copy_slots_sql = "SELECT pg_copy_logical_replication_slot(slot_name, slot_name || '_early') FROM pg_replication_slots";
        source.database.run_sql(copy_slots_sql).await;

        // Connect and the bridge are killed during writes, and more changes are committed while they are stopped.
        let connect = source.start_connect(&log, true).await;
        tokio::join!(run_transactions(&source, 21..=300), async {
            wait_for_min_entry_count(&stack, 41).await;
            drop((connect, first_bridge));
        });
        run_transactions(&source, 301..=320).await;
        let connect = source.start_connect(&log, true).await;
        let second_bridge = build_bridge().start();
        wait_for_min_entry_count(&stack, 40 + 300 * 4).await;
        source.stop_connect(connect).await;
        second_bridge.stop().await;
        build_bridge().args(["--once"]).run().await.assert_success();
        stack.wait_until_caught_up(&log).await;

        let entries = stack.list_entries().await;
        let note_entries: Vec<_> = entries.iter().filter(|entry| entry["type"] == "note").cloned().collect();
        assert_eq!(get_field_texts(&note_entries, "summary"), format_labels("committed", 1..=320));
        let mut snapshot_changes = describe_changes(&entries);
        let streamed_changes = snapshot_changes.split_off(SNAPSHOT_ROW_COUNT as usize);
        snapshot_changes.sort_by_key(|description| (description.len(), description.clone()));
        assert_eq!(snapshot_changes, format_labels("customer.snapshot", 1..=SNAPSHOT_ROW_COUNT));
        let list_row_changes = |transaction_number| {
            ["insert", "update", "delete"].map(|op| format!("customer.{op} {transaction_number}"))
        };
        assert_eq!(streamed_changes, (21..=320).flat_map(list_row_changes).collect::<Vec<_>>());

        // A kill does not always cause redelivery, so Debezium's offsets and slots are reset to before those changes.
        let _bridge = build_bridge().start();
        let duplicate_count = stack.database.count_rows("unserved").await;
        std::fs::write(source.get_offsets_path(), early_offsets).unwrap();
        for slot in ["shop_changes", "annal_outbox"] {
            source.database.run_sql(&format!("SELECT pg_drop_replication_slot('{slot}')")).await;
            source
                .database
                .run_sql(&format!("SELECT pg_copy_logical_replication_slot('{slot}_early', '{slot}')"))
                .await;
        }
        let connect = source.start_connect(&log, true).await;
        wait_for_min_rejected_count(&stack, duplicate_count + 300 * 4).await;
        source.stop_connect(connect).await;

        // Without offsets, Debezium repeats its snapshots.
        std::fs::remove_file(source.get_offsets_path()).unwrap();
        let _connect = source.start_connect(&log, true).await;
        // The repeated snapshots contain 20 customers and 320 outbox rows.
        wait_for_min_rejected_count(&stack, duplicate_count + 300 * 4 + 20 + 320).await;

        assert_eq!(stack.list_entries().await, entries);
        assert!(stack.list_rejects().await.is_empty());
        assert!(!read_raw_records(&log).await.contains("hunter2"));
    }
}
