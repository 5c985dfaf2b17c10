//! A Kafka cluster that belongs to one test, with a proxy in front of each broker's second listener.

use std::process::Command;

use rdkafka::metadata::Metadata;
use rdkafka::producer::{BaseProducer, Producer};
use tempfile::TempDir;
use tokio::net::TcpListener;

use super::proxy::BrokerProxy;
use crate::harness::{WAIT_TIMEOUT, build_kafka_config};

const SCRIPT_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/services");

/// A running cluster with broker IDs from 1. Dropping this value stops the brokers.
pub struct TestCluster {
    state_directory: TempDir,
    /// The comma-separated broker addresses that bypass the proxies.
    pub direct_brokers: String,
    /// The proxies' comma-separated addresses, in order of broker ID.
    pub proxied_brokers: String,
    proxies: Vec<BrokerProxy>,
}

impl TestCluster {
    pub async fn start(broker_count: usize) -> Self {
        let mut listeners = Vec::new();
        for _ in 0..broker_count {
            listeners.push(TcpListener::bind("127.0.0.1:0").await.unwrap());
        }
        let addresses: Vec<_> =
            listeners.iter().map(|listener| listener.local_addr().unwrap().to_string()).collect();
        let mut cluster = Self {
            state_directory: TempDir::new().unwrap(),
            direct_brokers: String::new(),
            proxied_brokers: addresses.join(","),
            proxies: Vec::new(),
        };
        let mut command = cluster.build_script_command(&["up", "kafka"]);
        command.env("ANNAL_SERVICES_BROKERS", broker_count.to_string());
        command.env("ANNAL_SERVICES_PROXY_PORTS", cluster.proxied_brokers.replace("127.0.0.1:", ""));
        let export_statements = run_command(command).await;
        let get_exported_value =
            |name| export_statements.split_once(name).unwrap().1.lines().next().unwrap().trim_matches('\'');
        cluster.direct_brokers = get_exported_value("ANNAL_KAFKA_BROKERS=").to_owned();
        for (listener, broker_address) in
            listeners.into_iter().zip(get_exported_value("PROXY_TARGETS=").split(','))
        {
            cluster.proxies.push(BrokerProxy::start(listener, broker_address.to_owned()));
        }
        cluster
    }

    pub fn get_proxy(&self, broker_id: i32) -> &BrokerProxy {
        &self.proxies[broker_id as usize - 1]
    }

    pub async fn stop_broker(&self, broker_id: i32) {
        run_command(self.build_script_command(&["stop", "kafka", &broker_id.to_string()])).await;
    }

    pub fn fetch_metadata(&self, topic: &str) -> Metadata {
        let producer: BaseProducer = build_kafka_config(&self.direct_brokers).create().unwrap();
        producer.client().fetch_metadata(Some(topic), WAIT_TIMEOUT).unwrap()
    }

    /// Returns the broker ID of each partition's leader, indexed by partition.
    pub fn fetch_leaders(&self, topic: &str) -> Vec<i32> {
        self.fetch_metadata(topic).topics()[0]
            .partitions()
            .iter()
            .map(|partition| partition.leader())
            .collect()
    }

    fn build_script_command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(SCRIPT_PATH);
        command.args(args).env("ANNAL_SERVICES_DIR", self.state_directory.path());
        command
    }
}

/// Runs `command` without `WAIT_TIMEOUT`: the script has its own timeouts, and the startup of three
/// JVMs can exceed `WAIT_TIMEOUT`. Returns the standard output.
async fn run_command(command: Command) -> String {
    let process_output = tokio::process::Command::from(command).output().await.unwrap();
    assert!(process_output.status.success(), "{}", String::from_utf8_lossy(&process_output.stderr));
    String::from_utf8(process_output.stdout).unwrap()
}

impl Drop for TestCluster {
    fn drop(&mut self) {
        _ = self.build_script_command(&["down"]).status();
    }
}
