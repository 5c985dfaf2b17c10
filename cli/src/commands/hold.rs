//! `annal hold`: places, lists and releases legal holds.

use annal_ops::PlannedErasure;
use annal_publisher::now;
use annal_server::escape_text;
use annal_shared::retention::{Directive, Hold, RetentionReport};
use annal_shared::{EntryId, Time, TimeBound};
use anyhow::{Context, Result};

use super::erasure::{ErasureArgs, publish_directive};
use super::retention_state::{
    RetentionScopeArgs, load_report, open_publish_target, resolve_account, warn_if_account_is_unknown,
};
use crate::output::{self, format_count, format_table};
use crate::settings::{ConnectionArgs, parse_account};

// The subcommands of `annal hold`. clap prints the doc comments below as help text.
#[derive(clap::Subcommand)]
pub enum HoldCommand {
    /// Places a hold, which defers every floor, redaction and purge of the entries that it covers
    #[command(after_help = "Examples:\n  annal hold create --account acme --reason 'Case 2027-114'\n  \
        annal hold create --account acme --since 2026-01-01 --until 2026-07-01 --reason 'Case 2027-115'")]
    Create {
        /// The account that owns the entries
        #[arg(long, value_parser = parse_account)]
        account: String,
        /// The reason. The account's readers see it, and it is stored permanently: include no personal data
        #[arg(long, value_name = "TEXT")]
        reason: String,
        /// Cover only the entries from this date, time or age onwards
        #[arg(long, value_name = "TIME")]
        since: Option<TimeBound>,
        /// Cover only the entries before this date, time or age
        #[arg(long, value_name = "TIME")]
        until: Option<TimeBound>,
        #[command(flatten)]
        erasure_args: ErasureArgs,
        #[command(flatten)]
        connection: ConnectionArgs,
    },
    /// Lists the holds that have not been released: a table on a terminal, NDJSON in a pipe
    #[command(after_help = "Example:\n  annal hold list --account acme")]
    List(RetentionScopeArgs),
    /// Releases a hold. The erasures that only it defers then take effect
    #[command(
        after_help = "Example:\n  annal hold release 01K6B3Z8Q4C5Q6WRBC5RN4X9C1 --reason 'Case closed'"
    )]
    Release {
        /// The hold's ID
        id: EntryId,
        /// The reason, which is stored with the release
        #[arg(long, value_name = "TEXT", default_value = "Released")]
        reason: String,
        #[command(flatten)]
        erasure_args: ErasureArgs,
        #[command(flatten)]
        scope_args: RetentionScopeArgs,
    },
}

impl HoldCommand {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Create { account, reason, since, until, erasure_args, connection } => {
                let resolve_time = |bound: TimeBound| bound.resolve_time(now());
                let directive =
                    Directive::PlaceHold { since: since.map(resolve_time), until: until.map(resolve_time) };
                let publish_target = open_publish_target(&connection).await?;
                warn_if_account_is_unknown(&connection, &account).await;
                let hold = PlannedErasure::plan_directive(&account, directive, &reason);
                publish_directive(&publish_target, &hold, &erasure_args, "Placed the hold").await
            }
            Self::List(scope_args) => write_holds(&scope_args.load_report().await?),
            Self::Release {
                id,
                reason,
                erasure_args,
                scope_args: RetentionScopeArgs { account, connection },
            } => {
                let publish_target = open_publish_target(&connection).await?;
                let account = resolve_account(account.as_deref(), &connection);
                let report = load_report(&publish_target, &connection, &account).await?;
                let hold = report.holds.iter().find(|hold| hold.origin.id == id);
                let hold = hold.with_context(|| {
                    format!("hold {id} does not exist, or was released; see `annal hold list`")
                })?;
                let deferred_count = count_deferred_erasures(&report, hold);
                if deferred_count > 0 {
                    erasure_args.require_confirmation(&format!(
                        "This hold defers {} in account {}. Unless another hold does too, redactions and purges take \
                         effect now, and floors start their grace period.",
                        format_count(deferred_count, "erasure", "erasures"),
                        escape_text(&hold.origin.account)
                    ))?;
                }
                let release = PlannedErasure::plan_directive(
                    &hold.origin.account,
                    Directive::ReleaseHold { id },
                    &reason,
                );
                publish_directive(
                    &publish_target,
                    &release,
                    &erasure_args,
                    "Released the hold, with the notice",
                )
                .await
            }
        }
    }
}

/// Counts the floors, redactions and purges of `report` that `hold` defers.
fn count_deferred_erasures(report: &RetentionReport, hold: &Hold) -> usize {
    let floor_holds = report.pending_floors.iter().map(|floor| &floor.deferred_by);
    let erasure_holds = report.deferred_erasures.iter().map(|erasure| &erasure.deferred_by);
    floor_holds.chain(erasure_holds).filter(|hold_ids| hold_ids.contains(&hold.origin.id)).count()
}

fn write_holds(report: &RetentionReport) -> Result<()> {
    if !output::is_terminal() {
        return report.holds.iter().try_for_each(output::write_json);
    }
    if report.holds.is_empty() {
        return output::write_line("No holds.");
    }
    let format_bound = |bound: Option<Time>| bound.map_or_else(|| "-".to_owned(), |time| time.to_string());
    let rows = report.holds.iter().map(|hold| {
        [
            hold.origin.id.to_string(),
            hold.origin.account.clone(),
            format_bound(hold.since),
            format_bound(hold.until),
            count_deferred_erasures(report, hold).to_string(),
            hold.origin.actor.clone(),
            hold.origin.reason.clone(),
        ]
    });
    output::write_line(format_table(
        ["ID", "ACCOUNT", "SINCE", "UNTIL", "DEFERRED", "ACTOR", "SUMMARY"],
        rows,
    ))
}
