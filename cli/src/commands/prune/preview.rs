//! Previews and publishes the floors of `annal prune` and `annal retention apply`.

use std::cmp::Reverse;
use std::time::Duration;

use annal_ops::{EntrySelection, FloorPreview, PlannedErasure};
use annal_publisher::now;
use annal_server::escape_text;
use annal_shared::retention::{Period, RetentionReport};
use annal_shared::{ALL_ACCOUNTS, EntryId, Erasure, ErasureTarget, Time, TimeBound};
use anyhow::{Result, anyhow};
use serde::Serialize;

use crate::commands::erasure::{
    ErasureArgs, ErasureOutcome, format_sample, publish_if_confirmed, validate_erasures,
};
use crate::commands::error_hints::append_hint;
use crate::output::{self, format_count, format_table};
use crate::publish_target::PublishTarget;
use crate::settings::ConnectionArgs;
use crate::source;

/// The timeout for all counts together. Erasing needs no stack, so a slow one must not block it.
const COUNT_TIMEOUT: Duration = Duration::from_secs(60);
/// The number of accounts, and of floors, in a preview on standard error.
const MAX_PREVIEW_ROWS: usize = 30;

/// The `--grace` flag.
#[derive(clap::Args)]
pub struct GraceArgs {
    /// The delay between hiding and deleting, during which the floor can be cancelled; 0s deletes immediately
    #[arg(long, value_name = "TIME", default_value_t = Period::get_default_grace())]
    pub grace: Period,
}

/// One floor of [`FloorOutput`].
#[derive(Serialize)]
struct FloorSummary {
    /// `None` in a dry run.
    id: Option<EntryId>,
    account: String,
    before: Time,
    grace: Period,
}

/// The output in a pipe.
#[derive(Serialize)]
struct FloorOutput {
    #[serde(flatten)]
    outcome: ErasureOutcome,
    floors: Vec<FloorSummary>,
    /// `None` if no stack could be read.
    #[serde(flatten)]
    preview: Option<FloorPreview>,
}

/// Prints the counts of each account, asks for confirmation, publishes `planned_floors`, and prints the result.
pub async fn publish_floors(
    publish_target: &PublishTarget,
    planned_floors: &[PlannedErasure],
    retention: &RetentionReport,
    erasure_args: &ErasureArgs,
    connection: &ConnectionArgs,
) -> Result<()> {
    let floors = validate_erasures(planned_floors)?;
    let mut summaries: Vec<_> = floors.iter().filter_map(summarize_floor).collect();
    let count_result =
        tokio::time::timeout(COUNT_TIMEOUT, count_entries(connection, &floors, retention)).await;
    let count_result =
        count_result.unwrap_or_else(|_| Err(anyhow!("the stack did not respond within {COUNT_TIMEOUT:?}")));
    let (preview, counts_text) = match count_result {
        Ok((preview, total_count)) => {
            let counts_text = format_counts(&preview, total_count);
            (Some(preview), counts_text)
        }
        Err(error) => (None, escape_text(&format!("Cannot count the entries: {:#}", append_hint(error)))),
    };
    let sample_text = match &summaries[..] {
        [FloorSummary { account, before, .. }] if account != ALL_ACCOUNTS && preview.is_some() => {
            let selection = EntrySelection::new(account).with_end_time(TimeBound::Absolute(*before), now());
            format_sample(connection, selection).await
        }
        _ => String::new(),
    };
    let preview_text = match &summaries[..] {
        [] => "No retention rule is set, so no floor is due.".to_owned(),
        _ => format!("{sample_text}{counts_text}\n\n{}", describe_floors(&summaries)),
    };
    let outcome =
        publish_if_confirmed(publish_target, planned_floors, erasure_args, connection, &preview_text).await?;
    for (summary, id) in summaries.iter_mut().zip(&outcome.ids) {
        summary.id = Some(*id);
    }
    if !output::is_terminal() {
        return output::write_json(&FloorOutput { outcome, floors: summaries, preview });
    }
    outcome.write_result()?;
    match &summaries[..] {
        [FloorSummary { id: Some(id), grace, .. }] if !grace.is_zero() => output::write_line(format_args!(
            "To undo it before {}: annal prune --cancel {id}",
            grace.add_to(now())
        )),
        _ => Ok(()),
    }
}

fn summarize_floor(floor: &Erasure) -> Option<FloorSummary> {
    let ErasureTarget::Before(before) = floor.target else { return None };
    Some(FloorSummary { id: None, account: floor.account.clone(), before, grace: floor.grace })
}

/// Returns the combined preview of `floors`, and the number of readable entries in their accounts.
async fn count_entries(
    connection: &ConnectionArgs,
    floors: &[Erasure],
    retention: &RetentionReport,
) -> Result<(FloorPreview, u64)> {
    anyhow::ensure!(
        source::is_configured(&connection.http_args, &connection.database),
        "neither ANNAL_URL nor ANNAL_DATABASE_URL is set"
    );
    let mut source = source::open_for_entries(&connection.http_args, &connection.database).await?;
    let has_all_accounts = floors.iter().any(|floor| floor.account == ALL_ACCOUNTS);
    let mut combined_preview = FloorPreview::default();
    let mut total_count = 0;
    // A floor of `*` comes first, and an account's own floor then replaces its counts.
    for floor in floors {
        let preview = source.preview_floor(floor, retention).await?;
        combined_preview.entry_count += preview.entry_count;
        for (account, mut counts) in preview.accounts {
            if let Some(previous_counts) = combined_preview.accounts.get(&account) {
                combined_preview.entry_count -= previous_counts.entry_count;
                counts.retained_count =
                    previous_counts.retained_count.saturating_sub(counts.entry_count + counts.held_count);
            }
            combined_preview.accounts.insert(account, counts);
        }
        if floor.account == ALL_ACCOUNTS || !has_all_accounts {
            total_count += source.count_entries_before(&floor.account, now()).await?.0;
        }
    }
    Ok((combined_preview, total_count))
}

/// Formats the accounts that lose the most entries, and the share of `total_count` that the floors hide.
fn format_counts(preview: &FloorPreview, total_count: u64) -> String {
    if preview.accounts.is_empty() {
        return format!("In total: 0 entries of {total_count}.");
    }
    let mut accounts = Vec::from_iter(&preview.accounts);
    accounts.sort_by_key(|(_, counts)| Reverse(counts.entry_count));
    let rows = accounts.iter().take(MAX_PREVIEW_ROWS).map(|(account, counts)| {
        let [erased, held, retained] =
            [counts.entry_count, counts.held_count, counts.retained_count].map(|count| count.to_string());
        [(*account).clone(), erased, held, retained]
    });
    let mut counts_text = format_table(["ACCOUNT", "ENTRIES", "KEPT BY A HOLD", "KEPT BY A RULE"], rows);
    if accounts.len() > MAX_PREVIEW_ROWS {
        counts_text += "\n… and smaller accounts, which the JSON output in a pipe lists";
    }
    let percentage = 100 * preview.entry_count / total_count.max(preview.entry_count).max(1);
    let count_text = format_count(preview.entry_count as usize, "entry", "entries");
    format!("{counts_text}\nIn total: {count_text} of {total_count} ({percentage}%).")
}

fn describe_floors(summaries: &[FloorSummary]) -> String {
    let describe_floor = |FloorSummary { account, before, grace, .. }: &FloorSummary| {
        let scope = if account == ALL_ACCOUNTS {
            "EVERY account".to_owned()
        } else {
            format!("account {}", escape_text(account))
        };
        let records = format!("all entries and rejects of {scope} from before {before}, in every stack");
        if grace.is_zero() {
            format!("This deletes {records}.")
        } else {
            format!("This hides {records}, and deletes them after {grace}.")
        }
    };
    let mut lines: Vec<_> = summaries.iter().take(MAX_PREVIEW_ROWS).map(describe_floor).collect();
    if summaries.len() > MAX_PREVIEW_ROWS {
        lines.push(format!("… and {} more floors.", summaries.len() - MAX_PREVIEW_ROWS));
    }
    lines.join("\n")
}
