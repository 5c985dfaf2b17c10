//! G15 during an upgrade. The fixtures in `skipped_erasures/` are a stack of version 0.1.0 that has applied their
//! records: a hold on `acme`, a redaction in each account and a floor for all accounts, which it stored as rejects, and
//! then a redaction in the format of version 1, which it applied against the hold.

use std::path::{Path, PathBuf};

use annal_kafka::ClusterClient;
use annal_shared::get_erasure_topic;
use annal_store::rows::compute_topic_key;
use serde_json::json;

use super::fixtures::{DUMP_FILE_NAME, load_dump_without_upgrade, load_records};
use crate::dev::{collect_field, get_entry_numbers};
use crate::harness::*;

/// The entry topic that the fixtures were created with.
const FIXTURE_TOPIC: &str = "annal_test_holdsfixture";

fn get_fixture_directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/shadow/skipped_erasures")
}

/// Loads the dump as if it had been created from `log`, which has the same records.
async fn load_dump_for_log(log: &TestLog) -> Database {
    let mut dump_sql = std::fs::read_to_string(get_fixture_directory().join(DUMP_FILE_NAME)).unwrap();
    let cluster = ClusterClient::connect(&log.build_kafka_settings(), "test").await.unwrap();
    for (fixture_topic, topic) in [
        (get_erasure_topic(FIXTURE_TOPIC), get_erasure_topic(&log.topic)),
        (FIXTURE_TOPIC.to_owned(), log.topic.clone()),
    ] {
        let topic_id = cluster.describe_topic(&topic).await.unwrap().id;
        dump_sql = dump_sql
            .replace(&compute_topic_key(&fixture_topic).to_string(), &compute_topic_key(&topic).to_string())
            .replace(&fixture_topic, &topic);
        let cluster_id = cluster.id();
        dump_sql += &format!(
            "UPDATE public.topics SET cluster_id = '{cluster_id}', topic_id = '{topic_id}' WHERE name = '{topic}';\n"
        );
    }
    // The hash of a record includes its append time.
    dump_sql += "UPDATE public.progress SET last_offset = NULL, last_hash = NULL;\n";
    let dump_file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&dump_file, dump_sql).unwrap();
    load_dump_without_upgrade(dump_file.path()).await
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g15_an_upgrade_applies_the_skipped_records_and_reports_an_erasure_against_a_hold() {
    let log = load_records(&get_fixture_directory()).await;
    let database = load_dump_for_log(&log).await;
    assert_eq!(database.count_rows("unserved WHERE reason = 'invalid_json'").await, 4);
    assert_eq!(database.count_rows("entries WHERE redaction IS NOT NULL").await, 1);
    // A later floor of version 1 can delete a reject, so the upgrade must not depend on it.
    database.run_sql("DELETE FROM unserved WHERE log_offset = 2").await;

    let setup_output = build_annal_command(&["setup", "--database-url", &database.url]).run().await;
    setup_output
        .assert_output(0, &["3 erasure records as rejects", "applied 1 erasure against a legal hold"]);
    let stack = Stack::with_database(&log, database).await;
    stack.api_client.get(ENTRIES_PATH).await.assert_status(503);
    let creator = stack.start_creator_and_catch_up(&log).await;

    assert_eq!(
        collect_field(&stack.list_entries().await, "summary"),
        json!(["acme-1", "acme-2", "acme-3", null])
    );
    let other_entries = stack.list_served_entries("/v1/accounts/globex/entries").await;
    assert_eq!(get_entry_numbers(&other_entries), [3, 4]);
    assert_eq!(other_entries[1]["redacted"], true);
    assert_eq!(stack.list_reject_reasons().await, []);
    creator
        .wait_for_metric("annal_unsafe_version_1_erasures", &[], |erasure_count| erasure_count == 1.0)
        .await;
    let verify_output = stack.build_annal_command(&log, &["verify"]).run().await;
    verify_output.assert_output(1, &["it is redacted, but no erasure requests that"]);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g15_a_restore_of_a_version_1_snapshot_rewinds_to_the_skipped_records() {
    let database = Database::new().await;
    let restore_command =
        super::build_restore_command(&database, &get_fixture_directory().join("stack.snapshot"));
    restore_command.run().await.assert_output(0, &["4 erasure records as rejects"]);
    let erasure_progress =
        "progress JOIN topics ON key = log_topic WHERE role = 'erasures' AND next_offset = 0";
    assert_eq!(database.count_rows(erasure_progress).await, 1);
}
