//! Annal's performance targets, and their comparison with the measured medians.

use std::fmt;

use super::results::BenchmarkResults;
use super::results::Metric::{self, DiskBytes, P99Millis, PeakMib, PerSecond};
use super::results::Series::{self, *};
use TargetBound::{AtLeast, AtMost, Under};

/// The condition that a measured value must satisfy.
#[derive(Clone, Copy)]
enum TargetBound {
    AtLeast(f64),
    AtMost(f64),
    Under(f64),
}

/// A bound on the median of one metric.
struct MetricTarget {
    name: &'static str,
    metric: Metric,
    series: Series,
    /// If set, the bound applies to the ratio of `series` to this series.
    divisor_series: Option<Series>,
    bound: TargetBound,
}

impl MetricTarget {
    const fn from_ratio(
        name: &'static str,
        metric: Metric,
        series: Series,
        divisor_series: Series,
        bound: TargetBound,
    ) -> Self {
        Self { name, metric, series, divisor_series: Some(divisor_series), bound }
    }

    const fn from_value(name: &'static str, metric: Metric, series: Series, bound: TargetBound) -> Self {
        Self { name, metric, series, divisor_series: None, bound }
    }
}

const TARGETS: [MetricTarget; 8] = [
    MetricTarget::from_ratio("readable, against the sink", PerSecond, Readable, Peer, AtLeast(3.0)),
    MetricTarget::from_ratio(
        "readable, against INSERT … SELECT",
        PerSecond,
        Readable,
        InsertSelect,
        AtLeast(2.5),
    ),
    MetricTarget::from_ratio("searchable, against the sink", PerSecond, Searchable, PeerText, AtLeast(2.0)),
    MetricTarget::from_ratio("memory, against the sink", PeakMib, Searchable, Peer, AtMost(0.25)),
    MetricTarget::from_value("memory, in MiB", PeakMib, Searchable, Under(256.0)),
    MetricTarget::from_ratio("disk, against the sink", DiskBytes, Searchable, Peer, AtMost(1.0)),
    MetricTarget::from_ratio(
        "disk with search, against the sink",
        DiskBytes,
        Searchable,
        PeerText,
        AtMost(1.0),
    ),
    MetricTarget::from_value("p99 at half the load, in ms", P99Millis, HalfLoad, Under(10.0)),
];

/// `Display` writes one line for each target whose series have results.
pub struct TargetReport<'a>(pub &'a BenchmarkResults);

impl fmt::Display for TargetReport<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for MetricTarget { name, metric, series, divisor_series, bound } in TARGETS {
            let Some(median) = self.0.get_median(series, metric) else { continue };
            let Some(divisor) =
                divisor_series.map_or(Some(1.0), |divisor_series| self.0.get_median(divisor_series, metric))
            else {
                continue;
            };
            let measured_value = median / divisor;
            let (is_met, comparison, threshold) = match bound {
                AtLeast(threshold) => (measured_value >= threshold, "at least", threshold),
                AtMost(threshold) => (measured_value <= threshold, "at most", threshold),
                Under(threshold) => (measured_value < threshold, "under", threshold),
            };
            let outcome = if is_met { "met" } else { "MISSED" };
            writeln!(formatter, "{name:<36}{measured_value:>8.2}  {outcome:<8}{comparison} {threshold}")?;
        }
        Ok(())
    }
}
