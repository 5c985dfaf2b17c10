//! Writes entries, applying the rules for duplicate IDs (G4) and erasures (G5).

use std::collections::{BTreeMap, HashSet};

use annal_shared::{PositionedEntry, resolve_conflicts};
use annal_store::Result;
use annal_store::rows::{AccountKey, EncodedValueTarget, EntryRow};
use annal_store::segment::{NewSegment, SegmentBuilder};
use annal_store::storage::{
    EntryKey, EntryLocation, FoundEntry, Patch, find_entries, find_possible_parts, insert_segments, load_rows,
};

use super::{BatchTransaction, chunk_by_size};
use crate::locks::LockMode;
use crate::patching::add_patches;
use crate::segment_pipeline::join_build_task;

/// A batch with more bytes of entries is encoded on a blocking thread, so that it does not delay the other tasks.
const MAX_INLINE_BUILD_BYTES: usize = 64 * 1024;

/// The result of `write_entries`.
pub(super) enum WriteOutcome {
    /// The entries are written. The value has the stored entries that they displaced.
    Complete(Vec<EntryKey>),
    /// The write is incomplete, because displacing a stored entry needs `LockMode::Exclusive`.
    NeedsExclusiveLock,
}

impl BatchTransaction<'_> {
    /// Patches the parts that may have an entry of `redacted_keys`. It reads no entry.
    pub async fn redact_stored_entries(&mut self, redacted_keys: &[EntryKey]) -> Result<()> {
        let mut patched_parts = Vec::new();
        for (part, ids) in find_possible_parts(self.connection, redacted_keys).await? {
            let create_patch = |id| {
                let redaction = self.erasures.get_redaction(&part.account_name, id);
                let targets = self.erasures.get_value_targets(&part.account_name, id);
                let mut value_targets: Vec<_> = targets.map(EncodedValueTarget::from_target).collect();
                value_targets.sort_unstable();
                (id, Patch { redaction, is_removed: false, value_targets })
            };
            let patches = ids.into_iter().map(create_patch).collect();
            patched_parts.push((part, patches));
        }
        add_patches(self.connection, patched_parts).await
    }

    /// Stores those of `incoming_rows` that become entries as new segments, and the others as later copies.
    pub async fn write_entries(
        &mut self,
        mut incoming_rows: Vec<(EntryKey, &EntryRow)>,
    ) -> Result<WriteOutcome> {
        incoming_rows.sort_unstable_by_key(|(key, _)| *key);
        let mut new_rows = self.extract_tombstones(&mut incoming_rows).await?;
        new_rows.reserve(incoming_rows.len());
        let mut incoming_keys: Vec<_> = incoming_rows.iter().map(|(key, _)| *key).collect();
        incoming_keys.dedup();
        incoming_keys.retain(|(account, _)| !self.accounts.by_key[account].is_new);
        let found_entries = find_entries(self.connection, &incoming_keys).await?;
        let sized_entries: Vec<_> =
            found_entries.iter().map(|found_entry| (found_entry, found_entry.body_bytes as i64)).collect();

        // Stored entries are loaded one chunk at a time. The last chunk is empty, for the keys above them.
        let chunks: Vec<_> = chunk_by_size(&sized_entries).chain([&[][..]]).collect();
        let mut remaining_rows = &incoming_rows[..];
        let mut displaced_entries = Vec::new();
        for chunk in chunks {
            let row_count = chunk.last().map_or(remaining_rows.len(), |(last_entry, _)| {
                remaining_rows.partition_point(|(key, _)| *key <= last_entry.key)
            });
            let (chunk_rows, later_rows) = remaining_rows.split_at(row_count);
            remaining_rows = later_rows;
            let chunk_entries: Vec<_> = chunk.iter().map(|(found_entry, _)| *found_entry).collect();
            displaced_entries.extend(self.resolve_rows(chunk_rows, &chunk_entries, &mut new_rows).await?);
            if !displaced_entries.is_empty() && self.lock_mode != LockMode::Exclusive {
                return Ok(WriteOutcome::NeedsExclusiveLock);
            }
        }
        self.remove_entries(&displaced_entries).await?;
        let segments = build_segments(new_rows).await;
        self.segments_encoded.inspect(|notify| notify.notify_one());
        insert_segments(self.connection, &segments).await?;
        Ok(WriteOutcome::Complete(displaced_entries.iter().map(|found_entry| found_entry.key).collect()))
    }

    /// Appends the entries among the sorted `incoming_rows` to `new_rows`, and inserts the later copies.
    /// `found_entries` has their stored keys. Returns those of `found_entries` that are displaced.
    async fn resolve_rows<'f>(
        &mut self,
        incoming_rows: &[(EntryKey, &EntryRow)],
        found_entries: &[&'f FoundEntry],
        new_rows: &mut Vec<(AccountKey, EntryRow)>,
    ) -> Result<Vec<&'f FoundEntry>> {
        let mut candidates = Vec::new();
        for rows_of_key in
            incoming_rows.chunk_by(|(key, _), (next_key, _)| key == next_key).collect::<Vec<_>>()
        {
            let (key @ (account, id), row) = rows_of_key[0];
            let is_stored = found_entries.binary_search_by_key(&key, |found_entry| found_entry.key).is_ok();
            // `resolve_conflicts` would not change an ID that is new, unique in the batch and not erased.
            if !is_stored && rows_of_key.len() == 1 && self.erasures.is_unaffected(row.get_account_name(), id)
            {
                new_rows.push((account, row.clone()));
            } else {
                for (_, row) in rows_of_key {
                    candidates.push(self.connection.unpack_entry(row).await?);
                }
            }
        }
        let stored_entries = self.load_found_entries(found_entries).await?;
        let resolution = resolve_conflicts(stored_entries, &self.erasures, candidates);
        self.insert_rejected_records(resolution.later_copies).await?;
        for positioned_entry in resolution.added_entries.iter().chain(&resolution.replaced_entries) {
            new_rows.push((
                self.accounts.get_key(&positioned_entry.entry.account),
                EntryRow::new(positioned_entry),
            ));
        }
        let displaced_keys: HashSet<_> = (resolution.replaced_entries.iter())
            .map(|PositionedEntry { entry, .. }| (self.accounts.get_key(&entry.account), entry.id))
            .collect();
        Ok(found_entries
            .iter()
            .copied()
            .filter(|found_entry| displaced_keys.contains(&found_entry.key))
            .collect())
    }

    /// Marks `found_entries` as removed from their parts.
    pub async fn remove_entries(&mut self, found_entries: &[&FoundEntry]) -> Result<()> {
        let mut patched_parts = BTreeMap::new();
        for FoundEntry { key: (_, id), part, .. } in found_entries {
            let (_, patches) = patched_parts
                .entry((part.segment_key, part.ordinals.start))
                .or_insert_with(|| ((**part).clone(), Vec::new()));
            patches.push((*id, Patch::REMOVAL));
        }
        add_patches(self.connection, patched_parts.into_values().collect()).await
    }

    /// Pairs each of `rows` with its key. Their accounts must have been loaded.
    pub fn attach_keys<'a>(&self, rows: &'a [EntryRow]) -> Vec<(EntryKey, &'a EntryRow)> {
        rows.iter().map(|row| ((self.accounts.get_key(row.get_account_name()), row.id), row)).collect()
    }

    /// Loads those of `found_entries` that are not below a floor.
    pub async fn load_found_entries(
        &mut self,
        found_entries: &[&FoundEntry],
    ) -> Result<Vec<PositionedEntry>> {
        let locations: Vec<_> = (found_entries.iter())
            .map(|found_entry| EntryLocation { part: &found_entry.part, ordinal: found_entry.ordinal })
            .collect();
        let mut entries = Vec::with_capacity(locations.len());
        for row in load_rows(self.connection, &locations, usize::MAX).await?.into_iter().flatten() {
            entries.push(self.connection.unpack_entry(&row).await?);
        }
        Ok(entries)
    }
}

async fn build_segments(rows: Vec<(AccountKey, EntryRow)>) -> Vec<NewSegment> {
    if rows.iter().map(|(_, row)| row.body.len()).sum::<usize>() <= MAX_INLINE_BUILD_BYTES {
        return SegmentBuilder::build_segments(rows);
    }
    join_build_task(tokio::task::spawn_blocking(|| SegmentBuilder::build_segments(rows))).await
}
