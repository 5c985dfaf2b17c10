//! The CPU-bound step of a scan: decompresses blocks, and parses only the entries that the prefilter accepts.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use annal_shared::values::RecordMatch;
use annal_shared::{Entry, EntryId};
use bytes::Bytes;

use super::ValueScanner;
use crate::rows::{EntryRow, PositionRow};
use crate::segment::Ordinal;
use crate::segment::block_decoder::{BlockDecoder, CompressionDictionary};
use crate::segment::blocks::BlockIndex;
use crate::storage::{ByteRange, Part};
use crate::{Result, StoreError};

/// A segment, and those of its parts that the scan covers.
pub(super) struct ScannedSegment {
    /// Not empty, and in ordinal order.
    pub parts: Vec<Arc<Part>>,
    pub block_index: Arc<BlockIndex>,
    pub dictionary: Arc<CompressionDictionary>,
}

/// Consecutive blocks of one segment.
pub(super) struct BlockRun {
    pub segment: Arc<ScannedSegment>,
    /// Not empty.
    pub block_indexes: Range<usize>,
}

/// An entry or a notice that contains a value.
pub(super) struct MatchedEntry {
    pub part: Arc<Part>,
    pub id: EntryId,
    pub position: PositionRow,
    pub record_match: RecordMatch,
}

/// Returns the matching entries in `id_range`. Each of `fetched_runs` has the bytes of [`BlockRun::get_byte_range`].
pub(super) fn scan_runs(
    fetched_runs: &[(BlockRun, Bytes)],
    scanner: &ValueScanner,
    id_range: &RangeInclusive<EntryId>,
) -> Result<Vec<MatchedEntry>> {
    let mut matches = Vec::new();
    for segment_runs in
        fetched_runs.chunk_by(|(run, _), (next_run, _)| Arc::ptr_eq(&run.segment, &next_run.segment))
    {
        let mut decoder = segment_runs[0].0.segment.dictionary.create_decoder();
        for (run, run_bytes) in segment_runs {
            run.scan_blocks(run_bytes, &mut decoder, scanner, id_range, &mut matches)?;
        }
    }
    Ok(matches)
}

impl BlockRun {
    pub fn get_byte_range(&self) -> ByteRange {
        let blocks = &self.segment.block_index.0;
        let offsets = blocks[self.block_indexes.start].byte_range.start
            ..blocks[self.block_indexes.end - 1].byte_range.end;
        ByteRange { segment_key: self.segment.parts[0].segment_key, offsets }
    }

    /// Appends the matching entries in `id_range` to `matches`.
    fn scan_blocks(
        &self,
        run_bytes: &[u8],
        decoder: &mut BlockDecoder,
        scanner: &ValueScanner,
        id_range: &RangeInclusive<EntryId>,
        matches: &mut Vec<MatchedEntry>,
    ) -> Result<()> {
        let ByteRange { segment_key, offsets } = self.get_byte_range();
        let create_error = || StoreError::from_segment(segment_key);
        let mut lowercase_buffer = Vec::new();
        for block_info in &self.segment.block_index.0[self.block_indexes.clone()] {
            let Range { start, end } = block_info.byte_range;
            let compressed_block =
                &run_bytes[(start - offsets.start) as usize..(end - offsets.start) as usize];
            let mut block_reader =
                decoder.decompress_block(block_info, compressed_block).ok_or_else(create_error)?;
            if !scanner.prefilter.may_match(block_reader.get_unread_rows(), &mut lowercase_buffer) {
                continue;
            }
            for ordinal in block_info.ordinals.clone() {
                let row = block_reader.read_row().ok_or_else(create_error)?;
                if id_range.contains(&row.id)
                    && let Some(part) = self.segment.find_part(ordinal)
                    && row.id.time() >= part.deletion_floor
                    && scanner.prefilter.may_match(row.body, &mut lowercase_buffer)
                    && let Some(patched_row) = part.patches.apply_to_row(row.to_owned_row())
                {
                    matches.extend(scanner.match_row(part, &patched_row)?);
                }
            }
        }
        Ok(())
    }
}

impl ScannedSegment {
    fn find_part(&self, ordinal: Ordinal) -> Option<&Arc<Part>> {
        let part_index = self.parts.partition_point(|part| part.ordinals.end <= ordinal);
        self.parts.get(part_index).filter(|part| part.ordinals.contains(&ordinal))
    }
}

impl ValueScanner {
    /// Returns the match of `row`, which belongs to `part`, or `None` if it contains no value.
    fn match_row(&self, part: &Arc<Part>, row: &EntryRow) -> Result<Option<MatchedEntry>> {
        let mut entry =
            Entry::from_packed_bytes(&row.body).ok_or_else(|| StoreError::from_segment(part.segment_key))?;
        if row.id.is_notice() {
            // Only the reason and the actor's ID are a person's text. The other fields have IDs and offsets.
            let actor_id = entry.actor.map(|actor| actor.id).unwrap_or_default();
            entry = Entry::new(row.id, "", "")
                .summary(entry.summary.unwrap_or_default())
                .correlation_id(actor_id);
        }
        let record_match = self.matcher.match_entry(&entry, self.pseudonym_seed);
        let position = PositionRow { topic_key: row.topic_key, partition: row.partition, offset: row.offset };
        let is_match = !record_match.edits.is_empty();
        Ok(is_match.then(|| MatchedEntry { part: part.clone(), id: row.id, position, record_match }))
    }
}
