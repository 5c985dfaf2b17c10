//! The paths, parameters and response bodies of the routes that serve proofs.

use std::time::Duration;

use annal_shared::PositionedEntry;
use annal_shared::proof::{Blinding, Digest, Leaf};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::{Base64, BlindingText, Manifest, SignedNote, SignerKey, TreeId, UncoveredRange, VerifierKey};

/// Returns a [`ManifestResponse`]. It accepts [`SIZES_PARAMETER`].
pub const MANIFEST_PATH: &str = "/v1/accounts/{account}/manifest";
/// Returns an [`EntryProof`].
pub const PROOF_PATH: &str = "/v1/accounts/{account}/entries/{id}/proof";
/// Returns a [`ConsistencyResponse`]. It requires [`FROM_PARAMETER`].
pub const CONSISTENCY_PATH: &str = "/v1/accounts/{account}/consistency";
/// Returns the lines of [`crate::export`]. It accepts `since` and `until`.
pub const AUDIT_EXPORT_PATH: &str = "/v1/accounts/{account}/audit-export";

/// The [`crate::TreeSizes`] at which a region signs the manifest, so that its signature can join another region's.
pub const SIZES_PARAMETER: &str = "sizes";
/// The [`crate::TreeSizes`] of the earlier manifest.
pub const FROM_PARAMETER: &str = "from";

/// A region refuses [`SIZES_PARAMETER`] if the sizes omit a leaf that was appended longer ago than this. Otherwise it
/// would sign a manifest that lacks a whole tree, or the cancellation of a floor.
pub const MAX_OMITTED_LEAF_AGE: Duration = Duration::from_secs(60 * 60);

/// An account's signed manifest. Only the notes are signed; the other fields repeat their content.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Manifest)]
pub struct ManifestResponse {
    pub account: String,
    /// A C2SP signed note that lists every tree and every uncovered range.
    #[schema(value_type = String)]
    pub manifest: SignedNote,
    pub trees: Vec<SignedTree>,
    pub uncovered: Vec<UncoveredRange>,
}

/// One tree of a manifest.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SignedTree {
    /// `annal/ACCOUNT/TOPIC/PARTITION`, with the account percent-encoded.
    #[schema(value_type = String)]
    pub origin: TreeId,
    pub size: u64,
    /// The root hash, in Base64.
    #[schema(value_type = String)]
    pub root: Base64<32>,
    /// The tree's C2SP checkpoint.
    #[schema(value_type = String)]
    pub checkpoint: SignedNote,
}

impl ManifestResponse {
    /// Signs `manifest` and the checkpoint of each of its trees.
    pub fn new(manifest: &Manifest, signer_key: &SignerKey) -> Self {
        let trees = manifest.trees().iter().map(|tree| SignedTree {
            origin: tree.tree_id.clone(),
            size: tree.size,
            root: Base64(tree.root),
            checkpoint: tree.to_checkpoint().sign(signer_key),
        });
        Self {
            account: manifest.account().to_owned(),
            manifest: manifest.sign(signer_key),
            trees: trees.collect(),
            uncovered: manifest.uncovered_ranges().to_vec(),
        }
    }
}

/// An entry, with the proof that a signed tree includes it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct EntryProof {
    /// The entry, exactly as it is served.
    #[schema(value_type = Object)]
    pub entry: Box<RawValue>,
    /// Null if no tree covers the entry's position.
    #[schema(required)]
    pub inclusion: Option<InclusionProof>,
}

impl EntryProof {
    pub fn new(entry: &PositionedEntry, inclusion: Option<InclusionProof>) -> Self {
        let mut entry_json = Vec::new();
        entry.write_response_json(&mut entry_json);
        Self { entry: serde_json::from_slice(&entry_json).expect("a served entry is valid JSON"), inclusion }
    }
}

/// An RFC 9162 inclusion proof, with the values that connect an entry to its leaf.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct InclusionProof {
    /// `KIND:BASE64`, where `KIND` is `salt`, `content_digest`, `reference_digest` or `header_digest`.
    #[schema(value_type = String)]
    pub blinding: BlindingText,
    /// The leaf's 65 bytes, in Base64.
    #[schema(value_type = String)]
    pub leaf: Base64<{ Leaf::ENCODED_BYTES }>,
    pub index: u64,
    /// The hashes from the leaf's sibling up to the root's child, in Base64.
    #[schema(value_type = Vec<String>)]
    pub hashes: Vec<Base64<32>>,
    /// The tree's C2SP checkpoint.
    #[schema(value_type = String)]
    pub checkpoint: SignedNote,
    /// The same proof as `c2sp.org/tlog-proof@v1`, with the leaf as its extra data.
    pub tlog_proof: String,
    /// The region's public key. It identifies the signer, and is evidence only if it equals a key that you trust.
    #[schema(value_type = String)]
    pub key: VerifierKey,
}

impl InclusionProof {
    /// Signs `checkpoint`, whose tree has `leaf` at `index`.
    pub fn new(
        blinding: Blinding,
        leaf: &Leaf,
        index: u64,
        hashes: Vec<Digest>,
        checkpoint: &crate::Checkpoint,
        signer_key: &SignerKey,
    ) -> Self {
        let leaf = Base64(leaf.to_bytes());
        let hashes: Vec<_> = hashes.into_iter().map(Base64).collect();
        let checkpoint = checkpoint.sign(signer_key);
        let hash_lines: String = hashes.iter().map(|hash| format!("{hash}\n")).collect();
        let tlog_proof =
            format!("c2sp.org/tlog-proof@v1\nextra {leaf}\nindex {index}\n{hash_lines}\n{checkpoint}");
        let key = signer_key.verifier_key().clone();
        Self { blinding: BlindingText(blinding), leaf, index, hashes, checkpoint, tlog_proof, key }
    }
}

/// The current manifest, with the proofs that its trees extend those of an earlier one.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Consistency)]
pub struct ConsistencyResponse {
    pub current: ManifestResponse,
    /// One proof for each tree in `from` whose size there is at most its current size.
    pub proofs: Vec<ConsistencyProof>,
}

/// An RFC 9162 consistency proof.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ConsistencyProof {
    #[schema(value_type = String)]
    pub origin: TreeId,
    pub old_size: u64,
    pub new_size: u64,
    /// The proof's hashes, in Base64. Null if a floor has deleted the leaves from which they are computed.
    #[schema(required, value_type = Option<Vec<String>>)]
    pub hashes: Option<Vec<Base64<32>>>,
}
