//! The creator cannot reach one broker, which is healthy and so remains the leader of its partitions.

use annal_shared::get_erasure_topic;
use annal_shared::wire::{State, Status};

use crate::harness::*;
use crate::operations::kafka::cluster::TestCluster;
use crate::operations::kafka::proxy::ProxyMode;

const PARTITION_COUNT: i32 = 6;

/// A stack whose creators connect through the cluster's proxies, and the number of published entries.
struct ProxiedStack {
    stack: Stack,
    log: TestLog,
    cluster: TestCluster,
    entry_count: u32,
}

impl ProxiedStack {
    fn build_program(&self, program_name: &str) -> Program {
        self.stack
            .build_program(&self.log, program_name)
            .env("ANNAL_KAFKA_BROKERS", &self.cluster.proxied_brokers)
    }

    /// Publishes to every partition, and asserts that only those led by `unreachable_broker_id` lag.
    async fn assert_other_partitions_advance(&mut self, unreachable_broker_id: i32) {
        let leader_ids = self.cluster.fetch_leaders(&self.log.topic);
        let erasure_leader_id = self.cluster.fetch_leaders(&get_erasure_topic(&self.log.topic))[0];
        for partition in 0..PARTITION_COUNT {
            let position = self.log.publish_entry(partition, &build_sample_entry(self.entry_count)).await;
            self.entry_count += 1;
            if leader_ids[partition as usize] != unreachable_broker_id {
                self.stack.wait_for_position(&position).await;
            }
        }
        if erasure_leader_id != unreachable_broker_id {
            self.log.redact_entry(self.entry_count - 1).await;
            self.stack.wait_for_position(self.log.get_last_positions().await.last().unwrap()).await;
        }

        let has_expected_status = |status: &Status| {
            status.partitions.iter().all(|partition| {
                let is_entry_topic = partition.topic == self.log.topic;
                let leader_id =
                    if is_entry_topic { leader_ids[partition.partition as usize] } else { erasure_leader_id };
                let has_expected_lag = if leader_id == unreachable_broker_id {
                    partition.lag_seconds > 4.0
                } else {
                    partition.lag_seconds < 3.0
                };
                has_expected_lag && partition.halted.is_none()
            })
        };
        self.stack.wait_for_status("lag on exactly the unreachable partitions", has_expected_status).await;
        self.stack.api_client.get("/freshz").await.assert_status(503);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test --full"]
async fn an_unreachable_broker_stalls_only_the_partitions_that_it_leads() {
    let cluster = TestCluster::start(3).await;
    let log = TestLog::create_on_brokers(&cluster.direct_brokers, PARTITION_COUNT).await;
    let mut proxied_stack = ProxiedStack { stack: Stack::new(&log).await, log, cluster, entry_count: 0 };
    let mut creator = proxied_stack.build_program("annal-creator").start();
    proxied_stack.stack.wait_until_caught_up(&proxied_stack.log).await;

    // Among the three brokers are the erasure partition's leader and the creator's group coordinator.
    for (broker_id, mode) in [(1, ProxyMode::Blackhole), (2, ProxyMode::Close), (3, ProxyMode::Blackhole)] {
        proxied_stack.cluster.get_proxy(broker_id).set_mode(mode);
        proxied_stack.assert_other_partitions_advance(broker_id).await;

        creator.stop().await;
        creator = proxied_stack.build_program("annal-creator").start();
        proxied_stack.assert_other_partitions_advance(broker_id).await;
        creator.wait_for_log_line(&["leader is unreachable", &format!("\"broker\":{broker_id}")]).await;
        proxied_stack.build_program("annal").args(["setup"]).run().await.assert_output(0, &["exists"]);

        proxied_stack.cluster.get_proxy(broker_id).set_mode(ProxyMode::Forward);
        proxied_stack.stack.wait_until_caught_up(&proxied_stack.log).await;
        proxied_stack.stack.wait_for_http_status("/freshz", 200).await;
    }
    assert_eq!(proxied_stack.stack.list_entries().await.len(), proxied_stack.entry_count as usize);

    // A new stack applies the reachable partitions, and does not report that it has caught up.
    creator.stop().await;
    let erasure_leader_id =
        proxied_stack.cluster.fetch_leaders(&get_erasure_topic(&proxied_stack.log.topic))[0];
    // Select a broker other than the leader of the erasure partition.
    let broker_id = erasure_leader_id % 3 + 1;
    proxied_stack.cluster.get_proxy(broker_id).set_mode(ProxyMode::Blackhole);
    proxied_stack.stack = Stack::new(&proxied_stack.log).await;
    let _creator = proxied_stack.build_program("annal-creator").start();
    proxied_stack.assert_other_partitions_advance(broker_id).await;
    assert_eq!(proxied_stack.stack.get_status().await.state, State::CatchingUp);
}
