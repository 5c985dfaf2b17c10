//! The Kafka state that the monitor and the fetcher threads share.

use std::time::Duration;

use annal_kafka::KafkaSettings;
use parking_lot::Mutex;

/// The settings for new Kafka clients, and the round-trip time by which fetches are sized.
pub(crate) struct KafkaContext {
    pub settings: KafkaSettings,
    pub consumer_group: String,
    /// The lowest round-trip time to a broker. It is stored here so that it persists across the monitor's
    /// reconnections.
    lowest_round_trip_time: Mutex<Duration>,
}

impl KafkaContext {
    pub fn new(settings: KafkaSettings, consumer_group: String) -> Self {
        Self { settings, consumer_group, lowest_round_trip_time: Mutex::new(Duration::MAX) }
    }

    /// Returns `Duration::MAX` until a round trip has been recorded.
    pub fn get_lowest_round_trip_time(&self) -> Duration {
        *self.lowest_round_trip_time.lock()
    }

    pub fn record_round_trip_time(&self, round_trip_time: Duration) {
        let mut lowest_time = self.lowest_round_trip_time.lock();
        *lowest_time = round_trip_time.min(*lowest_time);
    }
}
