//! Moves the rows in a PostgreSQL table's last blocks into its free space, so that `VACUUM` can truncate the table.

use std::time::Duration;

use annal_store::{Connection, Result, Sql, TransactionMode};

/// Other writers queue behind a request for the table's lock, so the request waits at most this long.
const LOCK_TIMEOUT: Duration = Duration::from_millis(200);
/// The delay between two lock requests, during which the queued writers run.
const LOCK_RETRY_DELAY: Duration = Duration::from_millis(300);

/// Empties the blocks of `table_name` from the last one backwards, up to `max_step_blocks` in each transaction, until
/// no earlier block has free space. `report_progress` receives the numbers of emptied blocks and of all blocks.
pub(super) async fn relocate_last_rows(
    connection: &mut Connection,
    table_name: &str,
    max_step_blocks: i64,
    report_progress: &mut impl FnMut(u64, u64),
) -> Result<()> {
    let select_block_count =
        "SELECT pg_relation_size($1::text::regclass) / current_setting('block_size')::bigint";
    let block_count: i64 =
        connection.fetch_all(Sql::new(select_block_count).bind(table_name)).await?.remove(0).decode()?;
    let mut end_block = block_count;
    let mut step_blocks = 1;
    while end_block > step_blocks {
        match relocate_blocks(connection, table_name, end_block - step_blocks, end_block).await {
            Ok(true) => end_block -= step_blocks,
            Ok(false) => break,
            Err(error) if error.is_lock_timeout() => tokio::time::sleep(LOCK_RETRY_DELAY).await,
            Err(error) => return Err(error),
        }
        step_blocks = (step_blocks * 2).min(end_block / 8).clamp(1, max_step_blocks);
        report_progress((block_count - end_block) as u64, block_count as u64);
    }
    Ok(())
}

/// Moves the rows of the blocks `start_block..end_block` to earlier blocks. Returns false, and moves none, if they do
/// not fit.
async fn relocate_blocks(
    connection: &mut Connection,
    table_name: &str,
    start_block: i64,
    end_block: i64,
) -> Result<bool> {
    // The first lock cancels autovacuum without blocking a writer. The second excludes writers, but not readers: a
    // concurrent `DELETE` would skip a moved row, and so leave erased text.
    let script = format!(
        "LOCK TABLE {table_name} IN SHARE UPDATE EXCLUSIVE MODE; SET LOCAL lock_timeout = {}; \
         LOCK TABLE {table_name} IN EXCLUSIVE MODE; SET LOCAL enable_seqscan = off; SET LOCAL synchronous_commit = off; \
         WITH deleted_rows AS ( \
            DELETE FROM {table_name} WHERE ctid >= '({start_block},0)' AND ctid < '({end_block},0)' RETURNING *), \
         inserted_rows AS (INSERT INTO {table_name} SELECT * FROM deleted_rows RETURNING ctid AS new_ctid) \
         SELECT coalesce(bool_and(new_ctid < '({start_block},0)'), true) FROM inserted_rows",
        LOCK_TIMEOUT.as_millis()
    );
    let mut transaction = connection.begin_transaction(TransactionMode::Write).await?;
    let result = match transaction.fetch_raw(&script).await {
        Ok(mut rows) => rows.remove(0).decode(),
        // The rows did not fit, and the table could not grow.
        Err(error) if error.is_disk_full() => Ok(false),
        Err(error) if error.is_lock_timeout() => Err(error),
        Err(error) => return Err(error),
    };
    if matches!(result, Ok(true)) {
        transaction.commit().await?;
    } else {
        transaction.rollback().await?;
    }
    result
}
