//! Selects the segments that have erased entries, in rounds. A round lists the changed segments once and then rewrites
//! each of them, so a segment that changes continuously cannot delay another for more than one round.

use std::collections::VecDeque;

use annal_store::retention::DELETION_FLOOR;
use annal_store::segment::SegmentKey;
use annal_store::trees::build_expired_offset_expression;
use annal_store::{Connection, Result, Sql, define_row};

use super::planner::{MergeJob, MergeQueue, plan_rewrite};

define_row! {
    /// A segment whose `change_count` is not 0.
    struct ChangedSegment {
        key: SegmentKey,
        is_below_floor: bool,
    }
}

/// The segments that the current round has not rewritten yet.
#[derive(Default)]
pub(super) struct RewriteRound {
    /// Those that are entirely below a floor and need no tombstone come first, because deleting them needs no free
    /// disk space.
    segments: VecDeque<ChangedSegment>,
}

impl RewriteRound {
    /// Lists the changed segments of `queue` that have no lineage.
    pub async fn load_segments(connection: &mut Connection, queue: MergeQueue) -> Result<Self> {
        let segment_floor = format!(
            "(SELECT {DELETION_FLOOR} FROM accounts a \
             WHERE a.key = CASE WHEN s.first_account = s.last_account THEN s.first_account ELSE 0 END)"
        );
        let is_before_floor = format!(
            "{} AND (s.first_account = s.last_account OR NOT EXISTS (SELECT 1 FROM accounts \
                WHERE NOT inherits_floors AND key BETWEEN s.first_account AND s.last_account))",
            connection.build_id_before_condition("s.max_id", &segment_floor)
        );
        let needs_tombstones = format!(
            "EXISTS (SELECT 1 FROM segment_parts p CROSS JOIN accounts a \
                WHERE p.segment = s.key AND a.key = p.account AND p.max_offset > {})",
            build_expired_offset_expression("p", DELETION_FLOOR)
        );
        let is_before_floor =
            format!("CASE WHEN {is_before_floor} THEN NOT {needs_tombstones} ELSE false END");
        // No floor applies to the notices, which are the entries of the erasure topics.
        let sql = Sql::new(format!(
            "SELECT key, {is_before_floor} AND NOT EXISTS (SELECT 1 FROM segment_offsets o WHERE o.segment = s.key \
                AND o.log_topic IN (SELECT key FROM topics WHERE role = 'erasures')) AS is_below_floor \
             FROM segments s WHERE change_count > 0 AND object_name IS NULL AND level >= $1 AND level < $2 \
             ORDER BY is_below_floor DESC, level, last_received_at"
        ));
        let levels = queue.get_levels();
        let rows = connection.fetch_all(sql.bind(levels.start).bind(levels.end)).await?;
        Ok(Self { segments: rows.iter().map(|row| row.decode()).collect::<Result<_>>()? })
    }

    /// Removes `segment_keys`, except those that are deleted without being read.
    pub fn exclude_segments(&mut self, segment_keys: &[SegmentKey]) {
        self.segments.retain(|segment| segment.is_below_floor || !segment_keys.contains(&segment.key));
    }

    pub fn count_segments(&self) -> usize {
        self.segments.len()
    }

    /// Whether the next job only deletes its segment.
    pub fn is_deletion_next(&self) -> bool {
        self.segments.front().is_some_and(|segment| segment.is_below_floor)
    }

    /// Removes the next segment from the round, and returns its job, or `None` if a merge has replaced the segment.
    pub async fn plan_next_job(&mut self, connection: &mut Connection) -> Result<Option<MergeJob>> {
        let Some(segment) = self.segments.pop_front() else { return Ok(None) };
        // The segment may have moved to the object store since it was listed.
        Ok(plan_rewrite(connection, segment.key).await?.filter(|job| job.get_object_name().is_none()))
    }
}
