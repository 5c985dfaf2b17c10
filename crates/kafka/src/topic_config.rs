//! A topic's settings, and the command that changes them.

use std::collections::BTreeMap;

/// The value of each of a topic's settings, by key.
pub(crate) type TopicConfig = BTreeMap<String, String>;

/// Returns the shell command that applies `settings`, a comma-separated list of `key=value`, to `topic`.
pub(crate) fn format_alter_command(brokers: &str, topic: &str, settings: &str) -> String {
    format!("kafka-configs.sh --bootstrap-server {brokers} --alter --topic {topic} --add-config {settings}")
}
