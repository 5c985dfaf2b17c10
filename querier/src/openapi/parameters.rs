//! OpenAPI descriptions of the parameters of the routes under `/v1`.

use annal_shared::limits::{DEFAULT_PAGE_ROWS, MAX_FILTER_VALUES, MAX_NAME_BYTES, MAX_PAGE_ROWS};
use annal_shared::schema::{build_bounded_string_schema, build_string_schema, get_schema_ref};
use annal_shared::{EntryId, Field, Order, Outcome, ReferenceKey};
use utoipa::PartialSchema;
use utoipa::openapi::path::{Parameter, ParameterBuilder, ParameterIn};
use utoipa::openapi::schema::ArrayBuilder;
use utoipa::openapi::{ObjectBuilder, RefOr, Required, Schema, Type};

use crate::query::{DEFAULT_WAIT_SECONDS, MAX_WAIT_SECONDS};

pub(super) fn describe_parameter(
    location: ParameterIn,
    name: &str,
    description: &str,
    schema: impl Into<RefOr<Schema>>,
) -> Parameter {
    let required_flag = if location == ParameterIn::Path { Required::True } else { Required::False };
    let parameter = ParameterBuilder::new().name(name).parameter_in(location).required(required_flag);
    parameter.description(Some(description)).schema(Some(schema)).build()
}

pub(super) fn describe_path_parameter(
    name: &str,
    description: &str,
    schema: impl Into<RefOr<Schema>>,
) -> Parameter {
    describe_parameter(ParameterIn::Path, name, description, schema)
}

pub(super) fn describe_query_parameter(
    name: &str,
    description: &str,
    schema: impl Into<RefOr<Schema>>,
) -> Parameter {
    describe_parameter(ParameterIn::Query, name, description, schema)
}

pub(super) fn describe_repeated_parameter(
    name: &str,
    description: &str,
    schema: impl Into<RefOr<Schema>>,
) -> Parameter {
    describe_query_parameter(
        name,
        description,
        ArrayBuilder::new().items(schema.into()).max_items(Some(MAX_FILTER_VALUES)),
    )
}

pub(super) fn build_non_empty_string_schema() -> ObjectBuilder {
    build_string_schema().min_length(Some(1))
}

pub(super) fn build_integer_schema(minimum_value: usize) -> ObjectBuilder {
    ObjectBuilder::new().schema_type(Type::Integer).minimum(Some(minimum_value))
}

pub(super) fn describe_account() -> Parameter {
    describe_path_parameter(
        "account",
        "An account, or `*` for all accounts, which requires a token with the account `*` and no timeline.",
        build_bounded_string_schema(MAX_NAME_BYTES).examples(["acme"]),
    )
}

/// Describes `since` and `until`. `accepts_ages` is false for PagerDuty's routes.
pub(super) fn describe_time_range(accepts_ages: bool) -> [Parameter; 2] {
    let (since_description, pattern) = if accepts_ages {
        (
            "A date or a time, UTC unless it has an offset; or an age such as `7d` or `90m`, or `now`. Inclusive.",
            r"^(\s*[+-]?[0-9]{4}|-?[0-9P]|now$)",
        )
    } else {
        ("A date or a time; UTC unless it has an offset. Inclusive.", r"^\s*[+-]?[0-9]{4}")
    };
    let build_bound_schema = |example| build_string_schema().pattern(Some(pattern)).examples([example]);
    [
        describe_query_parameter("since", since_description, build_bound_schema("2020-01-01")),
        describe_query_parameter(
            "until",
            "The same format as `since`. Exclusive.",
            build_bound_schema("2100-01-01T00:00:00Z"),
        ),
    ]
}

/// Describes the filter parameters. The values of one parameter are combined with OR, and different
/// parameters with AND.
pub(super) fn describe_filters() -> Vec<Parameter> {
    let field_filters = Field::ALL.iter().map(|field| {
        let (description, schema): (_, RefOr<Schema>) = match field {
            Field::Subject => ("The subject is one of these.", ReferenceKey::schema()),
            Field::Actor => ("The actor is one of these.", ReferenceKey::schema()),
            Field::Related => ("A related reference is one of these.", ReferenceKey::schema()),
            Field::Impersonator => ("The impersonator is one of these.", ReferenceKey::schema()),
            Field::Type => (
                "The entry's type is one of these. A value that ends in `*` is a prefix.",
                build_non_empty_string_schema().into(),
            ),
            Field::Outcome => ("The outcome is one of these.", Outcome::schema()),
            Field::CorrelationId => {
                ("The correlation ID is one of these.", build_non_empty_string_schema().into())
            }
            Field::SubjectType => {
                ("The subject's type is one of these.", build_non_empty_string_schema().into())
            }
            Field::ActorType => ("The actor's type is one of these.", build_non_empty_string_schema().into()),
            Field::SourceId => {
                ("The ID at the source is one of these.", build_non_empty_string_schema().into())
            }
        };
        describe_repeated_parameter(field.as_str(), description, schema)
    });
    let other_filters = [
        describe_query_parameter(
            "timeline",
            "The subject, a related reference or the impersonator is this.",
            ReferenceKey::schema(),
        ),
        describe_repeated_parameter("id", "The entry's ID is one of these.", get_schema_ref::<EntryId>()),
        describe_query_parameter(
            "q",
            "A query: words, `\"phrases\"`, `prefix*`, `field:value`, `details.path:>=100`, networks, `-` for \
             negation, `OR` and parentheses. For a malformed query, the problem has the `offset` of the error.",
            build_non_empty_string_schema(),
        ),
    ];
    field_filters.chain(other_filters).chain(describe_time_range(true)).collect()
}

pub(super) fn describe_order() -> Parameter {
    describe_query_parameter(
        "order",
        "`desc` for newest first, which is the default, or `asc`.",
        Order::schema(),
    )
}

pub(super) fn describe_limit(default_limit: usize) -> Parameter {
    describe_query_parameter(
        "limit",
        "The maximum page size.",
        build_integer_schema(1).maximum(Some(MAX_PAGE_ROWS)).default(Some(default_limit.into())),
    )
}

pub(super) fn describe_cursor() -> Parameter {
    describe_query_parameter(
        "cursor",
        "The previous page's `next_cursor`. Send the same filters and order with it.",
        build_string_schema(),
    )
}

pub(super) fn describe_paging() -> [Parameter; 3] {
    [describe_order(), describe_limit(DEFAULT_PAGE_ROWS), describe_cursor()]
}

pub(super) fn describe_at_least() -> Parameter {
    let description = "Comma-separated positions, as a 202 returns them. The read waits until this stack has \
        applied them, or returns 503.";
    describe_query_parameter("at_least", description, build_string_schema())
}

pub(super) fn build_wait_seconds_schema() -> ObjectBuilder {
    build_integer_schema(0).maximum(Some(MAX_WAIT_SECONDS))
}

/// Describes the `at_least` and `wait` parameters.
pub(super) fn describe_freshness() -> [Parameter; 2] {
    let wait_schema = build_wait_seconds_schema().default(Some(DEFAULT_WAIT_SECONDS.into()));
    [
        describe_at_least(),
        describe_query_parameter("wait", "How many seconds to wait for `at_least`.", wait_schema),
    ]
}
