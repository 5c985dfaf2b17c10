//! Writes rejects and later copies, applying the rules for duplicate IDs (G4) and erasures (G5).

use std::collections::{BTreeMap, BTreeSet};

use annal_shared::values::ValueTarget;
use annal_shared::{Entry, Position, Reason, RejectedRecord};
use annal_store::rows::{
    MUTABLE_RECORD_COLUMNS, POSITION_COLUMNS, PositionRow, REJECTED_RECORD_COLUMNS, REJECTED_RECORD_SELECT,
    RejectedRecordRow, encode_position, encode_redaction, encode_rejected_record,
};
use annal_store::storage::{find_entries, find_possible_parts};
use annal_store::{Result, SqlValue, define_row};

use super::{BatchTransaction, EntryKey, KEY_COLUMNS, MAX_LOADED_BYTES, chunk_by_size, encode_key_rows};

/// A batch rewrites fewer records than this for its redactions, because it excludes every other writer.
const MAX_REDACTED_RECORDS: usize = 256;
/// The lookup condition for [`KEY_COLUMNS`].
const KEY_CONDITION: &str = "u.account = account_key AND u.id = entry_id";
/// The input columns of a lookup by position.
const POSITION_PARAMETERS: [&str; 3] = ["target_topic", "target_partition", "target_offset"];
/// The lookup condition for [`POSITION_PARAMETERS`]. `unserved u` is the table of rejected records.
const POSITION_CONDITION: &str =
    "u.log_topic = target_topic AND u.log_partition = target_partition AND u.log_offset = target_offset";

define_row! {
    /// A rejected record's position, and the size of its body.
    struct RecordSizeRow {
        position: PositionRow,
        size_bytes: i32,
    }
}

impl BatchTransaction<'_> {
    /// Applies the erasures to `records`, and inserts those that are not below a floor.
    pub async fn insert_rejected_records(&mut self, records: Vec<RejectedRecord>) -> Result<()> {
        self.load_purges(Vec::from_iter(&records)).await?;
        let retained_records: Vec<_> = records
            .into_iter()
            .filter_map(|record| self.erasures.apply_to_rejected_record(record, None))
            .collect();
        let conflicts = retained_records.iter().filter(|record| record.reason == Reason::IdConflict);
        self.losses.id_conflict_positions.extend(conflicts.map(|record| record.position.clone()));
        self.connection
            .insert_rows("unserved", REJECTED_RECORD_COLUMNS, &retained_records, |record| {
                encode_rejected_record(self.accounts.get_key(&record.account), record)
            })
            .await
    }

    /// Applies new redactions to the rejected records with these `redacted_keys`. If those exceed the limits of one
    /// batch, it only marks the redactions as pending: reads then apply them, and retention steps rewrite the records.
    /// A read cannot apply a value redaction, so the records of a key that has one are always rewritten.
    pub async fn redact_rejected_records(&mut self, redacted_keys: &[EntryKey]) -> Result<()> {
        let (value_keys, level_keys): (Vec<_>, Vec<_>) = redacted_keys.iter().partition(|(account, id)| {
            self.erasures.get_value_targets(&self.accounts.by_key[account].name, *id).next().is_some()
        });
        self.reevaluate_records_by_key(value_keys).await?;
        let redacted_keys = &level_keys[..];
        let select_sizes = format!(
            "{} LIMIT {MAX_REDACTED_RECORDS}",
            self.connection.build_lookup("unserved u", "coalesce(length(u.body), 0)", KEY_CONDITION)
        );
        let size_rows = self
            .connection
            .fetch_with_rows(KEY_COLUMNS, encode_key_rows(redacted_keys), &select_sizes)
            .await?;
        let total_bytes =
            size_rows.iter().map(|row| row.decode::<i32>().map(i64::from)).sum::<Result<i64>>()?;
        if size_rows.len() < MAX_REDACTED_RECORDS && total_bytes < MAX_LOADED_BYTES {
            return self.reevaluate_records_by_key(redacted_keys.to_vec()).await;
        }
        // The cursor precedes every position. Only an ID's highest level is pending.
        let assignments = format!(
            "is_pending = (redaction = highest_redaction), cursor_topic = {}, cursor_partition = -1, cursor_offset = -1",
            i32::MIN
        );
        let mark_pending = format!(
            "{} AND EXISTS (SELECT 1 FROM unserved u WHERE u.account = input_rows.account AND u.id = input_rows.id)",
            self.connection.build_update("redactions", &["account", "id"], &assignments)
        );
        let rows = redacted_keys.iter().map(|&(account, id)| {
            let redaction = self.erasures.get_redaction(&self.accounts.by_key[&account].name, id);
            [account.into(), id.into(), redaction.map(encode_redaction).into()]
        });
        self.connection
            .execute_with_rows(["account", "id", "highest_redaction"], rows.collect(), &mark_pending)
            .await
    }

    /// Applies the redactions to the rejected records with these `entry_keys`, and reclassifies each copy as a
    /// duplicate or a conflict.
    pub async fn reevaluate_records_by_key(&mut self, mut entry_keys: Vec<EntryKey>) -> Result<()> {
        entry_keys.sort_unstable();
        entry_keys.dedup();
        self.reevaluate_records(KEY_COLUMNS, encode_key_rows(&entry_keys), KEY_CONDITION).await
    }

    /// Applies new purges to the rejected records at `positions`.
    pub async fn reevaluate_records_by_position(&mut self, positions: &[Position]) -> Result<()> {
        self.reevaluate_records(
            POSITION_PARAMETERS,
            positions.iter().map(encode_position).collect(),
            POSITION_CONDITION,
        )
        .await
    }

    /// Updates the records that match `condition`. An ID can have any number of copies, so their sizes are
    /// read first and the records are then loaded in chunks.
    async fn reevaluate_records<const N: usize>(
        &mut self,
        columns: [&str; N],
        rows: Vec<[SqlValue<'_>; N]>,
        condition: &str,
    ) -> Result<()> {
        // The `+ 1` makes every size positive, because `chunk_by_size` ends a chunk whose total is 0.
        let select_list = "u.log_topic, u.log_partition, u.log_offset, coalesce(length(u.body), 0) + 1";
        let statement = self.connection.build_lookup("unserved u", select_list, condition);
        let mut sized_positions = Vec::new();
        let lookup_future = self.connection.stream_with_rows(columns, rows, &statement, |row| {
            let RecordSizeRow { position, size_bytes } = row.decode()?;
            sized_positions.push((position.to_key(), size_bytes.into()));
            Ok(())
        });
        lookup_future.await?;
        let statement =
            self.connection.build_lookup("unserved u", REJECTED_RECORD_SELECT, POSITION_CONDITION);
        for chunk in chunk_by_size(&sized_positions).collect::<Vec<_>>() {
            let positions = chunk
                .iter()
                .map(|((topic_key, partition, offset), _)| {
                    [(*topic_key).into(), (*partition).into(), (*offset).into()]
                })
                .collect();
            let mut copies_by_key = BTreeMap::<EntryKey, Vec<RejectedRecord>>::new();
            let mut records = Vec::new();
            for row in self.connection.fetch_with_rows(POSITION_PARAMETERS, positions, &statement).await? {
                let record = self.connection.decode_stored_rejected_record(&row).await?;
                let RejectedRecordRow { account_key, .. } = row.decode()?;
                match record.id.filter(|_| record.reason.is_copy()) {
                    Some(id) => copies_by_key.entry((account_key, id)).or_default().push(record),
                    None => records.push(record),
                }
            }
            self.update_records(records, copies_by_key).await?;
        }
        Ok(())
    }

    /// Applies the erasures to `records` and to `copies_by_key`, and stores those that change. A small copy can have a
    /// large entry, so the entries that the copies are compared with are loaded in chunks.
    async fn update_records(
        &mut self,
        records: Vec<RejectedRecord>,
        mut copies_by_key: BTreeMap<EntryKey, Vec<RejectedRecord>>,
    ) -> Result<()> {
        self.load_purges(Vec::from_iter(records.iter().chain(copies_by_key.values().flatten()))).await?;
        // The classification of a copy depends on the value targets of its key, which a purge has not loaded.
        self.load_value_targets_by_key(&Vec::from_iter(copies_by_key.keys().copied())).await?;
        let compared_keys = self.select_compared_keys(&copies_by_key).await?;
        let found_entries = find_entries(self.connection, &compared_keys).await?;
        let sized_entries: Vec<_> =
            found_entries.iter().map(|found_entry| (found_entry, found_entry.body_bytes as i64)).collect();
        let mut changed_records = Vec::new();
        for chunk in chunk_by_size(&sized_entries).collect::<Vec<_>>() {
            let chunk_entries: Vec<_> = chunk.iter().map(|(found_entry, _)| *found_entry).collect();
            let account_keys: BTreeMap<_, _> = chunk_entries
                .iter()
                .map(|found_entry| (&*found_entry.part.account_name, found_entry.part.account))
                .collect();
            for stored_entry in self.load_found_entries(&chunk_entries).await? {
                let (account_name, id) = stored_entry.key();
                let entry_key = (account_keys[account_name], id);
                let copies = copies_by_key.remove(&entry_key).unwrap_or_default();
                changed_records.extend(
                    copies
                        .into_iter()
                        .filter_map(|copy| self.apply_erasures(copy, Some(&stored_entry.entry))),
                );
            }
        }
        let remaining_records = records.into_iter().chain(copies_by_key.into_values().flatten());
        changed_records.extend(remaining_records.filter_map(|record| self.apply_erasures(record, None)));
        // The statement does not read the `account` column, so its value is the placeholder 0.
        let statement =
            &self.connection.build_column_update("unserved", &POSITION_COLUMNS, &MUTABLE_RECORD_COLUMNS);
        self.connection
            .execute_with_rows(
                REJECTED_RECORD_COLUMNS,
                changed_records.iter().map(|record| encode_rejected_record(0, record)).collect(),
                statement,
            )
            .await
    }

    /// Returns the sorted keys whose entries must be compared with their copies. It omits an entry in the object store
    /// that has no conflicting copy, so that an outage does not delay its redaction. A duplicate remains one unless its
    /// entry is displaced, and the new entry is then in the database.
    async fn select_compared_keys(
        &mut self,
        copies_by_key: &BTreeMap<EntryKey, Vec<RejectedRecord>>,
    ) -> Result<Vec<EntryKey>> {
        let mut entry_keys = Vec::from_iter(copies_by_key.keys().copied());
        let mut database_keys = BTreeSet::new();
        for (part, ids) in find_possible_parts(self.connection, &entry_keys).await? {
            if !part.is_in_object_store {
                database_keys.extend(ids.into_iter().map(|id| (part.account, id)));
            }
        }
        // A value redaction that lists a duplicate can change it differently from its entry.
        let may_conflict = |copy: &RejectedRecord| {
            let targets = self.erasures.list_record_targets(&copy.account, copy.id, &copy.position);
            let lists_copy =
                |target: &&ValueTarget| target.find_edits(|position| *position == copy.position).is_some();
            copy.reason == Reason::IdConflict || targets.iter().any(lists_copy)
        };
        let has_conflict = |key: &EntryKey| copies_by_key[key].iter().any(may_conflict);
        entry_keys.retain(|key| database_keys.contains(key) || has_conflict(key));
        Ok(entry_keys)
    }

    /// Returns `record` after the erasures, if they change it. A record below a floor is left to retention deletion.
    fn apply_erasures(&self, record: RejectedRecord, entry: Option<&Entry>) -> Option<RejectedRecord> {
        self.erasures
            .apply_to_rejected_record(record.clone(), entry)
            .filter(|erased_record| *erased_record != record)
    }
}
