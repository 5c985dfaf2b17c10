//! Loads the stored records of a tree in offset order: entries, hidden entries, tombstones and later copies.

use std::ops::Range;
use std::sync::Arc;

use annal_shared::proof::Blinding;
use annal_shared::{Entry, Erasure, Position, PositionedEntry, RedactionLevel, RejectedRecord, Role};

use super::Tree;
use crate::read::{LocatedOffset, PartitionReader};
use crate::rows::{ErasureRow, REJECTED_RECORD_SELECT, encode_position};
use crate::storage::{CachePolicy, load_rows_with_policy};
use crate::{Connection, Result, Sql, StoreError, define_row};

/// The limits of one batch. They apply to the entries and to the later copies separately.
const MAX_BATCH_RECORDS: usize = 2048;
const MAX_BATCH_BYTES: usize = 4 * 1024 * 1024;

/// A record at a position of a tree's partition, with every stored erasure applied.
#[derive(Clone, Debug)]
pub struct TreeRecord {
    pub positioned_entry: PositionedEntry,
    /// Whether an earlier record is the entry for this ID (G4).
    pub is_later_copy: bool,
    /// Whether the record is below the account's hiding floor. No read may reveal its content or its blinding value.
    pub is_hidden: bool,
}

impl TreeRecord {
    /// Whether only the account and ID remain, as in a tombstone or a purged copy.
    pub fn is_deleted(&self) -> bool {
        self.positioned_entry.entry.kind.is_empty()
    }
}

define_row! {
    /// The offset of a later copy, and the size of its body.
    struct CopySizeRow {
        offset: i64,
        body_bytes: i32,
    }
}

/// Returns a batch of the first records in `offsets`, and advances `offsets.start` past them. The batch may be empty
/// even if more records follow. `connection` must be in a snapshot transaction, because a displacement moves a record
/// from a segment to `unserved`.
pub(super) async fn load_records(
    connection: &mut Connection,
    tree: &Tree,
    offsets: &mut Range<i64>,
    cache_policy: CachePolicy,
) -> Result<Vec<TreeRecord>> {
    let (copy_offsets, mut end_offset) = list_copy_offsets(connection, tree, offsets.clone()).await?;
    let mut partition_reader = PartitionReader::for_tree(tree.get_key(), offsets.start..end_offset);
    let locations = partition_reader.read_locations(connection, MAX_BATCH_RECORDS).await?;
    let entry_locations: Vec<_> = locations.iter().map(LocatedOffset::get_location).collect();
    let rows = load_rows_with_policy(connection, &entry_locations, MAX_BATCH_BYTES, cache_policy).await?;
    end_offset = locations.get(rows.len()).map_or(partition_reader.next_offset(), |location| location.offset);
    if end_offset <= offsets.start {
        return Err(tree.create_mismatch(end_offset, "many stored entries have this offset".to_owned()));
    }

    let create_record = |positioned_entry: PositionedEntry, is_later_copy| {
        let is_hidden = positioned_entry.entry.id.retention_time() < tree.account.hiding_floor;
        TreeRecord { positioned_entry, is_later_copy, is_hidden }
    };
    let mut records = Vec::with_capacity(rows.len());
    for (location, row) in locations.iter().zip(rows) {
        let Some(row) = row.filter(|_| location.offset < end_offset) else { continue };
        let positioned_entry = connection.unpack_entry(&row).await?;
        let expected_position = (tree.coverage.topic_key, tree.coverage.partition, location.offset);
        if (row.topic_key, row.partition, row.offset) != expected_position
            || positioned_entry.entry.account != *tree.account.name
        {
            let detail = format!("entry {} is stored under another account or position", row.id);
            return Err(tree.create_mismatch(location.offset, detail));
        }
        records.push(create_record(positioned_entry, false));
    }
    if copy_offsets.first().is_some_and(|offset| *offset < end_offset) {
        let sql = build_copy_query(tree, REJECTED_RECORD_SELECT, offsets.start..end_offset);
        let copy_rows = connection.fetch_all(sql).await?;
        for later_copy in connection.decode_rejected_records(&copy_rows).await? {
            let mut positioned_entry = unpack_copy(later_copy)?;
            if tree.coverage.role == Role::Erasures && positioned_entry.blinding != Some(Blinding::NOTICE) {
                positioned_entry.entry = Arc::new(load_notice(connection, &positioned_entry.position).await?);
                positioned_entry.blinding = Some(Blinding::NOTICE);
                positioned_entry.redaction = None;
            }
            records.push(create_record(positioned_entry, true));
        }
        records.sort_by_key(|record| record.positioned_entry.position.offset);
    }
    offsets.start = end_offset;
    Ok(records)
}

/// Returns the offsets of the first later copies in `offsets` that fit in a batch, and the offset at which that batch
/// must end.
async fn list_copy_offsets(
    connection: &mut Connection,
    tree: &Tree,
    offsets: Range<i64>,
) -> Result<(Vec<i64>, i64)> {
    let sql = build_copy_query(tree, "u.log_offset, coalesce(length(u.body), 0)", offsets.clone());
    let mut copy_offsets = Vec::new();
    let mut total_bytes = 0;
    for row in connection.fetch_all(sql).await? {
        let CopySizeRow { offset, body_bytes } = row.decode()?;
        if copy_offsets.len() == MAX_BATCH_RECORDS || total_bytes >= MAX_BATCH_BYTES {
            return Ok((copy_offsets, offset));
        }
        copy_offsets.push(offset);
        total_bytes += body_bytes as usize;
    }
    Ok((copy_offsets, offsets.end))
}

fn build_copy_query(tree: &Tree, select_list: &str, offsets: Range<i64>) -> Sql<'static> {
    let sql = Sql::new(format!(
        "SELECT {select_list} FROM unserved u WHERE u.account = $1 AND u.log_topic = $2 AND u.log_partition = $3 \
         AND u.log_offset >= $4 AND u.log_offset < $5 AND u.blinding IS NOT NULL ORDER BY u.log_offset LIMIT {}",
        MAX_BATCH_RECORDS + 1
    ));
    tree.get_key().to_values().into_iter().fold(sql, Sql::bind).bind(offsets.start).bind(offsets.end)
}

/// Returns the notice of the erasure at `position`. A verifier needs it even if a purge has removed its later copy.
async fn load_notice(connection: &mut Connection, position: &Position) -> Result<Entry> {
    let sql = Sql::new(
        "SELECT log_topic, log_partition, log_offset, received_at, body FROM erasures \
         WHERE log_topic = $1 AND log_partition = $2 AND log_offset = $3",
    );
    let create_error = || StoreError::Corrupt(format!("the erasure at {position}"));
    let row = connection.fetch_optional(encode_position(position).into_iter().fold(sql, Sql::bind)).await?;
    let row = row.ok_or_else(create_error)?;
    let ErasureRow { received_at, body, .. } = row.decode()?;
    // The validation error is discarded, because it may quote the record.
    Ok(Erasure::from_record(body, received_at).map_err(|_| create_error())?.to_notice())
}

fn unpack_copy(later_copy: RejectedRecord) -> Result<PositionedEntry> {
    let RejectedRecord { position, received_at, account, id, bytes, blinding, .. } = later_copy;
    let entry = match bytes {
        Some(packed_bytes) => Entry::from_packed_bytes(&packed_bytes),
        None => id.map(|id| Entry::new(id, &account, "")),
    };
    let entry = entry
        .filter(|entry| Some(entry.id) == id && entry.account == account)
        .ok_or_else(|| StoreError::Corrupt(format!("the later copy at {position}")))?;
    let redaction = match blinding {
        Some(Blinding::ContentDigest(_)) => Some(RedactionLevel::Content),
        Some(Blinding::ReferenceDigest(_) | Blinding::HeaderDigest(_)) => Some(RedactionLevel::All),
        _ => None,
    };
    Ok(PositionedEntry { entry: Arc::new(entry), position, received_at, redaction, blinding })
}
