//! Writes each partition's watermarks, lag and halt.

use annal_shared::wire::{Halt, HaltCause};
use annal_store::Sql;
use annal_store::read::PartitionState;
use annal_store::rows::compute_topic_key;

use super::PartitionMonitor;
use super::inspect::TopicSnapshot;
use crate::error::CreatorError;
use crate::{halts, telemetry};

/// The maximum number of unapplied watermark samples that are stored for one partition.
const MAX_PENDING_SAMPLES: usize = 64;

impl PartitionMonitor<'_> {
    /// Updates one partition's row from `snapshot`, and returns whether a worker may read the partition.
    pub(super) async fn update_partition(
        &mut self,
        state: &PartitionState,
        snapshot: &TopicSnapshot,
    ) -> Result<bool, CreatorError> {
        let watermark_sample = snapshot.samples.get(&state.partition);
        let watermarks = watermark_sample.map(|watermark_sample| watermark_sample.watermarks);
        let progress_before = watermark_sample.and_then(|watermark_sample| {
            watermark_sample.state_at_request.progress.get(&state.partition).copied()
        });
        let progress_before = progress_before.unwrap_or_default();
        let progress_after = snapshot.progress.get(&state.partition).copied().unwrap_or_default();
        let halt = match (&state.halt, &snapshot.halt, watermarks) {
            // Only a worker can detect divergence, and the record that proves it expires, so this halt is
            // permanent.
            (Some(halt), ..) if halt.cause == HaltCause::Diverged => Some(halt.clone()),
            (Some(halt), Some(_), _) if halt.cause == HaltCause::Truncated => Some(halt.clone()),
            (_, Some(halt), _) => Some(halt.clone()),
            (halt, None, Some(watermarks)) => {
                halts::check_offsets(watermarks, progress_before, progress_after, halt.as_ref())
            }
            (halt, None, None) => halt.clone(),
        };
        // A full disk does not stop the partition's worker, whose next successful write ends that halt.
        let log_halt = halt.filter(|halt| halt.cause != HaltCause::DiskFull);
        let is_readable = log_halt.is_none();
        let halt = log_halt.or_else(|| {
            self.task.full_disk_failures.get_halt(&state.topic, state.partition, progress_after.next_offset)
        });
        let get_cause = |halt: &Option<Halt>| halt.as_ref().map(|halt| halt.cause.as_str());
        let is_first_poll = !self.pending_samples.contains_key(&(state.topic.clone(), state.partition));
        if get_cause(&halt) != get_cause(&state.halt) || (halt.is_some() && is_first_poll) {
            telemetry::log_halt_change(&state.topic, state.partition, halt.as_ref());
        }

        let samples = self.pending_samples.entry((state.topic.clone(), state.partition)).or_default();
        if !is_readable {
            samples.clear();
        } else if let Some(watermark_sample) = watermark_sample {
            // During a long backlog, retain the oldest samples, so that the reported lag decreases as early
            // as possible.
            samples.truncate(MAX_PENDING_SAMPLES - 1);
            samples.push_back(watermark_sample.clone());
        }
        let applied_count = samples
            .iter()
            .take_while(|watermark_sample| watermark_sample.watermarks.high <= progress_after.next_offset)
            .count();
        let newest_applied_sample = samples.drain(..applied_count).next_back();

        // `fresh_at` and `fresh_epoch` store the time and epoch of the newest applied sample. The condition
        // on `halt_cause` preserves a halt that a worker has stored since `state` was read.
        let sql = "UPDATE partitions SET owner = $3, halt_cause = $4, halt_detail = $5, \
                low_offset = coalesce($6, low_offset), high_offset = coalesce($7, high_offset), \
                fresh_at = coalesce($8, fresh_at), fresh_epoch = coalesce($9, fresh_epoch) \
            WHERE log_topic = $1 AND log_partition = $2 AND halt_cause IS NOT DISTINCT FROM $10";
        let sql = Sql::new(sql)
            .bind(compute_topic_key(&state.topic))
            .bind(state.partition)
            .bind(&*self.task.sessions.creator_name)
            .bind(get_cause(&halt))
            .bind(halt.as_ref().map(|halt| &*halt.detail))
            .bind(watermarks.map(|watermarks| watermarks.low))
            .bind(watermarks.map(|watermarks| watermarks.high))
            .bind(
                newest_applied_sample
                    .as_ref()
                    .map(|watermark_sample| watermark_sample.state_at_request.sampled_at),
            )
            .bind(
                newest_applied_sample
                    .as_ref()
                    .map(|watermark_sample| &*watermark_sample.state_at_request.epoch),
            )
            .bind(get_cause(&state.halt));
        Ok(self.connection.execute(sql).await? == 1 && is_readable)
    }
}
