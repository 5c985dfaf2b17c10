//! Statements that read or change many rows by key. They receive their input rows as a common table
//! expression named `input_rows`.

use crate::{Connection, Result, Row, SqlValue};

/// The maximum number of input rows of one modifying statement. At this size, the statement and the append-only
/// triggers finish well within the statement timeout.
const MAX_CHANGED_ROWS: usize = 1024;

impl Connection {
    /// Like [`Self::stream_with_rows`], but collects the result rows.
    pub async fn fetch_with_rows<'a, const N: usize>(
        &mut self,
        columns: [&str; N],
        rows: Vec<[SqlValue<'a>; N]>,
        statement: &str,
    ) -> Result<Vec<Row>> {
        let mut result_rows = Vec::new();
        self.stream_with_rows(columns, rows, statement, |row| {
            result_rows.push(row);
            Ok(())
        })
        .await?;
        Ok(result_rows)
    }

    /// Runs a modifying `statement` with `rows` as the table `input_rows`, once for each [`MAX_CHANGED_ROWS`]
    /// rows.
    pub async fn execute_with_rows<'a, const N: usize>(
        &mut self,
        columns: [&str; N],
        rows: Vec<[SqlValue<'a>; N]>,
        statement: &str,
    ) -> Result<()> {
        let mut rows = rows.into_iter();
        while rows.len() > 0 {
            let chunk = rows.by_ref().take(MAX_CHANGED_ROWS).collect();
            self.stream_with_rows(columns, chunk, statement, |_| Ok(())).await?;
        }
        Ok(())
    }

    /// Deletes the rows of `table` whose `key_columns` equal one of `rows`.
    pub async fn delete_by_keys<const N: usize>(
        &mut self,
        table: &str,
        key_columns: [&str; N],
        rows: Vec<[SqlValue<'_>; N]>,
    ) -> Result<()> {
        self.execute_with_rows(
            key_columns,
            rows,
            &format!("DELETE FROM {table} WHERE {}", self.build_key_condition(table, &key_columns)),
        )
        .await
    }

    /// Builds a `DELETE` of up to `max_rows` rows that [`Self::build_lookup`] finds. On SQLite, `table` must
    /// have row IDs.
    pub fn build_delete(&self, table: &str, condition: &str, max_rows: Option<usize>) -> String {
        let limit_clause = max_rows.map(|max_rows| format!("LIMIT {max_rows}")).unwrap_or_default();
        format!("DELETE FROM {table} WHERE {}", self.build_lookup_condition(table, condition, &limit_clause))
    }

    /// Builds an `UPDATE … SET assignments` of the rows of `table` whose `key_columns` are in `input_rows`.
    pub fn build_update(&self, table: &str, key_columns: &[&str], assignments: &str) -> String {
        let join_condition = Self::build_join_condition(table, key_columns);
        let key_condition = self.build_key_condition(table, key_columns);
        format!("UPDATE {table} SET {assignments} FROM input_rows WHERE {join_condition} AND {key_condition}")
    }

    /// Like [`Self::build_update`], setting each of `changed_columns` to the column of that name in `input_rows`.
    pub fn build_column_update(&self, table: &str, key_columns: &[&str], changed_columns: &[&str]) -> String {
        let assignments: Vec<_> =
            changed_columns.iter().map(|column| format!("{column} = input_rows.{column}")).collect();
        self.build_update(table, key_columns, &assignments.join(", "))
    }
}
