//! `annal bridge`, on change topics that the tests write, truncate and recreate.

use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::changes::{CHANGE_MAP, build_change, build_insert};
use super::{get_field_texts, read_raw_records, wait_for_min_entry_count};
use crate::harness::{
    Program, Service, Stack, TestLog, Transaction, WAIT_TIMEOUT, build_kafka_config, wait_until,
};

/// An entry log, a change topic, and the map file with which the bridge connects them.
struct BridgeFixture {
    log: TestLog,
    /// The change topic that the bridge reads.
    change_log: TestLog,
    map_file: NamedTempFile,
}

impl BridgeFixture {
    async fn new() -> Self {
        Self::with_log(TestLog::new(1).await).await
    }

    async fn with_log(log: TestLog) -> Self {
        let map_file = NamedTempFile::new().unwrap();
        std::fs::write(&map_file, CHANGE_MAP).unwrap();
        Self { change_log: TestLog::create_on_brokers(&log.brokers, 1).await, log, map_file }
    }

    fn build_bridge(&self, options: &[&str]) -> Program {
        self.log
            .build_annal_command(&["bridge", "--from", &self.change_log.topic, "--map"])
            .args([self.map_file.path()])
            .args(options)
    }

    /// Runs the bridge with `--once`, and returns the `published` count of its summary.
    async fn count_published_once(&self) -> Value {
        self.build_bridge(&["--once"]).run().await.parse_json_lines()[0]["published"].clone()
    }
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn unmappable_change_is_stored_as_a_reject_without_unlisted_columns() {
    let fixture = BridgeFixture::new().await;
    let change_log = &fixture.change_log;
    let stack = Stack::new(&fixture.log).await;
    let row =
        json!({"id": 2, "name": "unmappable", "password": "hunter2", "extra": r#"{"token": "hunter2"}"#});
    change_log.publish_entry(0, &build_insert(1, "first")).await;
    let unmappable_position = change_log.publish_entry(0, &build_change("c", 102, Value::Null, row)).await;
    change_log.send_value(0, b"\0avro hunter2").await;
    change_log.publish_entry(0, &json!({"id": 3, "password": "hunter2"})).await;
    // A tombstone, which the bridge skips.
    change_log.send_record(change_log.build_record(0)).await;
    change_log.publish_entry(0, &build_insert(4, "last")).await;

    let check_output = fixture.build_bridge(&["--check"]).run().await;
    check_output.assert_output(
        1,
        &[
            r#""summary":"last""#,
            &format!("{unmappable_position}: `summary`"),
            "6 records would produce 2 entries",
        ],
    );
    assert_eq!(read_raw_records(&fixture.log).await, "");

    let bridge = fixture.build_bridge(&[]).start();
    bridge
        .wait_for_metric("annal_bridge_published_total", &[("topic", &change_log.topic)], |record_count| {
            record_count == 2.0
        })
        .await;
    bridge.wait_for_metric("annal_bridge_faults_total", &[], |record_count| record_count == 3.0).await;
    bridge.wait_for_metric("annal_bridge_skipped_total", &[], |record_count| record_count == 1.0).await;
    bridge.wait_for_metric("annal_bridge_lag_records", &[], |lag_records| lag_records == 0.0).await;
    bridge.wait_for_log_line(&["annal rejected list", &unmappable_position.to_string()]).await;
    assert!(
        !bridge.read_log().contains("hunter2") && !read_raw_records(&fixture.log).await.contains("hunter2")
    );
    bridge.stop().await;

    let _creator = stack.start_creator_and_catch_up(&fixture.log).await;
    assert_eq!(get_field_texts(&stack.list_entries().await, "summary"), ["first", "last"]);
    let rejects = stack.list_rejects().await;
    assert_eq!(rejects.len(), 3);
    assert!(rejects.iter().all(|reject| reject.account.is_none()));
    let reject_content: Value = serde_json::from_slice(&rejects[0].bytes().unwrap()).unwrap();
    assert_eq!(reject_content["from"], unmappable_position.to_string());
    let masked_json = r#"{"token":"[masked]"}"#;
    assert_eq!(
        reject_content["change"]["after"],
        json!({"id": 2, "name": "unmappable", "extra": masked_json})
    );

    assert_eq!(fixture.count_published_once().await, 0, "the first run did not commit its offsets");
    std::fs::write(&fixture.map_file, CHANGE_MAP.replace("unmappable", "unused")).unwrap();
    fixture
        .build_bridge(&["--once", "--group", &change_log.topic])
        .run()
        .await
        .assert_output(1, &[r#""published":3"#, "stored 2 rejects"]);
    stack.wait_until_caught_up(&fixture.log).await;
    assert_eq!(get_field_texts(&stack.list_entries().await, "summary"), ["first", "unmappable", "last"]);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn offsets_are_not_committed_for_unacknowledged_entries() {
    let fixture = BridgeFixture::new().await;
    fixture.change_log.publish_entry(0, &build_insert(1, "first")).await;
    let timestamp_setting = ("message.timestamp.type", "LogAppendTime");
    fixture.log.configure_topic(&[timestamp_setting, ("max.message.bytes", "100")]).await;
    fixture.build_bridge(&["--once"]).run().await.assert_output(1, &["did not acknowledge"]);

    fixture.log.configure_topic(&[timestamp_setting, ("max.message.bytes", "1000000")]).await;
    assert_eq!(fixture.count_published_once().await, 1);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn lost_changes_stop_the_bridge_until_an_operator_accepts_the_gap() {
    let fixture = BridgeFixture::new().await;
    fixture.change_log.publish_entry(0, &build_insert(1, "read")).await;
    assert_eq!(fixture.count_published_once().await, 1);
    let lost_position = fixture.change_log.publish_entry(0, &build_insert(2, "lost")).await;
    let next_position = fixture.change_log.publish_entry(0, &build_insert(3, "next")).await;
    fixture.change_log.delete_records_through(&lost_position).await;

    let expected_hint = format!("--accept-gap {next_position}");
    fixture.build_bridge(&[]).run().await.assert_output(1, &["changes are lost", &expected_hint]);
    fixture
        .build_bridge(&["--group", &fixture.change_log.topic])
        .run()
        .await
        .assert_output(1, &[&expected_hint]);
    fixture
        .build_bridge(&["--accept-gap", &lost_position.to_string()])
        .run()
        .await
        .assert_output(1, &[&expected_hint]);

    let accepted_output =
        fixture.build_bridge(&["--once", "--accept-gap", &next_position.to_string()]).run().await;
    accepted_output.assert_output(1, &[r#"{"published":1,"skipped":0,"faults":1}"#]);
    assert!(read_raw_records(&fixture.log).await.contains("an operator accepted the gap"));
    assert_eq!(fixture.count_published_once().await, 0);

    fixture.change_log.configure_topic(&[("cleanup.policy", "compact")]).await;
    fixture.build_bridge(&[]).run().await.assert_output(1, &["is compacted", "cleanup.policy=delete"]);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn bridge_continues_after_an_outage_added_partitions_and_topic_recreation() {
    let kafka_service = Service::start_kafka().await;
    let mut fixture =
        BridgeFixture::with_log(TestLog::create_on_brokers(&kafka_service.address, 1).await).await;
    let stack = Stack::new(&fixture.log).await;
    let _creator = stack.start_creator(&fixture.log);
    let bridge = fixture.build_bridge(&[]).start();
    fixture.change_log.publish_entry(0, &build_insert(1, "first")).await;
    wait_for_min_entry_count(&stack, 1).await;

    kafka_service.run_command("pause").await;
    bridge.wait_for_metric("annal_bridge_lag_seconds", &[], |lag_seconds| lag_seconds > 3.0).await;
    kafka_service.run_command("resume").await;
    fixture.change_log.increase_partition_count(2).await;
    fixture.change_log.publish_entry(1, &build_insert(2, "repartitioned")).await;
    wait_for_min_entry_count(&stack, 2).await;

    fixture.change_log.recreate_topic().await;
    fixture.change_log.publish_entry(0, &build_insert(3, "recreated")).await;
    wait_for_min_entry_count(&stack, 3).await;
    assert_eq!(
        get_field_texts(&stack.list_entries().await, "summary"),
        ["first", "repartitioned", "recreated"]
    );
    assert!(read_raw_records(&fixture.log).await.contains("deleted and recreated"));
    bridge.stop().await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn topic_recreated_while_the_bridge_is_stopped_is_read_from_the_start() {
    let mut fixture = BridgeFixture::new().await;
    fixture.change_log.publish_entry(0, &build_insert(1, "old")).await;
    assert_eq!(fixture.count_published_once().await, 1);
    let group_id = format!("annal-bridge.{}", fixture.log.topic);
    let consumer: BaseConsumer =
        build_kafka_config(&fixture.log.brokers).set("group.id", group_id).create().unwrap();
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition(&fixture.change_log.topic, 0);
    let get_committed_offsets = || consumer.committed_offsets(partitions.clone(), WAIT_TIMEOUT).unwrap();
    let old_offsets = get_committed_offsets();

    fixture.change_log.recreate_topic().await;
    fixture.change_log.publish_entries(&[build_insert(2, "new"), build_insert(3, "newer")]).await;
    wait_until("Kafka to drop the old offsets", async || {
        (get_committed_offsets() != old_offsets).then_some(())
    })
    .await;
    assert_eq!(fixture.count_published_once().await, 2);

    // Simulates a broker on which committed offsets outlive their topic.
    consumer.commit(&old_offsets, CommitMode::Sync).unwrap();
    fixture
        .build_bridge(&["--once"])
        .run()
        .await
        .assert_output(1, &[r#"{"published":2,"skipped":0,"faults":1}"#]);
    assert!(read_raw_records(&fixture.log).await.contains("deleted and recreated"));
    assert_eq!(fixture.count_published_once().await, 0);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn aborted_records_and_transaction_markers_produce_no_entry_or_gap() {
    let fixture = BridgeFixture::new().await;
    Transaction::begin(&fixture.change_log, 0, &build_insert(1, "committed")).await.commit().await;
    Transaction::begin(&fixture.change_log, 0, &build_insert(2, "aborted")).await.abort().await;
    assert_eq!(fixture.count_published_once().await, 1);

    fixture.change_log.delete_records_through(&fixture.change_log.get_last_positions().await[0]).await;
    assert_eq!(fixture.count_published_once().await, 0);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn missing_topic_is_awaited_without_blocking_other_topics() {
    let fixture = BridgeFixture::new().await;
    let missing_topic = format!("{}.later", fixture.change_log.topic);
    let bridge =
        fixture.build_bridge(&["--from", &missing_topic, "--map"]).args([fixture.map_file.path()]).start();
    bridge.wait_for_log_line(&[&missing_topic, "does not exist"]).await;
    let wait_for_published = async |topic| {
        bridge
            .wait_for_metric("annal_bridge_published_total", &[("topic", topic)], |record_count| {
                record_count == 1.0
            })
            .await;
    };
    fixture.change_log.publish_entry(0, &build_insert(1, "first")).await;
    wait_for_published(&fixture.change_log.topic).await;

    let second_change_log = TestLog::create_with_topic(&fixture.log.brokers, &missing_topic, 1).await;
    second_change_log.publish_entry(0, &build_insert(2, "second")).await;
    wait_for_published(&missing_topic).await;
}
