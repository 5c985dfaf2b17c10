//! Finds stored entries by account and ID, which G4 needs for every new record.
//!
//! A new ID is usually above every part of its account, so the catalogue alone excludes it. The segments' Bloom
//! filters exclude most other new IDs. Only the remainder reads a block.

use std::sync::Arc;

use annal_shared::EntryId;

use super::load::visit_stored_rows;
use super::{ACCOUNT_SELECT, CachePolicy, PART_SELECT, Part, decode_joined_parts, load_sections};
use crate::rows::{AccountKey, EntryRow};
use crate::segment::Ordinal;
use crate::segment::blocks::BlockIndex;
use crate::segment::bloom_filter::{FilterKey, IdFilter};
use crate::{Connection, Result};

/// The number of segments whose filters or block indexes are in memory at once.
const SEGMENTS_PER_BATCH: usize = 32;

/// An account and an ID, which identify an entry.
pub type EntryKey = (AccountKey, EntryId);

/// The location of a stored entry.
#[derive(Clone)]
pub struct FoundEntry {
    pub key: EntryKey,
    pub part: Arc<Part>,
    pub ordinal: Ordinal,
    /// The size of the packed entry.
    pub body_bytes: usize,
}

/// Returns each part that may have some of `sorted_keys`, with their IDs. It reads only resident sections, and so
/// never waits for the object store. The parts hide only what is deleted, because G4 also applies to hidden entries.
pub async fn find_possible_parts(
    connection: &mut Connection,
    sorted_keys: &[EntryKey],
) -> Result<Vec<(Part, Vec<EntryId>)>> {
    let id_ranges =
        sorted_keys.chunk_by(|(account, _), (next_account, _)| account == next_account).map(|keys| {
            let (account, first_id) = keys[0];
            let (_, last_id) = keys[keys.len() - 1];
            [account.into(), first_id.into(), last_id.into()]
        });
    let statement = connection.build_lookup(
        "segment_parts p CROSS JOIN accounts a",
        &format!("{PART_SELECT}, {ACCOUNT_SELECT}"),
        "p.account = account_key AND p.max_id >= first_id AND p.min_id <= last_id AND a.key = p.account",
    );
    let mut parts = Vec::new();
    let input_columns = ["account_key", "first_id", "last_id"];
    connection
        .stream_with_rows(input_columns, id_ranges.collect(), &statement, decode_joined_parts(&mut parts))
        .await?;
    if parts.is_empty() {
        return Ok(Vec::new());
    }

    let get_key_indexes = |part: &Part| {
        sorted_keys.partition_point(|key| *key < (part.account, part.min_id))
            ..sorted_keys.partition_point(|key| *key <= (part.account, part.max_id))
    };
    parts.retain(|part| !get_key_indexes(part).is_empty());
    for part in &mut parts {
        part.floor = part.deletion_floor;
    }
    parts.sort_unstable_by_key(|part| part.segment_key);
    let filter_keys: Vec<_> = sorted_keys.iter().map(|(_, id)| FilterKey::from_id(*id)).collect();
    let mut segment_keys: Vec<_> = parts.iter().map(|part| part.segment_key).collect();
    segment_keys.dedup();
    let mut remaining_parts = parts.into_iter().peekable();
    let mut possible_parts = Vec::new();
    for segment_batch in segment_keys.chunks(SEGMENTS_PER_BATCH) {
        let filters = load_sections::<IdFilter>(connection, segment_batch).await?;
        while let Some(part) = remaining_parts.next_if(|part| filters.contains_key(&part.segment_key)) {
            let filter = &filters[&part.segment_key];
            let possible_indexes =
                get_key_indexes(&part).filter(|index| filter.may_contain(filter_keys[*index]));
            let ids: Vec<_> = possible_indexes.map(|index| sorted_keys[index].1).collect();
            if !ids.is_empty() {
                possible_parts.push((part, ids));
            }
        }
    }
    Ok(possible_parts)
}

/// Returns those of `sorted_keys` that are stored and not removed, sorted by key. Floors are not applied.
pub async fn find_entries(connection: &mut Connection, sorted_keys: &[EntryKey]) -> Result<Vec<FoundEntry>> {
    let possible_parts: Vec<_> = find_possible_parts(connection, sorted_keys)
        .await?
        .into_iter()
        .map(|(part, ids)| (Arc::new(part), ids))
        .collect();
    let parts_by_segment: Vec<_> = possible_parts
        .chunk_by(|(part, _), (next_part, _)| part.segment_key == next_part.segment_key)
        .collect();
    let mut found_entries = Vec::new();
    for segment_batch in parts_by_segment.chunks(SEGMENTS_PER_BATCH) {
        let segment_keys: Vec<_> = segment_batch.iter().map(|parts| parts[0].0.segment_key).collect();
        let block_indexes = load_sections::<BlockIndex>(connection, &segment_keys).await?;
        let mut addresses = Vec::new();
        let mut address_parts = Vec::new();
        for possible_part @ (part, ids) in segment_batch.iter().copied().flatten() {
            let mut next_ordinal = 0;
            for &id in ids {
                let ordinals =
                    block_indexes[&part.segment_key].narrow_ordinals(part.ordinals.clone(), id, id);
                addresses.extend(
                    (ordinals.start.max(next_ordinal)..ordinals.end)
                        .map(|ordinal| (part.segment_key, ordinal)),
                );
                next_ordinal = ordinals.end;
            }
            address_parts.resize(addresses.len(), possible_part);
        }
        let visit_row = |index: usize, row: EntryRow<&[u8]>| {
            let (part, ids) = address_parts[index];
            if ids.binary_search(&row.id).is_ok() && !part.patches.get(row.id).is_removed {
                found_entries.push(FoundEntry {
                    key: (part.account, row.id),
                    part: part.clone(),
                    ordinal: addresses[index].1,
                    body_bytes: row.body.len(),
                });
            }
        };
        visit_stored_rows(connection, &addresses, CachePolicy::Insert, visit_row).await?;
    }
    found_entries.sort_unstable_by_key(|found_entry| found_entry.key);
    Ok(found_entries)
}
