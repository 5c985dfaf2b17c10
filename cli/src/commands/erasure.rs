//! Previews, confirms and publishes the erasures of `redact`, `prune` and `rejected purge`.

use std::collections::BTreeSet;

use annal_ops::{EntrySelection, PlannedErasure};
use annal_server::escape_text;
use annal_shared::retention::Hold;
use annal_shared::wire::ErasureResponse;
use annal_shared::{ALL_ACCOUNTS, EntryId, Erasure, Order, Positions};
use anyhow::{Context, Result, anyhow};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::entry_format::format_entry_table;
use super::error_hints::append_hint;
use super::retention_state::{PREVIEW_TIMEOUT, load_report};
use crate::output::{self, ConfirmationArgs};
use crate::publish_target::PublishTarget;
use crate::settings::{ConnectionArgs, get_operator_name};
use crate::source::{self, warn_if_stale};

/// The erasures of one command are independent of their order. Concurrent ones share a round trip and, in `annal dev`, one rewrite of the
/// database file.
const MAX_CONCURRENT_ERASURES: usize = 64;
pub const MAX_PREVIEW_ROWS: usize = 10;

/// Formats the newest entries that would be erased. Erasing needs no stack, so a read error is shown in the preview
/// and does not fail the command.
pub async fn format_sample(connection: &ConnectionArgs, selection: EntrySelection) -> String {
    if !source::is_configured(&connection.http_args, &connection.database) {
        return String::new();
    }
    let read_sample = async {
        let source = source::open_for_entries(&connection.http_args, &connection.database).await?;
        let entries =
            source.stream_entries(selection, Order::NewestFirst, MAX_PREVIEW_ROWS + 1, warn_if_stale, |_| {});
        let erasable_entries = entries.try_filter(|entry| std::future::ready(!entry.id.is_notice()));
        let mut rows: Vec<_> = erasable_entries.take(MAX_PREVIEW_ROWS + 1).try_collect().await?;
        let truncation_note = if rows.len() > MAX_PREVIEW_ROWS { "\n… and older ones" } else { "" };
        rows.truncate(MAX_PREVIEW_ROWS);
        anyhow::Ok(if rows.is_empty() {
            "This stack serves no such entries now.".to_owned()
        } else {
            format_entry_table(&rows) + truncation_note
        })
    };
    let result = tokio::time::timeout(PREVIEW_TIMEOUT, read_sample).await;
    result
        .unwrap_or_else(|_| Err(anyhow!("the stack did not respond within {PREVIEW_TIMEOUT:?}")))
        .unwrap_or_else(|error| escape_text(&format!("Cannot show the entries: {:#}", append_hint(error))))
        + "\n\n"
}

/// The flags of every command that publishes to the erasure topic.
#[derive(clap::Args)]
pub struct ErasureArgs {
    /// Show what would happen, and publish nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    confirmation_args: ConfirmationArgs,
}

impl ErasureArgs {
    /// Returns the flags as if `--yes` were set.
    pub fn into_confirmed(self) -> Self {
        Self { confirmation_args: ConfirmationArgs { yes: true }, ..self }
    }

    /// Prints `preview`. Fails unless this is a dry run, `--yes` is set, or the user confirms.
    pub fn require_confirmation(&self, preview: &str) -> Result<()> {
        ConfirmationArgs { yes: self.dry_run || self.confirmation_args.yes }.require_confirmation(preview)
    }
}

/// The result of publishing erasures, which is also the output in a pipe.
#[derive(Default, Serialize)]
pub struct ErasureOutcome {
    #[serde(rename = "dry_run")]
    pub is_dry_run: bool,
    /// The first of `ids`.
    pub id: Option<EntryId>,
    /// The IDs of the notices, in the order of the erasures.
    pub ids: Vec<EntryId>,
    pub at_least: Positions,
    /// The holds that defer all or a part of the erasures.
    pub deferred_by: BTreeSet<EntryId>,
}

impl ErasureOutcome {
    fn add_response(&mut self, response: ErasureResponse) {
        self.id.get_or_insert(response.id);
        self.ids.push(response.id);
        self.at_least.extend(response.at_least.iter());
        self.deferred_by.extend(response.deferred_by.into_iter().flatten());
    }

    /// Writes the outcome to standard output.
    pub fn write_result(&self) -> Result<()> {
        if !output::is_terminal() {
            output::write_json(self)
        } else if self.ids.is_empty() {
            output::write_line("Nothing was published.")
        } else {
            output::write_line(format_args!(
                "Published. A read with at_least={} will show it.",
                self.at_least
            ))
        }
    }
}

/// Builds each of `planned_erasures`, and fails if one is invalid.
pub fn validate_erasures(planned_erasures: &[PlannedErasure]) -> Result<Vec<Erasure>> {
    planned_erasures.iter().map(build_erasure).collect()
}

fn build_erasure(planned_erasure: &PlannedErasure) -> Result<Erasure> {
    planned_erasure
        .build_erasure(&get_operator_name())
        .map_err(|error| anyhow!("nothing was erased: {error}"))
}

/// Calls [`publish_if_confirmed`], and prints its outcome.
pub async fn confirm_and_publish_erasures(
    publish_target: &PublishTarget,
    planned_erasures: &[PlannedErasure],
    erasure_args: &ErasureArgs,
    connection: &ConnectionArgs,
    preview: &str,
) -> Result<()> {
    publish_if_confirmed(publish_target, planned_erasures, erasure_args, connection, preview)
        .await?
        .write_result()
}

/// Validates all of `planned_erasures`, prints `preview` with the holds that defer them, prompts for confirmation, and
/// then publishes them. A dry run neither prompts nor publishes.
pub async fn publish_if_confirmed(
    publish_target: &PublishTarget,
    planned_erasures: &[PlannedErasure],
    erasure_args: &ErasureArgs,
    connection: &ConnectionArgs,
    preview: &str,
) -> Result<ErasureOutcome> {
    let erasures = validate_erasures(planned_erasures)?;
    let previewed_holds = find_deferring_holds(publish_target, connection, &erasures).await;
    let hold_descriptions: String = previewed_holds.iter().flatten().map(describe_hold).collect();
    let preview = format!("{preview}{hold_descriptions}");
    let previewed_hold_ids = previewed_holds.iter().flatten().map(|hold| hold.origin.id);
    let mut outcome = ErasureOutcome { is_dry_run: erasure_args.dry_run, ..ErasureOutcome::default() };
    if erasure_args.dry_run || erasures.is_empty() {
        eprintln!("{preview}");
        outcome.deferred_by.extend(previewed_hold_ids);
        return Ok(outcome);
    }
    if erasures.iter().any(|erasure| erasure.grace.is_zero()) {
        erasure_args.require_confirmation(&preview)?;
    } else {
        erasure_args.confirmation_args.confirm_with_prompt(&preview, "Continue?")?;
    }

    // Each is built again, so that its ID has the time of publishing.
    let publish_erasure =
        async |planned_erasure| publish_target.publish_erasure(&build_erasure(planned_erasure)?).await;
    let mut publish_results =
        stream::iter(planned_erasures).map(publish_erasure).buffered(MAX_CONCURRENT_ERASURES);
    let mut are_holds_reported = true;
    while let Some(publish_result) = publish_results.next().await {
        let completed_count = outcome.ids.len();
        let total_count = erasures.len();
        let response = publish_result.with_context(|| {
            format!(
                "stopped after {completed_count} of {total_count} erasures, and perhaps some that follow; running the command again is safe"
            )
        })?;
        are_holds_reported &= response.deferred_by.is_some();
        outcome.add_response(response);
    }
    if !are_holds_reported {
        outcome.deferred_by.extend(previewed_hold_ids);
        if previewed_holds.is_none() {
            eprintln!("warning: cannot tell whether a legal hold defers this; see `annal hold list`");
        }
    }
    for hold_id in &outcome.deferred_by {
        eprintln!("Deferred: what legal hold {hold_id} covers is erased only after its release.");
    }
    Ok(outcome)
}

/// Returns the holds that would defer a part of `erasures`, or `None` if the holds cannot be read.
async fn find_deferring_holds(
    publish_target: &PublishTarget,
    connection: &ConnectionArgs,
    erasures: &[Erasure],
) -> Option<Vec<Hold>> {
    let first_account = &*erasures.first()?.account;
    let is_one_account = erasures.iter().all(|erasure| erasure.account == first_account);
    let account = if is_one_account { first_account } else { ALL_ACCOUNTS };
    let mut holds = load_report(publish_target, connection, account).await.ok()?.holds;
    holds.retain(|hold| erasures.iter().any(|erasure| hold.defers_erasure(erasure)));
    Some(holds)
}

/// Formats one line of a preview, with a leading line break.
fn describe_hold(Hold { origin, .. }: &Hold) -> String {
    let account = escape_text(&origin.account);
    let reason = output::format_cell(&origin.reason);
    format!(
        "\nLegal hold {} on account {account} ({reason}) defers this for the entries that it covers.",
        origin.id
    )
}

/// Publishes a directive without a prompt, and prints the outcome. On a terminal, the notice's ID follows `result_text`.
pub async fn publish_directive(
    publish_target: &PublishTarget,
    planned_directive: &PlannedErasure,
    erasure_args: &ErasureArgs,
    result_text: &str,
) -> Result<()> {
    let directive = planned_directive.build_erasure(&get_operator_name());
    let directive = directive.map_err(|error| anyhow!("nothing was changed: {error}"))?;
    let mut outcome = ErasureOutcome { is_dry_run: erasure_args.dry_run, ..ErasureOutcome::default() };
    if !erasure_args.dry_run {
        outcome.add_response(publish_target.publish_erasure(&directive).await?);
    }
    match outcome.id.filter(|_| output::is_terminal()) {
        Some(id) => output::write_line(format_args!("{result_text} {id}.")),
        None => outcome.write_result(),
    }
}
