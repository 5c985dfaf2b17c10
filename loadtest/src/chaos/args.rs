//! The options of `annal-loadtest chaos`.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::value_parser;

use super::plan;

const EXAMPLES: &str = "\
Examples:
  annal-loadtest chaos
  annal-loadtest chaos --entries 1000000 --faults 100 --seed 7
  annal-loadtest chaos --brokers 3";

/// Injects faults into two stacks under load, on servers of its own, then checks what both serve
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Determines the entries, and the faults with their order and duration
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// Entries to publish, not counting duplicates, conflicts, backdated entries and poison records
    #[arg(long = "entries", value_name = "ENTRIES", default_value_t = 20_000)]
    #[arg(value_parser = value_parser!(u64).range(1000..=20_000_000))]
    pub entry_count: u64,
    /// Faults to inject, one every two seconds; the default injects one of each kind
    #[arg(long = "faults", value_name = "FAULTS", default_value_t = plan::FAULT_KIND_COUNT)]
    #[arg(value_parser = value_parser!(u32).range(0..=2000))]
    pub fault_count: u32,
    /// Kafka brokers; with 3, the stacks must also advance while one broker is killed or unreachable
    #[arg(long = "brokers", value_name = "BROKERS", default_value = "1")]
    #[arg(value_parser = PossibleValuesParser::new(["1", "3"]).try_map(|broker_count| broker_count.parse::<usize>()))]
    pub broker_count: usize,
    /// Keep all segments in PostgreSQL, and start no S3 server
    #[arg(long = "no-object-store", action = clap::ArgAction::SetFalse)]
    pub uses_object_store: bool,
    /// The script that runs Kafka, PostgreSQL and the S3 server [default: scripts/services, in the checkout]
    #[arg(long = "services", value_name = "FILE")]
    pub services_script: Option<PathBuf>,
}
