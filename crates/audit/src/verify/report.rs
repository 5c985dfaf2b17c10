//! The result of verifying an export.

use annal_shared::Time;
use serde::Serialize;

use crate::UncoveredRange;

/// The conclusion about an export.
///
/// The enum is exhaustive, because each variant is an exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Every covered entry in the export's range is as it was signed, or has an erasure on record.
    Intact,
    /// There is at least one finding.
    Altered,
    /// There is no finding, but the export does not meet the auditor's requirements.
    Inconclusive,
}

/// The numbers of an export's records. A record with a finding, or in a tree that is not authentic, is in none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RecordCounts {
    /// Entries, including notices, of which every field is proved.
    pub verified: u64,
    /// Entries that a notice has redacted. Every remaining field is proved.
    pub redacted: u64,
    /// Entries from which a notice has removed a value. Some remaining fields are not proved.
    pub partly_verified: u64,
    /// Entries at positions that no tree covers. Nothing about them is proved.
    pub not_covered: u64,
    /// Those of `not_covered` whose ID a covered record repeats, so that the signed content is not the one served.
    pub not_covered_with_signed_copy: u64,
    /// Records below a floor.
    pub expired: u64,
    /// Later copies of entries, including purged ones.
    pub copies: u64,
    /// Entries of the access log that the export does not disclose.
    pub withheld: u64,
    pub out_of_range: u64,
}

/// How an export's trees have grown since the previous manifest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Growth {
    /// False after a rollback or a rewrite.
    pub is_consistent: bool,
    pub appended_records: u64,
    /// The previous trees that could not be compared, because a floor has since deleted all of their records.
    pub expired_trees: u64,
}

/// The summary of a verification.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Report {
    pub verdict: Verdict,
    pub account: String,
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// The exporting region's clock. `None` unless a trusted key has signed it.
    pub exported_at: Option<Time>,
    /// The names of the trusted keys that have signed the manifest.
    pub signers: Vec<String>,
    pub counts: RecordCounts,
    /// The time below which a floor on record removes entries.
    pub floor: Option<Time>,
    pub uncovered_ranges: Vec<UncoveredRange>,
    /// `None` without a previous manifest.
    pub growth: Option<Growth>,
    pub finding_count: u64,
    /// The reasons why the export cannot be found intact, other than findings.
    pub unmet_requirements: Vec<String>,
}
