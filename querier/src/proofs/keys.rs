//! The route that lists the region's public checkpoint keys.

use std::sync::Arc;

use annal_server::{CheckpointKeys, Problem, QueryParams};
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use crate::state::{Querier, QuerierState};

pub(crate) const CHECKPOINT_KEYS_PATH: &str = "/v1/checkpoint-keys";

/// A region's public keys. They are evidence only if you obtained them from a source that you trust.
#[derive(Serialize, ToSchema)]
pub(crate) struct CheckpointKeyList {
    /// Signed-note verifier keys: the current one, followed by the earlier ones. Empty if the region has no key.
    keys: Vec<String>,
}

/// Handles `GET /v1/checkpoint-keys`.
pub(super) async fn list_keys(
    State(querier): QuerierState,
    params: QueryParams,
) -> Result<Json<CheckpointKeyList>, Problem> {
    params.reject_unused_parameters()?;
    let checkpoint_keys = querier.get_checkpoint_keys();
    let public_keys = checkpoint_keys.iter().flat_map(|checkpoint_keys| &checkpoint_keys.public_keys);
    Ok(Json(CheckpointKeyList { keys: public_keys.map(ToString::to_string).collect() }))
}

impl Querier {
    /// Returns the current keys, or a 501 if the querier has none.
    pub(super) fn get_checkpoint_keys(&self) -> Result<Arc<CheckpointKeys>, Problem> {
        let detail =
            "this querier cannot sign, because it has no ANNAL_CHECKPOINT_KEY; `annal keygen` writes one";
        let signer = self.settings.checkpoint_signer.as_ref();
        Ok(signer.ok_or_else(|| Problem::new(StatusCode::NOT_IMPLEMENTED, detail))?.get_current_keys())
    }

    /// Returns the keys with which to sign for `account`. Fails if a read has found one of its trees altered.
    pub(super) fn get_signing_keys(&self, account: &str) -> Result<Arc<CheckpointKeys>, Problem> {
        self.observed_mismatches.require_none(account)?;
        let checkpoint_keys = self.get_checkpoint_keys()?;
        metrics::counter!("annal_signatures_total").increment(1);
        Ok(checkpoint_keys)
    }
}
