//! The relay's SQL: locks, deletes and monitors the rows of the outbox table.

use std::time::Duration;

use annal_store::{PostgresEndpoint, StoreError};
use sqlx::{Connection, PgConnection, PgTransaction};

const MAX_BATCH_ROW_COUNT: i64 = 5000;
const MAX_BATCH_BYTES: i64 = 8 * 1024 * 1024;
/// A larger row cannot be a valid entry, so its content is not fetched.
const MAX_ROW_BYTES: i32 = annal_shared::limits::MAX_ENTRY_BYTES as i32;

/// Starts a transaction. Every setting uses `SET LOCAL`, so that it also applies behind a connection pooler.
const BEGIN_SQL: &str = concat!(
    "BEGIN ISOLATION LEVEL READ COMMITTED;",
    // Otherwise a frozen or disconnected relay would hold its row locks indefinitely and block other relays.
    "SET LOCAL idle_in_transaction_session_timeout = '30s';",
    // If a crash loses the deletion, the only effect is that the rows are published again.
    "SET LOCAL synchronous_commit = off;",
    // The planner's statistics usually show an empty table, so with a backlog each batch would scan all of it.
    "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off",
);

/// Locks up to `$2` rows whose `sequence` exceeds `$1`, and returns the first of them that total at most `$3` bytes.
/// `entry` is null for a row over `$4` bytes.
const LOCK_ROWS_SQL: &str = "
    SELECT sequence, bytes, CASE WHEN bytes <= $4 THEN entry END FROM (
        SELECT *, sum(least(bytes, $4)) OVER (ORDER BY sequence) AS total FROM (
            SELECT sequence, entry, octet_length(entry) AS bytes FROM annal_outbox
            WHERE sequence > $1 ORDER BY sequence LIMIT $2 FOR UPDATE SKIP LOCKED
        ) AS locked
    ) AS summed WHERE total <= $3 ORDER BY sequence";

/// Copies the rows with the sequence numbers `$1` to `annal_outbox_faults`, with the error messages `$2`.
const INSERT_INVALID_ROWS_SQL: &str = "
    INSERT INTO annal_outbox_faults (sequence, entry, written_at, fault)
    SELECT sequence, entry, written_at, fault
    FROM unnest($1::bigint[], $2::text[]) AS faults (sequence, fault) JOIN annal_outbox USING (sequence)";

/// Selects the age in seconds of the outbox's first row, and the number of invalid rows.
const SELECT_STATUS_SQL: &str = "
    SELECT (SELECT extract(epoch FROM clock_timestamp() - written_at)::float8 FROM annal_outbox ORDER BY sequence LIMIT 1),
        (SELECT count(*) FROM annal_outbox_faults)";

/// A row of `annal_outbox`.
pub(super) struct OutboxRow {
    pub sequence: i64,
    pub size_bytes: usize,
    /// The entry's JSON. Empty if `size_bytes` exceeds `MAX_ROW_BYTES`.
    pub entry: String,
}

/// The values of the relay's gauges.
pub(super) struct OutboxStatus {
    /// The age of the first unpublished row, or zero if the outbox is empty.
    pub lag: Duration,
    pub invalid_row_count: i64,
}

/// A connection to the database that contains the outbox.
pub(super) struct OutboxTable {
    connection: PgConnection,
    /// The maximum number of rows to lock for the next batch.
    next_row_limit: i64,
}

impl OutboxTable {
    pub async fn connect(endpoint: &PostgresEndpoint) -> Result<Self, StoreError> {
        let connection = endpoint.connect("annal relay").await?;
        Ok(Self { connection, next_row_limit: MAX_BATCH_ROW_COUNT })
    }

    /// Starts a transaction, and locks the first rows after `after_sequence` that no other relay has locked.
    pub async fn lock_rows(
        &mut self,
        after_sequence: i64,
    ) -> Result<(BatchLock<'_>, Vec<OutboxRow>), StoreError> {
        let mut transaction = self.connection.begin_with(BEGIN_SQL).await?;
        let rows: Vec<(i64, i32, Option<String>)> = sqlx::query_as(LOCK_ROWS_SQL)
            .bind(after_sequence)
            .bind(self.next_row_limit)
            .bind(MAX_BATCH_BYTES)
            .bind(MAX_ROW_BYTES)
            .fetch_all(&mut *transaction)
            .await?;
        self.next_row_limit = compute_row_limit(rows.iter().map(|(_, size_bytes, _)| *size_bytes));
        let rows = rows.into_iter().map(|(sequence, size_bytes, entry)| OutboxRow {
            sequence,
            size_bytes: size_bytes as usize,
            entry: entry.unwrap_or_default(),
        });
        Ok((BatchLock(transaction), rows.collect()))
    }

    pub async fn fetch_status(&mut self) -> Result<OutboxStatus, StoreError> {
        let mut transaction = self.connection.begin_with(BEGIN_SQL).await?;
        let (age_seconds, invalid_row_count): (Option<f64>, i64) =
            sqlx::query_as(SELECT_STATUS_SQL).fetch_one(&mut *transaction).await?;
        transaction.commit().await?;
        let lag =
            age_seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).unwrap_or_default();
        Ok(OutboxStatus { lag, invalid_row_count })
    }
}

/// Returns how many rows fill a batch, estimated from `row_sizes`, the byte sizes of the previous batch's rows.
///
/// Locking a row writes to it, even if the row is then left for a later batch, so excess locks are costly.
fn compute_row_limit(row_sizes: impl ExactSizeIterator<Item = i32>) -> i64 {
    let row_count = row_sizes.len() as i64;
    let total_bytes = row_sizes.map(|size_bytes| i64::from(size_bytes.min(MAX_ROW_BYTES))).sum();
    let estimated_row_count = (MAX_BATCH_BYTES * row_count).checked_div(total_bytes);
    estimated_row_count
        .map_or(MAX_BATCH_ROW_COUNT, |estimated_row_count| estimated_row_count.min(MAX_BATCH_ROW_COUNT))
}

/// The transaction that holds a batch's row locks. Dropping it rolls back, and leaves the rows for the next attempt.
pub(super) struct BatchLock<'a>(PgTransaction<'a>);

impl BatchLock<'_> {
    /// Copies the rows in `row_errors` to `annal_outbox_faults`, deletes all `rows` from the outbox, and commits. Each of
    /// `row_errors` is a sequence number and a message.
    pub async fn delete_rows_and_commit(
        mut self,
        rows: &[OutboxRow],
        row_errors: Vec<(i64, String)>,
    ) -> Result<(), StoreError> {
        if !row_errors.is_empty() {
            let (sequences, messages): (Vec<_>, Vec<_>) = row_errors.into_iter().unzip();
            sqlx::query(INSERT_INVALID_ROWS_SQL).bind(sequences).bind(messages).execute(&mut *self.0).await?;
        }
        if !rows.is_empty() {
            // Delete by sequence number, not by range: another transaction may have committed a row within the
            // range since the rows were locked.
            let sequences: Vec<_> = rows.iter().map(|row| row.sequence).collect();
            let delete_query = sqlx::query("DELETE FROM annal_outbox WHERE sequence = ANY($1)");
            delete_query.bind(sequences).execute(&mut *self.0).await?;
        }
        Ok(self.0.commit().await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compute_row_limit_does_not_exceed_the_capacity_of_a_batch() {
        let batches: [&[i32]; 4] = [&[], &[500; 3], &[200 * 1024; 3], &[i32::MAX]];
        assert_eq!(
            batches.map(|row_sizes| compute_row_limit(row_sizes.iter().copied())),
            [5000, 5000, 40, 32]
        );
    }
}
