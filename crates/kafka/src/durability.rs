//! Checks whether a topic retains acknowledged records when a broker fails.

use crate::topic_config::{TopicConfig, format_alter_command};
use crate::{KafkaSettings, SettingNames, TopicMetadata};

pub(crate) const MIN_IN_SYNC_KEY: &str = "min.insync.replicas";
pub(crate) const UNCLEAN_ELECTION_KEY: &str = "unclean.leader.election.enable";

/// A topic's replication settings, with the names that are needed to format a remedy for each violation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Durability {
    topic: String,
    brokers: String,
    setting_names: &'static SettingNames,
    /// The minimum replica count of all partitions.
    pub replica_count: usize,
    /// The value of `min.insync.replicas`. `None` if the broker has no such setting, as with Redpanda, which commits
    /// by majority.
    pub min_in_sync: Option<usize>,
    allows_unclean_election: bool,
}

/// The minimum number of replicas that tolerates the failure of one broker.
const MIN_REDUNDANT_REPLICA_COUNT: usize = 2;

/// Returns the lowest safe `min.insync.replicas` for a topic with `replica_count` replicas.
pub(crate) fn get_required_min_in_sync(replica_count: usize) -> usize {
    replica_count.min(MIN_REDUNDANT_REPLICA_COUNT)
}

impl Durability {
    pub(crate) fn new(
        topic: &str,
        settings: &KafkaSettings,
        metadata: &TopicMetadata,
        config: &TopicConfig,
    ) -> Self {
        Self {
            topic: topic.to_owned(),
            brokers: settings.brokers().to_owned(),
            setting_names: settings.names(),
            replica_count: metadata.replica_count,
            min_in_sync: config.get(MIN_IN_SYNC_KEY).and_then(|value| value.parse().ok()),
            allows_unclean_election: config.get(UNCLEAN_ELECTION_KEY).is_some_and(|value| value == "true"),
        }
    }

    /// Returns the violations that a server reports. A server has no setting for the intended replica count, so it
    /// accepts any count that tolerates one broker's failure, and one replica if `broker_count` is 1.
    pub fn list_violations_for_servers(&self, broker_count: usize) -> Vec<String> {
        self.list_violations(broker_count.min(MIN_REDUNDANT_REPLICA_COUNT))
    }

    /// Returns one message for each unsafe setting, with its remedy.
    pub fn list_violations(&self, expected_replica_count: usize) -> Vec<String> {
        let Self { topic, replica_count, .. } = self;
        let mut violations = Vec::new();
        if *replica_count < expected_replica_count {
            let noun = if *replica_count == 1 { "replica" } else { "replicas" };
            violations.push(format!(
                "topic `{topic}` has {replica_count} {noun}, expected {expected_replica_count}; add replicas with \
                 kafka-reassign-partitions.sh, or, if that is intended, run `annal setup` with {} {replica_count}",
                self.setting_names.replicas
            ));
        }
        let required_min_in_sync = get_required_min_in_sync(*replica_count);
        if let Some(min_in_sync) = self.min_in_sync
            && !(required_min_in_sync..=*replica_count).contains(&min_in_sync)
        {
            let consequence = if min_in_sync < required_min_in_sync {
                "so one broker's failure can lose acknowledged records"
            } else {
                "which exceeds its replica count, so no write can satisfy it"
            };
            violations.push(self.format_violation(
                MIN_IN_SYNC_KEY,
                min_in_sync,
                required_min_in_sync,
                consequence,
            ));
        }
        // A partition with one replica has no other replica to elect.
        if self.allows_unclean_election && *replica_count > 1 {
            let consequence = "so an out-of-sync leader can truncate acknowledged records";
            violations.push(self.format_violation(UNCLEAN_ELECTION_KEY, true, false, consequence));
        }
        violations
    }

    fn format_violation<T: std::fmt::Display>(
        &self,
        key: &str,
        actual_value: T,
        expected_value: T,
        consequence: &str,
    ) -> String {
        let command = format_alter_command(&self.brokers, &self.topic, &format!("{key}={expected_value}"));
        format!("topic `{}` has {key}={actual_value}, {consequence}; fix it with: {command}", self.topic)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn list_violations_reports_each_unsafe_setting() {
        for (
            replica_count,
            min_in_sync,
            allows_unclean_election,
            expected_replica_count,
            expected_violation_count,
        ) in [
            (3, Some(2), false, 3, 0),
            (5, Some(3), false, 3, 0),
            (3, None, false, 3, 0),
            (1, Some(1), true, 1, 0),
            (1, Some(2), false, 1, 1),
            (2, Some(2), false, 3, 1),
            (3, Some(1), false, 3, 1),
            (2, Some(1), true, 3, 3),
        ] {
            let durability = Durability {
                topic: "audit".to_owned(),
                brokers: String::new(),
                setting_names: &SettingNames::GENERIC,
                replica_count,
                min_in_sync,
                allows_unclean_election,
            };
            assert_eq!(
                durability.list_violations(expected_replica_count).len(),
                expected_violation_count,
                "{durability:?}"
            );
        }
    }
}
