//! Writes the entries to a file, and runs the Python program that measures ClickHouse on it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;
use tokio::process::Command;

use super::Args;
use super::cases::{PAGE_ENTRIES, QUERIED_ACCOUNT, QueryCase, TOP_ADDRESS_COUNT};
use super::results::SystemResults;
use crate::programs::capture_stdout;
use crate::report::print_report_line;
use crate::workload::Workload;

const MEASUREMENT_PROGRAM: &str = include_str!("../../clickhouse/measure.py");
/// The column types for `details`. Neither is better in every metric.
const DETAILS_TYPES: [&str; 2] = ["JSON", "String"];

/// Returns ClickHouse's results for each of `DETAILS_TYPES`. All files are created in `directory`.
pub async fn measure_clickhouse(
    args: &Args,
    directory: &Path,
    workload: &Workload,
    cases: &[QueryCase],
) -> Result<BTreeMap<String, SystemResults>> {
    capture_stdout(Command::new(&args.python).args(["-c", "import chdb"]))
        .await
        .context("--python cannot import chdb; run this command through scripts/bench/clickhouse")?;
    let entries_path = directory.join("entries.ndjson");
    let mut writer = BufWriter::new(File::create(&entries_path)?);
    for (_, json) in workload.generate_backlog() {
        writer.write_all(&json)?;
        writer.write_all(b"\n")?;
        // Without a yield, SIGINT would not be handled until the file is complete.
        tokio::task::consume_budget().await;
    }
    // Without `sync_all`, the kernel would write the file back during a measurement.
    writer.into_inner()?.sync_all()?;
    let request = json!({
        "entries_path": entries_path,
        "entry_count": workload.options.entries,
        "account": QUERIED_ACCOUNT.to_string(),
        "page_entries": PAGE_ENTRIES,
        "top_address_count": TOP_ADDRESS_COUNT,
        "query_seconds": args.query_time.as_secs_f64(),
        "cases": cases,
    });
    let request_path = directory.join("request.json");
    fs::write(&request_path, request.to_string())?;
    let program_path = directory.join("measure.py");
    fs::write(&program_path, MEASUREMENT_PROGRAM)?;

    let mut results_by_type = BTreeMap::new();
    for details_type in DETAILS_TYPES {
        let data_directory = directory.join(format!("clickhouse-{details_type}"));
        let mut command = Command::new(&args.python);
        command.args([&program_path, &request_path, &data_directory]).arg(details_type);
        let results: SystemResults = serde_json::from_str(&capture_stdout(&mut command).await?)
            .context("cannot parse the output of measure.py")?;
        print_report_line("measured", &results.description);
        results_by_type.insert(details_type.to_owned(), results);
        if !args.keep {
            fs::remove_dir_all(data_directory)?;
        }
    }
    Ok(results_by_type)
}
