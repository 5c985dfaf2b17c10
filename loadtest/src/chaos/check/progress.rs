//! Finds the partitions on which a stack has made no progress between two status samples.

use serde::Deserialize;

/// A topic and a partition ID.
pub type TopicPartition = (&'static str, i32);

/// The part of `GET /v1/status` that the checks use.
#[derive(Debug, Deserialize)]
pub struct StatusSample {
    pub partitions: Vec<PartitionSample>,
}

/// One partition's progress in a `StatusSample`.
#[derive(Debug, Deserialize)]
pub struct PartitionSample {
    pub topic: String,
    pub partition: i32,
    pub next_offset: i64,
    pub lag_records: i64,
    pub halted: Option<serde_json::Value>,
}

impl StatusSample {
    pub fn get_next_offset(&self, (topic, partition): TopicPartition) -> Option<i64> {
        let partition_sample = self.partitions.iter().find(|partition_sample| {
            partition_sample.topic == topic && partition_sample.partition == partition
        });
        partition_sample.map(|partition_sample| partition_sample.next_offset)
    }
}

/// Returns those of `partitions` whose `next_offset` in `current_status` is not above that in
/// `earlier_status`.
pub fn find_stalled_partitions(
    partitions: &[TopicPartition],
    earlier_status: &StatusSample,
    current_status: &StatusSample,
) -> Vec<TopicPartition> {
    let is_stalled = |partition: &TopicPartition| {
        current_status.get_next_offset(*partition).unwrap_or(0)
            <= earlier_status.get_next_offset(*partition).unwrap_or(0)
    };
    partitions.iter().copied().filter(is_stalled).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_sample(next_offsets: &[i64]) -> StatusSample {
        let partitions = next_offsets.iter().zip(0..).map(|(&next_offset, partition)| PartitionSample {
            topic: "log".to_owned(),
            partition,
            next_offset,
            lag_records: 0,
            halted: None,
        });
        StatusSample { partitions: partitions.collect() }
    }

    #[test]
    fn partition_is_stalled_unless_its_next_offset_increases() {
        let earlier_status = create_sample(&[5, 5, 5]);
        let find_stalls = |next_offsets: &[i64]| {
            find_stalled_partitions(&[("log", 0), ("log", 2)], &earlier_status, &create_sample(next_offsets))
        };
        assert_eq!(find_stalls(&[6, 5, 6]), []);
        assert_eq!(find_stalls(&[6, 9, 5]), [("log", 2)]);
        assert_eq!(find_stalls(&[4, 9, 6]), [("log", 0)]);
        assert_eq!(find_stalls(&[6]), [("log", 2)]);
    }
}
