//! The routes that sign an account's manifest, and prove its consistency with an earlier one.

use std::time::{Duration, Instant, SystemTime};

use annal_audit::api::{ConsistencyResponse, FROM_PARAMETER, ManifestResponse, SIZES_PARAMETER};
use annal_audit::{Manifest, TreeSizes};
use annal_server::{Caller, PathParams, Problem, QueryParams};
use annal_shared::InvalidValue;
use annal_store::proof::{AccountTrees, SizesError};
use annal_store::read::ReadRequirement;
use annal_store::{read_in_snapshot, with_pooled_connection};
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;

use super::authorize_whole_account;
use crate::limits::RequestClass;
use crate::query::FreshnessParams;
use crate::state::{Querier, QuerierState};

/// How often a request for `sizes` that the stack has not reached reads the trees again.
const SIZES_POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Handles `GET /v1/accounts/{account}/manifest`.
pub(super) async fn get_manifest(
    State(querier): QuerierState,
    caller: Caller,
    PathParams(account): PathParams<String>,
    mut params: QueryParams,
) -> Result<Response, Problem> {
    let account = authorize_whole_account(&caller, account)?;
    let sizes = take_tree_sizes(&mut params, SIZES_PARAMETER, &account)?;
    let freshness = FreshnessParams::from_params(&mut params)?;
    params.reject_unused_parameters()?;
    querier.get_checkpoint_keys()?;
    let deadline = Instant::now() + freshness.get_wait_timeout();
    let requirement = querier.wait_for_positions(&account, &freshness).await?;
    let manifest = loop {
        match querier.read_manifest(&account, sizes.as_ref(), &requirement).await? {
            Ok(manifest) => break manifest,
            Err(SizesError::NotReached { .. })
                if Instant::now() < deadline && !querier.shutdown.is_cancelled() =>
            {
                let _permit = querier.limits.waiters.try_acquire(&account, 1)?;
                tokio::time::sleep(SIZES_POLL_INTERVAL).await;
            }
            Err(error @ SizesError::NotReached { .. }) => {
                return Err(Problem::service_unavailable(format!("{error}; try again")));
            }
            Err(error) => {
                return Err(Problem::new(
                    StatusCode::CONFLICT,
                    format!("{error}; request a current manifest"),
                ));
            }
        }
    };
    let response = ManifestResponse::new(&manifest, &querier.get_signing_keys(&account)?.signer_key);
    querier.build_proof_response(&account, &response)
}

/// Handles `GET /v1/accounts/{account}/consistency`.
pub(super) async fn get_consistency(
    State(querier): QuerierState,
    caller: Caller,
    PathParams(account): PathParams<String>,
    mut params: QueryParams,
) -> Result<Response, Problem> {
    let account = authorize_whole_account(&caller, account)?;
    let old_sizes = take_tree_sizes(&mut params, FROM_PARAMETER, &account)?
        .ok_or_else(|| Problem::invalid_parameter(FROM_PARAMETER, "is required"))?;
    let requirement = querier.finish_params_and_wait(&account, params).await?;
    querier.get_checkpoint_keys()?;
    let read_future = with_pooled_connection!(querier.pool, |connection| {
        read_in_snapshot!(connection, Some(&requirement), {
            let trees = AccountTrees::load(connection, &account).await?;
            let proofs = trees.prove_consistency(connection, &old_sizes).await?;
            Ok((trees.build_current_manifest(connection).await?, proofs))
        })
    });
    let (manifest, proofs) = querier
        .admit_and_run_read(&account, RequestClass::Heavy, querier.observe_mismatch(read_future))
        .await?;
    let current = ManifestResponse::new(&manifest, &querier.get_signing_keys(&account)?.signer_key);
    querier.build_proof_response(&account, &ConsistencyResponse { current, proofs })
}

/// Consumes the parameter `name`, whose trees must be those that a manifest of `account` can list.
fn take_tree_sizes(
    params: &mut QueryParams,
    name: &'static str,
    account: &str,
) -> Result<Option<TreeSizes>, Problem> {
    params.take_optional(name, |sizes_text| {
        let sizes: TreeSizes = sizes_text
            .parse()
            .or(Err(InvalidValue("must have ORIGIN:SIZE once for each tree, with commas between them")))?;
        let has_only_own_trees = sizes.0.keys().all(|tree_id| {
            tree_id.account == account
                || (tree_id.account == annal_shared::ALL_ACCOUNTS && tree_id.is_erasure_tree())
        });
        if has_only_own_trees {
            Ok(sizes)
        } else {
            Err(InvalidValue("must list only trees of this account's manifest"))
        }
    })
}

impl Querier {
    /// Reads the manifest of `account` at `sizes`, or at the current sizes.
    async fn read_manifest(
        &self,
        account: &str,
        sizes: Option<&TreeSizes>,
        requirement: &ReadRequirement,
    ) -> Result<Result<Manifest, SizesError>, Problem> {
        let read_future = with_pooled_connection!(self.pool, |connection| {
            read_in_snapshot!(connection, Some(requirement), {
                let trees = AccountTrees::load(connection, account).await?;
                match sizes {
                    Some(sizes) => {
                        trees.build_manifest_at_sizes(connection, sizes, SystemTime::now().into()).await
                    }
                    None => trees.build_current_manifest(connection).await.map(Ok),
                }
            })
        });
        self.admit_and_run_read(account, RequestClass::Heavy, self.observe_mismatch(read_future)).await
    }
}
