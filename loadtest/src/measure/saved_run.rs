//! `annal-loadtest queries`: repeats the queries step on a stack that `run --keep` has saved.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::value_parser;

use super::manifest::RunManifest;
use super::queries::{QueryBenchmark, wait_for_search_index};
use super::resources::{RunResources, ServerArgs};
use crate::api::ServerApiClient;
use crate::findings::Findings;
use crate::server::SupervisedServer;
use crate::wait::run_until_interrupted;

/// Times filters, search, stats, the feed, export and overload, on a stack that `run --keep` has saved
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  annal-loadtest queries /tmp/annal-loadtest.Xq3v9A")]
pub struct QueriesArgs {
    /// The directory that `run --keep` printed
    directory: PathBuf,
    #[command(flatten)]
    servers: ServerArgs,
    /// Scales the duration of each measurement; the total is about fifteen times this
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u64).range(1..=3600))]
    seconds: u64,
    /// Measure only overload
    #[arg(long)]
    overload: bool,
}

pub async fn run_queries_command(args: &QueriesArgs) -> Result<Findings> {
    let manifest = RunManifest::load_from_directory(&args.directory).with_context(|| {
        format!(
            "cannot load a saved run from {}; pass the directory that `run --keep` printed",
            args.directory.display()
        )
    })?;
    let resources = RunResources::from_name(&args.servers, manifest.name.clone()).await?;
    let creator = SupervisedServer::start(&resources.programs, "annal-creator", "creator")?;
    let querier = SupervisedServer::start(&resources.programs, "annal-querier", "querier")?;
    let api_client = ServerApiClient::new(&querier, &resources.programs)?;
    let query_benchmark =
        QueryBenchmark::new(&resources.programs, &api_client, &manifest, Duration::from_secs(args.seconds));
    let measurement = async {
        wait_for_search_index(&api_client, manifest.get_catch_up_timeout()).await?;
        if args.overload {
            query_benchmark.measure_overload().await.map(|()| Findings::default())
        } else {
            query_benchmark.measure_all_queries().await
        }
    };
    run_until_interrupted(creator.run_while_alive(querier.run_while_alive(measurement))).await
}
