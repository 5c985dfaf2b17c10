//! The postings of a term: the sorted ordinals of its entries. The dictionary stores the first, and this module encodes
//! the later ones, as a bitmap if they are dense and otherwise as gaps in an exponential-Golomb code.

use std::ops::Range;

use super::Ordinal;

/// The number of bits that a [`PostingsCodec`] has.
pub(super) const CODEC_BITS: u32 = 5;
/// Postings are a bitmap if they have at least one of this many ordinals.
const MAX_BITMAP_GAP: usize = 4;

/// The order of the exponential-Golomb code, or [`Self::BITMAP`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct PostingsCodec(pub u32);

impl PostingsCodec {
    /// A bitmap whose first bit is the first ordinal.
    const BITMAP: Self = Self((1 << CODEC_BITS) - 1);
}

/// Replaces `buffer` with the encoding of all but the first of `ordinals`, of which there must be at least two.
pub(super) fn encode_postings(ordinals: &[Ordinal], buffer: &mut Vec<u8>) -> PostingsCodec {
    let first_ordinal = ordinals[0];
    let span = (ordinals[ordinals.len() - 1] - first_ordinal) as usize;
    buffer.clear();
    if span < ordinals.len() * MAX_BITMAP_GAP {
        buffer.resize(span / 8 + 1, 0);
        for bit_index in ordinals.iter().map(|ordinal| ordinal - first_ordinal) {
            buffer[bit_index as usize / 8] |= 1 << (bit_index % 8);
        }
        return PostingsCodec::BITMAP;
    }
    let gaps = || ordinals.array_windows().map(|[ordinal, next_ordinal]| next_ordinal - ordinal);
    // The geometric mean suits the clusters that sorting by account creates.
    let order = gaps().map(|gap| gap.ilog2()).sum::<u32>() / (ordinals.len() - 1) as u32;
    let mut pending_bits = 0_u128;
    let mut pending_count = 0;
    for gap in gaps() {
        // A code is `zero_count` zeros, a one, and the value without its highest bit, from the lowest bit upwards.
        let value = u64::from(gap - 1) + (1 << order);
        let value_bit_count = value.ilog2();
        let zero_count = value_bit_count - order;
        let code = ((value ^ (1 << value_bit_count)) << 1 | 1) << zero_count;
        pending_bits |= u128::from(code) << pending_count;
        pending_count += zero_count + 1 + value_bit_count;
        if pending_count >= u64::BITS {
            buffer.extend_from_slice(&(pending_bits as u64).to_le_bytes());
            pending_bits >>= u64::BITS;
            pending_count -= u64::BITS;
        }
    }
    buffer.extend_from_slice(&pending_bits.to_le_bytes()[..pending_count.div_ceil(8) as usize]);
    PostingsCodec(order)
}

/// The encoded ordinals of the entries that have one term.
#[derive(Clone, Copy)]
pub(crate) struct Postings<'a> {
    pub(super) first_ordinal: Ordinal,
    pub(super) bytes: &'a [u8],
    pub(super) codec: PostingsCodec,
    /// Whether the dictionary has only a prefix of the term.
    pub is_abbreviated: bool,
    /// Whether the term is in the requested range. If not, only its abbreviation allows that it is.
    pub is_certain: bool,
}

impl Postings<'_> {
    /// Returns at least 57 bits from `bit_offset` onwards. The bits after the end are zeros.
    #[inline]
    fn read_bits(&self, bit_offset: usize) -> u64 {
        let later_bytes = self.bytes.get(bit_offset / 8..).unwrap_or_default();
        let word = match later_bytes.first_chunk() {
            Some(word_bytes) => u64::from_le_bytes(*word_bytes),
            None => later_bytes.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)),
        };
        word >> (bit_offset % 8)
    }

    /// Calls `visit` with each ordinal that is in `window`, in ascending order.
    #[inline]
    pub fn for_each_in(self, window: Range<Ordinal>, mut visit: impl FnMut(Ordinal)) {
        if self.codec == PostingsCodec::BITMAP {
            const BITS_PER_READ: usize = 56;
            let start_offset = window.start.saturating_sub(self.first_ordinal) as usize;
            let end_offset =
                (window.end.saturating_sub(self.first_ordinal) as usize).min(self.bytes.len() * 8);
            for bit_offset in (start_offset..end_offset).step_by(BITS_PER_READ) {
                let mut bits =
                    self.read_bits(bit_offset) & ((1 << BITS_PER_READ.min(end_offset - bit_offset)) - 1);
                while bits != 0 {
                    visit(self.first_ordinal + bit_offset as Ordinal + bits.trailing_zeros());
                    bits &= bits - 1;
                }
            }
            return;
        }
        let PostingsCodec(order) = self.codec;
        let mut ordinal = self.first_ordinal;
        let mut bit_offset = 0;
        while ordinal < window.end {
            if ordinal >= window.start {
                visit(ordinal);
            }
            // A gap is below 2^28, so its code has at most 57 bits. Only padding has no set bit.
            let bits = self.read_bits(bit_offset);
            let zero_count = bits.trailing_zeros();
            let value_bit_count = zero_count + order;
            if value_bit_count >= Ordinal::BITS {
                break;
            }
            let value = (bits >> (zero_count + 1)) & ((1 << value_bit_count) - 1) | 1 << value_bit_count;
            ordinal = ordinal.saturating_add((value - (1 << order) + 1) as Ordinal);
            bit_offset += (zero_count + 1 + value_bit_count) as usize;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn for_each_in_returns_the_encoded_ordinals_of_the_window_at_every_density() {
        for max_gap in [1, 3, 9, 300, 100_000] {
            let compute_gap = |index: u32| 1 + index.wrapping_mul(2_654_435_761) % max_gap;
            let ordinals: Vec<Ordinal> = (0..200)
                .scan(5, |ordinal, index| {
                    *ordinal += compute_gap(index);
                    Some(*ordinal)
                })
                .collect();
            let mut bytes = Vec::new();
            let codec = encode_postings(&ordinals, &mut bytes);
            let postings = Postings {
                first_ordinal: ordinals[0],
                bytes: &bytes,
                codec,
                is_abbreviated: false,
                is_certain: true,
            };
            for (window, expected_ordinals) in [
                (0..Ordinal::MAX, &ordinals[..]),
                (ordinals[70]..ordinals[150], &ordinals[70..150]),
                (0..6, &[]),
            ] {
                let mut decoded_ordinals = Vec::new();
                postings.for_each_in(window, |ordinal| decoded_ordinals.push(ordinal));
                assert_eq!(decoded_ordinals, expected_ordinals, "gaps of up to {max_gap}");
            }
        }
    }
}
