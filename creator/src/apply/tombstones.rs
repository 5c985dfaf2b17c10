//! Stores the records that arrive below a deletion floor as tombstones, unless their tree does not need them (G14).

use annal_shared::{Reason, RejectedRecord};
use annal_store::Result;
use annal_store::rows::{AccountKey, EntryRow, PositionRow, REJECTED_RECORD_COLUMNS, encode_rejected_record};
use annal_store::storage::{EntryKey, find_entries};
use annal_store::trees::{ExpiredOffsets, TreeKey};

use super::BatchTransaction;

impl BatchTransaction<'_> {
    /// Removes the rows below a floor from `sorted_rows`, and returns those of their tombstones that belong in a segment.
    /// An ID has only one row in the segments, so its other tombstones are inserted as later copies. The rows' leaves
    /// must have been appended.
    pub async fn extract_tombstones(
        &mut self,
        sorted_rows: &mut Vec<(EntryKey, &EntryRow)>,
    ) -> Result<Vec<(AccountKey, EntryRow)>> {
        let accounts = &self.accounts.by_key;
        let mut expired_rows: Vec<_> = sorted_rows
            .extract_if(.., |((account, id), _)| id.retention_time() < accounts[account].floor)
            .collect();
        expired_rows.retain(|(_, row)| row.blinding.is_some());
        let deletion_floors = expired_rows
            .iter()
            .map(|((account, _), row)| (TreeKey::from_row(*account, row), accounts[account].floor));
        let expired_offsets = ExpiredOffsets::load(self.connection, deletion_floors.collect()).await?;
        expired_rows.retain(|((account, _), row)| {
            expired_offsets.needs_tombstone(TreeKey::from_row(*account, row), row.offset)
        });

        let mut entry_keys: Vec<_> = expired_rows.iter().map(|(key, _)| *key).collect();
        entry_keys.dedup();
        let found_entries = find_entries(self.connection, &entry_keys).await?;
        let mut segment_rows = Vec::new();
        let mut later_copies = Vec::new();
        let mut previous_key = None;
        for (key @ (account, id), row) in expired_rows {
            let Some(tombstone) = row.to_tombstone() else { continue };
            let is_repeated = previous_key.replace(key) == Some(key);
            if !is_repeated
                && found_entries.binary_search_by_key(&key, |found_entry| found_entry.key).is_err()
            {
                segment_rows.push((account, tombstone));
                continue;
            }
            let EntryRow { topic_key, partition, offset, received_at, blinding, .. } = tombstone;
            let later_copy = RejectedRecord {
                position: self
                    .connection
                    .decode_position(PositionRow { topic_key, partition, offset })
                    .await?,
                received_at,
                account: accounts[&account].name.clone(),
                id: Some(id),
                reason: Reason::Duplicate,
                detail: None,
                bytes: None,
                blinding,
            };
            later_copies.push((account, later_copy));
        }
        // Retention steps have passed the time of the ID. They examine the row when the floor rises above `aged_at`.
        let insertion = self.connection.insert_rows(
            "unserved",
            REJECTED_RECORD_COLUMNS,
            &later_copies,
            |(account, record)| {
                let mut values = encode_rejected_record(*account, record);
                let [.., aged_at, _blinding] = &mut values;
                *aged_at = accounts[account].floor.into();
                values
            },
        );
        insertion.await?;
        Ok(segment_rows)
    }
}
