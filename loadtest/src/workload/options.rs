//! The options that describe a workload.

use std::time::Duration;

use clap::builder::ArgPredicate;
use clap::value_parser;
use serde::{Deserialize, Serialize};

use super::preset::Preset;
use super::spec::MAX_RELATED_REFERENCES;
use crate::padding::Padding;

/// An entry below this size is minimal: it has no actor, names or details.
const MIN_FULL_ENTRY_BYTES: u32 = 512;
const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// The command-line options that determine the generated entries.
#[derive(Clone, Debug, clap::Args, Serialize, Deserialize)]
#[command(next_help_heading = "Workload")]
pub struct WorkloadOptions {
    /// Determines every entry, except for the time in its ID
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// Number of entries
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(u64).range(1..=1_000_000_000))]
    pub entries: u64,
    /// Generate realistic entries of this kind, instead of padded incident entries
    #[arg(long, value_enum, conflicts_with_all = ["entry_bytes", "padding", "related", "traced"])]
    pub preset: Option<Preset>,
    /// Number of accounts, 300 by default with --preset; the nth largest is 1/n the size of the largest
    #[arg(long, default_value_t = 2000, default_value_if("preset", ArgPredicate::IsPresent, "300"), value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub accounts: u32,
    /// Assign entries to accounts round-robin, so that all accounts have the same size
    #[arg(long)]
    pub even: bool,
    /// Size that an entry is padded to; below 512 an entry has only a type and a subject, and at least about
    /// 120 bytes
    #[arg(long, default_value_t = 560, value_parser = value_parser!(u32).range(100..=256 * 1024))]
    pub entry_bytes: u32,
    /// Kind of text that pads an entry to its size
    #[arg(long, value_enum, default_value_t = Padding::Realistic)]
    pub padding: Padding,
    /// Related references per entry; from the third on, they alternate between high and low cardinality
    /// [default: 2, or 0 below 512 bytes]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(0..=MAX_RELATED_REFERENCES))]
    pub related: Option<u64>,
    /// Distribute each subject's entries over the entire log, and choose related references independently for
    /// each entry
    #[arg(long)]
    pub scattered: bool,
    /// Spread the IDs over this duration, such as 10y, and publish them in random order, as a backfill does
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub spread: Option<Duration>,
    /// Fraction of the entries that have an outcome, a correlation ID and a source ID [default: 0, or 0.25
    /// for queries]
    #[arg(long, value_name = "FRACTION", value_parser = parse_fraction)]
    pub traced: Option<f64>,
}

impl WorkloadOptions {
    /// Whether entries are too small for an actor, names and details.
    pub fn is_minimal(&self) -> bool {
        self.entry_bytes < MIN_FULL_ENTRY_BYTES
    }

    pub fn get_related_count(&self) -> u64 {
        if self.preset.is_some() {
            return 1;
        }
        self.related.unwrap_or(if self.is_minimal() { 0 } else { 2 })
    }
}

pub fn parse_fraction(argument: &str) -> Result<f64, &'static str> {
    argument.parse().ok().filter(|value| (0.0..=1.0).contains(value)).ok_or("must be a number from 0 to 1")
}

/// Parses a duration such as `80ms` or `10y`. The limit is 50 years, because ID times start in 1970.
pub fn parse_duration(argument: &str) -> Result<Duration, &'static str> {
    let units = [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)];
    let units = units.map(|(unit_suffix, millis)| (unit_suffix, Duration::from_millis(millis)));
    let mut units = units.into_iter().chain([("y", YEAR)]);
    units
        .find_map(|(suffix, unit_duration)| {
            unit_duration.checked_mul(argument.strip_suffix(suffix)?.parse().ok()?)
        })
        .filter(|duration| *duration <= 50 * YEAR)
        .ok_or("must be a duration of at most 50y, such as 80ms or 10y")
}
