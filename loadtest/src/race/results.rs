//! The results of a benchmark, in the format of `--out`, and their table of medians.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// One row of the results. The variant names are keys in the saved JSON.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
pub enum Series {
    #[strum(to_string = "Annal, readable")]
    Readable,
    #[strum(to_string = "JDBC sink")]
    Peer,
    #[strum(to_string = "INSERT … SELECT")]
    InsertSelect,
    #[strum(to_string = "Annal, searchable")]
    Searchable,
    #[strum(to_string = "JDBC sink, text index")]
    PeerText,
    #[strum(to_string = "Annal, pages")]
    Pages,
    #[strum(to_string = "Annal, half the load")]
    HalfLoad,
}

/// One column of the results. CPU times and byte counts are per entry or per page. The variant names are keys
/// in the saved JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    PerSecond,
    /// The CPU time of the creator, the JVM or the querier.
    OwnCpuMicros,
    MachineCpuMicros,
    PeakMib,
    WalBytes,
    DiskBytes,
    P99Millis,
}

impl Metric {
    /// Each metric with its column heading and its number of decimals.
    const ALL: [(Self, &str, usize); 7] = [
        (Self::PerSecond, "a second", 0),
        (Self::OwnCpuMicros, "µs proc.", 1),
        (Self::MachineCpuMicros, "µs total", 1),
        (Self::PeakMib, "MiB peak", 0),
        (Self::WalBytes, "B WAL", 0),
        (Self::DiskBytes, "B disk", 0),
        (Self::P99Millis, "ms p99", 1),
    ];
}

/// The metrics of one run of one series.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Measurement(BTreeMap<Metric, f64>);

impl Measurement {
    /// Sets `metric` to `value`, rounded to two decimals.
    pub fn with_metric(mut self, metric: Metric, value: f64) -> Self {
        self.0.insert(metric, (value * 100.0).round() / 100.0);
        self
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let formatted_metrics = Metric::ALL.iter().filter_map(|(metric, heading, decimals)| {
            Some(format!("{:.decimals$} {heading}", self.0.get(metric)?))
        });
        formatter.write_str(&formatted_metrics.collect::<Vec<_>>().join(", "))
    }
}

/// The distribution of one metric over the runs of a series.
#[derive(Clone, Copy)]
pub struct MetricSummary {
    pub min: f64,
    pub median: f64,
    pub max: f64,
}

/// All measurements of a benchmark, with descriptions of its workload and machine.
#[derive(Serialize, Deserialize)]
pub struct BenchmarkResults {
    pub workload: String,
    pub machine: String,
    /// The SQL that PostgreSQL was observed to execute.
    pub statements: BTreeMap<Series, String>,
    pub runs: BTreeMap<Series, Vec<Measurement>>,
}

impl BenchmarkResults {
    pub fn new(workload: String, machine: String) -> Self {
        Self { workload, machine, statements: BTreeMap::new(), runs: BTreeMap::new() }
    }

    /// Returns `None` if no run of `series` has `metric`.
    pub fn summarize_metric(&self, series: Series, metric: Metric) -> Option<MetricSummary> {
        let mut values: Vec<_> = self
            .runs
            .get(&series)?
            .iter()
            .filter_map(|measurement| measurement.0.get(&metric).copied())
            .collect();
        values.sort_by(f64::total_cmp);
        let min = *values.first()?;
        let max = *values.last()?;
        let value_count = values.len();
        Some(MetricSummary {
            min,
            median: values[(value_count - 1) / 2].midpoint(values[value_count / 2]),
            max,
        })
    }

    pub fn get_median(&self, series: Series, metric: Metric) -> Option<f64> {
        Some(self.summarize_metric(series, metric)?.median)
    }
}

impl fmt::Display for BenchmarkResults {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:<22}", "Medians")?;
        Metric::ALL.iter().try_for_each(|(_, heading, _)| write!(formatter, "{heading:>10}"))?;
        writeln!(formatter, "  slowest to fastest")?;
        for &series in self.runs.keys() {
            let Some(MetricSummary { min, max, .. }) = self.summarize_metric(series, Metric::PerSecond)
            else {
                continue;
            };
            write!(formatter, "{series:<22}")?;
            for (metric, _, decimals) in Metric::ALL {
                match self.get_median(series, metric) {
                    Some(median) => write!(formatter, "{median:>10.decimals$}")?,
                    None => write!(formatter, "{:>10}", "-")?,
                }
            }
            writeln!(formatter, "  {min:.0} to {max:.0}")?;
        }
        writeln!(
            formatter,
            "CPU time, WAL and disk are for each entry or page. \"proc.\" is the creator, the JVM or the querier."
        )
    }
}
