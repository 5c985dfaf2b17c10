//! The OpenAPI operation that finds the occurrences of values.

use annal_server::Scope;
use annal_shared::values::{OccurrenceRequest, Occurrences};

use super::operation::OperationSpec;
use super::operation::RouteGroup::Querier;
use super::parameters::{describe_account, describe_freshness};

pub(super) fn describe_occurrence_scan() -> OperationSpec {
    Querier
        .describe_post(
            "/v1/accounts/{account}/occurrences",
            "find_occurrences",
            "Find values in every field, to redact them",
        )
        .with_scope(Scope::Admin)
        .with_parameters([describe_account()])
        .with_parameters(describe_freshness())
        .with_json_request::<OccurrenceRequest>()
        .with_json_response::<Occurrences>(
            200,
            "A page of the scan. It also requires the scope `read`. The account `*` scans every account.",
        )
}
