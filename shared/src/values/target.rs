//! What a value redaction does to the records of one account and ID.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::edit::{FieldChange, FieldEdit, collect_spans};
use super::field_path::{FieldPath, visit_fields};
use super::masking::{MASK_BYTE, mask_json, mask_text};
use crate::limits::MAX_REDACTION_IDS;
use crate::proof::Blinding;
use crate::{Entry, EntryId, InvalidValue, Position, RedactionLevel, RejectedRecord};

/// The maximum size of one erasure's targets as JSON. With its reason, the record remains within `MAX_ENTRY_BYTES`.
pub const MAX_TARGETS_BYTES: usize = 200 * 1024;
/// A scan's limits for one target and for one record, which keep every target within `MAX_TARGETS_BYTES`.
pub const MAX_TARGET_RECORDS: usize = 64;
pub const MAX_TARGET_EDITS: usize = 4096;
pub(super) const MAX_RECORD_EDITS: usize = 2048;
/// Replaces the whole `detail` of a reject. Its wording differs between builds, so offsets in it would be unreliable.
pub(super) const REDACTED_DETAIL: &str = "the description of the error contained a redacted value";

/// The records of one ID that remain after a value redaction, and their edits.
///
/// Any other record with that ID keeps only its account, ID and type, and counts as a duplicate. A copy that is
/// published again therefore cannot make the value readable (G5), although no stack knows where it has the value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(
    description = "The records of one ID that remain after a value redaction, and their edits. Any other record \
    with that ID keeps only its account, ID and type."
)]
pub struct ValueTarget {
    /// Null for a reject that has no ID. `records` then has exactly one item.
    #[schema(value_type = Option<String>)]
    pub id: Option<EntryId>,
    pub records: Vec<RecordEdits>,
}

/// The edits of one entry, later copy or reject.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RecordEdits {
    #[schema(value_type = String, example = "annal.entries:0:17")]
    pub position: Position,
    /// Each masks a range of a field's bytes, or replaces a reference's ID. Empty if the record is unchanged.
    #[schema(value_type = Vec<String>, example = json!(["summary:3-18", "actor.id=redacted-5d41402abc4b2a76"]))]
    pub edits: Vec<FieldEdit>,
}

/// The fields that a record's [`Blinding`] no longer proves after a value redaction. Each variant includes the previous.
///
/// The enum is exhaustive, because its variants correspond to the links of the digest chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ProofLoss {
    /// The fields that [`RedactionLevel::Content`] removes.
    Content,
    /// The fields that [`RedactionLevel::All`] removes.
    References,
    /// Every field.
    Header,
}

impl ValueTarget {
    /// Validates the targets of one erasure.
    pub(crate) fn check_targets(targets: &[Self]) -> Result<(), InvalidValue> {
        let violated_rule = if !(1..=MAX_REDACTION_IDS).contains(&targets.len()) {
            "must contain 1 to 1,000 targets"
        } else if targets.iter().any(|target| target.id.is_some_and(EntryId::is_notice)) {
            "must not name the notice of an erasure"
        } else if targets.iter().any(|target| !(1..=MAX_TARGET_RECORDS).contains(&target.records.len())) {
            "must have 1 to 64 records each"
        } else if targets.iter().any(|target| target.id.is_none() && target.records.len() > 1) {
            "must have an `id` if they have several records"
        } else if targets.iter().map(|target| target.to_json_bytes().len()).sum::<usize>() > MAX_TARGETS_BYTES
        {
            "must be at most 200 KiB in total"
        } else {
            return Ok(());
        };
        Err(InvalidValue(violated_rule))
    }

    pub fn to_json_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a target has no map")
    }

    pub fn from_json_bytes(json_bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(json_bytes).ok()
    }

    /// Returns the level of the record whose position satisfies `is_position`, or `None` if the record is unchanged.
    pub fn get_redaction(&self, is_position: impl Fn(&Position) -> bool) -> Option<RedactionLevel> {
        match self.find_edits(is_position) {
            Some([]) => None,
            Some(_) => Some(RedactionLevel::Values),
            None => Some(RedactionLevel::All),
        }
    }

    /// Returns the edits of the record whose position satisfies `is_position`, or `None` if the target omits it.
    pub fn find_edits(&self, is_position: impl Fn(&Position) -> bool) -> Option<&[FieldEdit]> {
        self.records.iter().find(|record| is_position(&record.position)).map(|record| &record.edits[..])
    }

    /// Returns the loss for the record whose position satisfies `is_position`, or `None` if the record is unchanged. It
    /// depends on the edits alone, so it is the same before and after any other redaction.
    pub fn get_proof_loss(&self, is_position: impl Fn(&Position) -> bool) -> Option<ProofLoss> {
        let get_max_loss = |edits: &[FieldEdit]| edits.iter().map(|edit| edit.path.get_proof_loss()).max();
        match self.find_edits(is_position) {
            Some(edits) => get_max_loss(edits),
            None => self
                .records
                .iter()
                .filter_map(|record| get_max_loss(&record.edits))
                .chain([ProofLoss::References])
                .max(),
        }
    }

    /// Changes `entry` and its `blinding`, whose record's position satisfies `is_position`. Returns the level of the
    /// redaction, or `None` if the record is unchanged.
    pub fn apply_to_entry(
        &self,
        is_position: impl Fn(&Position) -> bool,
        entry: &mut Entry,
        blinding: &mut Option<Blinding>,
    ) -> Option<RedactionLevel> {
        let proof_loss = self.get_proof_loss(&is_position)?;
        *blinding = blinding.map(|blinding| match proof_loss {
            ProofLoss::Content => blinding.apply_redaction(entry, RedactionLevel::Content),
            ProofLoss::References => blinding.apply_redaction(entry, RedactionLevel::All),
            ProofLoss::Header => blinding.apply_deletion(entry),
        });
        if let Some(edits) = self.find_edits(is_position) {
            apply_edits(edits, entry);
            return Some(RedactionLevel::Values);
        }
        entry.apply_redaction(RedactionLevel::All);
        if proof_loss == ProofLoss::Header {
            apply_edits(&[FieldEdit::from_span(FieldPath::ENTRY_TYPE, 0..usize::MAX)], entry);
        }
        Some(RedactionLevel::All)
    }

    /// Changes `reject`, which must not be a later copy.
    pub(crate) fn apply_to_reject(&self, reject: &mut RejectedRecord) {
        let Some(edits) = self.find_edits(|position| *position == reject.position) else {
            reject.bytes = None;
            reject.detail = None;
            return;
        };
        if let Some(reject_bytes) = &mut reject.bytes {
            for span in collect_spans(edits, FieldPath::REJECT_BYTES) {
                let end_offset = span.end.min(reject_bytes.len());
                reject_bytes[span.start.min(end_offset)..end_offset].fill(MASK_BYTE);
            }
        }
        if reject.detail.is_some() && edits.iter().any(|edit| edit.path == FieldPath::REJECT_DETAIL) {
            reject.detail = Some(REDACTED_DETAIL.to_owned());
        }
    }
}

/// Applies `edits` to `entry`, and ignores those whose field is absent, as it is after another redaction.
fn apply_edits(edits: &[FieldEdit], entry: &mut Entry) {
    visit_fields(entry, |path, field_text| {
        for edit in edits.iter().filter(|edit| edit.path == path) {
            if let FieldChange::Replace(pseudonym) = edit.change {
                pseudonym.replace_id(field_text);
            }
        }
        let spans = collect_spans(edits, path);
        if !spans.is_empty() {
            if path.is_json() { mask_json(field_text, &spans) } else { mask_text(field_text, &spans) }
        }
    });
}
