//! Upgrades a database in place: migrates its schema, and converts the rows of schema version 1 to segments.
//!
//! No program opens the database until the last transaction has dropped `version_1_entries`. Every earlier transaction
//! stores segments together with a checkpoint, so an interrupted upgrade resumes without losing or repeating an entry.

mod checkpoint;
mod conversion;
mod skipped_erasures;

use annal_store::{ConnectionProfile, Database, StoreError};

pub use self::skipped_erasures::{SkippedErasures, rewind_to_skipped_erasures};
use crate::apply::derive_notices;
use crate::compaction::rebuild_sqlite_file;
use crate::locks::{LockMode, begin_locked_transaction};

/// Why an upgrade stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum UpgradeError {
    #[error("another process is converting the entries of schema version 1; retry after it has exited")]
    ConcurrentUpgrade,
    #[error(
        "the segments have {found} entries, but the conversion from schema version 1 has stored {expected}: a backup \
         was restored over an unfinished upgrade; restore it into a new database"
    )]
    UnexpectedSegments { found: i64, expected: i64 },
    #[error(
        "the conversion read {found} rows of `version_1_entries`, expected {expected}: the table was rewritten \
         meanwhile; nothing is lost, so repeat the upgrade"
    )]
    RowCountMismatch { found: i64, expected: i64 },
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// The progress of a conversion. Both counts include earlier, interrupted runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConversionProgress {
    /// The rows that are committed as segments, or were omitted.
    pub completed_row_count: u64,
    pub total_row_count: u64,
}

/// The result of a finished conversion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConversionSummary {
    /// Excludes the notices, and the entries that were below a floor.
    pub entry_count: u64,
    /// The stored erasures that cannot be parsed, and therefore have no notice.
    pub corrupt_erasure_count: u64,
    pub skipped_erasures: SkippedErasures,
}

/// Brings `database` to this build's schema version, as the owner of its tables. Returns `None` if it had no entries
/// to convert. `on_progress` is called at the start of a conversion, and after each commit.
pub async fn upgrade_database(
    database: &Database,
    on_progress: &mut (dyn FnMut(ConversionProgress) + Send),
) -> Result<Option<ConversionSummary>, UpgradeError> {
    database.migrate_schema().await?;
    let mut connection = database.connect(ConnectionProfile::Admin, "annal setup").await?;
    connection.acquire_upgrade_lock().await?;
    if !connection.has_version_1_entries().await? {
        return Ok(None);
    }
    let entry_count = conversion::convert_entries(&mut connection, on_progress).await?;

    let mut transaction = begin_locked_transaction(&mut connection, LockMode::Exclusive).await?;
    let skipped_erasures = rewind_to_skipped_erasures(&mut transaction).await?;
    let corrupt_erasure_count = derive_notices(&mut transaction).await?;
    transaction.commit_with_statements(&["DROP TABLE version_1_entries", checkpoint::DROP_TABLE_SQL]).await?;
    // SQLite does not shrink its file when a table is dropped.
    if !database.is_postgres() {
        rebuild_sqlite_file(&mut connection).await?;
    }
    Ok(Some(ConversionSummary { entry_count, corrupt_erasure_count, skipped_erasures }))
}
