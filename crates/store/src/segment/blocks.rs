//! The entries of a segment, in small zstd blocks, so that a read of one entry decompresses little else. The blocks
//! share a compression dictionary of entries that were sampled from the same segment.
//!
//! | Field of an entry | Encoding |
//! |---|---|
//! | Topic key | 4 little-endian bytes |
//! | Partition | A varint |
//! | Redaction level, or 0; variant code of the blinding value, or 0 | The low and the high 4 bits of a byte |
//! | Offset; append time minus the time in the ID | One zigzag varint each |
//! | Packed entry | Its length as a varint, then its bytes |
//!
//! The blinding values of a block follow its zstd frame. They are random, so they would make its entropy coding worse.

use std::ops::Range;

use annal_shared::proof::Blinding;
use annal_shared::{Entry, EntryId, Time};

use super::Ordinal;
use super::encoding::{read_array, read_byte_string, read_varint, write_byte_string, write_varint};
use super::layout::{Layout, Section, SectionId};
use crate::rows::{EntryRow, decode_redaction, encode_redaction};

/// A block ends with the entry at which its uncompressed size reaches this.
const TARGET_BLOCK_BYTES: usize = 8 * 1024;
const COMPRESSION_LEVEL: i32 = 1;
pub(super) const MAX_DICTIONARY_BYTES: usize = 64 * 1024;
/// The dictionary has at most this fraction of the entries' bytes.
const DICTIONARY_SIZE_DIVISOR: usize = 128;
/// The dictionary takes at most this many bytes from one entry.
const MAX_SAMPLE_BYTES: usize = 2048;

/// The three sections that store the entries.
pub(super) struct EncodedBlocks {
    pub block_index: Vec<u8>,
    pub compression_dictionary: Vec<u8>,
    pub blocks: Vec<u8>,
}

pub(super) fn encode_blocks(rows: &[EntryRow]) -> EncodedBlocks {
    const INFALLIBLE: &str = "compression fails only if memory allocation does";
    let dictionary = sample_dictionary(rows);
    let mut compressor =
        zstd::bulk::Compressor::with_dictionary(COMPRESSION_LEVEL, &dictionary).expect(INFALLIBLE);
    // A block that is larger than the dictionary gains little from it, and compresses faster without it.
    let mut plain_compressor = zstd::bulk::Compressor::new(COMPRESSION_LEVEL).expect(INFALLIBLE);
    let mut block_index = Vec::new();
    let mut blocks = Vec::new();
    let mut block = Vec::new();
    let mut compressed_block = Vec::new();
    let mut first_ordinal = 0;
    for (ordinal, row) in rows.iter().enumerate() {
        encode_row(row, &mut block);
        if block.len() >= TARGET_BLOCK_BYTES || ordinal + 1 == rows.len() {
            compressed_block.clear();
            compressed_block.reserve(zstd::zstd_safe::compress_bound(block.len()));
            let compressor =
                if block.len() < MAX_DICTIONARY_BYTES { &mut compressor } else { &mut plain_compressor };
            compressor.compress_to_buffer(&block, &mut compressed_block).expect(INFALLIBLE);
            for blinding in rows[first_ordinal..=ordinal].iter().flat_map(|row| &row.blinding) {
                compressed_block.extend_from_slice(blinding.to_parts().1);
            }
            blocks.extend_from_slice(&compressed_block);
            block_index.extend(rows[first_ordinal].id.to_bytes());
            for length in [ordinal + 1 - first_ordinal, block.len(), compressed_block.len()] {
                write_varint(&mut block_index, length);
            }
            block.clear();
            first_ordinal = ordinal + 1;
        }
    }
    let compression_dictionary = zstd::bulk::compress(&dictionary, COMPRESSION_LEVEL).expect(INFALLIBLE);
    EncodedBlocks { block_index, compression_dictionary, blocks }
}

fn encode_row(row: &EntryRow, block: &mut Vec<u8>) {
    block.extend(row.topic_key.to_le_bytes());
    write_varint(block, row.partition.cast_unsigned());
    let blinding_code = row.blinding.map_or(0, |blinding| blinding.to_parts().0);
    block.push(blinding_code << 4 | row.redaction.map_or(0, encode_redaction) as u8);
    write_varint(block, row.offset);
    write_varint(block, row.received_at.millis().wrapping_sub(row.id.time().millis()));
    write_byte_string(block, &row.body);
}

/// Concatenates evenly spaced entries. The result is empty for a segment of one block.
fn sample_dictionary(rows: &[EntryRow]) -> Vec<u8> {
    let total_bytes: usize = rows.iter().map(|row| row.body.len()).sum();
    if total_bytes < 2 * TARGET_BLOCK_BYTES {
        return Vec::new();
    }
    let target_bytes = (total_bytes / DICTIONARY_SIZE_DIVISOR).min(MAX_DICTIONARY_BYTES);
    let sample_count = target_bytes.div_ceil((total_bytes / rows.len()).clamp(1, MAX_SAMPLE_BYTES));
    // The first byte prevents zstd from finding the magic number of a trained dictionary.
    let mut dictionary = vec![0];
    for row in rows.iter().step_by(rows.len().div_ceil(sample_count)) {
        let max_length = dictionary.len() + MAX_SAMPLE_BYTES;
        encode_row(row, &mut dictionary);
        dictionary.truncate(max_length);
    }
    dictionary
}

/// The location of one block.
pub(crate) struct BlockInfo {
    pub first_id: EntryId,
    pub ordinals: Range<Ordinal>,
    /// The range of the compressed block in the segment.
    pub byte_range: Range<u32>,
    pub uncompressed_bytes: u32,
}

/// The blocks of a segment, in ordinal order.
pub(crate) struct BlockIndex(pub Box<[BlockInfo]>);

impl BlockIndex {
    /// Returns the index of the block that contains `ordinal`, or the number of blocks if there is none.
    pub fn find_block(&self, ordinal: Ordinal) -> usize {
        self.0.partition_point(|block| block.ordinals.end <= ordinal)
    }

    /// Estimates the size of the entry at `ordinal` from its block. Only a block's last entry can be large.
    pub fn estimate_entry_bytes(&self, ordinal: Ordinal) -> usize {
        let Some(block) = self.0.get(self.find_block(ordinal)) else { return 0 };
        let block_bytes = block.uncompressed_bytes as usize;
        if block_bytes > 2 * TARGET_BLOCK_BYTES && ordinal + 1 == block.ordinals.end {
            return block_bytes;
        }
        block_bytes.min(2 * TARGET_BLOCK_BYTES) / block.ordinals.len().max(1)
    }

    /// Returns the subrange of `part_ordinals`, which must be those of one part, whose blocks can have an ID from
    /// `min_id` to `max_id`.
    pub fn narrow_ordinals(
        &self,
        part_ordinals: Range<Ordinal>,
        min_id: EntryId,
        max_id: EntryId,
    ) -> Range<Ordinal> {
        // The first ID of the part's first block may belong to another part, so only the later blocks are compared.
        let later_blocks = self.0.get(self.find_block(part_ordinals.start) + 1..).unwrap_or_default();
        let later_blocks =
            &later_blocks[..later_blocks.partition_point(|block| block.ordinals.start < part_ordinals.end)];
        let preceding_blocks =
            &later_blocks[..later_blocks.partition_point(|block| block.first_id <= min_id)];
        let following_blocks =
            &later_blocks[later_blocks.partition_point(|block| block.first_id <= max_id)..];
        let start_ordinal = preceding_blocks.last().map_or(part_ordinals.start, |block| block.ordinals.start);
        start_ordinal..following_blocks.first().map_or(part_ordinals.end, |block| block.ordinals.start)
    }
}

impl Section for BlockIndex {
    const ID: SectionId = SectionId::BlockIndex;

    fn decode(mut input: &[u8], layout: &Layout) -> Option<Self> {
        let mut blocks = Vec::new();
        let mut next_ordinal = 0;
        let mut next_offset = layout.get_range(SectionId::EntryBlocks).start;
        while !input.is_empty() {
            let first_id = EntryId::from_bytes(read_array(&mut input)?);
            let ordinals = next_ordinal..next_ordinal + read_varint::<u32>(&mut input)?;
            let uncompressed_bytes = read_varint(&mut input)?;
            let byte_range = next_offset..next_offset + read_varint::<u32>(&mut input)?;
            next_ordinal = ordinals.end;
            next_offset = byte_range.end;
            blocks.push(BlockInfo { first_id, ordinals, byte_range, uncompressed_bytes });
        }
        Some(Self(blocks.into()))
    }

    fn estimate_memory_bytes(&self) -> usize {
        size_of_val(&*self.0)
    }
}

/// The unread bytes of a decompressed block, and of its blinding values.
pub(crate) struct BlockReader<'a> {
    pub(super) row_input: &'a [u8],
    pub(super) blinding_input: &'a [u8],
}

impl<'a> BlockReader<'a> {
    pub fn get_unread_rows(&self) -> &[u8] {
        self.row_input
    }

    pub fn has_unread_bytes(&self) -> bool {
        !self.row_input.is_empty() || !self.blinding_input.is_empty()
    }

    /// Returns the next entry, or `None` if the block has ended or is corrupt.
    pub fn read_row(&mut self) -> Option<EntryRow<&'a [u8]>> {
        let input = &mut self.row_input;
        let topic_key = i32::from_le_bytes(read_array(input)?);
        let partition = read_varint::<u32>(input)?.cast_signed();
        let [packed_codes] = read_array(input)?;
        let redaction_code = i32::from(packed_codes & 0x0F);
        let blinding = match packed_codes >> 4 {
            0 => None,
            blinding_code => Some(Blinding::read_parts(blinding_code, &mut self.blinding_input)?),
        };
        let offset = read_varint(input)?;
        let delay_millis: i64 = read_varint(input)?;
        let body = read_byte_string(input)?;
        let id = Entry::read_packed_id(body)?;
        Some(EntryRow {
            id,
            topic_key,
            partition,
            offset,
            received_at: Time::from_millis(id.time().millis().wrapping_add(delay_millis)),
            redaction: (redaction_code != 0).then(|| decode_redaction(redaction_code)),
            blinding,
            body,
        })
    }
}
