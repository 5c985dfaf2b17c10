//! Builds a segment from sorted entries. A batch, a merge, a rewrite and a restore all use this builder.

use annal_shared::Time;

use super::SegmentKey;
use super::blocks::{EncodedBlocks, encode_blocks};
use super::bloom_filter::{FilterKey, encode_filter};
use super::column::encode_column;
use super::indexer::{
    EncodedIndex, FULL_SEGMENT_COST_BYTES, NewPart, SegmentIndexer, estimate_row_cost_bytes,
};
use super::layout::Layout;
use super::pages::{PAGE_BYTES, encode_pages};
use crate::rows::{AccountKey, EntryRow};

/// From this cost, the entries are compressed on a second thread, because one writer would otherwise leave a core idle.
const MIN_PARALLEL_COST_BYTES: usize = 1024 * 1024;

/// Accumulates the entries and terms of one segment in memory.
#[derive(Default)]
pub struct SegmentBuilder {
    rows: Vec<EntryRow>,
    indexer: SegmentIndexer,
}

/// An encoded segment that is not stored yet.
pub struct NewSegment {
    pub key: SegmentKey,
    pub cost_bytes: usize,
    pub last_received_at: Time,
    /// In ordinal order, and never empty.
    pub parts: Vec<NewPart>,
    pub page_count: usize,
    /// The concatenated pages.
    pub pages: Vec<u8>,
}

impl SegmentBuilder {
    /// Builds as many segments as `rows` needs. No two rows may have the same account and ID.
    pub fn build_segments(mut rows: Vec<(AccountKey, EntryRow)>) -> Vec<NewSegment> {
        rows.sort_unstable_by_key(|(account, row)| row.get_sort_key(*account));
        let (accounts, rows): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        let mut segments = Vec::new();
        let mut start_index = 0;
        while start_index < rows.len() {
            let candidate_rows = limit_to_full_cost(&rows[start_index..]);
            let (index, blocks) = encode_concurrently(candidate_rows, || {
                let mut indexer = SegmentIndexer::default();
                for (account, row) in accounts[start_index..].iter().zip(candidate_rows) {
                    indexer.add_row(*account, row);
                    if indexer.is_full() {
                        break;
                    }
                }
                indexer.encode_index()
            });
            // The terms may have filled the segment before its last candidate.
            let segment_rows = &candidate_rows[..index.row_count];
            let blocks =
                if index.row_count == candidate_rows.len() { blocks } else { encode_blocks(segment_rows) };
            start_index += index.row_count;
            segments.extend(assemble_segment(segment_rows, index, blocks));
        }
        segments
    }

    /// Appends `row`. Rows must be added in the order of [`EntryRow::get_sort_key`].
    pub fn add_row(&mut self, account: AccountKey, row: EntryRow) {
        self.indexer.add_row(account, &row);
        self.rows.push(row);
    }

    /// Whether the segment has reached [`FULL_SEGMENT_COST_BYTES`].
    pub fn is_full(&self) -> bool {
        self.indexer.is_full()
    }

    /// Encodes the segment and resets the builder. Returns `None` if no row was added.
    pub fn finish_segment(&mut self) -> Option<NewSegment> {
        let Self { rows, indexer } = std::mem::take(self);
        let (index, blocks) = encode_concurrently(&rows, || indexer.encode_index());
        assemble_segment(&rows, index, blocks)
    }
}

/// Returns `rows` up to the one with which their cost reaches [`FULL_SEGMENT_COST_BYTES`].
fn limit_to_full_cost(rows: &[EntryRow]) -> &[EntryRow] {
    let mut cost_bytes = 0;
    let last_index = rows.iter().position(|row| {
        cost_bytes += estimate_row_cost_bytes(row);
        cost_bytes >= FULL_SEGMENT_COST_BYTES
    });
    last_index.map_or(rows, |last_index| &rows[..=last_index])
}

/// Compresses `rows` while `encode_index` runs.
fn encode_concurrently(
    rows: &[EntryRow],
    encode_index: impl FnOnce() -> EncodedIndex,
) -> (EncodedIndex, EncodedBlocks) {
    if rows.iter().map(estimate_row_cost_bytes).sum::<usize>() < MIN_PARALLEL_COST_BYTES {
        return (encode_index(), encode_blocks(rows));
    }
    std::thread::scope(|scope| {
        let compression_thread = scope.spawn(|| encode_blocks(rows));
        (encode_index(), compression_thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// Returns the segment that has `rows`, or `None` if there are none.
fn assemble_segment(rows: &[EntryRow], index: EncodedIndex, blocks: EncodedBlocks) -> Option<NewSegment> {
    let EncodedIndex { cost_bytes, parts, value_filter, dictionary, .. } = index;
    let last_received_at = rows.iter().map(|row| row.received_at).max()?;
    let segment_bytes = Layout::encode_segment([
        &encode_filter(rows.iter().map(|row| FilterKey::from_id(row.id))),
        &value_filter,
        &blocks.block_index,
        &dictionary.term_index,
        &encode_column(rows.iter().map(|row| row.id.time().millis())),
        &encode_column(rows.iter().map(|row| row.offset)),
        &blocks.compression_dictionary,
        &blocks.blocks,
        &dictionary.blocks,
    ]);
    let key = rand::random_range(1..SegmentKey::MAX);
    let pages = encode_pages(key, &segment_bytes);
    let page_count = pages.len().div_ceil(PAGE_BYTES);
    Some(NewSegment { key, cost_bytes, last_received_at, parts, page_count, pages })
}

#[cfg(test)]
mod tests {
    use annal_shared::{Entry, EntryId, Position, PositionedEntry};

    use super::*;
    use crate::segment::decompress_segment;

    #[test]
    fn build_segments_stores_each_row_once_if_the_terms_fill_a_segment() {
        const WORDS_PER_ENTRY: usize = 30_000;
        let create_row = |index: usize| {
            let words: String = (0..WORDS_PER_ENTRY)
                .map(|number| format!("{:x} ", index * WORDS_PER_ENTRY + number))
                .collect();
            let entry = Entry::new(EntryId::from_u128(index as u128), "acme", "user.login")
                .summary(format!("<row {index}> {words}"));
            EntryRow::new(&PositionedEntry {
                entry: entry.into(),
                position: Position { topic: "log".into(), partition: 0, offset: index as i64 },
                received_at: Time::EPOCH,
                redaction: None,
                blinding: None,
            })
        };
        let rows: Vec<_> = (0..20).map(create_row).collect();
        let segments = SegmentBuilder::build_segments(rows.iter().map(|row| (1, row.clone())).collect());
        let row_counts: Vec<_> = segments.iter().map(|segment| segment.parts[0].ordinals.len()).collect();
        assert_eq!(row_counts, [18, 2]);
        for (segment, expected_indexes) in segments.iter().zip([0..18, 18..20]) {
            let content = decompress_segment(segment.key, &segment.pages).unwrap();
            let content = String::from_utf8_lossy(&content);
            let is_stored = |index: &usize| content.contains(&format!("<row {index}>"));
            assert_eq!(Vec::from_iter((0..rows.len()).filter(is_stored)), Vec::from_iter(expected_indexes));
        }
    }
}
