//! Decides whether a partition must halt to avoid skipping or misreading records, and builds the operator's
//! message (G6).

use std::collections::HashMap;
use std::sync::Arc;

use annal_kafka::{KafkaError, TopicMetadata, Watermarks, are_topic_ids_different};
use annal_shared::wire::{Halt, HaltCause};
use parking_lot::Mutex;

use crate::progress::PartitionProgress;
use crate::topics::FollowedTopic;

/// The hint in the message of each halt from which the topic cannot resume.
const SWITCH_LOG_HINT: &str = "positions are never reused, so create a new topic with `annal setup --topic NEW` \
    and switch to it with `annal switch-log --topic NEW`";

/// Returns a halt unless the cluster's topic is the one that the stack follows. `metadata` is `None` if the
/// cluster has no topic of that name.
pub(crate) fn check_topic_identity(
    topic: &FollowedTopic,
    cluster_id: &str,
    metadata: Option<&TopicMetadata>,
) -> Option<Halt> {
    let FollowedTopic { name, cluster_id: expected_cluster_id, topic_id, .. } = topic;
    let (cause, detail) = match metadata {
        _ if cluster_id != expected_cluster_id => (
            HaltCause::WrongCluster,
            format!(
                "this stack was built from cluster {expected_cluster_id}, and its creator reached cluster {cluster_id}; correct \
                 ANNAL_KAFKA_BROKERS. If the old cluster is lost: {SWITCH_LOG_HINT}"
            ),
        ),
        None => (
            HaltCause::Deleted,
            format!("topic {name} was deleted, with any records not yet applied; {SWITCH_LOG_HINT}"),
        ),
        Some(metadata) if are_topic_ids_different(&metadata.id, topic_id) => (
            HaltCause::Recreated,
            format!(
                "topic {name} was deleted and re-created (its ID was {topic_id}, and is {}); {SWITCH_LOG_HINT}",
                metadata.id
            ),
        ),
        Some(_) => return None,
    };
    Some(Halt { cause, detail })
}

/// Builds the halt for a database that was restored from before the switch to `newer_topic`.
pub(crate) fn build_superseded_halt(newer_topic: &str) -> Halt {
    let detail = format!(
        "this database is from before the switch to topic {newer_topic}, and lacks that topic's entries and \
         erasures; repeat the switch with `annal switch-log --topic {newer_topic}`"
    );
    Halt { cause: HaltCause::Superseded, detail }
}

/// Builds the halt for a topic with an invalid setting, which `error` describes.
pub(crate) fn build_misconfigured_halt(error: &KafkaError) -> Halt {
    Halt { cause: HaltCause::Misconfigured, detail: error.to_string() }
}

/// Builds the halt for a log whose record at `offset` differs from the one that the stack applied.
pub(crate) fn build_diverged_halt(offset: i64) -> Halt {
    let detail = format!(
        "the record at offset {offset} is not the one that this stack applied: the log was truncated and has grown again; {SWITCH_LOG_HINT}"
    );
    Halt { cause: HaltCause::Diverged, detail }
}

/// Returns a halt if the log was truncated below the progress, or if unapplied records have expired.
/// `current_halt` is the partition's stored halt.
///
/// `progress_before` and `progress_after` are the progress before and after `watermarks` was sampled, so that
/// a concurrent commit is never mistaken for truncation or expiry.
pub(crate) fn check_offsets(
    watermarks: Watermarks,
    progress_before: PartitionProgress,
    progress_after: PartitionProgress,
    current_halt: Option<&Halt>,
) -> Option<Halt> {
    let Watermarks { low: low_offset, high: high_offset } = watermarks;
    let applied_offset = progress_before.next_offset.min(progress_after.next_offset);
    // A truncated log that has grown again may resume only if its last applied record can still be compared.
    let is_last_record_retained =
        progress_after.last_record.is_some_and(|last_record| last_record.offset >= low_offset);
    if high_offset < applied_offset {
        let detail = format!(
            "the log ends at offset {high_offset}, and this stack has applied up to {applied_offset}: offsets {high_offset} to {} were truncated; {SWITCH_LOG_HINT}",
            applied_offset - 1
        );
        Some(Halt { cause: HaltCause::Truncated, detail })
    } else if current_halt.is_some_and(|halt| halt.cause == HaltCause::Truncated) && !is_last_record_retained
    {
        current_halt.cloned()
    } else if low_offset > progress_after.next_offset {
        let detail = format!(
            "offsets {} to {} expired before this stack applied them; restore a newer backup of any stack, or continue \
             without them with `annal accept-gap`",
            progress_after.next_offset,
            low_offset - 1
        );
        Some(Halt { cause: HaltCause::Expired, detail })
    } else {
        None
    }
}

/// The `next_offset` of each partition, by topic and partition, at its last write that failed on a full disk. The
/// workers record them, and the monitor reports them.
#[derive(Default)]
pub(crate) struct FullDiskFailures(Mutex<HashMap<(Arc<str>, i32), i64>>);

impl FullDiskFailures {
    pub fn record_failure(&self, topic: &Arc<str>, partition: i32, next_offset: i64) {
        self.0.lock().insert((topic.clone(), partition), next_offset);
    }

    /// Returns the partition's halt, unless it has advanced since its last failure.
    pub fn get_halt(&self, topic: &Arc<str>, partition: i32, next_offset: i64) -> Option<Halt> {
        let is_blocked = self.0.lock().get(&(topic.clone(), partition)) == Some(&next_offset);
        is_blocked.then(Halt::from_full_disk)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::progress::RecordFingerprint;

    fn create_progress(next_offset: i64) -> PartitionProgress {
        PartitionProgress {
            next_offset,
            last_record: Some(RecordFingerprint { offset: next_offset - 1, hash: 0 }),
            seed: None,
        }
    }

    #[test]
    fn check_offsets_halts_only_for_offsets_missing_from_the_log() {
        let truncated_halt =
            check_offsets(Watermarks { low: 0, high: 5 }, create_progress(10), create_progress(10), None);
        for (low_offset, high_offset, progress_before, progress_after, current_halt, expected_cause) in [
            (10, 10, 10, 10, None, None),
            (11, 20, 10, 10, None, Some(HaltCause::Expired)),
            (11, 20, 10, 12, None, None),
            (0, 9, 10, 10, None, Some(HaltCause::Truncated)),
            (0, 10, 10, 15, None, None),
            (0, 20, 10, 10, truncated_halt.as_ref(), None),
            (15, 20, 10, 10, truncated_halt.as_ref(), Some(HaltCause::Truncated)),
        ] {
            let actual_halt = check_offsets(
                Watermarks { low: low_offset, high: high_offset },
                create_progress(progress_before),
                create_progress(progress_after),
                current_halt,
            );
            assert_eq!(
                actual_halt.map(|halt| halt.cause),
                expected_cause,
                "log {low_offset}..{high_offset}, progress {progress_before} to {progress_after}"
            );
        }
    }
}
