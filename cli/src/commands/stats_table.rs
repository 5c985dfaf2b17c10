//! Formats the result of `annal stats` as a table with bars.

use std::cmp::Reverse;

use annal_client::{Bucket, Stats};
use annal_shared::{Interval, Time};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::output::{format_count, format_table};

/// The width of the bar of the largest count.
const MAX_BAR_CHARS: u64 = 30;
/// The last character of a bar, indexed by its width in eighths.
const PARTIAL_BLOCKS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
const SECONDS_PER_MINUTE: u32 = 60;
const SECONDS_PER_DAY: u32 = 24 * 60 * SECONDS_PER_MINUTE;

/// The options of the request that determine the table's columns and time format.
pub struct StatsTable<'a> {
    pub interval: Interval,
    pub time_zone: TimeZone,
    pub group_field_name: Option<&'a str>,
}

impl StatsTable<'_> {
    /// Formats a row for each bucket, followed by a row for each of its groups, largest first. The values are
    /// in the last column, so that a long one does not displace the bars.
    pub fn format_stats(&self, stats: &Stats) -> String {
        let total_text = format_count(stats.total as usize, "entry", "entries");
        if stats.total == 0 {
            return "No entries.".to_owned();
        }
        let start_header = format!("START ({})", self.time_zone.iana_name().unwrap_or("UTC"));
        let Some(field_name) = self.group_field_name else {
            if self.interval == Interval::All {
                return format!("{total_text}.");
            }
            let max_count = stats.buckets.iter().map(|bucket| bucket.count).max().unwrap_or_default();
            let rows = stats.buckets.iter().map(|bucket| {
                [
                    self.format_start(bucket.start),
                    format_aligned_count(bucket.count, stats),
                    format_bar(bucket.count, max_count),
                ]
            });
            return format!("{}\n{total_text}.", format_table([&start_header, "COUNT", ""], rows));
        };
        let all_groups = stats.buckets.iter().flat_map(|bucket| bucket.groups.iter().flatten());
        let Some(max_count) = all_groups.map(|(_, count)| *count).max() else {
            return format!("{total_text}, and none has a value of {field_name}.");
        };
        let format_group_rows = |bucket| {
            sort_groups(bucket).into_iter().map(move |(value, count)| {
                // An empty cell would look like a missing value.
                let value = if value.is_empty() { "\"\"" } else { value };
                [format_aligned_count(count, stats), format_bar(count, max_count), value.to_owned()]
            })
        };
        let table_text = if self.interval == Interval::All {
            format_table(["COUNT", "", field_name], stats.buckets.iter().flat_map(format_group_rows))
        } else {
            let rows = stats.buckets.iter().flat_map(|bucket| {
                let count_text = format_aligned_count(bucket.count, stats);
                let bucket_row = [self.format_start(bucket.start), count_text, String::new(), String::new()];
                let group_rows = format_group_rows(bucket)
                    .map(|[count_text, bar, value]| [String::new(), count_text, bar, value]);
                std::iter::once(bucket_row).chain(group_rows)
            });
            format_table([&start_header, "COUNT", "", field_name], rows)
        };
        format!("{table_text}\n{total_text}.")
    }

    /// Formats `bucket_start` in local time, as precisely as the interval requires.
    fn format_start(&self, bucket_start: Time) -> String {
        let time_format = match self.interval.get_seconds() {
            None => "%Y-%m",
            Some(seconds) if seconds.is_multiple_of(SECONDS_PER_DAY) => "%Y-%m-%d",
            // The offset distinguishes the two buckets of a repeated hour.
            Some(seconds) if seconds.is_multiple_of(SECONDS_PER_MINUTE) => "%Y-%m-%d %H:%M %:z",
            Some(_) => "%Y-%m-%d %H:%M:%S %:z",
        };
        let timestamp = Timestamp::from_millisecond(bucket_start.millis()).unwrap_or(Timestamp::MAX);
        timestamp.to_zoned_datetime(self.time_zone.clone()).strftime(time_format).to_string()
    }
}

/// Returns the groups of `bucket` as `(value, count)`, largest first.
fn sort_groups(bucket: &Bucket) -> Vec<(&str, u64)> {
    let mut groups: Vec<_> =
        bucket.groups.iter().flatten().map(|(value, count)| (value.as_str(), *count)).collect();
    groups.sort_by_key(|(_, count)| Reverse(*count));
    groups
}

/// Right-aligns `count` in a column that fits the header and the total of `stats`.
fn format_aligned_count(count: u64, stats: &Stats) -> String {
    let column_width = stats.total.to_string().len().max("COUNT".len());
    format!("{count:>column_width$}")
}

/// Draws a bar in proportion to `count / max_count`. It is rounded up, so that every count is visible.
fn format_bar(count: u64, max_count: u64) -> String {
    let eighth_count = (count * MAX_BAR_CHARS * 8).div_ceil(max_count.max(1)) as usize;
    "█".repeat(eighth_count / 8) + PARTIAL_BLOCKS[eighth_count % 8]
}

#[cfg(test)]
mod tests {
    use annal_shared::parse_time_zone;
    use serde_json::json;

    use super::*;

    fn format_sample_stats(interval_text: &str, group_field_name: Option<&str>) -> String {
        let stats = json!({"interval_seconds": 0, "total": 1001, "buckets": [
            {"start": "2024-02-29T23:00:00Z", "count": 1001, "groups": {"": 1, "a\u{1b}[2J\n": 250, "b": 500}},
        ]});
        let interval = interval_text.parse().unwrap();
        let time_zone = parse_time_zone("Europe/Berlin").unwrap();
        StatsTable { interval, time_zone, group_field_name }
            .format_stats(&serde_json::from_value(stats).unwrap())
    }

    #[test]
    fn format_stats_sorts_groups_scales_bars_and_escapes_values() {
        let expected_lines = [
            "COUNT                                  details.x",
            "  500  ██████████████████████████████  b",
            "  250  ███████████████                 a\\u{1b}[2J\\n",
            "    1  ▏                               \"\"",
            "1001 entries.",
        ];
        assert_eq!(format_sample_stats("all", Some("details.x")), expected_lines.join("\n"));
    }

    #[test]
    fn format_stats_shows_bucket_starts_in_local_time() {
        for (interval_text, expected_start) in
            [("month", "\n2024-03  "), ("day", "\n2024-03-01  "), ("hour", "\n2024-03-01 00:00 +01:00  ")]
        {
            for group_field_name in [None, Some("ip")] {
                let table_text = format_sample_stats(interval_text, group_field_name);
                assert!(table_text.contains(expected_start), "expected {expected_start:?} in\n{table_text}");
            }
        }
    }
}
