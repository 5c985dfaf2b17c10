//! `annal-loadtest forward`: measures one destination's throughput, and the isolation of many.

mod receiver;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::value_parser;
use futures_util::{StreamExt, TryStreamExt};
use serde::de::IgnoredAny;
use serde_json::json;
use ulid::Ulid;

pub use self::receiver::{ReceiverBehavior, WebhookReceiver};
use crate::api::ServerApiClient;
use crate::findings::Findings;
use crate::measure::{RunResources, ServerArgs};
use crate::report::print_report_line;
use crate::schedule::Latencies;
use crate::server::SupervisedServer;
use crate::wait::{retry_until_success, run_until_interrupted};
use crate::workload::{Account, RecordRoute, Workload, WorkloadOptions, get_unix_time_ms};

const PARTITION_COUNT: i32 = 6;
const WAIT_TIMEOUT: Duration = Duration::from_secs(60);
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(1800);
const CONCURRENT_CREATIONS: usize = 16;
/// The account of the backlog. Each later account has one destination for live entries.
const BACKLOG_ACCOUNT: Account = Account(1);

/// Measures how fast one webhook receives a backlog, and the latency of many while some hang
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  annal-loadtest forward --entries 1000000 --destinations 1000 --hanging 100"
)]
#[command(mut_arg("accounts", |arg| arg.default_value("1").hide(true)))]
pub struct Args {
    #[command(flatten)]
    servers: ServerArgs,
    /// Number of destinations for live entries, each in its own account
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..=5000))]
    destinations: u32,
    /// Number of those destinations whose receiver never responds
    #[arg(long, default_value_t = 100)]
    hanging: u32,
    /// Live entries a second, for all destinations together
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..=100_000))]
    rate: u32,
    /// Duration of the live entries, in seconds
    #[arg(long, default_value_t = 70, value_parser = value_parser!(u32).range(1..=3600))]
    seconds: u32,
    #[command(flatten)]
    workload_options: WorkloadOptions,
}

/// The running programs and the receiver of one run.
struct ForwardingBenchmark<'a> {
    args: &'a Args,
    resources: &'a RunResources,
    forwarder_client: ServerApiClient,
    receiver: WebhookReceiver,
}

pub async fn run_forward_command(args: &Args) -> Result<Findings> {
    let Args { hanging, destinations, .. } = args;
    ensure!(
        hanging < destinations,
        "--hanging is {hanging}, and must be less than --destinations, {destinations}"
    );
    let resources = RunResources::new(&args.servers).await?;
    let result = run_until_interrupted(measure_forwarder(args, &resources)).await;
    let topic_result = resources.cluster.delete_topics(&[&format!("{}.destinations", resources.name)]).await;
    let cleanup_result = resources.delete_from_servers().await.and(topic_result);
    result.and_then(|findings| cleanup_result.map(|()| findings))
}

async fn measure_forwarder(args: &Args, resources: &RunResources) -> Result<Findings> {
    let programs = &resources.programs;
    resources.create_on_servers(PARTITION_COUNT).await?;
    let workload_options = WorkloadOptions { accounts: 1, ..args.workload_options.clone() };
    let workload = Workload::from_options(workload_options, get_unix_time_ms());
    print_report_line("workload", &workload);
    let (_, last_offsets) =
        resources.cluster.publish_records(&resources.name, workload.generate_backlog()).await?;
    let _creator = SupervisedServer::start(programs, "annal-creator", "creator")?;
    let querier = SupervisedServer::start(programs, "annal-querier", "querier")?;
    let querier_client = ServerApiClient::new(&querier, programs)?;
    querier_client
        .wait_for_positions(&last_offsets.format_positions(&resources.name), CATCH_UP_TIMEOUT)
        .await?;
    programs.run_compact().await?;

    let forwarder_programs = programs
        .with_setting("ANNAL_DELIVERY_STACKS", &programs.settings["ANNAL_STACK"])
        .with_setting("ANNAL_URL", format!("http://{}", querier_client.get_address()?))
        .with_setting("ANNAL_TOKEN", &programs.token)
        .with_setting("ANNAL_DESTINATION_KEY", programs.directory.join("destination.key").display())
        .with_setting("ANNAL_ALLOWED_DESTINATION_NETWORKS", "127.0.0.0/8");
    let forwarder = SupervisedServer::start(&forwarder_programs, "annal-forwarder", "forwarder")?;
    let forwarder_client = ServerApiClient::new(&forwarder, programs)?;
    let benchmark =
        ForwardingBenchmark { args, resources, forwarder_client, receiver: WebhookReceiver::start()? };
    let mut findings = Findings::default();
    let measurement = async {
        retry_until_success("the forwarder to listen", WAIT_TIMEOUT, async || {
            benchmark.forwarder_client.get_address()
        })
        .await?;
        benchmark.measure_backlog(&mut findings).await?;
        benchmark.measure_live_entries(&mut findings).await
    };
    forwarder.run_while_alive(measurement).await?;
    if let Some(usage) = forwarder.read_usage() {
        let peak_mib = usage.peak_rss_bytes / (1024 * 1024);
        print_report_line(
            "usage",
            format!("forwarder: peak RSS {peak_mib} MiB, CPU time {:.1?}", usage.cpu_time),
        );
    }
    print_report_line("check", &findings);
    Ok(findings)
}

impl ForwardingBenchmark<'_> {
    async fn create_destination(&self, account: Account, behavior: ReceiverBehavior) -> Result<()> {
        let request = json!({"kind": "webhook", "url": self.receiver.get_url(behavior), "from_start": true});
        self.forwarder_client
            .post_json::<IgnoredAny>(&format!("accounts/{account}/destinations"), &request)
            .await?;
        Ok(())
    }

    /// Measures the time from a destination's creation to the arrival of the backlog's last entry.
    async fn measure_backlog(&self, findings: &mut Findings) -> Result<()> {
        let started_at = Instant::now();
        self.create_destination(BACKLOG_ACCOUNT, ReceiverBehavior::Accept).await?;
        let entry_count = self.args.workload_options.entries as usize;
        let arrivals = self.receiver.take_arrivals(entry_count, WAIT_TIMEOUT, findings).await;
        let duration =
            arrivals.times_by_id.values().max().map_or(WAIT_TIMEOUT, |arrived_at| *arrived_at - started_at);
        let entries_per_second = arrivals.times_by_id.len() as f64 / duration.as_secs_f64();
        let repeated_count = arrivals.repeated_count;
        print_report_line(
            "backlog",
            format!("{entries_per_second:.0} entries/s for {duration:.1?}, {repeated_count} repeated"),
        );
        Ok(())
    }

    /// Publishes to the accounts in turn, and measures from each entry's scheduled time to its arrival.
    async fn measure_live_entries(&self, findings: &mut Findings) -> Result<()> {
        let Args { destinations: destination_count, hanging: hanging_count, rate, seconds, .. } = *self.args;
        let get_account = |destination_index| Account(BACKLOG_ACCOUNT.0 + 1 + destination_index);
        let creation_started_at = Instant::now();
        futures_util::stream::iter(0..destination_count)
            .map(|destination_index| {
                let behavior = if destination_index < hanging_count {
                    ReceiverBehavior::Hang
                } else {
                    ReceiverBehavior::Accept
                };
                self.create_destination(get_account(destination_index), behavior)
            })
            .buffer_unordered(CONCURRENT_CREATIONS)
            .try_collect::<()>()
            .await?;
        print_report_line(
            "created",
            format!("{destination_count} destinations in {:.1?}", creation_started_at.elapsed()),
        );

        let mut writer = self.resources.cluster.create_writer(&self.resources.name, &[])?;
        let padding = "x".repeat(self.args.workload_options.entry_bytes as usize - 100);
        let mut scheduled_times = Vec::new();
        let started_at = Instant::now();
        for entry_index in 0..rate * seconds {
            let scheduled_at = started_at + Duration::from_secs(entry_index.into()) / rate;
            tokio::time::sleep_until(scheduled_at.into()).await;
            let destination_index = entry_index % destination_count;
            let account = get_account(destination_index);
            let id = Ulid::from_parts(get_unix_time_ms(), entry_index.into());
            let entry = json!({"id": id.to_string(), "account": account.to_string(), "type": "note", "details": {"text": padding}});
            writer.send_record(RecordRoute::Account(account), Some(entry.to_string().as_bytes())).await?;
            if destination_index >= hanging_count {
                scheduled_times.push((id, scheduled_at));
            }
        }
        writer.flush().await?;

        let arrivals = self.receiver.take_arrivals(scheduled_times.len(), WAIT_TIMEOUT, findings).await;
        let samples: Vec<_> = scheduled_times
            .iter()
            .filter_map(|(id, scheduled_at)| Some(*arrivals.times_by_id.get(id)? - *scheduled_at))
            .collect();
        let latencies = Latencies::new(&samples, started_at.elapsed())?;
        let [p50, p99, maximum] = [0.5, 0.99, 1.0].map(|quantile| latencies.get_quantile(quantile));
        print_report_line(
            "live",
            format!(
                "{rate} entries/s to {destination_count} destinations, of which {hanging_count} hang: p50 {p50:.0?}, \
                 p99 {p99:.0?}, max {maximum:.0?}, {} repeated",
                arrivals.repeated_count
            ),
        );
        Ok(())
    }
}
