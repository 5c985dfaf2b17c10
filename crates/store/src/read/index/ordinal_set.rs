//! A set of ordinals within a window of one segment, as a bitmap.

use std::ops::Range;

use crate::segment::Ordinal;

const WORD_BITS: Ordinal = u64::BITS;

/// Every ordinal that a method receives must be within the set's window.
#[derive(Clone, Debug)]
pub(in crate::read) struct OrdinalSet {
    window: Range<Ordinal>,
    /// The first bit is for `window.start`.
    words: Vec<u64>,
}

impl OrdinalSet {
    pub fn new_empty(window: Range<Ordinal>) -> Self {
        Self { words: vec![0; window.len().div_ceil(WORD_BITS as usize)], window }
    }

    pub fn new_full(window: Range<Ordinal>) -> Self {
        let mut words = vec![u64::MAX; window.len().div_ceil(WORD_BITS as usize)];
        let unused_bit_count = words.len() * WORD_BITS as usize - window.len();
        if let Some(last_word) = words.last_mut() {
            *last_word >>= unused_bit_count;
        }
        Self { window, words }
    }

    pub fn get_window(&self) -> Range<Ordinal> {
        self.window.clone()
    }

    /// Returns the index of the word that has `ordinal`, and the index of its bit in that word.
    fn locate_bit(&self, ordinal: Ordinal) -> (usize, u32) {
        let bit_offset = ordinal - self.window.start;
        ((bit_offset / WORD_BITS) as usize, bit_offset % WORD_BITS)
    }

    pub fn insert(&mut self, ordinal: Ordinal) {
        let (word_index, bit_index) = self.locate_bit(ordinal);
        self.words[word_index] |= 1 << bit_index;
    }

    pub fn remove(&mut self, ordinal: Ordinal) {
        let (word_index, bit_index) = self.locate_bit(ordinal);
        self.words[word_index] &= !(1 << bit_index);
    }

    pub fn contains(&self, ordinal: Ordinal) -> bool {
        let (word_index, bit_index) = self.locate_bit(ordinal);
        self.words[word_index] >> bit_index & 1 == 1
    }

    pub fn is_empty(&self) -> bool {
        self.words.iter().all(|word| *word == 0)
    }

    /// Returns the lowest member in `ordinals`.
    pub fn find_first(&self, mut ordinals: Range<Ordinal>) -> Option<Ordinal> {
        while !ordinals.is_empty() {
            let (word_index, bit_index) = self.locate_bit(ordinals.start);
            let higher_bits = self.words[word_index] >> bit_index;
            if higher_bits != 0 {
                return Some(ordinals.start + higher_bits.trailing_zeros())
                    .filter(|ordinal| *ordinal < ordinals.end);
            }
            ordinals.start += WORD_BITS - bit_index;
        }
        None
    }

    /// Returns the highest member in `ordinals`.
    pub fn find_last(&self, mut ordinals: Range<Ordinal>) -> Option<Ordinal> {
        while !ordinals.is_empty() {
            let (word_index, bit_index) = self.locate_bit(ordinals.end - 1);
            let lower_bits = self.words[word_index] << (WORD_BITS - 1 - bit_index);
            if lower_bits != 0 {
                return Some(ordinals.end - 1 - lower_bits.leading_zeros())
                    .filter(|ordinal| *ordinal >= ordinals.start);
            }
            ordinals.end -= bit_index + 1;
        }
        None
    }

    /// Returns the members in `ordinals`, in ascending order.
    pub fn iter_range(&self, ordinals: Range<Ordinal>) -> impl Iterator<Item = Ordinal> {
        let end_ordinal = ordinals.end;
        std::iter::successors(self.find_first(ordinals), move |ordinal| {
            self.find_first(ordinal + 1..end_ordinal)
        })
    }

    /// Applies the bitwise `operator` to each word of `self` and `other_set`, which must have the same window, and
    /// stores the result in `self`.
    pub fn combine_with(&mut self, other_set: &Self, operator: impl Fn(u64, u64) -> u64) {
        for (word, other_word) in self.words.iter_mut().zip(&other_set.words) {
            *word = operator(*word, *other_word);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn find_first_and_find_last_agree_with_a_linear_search_in_every_range() {
        let members = [10, 73, 74, 202];
        let mut set = OrdinalSet::new_empty(10..203);
        members.into_iter().for_each(|ordinal| set.insert(ordinal));
        for ordinals in (10..=203).flat_map(|start| (start..=203).map(move |end| start..end)) {
            let members_in_range = || members.into_iter().filter(|ordinal| ordinals.contains(ordinal));
            assert_eq!(set.find_first(ordinals.clone()), members_in_range().next(), "{ordinals:?}");
            assert_eq!(set.find_last(ordinals.clone()), members_in_range().next_back(), "{ordinals:?}");
        }
    }

    #[test]
    fn new_full_has_no_member_outside_its_window() {
        let mut set = OrdinalSet::new_full(5..7);
        set.remove(5);
        set.remove(6);
        assert!(set.is_empty());
    }
}
