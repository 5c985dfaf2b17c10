//! The background check, with which a stack notices that its stored records no longer match their trees (G14).
//!
//! It reads all history in passes. Its cursor is in the database, so a pass survives restarts and changes of leader.

mod results;

use std::sync::Arc;
use std::time::{Duration, Instant};

use annal_server::parse_duration;
use annal_store::proof::{CheckStep, TreeCheck};
use annal_store::{Connection, ConnectionProfile, Database, Result, StoreError, read_in_snapshot};
use tokio::sync::watch;

use crate::error::CreatorError;
use crate::lag::LagTracker;
use crate::lease::Membership;
use crate::sessions::{SessionFactory, run_preemptible_step};
use crate::task::Task;

/// The check sleeps for this multiple of the time that it has worked, so it uses at most 5% of one connection.
const SLEEP_TO_WORK_RATIO: u32 = 19;
/// The work after which the check saves its cursor and sleeps.
const WORK_SLICE: Duration = Duration::from_millis(100);
/// The longest delay of a process's first pass, which checks a restored database soon without slowing start-up.
const MAX_INITIAL_DELAY: Duration = Duration::from_secs(30);
/// The longest sleep after a slice, even if the slice waited for a lock or for the object store.
const MAX_SLEEP: Duration = Duration::from_secs(60);
/// How often an idle check tests whether it should run.
const IDLE_INTERVAL: Duration = Duration::from_secs(1);
const TASK_NAME: &str = "tree-check";

// This is not a doc comment, because clap would use it as a command's description.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct TreeCheckSettings {
    /// The pause between two checks of all stored entries against their Merkle trees
    #[arg(long, env = "ANNAL_TREE_CHECK_INTERVAL", value_name = "TIME", default_value = "10m", value_parser = parse_interval)]
    pub tree_check_interval: Duration,
}

fn parse_interval(duration_text: &str) -> Result<Duration, String> {
    parse_duration(duration_text).map_err(|error| format!("ANNAL_TREE_CHECK_INTERVAL {error}"))
}

/// Schedules the passes of one connection.
struct CheckLoop {
    interval: Duration,
    /// The pass in progress.
    check: Option<TreeCheck>,
    /// Whether the pass has left a tree unchecked.
    has_unchecked_tree: bool,
    idle_since: Instant,
    /// The time from `idle_since` until the next pass.
    idle_duration: Duration,
}

impl CheckLoop {
    fn new(TreeCheckSettings { tree_check_interval: interval }: TreeCheckSettings) -> Self {
        let idle_duration = interval.min(MAX_INITIAL_DELAY);
        Self { interval, check: None, has_unchecked_tree: false, idle_since: Instant::now(), idle_duration }
    }

    /// Works for about `WORK_SLICE` if a pass is due, and returns how long to sleep.
    async fn run_iteration(&mut self, connection: &mut Connection) -> Result<Duration> {
        let remaining_idle_time = self.idle_duration.saturating_sub(self.idle_since.elapsed());
        if !remaining_idle_time.is_zero() {
            return Ok(remaining_idle_time.min(IDLE_INTERVAL));
        }
        let started_at = Instant::now();
        match self.run_slice(connection).await {
            Ok(()) => {}
            // The database is restored, so its own cursor applies once it serves again.
            Err(StoreError::NotServing) => return Ok(IDLE_INTERVAL),
            Err(error) => return Err(error),
        }
        results::publish_gauges(connection).await?;
        Ok((started_at.elapsed() * SLEEP_TO_WORK_RATIO).min(MAX_SLEEP))
    }

    async fn run_slice(&mut self, connection: &mut Connection) -> Result<()> {
        let mut check = match self.check.take() {
            Some(check) => check,
            None => TreeCheck::new(results::start_or_resume_pass(connection).await?),
        };
        let started_at = Instant::now();
        while started_at.elapsed() < WORK_SLICE {
            let step = read_in_snapshot!(connection, None, check.run_step(connection).await)?;
            metrics::counter!("annal_tree_check_leaves_total")
                .increment(std::mem::take(&mut check.leaf_count));
            match step {
                CheckStep::Intact(tree_key) => results::delete_mismatch(connection, tree_key).await?,
                CheckStep::Altered(tree_key, mismatch) | CheckStep::Corrupt(tree_key, mismatch) => {
                    results::store_mismatch(connection, tree_key, &mismatch).await?;
                }
                CheckStep::Unchecked(error) => {
                    tracing::warn!(%error, "cannot check a tree");
                    self.has_unchecked_tree |= !matches!(error, StoreError::TreeMismatch(_));
                }
                CheckStep::Complete => {
                    self.idle_since = Instant::now();
                    self.idle_duration = self.interval;
                    return results::end_pass(connection, !std::mem::take(&mut self.has_unchecked_tree))
                        .await;
                }
                _ => {}
            }
        }
        results::save_cursor(connection, check.cursor).await?;
        self.check = Some(check);
        Ok(())
    }
}

/// Runs the check in the leader.
pub(crate) struct TreeCheckTask {
    pub settings: TreeCheckSettings,
    pub sessions: SessionFactory,
    pub membership: watch::Receiver<Option<Membership>>,
    pub lag_tracker: Arc<LagTracker>,
}

impl Task for TreeCheckTask {
    const LABEL: &str = "tree_check";

    async fn run_attempt(&mut self) -> Result<(), CreatorError> {
        results::reset_gauges();
        let _ = self.membership.wait_for(Membership::is_leader).await;
        let mut connection = self.sessions.open_writer_connection(TASK_NAME).await?;
        results::publish_gauges(&mut connection).await?;
        let mut check_loop = CheckLoop::new(self.settings);
        while Membership::is_leader(&self.membership.borrow()) {
            let mut sleep_duration = IDLE_INTERVAL;
            // During a backlog the partition workers get the CPU.
            if !self.lag_tracker.has_backlog() {
                let iteration = check_loop.run_iteration(&mut connection);
                sleep_duration = run_preemptible_step(&self.sessions, TASK_NAME, iteration).await?;
            }
            tokio::time::sleep(sleep_duration).await;
        }
        Ok(())
    }
}

/// Starts a task that runs the check in `annal dev`, on a connection of its own.
pub fn start_embedded_tree_check(database: Database, settings: TreeCheckSettings) {
    annal_server::spawn_supervised_task("tree check", async move {
        results::reset_gauges();
        while let Err(error) = run_embedded_check(&database, settings).await {
            tracing::warn!(%error, "cannot check the trees");
            tokio::time::sleep(IDLE_INTERVAL).await;
        }
    });
}

async fn run_embedded_check(database: &Database, settings: TreeCheckSettings) -> Result<()> {
    let mut connection = database.connect(ConnectionProfile::Admin, "annal dev").await?;
    results::publish_gauges(&mut connection).await?;
    let mut check_loop = CheckLoop::new(settings);
    loop {
        tokio::time::sleep(check_loop.run_iteration(&mut connection).await?).await;
    }
}
