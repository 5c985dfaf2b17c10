//! `annal-loadtest gateway`: measures the rate at which a gateway writes entries from HTTP to the log.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::value_parser;

use super::check::EntryChecker;
use super::http_publish::HttpPublishOptions;
use super::resources::{RunResources, ServerArgs};
use crate::api::ServerApiClient;
use crate::findings::Findings;
use crate::log::LastOffsets;
use crate::report::print_report_line;
use crate::server::SupervisedServer;
use crate::wait::{retry_until_success, run_until_interrupted};
use crate::workload::{Workload, get_unix_time_ms};

/// The timeout for the gateway to listen, and for each record when the log is read back.
const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

/// Measures a gateway's entries and requests a second, and checks that the log has every entry
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  annal-loadtest gateway --entries 1000000")]
pub struct Args {
    #[command(flatten)]
    servers: ServerArgs,
    /// Number of partitions of the topic
    #[arg(long, default_value_t = 6, value_parser = value_parser!(i32).range(1..=256))]
    partitions: i32,
    #[command(flatten)]
    publish_options: HttpPublishOptions,
}

pub async fn run_gateway_command(args: &Args) -> Result<Findings> {
    let resources = RunResources::new(&args.servers).await?;
    let result = run_until_interrupted(measure_gateway(args, &resources)).await;
    let cleanup_result = resources.delete_from_servers().await;
    result.and_then(|findings| cleanup_result.map(|()| findings))
}

async fn measure_gateway(
    Args { partitions: partition_count, publish_options, .. }: &Args,
    resources: &RunResources,
) -> Result<Findings> {
    resources.create_on_servers(*partition_count).await?;
    let workload = Workload::from_options(publish_options.workload_options.clone(), get_unix_time_ms());
    print_report_line("workload", format!("{workload}, {partition_count} partitions"));
    let gateway = SupervisedServer::start(&resources.programs, "annal-gateway", "gateway")?;
    let api_client = ServerApiClient::new(&gateway, &resources.programs)?;
    let publish_entries = async {
        retry_until_success("the gateway to listen", WAIT_TIMEOUT, async || api_client.get_address()).await?;
        publish_options.publish_batches(&api_client, &workload, || gateway.read_usage()).await?;
        publish_options.publish_single_entries(&api_client, &workload, || gateway.read_usage()).await
    };
    let published_count =
        publish_options.workload_options.entries + gateway.run_while_alive(publish_entries).await?;
    // SIGKILL loses any entry that was acknowledged but only queued, which the check below then detects.
    drop(gateway);

    let topic_partitions =
        (0..*partition_count).map(|partition| (resources.name.clone(), partition)).collect();
    let high_watermarks = resources.cluster.fetch_high_watermarks(topic_partitions).await?;
    let non_empty_partitions = (0..).zip(high_watermarks).filter(|(_, watermark)| *watermark > 0);
    let last_offsets =
        LastOffsets(non_empty_partitions.map(|(partition, watermark)| (partition, watermark - 1)).collect());
    let redaction_count = 0;
    let checker = EntryChecker::new(&workload, published_count, redaction_count);
    let read_log = resources.cluster.for_each_record(
        &resources.name,
        last_offsets,
        WAIT_TIMEOUT,
        checker,
        |checker, location, value| {
            let value = value.with_context(|| format!("the record at {location:?} has a null value"))?;
            checker.check_record(&serde_json::from_slice(value)?);
            Ok(())
        },
    );
    let findings = read_log.await?.into_findings();
    print_report_line("check", format!("{published_count} entries in the log: {findings}"));
    Ok(findings)
}
