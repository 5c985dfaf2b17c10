//! Measures the latency of many cases within a limited duration.
//!
//! A p99 needs 100 samples, which would take too long for every case. So the first half of the duration samples
//! all cases round-robin, and the second half samples the slowest cases so far.

use std::time::{Duration, Instant};

use super::benchmark::{QueryBenchmark, format_target_result};
use super::case::QueryCase;
use crate::findings::Finding;
use crate::report::print_report_line;

const MAX_SAMPLES_PER_CASE: usize = 100;
const MAX_REPORTED_CASES: usize = 6;

/// A case with its latency samples.
struct SampledCase {
    case: QueryCase,
    /// Sorted in ascending order.
    samples: Vec<Duration>,
    has_failed: bool,
}

impl SampledCase {
    fn needs_samples(&self) -> bool {
        !self.has_failed && self.samples.len() < MAX_SAMPLES_PER_CASE
    }
}

/// With fewer than 100 samples, the 99th percentile is the maximum.
fn get_percentile(sorted_samples: &[Duration], percent: usize) -> Duration {
    sorted_samples[(sorted_samples.len() * percent).div_ceil(100) - 1]
}

fn format_percentiles(sorted_samples: &[Duration]) -> String {
    let [p50_ms, p99_ms] =
        [50, 99].map(|percent| get_percentile(sorted_samples, percent).as_secs_f64() * 1000.0);
    format!("p50 {p50_ms:6.1} ms, p99 {p99_ms:6.1} ms, of {:3}", sorted_samples.len())
}

impl QueryBenchmark<'_> {
    /// Sends one read at a time for `duration`, sampling each case at least once. Reports the slowest cases,
    /// and whether each case's p99 is below `p99_target`.
    pub(super) async fn measure_cases(
        &mut self,
        label: &str,
        cases: Vec<QueryCase>,
        duration: Duration,
        p99_target: Option<Duration>,
    ) {
        let started_at = Instant::now();
        let mut sampled_cases: Vec<_> = cases
            .into_iter()
            .map(|case| SampledCase { case, samples: Vec::new(), has_failed: false })
            .collect();
        let mut pooled_samples = Vec::new();
        while pooled_samples.is_empty()
            || (started_at.elapsed() < duration / 2 && sampled_cases.iter().any(SampledCase::needs_samples))
        {
            for sampled_case in sampled_cases.iter_mut().filter(|sampled_case| sampled_case.needs_samples()) {
                pooled_samples.push(self.record_sample(sampled_case).await);
            }
        }
        loop {
            sampled_cases
                .sort_by_key(|sampled_case| std::cmp::Reverse(get_percentile(&sampled_case.samples, 99)));
            let slowest_cases = sampled_cases
                .iter_mut()
                .take(MAX_REPORTED_CASES)
                .filter(|sampled_case| sampled_case.needs_samples());
            match slowest_cases.min_by_key(|sampled_case| sampled_case.samples.len()) {
                Some(sampled_case) if started_at.elapsed() < duration => {
                    _ = self.record_sample(sampled_case).await
                }
                _ => break,
            }
        }

        pooled_samples.sort_unstable();
        let target_summary = p99_target.map_or(String::new(), |p99_target| {
            let missed_count = sampled_cases
                .iter()
                .filter(|sampled_case| {
                    sampled_case.has_failed || get_percentile(&sampled_case.samples, 99) >= p99_target
                })
                .count();
            format!(
                "; a p99 under {p99_target:?} in each: {} ({missed_count} missed)",
                format_target_result(missed_count == 0)
            )
        });
        print_report_line(
            label,
            format!(
                "{}: all {} cases{target_summary}",
                format_percentiles(&pooled_samples),
                sampled_cases.len()
            ),
        );
        for SampledCase { case, samples, .. } in sampled_cases.iter().take(MAX_REPORTED_CASES) {
            print_report_line("", format!("{}: {}", format_percentiles(samples), case.name));
        }
    }

    /// Runs the case once and returns its latency. A wrong response is recorded as a finding.
    async fn record_sample(&mut self, sampled_case: &mut SampledCase) -> Duration {
        let started_at = Instant::now();
        let result = sampled_case.case.send_and_check_request(self.api_client).await;
        let latency = started_at.elapsed();
        sampled_case.samples.insert(
            sampled_case.samples.partition_point(|sampled_latency| *sampled_latency < latency),
            latency,
        );
        if let Err(error) = result {
            sampled_case.has_failed = true;
            self.findings
                .add_finding(Finding::Difference, format_args!("{}: {error:#}", sampled_case.case.name));
        }
        latency
    }
}
