//! Reads the table `erasures` one page at a time.

use annal_shared::{Erasure, Position, Time, ValidationError};

use crate::rows::{ErasureRow, PartitionKeyRow};
use crate::{Connection, Result, Sql};

/// The maximum number of erasures in a page. It bounds memory use, because an erasure's notice is at most
/// about 40 KiB.
const MAX_PAGE_ROWS: usize = 128;

/// A topic's key, and a partition.
pub type TopicPartition = (i32, i32);

/// A row of `erasures`.
pub struct StoredErasure {
    pub position: Position,
    pub received_at: Time,
    /// An error if this version cannot parse the stored record.
    pub erasure: std::result::Result<Erasure, ValidationError>,
}

/// Reads the stored erasures of one partition in offset order.
pub struct ErasureReader {
    topic_partition: TopicPartition,
    next_offset: i64,
}

impl ErasureReader {
    pub fn new(topic_partition: TopicPartition) -> Self {
        Self { topic_partition, next_offset: 0 }
    }

    /// Returns `None` at the end of the partition. A later call returns the erasures that were stored in the
    /// meantime.
    pub async fn read_page(&mut self, connection: &mut Connection) -> Result<Option<Vec<StoredErasure>>> {
        let (topic_key, partition) = self.topic_partition;
        let sql = Sql::new(format!(
            "SELECT log_topic, log_partition, log_offset, received_at, body FROM erasures \
             WHERE log_topic = $1 AND log_partition = $2 AND log_offset >= $3 ORDER BY log_offset LIMIT {MAX_PAGE_ROWS}"
        ));
        let mut page = Vec::new();
        for row in connection.fetch_all(sql.bind(topic_key).bind(partition).bind(self.next_offset)).await? {
            let ErasureRow { position, received_at, body } = row.decode()?;
            let position = connection.decode_position(position).await?;
            page.push(StoredErasure {
                position,
                received_at,
                erasure: Erasure::from_record(body, received_at),
            });
        }
        let Some(last_erasure) = page.last() else { return Ok(None) };
        self.next_offset = last_erasure.position.offset + 1;
        Ok(Some(page))
    }
}

/// Lists the erasure partitions in the order in which the stack followed them, because after `annal switch-log` the
/// new topic repeats the erasures.
pub async fn list_erasure_partitions(connection: &mut Connection) -> Result<Vec<TopicPartition>> {
    let sql = "SELECT log_topic, log_partition FROM progress p JOIN topics ON key = log_topic WHERE role = 'erasures' \
        ORDER BY is_current, (SELECT received_at FROM erasures e \
            WHERE e.log_topic = p.log_topic AND e.log_partition = p.log_partition ORDER BY log_offset LIMIT 1)";
    let rows = connection.fetch_all(sql).await?;
    rows.iter()
        .map(|row| row.decode().map(|PartitionKeyRow { topic_key, partition }| (topic_key, partition)))
        .collect()
}
