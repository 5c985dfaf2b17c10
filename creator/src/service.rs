//! The creator's start-up checks, and the supervisor that connects and runs its tasks.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use annal_kafka::{ClusterClient, KafkaSettings};
use annal_shared::Role;
use annal_store::Database;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::compaction::MergeQueue;
use crate::error::CreatorError;
use crate::grace_periods::GracePeriodMonitor;
use crate::halts::{self, FullDiskFailures};
use crate::kafka_context::KafkaContext;
use crate::lag::LagTracker;
use crate::lease::LeaseTask;
use crate::maintenance::{CleanupTask, MaintenanceTask};
use crate::monitor::MonitorTask;
use crate::sessions::SessionFactory;
use crate::task::{Task, run_task_with_retries};
use crate::tiering::{TieringSettings, TieringTask};
use crate::topics::{self, FollowedTopic, describe_topics};
use crate::tree_check::{TreeCheckSettings, TreeCheckTask};
use crate::worker::WorkerTask;

/// The increase in the nice value of the threads that run the large merges, tiering and the check of the trees.
#[cfg(target_os = "linux")]
const MAINTENANCE_NICENESS: i32 = 10;
/// How long shutdown waits for in-flight batches. A slower batch rolls back; its records are still in the
/// log.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

/// The database that a creator writes to, and the Kafka topics that it reads.
#[derive(Clone)]
pub struct CreatorSettings {
    pub database: Database,
    pub kafka_settings: KafkaSettings,
    pub stack: String,
    /// The number of partition workers for the entry topic. One additional worker reads the erasure topic.
    pub worker_count: NonZeroUsize,
    pub tiering_settings: TieringSettings,
    pub tree_check_settings: TreeCheckSettings,
}

/// A creator whose settings have been validated. [`Creator::run`] starts its tasks.
pub struct Creator {
    sessions: SessionFactory,
    kafka_context: Arc<KafkaContext>,
    entry_worker_count: usize,
    tiering_settings: TieringSettings,
    tree_check_settings: TreeCheckSettings,
    shutdown: CancellationToken,
}

impl Creator {
    /// Validates `settings` against the database and Kafka. It starts no task.
    pub async fn connect(
        settings: &CreatorSettings,
        shutdown: CancellationToken,
    ) -> Result<Self, CreatorError> {
        let CreatorSettings {
            database,
            kafka_settings,
            stack,
            worker_count,
            tiering_settings,
            tree_check_settings,
        } = settings.clone();
        let consumer_group = format!("annal-{stack}");
        let sessions = SessionFactory::new(database);
        let mut connection = sessions.open_monitor_connection().await?;
        if connection.fetch_all("SHOW transaction_read_only").await?.remove(0).decode::<&str>()? == "on" {
            return Err(CreatorError::ReadOnly);
        }
        let followed_topics = topics::load_current_topics(&mut connection).await?;
        validate_topics(
            &ClusterClient::connect(&kafka_settings, &consumer_group).await?,
            &kafka_settings,
            &followed_topics,
        )
        .await?;

        Ok(Self {
            sessions,
            kafka_context: Arc::new(KafkaContext::new(kafka_settings, consumer_group)),
            entry_worker_count: worker_count.get(),
            tiering_settings,
            tree_check_settings,
            shutdown,
        })
    }

    /// Runs until shutdown, then waits for in-flight batches to commit. Returns an error if a task panics.
    pub async fn run(self) -> Result<(), tokio::task::JoinError> {
        let Self {
            sessions,
            kafka_context,
            entry_worker_count,
            tiering_settings,
            tree_check_settings,
            shutdown,
        } = self;
        // These senders outlive the tasks that use them, because waiting on a closed channel returns
        // immediately.
        let membership = watch::Sender::new(None);
        let confirmed_at = watch::Sender::new(Instant::now());
        let assignments: Vec<_> = (0..=entry_worker_count).map(|_| watch::Sender::new(None)).collect();
        let lag_tracker = Arc::new(LagTracker::new());
        let full_disk_failures = Arc::new(FullDiskFailures::default());

        let mut workers = JoinSet::new();
        for (worker_index, assignment) in assignments.iter().enumerate() {
            let worker = WorkerTask {
                worker_index,
                sessions: sessions.clone(),
                kafka_context: kafka_context.clone(),
                assignment: assignment.subscribe(),
                confirmed_at: confirmed_at.subscribe(),
                full_disk_failures: full_disk_failures.clone(),
                shutdown: shutdown.clone(),
            };
            workers.spawn(run_task_with_retries(worker, shutdown.clone()));
        }
        let lease_task = LeaseTask {
            sessions: sessions.clone(),
            membership: membership.clone(),
            confirmed_at: confirmed_at.subscribe(),
        };
        let grace_period_monitor = GracePeriodMonitor::new(kafka_context.settings.clone());
        let monitor_task = MonitorTask {
            sessions: sessions.clone(),
            newest_topic: kafka_context.settings.get_topic_name(Role::Entries),
            kafka_context,
            membership: membership.subscribe(),
            assignments: assignments.clone(),
            confirmed_at: confirmed_at.clone(),
            lag_tracker: lag_tracker.clone(),
            full_disk_failures,
        };
        let cleanup_task = CleanupTask {
            sessions: sessions.clone(),
            membership: membership.subscribe(),
            grace_period_monitor,
        };
        let mut background_tasks = JoinSet::new();
        background_tasks.spawn(run_task_with_retries(cleanup_task, shutdown.clone()));
        background_tasks.spawn(run_task_with_retries(lease_task, shutdown.clone()));
        background_tasks.spawn(run_task_with_retries(monitor_task, shutdown.clone()));
        background_tasks.spawn(lag_tracker.clone().report_lag());
        for queue in [MergeQueue::Small, MergeQueue::Large] {
            let maintenance_task = MaintenanceTask {
                queue,
                sessions: sessions.clone(),
                membership: membership.subscribe(),
                lag_tracker: lag_tracker.clone(),
            };
            let is_low_priority = queue == MergeQueue::Large;
            spawn_maintenance_thread(
                &mut background_tasks,
                maintenance_task,
                is_low_priority,
                shutdown.clone(),
            );
        }
        let tiering_task = TieringTask {
            settings: tiering_settings,
            sessions: sessions.clone(),
            membership: membership.subscribe(),
        };
        spawn_maintenance_thread(&mut background_tasks, tiering_task, true, shutdown.clone());
        let tree_check_task = TreeCheckTask {
            settings: tree_check_settings,
            sessions: sessions.clone(),
            membership: membership.subscribe(),
            lag_tracker,
        };
        spawn_maintenance_thread(&mut background_tasks, tree_check_task, true, shutdown.clone());

        tokio::select! {
            Some(Err(join_error)) = workers.join_next() => return Err(join_error),
            Some(Err(join_error)) = background_tasks.join_next() => return Err(join_error),
            () = shutdown.cancelled() => {}
        }
        let _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, workers.join_all()).await;
        Ok(())
    }
}

/// Runs `task` on its own thread, because a merge uses seconds of CPU and must not delay a partition worker. The
/// small merges must not have a low priority: each small segment that accumulates slows every read.
fn spawn_maintenance_thread(
    tasks: &mut JoinSet<()>,
    task: impl Task + 'static,
    is_low_priority: bool,
    shutdown: CancellationToken,
) {
    let runtime = Handle::current();
    tasks.spawn_blocking(move || {
        // Niceness is per thread only on Linux; elsewhere it would apply to the entire process.
        if is_low_priority {
            #[cfg(target_os = "linux")]
            let _ = rustix::process::nice(MAINTENANCE_NICENESS);
        }
        runtime.block_on(shutdown.run_until_cancelled(run_task_with_retries(task, shutdown.clone())));
    });
}

/// Fails if the configured topic is not the followed one, or if a topic is misconfigured. A topic whose
/// identity has changed is accepted: the monitor halts it instead, so that the stack's status reports the
/// cause.
async fn validate_topics(
    cluster_client: &ClusterClient,
    kafka_settings: &KafkaSettings,
    followed_topics: &[FollowedTopic],
) -> Result<(), CreatorError> {
    let configured_topic = kafka_settings.get_topic_name(Role::Entries);
    match followed_topics.first() {
        None => return describe_topics(cluster_client, kafka_settings).await.map(drop).map_err(Into::into),
        Some(topic) if topic.name != configured_topic => {
            return Err(CreatorError::TopicMismatch { configured_topic, followed_topic: topic.name.clone() });
        }
        Some(_) => {}
    }
    for topic in followed_topics {
        if halts::check_topic_identity(
            topic,
            cluster_client.id(),
            cluster_client.find_topic(&topic.name).await?.as_ref(),
        )
        .is_none()
        {
            cluster_client.check_topic(&topic.name, topic.role).await?;
        }
    }
    Ok(())
}
