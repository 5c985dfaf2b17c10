//! Decompresses a whole segment, so that a byte search can show whether it contains some text.

use super::SegmentKey;
use super::block_decoder::CompressionDictionary;
use super::blocks::BlockIndex;
use super::dictionary::decode_term_range;
use super::layout::{Layout, Section, SectionId};
use super::pages::{PAGE_BYTES, verify_page};
use super::terms::PREFIX_UPPER_BOUND;

/// Returns the uncompressed compression dictionary, entries and terms of the segment whose concatenated pages are
/// `pages`. Returns `None` if a page is damaged or missing.
pub fn decompress_segment(segment_key: SegmentKey, pages: &[u8]) -> Option<Vec<u8>> {
    let mut segment_bytes = Vec::new();
    for (page, page_index) in pages.chunks(PAGE_BYTES).zip(0..) {
        segment_bytes.extend_from_slice(verify_page(segment_key, page_index, page)?);
    }
    let layout = Layout::decode(&segment_bytes)?;
    let get_bytes = |range: std::ops::Range<u32>| segment_bytes.get(range.start as usize..range.end as usize);
    let dictionary_bytes = get_bytes(layout.get_range(SectionId::CompressionDictionary))?;
    let mut content = zstd::decode_all(dictionary_bytes).ok()?;

    let dictionary = CompressionDictionary::decode(dictionary_bytes, &layout)?;
    let block_index = BlockIndex::decode(get_bytes(layout.get_range(SectionId::BlockIndex))?, &layout)?;
    let mut decoder = dictionary.create_decoder();
    for block_info in &block_index.0 {
        let compressed_block = get_bytes(block_info.byte_range.clone())?;
        let block_reader = decoder.decompress_block(block_info, compressed_block)?;
        content.extend_from_slice(block_reader.blinding_input);
        content.extend_from_slice(block_reader.get_unread_rows());
    }

    let term_blocks = get_bytes(layout.get_range(SectionId::TermBlocks))?;
    decode_term_range(term_blocks, &[], &[PREFIX_UPPER_BOUND], |term, _| {
        content.extend_from_slice(term);
        content.push(b'\n');
    })?;
    Some(content)
}
