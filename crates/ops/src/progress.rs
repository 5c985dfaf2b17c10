//! Measures how much of a stack's progress `compare` and `verify` can cover.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use annal_kafka::{ClusterClient, KafkaSettings};
use annal_shared::wire::PartitionStatus;
use annal_store::read;
use annal_store::rows::PositionRow;
use annal_store::{Connection, ConnectionProfile, Database};
use anyhow::{Context, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The next offset of each partition, by topic key and partition number.
pub type NextOffsets = BTreeMap<(i32, i32), i64>;

/// Waits up to `timeout` until both stacks have applied every record that either had applied at the time of the
/// call. Returns those target offsets, whether or not the stacks reached them.
pub async fn wait_for_common_progress(
    first_database: &Database,
    second_database: &Database,
    timeout: Duration,
) -> Result<NextOffsets> {
    let mut first_connection = first_database
        .connect_and_check_schema(ConnectionProfile::Admin, "annal check")
        .await
        .context("the first stack")?;
    let mut second_connection = second_database
        .connect_and_check_schema(ConnectionProfile::Admin, "annal check")
        .await
        .context("the second stack")?;
    let mut first_offsets = read_next_offsets(&mut first_connection).await?;
    let mut second_offsets = read_next_offsets(&mut second_connection).await?;
    let mut target_offsets = first_offsets.clone();
    for (partition_key, next_offset) in &second_offsets {
        let target_offset = target_offsets.entry(*partition_key).or_default();
        *target_offset = (*next_offset).max(*target_offset);
    }
    let started_at = Instant::now();
    while count_missing_offsets(&target_offsets, &first_offsets, &second_offsets) > 0
        && started_at.elapsed() < timeout
    {
        tokio::time::sleep(POLL_INTERVAL).await;
        first_offsets = read_next_offsets(&mut first_connection).await?;
        second_offsets = read_next_offsets(&mut second_connection).await?;
    }
    Ok(target_offsets)
}

/// Reads each partition's next offset from `progress`.
pub(crate) async fn read_next_offsets(connection: &mut Connection) -> Result<NextOffsets> {
    let mut next_offsets = NextOffsets::new();
    for row in connection.fetch_all("SELECT log_topic, log_partition, next_offset FROM progress").await? {
        let PositionRow { topic_key, partition, offset } = row.decode()?;
        next_offsets.insert((topic_key, partition), offset);
    }
    Ok(next_offsets)
}

/// Counts the offsets below `target_offsets` that `first_offsets` or `second_offsets` has not applied.
pub(crate) fn count_missing_offsets(
    target_offsets: &NextOffsets,
    first_offsets: &NextOffsets,
    second_offsets: &NextOffsets,
) -> u64 {
    let missing_counts = target_offsets.iter().map(|(partition_key, target_offset)| {
        let first_offset = first_offsets.get(partition_key).copied().unwrap_or(0);
        let second_offset = second_offsets.get(partition_key).copied().unwrap_or(0);
        (target_offset - first_offset.min(second_offset)).max(0) as u64
    });
    missing_counts.sum()
}

/// Counts the offsets that the stack has applied and that neither Kafka retains nor a tree covers. Accepted gaps
/// do not count, because the stack never had their records.
pub async fn count_unavailable_offsets(database: &Database, kafka_settings: &KafkaSettings) -> Result<u64> {
    let mut connection = database.connect_and_check_schema(ConnectionProfile::Admin, "annal check").await?;
    // The stack name is empty, because only the partitions are used.
    let partitions = read::get_command_status(&mut connection, "").await?.partitions;
    let cluster = ClusterClient::connect(kafka_settings, "annal-verify").await?;
    let mut unavailable_count = 0;
    for topic_partitions in partitions.chunk_by(|left, right| left.topic == right.topic) {
        let topic = &topic_partitions[0].topic;
        let watermarks = match cluster.find_topic(topic).await? {
            Some(metadata) => cluster.fetch_watermarks(topic, &metadata.available_partitions).await?,
            None => Default::default(),
        };
        for partition in topic_partitions {
            let retained_offsets = watermarks
                .get(&partition.partition)
                .map_or(0..0, |watermarks| watermarks.low..watermarks.high);
            let start_offset = partition.proof_start_offset.unwrap_or(i64::MAX);
            unavailable_count +=
                count_applied_offsets(partition, 0..retained_offsets.start.min(start_offset));
            unavailable_count += count_applied_offsets(partition, retained_offsets.end..start_offset);
        }
    }
    Ok(unavailable_count)
}

/// Counts the offsets in `range` that `partition` has applied, excluding its accepted gaps.
fn count_applied_offsets(partition: &PartitionStatus, range: Range<i64>) -> u64 {
    let end_offset = range.end.min(partition.next_offset);
    let count_overlap = |from_offset: i64, to_offset: i64| {
        (to_offset.min(end_offset) - from_offset.max(range.start)).max(0) as u64
    };
    let gap_sizes =
        partition.gaps.iter().map(|gap| count_overlap(gap.from_offset, gap.to_offset.unwrap_or(i64::MAX)));
    count_overlap(0, end_offset).saturating_sub(gap_sizes.sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn count_missing_offsets_uses_the_stack_that_is_further_behind() {
        let target_offsets = NextOffsets::from([((1, 0), 10), ((1, 1), 5), ((1, 2), 3)]);
        let first_offsets = NextOffsets::from([((1, 0), 12), ((1, 1), 5), ((1, 2), 4)]);
        let second_offsets = NextOffsets::from([((1, 0), 7), ((1, 2), 9)]);
        // 3 in partition 0, and all 5 in partition 1, which `second_offsets` lacks.
        assert_eq!(count_missing_offsets(&target_offsets, &first_offsets, &second_offsets), 8);
    }
}
