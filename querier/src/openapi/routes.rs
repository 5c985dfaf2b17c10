//! The OpenAPI operations of Annal's native API. Operation IDs are public, because generated clients use them as
//! method names.

use annal_server::Scope;
use annal_shared::limits::MAX_REQUEST_ENTRIES;
use annal_shared::responses::{Entries, ExportFormat, Feed, Timelines, TimelinesRequest};
use annal_shared::schema::{ServedEntry, build_string_schema, get_schema_ref};
use annal_shared::wire::{ErasureResponse, PublishResponse, Reject, Rejects, Status};
use annal_shared::{Entry, EntryId, ErasureRequest};
use utoipa::PartialSchema;
use utoipa::openapi::path::ParameterIn;
use utoipa::openapi::schema::{ArrayBuilder, OneOfBuilder};
use utoipa::openapi::{KnownFormat, Object, ObjectBuilder, SchemaFormat, Type};

use super::operation::RouteGroup::{Gateway, Querier, Service};
use super::operation::{JSON_MEDIA_TYPE, NDJSON_MEDIA_TYPE, OperationSpec};
use super::parameters::{
    build_non_empty_string_schema, build_wait_seconds_schema, describe_account, describe_at_least,
    describe_filters, describe_freshness, describe_limit, describe_order, describe_paging,
    describe_parameter, describe_path_parameter, describe_query_parameter,
};
use super::stats::describe_stats_operations;
use crate::export::PARQUET_MEDIA_TYPE;
use crate::feed;
use crate::lag_headers::SEARCH_LAG_HEADER;

/// The gateway's limit on the length of `Idempotency-Key`.
const MAX_IDEMPOTENCY_KEY_BYTES: usize = 255;

pub(super) fn list_operations() -> Vec<OperationSpec> {
    [
        describe_write_operations(),
        describe_list_operations(),
        describe_feed_and_export_operations(),
        describe_stats_operations(),
        describe_admin_operations(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn describe_write_operations() -> Vec<OperationSpec> {
    let entry_array_schema = ArrayBuilder::new()
        .items(get_schema_ref::<Entry>())
        .min_items(Some(1))
        .max_items(Some(MAX_REQUEST_ENTRIES));
    let request_schema = OneOfBuilder::new().item(get_schema_ref::<Entry>()).item(entry_array_schema);
    vec![
        Gateway
            .describe_post("/v1/entries", "publish", "Publish entries: all of them, or none")
            .with_scope(Scope::Publish)
            .with_parameters([describe_parameter(
                ParameterIn::Header,
                "Idempotency-Key",
                "A retry with the same key and body has the same IDs. Each entry then requires `id` or `created_at`.",
                build_non_empty_string_schema().max_length(Some(MAX_IDEMPOTENCY_KEY_BYTES)).pattern(Some("^[!#-~]+$")),
            )])
            .with_schema::<Entry>()
            .with_request_formats([
                (JSON_MEDIA_TYPE, request_schema.into()),
                (NDJSON_MEDIA_TYPE, build_string_schema().description(Some("One entry per line.")).into()),
            ])
            .with_json_response::<PublishResponse>(202, "The entries are durably stored in the log."),
        Gateway
            .describe_post("/v1/accounts/{account}/redactions", "erase", "Erase content, permanently and in every stack")
            .with_scope(Scope::Erase)
            .with_parameters([describe_account()])
            .with_schema::<annal_shared::values::ValueTarget>()
            .with_json_request::<ErasureRequest>()
            .with_json_response::<ErasureResponse>(202, "The erasure is durably stored in the log."),
    ]
}

/// Describes a GET route that reads one account's entries and accepts the filter parameters.
pub(super) fn describe_filtered_read(
    route: &'static str,
    operation_id: &str,
    summary: &str,
) -> OperationSpec {
    Querier
        .describe_get(route, operation_id, summary)
        .with_scope(Scope::Read)
        .with_parameters([describe_account()])
        .with_parameters(describe_filters())
        .with_schema::<EntryId>()
}

fn describe_list_operations() -> Vec<OperationSpec> {
    let add_pagination = |operation: OperationSpec| {
        operation
            .with_parameters(describe_paging())
            .with_parameters(describe_freshness())
            .with_json_response::<Entries<ServedEntry>>(
                200,
                "A page. It may be short, or empty, and still have a cursor.",
            )
            .with_response_header(
                SEARCH_LAG_HEADER,
                Type::Integer,
                "With `q`: always 0, because an entry is searchable as soon as it is readable.",
            )
    };
    vec![
        add_pagination(describe_filtered_read(
            "/v1/accounts/{account}/entries",
            "list_entries",
            "List or search entries",
        ))
        .with_parameters([describe_query_parameter(
            "include_hidden",
            "Also list the entries that a floor hides and has not deleted yet. Requires the scope `admin`.",
            Object::with_type(Type::Boolean),
        )]),
        Querier
            .describe_get("/v1/accounts/{account}/entries/{id}", "get_entry", "Get one entry")
            .with_scope(Scope::Read)
            .with_parameters([
                describe_account(),
                describe_path_parameter("id", "The entry's ID.", get_schema_ref::<EntryId>()),
            ])
            .with_parameters(describe_freshness())
            .with_json_response::<ServedEntry>(200, "The entry."),
        add_pagination(
            describe_filtered_read(
                "/v1/accounts/{account}/timelines/{type}/{id}",
                "get_timeline",
                "List one reference's entries",
            )
            .with_parameters([
                describe_path_parameter(
                    "type",
                    "The reference's type.",
                    build_non_empty_string_schema().examples(["incident"]),
                ),
                describe_path_parameter(
                    "id",
                    "The reference's ID.",
                    build_non_empty_string_schema().examples(["P1"]),
                ),
            ]),
        ),
        Querier
            .describe_post(
                "/v1/accounts/{account}/timelines",
                "get_timelines",
                "Get the newest entries of many timelines",
            )
            .with_scope(Scope::Read)
            .with_parameters([describe_account()])
            .with_parameters(describe_filters())
            .with_parameters(describe_freshness())
            .with_json_request::<TimelinesRequest>()
            .with_json_response::<Timelines<ServedEntry>>(200, "The first page of each timeline."),
    ]
}

fn describe_feed_and_export_operations() -> Vec<OperationSpec> {
    let binary_schema = ObjectBuilder::new()
        .schema_type(Type::String)
        .format(Some(SchemaFormat::KnownFormat(KnownFormat::Binary)));
    vec![
        describe_filtered_read(
            "/v1/accounts/{account}/feed",
            "get_feed",
            "Follow entries in the order of the log",
        )
        .with_parameters([
            describe_query_parameter(
                "cursor",
                "The last `next_cursor`, or `now`. The default is the start of the log.",
                build_string_schema().examples(["now"]),
            ),
            describe_limit(feed::DEFAULT_LIMIT),
            describe_at_least(),
            describe_query_parameter(
                "wait",
                "How many seconds to wait for new entries if there are none.",
                build_wait_seconds_schema(),
            ),
            describe_parameter(
                ParameterIn::Header,
                "Last-Event-ID",
                "In a stream, overrides `cursor`.",
                build_string_schema(),
            ),
        ])
        .with_json_response::<Feed<ServedEntry>>(
            200,
            "A page, or with `Accept: text/event-stream` a stream of events.",
        )
        .with_alternative_text_response("text/event-stream"),
        describe_filtered_read(
            "/v1/accounts/{account}/export",
            "export",
            "Stream every entry that matches the filters",
        )
        .with_parameters([
            describe_query_parameter("format", "The file format: `ndjson` by default.", ExportFormat::schema()),
            describe_query_parameter(
                "bom",
                "Starts the CSV with a byte order mark, which Excel needs to detect UTF-8. Requires `format=csv`.",
                Object::with_type(Type::Boolean),
            ),
            describe_order(),
        ])
        .with_parameters(describe_freshness())
        .with_text_response(
            "The entries. An export that is truncated lacks the terminating HTTP chunk.",
            NDJSON_MEDIA_TYPE,
        )
        .with_alternative_text_response("text/csv")
        .with_response(200, "", PARQUET_MEDIA_TYPE, binary_schema.into()),
    ]
}

fn describe_admin_operations() -> Vec<OperationSpec> {
    let describe_probe = |route, operation_id, summary| {
        Service
            .describe_get(route, operation_id, summary)
            .with_text_response("The check passed.", "text/plain")
            .with_errors(&[503])
    };
    let position_schema = build_string_schema().pattern(Some("^([A-Za-z0-9._-]+:)?[0-9]+:[0-9]+$"));
    vec![
        Querier
            .describe_get(
                "/v1/accounts/{account}/rejects",
                "list_rejects",
                "List the records that were rejected",
            )
            .with_scope(Scope::Admin)
            .with_parameters([describe_account()])
            .with_parameters(describe_paging())
            .with_parameters(describe_freshness())
            .with_json_response::<Rejects>(200, "A page."),
        Querier
            .describe_get(
                "/v1/accounts/{account}/rejects/{position}",
                "get_reject",
                "Get one rejected record",
            )
            .with_scope(Scope::Admin)
            .with_parameters([
                describe_account(),
                describe_path_parameter(
                    "position",
                    "The record's position. The topic may be omitted.",
                    position_schema,
                ),
            ])
            .with_parameters(describe_freshness())
            .with_json_response::<Reject>(200, "The reject."),
        Querier
            .describe_get("/v1/status", "get_status", "Get the stack's state and each partition's progress")
            .with_scope(Scope::Admin)
            .with_parameters(describe_freshness())
            .with_json_response::<Status>(200, "The status."),
        describe_probe("/healthz", "is_alive", "Whether the process is alive"),
        describe_probe("/readyz", "is_ready", "Whether the server is ready to serve"),
        describe_probe(
            "/freshz",
            "is_fresh",
            "Whether the server is ready to serve, and lags less than the threshold",
        ),
        Service.describe_get("/openapi.json", "describe", "Get this document").with_response(
            200,
            "The OpenAPI document.",
            JSON_MEDIA_TYPE,
            Object::new().into(),
        ),
    ]
}
