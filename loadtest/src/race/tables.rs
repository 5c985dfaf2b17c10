//! Reads the size of a database's tables from the PostgreSQL catalog.

use anyhow::Result;
use sqlx::PgConnection;

/// Returns the total size of the current schema's tables, with indexes and TOAST, divided by `entry_count`.
pub async fn measure_disk_bytes_per_entry(connection: &mut PgConnection, entry_count: u64) -> Result<f64> {
    let query = "SELECT sum(pg_total_relation_size(oid))::float8 FROM pg_class \
        WHERE relnamespace = to_regnamespace(current_schema()) AND relkind = 'r'";
    let total_bytes: f64 = sqlx::query_scalar(query).fetch_one(connection).await?;
    Ok(total_bytes / entry_count as f64)
}
