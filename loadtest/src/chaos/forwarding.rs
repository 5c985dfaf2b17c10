//! Streams several accounts to unreliable receivers during the faults, and checks that none misses an entry (G16).

use std::time::Duration;

use anyhow::Result;
use rustix::process::Signal;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::constants::STEP_TIMEOUT;
use super::expected::ExpectedState;
use super::plan::Fault;
use super::run::ChaosRun;
use super::stack::Querier;
use crate::api::ServerApiClient;
use crate::findings::{Finding, Findings};
use crate::forward::{ReceiverBehavior, WebhookReceiver};
use crate::programs::Programs;
use crate::server::SupervisedServer;
use crate::wait::retry_until_success;
use crate::workload::Account;

/// The accounts that have a destination: large and small ones, with and without floors of their own.
const STREAMED_ACCOUNTS: [Account; 4] = [Account(2), Account(3), Account(9), Account(41)];
/// Shorter than every `LoseRegion` fault, so that the other region takes over.
const TAKEOVER_TIMEOUT: &str = "5s";

/// A stack's forwarder. Each fault that targets it holds `fault_lock` for its duration.
pub struct Forwarder {
    pub server: SupervisedServer,
    pub fault_lock: Mutex<()>,
}

impl Forwarder {
    pub fn start(programs: &Programs, stack_name: &str, querier: &Querier) -> Result<Self> {
        let programs = programs
            .with_setting("ANNAL_DELIVERY_STACKS", "east,west")
            .with_setting("ANNAL_URL", format!("http://{}", querier.api_client.get_address()?))
            .with_setting("ANNAL_TOKEN", &programs.token)
            .with_setting("ANNAL_DESTINATION_KEY", "destination.key")
            .with_setting("ANNAL_TAKEOVER_TIMEOUT", TAKEOVER_TIMEOUT)
            .with_setting("ANNAL_ALLOWED_DESTINATION_NETWORKS", "127.0.0.0/8");
        let server =
            SupervisedServer::start(&programs, "annal-forwarder", &format!("{stack_name}-forwarder"))?;
        Ok(Self { server, fault_lock: Mutex::new(()) })
    }

    /// Creates a destination with a receiver of its own for each of [`STREAMED_ACCOUNTS`].
    pub async fn create_destinations(&self, programs: &Programs) -> Result<Vec<(Account, WebhookReceiver)>> {
        let api_client = ServerApiClient::new(&self.server, programs)?;
        let listing = retry_until_success("the forwarder to serve", STEP_TIMEOUT, || {
            api_client.get_json::<IgnoredAny>("accounts/*/destinations", &[])
        });
        self.server.run_while_alive(listing).await?;
        let mut receivers = Vec::new();
        for account in STREAMED_ACCOUNTS {
            let receiver = WebhookReceiver::start()?;
            let url = receiver.get_url(ReceiverBehavior::Unreliable);
            let request = json!({"kind": "webhook", "url": url, "from_start": true});
            api_client.post_json::<IgnoredAny>(&format!("accounts/{account}/destinations"), &request).await?;
            receivers.push((account, receiver));
        }
        Ok(receivers)
    }
}

impl ChaosRun<'_> {
    pub async fn kill_forwarder(&self, fault: &Fault) -> Result<()> {
        let forwarder = fault.select_stack(&self.environment.forwarders);
        let _fault_guard = forwarder.fault_lock.lock().await;
        self.log_fault(fault, format_args!("kill {}", forwarder.server.name));
        forwarder.server.send_signal(Signal::KILL).await
    }

    /// Pauses the forwarder, the querier and the creators of the stack that normally delivers.
    pub async fn lose_region(&self, fault: &Fault) -> Result<()> {
        let stack = &self.environment.stacks[0];
        let forwarder = &self.environment.forwarders[0];
        let mut fault_guards = Vec::new();
        for fault_lock in
            stack.creators.iter().map(|creator| &creator.fault_lock).chain([&forwarder.fault_lock])
        {
            fault_guards.push(fault_lock.lock().await);
        }
        self.log_fault(
            fault,
            format_args!("pause the programs of {} for {:.1?}", stack.name, fault.duration),
        );
        for (signal, delay) in [(Signal::STOP, fault.duration), (Signal::CONT, Duration::ZERO)] {
            for server in stack.iter_servers().chain([&forwarder.server]) {
                server.send_signal(signal).await?;
            }
            sleep(delay).await;
        }
        Ok(())
    }

    /// Waits until each receiver has every entry of its account that no floor deletes.
    pub async fn verify_destinations(&self, expected: &ExpectedState) {
        for (account, receiver) in &self.environment.receivers {
            let expected_ids = || expected.accounts[account].entries.keys();
            receiver.stop_failing();
            let mut findings = Findings::default();
            for id in receiver.wait_for_ids(expected_ids(), STEP_TIMEOUT).await {
                findings.add_finding(Finding::Lost, format_args!("the destination of {account} lacks {id}"));
            }
            let description = format!(
                "{} entries at the destination of {account}, {} repeated, after {} failed requests",
                expected_ids().len(),
                receiver.count_repetitions(),
                receiver.count_failures()
            );
            self.report_findings(description, findings);
        }
    }
}
