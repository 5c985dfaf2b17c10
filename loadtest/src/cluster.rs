//! Direct access to the Kafka cluster: producing, consuming, metadata and topic deletion.

use std::path::Path;
use std::time::{Duration, Instant};

use annal_kafka::{KafkaSettings, PROGRAM_SETTING_NAMES};
use anyhow::{Context, Result, bail, ensure};
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{Message, Offset, TopicPartitionList};
use tokio::task::spawn_blocking;

use crate::log::{LastOffsets, LogWriter, format_position, write_records};
use crate::workload::RecordRoute;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than any Kafka outage in a chaos run.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(300);
/// The start of a seed record, which `annal setup` and the gateway publish to the entry topic.
const SEED_RECORD_PREFIX: &[u8] = br#"{"annal_seed":"#;
const FETCH_BYTES: usize = 4 * 1024 * 1024;

/// The append time and position of a record. The derived `Ord` is the order of "first write wins".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RecordLocation {
    pub append_ms: i64,
    pub partition: i32,
    pub offset: i64,
}

impl RecordLocation {
    pub fn format_position(&self, topic: &str) -> String {
        format_position(topic, self.partition, self.offset)
    }
}

/// The leadership and replication state of one partition.
pub struct PartitionMetadata {
    pub id: i32,
    /// The leader's broker ID, or a negative number if the partition has no leader.
    pub leader: i32,
    /// Whether the partition has a leader and every replica is in sync.
    pub is_fully_replicated: bool,
}

/// The connection settings of a Kafka cluster. Each method creates its own client.
pub struct KafkaCluster(KafkaSettings);

impl KafkaCluster {
    pub fn new(brokers: &str, properties_file: Option<&Path>) -> Result<Self> {
        let mut settings = KafkaSettings::with_setting_names(brokers, &PROGRAM_SETTING_NAMES)?;
        if let Some(properties_file) = properties_file {
            settings = settings.with_properties_file(properties_file)?;
        }
        Ok(Self(settings))
    }

    /// Creates a producer with the publisher library's configuration, overridden by `settings`.
    pub fn create_writer(&self, topic: &str, settings: &[(&str, &str)]) -> Result<LogWriter> {
        let mut config = self.0.build_producer_config(DELIVERY_TIMEOUT);
        for (name, value) in settings {
            config.set(*name, *value);
        }
        LogWriter::new(&config, topic)
    }

    /// Publishes `records` on a blocking thread. Returns the record count and the last offsets.
    pub async fn publish_records(
        &self,
        topic: &str,
        records: impl Iterator<Item = (RecordRoute, Vec<u8>)> + Send + 'static,
    ) -> Result<(u64, LastOffsets)> {
        let config = self.0.clone().with_eager_connections().build_producer_config(DELIVERY_TIMEOUT);
        let topic = topic.to_owned();
        // Dropping this future drops the receiver, which stops the thread.
        let (cancellation, _cancel_on_drop) = tokio::sync::oneshot::channel::<()>();
        let records = records.take_while(move |_| !cancellation.is_closed());
        spawn_blocking(move || write_records(&config, &topic, records)).await?
    }

    /// Ignores topics that do not exist.
    pub async fn delete_topics(&self, topics: &[&str]) -> Result<()> {
        let admin_client: AdminClient<_> = self.0.build_admin_config().create()?;
        let options = AdminOptions::new().request_timeout(Some(REQUEST_TIMEOUT));
        for result in admin_client
            .delete_topics(topics, &options)
            .await
            .with_context(|| format!("cannot delete the topics {topics:?}"))?
        {
            match result {
                Ok(_) | Err((_, RDKafkaErrorCode::UnknownTopicOrPartition)) => {}
                Err((topic, error_code)) => bail!("cannot delete the topic {topic}: {error_code}"),
            }
        }
        Ok(())
    }

    /// Returns the partitions of `topic`, sorted by ID.
    pub async fn fetch_partitions(&self, topic: &'static str) -> Result<Vec<PartitionMetadata>> {
        let admin_client: AdminClient<_> = self.0.build_admin_config().create()?;
        let fetch_task = spawn_blocking(move || {
            let metadata = admin_client.inner().fetch_metadata(Some(topic), REQUEST_TIMEOUT)?;
            let partitions = metadata.topics().iter().flat_map(|topic| topic.partitions()).map(|partition| {
                PartitionMetadata {
                    id: partition.id(),
                    leader: partition.leader(),
                    is_fully_replicated: partition.leader() >= 0
                        && partition.isr().len() == partition.replicas().len(),
                }
            });
            anyhow::Ok(partitions.collect::<Vec<_>>())
        });
        let mut partitions = fetch_task.await??;
        ensure!(!partitions.is_empty(), "the broker has no metadata for the topic {topic}");
        partitions.sort_by_key(|partition| partition.id);
        Ok(partitions)
    }

    /// Returns the next offset of each `(topic, partition)`, in the order of `partitions`.
    pub async fn fetch_high_watermarks(&self, partitions: Vec<(String, i32)>) -> Result<Vec<i64>> {
        let admin_client: AdminClient<_> = self.0.build_admin_config().create()?;
        let fetch_watermark = move |(topic, partition): (String, i32)| {
            let (_, high_watermark) = admin_client
                .inner()
                .fetch_watermarks(&topic, partition, REQUEST_TIMEOUT)
                .with_context(|| format!("cannot fetch the high watermark of {topic}:{partition}"))?;
            Ok(high_watermark)
        };
        spawn_blocking(move || partitions.into_iter().map(fetch_watermark).collect()).await?
    }

    /// Calls `visit_record` on a blocking thread with every committed record up to `last_offsets`, apart from
    /// seeds, and returns `state`. Fails if no record arrives for `idle_timeout`.
    pub async fn for_each_record<S: Send + 'static>(
        &self,
        topic: &str,
        LastOffsets(mut last_offsets): LastOffsets,
        idle_timeout: Duration,
        mut state: S,
        visit_record: fn(&mut S, RecordLocation, Option<&[u8]>) -> Result<()>,
    ) -> Result<S> {
        let consumer = self.0.create_consumer("annal-loadtest", FETCH_BYTES)?;
        let mut partitions = TopicPartitionList::new();
        for &partition in last_offsets.keys() {
            partitions.add_partition_offset(topic, partition, Offset::Beginning)?;
        }
        consumer.assign(&partitions)?;
        // Dropping this future drops the receiver, which stops the thread. A running thread would delay exit.
        let (cancellation, _cancel_on_drop) = tokio::sync::oneshot::channel::<()>();
        let consumer_task = spawn_blocking(move || {
            let mut last_record_at = Instant::now();
            while !last_offsets.is_empty() && !cancellation.is_closed() {
                ensure!(
                    last_record_at.elapsed() < idle_timeout,
                    "no record arrived for {idle_timeout:?}; the offsets not yet reached are {last_offsets:?}"
                );
                // End-of-partition and connection errors are transient. Any other error causes
                // `idle_timeout` to expire.
                let Some(Ok(record)) = consumer.poll(Duration::from_millis(100)) else { continue };
                last_record_at = Instant::now();
                let partition = record.partition();
                let offset = record.offset();
                let append_ms = record.timestamp().to_millis().with_context(|| {
                    format!("the record at offset {offset} of partition {partition} has no timestamp")
                })?;
                if !record.payload().is_some_and(|value| value.starts_with(SEED_RECORD_PREFIX)) {
                    visit_record(
                        &mut state,
                        RecordLocation { append_ms, partition, offset },
                        record.payload(),
                    )?;
                }
                if last_offsets.get(&partition).is_some_and(|last_offset| offset >= *last_offset) {
                    last_offsets.remove(&partition);
                }
            }
            Ok(state)
        });
        consumer_task.await?
    }
}
