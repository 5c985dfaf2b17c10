//! Kafka topics that belong to one test, and the key pair that their gateways and queriers trust.

use annal_publisher::KafkaSettings;
use annal_shared::{Position, get_erasure_topic};
use futures_util::future::join_all;
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, AlterConfig, NewPartitions, ResourceSpecifier};
use rdkafka::client::DefaultClientContext;
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use rdkafka::{Offset, TopicPartitionList};
use serde_json::Value;
use tempfile::TempDir;

use super::cleanup::{generate_unique_name, get_shared_server_address, run_cleanup};
use super::{
    ApiClient, Program, Server, WAIT_TIMEOUT, build_annal_command, build_sample_id, get_entry_time,
    wait_until,
};

/// An entry topic and its erasure topic, created by `annal setup`. Dropping this value deletes both.
pub struct TestLog {
    pub brokers: String,
    pub topic: String,
    partition_count: i32,
    producer: FutureProducer,
    key_directory: TempDir,
}

impl TestLog {
    /// Creates the topics without proofs, so that the first entry of each partition is at offset 0.
    pub async fn new(partition_count: i32) -> Self {
        Self::create_on_brokers(&get_shared_server_address("ANNAL_KAFKA_BROKERS"), partition_count).await
    }

    /// Like [`Self::new`], with proofs started: offset 0 of each entry partition is a seed record.
    pub async fn with_proofs(partition_count: i32) -> Self {
        let log = Self::new(partition_count).await;
        log.build_annal_command(&["setup"]).run().await.assert_output(0, &["proofs: started"]);
        log
    }

    pub async fn create_on_brokers(brokers: &str, partition_count: i32) -> Self {
        Self::create_with_topic(brokers, &generate_unique_name(), partition_count).await
    }

    pub async fn create_with_topic(brokers: &str, topic: &str, partition_count: i32) -> Self {
        let producer = build_kafka_config(brokers).set("compression.type", "zstd").create().unwrap();
        let key_directory = TempDir::new().unwrap();
        build_annal_command(&["keygen", "--out"]).args([key_directory.path()]).run().await.assert_success();
        let log = Self {
            brokers: brokers.to_owned(),
            topic: topic.to_owned(),
            partition_count,
            producer,
            key_directory,
        };
        log.run_setup().await;
        log
    }

    async fn run_setup(&self) {
        self.build_annal_command(&[
            "setup",
            "--without-proofs",
            "--partitions",
            &self.partition_count.to_string(),
        ])
        .run()
        .await
        .assert_success();
    }

    /// Builds a command for the program `name`, with this log's settings. The topic's name is also the
    /// stack's name, from which the consumer group's name is derived.
    pub fn build_program(&self, name: &str) -> Program {
        Program::new(name)
            .env("ANNAL_KAFKA_BROKERS", &self.brokers)
            .env("ANNAL_TOPIC", &self.topic)
            .env("ANNAL_STACK", &self.topic)
            .env("ANNAL_PUBLIC_KEY", self.key_directory.path().join("public.key"))
            .env("ANNAL_CHECKPOINT_KEY", self.key_directory.path().join("checkpoint.key"))
            .env("USER", "tester")
    }

    pub fn get_key_directory(&self) -> &std::path::Path {
        self.key_directory.path()
    }

    pub fn build_annal_command(&self, args: &[&str]) -> Program {
        self.build_program("annal").args(args)
    }

    /// Returns the settings with which the publisher library writes to this log.
    pub fn build_kafka_settings(&self) -> KafkaSettings {
        KafkaSettings::new(&self.brokers).unwrap().with_topic(&self.topic).unwrap()
    }

    /// Builds a `kcat` command that publishes each line of its standard input as a record.
    pub fn build_kcat_command(&self) -> Program {
        Program::new("kcat").args(["-P", "-b", &self.brokers, "-t", &self.topic])
    }

    /// Runs `annal token` with the space-separated `token_options`, and returns the token.
    pub async fn create_token(&self, token_options: &str) -> String {
        let command = self
            .build_annal_command(&["token", "--key"])
            .args([self.key_directory.path().join("signing.key")]);
        command.args(token_options.split(' ')).run().await.assert_success()
    }

    /// Returns a client of `server`, with a token for every account and scope.
    pub async fn create_admin_client(&self, server: &Server) -> ApiClient {
        server
            .wait_for_api()
            .await
            .with_token(&self.create_token("--account * --scope read,publish,admin,erase").await)
    }

    pub fn build_position(&self, partition: i32, offset: i64) -> Position {
        Position { topic: self.topic.as_str().into(), partition, offset }
    }

    /// Sends `entry` to `partition` directly, without validation.
    pub async fn publish_entry(&self, partition: i32, entry: &Value) -> Position {
        self.send_value(partition, entry.to_string()).await
    }

    /// Publishes `entries` to the partitions in round-robin order.
    pub async fn publish_entries(&self, entries: &[Value]) {
        let partition_cycle = (0..self.partition_count).cycle();
        join_all(partition_cycle.zip(entries).map(|(partition, entry)| self.publish_entry(partition, entry)))
            .await;
    }

    /// Sends a record with the raw `value` to `partition`, and returns the position of that record.
    pub async fn send_value(&self, partition: i32, value: impl AsRef<[u8]>) -> Position {
        self.send_record(self.build_record(partition).payload(value.as_ref())).await
    }

    /// Builds a record for `partition` with a null value.
    pub fn build_record(&self, partition: i32) -> FutureRecord<'_, (), [u8]> {
        FutureRecord::to(&self.topic).partition(partition)
    }

    /// Sends `record`, then sleeps for 2 ms so that the next record gets a later append time.
    pub async fn send_record(&self, record: FutureRecord<'_, (), [u8]>) -> Position {
        let delivery = self.producer.send(record, WAIT_TIMEOUT).await.map_err(|(error, _)| error).unwrap();
        tokio::time::sleep(std::time::Duration::from_millis(2)).await;
        self.build_position(delivery.partition, delivery.offset)
    }

    pub async fn redact_entry(&self, entry_number: u32) {
        self.build_redact_command(entry_number).run().await.assert_success();
    }

    /// Redacts entry `entry_number` with `--all`, which retains only its account, ID and type.
    pub async fn redact_entry_fully(&self, entry_number: u32) {
        self.build_redact_command(entry_number).args(["--all"]).run().await.assert_success();
    }

    fn build_redact_command(&self, entry_number: u32) -> Program {
        let id = build_sample_id(entry_number);
        self.build_annal_command(&[
            "redact",
            "--account",
            "acme",
            "--reason",
            "Requested",
            "--yes",
            "--id",
            &id,
        ])
    }

    /// Publishes a floor without a grace period at the time of entry `entry_number`. `scope_flag` is `--account=NAME` or `--all-accounts`.
    pub async fn publish_floor(&self, scope_flag: &str, entry_number: u32) {
        let floor_time = get_entry_time(entry_number).to_string();
        let prune_command =
            self.build_annal_command(&["prune", scope_flag, "--yes", "--grace=0s", "--before", &floor_time]);
        prune_command.run().await.assert_success();
    }

    /// Returns the last position of each non-empty partition of the entry and erasure topics.
    pub async fn get_last_positions(&self) -> Vec<Position> {
        let entry_partitions = (0..self.partition_count).map(|partition| (self.topic.clone(), partition));
        let mut last_positions = Vec::new();
        for (topic, partition) in entry_partitions.chain([(get_erasure_topic(&self.topic), 0)]) {
            let fetch_watermarks =
                async || self.producer.client().fetch_watermarks(&topic, partition, WAIT_TIMEOUT).ok();
            let (_, high_watermark) = wait_until(
                &format!("the watermarks of partition {partition} of topic `{topic}`"),
                fetch_watermarks,
            )
            .await;
            if high_watermark > 0 {
                last_positions.push(Position { topic: topic.into(), partition, offset: high_watermark - 1 });
            }
        }
        last_positions
    }

    fn create_kafka_admin(&self) -> AdminClient<DefaultClientContext> {
        build_kafka_config(&self.brokers).create().unwrap()
    }

    /// Deletes a partition's records up to and including `last_position`, as retention would.
    pub async fn delete_records_through(&self, last_position: &Position) {
        let mut end_offsets = TopicPartitionList::new();
        end_offsets
            .add_partition_offset(
                &last_position.topic,
                last_position.partition,
                Offset::Offset(last_position.offset + 1),
            )
            .unwrap();
        let deletion_results =
            self.create_kafka_admin().delete_records(&end_offsets, &AdminOptions::new()).await.unwrap();
        deletion_results.elements()[0].error().unwrap();
    }

    pub async fn increase_partition_count(&mut self, partition_count: i32) {
        let new_partitions = NewPartitions::new(&self.topic, partition_count as usize);
        self.create_kafka_admin()
            .create_partitions([&new_partitions], &AdminOptions::new())
            .await
            .unwrap()
            .remove(0)
            .unwrap();
        self.partition_count = partition_count;
        // Force a metadata refresh, because the producer's periodic refresh has an interval of several minutes.
        wait_until(&format!("{partition_count} partitions in topic `{}`", self.topic), async || {
            let metadata = self.producer.client().fetch_metadata(Some(&self.topic), WAIT_TIMEOUT).unwrap();
            (metadata.topics()[0].partitions().len() == partition_count as usize).then_some(())
        })
        .await;
    }

    /// Applies `settings` to the entry topic, and resets all other settings to the broker's defaults.
    pub async fn configure_topic(&self, settings: &[(&str, &str)]) {
        let config = AlterConfig::new(ResourceSpecifier::Topic(&self.topic));
        let config = settings.iter().fold(config, |config, (key, value)| config.set(key, value));
        let kafka_admin = self.create_kafka_admin();
        let options = AdminOptions::new();
        kafka_admin.alter_configs([&config], &options).await.unwrap().remove(0).unwrap();
        wait_until(&format!("the broker to apply the topic settings {settings:?}"), async || {
            let describe_results =
                kafka_admin.describe_configs([&ResourceSpecifier::Topic(&self.topic)], &options).await;
            let config = describe_results.unwrap().remove(0).unwrap();
            let is_applied =
                |&(key, value): &(&str, &str)| config.get(key).unwrap().value.as_deref() == Some(value);
            settings.iter().all(is_applied).then_some(())
        })
        .await;
    }

    /// Deletes the entry topic, and creates it again with the same name.
    pub async fn recreate_topic(&mut self) {
        self.create_kafka_admin()
            .delete_topics(&[&self.topic], &AdminOptions::new())
            .await
            .unwrap()
            .remove(0)
            .unwrap();
        self.run_setup().await;
        self.producer = build_kafka_config(&self.brokers).create().unwrap();
    }
}

/// Returns the base configuration of the tests' own Kafka clients.
pub fn build_kafka_config(brokers: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("reconnect.backoff.max.ms", "500");
    config
}

impl Drop for TestLog {
    fn drop(&mut self) {
        let kafka_admin = self.create_kafka_admin();
        // Only a test that has started a forwarder has the third topic.
        let topics = [&*self.topic, &get_erasure_topic(&self.topic), &format!("{}.destinations", self.topic)];
        run_cleanup(kafka_admin.delete_topics(&topics, &AdminOptions::new()));
    }
}
