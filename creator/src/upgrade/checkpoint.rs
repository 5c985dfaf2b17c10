//! The table `version_1_checkpoint`, whose only row says how much of `version_1_entries` the segments contain.

use annal_store::read::{RowAddress, Version1Entry};
use annal_store::{Connection, Sql, TransactionMode, define_row};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::UpgradeError;

const CREATE_TABLE_SQL: &str = "\
    CREATE TABLE IF NOT EXISTS version_1_checkpoint (last_address bigint NOT NULL, last_key_hash bigint NOT NULL, \
        row_count bigint NOT NULL, entry_count bigint NOT NULL); \
    INSERT INTO version_1_checkpoint SELECT 0, 0, 0, 0 WHERE NOT EXISTS (SELECT 1 FROM version_1_checkpoint)";
pub(super) const DROP_TABLE_SQL: &str = "DROP TABLE version_1_checkpoint";

define_row! {
    /// The state of a conversion after a prefix of `version_1_entries`.
    #[derive(Clone, Copy, Default)]
    pub(super) struct Checkpoint {
        /// The address of the prefix's last row, or 0.
        last_address: RowAddress,
        /// The hash of that row's account and ID.
        last_key_hash: i64,
        row_count: i64,
        /// The number of those rows that were not omitted.
        entry_count: i64,
    }
}

impl Checkpoint {
    /// Returns the stored checkpoint. If `VACUUM FULL` or a dump and restore has moved the rows since, it discards the
    /// converted segments and returns the initial checkpoint.
    pub async fn load_or_create(connection: &mut Connection) -> Result<Self, UpgradeError> {
        connection.execute_raw(CREATE_TABLE_SQL).await?;
        let select_checkpoint =
            "SELECT last_address, last_key_hash, row_count, entry_count FROM version_1_checkpoint";
        let checkpoint: Self = connection.fetch_all(select_checkpoint).await?.remove(0).decode()?;
        let select_entry_count = "SELECT CAST(coalesce(sum(entry_count), 0) AS bigint) FROM segment_parts";
        let stored_entry_count: i64 = connection.fetch_all(select_entry_count).await?.remove(0).decode()?;
        if stored_entry_count != checkpoint.entry_count {
            return Err(UpgradeError::UnexpectedSegments {
                found: stored_entry_count,
                expected: checkpoint.entry_count,
            });
        }
        if checkpoint.row_count == 0 || checkpoint.is_last_row_unmoved(connection).await? {
            return Ok(checkpoint);
        }
        checkpoint.discard_segments(connection).await?;
        Ok(Self::default())
    }

    async fn is_last_row_unmoved(&self, connection: &mut Connection) -> Result<bool, UpgradeError> {
        let mut is_unmoved = false;
        let compare_entry = |entry: Version1Entry| {
            is_unmoved |= entry.address == self.last_address && hash_key(&entry) == self.last_key_hash;
        };
        connection.read_version_1_entries(self.last_address - 1, compare_entry).await?;
        Ok(is_unmoved)
    }

    /// Deletes every segment, and replaces this stored checkpoint with the initial one.
    pub async fn discard_segments(&self, connection: &mut Connection) -> Result<(), UpgradeError> {
        let mut transaction = connection.begin_transaction(TransactionMode::Write).await?;
        self.compare_and_set(&mut transaction, &Self::default()).await?;
        let delete_segments = "DELETE FROM segments; DELETE FROM segment_parts; DELETE FROM segment_offsets; DELETE FROM segment_pages";
        Ok(transaction.commit_with_statements(&[delete_segments]).await?)
    }

    /// Extends the prefix by `entry`.
    pub fn advance_past(&mut self, entry: &Version1Entry, is_converted: bool) {
        self.last_address = entry.address;
        self.last_key_hash = hash_key(entry);
        self.row_count += 1;
        self.entry_count += i64::from(is_converted);
    }

    /// Stores `next_checkpoint` in the open transaction, and fails unless `self` was stored. SQLite has no upgrade lock,
    /// so only this comparison excludes a second process.
    pub async fn compare_and_set(
        &self,
        connection: &mut Connection,
        next_checkpoint: &Self,
    ) -> Result<(), UpgradeError> {
        let statement = "UPDATE version_1_checkpoint \
            SET last_address = $1, last_key_hash = $2, row_count = $3, entry_count = $4 WHERE last_address = $5";
        let update = Sql::new(statement)
            .bind(next_checkpoint.last_address)
            .bind(next_checkpoint.last_key_hash)
            .bind(next_checkpoint.row_count)
            .bind(next_checkpoint.entry_count)
            .bind(self.last_address);
        if connection.execute(update).await? == 0 {
            return Err(UpgradeError::ConcurrentUpgrade);
        }
        Ok(())
    }
}

fn hash_key(entry: &Version1Entry) -> i64 {
    xxh3_64_with_seed(&entry.row.id.to_bytes(), entry.account as u64) as i64
}
