//! Builds statements that find rows by key, in a form for which each engine's planner must use the index.

use crate::Connection;

impl Connection {
    /// Builds a statement that does one index lookup in `table` for each row of `input_rows`. Unlike a plain
    /// join, the planner cannot reorder it into a scan of `table`.
    pub fn build_lookup(&self, table: &str, select_list: &str, condition: &str) -> String {
        if self.is_postgres() {
            format!(
                // `OFFSET 0` prevents the planner from flattening the subquery into a join.
                "SELECT matched_rows.* FROM input_rows, LATERAL (SELECT {select_list} FROM {table} WHERE {condition} OFFSET 0) matched_rows"
            )
        } else {
            format!("SELECT {select_list} FROM input_rows CROSS JOIN {table} WHERE {condition}")
        }
    }

    /// Builds the `WHERE` condition that selects the rows that [`Self::build_lookup`] finds, for an `UPDATE`
    /// or `DELETE`. `limit_clause` is a `LIMIT` clause or empty.
    pub(crate) fn build_lookup_condition(&self, table: &str, condition: &str, limit_clause: &str) -> String {
        if self.is_postgres() {
            format!(
                "{table}.ctid = ANY (ARRAY({} {limit_clause}))",
                self.build_lookup(table, "ctid", condition)
            )
        } else {
            format!(
                "rowid IN ({} {limit_clause})",
                self.build_lookup(table, &format!("{table}.rowid"), condition)
            )
        }
    }

    /// Builds the `WHERE` condition that selects the rows of `table` whose `key_columns` are in `input_rows`.
    /// PostgreSQL finds them with [`Self::build_lookup`], so that it cannot choose a table scan.
    pub(crate) fn build_key_condition(&self, table: &str, key_columns: &[&str]) -> String {
        if self.is_postgres() {
            self.build_lookup_condition(table, &Self::build_join_condition(table, key_columns), "")
        } else {
            let table_columns: Vec<_> =
                key_columns.iter().map(|column| format!("{table}.{column}")).collect();
            let input_columns = key_columns.join(", ");
            format!("({}) IN (SELECT {input_columns} FROM input_rows)", table_columns.join(", "))
        }
    }

    /// Builds the condition that each of `key_columns` is equal in `table` and `input_rows`.
    pub(crate) fn build_join_condition(table: &str, key_columns: &[&str]) -> String {
        key_columns
            .iter()
            .map(|column| format!("{table}.{column} = input_rows.{column}"))
            .collect::<Vec<_>>()
            .join(" AND ")
    }
}
