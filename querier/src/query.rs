//! The query parameters that routes have in common.

use std::str::FromStr;
use std::time::Duration;

use annal_server::{Problem, QueryParams, ReadAccess};
use annal_shared::limits::{DEFAULT_PAGE_ROWS, MAX_FILTER_VALUES, MAX_PAGE_ROWS};
use annal_shared::{EntryFilter, Field, InvalidValue, Order, PositionSpec, Role, SearchQuery};
use annal_store::read::{FeedCursor, ReadRequirement, StackState};

use crate::state::Querier;
use crate::time_range::take_time_range;

pub(crate) const DEFAULT_WAIT_SECONDS: u64 = 5;
pub(crate) const MAX_WAIT_SECONDS: u64 = 60;

/// Consumes the filter parameters. The result is not yet restricted to the token's timeline.
pub(crate) fn take_filter(params: &mut QueryParams, access: &ReadAccess) -> Result<EntryFilter, Problem> {
    let mut filter = EntryFilter {
        search_query: take_search_query(params)?,
        ids: params.take_all("id", str::parse)?,
        ..EntryFilter::default()
    };
    take_time_range(params, &mut filter)?;
    if let Some(timeline_key) = params.take_optional("timeline", str::parse)? {
        access.require_timeline(&timeline_key)?;
        filter.restrict_to_timeline(&timeline_key);
    }
    let create_limit_error = |name| {
        Problem::invalid_parameter(
            name,
            format_args!("exceeds the limit of {MAX_FILTER_VALUES} values for all filters together"),
        )
    };
    let mut remaining_value_count =
        MAX_FILTER_VALUES.checked_sub(filter.ids.len()).ok_or_else(|| create_limit_error("id"))?;
    for &field in Field::ALL {
        let parameter_values = params.take_all(field.as_str(), |value| Ok(value.to_owned()))?;
        remaining_value_count = remaining_value_count
            .checked_sub(parameter_values.len())
            .ok_or_else(|| create_limit_error(field.as_str()))?;
        filter
            .restrict_to_values(field, &parameter_values)
            .map_err(|error| Problem::invalid_parameter(field.as_str(), error))?;
    }
    access.authorize_access_log(&mut filter)?;
    Ok(filter)
}

/// Consumes `q`. The problem for a malformed query has the `offset` of the error.
fn take_search_query(params: &mut QueryParams) -> Result<Option<SearchQuery>, Problem> {
    let parse_result = params.take_optional("q", |query_text| Ok(query_text.parse::<SearchQuery>()))?;
    parse_result
        .transpose()
        .map_err(|error| Problem::invalid_parameter("q", &error).with_member("offset", error.offset))
}

/// Consumes the filter parameters. Returns the account to read, and the filter restricted to the token.
pub(crate) fn take_restricted_filter(
    access: &ReadAccess,
    params: &mut QueryParams,
) -> Result<(String, EntryFilter), Problem> {
    let mut filter = take_filter(params, access)?;
    let account = access.restrict_filter(&mut filter);
    Ok((account, filter))
}

/// Parses the value of a Boolean parameter.
pub(crate) fn parse_boolean(boolean_text: &str) -> Result<bool, InvalidValue> {
    boolean_text.parse().or(Err(InvalidValue("must be `true` or `false`")))
}

/// Consumes `limit`, the page size, which must be from 1 to `MAX_PAGE_ROWS`.
pub(crate) fn take_limit(params: &mut QueryParams) -> Result<Option<usize>, Problem> {
    params.take_optional("limit", |limit_text| {
        limit_text
            .parse()
            .ok()
            .filter(|limit| (1..=MAX_PAGE_ROWS).contains(limit))
            .ok_or(InvalidValue("must be a number from 1 to 1000"))
    })
}

/// The `order`, `limit` and `cursor` parameters. `C` is the sort key that a cursor encodes.
pub(crate) struct PagingParams<C> {
    pub order: Order,
    pub page_size: usize,
    /// The sort key after which the page starts. It is `None` for the first page.
    pub after_cursor: Option<C>,
}

impl<C: FromStr + ToString> PagingParams<C> {
    pub fn from_params(params: &mut QueryParams) -> Result<Self, Problem> {
        let order = params.take_optional("order", str::parse)?.unwrap_or(Order::NewestFirst);
        let limit = take_limit(params)?;
        let after_cursor = params.take_optional("cursor", |cursor_text| {
            let sort_key = cursor_text
                .strip_prefix(order.as_str())
                .and_then(|cursor_suffix| cursor_suffix.strip_prefix('.')?.parse().ok());
            sort_key.ok_or(InvalidValue(
                "must be the `next_cursor` of an earlier page of this list, in the same `order`",
            ))
        })?;
        Ok(Self { order, page_size: limit.unwrap_or(DEFAULT_PAGE_ROWS), after_cursor })
    }

    /// Returns `next_cursor`. It includes `order`, because with the opposite order the same key would
    /// silently select the wrong half of the list.
    pub fn encode_cursor(order: Order, last_key: Option<C>) -> Option<String> {
        last_key.map(|last_key| format!("{order}.{}", last_key.to_string()))
    }
}

/// The `at_least` and `wait` parameters.
pub(crate) struct FreshnessParams {
    /// The positions in `at_least`.
    positions: Vec<PositionSpec>,
    /// The `wait` parameter, if the request has it.
    pub max_wait: Option<Duration>,
}

impl FreshnessParams {
    pub fn from_params(params: &mut QueryParams) -> Result<Self, Problem> {
        let position_lists = params.take_all("at_least", |positions_text| {
            positions_text.split(',').map(str::parse).collect::<Result<Vec<_>, _>>()
        })?;
        let max_wait = params.take_optional("wait", |seconds_text| {
            let seconds = seconds_text.parse().ok().filter(|seconds| *seconds <= MAX_WAIT_SECONDS);
            seconds
                .map(Duration::from_secs)
                .ok_or(InvalidValue("must be an integer number of seconds, from 0 to 60"))
        })?;
        Ok(Self { positions: position_lists.concat(), max_wait })
    }

    pub fn has_positions(&self) -> bool {
        !self.positions.is_empty()
    }

    /// How long to wait for a stack that has not yet applied the requested positions.
    pub fn get_wait_timeout(&self) -> Duration {
        self.max_wait.unwrap_or(Duration::from_secs(DEFAULT_WAIT_SECONDS))
    }
}

impl Querier {
    /// Consumes `at_least` and `wait`, rejects any remaining parameter, and calls
    /// [`Self::wait_for_positions`].
    pub(crate) async fn finish_params_and_wait(
        &self,
        account: &str,
        mut params: QueryParams,
    ) -> Result<ReadRequirement, Problem> {
        let freshness = FreshnessParams::from_params(&mut params)?;
        params.reject_unused_parameters()?;
        self.wait_for_positions(account, &freshness).await
    }

    /// Waits until the stack has applied `at_least`. Returns the requirement to check on the connection that
    /// reads, which may be connected to a different standby than the tracker is (G13).
    pub(crate) async fn wait_for_positions(
        &self,
        account: &str,
        freshness: &FreshnessParams,
    ) -> Result<ReadRequirement, Problem> {
        // Every read must reach `baseline`, the most advanced state that this querier has observed.
        if freshness.positions.is_empty() {
            return Ok(self.tracker.baseline.create_requirement());
        }
        let _permit = self.limits.waiters.try_acquire(account, 1)?;
        let has_applied_positions = |state: &StackState| {
            let mut positions = freshness
                .positions
                .iter()
                .map(|position_spec| position_spec.to_position(state.get_current_topic(Role::Entries)));
            positions.all(|position| position.is_some_and(|position| state.has_applied(&position)))
        };
        let timeout_message = "this stack has not yet applied `at_least`; try again, or try another region";
        // `must_be_fresh` is false, because an earlier poll that covers the positions suffices.
        let state = self.tracker.wait_until(has_applied_positions, freshness.get_wait_timeout(), false).await;
        let state = state.ok_or_else(|| Problem::service_unavailable(timeout_message))?;
        let mut offsets = FeedCursor::default();
        for position in freshness
            .positions
            .iter()
            .filter_map(|position_spec| position_spec.to_position(state.get_current_topic(Role::Entries)))
        {
            offsets.advance_past(&position);
        }
        Ok(self.tracker.baseline.create_requirement().with_offsets(&offsets))
    }
}
