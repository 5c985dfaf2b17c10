//! Assembles a forwarder, and runs its tasks beside its listener.

use std::sync::Arc;

use annal_destinations::{AddressPolicy, GuardedClient};
use annal_gateway::RecordSink;
use axum::Router;
use tokio_util::sync::CancellationToken;

use crate::api::build_routes;
use crate::change_log::ChangeLog;
use crate::cipher::SecretCipher;
use crate::cleanup::run_cleanup_loop;
use crate::context::{Deployment, ForwarderContext};
use crate::feed::FeedClient;
use crate::memory_budget::MemoryBudget;
use crate::state::StateStore;
use crate::supervisor::supervise_workers;

/// The flag that selects the networks which destinations may use.
#[derive(Default, clap::Args)]
pub struct NetworkArgs {
    /// Comma-separated networks that destinations may use in addition to public ones, also over plain HTTP
    #[arg(long, env = "ANNAL_ALLOWED_DESTINATION_NETWORKS", value_name = "CIDR[,CIDR…]")]
    allowed_destination_networks: Option<AddressPolicy>,
}

/// A forwarder that has read its state.
#[derive(Clone)]
pub struct Forwarder {
    pub(crate) context: Arc<ForwarderContext>,
}

impl Forwarder {
    pub(crate) fn new(
        deployment: Deployment,
        state: StateStore,
        feed: FeedClient,
        sink: impl RecordSink,
        cipher: SecretCipher,
        network_args: NetworkArgs,
    ) -> Self {
        let address_policy = network_args.allowed_destination_networks.unwrap_or_default();
        let context = ForwarderContext {
            deployment,
            state,
            feed,
            change_log: ChangeLog::new(sink),
            cipher,
            guarded_client: GuardedClient::new(address_policy.clone()),
            address_policy,
            memory_budget: MemoryBudget::new(),
        };
        Self { context: Arc::new(context) }
    }

    /// Builds the routes under `/v1/accounts/{account}/destinations`.
    pub fn build_routes(&self) -> Router {
        build_routes(self.context.clone())
    }

    /// Delivers until `shutdown` is cancelled, and returns once the cursors are stored.
    pub async fn run_until_shutdown(&self, shutdown: &CancellationToken) {
        let context = &self.context;
        // The last heartbeat follows the last checkpoint, so that the next owner repeats no entry.
        let workers_exited = CancellationToken::new();
        let worker_future = async {
            supervise_workers(context.clone(), shutdown).await;
            workers_exited.cancel();
        };
        let heartbeat_future = async {
            if let Deployment::Cluster(membership) = &context.deployment {
                membership.run_heartbeats(&context.state, &context.feed, &workers_exited).await;
            }
        };
        tokio::join!(
            worker_future,
            heartbeat_future,
            shutdown.run_until_cancelled(run_cleanup_loop(&context.state))
        );
    }
}
