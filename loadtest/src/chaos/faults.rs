//! Injects each kind of fault, and recovers from it.

mod brokers;
mod databases;
mod outage;
mod producers;

use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Signal;
use tokio::time::sleep;

use super::plan::{Fault, FaultKind, NetworkLink, ObjectStoreFault};
use super::proxy::{LinkState, Proxy};
use super::run::ChaosRun;
use outage::{KILL_OUTAGE, PAUSE_OUTAGE};

impl ChaosRun<'_> {
    /// Waits for earlier faults on the same target, and returns when this fault has ended.
    pub async fn inject_fault(&self, fault: &Fault) -> Result<()> {
        let result = match fault.kind {
            FaultKind::KillBroker => self.inject_broker_outage(fault, KILL_OUTAGE).await,
            FaultKind::PauseBroker => self.inject_broker_outage(fault, PAUSE_OUTAGE).await,
            FaultKind::IsolateBroker => self.isolate_broker(fault).await,
            FaultKind::KillCreator => self.signal_creator(fault, Signal::KILL).await,
            FaultKind::PauseCreator => self.signal_creator(fault, Signal::STOP).await,
            FaultKind::KillForwarder => self.kill_forwarder(fault).await,
            FaultKind::LoseRegion => self.lose_region(fault).await,
            FaultKind::KillPostgres => self.inject_primary_outage(fault, KILL_OUTAGE).await,
            FaultKind::PausePostgres => self.inject_primary_outage(fault, PAUSE_OUTAGE).await,
            FaultKind::PauseStandbyReplay => self.pause_standby_replay(fault).await,
            FaultKind::DelayStandbyReplay => self.delay_standby_replay(fault).await,
            FaultKind::Disconnect(link) => {
                // Blocking first drops the responses to requests that have already taken effect.
                let state_sequences =
                    [&[LinkState::Disconnected][..], &[LinkState::Blocked, LinkState::Disconnected]];
                self.apply_link_states(fault, link, fault.select_option::<&[_]>(&state_sequences)).await
            }
            FaultKind::Delay(link) => {
                let delay = Duration::from_millis(*fault.select_option(&[20, 100, 500]));
                self.apply_link_states(fault, link, &[LinkState::Delayed(delay)]).await
            }
            FaultKind::Restore(backup_kind) => self.restore_database(fault, backup_kind).await,
            FaultKind::ObjectStore(store_fault) => self.inject_object_store_fault(fault, store_fault).await,
            FaultKind::SkewClock => self.skew_clock(fault).await,
            FaultKind::AbortTransaction => self.abort_transaction(fault).await,
        };
        result.with_context(|| format!("fault {} ({:?}) failed", fault.fault_number, fault.kind))
    }

    /// Sends SIGKILL to one creator, or SIGSTOP and then SIGCONT after the fault's duration.
    async fn signal_creator(&self, fault: &Fault, signal: Signal) -> Result<()> {
        let creator = fault.select_option(&fault.select_stack(&self.environment.stacks).creators);
        let _fault_guard = creator.fault_lock.lock().await;
        creator.server.send_signal(signal).await?;
        if signal == Signal::KILL {
            self.log_fault(fault, format_args!("kill {}", creator.server.name));
            return Ok(());
        }
        self.log_fault(fault, format_args!("pause {} for {:.1?}", creator.server.name, fault.duration));
        sleep(fault.duration).await;
        creator.server.send_signal(Signal::CONT).await
    }

    async fn inject_object_store_fault(&self, fault: &Fault, store_fault: ObjectStoreFault) -> Result<()> {
        let stack = fault.select_stack(&self.environment.stacks);
        let proxy = stack
            .object_store_proxy
            .as_ref()
            .with_context(|| format!("{} has no object store", stack.name))?;
        let state = match store_fault {
            ObjectStoreFault::Unreachable => LinkState::Disconnected,
            ObjectStoreFault::Unresponsive => LinkState::Blocked,
            // Each limit exceeds the size of a request's headers, so that a body is truncated.
            ObjectStoreFault::TruncatedTransfers => {
                LinkState::Truncated(*fault.select_option(&[2000, 6000, 30_000]))
            }
        };
        self.apply_proxy_states(fault, proxy, &format!("{} to the object store", stack.name), &[state]).await;
        Ok(())
    }

    async fn apply_link_states(&self, fault: &Fault, link: NetworkLink, states: &[LinkState]) -> Result<()> {
        let stack = fault.select_stack(&self.environment.stacks);
        let (proxy, client_name, server_name) = match link {
            NetworkLink::CreatorsToDatabase => (&stack.database_proxy, stack.name, "PostgreSQL"),
            NetworkLink::CreatorsToKafka => (&stack.kafka_proxy, stack.name, "Kafka"),
            NetworkLink::ProducersToKafka => (&self.environment.producer_proxy, "the producers", "Kafka"),
            NetworkLink::QuerierToStandbys => {
                (&self.environment.standby_group.balancer, "the querier", "the standbys")
            }
        };
        self.apply_proxy_states(fault, proxy, &format!("{client_name} to {server_name}"), states).await;
        Ok(())
    }

    /// Applies each of `states` in turn, for an equal part of the fault's duration.
    async fn apply_proxy_states(&self, fault: &Fault, proxy: &Proxy, link_name: &str, states: &[LinkState]) {
        let proxy_control = proxy.control.lock().await;
        self.log_fault(fault, format_args!("link from {link_name} is {states:?} for {:.1?}", fault.duration));
        for state in states {
            proxy_control.set_state(*state);
            sleep(fault.duration / states.len() as u32).await;
        }
        proxy_control.set_state(LinkState::Healthy);
    }
}
