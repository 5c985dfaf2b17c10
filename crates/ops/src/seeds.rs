//! Publishes the seed records that start the coverage by proofs (G14).

use std::time::Duration;

use annal_kafka::{ClusterClient, KafkaSettings};
use annal_publisher::Publisher;
use annal_shared::proof::SeedKind;
use annal_shared::{Positions, Role};
use anyhow::{Context, Result};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

const DELIVERY_TIMEOUT: Duration = Duration::from_secs(30);

/// Publishes a start seed to every partition of the entry topic, and returns the seeds' positions.
pub async fn start_proofs(cluster: &ClusterClient, kafka_settings: &KafkaSettings) -> Result<Positions> {
    let topic = kafka_settings.get_topic_name(Role::Entries);
    let partitions = cluster.describe_topic(&topic).await?.partitions;
    let publisher = Publisher::with_delivery_timeout(kafka_settings, DELIVERY_TIMEOUT)?;
    let append_result = publisher.append_seeds(SeedKind::Start, &partitions).await;
    append_result
        .with_context(|| format!("cannot publish the seeds of proofs, which needs Write on topic `{topic}`"))
}

/// Returns whether the entry topic has never had a record, or `None` if an unavailable partition prevents knowing.
///
/// Only such a topic may be seeded automatically. Any other may have a stack of version 0.1.0, which would store a
/// seed as a reject, and so would never have the other stacks' trees.
pub async fn is_entry_topic_unused(
    cluster: &ClusterClient,
    kafka_settings: &KafkaSettings,
) -> Result<Option<bool>> {
    let topic = kafka_settings.get_topic_name(Role::Entries);
    let metadata = cluster.describe_topic(&topic).await?;
    // A request fails if any of its leaders is unreachable, so each leader has its own.
    let mut requests: FuturesUnordered<_> = metadata
        .partitions_by_leader
        .values()
        .map(|partitions| cluster.fetch_watermarks(&topic, partitions))
        .collect();
    let mut empty_partition_count = 0;
    while let Some(request_result) = requests.next().await {
        let watermarks = request_result.unwrap_or_default();
        if watermarks.values().any(|watermarks| watermarks.high > 0) {
            return Ok(Some(false));
        }
        empty_partition_count += watermarks.len();
    }
    Ok((empty_partition_count == metadata.partitions.len()).then_some(true))
}
