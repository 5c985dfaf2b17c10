//! Reads a stack's entries from its segments, for a snapshot.

use annal_store::segment::SegmentKey;
use annal_store::storage::{SegmentScanner, list_parts_of_segments};
use annal_store::trees::{ExpiredOffsets, TreeKey};
use annal_store::{Connection, Result, StoreError};

use super::encode::ItemEncoder;
use super::format::{ItemPosition, SnapshotItem};

/// The memory for the rows that the scanner reads ahead.
const SCAN_BUFFER_BYTES: usize = 8 * 1024 * 1024;

/// Encodes every entry with its patches applied, unless it is below the deletion floor (G5). A hidden entry is
/// included, because its floor can be cancelled, and so is each tombstone that a tree needs (G14).
pub(super) async fn encode_entries(connection: &mut Connection, encoder: &mut ItemEncoder<'_>) -> Result<()> {
    // `list_parts_of_segments` would silently omit such a part.
    let select_part_without_account = "SELECT 1 FROM segment_parts p WHERE NOT EXISTS (SELECT 1 FROM accounts WHERE key = p.account) LIMIT 1";
    if connection.fetch_optional(select_part_without_account).await?.is_some() {
        return Err(StoreError::Corrupt("the table of accounts".to_owned()));
    }
    // In this order, each segment that a restore builds covers a narrow range of the log.
    let select_segment_keys = "SELECT key FROM segments ORDER BY last_received_at, first_account";
    let mut segment_keys: Vec<SegmentKey> = Vec::new();
    let key_scan = connection.for_each_row(select_segment_keys, |row| {
        segment_keys.push(row.decode()?);
        Ok(())
    });
    key_scan.await?;
    for segment_key in segment_keys {
        encode_segment(connection, segment_key, encoder).await?;
    }
    Ok(())
}

async fn encode_segment(
    connection: &mut Connection,
    segment_key: SegmentKey,
    encoder: &mut ItemEncoder<'_>,
) -> Result<()> {
    let mut parts = list_parts_of_segments(connection, &[segment_key]).await?;
    let expired_offsets = ExpiredOffsets::load_for_parts(connection, &parts).await?;
    parts.retain(|part| {
        !part.is_below_deletion_floor()
            || expired_offsets.needs_tombstone(TreeKey::from_part(part), part.max_offset)
    });
    let mut scanner = SegmentScanner::new(parts, SCAN_BUFFER_BYTES);
    let mut json = Vec::new();
    while let Some((part, stored_row)) = scanner.read_next_row(connection).await? {
        let is_below_floor = stored_row.id.time() < part.deletion_floor;
        if is_below_floor && !expired_offsets.needs_tombstone(TreeKey::from_part(part), stored_row.offset) {
            continue;
        }
        let Some(row) = part.patches.apply_to_row(stored_row) else { continue };
        let positioned_entry = connection.unpack_entry(&row).await?;
        let entry = &positioned_entry.entry;
        let topic = &positioned_entry.position.topic;
        let position = ItemPosition { topic, partition: row.partition, offset: row.offset };
        let received_at = row.received_at.millis();
        if !is_below_floor {
            json.clear();
            entry.write_json(&mut json);
            let entry_item =
                SnapshotItem::Entry { position, received_at, redaction: row.redaction.into(), json: &json };
            encoder.add_record(&entry_item, row.blinding);
        } else if let Some(blinding) = row.blinding {
            let header_digest = blinding.compute_header_digest(entry);
            encoder.add_item(&SnapshotItem::Tombstone {
                position,
                received_at,
                account: &entry.account,
                id: row.id.as_u128(),
                header_digest,
            });
        }
    }
    Ok(())
}
