//! Writes an export, and discloses of each record only what the export's scope allows.

use annal_shared::proof::{Blinding, Leaf, TreeState};
use annal_shared::{Entry, EntryId, PositionedEntry, RedactionLevel};
use sha2::{Digest as _, Sha256};

use super::line::{Disclosure, EndLine, ExpiredPrefix, HeaderLine, LeafLine, ProofLine, TreeLine};
use super::statement::{ExportScope, Statement};
use super::{ACCESS_LOG_TYPE, FORMAT_VERSION};
use crate::verify::ProvedFields;
use crate::{Base64, BlindingText, Manifest, SignedNote, SignerKey, TreeId};

/// What a stack has of a leaf's record, with every erasure applied.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum LeafContent<'a> {
    /// A served entry or notice. The blinding value of a notice is the all-zero salt.
    Entry(&'a PositionedEntry, Blinding),
    /// A later copy, or a notice whose ID an earlier notice has.
    Copy(&'a Entry, Blinding),
    /// A later copy whose bytes were purged.
    Purged(EntryId),
    /// A tombstone, or any other record that a floor hides.
    Expired,
}

/// Appends an export's lines to a buffer, which the caller drains with [`Self::take_bytes`].
#[derive(Debug)]
pub struct ExportWriter {
    scope: ExportScope,
    output_buffer: Vec<u8>,
    next_leaf_index: u64,
    unproved_hasher: Sha256,
}

impl ExportWriter {
    pub fn new(scope: ExportScope) -> Self {
        let mut output_buffer = Vec::new();
        ProofLine::Export(HeaderLine { version: FORMAT_VERSION, scope: scope.clone() })
            .write_json(&mut output_buffer);
        Self { scope, output_buffer, next_leaf_index: 0, unproved_hasher: Sha256::new() }
    }

    pub fn buffered_bytes(&self) -> usize {
        self.output_buffer.len()
    }

    pub fn take_bytes(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.output_buffer)
    }

    /// Starts a tree. Each tree of the manifest must be written once, in any order.
    pub fn start_tree(&mut self, tree_id: &TreeId, expired_prefix: Option<&TreeState>) {
        self.next_leaf_index = expired_prefix.map_or(0, TreeState::size);
        let expired_prefix = expired_prefix.map(|state| ExpiredPrefix {
            size: state.size(),
            last_leaf: Base64(state.last_leaf.to_bytes()),
            hashes: state.previous_frontier.hashes().iter().copied().map(Base64).collect(),
        });
        ProofLine::Tree(TreeLine { origin: tree_id.clone(), expired_prefix })
            .write_json(&mut self.output_buffer);
    }

    /// Writes the current tree's next leaf.
    pub fn write_leaf(&mut self, leaf: &Leaf, content: LeafContent<'_>) {
        let record = self.select_disclosure(leaf, content);
        let has_entry_line = matches!(record, Disclosure::Entry { .. });
        ProofLine::Leaf(LeafLine { index: self.next_leaf_index, bytes: Base64(leaf.to_bytes()), record })
            .write_json(&mut self.output_buffer);
        self.next_leaf_index += 1;
        if has_entry_line && let LeafContent::Entry(entry, blinding) = content {
            self.write_entry_line(entry, ProvedFields::from(blinding).is_exceeded_by(&entry.entry));
        }
    }

    /// Writes a served entry that has no leaf, unless the scope excludes it. It may be called between any two leaves.
    pub fn write_uncovered_entry(&mut self, entry: &PositionedEntry) {
        if !self.scope.is_in_range(entry.entry.id.time()) || self.is_withheld(&entry.entry) {
            return;
        }
        ProofLine::Uncovered {}.write_json(&mut self.output_buffer);
        self.write_entry_line(entry, true);
    }

    /// The statement signs a line that `has_unproved_fields`, so that nobody who only has the file can alter it.
    fn write_entry_line(&mut self, entry: &PositionedEntry, has_unproved_fields: bool) {
        let start_index = self.output_buffer.len();
        entry.write_response_json(&mut self.output_buffer);
        self.output_buffer.push(b'\n');
        if has_unproved_fields {
            self.unproved_hasher.update(&self.output_buffer[start_index..]);
        }
    }

    /// Signs `manifest` and the statement, and returns the export's remaining bytes.
    pub fn finish(mut self, manifest: &Manifest, signer_key: &SignerKey) -> Vec<u8> {
        let manifest = manifest.sign(signer_key);
        let unproved_digest = self.unproved_hasher.finalize().into();
        let statement = Statement { scope: &self.scope, manifest_text: manifest.text(), unproved_digest };
        let statement = SignedNote::sign_text(statement.to_string(), signer_key);
        ProofLine::End(EndLine { manifest, statement }).write_json(&mut self.output_buffer);
        self.output_buffer
    }

    fn is_withheld(&self, entry: &Entry) -> bool {
        !self.scope.has_access_log && entry.kind == ACCESS_LOG_TYPE
    }

    fn select_disclosure(&self, leaf: &Leaf, content: LeafContent<'_>) -> Disclosure {
        let is_in_range = self.scope.is_in_range(leaf.created_at);
        let (entry, blinding, is_copy) = match content {
            LeafContent::Entry(entry, blinding) => (&*entry.entry, blinding, false),
            LeafContent::Copy(entry, blinding) => (entry, blinding, true),
            _ if !is_in_range => return Disclosure::OutOfRange,
            LeafContent::Purged(id) => return Disclosure::Purged { id: Base64(id.to_bytes()) },
            LeafContent::Expired => return Disclosure::Expired,
        };
        let id = Base64(entry.id.to_bytes());
        // This value proves the account, ID and type, and cannot confirm a guess at any other field.
        let compute_header_blinding = || BlindingText(blinding.apply_redaction(entry, RedactionLevel::All));
        if entry.id.is_notice() && (is_copy || !is_in_range || entry.account != self.scope.account) {
            let notice_json = serde_json::value::RawValue::from_string(entry.to_json());
            Disclosure::Notice(notice_json.expect("a notice is valid JSON"))
        } else if !is_in_range {
            Disclosure::OutOfRange
        } else if is_copy {
            Disclosure::Copy { id, kind: entry.kind.clone(), blinding: compute_header_blinding() }
        } else if self.is_withheld(entry) {
            Disclosure::Withheld { id, blinding: compute_header_blinding() }
        } else {
            Disclosure::Entry { id, blinding: BlindingText(blinding) }
        }
    }
}
