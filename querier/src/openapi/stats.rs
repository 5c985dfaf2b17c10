//! The OpenAPI operations of the routes that count entries: stats and completions.

use annal_shared::completions::{FieldCompletions, ValueCompletions};
use annal_shared::limits::DEFAULT_PAGE_ROWS;
use annal_shared::responses::Stats;
use annal_shared::schema::build_string_schema;
use utoipa::openapi::Required;

use super::operation::OperationSpec;
use super::parameters::{
    build_integer_schema, build_non_empty_string_schema, describe_freshness, describe_limit,
    describe_query_parameter,
};
use super::routes::describe_filtered_read;
use crate::stats::MAX_TOP_GROUPS;

pub(super) fn describe_stats_operations() -> Vec<OperationSpec> {
    let interval_schema = build_string_schema()
        .pattern(Some("^(second|minute|hour|day|week|month|all|[0-9]+[smhdw])$"))
        .default(Some("day".into()));
    let build_field_schema = || build_non_empty_string_schema().examples(["type"]);
    let mut field_parameter = describe_query_parameter(
        "field",
        "A field of `q`, or a path such as `details.role`.",
        build_field_schema(),
    );
    field_parameter.required = Required::True;
    let describe_completion = |route, operation_id, summary| {
        describe_filtered_read(route, operation_id, summary)
            .with_parameters([
                describe_query_parameter(
                    "prefix",
                    "The text to complete. Letter case is ignored.",
                    build_string_schema(),
                ),
                describe_limit(DEFAULT_PAGE_ROWS),
            ])
            .with_parameters(describe_freshness())
    };
    vec![
        describe_filtered_read("/v1/accounts/{account}/stats", "get_stats", "Count entries")
            .with_parameters([
                describe_query_parameter("interval", "The length of a bucket.", interval_schema),
                describe_query_parameter(
                    "time_zone",
                    "The IANA time zone in which buckets are aligned. The default is UTC.",
                    build_non_empty_string_schema().examples(["Europe/Berlin"]),
                ),
                describe_query_parameter(
                    "group_by",
                    "Also count by this field of `q`, or by a path such as `details.role`.",
                    build_field_schema(),
                ),
                describe_query_parameter(
                    "top",
                    "Return only this many groups: the largest over all buckets. Requires `group_by`.",
                    build_integer_schema(1).maximum(Some(MAX_TOP_GROUPS)),
                ),
            ])
            .with_parameters(describe_freshness())
            .with_json_response::<Stats>(200, "Exact counts."),
        describe_completion("/v1/accounts/{account}/fields", "list_fields", "Complete a field's name")
            .with_json_response::<FieldCompletions>(200, "The fields that start with `prefix`."),
        describe_completion("/v1/accounts/{account}/values", "list_values", "Complete a field's value")
            .with_parameters([field_parameter])
            .with_json_response::<ValueCompletions>(
                200,
                "The most frequent values that start with `prefix`.",
            ),
    ]
}
