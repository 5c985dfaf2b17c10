//! The routes `fields` and `values`, which complete the field names and values of a query.

use annal_server::{Caller, PathParams, Problem, QueryParams};
use annal_shared::limits::DEFAULT_PAGE_ROWS;
use annal_store::read::{self, CompletionQuery, GroupField};
use annal_store::with_pooled_connection;
use axum::extract::State;
use axum::response::Response;

use crate::limits::RequestClass;
use crate::query;
use crate::state::QuerierState;

/// Handles `GET /v1/accounts/{account}/fields`.
pub(crate) async fn list_fields(
    State(querier): QuerierState,
    caller: Caller,
    PathParams(account): PathParams<String>,
    mut params: QueryParams,
) -> Result<Response, Problem> {
    let (account, query) = take_completion_query(&caller, account, &mut params)?;
    let requirement = querier.finish_params_and_wait(&account, params).await?;
    let read_future = with_pooled_connection!(querier.pool, |connection| {
        read::complete_fields(connection, &query, Some(&requirement)).await
    });
    let completions = querier.admit_and_run_read(&account, RequestClass::Heavy, read_future).await?;
    querier.build_json_response(&account, serde_json::to_vec(&completions).expect("fields serialize to JSON"))
}

/// Handles `GET /v1/accounts/{account}/values`.
pub(crate) async fn list_values(
    State(querier): QuerierState,
    caller: Caller,
    PathParams(account): PathParams<String>,
    mut params: QueryParams,
) -> Result<Response, Problem> {
    let (account, query) = take_completion_query(&caller, account, &mut params)?;
    let field: GroupField = params
        .take_optional("field", str::parse)?
        .ok_or_else(|| Problem::invalid_parameter("field", "is required, as in `field=type`"))?;
    let requirement = querier.finish_params_and_wait(&account, params).await?;
    let read_future = with_pooled_connection!(querier.pool, |connection| {
        read::complete_values(connection, &query, &field, Some(&requirement)).await
    });
    let completions = querier.admit_and_run_read(&account, RequestClass::Heavy, read_future).await?;
    querier.build_json_response(&account, serde_json::to_vec(&completions).expect("values serialize to JSON"))
}

/// Authorizes the read, and consumes the filters, `prefix` and `limit`. Returns the account and the query.
fn take_completion_query(
    caller: &Caller,
    account: String,
    params: &mut QueryParams,
) -> Result<(String, CompletionQuery), Problem> {
    let (account, filter) = query::take_restricted_filter(&caller.authorize_read(account)?, params)?;
    let prefix = params.take_optional("prefix", |prefix| Ok(prefix.to_owned()))?.unwrap_or_default();
    let max_count = query::take_limit(params)?.unwrap_or(DEFAULT_PAGE_ROWS);
    let query = CompletionQuery { account: account.clone(), filter, prefix, max_count };
    Ok((account, query))
}
