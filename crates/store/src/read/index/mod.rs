//! Finds the entries of a segment that may match a filter, from the segment's term dictionary.

mod access_records;
mod compile;
mod ordinal_set;
mod plan;
mod term_range;

use std::ops::Range;

use annal_shared::EntryId;

pub(super) use self::ordinal_set::OrdinalSet;
pub(super) use self::plan::{SearchPlan, SegmentMatches};
pub(super) use self::term_range::TermRange;
use crate::segment::blocks::BlockIndex;
use crate::segment::bloom_filter::{FilterKey, IdFilter};
use crate::segment::dictionary::{TermIndex, decode_term_range};
use crate::segment::layout::{Layout, SectionId};
use crate::segment::postings::Postings;
use crate::segment::{Ordinal, SegmentKey};
use crate::storage::{ByteRange, CachePolicy, Part, SegmentMap, load_layouts, load_sections, read_ranges};
use crate::{Connection, Result, StoreError};

/// The maximum size of the term blocks that one statement fetches, unless one lookup needs more.
const MAX_FETCHED_BYTES: usize = 8 * 1024 * 1024;
/// The memory for the postings of the segments that are searched together.
const MAX_BITMAP_BYTES: usize = 16 * 1024 * 1024;

/// The search of some parts of one segment.
struct SegmentSearch<'a> {
    segment_key: SegmentKey,
    parts: &'a [&'a Part],
    /// The smallest range of ordinals that contains `parts`.
    window: Range<Ordinal>,
    /// For each of the plan's term ranges, whether the segment may have a term in it.
    may_have_terms: Vec<bool>,
}

/// Evaluates `plan` on `parts`. The result omits each segment in which no entry can match, and is unspecified for the
/// ordinals between `parts`.
pub(super) async fn search_parts(
    connection: &mut Connection,
    plan: &SearchPlan,
    mut parts: Vec<&Part>,
) -> Result<SegmentMap<SegmentMatches>> {
    parts.sort_unstable_by_key(|part| (part.segment_key, part.ordinals.start));
    let mut searches: Vec<_> = (parts.chunk_by(|part, next_part| part.segment_key == next_part.segment_key))
        .map(|parts| SegmentSearch {
            segment_key: parts[0].segment_key,
            parts,
            window: parts[0].ordinals.start..parts[parts.len() - 1].ordinals.end,
            may_have_terms: vec![true; plan.term_ranges.len()],
        })
        .collect();
    apply_value_filters(connection, plan, &mut searches).await?;
    searches.retain(|search| {
        plan.may_match(&search.may_have_terms)
            || search.parts.iter().any(|part| part.patches.has_value_targets())
    });
    // Each lookup needs two bits for each ordinal of its window.
    let max_window_length = searches.iter().map(|search| search.window.len()).max().unwrap_or(0);
    let bytes_per_search = max_window_length / 4 * plan.term_ranges.len();
    let mut matches_by_segment = SegmentMap::default();
    for search_batch in searches.chunks((MAX_BITMAP_BYTES / bytes_per_search.max(1)).max(1)) {
        run_searches(connection, plan, search_batch, &mut matches_by_segment).await?;
    }
    if !plan.includes_access_log {
        access_records::remove_access_records(connection, &mut matches_by_segment).await?;
    }
    Ok(matches_by_segment)
}

/// Adds the result of each of `searches` that has a possible match to `matches_by_segment`.
async fn run_searches(
    connection: &mut Connection,
    plan: &SearchPlan,
    searches: &[SegmentSearch<'_>],
    matches_by_segment: &mut SegmentMap<SegmentMatches>,
) -> Result<()> {
    let mut lookups = Vec::new();
    let mut windows = Vec::new();
    let mut postings_by_lookup: Vec<Option<SegmentMatches>> = Vec::new();
    for search in searches {
        for (term_range, _) in
            plan.term_ranges.iter().zip(&search.may_have_terms).filter(|(_, may_have)| **may_have)
        {
            lookups.push((search.segment_key, term_range));
            postings_by_lookup.push(None);
            windows.push(&search.window);
        }
    }
    let add_postings = |lookup_index: usize, _: &[u8], postings: Postings<'_>| {
        let window = windows[lookup_index];
        let matches = &mut postings_by_lookup[lookup_index];
        matches
            .get_or_insert_with(|| SegmentMatches::new_exact(OrdinalSet::new_empty(window.clone())))
            .add_postings(postings);
    };
    for_each_term(connection, &lookups, add_postings).await?;

    let mut postings_by_lookup = postings_by_lookup.into_iter();
    for search in searches {
        let postings_by_range: Vec<_> = search
            .may_have_terms
            .iter()
            .map(|may_have| if *may_have { postings_by_lookup.next()? } else { None })
            .collect();
        let mut ordinals_by_id_set = Vec::new();
        for id_ranges in &plan.id_sets {
            ordinals_by_id_set.push(find_blocks_of_ids(connection, search, id_ranges).await?);
        }
        let mut matches = plan.evaluate_plan(search.window.clone(), &postings_by_range, &ordinals_by_id_set);
        apply_patches(connection, plan, search, &mut matches).await?;
        if !matches.possible_ordinals.is_empty() {
            matches_by_segment.insert(search.segment_key, matches);
        }
    }
    Ok(())
}

/// Clears `may_have_terms` for each exact value that a segment's Bloom filter excludes. The filters are resident, so a
/// timeline reads only the objects that have its reference.
async fn apply_value_filters(
    connection: &mut Connection,
    plan: &SearchPlan,
    searches: &mut [SegmentSearch<'_>],
) -> Result<()> {
    if plan.value_keys.is_empty() {
        return Ok(());
    }
    let segment_keys: Vec<_> = searches.iter().map(|search| search.segment_key).collect();
    let layouts = load_layouts(connection, &segment_keys).await?;
    let mut ranges = Vec::new();
    for segment_key in segment_keys {
        let layout = &layouts[&segment_key];
        for value_key in &plan.value_keys {
            ranges.push(locate_filter_block(segment_key, layout, *value_key));
        }
    }
    let filter_blocks = read_ranges(connection, &ranges, CachePolicy::Insert).await?;
    for (search, filter_blocks) in searches.iter_mut().zip(filter_blocks.chunks(plan.value_keys.len())) {
        for (may_have, term_range) in search.may_have_terms.iter_mut().zip(&plan.term_ranges) {
            if let Some(value_key) = term_range.value_key
                && let Ok(key_index) = plan.value_keys.binary_search(&value_key)
            {
                *may_have = value_key.may_be_in_block(&filter_blocks[key_index]);
            }
        }
    }
    Ok(())
}

/// Returns the block of a segment's value filter that decides `value_key`.
fn locate_filter_block(segment_key: SegmentKey, layout: &Layout, value_key: FilterKey) -> ByteRange {
    let filter_range = layout.get_range(SectionId::ValueFilter);
    let Range { start, end } = value_key.get_block_range(filter_range.len());
    ByteRange { segment_key, offsets: filter_range.start + start as u32..filter_range.start + end as u32 }
}

/// Returns the ordinals of the blocks that may have an ID in one of the inclusive `id_ranges`.
async fn find_blocks_of_ids(
    connection: &mut Connection,
    search: &SegmentSearch<'_>,
    id_ranges: &[(EntryId, EntryId)],
) -> Result<OrdinalSet> {
    let segment_key = search.segment_key;
    let mut ordinals = OrdinalSet::new_empty(search.window.clone());
    for &(min_id, max_id) in id_ranges {
        let overlaps_range = |part: &Part| part.min_id <= max_id && part.max_id >= min_id;
        if !search.parts.iter().any(|part| overlaps_range(part)) {
            continue;
        }
        if min_id == max_id {
            let filters = load_sections::<IdFilter>(connection, &[segment_key]).await?;
            if !filters[&segment_key].may_contain(FilterKey::from_id(min_id)) {
                continue;
            }
        }
        let block_indexes = load_sections::<BlockIndex>(connection, &[segment_key]).await?;
        for part in search.parts.iter().filter(|part| overlaps_range(part)) {
            let block_ordinals =
                block_indexes[&segment_key].narrow_ordinals(part.ordinals.clone(), min_id, max_id);
            block_ordinals.for_each(|ordinal| ordinals.insert(ordinal));
        }
    }
    Ok(ordinals)
}

/// Marks the entries of each block that has a patch as uncertain, because the dictionary predates the patch.
async fn apply_patches(
    connection: &mut Connection,
    plan: &SearchPlan,
    search: &SegmentSearch<'_>,
    matches: &mut SegmentMatches,
) -> Result<()> {
    for part in search.parts {
        if part.patches.is_empty() {
            continue;
        }
        let block_indexes = load_sections::<BlockIndex>(connection, &[search.segment_key]).await?;
        let block_index = &block_indexes[&search.segment_key];
        let mut next_ordinal = 0;
        for (id, patch) in part.patches.iter() {
            let block_ordinals = block_index.narrow_ordinals(part.ordinals.clone(), id, id);
            for ordinal in block_ordinals.start.max(next_ordinal)..block_ordinals.end {
                matches.certain_ordinals.remove(ordinal);
                // A redaction only removes terms, so it creates a match only through a negation.
                if plan.has_negation {
                    matches.possible_ordinals.insert(ordinal);
                }
            }
            // A value redaction also adds terms, such as a pseudonym.
            if !patch.value_targets.is_empty() {
                block_ordinals.clone().for_each(|ordinal| matches.possible_ordinals.insert(ordinal));
            }
            next_ordinal = block_ordinals.end;
        }
    }
    Ok(())
}

/// Calls `visit(lookup_index, term, postings)` for each term that the segment of each of `lookups` has in its range.
pub(super) async fn for_each_term(
    connection: &mut Connection,
    lookups: &[(SegmentKey, &TermRange)],
    mut visit: impl FnMut(usize, &[u8], Postings<'_>),
) -> Result<()> {
    let segment_keys: Vec<_> = lookups.iter().map(|(segment_key, _)| *segment_key).collect();
    let term_indexes = load_sections::<TermIndex>(connection, &segment_keys).await?;
    let mut lookup_index = 0;
    while lookup_index < lookups.len() {
        let mut ranges = Vec::new();
        let mut total_bytes = 0;
        while let Some(&(segment_key, term_range)) = lookups.get(lookup_index + ranges.len())
            && total_bytes < MAX_FETCHED_BYTES
        {
            let offsets =
                term_indexes[&segment_key].find_byte_range(&term_range.lower_bound, &term_range.upper_bound);
            total_bytes += offsets.len();
            ranges.push(ByteRange { segment_key, offsets });
        }
        for term_blocks in read_ranges(connection, &ranges, CachePolicy::Insert).await? {
            let (segment_key, term_range) = lookups[lookup_index];
            let visit_term = |term: &[u8], mut postings: Postings<'_>| {
                postings.is_certain &= !(postings.is_abbreviated && term_range.has_value_test());
                if postings.is_abbreviated || term_range.accepts_term(term) {
                    visit(lookup_index, term, postings);
                }
            };
            decode_term_range(&term_blocks, &term_range.lower_bound, &term_range.upper_bound, visit_term)
                .ok_or_else(|| StoreError::from_segment(segment_key))?;
            lookup_index += 1;
        }
    }
    Ok(())
}
