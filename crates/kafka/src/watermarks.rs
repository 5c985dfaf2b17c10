//! Fetches the low and high watermarks of partitions.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

use crate::cluster::REQUEST_TIMEOUT;
use crate::{ClusterClient, KafkaError, LogConsumer};

/// The offset range of a partition: `low..high`. `high` stops at the first open transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Watermarks {
    pub low: i64,
    pub high: i64,
}

impl ClusterClient {
    /// Fetches the watermarks of `partitions`. The request is sent immediately; the future only waits for the response.
    ///
    /// The entire request fails if the leader of any of `partitions` does not respond. A caller that must continue
    /// without a broker calls this method once for each of [`crate::TopicMetadata::partitions_by_leader`].
    pub fn fetch_watermarks(
        &self,
        topic: &str,
        partitions: &[i32],
    ) -> impl Future<Output = Result<BTreeMap<i32, Watermarks>, KafkaError>> + Send + use<> {
        let topic = topic.to_owned();
        let partitions = partitions.to_vec();
        let settings = self.settings.clone();
        self.spawn_request(move |clients| {
            fetch_watermarks_blocking(&clients.consumer, &topic, &partitions)
                .map_err(|error| settings.create_unreachable_error(error))
        })
    }
}

fn fetch_watermarks_blocking(
    consumer: &LogConsumer,
    topic: &str,
    partitions: &[i32],
) -> KafkaResult<BTreeMap<i32, Watermarks>> {
    if partitions.is_empty() {
        return Ok(BTreeMap::new());
    }
    // Drain the event queue, which would grow without bound because no other code polls this consumer.
    while consumer.poll(Duration::ZERO).is_some() {}
    let low_offsets = fetch_offsets(consumer, topic, partitions, Offset::Beginning)?;
    let high_offsets = fetch_offsets(consumer, topic, partitions, Offset::End)?;
    let watermarks = low_offsets.into_iter().filter_map(|(partition, low_offset)| {
        Some((partition, Watermarks { low: low_offset, high: *high_offsets.get(&partition)? }))
    });
    Ok(watermarks.collect())
}

/// Resolves `logical_offset`, `Beginning` or `End`, in each of `partitions`. A partition with an error is omitted.
fn fetch_offsets(
    consumer: &LogConsumer,
    topic: &str,
    partitions: &[i32],
    logical_offset: Offset,
) -> KafkaResult<BTreeMap<i32, i64>> {
    let mut requested_offsets = TopicPartitionList::new();
    for partition in partitions {
        requested_offsets.add_partition_offset(topic, *partition, logical_offset)?;
    }
    let resolved_offsets = consumer.offsets_for_times(requested_offsets, REQUEST_TIMEOUT)?;
    let offsets = resolved_offsets.elements().into_iter().filter_map(|element| {
        match (element.error(), element.offset()) {
            (Ok(()), Offset::Offset(offset)) => Some((element.partition(), offset)),
            _ => None,
        }
    });
    Ok(offsets.collect())
}
