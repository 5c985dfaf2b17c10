//! Loads the headers and decoded sections of many segments at once, through the cache.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::fast::RandomState;

use super::{ByteRange, CachePolicy, read_ranges};
use crate::segment::SegmentKey;
use crate::segment::layout::{HEADER_BYTES, Layout, Section};
use crate::{Connection, Result, StoreError};

/// One value for each of some segments.
pub(crate) type SegmentMap<T> = HashMap<SegmentKey, T, RandomState>;

/// Returns the values that `get_cached` finds, and the distinct keys for which it finds none.
fn split_by_cache<T>(
    segment_keys: &[SegmentKey],
    get_cached: impl Fn(SegmentKey) -> Option<T>,
) -> (SegmentMap<T>, Vec<SegmentKey>) {
    let mut distinct_keys = segment_keys.to_vec();
    distinct_keys.sort_unstable();
    distinct_keys.dedup();
    let mut cached_values = SegmentMap::with_capacity_and_hasher(distinct_keys.len(), RandomState::default());
    distinct_keys.retain(|key| get_cached(*key).map(|value| cached_values.insert(*key, value)).is_none());
    (cached_values, distinct_keys)
}

/// Returns the header of each of `segment_keys`, which may have duplicates.
pub(crate) async fn load_layouts(
    connection: &mut Connection,
    segment_keys: &[SegmentKey],
) -> Result<SegmentMap<Layout>> {
    let (mut layouts, uncached_keys) =
        split_by_cache(segment_keys, |key| connection.segment_cache.get_layout(key));
    let ranges: Vec<_> = uncached_keys
        .iter()
        .map(|&segment_key| ByteRange { segment_key, offsets: 0..HEADER_BYTES })
        .collect();
    let headers = read_ranges(connection, &ranges, CachePolicy::Insert).await?;
    for (segment_key, header) in uncached_keys.into_iter().zip(headers) {
        let layout = Layout::decode(&header).ok_or_else(|| StoreError::from_segment(segment_key))?;
        connection.segment_cache.insert_layout(segment_key, layout);
        layouts.insert(segment_key, layout);
    }
    Ok(layouts)
}

/// Returns the section `S` of each of `segment_keys`, which may have duplicates.
pub(crate) async fn load_sections<S: Section>(
    connection: &mut Connection,
    segment_keys: &[SegmentKey],
) -> Result<SegmentMap<Arc<S>>> {
    let (sections, _) =
        load_sections_and_ranges(connection, segment_keys, Vec::new(), CachePolicy::Skip).await?;
    Ok(sections)
}

/// Like [`load_sections`], and also returns the bytes of `ranges`. It reads both in the same round trip.
pub(super) async fn load_sections_and_ranges<S: Section>(
    connection: &mut Connection,
    segment_keys: &[SegmentKey],
    mut ranges: Vec<ByteRange>,
    cache_policy: CachePolicy,
) -> Result<(SegmentMap<Arc<S>>, Vec<Bytes>)> {
    let (mut sections, uncached_keys) =
        split_by_cache(segment_keys, |key| connection.segment_cache.get_section(key));
    if uncached_keys.is_empty() {
        return Ok((sections, read_ranges(connection, &ranges, cache_policy).await?));
    }
    let layouts = load_layouts(connection, &uncached_keys).await?;
    let range_count = ranges.len();
    for &segment_key in &uncached_keys {
        ranges.push(ByteRange { segment_key, offsets: layouts[&segment_key].get_range(S::ID) });
    }
    let mut range_bytes = read_ranges(connection, &ranges, cache_policy).await?;
    let encoded_sections = range_bytes.split_off(range_count);
    for (segment_key, section_bytes) in uncached_keys.into_iter().zip(encoded_sections) {
        let section = S::decode(&section_bytes, &layouts[&segment_key]);
        let section = Arc::new(section.ok_or_else(|| StoreError::from_segment(segment_key))?);
        connection.segment_cache.insert_section(segment_key, section.clone());
        sections.insert(segment_key, section);
    }
    Ok((sections, range_bytes))
}
