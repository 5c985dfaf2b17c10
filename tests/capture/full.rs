//! What the bridge records from real Debezium under each replica identity, and under the converter's defaults.
//!
//! A module named `full` has slow tests, which `scripts/test` runs only with `--full`.

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::connect::DebeziumSource;
use super::read_raw_records;
use crate::harness::{TestLog, wait_until};

const ROW_COLUMNS: &str =
    "id int PRIMARY KEY, tenant text NOT NULL DEFAULT 'acme', email text NOT NULL, status text DEFAULT 'new'";
/// The tables that have `ROW_COLUMNS` and receive the same changes. `replaced` has a connector of its own.
const ROW_TABLES: [&str; 7] =
    ["by_default", "by_full", "by_email", "by_tenant", "by_leaf_key", "partitioned", "replaced"];
/// The name, the type and a large value of each column of the table `large`.
const LARGE_COLUMNS: [(&str, &str, &str); 13] = [
    ("bits", "varbit", "repeat('10', 20000)::varbit"),
    ("booleans", "boolean[]", "array_fill(true, '{3000}')"),
    ("bytes", "bytea", "repeat('x', 3000)::bytea"),
    ("dates", "date[]", "array_fill(current_date, '{3000}')"),
    ("decimals", "numeric[]", "array_fill(1, '{3000}')"),
    ("document", "jsonb", "to_jsonb(repeat('x', 3000))"),
    ("integers", "int[]", "array_fill(1, '{3000}')"),
    ("pairs", "hstore", "hstore('a', repeat('x', 3000))"),
    ("smallints", "smallint[]", "array_fill(1, '{3000}')"),
    ("string", "text", "repeat('x', 3000)"),
    ("strings", "text[]", "ARRAY[repeat('x', 3000)]"),
    ("timestamps", "timestamptz[]", "array_fill(now(), '{300}')"),
    ("uuids", "uuid[]", "array_fill(gen_random_uuid(), '{300}')"),
];

fn build_schema_sql() -> String {
    let mut sql = format!("CREATE EXTENSION hstore; CREATE TABLE by_nothing ({ROW_COLUMNS});");
    for table in ROW_TABLES {
        let partitioning =
            if matches!(table, "partitioned" | "by_leaf_key") { "PARTITION BY RANGE (id)" } else { "" };
        sql += &format!("CREATE TABLE {table} ({ROW_COLUMNS}) {partitioning};");
    }
    sql += "CREATE TABLE leaf PARTITION OF partitioned DEFAULT;
        ALTER TABLE by_leaf_key DROP CONSTRAINT by_leaf_key_pkey, REPLICA IDENTITY FULL;
        CREATE TABLE keyed_leaf PARTITION OF by_leaf_key (PRIMARY KEY (id)) DEFAULT;
        ALTER TABLE partitioned REPLICA IDENTITY FULL;
        ALTER TABLE by_full REPLICA IDENTITY FULL;
        ALTER TABLE replaced REPLICA IDENTITY FULL;
        ALTER TABLE by_nothing REPLICA IDENTITY NOTHING;
        CREATE UNIQUE INDEX email_index ON by_email (email);
        ALTER TABLE by_email REPLICA IDENTITY USING INDEX email_index;
        CREATE UNIQUE INDEX tenant_index ON by_tenant (tenant, id);
        ALTER TABLE by_tenant REPLICA IDENTITY USING INDEX tenant_index;
        CREATE TABLE large (id int PRIMARY KEY, tenant text NOT NULL);";
    for (name, column_type, _) in LARGE_COLUMNS {
        sql += &format!(
            "ALTER TABLE large ADD {name} {column_type}; ALTER TABLE large ALTER {name} SET STORAGE EXTERNAL;"
        );
    }
    sql
}

fn build_changes_sql() -> String {
    let large_values = LARGE_COLUMNS.map(|(_, _, value)| value).join(", ");
    let mut sql = format!(
        "INSERT INTO large VALUES (1, 'globex', {large_values}); UPDATE large SET tenant = 'initech';"
    );
    for table in ROW_TABLES {
        sql += &format!(
            "INSERT INTO {table} VALUES (1, 'globex', 'a', NULL);
            UPDATE {table} SET status = 'paid';
            UPDATE {table} SET email = 'b';
            UPDATE {table} SET tenant = 'initech';
            DELETE FROM {table};"
        );
    }
    sql
}

/// Returns the entries and rejects of `table`. An entry is `[account, type, subject ID, details]`, and a reject is
/// its message.
fn describe_records(records: &[Value], table: &str) -> Vec<Value> {
    let describe_record = |record: &Value| match record["from"].as_str() {
        Some(position) => position.contains(&format!(".public.{table}:")).then(|| record["fault"].clone()),
        None => (record["source"] == format!("public.{table}"))
            .then(|| json!([record["account"], record["type"], record["subject"]["id"], record["details"]])),
    };
    records.iter().filter_map(describe_record).collect()
}

#[track_caller]
fn assert_reject(record: &Value, expected_substring: &str) {
    let is_expected_message =
        |message: &str| message.contains(expected_substring) && message.contains("REPLICA IDENTITY FULL");
    assert!(
        record.as_str().is_some_and(is_expected_message),
        "expected a reject with {expected_substring:?} and REPLICA IDENTITY FULL, got {record}"
    );
}

#[tokio::test]
#[ignore = "needs Kafka, PostgreSQL and Debezium; run scripts/test"]
async fn no_entry_has_an_incorrect_value_or_account_under_any_replica_identity_or_converter_default() {
    let log = TestLog::new(1).await;
    let settings =
        "table.include.list=public.by_.*,public.partitioned,public.large\npublish.via.partition.root=true";
    let mut source = DebeziumSource::new(&log, "large", settings).await;
    let replacing_prefix = format!("{}.replacing", log.topic);
    let replacing_settings = format!(
        "topic.prefix={replacing_prefix}\ntable.include.list=public.replaced\n\
         value.converter.replace.null.with.default=true"
    );
    source.add_connector("replacing", &replacing_settings);
    source.database.run_sql(&build_schema_sql()).await;

    let map_file = NamedTempFile::new().unwrap();
    let large_column_names = LARGE_COLUMNS.map(|(name, ..)| name);
    let write_map = |file: &NamedTempFile, columns: &[&str]| {
        let map_toml = format!(
            "[changes]\ncolumns = {columns:?}\nsnapshot_time = '\"2020-01-01T00:00:00Z\"'\n[entry]\n\
             account = '.row.tenant // \"acme\"'\ntype = '.op'\nsubject = {{ type = '\"row\"', id = '.row.id' }}"
        );
        std::fs::write(file, map_toml).unwrap();
    };
    write_map(&map_file, &["id", "tenant", "email", "status"]);
    let large_map_file = NamedTempFile::new().unwrap();
    write_map(&large_map_file, &[&["id", "tenant"], large_column_names.as_slice()].concat());
    let mut bridge = source.build_bridge(&log, large_map_file.path());
    let mut change_logs = Vec::new();
    for table in ROW_TABLES {
        let prefix = if table == "replaced" { &replacing_prefix } else { &log.topic };
        let change_log =
            TestLog::create_with_topic(&log.brokers, &format!("{prefix}.public.{table}"), 1).await;
        bridge = bridge.args(["--from", &change_log.topic, "--map"]).args([map_file.path()]);
        change_logs.push(change_log);
    }
    let bridge = bridge.start();
    let _connect = source.start_connect(&log, false).await;
    source.database.run_sql(&build_changes_sql()).await;
    let psql = source.database.build_tool_command("psql").args(["-X", "-c", "DELETE FROM by_nothing"]);
    psql.run().await.assert_output(1, &["does not have a replica identity"]);

    // Each of `ROW_TABLES` has 5 changes, and `large` has 2. Debezium splits one update of `by_email` into two records.
    let expected_count = ROW_TABLES.len() * 5 + 1 + 2;
    let records: Vec<Value> = wait_until("an entry or a reject for every change", async || {
        let records_text = read_raw_records(&log).await;
        let records = records_text.lines().map(|line| serde_json::from_str(line).unwrap());
        (records_text.lines().count() >= expected_count).then(|| records.collect())
    })
    .await;
    assert_eq!(records.len(), expected_count);
    // No row has the tenant `acme`, which is the default of both the column and the map.
    assert!(records.iter().all(|record| record["account"] != "acme"));
    let build_row =
        |tenant, email, status| json!({"id": 1, "tenant": tenant, "email": email, "status": status});
    let build_update = |account, column: &str, old_value: Value, new_value| json!([account, "update", "1", {"changed": [column], "before": {column: old_value}, "after": {column: new_value}}]);
    let full_identity_records = [
        json!(["globex", "insert", "1", {"after": build_row("globex", "a", None)}]),
        build_update("globex", "status", Value::Null, "paid"),
        build_update("globex", "email", "a".into(), "b"),
        build_update("initech", "tenant", "globex".into(), "initech"),
        json!(["initech", "delete", "1", {"before": build_row("initech", "b", Some("paid"))}]),
    ];
    assert_eq!(describe_records(&records, "by_full"), full_identity_records);

    let email_update = json!(["globex", "update", "1", {"after": build_row("globex", "b", Some("paid"))}]);
    for table in ["by_default", "by_leaf_key", "partitioned"] {
        let table_records = describe_records(&records, table);
        assert_eq!(table_records[2], email_update);
        assert_reject(&table_records[4], "`account` depends on the column `tenant`");
    }

    let by_email_records = describe_records(&records, "by_email");
    assert_reject(&by_email_records[2], "derived from an update");
    assert_eq!(by_email_records[3], email_update);
    assert_reject(&by_email_records[5], "`account` depends on the column `tenant`");

    let by_tenant_records = describe_records(&records, "by_tenant");
    let unknown_columns = json!({"before": ["email", "status"]});
    let new_row = json!({"tenant": "initech", "email": "b", "status": "paid"});
    let details = json!({"changed": ["tenant"], "before": {"tenant": "globex"}, "after": new_row, "unknown": unknown_columns});
    assert_eq!(by_tenant_records[3], json!(["initech", "update", "1", details]));
    let details = json!({"before": {"id": 1, "tenant": "initech"}, "unknown": unknown_columns});
    assert_eq!(by_tenant_records[4], json!(["initech", "delete", "1", details]));

    let replaced_records = describe_records(&records, "replaced");
    let details =
        json!({"after": {"id": 1, "tenant": "globex", "email": "a"}, "unknown": {"after": ["status"]}});
    assert_eq!(replaced_records[0][3], details);
    let details =
        json!({"changed": [], "before": {}, "after": {"status": "paid"}, "unknown": {"before": ["status"]}});
    assert_eq!(replaced_records[1][3], details);
    assert_eq!(replaced_records[2..], full_identity_records[2..]);

    let large_records = describe_records(&records, "large");
    assert_eq!(large_records[0][3].get("unknown"), None);
    assert_eq!(
        large_records[1][3],
        json!({"after": {"id": 1, "tenant": "initech"}, "unknown": {"after": large_column_names}})
    );
    bridge
        .wait_for_metric(
            "annal_bridge_incomplete_total",
            &[("topic", &source.change_log.topic)],
            |incomplete_count| incomplete_count == 1.0,
        )
        .await;
}
