//! The OpenAPI operation of the list of accounts.

use annal_server::Scope;
use annal_shared::responses::Accounts;
use annal_shared::schema::build_string_schema;

use super::operation::OperationSpec;
use super::operation::RouteGroup::Querier;
use super::parameters::{describe_cursor, describe_freshness, describe_limit, describe_query_parameter};
use crate::accounts::DEFAULT_LIMIT;

pub(super) fn describe_account_list() -> OperationSpec {
    Querier
        .describe_get("/v1/accounts", "list_accounts", "List the accounts that have entries, by name")
        .with_scope(Scope::Read)
        .with_parameters([
            describe_query_parameter(
                "prefix",
                "The start of the name, in the same letter case.",
                build_string_schema(),
            ),
            describe_limit(DEFAULT_LIMIT),
            describe_cursor(),
        ])
        .with_parameters(describe_freshness())
        .with_json_response::<Accounts>(
            200,
            "A page. It requires a token with the account `*` and no timeline.",
        )
}
