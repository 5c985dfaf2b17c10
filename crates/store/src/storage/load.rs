//! Loads entries by their ordinals. Each block is fetched and decompressed at most once.

use std::sync::Arc;

use super::sections::load_sections_and_ranges;
use super::{ByteRange, CachePolicy, Part, load_sections};
use crate::rows::EntryRow;
use crate::segment::block_decoder::CompressionDictionary;
use crate::segment::blocks::BlockIndex;
use crate::segment::{Ordinal, SegmentKey};
use crate::{Connection, Result, StoreError};

/// The maximum size of the uncompressed blocks that one statement fetches.
const MAX_FETCHED_BYTES: usize = 8 * 1024 * 1024;

/// An entry of a part.
#[derive(Clone, Copy)]
pub struct EntryLocation<'a> {
    pub part: &'a Part,
    pub ordinal: Ordinal,
}

/// Calls `visit(index, row)` with the stored row, without patches, at each index of `addresses`, in ascending
/// order of address. `addresses` must be distinct.
pub(super) async fn visit_stored_rows(
    connection: &mut Connection,
    addresses: &[(SegmentKey, Ordinal)],
    cache_policy: CachePolicy,
    mut visit: impl FnMut(usize, EntryRow<&[u8]>),
) -> Result<()> {
    let mut sorted_indexes = Vec::from_iter(0..addresses.len());
    sorted_indexes.sort_unstable_by_key(|index| addresses[*index]);
    let mut segment_keys: Vec<_> = sorted_indexes.iter().map(|index| addresses[*index].0).collect();
    segment_keys.dedup();
    let block_indexes = load_sections::<BlockIndex>(connection, &segment_keys).await?;
    let mut remaining_indexes = &sorted_indexes[..];
    while !remaining_indexes.is_empty() {
        let mut ranges = Vec::new();
        let mut block_requests = Vec::new();
        let mut total_bytes = 0;
        while let Some(first_index) = remaining_indexes.first()
            && total_bytes < MAX_FETCHED_BYTES
        {
            let (segment_key, ordinal) = addresses[*first_index];
            let block_index = &block_indexes[&segment_key];
            let block_info = block_index
                .0
                .get(block_index.find_block(ordinal))
                .ok_or_else(|| StoreError::from_segment(segment_key))?;
            let block_end = (segment_key, block_info.ordinals.end);
            let index_count =
                remaining_indexes.iter().take_while(|index| addresses[**index] < block_end).count();
            let (indexes_in_block, later_indexes) = remaining_indexes.split_at(index_count);
            remaining_indexes = later_indexes;
            total_bytes += block_info.uncompressed_bytes as usize;
            let cached_block = connection.segment_cache.get_block(segment_key, block_info.ordinals.start);
            if cached_block.is_none() {
                ranges.push(ByteRange { segment_key, offsets: block_info.byte_range.clone() });
            }
            block_requests.push((segment_key, block_info, indexes_in_block, cached_block));
        }
        let block_segment_keys: Vec<_> = ranges.iter().map(|range| range.segment_key).collect();
        let (dictionaries, compressed_blocks) = load_sections_and_ranges::<CompressionDictionary>(
            connection,
            &block_segment_keys,
            ranges,
            cache_policy,
        )
        .await?;
        let mut compressed_blocks = compressed_blocks.into_iter();
        for (segment_key, block_info, indexes, cached_block) in block_requests {
            let create_error = || StoreError::from_segment(segment_key);
            let decompress_block = || {
                let block =
                    dictionaries[&segment_key].decompress_block(block_info, &compressed_blocks.next()?);
                let block = Arc::new(block?);
                if cache_policy == CachePolicy::Insert {
                    connection.segment_cache.insert_block(
                        segment_key,
                        block_info.ordinals.start,
                        block.clone(),
                    );
                }
                Some(block)
            };
            let block = cached_block.or_else(decompress_block).ok_or_else(create_error)?;
            let mut block_reader = block.create_reader();
            let mut next_ordinal = block_info.ordinals.start;
            for &index in indexes {
                let (_, ordinal) = addresses[index];
                for _ in next_ordinal..ordinal {
                    block_reader.read_row().ok_or_else(create_error)?;
                }
                visit(index, block_reader.read_row().ok_or_else(create_error)?);
                next_ordinal = ordinal + 1;
            }
        }
    }
    Ok(())
}

/// Returns the patched row at each of the distinct `locations`, with `None` for an entry that is removed or below its
/// floor. The result is truncated once the rows total about `max_bytes`, but it always includes the first location.
pub async fn load_rows(
    connection: &mut Connection,
    locations: &[EntryLocation<'_>],
    max_bytes: usize,
) -> Result<Vec<Option<EntryRow>>> {
    load_rows_with_policy(connection, locations, max_bytes, CachePolicy::Insert).await
}

/// Like [`load_rows`], and caches the blocks only if `cache_policy` allows it.
pub(crate) async fn load_rows_with_policy(
    connection: &mut Connection,
    locations: &[EntryLocation<'_>],
    max_bytes: usize,
    cache_policy: CachePolicy,
) -> Result<Vec<Option<EntryRow>>> {
    if locations.is_empty() {
        return Ok(Vec::new());
    }
    let mut addresses: Vec<_> =
        locations.iter().map(|location| (location.part.segment_key, location.ordinal)).collect();
    if addresses.len().saturating_mul(annal_shared::limits::MAX_ENTRY_BYTES) > max_bytes {
        let segment_keys: Vec<_> = addresses.iter().map(|(segment_key, _)| *segment_key).collect();
        let block_indexes = load_sections::<BlockIndex>(connection, &segment_keys).await?;
        let mut total_bytes = 0;
        let limit_index = addresses.iter().position(|(segment_key, ordinal)| {
            total_bytes += block_indexes[segment_key].estimate_entry_bytes(*ordinal);
            total_bytes >= max_bytes
        });
        addresses.truncate(limit_index.map_or(usize::MAX, |index| index + 1));
    }
    let mut rows = vec![None; addresses.len()];
    let visit_row = |index: usize, row: EntryRow<&[u8]>| {
        let part = locations[index].part;
        if row.id.time() >= part.floor {
            rows[index] = part.patches.apply_to_row(row.to_owned_row());
        }
    };
    visit_stored_rows(connection, &addresses, cache_policy, visit_row).await?;
    Ok(rows)
}
