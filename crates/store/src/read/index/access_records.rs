//! Removes access records from the matches of a search.
//!
//! Nearly every read excludes them. A negated term would decode a block of each segment's dictionary on every read, so
//! their ordinals are cached instead.

use std::sync::Arc;

use annal_shared::access_log::ACCESS_RECORD_TYPE;
use annal_shared::{Field, FilterTerm};

use super::{SegmentMatches, TermRange, for_each_term};
use crate::segment::postings::Postings;
use crate::segment::{Ordinal, SegmentKey};
use crate::storage::{ByteRange, CachePolicy, SegmentMap, load_layouts, read_ranges};
use crate::{Connection, Result};

/// Removes the access records from `matches_by_segment`, and then the segments that have no match left. No patch
/// changes an entry's type, so the dictionary is exact.
pub(super) async fn remove_access_records(
    connection: &mut Connection,
    matches_by_segment: &mut SegmentMap<SegmentMatches>,
) -> Result<()> {
    let mut uncached_keys = Vec::new();
    matches_by_segment.retain(|segment_key, matches| {
        match connection.segment_cache.get_access_ordinals(*segment_key) {
            Some(ordinals) => matches.remove_ordinals(&ordinals),
            None => uncached_keys.push(*segment_key),
        }
        !matches.possible_ordinals.is_empty()
    });
    if uncached_keys.is_empty() {
        return Ok(());
    }
    // The future is large, and a read of cached segments never creates it.
    let ordinals_by_segment = Box::pin(load_access_ordinals(connection, &uncached_keys)).await?;
    for (segment_key, ordinals) in uncached_keys.into_iter().zip(ordinals_by_segment) {
        if let Some(matches) = matches_by_segment.get_mut(&segment_key) {
            matches.remove_ordinals(&ordinals);
        }
        connection.segment_cache.insert_access_ordinals(segment_key, Arc::from(ordinals));
    }
    matches_by_segment.retain(|_, matches| !matches.possible_ordinals.is_empty());
    Ok(())
}

/// Returns the sorted ordinals of the access records of each of `segment_keys`. It reads a segment's dictionary, which
/// may be in the object store, only if the segment's value filter has the type.
async fn load_access_ordinals(
    connection: &mut Connection,
    segment_keys: &[SegmentKey],
) -> Result<Vec<Vec<Ordinal>>> {
    let type_term = FilterTerm { field: Field::Type, kind: "".into(), value: ACCESS_RECORD_TYPE.into() };
    let term_range = TermRange::from_field_value(&type_term);
    let value_key = term_range.value_key.expect("the range of one value has a `value_key`");
    let layouts = load_layouts(connection, segment_keys).await?;
    let filter_ranges: Vec<ByteRange> = (segment_keys.iter())
        .map(|segment_key| super::locate_filter_block(*segment_key, &layouts[segment_key], value_key))
        .collect();
    let filter_blocks = read_ranges(connection, &filter_ranges, CachePolicy::Insert).await?;
    let segment_indexes: Vec<_> =
        (0..segment_keys.len()).filter(|index| value_key.may_be_in_block(&filter_blocks[*index])).collect();
    let lookups: Vec<_> = segment_indexes.iter().map(|index| (segment_keys[*index], &term_range)).collect();
    let mut ordinals_by_segment = vec![Vec::new(); segment_keys.len()];
    let add_postings = |lookup_index: usize, _: &[u8], postings: Postings<'_>| {
        let ordinals = &mut ordinals_by_segment[segment_indexes[lookup_index]];
        postings.for_each_in(0..Ordinal::MAX, |ordinal| ordinals.push(ordinal));
    };
    for_each_term(connection, &lookups, add_postings).await?;
    Ok(ordinals_by_segment)
}

impl SegmentMatches {
    /// Removes `sorted_ordinals`, which may extend beyond the window.
    fn remove_ordinals(&mut self, sorted_ordinals: &[Ordinal]) {
        let window = self.possible_ordinals.get_window();
        let start_index = sorted_ordinals.partition_point(|ordinal| *ordinal < window.start);
        for &ordinal in sorted_ordinals[start_index..].iter().take_while(|ordinal| **ordinal < window.end) {
            self.possible_ordinals.remove(ordinal);
            self.certain_ordinals.remove(ordinal);
        }
    }
}
