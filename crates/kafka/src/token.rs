//! SASL/OAUTHBEARER with a token from a file that another process refreshes.
//!
//! librdkafka requests a new token through an event that only `poll` delivers, which an admin client never
//! calls and a blocked reader may not call for minutes. A thread for each client sets the token instead. The token is
//! not parsed, because the broker sends librdkafka the session lifetime for reauthentication.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rdkafka::admin::AdminClient;
use rdkafka::bindings as ffi;
use rdkafka::client::{Client, ClientContext};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::producer::{Producer, ProducerContext, ThreadedProducer};

use crate::error::{KafkaError, SettingNames};
use crate::native::{ERROR_BUFFER_BYTES, check_error_code};

const READ_INTERVAL: Duration = Duration::from_millis(500);
/// The token lifetime that `set_token` reports. librdkafka uses it only to schedule the refresh event, which this
/// module ignores.
const NOMINAL_LIFETIME: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// A client that [`crate::KafkaSettings::create_client`] can create.
pub trait KafkaClient: Send + Sync + 'static {
    fn get_client(&self) -> &Client<impl ClientContext>;
}

impl<C: ClientContext + 'static> KafkaClient for AdminClient<C> {
    fn get_client(&self) -> &Client<impl ClientContext> {
        self.inner()
    }
}

impl<C: ConsumerContext + 'static> KafkaClient for BaseConsumer<C> {
    fn get_client(&self) -> &Client<impl ClientContext> {
        self.client()
    }
}

impl<C: ProducerContext + 'static> KafkaClient for ThreadedProducer<C> {
    fn get_client(&self) -> &Client<impl ClientContext> {
        self.client()
    }
}

/// The path and the last valid content of a token file, shared by all clients with the same settings. It contains a
/// secret, and so has no `Debug`.
pub(crate) struct TokenFile {
    path: PathBuf,
    setting_names: &'static SettingNames,
    state: Mutex<ReadState>,
}

/// The result of the previous reads of a token file.
struct ReadState {
    last_valid_token: CString,
    /// Whether the current sequence of failed reads has been logged, so that it is logged only once.
    has_reported_error: bool,
}

impl TokenFile {
    /// Reads the file at `path`. Fails unless it contains a valid token.
    pub fn open(path: &Path, setting_names: &'static SettingNames) -> Result<Self, KafkaError> {
        let state =
            ReadState { last_valid_token: read_token(path, setting_names)?, has_reported_error: false };
        Ok(Self { path: path.to_owned(), setting_names, state: Mutex::new(state) })
    }

    /// Sets the current token on `client`, and starts a thread that sets each new token until `client` is dropped.
    /// `extensions` alternates keys and values.
    pub fn attach_client<T: KafkaClient>(
        self: Arc<Self>,
        client: &Arc<T>,
        extensions: Vec<CString>,
    ) -> Result<(), KafkaError> {
        let mut current_token = self.read_latest_token();
        set_token(client.get_client(), &current_token, &extensions, self.setting_names)?;
        let client = Arc::downgrade(client);
        std::thread::spawn(move || {
            while client.strong_count() > 0 {
                std::thread::sleep(READ_INTERVAL);
                let token = self.read_latest_token();
                if token != current_token
                    && let Some(client) = client.upgrade()
                {
                    if let Err(error) =
                        set_token(client.get_client(), &token, &extensions, self.setting_names)
                    {
                        tracing::warn!(%error, "cannot use the new Kafka token");
                    }
                    current_token = token;
                }
            }
        });
        Ok(())
    }

    /// Reads the file. On an error, falls back to the last valid token, because a file that is rewritten in place is
    /// briefly empty.
    fn read_latest_token(&self) -> CString {
        let mut state = self.state.lock();
        match read_token(&self.path, self.setting_names) {
            Ok(token) => *state = ReadState { last_valid_token: token, has_reported_error: false },
            Err(error) if !state.has_reported_error => {
                tracing::warn!(%error, "cannot read the token file; using the previous Kafka token");
                state.has_reported_error = true;
            }
            Err(_) => {}
        }
        state.last_valid_token.clone()
    }
}

fn read_token(path: &Path, setting_names: &'static SettingNames) -> Result<CString, KafkaError> {
    let file_content = std::fs::read_to_string(path).map_err(|source| KafkaError::UnreadableFile {
        setting: setting_names.token_file,
        path: path.to_owned(),
        source,
    })?;
    let token = file_content.trim();
    let is_valid = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
    let token = CString::new(token).ok().filter(|_| is_valid);
    token.ok_or_else(|| {
        let violated_rule = format!(
            "{}: the file must contain only the token, as one word of printable ASCII",
            path.display()
        );
        KafkaError::InvalidTokenFile { names: setting_names, rule: violated_rule }
    })
}

/// Passes `token` and the SASL `extensions` to librdkafka, for the next authentication of `client`.
fn set_token(
    client: &Client<impl ClientContext>,
    token: &CStr,
    extensions: &[CString],
    setting_names: &'static SettingNames,
) -> Result<(), KafkaError> {
    let expiry_since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() + NOMINAL_LIFETIME;
    let mut extensions: Vec<_> = extensions.iter().map(|extension| extension.as_ptr()).collect();
    let mut error_buffer = [0; ERROR_BUFFER_BYTES];
    // SAFETY: `client` owns its handle for the entire call, librdkafka copies the strings, each array is passed with
    // its length, and `error_buffer` remains NUL-terminated.
    unsafe {
        let error_code = ffi::rd_kafka_oauthbearer_set_token(
            client.native_ptr(),
            token.as_ptr(),
            expiry_since_epoch.as_millis() as i64,
            c"annal".as_ptr(),
            extensions.as_mut_ptr(),
            extensions.len(),
            error_buffer.as_mut_ptr(),
            error_buffer.len(),
        );
        check_error_code(error_code).map_err(|_| {
            let violated_rule = format!(
                "{}; in {}, security.protocol must be SASL_SSL or SASL_PLAINTEXT, \
                 sasl.mechanism must be OAUTHBEARER, and sasl.oauthbearer.extensions must be valid",
                CStr::from_ptr(error_buffer.as_ptr()).to_string_lossy(),
                setting_names.properties
            );
            KafkaError::InvalidTokenFile { names: setting_names, rule: violated_rule }
        })
    }
}
