//! The disk reserve of a PostgreSQL stack: the table `disk_reserve`, whose space lets a floor commit on a full disk.

use annal_store::{CONTENT_LOCK_KEY, Connection, Result};

/// The reserve is this fraction of the database, within [`MIN_RESERVE_BYTES`] and [`MAX_RESERVE_BYTES`].
const DATABASE_BYTES_PER_RESERVE_BYTE: i64 = 256;
const MIN_RESERVE_BYTES: i64 = 512 * 1024;
const MAX_RESERVE_BYTES: i64 = 64 * 1024 * 1024;

/// Grows the reserve to its target size, or until the disk is full.
pub(crate) async fn fill_reserve(connection: &mut Connection) -> Result<()> {
    let sql = format!(
        "INSERT INTO disk_reserve SELECT repeat(' ', 450) FROM generate_series(1, ( \
            SELECT (least(greatest(pg_database_size(current_database()) / {DATABASE_BYTES_PER_RESERVE_BYTE}, \
                {MIN_RESERVE_BYTES}), {MAX_RESERVE_BYTES}) - pg_relation_size('disk_reserve')) \
            / current_setting('block_size')::bigint))"
    );
    match connection.execute_raw(&sql).await {
        // The blocks of the failed statement remain allocated.
        Err(error) if error.is_disk_full() => Ok(()),
        result => result,
    }
}

/// Frees the reserve's space, and excludes the other writers, which would use it, until [`restore_reserve`] or the end
/// of the session.
pub(crate) async fn release_reserve(connection: &mut Connection) -> Result<()> {
    connection.execute_raw(&format!("SELECT pg_advisory_lock({CONTENT_LOCK_KEY})")).await?;
    connection.execute_raw("TRUNCATE disk_reserve").await
}

/// Returns the unused space to the reserve, and lets the other writers continue.
pub(crate) async fn restore_reserve(connection: &mut Connection) -> Result<()> {
    fill_reserve(connection).await?;
    connection.execute_raw(&format!("SELECT pg_advisory_unlock({CONTENT_LOCK_KEY})")).await
}
