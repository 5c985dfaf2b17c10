//! The OpenAPI operations of retention rules, holds and pending floors.

use annal_server::Scope;
use annal_shared::EntryId;
use annal_shared::retention::{HoldRequest, ReasonRequest, RetentionReport, RuleRequest};
use annal_shared::schema::get_schema_ref;
use annal_shared::wire::ErasureResponse;
use utoipa::ToSchema;

use super::operation::OperationSpec;
use super::operation::RouteGroup::{Gateway, Querier};
use super::parameters::{describe_account, describe_freshness, describe_path_parameter};

pub(super) fn list_operations() -> Vec<OperationSpec> {
    let describe_id = |description| [describe_path_parameter("id", description, get_schema_ref::<EntryId>())];
    vec![
        Querier
            .describe_get(
                "/v1/accounts/{account}/retention",
                "get_retention",
                "Get the retention rules, holds, pending floors and deferred erasures",
            )
            .with_scope(Scope::Admin)
            .with_parameters([describe_account()])
            .with_parameters(describe_freshness())
            .with_json_response::<RetentionReport>(
                200,
                "What affects the account. For `*`, that of every account.",
            ),
        describe_directive::<RuleRequest>(
            "/v1/accounts/{account}/retention/set",
            "set_retention_rule",
            "Set an account's retention rule, or the default for `*`",
            Scope::Admin,
        ),
        describe_directive::<ReasonRequest>(
            "/v1/accounts/{account}/retention/unset",
            "unset_retention_rule",
            "Remove an account's retention rule, or the default for `*`",
            Scope::Admin,
        ),
        describe_directive::<HoldRequest>(
            "/v1/accounts/{account}/holds",
            "place_hold",
            "Place a legal hold",
            Scope::Admin,
        ),
        describe_directive::<ReasonRequest>(
            "/v1/accounts/{account}/holds/{id}/release",
            "release_hold",
            "Release a legal hold, so that the erasures that it defers take effect",
            Scope::Admin,
        )
        .with_parameters(describe_id("The hold's ID.")),
        describe_directive::<ReasonRequest>(
            "/v1/accounts/{account}/floors/{id}/cancel",
            "cancel_floor",
            "Cancel a floor that has not deleted yet",
            Scope::Erase,
        )
        .with_parameters(describe_id("The floor's ID.")),
    ]
}

/// Describes a gateway route that has the request body `T`, and publishes one directive.
fn describe_directive<T: ToSchema>(
    path: &'static str,
    operation_id: &str,
    summary: &str,
    scope: Scope,
) -> OperationSpec {
    Gateway
        .describe_post(path, operation_id, summary)
        .with_scope(scope)
        .with_parameters([describe_account()])
        .with_json_request::<T>()
        .with_json_response::<ErasureResponse>(202, "The record is durably stored in the log.")
}
