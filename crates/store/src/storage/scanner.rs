//! Reads all rows of one segment in ordinal order, in bounded memory and without filling the cache with its blocks.

use std::collections::VecDeque;

use super::load::visit_stored_rows;
use super::{CachePolicy, Part, load_sections};
use crate::rows::EntryRow;
use crate::segment::Ordinal;
use crate::segment::blocks::BlockIndex;
use crate::{Connection, Result, StoreError};

/// Returns stored rows: the caller applies each part's `patches` and `floor`.
pub struct SegmentScanner {
    /// The parts that have unread rows. The first has the row at the front of `buffered_rows`.
    parts: VecDeque<Part>,
    buffered_rows: VecDeque<EntryRow>,
    /// The ordinal of the next row that is returned.
    next_ordinal: Ordinal,
    buffer_bytes: usize,
}

impl SegmentScanner {
    /// `parts` must belong to one segment and be in ordinal order. Each read buffers about `buffer_bytes` of rows.
    pub fn new(parts: Vec<Part>, buffer_bytes: usize) -> Self {
        Self { parts: parts.into(), buffered_rows: VecDeque::new(), next_ordinal: 0, buffer_bytes }
    }

    /// Returns the next row with its part, or `None` after the last row.
    pub async fn read_next_row(&mut self, connection: &mut Connection) -> Result<Option<(&Part, EntryRow)>> {
        self.parts.pop_front_if(|part| part.ordinals.end <= self.next_ordinal);
        let Some(part) = self.parts.front() else { return Ok(None) };
        self.next_ordinal = self.next_ordinal.max(part.ordinals.start) + 1;
        if self.buffered_rows.is_empty() {
            self.fill_buffer(connection, self.next_ordinal - 1).await?;
        }
        let part = &self.parts[0];
        let row = self.buffered_rows.pop_front().ok_or_else(|| StoreError::from_segment(part.segment_key))?;
        Ok(Some((part, row)))
    }

    /// Buffers the rows of `parts` in the blocks from that of `start_ordinal` onwards.
    async fn fill_buffer(&mut self, connection: &mut Connection, start_ordinal: Ordinal) -> Result<()> {
        let segment_key = self.parts[0].segment_key;
        let block_indexes = load_sections::<BlockIndex>(connection, &[segment_key]).await?;
        let block_index = &block_indexes[&segment_key];
        let mut end_ordinal = start_ordinal;
        let mut total_bytes = 0;
        for block in &block_index.0[block_index.find_block(start_ordinal)..] {
            end_ordinal = block.ordinals.end;
            total_bytes += block.uncompressed_bytes as usize;
            if total_bytes >= self.buffer_bytes {
                break;
            }
        }
        let mut addresses = Vec::new();
        for part in self.parts.iter().take_while(|part| part.ordinals.start < end_ordinal) {
            let ordinals = part.ordinals.start.max(start_ordinal)..part.ordinals.end.min(end_ordinal);
            addresses.extend(ordinals.map(|ordinal| (segment_key, ordinal)));
        }
        // Sorted addresses are visited in order.
        let visit_row = |_, row: EntryRow<&[u8]>| self.buffered_rows.push_back(row.to_owned_row());
        visit_stored_rows(connection, &addresses, CachePolicy::Skip, visit_row).await
    }
}
