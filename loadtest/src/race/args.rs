//! The options of `annal-loadtest race`.

use std::path::PathBuf;

use clap::value_parser;

use crate::measure::ServerArgs;
use crate::workload::WorkloadOptions;

const EXAMPLES: &str = "\
Examples:
  eval \"$(scripts/services up)\"
  annal-loadtest race --out race.json --chart race.svg
  annal-loadtest race --sides annal,pages --with race.json --out race.json
  annal-loadtest race --entries 500000 --runs 1 --sides peer --peer-tasks 4

The peer needs Java 25 and Maven. Run it on the machine that has the servers.";

/// Compares Annal with Debezium's JDBC sink
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("entries", |entries| entries.default_value("5000000")))]
pub struct Args {
    #[command(flatten)]
    pub servers: ServerArgs,
    /// Variants (systems or operations) to measure; `pages` also runs `annal`
    #[arg(
        long,
        value_enum,
        value_delimiter = ',',
        default_value = "annal,peer,peer-text,insert-select,pages"
    )]
    pub sides: Vec<BenchmarkVariant>,
    /// Number of runs of each variant
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..=100))]
    pub runs: u32,
    /// Number of partitions of each topic
    #[arg(long, default_value_t = 6, value_parser = value_parser!(i32).range(1..=256))]
    pub partitions: i32,
    /// Rows in each of the peer's inserts
    #[arg(long, default_value_t = 2000, value_parser = value_parser!(u32).range(2..))]
    pub peer_batch: u32,
    /// Number of the peer's Kafka Connect tasks
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u32).range(1..=256))]
    pub peer_tasks: u32,
    /// Number of concurrent readers
    #[arg(long, default_value_t = 16, value_parser = value_parser!(u32).range(1..=1000))]
    pub clients: u32,
    /// Duration of each page-rate measurement
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u64).range(1..=3600))]
    pub seconds: u64,
    /// Load the results of the other variants from an earlier --out file, of the same workload and machine
    #[arg(long, value_name = "FILE")]
    pub with: Option<PathBuf>,
    /// Save the results as JSON, after every run
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Render the results as SVG, after every run
    #[arg(long, value_name = "FILE")]
    pub chart: Option<PathBuf>,
    #[command(flatten)]
    pub workload_options: WorkloadOptions,
}

/// A system or operation that `--sides` can select.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum BenchmarkVariant {
    /// Annal's creator, until the backlog is readable and then until it is searchable
    Annal,
    /// Debezium's JDBC sink on Kafka Connect, into an indexed jsonb table
    Peer,
    /// The JDBC sink, with a text index on the table
    PeerText,
    /// One connection filling the peer's table from a staging table
    InsertSelect,
    /// Timeline pages over HTTP
    Pages,
}

impl Args {
    /// Whether `--sides` selects at least one of `variants`.
    pub fn has_any_variant(&self, variants: &[BenchmarkVariant]) -> bool {
        variants.iter().any(|variant| self.sides.contains(variant))
    }
}
