//! The routes that serve signed manifests, proofs and the audit export (G14).

mod export;
mod inclusion;
mod keys;
mod manifest;
mod mismatches;

use std::sync::Arc;

use annal_audit::api::{AUDIT_EXPORT_PATH, CONSISTENCY_PATH, MANIFEST_PATH, PROOF_PATH};
use annal_server::{Caller, Problem, ReadAccess};
use annal_shared::EntryFilter;
use axum::Router;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::get;

pub(crate) use self::keys::{CHECKPOINT_KEYS_PATH, CheckpointKeyList};
pub(crate) use self::mismatches::{ObservedMismatches, run_expiry_loop};
use crate::accounts::require_single_account;
use crate::state::Querier;

pub(crate) fn build_routes() -> Router<Arc<Querier>> {
    metrics::counter!("annal_signatures_total").absolute(0);
    Router::new()
        .route(MANIFEST_PATH, get(manifest::get_manifest))
        .route(CONSISTENCY_PATH, get(manifest::get_consistency))
        .route(PROOF_PATH, get(inclusion::get_proof))
        .route(AUDIT_EXPORT_PATH, get(export::export_account))
        .route(CHECKPOINT_KEYS_PATH, get(keys::list_keys))
}

/// Requires read access to all timelines of `account`. Even one entry's proof has its tree's size, which would reveal
/// the activity of other timelines (G12).
fn authorize_all_timelines(caller: &Caller, account: String) -> Result<ReadAccess, Problem> {
    let access = caller.authorize_read(account)?;
    let mut filter = EntryFilter::default();
    access.restrict_filter(&mut filter);
    if filter.token_scope.is_some() {
        return Err(Problem::new(StatusCode::FORBIDDEN, "proofs require a token without a `timeline` claim"));
    }
    Ok(access)
}

/// Requires read access to all timelines of one account, and returns its name.
fn authorize_whole_account(caller: &Caller, account: String) -> Result<String, Problem> {
    let account = authorize_all_timelines(caller, account)?.restrict_filter(&mut EntryFilter::default());
    require_single_account(&account)?;
    Ok(account)
}

impl Querier {
    fn build_proof_response(&self, account: &str, body: &impl serde::Serialize) -> Result<Response, Problem> {
        self.build_json_response(account, serde_json::to_vec(body).expect("a proof serializes to JSON"))
    }
}
