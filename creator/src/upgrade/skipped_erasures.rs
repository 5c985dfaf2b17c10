//! Recovers the erasure records that a creator of schema version 1 stored as rejects, because it did not know their
//! format (G15).
//!
//! Their order relative to the applied erasures matters, and a later floor or purge may have removed a reject's bytes.
//! The stack therefore reads the erasure topic again from the first such record, and serves nothing until it has.

use std::collections::{BTreeMap, BTreeSet};

use annal_shared::Erasure;
use annal_shared::retention::RetentionState;
use annal_store::retention::{ErasureReader, TopicPartition};
use annal_store::rows::ErasureRow;
use annal_store::{Connection, Result, Sql, define_row};

/// The condition that selects the rows of one partition.
const PARTITION_CONDITION: &str = "log_topic = $1 AND log_partition = $2";

/// What a creator of schema version 1 did with the records of version 2.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SkippedErasures {
    /// The valid records that it stored as rejects.
    pub skipped_count: u64,
    /// The erasures of version 1 that it applied, although a skipped hold or rule forbids them.
    pub unsafe_count: u64,
}

define_row! {
    /// A current erasure partition, and the offsets of it that the stack has applied and Kafka retains.
    struct PartitionRow {
        topic_key: i32,
        partition: i32,
        start_offset: i64,
        next_offset: i64,
    }
}

/// Rewinds each current erasure partition to its first record that is neither a stored erasure nor a reject that is
/// still invalid. The open transaction must hold `LockMode::Exclusive`, and the notices must not be derived yet.
pub async fn rewind_to_skipped_erasures(connection: &mut Connection) -> Result<SkippedErasures> {
    let mut summary = SkippedErasures::default();
    // The records of `annal dev` are written and applied by one program.
    if !connection.has_partitions_table() {
        return Ok(summary);
    }
    // Only a stack of version 2 has trees.
    let select_partitions = "SELECT log_topic, log_partition, greatest(low_offset, (SELECT max(to_offset) FROM gaps g \
            WHERE (g.log_topic, g.log_partition) = (p.log_topic, p.log_partition))), next_offset \
        FROM progress p JOIN partitions USING (log_topic, log_partition) JOIN topics ON key = log_topic \
        WHERE role = 'erasures' AND is_current AND NOT EXISTS (SELECT FROM trees t WHERE t.log_topic = p.log_topic)";
    for row in connection.fetch_all(select_partitions).await? {
        let PartitionRow { topic_key, partition, start_offset, next_offset } = row.decode()?;
        let topic_partition = (topic_key, partition);
        let known_offsets = scan_partition(connection, topic_partition, &mut summary).await?;
        if let Some(offset) = (start_offset..next_offset).find(|offset| !known_offsets.contains(offset)) {
            rewind_partition(connection, topic_partition, offset).await?;
        }
    }
    Ok(summary)
}

/// Returns the offsets of the stored erasures and of the rejects that are still invalid, and adds to `summary`.
async fn scan_partition(
    connection: &mut Connection,
    topic_partition: TopicPartition,
    summary: &mut SkippedErasures,
) -> Result<BTreeSet<i64>> {
    let (topic_key, partition) = topic_partition;
    let mut known_offsets = BTreeSet::new();
    let mut skipped_erasures = BTreeMap::new();
    let select_rejects = Sql::new(format!(
        "SELECT log_topic, log_partition, log_offset, received_at, body FROM unserved \
         WHERE {PARTITION_CONDITION} AND body IS NOT NULL AND reason NOT IN ('duplicate', 'id_conflict')"
    ));
    let scan = connection.for_each_row(select_rejects.bind(topic_key).bind(partition), |row| {
        let ErasureRow { position, received_at, body } = row.decode()?;
        let (_, _, offset) = position.to_key();
        match Erasure::from_record(body, received_at) {
            Ok(erasure) => drop(skipped_erasures.insert(offset, (erasure, received_at))),
            Err(_) => drop(known_offsets.insert(offset)),
        }
        Ok(())
    });
    scan.await?;
    let skipped_count = skipped_erasures.len() as u64;

    let mut state = RetentionState::default();
    let mut skipped_erasures = skipped_erasures.into_iter().peekable();
    let mut reader = ErasureReader::new(topic_partition);
    while let Some(page) = reader.read_page(connection).await? {
        for stored_erasure in page {
            let offset = stored_erasure.position.offset;
            known_offsets.insert(offset);
            while let Some((_, (erasure, received_at))) =
                skipped_erasures.next_if(|(skipped_offset, _)| *skipped_offset < offset)
            {
                state.apply_erasure(&erasure, received_at);
            }
            if let Ok(erasure) = stored_erasure.erasure {
                state.apply_erasure(&erasure, stored_erasure.received_at);
            }
        }
    }
    if skipped_count > 0 {
        summary.skipped_count += skipped_count;
        summary.unsafe_count += state.count_unsafe_version_1_erasures();
    }
    Ok(known_offsets)
}

/// Deletes the partition's records from `offset` onwards, and ends the epoch. What they have erased remains erased.
async fn rewind_partition(
    connection: &mut Connection,
    (topic_key, partition): TopicPartition,
    offset: i64,
) -> Result<()> {
    for statement in [
        format!("DELETE FROM erasures WHERE {PARTITION_CONDITION} AND log_offset >= $3"),
        format!("DELETE FROM unserved WHERE {PARTITION_CONDITION} AND log_offset >= $3"),
        format!(
            "UPDATE progress SET next_offset = $3, last_offset = NULL, last_record_hash = NULL WHERE {PARTITION_CONDITION}"
        ),
    ] {
        connection.execute(Sql::new(statement).bind(topic_key).bind(partition).bind(offset)).await?;
    }
    connection.execute("DELETE FROM epoch_marker").await.map(drop)
}
