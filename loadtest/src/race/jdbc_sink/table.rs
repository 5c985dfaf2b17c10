//! Creates and verifies the JDBC sink's table, and measures filling it with `INSERT … SELECT`. The JDBC sink is
//! Debezium's JDBC sink, with which Annal is compared.

use std::io::Write;

use anyhow::Result;
use futures_util::TryStreamExt;
use sqlx::types::Uuid;
use sqlx::{Executor, PgConnection, Row};
use ulid::Ulid;

use crate::race::checksum::EntryChecksum;
use crate::race::meter::ResourceMeter;
use crate::race::results::{Measurement, Metric};
use crate::race::state::ComparisonBenchmark;
use crate::race::tables::measure_disk_bytes_per_entry;

const CHUNK_BYTES: usize = 256 * 1024;

/// Recreates the database with the JDBC sink's table, and returns a connection to it.
pub async fn create_table(benchmark: &ComparisonBenchmark<'_>, has_text_index: bool) -> Result<PgConnection> {
    let mut connection = benchmark.recreate_database().await?;
    connection.execute(include_str!("../../../peer/table.sql")).await?;
    if has_text_index {
        connection.execute(include_str!("../../../peer/text-index.sql")).await?;
    }
    Ok(connection)
}

/// Fails unless the table has exactly the published entries. Adds its size to `measurement`.
pub async fn verify_table_and_add_size(
    benchmark: &ComparisonBenchmark<'_>,
    connection: &mut PgConnection,
    measurement: Measurement,
) -> Result<Measurement> {
    let mut entry_checksum = EntryChecksum::default();
    let mut rows = sqlx::query("SELECT account, id FROM entries").fetch(&mut *connection);
    while let Some(row) = rows.try_next().await? {
        entry_checksum.add_entry(row.get(0), Ulid(row.get::<Uuid, _>(1).as_u128()));
    }
    drop(rows);
    benchmark.published_entries.check_stored_checksum("the peer's table", &entry_checksum)?;
    Ok(measurement.with_metric(
        Metric::DiskBytes,
        measure_disk_bytes_per_entry(connection, benchmark.entry_count()).await?,
    ))
}

/// Times one statement that copies parsed rows, in log order, from an unindexed staging table.
pub async fn measure_insert_select(benchmark: &ComparisonBenchmark<'_>) -> Result<Measurement> {
    let has_text_index = false;
    let mut connection = create_table(benchmark, has_text_index).await?;
    connection.execute("BEGIN; CREATE TEMPORARY TABLE staging (LIKE entries)").await?;
    // Without `FREEZE`, the timed scan would set hint bits and so rewrite every page.
    let mut copy_writer = connection.copy_in_raw("COPY staging FROM STDIN (FREEZE)").await?;
    let mut chunk = Vec::new();
    for entry_spec in benchmark.workload.generate_in_log_order(benchmark.entry_count()) {
        // The workload's JSON has no tab, line break or backslash to escape.
        write!(chunk, "{}\t{:032x}\t", entry_spec.account, entry_spec.id.0)?;
        chunk.extend(benchmark.workload.generate_json(&entry_spec));
        chunk.push(b'\n');
        if chunk.len() >= CHUNK_BYTES {
            copy_writer.send(std::mem::take(&mut chunk)).await?;
        }
    }
    copy_writer.send(chunk).await?;
    copy_writer.finish().await?;
    connection.execute("COMMIT").await?;

    let meter = ResourceMeter::start(&mut connection).await?;
    connection.execute("INSERT INTO entries SELECT * FROM staging").await?;
    let measurement = meter.measure_writes(&mut connection, benchmark.entry_count()).await?;
    verify_table_and_add_size(benchmark, &mut connection, measurement).await
}
