//! The stats route: entry counts by time bucket and group.

use annal_server::{Caller, PathParams, Problem, QueryParams};
use annal_shared::responses::Stats;
use annal_shared::{Interval, InvalidValue, parse_time_zone};
use annal_store::read::{self, ReadRequirement, STATS_TIMEOUT, StatsLimitExceeded, StatsQuery};
use axum::extract::State;
use axum::response::Response;

use crate::limits::RequestClass;
use crate::query;
use crate::state::{Querier, QuerierState};

/// The maximum value of the `top` parameter.
pub(crate) const MAX_TOP_GROUPS: usize = 10_000;

/// Handles `GET /v1/accounts/{account}/stats`.
pub(crate) async fn get_stats(
    State(querier): QuerierState,
    caller: Caller,
    PathParams(account): PathParams<String>,
    mut params: QueryParams,
) -> Result<Response, Problem> {
    let (account, filter) = query::take_restricted_filter(&caller.authorize_read(account)?, &mut params)?;
    let mut query = StatsQuery::new(account, filter);
    query.interval = params.take_optional("interval", str::parse)?.unwrap_or(Interval::DAY);
    if let Some(time_zone) = params.take_optional("time_zone", parse_time_zone)? {
        query.time_zone = time_zone;
    }
    query.group_by = params.take_optional("group_by", str::parse)?;
    query.top_group_count = params.take_optional("top", |count_text| {
        let group_count = count_text.parse().ok().filter(|count| (1..=MAX_TOP_GROUPS).contains(count));
        group_count.ok_or(InvalidValue("must be a number from 1 to 10000"))
    })?;
    if query.top_group_count.is_some() && query.group_by.is_none() {
        return Err(Problem::invalid_parameter("top", "requires `group_by`"));
    }
    let requirement = querier.finish_params_and_wait(&query.account, params).await?;
    let mut stats = querier.read_stats(&query, &requirement).await?;
    if stats.total == 0 {
        stats.hints = querier.find_hints(&query.account, &query.filter, &requirement).await;
    }
    querier.build_json_response(&query.account, serde_json::to_vec(&stats).expect("stats serialize to JSON"))
}

impl Querier {
    /// Counts entries as a heavy read.
    pub(crate) async fn read_stats(
        &self,
        query: &StatsQuery,
        requirement: &ReadRequirement,
    ) -> Result<Stats, Problem> {
        let read_future = annal_store::with_pooled_connection!(self.pool, |connection| read::compute_stats(
            connection,
            query,
            Some(requirement)
        )
        .await);
        self.admit_and_run_read(&query.account, RequestClass::Heavy, read_future)
            .await?
            .map_err(convert_exceeded_limit)
    }
}

/// Returns a 400 that says how to narrow the query, or a 503 if the same query may succeed later.
fn convert_exceeded_limit(exceeded_limit: StatsLimitExceeded) -> Problem {
    match exceeded_limit {
        StatsLimitExceeded::Buckets => Problem::invalid_parameter(
            "interval",
            "results in over 10,000 buckets; increase it, or specify `since`",
        ),
        StatsLimitExceeded::Groups => Problem::invalid_parameter(
            "group_by",
            "results in over 100,000 groups; specify a small `top`, increase `interval`, or specify `since`",
        ),
        StatsLimitExceeded::Memory => Problem::invalid_parameter(
            "group_by",
            "has values that need over 128 MiB to count; use `interval=all`, add a filter, or specify `since`",
        ),
        StatsLimitExceeded::Timeout => Problem::invalid_parameter(
            "since",
            format_args!(
                "and `until` select more entries than can be counted in {} seconds; shorten the time range, or \
                 add a filter such as `type`",
                STATS_TIMEOUT.as_secs()
            ),
        ),
    }
}
