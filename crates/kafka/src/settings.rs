//! Builds the configuration of every Kafka client, and creates the clients.

use std::error::Error;
use std::ffi::CString;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use annal_shared::{Role, check_topic, get_erasure_topic};
use rdkafka::ClientConfig;
use rdkafka::config::FromClientConfigAndContext;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::RDKafkaErrorCode;

use crate::error::{KafkaError, SettingNames};
use crate::token::{KafkaClient, TokenFile};

pub const DEFAULT_TOPIC: &str = "annal.entries.v1";
/// The initial and minimum fetch size of a consumer.
pub(crate) const MIN_FETCH_BYTES: usize = 2 * 1024;

/// Settings that the guarantees depend on. A properties file cannot change them.
const PINNED_FOR_ALL_CLIENTS: &[(&str, &str)] = &[
    // A misspelt topic name must not create a topic, especially one with the broker's default settings.
    ("allow.auto.create.topics", "false"),
];

const PINNED_FOR_PRODUCERS: &[(&str, &str)] = &[
    // Without idempotence, retries would duplicate and reorder records.
    ("enable.idempotence", "true"),
    ("acks", "all"),
    // The publisher awaits a delivery report for every record.
    ("delivery.report.only.error", "false"),
    // Java's partitioner, so that an account has one partition regardless of the producer's language.
    ("partitioner", "murmur2_random"),
];

const PINNED_FOR_CONSUMERS: &[(&str, &str)] = &[
    // `earliest` would silently skip records that retention has deleted.
    ("auto.offset.reset", "error"),
    // Progress is stored in the database (G2).
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("isolation.level", "read_committed"),
    ("check.crcs", "true"),
    // The EOF event is the only indication that a partition ends in a transaction marker.
    ("enable.partition.eof", "true"),
    ("group.protocol", "classic"),
];

/// librdkafka's aliases for settings in this file, as `(alias, name)`. If both are set, precedence is
/// undefined.
const ALIASES: &[(&str, &str)] = &[
    ("request.required.acks", "acks"),
    ("compression.codec", "compression.type"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("auto.commit.enable", "enable.auto.commit"),
    ("metadata.broker.list", "bootstrap.servers"),
    ("sasl.mechanisms", "sasl.mechanism"),
];

const DEFAULTS_FOR_TOKEN_FILE: &[(&str, &str)] = &[
    // A bearer token must not cross the network in plain text unless a property overrides this default.
    ("security.protocol", "SASL_SSL"),
    ("sasl.mechanism", "OAUTHBEARER"),
];

/// librdkafka applies this property only to tokens that it fetches itself, so this module parses it.
const TOKEN_EXTENSIONS_KEY: &str = "sasl.oauthbearer.extensions";

/// A consumer whose partitions are assigned manually.
pub type LogConsumer = Arc<BaseConsumer<LogConsumerContext>>;

/// A consumer context that logs errors except partition EOF, which rdkafka's default context logs as an
/// error.
#[derive(Default)]
pub struct LogConsumerContext {
    /// librdkafka's text for the first error. The code alone does not distinguish a wrong certificate from a
    /// wrong port.
    pub(crate) first_error_reason: OnceLock<String>,
}

impl rdkafka::ClientContext for LogConsumerContext {
    fn error(&self, error: rdkafka::error::KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::PartitionEOF) {
            self.first_error_reason.get_or_init(|| reason.to_owned());
            tracing::warn!(target: "rdkafka", reason, "Kafka reported an error");
        }
    }
}

impl ConsumerContext for LogConsumerContext {}

/// The brokers, topic and credentials from which every Kafka client is configured.
#[derive(Clone)]
pub struct KafkaSettings {
    names: &'static SettingNames,
    brokers: String,
    entries_topic: String,
    /// The user's librdkafka properties. They may contain passwords, which is why this type has no `Debug`.
    properties: Vec<(String, String)>,
    token_file: Option<Arc<TokenFile>>,
    /// SASL extensions, as alternating keys and values.
    token_extensions: Vec<CString>,
}

impl KafkaSettings {
    /// Creates settings for `DEFAULT_TOPIC`, without credentials. `brokers` is `host:port[,host:port…]`.
    pub fn new(brokers: &str) -> Result<Self, KafkaError> {
        Self::with_setting_names(brokers, &SettingNames::GENERIC)
    }

    /// Like [`Self::new`], but errors and warnings refer to each setting by its name in `names`.
    pub fn with_setting_names(brokers: &str, names: &'static SettingNames) -> Result<Self, KafkaError> {
        for broker in brokers.split(',').map(str::trim) {
            let is_host_and_port = broker
                .rsplit_once(':')
                .is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok());
            if !is_host_and_port || broker.contains('@') {
                return Err(KafkaError::InvalidBrokers { names });
            }
        }
        Ok(Self {
            names,
            brokers: brokers.replace(' ', ""),
            entries_topic: DEFAULT_TOPIC.to_owned(),
            properties: Vec::new(),
            token_file: None,
            token_extensions: Vec::new(),
        })
    }

    /// Sets the entry topic. The erasure topic's name is derived from `topic`.
    pub fn with_topic(self, topic: &str) -> Result<Self, KafkaError> {
        check_topic(topic).map_err(|source| KafkaError::InvalidTopicName { names: self.names, source })?;
        Ok(Self { entries_topic: topic.to_owned(), ..self })
    }

    /// Adds one librdkafka property, such as `security.protocol`.
    pub fn with_property(mut self, key: &str, value: &str) -> Result<Self, KafkaError> {
        if key == TOKEN_EXTENSIONS_KEY {
            self.token_extensions = parse_extensions(value).ok_or_else(|| {
                self.create_properties_error(format!(
                    "`{TOKEN_EXTENSIONS_KEY}` must be key=value, with commas between pairs"
                ))
            })?;
            return Ok(self);
        }
        let key = ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, name)| name);
        let value = if (key, value) == ("acks", "-1") { "all" } else { value };
        let mut pinned_settings =
            PINNED_FOR_ALL_CLIENTS.iter().chain(PINNED_FOR_PRODUCERS).chain(PINNED_FOR_CONSUMERS);
        if let Some((_, required_value)) =
            pinned_settings.find(|(name, required_value)| *name == key && *required_value != value)
        {
            return Err(self.create_properties_error(format!(
                "Annal requires `{key}={required_value}`; remove that line"
            )));
        }
        if ClientConfig::new().set(key, value).create_native_config().is_err() {
            // librdkafka's own message repeats the value, which may be a password.
            let hint = "see CONFIGURATION.md in librdkafka";
            return Err(
                self.create_properties_error(format!("`{key}` is unknown or has an invalid value; {hint}"))
            );
        }
        self.properties.push((key.to_owned(), value.to_owned()));
        Ok(self)
    }

    /// Adds the `key=value` lines of a librdkafka properties file.
    pub fn with_properties_file(mut self, path: &Path) -> Result<Self, KafkaError> {
        let file_content = std::fs::read_to_string(path).map_err(|source| KafkaError::UnreadableFile {
            setting: self.names.properties,
            path: path.to_owned(),
            source,
        })?;
        for (line, line_number) in file_content.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..)
        {
            if !line.is_empty() && !line.starts_with('#') {
                let (key, value) = line.split_once('=').ok_or_else(|| {
                    self.create_properties_error(format!(
                        "{}: line {line_number} must be key=value",
                        path.display()
                    ))
                })?;
                self = self.with_property(key.trim(), value.trim())?;
            }
        }
        Ok(self)
    }

    /// Authenticates with SASL/OAUTHBEARER and the token in the file at `path`, over TLS unless a property sets
    /// `security.protocol`. Each client reads the file when it is created and twice a second from then on, so another
    /// process can replace the token before it expires.
    pub fn with_token_file(self, path: &Path) -> Result<Self, KafkaError> {
        Ok(Self { token_file: Some(Arc::new(TokenFile::open(path, self.names)?)), ..self })
    }

    /// Connects to every broker immediately, unless a property sets `enable.sparse.connections`. A connection that is
    /// opened on demand waits up to a second for librdkafka's timer, which is most of a short-lived program's run
    /// time.
    pub fn with_eager_connections(self) -> Self {
        self.with_default_property("enable.sparse.connections", "false")
    }

    /// Replaces one of Annal's own defaults, unless a user property sets `key`.
    pub fn with_default_property(mut self, key: &str, value: &str) -> Self {
        self.properties.insert(0, (key.to_owned(), value.to_owned()));
        self
    }

    pub fn names(&self) -> &'static SettingNames {
        self.names
    }

    pub fn brokers(&self) -> &str {
        &self.brokers
    }

    pub fn get_topic_name(&self, role: Role) -> String {
        match role {
            Role::Entries => self.entries_topic.clone(),
            Role::Erasures => get_erasure_topic(&self.entries_topic),
        }
    }

    /// Merges the settings. From lowest to highest precedence: common defaults, `defaults`, the user's
    /// properties, and `pinned_settings`.
    fn build_config(&self, defaults: &[(&str, &str)], pinned_settings: &[(&str, &str)]) -> ClientConfig {
        let common_defaults = [
            ("client.id", "annal"),
            ("socket.keepalive.enable", "true"),
            // The default backoff of ten seconds would extend every outage by up to ten seconds.
            ("reconnect.backoff.max.ms", "1000"),
            // The statically linked OpenSSL searches only /usr/local/ssl, and would trust no public
            // certificate authority.
            ("ssl.ca.location", "probe"),
        ];
        let auth_defaults = if self.token_file.is_some() { DEFAULTS_FOR_TOKEN_FILE } else { &[] };
        let properties = self.properties.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let mut config = ClientConfig::new();
        for (key, value) in common_defaults
            .iter()
            .chain(auth_defaults)
            .chain(defaults)
            .copied()
            .chain(properties)
            .chain(PINNED_FOR_ALL_CLIENTS.iter().chain(pinned_settings).copied())
        {
            config.set(key, value);
        }
        config.set("bootstrap.servers", &self.brokers);
        config
    }

    pub fn build_admin_config(&self) -> ClientConfig {
        self.build_config(&[], &[])
    }

    /// Builds a producer's configuration. A record that is unacknowledged after `delivery_timeout` fails.
    pub fn build_producer_config(&self, delivery_timeout: Duration) -> ClientConfig {
        let defaults = [
            ("compression.type", "lz4"),
            ("linger.ms", "2"),
            ("message.timeout.ms", &delivery_timeout.as_millis().to_string()),
            ("queue.buffering.max.messages", "100000"),
            ("queue.buffering.max.kbytes", "65536"),
        ];
        self.build_config(&defaults, PINNED_FOR_PRODUCERS)
    }

    /// Creates a consumer whose partitions are set with `assign`. It never joins `consumer_group`, because a cloned
    /// stack could then be assigned production's partitions (G8).
    pub fn create_consumer(
        &self,
        consumer_group: &str,
        fetch_bytes: usize,
    ) -> Result<LogConsumer, KafkaError> {
        let fetch_bytes = &fetch_bytes.to_string();
        let defaults = [
            ("group.id", consumer_group),
            ("fetch.max.bytes", fetch_bytes),
            ("max.partition.fetch.bytes", fetch_bytes),
            // This limit (1 GiB) also caps the decompressed size of one zstd batch, and a larger batch would stall
            // its partition.
            ("receive.message.max.bytes", "1073741824"),
            ("queued.max.messages.kbytes", "2048"),
            ("queued.min.messages", "5000"),
            // By default a full queue stops fetching for one second.
            ("fetch.queue.backoff.ms", "10"),
            // A partition that is paused by a full queue must wait for the other partitions' long poll to
            // end.
            ("fetch.wait.max.ms", "100"),
        ];
        let mut config = self.build_config(&defaults, PINNED_FOR_CONSUMERS);
        // A `message.max.bytes` in a properties file is intended for producers. For a consumer it must not
        // exceed the fetch size, and the broker still returns a larger batch in full.
        self.create_and_connect_consumer(config.set("message.max.bytes", MIN_FETCH_BYTES.to_string()))
    }

    /// Creates a consumer for metadata requests only. It has no `group.id`, because a publisher's ACLs would
    /// deny the lookup of the group coordinator.
    pub(crate) fn create_metadata_consumer(&self) -> Result<LogConsumer, KafkaError> {
        self.create_and_connect_consumer(self.build_config(&[], PINNED_FOR_CONSUMERS).remove("group.id"))
    }

    /// Creates a consumer and sends a metadata request without awaiting the response. An idle consumer would
    /// wait a second before it connects.
    fn create_and_connect_consumer(&self, config: &ClientConfig) -> Result<LogConsumer, KafkaError> {
        let consumer: LogConsumer = self.create_client(config, LogConsumerContext::default())?;
        let _ = consumer.fetch_metadata(Some(&self.get_topic_name(Role::Entries)), Duration::ZERO);
        Ok(consumer)
    }

    /// Creates a client from one of this type's configurations, and refreshes its token from the token file, if there
    /// is one.
    pub fn create_client<C: rdkafka::ClientContext, T: FromClientConfigAndContext<C> + KafkaClient>(
        &self,
        config: &ClientConfig,
        context: C,
    ) -> Result<Arc<T>, KafkaError> {
        // librdkafka would wait for a token indefinitely, and report only timeouts.
        if self.token_file.is_none()
            && config.get("sasl.mechanism") == Some("OAUTHBEARER")
            && config.get("enable.sasl.oauthbearer.unsecure.jwt").is_none()
        {
            return Err(KafkaError::InvalidTokenFile {
                names: self.names,
                rule: "must be set when sasl.mechanism is OAUTHBEARER".to_owned(),
            });
        }
        let client = config.create_with_context(context);
        let client =
            Arc::new(client.map_err(|source| KafkaError::ClientCreation { names: self.names, source })?);
        if let Some(token_file) = self.token_file.clone() {
            token_file.attach_client(&client, self.token_extensions.clone())?;
        }
        Ok(client)
    }

    /// Creates a [`KafkaError::Unreachable`] for these brokers, with `source` as its cause.
    pub fn create_unreachable_error(&self, source: impl Into<Box<dyn Error + Send + Sync>>) -> KafkaError {
        KafkaError::Unreachable { names: self.names, brokers: self.brokers.clone(), source: source.into() }
    }

    fn create_properties_error(&self, violated_rule: String) -> KafkaError {
        KafkaError::InvalidProperties { names: self.names, rule: violated_rule }
    }
}

/// Parses comma-separated `key=value` pairs into alternating keys and values.
fn parse_extensions(extensions_text: &str) -> Option<Vec<CString>> {
    let mut extensions = Vec::new();
    for key_value_pair in extensions_text.split_terminator(',') {
        let (key, value) = key_value_pair.split_once('=')?;
        extensions.push(CString::new(key.trim()).ok()?);
        extensions.push(CString::new(value.trim()).ok()?);
    }
    Some(extensions)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_settings_with_property(key: &str, value: &str) -> Result<KafkaSettings, KafkaError> {
        KafkaSettings::new("localhost:9092")?.with_property(key, value)
    }

    #[test]
    fn with_property_rejects_changes_to_pinned_settings_and_their_aliases() {
        for (key, value) in
            [("acks", "1"), ("request.required.acks", "1"), ("delivery.report.only.error", "true")]
        {
            let message = create_settings_with_property(key, value).err().unwrap().to_string();
            assert!(
                message.contains("Annal requires"),
                "expected `Annal requires` for {key}={value}, got: {message}"
            );
        }
        assert!(create_settings_with_property("request.required.acks", "-1").is_ok());
    }

    #[test]
    fn errors_use_the_setting_names_of_the_program_and_preserve_their_source() {
        const NAMES: SettingNames = SettingNames { properties: "--config", ..SettingNames::GENERIC };
        for (names, expected_prefix) in
            [(&SettingNames::GENERIC, "the client properties: "), (&NAMES, "--config: ")]
        {
            let settings = KafkaSettings::with_setting_names("localhost:9092", names).unwrap();
            let error = settings.with_properties_file(Path::new("absent.properties")).err().unwrap();
            assert!(
                error.to_string().starts_with(expected_prefix),
                "expected the prefix {expected_prefix:?}, got: {error}"
            );
            assert!(error.source().unwrap().is::<std::io::Error>());
        }
    }

    #[test]
    fn with_property_overrides_a_default_through_its_alias() {
        let config = create_settings_with_property("compression.codec", "zstd")
            .unwrap()
            .build_producer_config(Duration::from_secs(1));
        assert_eq!((config.get("compression.type"), config.get("compression.codec")), (Some("zstd"), None));
    }
}
