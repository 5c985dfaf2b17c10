//! `annal redact --value`: finds some values, removes them, and checks that none remains.

use std::path::PathBuf;

use annal_ops::{StackSource, ValueOccurrences};
use annal_shared::values::{Occurrence, OccurrenceRequest, ValueMatcher};
use annal_shared::{ALL_ACCOUNTS, EntryId, Role};
use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;

use super::Redact;
use super::value_preview::{OccurrenceCounts, format_preview, warn_about_permanent_text};
use crate::commands::erasure::{ErasureOutcome, publish_if_confirmed};
use crate::commands::retention_state::load_report;
use crate::output::{self, format_count};
use crate::publish_target::PublishTarget;
use crate::settings::get_operator_name;
use crate::source;

/// The flags of a value redaction.
#[derive(clap::Args)]
#[command(next_help_heading = "Values")]
#[group(skip)]
pub struct ValueArgs {
    /// Remove this text wherever it occurs, in any letter case, and leave the rest; repeatable
    #[arg(long, value_name = "TEXT", group = "values")]
    value: Vec<String>,
    /// Like --value, for each line of this file, which keeps the values out of the shell's history
    #[arg(long, value_name = "FILE", group = "values")]
    value_file: Option<PathBuf>,
    /// Ignore an occurrence that adjoins a letter or a digit, as Ada does in Adam
    #[arg(long, requires = "values")]
    whole_word: bool,
}

impl ValueArgs {
    pub fn has_values(&self) -> bool {
        !self.value.is_empty() || self.value_file.is_some()
    }

    fn build_request(&self) -> Result<OccurrenceRequest> {
        let mut values = self.value.clone();
        if let Some(path) = &self.value_file {
            let file_content =
                std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
            let lines = file_content.trim_start_matches('\u{feff}').lines();
            values.extend(lines.filter(|line| !line.trim().is_empty()).map(str::to_owned));
        }
        Ok(OccurrenceRequest { values, whole_words: self.whole_word, cursor: None })
    }
}

/// The output in a pipe.
#[derive(Serialize)]
struct ValueRedactionResult {
    #[serde(flatten)]
    outcome: ErasureOutcome,
    #[serde(flatten)]
    counts: OccurrenceCounts,
    /// The number of records that still contain a value, and that no hold covers. `None` in a dry run.
    remaining_count: Option<usize>,
    /// The number of records that still contain a value, because a hold covers them. `None` in a dry run.
    deferred_count: Option<usize>,
    /// The notices that contain a value.
    unerasable_notice_ids: Vec<EntryId>,
}

impl Redact {
    pub(super) async fn redact_values(&self) -> Result<()> {
        let connection = &self.connection;
        let request = self.value_args.build_request()?;
        let matcher = ValueMatcher::new(&request.values, request.whole_words)
            .map_err(|error| anyhow!("--value {error}"))?;
        ensure!(
            !matcher.matches_text(&self.reason),
            "--reason contains a value, and is stored permanently; refer to the request's number instead"
        );
        let open_publish_target = async {
            let publish_target =
                PublishTarget::open(&connection.http_args, &connection.kafka_args, Role::Erasures).await?;
            ensure!(
                matches!(publish_target, PublishTarget::Gateway(_))
                    || !matcher.matches_text(&get_operator_name()),
                "USER contains a value, and is stored permanently as the operator; set it to another name"
            );
            Ok(publish_target)
        };
        let run_first_scan = async {
            let source = source::open_for_entries(&connection.http_args, &connection.database).await?;
            self.scan_stack(source, &request).await.context("nothing was done")
        };
        let (publish_target, (mut source, mut occurrences)) =
            tokio::try_join!(biased; open_publish_target, run_first_scan)?;
        let preview = format_preview(connection, self.get_account(), &occurrences).await;
        let erasures = occurrences.plan_redactions(&self.reason);
        let outcome =
            publish_if_confirmed(&publish_target, &erasures, &self.erasure_args, connection, &preview)
                .await?;
        let counts = OccurrenceCounts::from_occurrences(occurrences.iter_occurrences());

        if !outcome.ids.is_empty() {
            eprintln!("Published. Checking that no occurrence remains.");
            if let StackSource::Querier(client) = &mut source {
                *client = client.at_least(outcome.at_least.iter());
            }
            let failure_context = "the erasures are published, but the check failed; run the command again";
            (_, occurrences) = self.scan_stack(source, &request).await.context(failure_context)?;
        }
        warn_about_permanent_text(&matcher, self.get_account(), &occurrences);
        let mut result = ValueRedactionResult {
            outcome,
            counts,
            remaining_count: None,
            deferred_count: None,
            unerasable_notice_ids: occurrences.notice_ids.iter().copied().collect(),
        };
        if !result.outcome.is_dry_run {
            let deferred_count =
                self.count_deferred_records(&publish_target, &result.outcome, &occurrences).await?;
            let record_count = OccurrenceCounts::from_occurrences(occurrences.iter_occurrences()).get_total();
            result.deferred_count = Some(deferred_count);
            result.remaining_count = Some(record_count - deferred_count);
        }
        result.write_result()
    }

    /// Scans the stack once it has applied every record that is in the log now.
    async fn scan_stack(
        &self,
        source: StackSource,
        request: &OccurrenceRequest,
    ) -> Result<(StackSource, ValueOccurrences)> {
        let mut source = source.wait_until_caught_up(super::report_slow_wait).await?;
        let occurrences = source.find_occurrences(self.get_account(), request).await?;
        Ok((source, occurrences))
    }

    /// Returns the number of records in `occurrences` that a legal hold covers.
    async fn count_deferred_records(
        &self,
        publish_target: &PublishTarget,
        outcome: &ErasureOutcome,
        occurrences: &ValueOccurrences,
    ) -> Result<usize> {
        if outcome.ids.is_empty() || occurrences.by_account.is_empty() {
            return Ok(0);
        }
        let holds = load_report(publish_target, &self.connection, self.get_account()).await?.holds;
        let is_deferred = |occurrence: &&Occurrence| {
            let mut account_holds = holds
                .iter()
                .filter(|hold| [ALL_ACCOUNTS, &hold.origin.account].contains(&&*occurrence.account));
            account_holds.any(|hold| hold.covers_time(occurrence.target.id.map(EntryId::time)))
        };
        Ok(OccurrenceCounts::from_occurrences(occurrences.iter_occurrences().filter(is_deferred)).get_total())
    }
}

impl ValueRedactionResult {
    /// Prints the result, and fails if an occurrence remains that no hold covers.
    fn write_result(&self) -> Result<()> {
        if output::is_terminal() {
            self.outcome.write_result()?;
        } else {
            output::write_json(self)?;
        }
        let format_records = |record_count| format_count(record_count, "record", "records");
        match (self.remaining_count, self.deferred_count) {
            (Some(remaining_count @ 1..), _) => anyhow::bail!(
                "a value remains in {}, which may have been published meanwhile; run the command again",
                format_records(remaining_count)
            ),
            (_, Some(deferred_count @ 1..)) => {
                eprintln!(
                    "A value remains in {} until a legal hold is released, and in no other.",
                    format_records(deferred_count)
                );
            }
            _ if !self.outcome.ids.is_empty() => eprintln!(
                "No occurrence remains in an entry or a reject. Kafka, backups and exports keep their copies; see docs/privacy.md."
            ),
            _ => {}
        }
        Ok(())
    }
}
