//! Selects the segments that the next job merges or rewrites.
//!
//! Up to level 2, a segment's level is its size class, and a merge makes larger segments. From level 3, segments are
//! full. Merging 16 of them gives 16 again, but each has a narrower range of accounts, so an account is in fewer.

use std::ops::Range;

use annal_shared::{EntryId, Time};
use annal_store::objects::ObjectName;
use annal_store::rows::AccountKey;
use annal_store::segment::{FULL_SEGMENT_COST_BYTES, SegmentKey};
use annal_store::storage::select_level;
use annal_store::{Connection, Result, Sql, define_row};

/// A level is merged once it has this many segments.
const FAN_IN: usize = 16;
/// The limits of one job's inputs.
const MAX_INPUT_COUNT: usize = 512;
const MAX_INPUT_COST_BYTES: usize = FAN_IN * FULL_SEGMENT_COST_BYTES;
/// The lowest level whose segments are full.
pub(crate) const FIRST_FULL_LEVEL: i32 = 3;
/// Segments of this level are not merged. Up to 256 of them share one range of the log, which bounds the cost of
/// reading all accounts in log order, and of a floor within that range.
const FINAL_LEVEL: i32 = 5;
/// The highest level of [`MergeQueue::Small`].
const MAX_SMALL_LEVEL: i32 = 1;
/// The select list of [`InputSegment`].
const INPUT_SELECT: &str =
    "key, cost_bytes, last_received_at, level, change_count, first_account, last_account, object_name";

/// Jobs run in independent sequences, so that a merge of seconds does not let live batches accumulate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumCount)]
#[non_exhaustive]
pub enum MergeQueue {
    /// The segments below about 1 MiB.
    Small = 0,
    Large = 1,
    /// The jobs of tiering. Only they use the object store, so its failure delays no other job.
    Objects = 2,
}

impl MergeQueue {
    pub(super) fn get_levels(self) -> Range<i32> {
        match self {
            Self::Small => 0..MAX_SMALL_LEVEL + 1,
            Self::Large => MAX_SMALL_LEVEL + 1..FINAL_LEVEL + 1,
            // Tiering selects the segments of its jobs itself.
            Self::Objects => 0..0,
        }
    }
}

/// Which jobs run. Each variant includes the earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum MergeUrgency {
    /// Delete the segments that are entirely below a floor.
    DeletionsOnly,
    /// Rewrite the segments that have erased entries.
    ErasuresOnly,
    /// Merge each level that has [`FAN_IN`] segments.
    Routine,
    /// Merge whatever can be merged.
    Complete,
}

define_row! {
    /// The columns of [`INPUT_SELECT`].
    pub(super) struct InputSegment {
        key: SegmentKey,
        cost_bytes: i64,
        last_received_at: Time,
        level: i32,
        change_count: i32,
        first_account: AccountKey,
        last_account: AccountKey,
        /// Set if the segment has a lineage.
        object_name: Option<String>,
    }
}

/// The segments that one job replaces.
pub(super) struct MergeJob {
    pub inputs: Vec<InputSegment>,
    /// The version from which the rows of the only input are read, because its own object is missing.
    pub successor: Option<ObjectName>,
    /// If set, no output has IDs on both sides of this one.
    pub split_id: Option<EntryId>,
}

impl MergeJob {
    pub fn new(inputs: Vec<InputSegment>) -> Self {
        Self { inputs, successor: None, split_id: None }
    }

    /// Returns the latest version of the input's lineage, if it has one. Such a job has only one input.
    pub fn get_object_name(&self) -> Option<&str> {
        self.inputs.first()?.object_name.as_deref()
    }

    /// Returns the level of the job's outputs, whose costs sum to `output_cost_bytes`.
    pub fn select_output_level(&self, output_cost_bytes: usize) -> i32 {
        let input_level = self.inputs.iter().map(|input| input.level).max().unwrap_or(0);
        let size_level = select_level(output_cost_bytes);
        if input_level < FIRST_FULL_LEVEL || size_level < FIRST_FULL_LEVEL {
            size_level
        } else {
            input_level + i32::from(self.inputs.len() > 1)
        }
    }
}

/// Plans the rewrite of `segment_key`, unless a merge has replaced that segment.
pub(super) async fn plan_rewrite(
    connection: &mut Connection,
    segment_key: SegmentKey,
) -> Result<Option<MergeJob>> {
    let sql = Sql::new(format!("SELECT {INPUT_SELECT} FROM segments WHERE key = $1"));
    let inputs = load_inputs(connection, sql.bind(segment_key)).await?;
    Ok((!inputs.is_empty()).then_some(MergeJob::new(inputs)))
}

/// Plans a merge of segments whose entries were all appended by `max_received_at`, other than `excluded_keys`.
pub(super) async fn plan_merge(
    connection: &mut Connection,
    queue: MergeQueue,
    urgency: MergeUrgency,
    max_received_at: Time,
    excluded_keys: &[SegmentKey],
) -> Result<Option<MergeJob>> {
    if urgency < MergeUrgency::Routine {
        return Ok(None);
    }
    let levels = queue.get_levels();
    if queue == MergeQueue::Small {
        return plan_size_merge(connection, levels, urgency, max_received_at, excluded_keys).await;
    }
    let first_level = if urgency == MergeUrgency::Complete { 0 } else { levels.start };
    if let Some(job) =
        plan_size_merge(connection, first_level..FIRST_FULL_LEVEL, urgency, max_received_at, excluded_keys)
            .await?
    {
        return Ok(Some(job));
    }
    for level in FIRST_FULL_LEVEL..FINAL_LEVEL {
        // A full segment of one account cannot become narrower.
        let sql = Sql::new(format!(
            "SELECT {INPUT_SELECT} FROM segments WHERE level = $1 AND first_account < last_account \
             AND object_name IS NULL AND last_received_at <= $2 ORDER BY first_account, last_account"
        ));
        let mut segments = load_inputs(connection, sql.bind(level).bind(max_received_at)).await?;
        segments.retain(|segment| !excluded_keys.contains(&segment.key));
        if let Some(inputs) = select_overlapping_segments(segments) {
            return Ok(Some(MergeJob::new(inputs)));
        }
    }
    Ok(None)
}

/// Plans a merge of the segments up to the highest of `levels` that has [`FAN_IN`] of them. For
/// [`MergeUrgency::Complete`], any two segments of `levels` are merged.
async fn plan_size_merge(
    connection: &mut Connection,
    levels: Range<i32>,
    urgency: MergeUrgency,
    max_received_at: Time,
    excluded_keys: &[SegmentKey],
) -> Result<Option<MergeJob>> {
    let sql = Sql::new(format!(
        "SELECT {INPUT_SELECT} FROM segments WHERE level >= $1 AND level < $2 AND last_received_at <= $3 \
         AND object_name IS NULL ORDER BY last_received_at LIMIT $4"
    ));
    let sql = sql.bind(levels.start).bind(levels.end).bind(max_received_at);
    let mut inputs =
        load_inputs(connection, sql.bind((MAX_INPUT_COUNT + excluded_keys.len()) as i64)).await?;
    inputs.retain(|input| !excluded_keys.contains(&input.key));
    inputs.truncate(MAX_INPUT_COUNT);
    if urgency < MergeUrgency::Complete {
        let has_reached_fan_in =
            |level: &i32| inputs.iter().filter(|input| input.level == *level).count() >= FAN_IN;
        let Some(max_level) = levels.rev().find(has_reached_fan_in) else { return Ok(None) };
        inputs.retain(|input| input.level <= max_level);
    }
    let mut total_cost_bytes = 0;
    inputs.retain(|input| {
        total_cost_bytes += input.cost_bytes as usize;
        total_cost_bytes <= MAX_INPUT_COST_BYTES
    });
    Ok((inputs.len() > 1).then_some(MergeJob::new(inputs)))
}

async fn load_inputs(connection: &mut Connection, sql: Sql<'_>) -> Result<Vec<InputSegment>> {
    connection.fetch_all(sql).await?.iter().map(|row| row.decode()).collect()
}

/// Returns [`FAN_IN`] of `segments` whose ranges of accounts have a common account. `segments` must be sorted by
/// `first_account`.
fn select_overlapping_segments(segments: Vec<InputSegment>) -> Option<Vec<InputSegment>> {
    let mut overlapping_segments: Vec<InputSegment> = Vec::new();
    for segment in segments {
        overlapping_segments.retain(|earlier_segment| earlier_segment.last_account > segment.first_account);
        overlapping_segments.push(segment);
        if overlapping_segments.len() == FAN_IN {
            return Some(overlapping_segments);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_segment(level: i32, first_account: AccountKey, last_account: AccountKey) -> InputSegment {
        InputSegment {
            key: 1,
            cost_bytes: 1,
            last_received_at: Time::EPOCH,
            level,
            change_count: 0,
            first_account,
            last_account,
            object_name: None,
        }
    }

    #[test]
    fn select_overlapping_segments_ignores_the_adjacent_outputs_of_one_merge() {
        let adjacent_segments = (0..40).map(|index| create_segment(4, index * 10, index * 10 + 10)).collect();
        assert!(select_overlapping_segments(adjacent_segments).is_none());
        let overlapping_segments = (0..40).map(|index| create_segment(4, index, 100)).collect();
        assert_eq!(
            select_overlapping_segments(overlapping_segments).map(|inputs| inputs.len()),
            Some(FAN_IN)
        );
    }

    #[test]
    fn select_output_level_raises_a_merge_and_lowers_the_level_of_a_smaller_output() {
        let create_job =
            |input_count| MergeJob::new((0..input_count).map(|_| create_segment(4, 1, 2)).collect());
        assert_eq!(create_job(FAN_IN).select_output_level(MAX_INPUT_COST_BYTES), 5);
        assert_eq!(create_job(1).select_output_level(FULL_SEGMENT_COST_BYTES), 4);
        assert_eq!(create_job(1).select_output_level(100), 0);
    }
}
