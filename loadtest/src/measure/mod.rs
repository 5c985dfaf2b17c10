//! The benchmark commands. This file implements `run`, which measures one stack on a new topic and database.

mod args;
mod benchmark;
mod bucket;
mod check;
mod cold_reads;
mod delayed_broker;
mod dev;
mod drain;
mod gateway;
mod http_publish;
mod live;
mod manifest;
mod pages;
mod privacy;
mod proofs;
mod queries;
mod reads;
mod resources;
mod saved_run;
mod storage;

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::api::ServerApiClient;
use crate::findings::Findings;
use crate::programs::Programs;
use crate::report::print_report_line;
use crate::server::SupervisedServer;
use crate::wait::run_until_interrupted;
use crate::workload::{Workload, get_unix_time_ms};
use args::{Args, MeasurementStep};
use benchmark::Benchmark;
use bucket::RunBucket;
use delayed_broker::DelayedBroker;
use drain::BacklogKind;
pub use manifest::RunManifest;
pub use pages::TimelinePages;
use queries::QueryBenchmark;
pub use queries::wait_for_search_index;
pub use resources::{RunResources, ServerArgs};
use saved_run::{QueriesArgs, run_queries_command};

/// With `--queries`, the default of `--traced`: the fraction of entries with an outcome and a correlation ID.
const DEFAULT_TRACED_FRACTION: f64 = 0.25;

// The benchmark subcommands. Each variant's help text is the doc comment of its argument struct.
#[derive(Debug, clap::Subcommand)]
pub enum Command {
    Run(Args),
    Queries(QueriesArgs),
    Gateway(gateway::Args),
    Dev(dev::Args),
}

impl Command {
    pub async fn run_command(&self) -> Result<Findings> {
        match self {
            Self::Run(args) => run_benchmark_command(args).await,
            Self::Queries(args) => run_queries_command(args).await,
            Self::Gateway(args) => gateway::run_gateway_command(args).await,
            Self::Dev(args) => dev::run_dev_command(args).await,
        }
    }
}

async fn run_benchmark_command(args: &Args) -> Result<Findings> {
    let redaction_count = args.redactions;
    let entry_count = args.workload_options.entries;
    ensure!(
        redaction_count <= entry_count,
        "--redactions is {redaction_count}, and must be at most --entries, {entry_count}"
    );
    let Some(round_trip_time) = args.broker_delay else {
        return run_benchmark_on_servers(args, &args.servers, None).await;
    };
    let broker = DelayedBroker::new()?;
    let measurement = async {
        let (kafka_brokers, proxy) = run_until_interrupted(broker.start_with_proxy(round_trip_time)).await?;
        run_benchmark_on_servers(
            args,
            &ServerArgs { kafka_brokers, ..args.servers.clone() },
            Some(&proxy.addresses),
        )
        .await
    };
    let result = measurement.await;
    let cleanup_result = broker.tear_down().await;
    result.and_then(|findings| cleanup_result.map(|()| findings))
}

/// Runs the benchmark and cleans up. If `proxy_address` is set, the creator connects to Kafka through it.
async fn run_benchmark_on_servers(
    args: &Args,
    servers: &ServerArgs,
    proxy_address: Option<&str>,
) -> Result<Findings> {
    let mut resources = RunResources::new(servers).await?;
    resources.programs.is_without_proofs = args.without_proofs;
    let bucket = args.object_store_delay.map(|_| RunBucket::from_environment(&resources.name)).transpose()?;
    if let Some(bucket) = &bucket {
        resources.programs = resources
            .programs
            .with_setting("ANNAL_OBJECT_STORE_URL", &bucket.url)
            .with_setting("ANNAL_OBJECT_STORE_AFTER", "0s");
    }
    let creator_programs = resources
        .programs
        .with_setting("ANNAL_KAFKA_BROKERS", proxy_address.unwrap_or(&servers.kafka_brokers));
    let result =
        run_until_interrupted(measure_stack(args, &resources, creator_programs, bucket.as_ref())).await;
    let mut cleanup_result = resources.keep_or_delete(args.keep).await;
    if let Some(bucket) = bucket.filter(|_| !args.keep) {
        cleanup_result = cleanup_result.and(bucket.delete_objects().await);
    }
    result.and_then(|findings| cleanup_result.map(|()| findings))
}

async fn measure_stack(
    args: &Args,
    resources: &RunResources,
    creator_programs: Programs,
    bucket: Option<&RunBucket>,
) -> Result<Findings> {
    let mut workload_options = args.workload_options.clone();
    if args.queries && workload_options.traced.is_none() {
        workload_options.traced = Some(DEFAULT_TRACED_FRACTION);
    }
    let workload = Workload::from_options(workload_options, get_unix_time_ms());
    let manifest = RunManifest::new(&resources.name, &workload, args.redactions);
    if args.queries {
        manifest.ensure_supports_queries()?;
    }
    resources.create_on_servers(args.partitions).await?;
    let querier = SupervisedServer::start(&resources.programs, "annal-querier", "querier")?;
    let api_client = ServerApiClient::new(&querier, &resources.programs)?;
    let writer = resources.cluster.create_writer(&resources.name, &[])?;
    let benchmark = Benchmark {
        args,
        resources,
        creator_programs,
        manifest,
        workload,
        api_client,
        writer,
        querier: &querier,
        bucket,
    };
    querier.run_while_alive(benchmark.run_steps()).await
}

impl Benchmark<'_> {
    async fn run_steps(&self) -> Result<Findings> {
        print_report_line("workload", format!("{}, {} partitions", self.workload, self.args.partitions));
        if self.args.redactions > 0 {
            self.apply_redactions().await?;
        }
        let initial_size_bytes = self.resources.get_database_bytes().await?;
        let (mut creator, launched_at) = self.measure_drain(BacklogKind::New).await?;
        let measure_storage = async {
            self.measure_searchable_rate(launched_at).await?;
            if self.is_enabled(MeasurementStep::Compact) {
                self.measure_compaction(&creator).await?;
            }
            self.report_disk_usage(initial_size_bytes).await
        };
        creator.run_while_alive(measure_storage).await?;
        if self.args.replay {
            drop(creator);
            creator = self.measure_drain(BacklogKind::Replay).await?.0;
        }
        creator.run_while_alive(self.run_steps_after_drain(&creator)).await
    }

    fn is_enabled(&self, step: MeasurementStep) -> bool {
        !self.args.skip.contains(&step)
    }

    async fn run_steps_after_drain(&self, creator: &SupervisedServer) -> Result<Findings> {
        let duration = Duration::from_secs(self.args.seconds);
        let published_count = Cell::new(self.manifest.published_count);
        let directory = &self.resources.programs.directory;
        self.manifest.save_to_directory(directory)?;
        let mut findings = Findings::default();
        let query_benchmark =
            QueryBenchmark::new(&self.resources.programs, &self.api_client, &self.manifest, duration);
        if self.args.queries {
            findings.merge(query_benchmark.measure_all_queries().await?);
        }
        if self.is_enabled(MeasurementStep::Reads) {
            self.measure_timeline_reads(duration).await?;
        }
        if self.args.proofs {
            self.measure_proofs(duration).await?;
        }
        if let (Some(bucket), Some(round_trip_time)) = (self.bucket, self.args.object_store_delay) {
            self.measure_cold_reads(bucket, round_trip_time).await?;
        }
        if self.is_enabled(MeasurementStep::Visible) && self.args.live_rate.is_none() {
            for &entries_per_second in &self.args.publish_rate {
                self.measure_visibility_delay(entries_per_second, duration, &published_count).await?;
            }
            RunManifest { published_count: published_count.get(), ..self.manifest.clone() }
                .save_to_directory(directory)?;
        }
        if self.is_enabled(MeasurementStep::Check) {
            findings.merge(self.check_stack(published_count.get()).await?);
        }
        if self.args.privacy {
            self.measure_access_log().await?;
            self.measure_value_redaction().await?;
        }
        if let Some(entries_per_second) = self.args.live_rate {
            findings.merge(self.measure_live_traffic(entries_per_second, creator).await?);
        }
        if let Some(fraction) = self.args.prune {
            findings.merge(self.measure_deletion(fraction, published_count.get()).await?);
        }
        Ok(findings)
    }
}
