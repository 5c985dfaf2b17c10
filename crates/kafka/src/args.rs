//! The flags and environment variables that select the brokers and the topic.

use annal_shared::settings::get_non_empty;
use anyhow::{Context, Result};
use clap::Args;

use crate::error::SettingNames;
use crate::settings::{DEFAULT_TOPIC, KafkaSettings};

/// The names that Annal's programs use for the Kafka settings in their errors.
pub const PROGRAM_SETTING_NAMES: SettingNames = SettingNames {
    brokers: "ANNAL_KAFKA_BROKERS",
    properties: "ANNAL_KAFKA_CONFIG",
    token_file: "ANNAL_KAFKA_TOKEN_FILE",
    topic: "ANNAL_TOPIC",
    replicas: "--replicas",
};

// The Kafka flags of every program. This is not a doc comment, because clap would print it as help text.
#[derive(Args)]
#[command(next_help_heading = "Kafka")]
pub struct KafkaArgs {
    /// The brokers, as host:port[,host:port…]
    #[arg(long, env = "ANNAL_KAFKA_BROKERS", value_name = "BROKERS")]
    kafka_brokers: Option<String>,
    /// A librdkafka properties file, for TLS and SASL
    #[arg(long, env = "ANNAL_KAFKA_CONFIG", value_name = "FILE")]
    kafka_config: Option<String>,
    /// A file with an OAUTHBEARER token, which is read again whenever it changes
    #[arg(long, env = "ANNAL_KAFKA_TOKEN_FILE", value_name = "FILE")]
    kafka_token_file: Option<String>,
    /// The entry topic
    #[arg(long, env = "ANNAL_TOPIC", value_name = "NAME", default_value = DEFAULT_TOPIC)]
    topic: String,
}

impl KafkaArgs {
    /// Returns settings that connect eagerly, or `None` if no brokers are set, for a short-lived command for which
    /// Kafka is optional. Servers use `require_settings`, and open only the connections that they use.
    pub fn get_settings(&self) -> Result<Option<KafkaSettings>> {
        Ok(self.build_settings()?.map(KafkaSettings::with_eager_connections))
    }

    /// Returns the settings, or an error if no brokers are set.
    pub fn require_settings(&self) -> Result<KafkaSettings> {
        self.build_settings()?
            .context("ANNAL_KAFKA_BROKERS is not set; set it, or pass --kafka-brokers host:port")
    }

    fn build_settings(&self) -> Result<Option<KafkaSettings>> {
        let Some(brokers) = get_non_empty(&self.kafka_brokers) else { return Ok(None) };
        let mut settings =
            KafkaSettings::with_setting_names(brokers, &PROGRAM_SETTING_NAMES)?.with_topic(&self.topic)?;
        if let Some(path) = get_non_empty(&self.kafka_config) {
            settings = settings.with_properties_file(path.as_ref())?;
        }
        if let Some(path) = get_non_empty(&self.kafka_token_file) {
            settings = settings.with_token_file(path.as_ref())?;
        }
        Ok(Some(settings))
    }
}
