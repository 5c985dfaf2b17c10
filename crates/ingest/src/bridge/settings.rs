//! The settings of a bridge, and the counts that it returns.

use annal_kafka::KafkaSettings;
use annal_shared::Position;

/// The settings that apply to all topics of a bridge.
pub struct BridgeSettings {
    pub kafka_settings: KafkaSettings,
    /// The Kafka consumer group that stores the bridge's offsets.
    pub consumer_group: String,
    /// Each position is an offset in a partition before which an operator has accepted the loss of changes.
    pub accepted_gaps: Vec<Position>,
    /// If set, the bridge stops at each topic's high watermarks as of startup, and does not retry after an error.
    pub run_once: bool,
}

/// Facts that an operator asserts about every record of a topic. They resolve the cases in which a record is ambiguous.
#[derive(Clone, Copy, Debug, Default)]
pub struct SourceAssumptions {
    /// The table and all its partitions had `REPLICA IDENTITY FULL`.
    pub is_replica_identity_full: bool,
    /// The converter replaced no NULL with a column's default.
    pub are_nulls_preserved: bool,
}

/// The number of change records that were published as entries, skipped, and published as rejects.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct BridgeCounts {
    pub published: usize,
    pub skipped: usize,
    /// `faults` is the public name in the JSON summary.
    #[serde(rename = "faults")]
    pub rejected: usize,
    /// The published entries whose change has a column with an unknown value.
    #[serde(skip)]
    pub incomplete: usize,
}

impl std::ops::AddAssign for BridgeCounts {
    fn add_assign(&mut self, other: Self) {
        self.published += other.published;
        self.skipped += other.skipped;
        self.rejected += other.rejected;
        self.incomplete += other.incomplete;
    }
}
