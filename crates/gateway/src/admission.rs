//! Divides the gateway's connections, memory and producer queue between tenants.
//!
//! A tenant is a token's account or, for a token that covers all accounts, its holder. Entries and erasures have
//! separate budgets, so no amount of publishing can block an erasure.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use annal_publisher::PreparedRecord;
use annal_server::{Caller, ConnectionLimit, Problem, Quota, QuotaError, QuotaPermit};
use annal_shared::ALL_ACCOUNTS;
use annal_shared::limits::MAX_REQUEST_BYTES;
use axum::body::{Body, Bytes, HttpBody, to_bytes};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use tokio::time::Instant;

const MIB: usize = 1024 * 1024;
/// A response up to this size fits in the socket's buffer, so it needs no memory reservation for a slow reader.
const MAX_UNMETERED_RESPONSE_BYTES: u64 = 16 * 1024;

// The budgets of the two routes: request bytes in memory, and the share of the listener's connections.
const ENTRY_MEMORY_BYTES: usize = 128 * MIB;
const ENTRY_CONNECTION_PERCENT: usize = 75;
const ERASURE_MEMORY_BYTES: usize = 16 * MIB;
const ERASURE_CONNECTION_PERCENT: usize = 15;
const MAX_ERASURE_BODY_BYTES: usize = MIB;

/// The producer's queue has a capacity of 64 MiB or 100,000 records. Entries may use 7/8 of it, which reserves the
/// remainder for erasures.
const MAX_QUEUE_BYTES: usize = 56 * MIB;
/// Each record counts as at least this size, so that `MAX_QUEUE_BYTES` also bounds the record count.
const MIN_QUEUED_RECORD_BYTES: usize = (64 * MIB).div_ceil(100_000);
/// How long a request waits for queue capacity before it is refused.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(10);
const QUEUE_POLL_INTERVAL: Duration = Duration::from_millis(5);

// The values of the `limit` label of `REFUSED_METRIC`.
const REQUEST_LIMIT_LABEL: &str = "concurrent_requests";
const MEMORY_LIMIT_LABEL: &str = "request_memory";
const QUEUE_LIMIT_LABEL: &str = "queued_entries";
const REFUSED_METRIC: &str = "annal_gateway_requests_refused_total";

/// The limits of one route.
pub(crate) struct AdmissionBudget {
    max_body_bytes: usize,
    memory_quota: Arc<Quota>,
    /// The percentage of the listener's connections that this route's requests may use.
    connection_percent: usize,
    /// Limits concurrent requests. The first request initializes it from the listener's connection limit.
    request_quota: OnceLock<Arc<Quota>>,
}

/// One request's part of an [`AdmissionBudget`], released on drop.
pub(crate) struct Reservation {
    pub max_body_bytes: usize,
    tenant: Arc<str>,
    memory_permit: QuotaPermit,
    _request_permit: QuotaPermit,
}

impl AdmissionBudget {
    pub fn for_entries() -> Self {
        Self::new(MAX_REQUEST_BYTES, ENTRY_MEMORY_BYTES, ENTRY_CONNECTION_PERCENT)
    }

    pub fn for_erasures() -> Self {
        Self::new(MAX_ERASURE_BODY_BYTES, ERASURE_MEMORY_BYTES, ERASURE_CONNECTION_PERCENT)
    }

    fn new(max_body_bytes: usize, memory_bytes: usize, connection_percent: usize) -> Self {
        register_refusal_counter(REQUEST_LIMIT_LABEL);
        register_refusal_counter(MEMORY_LIMIT_LABEL);
        Self {
            max_body_bytes,
            memory_quota: Quota::new(memory_bytes),
            connection_percent,
            request_quota: OnceLock::new(),
        }
    }

    /// Counts one request against the tenant of `caller`. Fails with a 429 or a 503 if there are too many.
    pub fn admit_request(
        &self,
        caller: &Caller,
        connection_limit: ConnectionLimit,
    ) -> Result<Reservation, Problem> {
        let tenant: Arc<str> = match caller.account() {
            ALL_ACCOUNTS => format!("holder:{}", caller.holder()).into(),
            account => format!("account:{account}").into(),
        };
        let request_quota = self
            .request_quota
            .get_or_init(|| Quota::new((connection_limit.0 * self.connection_percent).div_ceil(100)));
        let mut request_permit = request_quota.create_permit(tenant.clone());
        request_permit.try_acquire(1).map_err(|error| refuse_request(REQUEST_LIMIT_LABEL, error))?;
        let memory_permit = self.memory_quota.create_permit(tenant.clone());
        Ok(Reservation {
            max_body_bytes: self.max_body_bytes,
            tenant,
            memory_permit,
            _request_permit: request_permit,
        })
    }
}

impl Reservation {
    pub fn reserve_memory(&mut self, byte_count: usize) -> Result<(), Problem> {
        self.memory_permit.try_acquire(byte_count).map_err(|error| refuse_request(MEMORY_LIMIT_LABEL, error))
    }

    /// Retains the reservation until the client has read `response`.
    pub async fn attach_to_response(mut self, response: Response) -> Response {
        /// A response body that releases its reservation on drop.
        struct ReservedBytes {
            bytes: Bytes,
            _reservation: Reservation,
        }
        impl AsRef<[u8]> for ReservedBytes {
            fn as_ref(&self) -> &[u8] {
                &self.bytes
            }
        }

        if response.body().size_hint().lower() <= MAX_UNMETERED_RESPONSE_BYTES {
            return response;
        }
        let (response_parts, body) = response.into_parts();
        let bytes = to_bytes(body, usize::MAX).await.expect("the response body is in memory");
        // A list of validation errors can be 30 times the size of its request. A list of IDs is at most about
        // the size of its request, and must not be replaced with an error, because the entries may be in the log.
        if response_parts.status == StatusCode::UNPROCESSABLE_ENTITY
            && let Err(problem) =
                self.reserve_memory(bytes.len().saturating_sub(self.memory_permit.get_amount()))
        {
            return problem.into_response();
        }
        Response::from_parts(
            response_parts,
            Body::from(Bytes::from_owner(ReservedBytes { bytes, _reservation: self })),
        )
    }
}

/// Bounds each tenant's entries that the sink has not yet acknowledged.
pub(crate) struct QueueQuota(Arc<Quota>);

impl QueueQuota {
    pub fn new() -> Self {
        register_refusal_counter(QUEUE_LIMIT_LABEL);
        Self(Quota::new(MAX_QUEUE_BYTES))
    }

    /// Waits up to `QUEUE_TIMEOUT` for capacity for `records`, because the queue is briefly full whenever several
    /// large requests overlap.
    pub async fn acquire_capacity(
        &self,
        reservation: &Reservation,
        records: &[PreparedRecord],
    ) -> Result<QuotaPermit, Problem> {
        let record_sizes = records.iter().map(|record| record.value().len().max(MIN_QUEUED_RECORD_BYTES));
        // A request counts as at most half of `MAX_QUEUE_BYTES`, so that it leaves capacity for other tenants.
        let byte_count = record_sizes.sum::<usize>().min(MAX_QUEUE_BYTES / 2);
        let deadline = Instant::now() + QUEUE_TIMEOUT;
        let mut permit = self.0.create_permit(reservation.tenant.clone());
        while let Err(error) = permit.try_acquire(byte_count) {
            if Instant::now() >= deadline {
                return Err(refuse_request(QUEUE_LIMIT_LABEL, error));
            }
            tokio::time::sleep(QUEUE_POLL_INTERVAL).await;
        }
        Ok(permit)
    }
}

/// Exports the counter for `limit_name` as 0. Otherwise Prometheus could not detect its first increase.
fn register_refusal_counter(limit_name: &'static str) {
    metrics::counter!(REFUSED_METRIC, "limit" => limit_name).increment(0);
}

/// Counts a refusal. Returns a 429 if the tenant exceeded its share, or a 503 if the gateway is at capacity.
fn refuse_request(limit_name: &'static str, error: QuotaError) -> Problem {
    metrics::counter!(REFUSED_METRIC, "limit" => limit_name).increment(1);
    let resource = limit_name.replace('_', " ");
    let problem = match error {
        QuotaError::ShareExceeded => Problem::new(
            StatusCode::TOO_MANY_REQUESTS,
            format!(
                "nothing was published: this account or token holder has reached its share of the gateway's \
                 {resource}; retry with fewer concurrent requests"
            ),
        ),
        QuotaError::CapacityExceeded => Problem::service_unavailable(format!(
            "nothing was published: this gateway has reached its limit of {resource}; retry, or use another gateway"
        )),
    };
    problem.mark_as_overload()
}
