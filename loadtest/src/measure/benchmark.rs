//! The state of `annal-loadtest run`. The module of each step adds its methods.

use anyhow::Result;

use super::args::Args;
use super::bucket::RunBucket;
use super::manifest::RunManifest;
use super::resources::RunResources;
use crate::api::ServerApiClient;
use crate::log::LogWriter;
use crate::programs::Programs;
use crate::server::SupervisedServer;
use crate::workload::Workload;

/// The state that the steps of `annal-loadtest run` share.
pub struct Benchmark<'a> {
    pub args: &'a Args,
    pub resources: &'a RunResources,
    /// The environment that creators run in.
    pub creator_programs: Programs,
    pub manifest: RunManifest,
    pub workload: Workload,
    pub api_client: ServerApiClient,
    pub writer: LogWriter,
    pub querier: &'a SupervisedServer,
    /// Set by `--object-store-delay`.
    pub bucket: Option<&'a RunBucket>,
}

impl Benchmark<'_> {
    /// Waits until the stack serves reads that include `positions`, an `at_least` value.
    pub async fn wait_for_positions(&self, positions: &str) -> Result<()> {
        self.api_client.wait_for_positions(positions, self.manifest.get_catch_up_timeout()).await
    }
}
