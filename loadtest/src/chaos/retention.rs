//! Runs retention cases during the faults, each in an account of its own, and checks what they leave.

use std::cell::Cell;
use std::time::Duration;

use annal_client::Time;
use anyhow::{Context, Result, bail};
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tokio::time::sleep;
use ulid::Ulid;

use super::check::compare_lists;
use super::constants::{ENTRY_TOPIC, STEP_TIMEOUT};
use super::erasures::ErasureResponse;
use super::publish_log::RecordKind;
use super::retention_case::{CaseEntry, CasePlan, CaseStep};
use super::run::ChaosRun;
use super::verification::read_all_pages;
use crate::findings::{Finding, Findings};
use crate::programs::capture_stdout;
use crate::wait::retry_until_success;
use crate::workload::{Account, RecordRoute, get_unix_time_ms};

const CONCURRENT_CASE_COUNT: u32 = 3;
const STEP_INTERVAL: Duration = Duration::from_millis(700);
/// The time after which a value redaction is attempted on the next stack.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(5);
/// The number of the first case's account, which is above those of the workload.
const FIRST_ACCOUNT_NUMBER: u32 = 10_000;
const HOUR_MS: u64 = 3_600_000;
const PERSONAL_VALUE: &str = "ada@example.com";

/// A case whose steps have been acknowledged.
pub struct RetentionCase {
    pub account: Account,
    plan: CasePlan,
    started_at_ms: u64,
    /// Whether a request failed. It may have reached Kafka anyway, so the stacks can only be compared with each other.
    is_outcome_unknown: bool,
    /// The `at_least` value of the entries.
    entry_positions: String,
    hold_id: String,
    floor_id: String,
}

impl RetentionCase {
    fn get_entry_id(&self, entry: CaseEntry) -> Ulid {
        let age_ms = if entry == CaseEntry::Old { 2 * HOUR_MS } else { 0 };
        Ulid::from_parts(self.started_at_ms - age_ms, entry as u128)
    }
}

impl ChaosRun<'_> {
    /// Adds cases to `retention_cases` until the load ends.
    pub async fn run_retention_cases(&self) -> Result<()> {
        try_join_all((0..CONCURRENT_CASE_COUNT).map(async |sequence_index| {
            let mut rng = self.workload.create_rng(&format!("retention {sequence_index}"));
            let mut account_number = FIRST_ACCOUNT_NUMBER + sequence_index;
            while self.is_load_running() {
                self.run_retention_case(Account(account_number), CasePlan::generate(&mut rng)).await?;
                account_number += CONCURRENT_CASE_COUNT;
            }
            anyhow::Ok(())
        }))
        .await
        .map(drop)
    }

    async fn run_retention_case(&self, account: Account, plan: CasePlan) -> Result<()> {
        let mut case = RetentionCase {
            account,
            plan: plan.clone(),
            started_at_ms: get_unix_time_ms(),
            is_outcome_unknown: false,
            entry_positions: String::new(),
            hold_id: String::new(),
            floor_id: String::new(),
        };
        for step in plan.0 {
            if step == CaseStep::PublishEntries {
                self.publish_case_entries(&mut case).await?;
            } else if let Err(error) = self.send_case_erasure(&mut case, step).await {
                self.log_event(format_args!("{step:?} failed in {account}: {:.200}", format!("{error:#}")));
                case.is_outcome_unknown = true;
            }
            sleep(STEP_INTERVAL).await;
        }
        self.retention_cases.borrow_mut().push(case);
        Ok(())
    }

    /// A request is not retried, because that could place a second hold.
    async fn send_case_erasure(&self, case: &mut RetentionCase, step: CaseStep) -> Result<()> {
        let (route, mut request) = match step {
            CaseStep::PublishEntries => bail!("{step:?} is not an erasure"),
            CaseStep::RedactValue => return self.redact_case_value(case).await,
            CaseStep::PlaceHold => ("holds".to_owned(), json!({})),
            CaseStep::ReleaseHold => (format!("holds/{}/release", case.hold_id), json!({})),
            CaseStep::CancelFloor => (format!("floors/{}/cancel", case.floor_id), json!({})),
            CaseStep::RedactId => (
                "redactions".to_owned(),
                json!({"ids": [case.get_entry_id(CaseEntry::RedactedById).to_string()]}),
            ),
            CaseStep::SetFloor { has_grace } => {
                let floor_time = Time::from_millis((case.started_at_ms - HOUR_MS) as i64);
                let grace = if has_grace { "7d" } else { "0s" };
                ("redactions".to_owned(), json!({"before": floor_time.to_string(), "grace": grace}))
            }
        };
        request["reason"] = "chaos".into();
        let path = format!("accounts/{}/{route}", case.account);
        let ErasureResponse { id, at_least } =
            self.environment.gateway_api.post_json(&path, &request).await?;
        self.publish_log.borrow_mut().add_erasure_position(&at_least)?;
        match step {
            CaseStep::PlaceHold => case.hold_id = id,
            CaseStep::SetFloor { .. } => case.floor_id = id,
            _ => {}
        }
        Ok(())
    }

    async fn publish_case_entries(&self, case: &mut RetentionCase) -> Result<()> {
        let mut writer = self.environment.proxied_cluster.create_writer(ENTRY_TOPIC, &[])?;
        for entry in CaseEntry::ALL {
            let actor_id = if entry == CaseEntry::WithValue { PERSONAL_VALUE } else { "janitor" };
            let entry_json = serde_json::to_vec(&json!({
                "id": case.get_entry_id(entry).to_string(),
                "account": case.account.to_string(),
                "type": "user.login",
                "actor": {"type": "user", "id": actor_id},
                "summary": format!("{actor_id} signed in"),
            }))?;
            self.publish_log.borrow_mut().add_record(Some(&entry_json), RecordKind::RetentionCase);
            writer.send_record(RecordRoute::Account(case.account), Some(&entry_json)).await?;
        }
        case.entry_positions = self.flush_writer(&mut writer).await?.format_positions(ENTRY_TOPIC);
        Ok(())
    }

    /// Runs `annal redact --value`. A stack that lags refuses, so the stacks take turns until one accepts.
    async fn redact_case_value(&self, case: &RetentionCase) -> Result<()> {
        let stacks = &self.environment.stacks;
        let attempt_count = Cell::new(0);
        let attempt_redaction = async || {
            sleep(STEP_INTERVAL).await;
            attempt_count.update(|count| count + 1);
            let stack = &stacks[(case.account.0 as usize + attempt_count.get()) % stacks.len()];
            stack.querier.api_client.wait_for_positions(&case.entry_positions, CATCH_UP_TIMEOUT).await?;
            let mut command = stack.programs.build_command("annal");
            command.args(["redact", "--value", PERSONAL_VALUE, "--reason", "chaos", "--yes", "--account"]);
            capture_stdout(command.arg(case.account.to_string())).await.inspect_err(|error| {
                let message = error.to_string();
                let cause = message.split_once("error: ").map_or(&*message, |(_, cause)| cause);
                self.log_event(format_args!("retrying the value redaction in {}: {cause}", case.account));
            })
        };
        let output_text = retry_until_success("a value redaction", STEP_TIMEOUT, attempt_redaction).await?;
        let output: Value = serde_json::from_str(&output_text)?;
        let position = output["at_least"].as_str().filter(|position| !position.is_empty());
        let position = position.with_context(|| {
            format!("`annal redact` published nothing; a failed attempt may have: {output_text}")
        })?;
        self.publish_log.borrow_mut().add_erasure_position(position)
    }

    /// Checks each case's entries on every querier.
    pub async fn verify_retention_cases(&self, cases: &[RetentionCase]) -> Result<()> {
        let mut findings = Findings::default();
        let queriers = self.environment.get_queriers();
        for case in cases {
            let path = format!("accounts/{}/entries", case.account);
            let entry_lists = try_join_all(queriers.map(|querier| read_all_pages(querier, &path))).await?;
            let label = format!("{path} after {:?}", case.plan.0);
            for other_list in &entry_lists[1..] {
                compare_lists(&format!("the queriers' {label}"), &entry_lists[0], other_list, &mut findings);
            }
            let served_entries = entry_lists[0].iter().rev().filter(|entry| !entry.is_notice);
            let served_entries: Vec<_> = served_entries.map(|entry| (entry.id, entry.is_redacted)).collect();
            let expected_entries: Vec<_> = (case.plan.list_expected_entries().into_iter())
                .map(|(entry, is_redacted)| (case.get_entry_id(entry), is_redacted))
                .collect();
            if !case.is_outcome_unknown && served_entries != expected_entries {
                let detail = format!("{label} has {served_entries:?}, expected {expected_entries:?}");
                findings.add_finding(Finding::Difference, detail);
            }
        }
        let known_count = cases.iter().filter(|case| !case.is_outcome_unknown).count();
        if known_count == 0 {
            findings.add_finding(Finding::Difference, "no retention case had all of its steps acknowledged");
        }
        self.report_findings(
            format_args!("{} retention cases, {known_count} with a known outcome", cases.len()),
            findings,
        );
        Ok(())
    }
}
