//! Fetches the metadata, settings and watermarks of the topics that the stack follows.

use std::collections::{BTreeMap, HashMap};

use annal_kafka::{Durability, KafkaError};
use annal_shared::Time;
use annal_shared::wire::Halt;

use super::PartitionMonitor;
use super::sample::{StateAtRequest, WatermarkSample};
use crate::error::CreatorError;
use crate::progress::{self, PartitionProgress};
use crate::topics::{self, FollowedTopic, describe_topics};
use crate::{halts, telemetry};

/// The state of one topic in one poll.
pub(super) struct TopicSnapshot {
    /// A halt that applies to every partition of the topic.
    pub halt: Option<Halt>,
    /// The watermark samples by partition. The map omits the partitions whose leader has not responded since
    /// the previous poll.
    pub samples: BTreeMap<i32, WatermarkSample>,
    /// Each partition's progress, read after the samples were collected.
    pub progress: BTreeMap<i32, PartitionProgress>,
}

impl PartitionMonitor<'_> {
    /// Returns a snapshot of each current topic, by name. If the stack has no topics, the creator's topics
    /// are registered first.
    pub(super) async fn inspect_topics(
        &mut self,
        epoch: &str,
        now: Time,
    ) -> Result<HashMap<String, TopicSnapshot>, CreatorError> {
        let newest_topic = self.task.newest_topic.clone();
        let mut topics = topics::load_current_topics(&mut self.connection).await?;
        if topics.is_empty() {
            topics = describe_topics(
                &self.cluster,
                &self.task.kafka_context.settings.clone().with_topic(&newest_topic)?,
            )
            .await?;
            topics::register_topics(&mut self.connection, &topics).await?;
            topics = topics::load_current_topics(&mut self.connection).await?;
        }
        // A backup from before `annal switch-log` would find its old topics intact, and miss the erasures on
        // the new ones.
        let superseded_halt = match topics.first() {
            Some(current_topic) if current_topic.name == newest_topic => None,
            Some(current_topic) if topics::is_topic_known(&mut self.connection, &newest_topic).await? => {
                self.task.newest_topic.clone_from(&current_topic.name);
                None
            }
            _ => Some(halts::build_superseded_halt(&newest_topic)),
        };
        let mut snapshots = HashMap::new();
        for topic in topics {
            let snapshot = self.inspect_topic(&topic, superseded_halt.clone(), epoch, now).await?;
            snapshots.insert(topic.name, snapshot);
        }
        Ok(snapshots)
    }

    /// Checks the identity and settings of `topic`, adds its new partitions, and samples its watermarks.
    /// `superseded_halt` takes precedence over any other halt.
    async fn inspect_topic(
        &mut self,
        topic: &FollowedTopic,
        superseded_halt: Option<Halt>,
        epoch: &str,
        now: Time,
    ) -> Result<TopicSnapshot, CreatorError> {
        let topic_name = &topic.name;
        let metadata = self.cluster.find_topic(topic_name).await?;
        self.task.kafka_context.record_round_trip_time(self.cluster.get_round_trip_time());
        let initial_progress = progress::load_progress(&mut self.connection, topic_name).await?;
        let halt = superseded_halt
            .or_else(|| halts::check_topic_identity(topic, self.cluster.id(), metadata.as_ref()));
        let Some(metadata) = metadata.filter(|_| halt.is_none()) else {
            self.samplers.remove(topic_name);
            return Ok(TopicSnapshot { halt, samples: BTreeMap::new(), progress: initial_progress });
        };
        // A role whose grants are from an earlier release lacks this privilege, which must not stop the
        // creator.
        if self.is_full_check
            && let Err(error) = topics::backfill_topic_id(&mut self.connection, topic, &metadata.id).await
        {
            tracing::warn!(topic = topic_name, %error, "cannot store the topic's ID; run `annal setup --creator-role`");
        }
        if self.is_full_check || self.misconfiguration_halts.get(topic_name).is_none_or(Option::is_some) {
            let halt = match self.cluster.check_topic(topic_name, topic.role).await {
                Err(error @ KafkaError::TopicMisconfigured { .. }) => {
                    Some(halts::build_misconfigured_halt(&error))
                }
                result => {
                    self.report_durability(topic_name, &result?);
                    None
                }
            };
            self.misconfiguration_halts.insert(topic_name.clone(), halt);
        }
        for partition in
            metadata.partitions.iter().filter(|partition| !initial_progress.contains_key(partition))
        {
            topics::add_partition(&mut self.connection, topic_name, *partition).await?;
        }
        let state_at_request =
            StateAtRequest { epoch: epoch.to_owned(), sampled_at: now, progress: initial_progress };
        let sampler = self.samplers.entry(topic_name.clone()).or_default();
        let samples = sampler.collect_samples(&self.cluster, topic_name, &metadata, state_at_request).await;
        let progress = progress::load_progress(&mut self.connection, topic_name).await?;
        Ok(TopicSnapshot { halt: self.misconfiguration_halts[topic_name].clone(), samples, progress })
    }

    /// Sets the topic's gauge, and logs each new violation. An unsafe topic is not halted: the sooner its
    /// records are in a database, the fewer it can lose.
    fn report_durability(&mut self, topic: &str, durability: &Durability) {
        let violations = durability.list_violations_for_servers(self.cluster.get_broker_count());
        telemetry::set_topic_unsafe(topic, !violations.is_empty());
        let logged_violations = self.durability_violations.entry(topic.to_owned()).or_default();
        for violation in violations.iter().filter(|violation| !logged_violations.contains(violation)) {
            tracing::warn!(topic, violation, "the topic's replication is unsafe");
        }
        *logged_violations = violations;
    }
}
