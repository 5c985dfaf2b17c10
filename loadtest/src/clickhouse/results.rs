//! The results of a comparison, in the format of `--out`, and their table of ratios.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::findings::{Finding, Findings};
use Better::{Higher, Lower};

/// The length to which an answer is truncated in a finding.
const MAX_QUOTED_CHARACTERS: usize = 200;

/// The direction in which a metric improves.
#[derive(Clone, Copy)]
enum Better {
    Higher,
    Lower,
}

/// Each metric's key, its label, its direction, and the ratio that is Annal's target.
const METRICS: [(&str, &str, Better, Option<f64>); 16] = [
    ("readable_per_second", "Until readable (entries/s)", Higher, None),
    ("searchable_per_second", "Until searchable (entries/s)", Higher, Some(2.0)),
    ("process_cpu_micros", "Loader's CPU (µs/entry)", Lower, None),
    ("machine_cpu_micros", "Machine's CPU (µs/entry)", Lower, None),
    ("peak_mib", "Loader's peak memory (MiB)", Lower, None),
    ("compaction_seconds", "Compaction (s)", Lower, None),
    ("disk_bytes", "Disk (bytes/entry)", Lower, Some(1.0)),
    ("count_by_actor", "Count by actor (ms)", Lower, Some(1.0)),
    ("top_addresses", "Top addresses (ms)", Lower, Some(1.0)),
    ("path_count", "Path filter, count (ms)", Lower, Some(1.0)),
    ("path_page", "Path filter, page (ms)", Lower, Some(1.0)),
    ("subject_timeline", "Timeline of a subject (ms)", Lower, Some(3.0)),
    ("related_timeline", "Timeline, related (ms)", Lower, Some(3.0)),
    ("common_word", "Search, common word (ms)", Lower, Some(3.0)),
    ("rare_word", "Search, rare word (ms)", Lower, Some(3.0)),
    ("querier_peak_mib", "Querier's peak memory (MiB)", Lower, None),
];

/// What one system measured. measure.py prints this structure.
#[derive(Serialize, Deserialize)]
pub struct SystemResults {
    pub description: String,
    /// The values, by key in `METRICS`. A system lacks the metrics that do not apply to it.
    metrics: BTreeMap<String, f64>,
    /// For each case, the comma-separated rows that each of its queries returned.
    pub answers: BTreeMap<String, Vec<String>>,
}

impl SystemResults {
    pub fn new(description: String) -> Self {
        Self { description, metrics: BTreeMap::new(), answers: BTreeMap::new() }
    }

    pub fn set_metric(&mut self, key: &str, value: f64) {
        self.metrics.insert(key.to_owned(), value);
    }

    /// Returns, for each metric that both have, the factor by which these results are better than `peer_results`.
    fn compute_ratios(&self, peer_results: &Self) -> BTreeMap<String, f64> {
        let ratios = METRICS.iter().filter_map(|&(key, _, better, _)| {
            let own_value = self.metrics.get(key)?;
            let peer_value = peer_results.metrics.get(key)?;
            let ratio = match better {
                Higher => own_value / peer_value,
                Lower => peer_value / own_value,
            };
            // JSON cannot represent the result of a division by zero.
            ratio.is_finite().then(|| (key.to_owned(), ratio))
        });
        ratios.collect()
    }
}

/// `Display` writes the table.
#[derive(Serialize, Deserialize)]
pub struct ComparisonResults {
    pub workload: String,
    /// The time at which the workload's IDs end.
    pub end_ms: u64,
    /// Annal's ratios to each of `clickhouse`. Above 1, Annal is better.
    ratios: BTreeMap<String, BTreeMap<String, f64>>,
    annal: SystemResults,
    /// The results by the column type of `details`.
    pub clickhouse: BTreeMap<String, SystemResults>,
}

impl ComparisonResults {
    pub fn new(
        workload: String,
        end_ms: u64,
        annal: SystemResults,
        clickhouse: BTreeMap<String, SystemResults>,
    ) -> Self {
        let ratios = clickhouse
            .iter()
            .map(|(details_type, peer_results)| (details_type.clone(), annal.compute_ratios(peer_results)))
            .collect();
        Self { workload, end_ms, ratios, annal, clickhouse }
    }

    /// Reports each query that Annal answered differently from ClickHouse.
    pub fn compare_answers(&self) -> Findings {
        let mut findings = Findings::default();
        for (details_type, peer_results) in &self.clickhouse {
            for (case_name, answers) in &self.annal.answers {
                for (query_index, answer) in answers.iter().enumerate() {
                    let peer_answers = peer_results.answers.get(case_name);
                    let peer_answer = peer_answers.and_then(|peer_answers| peer_answers.get(query_index));
                    let peer_answer = peer_answer.map_or("no answer", String::as_str);
                    if answer != peer_answer {
                        findings.add_finding(
                            Finding::Difference,
                            format!(
                                "for query {query_index} of {case_name}, Annal returned \
                                 [{answer:.MAX_QUOTED_CHARACTERS$}], and ClickHouse with {details_type} details \
                                 [{peer_answer:.MAX_QUOTED_CHARACTERS$}]"
                            ),
                        );
                    }
                }
            }
        }
        findings
    }
}

fn format_value(value: Option<&f64>) -> String {
    match value {
        Some(value) if *value >= 100.0 => format!("{value:.0}"),
        Some(value) => format!("{value:.2}"),
        None => "-".to_owned(),
    }
}

impl fmt::Display for ComparisonResults {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:<30}{:>9}", "", "Annal")?;
        for details_type in self.clickhouse.keys() {
            write!(formatter, "{:>20}{:>7}", format!("ClickHouse, {details_type}"), "ratio")?;
        }
        writeln!(formatter, "  target")?;
        for (key, label, _, target_ratio) in METRICS {
            write!(formatter, "{label:<30}{:>9}", format_value(self.annal.metrics.get(key)))?;
            for (peer_results, ratios) in self.clickhouse.values().zip(self.ratios.values()) {
                let peer_value = format_value(peer_results.metrics.get(key));
                write!(formatter, "{peer_value:>20}{:>7}", format_value(ratios.get(key)))?;
            }
            let lowest_ratio =
                self.ratios.values().filter_map(|ratios| ratios.get(key).copied()).reduce(f64::min);
            if let (Some(target_ratio), Some(lowest_ratio)) = (target_ratio, lowest_ratio) {
                let outcome = if lowest_ratio >= target_ratio { "met" } else { "MISSED" };
                write!(formatter, "  {target_ratio} {outcome}")?;
            }
            writeln!(formatter)?;
        }
        writeln!(
            formatter,
            "A ratio above 1 favours Annal. A target is met if every ratio in its row reaches it."
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_results(entries_per_second: f64, disk_bytes: f64, answer: &str) -> SystemResults {
        let mut results = SystemResults::new(String::new());
        results.set_metric("searchable_per_second", entries_per_second);
        results.set_metric("disk_bytes", disk_bytes);
        results.answers.insert("path_count".to_owned(), vec![answer.to_owned()]);
        results
    }

    #[test]
    fn targets_and_answers_are_checked_against_every_details_type() {
        let clickhouse = BTreeMap::from([
            ("JSON".to_owned(), build_results(100.0, 200.0, "7")),
            ("String".to_owned(), build_results(200.0, 400.0, "8")),
        ]);
        let results = ComparisonResults::new(String::new(), 0, build_results(300.0, 100.0, "7"), clickhouse);
        let table = results.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(table.contains("(entries/s) 300 100 3.00 200 1.50 2 MISSED"), "{table}");
        assert!(table.contains("(bytes/entry) 100 200 2.00 400 4.00 1 met"), "{table}");
        let findings = results.compare_answers();
        assert_eq!(findings.get_count(Finding::Difference), 1);
        assert!(findings.to_string().contains("String details [8]"), "{findings}");
    }
}
