//! `annal stats`: counts entries by time bucket and by the values of a field.

use std::num::NonZeroUsize;
use std::time::Duration;

use annal_client::StatsOptions;
use annal_shared::{Interval, PositionSpec, parse_time_zone};
use annal_store::DatabaseArgs;
use anyhow::Result;
use jiff::tz::TimeZone;

use super::account_args::AccountArgs;
use super::filter_args::FilterArgs;
use super::stats_table::StatsTable;
use crate::output;
use crate::settings::HttpArgs;
use crate::source::{self, print_hints, warn_if_stale};

const EXAMPLES: &str = "\
Examples:
  annal stats --account acme --group-by ip --top 10 --interval all --outcome failure
  annal stats --account acme --group-by details.role --interval month --time-zone Europe/Berlin
  annal stats --all-accounts --group-by account --top 10 --interval all";

/// Exceeds the sum of a querier's timeouts for `at_least`, queuing and counting, so that the user sees the querier's
/// error instead of a client timeout.
const STATS_DEADLINE: Duration = Duration::from_secs(45);

/// Counts entries by time and by any field: a table with bars on a terminal, one JSON object in a pipe
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Stats {
    #[command(flatten)]
    account_args: AccountArgs,
    /// Also count by each value of a field, such as type, actor or ip, or of a path, such as details.role
    #[arg(long, value_name = "FIELD")]
    group_by: Option<String>,
    /// Show only the N groups that are largest over the whole time range
    #[arg(long, value_name = "N", requires = "group_by")]
    top: Option<NonZeroUsize>,
    /// The length of a bucket: minute, hour, day, week, month, all, or a length such as 15m
    #[arg(long, default_value = "day")]
    interval: Interval,
    /// The IANA time zone in which buckets start, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = parse_time_zone)]
    time_zone: Option<TimeZone>,
    /// Wait until the stack has applied these positions
    #[arg(long, value_name = "POSITION", value_delimiter = ',')]
    at_least: Vec<PositionSpec>,
    #[command(flatten)]
    filters: FilterArgs,
    #[command(flatten)]
    http: HttpArgs,
    #[command(flatten)]
    database: DatabaseArgs,
}

impl Stats {
    pub async fn run(self) -> Result<()> {
        let query = self.filters.build_selection(self.account_args.get_account())?.query;
        let client = source::require_querier(&self.http, &self.database)?
            .at_least(self.at_least.iter().cloned())
            .with_deadline(STATS_DEADLINE);
        let response = client.stats_with(&query, &self.build_options()).await?;
        warn_if_stale(response.lag);
        print_hints(&response.hints);
        if !output::is_terminal() {
            return output::write_json(&response.value);
        }
        let stats_table = StatsTable {
            interval: self.interval,
            time_zone: self.time_zone.unwrap_or(TimeZone::UTC),
            group_field_name: self.group_by.as_deref(),
        };
        output::write_line(stats_table.format_stats(&response.value))
    }

    fn build_options(&self) -> StatsOptions {
        let mut options = StatsOptions::default().interval(self.interval);
        if let Some(zone_name) = self.time_zone.as_ref().and_then(TimeZone::iana_name) {
            options = options.time_zone(zone_name);
        }
        if let Some(field_name) = &self.group_by {
            options = options.group_by(field_name);
        }
        if let Some(group_count) = self.top {
            options = options.top(group_count.get());
        }
        options
    }
}
