//! Metadata and admin requests to a Kafka cluster. Each request has a timeout, and none blocks the async runtime.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use annal_shared::Role;
use rdkafka::admin::AdminClient;
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{Offset, TopicPartitionList};

use crate::describe::{RequiredPermission, fetch_topic_metadata};
use crate::hedge::{Hedger, TargetBroker};
use crate::settings::MIN_FETCH_BYTES;
use crate::{KafkaError, KafkaSettings, LogConsumer, TopicMetadata, drop_in_background};

pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
/// The timeout for polling an error event, which may be queued behind log events.
const ERROR_EVENT_TIMEOUT: Duration = Duration::from_millis(100);

/// The librdkafka clients that request threads share.
pub(crate) struct KafkaClients {
    pub admin_client: Arc<AdminClient<DefaultClientContext>>,
    pub consumer: LogConsumer,
}

/// A connection to a Kafka cluster for metadata, topic administration and watermarks. It reads no records.
pub struct ClusterClient {
    pub(crate) settings: KafkaSettings,
    /// `None` only during `drop`.
    clients: Option<Arc<KafkaClients>>,
    /// The cluster ID that the brokers report.
    id: String,
    hedger: Hedger,
    /// The value of [`Self::get_round_trip_time`], or `u64::MAX` before the first sample.
    round_trip_micros: AtomicU64,
}

impl ClusterClient {
    /// Connects to the cluster. [`Self::report_progress`] commits offsets to `consumer_group`.
    pub async fn connect(settings: &KafkaSettings, consumer_group: &str) -> Result<Self, KafkaError> {
        Self::connect_with_consumer(settings, settings.create_consumer(consumer_group, MIN_FETCH_BYTES)?)
            .await
    }

    /// Like [`Self::connect`], for a caller that reports no progress, and therefore needs no ACL for a consumer group.
    pub async fn connect_without_group(settings: &KafkaSettings) -> Result<Self, KafkaError> {
        Self::connect_with_consumer(settings, settings.create_metadata_consumer()?).await
    }

    async fn connect_with_consumer(
        settings: &KafkaSettings,
        consumer: LogConsumer,
    ) -> Result<Self, KafkaError> {
        let admin_client = settings.create_client(&settings.build_admin_config(), DefaultClientContext)?;
        let clients = KafkaClients { admin_client, consumer };
        let mut cluster = Self {
            settings: settings.clone(),
            clients: Some(Arc::new(clients)),
            id: String::new(),
            hedger: Hedger::default(),
            round_trip_micros: u64::MAX.into(),
        };
        let cluster_id_response = cluster.spawn_request(|clients| {
            let cluster_id = clients.consumer.client().fetch_cluster_id(REQUEST_TIMEOUT);
            // librdkafka reports the cause, such as an authentication failure, only as an event.
            cluster_id.ok_or_else(|| {
                let _ = clients.consumer.poll(ERROR_EVENT_TIMEOUT);
                clients
                    .consumer
                    .context()
                    .first_error_reason
                    .get()
                    .map_or("timed out", String::as_str)
                    .to_owned()
            })
        });
        cluster.id = cluster_id_response.await.map_err(|cause| settings.create_unreachable_error(cause))?;
        let topic = settings.get_topic_name(Role::Entries);
        let broker_ids_response = cluster.spawn_request(move |clients| {
            let metadata = clients.consumer.fetch_metadata(Some(&topic), REQUEST_TIMEOUT);
            metadata.map(|metadata| metadata.brokers().iter().map(|broker| broker.id()).collect())
        });
        cluster.hedger.broker_ids =
            broker_ids_response.await.map_err(|error| settings.create_unreachable_error(error))?;
        Ok(cluster)
    }

    /// Returns the number of brokers that were online when this client connected.
    pub fn get_broker_count(&self) -> usize {
        self.hedger.broker_ids.len()
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Returns the minimum duration of all describe requests. The minimum is used because CPU contention inflates
    /// samples.
    pub fn get_round_trip_time(&self) -> Duration {
        Duration::from_micros(self.round_trip_micros.load(Ordering::Relaxed))
    }

    pub(crate) fn clients(&self) -> &Arc<KafkaClients> {
        self.clients.as_ref().expect("`clients` is `None` only during `drop`")
    }

    /// Starts `request` immediately on a dedicated thread. With `spawn_blocking`, the runtime's shutdown
    /// would wait for a request to an unreachable broker.
    pub(crate) fn spawn_request<T, F>(&self, request: F) -> impl Future<Output = T> + Send + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&KafkaClients) -> T + Send + 'static,
    {
        let clients = self.clients().clone();
        let (sender, receiver) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || _ = sender.send(request(&clients)));
        async { receiver.await.expect("the Kafka request thread panicked") }
    }

    /// Sends `request` with [`Hedger::send_request`], and returns the response and the broker that sent it. `request`
    /// returns `Err` only when another broker might respond differently.
    pub(crate) async fn send_hedged_request<T: Send + 'static>(
        &self,
        request: impl Fn(&KafkaClients, TargetBroker) -> Result<T, RDKafkaErrorCode> + Send + Sync + 'static,
    ) -> Result<(T, TargetBroker), KafkaError> {
        let clients = self.clients().clone();
        let response = self.hedger.send_request(move |target_broker| request(&clients, target_broker)).await;
        response.map_err(|error_code| self.settings.create_unreachable_error(error_code))
    }

    /// Fetches the metadata of `topic`. Fails with `TopicMissing` if it does not exist.
    pub async fn describe_topic(&self, topic: &str) -> Result<TopicMetadata, KafkaError> {
        self.describe_topic_with_permission(topic, RequiredPermission::Describe).await
    }

    /// Like [`Self::describe_topic`], but fails with `Forbidden` if the principal lacks `permission`.
    pub(crate) async fn describe_topic_with_permission(
        &self,
        topic: &str,
        permission: RequiredPermission,
    ) -> Result<TopicMetadata, KafkaError> {
        let setting_names = self.settings.names();
        let topic_name = topic.to_owned();
        let started_at = Instant::now();
        let response = self.send_hedged_request(move |clients, target_broker| {
            match fetch_topic_metadata(
                clients.consumer.client(),
                &topic_name,
                permission,
                target_broker,
                REQUEST_TIMEOUT,
            ) {
                Err(RDKafkaErrorCode::UnknownTopicOrPartition) => {
                    Ok(Err(KafkaError::TopicMissing { names: setting_names, topic: topic_name.clone() }))
                }
                Err(RDKafkaErrorCode::TopicAuthorizationFailed) => {
                    Ok(Err(KafkaError::Forbidden { names: setting_names, topic: topic_name.clone() }))
                }
                result => result.map(Ok),
            }
        });
        let (metadata, _) = response.await?;
        self.round_trip_micros.fetch_min(started_at.elapsed().as_micros() as u64, Ordering::Relaxed);
        metadata
    }

    /// Like [`Self::describe_topic`], but returns `None` for a topic that does not exist.
    pub async fn find_topic(&self, topic: &str) -> Result<Option<TopicMetadata>, KafkaError> {
        match self.describe_topic(topic).await {
            Err(KafkaError::TopicMissing { .. }) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Commits each `(topic, partition, next_offset)` for monitoring tools. Annal never reads these offsets
    /// (G2), so failures are ignored.
    pub fn report_progress<'a>(&self, progress: impl Iterator<Item = (&'a str, i32, i64)>) {
        let mut offsets = TopicPartitionList::new();
        for (topic, partition, next_offset) in progress {
            let _ = offsets.add_partition_offset(topic, partition, Offset::Offset(next_offset));
        }
        if offsets.count() > 0 {
            let _ = self.clients().consumer.commit(&offsets, CommitMode::Async);
        }
    }
}

/// Returns the librdkafka code of `error`, or `Fail` if it has none.
pub(crate) fn get_error_code(error: &rdkafka::error::KafkaError) -> RDKafkaErrorCode {
    match error {
        rdkafka::error::KafkaError::AdminOp(error_code) => *error_code,
        non_admin_error => non_admin_error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Fail),
    }
}

impl Drop for ClusterClient {
    fn drop(&mut self) {
        drop_in_background(self.clients.take());
    }
}
