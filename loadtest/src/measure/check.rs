//! Reads every entry back, and compares it with the entry that the workload generates.

use std::cell::RefCell;
use std::collections::HashSet;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::{ProgressBar, ProgressFinish};
use ulid::Ulid;

use super::benchmark::Benchmark;
use crate::api::ServerApiClient;
use crate::findings::{Finding, Findings};
use crate::log::format_position;
use crate::report::print_report_line;
use crate::served::{EntrySummary, JsonDigest, RedactionExtent};
use crate::workload::{Account, Workload, get_entry_number};

const MAX_CONCURRENT_ACCOUNTS: usize = 8;

/// Lists every account, and checks that exactly the first `published_count` entries are served, of which the
/// workload's sample of `redaction_count` must be redacted.
pub async fn check_served_entries(
    api_client: &ServerApiClient,
    workload: &Workload,
    published_count: u64,
    redaction_count: u64,
) -> Result<Findings> {
    let checker = RefCell::new(EntryChecker::new(workload, published_count, redaction_count));
    let progress_bar =
        ProgressBar::new(published_count + redaction_count).with_finish(ProgressFinish::AndClear);
    let check_account = async |account| {
        let check_page = |page: Vec<EntrySummary>| {
            progress_bar.inc(page.len() as u64);
            for served_entry in &page {
                checker.borrow_mut().check_entry(account, served_entry);
            }
        };
        api_client.for_each_page(&format!("accounts/{account}/entries"), check_page).await
    };
    // Accounts without entries are skipped. An entry stored in one of them is reported as lost.
    let mut has_entries = vec![false; workload.options.accounts as usize + 1];
    for entry_number in 0..published_count {
        has_entries[workload.generate_spec(entry_number).account.0 as usize] = true;
    }
    let accounts = workload.list_accounts().filter(|account| has_entries[account.0 as usize]);
    stream::iter(accounts)
        .map(&check_account)
        .buffer_unordered(MAX_CONCURRENT_ACCOUNTS)
        .try_collect::<()>()
        .await?;
    Ok(checker.into_inner().into_findings())
}

impl Benchmark<'_> {
    /// Checks the served entries and the rejects, and prints the `check` line of the report.
    pub async fn check_stack(&self, published_count: u64) -> Result<Findings> {
        let mut findings =
            check_served_entries(&self.api_client, &self.workload, published_count, self.args.redactions)
                .await?;
        self.check_rejects(&mut findings).await?;
        print_report_line("check", format!("{published_count} entries: {findings}"));
        Ok(findings)
    }

    /// Checks that the rejects are exactly the poison records, each the first record after its partition's seed.
    async fn check_rejects(&self, findings: &mut Findings) -> Result<()> {
        let poisoned_partitions = if self.args.poison { 0..self.args.partitions } else { 0..0 };
        let status = self.api_client.get_status().await?;
        let has_seeds = status.partitions.iter().any(|partition| {
            partition.topic == self.resources.name && partition.proof_start_offset.is_some()
        });
        let mut expected_positions: Vec<_> = poisoned_partitions
            .map(|partition| format_position(&self.resources.name, partition, has_seeds.into()))
            .collect();
        for reject in self.resources.programs.list_rejects().await? {
            if expected_positions.extract_if(.., |position| *position == reject.position).count() == 0 {
                findings.add_finding(
                    Finding::Difference,
                    format!("{} is rejected as {}", reject.position, reject.reason),
                );
            }
        }
        for position in expected_positions {
            findings.add_finding(
                Finding::Lost,
                format!("the poison record at {position} is not among the rejects"),
            );
        }
        Ok(())
    }
}

/// Compares served entries with the workload, and collects the mismatches.
pub struct EntryChecker {
    workload: Workload,
    /// Indexed by entry number.
    is_seen: Vec<bool>,
    redacted_ids: HashSet<Ulid>,
    notice_count: usize,
    findings: Findings,
}

impl EntryChecker {
    pub fn new(workload: &Workload, published_count: u64, redaction_count: u64) -> Self {
        Self {
            workload: workload.clone(),
            is_seen: vec![false; published_count as usize],
            redacted_ids: workload.generate_sample(redaction_count).map(|entry_spec| entry_spec.id).collect(),
            notice_count: 0,
            findings: Findings::default(),
        }
    }

    /// Checks a record read from Kafka. Its account is verified only as part of its content.
    pub fn check_record(&mut self, record: &EntrySummary) {
        self.check_entry(self.workload.generate_spec(get_entry_number(record.id)).account, record);
    }

    /// Checks an entry from the list of `account`.
    fn check_entry(&mut self, account: Account, served_entry: &EntrySummary) {
        if served_entry.is_notice {
            self.notice_count += 1;
            return;
        }
        let entry_number = get_entry_number(served_entry.id);
        let entry_spec = self.workload.generate_spec(entry_number);
        let is_published = entry_spec.account == account && entry_spec.id == served_entry.id;
        let (finding, description) =
            match self.is_seen.get_mut(entry_number as usize).filter(|_| is_published) {
                None => (Finding::Difference, "was never published"),
                Some(true) => (Finding::ServedTwice, "is listed again"),
                Some(is_seen) => {
                    *is_seen = true;
                    let json = self.workload.generate_json(&entry_spec);
                    let is_redacted = self.redacted_ids.contains(&entry_spec.id);
                    let expected_digest = if is_redacted {
                        JsonDigest::from_json_after_redaction(&json, RedactionExtent::Content)
                    } else {
                        JsonDigest::from_json(&json)
                    };
                    if expected_digest.ok() == Some(served_entry.content_digest)
                        && is_redacted == served_entry.is_redacted
                    {
                        return;
                    } else if is_redacted {
                        (Finding::ErasureNotApplied, "does not match its redacted form")
                    } else {
                        (Finding::Difference, "does not match the published entry")
                    }
                }
            };
        self.findings.add_finding(finding, format_args!("{} of {account} {description}", served_entry.id));
    }

    /// Adds findings for a wrong notice count and for each entry that was never seen.
    pub fn into_findings(mut self) -> Findings {
        let notice_count = self.notice_count;
        let redaction_count = self.redacted_ids.len();
        if notice_count != redaction_count {
            self.findings.add_finding(
                Finding::Difference,
                format_args!("found {notice_count} notices, expected {redaction_count}"),
            );
        }
        for (entry_number, _) in (0..).zip(self.is_seen).filter(|(_, is_seen)| !is_seen) {
            let entry_spec = self.workload.generate_spec(entry_number);
            self.findings
                .add_finding(Finding::Lost, format_args!("{} of {}", entry_spec.id, entry_spec.account));
        }
        self.findings
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::padding::Padding;
    use crate::workload::EntrySpec;

    const SEED: u64 = 1;
    const ENTRY_BYTES: usize = 560;

    #[test]
    fn counts_lost_duplicate_changed_and_unpublished_entries() {
        let (entry_count, account_count, redaction_count) = (3, 10, 0);
        let workload = Workload::new(SEED, entry_count, account_count, ENTRY_BYTES, Padding::Compressible);
        // Returns the counts of `Lost`, `ServedTwice`, `ErasureNotApplied`, `Difference`.
        let count_findings = |served_specs: &[EntrySpec]| {
            let mut checker = EntryChecker::new(&workload, entry_count, redaction_count);
            for entry_spec in served_specs {
                checker.check_entry(
                    entry_spec.account,
                    &serde_json::from_slice(&workload.generate_json(entry_spec)).unwrap(),
                );
            }
            let findings = checker.into_findings();
            Finding::ALL.map(|finding| findings.get_count(finding))
        };
        let [first_spec, second_spec, third_spec, unpublished_spec] =
            [0, 1, 2, 3].map(|entry_number| workload.generate_spec(entry_number));
        let mut wrong_account_spec = third_spec;
        wrong_account_spec.account = Account(99);
        assert_eq!(count_findings(&[third_spec, second_spec, first_spec]), [0, 0, 0, 0]);
        assert_eq!(count_findings(&[third_spec, first_spec]), [1, 0, 0, 0]);
        assert_eq!(count_findings(&[third_spec, second_spec, second_spec, first_spec]), [0, 1, 0, 0]);
        assert_eq!(
            count_findings(&[third_spec, second_spec.with_conflicting_content(1), first_spec]),
            [0, 0, 0, 1]
        );
        assert_eq!(count_findings(&[unpublished_spec, third_spec, second_spec, first_spec]), [0, 0, 0, 1]);
        assert_eq!(count_findings(&[wrong_account_spec, second_spec, first_spec]), [1, 0, 0, 1]);
    }

    #[test]
    fn counts_unapplied_redaction_and_missing_notice() {
        let (entry_count, account_count, redaction_count) = (1, 1, 1);
        let workload = Workload::new(SEED, entry_count, account_count, ENTRY_BYTES, Padding::Compressible);
        let mut checker = EntryChecker::new(&workload, entry_count, redaction_count);
        checker.check_entry(
            Account(1),
            &serde_json::from_slice(&workload.generate_json(&workload.generate_spec(0))).unwrap(),
        );
        let findings = checker.into_findings();
        assert_eq!(Finding::ALL.map(|finding| findings.get_count(finding)), [0, 0, 1, 1]);
    }
}
