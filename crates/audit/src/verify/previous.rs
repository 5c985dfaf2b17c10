//! The manifest of an earlier audit, and the check that the current trees extend its trees.

use std::collections::BTreeSet;
use std::io::{self, Read};

use annal_shared::proof::Leaf;
use annal_shared::{EntryId, Position};
use serde::Deserialize;

use super::VerifyError;
use super::finding::{Finding, FindingKind};
use super::input::{LineReader, MAX_LINE_BYTES};
use super::leaf_diff::{LeafDiff, Side};
use super::options::list_signer_names;
use crate::export::ProofLine;
use crate::{FormatError, Manifest, SignedNote, TreeHead, TreeId, UncoveredRange, VerifierKey};

/// An earlier manifest, which a trusted key has signed.
pub struct Previous {
    manifest: Manifest,
    pub(super) signer_names: BTreeSet<String>,
    /// The leaves of an earlier export, with which the entries of a rewritten tree are named.
    pub(super) leaf_diff: Option<LeafDiff>,
}

impl Previous {
    /// Verifies the signatures of `manifest_note`.
    pub fn from_note(manifest_note: &SignedNote, trusted_keys: &[VerifierKey]) -> Result<Self, VerifyError> {
        let signer_names = list_signer_names(manifest_note.verify_signatures(trusted_keys)?);
        Ok(Self { manifest: manifest_note.text().parse()?, signer_names, leaf_diff: None })
    }

    /// Reads an export, the JSON of the manifest route, or a manifest's signed note. An export's entries are not
    /// verified again.
    pub fn from_reader(input: impl Read, trusted_keys: &[VerifierKey]) -> Result<Self, VerifyError> {
        #[derive(Deserialize)]
        struct ManifestMember {
            manifest: SignedNote,
        }
        let mut reader = LineReader::new(input)?;
        let mut file_bytes = Vec::new();
        while file_bytes.trim_ascii().is_empty() && reader.append_line(&mut file_bytes)? {
            file_bytes = file_bytes.trim_ascii_start().to_vec();
        }
        if let Ok(ProofLine::Export(_)) = serde_json::from_slice(&file_bytes) {
            return Self::read_export(reader, trusted_keys);
        }
        while file_bytes.len() <= MAX_LINE_BYTES && reader.append_line(&mut file_bytes)? {}
        let manifest_note = match serde_json::from_slice(&file_bytes) {
            Ok(ManifestMember { manifest }) => manifest,
            Err(_) => format!("{}\n", String::from_utf8_lossy(&file_bytes).replace("\r\n", "\n").trim_end())
                .parse()
                .map_err(|_| FormatError::new("file", "expected an audit export or a manifest"))?,
        };
        Self::from_note(&manifest_note, trusted_keys)
    }

    fn read_export(mut reader: LineReader<'_>, trusted_keys: &[VerifierKey]) -> Result<Self, VerifyError> {
        let mut leaf_diff = LeafDiff::default();
        let mut current_tree_id = None;
        let mut line_bytes = Vec::new();
        while reader.append_line(&mut line_bytes)? {
            match (serde_json::from_slice(&line_bytes), &current_tree_id) {
                (Ok(ProofLine::Tree(tree_line)), _) => {
                    if let Some(leaf) =
                        tree_line.expired_prefix.and_then(|prefix| Leaf::from_bytes(&prefix.last_leaf.0))
                    {
                        leaf_diff.skip_prefix(&tree_line.origin, leaf.offset);
                    }
                    current_tree_id = Some(tree_line.origin);
                }
                (Ok(ProofLine::Leaf(leaf_line)), Some(tree_id)) => {
                    if let Some(leaf) = Leaf::from_bytes(&leaf_line.bytes.0) {
                        leaf_diff.add_leaf(Side::Previous, tree_id, &leaf, leaf_line.record.get_id())?;
                    }
                }
                (Ok(ProofLine::End(end_line)), _) => {
                    return Ok(Self {
                        leaf_diff: Some(leaf_diff),
                        ..Self::from_note(&end_line.manifest, trusted_keys)?
                    });
                }
                _ => {}
            }
            line_bytes.clear();
        }
        Err(FormatError::new("export", "it is truncated, and has no manifest").into())
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Records a leaf of the current export, if the previous export has its offset.
    pub(super) fn add_current_leaf(
        &mut self,
        tree_id: &TreeId,
        leaf: &Leaf,
        id: Option<EntryId>,
    ) -> io::Result<()> {
        match (&mut self.leaf_diff, self.manifest.find_tree(tree_id)) {
            (Some(leaf_diff), Some(head)) if leaf.offset <= head.last_offset => {
                leaf_diff.add_leaf(Side::Current, tree_id, leaf, id)
            }
            _ => Ok(()),
        }
    }
}

/// Returns a finding if `manifest` lacks some of the leaves that `previous_head` had.
pub(super) fn detect_rollback(previous_head: &TreeHead, manifest: &Manifest) -> Option<Finding> {
    let TreeHead { tree_id, size: previous_size, .. } = previous_head;
    let size = manifest.find_tree(tree_id).map_or(0, |head| head.size);
    (size < *previous_size).then(|| {
        let detail = format!("{tree_id} has {size} leaves, but had {previous_size} in the previous manifest");
        Finding::new(FindingKind::Rollback, detail)
    })
}

pub(super) fn describe_rewrite(TreeHead { tree_id, size, .. }: &TreeHead) -> Finding {
    let detail = format!("the first {size} leaves of {tree_id} are not those of the previous manifest");
    Finding::new(FindingKind::Rewritten, detail)
}

/// Returns a finding for each range of `manifest` that has become uncovered although a previous tree extended past it.
pub(super) fn detect_lost_coverage(previous_manifest: &Manifest, manifest: &Manifest) -> Vec<Finding> {
    let check_range = |range: &UncoveredRange| {
        let UncoveredRange { topic, partition, from_offset, to_offset } = range;
        let first_position =
            Position { topic: topic.as_str().into(), partition: *partition, offset: *from_offset };
        let previous_head =
            previous_manifest.find_tree(&TreeId::from_position(manifest.account(), &first_position))?;
        let last_offset = to_offset.unwrap_or(i64::MAX).saturating_sub(1).min(previous_head.last_offset);
        let last_position = previous_head.tree_id.to_position(last_offset);
        let was_uncovered = |previous_range: &UncoveredRange| {
            previous_range.contains(&first_position) && previous_range.contains(&last_position)
        };
        (*from_offset <= last_offset && !previous_manifest.uncovered_ranges().iter().any(was_uncovered)).then(
            || {
                let detail = format!(
                    "{first_position} to {last_offset} is uncovered, but the previous manifest covered it"
                );
                Finding::new(FindingKind::Rewritten, detail)
            },
        )
    };
    manifest.uncovered_ranges().iter().filter_map(check_range).collect()
}
