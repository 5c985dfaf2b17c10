//! Compares the lists that a stack serves with the expected state, and with another stack's lists.
//!
//! In this module and its children, `request_label` names the querier and the request in a finding.

pub mod feed;
pub mod history;
pub mod merges;
pub mod progress;
pub mod reads;

use std::collections::{BTreeMap, HashSet};
use std::fmt::Debug;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::expected::{ExpectedAccount, ExpectedRecord, ExpectedReject};
use super::publish_log::{Erasure, Floor, RecordHash};
use crate::findings::{Finding, Findings};
use crate::served::{EntrySummary, JsonDigest, ListedReject};

/// The category of a finding, and the text that follows the item's name in it.
type Violation = (Finding, &'static str);

/// Identifies which of an account's lists is checked: all entries, or `CHECKED_TIMELINE`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ListKind {
    AllEntries,
    CheckedTimeline,
}

impl ListKind {
    fn includes_record(self, record: &ExpectedRecord) -> bool {
        self == Self::AllEntries || record.is_on_checked_timeline
    }
}

/// Adds a finding for each entry or notice that `served_entries` omits, repeats or has with incorrect fields.
pub fn check_list(
    request_label: &str,
    list_kind: ListKind,
    served_entries: &[EntrySummary],
    expected_account: &ExpectedAccount,
    findings: &mut Findings,
) {
    let mut seen_ids = HashSet::with_capacity(served_entries.len());
    for entry in served_entries {
        let violation = if !seen_ids.insert(entry.id) {
            Some((Finding::ServedTwice, "is listed more than once"))
        } else if entry.is_notice {
            None
        } else {
            find_entry_violation(list_kind, entry, expected_account)
        };
        if let Some((finding, description)) = violation {
            findings.add_finding(
                finding,
                format_args!("{request_label}: {} at {} {description}", entry.id, entry.position),
            );
        }
    }
    for (id, record) in &expected_account.entries {
        if list_kind.includes_record(record) && !seen_ids.contains(id) {
            findings.add_finding(
                Finding::Lost,
                format_args!("{request_label}: {id} at {}", record.format_position()),
            );
        }
    }
    if list_kind == ListKind::CheckedTimeline {
        return;
    }
    for (notice_id, erasure) in &expected_account.erasures {
        // The notice of a floor on all accounts is in each account's feed, but not in its list.
        let is_listed = !matches!(erasure, Erasure::Floor(Floor { account: None, .. }));
        if is_listed && !seen_ids.contains(notice_id) {
            findings.add_finding(
                Finding::Lost,
                format_args!("{request_label}: the notice {notice_id} of {erasure:?}"),
            );
        }
    }
}

fn find_entry_violation(
    list_kind: ListKind,
    entry: &EntrySummary,
    expected_account: &ExpectedAccount,
) -> Option<Violation> {
    if entry.id.timestamp_ms() < expected_account.floor_ms {
        return Some((Finding::ErasureNotApplied, "is below the account's floor"));
    }
    let Some(record) = expected_account.entries.get(&entry.id) else {
        return Some((Finding::Difference, "was never committed as an entry"));
    };
    if record.format_position() != entry.position {
        Some((Finding::Difference, "is not the first record with its ID"))
    } else if record.final_digest != entry.content_digest || record.is_redacted() != entry.is_redacted {
        Some(classify_content_mismatch(record))
    } else if !list_kind.includes_record(record) {
        Some((Finding::Difference, "does not belong to this timeline"))
    } else {
        None
    }
}

/// Adds a finding for each reject that `listed_rejects` omits, repeats or has with incorrect fields.
pub fn check_rejects(
    request_label: &str,
    listed_rejects: &[ListedReject],
    expected_rejects: &BTreeMap<String, ExpectedReject>,
    findings: &mut Findings,
) {
    let mut seen_positions = HashSet::new();
    for reject in listed_rejects {
        let violation = if seen_positions.insert(&reject.position) {
            find_reject_violation(reject, expected_rejects.get(&reject.position))
        } else {
            Some((Finding::ServedTwice, "is listed more than once"))
        };
        if let Some((finding, description)) = violation {
            findings.add_finding(
                finding,
                format_args!("{request_label}: {} ({}) {description}", reject.position, reject.reason),
            );
        }
    }
    for position in expected_rejects.keys().filter(|position| !seen_positions.contains(position)) {
        findings.add_finding(Finding::Lost, format_args!("{request_label}: {position}"));
    }
}

fn find_reject_violation(
    reject: &ListedReject,
    expected_reject: Option<&ExpectedReject>,
) -> Option<Violation> {
    let Some(expected_reject) = expected_reject else {
        return Some((Finding::Difference, "is not an expected reject"));
    };
    if matches!(expected_reject, ExpectedReject::Conflict(_)) != (reject.reason == "id_conflict") {
        return Some((Finding::Difference, "has the wrong reason"));
    }
    let record_bytes = reject
        .bytes_base64
        .as_ref()
        .and_then(|base64_text| STANDARD.decode(base64_text).ok())
        .unwrap_or_default();
    match expected_reject {
        ExpectedReject::Poison(hash) if *hash != RecordHash::from_value(Some(&record_bytes)) => {
            Some((Finding::Difference, "does not have the record's bytes"))
        }
        ExpectedReject::Conflict(record)
            if JsonDigest::from_json(&record_bytes).ok() != Some(record.final_digest) =>
        {
            Some(classify_content_mismatch(record))
        }
        _ => None,
    }
}

fn classify_content_mismatch(record: &ExpectedRecord) -> Violation {
    if record.is_redacted() {
        (Finding::ErasureNotApplied, "differs from its redacted form")
    } else {
        (Finding::Difference, "differs from the published record")
    }
}

/// Adds a finding if two stacks' lists differ. This comparison covers what the publish log cannot predict:
/// append times, notices of retried requests, and order.
pub fn compare_lists<T: Debug + PartialEq>(
    request_label: &str,
    left_items: &[T],
    right_items: &[T],
    findings: &mut Findings,
) {
    // Only the first difference is counted, because one missing item shifts all later indexes.
    if let Some(index) = (0..left_items.len().max(right_items.len()))
        .find(|&index| left_items.get(index) != right_items.get(index))
    {
        let left_item = left_items.get(index);
        let right_item = right_items.get(index);
        // The precision truncates each string, because a reject may contain hundreds of kilobytes.
        let detail =
            format!("{request_label} differ at index {index}: {left_item:.100?} and {right_item:.100?}");
        findings.add_finding(Finding::Difference, detail);
    }
}

#[cfg(test)]
mod fixture;
#[cfg(test)]
mod tests;
