//! `annal-loadtest clickhouse`: loads the same entries into Annal and ClickHouse, and times the same queries.

mod annal;
mod cases;
mod peer;
mod results;

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::value_parser;

use crate::findings::Findings;
use crate::measure::{RunResources, ServerArgs};
use crate::report::print_report_line;
use crate::wait::run_until_interrupted;
use crate::workload::{Workload, WorkloadOptions, get_unix_time_ms, parse_duration};
use results::ComparisonResults;

const EXAMPLES: &str = "\
Examples:
  eval \"$(scripts/services up)\"
  scripts/bench/clickhouse --preset application --out both.json
  annal-loadtest clickhouse --preset application --with both.json

scripts/bench/clickhouse installs chdb, and then runs this command. It needs Linux.";

/// Compares Annal's load rate, disk usage and query latency with those of ClickHouse
#[derive(Debug, clap::Args)]
#[command(
    after_help = EXAMPLES,
    mut_arg("entries", |entries| entries.default_value("2000000")),
    mut_arg("preset", |preset| preset.required(true))
)]
pub struct Args {
    #[command(flatten)]
    servers: ServerArgs,
    /// Number of partitions of the topic
    #[arg(long, default_value_t = 6, value_parser = value_parser!(i32).range(1..=256))]
    partitions: i32,
    /// How long each query is repeated
    #[arg(long, default_value = "500ms", value_name = "TIME", value_parser = parse_duration)]
    query_time: Duration,
    /// A Python interpreter that has chdb
    #[arg(long, default_value = "python3", value_name = "FILE")]
    python: PathBuf,
    /// Measure only Annal, and load ClickHouse's results from an earlier --out file of the same workload
    #[arg(long, value_name = "FILE")]
    with: Option<PathBuf>,
    /// Save the results as JSON
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Keep the topic, the databases, the keys and the file of entries
    #[arg(long)]
    keep: bool,
    #[command(flatten)]
    workload_options: WorkloadOptions,
}

pub async fn run_clickhouse_command(args: &Args) -> Result<Findings> {
    let resources = RunResources::new(&args.servers).await?;
    let result = run_until_interrupted(compare_systems(args, &resources)).await;
    let cleanup_result = resources.keep_or_delete(args.keep).await;
    result.and_then(|findings| cleanup_result.map(|()| findings))
}

async fn compare_systems(args: &Args, resources: &RunResources) -> Result<Findings> {
    let saved_results = args.with.as_ref().map(|path| {
        let read_results = || anyhow::Ok(serde_json::from_slice::<ComparisonResults>(&fs::read(path)?)?);
        read_results().with_context(|| format!("cannot read results from {}", path.display()))
    });
    let saved_results = saved_results.transpose()?;
    // The saved answers contain IDs, which depend on `end_ms`.
    let end_ms = saved_results.as_ref().map_or_else(get_unix_time_ms, |results| results.end_ms);
    let workload = Workload::from_options(args.workload_options.clone(), end_ms);
    let description = workload.to_string();
    print_report_line("workload", &description);
    let cases = cases::build_cases(&workload)?;
    let clickhouse = match saved_results {
        Some(results) => {
            ensure!(
                results.workload == description,
                "--with has results for {}, expected {description}; omit --with",
                results.workload
            );
            results.clickhouse
        }
        None => peer::measure_clickhouse(args, &resources.programs.directory, &workload, &cases).await?,
    };
    let annal = annal::measure_annal(args, resources, &workload, &cases).await?;
    let results = ComparisonResults::new(description, end_ms, annal, clickhouse);
    print!("\n{results}\n");
    if let Some(path) = &args.out {
        fs::write(path, serde_json::to_string_pretty(&results)? + "\n")
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    let findings = results.compare_answers();
    print_report_line("answers", &findings);
    Ok(findings)
}
