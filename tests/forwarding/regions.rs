//! Starts stacks and forwarders on one log.

use annal_server::write_private_file;
use rustix::process::Signal;
use tempfile::TempDir;

use super::destination::LOOPBACK_NETWORK;
use crate::harness::{ApiClient, Database, Server, Stack, TestLog};

/// A log, and the key and the token that its forwarders share.
pub struct Deployment {
    pub log: TestLog,
    secret_directory: TempDir,
}

/// A stack with a running creator.
pub struct Region {
    pub stack: Stack,
    pub creator: Server,
}

/// A running `annal-forwarder`.
pub struct RunningForwarder {
    pub server: Server,
    pub api_client: ApiClient,
}

impl Deployment {
    pub async fn new() -> Self {
        let log = TestLog::new(2).await;
        let secret_directory = TempDir::new().unwrap();
        annal_forwarder::ensure_destination_key(&secret_directory.path().join("key")).unwrap();
        let token = log.create_token("--account * --scope read").await;
        write_private_file(&secret_directory.path().join("token"), &token).unwrap();
        Self { log, secret_directory }
    }

    pub async fn start_region(&self) -> Region {
        self.start_region_on(Database::new().await).await
    }

    pub async fn start_region_on(&self, database: Database) -> Region {
        let stack = Stack::with_database(&self.log, database).await;
        Region { creator: stack.start_creator_and_catch_up(&self.log).await, stack }
    }

    /// Starts a forwarder of `region` under `stack_name`, and waits for its first heartbeat. The delivery stacks are
    /// `east` and `west`, in that order.
    pub async fn start_forwarder(
        &self,
        region: &Region,
        stack_name: &str,
        takeover_timeout: &str,
    ) -> RunningForwarder {
        let server = (self.log.build_program("annal-forwarder"))
            .env("ANNAL_STACK", stack_name)
            .env("ANNAL_DELIVERY_STACKS", "east,west")
            .env("ANNAL_URL", &region.stack.api_client.url)
            .env("ANNAL_TOKEN_FILE", self.secret_directory.path().join("token"))
            .env("ANNAL_DESTINATION_KEY", self.secret_directory.path().join("key"))
            .env("ANNAL_ALLOWED_DESTINATION_NETWORKS", LOOPBACK_NETWORK)
            .env("ANNAL_TAKEOVER_TIMEOUT", takeover_timeout)
            .start();
        let api_client = self.log.create_admin_client(&server).await;
        crate::harness::wait_until("/readyz", async || {
            (api_client.get("/readyz").await.status == 200).then_some(())
        })
        .await;
        RunningForwarder { server, api_client }
    }
}

impl RunningForwarder {
    /// Waits until this forwarder owns a number of active destinations that satisfies `predicate`.
    pub async fn wait_for_active_count(&self, predicate: impl Fn(f64) -> bool) {
        self.server.wait_for_metric("annal_destinations", &[("state", "active")], predicate).await;
    }

    /// Whether this forwarder has sent any request to a destination.
    pub async fn has_sent_requests(&self) -> bool {
        self.server.get_metrics().await.contains("annal_destination_requests_total{")
    }

    pub async fn kill(self) {
        self.server.send_signal(Signal::KILL);
        self.server.wait_for_exit().await;
    }
}
