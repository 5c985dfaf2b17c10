//! The calls that count entries by any field, and complete field names and values.

use crate::{Answer, Client, FieldCompletions, Interval, Query, Result, Stats, ValueCompletions};

/// The buckets and groups of [`Client::stats_with`]. The default is a bucket for each day in UTC, without groups.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct StatsOptions {
    interval: Option<Interval>,
    time_zone: Option<String>,
    group_by: Option<String>,
    top_group_count: Option<usize>,
}

impl StatsOptions {
    /// Sets the length of a bucket.
    pub fn interval(self, interval: Interval) -> Self {
        Self { interval: Some(interval), ..self }
    }

    /// Aligns the buckets in an IANA time zone, such as `Europe/Berlin`.
    pub fn time_zone(self, zone_name: impl Into<String>) -> Self {
        Self { time_zone: Some(zone_name.into()), ..self }
    }

    /// Also counts by each value of a field, such as `ip`, or of a path, such as `details.role`.
    pub fn group_by(self, field_name: impl Into<String>) -> Self {
        Self { group_by: Some(field_name.into()), ..self }
    }

    /// Returns only the `group_count` groups that are largest over all buckets. Requires [`Self::group_by`].
    pub fn top(self, group_count: usize) -> Self {
        Self { top_group_count: Some(group_count), ..self }
    }
}

impl Client {
    /// Counts entries as `options` specifies. Grouping millions of entries by a field that is not indexed can take
    /// longer than the default deadline; see [`Self::with_deadline`].
    pub async fn stats_with(&self, query: &Query, options: &StatsOptions) -> Result<Answer<Stats>> {
        let request = query
            .build_request("stats")
            .with_parameter("interval", options.interval)
            .with_parameter("time_zone", options.time_zone.as_ref())
            .with_parameter("group_by", options.group_by.as_ref())
            .with_parameter("top", options.top_group_count);
        self.fetch_json(&request).await
    }

    /// Lists the field names that start with `prefix`, up to the query's page size.
    pub async fn fields(&self, query: &Query, prefix: &str) -> Result<Answer<FieldCompletions>> {
        let request = query
            .build_request("fields")
            .with_parameter("prefix", Some(prefix))
            .with_parameter("limit", query.page_size);
        self.fetch_json(&request).await
    }

    /// Lists the most frequent values of `field_name` that start with `prefix`, up to the query's page size.
    pub async fn values(
        &self,
        query: &Query,
        field_name: &str,
        prefix: &str,
    ) -> Result<Answer<ValueCompletions>> {
        let request = query
            .build_request("values")
            .with_parameter("field", Some(field_name))
            .with_parameter("prefix", Some(prefix))
            .with_parameter("limit", query.page_size);
        self.fetch_json(&request).await
    }
}
