//! Selects the segments that move to the object store next.

use std::time::{Duration, SystemTime};

use annal_shared::{EntryId, Time};
use annal_store::segment::{FULL_SEGMENT_COST_BYTES, SegmentKey};
use annal_store::{Connection, Result, Sql, define_row};

use super::subtract_duration;
use crate::compaction::FIRST_FULL_LEVEL;

/// A backfilled segment stays in the database for this long, so that compaction can merge it first.
const BACKFILL_DELAY: Duration = Duration::from_mins(10);
/// Small segments wait for more until their total cost reaches this.
const MIN_OBJECT_COST_BYTES: i64 = FULL_SEGMENT_COST_BYTES as i64 / 2;
/// The number of full segments that are uploaded together. Each is held in memory, and has about 15 MiB.
const MAX_CONCURRENT_UPLOADS: usize = 6;
/// The maximum number of segments that one selection reads and merges.
const MAX_SELECTED_COUNT: usize = 256;

/// Which of the entries that are old enough move.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MoveUrgency {
    /// Those in segments that are worth an object.
    Routine,
    /// All that were old enough at `started_at`.
    Complete { started_at: Time },
}

/// The segments that move next. No list is empty.
pub(super) enum DueSegments {
    /// Segments that are uploaded as they are.
    Full(Vec<SegmentKey>),
    /// Segments that are merged first.
    Small(Vec<SegmentKey>),
    /// A segment of which only the entries below `split_id` are due.
    Split { segment_key: SegmentKey, split_id: EntryId },
}

define_row! {
    /// A segment without a lineage that has an entry that is old enough.
    struct CandidateSegment {
        key: SegmentKey,
        cost_bytes: i64,
        last_received_at: Time,
    }
}

/// Returns the segments with a lineage that need a rewrite, or whose latest rewrite is not uploaded.
pub(super) async fn list_outdated_segments(connection: &mut Connection) -> Result<Vec<SegmentKey>> {
    // The caller takes the last key first. Uploads come last, because they free the database's space.
    let select_keys = "SELECT key FROM segments \
        WHERE object_name IS NOT NULL AND (change_count > 0 OR NOT is_in_object_store) ORDER BY is_in_object_store DESC";
    connection.fetch_all(select_keys).await?.iter().map(|row| row.decode()).collect()
}

/// Returns the next segments that have entries older than `min_age`, among those for which `is_readable` is true.
pub(super) async fn select_due_segments(
    connection: &mut Connection,
    min_age: Duration,
    urgency: MoveUrgency,
    is_readable: impl Fn(&SegmentKey) -> bool,
) -> Result<Option<DueSegments>> {
    let (now, max_received_at) = match urgency {
        MoveUrgency::Complete { started_at } => (started_at, Time::MAX),
        MoveUrgency::Routine => {
            let now = SystemTime::now().into();
            (now, subtract_duration(now, min_age.min(BACKFILL_DELAY)))
        }
    };
    let end_id = EntryId::from_parts(subtract_duration(now, min_age), 0);
    let mut load_candidates = async |condition: String| -> Result<Vec<CandidateSegment>> {
        let sql = Sql::new(format!(
            "SELECT key, cost_bytes, last_received_at FROM segments \
             WHERE object_name IS NULL AND change_count = 0 AND last_received_at < $2 AND {condition} \
             ORDER BY last_received_at LIMIT {MAX_SELECTED_COUNT}"
        ));
        let rows = connection.fetch_all(sql.bind(end_id).bind(max_received_at)).await?;
        let mut segments = rows.iter().map(|row| row.decode()).collect::<Result<Vec<CandidateSegment>>>()?;
        segments.retain(|segment| is_readable(&segment.key));
        Ok(segments)
    };

    let full_segments = load_candidates(format!("level >= {FIRST_FULL_LEVEL} AND max_id < $1")).await?;
    if !full_segments.is_empty() {
        let segment_keys = full_segments.iter().take(MAX_CONCURRENT_UPLOADS).map(|segment| segment.key);
        return Ok(Some(DueSegments::Full(segment_keys.collect())));
    }
    if urgency != MoveUrgency::Routine
        && let Some(segment) = load_candidates("min_id < $1 AND max_id >= $1".to_owned()).await?.first()
    {
        return Ok(Some(DueSegments::Split { segment_key: segment.key, split_id: end_id }));
    }
    let small_segments = load_candidates(format!("level < {FIRST_FULL_LEVEL} AND max_id < $1")).await?;
    let Some(oldest_segment) = small_segments.first() else { return Ok(None) };
    // Even at the lowest rate of entries, this allows only one small object for each `min_age`.
    let is_overdue = oldest_segment.last_received_at < subtract_duration(now, min_age.saturating_mul(2));
    let mut segment_keys = Vec::new();
    let mut total_cost_bytes = 0;
    for segment in &small_segments {
        if total_cost_bytes < MIN_OBJECT_COST_BYTES {
            segment_keys.push(segment.key);
            total_cost_bytes += segment.cost_bytes;
        }
    }
    let is_due = urgency != MoveUrgency::Routine || is_overdue || total_cost_bytes >= MIN_OBJECT_COST_BYTES;
    Ok(is_due.then_some(DueSegments::Small(segment_keys)))
}
