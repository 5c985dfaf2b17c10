//! The progress reports and totals of writing or restoring a snapshot.

use annal_creator::upgrade::SkippedErasures;
use annal_shared::Time;

/// A progress report from writing or restoring a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SnapshotProgress {
    /// `max_record_count` is an upper bound: it counts offsets, including transaction markers and records below a
    /// floor.
    Records { completed_count: u64, max_record_count: u64 },
    /// The restore is rebuilding PostgreSQL indexes.
    Indexes { completed_count: u64, index_count: u64 },
}

/// A snapshot's creation time and record counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SnapshotSummary {
    pub created_at: Time,
    /// Includes the notices of erasures.
    pub entry_count: u64,
    /// Rejects and later copies.
    pub rejected_record_count: u64,
    pub erasure_count: u64,
    /// Set only by the restore of a snapshot of version 1.
    pub skipped_erasures: SkippedErasures,
}

impl SnapshotSummary {
    pub(super) fn count_records(&self) -> u64 {
        self.entry_count + self.rejected_record_count
    }
}
