//! A segment's term dictionary: blocks of sorted terms, each with its postings (the ordinals of its entries), and an
//! index of each block's first term.
//!
//! A rare word or request ID is stored abbreviated, to a prefix that no other term has, because random identifiers would otherwise
//! be most of the dictionary. Its entries must then be loaded to confirm a match.
//!
//! | Field of a term | Encoding |
//! |---|---|
//! | Length of the prefix that it shares with the previous term of the block | 1 byte |
//! | Length of the suffix, times 4, plus `ABBREVIATED_FLAG` and `LATER_ORDINALS_FLAG` | A varint |
//! | Suffix | Its bytes |
//! | First ordinal | A varint |
//! | If it has later ordinals: the length of their encoding, times 32, plus their codec | A varint |
//! | Later ordinals | See `postings.rs` |

use std::ops::Range;

use super::Ordinal;
use super::encoding::{read_byte_string, read_varint, write_byte_string, write_varint};
use super::layout::{Layout, Section, SectionId};
use super::postings::{CODEC_BITS, Postings, PostingsCodec, encode_postings};
use super::terms::may_abbreviate;

/// A term that would extend a block beyond this size starts a new block.
const TARGET_BLOCK_BYTES: usize = 1024;
/// A term with more postings is stored whole, so that counting its entries loads none.
const MAX_ABBREVIATED_POSTINGS: usize = 8;
/// An abbreviation has this many bytes after the longest prefix that it shares with another term. An absent
/// hexadecimal identifier then matches an abbreviation in about 1 of 100 segments.
const DISTINGUISHING_BYTES: usize = 3;
const ABBREVIATED_FLAG: usize = 1;
const LATER_ORDINALS_FLAG: usize = 2;

fn get_common_prefix_length(left_term: &[u8], right_term: &[u8]) -> usize {
    left_term.iter().zip(right_term).take_while(|(left_byte, right_byte)| left_byte == right_byte).count()
}

/// Encodes the sections `TermIndex` and `TermBlocks`.
#[derive(Default)]
pub(super) struct DictionaryWriter {
    /// Each block's first term, and its offset in `blocks`.
    pub term_index: Vec<u8>,
    pub blocks: Vec<u8>,
    block_start: usize,
    previous_term: Vec<u8>,
    encoded_postings: Vec<u8>,
}

impl DictionaryWriter {
    /// Appends `term`, which sorts between the previous one and `next_term`. `ordinals` must be sorted and not empty.
    pub fn add_term(&mut self, term: &[u8], next_term: &[u8], ordinals: &[Ordinal]) {
        let mut prefix_length = get_common_prefix_length(&self.previous_term, term);
        let abbreviated_length =
            prefix_length.max(get_common_prefix_length(term, next_term)) + DISTINGUISHING_BYTES;
        let is_abbreviated = ordinals.len() <= MAX_ABBREVIATED_POSTINGS
            && may_abbreviate(term)
            && abbreviated_length + 1 < term.len();
        let term = if is_abbreviated { &term[..abbreviated_length] } else { term };
        self.encoded_postings.clear();
        let codec = (ordinals.len() > 1).then(|| encode_postings(ordinals, &mut self.encoded_postings));
        let block_bytes = self.blocks.len() - self.block_start + self.encoded_postings.len();
        if self.blocks.is_empty() || block_bytes > TARGET_BLOCK_BYTES {
            self.block_start = self.blocks.len();
            prefix_length = 0;
            write_byte_string(&mut self.term_index, term);
            write_varint(&mut self.term_index, self.block_start);
        }
        let (prefix, suffix) = term.split_at(prefix_length.min(u8::MAX.into()));
        let flags = usize::from(is_abbreviated) * ABBREVIATED_FLAG
            + usize::from(codec.is_some()) * LATER_ORDINALS_FLAG;
        self.blocks.push(prefix.len() as u8);
        write_varint(&mut self.blocks, suffix.len() * 4 + flags);
        self.blocks.extend_from_slice(suffix);
        write_varint(&mut self.blocks, ordinals[0]);
        if let Some(PostingsCodec(codec)) = codec {
            write_varint(&mut self.blocks, self.encoded_postings.len() << CODEC_BITS | codec as usize);
            self.blocks.extend_from_slice(&self.encoded_postings);
        }
        term.clone_into(&mut self.previous_term);
    }
}

/// The first term and the offset of each block of a dictionary.
pub(crate) struct TermIndex {
    term_bytes: Vec<u8>,
    /// The range of each block's first term in `term_bytes`.
    first_terms: Vec<Range<u32>>,
    /// The offset of each block in the segment, and then the end of the last block.
    block_offsets: Vec<u32>,
}

impl TermIndex {
    /// Returns the range of the segment's bytes that has every term from `min_term` to `max_term`.
    pub fn find_byte_range(&self, min_term: &[u8], max_term: &[u8]) -> Range<u32> {
        let count_blocks_through = |term: &[u8]| {
            self.first_terms
                .partition_point(|range| self.term_bytes[range.start as usize..range.end as usize] <= *term)
        };
        self.block_offsets[count_blocks_through(min_term).saturating_sub(1)]
            ..self.block_offsets[count_blocks_through(max_term)]
    }
}

impl Section for TermIndex {
    const ID: SectionId = SectionId::TermIndex;

    fn decode(mut input: &[u8], layout: &Layout) -> Option<Self> {
        let section_range = layout.get_range(SectionId::TermBlocks);
        let mut index = Self { term_bytes: Vec::new(), first_terms: Vec::new(), block_offsets: Vec::new() };
        while !input.is_empty() {
            let start_offset = index.term_bytes.len() as u32;
            index.term_bytes.extend_from_slice(read_byte_string(&mut input)?);
            index.first_terms.push(start_offset..index.term_bytes.len() as u32);
            index.block_offsets.push(section_range.start + read_varint::<u32>(&mut input)?);
        }
        index.block_offsets.push(section_range.end);
        Some(index)
    }

    fn estimate_memory_bytes(&self) -> usize {
        self.term_bytes.capacity() + 8 * self.first_terms.capacity() + 4 * self.block_offsets.capacity()
    }
}

/// Calls `visit` with each term from `min_term` to `max_term` in `blocks`, which are consecutive. Returns `None` if
/// `blocks` is malformed.
pub(crate) fn decode_term_range(
    mut blocks: &[u8],
    min_term: &[u8],
    max_term: &[u8],
    mut visit: impl FnMut(&[u8], Postings<'_>),
) -> Option<()> {
    let mut term = Vec::with_capacity(64);
    while let Some(prefix_length) = blocks.split_off_first() {
        term.truncate((*prefix_length).into());
        let term_header: usize = read_varint(&mut blocks)?;
        term.extend_from_slice(blocks.split_off(..term_header / 4)?);
        let first_ordinal = read_varint(&mut blocks)?;
        let postings_header: usize =
            if term_header & LATER_ORDINALS_FLAG == 0 { 0 } else { read_varint(&mut blocks)? };
        let bytes = blocks.split_off(..postings_header >> CODEC_BITS)?;
        let is_abbreviated = term_header & ABBREVIATED_FLAG != 0;
        let is_above_min = term.as_slice() >= min_term;
        if is_above_min || (is_abbreviated && min_term.starts_with(&term)) {
            if term.as_slice() > max_term {
                break;
            }
            let codec = PostingsCodec(postings_header as u32 % (1 << CODEC_BITS));
            let is_certain = !is_abbreviated || (is_above_min && !max_term.starts_with(&term));
            visit(&term, Postings { first_ordinal, bytes, codec, is_abbreviated, is_certain });
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decode_term_range_is_certain_of_an_abbreviated_word_only_if_every_extension_is_in_the_range() {
        let mut writer = DictionaryWriter::default();
        writer.add_term(b"w0123456789", b"wa", &[1]);
        writer.add_term(b"wa", b"", &[2]);
        let find_certainty = |min_term: &[u8], max_term: &[u8]| {
            let mut is_certain = None;
            decode_term_range(&writer.blocks, min_term, max_term, |_, postings| {
                is_certain = Some(postings.is_certain)
            });
            is_certain
        };
        assert_eq!(find_certainty(b"w0123456789", b"w0123456789"), Some(false));
        assert_eq!(find_certainty(b"w012", b"w012\xFF"), Some(false));
        assert_eq!(find_certainty(b"w01", b"w01\xFF"), Some(true));
        assert_eq!(find_certainty(b"w01", b"w01"), None);
        assert_eq!(find_certainty(b"w0193456789", b"w0193456789"), None);
    }

    #[test]
    fn decode_term_range_rejects_a_truncated_block() {
        let mut writer = DictionaryWriter::default();
        writer.add_term(b"a", b"", &[1, 900]);
        assert_eq!(decode_term_range(&writer.blocks[..writer.blocks.len() - 1], b"a", b"z", |_, _| {}), None);
    }
}
