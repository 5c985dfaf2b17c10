//! Collects the results and saves them after every run, so that an interruption loses none.

use std::fs;

use anyhow::{Context, Result, ensure};

use super::args::Args;
use super::chart::Chart;
use super::meter;
use super::results::{BenchmarkResults, Measurement, Series};
use super::state::ComparisonBenchmark;
use crate::report::print_report_line;

/// Prints each measurement, and rewrites the `--out` and `--chart` files.
pub struct ResultRecorder<'a> {
    args: &'a Args,
    pub results: BenchmarkResults,
    /// The series that this benchmark has measured, whose runs from `--with` are therefore discarded.
    measured_series: Vec<Series>,
}

impl<'a> ResultRecorder<'a> {
    /// Starts with the results in `--with`, if set. They must have the same workload and machine.
    pub async fn start(benchmark: &ComparisonBenchmark<'a>) -> Result<Self> {
        let args = benchmark.args;
        let workload = format!("{}, {} partitions", benchmark.workload, args.partitions);
        let mut results = BenchmarkResults::new(
            workload,
            meter::describe_machine(&mut benchmark.open_connection().await?).await?,
        );
        print_report_line("workload", &results.workload);
        print_report_line("machine", &results.machine);
        if let Some(path) = &args.with {
            let read_results = || anyhow::Ok(serde_json::from_slice::<BenchmarkResults>(&fs::read(path)?)?);
            let earlier_results =
                read_results().with_context(|| format!("cannot read results from {}", path.display()))?;
            let BenchmarkResults { workload, machine, .. } = &earlier_results;
            ensure!(
                (workload, machine) == (&results.workload, &results.machine),
                "--with {} measured {workload} on {machine}, and does not compare with {} on {}; omit --with",
                path.display(),
                results.workload,
                results.machine
            );
            results = earlier_results;
        }
        Ok(Self { args, results, measured_series: Vec::new() })
    }

    pub fn add_measurement(&mut self, series: Series, measurement: Measurement) -> Result<()> {
        print_report_line("", format!("{series}: {measurement}"));
        let runs = self.results.runs.entry(series).or_default();
        if !self.measured_series.contains(&series) {
            self.measured_series.push(series);
            runs.clear();
        }
        runs.push(measurement);
        let json = serde_json::to_string_pretty(&self.results)? + "\n";
        for (path, content) in [(&self.args.out, json), (&self.args.chart, Chart(&self.results).to_string())]
        {
            if let Some(path) = path {
                fs::write(path, content).with_context(|| format!("cannot write {}", path.display()))?;
            }
        }
        Ok(())
    }
}
