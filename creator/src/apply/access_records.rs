//! Converts the access records that a 0.1.0 creator stored as rejects to entries, so that a stack that was upgraded
//! after another has the same content (G3).

use std::sync::Arc;

use annal_shared::{Entry, PositionedEntry, RejectedRecord};
use annal_store::rows::{EntryRow, REJECTED_RECORD_SELECT, encode_position};
use annal_store::{Connection, Result, Sql, SqlValue};

use super::BatchTransaction;
use super::accounts::BatchAccounts;
use super::entries::WriteOutcome;
use crate::locks::LockMode;

/// The number of rejects that one statement reads.
const PAGE_ROW_COUNT: usize = 4096;
/// An access record is shorter, even if every byte of its token's claims is escaped.
const MAX_RECORD_BYTES: usize = 64 * 1024;

/// Replaces each reject that is a valid access record. The open transaction must hold `LockMode::Exclusive`.
pub(super) async fn convert_rejected_access_records(connection: &mut Connection) -> Result<()> {
    let select_page = format!(
        "SELECT {REJECTED_RECORD_SELECT} FROM unserved u \
         WHERE (u.log_topic, u.log_partition, u.log_offset) > ($1, $2, $3) AND u.reason = 'invalid_field' \
            AND length(u.body) < {MAX_RECORD_BYTES} AND u.log_topic IN (SELECT key FROM topics WHERE role = 'entries') \
         ORDER BY u.log_topic, u.log_partition, u.log_offset LIMIT {PAGE_ROW_COUNT}"
    );
    let mut cursor: [SqlValue<'_>; 3] = [i32::MIN.into(), (-1_i32).into(), (-1_i64).into()];
    loop {
        let [topic_key, partition, offset] = cursor;
        let rows = connection
            .fetch_all(Sql::new(&*select_page).bind(topic_key).bind(partition).bind(offset))
            .await?;
        let rejects = connection.decode_rejected_records(&rows).await?;
        let Some(last_reject) = rejects.last() else { return Ok(()) };
        cursor = encode_position(&last_reject.position);
        let access_records: Vec<_> = rejects.into_iter().filter_map(parse_access_record).collect();
        if !access_records.is_empty() {
            replace_rejects(connection, &access_records).await?;
        }
    }
}

fn parse_access_record(reject: RejectedRecord) -> Option<PositionedEntry> {
    let RejectedRecord { position, received_at, bytes, .. } = reject;
    let entry = Entry::from_record(&bytes?, received_at).ok().filter(Entry::is_access_record)?;
    // Proofs cover no record that a 0.1.0 creator applied.
    Some(PositionedEntry { entry: Arc::new(entry), position, received_at, redaction: None, blinding: None })
}

/// Deletes the reject of each of `access_records`, and stores the record as an entry or as a later copy (G4).
async fn replace_rejects(connection: &mut Connection, access_records: &[PositionedEntry]) -> Result<()> {
    let delete_reject =
        "DELETE FROM unserved WHERE log_topic = $1 AND log_partition = $2 AND log_offset = $3";
    for access_record in access_records {
        let [topic_key, partition, offset] = encode_position(&access_record.position);
        connection.execute(Sql::new(delete_reject).bind(topic_key).bind(partition).bind(offset)).await?;
    }
    let entry_rows: Vec<_> = access_records.iter().map(EntryRow::new).collect();
    let account_names = entry_rows.iter().map(EntryRow::get_account_name).collect();
    let accounts = BatchAccounts::load_or_insert(connection, account_names).await?;
    let mut transaction = BatchTransaction::new(connection, LockMode::Exclusive, accounts);
    let keyed_rows = transaction.attach_keys(&entry_rows);
    transaction.load_erasures(keyed_rows.iter().map(|(key, _)| *key).collect()).await?;
    let WriteOutcome::Complete(displaced_keys) = transaction.write_entries(keyed_rows).await? else {
        unreachable!("`write_entries` is always complete with `LockMode::Exclusive`")
    };
    transaction.reevaluate_records_by_key(displaced_keys).await
}
