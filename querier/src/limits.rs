//! Admission control: per-account limits on queued reads, database connections and unsent responses. A request
//! that cannot be served soon is rejected immediately.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use annal_server::{Problem, Quota, QuotaError, QuotaPermit};
use axum::http::StatusCode;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// How many light reads may be running or queued, for each pooled connection.
const READS_PER_CONNECTION: usize = 64;
/// How many heavy reads may be running or queued, for each pooled connection.
const HEAVY_READS_PER_CONNECTION: usize = 16;
const MAX_CONCURRENT_EXPORTS: usize = 16;
const MAX_WAITING_READERS: usize = 8000;
/// The total size of the response bodies that clients have not yet read, and of the buffers of Parquet exports.
const MAX_UNSENT_BYTES: usize = 256 * 1024 * 1024;
/// A body up to this size does not count towards `MAX_UNSENT_BYTES`, so it is never rejected.
const MAX_UNTRACKED_BODY_BYTES: usize = 64 * 1024;
/// How long a read waits for a [`QueryPermit`] before it is rejected.
const PERMIT_TIMEOUT: Duration = Duration::from_secs(5);
/// The permit timeout of exports and feeds. It is longer than `PERMIT_TIMEOUT`, because an export cannot resume and
/// a rejected feed client would only reconnect.
const STREAM_PERMIT_TIMEOUT: Duration = Duration::from_secs(60);

/// A [`Quota`] shared by accounts, whose rejections are counted in a metric and returned as problem documents.
pub(crate) struct AccountQuota {
    /// The `limit` label of `annal_reads_refused_total`.
    limit_name: &'static str,
    quota: Arc<Quota>,
}

impl AccountQuota {
    fn new(limit_name: &'static str, capacity: usize) -> Self {
        metrics::counter!("annal_reads_refused_total", "limit" => limit_name).absolute(0);
        Self { limit_name, quota: Quota::new(capacity) }
    }

    /// Reserves `unit_count` units (requests or bytes) for `account`, or rejects the request immediately.
    pub fn try_acquire(&self, account: &str, unit_count: usize) -> Result<QuotaPermit, Problem> {
        let mut permit = self.quota.create_permit(account.into());
        permit.try_acquire(unit_count).map_err(|error| reject_request(self.limit_name, error))?;
        Ok(permit)
    }

    pub fn get_used_amount(&self) -> usize {
        self.quota.get_used_amount()
    }
}

/// Counts a rejection. Returns a 429 if the account exceeded its share, or a 503 if the querier is at capacity.
fn reject_request(limit_name: &'static str, error: QuotaError) -> Problem {
    metrics::counter!("annal_reads_refused_total", "limit" => limit_name).increment(1);
    let resource = limit_name.replace('_', " ");
    let problem = match error {
        QuotaError::ShareExceeded => Problem::new(
            StatusCode::TOO_MANY_REQUESTS,
            format!("this account has exhausted its share of {resource}; try again"),
        ),
        QuotaError::CapacityExceeded => Problem::service_unavailable(format!(
            "this querier is at its limit of {resource}; try again, or try another region"
        )),
    };
    problem.mark_as_overload()
}

/// The kind of a read, which selects its quota, its semaphores and its timeout.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RequestClass {
    /// Lists, timelines, rejects and the status.
    Light,
    /// Searches and stats. Like exports and feeds, they may use only some of the connections, so that
    /// timeline reads are not starved.
    Heavy,
    /// One page of an export.
    Export,
    /// One page of a feed that the feed cache cannot serve.
    Feed,
}

/// The semaphores that limit how many connections one account uses.
struct AccountLimits {
    total_permits: Arc<Semaphore>,
    heavy_permits: Arc<Semaphore>,
    feed_permits: Arc<Semaphore>,
}

/// Permission to use one pooled connection, released on drop.
pub(crate) struct QueryPermit {
    /// Retains the account's semaphores, because `limits_by_account` contains only weak references.
    _account_limits: Arc<AccountLimits>,
    _permits: Vec<OwnedSemaphorePermit>,
}

/// All quotas and semaphores of one querier.
pub(crate) struct QuerierLimits {
    /// Light reads that are running or queued.
    pub reads: AccountQuota,
    pub heavy_reads: AccountQuota,
    pub exports: AccountQuota,
    /// Feeds, and reads that wait for `at_least`.
    pub waiters: AccountQuota,
    /// The bytes of unread response bodies, and of the buffers of Parquet exports.
    pub unsent_bytes: AccountQuota,
    connection_count: usize,
    /// Limits the connections in use to `connection_count`. A query permit includes one of these permits, so that its
    /// timeout covers the wait for a connection.
    connection_permits: Arc<Semaphore>,
    heavy_permits: Arc<Semaphore>,
    feed_permits: Arc<Semaphore>,
    limits_by_account: Mutex<HashMap<String, Weak<AccountLimits>>>,
}

impl QuerierLimits {
    pub fn new(connection_count: usize) -> Self {
        Self {
            reads: AccountQuota::new("reads", connection_count * READS_PER_CONNECTION),
            heavy_reads: AccountQuota::new("heavy_reads", connection_count * HEAVY_READS_PER_CONNECTION),
            exports: AccountQuota::new("exports", MAX_CONCURRENT_EXPORTS),
            waiters: AccountQuota::new("waiting_readers", MAX_WAITING_READERS),
            // `unsent_answers` is a public label value.
            unsent_bytes: AccountQuota::new("unsent_answers", MAX_UNSENT_BYTES),
            connection_count,
            connection_permits: Arc::new(Semaphore::new(connection_count)),
            // Heavy reads and exports may use half of the connections, and feeds a quarter.
            heavy_permits: Arc::new(Semaphore::new(connection_count.div_ceil(2))),
            feed_permits: Arc::new(Semaphore::new(connection_count.div_ceil(4))),
            limits_by_account: Mutex::default(),
        }
    }

    /// Reserves a slot in the read queue, or rejects the request immediately.
    pub fn admit_request(&self, account: &str, class: RequestClass) -> Result<QuotaPermit, Problem> {
        let quota = if class == RequestClass::Heavy { &self.heavy_reads } else { &self.reads };
        quota.try_acquire(account, 1)
    }

    /// Waits for a connection. The account's own semaphores are acquired before the shared ones, so that few
    /// of its reads are ever queued ahead of another account's.
    pub async fn acquire_query_permit(
        &self,
        account: &str,
        class: RequestClass,
    ) -> Result<QueryPermit, Problem> {
        let account_limits = self.get_account_limits(account);
        let (semaphores, permit_timeout): (&[_], _) = match class {
            RequestClass::Light => (&[&account_limits.total_permits], PERMIT_TIMEOUT),
            RequestClass::Heavy => (
                &[&account_limits.heavy_permits, &self.heavy_permits, &account_limits.total_permits],
                PERMIT_TIMEOUT,
            ),
            RequestClass::Export => (
                &[&account_limits.heavy_permits, &self.heavy_permits, &account_limits.total_permits],
                STREAM_PERMIT_TIMEOUT,
            ),
            RequestClass::Feed => (
                &[&account_limits.feed_permits, &self.feed_permits, &account_limits.total_permits],
                STREAM_PERMIT_TIMEOUT,
            ),
        };
        let acquire_permits = async {
            let mut permits = Vec::with_capacity(semaphores.len() + 1);
            for semaphore in semaphores {
                permits.extend(Arc::clone(semaphore).acquire_owned().await);
            }
            permits.push(self.acquire_connection_permit().await);
            permits
        };
        let permits = tokio::time::timeout(permit_timeout, acquire_permits)
            .await
            .map_err(|_| reject_request("connections", QuotaError::CapacityExceeded))?;
        Ok(QueryPermit { _account_limits: account_limits, _permits: permits })
    }

    /// Waits for a pooled connection to be available, with no timeout and no per-account limit.
    pub async fn acquire_connection_permit(&self) -> OwnedSemaphorePermit {
        self.connection_permits.clone().acquire_owned().await.expect("the semaphore is never closed")
    }

    /// Returns the semaphores of `account`, and creates them if none of its reads is in progress.
    fn get_account_limits(&self, account: &str) -> Arc<AccountLimits> {
        let mut limits_by_account = self.limits_by_account.lock();
        if let Some(account_limits) = limits_by_account.get(account).and_then(Weak::upgrade) {
            return account_limits;
        }
        // Remove the entries of idle accounts only when the map would otherwise reallocate.
        if limits_by_account.len() == limits_by_account.capacity() {
            limits_by_account.retain(|_, account_limits| account_limits.strong_count() > 0);
        }
        // An account's shares are in eighths of `connection_count`, rounded up.
        let create_semaphore = |eighth_count: usize| {
            Arc::new(Semaphore::new((self.connection_count * eighth_count).div_ceil(8)))
        };
        let account_limits = Arc::new(AccountLimits {
            total_permits: create_semaphore(6),
            heavy_permits: create_semaphore(2),
            feed_permits: create_semaphore(1),
        });
        limits_by_account.insert(account.to_owned(), Arc::downgrade(&account_limits));
        account_limits
    }

    /// Counts `body` against the account's quota of unsent bytes until the returned `Bytes` is dropped.
    pub fn track_response_body(&self, account: &str, body: Vec<u8>) -> Result<Bytes, Problem> {
        /// A response body that releases its quota permit on drop.
        struct UnsentBody {
            body: Vec<u8>,
            _permit: QuotaPermit,
        }
        impl AsRef<[u8]> for UnsentBody {
            fn as_ref(&self) -> &[u8] {
                &self.body
            }
        }
        if body.len() <= MAX_UNTRACKED_BODY_BYTES {
            return Ok(body.into());
        }
        let permit = self.unsent_bytes.try_acquire(account, body.len())?;
        Ok(Bytes::from_owner(UnsentBody { body, _permit: permit }))
    }
}

#[cfg(test)]
mod tests {
    use axum::response::IntoResponse;

    use super::*;

    #[test]
    fn try_acquire_returns_429_over_the_account_share_and_503_over_the_capacity() {
        let quota = AccountQuota::new("reads", 4);
        let get_rejection_status = |account: &str, unit_count| {
            quota.try_acquire(account, unit_count).err().map(|problem| problem.into_response().status())
        };
        let permit = quota.try_acquire("acme", 2).unwrap();
        assert_eq!(get_rejection_status("acme", 1), Some(StatusCode::TOO_MANY_REQUESTS));
        assert_eq!(get_rejection_status("other", 3), Some(StatusCode::SERVICE_UNAVAILABLE));
        assert_eq!(get_rejection_status("other", 2), None);
        assert_eq!(quota.get_used_amount(), 2);
        drop(permit);
        assert_eq!(quota.get_used_amount(), 0);
    }
}
