//! The OpenAPI operations of the PagerDuty-compatible API.

use annal_server::Scope;
use annal_shared::limits::MAX_NAME_BYTES;
use annal_shared::schema::{build_bounded_string_schema, build_string_schema};
use utoipa::openapi::path::Parameter;
use utoipa::openapi::{HttpMethod, Object, Type};

use super::operation::OperationSpec;
use super::operation::RouteGroup::PagerDuty;
use super::parameters::{
    build_integer_schema, build_non_empty_string_schema, describe_cursor, describe_freshness,
    describe_path_parameter, describe_query_parameter, describe_repeated_parameter, describe_time_range,
};
use crate::pagerduty::wire::{AuditRecords, LogEntries, OneLogEntry};
use crate::pagerduty::{DEFAULT_LIMIT, IGNORED_PARAMETERS_HEADER, MAX_LIMIT};

pub(super) fn list_operations() -> Vec<OperationSpec> {
    let describe_id = |description| {
        describe_path_parameter("id", description, build_non_empty_string_schema().examples(["P1"]))
    };
    let resource_parameter = describe_path_parameter(
        "resource",
        "A subject's type in the plural.",
        build_non_empty_string_schema().examples(["services"]),
    );
    vec![
        describe_log_entry_list(
            "/log_entries",
            "list_log_entries",
            "List the entries whose subject is an incident",
            [],
        ),
        describe_log_entry_list(
            "/incidents/{id}/log_entries",
            "list_incident_log_entries",
            "List one incident's log entries",
            [describe_id("The incident's ID.")],
        ),
        describe_log_entry_list(
            "/users/{id}/log_entries",
            "list_user_log_entries",
            "List the log entries whose agent is one user",
            [describe_id("The user's ID.")],
        ),
        describe_read::<OneLogEntry>("/log_entries/{id}", "get_log_entry", "Get one log entry")
            .with_parameters([
                describe_id("PagerDuty's ID of an imported entry, or Annal's ID."),
                describe_time_zone(),
                describe_include(),
            ]),
        PagerDuty
            .describe_operation(
                HttpMethod::Put,
                "/log_entries/{id}/channel",
                "put_channel",
                "Always rejected, because entries are immutable",
            )
            .with_parameters([describe_id("The log entry's ID.")])
            .with_errors(&[405]),
        describe_audit_record_list(
            "/audit/records",
            "list_audit_records",
            "List the entries whose subject is not an incident",
            [],
        ),
        describe_audit_record_list(
            "/{resource}/{id}/audit/records",
            "list_resource_audit_records",
            "List the changes to one resource",
            [resource_parameter, describe_id("The resource's ID.")],
        ),
        describe_audit_record_list(
            "/v3/schedules/{id}/audit/records",
            "list_schedule_audit_records",
            "List the changes to one schedule",
            [describe_id("The schedule's ID.")],
        ),
    ]
}

/// Describes a GET operation that returns `T`, with the parameters that every PagerDuty read accepts.
fn describe_read<T: utoipa::ToSchema>(
    route: &'static str,
    operation_id: &str,
    summary: &str,
) -> OperationSpec {
    let account_parameter = describe_query_parameter(
        "account",
        "Required only with a token for all accounts.",
        build_bounded_string_schema(MAX_NAME_BYTES).examples(["acme"]),
    );
    PagerDuty
        .describe_get(route, operation_id, summary)
        .with_scope(Scope::Read)
        .with_parameters([account_parameter])
        .with_parameters(describe_freshness())
        .with_json_response::<T>(200, "The response in PagerDuty's format.")
        .with_response_header(
            IGNORED_PARAMETERS_HEADER,
            Type::String,
            "The parameters that had no effect, if any.",
        )
}

fn describe_log_entry_list<const N: usize>(
    route: &'static str,
    operation_id: &str,
    summary: &str,
    path_parameters: [Parameter; N],
) -> OperationSpec {
    let build_boolean_schema = || Object::with_type(Type::Boolean);
    describe_read::<LogEntries>(route, operation_id, summary)
        .with_parameters(path_parameters)
        .with_parameters(describe_time_range(false))
        .with_parameters([
            describe_limit(),
            describe_query_parameter(
                "offset",
                "The number of entries to skip. It has no maximum.",
                build_integer_schema(0),
            ),
            describe_query_parameter(
                "total",
                "Whether to count all matching entries.",
                build_boolean_schema(),
            ),
            describe_query_parameter(
                "is_overview",
                "Returns only entries of the types trigger, acknowledge and resolve.",
                build_boolean_schema(),
            ),
            describe_repeated_parameter(
                "team_ids[]",
                "A related team is one of these.",
                build_non_empty_string_schema(),
            ),
            describe_time_zone(),
            describe_include(),
        ])
}

fn describe_audit_record_list<const N: usize>(
    route: &'static str,
    operation_id: &str,
    summary: &str,
    path_parameters: [Parameter; N],
) -> OperationSpec {
    describe_read::<AuditRecords>(route, operation_id, summary)
        .with_parameters(path_parameters)
        .with_parameters(describe_time_range(false))
        .with_parameters([
            describe_limit(),
            describe_cursor(),
            describe_time_zone(),
            describe_repeated_parameter(
                "root_resource_types[]",
                "The subject's type, in the plural, is one of these.",
                build_non_empty_string_schema(),
            ),
            describe_repeated_parameter(
                "actions[]",
                "The entry's type is one of these.",
                build_non_empty_string_schema(),
            ),
            describe_query_parameter(
                "actor_type",
                "The actor's type, such as `user_reference`.",
                build_string_schema(),
            ),
            describe_query_parameter(
                "actor_id",
                "The actor's ID. Requires `actor_type`.",
                build_string_schema(),
            ),
            describe_query_parameter(
                "method_type",
                "The authentication method, such as `api_token`.",
                build_string_schema(),
            ),
            describe_query_parameter(
                "method_truncated_token",
                "The truncated API token. Requires `method_type`.",
                build_string_schema(),
            ),
        ])
}

fn describe_limit() -> Parameter {
    let description = format!("The maximum page size. A value above {MAX_LIMIT} is treated as {MAX_LIMIT}.");
    describe_query_parameter(
        "limit",
        &description,
        build_integer_schema(1).default(Some(DEFAULT_LIMIT.into())),
    )
}

fn describe_time_zone() -> Parameter {
    let description = "An IANA time zone: for a `since` or `until` without an offset, and for `created_at`.";
    describe_query_parameter("time_zone", description, build_string_schema().examples(["Europe/Paris"]))
}

fn describe_include() -> Parameter {
    describe_repeated_parameter(
        "include[]",
        "The objects to expand: `incidents`, `services`, `teams` or `channels`.",
        build_string_schema(),
    )
}
