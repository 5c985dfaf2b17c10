//! Verifies the responses of the routes: a manifest, one entry's proof, and consistency with an earlier manifest.

use annal_shared::proof::{Digest, Leaf, merkle};
use annal_shared::{EntryId, Position};
use serde::Serialize;

use super::finding::{Finding, FindingKind};
use super::options::list_signer_names;
use super::previous::{describe_rewrite, detect_lost_coverage, detect_rollback};
use super::report::Growth;
use super::served_entry::{ProvedFields, ServedEntry};
use crate::api::{ConsistencyResponse, EntryProof};
use crate::{Base64, Checkpoint, FormatError, Manifest, SignatureError, SignedNote, TreeId, VerifierKey};

/// The reason why a response proves nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProofError {
    #[error("{0}")]
    Altered(Box<Finding>),
    #[error("no tree covers {0}: the entry precedes the start of proofs in its partition")]
    NotCovered(Position),
    #[error(
        "a floor has deleted the leaves of {0} that the consistency proof needs; verify an export instead"
    )]
    Expired(TreeId),
    #[error(transparent)]
    Signature(#[from] SignatureError),
    #[error(transparent)]
    Format(#[from] FormatError),
}

impl ProofError {
    /// Returns whether the error is evidence of an alteration, rather than a lack of evidence.
    pub fn is_alteration(&self) -> bool {
        matches!(self, Self::Altered(_) | Self::Signature(SignatureError::Invalid { .. }))
    }
}

/// What an inclusion proof has proved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct VerifiedEntry {
    pub id: EntryId,
    pub position: Position,
    /// Less than `All` after an erasure. Only an export proves that the erasure is on record.
    pub proved_fields: ProvedFields,
    /// Whether the entry has fields beyond `proved_fields`.
    pub has_unproved_fields: bool,
    /// The names of the trusted keys that have signed the checkpoint.
    pub signers: Vec<String>,
    pub origin: TreeId,
    pub index: u64,
    pub tree_size: u64,
}

fn to_digests(hashes: &[Base64<32>]) -> Vec<Digest> {
    hashes.iter().map(|hash| hash.0).collect()
}

/// Returns the manifest of `account` in `manifest_note`, if one of `trusted_keys` has signed it.
pub fn verify_manifest(
    manifest_note: &SignedNote,
    account: &str,
    trusted_keys: &[VerifierKey],
) -> Result<Manifest, ProofError> {
    manifest_note.verify_signatures(trusted_keys)?;
    let manifest: Manifest = manifest_note.text().parse()?;
    if manifest.account() != account {
        let violated_rule = format!("its account is {:?}, expected {account:?}", manifest.account());
        return Err(FormatError::new("manifest", violated_rule).into());
    }
    Ok(manifest)
}

/// Verifies that `proof` has the entry `id` of `account`, and that one of `trusted_keys` has signed that entry.
pub fn verify_entry_proof(
    proof: &EntryProof,
    account: &str,
    id: EntryId,
    trusted_keys: &[VerifierKey],
) -> Result<VerifiedEntry, ProofError> {
    let report_change = |detail: &str| {
        Err(ProofError::Altered(Box::new(Finding {
            id: Some(id),
            ..Finding::new(FindingKind::Changed, detail)
        })))
    };
    let served_entry = ServedEntry::parse_json(proof.entry.get().as_bytes());
    let Some(served_entry) = served_entry.filter(|served_entry| served_entry.key() == (account, id)) else {
        return report_change("the proof has no valid entry with that account and ID");
    };
    let position = served_entry.position.clone();
    let Some(inclusion) = &proof.inclusion else { return Err(ProofError::NotCovered(position)) };
    let signer_names = list_signer_names(inclusion.checkpoint.verify_signatures(trusted_keys)?);
    let Checkpoint { tree_id, size, root } = inclusion.checkpoint.text().parse()?;
    let leaf = Leaf::from_bytes(&inclusion.leaf.0)
        .ok_or_else(|| FormatError::new("leaf", "its version is unknown"))?;
    if !merkle::verify_inclusion(
        leaf.compute_hash(),
        inclusion.index,
        size,
        &to_digests(&inclusion.hashes),
        &root,
    ) {
        return report_change(&format!(
            "its leaf is not at index {} of the signed tree {tree_id}",
            inclusion.index
        ));
    }
    let header_digest = inclusion.blinding.0.compute_header_digest(&served_entry.entry);
    if let Some(difference) = served_entry.find_difference(&header_digest, &leaf, &tree_id) {
        return report_change(&difference);
    }
    let proved_fields = ProvedFields::from(inclusion.blinding.0);
    if served_entry.redaction.is_some() && proved_fields == ProvedFields::All {
        return report_change("it is marked as redacted, but has all of its signed content");
    }
    Ok(VerifiedEntry {
        id,
        position,
        proved_fields,
        has_unproved_fields: proved_fields.is_exceeded_by(&served_entry.entry),
        signers: signer_names.into_iter().collect(),
        origin: tree_id,
        index: inclusion.index,
        tree_size: size,
    })
}

/// Verifies that the manifest in `response` extends `previous_manifest`.
pub fn verify_consistency(
    response: &ConsistencyResponse,
    previous_manifest: &Manifest,
    trusted_keys: &[VerifierKey],
) -> Result<Growth, ProofError> {
    let manifest = verify_manifest(&response.current.manifest, previous_manifest.account(), trusted_keys)?;
    let mut expired_tree_id = None;
    for previous_head in previous_manifest.trees() {
        if let Some(rollback) = detect_rollback(previous_head, &manifest) {
            return Err(ProofError::Altered(rollback.into()));
        }
        let proof = response.proofs.iter().find(|proof| proof.origin == previous_head.tree_id);
        let Some(hashes) = proof.map_or(Some(&[][..]), |proof| proof.hashes.as_deref()) else {
            expired_tree_id = Some(previous_head.tree_id.clone());
            continue;
        };
        let is_extended = manifest.find_tree(&previous_head.tree_id).is_some_and(|head| {
            merkle::verify_consistency(
                previous_head.size,
                &previous_head.root,
                head.size,
                &head.root,
                &to_digests(hashes),
            )
        });
        if !is_extended {
            return Err(ProofError::Altered(describe_rewrite(previous_head).into()));
        }
    }
    if let Some(finding) = detect_lost_coverage(previous_manifest, &manifest).pop() {
        return Err(ProofError::Altered(finding.into()));
    }
    if let Some(tree_id) = expired_tree_id {
        return Err(ProofError::Expired(tree_id));
    }
    let appended_records = manifest.count_leaves().saturating_sub(previous_manifest.count_leaves());
    Ok(Growth { is_consistent: true, appended_records, expired_trees: 0 })
}
