//! Tests of export as Parquet. DuckDB reads the files, so that the reader shares no code with the writer.

mod columns;
mod command;
mod example;
mod streaming;

use std::path::Path;

use serde_json::Value;

use crate::harness::Program;

/// Builds a command that runs `sql` in DuckDB, in `working_directory`. The output is NDJSON.
fn build_duckdb_command(working_directory: impl AsRef<Path>, sql: &str) -> Program {
    let executable = std::env::var("DUCKDB_CLI").unwrap_or_else(|_| "duckdb".to_owned());
    let duckdb = Program::new(&executable).args(["-no-init", "-bail", "-jsonlines"]);
    duckdb.current_dir(working_directory).stdin(sql)
}

/// Returns the rows that DuckDB selects with `sql`, in `working_directory`.
async fn query_duckdb(working_directory: impl AsRef<Path>, sql: &str) -> Vec<Value> {
    build_duckdb_command(working_directory, sql).run().await.parse_json_lines()
}
