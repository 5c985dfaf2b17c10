//! The progress bar and summary of `snapshot` and `restore`.

use annal_ops::snapshot::{SnapshotProgress, SnapshotSummary};

use crate::output::{ProgressMeter, format_count};

/// Shows the record count or the index count of `progress` on `meter`.
pub fn report_progress(meter: &mut ProgressMeter, progress: SnapshotProgress) {
    match progress {
        SnapshotProgress::Records { completed_count, max_record_count } => {
            meter.set_progress(completed_count, max_record_count, "records")
        }
        SnapshotProgress::Indexes { completed_count, index_count } => {
            meter.set_progress(completed_count, index_count, "indexes")
        }
        _ => {}
    }
}

/// Formats the counts of `summary`, as in `2 entries, 1 reject or later copy and 0 erasures`.
pub fn format_record_counts(summary: SnapshotSummary) -> String {
    format!(
        "{}, {} and {}",
        format_count(summary.entry_count as usize, "entry", "entries"),
        format_count(
            summary.rejected_record_count as usize,
            "reject or later copy",
            "rejects or later copies"
        ),
        format_count(summary.erasure_count as usize, "erasure", "erasures")
    )
}
