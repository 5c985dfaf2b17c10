//! The status route for operators, and the readiness and freshness probes for load balancers.

use std::sync::Arc;
use std::time::Duration;

use annal_server::{Caller, Problem, QueryParams, Scope};
use annal_shared::ALL_ACCOUNTS;
use annal_shared::wire::Status;
use annal_store::{Connection, StoreError, read, with_pooled_connection};
use axum::Json;
use axum::extract::State;

use crate::limits::RequestClass;
use crate::query::FreshnessParams;
use crate::state::{Querier, QuerierState};

/// The querier is ready only if a pooled read has reached a serving database within `MAX_READ_SUCCESS_AGE`.
const MAX_READ_SUCCESS_AGE: Duration = Duration::from_secs(5);
/// An idle querier reads at this interval, which also maintains one open pooled connection.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// How often `run_pool_probes` checks whether a probe is due.
const PROBE_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// Handles `GET /v1/status`.
pub(crate) async fn get_status(
    State(querier): QuerierState,
    caller: Caller,
    mut params: QueryParams,
) -> Result<Json<Status>, Problem> {
    caller.require_scope(Scope::Admin)?;
    let freshness = FreshnessParams::from_params(&mut params)?;
    params.reject_unused_parameters()?;
    let requirement = querier.wait_for_positions(caller.account(), &freshness).await?;
    let read_future = with_pooled_connection!(querier.pool, |connection| {
        read_status(connection, &querier.settings.stack, &requirement, freshness.has_positions()).await
    });
    let mut status = querier.admit_and_run_read(caller.account(), RequestClass::Light, read_future).await?;
    querier.observed_mismatches.append_to(&mut status.tree_mismatches);
    // A token for one account must not learn the names of the others.
    if caller.account() != ALL_ACCOUNTS {
        status
            .tree_mismatches
            .retain(|mismatch| [caller.account(), ALL_ACCOUNTS].contains(&&*mismatch.account));
    }
    Ok(Json(Status { access_log: Some(querier.settings.access_log.get_status()), ..status }))
}

/// Reads the status of `stack`. If `has_at_least`, fails unless `connection` satisfies `requirement`.
async fn read_status(
    connection: &mut Connection,
    stack: &str,
    requirement: &read::ReadRequirement,
    has_at_least: bool,
) -> Result<Status, StoreError> {
    // Without `at_least` there is no check, because a stack that is not serving must still report its state.
    if has_at_least {
        read::check_serving(connection, Some(requirement)).await?;
    }
    read::get_status(connection, stack, requirement).await
}

/// Handles `GET /readyz`, which succeeds if [`Querier::is_ready`].
pub(crate) async fn check_readiness(State(querier): QuerierState) -> Result<&'static str, Problem> {
    if querier.is_ready() {
        return Ok("ok\n");
    }
    Err(Problem::service_unavailable(
        "the stack has not yet caught up once, its database cannot serve reads, or this querier is stopping",
    ))
}

/// Handles `GET /freshz`, which succeeds if the querier is ready and the stack's lag is below `lag_threshold`.
pub(crate) async fn check_freshness(State(querier): QuerierState) -> Result<&'static str, Problem> {
    let lag = querier.tracker.get_lag();
    let lag_threshold = querier.settings.lag_threshold;
    let body = check_readiness(State(querier)).await?;
    if lag < lag_threshold {
        Ok(body)
    } else {
        Err(Problem::service_unavailable(format!("the stack lags by {} seconds", lag.as_secs())))
    }
}

impl Querier {
    /// Whether the tracker is ready and a pooled read has succeeded within `MAX_READ_SUCCESS_AGE`. The tracker has
    /// a dedicated connection, so its polls do not prove that requests can acquire a connection.
    pub(crate) fn is_ready(&self) -> bool {
        self.tracker.is_ready() && self.tracker.baseline.has_admitted_read_within(MAX_READ_SUCCESS_AGE)
    }

    /// Runs the first statement of a read, as a request would. The connection must have reached `baseline`, the
    /// most advanced state that this querier has observed.
    pub(crate) async fn probe_pool(&self) -> Result<(), StoreError> {
        let requirement = self.tracker.baseline.create_requirement();
        let read_future = with_pooled_connection!(self.pool, |connection| read::check_serving(
            connection,
            Some(&requirement)
        )
        .await);
        self.run_internal_read(read_future).await
    }
}

/// Probes the pool whenever no request has used it for `PROBE_INTERVAL`, and logs the first failure of a
/// series.
pub(crate) async fn run_pool_probes(querier: Arc<Querier>) {
    let mut is_failing = false;
    loop {
        tokio::time::sleep(PROBE_CHECK_INTERVAL).await;
        if querier.tracker.get_serving_state().is_none()
            || querier.tracker.baseline.has_admitted_read_within(PROBE_INTERVAL)
        {
            continue;
        }
        let result = querier.probe_pool().await;
        if let Err(error) = &result {
            if !is_failing {
                tracing::warn!(%error, "the readiness probe failed on a pooled connection");
            }
            tokio::time::sleep(PROBE_INTERVAL).await;
        }
        is_failing = result.is_err();
    }
}
