//! Samples watermarks with one request for each leader, so that a broker that does not respond delays only
//! the partitions that it leads. A request may outlive the poll that started it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use annal_kafka::{ClusterClient, KafkaError, TopicMetadata, Watermarks};
use annal_shared::Time;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

use crate::progress::PartitionProgress;

/// How long a poll waits for the requests that it sent. It is well below the workers' `MAX_CONFIRMATION_AGE`.
const RESPONSE_WAIT_TIMEOUT: Duration = Duration::from_millis(500);

/// The stack's state just before a request was sent. A late response is compared with this state, not with
/// the current state.
pub(super) struct StateAtRequest {
    pub epoch: String,
    /// The database's time.
    pub sampled_at: Time,
    pub progress: BTreeMap<i32, PartitionProgress>,
}

/// One partition's watermarks, with the stack's state when they were requested.
#[derive(Clone)]
pub(super) struct WatermarkSample {
    pub watermarks: Watermarks,
    pub state_at_request: Arc<StateAtRequest>,
}

/// An in-flight request to one leader. No poll waits for it after `wait_deadline`.
struct WatermarkRequest {
    response: JoinHandle<Result<BTreeMap<i32, Watermarks>, KafkaError>>,
    state_at_request: Arc<StateAtRequest>,
    wait_deadline: Instant,
}

/// The state of the watermark requests to one broker.
#[derive(Default)]
struct LeaderState {
    request: Option<WatermarkRequest>,
    /// Whether the last request failed. Polls do not wait for such a leader.
    has_failed: bool,
}

/// Samples the watermarks of one topic. `leaders` is keyed by broker ID.
#[derive(Default)]
pub(super) struct WatermarkSampler {
    leaders: HashMap<i32, LeaderState>,
}

impl WatermarkSampler {
    /// Sends a request to each leader that has none in flight, and returns the samples that have arrived.
    pub async fn collect_samples(
        &mut self,
        cluster: &ClusterClient,
        topic: &str,
        metadata: &TopicMetadata,
        state_at_request: StateAtRequest,
    ) -> BTreeMap<i32, WatermarkSample> {
        let state_at_request = Arc::new(state_at_request);
        self.leaders.retain(|broker, _| metadata.partitions_by_leader.contains_key(broker));
        for (broker, partitions) in &metadata.partitions_by_leader {
            let leader = self.leaders.entry(*broker).or_default();
            let wait_timeout = if leader.has_failed { Duration::ZERO } else { RESPONSE_WAIT_TIMEOUT };
            leader.request.get_or_insert_with(|| WatermarkRequest {
                response: tokio::spawn(cluster.fetch_watermarks(topic, partitions)),
                state_at_request: state_at_request.clone(),
                wait_deadline: Instant::now() + wait_timeout,
            });
        }

        let mut samples = BTreeMap::new();
        for (&broker, leader) in &mut self.leaders {
            let Some(mut request) = leader.request.take() else { continue };
            let Ok(response) = timeout_at(request.wait_deadline, &mut request.response).await else {
                leader.request = Some(request);
                continue;
            };
            let response = response.unwrap_or_else(|error| {
                panic!("the watermark request for topic `{topic}` to broker {broker} failed: {error}")
            });
            let partitions = &metadata.partitions_by_leader[&broker];
            match (&response, leader.has_failed) {
                (Err(error), false) => {
                    tracing::warn!(topic, broker, ?partitions, %error, "the partitions' leader is unreachable");
                }
                (Ok(_), true) => tracing::info!(topic, broker, "the partitions' leader is reachable again"),
                _ => {}
            }
            leader.has_failed = response.is_err();
            for (partition, watermarks) in response.unwrap_or_default() {
                // The partition may have moved to another leader since the request was sent.
                if partitions.contains(&partition) {
                    samples.insert(
                        partition,
                        WatermarkSample { watermarks, state_at_request: request.state_at_request.clone() },
                    );
                }
            }
        }
        self.report_reachability(topic, metadata);
        samples
    }

    /// Sets each partition's gauge. A partition is unreachable if it has no leader, or the last request to
    /// its leader failed.
    fn report_reachability(&self, topic: &str, metadata: &TopicMetadata) {
        for partition in &metadata.partitions {
            let leader =
                metadata.partitions_by_leader.iter().find(|(_, partitions)| partitions.contains(partition));
            let is_unreachable = leader.is_none_or(|(broker, _)| self.leaders[broker].has_failed);
            crate::telemetry::set_partition_unreachable(topic, *partition, is_unreachable);
        }
    }
}
