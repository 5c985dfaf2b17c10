//! Returns the space of deleted rows to the file system.

use std::time::{Duration, Instant};

use annal_store::{Connection, ConnectionProfile, Database, Result, Sql, define_row};

use super::row_relocation::relocate_last_rows;
use crate::retention::disk_reserve::{release_reserve, restore_reserve};
use crate::retention::reserve_file::ReserveFile;

/// The PostgreSQL tables from which compaction and retention delete rows.
const TABLE_NAMES: [&str; 5] = ["segment_pages", "segment_parts", "segment_offsets", "segments", "unserved"];
/// The maximum number of blocks that one transaction empties, in each pass over a table. A pass leaves up to that
/// number unused, which the next pass fills.
const BLOCKS_PER_STEP: [i64; 3] = [256, 32, 2];
/// The time limit for other transactions to end, before their snapshots are reported as an obstacle.
const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Why [`reclaim_space`] could not free all space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReclamationObstacle {
    #[error(
        "the database role may not vacuum, because it does not own the tables; autovacuum will let new entries reuse \
         the space, and the tables' owner can return it to the file system"
    )]
    NotOwner,
    #[error(
        "an older transaction, such as a backup's, can still read the deleted rows; repeat this after it has ended"
    )]
    OpenTransaction,
}

/// Returns the size of the database, without its write-ahead log.
pub async fn measure_database_bytes(database: &Database) -> Result<i64> {
    let sql = if database.is_postgres() {
        "SELECT pg_database_size(current_database())"
    } else {
        "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    };
    open_connection(database).await?.fetch_all(sql).await?.remove(0).decode()
}

/// Shrinks the database's files. On PostgreSQL it blocks writers only for short transactions. After each of those,
/// `report_progress` receives the number of blocks that it has emptied in a table, and the size of that table.
pub async fn reclaim_space(
    database: &Database,
    mut report_progress: impl FnMut(u64, u64),
) -> Result<Option<ReclamationObstacle>> {
    let mut connection = open_connection(database).await?;
    if !database.is_postgres() {
        // `annal dev` creates the reserve again when it starts.
        ReserveFile::locate_files(&mut connection).await?.release_reserve();
        return rebuild_sqlite_file(&mut connection).await.map(|()| None);
    }
    let select_is_owner =
        "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = 'segment_pages'::regclass";
    if !connection.fetch_all(select_is_owner).await?.remove(0).decode::<bool>()? {
        return Ok(Some(ReclamationObstacle::NotOwner));
    }
    for table_name in TABLE_NAMES {
        if !vacuum_table(&mut connection, table_name).await? {
            return Ok(Some(ReclamationObstacle::OpenTransaction));
        }
        for max_step_blocks in BLOCKS_PER_STEP {
            // A session inserts into the block that it used last. A new session starts at the first free block.
            let mut relocation_connection = open_connection(database).await?;
            relocate_last_rows(&mut relocation_connection, table_name, max_step_blocks, &mut report_progress)
                .await?;
            if !vacuum_table(&mut connection, table_name).await? {
                return Ok(Some(ReclamationObstacle::OpenTransaction));
            }
        }
    }
    for table_name in TABLE_NAMES {
        rebuild_bloated_indexes(&mut connection, table_name).await?;
    }
    Ok(None)
}

/// Writes the SQLite file again, and empties its write-ahead log. Neither then has any byte of a deleted row.
pub(crate) async fn rebuild_sqlite_file(connection: &mut Connection) -> Result<()> {
    // On a full disk, the log's space is needed.
    truncate_sqlite_log(connection).await?;
    // Moving a row between pages leaves its old bytes in the file, and `secure_delete` does not overwrite them.
    connection.execute_raw("PRAGMA temp_store = FILE; VACUUM; PRAGMA temp_store = MEMORY").await?;
    truncate_sqlite_log(connection).await
}

/// Copies the write-ahead log into the SQLite file, and truncates the log.
pub(crate) async fn truncate_sqlite_log(connection: &mut Connection) -> Result<()> {
    // A checkpoint that a reader blocks returns a row with `busy` set, not an error.
    while connection.fetch_all("PRAGMA wal_checkpoint(TRUNCATE)").await?.remove(0).decode::<bool>()? {}
    Ok(())
}

async fn open_connection(database: &Database) -> Result<Connection> {
    database.connect(ConnectionProfile::Admin, "annal compact").await
}

/// Waits for the transactions that can read the deleted rows, and vacuums `table_name`. Returns false if one of them
/// is still open after [`SNAPSHOT_TIMEOUT`].
async fn vacuum_table(connection: &mut Connection, table_name: &str) -> Result<bool> {
    let transaction_id: String = connection
        .fetch_all("SELECT pg_current_xact_id()::xid::text")
        .await?
        .remove(0)
        .decode::<&str>()?
        .into();
    // An autovacuum worker has no `usesysid`, and its snapshot retains no row.
    let select_older_session = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() \
        AND pid <> pg_backend_pid() AND usesysid IS NOT NULL \
        AND greatest(age(backend_xmin), age(backend_xid)) > age($1::text::xid) LIMIT 1";
    let started_at = Instant::now();
    let mut has_older_session = true;
    while has_older_session && started_at.elapsed() < SNAPSHOT_TIMEOUT {
        let sql = Sql::new(select_older_session).bind(&*transaction_id);
        has_older_session = connection.fetch_optional(sql).await?.is_some();
        if has_older_session {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
    let vacuum_statement = format!("VACUUM (INDEX_CLEANUP ON, TRUNCATE ON) {table_name}");
    match connection.execute_raw(&vacuum_statement).await {
        // A vacuum may have to extend the table's visibility map.
        Err(error) if error.is_disk_full() => {
            release_reserve(connection).await?;
            connection.execute_raw(&vacuum_statement).await?;
            restore_reserve(connection).await?;
        }
        result => result?,
    }
    Ok(!has_older_session)
}

define_row! {
    /// An index's quoted name, and whether it is usable.
    struct IndexRow<'r> {
        quoted_name: &'r str,
        is_valid: bool,
    }
}

/// Rebuilds the indexes of `table_name` that are over a quarter larger than new ones, without blocking writers. It also
/// drops the invalid indexes that an interrupted rebuild has left.
async fn rebuild_bloated_indexes(connection: &mut Connection, table_name: &str) -> Result<()> {
    // An index tuple has 12 bytes besides its columns, and a new index fills 90% of each page.
    let select_indexes = "SELECT indexrelid::regclass::text, indisvalid FROM pg_index JOIN pg_class c ON c.oid = indexrelid \
        WHERE indrelid = $1::text::regclass AND CASE WHEN indisvalid \
            THEN pg_relation_size(indexrelid) > 32768 + 1.25 / 0.9 * greatest(reltuples, 0) * \
                (SELECT 12 + 8 * ceil(sum(attlen) / 8.0) FROM pg_attribute WHERE attrelid = indexrelid) \
            ELSE relname ~ '_cc(new|old)[0-9]*$' END \
        ORDER BY indisvalid";
    for row in connection.fetch_all(Sql::new(select_indexes).bind(table_name)).await? {
        let IndexRow { quoted_name, is_valid } = row.decode()?;
        let command = if is_valid { "REINDEX" } else { "DROP" };
        connection.execute_raw(&format!("{command} INDEX CONCURRENTLY {quoted_name}")).await?;
    }
    Ok(())
}
