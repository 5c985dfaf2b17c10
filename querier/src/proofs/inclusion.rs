//! The route that proves one entry's inclusion in a signed tree.

use annal_audit::api::{EntryProof, InclusionProof};
use annal_audit::{TreeHead, TreeId};
use annal_server::{Caller, PathParams, Problem, QueryParams, Scope};
use annal_shared::{InvalidValue, PositionedEntry};
use annal_store::proof::{AccountTrees, IncludedRecord};
use annal_store::read::{FeedCursor, ReadRequirement};
use annal_store::{read_in_snapshot, with_pooled_connection};
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use super::authorize_all_timelines;
use crate::entries::build_id_filter;
use crate::limits::RequestClass;
use crate::state::{Querier, QuerierState};

/// Handles `GET /v1/accounts/{account}/entries/{id}/proof`.
pub(super) async fn get_proof(
    State(querier): QuerierState,
    caller: Caller,
    PathParams((account, id)): PathParams<(String, String)>,
    mut params: QueryParams,
) -> Result<Response, Problem> {
    let access = authorize_all_timelines(&caller, account)?;
    let is_text_format = params.take_optional("format", |format| match format {
        "json" | "c2sp" => Ok(format == "c2sp"),
        _ => Err(InvalidValue("must be `json` or `c2sp`")),
    })?;
    let mut filter = build_id_filter(&id)?;
    filter.includes_access_log = caller.require_scope(Scope::Admin).is_ok();
    // The ordinary read decides whether the caller may see the entry.
    let (quota_account, served_entry) = querier.find_entry(access, filter, params).await?;
    let entry = served_entry.positioned_entry;
    let mut offsets = FeedCursor::default();
    offsets.advance_past(&entry.position);
    let requirement = querier.tracker.baseline.create_requirement().with_offsets(&offsets);
    let entry_proof = querier.prove_entry(&quota_account, &entry, &requirement).await?;
    match entry_proof.inclusion {
        _ if is_text_format != Some(true) => querier.build_proof_response(&quota_account, &entry_proof),
        Some(inclusion) => Ok(inclusion.tlog_proof.into_response()),
        None => Err(Problem::new(
            StatusCode::NOT_FOUND,
            format!("the entry is not covered: its position {} precedes the start of proofs", entry.position),
        )),
    }
}

/// The result of looking for an entry in its tree.
enum Inclusion {
    Included(Box<IncludedRecord>, TreeHead),
    Uncovered,
    /// A floor or an earlier record has removed the entry since it was read.
    Removed,
}

impl Querier {
    async fn prove_entry(
        &self,
        quota_account: &str,
        entry: &PositionedEntry,
        requirement: &ReadRequirement,
    ) -> Result<EntryProof, Problem> {
        let account = &entry.entry.account;
        let tree_id = TreeId::from_position(account, &entry.position);
        let read_future = with_pooled_connection!(self.pool, |connection| {
            read_in_snapshot!(connection, Some(requirement), {
                let trees = AccountTrees::load(connection, account).await?;
                let Some(tree) = trees.find_tree(&tree_id) else { return Ok(Inclusion::Removed) };
                if tree.coverage.is_uncovered(entry.position.offset) {
                    return Ok(Inclusion::Uncovered);
                }
                let included_record = tree.prove_inclusion(connection, entry).await?;
                Ok(included_record.zip(tree.state.as_ref()).map_or(Inclusion::Removed, |(record, state)| {
                    Inclusion::Included(Box::new(record), TreeHead::from_state(tree_id.clone(), state))
                }))
            })
        });
        let read_future = self.observe_mismatch(read_future);
        match self.admit_and_run_read(quota_account, RequestClass::Light, read_future).await? {
            Inclusion::Included(included_record, tree_head) => {
                let IncludedRecord { entry, blinding, leaf_state, hashes } = *included_record;
                let inclusion = InclusionProof::new(
                    blinding,
                    &leaf_state.last_leaf,
                    leaf_state.size() - 1,
                    hashes,
                    &tree_head.to_checkpoint(),
                    &self.get_signing_keys(account)?.signer_key,
                );
                Ok(EntryProof::new(&entry, Some(inclusion)))
            }
            Inclusion::Uncovered => Ok(EntryProof::new(entry, None)),
            Inclusion::Removed => {
                Err(Problem::service_unavailable("the entry changed while its proof was read; try again"))
            }
        }
    }
}
