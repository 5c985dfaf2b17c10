//! Mixes new random bytes into every partition's seed, so that an old backup of a stack predicts no recent salt (G14).

use std::time::Duration;

use annal_kafka::{ClusterClient, KafkaSettings};
use annal_publisher::Publisher;
use annal_shared::proof::SeedKind;
use anyhow::Result;

const REFRESH_INTERVAL: Duration = Duration::from_hours(1);

/// Publishes a refresh seed to every partition after each [`REFRESH_INTERVAL`]. A failure is only logged.
pub(crate) async fn refresh_seeds_periodically(kafka_settings: KafkaSettings) {
    loop {
        tokio::time::sleep(REFRESH_INTERVAL).await;
        if let Err(error) = refresh_seeds(&kafka_settings).await {
            tracing::warn!(error = format!("{error:#}"), retry_delay = ?REFRESH_INTERVAL, "cannot refresh the seeds of proofs");
        }
    }
}

/// Publishes a refresh seed to every partition of the entry topic that has a leader.
pub async fn refresh_seeds(kafka_settings: &KafkaSettings) -> Result<()> {
    let publisher = Publisher::new(kafka_settings)?;
    let cluster = ClusterClient::connect_without_group(kafka_settings).await?;
    let partitions = cluster.describe_topic(publisher.topic()).await?.available_partitions;
    publisher.append_seeds(SeedKind::Refresh, &partitions).await?;
    Ok(())
}
