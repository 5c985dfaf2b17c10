//! `annal-loadtest rehearse`: simulates an outage of a shadow stack's creator on the real log, and measures the
//! recovery. It publishes nothing.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use annal_client::{State, Status};
use annal_kafka::DEFAULT_TOPIC;
use anyhow::{Context, Result, bail, ensure};
use clap::value_parser;
use indicatif::HumanBytes;
use tempfile::TempDir;
use tokio::time::sleep;

use crate::api::ServerApiClient;
use crate::cluster::KafkaCluster;
use crate::database::forward_password_file;
use crate::programs::Programs;
use crate::report::print_report_line;
use crate::server::SupervisedServer;
use crate::wait::{retry_until_success, run_until_interrupted};

/// A running creator that has caught up has a lag well below this threshold. Without a creator, the lag rises.
const MAX_CAUGHT_UP_LAG_SECONDS: f64 = 2.0;
/// The time in which the lag of a stack without a creator must reach `MAX_CAUGHT_UP_LAG_SECONDS`.
const LAG_INCREASE_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const STALL_TIMEOUT: Duration = Duration::from_secs(120);
const OTHER_CREATOR_MESSAGE: &str =
    "a creator is running on this stack; rehearse on a shadow, and stop its creators first";

const EXAMPLES: &str = "\
Example:
  annal-loadtest rehearse --database-url postgres://annal@shadow/annal --stack shadow --outage-seconds 600";

/// Stops a shadow's creator, lets the real backlog grow, and reports the catch-up rate
///
/// This command runs its own creator. Stop the shadow's creators first, and restart them afterwards.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shadow's PostgreSQL, as a role that its creator may use
    #[arg(long, env = "ANNAL_DATABASE_URL", hide_env_values = true)]
    database_url: String,
    /// The shadow's name
    #[arg(long, env = "ANNAL_STACK", default_value = "rehearsal")]
    stack: String,
    /// Kafka's bootstrap brokers
    #[arg(long, env = "ANNAL_KAFKA_BROKERS")]
    kafka_brokers: String,
    /// A librdkafka properties file, for TLS and SASL
    #[arg(long, env = "ANNAL_KAFKA_CONFIG")]
    kafka_config: Option<PathBuf>,
    /// The entry topic
    #[arg(long, env = "ANNAL_TOPIC", default_value = DEFAULT_TOPIC)]
    topic: String,
    /// Number of batches that the creator writes concurrently [default: the creator's default]
    #[arg(long, env = "ANNAL_WRITERS")]
    writers: Option<u32>,
    /// Duration of the outage. It must be much shorter than the topic's retention
    #[arg(long, default_value_t = 60, value_parser = value_parser!(u64).range(3..=86_400))]
    outage_seconds: u64,
}

pub async fn run_rehearse_command(args: &Args) -> Result<()> {
    let directory = TempDir::with_prefix("annal-loadtest.")?;
    let mut programs = (Programs::create_in_directory(directory.path()).await?)
        .with_kafka(&args.kafka_brokers, args.kafka_config.as_deref())?
        .with_setting("ANNAL_TOPIC", &args.topic)
        .with_setting("ANNAL_DATABASE_URL", &args.database_url)
        .with_setting("ANNAL_STACK", &args.stack);
    forward_password_file(&mut programs)?;
    if let Some(writers) = args.writers {
        programs.settings.insert("ANNAL_WRITERS", writers.to_string());
    }
    let querier = SupervisedServer::start(&programs, "annal-querier", "querier")?;
    let rehearsal = Rehearsal {
        api_client: ServerApiClient::new(&querier, &programs)?,
        cluster: KafkaCluster::new(&args.kafka_brokers, args.kafka_config.as_deref())?,
        programs,
    };
    run_until_interrupted(
        querier.run_while_alive(rehearsal.run_outage(Duration::from_secs(args.outage_seconds))),
    )
    .await
}

/// The clients and settings for the shadow stack under test.
struct Rehearsal {
    programs: Programs,
    api_client: ServerApiClient,
    cluster: KafkaCluster,
}

/// The next offset of each `(topic, partition)` that the stack currently consumes.
type NextOffsets = Vec<((String, i32), i64)>;

fn get_next_offsets(status: &Status) -> NextOffsets {
    let current_partitions = status.partitions.iter().filter(|partition| partition.current);
    current_partitions
        .map(|partition| ((partition.topic.clone(), partition.partition), partition.next_offset))
        .collect()
}

fn sum_offsets(next_offsets: &NextOffsets) -> i64 {
    next_offsets.iter().map(|(_, next_offset)| next_offset).sum()
}

fn is_caught_up(status: &Status) -> bool {
    status.state == State::Running && status.lag_seconds < MAX_CAUGHT_UP_LAG_SECONDS
}

impl Rehearsal {
    async fn run_outage(&self, outage_duration: Duration) -> Result<()> {
        self.ensure_no_creator().await?;
        let creator = self.start_creator()?;
        print_report_line("start", "waiting for the shadow to catch up");
        creator.run_while_alive(self.wait_for_status(is_caught_up)).await?;

        drop(creator);
        let stopped_at = Instant::now();
        print_report_line(
            "outage",
            format!("the creator is killed, and restarts after {} s", outage_duration.as_secs()),
        );
        let offsets_at_outage = get_next_offsets(&self.ensure_no_creator().await?);
        sleep(outage_duration.saturating_sub(stopped_at.elapsed())).await;
        ensure!(
            get_next_offsets(&self.api_client.get_status().await?) == offsets_at_outage,
            OTHER_CREATOR_MESSAGE
        );

        let partitions = offsets_at_outage.iter().map(|(partition, _)| partition.clone()).collect();
        let high_watermarks = self.cluster.fetch_high_watermarks(partitions).await?;
        let backlog_record_count = high_watermarks.iter().sum::<i64>() - sum_offsets(&offsets_at_outage);
        ensure!(
            backlog_record_count > 0,
            "no record was published during the outage of {outage_duration:?}; increase --outage-seconds"
        );
        let arrival_rate = backlog_record_count as f64 / stopped_at.elapsed().as_secs_f64();
        print_report_line(
            "backlog",
            format!("{backlog_record_count} records, which arrived at {arrival_rate:.0} a second"),
        );

        let launched_at = Instant::now();
        let creator = self.start_creator()?;
        let is_backlog_applied = |status: &Status| {
            let current_offsets = get_next_offsets(status);
            offsets_at_outage.iter().zip(&high_watermarks).all(|((partition, _), high_watermark)| {
                current_offsets.iter().any(|(current_partition, next_offset)| {
                    current_partition == partition && next_offset >= high_watermark
                })
            })
        };
        let status = creator.run_while_alive(self.wait_for_status(is_backlog_applied)).await?;
        let elapsed_seconds = launched_at.elapsed().as_secs_f64();
        // The count includes records published since the launch, which caught-up partitions have also applied.
        let record_count = sum_offsets(&get_next_offsets(&status)) - sum_offsets(&offsets_at_outage);
        let records_per_second = record_count as f64 / elapsed_seconds;
        print_report_line(
            "catch-up",
            format!(
                "{records_per_second:.0} a second ({record_count} records in {elapsed_seconds:.2} s, from the launch)"
            ),
        );

        creator.run_while_alive(self.wait_for_status(is_caught_up)).await?;
        let elapsed_seconds = launched_at.elapsed().as_secs_f64();
        print_report_line(
            "",
            format!("the lag was under {MAX_CAUGHT_UP_LAG_SECONDS} s again after {elapsed_seconds:.2} s"),
        );
        if let Some(usage) = creator.read_usage() {
            print_report_line("", format!("creator: peak RSS {}", HumanBytes(usage.peak_rss_bytes)));
        }
        print_report_line("end", "the shadow has no creator now; restart its own creators");
        Ok(())
    }

    fn start_creator(&self) -> Result<SupervisedServer> {
        SupervisedServer::start(&self.programs, "annal-creator", "creator")
    }

    /// Waits until the lag has risen, which shows that no creator is running, and returns that status.
    async fn ensure_no_creator(&self) -> Result<Status> {
        // `get_status` waits for the querier to start, which must not count against `LAG_INCREASE_TIMEOUT`.
        self.api_client.get_status().await?;
        let check_lag_has_risen = async || {
            let status = self.api_client.get_status().await?;
            ensure!(
                status.partitions.is_empty() || status.lag_seconds >= MAX_CAUGHT_UP_LAG_SECONDS,
                "lag_seconds is {}, expected at least {MAX_CAUGHT_UP_LAG_SECONDS}",
                status.lag_seconds
            );
            Ok(status)
        };
        retry_until_success("lag_seconds to increase", LAG_INCREASE_TIMEOUT, check_lag_has_risen)
            .await
            .context(OTHER_CREATOR_MESSAGE)
    }

    /// Polls until `predicate` accepts the status. Fails if the stack halts or makes no progress for
    /// `STALL_TIMEOUT`.
    async fn wait_for_status(&self, predicate: impl Fn(&Status) -> bool) -> Result<Status> {
        let mut previous_offsets = Vec::new();
        let mut last_progress_at = Instant::now();
        loop {
            let status = self.api_client.get_status().await?;
            if predicate(&status) {
                return Ok(status);
            }
            if let Some(halt) = status.partitions.iter().find_map(|partition| partition.halted.as_ref()) {
                bail!("the stack is halted: {}", halt.detail);
            }
            let next_offsets = get_next_offsets(&status);
            if next_offsets != previous_offsets {
                previous_offsets = next_offsets;
                last_progress_at = Instant::now();
            }
            ensure!(
                last_progress_at.elapsed() < STALL_TIMEOUT,
                "the stack has applied no record for {STALL_TIMEOUT:?}"
            );
            sleep(POLL_INTERVAL).await;
        }
    }
}
