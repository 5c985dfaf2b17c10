//! The advisory locks with which several creators merge concurrently.
//!
//! A slot runs one job at a time, and owns the rows of `unused_segments` that have its ID. A routine merge claims its
//! inputs, so that other slots select different ones. Claims only prevent wasted work: replacing an input that is gone
//! fails anyway. Every lock ends with its session, so a crash leaves none behind.

use annal_store::segment::SegmentKey;
use annal_store::{Connection, Result, Sql, TransactionMode};
use strum::EnumCount;

use super::planner::MergeQueue;

/// The first key of the advisory lock of a [`MergeSlot`]. It is the ASCII bytes of "merg".
const SLOT_LOCK_CLASS: i32 = 0x6D_65_72_67;
/// The second key of the lock that followers share while they merge, and that `annal compact` holds exclusively.
const FOLLOWERS_LOCK_ID: i32 = -1;

/// One queue of one creator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MergeSlot(i32);

impl MergeSlot {
    /// Commands and `annal dev` use the leader's slots too.
    pub fn for_leader(queue: MergeQueue) -> Self {
        Self::new(queue, 0)
    }

    /// The leader has the `creator_index` 0.
    pub fn new(queue: MergeQueue, creator_index: usize) -> Self {
        Self((creator_index * MergeQueue::COUNT) as i32 + queue as i32)
    }

    /// The value of `unused_segments.merge_queue`.
    pub fn id(self) -> i32 {
        self.0
    }

    pub fn is_follower(self) -> bool {
        self.0 >= MergeQueue::COUNT as i32
    }

    /// Waits until no other connection runs a job in this slot, and excludes them until [`Self::release_lock`].
    pub async fn acquire_lock(self, connection: &mut Connection) -> Result<()> {
        call_lock_function(connection, "pg_advisory_lock", self.0).await
    }

    pub async fn release_lock(self, connection: &mut Connection) -> Result<()> {
        call_lock_function(connection, "pg_advisory_unlock", self.0).await
    }

    /// Deletes the pages of the segments that this slot lists in `unused_segments`. The caller holds its lock.
    pub async fn delete_unused_segments(self, connection: &mut Connection) -> Result<()> {
        const SEGMENTS_PER_TRANSACTION: usize = 16;
        let select_keys = format!(
            "SELECT key FROM unused_segments WHERE merge_queue = $1 ORDER BY key LIMIT {SEGMENTS_PER_TRANSACTION}"
        );
        let delete_keys = format!("DELETE FROM unused_segments WHERE key IN ({select_keys}) RETURNING key");
        while connection.fetch_optional(Sql::new(&select_keys).bind(self.0)).await?.is_some() {
            // The keys are read again in the transaction, because a restore may have put those segments back in use.
            let mut transaction = connection.begin_transaction(TransactionMode::Write).await?;
            let rows = transaction.fetch_all(Sql::new(&delete_keys).bind(self.0)).await?;
            let key_rows = rows.iter().map(|row| Ok([row.decode::<i64>()?.into()])).collect::<Result<_>>()?;
            transaction.delete_by_keys("segment_pages", ["segment"], key_rows).await?;
            let commit_settings = transaction.get_asynchronous_commit_statements();
            transaction.commit_with_statements(commit_settings).await?;
        }
        Ok(())
    }
}

async fn call_lock_function(connection: &mut Connection, function_name: &str, lock_id: i32) -> Result<()> {
    if connection.has_advisory_locks() {
        let sql = Sql::new(format!("SELECT {function_name}($1, $2)"));
        connection.execute(sql.bind(SLOT_LOCK_CLASS).bind(lock_id)).await?;
    }
    Ok(())
}

/// Like [`call_lock_function`], for a function that returns whether it has acquired the lock.
async fn try_lock_function(connection: &mut Connection, function_name: &str, lock_id: i32) -> Result<bool> {
    if !connection.has_advisory_locks() {
        return Ok(true);
    }
    let sql = Sql::new(format!("SELECT {function_name}($1, $2)"));
    connection.fetch_all(sql.bind(SLOT_LOCK_CLASS).bind(lock_id)).await?.remove(0).decode()
}

/// Acquires the lock that a follower's job needs, and returns `false` while followers are paused. It does not wait,
/// because a pause can exceed the statement timeout, and a waiting statement prevents vacuuming.
pub(super) async fn try_acquire_followers_lock(connection: &mut Connection) -> Result<bool> {
    try_lock_function(connection, "pg_try_advisory_lock_shared", FOLLOWERS_LOCK_ID).await
}

pub(super) async fn release_followers_lock(connection: &mut Connection) -> Result<()> {
    call_lock_function(connection, "pg_advisory_unlock_shared", FOLLOWERS_LOCK_ID).await
}

/// Waits for the followers' running jobs, and prevents new ones until [`resume_followers`].
pub(super) async fn pause_followers(connection: &mut Connection) -> Result<()> {
    call_lock_function(connection, "pg_advisory_lock", FOLLOWERS_LOCK_ID).await
}

pub(super) async fn resume_followers(connection: &mut Connection) -> Result<()> {
    call_lock_function(connection, "pg_advisory_unlock", FOLLOWERS_LOCK_ID).await
}

/// Deletes the unused segments of the followers' slots that run no job, because their creators may be gone.
pub(super) async fn clean_idle_follower_slots(connection: &mut Connection) -> Result<()> {
    if !connection.has_advisory_locks() {
        return Ok(());
    }
    let select_slots = Sql::new("SELECT DISTINCT merge_queue FROM unused_segments WHERE merge_queue >= $1");
    for row in connection.fetch_all(select_slots.bind(MergeQueue::COUNT as i32)).await? {
        let slot = MergeSlot(row.decode()?);
        if try_lock_function(connection, "pg_try_advisory_lock", slot.0).await? {
            slot.delete_unused_segments(connection).await?;
            call_lock_function(connection, "pg_advisory_unlock", slot.0).await?;
        }
    }
    Ok(())
}

/// Returns the segments that running jobs have claimed. The result also has the keys of unrelated locks.
pub(super) async fn list_claimed_segments(connection: &mut Connection) -> Result<Vec<SegmentKey>> {
    if !connection.has_advisory_locks() {
        return Ok(Vec::new());
    }
    let select_keys = "SELECT classid::bigint << 32 | objid::bigint FROM pg_locks WHERE locktype = 'advisory' \
        AND objsubid = 1 AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
    connection.fetch_all(select_keys).await?.iter().map(|row| row.decode()).collect()
}

/// Claims those of `segment_keys` that no other job has claimed, and returns them.
pub(super) async fn claim_segments(
    connection: &mut Connection,
    segment_keys: Vec<SegmentKey>,
) -> Result<Vec<SegmentKey>> {
    filter_by_lock_function(connection, "pg_try_advisory_lock", segment_keys).await
}

/// Releases the result of [`claim_segments`].
pub(super) async fn release_segments(
    connection: &mut Connection,
    segment_keys: Vec<SegmentKey>,
) -> Result<()> {
    filter_by_lock_function(connection, "pg_advisory_unlock", segment_keys).await.map(drop)
}

/// Returns those of `segment_keys` for which `function_name` returns true.
async fn filter_by_lock_function(
    connection: &mut Connection,
    function_name: &str,
    segment_keys: Vec<SegmentKey>,
) -> Result<Vec<SegmentKey>> {
    if !connection.has_advisory_locks() {
        return Ok(segment_keys);
    }
    let statement = format!("SELECT segment_key FROM input_rows WHERE {function_name}(segment_key)");
    let input_rows = segment_keys.into_iter().map(|key| [key.into()]).collect();
    connection
        .fetch_with_rows(["segment_key"], input_rows, &statement)
        .await?
        .iter()
        .map(|row| row.decode())
        .collect()
}
