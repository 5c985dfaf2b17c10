//! Merges the matching entries of many parts into scan order.
//!
//! An entry's ID is known only once its block is loaded, so the merge works with bounds: a part's ID range, and the
//! first ID of each block. A loaded entry is released once no bound precedes it. Parts are searched only when the
//! merge reaches them.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;

use annal_shared::{EntryId, Order};

use super::id_range::{IdRange, SortKey};
use super::index::{SearchPlan, SegmentMatches, search_parts};
use crate::rows::EntryRow;
use crate::segment::Ordinal;
use crate::segment::blocks::BlockIndex;
use crate::storage::{EntryLocation, Part, SegmentMap, load_rows, load_sections};
use crate::{Connection, Result};

/// The number of segments that the first search covers. It quadruples with each search, up to the maximum.
const MIN_SEGMENTS_PER_SEARCH: usize = 4;
const MAX_SEGMENTS_PER_SEARCH: usize = 64;
/// One call of [`PartMerger::load_candidates`] runs at most this many searches.
const MAX_SEARCHES_PER_LOAD: usize = 6;
/// The buffered rows are dropped above this total size, and loaded again when they are released.
const MAX_BUFFERED_BYTES: usize = 16 * 1024 * 1024;

/// A part, and the IDs that are read from it.
pub(super) struct PartRange {
    pub part: Arc<Part>,
    pub range: IdRange,
}

/// An entry in its part's range that may match the filter.
pub(super) struct Candidate {
    pub row: EntryRow,
    pub part: Arc<Part>,
    /// Whether the index alone proves the match.
    pub is_certain: bool,
}

/// A searched part that has candidates.
struct OpenPart {
    part: Arc<Part>,
    range: IdRange,
    segment: Arc<(SegmentMatches, Arc<BlockIndex>)>,
    /// The ordinals that are not selected for loading yet.
    remaining_ordinals: Range<Ordinal>,
}

/// A loaded entry that an unloaded one may still precede.
struct BufferedEntry {
    sort_key: SortKey,
    order: Order,
    part: Arc<Part>,
    ordinal: Ordinal,
    is_certain: bool,
    row: Option<EntryRow>,
}

impl BufferedEntry {
    /// Compares by ID, and then by account name, both in scan order.
    fn compare_with(&self, other_entry: &Self) -> Ordering {
        self.sort_key.cmp(&other_entry.sort_key).then_with(|| {
            let name_ordering = self.part.account_name.cmp(&other_entry.part.account_name);
            if self.order == Order::NewestFirst { name_ordering.reverse() } else { name_ordering }
        })
    }
}

impl OpenPart {
    /// Returns the next candidate's ordinal.
    fn peek_ordinal(&self) -> Option<Ordinal> {
        let possible_ordinals = &self.segment.0.possible_ordinals;
        match self.range.order {
            Order::NewestFirst => possible_ordinals.find_last(self.remaining_ordinals.clone()),
            Order::OldestFirst => possible_ordinals.find_first(self.remaining_ordinals.clone()),
        }
    }

    fn skip_through(&mut self, ordinal: Ordinal) {
        match self.range.order {
            Order::NewestFirst => self.remaining_ordinals.end = ordinal,
            Order::OldestFirst => self.remaining_ordinals.start = ordinal + 1,
        }
    }

    /// Returns a lower bound of the next candidate's sort key, or `None` if there is no candidate.
    fn compute_bound(&self) -> Option<SortKey> {
        let blocks = &self.segment.1;
        let block_index = blocks.find_block(self.peek_ordinal()?);
        // In descending order the bound is just after the first ID of the following block.
        let (bounding_index, key_increment) =
            if self.range.order == Order::NewestFirst { (block_index + 1, 1) } else { (block_index, 0) };
        let bounding_block =
            blocks.0.get(bounding_index).filter(|block| self.part.ordinals.contains(&block.ordinals.start));
        let block_bound = bounding_block
            .map_or(0, |block| self.range.get_sort_key(block.first_id).saturating_add(key_increment));
        Some(block_bound.max(self.range.get_start_key()))
    }
}

/// The state of one merge. It stays valid between statements, but not after an error.
pub(super) struct PartMerger {
    order: Order,
    /// The parts that are not searched yet, with the nearest one last.
    unopened_parts: Vec<PartRange>,
    segments_per_search: usize,
    /// An element is `None` once its part is exhausted.
    open_parts: Vec<Option<OpenPart>>,
    /// The bound and the index of each of `open_parts` that has a candidate.
    bounds: BinaryHeap<Reverse<(SortKey, usize)>>,
    /// In scan order, with the nearest entry last.
    buffered_entries: Vec<BufferedEntry>,
    /// The first sort key that a part outside this merge may have.
    end_key: Option<SortKey>,
}

impl PartMerger {
    pub fn new(order: Order, mut part_ranges: Vec<PartRange>, end_key: Option<SortKey>) -> Self {
        part_ranges.sort_unstable_by_key(|part_range| Reverse(part_range.range.get_start_key()));
        Self {
            order,
            unopened_parts: part_ranges,
            segments_per_search: MIN_SEGMENTS_PER_SEARCH,
            open_parts: Vec::new(),
            bounds: BinaryHeap::new(),
            buffered_entries: Vec::new(),
            end_key,
        }
    }

    /// Returns the first sort key that an unsearched part may have.
    fn get_unsearched_key(&self) -> Option<SortKey> {
        self.unopened_parts
            .last()
            .map(|part_range| part_range.range.get_start_key())
            .into_iter()
            .chain(self.end_key)
            .min()
    }

    /// Returns the first sort key that an unloaded candidate may have.
    fn get_unloaded_key(&self) -> Option<SortKey> {
        self.bounds
            .peek()
            .map(|Reverse((bound, _))| *bound)
            .into_iter()
            .chain(self.get_unsearched_key())
            .min()
    }

    /// Returns the first ID that an unreleased entry may have, or `None` if there is no such entry.
    pub fn get_next_id(&self) -> Option<EntryId> {
        let buffered_key = self.buffered_entries.last().map(|entry| entry.sort_key);
        let next_key = buffered_key.into_iter().chain(self.get_unloaded_key()).min()?;
        Some(IdRange::decode_sort_key(self.order, next_key))
    }

    /// Returns up to about `max_count` of the next candidates, and about `max_bytes` of them. The result may be empty
    /// even if more follow, but each call advances the merge.
    pub async fn read_candidates(
        &mut self,
        connection: &mut Connection,
        plan: &SearchPlan,
        max_count: usize,
        max_bytes: usize,
    ) -> Result<Vec<Candidate>> {
        if self.count_releasable_entries() == 0 {
            self.load_candidates(connection, plan, max_count, max_bytes).await?;
        }
        let release_count = self.count_releasable_entries().min(max_count);
        let first_index = self.buffered_entries.len() - release_count;
        let unloaded_entries =
            self.buffered_entries[first_index..].iter().rev().filter(|entry| entry.row.is_none());
        let locations: Vec<_> = unloaded_entries
            .map(|entry| EntryLocation { part: &entry.part, ordinal: entry.ordinal })
            .collect();
        let mut reloaded_rows = load_rows(connection, &locations, max_bytes).await?.into_iter();
        let mut candidates = Vec::with_capacity(release_count);
        for _ in 0..release_count {
            let can_release = |entry: &mut BufferedEntry| entry.row.is_some() || reloaded_rows.len() > 0;
            let Some(BufferedEntry { part, is_certain, row, .. }) = self.buffered_entries.pop_if(can_release)
            else {
                break;
            };
            candidates.extend(row.or_else(|| reloaded_rows.next()?).map(|row| Candidate {
                row,
                part,
                is_certain,
            }));
        }
        Ok(candidates)
    }

    fn count_releasable_entries(&self) -> usize {
        let Some(unloaded_key) = self.get_unloaded_key() else { return self.buffered_entries.len() };
        self.buffered_entries.len()
            - self.buffered_entries.partition_point(|entry| entry.sort_key >= unloaded_key)
    }

    /// Loads the `max_count` candidates with the lowest bounds into `buffered_entries`.
    async fn load_candidates(
        &mut self,
        connection: &mut Connection,
        plan: &SearchPlan,
        max_count: usize,
        max_bytes: usize,
    ) -> Result<()> {
        let mut selections = Vec::new();
        let mut selected_bytes = 0;
        let mut search_count = 0;
        while selections.len() < max_count && (selections.is_empty() || selected_bytes < max_bytes) {
            let unsearched_key = self.get_unsearched_key();
            if let Some(&Reverse((bound, part_index))) = self.bounds.peek()
                && unsearched_key.is_none_or(|unsearched_key| bound < unsearched_key)
            {
                self.bounds.pop();
                // A part can be exhausted by reaching the end of its range after its bound was computed.
                let Some(open_part) = &mut self.open_parts[part_index] else { continue };
                let Some(ordinal) = open_part.peek_ordinal() else { continue };
                open_part.skip_through(ordinal);
                selected_bytes += open_part.segment.1.estimate_entry_bytes(ordinal);
                selections.push((part_index, ordinal));
                self.bounds.extend(open_part.compute_bound().map(|bound| Reverse((bound, part_index))));
                continue;
            }
            let Some(next_part) = self.unopened_parts.last() else { break };
            // The selected candidates may fill the page, in which case it must not depend on the object store.
            let should_defer_object_search = next_part.part.is_in_object_store && {
                selections.iter().any(|(part_index, _)| {
                    self.open_parts[*part_index]
                        .as_ref()
                        .is_some_and(|open_part| !open_part.part.is_in_object_store)
                })
            };
            if should_defer_object_search
                || search_count == MAX_SEARCHES_PER_LOAD
                || unsearched_key == self.end_key
            {
                break;
            }
            self.open_next_parts(connection, plan).await?;
            search_count += 1;
        }
        self.load_selections(connection, &selections).await
    }

    /// Searches the nearest unopened parts. They are either all in the database or all in the object store.
    async fn open_next_parts(&mut self, connection: &mut Connection, plan: &SearchPlan) -> Result<()> {
        let is_in_object_store = self.unopened_parts.last().is_some_and(|next| next.part.is_in_object_store);
        // Requests to an object store run concurrently, so each search adds one round trip.
        let max_segment_count =
            if is_in_object_store { MAX_SEGMENTS_PER_SEARCH } else { self.segments_per_search };
        self.segments_per_search = (self.segments_per_search * 4).min(MAX_SEGMENTS_PER_SEARCH);
        let mut segment_keys = Vec::new();
        for PartRange { part, .. } in self.unopened_parts.iter().rev() {
            if part.is_in_object_store != is_in_object_store || segment_keys.len() == max_segment_count {
                break;
            } else if !segment_keys.contains(&part.segment_key) {
                segment_keys.push(part.segment_key);
            }
        }
        // A segment is searched once, for all of its parts.
        let part_ranges: Vec<_> = self
            .unopened_parts
            .extract_if(.., |part_range| segment_keys.contains(&part_range.part.segment_key))
            .collect();
        let parts = part_ranges.iter().map(|part_range| &*part_range.part).collect();
        let matches_by_segment = search_parts(connection, plan, parts).await?;
        let matching_keys: Vec<_> = matches_by_segment.keys().copied().collect();
        let block_indexes = load_sections::<BlockIndex>(connection, &matching_keys).await?;
        let segments: SegmentMap<_> = (matches_by_segment.into_iter())
            .map(|(segment_key, matches)| {
                (segment_key, Arc::new((matches, block_indexes[&segment_key].clone())))
            })
            .collect();
        for PartRange { part, range } in part_ranges {
            let Some(segment) = segments.get(&part.segment_key).cloned() else { continue };
            let remaining_ordinals =
                segment.1.narrow_ordinals(part.ordinals.clone(), range.lower_bound, range.upper_bound);
            let open_part = OpenPart { part, range, segment, remaining_ordinals };
            if let Some(bound) = open_part.compute_bound() {
                self.bounds.push(Reverse((bound, self.open_parts.len())));
                self.open_parts.push(Some(open_part));
            }
        }
        Ok(())
    }

    /// Loads `selections`, which are indexes into `open_parts` with ordinals, and tightens the bounds of those parts.
    async fn load_selections(
        &mut self,
        connection: &mut Connection,
        selections: &[(usize, Ordinal)],
    ) -> Result<()> {
        const IS_OPEN: &str = "a selected part is open";
        let locations: Vec<_> = (selections.iter())
            .map(|&(part_index, ordinal)| EntryLocation {
                part: &self.open_parts[part_index].as_ref().expect(IS_OPEN).part,
                ordinal,
            })
            .collect();
        let rows = load_rows(connection, &locations, usize::MAX).await?;
        for (&(part_index, ordinal), row) in selections.iter().zip(rows) {
            let open_part = self.open_parts[part_index].as_mut().expect(IS_OPEN);
            let Some(row) = row.filter(|row| open_part.range.contains(row.id)) else { continue };
            match open_part.range.narrow_after(row.id) {
                Some(remaining_range) => open_part.range = remaining_range,
                None => open_part.remaining_ordinals = 0..0,
            }
            self.buffered_entries.push(BufferedEntry {
                sort_key: open_part.range.get_sort_key(row.id),
                order: self.order,
                part: open_part.part.clone(),
                ordinal,
                is_certain: open_part.segment.0.certain_ordinals.contains(ordinal),
                row: Some(row),
            });
        }
        // The outdated bounds are too low, so updating the lowest one until it is current gives the true minimum.
        while let Some(&Reverse((bound, part_index))) = self.bounds.peek() {
            let current_bound = self.open_parts[part_index].as_ref().and_then(OpenPart::compute_bound);
            if current_bound == Some(bound) {
                break;
            }
            self.bounds.pop();
            self.bounds.extend(current_bound.map(|bound| Reverse((bound, part_index))));
        }
        for (part_index, _) in selections {
            self.open_parts[*part_index].take_if(|open_part| open_part.peek_ordinal().is_none());
        }
        self.buffered_entries.sort_by(|entry, other_entry| other_entry.compare_with(entry));
        let mut buffered_bytes = 0;
        for entry in self.buffered_entries.iter_mut().rev() {
            buffered_bytes += entry.row.as_ref().map_or(0, |row| row.body.len());
            entry.row.take_if(|_| buffered_bytes > MAX_BUFFERED_BYTES);
        }
        Ok(())
    }
}
