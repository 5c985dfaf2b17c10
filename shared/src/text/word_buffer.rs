//! Splits all the text of an entry into words in one pass, for the search index.
//!
//! Word boundaries are unpredictable, so a branch for each byte or each string would dominate the cost of indexing.
//! This code classifies 64 bytes at a time, and finds the boundaries in a bit mask.

use super::TokenizedText;

const CHUNK_BYTES: usize = u64::BITS as usize;
/// The length of [`Word::prefix`].
const PREFIX_BYTES: usize = size_of::<u128>();

/// A normalized word.
#[derive(Clone, Copy)]
pub struct Word<'a> {
    pub bytes: &'a [u8],
    /// The first 16 of `bytes` as a little-endian integer, padded with zeros.
    pub prefix: u128,
}

/// Text whose words have not been visited yet. Reuse one buffer for many entries.
#[derive(Default)]
pub struct WordBuffer(Vec<u8>);

impl WordBuffer {
    /// Appends the words of `source_text`, as [`TokenizedText`] defines them.
    #[inline]
    pub(super) fn append_text(&mut self, source_text: &str) {
        if source_text.is_ascii() {
            self.0.extend_from_slice(source_text.as_bytes());
        } else {
            let mut words = TokenizedText::new();
            words.append_text(source_text);
            self.0.extend_from_slice(words.as_str().as_bytes());
        }
        self.0.push(0);
    }

    /// Calls `visit_word` with each word in order, and empties the buffer.
    #[inline]
    pub fn drain_words(&mut self, mut visit_word: impl FnMut(Word<'_>)) {
        let text_length = self.0.len().next_multiple_of(CHUNK_BYTES);
        // The padding lets the prefix of the last word be loaded whole.
        self.0.resize(text_length + PREFIX_BYTES, 0);
        self.0.iter_mut().for_each(|byte| *byte = normalize_byte(*byte));
        let mut previous_mask = 0;
        for (chunk_index, chunk) in self.0[..text_length].as_chunks().0.iter().enumerate() {
            let word_mask = find_nonzero_bytes(chunk);
            let mut start_mask = word_mask & !(word_mask << 1 | previous_mask >> (CHUNK_BYTES - 1));
            previous_mask = word_mask;
            while start_mask != 0 {
                let start_index = chunk_index * CHUNK_BYTES + start_mask.trailing_zeros() as usize;
                start_mask &= start_mask - 1;
                visit_word(read_word(&self.0[start_index..]));
            }
        }
        self.0.clear();
    }
}

/// Returns `byte` in lower case, or 0 if it separates words. A non-ASCII byte belongs to a word that is already
/// normalized.
#[inline(always)]
fn normalize_byte(byte: u8) -> u8 {
    let lowercase_byte = byte | 0x20;
    let letter = if lowercase_byte.wrapping_sub(b'a') < 26 { lowercase_byte } else { 0 };
    let other_byte = if (byte.wrapping_sub(b'0') < 10) | (byte >= 0x80) { byte } else { 0 };
    letter | other_byte
}

/// Returns a mask with one bit for each byte of `chunk`, which is set if that byte is not 0.
#[inline(always)]
fn find_nonzero_bytes(chunk: &[u8; CHUNK_BYTES]) -> u64 {
    // The multiplication moves the lowest bit of each of 8 bytes into the highest byte.
    const GATHER_MULTIPLIER: u64 = 0x0102_0408_1020_4080;
    const LOW_SEVEN_BITS: u64 = u64::from_le_bytes([0x7F; 8]);
    let mut mask = 0;
    for (group_index, group) in chunk.as_chunks().0.iter().enumerate() {
        let group_bits = u64::from_le_bytes(*group);
        let flags = (((group_bits & LOW_SEVEN_BITS) + LOW_SEVEN_BITS) | group_bits) & !LOW_SEVEN_BITS;
        mask |= (flags >> 7).wrapping_mul(GATHER_MULTIPLIER) >> 56 << (8 * group_index);
    }
    mask
}

/// Returns the word at the start of `normalized_text`, which ends with at least [`PREFIX_BYTES`] zeros.
#[inline(always)]
fn read_word(normalized_text: &[u8]) -> Word<'_> {
    const LOW_BITS: u128 = u128::from_le_bytes([1; PREFIX_BYTES]);
    let first_bytes = u128::from_le_bytes(*normalized_text.first_chunk().expect("the text is padded"));
    // The lowest set bit is the highest bit of the first zero byte.
    let zero_flags = first_bytes.wrapping_sub(LOW_BITS) & !first_bytes & LOW_BITS << 7;
    if zero_flags == 0 {
        let suffix_length = normalized_text[PREFIX_BYTES..].iter().take_while(|byte| **byte != 0).count();
        return Word { bytes: &normalized_text[..PREFIX_BYTES + suffix_length], prefix: first_bytes };
    }
    let length = zero_flags.trailing_zeros() as usize / 8;
    Word { bytes: &normalized_text[..length], prefix: first_bytes & (zero_flags ^ (zero_flags - 1)) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn drain_words_yields_the_words_of_tokenized_text(
            texts in prop::collection::vec("[\\x00-\\x7f]{0,150}|[a-zA-Z0-9]{0,140}|[ aZÉß中\\u{301}]{0,30}", 0..6),
        ) {
            let mut word_buffer = WordBuffer::default();
            let mut expected_words = TokenizedText::new();
            for source_text in &texts {
                word_buffer.append_text(source_text);
                expected_words.append_text(source_text);
            }
            let mut words = Vec::new();
            word_buffer.drain_words(|Word { bytes, prefix }| {
                let padded_bytes = [bytes, &[0; PREFIX_BYTES]].concat();
                assert_eq!(prefix.to_le_bytes(), padded_bytes[..PREFIX_BYTES]);
                words.push(String::from_utf8(bytes.to_vec()).unwrap());
            });
            prop_assert_eq!(words, expected_words.iter_words().collect::<Vec<_>>());
        }
    }
}
