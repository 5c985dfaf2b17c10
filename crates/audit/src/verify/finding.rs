//! A finding: one alteration that the verifier has detected.

use std::fmt;

use annal_shared::{EntryId, Position};
use serde::Serialize;

/// The kind of an alteration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum FindingKind {
    /// An entry differs from what was signed.
    Changed,
    /// An entry was not signed, or not at its location in the file.
    Added,
    /// A signed entry is absent, without an erasure on record.
    Removed,
    /// A line, a tree or a signature is invalid.
    Invalid,
    /// A tree is smaller than in the previous manifest.
    Rollback,
    /// A tree does not extend that of the previous manifest.
    Rewritten,
}

/// One alteration. It never contains an entry's content.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    #[serde(rename = "finding")]
    pub kind: FindingKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<EntryId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
    #[serde(rename = "line", skip_serializing_if = "Option::is_none")]
    pub line_number: Option<u64>,
    pub detail: String,
}

impl Finding {
    pub(super) fn new(kind: FindingKind, detail: impl Into<String>) -> Self {
        Self { kind, id: None, position: None, line_number: None, detail: detail.into() }
    }

    pub(super) fn with_record(self, id: Option<EntryId>, position: Position) -> Self {
        Self { id, position: Some(position), ..self }
    }

    pub(super) fn with_line(self, line_number: u64) -> Self {
        Self { line_number: Some(line_number), ..self }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.kind)?;
        if let Some(id) = self.id {
            write!(formatter, " {id}")?;
        }
        if let Some(position) = &self.position {
            write!(formatter, " at {position}")?;
        }
        if let Some(line_number) = self.line_number {
            write!(formatter, " (line {line_number})")?;
        }
        write!(formatter, ": {}", self.detail)
    }
}

/// Counts findings and passes them to the caller, so that their number does not affect memory.
pub(super) struct FindingSink<'a> {
    on_finding: &'a mut dyn FnMut(&Finding),
    pub finding_count: u64,
}

impl<'a> FindingSink<'a> {
    pub fn new(on_finding: &'a mut dyn FnMut(&Finding)) -> Self {
        Self { on_finding, finding_count: 0 }
    }

    pub fn report_finding(&mut self, finding: Finding) {
        self.finding_count += 1;
        (self.on_finding)(&finding);
    }
}
