//! Runs a map on a change topic without publishing entries or committing offsets.

use std::time::Duration;

use annal_publisher::now;
use annal_shared::Position;
use rdkafka::Message;
use rdkafka::error::KafkaError;

use super::convert::ConvertedChange;
use super::error::BridgeError;
use super::map::ChangeMap;
use super::record::ChangeRecord;
use super::settings::BridgeSettings;
use super::topic::ChangeTopic;

const MAX_RECORD_COUNT: usize = 1000;
const POLL_TIMEOUT: Duration = Duration::from_secs(10);

/// Converts the first `MAX_RECORD_COUNT` records of a topic. It blocks, so call it through `spawn_blocking`.
pub fn preview_topic(
    settings: &BridgeSettings,
    topic_name: &str,
    change_map: &ChangeMap,
) -> Result<Vec<(Position, ConvertedChange)>, BridgeError> {
    let topic = ChangeTopic::open(settings, &topic_name.into())?;
    let mut unfinished_partitions = topic.fetch_watermarks()?;
    let start_offsets =
        unfinished_partitions.iter().map(|(partition, watermarks)| (*partition, watermarks.low)).collect();
    topic.assign_partitions(&start_offsets)?;
    let mut results = Vec::new();
    while !unfinished_partitions.is_empty() && results.len() < MAX_RECORD_COUNT {
        match topic.consumer().poll(POLL_TIMEOUT) {
            Some(Ok(message)) => {
                let position = topic.build_position(message.partition(), message.offset());
                results.push((
                    position,
                    change_map.convert_record(&ChangeRecord::from_message(&message), now()),
                ));
            }
            Some(Err(KafkaError::PartitionEOF(partition))) => {
                unfinished_partitions.remove(&partition);
            }
            Some(Err(error)) => return Err(error.into()),
            None => {
                return Err(BridgeError::Interrupted(format!(
                    "timed out while polling the change topic `{topic_name}`, after {POLL_TIMEOUT:?}"
                )));
            }
        }
    }
    Ok(results)
}
