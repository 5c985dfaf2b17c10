//! Applies pending redactions to rejected records as they are read. A redaction is pending while the creator rewrites
//! the records with its ID in the background, because they are too many for the erasure's own transaction.

use annal_shared::{EntryId, ErasureSet, ErasureTarget, PositionedEntry, Reason, RejectedRecord};

use super::{AccountKey, PositionRow, REJECTED_RECORD_SELECT, RejectedRecordRow, decode_redaction};
use crate::storage::{EntryKey, EntryLocation, find_entries, load_rows};
use crate::{Connection, Result, Row, Sql, define_row};

/// The limits of the records that [`PendingRedaction::read_next_records`] returns.
const MAX_RECORD_COUNT: usize = 512;
const MAX_BODY_BYTES: i64 = 4 * 1024 * 1024;

define_row! {
    /// A row of `redactions` with `is_pending`. Its records up to the position `cursor` are rewritten.
    pub struct PendingRedaction {
        account: AccountKey,
        id: EntryId,
        cursor: PositionRow,
    }
}

impl PendingRedaction {
    /// Returns up to `max_count` pending redactions.
    pub async fn list_pending(connection: &mut Connection, max_count: i64) -> Result<Vec<Self>> {
        let sql = "SELECT account, id, cursor_topic, cursor_partition, cursor_offset FROM redactions \
            WHERE is_pending ORDER BY account, id LIMIT $1";
        connection.fetch_all(Sql::new(sql).bind(max_count)).await?.iter().map(|row| row.decode()).collect()
    }

    /// Returns the next records after `cursor`, redacted, and advances `cursor` past them. The result is empty once no
    /// record remains.
    pub async fn read_next_records(&mut self, connection: &mut Connection) -> Result<Vec<RejectedRecord>> {
        let build_query = |select_list: &str, max_count: usize| {
            let sql = Sql::new(format!(
                "SELECT {select_list} FROM unserved u WHERE u.account = $1 AND u.id = $2 \
                 AND (u.log_topic, u.log_partition, u.log_offset) > ($3, $4, $5) \
                 ORDER BY u.log_topic, u.log_partition, u.log_offset LIMIT $6"
            ));
            let (topic_key, partition, offset) = self.cursor.to_key();
            sql.bind(self.account)
                .bind(self.id)
                .bind(topic_key)
                .bind(partition)
                .bind(offset)
                .bind(max_count as i64)
        };
        let select_sizes = build_query("coalesce(length(u.body), 0)", MAX_RECORD_COUNT);
        let mut record_count = 0;
        let mut total_bytes = 0;
        for row in connection.fetch_all(select_sizes).await? {
            if total_bytes < MAX_BODY_BYTES {
                record_count += 1;
                total_bytes += i64::from(row.decode::<i32>()?);
            }
        }
        let rows = connection.fetch_all(build_query(REJECTED_RECORD_SELECT, record_count)).await?;
        if let Some(last_row) = rows.last() {
            self.cursor = last_row.decode()?;
        }
        connection.decode_rejected_records(&rows).await
    }
}

impl Connection {
    /// Decodes a row that starts with [`REJECTED_RECORD_SELECT`], and applies its pending redaction.
    pub async fn decode_rejected_record(&mut self, row: &Row) -> Result<RejectedRecord> {
        Ok(self.decode_rejected_records(std::slice::from_ref(row)).await?.remove(0))
    }

    /// Like [`Self::decode_rejected_record`] for each of `rows`. Consecutive copies of an entry load it only once.
    pub async fn decode_rejected_records(&mut self, rows: &[Row]) -> Result<Vec<RejectedRecord>> {
        let mut records = Vec::with_capacity(rows.len());
        let mut loaded_key = None;
        let mut loaded_entry = None;
        for row in rows {
            let record = self.decode_stored_rejected_record(row).await?;
            let RejectedRecordRow { account_key, pending_redaction_code, .. } = row.decode()?;
            let (Some(id), Some(redaction_code)) = (record.id, pending_redaction_code) else {
                records.push(record);
                continue;
            };
            // A duplicate remains one, so its redaction does not depend on the entry, or on the object store.
            let is_conflict = record.reason == Reason::IdConflict;
            if is_conflict && loaded_key.replace((account_key, id)) != Some((account_key, id)) {
                loaded_entry = self.load_entry_by_key((account_key, id)).await?;
            }
            let entry = loaded_entry.as_ref().filter(|_| is_conflict);
            let mut erasures = ErasureSet::default();
            // The entry has a higher level if another redaction has committed since `row` was read.
            let entry_redaction = entry.and_then(|entry| entry.redaction);
            for redaction in entry_redaction.into_iter().chain([decode_redaction(redaction_code)]) {
                erasures.add_target(&record.account, &ErasureTarget::Entries { ids: vec![id], redaction });
            }
            // `erasures` has no floor, so the record remains.
            records.extend(erasures.apply_to_rejected_record(record, entry.map(|entry| &*entry.entry)));
        }
        Ok(records)
    }

    /// Returns the entry with `entry_key`, unless there is none or it is below its floor.
    async fn load_entry_by_key(&mut self, entry_key: EntryKey) -> Result<Option<PositionedEntry>> {
        let Some(found_entry) = find_entries(self, &[entry_key]).await?.pop() else { return Ok(None) };
        let location = EntryLocation { part: &found_entry.part, ordinal: found_entry.ordinal };
        let Some(row) = load_rows(self, &[location], usize::MAX).await?.pop().flatten() else {
            return Ok(None);
        };
        self.unpack_entry(&row).await.map(Some)
    }
}
