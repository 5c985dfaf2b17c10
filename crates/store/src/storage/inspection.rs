//! Reads whole segments for `annal verify` and `annal compare`, and compares their indexes with rebuilt ones.

use std::ops::Range;

use bytes::Bytes;

use super::load::visit_stored_rows;
use super::{ByteRange, CachePolicy, load_layouts, read_ranges};
use crate::rows::EntryRow;
use crate::segment::block_decoder::CompressionDictionary;
use crate::segment::blocks::BlockIndex;
use crate::segment::layout::{Layout, Section, SectionId};
use crate::segment::pages::{PAGE_BYTES, PAYLOAD_BYTES, verify_page};
use crate::segment::{NewSegment, Ordinal, SegmentKey};
use crate::{Connection, Result};

/// The sections that are derived from the entries alone, with their names in messages.
const INDEX_SECTIONS: [(SectionId, &str); 6] = [
    (SectionId::IdFilter, "ID filter"),
    (SectionId::ValueFilter, "value filter"),
    (SectionId::TimeColumn, "time column"),
    (SectionId::OffsetColumn, "offset column"),
    (SectionId::TermBlocks, "search index"),
    (SectionId::TermIndex, "search index"),
];

/// All bytes of one segment, from pages whose checksums are correct.
pub struct SegmentContent {
    layout: Layout,
    segment_bytes: Bytes,
}

impl SegmentContent {
    /// Reads every page of the segment `segment_key`, from the database or the object store.
    pub async fn read(connection: &mut Connection, segment_key: SegmentKey) -> Result<Self> {
        let layout = load_layouts(connection, &[segment_key]).await?[&segment_key];
        let range = ByteRange { segment_key, offsets: 0..layout.get_range(SectionId::TermBlocks).end };
        let segment_bytes = read_ranges(connection, &[range], CachePolicy::Skip).await?.remove(0);
        Ok(Self { layout, segment_bytes })
    }

    /// Returns `None` if `segment.pages` is malformed.
    pub fn from_new_segment(segment: &NewSegment) -> Option<Self> {
        Self::from_pages(segment.key, &segment.pages)
    }

    /// Returns `None` if `pages`, the concatenated pages of `segment_key`, is malformed.
    pub fn from_pages(segment_key: SegmentKey, pages: &[u8]) -> Option<Self> {
        let mut segment_bytes = Vec::with_capacity(pages.len());
        for (page, page_index) in pages.chunks(PAGE_BYTES).zip(0..) {
            segment_bytes.extend_from_slice(verify_page(segment_key, page_index, page)?);
        }
        Some(Self { layout: Layout::decode(&segment_bytes)?, segment_bytes: segment_bytes.into() })
    }

    pub fn count_pages(&self) -> usize {
        self.segment_bytes.len().div_ceil(PAYLOAD_BYTES)
    }

    fn get_bytes(&self, offsets: Range<u32>) -> Option<&[u8]> {
        self.segment_bytes.get(offsets.start as usize..offsets.end as usize)
    }

    fn decode_section<S: Section>(&self) -> Option<S> {
        S::decode(self.get_bytes(self.layout.get_range(S::ID))?, &self.layout)
    }

    /// Returns the stored rows in ordinal order, or `None` if a block is malformed or contradicts the block index.
    pub fn decode_rows(&self) -> Option<Vec<EntryRow>> {
        let block_index: BlockIndex = self.decode_section()?;
        let mut decoder = self.decode_section::<CompressionDictionary>()?.create_decoder();
        let mut rows = Vec::new();
        for block_info in &block_index.0 {
            let compressed_block = self.get_bytes(block_info.byte_range.clone())?;
            let mut block_reader = decoder.decompress_block(block_info, compressed_block)?;
            for _ in block_info.ordinals.clone() {
                rows.push(block_reader.read_row()?.to_owned_row());
            }
            if block_reader.has_unread_bytes()
                || rows.get(block_info.ordinals.start as usize)?.id != block_info.first_id
            {
                return None;
            }
        }
        Some(rows)
    }

    /// Returns the name of the first index or column that differs in `other_content`.
    pub fn find_index_difference(&self, other_content: &Self) -> Option<&'static str> {
        let is_section_equal = |section_id| {
            let section_bytes = self.get_bytes(self.layout.get_range(section_id))?;
            let other_bytes = other_content.get_bytes(other_content.layout.get_range(section_id))?;
            // Another version of zstd may compress a column differently.
            Some(
                section_bytes == other_bytes
                    || zstd::decode_all(section_bytes).ok()? == zstd::decode_all(other_bytes).ok()?,
            )
        };
        let differing_section =
            INDEX_SECTIONS.into_iter().find(|(section_id, _)| is_section_equal(*section_id) != Some(true));
        differing_section.map(|(_, section_name)| section_name)
    }
}

/// Returns the stored row, without patches, at each of the distinct `addresses`.
pub async fn load_stored_rows(
    connection: &mut Connection,
    addresses: &[(SegmentKey, Ordinal)],
) -> Result<Vec<((SegmentKey, Ordinal), EntryRow)>> {
    let mut rows = Vec::with_capacity(addresses.len());
    let visit_row = |index: usize, row: EntryRow<&[u8]>| rows.push((addresses[index], row.to_owned_row()));
    visit_stored_rows(connection, addresses, CachePolicy::Insert, visit_row).await?;
    Ok(rows)
}
