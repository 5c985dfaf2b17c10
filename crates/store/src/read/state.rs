//! Reads a stack's state: its epoch, and the progress, lag and halt of each partition.

use std::sync::Arc;
use std::time::Duration;

use annal_shared::wire::{Gap, Halt, HaltCause, PartitionStatus, State, Status};
use annal_shared::{Position, Role, Time};

use super::disk_full::read_full_disk_halt;
use crate::rows::compute_topic_key;
use crate::{Connection, DeferredColumns, ParsedColumn, Result, define_row};

/// The stack's progress in one Kafka partition.
#[derive(Clone, Debug)]
pub struct PartitionState {
    pub topic: Arc<str>,
    pub role: Role,
    /// Whether the stack still consumes this topic. It is `false` after `annal switch-log` replaced the
    /// topic.
    pub is_current: bool,
    pub partition: i32,
    /// The offset of the next record to apply.
    pub next_offset: i64,
    /// The partition's low watermark, when the creator last sampled it.
    pub low_offset: i64,
    /// The partition's high watermark, when the creator last sampled it.
    pub high_offset: i64,
    /// The time since the creator sampled the latest high watermark that the stack has fully applied.
    pub lag: Duration,
    /// The creator that last sampled the partition.
    pub owner: Option<String>,
    pub halt: Option<Halt>,
    /// The offset from which proofs cover the records (G14), or `None` if the partition has no seed yet.
    pub proof_start_offset: Option<i64>,
}

/// A consistent snapshot of the stack's epoch and partitions.
#[derive(Clone, Debug, Default)]
pub struct StackState {
    /// `None` in a new, restored or copied database, until a creator connects and starts an epoch.
    pub epoch: Option<String>,
    /// Whether the entire erasure topic has been applied in this epoch. No content is served before that
    /// (G7).
    pub erasures_applied: bool,
    /// Whether the stack has reached the end of the log at least once in this epoch.
    pub caught_up: bool,
    /// The database server's clock at the time of the snapshot.
    pub now: Time,
    /// The partitions, sorted by topic and partition number.
    pub partitions: Vec<PartitionState>,
}

define_row! {
    /// The stack's state, which every row repeats, and one partition's state.
    struct StackStateRow<'r> {
        epoch: Option<String>,
        erasures_applied: Option<bool>,
        caught_up: Option<bool>,
        now: Time,
        topic: &'r str,
        role: ParsedColumn<Role>,
        is_current: bool,
        partition: i32,
        next_offset: i64,
        low_offset: i64,
        high_offset: i64,
        caught_up_at: Time,
        owner: Option<String>,
        halt_cause: DeferredColumns<'r, ParsedColumn<HaltCause>>,
        halt_detail: Option<String>,
        proof_start_offset: Option<i64>,
    }
}

/// Reads the epoch and every partition's progress, including the partitions of replaced topics.
pub async fn read_stack_state(connection: &mut Connection) -> Result<StackState> {
    // A single statement reads the epoch and the progress from the same snapshot.
    // `fresh_at` is the stored name of `caught_up_at`.
    let clock_expression = connection.get_clock_expression();
    let sql = format!(
        "WITH state AS MATERIALIZED (
             SELECT c.id, c.has_applied_erasures, c.caught_up, clock.now FROM (SELECT {clock_expression} AS now) clock LEFT JOIN current_epoch c ON true)
         SELECT s.id, s.has_applied_erasures, s.caught_up, s.now, t.name, t.role, t.is_current, p.log_partition,
             p.next_offset, w.low_offset, w.high_offset, w.fresh_at, w.owner, w.halt_cause, w.halt_detail,
             CASE WHEN t.role = 'erasures' THEN 0 ELSE p.proof_start_offset END
         FROM state s, topics t JOIN progress p ON p.log_topic = t.key
             JOIN partitions w ON w.log_topic = p.log_topic AND w.log_partition = p.log_partition"
    );
    let mut state = StackState::default();
    for row in connection.fetch_all(sql).await? {
        let row: StackStateRow<'_> = row.decode()?;
        state.epoch = row.epoch;
        state.erasures_applied = row.erasures_applied == Some(true);
        state.caught_up = row.caught_up == Some(true);
        state.now = row.now;
        let halt = match row.halt_detail {
            Some(detail) => Some(Halt { cause: row.halt_cause.decode()?.0, detail }),
            None => None,
        };
        state.partitions.push(PartitionState {
            topic: row.topic.into(),
            role: row.role.0,
            is_current: row.is_current,
            partition: row.partition,
            next_offset: row.next_offset,
            low_offset: row.low_offset,
            high_offset: row.high_offset,
            lag: state.now.duration_since(row.caught_up_at),
            owner: row.owner,
            halt,
            proof_start_offset: row.proof_start_offset,
        });
    }
    state
        .partitions
        .sort_by(|left, right| (&left.topic, left.partition).cmp(&(&right.topic, right.partition)));
    Ok(state)
}

impl PartitionState {
    /// The number of offsets between `next_offset` and `high_offset`.
    pub fn lag_records(&self) -> i64 {
        (self.high_offset - self.next_offset).max(0)
    }
}

impl StackState {
    /// Returns the partitions of the topics that the stack currently consumes.
    pub fn current_partitions(&self) -> impl Iterator<Item = &PartitionState> {
        self.partitions.iter().filter(|partition| partition.is_current)
    }

    pub fn get_current_topic(&self, role: Role) -> Option<&str> {
        self.current_partitions().find(|partition| partition.role == role).map(|partition| &*partition.topic)
    }

    /// The largest lag among the current partitions.
    pub fn max_lag(&self) -> Duration {
        self.current_partitions().map(|partition| partition.lag).max().unwrap_or_default()
    }

    pub fn get_next_offset(&self, topic: &str, partition: i32) -> Option<i64> {
        let index = self
            .partitions
            .binary_search_by(|candidate| (&*candidate.topic, candidate.partition).cmp(&(topic, partition)));
        index.ok().map(|index| self.partitions[index].next_offset)
    }

    pub fn has_applied(&self, position: &Position) -> bool {
        self.get_next_offset(&position.topic, position.partition)
            .is_some_and(|next_offset| position.offset < next_offset)
    }

    /// Returns the `state` that the status reports. A halt has precedence over the other states.
    pub fn get_lifecycle_state(&self) -> State {
        if self.current_partitions().any(|partition| partition.halt.is_some()) {
            State::Halted
        } else if !self.erasures_applied {
            State::Starting
        } else if !self.caught_up {
            State::CatchingUp
        } else {
            State::Running
        }
    }
}

/// `partitions.owner` names the last creator that sampled a partition, even after it has stopped. This
/// function clears each owner that has no lease.
async fn resolve_live_owners(connection: &mut Connection, partitions: &mut [PartitionState]) -> Result<()> {
    if !connection.has_leases() {
        // `annal dev` applies records in the process that serves this read.
        partitions.iter_mut().for_each(|partition| partition.owner = Some("embedded".to_owned()));
        return Ok(());
    }
    // A standby cannot list the primary's sessions, so it reports a stopped creator as an owner until its
    // lease expires.
    let sql = "SELECT creator FROM leases WHERE expires_at > now_millis() AND (pg_is_in_recovery() OR EXISTS ( \
        SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'annal-lease ' || creator))";
    let rows = connection.fetch_all(sql).await?;
    let lease_holders = rows.iter().map(|row| row.decode()).collect::<Result<Vec<String>>>()?;
    for partition in partitions {
        partition.owner.take_if(|owner| !lease_holders.contains(owner));
    }
    Ok(())
}

define_row! {
    /// A row of `gaps`.
    struct AcceptedGapRow {
        topic_key: i32,
        partition: i32,
        from_offset: i64,
        to_offset: Option<i64>,
        accepted_at: Time,
        accepted_by: String,
        reason: String,
    }
}

/// Reads the status that the API and the CLI report, including each partition's gaps.
pub async fn read_status(connection: &mut Connection, stack_name: &str) -> Result<Status> {
    let mut stack = read_stack_state(connection).await?;
    resolve_live_owners(connection, &mut stack.partitions).await?;
    if !connection.has_partitions_table() {
        let halt = read_full_disk_halt(connection).await?;
        stack.partitions.iter_mut().for_each(|partition| partition.halt.clone_from(&halt));
    }
    let sql = "SELECT log_topic, log_partition, from_offset, to_offset, accepted_at, accepted_by, reason FROM gaps ORDER BY 3";
    let mut gaps = Vec::new();
    for row in connection.fetch_all(sql).await? {
        let AcceptedGapRow { topic_key, partition, from_offset, to_offset, accepted_at, accepted_by, reason } =
            row.decode()?;
        gaps.push(((topic_key, partition), Gap { from_offset, to_offset, accepted_at, accepted_by, reason }));
    }
    let partitions = stack.partitions.iter().map(|state| PartitionStatus {
        topic: state.topic.to_string(),
        partition: state.partition,
        current: state.is_current,
        next_offset: state.next_offset,
        position: (state.next_offset > 0).then(|| Position {
            topic: state.topic.clone(),
            partition: state.partition,
            offset: state.next_offset - 1,
        }),
        lag_records: if state.is_current { state.lag_records() } else { 0 },
        lag_seconds: if state.is_current { state.lag.as_secs_f64() } else { 0.0 },
        owner: state.owner.clone().filter(|_| state.is_current),
        halted: state.halt.clone().filter(|_| state.is_current),
        proof_start_offset: state.proof_start_offset,
        gaps: gaps
            .extract_if(.., |(partition_key, _)| {
                *partition_key == (compute_topic_key(&state.topic), state.partition)
            })
            .map(|(_, gap)| gap)
            .collect(),
    });
    let partitions = partitions.collect();
    Ok(Status {
        stack: stack_name.to_owned(),
        state: stack.get_lifecycle_state(),
        lag_seconds: stack.max_lag().as_secs_f64(),
        search_lag_seconds: 0.0,
        tree_mismatches: crate::proof::list_mismatches(connection, None).await?,
        access_log: None,
        partitions,
    })
}
