//! Tracks the stack's progress with one polling loop for the entire process, regardless of the number of
//! waiting requests.

mod replicas;

use std::sync::Arc;
use std::time::{Duration, Instant};

use annal_server::spawn_supervised_task;
use annal_shared::Time;
use annal_store::read::{CopyState, SharedBaseline, StackState, WatermarkBaseline};
use annal_store::{Connection, ConnectionProfile, Database, StoreError};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

/// The tracker polls, because a standby does not support LISTEN. The interval is shortest just after a
/// request starts to wait, and grows with the wait.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(2);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(250);
/// A sample older than `MAX_SAMPLE_AGE` counts as a failure to read the database.
const MAX_SAMPLE_AGE: Duration = Duration::from_secs(3);
/// How long `has_recently_served` stays true after the last serving poll. The tracker's standby may need that time
/// to replay what a read has observed on another standby.
const SERVING_GRACE_PERIOD: Duration = Duration::from_secs(2);
/// While requests wait, the poll interval is the time since the latest poll request divided by
/// `POLL_BACKOFF_DIVISOR`.
const POLL_BACKOFF_DIVISOR: u32 = 8;
/// How long a request may continue to wait after shutdown begins.
const SHUTDOWN_GRACE_PERIOD: Duration = MAX_POLL_INTERVAL.saturating_mul(4);

/// The result of the latest poll.
struct StateSample {
    /// The state of the database copy (the primary or a standby) that the tracker is connected to.
    copy_state: CopyState,
    /// When the poll started.
    polled_at: Instant,
    /// False from a failed poll until the next successful one.
    is_live: bool,
    /// False if the database is restored, an old copy, or behind the progress that this querier has observed.
    is_serving: bool,
    last_serving_at: Option<Instant>,
    /// The `record_count` at `last_serving_at`.
    served_record_count: i64,
    /// The database's time at this poll, if the stack has caught up since its server started.
    caught_up_at: Option<Time>,
}

impl StateSample {
    /// Returns the state unless the latest poll failed or is older than `MAX_SAMPLE_AGE`.
    fn get_live_state(&self) -> Option<&Arc<StackState>> {
        (self.is_live && self.polled_at.elapsed() < MAX_SAMPLE_AGE).then_some(&self.copy_state.stack)
    }

    fn get_serving_state(&self) -> Option<&Arc<StackState>> {
        self.get_live_state().filter(|_| self.is_serving)
    }
}

/// Publishes the stack's state to requests and probes.
pub(crate) struct ProgressTracker {
    /// The most advanced state that this querier has observed, which every later read must reach.
    pub baseline: SharedBaseline,
    sample_sender: watch::Sender<StateSample>,
    /// A connection to a more current replica, which replaces the tracker's connection at the next poll.
    replacement_connection: Mutex<Option<Connection>>,
    /// Notified when a request starts to wait, to trigger an immediate poll.
    poll_requested: Notify,
    shutdown: CancellationToken,
}

impl ProgressTracker {
    /// Reads the first sample from `connection`, and spawns the polling loop and the replica search.
    pub async fn start_polling(
        database: Database,
        mut connection: Connection,
        shutdown: CancellationToken,
    ) -> Result<Arc<Self>, StoreError> {
        let state = CopyState::read_from_database(&mut connection).await?;
        let state_sample = StateSample {
            copy_state: CopyState::default(),
            polled_at: Instant::now(),
            is_live: false,
            is_serving: false,
            last_serving_at: None,
            served_record_count: 0,
            caught_up_at: None,
        };
        let tracker = Arc::new(Self {
            baseline: SharedBaseline::default(),
            sample_sender: watch::Sender::new(state_sample),
            replacement_connection: Mutex::default(),
            poll_requested: Notify::new(),
            shutdown,
        });
        tracker.publish_state(state, &WatermarkBaseline::default(), Instant::now());
        spawn_supervised_task("replica search", tracker.clone().search_replicas(database.clone()));
        spawn_supervised_task("progress tracker", tracker.clone().run_poll_loop(database, connection));
        Ok(tracker)
    }

    /// Polls the database and publishes each result, until the process exits.
    async fn run_poll_loop(self: Arc<Self>, database: Database, connection: Connection) {
        let mut connection = Some(connection);
        let mut last_requested_at = Instant::now();
        loop {
            let polled_at = Instant::now();
            let baseline = self.get_poll_baseline();
            connection = self.replacement_connection.lock().take().or(connection);
            match poll_database(&database, &mut connection).await {
                Ok(state) => self.publish_state(state, &baseline, polled_at),
                Err(error) => {
                    if self
                        .sample_sender
                        .send_if_modified(|state_sample| std::mem::take(&mut state_sample.is_live))
                    {
                        tracing::warn!(%error, "cannot read the stack's progress");
                    }
                    tokio::time::sleep(MAX_POLL_INTERVAL).await;
                }
            }
            metrics::gauge!("annal_lag_seconds").set(self.get_lag());
            // An entry is searchable as soon as it is applied.
            metrics::gauge!("annal_search_lag_seconds").set(0);

            tokio::time::sleep(MIN_POLL_INTERVAL).await;
            let has_waiters = self.sample_sender.receiver_count() > 0;
            let poll_interval = if has_waiters {
                (last_requested_at.elapsed() / POLL_BACKOFF_DIVISOR).min(MAX_POLL_INTERVAL)
            } else {
                MAX_POLL_INTERVAL
            };
            let remaining_interval = poll_interval.saturating_sub(MIN_POLL_INTERVAL);
            if tokio::time::timeout(remaining_interval, self.poll_requested.notified()).await.is_ok() {
                last_requested_at = Instant::now();
            }
        }
    }

    /// Returns the baseline that a poll must reach: every erasure that the querier has observed, but only the
    /// entries that the tracker itself has observed. Under constant writes, some read has always observed more
    /// entries on another standby.
    fn get_poll_baseline(&self) -> WatermarkBaseline {
        let mut baseline = self.baseline.get();
        baseline.watermark.record_count =
            baseline.watermark.record_count.min(self.sample_sender.borrow().served_record_count);
        baseline
    }

    /// Stores a successful poll as the current sample, and wakes the waiting requests.
    fn publish_state(&self, state: CopyState, baseline: &WatermarkBaseline, polled_at: Instant) {
        let is_serving = state.is_serving(baseline);
        if is_serving {
            self.baseline.raise_watermark(state.progress.watermark);
            self.baseline.set_verified_at(state.stack.now);
        }
        self.sample_sender.send_modify(|state_sample| {
            if state_sample.is_serving && !is_serving {
                tracing::warn!(
                    found = ?state.progress,
                    expected = ?baseline,
                    "the database is restored, an old copy, or behind the progress that this querier has observed"
                );
            }
            if state.progress.watermark.record_count < state_sample.served_record_count {
                state_sample.caught_up_at = None;
            }
            let was_caught_up =
                state_sample.caught_up_at.is_some_and(|caught_up_at| state.progress.is_valid_since_start(caught_up_at));
            let is_caught_up = state.has_caught_up_since_start() || (state.stack.caught_up && was_caught_up);
            state_sample.caught_up_at = is_caught_up.then_some(state.stack.now);
            if is_serving {
                state_sample.last_serving_at = Some(polled_at);
                state_sample.served_record_count = state.progress.watermark.record_count;
            }
            state_sample.copy_state = state;
            state_sample.polled_at = polled_at;
            state_sample.is_live = true;
            state_sample.is_serving = is_serving;
        });
    }

    /// Whether the stack was serving recently, so that a read whose connection is stale should retry on
    /// another.
    pub fn has_recently_served(&self) -> bool {
        self.sample_sender
            .borrow()
            .last_serving_at
            .is_some_and(|last_serving_at| last_serving_at.elapsed() < SERVING_GRACE_PERIOD)
    }

    /// The stack's lag, which continues to increase while the database cannot be read.
    pub fn get_lag(&self) -> Duration {
        let state_sample = self.sample_sender.borrow();
        state_sample.copy_state.stack.max_lag() + state_sample.polled_at.elapsed()
    }

    /// Whether the stack is serving and has caught up, and the querier is not shutting down.
    pub fn is_ready(&self) -> bool {
        let state_sample = self.sample_sender.borrow();
        !self.shutdown.is_cancelled()
            && state_sample.get_serving_state().is_some()
            && state_sample.caught_up_at.is_some()
    }

    /// Returns the latest state, or `None` while the database cannot be read or the stack is not serving.
    pub fn get_serving_state(&self) -> Option<Arc<StackState>> {
        self.sample_sender.borrow().get_serving_state().cloned()
    }

    /// Waits up to `timeout` for a state in which the stack is serving and `predicate` is true. With
    /// `must_be_fresh`, only a poll that started after this call counts.
    pub async fn wait_until(
        &self,
        predicate: impl Fn(&StackState) -> bool,
        timeout: Duration,
        must_be_fresh: bool,
    ) -> Option<Arc<StackState>> {
        let mut sample_receiver = self.sample_sender.subscribe();
        let started_at = Instant::now();
        let wait_for_state = async {
            let mut should_request_poll = true;
            loop {
                let (state, polled_at) = {
                    let state_sample = sample_receiver.borrow_and_update();
                    (state_sample.get_serving_state().cloned(), state_sample.polled_at)
                };
                let state =
                    state.filter(|state| (polled_at >= started_at || !must_be_fresh) && predicate(state));
                // Report a timeout only from a sample polled after `started_at + timeout`, so that a zero
                // timeout still polls once.
                if state.is_some() || polled_at > started_at + timeout {
                    return state;
                }
                if std::mem::take(&mut should_request_poll) {
                    self.poll_requested.notify_one();
                }
                sample_receiver.changed().await.ok()?;
            }
        };
        // During shutdown, a short wait may still finish, so that a restart does not fail fast requests.
        let shutdown_deadline = async {
            self.shutdown.cancelled().await;
            tokio::time::sleep(SHUTDOWN_GRACE_PERIOD).await;
        };
        tokio::select! {
            state = tokio::time::timeout(timeout + MAX_SAMPLE_AGE, wait_for_state) => state.ok()?,
            () = shutdown_deadline => None,
        }
    }
}

/// Reads the stack's state. Reconnects if
/// `cached_connection` is `None`, and leaves it `None` after an error.
async fn poll_database(
    database: &Database,
    cached_connection: &mut Option<Connection>,
) -> Result<CopyState, StoreError> {
    let mut connection = match cached_connection.take() {
        Some(connection) => connection,
        None => database.connect_and_check_schema(ConnectionProfile::Read, "annal-querier").await?,
    };
    let state = CopyState::read_from_database(&mut connection).await?;
    *cached_connection = Some(connection);
    Ok(state)
}
