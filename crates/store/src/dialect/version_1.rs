//! Reads `version_1_entries`, the table in which schema version 1 stored each entry as a row. The table exists from
//! the schema's migration until its rows have been converted to segments.

use annal_shared::{EntryId, Time};

use crate::rows::{AccountKey, EntryRow, PositionRow, decode_redaction};
use crate::{CONTENT_LOCK_KEY, Connection, Result, Row, Sql, TransactionMode, define_row};

/// A row's physical address: its `rowid` in SQLite, and its `ctid` as a 48-bit number in PostgreSQL. It is positive.
/// Rows were appended as they arrived, so this order is both sequential on disk and close to the log's order.
pub type RowAddress = i64;

/// The bits of a `ctid` that have the row's index within its page.
const PAGE_SHIFT: u32 = 16;
/// The range of addresses that one statement reads, because PostgreSQL has to sort all of its rows. It is 32 pages.
const WINDOW_SIZE: RowAddress = 32 << PAGE_SHIFT;
/// The maximum number of rows that one statement returns.
const MAX_ROWS_PER_READ: usize = 512;

/// A row of `version_1_entries`.
pub struct Version1Entry {
    pub address: RowAddress,
    pub account: AccountKey,
    pub row: EntryRow,
}

define_row! {
    /// The columns that [`Connection::read_version_1_entries`] selects before the address.
    struct Version1Row {
        account: AccountKey,
        id: EntryId,
        position: PositionRow,
        received_at: Time,
        redaction_code: Option<i32>,
        body: Vec<u8>,
    }
}

impl Connection {
    /// Whether `version_1_entries` exists, in which case the segments lack entries.
    pub async fn has_version_1_entries(&mut self) -> Result<bool> {
        let select_table = if self.is_postgres() {
            "SELECT 1 WHERE to_regclass('version_1_entries') IS NOT NULL"
        } else {
            "SELECT 1 FROM sqlite_schema WHERE name = 'version_1_entries'"
        };
        Ok(!self.fetch_raw(select_table).await?.is_empty())
    }

    /// Waits until no other session upgrades the database, and excludes them until this connection is closed.
    pub async fn acquire_upgrade_lock(&mut self) -> Result<()> {
        if self.has_advisory_locks() {
            // The complement distinguishes the key from that of the writers' lock.
            self.execute_raw(&format!("SELECT pg_advisory_lock({})", !CONTENT_LOCK_KEY)).await?;
        }
        Ok(())
    }

    /// Drops `version_1_entries` if there is nothing to convert, as in a new database. It acquires the upgrade lock.
    pub(crate) async fn drop_empty_version_1_table(&mut self) -> Result<()> {
        self.acquire_upgrade_lock().await?;
        let mut transaction = self.begin_transaction(TransactionMode::Write).await?;
        // The conversion also derives the notices from the erasures.
        let select_content =
            "SELECT 1 WHERE EXISTS (SELECT 1 FROM version_1_entries) OR EXISTS (SELECT 1 FROM erasures)";
        if transaction.has_version_1_entries().await?
            && transaction.fetch_raw(select_content).await?.is_empty()
        {
            transaction.execute_raw("DROP TABLE version_1_entries").await?;
        }
        transaction.commit().await
    }

    /// Returns an address that no row of `version_1_entries` exceeds.
    pub async fn find_version_1_end_address(&mut self) -> Result<RowAddress> {
        let select_end_address = if self.is_postgres() {
            format!(
                "SELECT (pg_relation_size('version_1_entries') / current_setting('block_size')::bigint) << {PAGE_SHIFT}"
            )
        } else {
            "SELECT coalesce(max(rowid), 0) FROM version_1_entries".to_owned()
        };
        self.fetch_all(select_end_address).await?.remove(0).decode()
    }

    /// Passes some of the rows that follow `previous_address` to `visit`, in order and without skipping any. Returns
    /// the `previous_address` of the next call, which is higher even if there was no row.
    pub async fn read_version_1_entries(
        &mut self,
        previous_address: RowAddress,
        mut visit: impl FnMut(Version1Entry),
    ) -> Result<RowAddress> {
        let columns = "account, id, log_topic, log_partition, log_offset, received_at, redaction, body";
        let window_end = previous_address + WINDOW_SIZE;
        let start_ctid = format_ctid(previous_address);
        let end_ctid = format_ctid(window_end);
        let is_postgres = self.is_postgres();
        let select_rows = if is_postgres {
            let statement = format!(
                "SELECT {columns}, tidsend(ctid) FROM version_1_entries \
                 WHERE ctid > $1::text::tid AND ctid <= $2::text::tid ORDER BY ctid LIMIT {MAX_ROWS_PER_READ}"
            );
            Sql::new(statement).bind(&*start_ctid).bind(&*end_ctid)
        } else {
            let statement = format!(
                "SELECT {columns}, rowid FROM version_1_entries \
                 WHERE rowid > $1 AND rowid <= $2 ORDER BY rowid LIMIT {MAX_ROWS_PER_READ}"
            );
            Sql::new(statement).bind(previous_address).bind(window_end)
        };
        let mut last_address = window_end;
        let handle_row = |result_row: Row| {
            let Version1Row { account, id, position, received_at, redaction_code, body } =
                result_row.decode()?;
            let PositionRow { topic_key, partition, offset } = position;
            let redaction = redaction_code.map(decode_redaction);
            last_address = decode_address(&result_row, is_postgres)?;
            let row = EntryRow {
                id,
                topic_key,
                partition,
                offset,
                received_at,
                redaction,
                blinding: None,
                body: body.into(),
            };
            visit(Version1Entry { address: last_address, account, row });
            Ok(())
        };
        self.for_each_row(select_rows, handle_row).await?;
        Ok(last_address)
    }
}

fn format_ctid(address: RowAddress) -> String {
    format!("({},{})", address >> PAGE_SHIFT, address as u16)
}

/// Decodes the column that follows those of [`Version1Row`].
fn decode_address(result_row: &Row, is_postgres: bool) -> Result<RowAddress> {
    let column_index = <Version1Row as crate::FromColumns>::COLUMN_COUNT;
    if !is_postgres {
        return result_row.get(column_index);
    }
    // `tidsend` returns the page number and the index, both big-endian.
    let ctid_bytes: &[u8] = result_row.get(column_index)?;
    Ok(ctid_bytes.iter().fold(0, |address, byte| address << 8 | RowAddress::from(*byte)))
}
