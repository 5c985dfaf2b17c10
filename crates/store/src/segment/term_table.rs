//! The inverted index of a segment that is being built: each distinct term, with the ordinals of its entries.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::Ordinal;
use super::encoding::load_short_bytes;

/// The maximum length of a term that is stored in its key alone.
pub(super) const MAX_SHORT_TERM_BYTES: usize = 15;
/// The last byte of the key of a longer term. It exceeds every short term's length.
const LONG_TERM_MARKER: u8 = u8::MAX;

/// A term's first 15 bytes, padded with zeros, and then its length or [`LONG_TERM_MARKER`]. Keys sort as their terms do,
/// unless two long terms have the same key.
type TermKey = [u8; MAX_SHORT_TERM_BYTES + 1];

/// A slot of the hash table. It has all that a short term needs, so that adding a posting reads one cache line.
#[derive(Clone, Copy)]
struct TermSlot {
    key: TermKey,
    /// The terms are numbered in the order in which they were added.
    term_index: u32,
    last_ordinal: Ordinal,
    /// The hash is stored so that growing the table reads no long term.
    hash: u32,
    /// For a long term, its index in [`LongTerms`].
    long_term_index: u32,
}

/// The bytes of the terms that do not fit in their keys.
struct LongTerms {
    bytes: Vec<u8>,
    /// The offset of each term in `bytes`, and then the end of the last one.
    offsets: Vec<u32>,
}

impl Default for LongTerms {
    fn default() -> Self {
        Self { bytes: Vec::new(), offsets: vec![0] }
    }
}

impl LongTerms {
    /// Returns the term of `slot`, whether it is short or long.
    fn get_term<'a>(&'a self, slot: &'a TermSlot) -> &'a [u8] {
        slot.key.get(..slot.key[MAX_SHORT_TERM_BYTES].into()).unwrap_or_else(|| {
            let offsets = &self.offsets[slot.long_term_index as usize..];
            &self.bytes[offsets[0] as usize..offsets[1] as usize]
        })
    }
}

/// Accumulates postings in flat arrays, because an allocation for each term would dominate the cost of indexing.
#[derive(Default)]
pub(super) struct TermTable {
    hasher: RandomState,
    slots: HashTable<TermSlot>,
    long_terms: LongTerms,
    /// The term of each posting, in the order in which the postings were added.
    posting_terms: Vec<u32>,
    /// The length of `posting_terms` after each finished entry.
    entry_ends: Vec<u32>,
}

/// The table uses both the lowest and the highest bits of a hash.
fn widen_hash(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl TermTable {
    /// Adds `term` to the current entry. Returns whether no earlier entry has it.
    pub fn add_term(&mut self, term: &[u8]) -> bool {
        let Some(mut key) = term.first_chunk().copied() else {
            return self.add_short_term(load_short_bytes(term), term.len());
        };
        key[MAX_SHORT_TERM_BYTES] = LONG_TERM_MARKER;
        self.add_posting(self.hasher.hash_one(term) as u32, key, term)
    }

    /// Like [`Self::add_term`], for the first `length` little-endian bytes of `short_term`, whose others are zeros.
    /// `length` must be at most [`MAX_SHORT_TERM_BYTES`].
    #[inline(always)]
    pub fn add_short_term(&mut self, short_term: u128, length: usize) -> bool {
        let key = short_term | (length as u128) << (8 * MAX_SHORT_TERM_BYTES);
        self.add_posting(self.hasher.hash_one(key) as u32, key.to_le_bytes(), &[])
    }

    /// `long_term` is empty if `key` has the whole term.
    #[inline(always)]
    fn add_posting(&mut self, hash: u32, key: TermKey, long_term: &[u8]) -> bool {
        let ordinal = self.entry_ends.len() as Ordinal;
        for slot in self.slots.iter_hash_mut(widen_hash(hash)) {
            if slot.key == key && (long_term.is_empty() || self.long_terms.get_term(slot) == long_term) {
                // Removing a repeated posting afterwards avoids a branch that is often mispredicted.
                self.posting_terms.push(slot.term_index);
                self.posting_terms
                    .truncate(self.posting_terms.len() - usize::from(slot.last_ordinal == ordinal));
                slot.last_ordinal = ordinal;
                return false;
            }
        }
        self.insert_term(hash, key, long_term);
        true
    }

    fn insert_term(&mut self, hash: u32, key: TermKey, long_term: &[u8]) {
        let slot = TermSlot {
            key,
            term_index: self.slots.len() as u32,
            last_ordinal: self.entry_ends.len() as Ordinal,
            hash,
            long_term_index: self.long_terms.offsets.len() as u32 - 1,
        };
        if !long_term.is_empty() {
            self.long_terms.bytes.extend_from_slice(long_term);
            self.long_terms.offsets.push(self.long_terms.bytes.len() as u32);
        }
        self.posting_terms.push(slot.term_index);
        self.slots.insert_unique(widen_hash(hash), slot, |slot| widen_hash(slot.hash));
    }

    /// Ends the current entry. Later terms belong to the next ordinal.
    pub fn finish_entry(&mut self) {
        self.entry_ends.push(self.posting_terms.len() as u32);
    }

    pub fn term_count(&self) -> usize {
        self.slots.len()
    }

    /// Calls `visit` with each term, the following term (empty for the last), and its ordinals, in ascending order.
    pub fn visit_sorted_terms(self, mut visit: impl FnMut(&[u8], &[u8], &[Ordinal])) {
        let Self { slots, long_terms, posting_terms, entry_ends, .. } = self;
        let mut slots = Vec::from_iter(slots);
        slots.sort_unstable_by_key(|slot| u128::from_be_bytes(slot.key));
        for slots_with_equal_keys in slots.chunk_by_mut(|slot, next_slot| slot.key == next_slot.key) {
            slots_with_equal_keys
                .sort_unstable_by(|left, right| long_terms.get_term(left).cmp(long_terms.get_term(right)));
        }
        // A counting sort groups the postings by term. An element of `cursors` is first the term's posting count, and
        // then the index in `ordinals` of its next posting.
        let mut cursors = vec![0_u32; slots.len()];
        posting_terms.iter().for_each(|term_index| cursors[*term_index as usize] += 1);
        let mut posting_count = 0;
        for slot in &slots {
            posting_count += std::mem::replace(&mut cursors[slot.term_index as usize], posting_count);
        }
        let mut ordinals = vec![0; posting_terms.len()];
        let mut entry_start = 0;
        for (entry_end, ordinal) in entry_ends.into_iter().zip(0..) {
            for &term_index in &posting_terms[entry_start as usize..entry_end as usize] {
                let cursor = &mut cursors[term_index as usize];
                ordinals[*cursor as usize] = ordinal;
                *cursor += 1;
            }
            entry_start = entry_end;
        }
        let mut start_index = 0;
        for (slot_index, slot) in slots.iter().enumerate() {
            let end_index = cursors[slot.term_index as usize] as usize;
            let next_term =
                slots.get(slot_index + 1).map_or(&[][..], |next_slot| long_terms.get_term(next_slot));
            visit(long_terms.get_term(slot), next_term, &ordinals[start_index..end_index]);
            start_index = end_index;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn visit_sorted_terms_distinguishes_terms_with_equal_prefixes() {
        let long_terms = ["0123456789abcdef-b", "0123456789abcdef-a"];
        let mut table = TermTable::default();
        for entry_terms in [&["a\0", "a", "a"][..], &[], &[long_terms[0], long_terms[1], "a"]] {
            for term in entry_terms {
                table.add_term(term.as_bytes());
            }
            table.finish_entry();
        }
        let mut postings = Vec::new();
        table.visit_sorted_terms(|term, _, ordinals| postings.push((term.to_vec(), ordinals.to_vec())));
        let expected_postings =
            [(long_terms[1], vec![2]), (long_terms[0], vec![2]), ("a", vec![0, 2]), ("a\0", vec![0])];
        assert_eq!(postings, expected_postings.map(|(term, ordinals)| (term.as_bytes().to_vec(), ordinals)));
    }
}
