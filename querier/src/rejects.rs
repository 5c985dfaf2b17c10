//! The routes for an account's rejected records. The account `*` selects those of the entire stack.

use annal_server::{Caller, PathParams, Problem, QueryParams, Scope};
use annal_shared::wire::{Reject, Rejects};
use annal_store::read::{self, RejectQuery};
use annal_store::with_pooled_connection;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;

use crate::limits::RequestClass;
use crate::query::PagingParams;
use crate::state::QuerierState;

/// Handles `GET /v1/accounts/{account}/rejects`.
pub(crate) async fn list_rejects(
    State(querier): QuerierState,
    caller: Caller,
    PathParams(account): PathParams<String>,
    mut params: QueryParams,
) -> Result<Json<Rejects>, Problem> {
    caller.require_access(Scope::Admin, &account)?;
    let PagingParams { order, page_size, after_cursor } = PagingParams::from_params(&mut params)?;
    let query = RejectQuery { account, order, max_rejects: page_size, after_cursor };
    let requirement = querier.finish_params_and_wait(&query.account, params).await?;
    let read_future = with_pooled_connection!(querier.pool, |connection| read::list_rejects(
        connection,
        &query,
        Some(&requirement)
    )
    .await);
    let page = querier.admit_and_run_read(&query.account, RequestClass::Light, read_future).await?;
    Ok(Json(Rejects {
        rejects: page.rejects.into_iter().map(Reject::from).collect(),
        next_cursor: PagingParams::encode_cursor(order, page.next_cursor),
    }))
}

/// Handles `GET /v1/accounts/{account}/rejects/{position}`.
pub(crate) async fn get_reject(
    State(querier): QuerierState,
    caller: Caller,
    PathParams((account, position)): PathParams<(String, String)>,
    params: QueryParams,
) -> Result<Json<Reject>, Problem> {
    caller.require_access(Scope::Admin, &account)?;
    let position = position.parse().map_err(|error| Problem::invalid_parameter("position", error))?;
    let requirement = querier.finish_params_and_wait(&account, params).await?;
    let read_future = with_pooled_connection!(querier.pool, |connection| read::get_reject(
        connection,
        &account,
        &position,
        Some(&requirement)
    )
    .await);
    let reject = querier
        .admit_and_run_read(&account, RequestClass::Light, read_future)
        .await?
        .ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "no reject at that position"))?;
    Ok(Json(reject.into()))
}
