//! PagerDuty's log entry routes: the entries whose subject is an incident, paginated by offset.
//!
//! Each condition is a group of terms in `filter.term_groups`. An entry must match at least one term of each group.

use annal_pagerduty::{INCIDENT_TYPE, IncludeOption, LogEntryOptions, build_log_entry, get_served_id};
use annal_server::Problem;
use annal_shared::{Field, InvalidValue, ReferenceKey};
use axum::http::StatusCode;
use axum::http::header::ALLOW;
use axum::response::IntoResponse;

use super::error::{PagerDutyError, PagerDutyResult};
use super::read::yield_after_large_entry;
use super::request::{PagerDutyRequest, RequestWithPath, build_reference_term, build_term, take_last_value};
use super::wire::{LogEntries, OneLogEntry};

/// The entry types that `is_overview=true` selects.
const OVERVIEW_TYPES: [&str; 3] = ["trigger", "acknowledge", "resolve"];

/// Handles `GET /log_entries`.
pub(super) async fn list_all_log_entries(
    RequestWithPath(mut request, ()): RequestWithPath<()>,
) -> PagerDutyResult {
    restrict_to_incidents(&mut request);
    list_log_entries(request).await
}

/// Handles `GET /incidents/{id}/log_entries`.
pub(super) async fn list_incident_log_entries(
    RequestWithPath(mut request, id): RequestWithPath<String>,
) -> PagerDutyResult {
    request.restrict_to_subject(ReferenceKey { kind: INCIDENT_TYPE.to_owned(), id })?;
    list_log_entries(request).await
}

/// Handles `GET /users/{id}/log_entries`.
pub(super) async fn list_user_log_entries(
    RequestWithPath(mut request, id): RequestWithPath<String>,
) -> PagerDutyResult {
    restrict_to_incidents(&mut request);
    request.filter.term_groups.push(vec![build_reference_term(Field::Actor, "user", &id)]);
    list_log_entries(request).await
}

/// Handles `GET /log_entries/{id}`. `id` is PagerDuty's ID of an imported entry, or Annal's ID.
pub(super) async fn get_log_entry(
    RequestWithPath(mut request, id): RequestWithPath<String>,
) -> PagerDutyResult {
    restrict_to_incidents(&mut request);
    let entry_options = take_entry_options(&mut request)?;
    let mut reader = request.into_reader().await?;

    // Try `id` as an imported source ID first. Another source may use the same ID, so compare the served ID
    // too.
    reader.query.filter.term_groups.push(vec![build_term(Field::SourceId, &id)]);
    let mut matching_entries = reader.read_matching_entries(1, |entry| get_served_id(entry) == id).await?;
    reader.query.filter.term_groups.pop();
    if matching_entries.is_empty()
        && let Ok(id) = id.parse()
    {
        reader.query.filter.ids.push(id);
        matching_entries = reader.read_matching_entries(1, |_| true).await?;
    }
    let entry =
        matching_entries.pop().ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "no such log entry"))?;
    reader.build_response(&OneLogEntry {
        log_entry: build_log_entry(&entry, &entry_options, |id| reader.build_entry_url(id)),
    })
}

/// Handles `PUT /log_entries/{id}/channel`, which always fails with a 405.
pub(super) async fn reject_channel_update() -> impl IntoResponse {
    let detail = "entries are immutable; publish a new one, or redact this one";
    ([(ALLOW, "")], PagerDutyError(Problem::new(StatusCode::METHOD_NOT_ALLOWED, detail)))
}

fn restrict_to_incidents(request: &mut PagerDutyRequest) {
    request.filter.term_groups.push(vec![build_term(Field::SubjectType, INCIDENT_TYPE)]);
}

/// Consumes `include[]`, and combines it with the request's time zone.
fn take_entry_options(request: &mut PagerDutyRequest) -> Result<LogEntryOptions, Problem> {
    let mut entry_options = LogEntryOptions { zone: request.time_zone.clone(), includes: Vec::new() };
    for name in ["include[]", "include"] {
        for value in request.params.take_all(name, |value| Ok(value.to_owned()))? {
            match IncludeOption::from_name(&value) {
                Some(include) if entry_options.includes.contains(&include) => {}
                Some(include) => entry_options.includes.push(include),
                None => request.unknown_includes.push(value),
            }
        }
    }
    Ok(entry_options)
}

/// Consumes the remaining parameters of `request`, and responds with one page of log entries.
async fn list_log_entries(mut request: PagerDutyRequest) -> PagerDutyResult {
    let limit = request.take_limit()?;
    let include_total = request.take_flag("total")?;
    let entry_options = take_entry_options(&mut request)?;
    let parse_offset =
        |value: &str| value.parse().map_err(|_| InvalidValue("must be a non-negative integer"));
    let offset = take_last_value(&mut request.params, "offset", parse_offset)?.unwrap_or(0);
    request.take_time_range()?;
    request.take_list_filter(&["team_ids[]", "team_ids"], |id| {
        build_reference_term(Field::Related, "team", id)
    })?;
    if request.take_flag("is_overview")? {
        request.filter.term_groups.push(OVERVIEW_TYPES.map(|kind| build_term(Field::Type, kind)).to_vec());
    }
    let mut reader = request.into_reader().await?;
    reader.query.skip_count = offset;

    // Read one extra entry to detect whether there is another page.
    let entries = reader.read_matching_entries(limit + 1, |_| true).await?;
    let total_count = if include_total { Some(reader.count_entries().await?) } else { None };
    let mut log_entries = Vec::new();
    for entry in entries.iter().take(limit) {
        log_entries.push(build_log_entry(entry, &entry_options, |id| reader.build_entry_url(id)));
        yield_after_large_entry(entry).await;
    }
    reader.build_response(&LogEntries {
        log_entries,
        limit,
        offset,
        more: entries.len() > limit,
        total: total_count,
    })
}
