//! Restores an empty stack from a snapshot, atomically in one transaction.

use std::io::Read;
use std::time::Duration;

use annal_creator::apply::{derive_notices, index_stored_erasures};
use annal_creator::locks::{LockMode, begin_locked_transaction};
use annal_creator::upgrade::rewind_to_skipped_erasures;
use annal_store::{Connection, ConnectionProfile, Database, StoreError, Transaction, define_row};
use anyhow::{Context, Result, ensure};
use backon::{BackoffBuilder, ConstantBuilder};

use super::decode::BlockDecoder;
use super::format::SOURCE_TABLES;
use super::indexes;
use super::load::BlockLoader;
use super::summary::{SnapshotProgress, SnapshotSummary};
use crate::OpsError;

/// The tables that a snapshot is not read from.
const EXCLUDED_TABLES: &str = "redactions, value_redactions, purges, floors, leases, epoch, epoch_marker, segment_offsets, unused_segments";
/// The tables that can have a row for each record. The load never queries them, so their indexes can be dropped.
const LARGE_TABLES: &str = "unserved, segment_parts";
/// The delays between attempts to lock the tables after a deadlock.
const DEADLOCK_BACKOFF: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(10)).with_jitter().with_max_times(9);

/// Sequential scans and generic plans are disabled because `accounts` starts empty, so the planner would
/// cache a plan that scans it.
const SESSION_SETTINGS: &str = "SET default_transaction_isolation = 'read committed'; SET statement_timeout = 0; \
    SET idle_in_transaction_session_timeout = 0; SET enable_seqscan = off; \
    SET plan_cache_mode = force_custom_plan; SET maintenance_work_mem = '256MB'";

/// Loads the snapshot in `snapshot_input` into `database`, which must contain no entries or rejects. The role
/// must own the tables.
pub async fn restore_snapshot(
    database: &Database,
    snapshot_input: impl Read + Send + 'static,
    on_progress: &mut (dyn FnMut(SnapshotProgress) + Send),
) -> Result<SnapshotSummary> {
    let mut connection = database.connect_and_check_schema(ConnectionProfile::Admin, "annal restore").await?;
    connection.execute_raw(SESSION_SETTINGS).await?;
    // These checks run before any lock is acquired, so that a wrong URL or file blocks no other session.
    check_privileges(&mut connection).await?;
    check_database_is_empty(&mut connection).await?;
    let load_result = load_snapshot(&mut connection, BlockDecoder::spawn(snapshot_input), on_progress).await;
    let (transaction, summary) = load_result.context("nothing was restored")?;
    transaction.commit().await.context("the restore may have failed; `annal status` shows its positions")?;
    Ok(summary)
}

/// Begins the transaction and loads every block. The caller commits.
async fn load_snapshot<'c>(
    connection: &'c mut Connection,
    mut decoder: BlockDecoder,
    on_progress: &mut (dyn FnMut(SnapshotProgress) + Send),
) -> Result<(Transaction<'c>, SnapshotSummary)> {
    let mut block = decoder.receive_block().await?;
    let (created_at, max_record_count) =
        block.start_item.context("the snapshot has no start item; create another")?;
    let mut transaction = begin_and_lock_tables(connection).await?;
    check_database_is_empty(&mut transaction).await?;
    // With `epoch` reset, the stack serves nothing until its creator has applied every erasure (G5, G7).
    // Account key 0 is `*`, which represents all accounts.
    let reset_tables = format!(
        "TRUNCATE {SOURCE_TABLES}, {EXCLUDED_TABLES}; INSERT INTO accounts (key, name) VALUES (0, '*'); \
         INSERT INTO epoch VALUES ('', '', false, false)"
    );
    transaction.execute_raw(&reset_tables).await?;
    let index_scripts = indexes::drop_indexes(&mut transaction, LARGE_TABLES).await?;

    transaction.freeze_inserts();
    let mut loader = BlockLoader::default();
    let mut summary = SnapshotSummary { created_at, ..SnapshotSummary::default() };
    loop {
        summary.entry_count += block.entries.len() as u64;
        summary.rejected_record_count += block.rejected_records.len() as u64;
        summary.erasure_count += block.erasures.len() as u64;
        let is_last_block = block.is_last;
        loader.load_block(&mut transaction, block).await?;
        on_progress(SnapshotProgress::Records { completed_count: summary.count_records(), max_record_count });
        if is_last_block {
            break;
        }
        block = decoder.receive_block().await?;
    }
    loader.flush_entries(&mut transaction).await?;
    for (script, completed_count) in index_scripts.iter().zip(0..) {
        on_progress(SnapshotProgress::Indexes { completed_count, index_count: index_scripts.len() as u64 });
        transaction.execute_raw(script).await?;
    }
    summary.skipped_erasures = rewind_to_skipped_erasures(&mut transaction).await?;
    index_stored_erasures(&mut transaction).await?;
    // The snapshot's own notices are not used, because version 1 lacks those that were below a floor.
    derive_notices(&mut transaction).await?;
    Ok((transaction, summary))
}

/// Begins the transaction and locks every table exclusively, retrying after a deadlock.
async fn begin_and_lock_tables(connection: &mut Connection) -> Result<Transaction<'_>, StoreError> {
    let mut transaction = begin_locked_transaction(connection, LockMode::Exclusive).await?;
    let mut retry_delays = DEADLOCK_BACKOFF.build();
    loop {
        match transaction.execute_raw(&format!("LOCK TABLE {SOURCE_TABLES}, {EXCLUDED_TABLES}")).await {
            // Servers that are already running on the empty stack acquire these locks in different orders.
            Err(error) if error.is_key_conflict() => {
                tokio::time::sleep(retry_delays.next().ok_or(error)?).await
            }
            result => return result.map(|()| transaction),
        }
        transaction.restart().await?;
    }
}

define_row! {
    /// The session's role, the tables' owner, and whether the session can restore.
    struct PrivilegesRow<'r> {
        role: &'r str,
        owner: &'r str,
        is_owner: bool,
        is_writable: bool,
    }
}

/// Fails unless the session's role owns the tables and the database is writable.
async fn check_privileges(connection: &mut Connection) -> Result<()> {
    let sql = "SELECT current_user::text, pg_get_userbyid(relowner)::text, pg_has_role(relowner, 'USAGE'), \
        current_setting('transaction_read_only') = 'off' FROM pg_class WHERE oid = 'segments'::regclass";
    let row = connection.fetch_all(sql).await?.remove(0);
    let PrivilegesRow { role, owner, is_owner, is_writable } = row.decode()?;
    ensure!(is_owner, "role `{role}` does not own the tables; connect as `{owner}` to restore");
    ensure!(is_writable, OpsError::ReadOnlyDatabase);
    Ok(())
}

/// Fails if the database contains entries or rejects. Notices are allowed: a creator that was started before the
/// restore applies the erasures and then halts on expired entries. Kafka retains erasures indefinitely, so
/// the restored stack applies them again.
async fn check_database_is_empty(connection: &mut Connection) -> Result<()> {
    let select_any_record = "SELECT 1 FROM (SELECT log_topic FROM segment_offsets UNION ALL SELECT log_topic FROM unserved) records \
        WHERE log_topic NOT IN (SELECT key FROM topics WHERE role = 'erasures') LIMIT 1";
    ensure!(
        connection.fetch_optional(select_any_record).await?.is_none(),
        "the database already contains entries or rejects, and was not changed; restore into a new one that \
         `annal setup` has prepared, before its creator starts"
    );
    Ok(())
}
