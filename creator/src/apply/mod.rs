//! Applies each batch in one transaction, so that its records and its progress commit atomically (G2).

mod access_records;
mod accounts;
mod batch;
mod entries;
mod erasures;
mod floors;
mod notices;
mod rejected_records;
mod tombstones;
mod trees;
mod value_redactions;

use annal_shared::ErasureSet;
use annal_store::retention::RetentionStateReader;
use annal_store::rows::{AccountKey, EntryRow};
use annal_store::storage::EntryKey;
use annal_store::{Connection, SqlValue, StoreError};
use tokio::sync::Notify;

use self::accounts::BatchAccounts;
pub use self::batch::WriteBatch;
use self::entries::WriteOutcome;
pub use self::erasures::{index_stored_erasures, store_erasures};
pub use self::notices::derive_notices;
use crate::floor_history::{DiscardedEntry, FloorHistory};
use crate::locks::{LockMode, begin_locked_transaction};
use crate::losses::{self, LostEntries};
use crate::progress;

/// The size at which a chunk of stored records ends. A batch loads one chunk into memory at a time.
const MAX_LOADED_BYTES: i64 = 4 * 1024 * 1024;

/// The input columns of a lookup by [`EntryKey`].
const KEY_COLUMNS: [&str; 2] = ["account_key", "entry_id"];

/// Encodes `keys` as rows of [`KEY_COLUMNS`].
fn encode_key_rows(keys: &[EntryKey]) -> Vec<[SqlValue<'static>; 2]> {
    keys.iter().map(|&(account, id)| [account.into(), id.into()]).collect()
}

/// Why a batch was not applied.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ApplyError {
    #[error(
        "the stored progress differs from the expected {expected_offsets} in epoch {epoch}: another creator wrote, \
         or the database was restored"
    )]
    ProgressConflict { expected_offsets: String, epoch: String },
    #[error("the database has no valid epoch: it was restored or recovered after this creator connected")]
    MissingEpoch,
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl ApplyError {
    /// `offsets` has the topic, the partition and the expected `next_offset` of each partition that was compared.
    pub(crate) fn from_progress_conflict<'a>(
        offsets: impl Iterator<Item = (&'a str, i32, i64)>,
        epoch: &str,
    ) -> Self {
        let descriptions: Vec<_> = offsets
            .map(|(topic, partition, offset)| format!("`next_offset` {offset} for {topic}/{partition}"))
            .collect();
        Self::ProgressConflict { expected_offsets: descriptions.join(", "), epoch: epoch.to_owned() }
    }
}

/// Returns the key of each account in `account_names`, and inserts the accounts that do not exist.
pub async fn resolve_account_keys(
    connection: &mut Connection,
    account_names: Vec<&str>,
) -> Result<Vec<(String, AccountKey)>, StoreError> {
    let accounts = BatchAccounts::load_or_insert(connection, account_names).await?;
    Ok(accounts.by_key.into_iter().map(|(key, account)| (account.name, key)).collect())
}

/// Applies batches on one connection. Drop it after an error, because its connection may have been discarded.
pub struct BatchWriter {
    connection: Connection,
    epoch: String,
    floor_history: FloorHistory,
    state_reader: RetentionStateReader,
}

impl BatchWriter {
    /// Binds the writer to the database's current epoch, and fails if there is none.
    pub async fn new(mut connection: Connection) -> Result<Self, ApplyError> {
        losses::register_counters();
        let epoch = progress::load_epoch(&mut connection).await?.ok_or(ApplyError::MissingEpoch)?;
        Ok(Self {
            connection,
            epoch,
            floor_history: FloorHistory::default(),
            state_reader: RetentionStateReader::default(),
        })
    }

    pub fn connection(&mut self) -> &mut Connection {
        &mut self.connection
    }

    /// Writes and commits `batch`. It retries with the exclusive lock if the shared one is insufficient.
    pub async fn apply_batch(&mut self, batch: &WriteBatch) -> Result<(), ApplyError> {
        let mut lock_mode = if batch.erasures.is_empty() { LockMode::Shared } else { LockMode::Exclusive };
        // After an error, the reader would be ahead of the table, so it is stored again only after the commit. A batch
        // that has erasures starts with the exclusive lock, and is never repeated.
        let mut state_reader = std::mem::take(&mut self.state_reader);
        let (transaction, losses) = loop {
            let mut transaction = begin_locked_transaction(&mut self.connection, lock_mode).await?;
            match try_write_batch(&mut transaction, &self.epoch, lock_mode, batch, &mut state_reader).await {
                Ok(Some(losses)) => break (transaction, losses),
                Ok(None) => {}
                // The exclusive lock prevents both a deadlock and a concurrent merge.
                Err(ApplyError::Store(error))
                    if lock_mode == LockMode::Shared
                        && (error.is_key_conflict()
                            || matches!(error, StoreError::SegmentReplaced { .. })) => {}
                Err(error) => return Err(error),
            }
            transaction.rollback().await?;
            lock_mode = LockMode::Exclusive;
        };
        // A crash loses the rows and the progress together, and the log still has the records (G7), so
        // entries need not wait for a slow `fsync`. An erasure is flushed immediately, which also sends it to
        // standbys immediately.
        let commit_settings =
            if batch.erasures.is_empty() { transaction.get_asynchronous_commit_statements() } else { &[] };
        transaction.commit_with_statements(commit_settings).await?;
        self.state_reader = state_reader;

        Ok(losses.report_metrics(&mut self.connection, &mut self.floor_history).await?)
    }
}

/// Writes `batch` in the open transaction. Returns `None` if the write is incomplete, and must be repeated with
/// [`LockMode::Exclusive`].
async fn try_write_batch(
    connection: &mut Connection,
    epoch: &str,
    lock_mode: LockMode,
    batch: &WriteBatch,
    state_reader: &mut RetentionStateReader,
) -> Result<Option<LostEntries>, ApplyError> {
    if !progress::compare_and_set(connection, epoch, &batch.progress_updates).await? {
        let offsets = batch.progress_updates.iter().map(|progress_update| {
            (&*progress_update.topic, progress_update.partition, progress_update.expected_offset)
        });
        return Err(ApplyError::from_progress_conflict(offsets, epoch));
    }
    let WriteBatch { entries, rejects, erasures, .. } = batch;
    let account_names =
        entries.iter().map(EntryRow::get_account_name).chain(rejects.iter().map(|reject| &*reject.account));
    let accounts = BatchAccounts::load_or_insert(connection, account_names.collect()).await?;
    let mut transaction = BatchTransaction::new(connection, lock_mode, accounts);
    transaction.segments_encoded = Some(&batch.segments_encoded);

    let targets = transaction.insert_erasures(erasures, state_reader).await?;
    let incoming_rows = transaction.attach_keys(entries);
    let keys = incoming_rows.iter().map(|(key, _)| *key).chain(targets.redacted_keys.iter().copied());
    let reject_keys =
        rejects.iter().filter_map(|reject| Some((transaction.accounts.get_key(&reject.account), reject.id?)));
    transaction.load_erasures(keys.chain(reject_keys).collect()).await?;

    transaction.append_leaves(&incoming_rows, &batch.header_digests).await?;
    transaction.losses.below_floor = transaction.list_entries_below_floor(entries);
    transaction.redact_stored_entries(&targets.redacted_keys).await?;
    let WriteOutcome::Complete(displaced_keys) = transaction.write_entries(incoming_rows).await? else {
        return Ok(None);
    };
    transaction.insert_rejected_records(rejects.clone()).await?;
    transaction.reevaluate_records_by_key(displaced_keys).await?;
    transaction.redact_rejected_records(&targets.redacted_keys).await?;
    transaction.reevaluate_records_by_position(&targets.purged_positions).await?;
    Ok(Some(transaction.losses))
}

/// The open transaction of one batch. The submodules implement its write operations.
struct BatchTransaction<'a> {
    connection: &'a mut Connection,
    lock_mode: LockMode,
    accounts: BatchAccounts,
    /// The stored erasures that affect this batch.
    erasures: ErasureSet,
    /// The valid entries of this batch that will not be served, for the metrics.
    losses: LostEntries,
    /// See [`WriteBatch::segments_encoded`].
    segments_encoded: Option<&'a Notify>,
}

impl<'a> BatchTransaction<'a> {
    fn new(connection: &'a mut Connection, lock_mode: LockMode, accounts: BatchAccounts) -> Self {
        Self {
            connection,
            lock_mode,
            accounts,
            erasures: ErasureSet::default(),
            losses: LostEntries::default(),
            segments_encoded: None,
        }
    }

    /// Returns those of `rows` that a floor discards. No floor applies to a notice.
    fn list_entries_below_floor(&self, rows: &[EntryRow]) -> Vec<DiscardedEntry> {
        rows.iter()
            .filter(|row| {
                !row.id.is_notice() && self.erasures.is_below_floor(row.get_account_name(), row.id.time())
            })
            .map(|row| DiscardedEntry {
                account: row.get_account_name().to_owned(),
                id: row.id,
                received_at: row.received_at,
            })
            .collect()
    }
}

/// Splits `(item, size in bytes)` pairs into chunks. A chunk ends with the item at which its total size
/// reaches `MAX_LOADED_BYTES`.
fn chunk_by_size<T>(sized_items: &[(T, i64)]) -> impl Iterator<Item = &[(T, i64)]> {
    let mut chunk_bytes = 0;
    sized_items.chunk_by(move |(_, size_bytes), _| {
        chunk_bytes += size_bytes;
        if chunk_bytes >= MAX_LOADED_BYTES {
            chunk_bytes = 0;
        }
        chunk_bytes > 0
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunk_by_size_ends_a_chunk_at_max_loaded_bytes() {
        let sized_items = [((), MAX_LOADED_BYTES / 2); 5];
        let chunk_lengths: Vec<_> = chunk_by_size(&sized_items).map(<[_]>::len).collect();
        assert_eq!(chunk_lengths, [2, 2, 1]);
    }

    #[test]
    fn chunk_by_size_puts_an_oversized_item_in_its_own_chunk() {
        let sized_items = [((), MAX_LOADED_BYTES + 1), ((), 1), ((), 1)];
        let chunk_lengths: Vec<_> = chunk_by_size(&sized_items).map(<[_]>::len).collect();
        assert_eq!(chunk_lengths, [1, 2]);
    }
}
