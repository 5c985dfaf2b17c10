//! A split-block Bloom filter, as in Apache Parquet. All bits of a key are in one 32-byte block, so a reader can test
//! a key without loading the whole filter.

use std::ops::Range;

use annal_shared::EntryId;
use xxhash_rust::xxh3::xxh3_64;

use super::layout::{Layout, Section, SectionId};

const BLOCK_BYTES: usize = 32;
/// At 16 bits for each key, about 1 in 1,000 absent keys is a false positive.
const KEYS_PER_BLOCK: usize = 16;
/// Parquet's multipliers. Each selects one bit in one 32-bit word of a block.
const SALTS: [u32; 8] =
    [0x47b6137b, 0x44974d91, 0x8824ad5b, 0xa2b7289d, 0x705495c7, 0x2df1424b, 0x9efc4947, 0x5c6bfb31];

/// The hash of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FilterKey(u64);

impl FilterKey {
    pub fn from_id(id: EntryId) -> Self {
        Self(xxh3_64(&id.to_bytes()))
    }

    /// Hashes a value without its field or reference type, so that one test covers all fields of a timeline.
    pub fn from_value(value: &[u8]) -> Self {
        Self(xxh3_64(value))
    }

    /// Returns the range of this key's block in a filter of `filter_bytes`.
    pub fn get_block_range(self, filter_bytes: usize) -> Range<usize> {
        let block_index = ((self.0 >> 32) * (filter_bytes / BLOCK_BYTES) as u64) >> 32;
        let start_offset = block_index as usize * BLOCK_BYTES;
        start_offset..start_offset + BLOCK_BYTES
    }

    /// Returns the index and the mask of each byte of a block in which this key sets a bit.
    fn iter_bits(self) -> impl Iterator<Item = (usize, u8)> {
        SALTS.into_iter().enumerate().map(move |(word_index, salt)| {
            let bit_index = (self.0 as u32).wrapping_mul(salt) >> 27;
            (word_index * 4 + bit_index as usize / 8, 1 << (bit_index % 8))
        })
    }

    /// Whether `block`, the bytes at [`Self::get_block_range`], may contain this key.
    pub fn may_be_in_block(self, block: &[u8]) -> bool {
        self.iter_bits().all(|(byte_index, mask)| block[byte_index] & mask != 0)
    }
}

pub(super) fn encode_filter(keys: impl ExactSizeIterator<Item = FilterKey>) -> Vec<u8> {
    let mut filter = vec![0; keys.len().div_ceil(KEYS_PER_BLOCK).max(1) * BLOCK_BYTES];
    for key in keys {
        let block_range = key.get_block_range(filter.len());
        let block = &mut filter[block_range];
        key.iter_bits().for_each(|(byte_index, mask)| block[byte_index] |= mask);
    }
    filter
}

/// The filter of a segment's entry IDs.
pub(crate) struct IdFilter(Box<[u8]>);

impl IdFilter {
    pub fn may_contain(&self, key: FilterKey) -> bool {
        key.may_be_in_block(&self.0[key.get_block_range(self.0.len())])
    }
}

impl Section for IdFilter {
    const ID: SectionId = SectionId::IdFilter;

    fn decode(section_bytes: &[u8], _: &Layout) -> Option<Self> {
        (section_bytes.len() >= BLOCK_BYTES).then(|| Self(section_bytes.into()))
    }

    fn estimate_memory_bytes(&self) -> usize {
        self.0.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filter_contains_every_key_and_few_others() {
        let create_key = |number: u32| FilterKey::from_id(EntryId::from_u128(number.into()));
        let filter = IdFilter(encode_filter((0..10_000).map(create_key)).into());
        assert!((0..10_000).all(|number| filter.may_contain(create_key(number))));
        let false_positive_count =
            (10_000..110_000).filter(|number| filter.may_contain(create_key(*number))).count();
        assert!(false_positive_count < 200, "{false_positive_count} of 100000 absent keys passed the filter");
    }
}
