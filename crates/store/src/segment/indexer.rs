//! Collects the terms and the parts of a new segment, and decides when it is full.

use std::ops::Range;

use annal_shared::text::WordBuffer;
use annal_shared::{Entry, EntryId};

use super::bloom_filter::{FilterKey, encode_filter};
use super::dictionary::DictionaryWriter;
use super::term_table::{MAX_SHORT_TERM_BYTES, TermTable};
use super::{Ordinal, terms};
use crate::rows::{AccountKey, EntryRow};

/// A segment is full at this cost, which estimates the memory of its entries or of its terms during a build.
pub const FULL_SEGMENT_COST_BYTES: usize = 32 * 1024 * 1024;
/// The minimum cost of an entry.
const MIN_ENTRY_COST_BYTES: usize = 256;
/// The cost of a distinct term.
const TERM_COST_BYTES: usize = 64;

/// Returns what `row` adds to the cost of a segment's entries.
pub fn estimate_row_cost_bytes(row: &EntryRow) -> usize {
    row.body.len().max(MIN_ENTRY_COST_BYTES)
}

/// The entries of a new segment that have one account, topic and partition.
#[derive(Clone, Debug)]
pub struct NewPart {
    pub account: AccountKey,
    pub topic_key: i32,
    pub partition: i32,
    pub ordinals: Range<Ordinal>,
    pub min_id: EntryId,
    pub max_id: EntryId,
    pub min_offset: i64,
    pub max_offset: i64,
}

/// Accumulates the index of one segment in memory.
#[derive(Default)]
pub(super) struct SegmentIndexer {
    entry_cost_bytes: usize,
    parts: Vec<NewPart>,
    term_table: TermTable,
    value_keys: Vec<FilterKey>,
    term_buffer: Vec<u8>,
    word_buffer: WordBuffer,
}

/// The result of a [`SegmentIndexer`].
pub(super) struct EncodedIndex {
    pub row_count: usize,
    pub cost_bytes: usize,
    pub parts: Vec<NewPart>,
    pub value_filter: Vec<u8>,
    pub dictionary: DictionaryWriter,
}

impl SegmentIndexer {
    /// Indexes `row`. Rows must be added in the order of [`EntryRow::get_sort_key`].
    pub fn add_row(&mut self, account: AccountKey, row: &EntryRow) {
        // A corrupt body is stored without terms, so that it cannot block a merge. Reading it fails.
        if !row.is_tombstone()
            && let Some(entry) = Entry::from_packed_bytes(&row.body)
        {
            self.add_terms(&entry);
        }
        self.term_table.finish_entry();
        let ordinal = self.count_rows() as Ordinal;
        let part_key = (account, row.topic_key, row.partition, row.id.is_notice());
        match self.parts.last_mut() {
            Some(part)
                if (part.account, part.topic_key, part.partition, part.min_id.is_notice()) == part_key =>
            {
                part.ordinals.end = ordinal + 1;
                part.max_id = row.id;
                part.min_offset = part.min_offset.min(row.offset);
                part.max_offset = part.max_offset.max(row.offset);
            }
            _ => self.parts.push(NewPart {
                account,
                topic_key: row.topic_key,
                partition: row.partition,
                ordinals: ordinal..ordinal + 1,
                min_id: row.id,
                max_id: row.id,
                min_offset: row.offset,
                max_offset: row.offset,
            }),
        }
        self.entry_cost_bytes += estimate_row_cost_bytes(row);
    }

    /// Indexes the field values, IP addresses and words of `entry`.
    fn add_terms(&mut self, entry: &Entry) {
        let Self { term_table, value_keys, term_buffer, word_buffer, .. } = self;
        for term in entry.iter_filter_terms() {
            terms::encode_value(&term, term_buffer);
            if term_table.add_term(term_buffer) {
                value_keys.push(FilterKey::from_value(term.value.as_bytes()));
            }
        }
        let mut has_address = false;
        for address in entry.iter_ip_addresses() {
            terms::encode_address(address, term_buffer);
            term_table.add_term(term_buffer);
            has_address = true;
        }
        if !has_address
            && let Some(ip_text) = entry.context.as_ref().and_then(|context| context.ip.as_deref())
        {
            terms::encode_ip_text(ip_text, term_buffer);
            term_table.add_term(term_buffer);
        }
        entry.collect_searchable_words(word_buffer, |word, path_value| {
            terms::encode_word(word, term_buffer);
            terms::append_path_value(path_value, term_buffer);
            term_table.add_term(term_buffer);
        });
        word_buffer.drain_words(|word| {
            let term_length = word.bytes.len() + 1;
            if term_length <= MAX_SHORT_TERM_BYTES {
                term_table.add_short_term(terms::encode_short_word(word), term_length);
            } else {
                terms::encode_word(word.bytes, term_buffer);
                term_table.add_term(term_buffer);
            }
        });
    }

    fn count_rows(&self) -> usize {
        self.parts.last().map_or(0, |part| part.ordinals.end as usize)
    }

    fn get_cost_bytes(&self) -> usize {
        self.entry_cost_bytes.max(self.term_table.term_count() * TERM_COST_BYTES)
    }

    /// Whether the segment has reached [`FULL_SEGMENT_COST_BYTES`].
    pub fn is_full(&self) -> bool {
        self.get_cost_bytes() >= FULL_SEGMENT_COST_BYTES
    }

    pub fn encode_index(self) -> EncodedIndex {
        let row_count = self.count_rows();
        let cost_bytes = self.get_cost_bytes();
        let mut dictionary = DictionaryWriter::default();
        self.term_table
            .visit_sorted_terms(|term, next_term, ordinals| dictionary.add_term(term, next_term, ordinals));
        let value_filter = encode_filter(self.value_keys.into_iter());
        EncodedIndex { row_count, cost_bytes, parts: self.parts, value_filter, dictionary }
    }
}
