//! Counts and examples of the correctness violations that a check found.

use std::fmt;

/// A kind of correctness violation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Finding {
    /// An acknowledged record is not served.
    #[strum(to_string = "lost")]
    Lost,
    /// A list contains the same entry or reject more than once.
    #[strum(to_string = "served twice")]
    ServedTwice,
    /// Erased content is served.
    #[strum(to_string = "resurrected")]
    ErasureNotApplied,
    /// Any other mismatch with the published data, or between stacks.
    #[strum(to_string = "differences")]
    Difference,
}

impl Finding {
    pub const ALL: [Self; 4] = [Self::Lost, Self::ServedTwice, Self::ErasureNotApplied, Self::Difference];
}

const MAX_EXAMPLES_PER_KIND: u64 = 5;

/// The count of each kind of violation, and descriptions of the first few of each kind.
#[derive(Debug, Default)]
pub struct Findings {
    counts_by_finding: [u64; Finding::ALL.len()],
    pub examples: Vec<String>,
}

impl Findings {
    pub fn add_finding(&mut self, finding: Finding, detail: impl fmt::Display) {
        self.counts_by_finding[finding as usize] += 1;
        if self.get_count(finding) <= MAX_EXAMPLES_PER_KIND {
            self.examples.push(format!("{finding}: {detail}"));
        }
    }

    pub fn merge(&mut self, other_findings: Self) {
        for (own_count, other_count) in
            self.counts_by_finding.iter_mut().zip(other_findings.counts_by_finding)
        {
            *own_count += other_count;
        }
        self.examples.extend(other_findings.examples);
    }

    pub fn get_count(&self, finding: Finding) -> u64 {
        self.counts_by_finding[finding as usize]
    }

    pub fn is_clean(&self) -> bool {
        self.examples.is_empty()
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count_labels = Finding::ALL.map(|finding| format!("{} {finding}", self.get_count(finding)));
        formatter.write_str(&count_labels.join(", "))?;
        self.examples.iter().try_for_each(|example| write!(formatter, "\n  {example}"))
    }
}
