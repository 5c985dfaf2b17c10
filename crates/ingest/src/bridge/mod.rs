//! The bridge, which consumes Debezium change topics and publishes the changes as entries.

mod change;
mod convert;
mod dependencies;
mod details;
mod encoding;
mod error;
mod guard;
mod id;
mod map;
mod old_row;
mod placeholders;
mod preflight;
mod preview;
mod record;
mod settings;
mod topic;
mod unknown;
mod worker;

use std::sync::Arc;
use std::time::{Duration, Instant};

use annal_publisher::Publisher;
pub use convert::{ConvertedChange, UnmappedChange};
pub use error::BridgeError;
use futures_util::future::try_join_all;
pub use map::ChangeMap;
use metrics::gauge;
pub use preflight::{ConnectorConfig, ConnectorConfigError, check_tables};
pub use preview::preview_topic;
pub use record::ChangeRecord;
pub use settings::{BridgeCounts, BridgeSettings, SourceAssumptions};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use worker::TopicWorker;

/// The `delivery_timeout` of the bridge's [`Publisher`].
pub const DELIVERY_TIMEOUT: Duration = Duration::from_secs(10);
/// Shorter than Kubernetes' default termination grace period of 30 seconds. An interrupted batch is read again
/// after a restart.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(20);
const LAG_REPORT_INTERVAL: Duration = Duration::from_secs(1);

/// Runs one worker for each `(topic name, map)` in `routes`, until `shutdown` is cancelled or a worker fails with a
/// permanent error.
pub async fn run_bridge(
    settings: BridgeSettings,
    publisher: Publisher,
    routes: Vec<(String, ChangeMap)>,
    shutdown: &CancellationToken,
) -> Result<BridgeCounts, BridgeError> {
    let publisher = Arc::new(publisher);
    let settings = Arc::new(settings);
    let worker_shutdown = shutdown.child_token();
    // If one worker fails, returning from this function stops the others.
    let _shutdown_guard = worker_shutdown.drop_guard_ref();
    let workers = routes.into_iter().map(|(topic_name, change_map)| {
        supervise_worker(TopicWorker {
            settings: settings.clone(),
            publisher: publisher.clone(),
            topic_name: topic_name.into(),
            change_map,
            shutdown: worker_shutdown.clone(),
            caught_up_at: watch::Sender::new(Instant::now()),
            topic_id: None,
            counts: BridgeCounts::default(),
        })
    });
    let shutdown_deadline = async {
        shutdown.cancelled().await;
        tokio::time::sleep(SHUTDOWN_TIMEOUT).await;
    };
    let mut total_counts = BridgeCounts::default();
    tokio::select! {
        result = try_join_all(workers) => {
            for worker_counts in result? {
                total_counts += worker_counts;
            }
        }
        () = shutdown_deadline => tracing::warn!("stopping with a batch still in progress"),
    }
    Ok(total_counts)
}

/// Runs `worker` on a blocking thread. The lag gauge is updated from this task, so that it keeps rising while the
/// worker is blocked.
async fn supervise_worker(worker: TopicWorker) -> Result<BridgeCounts, BridgeError> {
    let topic_name = worker.topic_name.clone();
    let lag_gauge = gauge!("annal_bridge_lag_seconds", "topic" => topic_name);
    let caught_up_at = worker.caught_up_at.subscribe();
    let mut task = tokio::task::spawn_blocking(move || worker.run_until_shutdown());
    loop {
        lag_gauge.set(caught_up_at.borrow().elapsed());
        if let Ok(result) = tokio::time::timeout(LAG_REPORT_INTERVAL, &mut task).await {
            return result.expect("a bridge worker must not panic");
        }
    }
}
