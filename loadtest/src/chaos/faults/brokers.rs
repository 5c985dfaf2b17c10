//! Faults of one Kafka broker: it is killed, paused, or unreachable from one stack's creators.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::join_all;
use tokio::time::sleep;

use super::outage::{KILL_OUTAGE, Outage};
use crate::chaos::check::progress::{StatusSample, TopicPartition, find_stalled_partitions};
use crate::chaos::constants::{ENTRY_TOPIC, ERASURE_TOPIC, STEP_TIMEOUT};
use crate::chaos::plan::Fault;
use crate::chaos::proxy::LinkState;
use crate::chaos::publish_log::Erasure;
use crate::chaos::run::ChaosRun;
use crate::chaos::stack::Stack;
use crate::cluster::PartitionMetadata;
use crate::findings::Finding;
use crate::served::RedactionExtent;
use crate::wait::retry_until_success;
use crate::workload::RecordRoute;

/// The time in which each partition of a reachable broker must advance.
const PROGRESS_TIMEOUT: Duration = Duration::from_secs(60);

impl ChaosRun<'_> {
    /// Kills or pauses the leader of one partition, and recovers that broker after the fault's duration.
    pub(super) async fn inject_broker_outage(&self, fault: &Fault, outage: Outage) -> Result<()> {
        let kafka_services = self.environment.kafka_services.lock().await;
        // While a replica lags after an earlier fault, there may be no candidate for the new leader.
        let partitions = self.wait_for_replicas_in_sync(ENTRY_TOPIC).await?;
        let &PartitionMetadata { id, leader, .. } = fault.select_option(&partitions);
        self.log_fault(
            fault,
            format_args!("{} broker {leader}, the leader of partition {id}", outage.inject_command),
        );
        kafka_services.run_script(&[outage.inject_command, "kafka", &leader.to_string()]).await?;
        if self.args.broker_count > 1 && outage == KILL_OUTAGE {
            let new_leader = retry_until_success("a leader election", STEP_TIMEOUT, async || {
                let partitions = self.environment.cluster.fetch_partitions(ENTRY_TOPIC).await?;
                let current_leader =
                    partitions.iter().find(|partition| partition.id == id).map(|partition| partition.leader);
                current_leader
                    .filter(|&broker| broker > 0 && broker != leader)
                    .with_context(|| format!("partition {id} has no leader other than broker {leader}"))
            })
            .await?;
            self.log_fault(fault, format_args!("broker {new_leader} now leads partition {id}"));
        }
        sleep(fault.duration).await;
        kafka_services.run_script(&[outage.recover_command, "kafka", &leader.to_string()]).await
    }

    /// Disconnects or blocks the link from one stack's creators to one broker.
    ///
    /// With several brokers, the fault lasts until the other brokers' partitions have advanced.
    pub(super) async fn isolate_broker(&self, fault: &Fault) -> Result<()> {
        let stack = fault.select_stack(&self.environment.stacks);
        let state = *fault.select_option(&[LinkState::Disconnected, LinkState::Blocked]);
        let log_isolation = |broker: i32| {
            let duration = fault.duration;
            self.log_fault(
                fault,
                format_args!("link from {} to broker {broker} is {state:?} for {duration:.1?}", stack.name),
            );
        };
        if self.args.broker_count == 1 {
            let proxy_control = stack.kafka_proxy.control.lock().await;
            // The only broker has ID 1.
            log_isolation(1);
            proxy_control.set_state(state);
            sleep(fault.duration).await;
            proxy_control.set_state(LinkState::Healthy);
            return Ok(());
        }

        // Excluding the stack's other faults leaves the isolated broker as the only possible cause of a stall.
        let _kafka_guard = self.environment.kafka_services.lock().await;
        let proxy_control = stack.kafka_proxy.control.lock().await;
        let _database_proxy_guard = stack.database_proxy.control.lock().await;
        let _primary_guard = stack.primary.lock().await;
        let _creator_guards = join_all(stack.creators.iter().map(|creator| creator.fault_lock.lock())).await;
        let partitions = self.wait_for_replicas_in_sync(ENTRY_TOPIC).await?;
        // A restored stack applies no entries until it has read the erasure topic, whose leader may be isolated.
        stack.querier.wait_until_serving().await?;

        let broker = fault.select_option(&partitions).leader;
        log_isolation(broker);
        // Broker IDs start at 1, and port indexes at 0.
        proxy_control.set_port_state(broker as usize - 1, state);
        sleep(fault.duration).await;
        self.check_progress_without_broker(fault, stack, broker).await?;
        proxy_control.set_state(LinkState::Healthy);
        Ok(())
    }

    /// Adds a finding unless every partition that `broker` does not lead advances within `PROGRESS_TIMEOUT`.
    async fn check_progress_without_broker(&self, fault: &Fault, stack: &Stack, broker: i32) -> Result<()> {
        let get_status = || stack.querier.api_client.get_json::<StatusSample>("status", &[]);
        let earlier_status = retry_until_success("the stack's status", STEP_TIMEOUT, get_status).await?;
        let mut partitions = Vec::new();
        for topic in [ENTRY_TOPIC, ERASURE_TOPIC] {
            for partition in self.wait_for_replicas_in_sync(topic).await? {
                if partition.leader != broker {
                    partitions.push((topic, partition.id));
                }
            }
        }
        self.publish_to_partitions(&partitions).await?;
        let progress_wait = retry_until_success("progress", PROGRESS_TIMEOUT, async || {
            let stalled_partitions =
                find_stalled_partitions(&partitions, &earlier_status, &get_status().await?);
            ensure!(
                stalled_partitions.is_empty(),
                "next_offset did not increase for {stalled_partitions:?}, led by other brokers"
            );
            Ok(())
        });
        match progress_wait.await {
            Ok(()) => {
                let partition_count = partitions.len();
                self.log_fault(
                    fault,
                    format_args!(
                        "{} advanced all {partition_count} partitions of the other brokers",
                        stack.name
                    ),
                );
            }
            Err(error) => {
                let detail =
                    format!("{} stalled while broker {broker} was unreachable: {error:#}", stack.name);
                self.log_fault(fault, &detail);
                self.findings.borrow_mut().add_finding(Finding::Difference, detail);
            }
        }
        Ok(())
    }

    /// Appends one record to each partition, because the load rate may be close to 0.
    async fn publish_to_partitions(&self, partitions: &[TopicPartition]) -> Result<()> {
        let mut writer = self.environment.cluster.create_writer(ENTRY_TOPIC, &[])?;
        for &(topic, partition) in partitions {
            let entry_spec = self.create_probe_spec();
            if topic == ENTRY_TOPIC {
                self.send_entry(&mut writer, RecordRoute::Partition(partition), &entry_spec).await?;
            } else {
                self.publish_erasure(Erasure::Redaction {
                    key: (entry_spec.account, entry_spec.id),
                    extent: RedactionExtent::All,
                })
                .await?;
            }
        }
        self.flush_writer(&mut writer).await.map(drop)
    }

    async fn wait_for_replicas_in_sync(&self, topic: &'static str) -> Result<Vec<PartitionMetadata>> {
        retry_until_success("every replica to be in sync", STEP_TIMEOUT, async || {
            let partitions = self.environment.cluster.fetch_partitions(topic).await?;
            for PartitionMetadata { id, is_fully_replicated, .. } in &partitions {
                ensure!(
                    is_fully_replicated,
                    "partition {id} of {topic} has no leader, or a replica that is out of sync"
                );
            }
            Ok(partitions)
        })
        .await
    }
}
