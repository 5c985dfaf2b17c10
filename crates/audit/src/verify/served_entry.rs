//! Parses an entry as it is served, and compares it with its leaf.

use std::ops::Deref;
use std::sync::Arc;

use annal_shared::proof::{Blinding, Digest, Leaf};
use annal_shared::{Entry, PositionedEntry, RedactionLevel, StackMetadata};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::TreeId;

/// The fields of an entry that a blinding value proves, from the most to the fewest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ProvedFields {
    All,
    /// The fields that a redaction retains.
    References,
    /// The account, ID and type.
    Header,
    /// Only the position and the times.
    None,
}

impl From<Blinding> for ProvedFields {
    fn from(blinding: Blinding) -> Self {
        match blinding {
            Blinding::Salt(_) => Self::All,
            Blinding::ContentDigest(_) => Self::References,
            Blinding::ReferenceDigest(_) => Self::Header,
            Blinding::HeaderDigest(_) => Self::None,
        }
    }
}

impl ProvedFields {
    /// Returns the redaction that retains exactly these fields.
    pub(super) fn to_redaction(self) -> Option<RedactionLevel> {
        match self {
            Self::References => Some(RedactionLevel::Content),
            Self::Header => Some(RedactionLevel::All),
            Self::All | Self::None => None,
        }
    }

    /// Returns whether `entry` has a field that is not among these.
    pub(crate) fn is_exceeded_by(self, entry: &Entry) -> bool {
        let Some(redaction) = self.to_redaction() else { return self == Self::None };
        let mut redacted_entry = entry.clone();
        redacted_entry.apply_redaction(redaction);
        redacted_entry != *entry
    }
}

/// A parsed entry line. Its `redaction` shows only whether the line has `"redacted": true`, and not the level.
pub(super) struct ServedEntry {
    positioned_entry: PositionedEntry,
    /// False if the JSON has a value that parsing discards or converts, and that no digest would therefore cover.
    is_in_served_form: bool,
}

impl Deref for ServedEntry {
    type Target = PositionedEntry;

    fn deref(&self) -> &PositionedEntry {
        &self.positioned_entry
    }
}

impl ServedEntry {
    /// Returns `None` unless `entry_json` is a valid entry with a stack's metadata. A repeated key is invalid.
    pub fn parse_json(entry_json: &[u8]) -> Option<Self> {
        Self::parse_and_hash(entry_json, None).map(|(served_entry, _)| served_entry)
    }

    /// Like [`Self::parse_json`], and also returns the entry's header digest if there is a `blinding` value.
    pub fn parse_and_hash(entry_json: &[u8], blinding: Option<Blinding>) -> Option<(Self, Option<Digest>)> {
        let (entry, StackMetadata { position, received_at, is_redacted, .. }) =
            Entry::from_response_with_metadata(entry_json).ok()?;
        let entry = Arc::new(entry);
        let redaction = is_redacted.then_some(RedactionLevel::Content);
        let positioned_entry = PositionedEntry { entry, position, received_at, redaction, blinding: None };
        let mut expected_json = Vec::with_capacity(entry_json.len());
        let entry = &positioned_entry.entry;
        entry.write_json(&mut expected_json);
        let header_digest =
            blinding.map(|blinding| blinding.compute_header_digest_with_json(entry, &expected_json));
        positioned_entry.append_metadata(&mut expected_json);
        let is_in_served_form = expected_json == entry_json || is_json_equal(&expected_json, entry_json);
        Some((Self { positioned_entry, is_in_served_form }, header_digest))
    }

    /// Frees every field but the ID and the account, unless the entry is a notice or is marked as redacted.
    pub fn discard_content(&mut self) {
        let PositionedEntry { entry, redaction, .. } = &mut self.positioned_entry;
        if redaction.is_none() && !entry.id.is_notice() {
            *entry = Arc::new(Entry::new(entry.id, &entry.account, ""));
        }
    }

    pub fn is_in_served_form(&self) -> bool {
        self.is_in_served_form
    }

    /// Returns the first difference between the entry, whose chain ends in `header_digest`, and `leaf` of `tree_id`.
    pub fn find_difference(&self, header_digest: &Digest, leaf: &Leaf, tree_id: &TreeId) -> Option<String> {
        if *header_digest != leaf.header_digest {
            Some("its content differs from what was signed".to_owned())
        } else if self.entry.account != tree_id.account || self.entry.id.time() != leaf.created_at {
            Some(format!("its account or ID differs from that of its leaf in {tree_id}"))
        } else if self.received_at != leaf.received_at {
            Some(format!("its received_at is {}, but {} was signed", self.received_at, leaf.received_at))
        } else if self.position != tree_id.to_position(leaf.offset) {
            Some(format!(
                "its position is {}, but {} was signed",
                self.position,
                tree_id.to_position(leaf.offset)
            ))
        } else if !self.is_in_served_form {
            Some("its created_at, or the form of another value, differs from what a stack serves".to_owned())
        } else {
            None
        }
    }
}

/// Returns whether the texts differ only in whitespace, escapes and the order of keys.
fn is_json_equal(left_json: &[u8], right_json: &[u8]) -> bool {
    let parse_value = |json_bytes| serde_json::from_slice::<Value>(json_bytes).ok();
    parse_value(left_json).is_some_and(|left_value| Some(left_value) == parse_value(right_json))
}
