//! The state of the queries step, and the helpers that its measurements share.

use std::time::Duration;

use annal_client::State;
use anyhow::{Result, ensure};
use indicatif::HumanBytes;

use crate::api::ServerApiClient;
use crate::findings::Findings;
use crate::measure::manifest::RunManifest;
use crate::programs::Programs;
use crate::server::SupervisedServer;
use crate::workload::{EntrySpec, Workload};

/// The queries step of a benchmark.
pub struct QueryBenchmark<'a> {
    pub programs: &'a Programs,
    pub api_client: &'a ServerApiClient,
    pub manifest: &'a RunManifest,
    pub workload: Workload,
    /// The duration of every measurement is a multiple of `base_duration`.
    pub base_duration: Duration,
    pub findings: Findings,
}

pub fn format_peak_memory(server: &SupervisedServer) -> String {
    server.read_usage().map_or("unknown".to_owned(), |usage| HumanBytes(usage.peak_rss_bytes).to_string())
}

pub fn format_target_result(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

impl<'a> QueryBenchmark<'a> {
    pub fn new(
        programs: &'a Programs,
        api_client: &'a ServerApiClient,
        manifest: &'a RunManifest,
        base_duration: Duration,
    ) -> Self {
        Self {
            programs,
            api_client,
            manifest,
            workload: manifest.create_workload(),
            base_duration,
            findings: Findings::default(),
        }
    }

    /// Generates every published entry, newest first.
    pub fn generate_specs(&self) -> impl Iterator<Item = EntrySpec> {
        (0..self.manifest.published_count).rev().map(|entry_number| self.workload.generate_spec(entry_number))
    }

    /// Starts a new querier, so that its peak memory reflects only one measurement.
    pub async fn start_new_querier(&self, name: &str) -> Result<(SupervisedServer, ServerApiClient)> {
        let querier = SupervisedServer::start(self.programs, "annal-querier", name)?;
        let api_client = ServerApiClient::new(&querier, self.programs)?;
        let state = querier.run_while_alive(api_client.get_status()).await?.state;
        ensure!(state == State::Running, "the stack's state is {state}, expected running");
        Ok((querier, api_client))
    }
}
