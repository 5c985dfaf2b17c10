//! Tiering: moves older segments to the object store, rewrites their objects after erasures, and deletes garbage.
//!
//! A segment that has moved starts a lineage. It is never merged, only rewritten one to one, and each rewrite is
//! uploaded as a later version. Every version has all entries of its predecessor that no erasure covers, so a restored
//! backup whose object is gone can adopt a later version. No stack owns an object: each lists those that it uses in a
//! manifest, which protects them from the others.
//!
//! Each step holds the lock of [`MergeQueue::Objects`], so no upload of this database overlaps a garbage collection.

mod args;
mod catalogue;
mod embedded;
mod garbage;
mod manifest;
mod reconcile;
mod selection;
mod task;
mod upload;

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use annal_shared::Time;
use annal_store::objects::{ObjectError, ObjectName};
use annal_store::segment::SegmentKey;
use annal_store::{Connection, Result, StoreError};
pub use args::TieringSettings;
pub use embedded::start_embedded_tiering;
pub(crate) use task::TieringTask;

use self::reconcile::Reconciler;
use self::selection::{DueSegments, MoveUrgency};
use self::upload::{finish_uploads, prepare_upload, upload_empty_versions, upload_segment};
use crate::compaction::{Compactor, MergeQueue, MergeSlot, require_epoch};

/// How often [`synchronize_object_store`] checks whether a deferred deletion is possible.
const DELETION_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Moves every entry that is due to the object store, applies the erasures to the objects, replaces missing objects
/// with later versions, and deletes garbage. It fails if an object is still missing. It may run beside a creator.
pub async fn synchronize_object_store(connection: &mut Connection, settings: TieringSettings) -> Result<()> {
    let mut tiering = Tiering::new(settings, MoveUrgency::Complete { started_at: SystemTime::now().into() });
    loop {
        while tiering.run_step(connection).await? {}
        require_epoch(connection).await?;
        if connection.get_object_store().is_err() || !tiering.reconciler.is_requested {
            break;
        }
        tiering.reconciler.force_next_run();
        tiering.run_step(connection).await?;
        if tiering.reconciler.has_deferred_deletions {
            tokio::time::sleep(DELETION_POLL_INTERVAL).await;
        }
    }
    match (tiering.reconciler.missing_object_path, tiering.failures.into_values().next()) {
        (Some(path), _) => Err(ObjectError::Missing { path }.into()),
        (None, Some(error)) => Err(error),
        (None, None) => Ok(()),
    }
}

/// The state of tiering on one connection. Drop both after an error other than [`StoreError::Object`].
struct Tiering {
    settings: TieringSettings,
    urgency: MoveUrgency,
    compactor: Compactor,
    reconciler: Reconciler,
    /// The segments whose object is missing, each with the version that replaces it.
    pending_adoptions: Vec<(SegmentKey, ObjectName)>,
    /// The rest of the current round of segments that need a rewrite or the upload of a later version.
    outdated_keys: Vec<SegmentKey>,
    /// The segments that cannot be read. They are skipped, so that they do not block the others.
    failures: BTreeMap<SegmentKey, StoreError>,
}

impl Tiering {
    fn new(settings: TieringSettings, urgency: MoveUrgency) -> Self {
        Self {
            settings,
            urgency,
            compactor: Compactor::new(MergeQueue::Objects),
            reconciler: Reconciler::new(settings.grace_period, urgency),
            pending_adoptions: Vec::new(),
            outdated_keys: Vec::new(),
            failures: BTreeMap::new(),
        }
    }

    /// Runs one job of each kind, and returns whether there was any.
    async fn run_step(&mut self, connection: &mut Connection) -> Result<bool> {
        let slot = MergeSlot::for_leader(MergeQueue::Objects);
        slot.acquire_lock(connection).await?;
        let result = match self.run_locked_step(connection).await {
            // A merge replaced a segment during its upload, or a restore ended the epoch.
            Err(StoreError::SegmentReplaced { .. }) => Ok(true),
            result => result,
        };
        if let Ok(_) | Err(StoreError::Object(_)) = result {
            slot.release_lock(connection).await?;
        }
        result
    }

    async fn run_locked_step(&mut self, connection: &mut Connection) -> Result<bool> {
        // During a restore, the tables are incomplete.
        let Some(epoch) = crate::progress::load_epoch(connection).await? else { return Ok(false) };
        MergeSlot::for_leader(MergeQueue::Objects).delete_unused_segments(connection).await?;
        let has_object_store = connection.get_object_store().is_ok();
        if has_object_store && self.reconciler.is_due(&epoch) {
            self.reconciler.reconcile_objects(connection, &epoch, &mut self.pending_adoptions).await?;
            if self.urgency == MoveUrgency::Routine {
                self.failures.clear();
            }
        }
        let mut had_job = upload_empty_versions(connection).await?;
        self.reconciler.is_requested |= had_job;
        had_job |= self.update_next_lineage(connection, &epoch).await?;
        if has_object_store {
            had_job |= self.move_due_segments(connection, &epoch).await?;
        }
        Ok(had_job)
    }

    /// Adopts or rewrites one segment that has a lineage, and uploads the result. Returns whether there was one.
    async fn update_next_lineage(&mut self, connection: &mut Connection, epoch: &str) -> Result<bool> {
        if self.outdated_keys.is_empty() {
            self.outdated_keys = selection::list_outdated_segments(connection).await?;
            self.outdated_keys.retain(|key| !self.failures.contains_key(key));
        }
        let (segment_key, successor) = match self.pending_adoptions.pop() {
            Some((segment_key, successor)) => (segment_key, Some(successor)),
            None if let Some(segment_key) = self.outdated_keys.pop() => (segment_key, None),
            None => return Ok(false),
        };
        let update_future = async {
            match self.compactor.rewrite_lineage(connection, epoch, segment_key, successor).await? {
                Some(output_key) => upload_segment(connection, epoch, output_key).await,
                None => Ok(()),
            }
        };
        let result = update_future.await;
        // A failed adoption would fail again after the next reconciliation.
        self.reconciler.is_requested |= result.is_ok() || successor.is_none();
        self.record_result(segment_key, result)?;
        Ok(true)
    }

    /// Uploads the next segments that are due, and returns whether there were any.
    async fn move_due_segments(&mut self, connection: &mut Connection, epoch: &str) -> Result<bool> {
        let is_readable = |segment_key: &SegmentKey| !self.failures.contains_key(segment_key);
        let due_segments =
            selection::select_due_segments(connection, self.settings.min_age, self.urgency, is_readable)
                .await?;
        let Some(due_segments) = due_segments else { return Ok(false) };
        self.reconciler.is_requested = true;
        let (segment_keys, split_id) = match due_segments {
            DueSegments::Full(segment_keys) => {
                let mut uploads = Vec::new();
                for segment_key in segment_keys {
                    let result = prepare_upload(connection, segment_key).await;
                    self.record_result(segment_key, result.map(|upload| uploads.extend(upload)))?;
                }
                return finish_uploads(connection, epoch, uploads).await.map(|()| true);
            }
            DueSegments::Small(segment_keys) => (segment_keys, None),
            DueSegments::Split { segment_key, split_id } => (vec![segment_key], Some(split_id)),
        };
        let move_future = async {
            let upload_keys = if segment_keys.len() == 1 && split_id.is_none() {
                segment_keys.clone()
            } else {
                self.compactor.merge_for_upload(connection, epoch, &segment_keys, split_id).await?
            };
            // A later step merges the small outputs of several splits.
            if split_id.is_none() {
                for upload_key in upload_keys {
                    upload_segment(connection, epoch, upload_key).await?;
                }
            }
            Ok(())
        };
        let result = move_future.await;
        self.record_result(segment_keys[0], result)?;
        Ok(true)
    }

    /// Records an error that affects only `segment_key` in `failures`, and returns any other error.
    fn record_result(&mut self, segment_key: SegmentKey, result: Result<()>) -> Result<()> {
        match result {
            Ok(()) => drop(self.failures.remove(&segment_key)),
            Err(
                error @ (StoreError::Corrupt(_)
                | StoreError::Object(ObjectError::Missing { .. } | ObjectError::Damaged { .. })),
            ) => {
                tracing::warn!(segment_key, %error, "cannot rewrite or upload a segment");
                self.failures.insert(segment_key, error);
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

/// Returns the time `duration` before `time`.
fn subtract_duration(time: Time, duration: Duration) -> Time {
    Time::from_millis(time.millis().saturating_sub(duration.as_millis().try_into().unwrap_or(i64::MAX)))
}
