//! Starts the servers of a chaos run: Kafka, an S3 server, a gateway, two stacks and their forwarders, standbys and proxies.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use tokio::sync::Mutex;

use super::args::Args;
use super::constants::{ENTRY_TOPIC, REPLICATED_STACK_INDEX};
use super::forwarding::Forwarder;
use super::http::HttpClient;
use super::proxy::{Proxy, ProxyListeners};
use super::services::{RunServices, ServiceSet};
use super::stack::{Querier, Stack};
use super::standbys::StandbyGroup;
use crate::api::ServerApiClient;
use crate::cluster::KafkaCluster;
use crate::forward::WebhookReceiver;
use crate::programs::Programs;
use crate::server::SupervisedServer;
use crate::workload::Account;

/// The running servers of a chaos run, and their clients.
///
/// A fault locks each of its targets for its duration. To prevent deadlock, all faults lock in this order:
/// Kafka, proxies, a primary, creators, forwarders, standbys, the balancer.
pub struct TestEnvironment {
    pub kafka_services: Mutex<ServiceSet>,
    /// Connects to the brokers directly.
    pub cluster: KafkaCluster,
    /// Connects through `producer_proxy`.
    pub proxied_cluster: KafkaCluster,
    pub producer_proxy: Proxy,
    pub gateway_api: ServerApiClient,
    gateway: SupervisedServer,
    pub stacks: [Stack; 2],
    /// One for each of `stacks`.
    pub forwarders: Vec<Forwarder>,
    pub receivers: Vec<(Account, WebhookReceiver)>,
    pub standby_group: StandbyGroup,
    pub http_client: HttpClient,
}

impl TestEnvironment {
    pub async fn start(services: &RunServices, args: &Args) -> Result<Self> {
        let (brokers, [producer_proxy, east_proxy, west_proxy]) =
            start_kafka(&services.kafka_service, args.broker_count).await?;
        let s3_exports = if args.uses_object_store {
            Some(services.s3_service.start_server("s3", &[]).await?)
        } else {
            None
        };
        let programs = Programs::create_in_directory(services.directory.path()).await?;
        let programs =
            programs.with_setting("ANNAL_TOPIC", ENTRY_TOPIC).with_setting("ANNAL_KAFKA_BROKERS", &brokers);
        let stacks = [
            Stack::start("east", &services.east, east_proxy, s3_exports.as_ref(), &programs).await?,
            Stack::start("west", &services.west, west_proxy, s3_exports.as_ref(), &programs).await?,
        ];
        let gateway_programs = programs.with_setting("ANNAL_KAFKA_BROKERS", &producer_proxy.addresses);
        let gateway = SupervisedServer::start(&gateway_programs, "annal-gateway", "gateway")?;
        let mut forwarders = Vec::new();
        for stack in &stacks {
            stack.creators[0].server.run_while_alive(stack.querier.wait_until_serving()).await?;
            let stack_programs =
                stack.programs.with_setting("ANNAL_KAFKA_BROKERS", &stack.kafka_proxy.addresses);
            forwarders.push(Forwarder::start(&stack_programs, stack.name, &stack.querier)?);
        }
        let receivers = forwarders[0].create_destinations(&programs).await?;
        let standby_group = StandbyGroup::start(&services.standbys, &stacks[REPLICATED_STACK_INDEX]).await?;
        Ok(Self {
            kafka_services: Mutex::new(services.kafka_service.clone()),
            cluster: KafkaCluster::new(&brokers, None)?,
            proxied_cluster: KafkaCluster::new(&producer_proxy.addresses, None)?,
            producer_proxy,
            gateway_api: ServerApiClient::new(&gateway, &programs)?,
            gateway,
            stacks,
            forwarders,
            receivers,
            standby_group,
            http_client: HttpClient::new()?,
        })
    }

    /// Returns the standbys of `stack`, if it has any.
    pub fn get_standby_group(&self, stack: &Stack) -> Option<&StandbyGroup> {
        (stack.name == self.stacks[REPLICATED_STACK_INDEX].name).then_some(&self.standby_group)
    }

    pub fn get_queriers(&self) -> [&Querier; 3] {
        [&self.stacks[0].querier, &self.stacks[1].querier, &self.standby_group.querier]
    }

    pub fn iter_servers(&self) -> impl Iterator<Item = &SupervisedServer> {
        self.stacks
            .iter()
            .flat_map(Stack::iter_servers)
            .chain(self.forwarders.iter().map(|forwarder| &forwarder.server))
            .chain([&self.standby_group.querier.server, &self.gateway])
    }
}

/// Returns the brokers' own addresses, and three proxies. Port `n - 1` of each proxy forwards to broker `n`.
async fn start_kafka(services: &ServiceSet, broker_count: usize) -> Result<(String, [Proxy; 3])> {
    let bind_listeners = || ProxyListeners::bind(broker_count);
    let all_listeners: [_; 3] =
        tokio::try_join!(bind_listeners(), bind_listeners(), bind_listeners())?.into();
    let mut port_lists = Vec::new();
    for listeners in &all_listeners {
        let ports: Vec<_> =
            listeners.get_addresses()?.iter().map(|address| address.port().to_string()).collect();
        port_lists.push(ports.join(","));
    }
    let variables = [
        ("ANNAL_SERVICES_BROKERS", broker_count.to_string()),
        ("ANNAL_SERVICES_PROXY_PORTS", port_lists.join(" ")),
    ];
    let exports = services.start_server("kafka", &variables).await?;
    let proxy_targets = exports.get("ANNAL_SERVICES_PROXY_TARGETS")?;
    let mut target_lists = proxy_targets.split(' ');
    let [producer_proxy, east_proxy, west_proxy] = all_listeners.map(|listeners| {
        let targets = target_lists.next().with_context(|| {
            format!("ANNAL_SERVICES_PROXY_TARGETS is `{proxy_targets}`, expected 3 address lists")
        })?;
        listeners
            .forward_to_targets(&targets.split(',').map(str::parse).collect::<Result<Vec<SocketAddr>, _>>()?)
    });
    Ok((exports.get("ANNAL_KAFKA_BROKERS")?.to_owned(), [producer_proxy?, east_proxy?, west_proxy?]))
}
