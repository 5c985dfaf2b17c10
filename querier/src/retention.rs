//! The route for an account's retention rule, holds and unfinished erasures.

use annal_server::{Caller, PathParams, Problem, QueryParams, Scope};
use annal_shared::retention::RetentionReport;
use annal_store::read::{self, ReadRequirement};
use annal_store::{Connection, StoreError, with_pooled_connection};
use axum::extract::State;
use axum::response::Response;

use crate::limits::RequestClass;
use crate::state::{Querier, QuerierState};

/// Handles `GET /v1/accounts/{account}/retention`.
pub(crate) async fn get_retention(
    State(querier): QuerierState,
    caller: Caller,
    PathParams(account): PathParams<String>,
    params: QueryParams,
) -> Result<Response, Problem> {
    caller.require_access(Scope::Admin, &account)?;
    let requirement = querier.finish_params_and_wait(&account, params).await?;
    let read_future = with_pooled_connection!(querier.pool, |connection| querier
        .read_retention_report(connection, &account, &requirement)
        .await);
    let report = querier.admit_and_run_read(&account, RequestClass::Heavy, read_future).await?;
    querier.build_json_response(&account, serde_json::to_vec(&report).expect("a report serializes to JSON"))
}

impl Querier {
    async fn read_retention_report(
        &self,
        connection: &mut Connection,
        account: &str,
        requirement: &ReadRequirement,
    ) -> Result<RetentionReport, StoreError> {
        read::check_serving(connection, Some(requirement)).await?;
        let mut state_reader = self.retention_state_reader.lock().await;
        Ok(state_reader.refresh_state(connection).await?.build_report(account))
    }
}
