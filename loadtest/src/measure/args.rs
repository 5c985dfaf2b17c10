//! The options of `annal-loadtest run`.

use std::time::Duration;

use clap::value_parser;

use super::resources::ServerArgs;
use crate::workload::{WorkloadOptions, parse_duration, parse_fraction};

const EXAMPLES: &str = "\
Examples:
  eval \"$(scripts/services up)\"
  annal-loadtest run
  annal-loadtest run --entries 5000000 --poison --skip reads,visible
  annal-loadtest run --entries 10000 --entry-bytes 204800 --padding compressible --skip reads,visible
  annal-loadtest run --entries 5000000 --queries --skip reads,visible,check --keep
  annal-loadtest run --scattered --related 32 --spread 10y --redactions 100000 --broker-delay 80ms
  annal-loadtest run --duplicates 0.01 --replay --keep
  annal-loadtest run --preset application --entries 1000 --live-rate 50000 --live-duration 10m --skip reads,check
  annal-loadtest run --preset application --entries 5000000 --prune 0.5 --skip reads,visible,check
  annal-loadtest run --preset cloudtrail --spread 2y --object-store-delay 30ms --skip reads,visible,check";

/// Measures backlog drain, timeline reads and publish-to-visible delay, on a new topic and database
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    pub servers: ServerArgs,
    /// Number of partitions of the topic
    #[arg(long, default_value_t = 6, value_parser = value_parser!(i32).range(1..=256))]
    pub partitions: i32,
    /// Start each partition with a record that is not an entry
    #[arg(long)]
    pub poison: bool,
    /// Set the topic up without proofs, to measure their cost
    #[arg(long)]
    pub without_proofs: bool,
    /// Follow this fraction of the entries with a copy of a random earlier entry
    #[arg(long, default_value_t = 0.0, value_name = "FRACTION", value_parser = parse_fraction)]
    pub duplicates: f64,
    /// Before publishing the backlog, redact this many random entries, with one erasure each
    #[arg(long, default_value_t = 0, value_name = "N")]
    pub redactions: u64,
    /// Start a broker for this run, and add this round-trip time between it and the creator, such as 80ms
    #[arg(long, value_name = "TIME", value_parser = parse_duration, conflicts_with_all = ["keep", "kafka_config"])]
    pub broker_delay: Option<Duration>,
    /// Also time filters, search, stats, the feed, export and overload
    #[arg(long)]
    pub queries: bool,
    /// Also time inclusion proofs, and the audit export and verification of the largest account
    #[arg(long, conflicts_with = "without_proofs")]
    pub proofs: bool,
    /// Also time the cost of the access log, and the erasure of a value
    #[arg(long)]
    pub privacy: bool,
    /// After the drain, time a second backlog that repeats every entry
    #[arg(long)]
    pub replay: bool,
    /// Number of concurrent readers
    #[arg(long, default_value_t = 16, value_parser = value_parser!(u32).range(1..=1000))]
    pub clients: u32,
    /// Reads per second at the fixed arrival rate [default: half of the closed-loop rate]
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    pub read_rate: Option<u32>,
    /// Publishing rates, in entries per second, at which publish-to-visible delay is measured
    #[arg(long, default_value = "20,10000", value_delimiter = ',', value_parser = value_parser!(u32).range(1..=20_000))]
    pub publish_rate: Vec<u32>,
    /// Duration of each latency measurement
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u64).range(1..=3600))]
    pub seconds: u64,
    /// Move all entries to the S3 server at AWS_ENDPOINT, and time pages of new queriers that have this round-trip
    /// time to it, such as 30ms
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub object_store_delay: Option<Duration>,
    /// Number of queriers that --object-store-delay starts, one after another
    #[arg(long, default_value_t = 100, value_name = "N", requires = "object_store_delay", value_parser = value_parser!(u32).range(1..=10_000))]
    pub cold_queriers: u32,
    /// Instead of the step `visible`, publish this many entries per second, with periodic floors
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub live_rate: Option<u32>,
    /// Duration of --live-rate
    #[arg(long, default_value = "1m", value_name = "TIME", requires = "live_rate", value_parser = parse_duration)]
    pub live_duration: Duration,
    /// Time between the floors of --live-rate
    #[arg(long, default_value = "10s", value_name = "TIME", requires = "live_rate", value_parser = parse_duration)]
    pub floor_interval: Duration,
    /// Age above which each floor of --live-rate deletes entries
    #[arg(long, default_value = "1m", value_name = "TIME", requires = "live_rate", value_parser = parse_duration)]
    pub floor_age: Duration,
    /// At the end, time the deletion of this fraction of the backlog by one floor for all accounts
    #[arg(long, value_name = "FRACTION", conflicts_with = "live_rate", value_parser = parse_fraction)]
    pub prune: Option<f64>,
    /// Steps to skip
    #[arg(long, value_enum, value_delimiter = ',', value_name = "STEPS")]
    pub skip: Vec<MeasurementStep>,
    /// Keep the topic, database and keys after the run, and print the environment variables that select them
    #[arg(long)]
    pub keep: bool,
    #[command(flatten)]
    pub workload_options: WorkloadOptions,
}

/// A step of the benchmark that `--skip` can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum MeasurementStep {
    /// `annal compact`, before the disk usage and the reads are measured
    Compact,
    /// Timeline pages, in a closed loop and then at a fixed rate
    Reads,
    /// Publish-to-visible delay
    Visible,
    /// Reading every entry back
    Check,
}
