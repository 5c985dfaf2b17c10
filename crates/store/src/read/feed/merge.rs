//! Merges the entries of several partitions into one sequence. Each partition's offset order is preserved, and
//! partitions are interleaved by `received_at`.

use std::collections::VecDeque;

use super::cursor::{FeedCursor, PartitionKey};
use super::partition_reader::{LocatedOffset, PartitionReader};
use crate::read::{MAX_PAGE_BYTES, StackState};
use crate::rows::{EntryRow, PartitionKeyRow};
use crate::storage::load_rows;
use crate::{Connection, Result, Sql};

/// The minimum size of the rows that one load may add to a partition's buffer.
const MIN_LOAD_BYTES: usize = 256 * 1024;

/// A record of the feed. `row` is `None` if the entry is displaced, or below its floor.
pub(super) struct FeedRecord {
    pub partition_key: PartitionKey,
    pub offset: i64,
    pub row: Option<EntryRow>,
}

/// One partition's reader, and the records that it has read ahead.
struct PartitionBuffer {
    partition_key: PartitionKey,
    reader: PartitionReader,
    unloaded_locations: VecDeque<LocatedOffset>,
    records: VecDeque<FeedRecord>,
}

/// A k-way merge over the partitions that have unread records.
pub(super) struct PartitionMerger(Vec<PartitionBuffer>);

impl PartitionMerger {
    /// Prepares to read the feed of `account_name` from `cursor` to the applied offsets of `state`.
    pub fn new(account_name: &str, cursor: &FeedCursor, state: &StackState) -> Self {
        let ranges = cursor.get_ranges_to(&FeedCursor::from_applied_offsets(state));
        let buffers = ranges.into_iter().map(|(partition_key, start_offset, end_offset)| PartitionBuffer {
            partition_key,
            reader: PartitionReader::new(account_name, partition_key, start_offset..end_offset),
            unloaded_locations: VecDeque::new(),
            records: VecDeque::new(),
        });
        Self(buffers.collect())
    }

    /// Omits the partitions in which `account_name` and `*` have no entry. An account usually has entries in only one,
    /// so this statement saves one for each other partition.
    pub async fn retain_partitions_of_account(
        &mut self,
        connection: &mut Connection,
        account_name: &str,
    ) -> Result<()> {
        if self.0.len() < 2 {
            return Ok(());
        }
        let statement = "SELECT DISTINCT log_topic, log_partition FROM segment_parts \
            WHERE account IN (0, (SELECT key FROM accounts WHERE name = $1))";
        let mut partition_keys = Vec::new();
        for row in connection.fetch_all(Sql::new(statement).bind(account_name.as_bytes())).await? {
            let PartitionKeyRow { topic_key, partition } = row.decode()?;
            partition_keys.push((topic_key, partition));
        }
        self.0.retain(|buffer| partition_keys.contains(&buffer.partition_key));
        Ok(())
    }

    /// Returns the next record, or `None` if every partition is exhausted. A partition whose buffer is empty reads
    /// `read_ahead_count` records.
    pub async fn read_record(
        &mut self,
        connection: &mut Connection,
        read_ahead_count: usize,
    ) -> Result<Option<FeedRecord>> {
        let max_bytes = (MAX_PAGE_BYTES / self.0.len().max(1)).max(MIN_LOAD_BYTES);
        for buffer in self.0.iter_mut().filter(|buffer| buffer.records.is_empty()) {
            buffer.fill_buffer(connection, read_ahead_count, max_bytes).await?;
        }
        self.0.retain(|buffer| !buffer.records.is_empty());
        // Within one millisecond, an entry more likely preceded its erasure notice than followed it.
        let get_sort_key = |buffer: &&mut PartitionBuffer| {
            buffer.records[0].row.as_ref().map(|row| (row.received_at, row.id.is_notice()))
        };
        Ok(self.0.iter_mut().min_by_key(get_sort_key).and_then(|buffer| buffer.records.pop_front()))
    }
}

impl PartitionBuffer {
    /// Adds at least one record to `records`, unless the partition is exhausted.
    async fn fill_buffer(
        &mut self,
        connection: &mut Connection,
        max_count: usize,
        max_bytes: usize,
    ) -> Result<()> {
        while self.unloaded_locations.is_empty() && !self.reader.is_exhausted() {
            self.unloaded_locations = self.reader.read_locations(connection, max_count).await?.into();
        }
        let locations: Vec<_> = self.unloaded_locations.iter().map(LocatedOffset::get_location).collect();
        let rows = load_rows(connection, &locations, max_bytes).await?;
        for (LocatedOffset { offset, .. }, row) in self.unloaded_locations.drain(..rows.len()).zip(rows) {
            self.records.push_back(FeedRecord { partition_key: self.partition_key, offset, row });
        }
        Ok(())
    }
}
