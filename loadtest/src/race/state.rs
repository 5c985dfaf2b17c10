//! The state of a benchmark, and access to its database.

use std::time::Duration;

use anyhow::Result;
use sqlx::PgConnection;

use super::args::Args;
use super::checksum::PublishedEntries;
use crate::database::connect_to_database;
use crate::measure::RunResources;
use crate::workload::{Workload, get_unix_time_ms};

/// The state that all variants in `--sides` share. The variants use the run's database one at a time.
pub struct ComparisonBenchmark<'a> {
    pub args: &'a Args,
    pub resources: &'a RunResources,
    pub workload: Workload,
    pub published_entries: PublishedEntries,
}

impl<'a> ComparisonBenchmark<'a> {
    pub async fn new(args: &'a Args, resources: &'a RunResources) -> Result<Self> {
        resources.create_on_servers(args.partitions).await?;
        let workload = Workload::from_options(args.workload_options.clone(), get_unix_time_ms());
        Ok(Self { args, resources, published_entries: PublishedEntries::from_workload(&workload), workload })
    }

    pub fn entry_count(&self) -> u64 {
        self.args.workload_options.entries
    }

    /// Returns a timeout that only a stalled variant exceeds: 120 s, plus 1 s for each 200 kB of entries.
    pub fn get_catch_up_timeout(&self) -> Duration {
        Duration::from_secs(
            120 + self.entry_count() * u64::from(self.args.workload_options.entry_bytes) / 200_000,
        )
    }

    /// Drops the previous variant's database, and connects to a new empty one.
    pub async fn recreate_database(&self) -> Result<PgConnection> {
        self.resources.database_server.drop_database(&self.resources.name).await?;
        self.resources.database_server.create_database(&self.resources.name).await?;
        self.open_connection().await
    }

    pub async fn open_connection(&self) -> Result<PgConnection> {
        connect_to_database(&self.resources.database_server.get_database_url(&self.resources.name)).await
    }
}
