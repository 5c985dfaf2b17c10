//! The relay, which publishes the rows of an outbox table to Kafka and then deletes them.
//!
//! The table is the only state: every row in it is still to be published. The relay stores no cursor, so it cannot
//! skip a row whose transaction commits late.

mod monitor;
mod table;

use std::time::{Duration, Instant};

use annal_kafka::{KafkaError, KafkaSettings};
use annal_publisher::{PreparedRecord, PublishErrorKind, Publisher, now};
use annal_shared::mask::Mask;
use annal_shared::{Entry, Role, ValidationErrors};
use annal_store::{PostgresEndpoint, StoreError};
use backon::{BackoffBuilder, ConstantBuilder};
use metrics::counter;
use table::{OutboxRow, OutboxTable};
use tokio_util::sync::CancellationToken;

/// The relay polls, because `NOTIFY` would serialize the commits of the service's transactions on one lock.
const IDLE_POLL_INTERVAL: Duration = Duration::from_millis(25);
/// After this time, a scan restarts from the first row. Under a backlog, this bounds the delay of a row that was
/// committed late or unlocked by another relay.
const MAX_SCAN_DURATION: Duration = Duration::from_secs(1);
/// The minimum delay before a retry. Jitter adds up to the same duration.
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// Limits how long rows stay locked while the relay waits for Kafka's acknowledgement.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(10);
/// sqlx sets no TCP keepalive, so only this timeout detects a connection that was silently dropped.
const BATCH_TIMEOUT: Duration = Duration::from_secs(25);

/// The reason why the relay could not connect, or could not publish a batch.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RelayError {
    #[error("the database has no outbox")]
    NoOutbox(#[source] StoreError),
    #[error(transparent)]
    Database(StoreError),
    #[error(transparent)]
    Kafka(#[from] KafkaError),
    #[error(transparent)]
    Publish(#[from] PublishErrorKind),
}

impl From<StoreError> for RelayError {
    fn from(error: StoreError) -> Self {
        const UNDEFINED_TABLE: &str = "42P01";
        match &error {
            StoreError::Statement(sqlx::Error::Database(cause))
                if cause.code().as_deref() == Some(UNDEFINED_TABLE) =>
            {
                Self::NoOutbox(error)
            }
            _ => Self::Database(error),
        }
    }
}

impl RelayError {
    /// Returns whether a retry may succeed.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::NoOutbox(_) => false,
            Self::Database(error) => error.is_transient(),
            Self::Kafka(error) => error.is_transient(),
            Self::Publish(_) => true,
        }
    }
}

/// The number of rows that were published, and the number that were moved to `annal_outbox_faults`.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct RelayCounts {
    pub published: usize,
    /// `faults` is the public name in the JSON summary, as in the names of the table and the metrics.
    #[serde(rename = "faults")]
    pub invalid: usize,
}

/// Publishes the rows of one outbox. Several relays may run on the same outbox concurrently.
pub struct Relay {
    endpoint: PostgresEndpoint,
    /// `None` after an error, because the connection's state is then unknown. The next batch reconnects.
    table: Option<OutboxTable>,
    publisher: Publisher,
    mask: Mask,
    counts: RelayCounts,
}

impl Relay {
    /// Connects to PostgreSQL and Kafka. Fails if the outbox table or the entries topic does not exist.
    pub async fn connect(
        endpoint: &PostgresEndpoint,
        kafka_settings: &KafkaSettings,
        mask: Mask,
    ) -> Result<Self, RelayError> {
        // A service's database is often behind a pooler in transaction mode. Every statement of the relay is
        // inside a transaction, where an unnamed statement is safe.
        let endpoint = endpoint.clone().without_statement_cache();
        let mut table = OutboxTable::connect(&endpoint).await?;
        table.fetch_status().await?;
        let publisher = Publisher::connect(kafka_settings, DELIVERY_TIMEOUT).await?;
        Ok(Self { endpoint, table: Some(table), publisher, mask, counts: RelayCounts::default() })
    }

    /// Relays rows until `shutdown` is cancelled, retrying after every error. The current batch is completed first.
    pub async fn run_until_shutdown(mut self, shutdown: &CancellationToken) {
        let monitor_task = tokio::spawn(monitor::monitor_lag(self.endpoint.clone()));
        counter!("annal_relay_published_total").increment(0);
        tracing::info!(topic = self.publisher.topic(), "relaying");
        let mut retry_delays =
            ConstantBuilder::new().with_delay(RETRY_DELAY).with_jitter().without_max_times().build();
        while !shutdown.is_cancelled() {
            let delay = match self.scan_outbox(shutdown).await {
                Ok(true) => continue,
                Ok(false) => IDLE_POLL_INTERVAL,
                Err(error) => {
                    counter!("annal_retries_total", "task" => "relay").increment(1);
                    tracing::warn!(%error, "cannot relay; the rows stay in the outbox");
                    retry_delays.next().unwrap_or(RETRY_DELAY)
                }
            };
            shutdown.run_until_cancelled(tokio::time::sleep(delay)).await;
        }
        monitor_task.abort();
    }

    /// Relays rows until the outbox has none left, except those that another relay has locked.
    pub async fn drain_outbox(mut self, shutdown: &CancellationToken) -> Result<RelayCounts, RelayError> {
        while self.scan_outbox(shutdown).await? {}
        Ok(self.counts)
    }

    /// Relays batches from the start of the table for up to `MAX_SCAN_DURATION`, and returns whether it found rows.
    ///
    /// Each batch starts after the previous one's last row, because a long transaction in another session keeps
    /// deleted rows in the index, and a query from the start would have to skip them all.
    async fn scan_outbox(&mut self, shutdown: &CancellationToken) -> Result<bool, RelayError> {
        let started_at = Instant::now();
        let mut last_sequence = None;
        while !shutdown.is_cancelled() && started_at.elapsed() < MAX_SCAN_DURATION {
            let batch_future =
                tokio::time::timeout(BATCH_TIMEOUT, self.relay_batch(last_sequence.unwrap_or(i64::MIN)));
            let Some(sequence) = batch_future.await.map_err(|_| StoreError::TimedOut)?? else { break };
            last_sequence = Some(sequence);
        }
        Ok(last_sequence.is_some())
    }

    /// Locks, publishes and deletes one batch of rows after `after_sequence`. Returns the sequence number of its
    /// last row, or `None` if there were no rows.
    async fn relay_batch(&mut self, after_sequence: i64) -> Result<Option<i64>, RelayError> {
        let mut table = match self.table.take() {
            Some(table) => table,
            None => OutboxTable::connect(&self.endpoint).await?,
        };
        let (batch_lock, rows) = table.lock_rows(after_sequence).await?;
        let mut records = Vec::with_capacity(rows.len());
        let mut row_errors = Vec::new();
        for row in &rows {
            match self.build_record(row) {
                Ok(record) => records.push(record),
                Err(error) => row_errors.push((row.sequence, error)),
            }
        }
        self.publisher.append_records(Role::Entries, &records).await?;
        let error_messages =
            row_errors.iter().map(|(sequence, error)| (*sequence, error.to_string())).collect();
        batch_lock.delete_rows_and_commit(&rows, error_messages).await?;
        self.table = Some(table);

        self.counts.published += records.len();
        self.counts.invalid += row_errors.len();
        counter!("annal_relay_published_total").increment(records.len() as u64);
        for (_, error) in &row_errors {
            counter!("annal_relay_faults_total", "reason" => error.reason().as_str()).increment(1);
        }
        // Log only once per batch, so that a service that writes many invalid rows cannot flood the log.
        if let Some((sequence, error)) = row_errors.first() {
            let reason = error.reason().as_str();
            tracing::warn!(
                rows = row_errors.len(),
                sequence,
                reason,
                "moved invalid rows to annal_outbox_faults"
            );
        }
        Ok(rows.last().map(|row| row.sequence))
    }

    /// Validates `row` by the rules for a Kafka record, and masks it. The row must contain its ID, because an ID
    /// generated here would differ if the row were published again.
    fn build_record(&self, row: &OutboxRow) -> Result<PreparedRecord, ValidationErrors> {
        Entry::check_size(row.size_bytes)?;
        let record = PreparedRecord::from_valid_entry(
            Entry::from_producer_record(row.entry.as_bytes(), now())?,
            &self.mask,
        )?;
        record.check_floor(self.publisher.floors())?;
        Ok(record)
    }
}
