//! A pool of read-only connections, with retries. sqlx's pool is not used, because it adds a round trip to
//! every query.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::connection::run_with_timeout;
use crate::{Connection, ConnectionProfile, Database, Result, StoreError};

/// The SQLSTATE of a statement that exceeded `statement_timeout`.
const QUERY_CANCELED: &str = "57014";
/// A read fails after this many attempts have ended in a transient error.
const MAX_TRANSIENT_FAILURE_COUNT: u32 = 3;
const PING_TIMEOUT: Duration = Duration::from_secs(1);
/// While the server refuses new connections, a read that is waiting for a released one retries at this
/// interval.
const RECONNECT_INTERVAL: Duration = Duration::from_millis(500);
/// How long a read tries connections until one meets its `ReadRequirement`.
const REPLICA_SEARCH_TIMEOUT: Duration = Duration::from_secs(3);
/// A healthy standby is milliseconds behind, so a read retries on it after each of these delays before it
/// closes the connection and tries another.
const REPLAY_DELAYS: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(25)];

/// A pool of [`ConnectionProfile::Read`] connections. It opens one connection for each concurrent read, so
/// the caller must limit the number and duration of reads.
pub struct Pool {
    database: Database,
    idle_connections: Mutex<Vec<PoolConnection>>,
    connection_released: Notify,
    /// Every open connection holds a clone, so the reference count tracks them even when a read is cancelled.
    open_connection_counter: Arc<()>,
    has_serving_copy: Box<dyn Fn() -> bool + Send + Sync>,
}

/// A connection that the pool has opened, either idle or in use.
struct PoolConnection {
    connection: Connection,
    /// Another connection has failed while this one was idle, so it is pinged before its next use.
    needs_ping: bool,
    _open_connection_counter: Arc<()>,
}

/// The connection and retry state of one read. Dropping it during an attempt closes the connection, which may
/// have an unread response or an open transaction.
pub struct PooledRead<'a> {
    pool: &'a Pool,
    connection: Option<PoolConnection>,
    transient_failure_count: u32,
    /// How many of [`REPLAY_DELAYS`] have been used on `connection`.
    replay_wait_count: usize,
    /// When a connection first failed the readiness check for this read.
    first_rejected_at: Option<Instant>,
}

impl Pool {
    /// `has_serving_copy` returns whether any server behind the database's address is serving. If
    /// none is, a read that gets [`StoreError::NotServing`] fails without trying other connections.
    pub fn new(database: Database, has_serving_copy: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self {
            database,
            idle_connections: Mutex::default(),
            connection_released: Notify::new(),
            open_connection_counter: Arc::new(()),
            has_serving_copy: Box::new(has_serving_copy),
        }
    }

    /// Creates the retry state for [`with_pooled_connection!`](crate::with_pooled_connection). No connection
    /// is acquired until the first attempt.
    pub fn start_read(&self) -> PooledRead<'_> {
        PooledRead {
            pool: self,
            connection: None,
            transient_failure_count: 0,
            replay_wait_count: 0,
            first_rejected_at: None,
        }
    }

    /// Returns an idle connection, or opens a new one.
    async fn acquire_connection(&self) -> Result<PoolConnection> {
        loop {
            if let Some(connection) = self.pop_idle_connection().await {
                return Ok(connection);
            }
            // Unboxed, the state of connecting would enlarge the future of every read.
            match Box::pin(self.database.connect_and_check_schema(ConnectionProfile::Read, "annal-querier"))
                .await
            {
                Ok(connection) => {
                    let open_connection_counter = self.open_connection_counter.clone();
                    return Ok(PoolConnection {
                        connection,
                        needs_ping: false,
                        _open_connection_counter: open_connection_counter,
                    });
                }
                // The open connections can still serve, for example when the server has reached
                // `max_connections`.
                Err(_) if Arc::strong_count(&self.open_connection_counter) > 1 => {
                    if self.idle_connections.lock().is_empty() {
                        _ = tokio::time::timeout(RECONNECT_INTERVAL, self.connection_released.notified())
                            .await;
                    }
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Returns the most recently released connection, and closes those that fail a required ping.
    async fn pop_idle_connection(&self) -> Option<PoolConnection> {
        loop {
            let mut pool_connection = self.idle_connections.lock().pop()?;
            if !std::mem::take(&mut pool_connection.needs_ping) {
                return Some(pool_connection);
            }
            match run_with_timeout(PING_TIMEOUT, pool_connection.connection.execute_raw("SELECT 1")).await {
                Ok(()) => return Some(pool_connection),
                // The network is dropping packets, so pinging each other connection would time out too.
                Err(StoreError::TimedOut) => {
                    self.idle_connections.lock().retain(|pool_connection| !pool_connection.needs_ping)
                }
                Err(_) => {}
            }
        }
    }

    fn release_connection(&self, connection: Option<PoolConnection>) {
        self.idle_connections.lock().extend(connection);
        self.connection_released.notify_one();
    }

    fn require_ping_of_idle_connections(&self) {
        self.idle_connections.lock().iter_mut().for_each(|pool_connection| pool_connection.needs_ping = true);
    }
}

impl PooledRead<'_> {
    /// Returns the connection for the next attempt, and acquires one if this read has none.
    pub async fn get_connection(&mut self) -> Result<&mut Connection> {
        let pool_connection = match self.connection.take() {
            Some(pool_connection) => pool_connection,
            None => {
                self.replay_wait_count = 0;
                self.pool.acquire_connection().await?
            }
        };
        Ok(&mut self.connection.insert(pool_connection).connection)
    }

    /// Returns the read's final result, or `None` if the caller must retry: the connection broke while idle,
    /// a standby cancelled the query for a recovery conflict, or the server is behind the read's requirement.
    pub async fn finish_attempt<T>(&mut self, result: Result<T>) -> Option<Result<T>> {
        self.connection.take_if(|pool_connection| pool_connection.connection.is_discarded());
        match &result {
            Ok(_) | Err(StoreError::Object(_)) => self.pool.release_connection(self.connection.take()),
            Err(StoreError::NotServing) => {
                let search_duration = self.first_rejected_at.get_or_insert_with(Instant::now).elapsed();
                if search_duration < REPLICA_SEARCH_TIMEOUT && (self.pool.has_serving_copy)() {
                    match REPLAY_DELAYS.get(self.replay_wait_count) {
                        Some(delay) => tokio::time::sleep(*delay).await,
                        None => self.connection = None,
                    }
                    self.replay_wait_count += 1;
                    return None;
                }
                self.pool.release_connection(self.connection.take());
            }
            // A slow statement is indistinguishable from a network failure, which would also affect idle
            // connections.
            Err(StoreError::TimedOut) => self.pool.require_ping_of_idle_connections(),
            // The server-side `statement_timeout` expired. A retry would be as slow, and use another
            // connection.
            Err(error) if error.get_sqlstate().as_deref() == Some(QUERY_CANCELED) => {}
            Err(error) if error.is_transient() => {
                self.connection = None;
                self.pool.require_ping_of_idle_connections();
                self.transient_failure_count += 1;
                if self.transient_failure_count < MAX_TRANSIENT_FAILURE_COUNT {
                    return None;
                }
            }
            Err(_) => {}
        }
        Some(result)
    }
}

/// Evaluates `$read` with a connection from `$pool`, and retries if the connection fails or its server is
/// behind.
#[macro_export]
macro_rules! with_pooled_connection {
    ($pool:expr, |$connection:ident| $read:expr) => {
        async {
            let mut pooled_read = $pool.start_read();
            loop {
                let $connection = pooled_read.get_connection().await?;
                let result = $read;
                if let Some(result) = pooled_read.finish_attempt(result).await {
                    return result;
                }
            }
        }
    };
}
