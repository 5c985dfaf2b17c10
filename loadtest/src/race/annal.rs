//! Measures Annal: a creator with default settings, timed from its launch.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::checksum::EntryChecksum;
use super::meter::ResourceMeter;
use super::recorder::ResultRecorder;
use super::results::{Metric, Series};
use super::state::ComparisonBenchmark;
use super::tables::measure_disk_bytes_per_entry;
use crate::api::ServerApiClient;
use crate::measure::wait_for_search_index;
use crate::served::EntrySummary;
use crate::server::SupervisedServer;

const MAX_CONCURRENT_ACCOUNTS: usize = 4;

/// A stack that has caught up. Dropping it kills its servers.
pub struct Stack {
    pub querier: SupervisedServer,
    pub api_client: ServerApiClient,
    _creator: SupervisedServer,
}

impl ComparisonBenchmark<'_> {
    /// Starts a new stack, and measures it until the log up to `positions` is readable and until it is
    /// searchable.
    pub async fn measure_annal_drain(
        &self,
        positions: &str,
        recorder: &mut ResultRecorder<'_>,
    ) -> Result<Stack> {
        let programs = &self.resources.programs;
        let entry_count = self.entry_count();
        let mut connection = self.recreate_database().await?;
        programs.run_setup(self.args.partitions).await?;
        let querier = SupervisedServer::start(programs, "annal-querier", "querier")?;
        let api_client = ServerApiClient::new(&querier, programs)?;
        querier.run_while_alive(api_client.get_status()).await?;

        let meter = ResourceMeter::start(&mut connection).await?;
        let creator = SupervisedServer::start(programs, "annal-creator", "creator")?;
        let mut read_meter = async || {
            let usage = creator.read_usage().context("the creator has exited")?;
            let measurement = meter.measure_writes(&mut connection, entry_count).await?;
            anyhow::Ok(measurement.with_usage(&usage, Duration::ZERO, entry_count))
        };
        creator
            .run_while_alive(
                querier
                    .run_while_alive(api_client.wait_for_positions(positions, self.get_catch_up_timeout())),
            )
            .await?;
        let readable_measurement = read_meter().await?;
        creator
            .run_while_alive(
                querier.run_while_alive(wait_for_search_index(&api_client, self.get_catch_up_timeout())),
            )
            .await?;
        let searchable_measurement = read_meter().await?;

        querier.run_while_alive(self.check_served_entries(&api_client)).await?;
        creator.run_while_alive(programs.run_compact()).await?;
        let disk_bytes = measure_disk_bytes_per_entry(&mut connection, entry_count).await?;
        recorder.add_measurement(Series::Readable, readable_measurement)?;
        recorder.add_measurement(
            Series::Searchable,
            searchable_measurement.with_metric(Metric::DiskBytes, disk_bytes),
        )?;
        Ok(Stack { querier, api_client, _creator: creator })
    }

    /// Lists every account, and fails unless exactly the published entries are served.
    async fn check_served_entries(&self, api_client: &ServerApiClient) -> Result<()> {
        let entry_checksum = RefCell::new(EntryChecksum::default());
        let list_account = async |account: String| {
            let add_page = |page: Vec<EntrySummary>| {
                for entry in &page {
                    entry_checksum.borrow_mut().add_entry(&account, entry.id);
                }
            };
            api_client.for_each_page(&format!("accounts/{account}/entries"), add_page).await
        };
        let accounts = stream::iter(self.workload.list_accounts().map(|account| account.to_string()));
        accounts.map(&list_account).buffer_unordered(MAX_CONCURRENT_ACCOUNTS).try_collect::<()>().await?;
        self.published_entries.check_stored_checksum("Annal", &entry_checksum.into_inner())
    }
}
