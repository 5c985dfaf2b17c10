//! A segment's header: a magic number, and the end offset of each section as 4 little-endian bytes.

use std::ops::Range;

use strum::EnumCount;

use super::encoding::read_array;

/// The first bytes of a segment. The digit is the format's version.
const MAGIC_NUMBER: [u8; 4] = *b"ANS2";
pub(crate) const HEADER_BYTES: u32 = (MAGIC_NUMBER.len() + 4 * SectionId::COUNT) as u32;

/// The sections of a segment, in stored order. Those up to `TermIndex` are resident: they stay in the database when
/// the segment moves to the object store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumCount)]
pub(crate) enum SectionId {
    /// A Bloom filter of the entries' IDs.
    IdFilter,
    /// A Bloom filter of the filter fields' values.
    ValueFilter,
    BlockIndex,
    TermIndex,
    /// The time in each entry's ID.
    TimeColumn,
    /// Each entry's offset in its partition.
    OffsetColumn,
    CompressionDictionary,
    EntryBlocks,
    TermBlocks,
}

/// The content of one section, which is decoded as a whole and then cached.
pub(crate) trait Section: Sized + Send + Sync + 'static {
    const ID: SectionId;

    /// Returns `None` if `section_bytes` is malformed.
    fn decode(section_bytes: &[u8], layout: &Layout) -> Option<Self>;

    fn estimate_memory_bytes(&self) -> usize;
}

/// A decoded header.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    section_ends: [u32; SectionId::COUNT],
}

impl Layout {
    /// Returns the header, followed by `sections`, which must be in the order of [`SectionId`].
    pub(super) fn encode_segment(sections: [&[u8]; SectionId::COUNT]) -> Vec<u8> {
        let mut header = MAGIC_NUMBER.to_vec();
        let mut end_offset = HEADER_BYTES;
        for section in sections {
            end_offset += section.len() as u32;
            header.extend(end_offset.to_le_bytes());
        }
        [&[&header[..]], &sections[..]].concat().concat()
    }

    pub fn decode(mut header: &[u8]) -> Option<Self> {
        if read_array(&mut header)? != MAGIC_NUMBER {
            return None;
        }
        let mut section_ends = [0; SectionId::COUNT];
        for end_offset in &mut section_ends {
            *end_offset = u32::from_le_bytes(read_array(&mut header)?);
        }
        (section_ends[0] >= HEADER_BYTES && section_ends.is_sorted()).then_some(Self { section_ends })
    }

    pub fn get_range(&self, section_id: SectionId) -> Range<u32> {
        let section_index = section_id as usize;
        let start_offset =
            section_index.checked_sub(1).map_or(HEADER_BYTES, |index| self.section_ends[index]);
        start_offset..self.section_ends[section_index]
    }

    /// Returns the number of leading pages that contain the header and the resident sections.
    pub fn count_resident_pages(&self) -> u32 {
        self.get_range(SectionId::TermIndex).end.div_ceil(super::pages::PAYLOAD_BYTES as u32)
    }
}
