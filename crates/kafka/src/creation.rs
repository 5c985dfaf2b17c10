//! Creates Annal's topics.
//!
//! The metadata lists only online brokers, so their number never determines the replica count.

use std::time::Duration;

use annal_shared::Role;
use backon::{ConstantBuilder, Retryable};
use rdkafka::admin::{AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode;
use tokio::runtime::Handle;

use crate::cluster::{KafkaClients, get_error_code};
use crate::durability::{MIN_IN_SYNC_KEY, UNCLEAN_ELECTION_KEY, get_required_min_in_sync};
use crate::hedge::TargetBroker;
use crate::topics::get_required_settings;
use crate::{ClusterClient, Durability, KafkaError};

const DEFAULT_PARTITION_COUNT: i32 = 6;
const DEFAULT_REPLICA_COUNT: i32 = 3;
/// The replica count that selects the cluster's `default.replication.factor`.
const CLUSTER_DEFAULT_REPLICA_COUNT: i32 = -1;
/// The `retention.ms` of a new entry topic: 30 days.
const DEFAULT_RETENTION_MILLIS: &str = "2592000000";
const CREATION_TIMEOUT: Duration = Duration::from_secs(30);
/// The backoff for polling a new topic's metadata. Metadata propagates in milliseconds, so the delay does not grow.
const PROPAGATION_BACKOFF: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(35)).with_jitter().without_max_times();

/// The requested size of a topic. `None` selects the default.
#[derive(Clone, Copy, Debug, Default)]
pub struct TopicPlan {
    /// The entry topic's partition count. The erasure topic always has one partition.
    pub partition_count: Option<i32>,
    /// The replica count of a new topic, and the minimum for an existing one. `None` means 3, or 1 on a
    /// single-broker cluster.
    pub replica_count: Option<i32>,
}

/// The state of a topic after `create_topic`.
#[derive(Clone, Debug)]
pub struct TopicCreation {
    /// Whether this call created the topic.
    pub is_new: bool,
    pub partition_count: usize,
    pub durability: Durability,
    /// The settings that violate the plan or can lose records; see [`Durability::list_violations`].
    pub violations: Vec<String>,
}

/// The parameters of a CreateTopics request for one topic.
#[derive(Clone)]
struct CreateRequest {
    topic: String,
    role: Role,
    partition_count: i32,
    replica_count: i32,
    /// Whether the controller only validates the request.
    is_dry_run: bool,
}

/// The controller's response to a [`CreateRequest`].
type CreateResult = Result<(), RDKafkaErrorCode>;

impl ClusterClient {
    /// Creates a topic unless it exists, and validates its settings in both cases.
    pub async fn create_topic(&self, role: Role, topic_plan: TopicPlan) -> Result<TopicCreation, KafkaError> {
        let topic = self.settings.get_topic_name(role);
        let partition_count = match role {
            Role::Entries => topic_plan.partition_count.unwrap_or(DEFAULT_PARTITION_COUNT),
            Role::Erasures => 1,
        };
        let replica_count = topic_plan.replica_count.unwrap_or(DEFAULT_REPLICA_COUNT);
        let mut request =
            CreateRequest { topic: topic.clone(), role, partition_count, replica_count, is_dry_run: true };

        // The dry run also finds a reachable broker, because the real request cannot be hedged.
        let (mut create_result, target_broker) = self.validate_creation(request.clone()).await?;
        if topic_plan.replica_count.is_none() && self.is_single_broker(&request, create_result).await? {
            request.replica_count = 1;
            if create_result == Err(RDKafkaErrorCode::InvalidReplicationFactor) {
                create_result = Ok(());
            }
        }
        let replica_count = request.replica_count;
        if create_result.is_ok() {
            let runtime = Handle::current();
            request.is_dry_run = false;
            let response = self.spawn_request(move |clients| {
                request.send_request_blocking(clients, target_broker, &runtime)
            });
            create_result =
                response.await.map_err(|error_code| self.settings.create_unreachable_error(error_code))?;
        }
        let is_new = match create_result {
            Ok(()) => true,
            Err(RDKafkaErrorCode::TopicAlreadyExists) => false,
            Err(RDKafkaErrorCode::TopicAuthorizationFailed) => {
                return Err(KafkaError::Forbidden { names: self.settings.names(), topic });
            }
            Err(RDKafkaErrorCode::InvalidReplicationFactor) => {
                return Err(KafkaError::TooFewBrokers {
                    names: self.settings.names(),
                    topic,
                    replicas: replica_count,
                    broker_count: self.get_broker_count(),
                });
            }
            Err(error_code) => return Err(KafkaError::Refused { topic, source: error_code.into() }),
        };
        let (partition_count, durability) = self.wait_for_topic(&topic, role, is_new).await?;
        let violations = durability.list_violations(replica_count as usize);
        Ok(TopicCreation { is_new, partition_count, durability, violations })
    }

    /// Sends the dry run `request` as a hedged request. Returns the result and the broker that responded.
    async fn validate_creation(
        &self,
        request: CreateRequest,
    ) -> Result<(CreateResult, TargetBroker), KafkaError> {
        let runtime = Handle::current();
        self.send_hedged_request(move |clients, target_broker| {
            request.send_request_blocking(clients, target_broker, &runtime)
        })
        .await
    }

    /// Returns whether the cluster has only one registered broker, as opposed to only one online broker.
    /// `create_result` is the response to `request`.
    async fn is_single_broker(
        &self,
        request: &CreateRequest,
        create_result: CreateResult,
    ) -> Result<bool, KafkaError> {
        if self.get_broker_count() > 1 || create_result.is_ok() {
            return Ok(false);
        }
        let offline_replica_check = self.spawn_request(|clients| {
            let metadata = clients.consumer.fetch_metadata(None, CREATION_TIMEOUT);
            metadata.map(|metadata| {
                let partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
                let mut replicas = partitions.flat_map(|partition| partition.replicas());
                replicas.any(|replica| metadata.brokers().iter().all(|broker| broker.id() != *replica))
            })
        });
        let has_offline_replica =
            offline_replica_check.await.map_err(|error| self.settings.create_unreachable_error(error))?;
        if has_offline_replica {
            return Ok(false);
        }
        if create_result != Err(RDKafkaErrorCode::InvalidReplicationFactor) {
            return Ok(true);
        }
        // KRaft assigns replicas to offline brokers, so it accepts a replica count of 2 if a second broker is
        // registered. Other controllers do not, and refuse their own default when it is above 1.
        let (two_replica_result, _) =
            self.validate_creation(CreateRequest { replica_count: 2, ..request.clone() }).await?;
        let default_request =
            CreateRequest { replica_count: CLUSTER_DEFAULT_REPLICA_COUNT, ..request.clone() };
        let (default_result, _) = self.validate_creation(default_request).await?;
        Ok(two_replica_result.is_err() && default_result != Err(RDKafkaErrorCode::InvalidReplicationFactor))
    }

    /// Waits for the topic's metadata to propagate from the controller, and returns its partition count and
    /// durability. An existing topic's leaders are not awaited, so that one unreachable broker does not fail
    /// a deployment.
    async fn wait_for_topic(
        &self,
        topic: &str,
        role: Role,
        is_new: bool,
    ) -> Result<(usize, Durability), KafkaError> {
        let deadline = tokio::time::Instant::now() + CREATION_TIMEOUT;
        let inspect_topic = || async {
            let metadata = self.describe_topic(topic).await?;
            let durability = self.check_topic(topic, role).await?;
            if is_new
                && self.fetch_watermarks(topic, &metadata.available_partitions).await?.len()
                    < metadata.partitions.len()
            {
                return Err(self
                    .settings
                    .create_unreachable_error(format!("a partition of `{topic}` has no leader")));
            }
            Ok((metadata.partitions.len(), durability))
        };
        let should_retry = |error: &KafkaError| {
            matches!(error, KafkaError::TopicMissing { .. } | KafkaError::Unreachable { .. })
                && tokio::time::Instant::now() < deadline
        };
        inspect_topic.retry(PROPAGATION_BACKOFF).when(should_retry).await
    }
}

impl CreateRequest {
    /// Blocks until the response arrives. An `Err` means that no response from the controller arrived through
    /// `target_broker`.
    fn send_request_blocking(
        &self,
        clients: &KafkaClients,
        target_broker: TargetBroker,
        runtime: &Handle,
    ) -> Result<CreateResult, RDKafkaErrorCode> {
        let min_in_sync = get_required_min_in_sync(self.replica_count.max(1) as usize).to_string();
        let mut new_topic =
            NewTopic::new(&self.topic, self.partition_count, TopicReplication::Fixed(self.replica_count))
                .set(MIN_IN_SYNC_KEY, &min_in_sync)
                // A leader that was not in sync would truncate records that were acknowledged.
                .set(UNCLEAN_ELECTION_KEY, "false");
        if self.role == Role::Entries {
            new_topic = new_topic.set("retention.ms", DEFAULT_RETENTION_MILLIS);
        }
        for setting in get_required_settings(self.role) {
            new_topic = new_topic.set(setting.key, setting.value);
        }
        let options = AdminOptions::new()
            .request_timeout(Some(CREATION_TIMEOUT))
            .validate_only(self.is_dry_run)
            .broker_id(target_broker);
        let results = runtime.block_on(clients.admin_client.create_topics([&new_topic], &options));
        match results.map_err(|error| get_error_code(&error))?.pop() {
            Some(Err((_, RDKafkaErrorCode::NotController))) => Err(RDKafkaErrorCode::NotController),
            Some(Err((_, error_code))) => Ok(Err(error_code)),
            Some(Ok(_)) | None => Ok(Ok(())),
        }
    }
}
