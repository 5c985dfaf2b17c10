//! The findings of a check, and their delivery to an observer.

use std::fmt;

use annal_shared::{EntryId, Position};

/// The number of records between two calls of `CheckObserver::on_progress`.
const PROGRESS_INTERVAL_RECORDS: u64 = 4096;

/// How a stack differs from the reference, which is the log or the first stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DifferenceKind {
    /// Both sides have a record at the position, but the records differ.
    Changed,
    /// The record is only in the reference.
    Missing,
    /// The record is not in the reference.
    Added,
    /// A segment is damaged, or a stack's derived data contradicts its own records.
    Inconsistent,
    /// A stack's records do not match its Merkle tree, or two stacks' trees differ.
    TreeMismatch,
}

/// One finding of a check. It identifies a record, but never includes its content.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Difference {
    pub kind: DifferenceKind,
    pub position: Option<Position>,
    pub account: Option<String>,
    pub id: Option<EntryId>,
    pub detail: String,
}

impl fmt::Display for Difference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let identifiers = [
            self.id.map(|id| format!("entry {id}")),
            self.account.as_ref().map(|account| format!("account {account}")),
            self.position.as_ref().map(|position| format!("at {position}")),
        ];
        let identifiers: Vec<_> = identifiers.into_iter().flatten().collect();
        if !identifiers.is_empty() {
            write!(formatter, "{}: ", identifiers.join(", "))?;
        }
        formatter.write_str(&self.detail)
    }
}

/// Receives a check's progress and differences as they occur.
pub trait CheckObserver {
    /// `max_count` is an upper bound: it counts offsets, including transaction markers and records below a floor.
    fn on_progress(&mut self, completed_count: u64, max_count: u64);
    fn on_difference(&mut self, difference: &Difference);
}

/// The totals of a completed check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CheckCounts {
    pub checked_count: u64,
    /// Records at positions that only one side covers.
    pub unchecked_count: u64,
    pub difference_count: u64,
    /// The records that `verify` has checked against their trees.
    pub leaf_count: u64,
    /// Offsets that `compare` was required to cover, and that one stack had not applied.
    pub missing_offset_count: u64,
}

/// Counts differences and progress, and passes them to the observer.
pub(super) struct DifferenceReporter<'a> {
    observer: &'a mut dyn CheckObserver,
    pub counts: CheckCounts,
    max_record_count: u64,
    /// How often the check processes each record: once in each stack's scan, and once in the comparison.
    pass_count: u64,
    /// The number of records that all passes together have processed.
    processed_count: u64,
}

impl<'a> DifferenceReporter<'a> {
    pub fn new(observer: &'a mut dyn CheckObserver, stack_count: u64, max_record_count: u64) -> Self {
        let counts = CheckCounts::default();
        Self { observer, counts, max_record_count, pass_count: stack_count + 1, processed_count: 0 }
    }

    /// Counts one record of one pass.
    pub fn advance_progress(&mut self) {
        self.processed_count += 1;
        if self.processed_count.is_multiple_of(PROGRESS_INTERVAL_RECORDS) {
            let completed_count = self.processed_count / self.pass_count;
            self.observer.on_progress(completed_count, self.max_record_count.max(completed_count));
        }
    }

    pub fn report_difference(&mut self, difference: Difference) {
        self.counts.difference_count += 1;
        self.observer.on_difference(&difference);
    }
}
