//! Inserts many rows, and runs statements with many input rows.
//!
//! A statement receives its input rows as a common table expression named `input_rows`. PostgreSQL builds it
//! from one array parameter for each column, and SQLite from a `VALUES` list.

use sqlx::{AssertSqlSafe, Executor};

use crate::connection::{Engine, run_with_timeout};
use crate::{Connection, Result, Row, Sql, SqlValue};

/// The maximum number of input rows of one SQLite statement. It is within SQLite's parameter limit, and all
/// full chunks reuse one prepared statement.
const MAX_SQLITE_ROWS: usize = 256;
/// `COPY` needs a second round trip, so `INSERT` is faster for fewer rows than this.
const MIN_COPY_ROWS: usize = 64;
/// `COPY` data is sent in chunks, so that PostgreSQL processes one while the next is encoded.
const COPY_CHUNK_BYTES: usize = 128 * 1024;
/// The binary `COPY` signature, then 4 bytes of flags and the 4-byte length of an empty header extension.
const COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
/// The field count that marks the end of binary `COPY` data.
const COPY_TRAILER: i16 = -1;

impl Connection {
    /// Inserts `build_row(item)` for each of `items`. PostgreSQL uses binary `COPY` for [`MIN_COPY_ROWS`] or
    /// more rows.
    pub async fn insert_rows<'a, T, const N: usize>(
        &mut self,
        table: &str,
        columns: [&str; N],
        items: &'a [T],
        mut build_row: impl FnMut(&'a T) -> [SqlValue<'a>; N],
    ) -> Result<()> {
        if items.is_empty() {
            return Ok(());
        }
        let column_list = columns.join(", ");
        if self.is_postgres() && items.len() < MIN_COPY_ROWS {
            let statement = format!("INSERT INTO {table} ({column_list}) SELECT * FROM input_rows");
            return self.execute_with_rows(columns, items.iter().map(build_row).collect(), &statement).await;
        }
        let Engine::Postgres(connection) = &mut self.engine else {
            for chunk in items.chunks(MAX_SQLITE_ROWS) {
                let rows = chunk.iter().map(&mut build_row);
                let sql = build_values_statement(rows, &format!("INSERT INTO {table} ({column_list})"), "");
                self.execute(sql).await?;
            }
            return Ok(());
        };
        run_with_timeout(self.statement_timeout, async {
            let mut copy_writer = connection
                .copy_in_raw(&format!(
                    "COPY {table} ({column_list}) FROM STDIN (FORMAT binary, FREEZE {})",
                    self.should_freeze_rows
                ))
                .await?;
            let mut buffer = Vec::with_capacity(2 * COPY_CHUNK_BYTES);
            buffer.extend(COPY_HEADER);
            for item in items {
                buffer.extend((N as i16).to_be_bytes());
                for value in build_row(item) {
                    encode_copy_field(value, &mut buffer);
                }
                if buffer.len() >= COPY_CHUNK_BYTES {
                    copy_writer.send(buffer.as_slice()).await?;
                    buffer.clear();
                }
            }
            buffer.extend(COPY_TRAILER.to_be_bytes());
            copy_writer.send(buffer).await?;
            copy_writer.finish().await?;
            Ok(())
        })
        .await
    }

    /// Runs `statement` with `rows` as the table `input_rows`, and passes each result row to `handle_row`.
    /// SQLite executes the statement once for each [`MAX_SQLITE_ROWS`] rows.
    pub async fn stream_with_rows<'a, const N: usize>(
        &mut self,
        columns: [&str; N],
        rows: Vec<[SqlValue<'a>; N]>,
        statement: &str,
        mut handle_row: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let prefix = format!("WITH input_rows ({}) AS (", columns.join(", "));
        let Engine::Postgres(connection) = &mut self.engine else {
            for chunk in rows.chunks(MAX_SQLITE_ROWS) {
                let sql = build_values_statement(chunk.iter().cloned(), &prefix, &format!(") {statement}"));
                self.for_each_row(sql, &mut handle_row).await?;
            }
            return Ok(());
        };
        let Some(first_row) = rows.first() else { return Ok(()) };
        let placeholders: Vec<_> = (1..=N).map(|parameter_number| format!("${parameter_number}")).collect();
        let mut query = sqlx::query(AssertSqlSafe(format!(
            "{prefix}SELECT * FROM unnest({})) {statement}",
            placeholders.join(", ")
        )));
        for (column_index, value) in first_row.iter().enumerate() {
            macro_rules! bind_array {
                ($variant:ident($value:ident) => $element:expr) => {{
                    let elements = rows.iter().map(|row| match &row[column_index] {
                        SqlValue::$variant($value) => $element,
                        _ => unreachable!(
                            "the values of column `{}` have different types",
                            columns[column_index]
                        ),
                    });
                    query.bind(elements.collect::<Vec<_>>())
                }};
            }
            query = match value {
                SqlValue::Int(_) => bind_array!(Int(value) => *value),
                SqlValue::BigInt(_) => bind_array!(BigInt(value) => *value),
                SqlValue::Id(_) => bind_array!(Id(value) => *value),
                SqlValue::Bytes(_) => bind_array!(Bytes(value) => value.as_deref()),
                SqlValue::Text(_) => bind_array!(Text(value) => *value),
            };
        }
        run_with_timeout(self.statement_timeout, async {
            let mut result_rows = connection.fetch(query);
            while let Some(row) = futures_util::TryStreamExt::try_next(&mut result_rows).await? {
                handle_row(Row::Postgres(row))?;
            }
            Ok(())
        })
        .await
    }
}

/// Builds `{prefix} VALUES (?, …), … {suffix}` for SQLite, with `rows` as its parameters.
fn build_values_statement<'a, const N: usize>(
    rows: impl Iterator<Item = [SqlValue<'a>; N]>,
    prefix: &str,
    suffix: &str,
) -> Sql<'a> {
    let values: Vec<_> = rows.flatten().collect();
    let row_placeholders = format!("({})", ["?"; N].join(","));
    let statement_text =
        format!("{prefix} VALUES {} {suffix}", vec![row_placeholders.as_str(); values.len() / N].join(","));
    Sql { statement_text, values }
}

/// Appends `value` in PostgreSQL's binary `COPY` format: a 4-byte length, then the bytes.
fn encode_copy_field(value: SqlValue<'_>, copy_buffer: &mut Vec<u8>) {
    const NULL_LENGTH: i32 = -1;
    let mut write_field = |bytes: &[u8]| {
        copy_buffer.extend((bytes.len() as i32).to_be_bytes());
        copy_buffer.extend_from_slice(bytes);
    };
    match value {
        SqlValue::Int(Some(value)) => write_field(&value.to_be_bytes()),
        SqlValue::BigInt(Some(value)) => write_field(&value.to_be_bytes()),
        SqlValue::Id(Some(value)) => write_field(value.as_bytes()),
        SqlValue::Bytes(Some(value)) => write_field(&value),
        SqlValue::Text(Some(value)) => write_field(value.as_bytes()),
        SqlValue::Int(None)
        | SqlValue::BigInt(None)
        | SqlValue::Id(None)
        | SqlValue::Bytes(None)
        | SqlValue::Text(None) => {
            copy_buffer.extend(NULL_LENGTH.to_be_bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encode_copy_field_writes_a_length_prefix_or_the_null_marker() {
        let mut copy_buffer = Vec::new();
        for value in [SqlValue::Int(Some(258)), SqlValue::Text(None), SqlValue::Text(Some("a"))] {
            encode_copy_field(value, &mut copy_buffer);
        }
        assert_eq!(copy_buffer, [0, 0, 0, 4, 0, 0, 1, 2, 255, 255, 255, 255, 0, 0, 0, 1, b'a']);
    }
}
