//! Completes erasures in the table of rejected records, `unserved`, in steps short enough not to delay a batch: deletes
//! the rows below floors, and rewrites those with a pending redaction. Compaction does both for the entries.
//!
//! An index retains deleted rows until the next vacuum, which may not run for months. `accounts.swept_at` therefore
//! stores how far deletion has progressed, so that no step scans rows that an earlier step deleted. `accounts.sweeping`
//! marks a pending deletion. For a floor of all accounts, only the account `*` has these values.

pub(crate) mod disk_reserve;
pub(crate) mod reserve_file;
mod tombstones;

use std::time::Duration;

use annal_shared::Time;
use annal_store::rows::{
    ALL_ACCOUNTS_KEY, AccountKey, MUTABLE_RECORD_COLUMNS, POSITION_COLUMNS, PendingRedaction,
    REJECTED_RECORD_COLUMNS, encode_rejected_record,
};
use annal_store::{Connection, Result, Row, Sql, define_row};

use crate::locks::{LockMode, begin_locked_transaction};

/// The maximum number of rows that one step deletes.
const MAX_ROWS_PER_STEP: usize = 2000;
/// The maximum number of accounts in one step. It must not exceed the row count of one SQLite bulk statement, so that a
/// `LIMIT` applies to all the accounts together.
const MAX_ACCOUNTS_PER_STEP: usize = 256;
/// The key of the advisory lock that serialises steps. It is the ASCII bytes of "retain".
const STEP_LOCK_KEY: i64 = 0x72_65_74_61_69_6E;
/// The delay after a step that changed nothing, because batches had locked its accounts.
const LOCKED_ACCOUNT_DELAY: Duration = Duration::from_millis(10);

define_row! {
    /// An account that may have rows from `start_time` up to its floor.
    struct PendingDeletion {
        account: AccountKey,
        start_time: Time,
        floor: Time,
    }
}

/// Runs one short transaction, and returns whether there was work to do.
pub async fn run_retention_step(connection: &mut Connection) -> Result<bool> {
    let select_has_work = "SELECT EXISTS (SELECT 1 FROM accounts WHERE sweeping) \
        OR EXISTS (SELECT 1 FROM redactions WHERE is_pending)";
    // During a restore, the tables are incomplete and there is no epoch.
    if !connection.fetch_all(select_has_work).await?.remove(0).decode::<bool>()?
        || crate::progress::load_epoch(connection).await?.is_none()
    {
        return Ok(false);
    }
    // The shared lock excludes new erasures, and records that displace an entry.
    let mut transaction = begin_locked_transaction(connection, LockMode::Shared).await?;
    if transaction.has_advisory_locks() {
        transaction.execute_raw(&format!("SELECT pg_advisory_xact_lock({STEP_LOCK_KEY})")).await?;
    }
    // Deletion comes first and alone, because it also works on a full disk and without the object store.
    let has_progressed =
        delete_rows_below_floors(&mut transaction).await? || rewrite_redacted_rows(&mut transaction).await?;
    let commit_settings = transaction.get_asynchronous_commit_statements();
    transaction.commit_with_statements(commit_settings).await?;
    if !has_progressed {
        tokio::time::sleep(LOCKED_ACCOUNT_DELAY).await;
    }
    Ok(true)
}

/// Deletes up to [`MAX_ROWS_PER_STEP`] rows or converts them to tombstones, and returns whether it changed anything.
async fn delete_rows_below_floors(connection: &mut Connection) -> Result<bool> {
    let select_pending = format!(
        "SELECT key, swept_at, floor_at FROM accounts WHERE sweeping ORDER BY key LIMIT {MAX_ACCOUNTS_PER_STEP}"
    );
    let pending_rows = connection.fetch_all(select_pending).await?;
    let mut deletions = pending_rows.iter().map(Row::decode).collect::<Result<Vec<PendingDeletion>>>()?;
    // `log_offset >= 0` selects the index `unserved_by_time`, and `aged_at >= 0` selects `unserved_by_age`.
    let account_condition = if deletions.first().is_some_and(|deletion| deletion.account == ALL_ACCOUNTS_KEY)
    {
        deletions.truncate(1);
        "log_offset >= 0 AND account NOT IN (SELECT key FROM accounts WHERE NOT inherits_floors)"
    } else {
        "account = account_key AND aged_at >= 0"
    };
    let condition = format!("{account_condition} AND aged_at >= start_time AND aged_at < floor_time");
    let encode_deletions = || {
        let encode_deletion = |deletion: &PendingDeletion| {
            [deletion.account.into(), deletion.start_time.into(), deletion.floor.into()]
        };
        deletions.iter().map(encode_deletion).collect()
    };
    let input_columns = ["account_key", "start_time", "floor_time"];
    let delete_rows = format!(
        "{} AND NOT {} RETURNING 1",
        connection.build_delete("unserved", &condition, Some(MAX_ROWS_PER_STEP)),
        tombstones::build_tombstone_condition()
    );
    let mut changed_count =
        connection.fetch_with_rows(input_columns, encode_deletions(), &delete_rows).await?.len();
    // A conversion may fail on a full disk, so it is never in the same transaction as a deletion.
    if changed_count == 0 && !deletions.is_empty() {
        changed_count =
            tombstones::convert_copies(connection, input_columns, encode_deletions(), &condition).await?;
    }

    // Waiting for a batch's lock on an account could deadlock. A later step repeats a skipped account.
    let next_time = format!("(SELECT aged_at FROM unserved WHERE {condition} ORDER BY aged_at LIMIT 1)");
    let save_progress = format!(
        "UPDATE accounts SET swept_at = coalesce({next_time}, floor_time), sweeping = {next_time} IS NOT NULL \
         FROM input_rows WHERE key = account_key \
            AND EXISTS (SELECT 1 FROM accounts unlocked WHERE unlocked.key = account_key {}) RETURNING 1",
        connection.get_skip_locked_clause()
    );
    let saved_count =
        connection.fetch_with_rows(input_columns, encode_deletions(), &save_progress).await?.len();
    Ok(changed_count + saved_count > 0)
}

/// Rewrites the next records of one pending redaction, and returns whether there was one.
async fn rewrite_redacted_rows(connection: &mut Connection) -> Result<bool> {
    let Some(mut redaction) = PendingRedaction::list_pending(connection, 1).await?.pop() else {
        return Ok(false);
    };
    let records = redaction.read_next_records(connection).await?;
    let update_records =
        connection.build_column_update("unserved", &POSITION_COLUMNS, &MUTABLE_RECORD_COLUMNS);
    let rows = records.iter().map(|record| encode_rejected_record(redaction.account, record)).collect();
    connection.execute_with_rows(REJECTED_RECORD_COLUMNS, rows, &update_records).await?;

    let save_cursor = Sql::new(format!(
        "UPDATE redactions SET is_pending = {}, cursor_topic = $3, cursor_partition = $4, cursor_offset = $5 \
         WHERE account = $1 AND id = $2 AND is_pending",
        !records.is_empty()
    ));
    let (topic_key, partition, offset) = redaction.cursor.to_key();
    let save_cursor = save_cursor.bind(redaction.account).bind(redaction.id);
    connection.execute(save_cursor.bind(topic_key).bind(partition).bind(offset)).await?;
    Ok(true)
}
