//! Wraps the Kafka consumer of one change topic, and reads and commits the bridge's offsets.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use annal_kafka::{
    ClusterClient, KafkaError, KafkaSettings, LogConsumer, TopicMetadata, Watermarks,
    are_topic_ids_different, drop_in_background,
};
use annal_shared::Position;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use tokio::runtime::Handle;

use super::error::BridgeError;
use super::settings::BridgeSettings;

const OFFSET_FETCH_TIMEOUT: Duration = Duration::from_secs(5);
/// Limits memory use: records with schemas are kilobytes each, and librdkafka decompresses an entire fetch into memory.
const MAX_FETCH_BYTES: usize = 256 * 1024;

/// The next offset to read, by partition.
pub(super) type NextOffsets = BTreeMap<i32, i64>;

/// An open change topic. Its methods block, so it must be used on a blocking thread of the Tokio runtime.
pub(super) struct ChangeTopic {
    name: Arc<str>,
    /// The topic's ID and partitions at the time it was opened.
    pub metadata: TopicMetadata,
    /// `None` only during `drop`.
    consumer: Option<LogConsumer>,
    cluster: ClusterClient,
}

impl ChangeTopic {
    /// Connects to the topic `name`. Fails if the topic does not exist or is compacted.
    pub fn open(settings: &BridgeSettings, name: &Arc<str>) -> Result<Self, BridgeError> {
        let runtime = Handle::current();
        let cluster =
            runtime.block_on(ClusterClient::connect(&settings.kafka_settings, &settings.consumer_group))?;
        let metadata = runtime
            .block_on(cluster.find_topic(name))?
            .ok_or_else(|| BridgeError::TopicNotFound(name.clone()))?;
        runtime.block_on(ensure_not_compacted(&cluster, &settings.kafka_settings, name))?;
        // The consumer never joins the group, so a new bridge need not wait for the session of a killed one to expire.
        let consumer =
            Some(settings.kafka_settings.create_consumer(&settings.consumer_group, MAX_FETCH_BYTES)?);
        Ok(Self { name: name.clone(), metadata, consumer, cluster })
    }

    pub fn consumer(&self) -> &LogConsumer {
        self.consumer.as_ref().expect("the consumer is taken only in `drop`")
    }

    pub fn build_position(&self, partition: i32, offset: i64) -> Position {
        Position { topic: self.name.clone(), partition, offset }
    }

    /// Fetches the watermarks of every partition. Fails if the topic has been deleted or recreated, or its partition
    /// count has changed, since it was opened.
    pub fn fetch_watermarks(&self) -> Result<BTreeMap<i32, Watermarks>, BridgeError> {
        let runtime = Handle::current();
        let metadata = runtime.block_on(self.cluster.find_topic(&self.name))?;
        if metadata.is_none_or(|current_metadata| {
            are_topic_ids_different(&current_metadata.id, &self.metadata.id)
                || current_metadata.partitions.len() != self.metadata.partitions.len()
        }) {
            return Err(BridgeError::Interrupted(format!(
                "the ID or partition count of topic `{}` has changed",
                self.name
            )));
        }
        let watermarks =
            runtime.block_on(self.cluster.fetch_watermarks(&self.name, &self.metadata.partitions))?;
        if let Some(partition) =
            self.metadata.partitions.iter().find(|partition| !watermarks.contains_key(*partition))
        {
            return Err(BridgeError::Interrupted(format!(
                "partition {partition} of topic `{}` has no leader",
                self.name
            )));
        }
        Ok(watermarks)
    }

    /// Fetches the group's committed offsets, with 0 for a partition that has none. Returns `None` if an offset was
    /// committed for an earlier topic with the same name.
    pub fn fetch_committed_offsets(&self) -> Result<Option<NextOffsets>, BridgeError> {
        let mut request = TopicPartitionList::new();
        for partition in &self.metadata.partitions {
            request.add_partition(&self.name, *partition);
        }
        let response = self.consumer().committed_offsets(request, OFFSET_FETCH_TIMEOUT)?;
        let mut offsets = NextOffsets::new();
        for element in response.elements() {
            element.error()?;
            // An offset that an operator has set has no topic ID in its metadata, and is accepted.
            if are_topic_ids_different(element.metadata(), &self.metadata.id) {
                return Ok(None);
            }
            let offset = if let Offset::Offset(offset) = element.offset() { offset } else { 0 };
            offsets.insert(element.partition(), offset);
        }
        Ok(Some(offsets))
    }

    pub fn assign_partitions(&self, offsets: &NextOffsets) -> Result<(), BridgeError> {
        Ok(self.consumer().assign(&self.build_partition_list(offsets)?)?)
    }

    pub fn commit_offsets(&self, offsets: &NextOffsets) -> Result<(), BridgeError> {
        Ok(self.consumer().commit(&self.build_partition_list(offsets)?, CommitMode::Sync)?)
    }

    /// Returns the consumer's next offset in `partition`. It advances past transaction control records, which `poll`
    /// never returns.
    pub fn get_consumer_offset(&self, partition: i32) -> Result<Option<i64>, BridgeError> {
        let positions = self.consumer().position()?;
        Ok(match positions.find_partition(&self.name, partition).map(|element| element.offset()) {
            Some(Offset::Offset(offset)) => Some(offset),
            _ => None,
        })
    }

    /// Stores the topic ID as each offset's metadata, so that a recreated topic can be detected after a restart.
    fn build_partition_list(&self, offsets: &NextOffsets) -> Result<TopicPartitionList, BridgeError> {
        let mut partition_list = TopicPartitionList::new();
        for (partition, offset) in offsets {
            let mut element = partition_list.add_partition(&self.name, *partition);
            element.set_offset(Offset::Offset(*offset))?;
            element.set_metadata(&self.metadata.id);
        }
        Ok(partition_list)
    }
}

impl Drop for ChangeTopic {
    fn drop(&mut self) {
        drop_in_background(self.consumer.take());
    }
}

/// Rejects a compacted topic. Compaction keeps only the last change of each row, and the missing offsets cannot be
/// distinguished from transaction control records.
async fn ensure_not_compacted(
    cluster: &ClusterClient,
    kafka_settings: &KafkaSettings,
    topic: &str,
) -> Result<(), BridgeError> {
    // `config` is empty if the consumer lacks permission to read the topic's configuration.
    let config = cluster.fetch_topic_config(topic).await?;
    if config.get("cleanup.policy").is_some_and(|policy| policy.contains("compact")) {
        let command = format!(
            "kafka-configs.sh --bootstrap-server {} --alter --topic {topic} --add-config cleanup.policy=delete",
            kafka_settings.brokers()
        );
        let violation = "is compacted, which would drop all but a row's last change";
        return Err(KafkaError::TopicMisconfigured { topic: topic.to_owned(), violation, command }.into());
    }
    Ok(())
}
