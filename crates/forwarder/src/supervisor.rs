//! Runs one worker for each destination that this forwarder owns, and publishes their metrics.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use annal_publisher::now;
use annal_shared::EntryId;
use annal_shared::destinations::{DestinationState, LossReason};
use tokio::task::{JoinError, JoinSet};
use tokio_util::sync::CancellationToken;

use crate::context::ForwarderContext;
use crate::delivery::{Worker, run_worker};

/// How often ownership is evaluated. A change to a configuration triggers an evaluation at once.
const EVALUATION_INTERVAL: Duration = Duration::from_millis(250);

/// The running workers, by destination ID. A worker is removed only after it has stored its final progress, so its
/// replacement starts from that progress.
struct Supervisor {
    context: Arc<ForwarderContext>,
    workers: HashMap<EntryId, Arc<Worker>>,
    tasks: JoinSet<EntryId>,
    is_owner: bool,
}

/// Runs until `shutdown` is cancelled and every worker has exited.
pub(crate) async fn supervise_workers(context: Arc<ForwarderContext>, shutdown: &CancellationToken) {
    for reason in LossReason::ALL {
        metrics::counter!("annal_destination_losses_total", "reason" => reason.as_str()).increment(0);
    }
    let mut change_receiver = context.state.replica.subscribe_to_changes();
    let mut supervisor =
        Supervisor { context, workers: HashMap::new(), tasks: JoinSet::new(), is_owner: false };
    while !shutdown.is_cancelled() {
        supervisor.reconcile_workers();
        supervisor.publish_metrics();
        tokio::select! {
            Some(join_result) = supervisor.tasks.join_next() => supervisor.remove_worker(join_result),
            _ = change_receiver.changed() => {}
            () = tokio::time::sleep(EVALUATION_INTERVAL) => {}
            () = shutdown.cancelled() => {}
        }
        while let Some(join_result) = supervisor.tasks.try_join_next() {
            supervisor.remove_worker(join_result);
        }
    }
    supervisor.workers.values().for_each(|worker| worker.stop.cancel());
    supervisor.tasks.join_all().await;
}

impl Supervisor {
    /// Removes the worker that has exited, or propagates its panic.
    fn remove_worker(&mut self, join_result: Result<EntryId, JoinError>) {
        match join_result.map_err(JoinError::try_into_panic) {
            Ok(destination_id) => _ = self.workers.remove(&destination_id),
            Err(Ok(panic_payload)) => std::panic::resume_unwind(panic_payload),
            // The runtime is shutting down.
            Err(Err(_)) => {}
        }
    }

    /// Stops each worker whose destination has changed or has another owner, and starts the missing workers.
    fn reconcile_workers(&mut self) {
        let forwarder_id = self.context.get_forwarder_id();
        let owners = self.context.get_owners();
        let is_owner = owners.as_ref().is_some_and(|owners| owners.forwarder_ids.contains(&forwarder_id));
        if std::mem::replace(&mut self.is_owner, is_owner) != is_owner {
            let delivering_stack = owners.as_ref().map(|owners| owners.stack.as_str());
            tracing::info!(
                is_delivering = is_owner,
                delivering_stack,
                "the ownership of destinations changed"
            );
        }
        let mut configurations: HashMap<_, _> =
            (self.context.state.replica.read_view().list_configurations())
                .map(|configuration| (configuration.definition.id, configuration))
                .collect();
        let unowned_count = if owners.is_some() { 0 } else { configurations.len() };
        metrics::gauge!("annal_destinations_unowned").set(unowned_count as f64);
        configurations.retain(|id, _| {
            owners.as_ref().and_then(|owners| owners.select_owner(*id)) == Some(forwarder_id)
        });

        for (destination_id, worker) in &self.workers {
            let latest_version =
                configurations.remove(destination_id).map(|configuration| configuration.get_version());
            if latest_version != Some(worker.configuration.get_version()) {
                worker.stop.cancel();
            }
        }
        for (destination_id, configuration) in configurations {
            let worker = Arc::new(Worker::new(self.context.clone(), configuration));
            self.workers.insert(destination_id, worker.clone());
            self.tasks.spawn(async move {
                run_worker(&worker).await;
                destination_id
            });
        }
    }

    fn publish_metrics(&self) {
        let current_time = now();
        let mut counts_by_state = HashMap::<_, u32>::new();
        let mut max_lag_seconds = 0.0_f64;
        for worker in self.workers.values() {
            let progress = worker.progress.borrow();
            let state = worker.configuration.get_state(&progress);
            *counts_by_state.entry(state).or_default() += 1;
            if matches!(state, DestinationState::Active | DestinationState::Retrying) {
                max_lag_seconds = max_lag_seconds.max(progress.get_lag_seconds(current_time));
            }
        }
        for state in DestinationState::ALL {
            let destination_count = counts_by_state.get(state).copied().unwrap_or_default();
            metrics::gauge!("annal_destinations", "state" => state.as_str()).set(destination_count);
        }
        metrics::gauge!("annal_destination_lag_seconds").set(max_lag_seconds);
    }
}
