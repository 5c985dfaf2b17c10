//! PagerDuty's audit record routes: the entries whose subject is not an incident, paginated by cursor.
//!
//! Each condition is a group of terms in `filter.term_groups`. An entry must match at least one term of each group.

use annal_pagerduty::{
    AuditRecord, INCIDENT_TYPE, build_audit_record, get_resource_type, strip_reference_suffix,
};
use annal_server::{Problem, QueryParams};
use annal_shared::{EntryId, Field, InvalidValue, ReferenceKey};

use super::error::PagerDutyResult;
use super::read::yield_after_large_entry;
use super::request::{
    PagerDutyRequest, RequestWithPath, build_reference_term, build_term, parse_non_empty, take_last_value,
};
use super::wire::AuditRecords;

/// The maximum number of reads for one request, after which it returns a short page.
const MAX_READS_PER_REQUEST: usize = 4;
/// The number of entries in each read when filtering by `method_type`, which is not indexed.
const METHOD_SCAN_ROWS: usize = 500;
/// The accepted names of the resource type parameter. The last is go-pagerduty's misspelling.
const RESOURCE_TYPE_PARAMETERS: [&str; 3] =
    ["root_resource_types[]", "root_resource_types", "root_resources_types[]"];

/// Handles `GET /audit/records`.
pub(super) async fn list_all_records(RequestWithPath(request, ()): RequestWithPath<()>) -> PagerDutyResult {
    list_records(request).await
}

/// Handles `GET /{resource}/{id}/audit/records`.
pub(super) async fn list_resource_records(
    RequestWithPath(mut request, (collection, id)): RequestWithPath<(String, String)>,
) -> PagerDutyResult {
    request.restrict_to_subject(ReferenceKey { kind: get_resource_type(&collection), id })?;
    list_records(request).await
}

/// Handles `GET /v3/schedules/{id}/audit/records`.
pub(super) async fn list_schedule_records(
    RequestWithPath(request, id): RequestWithPath<String>,
) -> PagerDutyResult {
    list_resource_records(RequestWithPath(request, ("schedules".to_owned(), id))).await
}

/// Consumes two parameters, of which `dependent_name` is valid only together with `primary_name`.
fn take_parameter_pair(
    params: &mut QueryParams,
    primary_name: &'static str,
    dependent_name: &'static str,
) -> Result<[Option<String>; 2], Problem> {
    match [
        take_last_value(params, primary_name, parse_non_empty)?,
        take_last_value(params, dependent_name, parse_non_empty)?,
    ] {
        [None, Some(_)] => {
            Err(Problem::invalid_parameter(dependent_name, format_args!("requires `{primary_name}`")))
        }
        values => Ok(values),
    }
}

/// Consumes the remaining parameters of `request`, and responds with one page of audit records.
async fn list_records(mut request: PagerDutyRequest) -> PagerDutyResult {
    let limit = request.take_limit()?;
    let parse_cursor = |value: &str| {
        value.parse::<EntryId>().map_err(|_| InvalidValue("must be the `next_cursor` of an earlier page"))
    };
    let cursor = take_last_value(&mut request.params, "cursor", parse_cursor)?;
    request.take_time_range()?;
    request.filter.excluded_terms.push(build_term(Field::SubjectType, INCIDENT_TYPE));
    request.take_list_filter(&RESOURCE_TYPE_PARAMETERS, |collection| {
        build_term(Field::SubjectType, get_resource_type(collection))
    })?;
    request.take_list_filter(&["actions[]", "actions"], |action| build_term(Field::Type, action))?;
    match take_parameter_pair(&mut request.params, "actor_type", "actor_id")? {
        [Some(kind), Some(id)] => request.filter.term_groups.push(vec![build_reference_term(
            Field::Actor,
            strip_reference_suffix(&kind),
            &id,
        )]),
        [Some(kind), None] => {
            request.filter.term_groups.push(vec![build_term(Field::ActorType, strip_reference_suffix(&kind))])
        }
        [None, _] => {}
    }
    let [method_type, truncated_token] =
        take_parameter_pair(&mut request.params, "method_type", "method_truncated_token")?;
    let matches_method = |record: &AuditRecord| {
        (method_type.is_none() || record.method_type == method_type)
            && (truncated_token.is_none() || record.truncated_token == truncated_token)
    };
    let mut reader = request.into_reader().await?;
    reader.query.after_id = cursor;

    let mut records = Vec::new();
    let mut next_cursor = None;
    'batches: for _ in 0..MAX_READS_PER_REQUEST {
        let batch_size = if method_type.is_some() { METHOD_SCAN_ROWS } else { limit - records.len() };
        let (entries, batch_cursor) = reader.read_next_batch(batch_size).await?;
        for entry in entries {
            let record = build_audit_record(&entry);
            yield_after_large_entry(&entry).await;
            if matches_method(&record) {
                if records.len() == limit {
                    break 'batches;
                }
                records.push(record);
            }
            next_cursor = Some(entry.id);
        }
        next_cursor = batch_cursor;
        if next_cursor.is_none() || records.len() == limit {
            break;
        }
    }
    reader.build_response(&AuditRecords { records, limit, next_cursor: next_cursor.map(|id| id.to_string()) })
}
