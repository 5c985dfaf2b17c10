//! The bridge's preflight check of the source table and the connector.

use annal_ingest::bridge::ConnectorConfig;
use serde_json::json;
use tempfile::NamedTempFile;

use super::changes::{CHANGE_MAP, build_insert};
use super::{get_example_path, read_example, read_raw_records};
use crate::harness::{Database, TestLog};

#[test]
fn connector_check_names_each_unsafe_setting() {
    let list_problems =
        |config_text: &str| ConnectorConfig::parse(config_text).unwrap().list_problems().join("\n");
    let example_properties = read_example("debezium/changes.properties");
    assert_eq!(list_problems(&example_properties), "");
    for (setting, expected_hint) in [
        ("value.converter.replace.null.with.default = true", "replace.null.with.default=false"),
        ("value.converter: \\\n  io.confluent.connect.avro.AvroConverter", "AvroConverter`, so"),
        ("unavailable.value.placeholder=?", "unavailable.value.placeholder=__debezium"),
        ("event.processing.failure.handling.mode=warn", "handling.mode=fail"),
        ("errors.tolerance=all", "errors.tolerance=none"),
    ] {
        let problems = list_problems(&format!("{example_properties}{setting}"));
        assert!(
            problems.contains(expected_hint) && problems.lines().count() == 1,
            "expected one problem, with {expected_hint:?}, got {problems:?}"
        );
    }

    let default_config = json!({"connector.class": "io.debezium.connector.postgresql.PostgresConnector"});
    for document in [json!({"name": "shop", "config": default_config}), default_config] {
        let problems = list_problems(&document.to_string());
        assert!(
            problems.contains("replace.null.with.default=false")
                && problems.contains("skipped.operations=none")
        );
    }
    assert!(ConnectorConfig::parse(&read_example("debezium/worker.properties")).is_err());
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn bridge_does_not_start_until_the_table_passes_the_preflight_check() {
    let log = TestLog::new(1).await;
    let change_log =
        TestLog::create_with_topic(&log.brokers, &format!("{}.public.users", log.topic), 1).await;
    change_log.publish_entry(0, &build_insert(1, "first")).await;
    let database = Database::without_schema().await;
    let map_file = NamedTempFile::new().unwrap();
    std::fs::write(&map_file, CHANGE_MAP).unwrap();
    let run_bridge = async || {
        let arguments =
            ["bridge", "--once", "--source-url", &database.url, "--from", &change_log.topic, "--map"];
        let bridge = log.build_annal_command(&arguments).args([map_file.path()]).args(["--connector"]);
        bridge.args([get_example_path("debezium/changes.properties")]).run().await
    };
    run_bridge().await.assert_output(1, &["has no table for topic"]);

    let create_sql =
        "CREATE TABLE users (id int PRIMARY KEY, name text NOT NULL, plan text) PARTITION BY RANGE (id);
        CREATE TABLE users_1 PARTITION OF users FOR VALUES FROM (0) TO (10);
        CREATE TABLE users_2 PARTITION OF users DEFAULT;
        ALTER TABLE users REPLICA IDENTITY FULL;
        ALTER TABLE users_2 REPLICA IDENTITY NOTHING;
        CREATE PUBLICATION changes FOR TABLE users WITH (publish = 'insert')";
    database.run_sql(create_sql).await;
    let expected_hints = [
        "ALTER TABLE public.users_1 REPLICA IDENTITY FULL",
        "ALTER TABLE public.users_2 REPLICA IDENTITY FULL",
        "has no column `extra`",
        "publish_via_partition_root",
    ];
    run_bridge().await.assert_output(1, &expected_hints);

    let repair_sql = "ALTER TABLE users ADD extra text;
        ALTER TABLE users_1 REPLICA IDENTITY FULL;
        ALTER TABLE users_2 REPLICA IDENTITY FULL;
        ALTER PUBLICATION changes SET (publish_via_partition_root = true)";
    database.run_sql(repair_sql).await;
    run_bridge().await.assert_output(1, &["publish = 'insert, update, delete, truncate'"]);
    assert_eq!(read_raw_records(&log).await, "");

    database.run_sql("ALTER PUBLICATION changes SET (publish = 'insert, update, delete, truncate')").await;
    run_bridge().await.assert_output(0, &[r#""published":1"#]);
}
