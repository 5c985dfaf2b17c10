//! Runs compaction to completion for the content that a stack has when it starts. Later records add no work, so it
//! terminates under live traffic.

use annal_shared::Time;
use annal_store::{Connection, Result, Sql, StoreError};

use super::planner::FIRST_FULL_LEVEL;
use super::rewrites::RewriteRound;
use super::{Compactor, MergeQueue, MergeSlot, MergeUrgency, slots};

/// Runs jobs until every segment has its final form: merged, and without erased entries.
pub async fn compact_segments(connection: &mut Connection) -> Result<()> {
    complete_compaction(connection, MergeUrgency::Complete, |_, _| {}).await.map(drop)
}

/// Runs the jobs of `urgency` for the current segments, and returns the number of segments that they replaced. After
/// each job, `report_progress` receives that number and an estimate of its final value.
pub async fn complete_compaction(
    connection: &mut Connection,
    urgency: MergeUrgency,
    mut report_progress: impl FnMut(u64, u64),
) -> Result<u64> {
    require_epoch(connection).await?;
    let select_newest = "SELECT coalesce(max(last_received_at), 0) FROM segments";
    let max_received_at: Time = connection.fetch_all(select_newest).await?.remove(0).decode()?;
    let count_unfinished = Sql::new(
        "SELECT count(*) FROM segments WHERE object_name IS NULL AND (change_count > 0 OR level < $1)",
    );
    let estimated_count: i64 =
        connection.fetch_all(count_unfinished.bind(FIRST_FULL_LEVEL)).await?.remove(0).decode()?;

    // A job that is running may have read its inputs before an erasure, and then passes that erasure to outputs that
    // no list has yet. No job runs while all locks are held.
    slots::pause_followers(connection).await?;
    MergeSlot::for_leader(MergeQueue::Objects).acquire_lock(connection).await?;
    MergeSlot::for_leader(MergeQueue::Large).acquire_lock(connection).await?;
    MergeSlot::for_leader(MergeQueue::Small).acquire_lock(connection).await?;
    let mut compactors = Vec::new();
    for queue in [MergeQueue::Small, MergeQueue::Large] {
        let rewrite_round = RewriteRound::load_segments(connection, queue).await?;
        compactors.push(Compactor {
            rewrite_round,
            max_received_at: Some(max_received_at),
            ..Compactor::new(queue)
        });
        MergeSlot::for_leader(queue).release_lock(connection).await?;
    }
    MergeSlot::for_leader(MergeQueue::Objects).release_lock(connection).await?;

    let mut replaced_count = 0;
    // Deletions precede the jobs of both queues, because a full disk fails every other job.
    for step_urgency in [MergeUrgency::DeletionsOnly, urgency] {
        for compactor in &mut compactors {
            while compactor.run_step(connection, step_urgency).await? {
                replaced_count += std::mem::take(&mut compactor.replaced_count);
                report_progress(replaced_count, estimated_count as u64);
            }
        }
    }
    slots::resume_followers(connection).await?;
    require_epoch(connection).await.map(|()| replaced_count)
}

/// Fails if the database is restored and no creator has started an epoch, because no job runs until then.
pub(crate) async fn require_epoch(connection: &mut Connection) -> Result<()> {
    crate::progress::load_epoch(connection).await?.map(drop).ok_or(StoreError::NotServing)
}
