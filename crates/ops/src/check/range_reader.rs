//! Reads offset ranges from Kafka, one at a time.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use annal_kafka::{
    FetchSizeController, KafkaSettings, LogConsumer, drop_in_background, is_lost_connection, to_log_record,
};
use annal_shared::{DecodedRecord, Role};
use anyhow::{Result, bail, ensure};
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use rdkafka::{Offset, TopicPartitionList};

/// The consumer group ID that a check passes to Kafka.
pub(super) const CONSUMER_GROUP: &str = "annal-verify";
/// The timeout for the next record of a range.
const FETCH_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_TIMEOUT: Duration = Duration::from_millis(100);

/// The offsets of one partition that both Kafka and the stack have.
#[derive(Clone)]
pub(super) struct OffsetRange {
    pub topic: Arc<str>,
    pub role: Role,
    pub partition: i32,
    pub offsets: Range<i64>,
}

/// The Kafka settings, and the measured round-trip time that determines the fetch size.
#[derive(Clone)]
pub(super) struct RangeReader {
    pub kafka_settings: KafkaSettings,
    pub round_trip_time: Duration,
}

impl RangeReader {
    /// Passes each record of `ranges` to `on_record`. This method blocks the calling thread.
    pub fn read_ranges(
        &self,
        ranges: Vec<OffsetRange>,
        mut on_record: impl FnMut(DecodedRecord) -> Result<()>,
    ) -> Result<()> {
        let mut fetch_size_controller = FetchSizeController::default();
        let mut consumer =
            self.kafka_settings.create_consumer(CONSUMER_GROUP, fetch_size_controller.fetch_bytes())?;
        let replace_consumer = |consumer: &mut LogConsumer, fetch_size_controller: &FetchSizeController| {
            let new_consumer =
                self.kafka_settings.create_consumer(CONSUMER_GROUP, fetch_size_controller.fetch_bytes());
            new_consumer.map(|new_consumer| drop_in_background(std::mem::replace(consumer, new_consumer)))
        };
        for mut range in ranges {
            if fetch_size_controller.reset_for_new_partition() {
                replace_consumer(&mut consumer, &fetch_size_controller)?;
            }
            while self.read_range(&consumer, &mut fetch_size_controller, &mut range, &mut on_record)? {
                replace_consumer(&mut consumer, &fetch_size_controller)?;
            }
        }
        drop_in_background(consumer);
        Ok(())
    }

    /// Reads the range, advancing `offsets.start`. Returns true if it stopped because the fetch size must
    /// change.
    fn read_range(
        &self,
        consumer: &LogConsumer,
        fetch_size_controller: &mut FetchSizeController,
        OffsetRange { topic, role, partition, offsets }: &mut OffsetRange,
        on_record: &mut impl FnMut(DecodedRecord) -> Result<()>,
    ) -> Result<bool> {
        if offsets.is_empty() {
            return Ok(false);
        }
        let mut assigned_offsets = TopicPartitionList::new();
        assigned_offsets.add_partition_offset(topic, *partition, Offset::Offset(offsets.start))?;
        consumer.assign(&assigned_offsets)?;
        let mut last_record_at = Instant::now();
        while !offsets.is_empty() {
            match fetch_size_controller.poll_consumer(consumer, POLL_TIMEOUT) {
                Some(Ok(message)) => {
                    let record = to_log_record(topic, &message);
                    if record.position.offset < offsets.end {
                        on_record(record.decode_value(*role))?;
                    }
                    offsets.start = record.position.offset + 1;
                    last_record_at = Instant::now();
                    fetch_size_controller.count_record(record.value.len());
                    if fetch_size_controller.is_chunk_full()
                        && fetch_size_controller.end_chunk(self.round_trip_time, last_record_at)
                    {
                        return Ok(true);
                    }
                }
                // The range ends with a transaction marker, which is never delivered.
                Some(Err(KafkaError::PartitionEOF(_))) => break,
                Some(Err(error)) if !is_lost_connection(&error) => {
                    bail!("cannot read {topic}:{partition} at {}: {error}", offsets.start)
                }
                Some(Err(_)) | None => {
                    ensure!(
                        last_record_at.elapsed() < FETCH_TIMEOUT,
                        self.kafka_settings.create_unreachable_error(format!(
                            "no record for {} seconds at offset {} of {topic}:{partition}",
                            FETCH_TIMEOUT.as_secs(),
                            offsets.start
                        ))
                    )
                }
            }
        }
        Ok(false)
    }
}
