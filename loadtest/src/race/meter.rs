//! Measures the time, CPU, memory and WAL that a run uses. It requires Linux.

use std::time::{Duration, Instant};

use anyhow::Result;
use sqlx::{Executor, PgConnection};

use super::results::{Measurement, Metric};
use crate::machine::read_machine_cpu_time;
use crate::server::ResourceUsage;

/// The clock, the machine's CPU time and the WAL position at the start of a run.
pub struct ResourceMeter {
    started_at: Instant,
    machine_cpu_time: Duration,
    wal_position: String,
}

impl ResourceMeter {
    /// Runs a checkpoint first, so that this run does not write the previous run's dirty pages.
    pub async fn start(connection: &mut PgConnection) -> Result<Self> {
        connection.execute("CHECKPOINT").await?;
        let wal_position =
            sqlx::query_scalar("SELECT pg_current_wal_lsn()::text").fetch_one(connection).await?;
        Ok(Self { wal_position, machine_cpu_time: read_machine_cpu_time()?, started_at: Instant::now() })
    }

    /// Returns the rate and the entire machine's CPU time for `item_count` entries or pages since the start.
    pub fn measure_rate(&self, item_count: u64) -> Result<Measurement> {
        let elapsed_seconds = self.started_at.elapsed().as_secs_f64();
        let machine_cpu_time = read_machine_cpu_time()?.saturating_sub(self.machine_cpu_time);
        Ok(Measurement::default()
            .with_metric(Metric::PerSecond, item_count as f64 / elapsed_seconds)
            .with_metric(Metric::MachineCpuMicros, get_micros_per_item(machine_cpu_time, item_count)))
    }

    /// Like `measure_rate`, and also returns the WAL bytes per entry.
    pub async fn measure_writes(
        &self,
        connection: &mut PgConnection,
        entry_count: u64,
    ) -> Result<Measurement> {
        let measurement = self.measure_rate(entry_count)?;
        let wal_query =
            sqlx::query_scalar("SELECT (pg_current_wal_lsn() - $1::pg_lsn)::float8").bind(&self.wal_position);
        let wal_bytes: f64 = wal_query.fetch_one(connection).await?;
        Ok(measurement.with_metric(Metric::WalBytes, wal_bytes / entry_count as f64))
    }
}

impl Measurement {
    /// Adds a process's peak memory, and its CPU time since `initial_cpu_time` divided by `item_count`.
    pub fn with_usage(self, usage: &ResourceUsage, initial_cpu_time: Duration, item_count: u64) -> Self {
        self.with_metric(
            Metric::OwnCpuMicros,
            get_micros_per_item(usage.cpu_time.saturating_sub(initial_cpu_time), item_count),
        )
        .with_metric(Metric::PeakMib, usage.peak_rss_bytes as f64 / f64::from(1 << 20))
    }
}

fn get_micros_per_item(cpu_time: Duration, item_count: u64) -> f64 {
    cpu_time.as_secs_f64() * 1e6 / item_count as f64
}

/// Returns the core count and the most relevant PostgreSQL settings.
pub async fn describe_machine(connection: &mut PgConnection) -> Result<String> {
    let settings_query = "SELECT format('PostgreSQL %s, shared_buffers %s, max_wal_size %s, fsync %s', \
        split_part(current_setting('server_version'), ' ', 1), current_setting('shared_buffers'), \
        current_setting('max_wal_size'), current_setting('fsync'))";
    let postgres_description: String = sqlx::query_scalar(settings_query).fetch_one(connection).await?;
    Ok(format!("{} cores, {postgres_description}", std::thread::available_parallelism()?))
}
