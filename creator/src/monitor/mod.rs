//! The partition monitor compares Kafka with the stack twice a second. It discovers new partitions, halts
//! those that cannot continue, measures lag, marks the stack as caught up, and assigns partitions to the
//! workers.

mod inspect;
mod partition_state;
mod poll_schedule;
mod sample;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use annal_kafka::ClusterClient;
use annal_shared::wire::Halt;
use annal_shared::{Role, Time};
use annal_store::read::{PartitionState, StackState, read_stack_state};
use annal_store::{Connection, Sql, define_row};
use tokio::sync::watch;

use self::poll_schedule::PollSchedule;
use self::sample::{WatermarkSample, WatermarkSampler};
use crate::assignment::WorkerAssignment;
use crate::error::CreatorError;
use crate::halts::FullDiskFailures;
use crate::kafka_context::KafkaContext;
use crate::lag::LagTracker;
use crate::lease::Membership;
use crate::sessions::SessionFactory;
use crate::task::Task;

/// One poll in this many also checks topic settings and commits the consumer group's offsets.
const POLLS_PER_FULL_CHECK: u64 = 10;

/// The monitor's channels, and the state that persists across its reconnections.
pub(crate) struct MonitorTask {
    pub sessions: SessionFactory,
    pub kafka_context: Arc<KafkaContext>,
    /// The entry topic that the stack was most recently observed to follow.
    pub newest_topic: String,
    pub membership: watch::Receiver<Option<Membership>>,
    /// The current assignment of each partition worker. Index 0 is the erasure worker.
    pub assignments: Vec<watch::Sender<Option<WorkerAssignment>>>,
    /// The start time of the last successful poll of the topics.
    pub confirmed_at: watch::Sender<Instant>,
    pub lag_tracker: Arc<LagTracker>,
    pub full_disk_failures: Arc<FullDiskFailures>,
}

/// The monitor's connections, and the state that persists between polls.
struct PartitionMonitor<'a> {
    task: &'a mut MonitorTask,
    connection: Connection,
    cluster: ClusterClient,
    /// The samples whose high watermark is not yet applied, oldest first, by topic and partition.
    pending_samples: HashMap<(Arc<str>, i32), VecDeque<WatermarkSample>>,
    /// The watermark sampler of each topic, by name.
    samplers: HashMap<String, WatermarkSampler>,
    /// The result of the last check of each topic's settings.
    misconfiguration_halts: HashMap<String, Option<Halt>>,
    /// The durability violations that were last logged, by topic.
    durability_violations: HashMap<String, Vec<String>>,
    /// Whether the current poll is one of the full checks that [`POLLS_PER_FULL_CHECK`] describes.
    is_full_check: bool,
}

impl Task for MonitorTask {
    // `watch` is a public name: a metric label.
    const LABEL: &str = "watch";

    /// Polls until the database or Kafka fails. Each call reconnects, which also detects a different cluster.
    async fn run_attempt(&mut self) -> Result<(), CreatorError> {
        let mut connection = self.sessions.open_monitor_connection().await?;
        self.lag_tracker.update_lag(&read_stack_state(&mut connection).await?);
        let cluster =
            ClusterClient::connect(&self.kafka_context.settings, &self.kafka_context.consumer_group).await?;
        self.membership.mark_unchanged();
        let mut monitor = PartitionMonitor {
            task: self,
            connection,
            cluster,
            pending_samples: HashMap::new(),
            samplers: HashMap::new(),
            misconfiguration_halts: HashMap::new(),
            durability_violations: HashMap::new(),
            is_full_check: true,
        };
        let mut poll_schedule = PollSchedule::default();
        for poll_index in 0.. {
            monitor.is_full_check = poll_index % POLLS_PER_FULL_CHECK == 0;
            let stack_state = monitor.run_poll().await?;
            let backlog_records = (!stack_state.caught_up)
                .then(|| stack_state.current_partitions().map(PartitionState::lag_records).sum());
            let delay = poll_schedule.compute_delay(backlog_records, Instant::now());
            let _ = tokio::time::timeout(delay, monitor.task.membership.changed()).await;
        }
        Ok(())
    }
}

define_row! {
    /// The current epoch, and the database's clock.
    struct EpochRow {
        epoch: String,
        now: Time,
    }
}

impl PartitionMonitor<'_> {
    /// Inspects the topics, updates the partitions that this creator owns, and assigns them to workers. Returns the
    /// resulting state.
    async fn run_poll(&mut self) -> Result<StackState, CreatorError> {
        self.connection.execute("SELECT ensure_epoch()").await?;
        let epoch_row = self.connection.fetch_optional("SELECT id, now_millis() FROM current_epoch").await?;
        let epoch_row = epoch_row.ok_or(CreatorError::Restoring)?;
        let EpochRow { epoch, now } = epoch_row.decode()?;

        let started_at = Instant::now();
        let snapshots = self.inspect_topics(&epoch, now).await?;
        let stack_state = read_stack_state(&mut self.connection).await?;
        let membership = *self.task.membership.borrow();
        let owned_partitions: Vec<_> = stack_state
            .current_partitions()
            .enumerate()
            .filter(|(partition_index, _)| {
                membership.is_some_and(|membership| membership.owns_partition(*partition_index))
            })
            .map(|(_, partition)| partition)
            .collect();
        let mut readable_partitions = Vec::new();
        for partition in &owned_partitions {
            if let Some(snapshot) = snapshots.get(&*partition.topic)
                && self.update_partition(partition, snapshot).await?
            {
                readable_partitions.push(*partition);
            }
        }
        if self.should_defer_entries(&stack_state).await? {
            readable_partitions.retain(|partition| partition.role == Role::Erasures);
        }
        self.assign_workers(&epoch, &readable_partitions);
        self.task.confirmed_at.send_replace(started_at);
        if !stack_state.caught_up {
            self.mark_caught_up(&epoch).await?;
        }
        if self.is_full_check {
            self.cluster.report_progress(
                readable_partitions.iter().map(|state| (&*state.topic, state.partition, state.next_offset)),
            );
        }
        let updated_state = read_stack_state(&mut self.connection).await?;
        self.task.lag_tracker.update_lag(&updated_state);
        Ok(updated_state)
    }

    /// Whether entries must wait for the erasures. A restored stack may adopt objects that lack the leaves of an expired
    /// prefix, and it retains that prefix's state only if it knows the floor when it appends the next leaf (G14).
    async fn should_defer_entries(&mut self, stack_state: &StackState) -> Result<bool, CreatorError> {
        let is_halted =
            |partition: &PartitionState| partition.role == Role::Erasures && partition.halt.is_some();
        if stack_state.erasures_applied || stack_state.current_partitions().any(is_halted) {
            return Ok(false);
        }
        let select_object = "SELECT 1 FROM segments WHERE object_name IS NOT NULL LIMIT 1";
        Ok(self.connection.fetch_optional(select_object).await?.is_some())
    }

    /// Distributes `readable_partitions` among the workers. Worker 0 reads only erasures, so that a backlog
    /// of entries cannot delay them.
    fn assign_workers(&self, epoch: &str, readable_partitions: &[&PartitionState]) {
        let entry_worker_count = self.task.assignments.len() - 1;
        for (worker_index, sender) in self.task.assignments.iter().enumerate() {
            let (role, first_index, index_step) = if worker_index == 0 {
                (Role::Erasures, 0, 1)
            } else {
                (Role::Entries, worker_index - 1, entry_worker_count)
            };
            let assigned_partitions: Vec<_> = readable_partitions
                .iter()
                .filter(|state| state.role == role)
                .skip(first_index)
                .step_by(index_step)
                .collect();
            let assignment = assigned_partitions.first().map(|first_partition| WorkerAssignment {
                epoch: epoch.to_owned(),
                topic: first_partition.topic.clone(),
                role,
                partitions: assigned_partitions.iter().map(|state| state.partition).collect(),
            });
            sender.send_if_modified(|current_assignment| {
                std::mem::replace(current_assignment, assignment.clone()) != assignment
            });
        }
    }

    /// Sets `erasures_applied` once every erasure partition has applied a watermark sampled in `epoch`, and
    /// `caught_up` once every partition has (G7).
    async fn mark_caught_up(&mut self, epoch: &str) -> Result<(), CreatorError> {
        // `fresh_epoch` is the epoch of the newest watermark sample that a partition has applied.
        let sql = "UPDATE epoch SET erasures_applied = true, caught_up = caught_up OR is_log_applied FROM ( \
                SELECT bool_and(fresh_epoch IS NOT DISTINCT FROM $1) FILTER (WHERE role = 'erasures') AS are_erasures_applied, \
                    bool_and(fresh_epoch IS NOT DISTINCT FROM $1) AS is_log_applied \
                FROM partitions JOIN topics ON key = log_topic WHERE is_current) applied_state \
            WHERE id = $1 AND are_erasures_applied";
        Ok(self.connection.execute(Sql::new(sql).bind(epoch)).await.map(drop)?)
    }
}
