//! One listener's connection limit and timeouts.

use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// How many connections over `max_connections` may be receiving a 503 concurrently. Further connections are closed
/// without a response.
pub(super) const MAX_REJECTED_CONNECTIONS: usize = 512;
/// The number of file descriptors that are reserved for rejected connections, the admin listener, the database,
/// the brokers and regular files.
const RESERVED_FILE_DESCRIPTORS: usize = MAX_REJECTED_CONNECTIONS + 256;
/// A low limit on open files never reduces `max_connections` below this value.
const MIN_CONNECTIONS: usize = 16;

/// Bounds the memory, file descriptors and time that clients can consume on one listener.
#[derive(Clone, Copy, Debug)]
pub struct ListenerLimits {
    pub max_connections: usize,
    /// The maximum size of the request line and the headers together.
    pub max_header_bytes: usize,
    /// The time from accepting a connection to the end of its first request's headers, including the TLS
    /// handshake.
    pub first_request_timeout: Duration,
    /// The time from a response to the end of the next request's headers.
    pub idle_timeout: Duration,
    /// The time from the end of a request's headers to the end of its body.
    pub body_timeout: Duration,
    /// How long a write may block because the peer is not reading the response.
    pub write_timeout: Duration,
    /// How long shutdown waits for in-flight requests.
    pub shutdown_timeout: Duration,
    /// How many 429 and 503 overload responses are sent without delay in each window of ten times `release_interval`.
    pub max_immediate_rejections: u32,
    /// The interval at which delayed overload responses are sent.
    pub release_interval: Duration,
}

impl Default for ListenerLimits {
    fn default() -> Self {
        Self {
            max_connections: 10_000,
            max_header_bytes: 64 * 1024,
            first_request_timeout: Duration::from_secs(10),
            // Proxies and client pools commonly retain an idle connection for 60 or 90 seconds. If the server
            // closed it first, a request that raced with the close would fail.
            idle_timeout: Duration::from_secs(120),
            // `body_timeout` exceeds the gateway's own 60-second timeout, which returns a more specific error.
            body_timeout: Duration::from_secs(70),
            write_timeout: Duration::from_secs(60),
            // `shutdown_timeout` plus the default shutdown delay is below Kubernetes' default grace period of
            // 30 seconds.
            shutdown_timeout: Duration::from_secs(20),
            max_immediate_rejections: 500,
            release_interval: Duration::from_millis(100),
        }
    }
}

impl ListenerLimits {
    /// Raises the soft limit on open files, and lowers `max_connections` if that is not enough. Clients must
    /// never exhaust the file descriptors that a new database connection needs.
    pub(super) fn fit_to_file_limit(self) -> Self {
        let required_file_count = (self.max_connections + RESERVED_FILE_DESCRIPTORS) as u64;
        let Rlimit { current: soft_limit, maximum: hard_limit } = getrlimit(Resource::Nofile);
        let soft_limit = soft_limit.unwrap_or(u64::MAX);
        let raised_limit = required_file_count.min(hard_limit.unwrap_or(u64::MAX));
        let is_raised = soft_limit < raised_limit
            && setrlimit(Resource::Nofile, Rlimit { current: Some(raised_limit), maximum: hard_limit })
                .is_ok();
        let file_limit = if is_raised { raised_limit } else { soft_limit };
        if file_limit >= required_file_count {
            return self;
        }
        let max_connections = (file_limit as usize)
            .saturating_sub(RESERVED_FILE_DESCRIPTORS)
            .max(MIN_CONNECTIONS)
            .min(self.max_connections);
        tracing::warn!(
            connections = max_connections,
            files = file_limit,
            needed = required_file_count,
            "accepting fewer connections than ANNAL_CLIENTS; raise the limit on open files"
        );
        Self { max_connections, ..self }
    }
}
