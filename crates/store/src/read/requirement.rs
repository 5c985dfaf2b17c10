//! The progress that a connection must have for a read to use it (G13).

use std::sync::Arc;
use std::time::{Duration, Instant};

use annal_shared::Time;
use parking_lot::Mutex;

use super::FeedCursor;
use super::watermark::{CopyProgress, Watermark};

/// The baseline: the most advanced state of the stack that this process has observed, over all of its
/// connections.
#[derive(Clone, Copy, Debug, Default)]
pub struct WatermarkBaseline {
    /// The highest watermark that was observed.
    pub watermark: Watermark,
    /// The database's time when the process last polled a copy that it accepted.
    pub verified_at: Time,
    /// When a read last passed the readiness check.
    last_admitted_at: Option<Instant>,
}

impl WatermarkBaseline {
    /// Whether `copy_progress` has reached `watermark` (G13), and is neither an old copy on a newly started
    /// server nor a stale standby (G7).
    ///
    /// A copy that has reached the watermark of the copy that was serving at `verified_at` is no older than
    /// that copy. So a running querier continues to serve across a restart of its database while no creator
    /// runs (G11).
    pub fn accepts(&self, copy_progress: &CopyProgress) -> bool {
        let checked_at = copy_progress.watermark.confirmed_at.max(self.verified_at);
        copy_progress.watermark.covers(&self.watermark)
            && copy_progress.is_valid_since_start(checked_at)
            && !copy_progress.is_stale_standby
    }
}

/// The process-wide [`WatermarkBaseline`]. Every read that passes the readiness check raises its watermark.
#[derive(Clone, Debug, Default)]
pub struct SharedBaseline(Arc<Mutex<WatermarkBaseline>>);

impl SharedBaseline {
    pub fn get(&self) -> WatermarkBaseline {
        *self.0.lock()
    }

    /// Stores `watermark` if it is higher than the current one. `watermark` must come from a copy that was
    /// accepted.
    pub fn raise_watermark(&self, watermark: Watermark) {
        let mut baseline = self.0.lock();
        if watermark > baseline.watermark && watermark.covers(&baseline.watermark) {
            baseline.watermark = watermark;
        }
    }

    pub fn set_verified_at(&self, verified_at: Time) {
        self.0.lock().verified_at = verified_at;
    }

    pub fn has_admitted_read_within(&self, interval: Duration) -> bool {
        self.0.lock().last_admitted_at.is_some_and(|admitted_at| admitted_at.elapsed() < interval)
    }

    /// Returns a requirement for the current baseline. The requirement is fixed during retries, because a
    /// standby with a small constant lag would otherwise never meet it.
    pub fn create_requirement(&self) -> ReadRequirement {
        ReadRequirement {
            offsets: FeedCursor::default(),
            baseline: self.get(),
            shared_baseline: self.clone(),
        }
    }
}

/// The minimum progress that a read needs, which its first statement checks. The default has no baseline,
/// which suits a CLI command with one connection.
#[derive(Clone, Debug, Default)]
pub struct ReadRequirement {
    pub(super) offsets: FeedCursor,
    baseline: WatermarkBaseline,
    shared_baseline: SharedBaseline,
}

impl ReadRequirement {
    /// Adds the requirement that every record before `offsets` has been applied.
    #[must_use]
    pub fn with_offsets(mut self, offsets: &FeedCursor) -> Self {
        self.offsets.advance_to(offsets);
        self
    }

    /// Returns a requirement with the same offsets and the process's current baseline.
    #[must_use]
    pub fn with_current_baseline(&self) -> Self {
        self.shared_baseline.create_requirement().with_offsets(&self.offsets)
    }

    /// Returns whether the read may use `copy_progress`. If so, it raises the shared baseline to the copy's
    /// watermark.
    pub(super) fn admit_copy(&self, copy_progress: &CopyProgress) -> bool {
        let is_accepted = self.baseline.accepts(copy_progress);
        if is_accepted {
            self.shared_baseline.raise_watermark(copy_progress.watermark);
            self.shared_baseline.0.lock().last_admitted_at = Some(Instant::now());
        }
        is_accepted
    }
}
