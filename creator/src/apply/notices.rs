//! Derives the notices from the `erasures` table, so that a restored or upgraded stack has the same content as a replay
//! of the log (G3). The notices that schema version 1 stored are unusable: floors deleted some, and a notice's actor
//! included the suffix of `by`.

use std::sync::Arc;

use annal_shared::PositionedEntry;
use annal_shared::proof::Blinding;
use annal_store::retention::{ErasureReader, StoredErasure, list_erasure_partitions};
use annal_store::{Connection, Result};

use super::access_records::convert_rejected_access_records;
use super::accounts::BatchAccounts;
use super::entries::WriteOutcome;
use super::{BatchTransaction, WriteBatch};
use crate::locks::LockMode;

/// Inserts the notice and the leaf of every stored erasure, and replaces the later copies of notices. No segment or tree
/// may contain a notice yet, and the open transaction must hold `LockMode::Exclusive`.
///
/// It also converts the access records that version 1 rejected.
///
/// Returns the number of erasures that have no notice because they are corrupt.
pub async fn derive_notices(connection: &mut Connection) -> Result<u64> {
    let delete_copies = "DELETE FROM unserved WHERE log_topic IN (SELECT key FROM topics WHERE role = 'erasures') \
        AND reason IN ('duplicate', 'id_conflict', 'purged')";
    connection.execute(delete_copies).await?;
    let mut corrupt_erasure_count = 0;
    for topic_partition in list_erasure_partitions(connection).await? {
        let mut reader = ErasureReader::new(topic_partition);
        while let Some(stored_erasures) = reader.read_page(connection).await? {
            let erasure_count = stored_erasures.len();
            let notices: Vec<_> = stored_erasures.into_iter().filter_map(create_notice).collect();
            corrupt_erasure_count += (erasure_count - notices.len()) as u64;
            insert_notices(connection, &notices).await?;
        }
    }
    convert_rejected_access_records(connection).await?;
    Ok(corrupt_erasure_count)
}

fn create_notice(StoredErasure { position, received_at, erasure }: StoredErasure) -> Option<PositionedEntry> {
    let entry = Arc::new(erasure.ok()?.to_notice());
    Some(PositionedEntry { entry, position, received_at, redaction: None, blinding: Some(Blinding::NOTICE) })
}

/// Stores each of `notices` as an entry or as a later copy (G4).
async fn insert_notices(connection: &mut Connection, notices: &[PositionedEntry]) -> Result<()> {
    let account_names = notices.iter().map(|notice| &*notice.entry.account).collect();
    let accounts = BatchAccounts::load_or_insert(connection, account_names).await?;
    // No floor or redaction applies to a notice, and `insert_rejected_records` loads the purges.
    let mut transaction = BatchTransaction::new(connection, LockMode::Exclusive, accounts);
    let mut batch = WriteBatch::default();
    notices.iter().for_each(|notice| batch.push_entry(notice));
    let rows = transaction.attach_keys(&batch.entries);
    transaction.append_leaves(&rows, &batch.header_digests).await?;
    let WriteOutcome::Complete(displaced_keys) = transaction.write_entries(rows).await? else {
        unreachable!("`write_entries` is always complete with `LockMode::Exclusive`")
    };
    transaction.reevaluate_records_by_key(displaced_keys).await
}
