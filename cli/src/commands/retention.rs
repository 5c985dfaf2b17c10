//! `annal retention`: stores retention rules in the log, and publishes the floors that they require.

use std::io::IsTerminal;

use annal_ops::PlannedErasure;
use annal_publisher::now;
use annal_shared::ALL_ACCOUNTS;
use annal_shared::retention::{Directive, Period, RetentionReport};
use anyhow::{Result, ensure};

use super::erasure::{ErasureArgs, publish_directive};
use super::prune::preview::{GraceArgs, publish_floors};
use super::retention_state::{
    RetentionScopeArgs, load_report, open_publish_target, resolve_account, warn_if_account_is_unknown,
};
use crate::output::{self, format_table};
use crate::settings::{ConnectionArgs, parse_account};

// The subcommands of `annal retention`. clap prints the doc comments below as help text.
#[derive(clap::Subcommand)]
pub enum RetentionCommand {
    /// Sets how long entries are kept. Nothing is deleted until `annal retention apply` runs
    #[command(
        after_help = "Examples:\n  annal retention set --default --keep 1y\n  annal retention set --account acme --keep 7y"
    )]
    Set {
        /// The retention period, such as 90d, 18mo or 7y
        #[arg(long, value_name = "TIME")]
        keep: Period,
        #[command(flatten)]
        rule_args: RuleArgs,
    },
    /// Removes a rule. An account then follows the default; without a default, entries are kept indefinitely
    #[command(after_help = "Example:\n  annal retention unset --account acme")]
    Unset(RuleArgs),
    /// Lists the rules: a table with the pending floors on a terminal, NDJSON in a pipe
    #[command(after_help = "Example:\n  annal retention list")]
    List(RetentionScopeArgs),
    /// Shows the rules, pending floors and deferred erasures: tables on a terminal, one JSON object in a pipe
    #[command(after_help = "Example:\n  annal retention show --account acme")]
    Show(RetentionScopeArgs),
    /// Publishes a floor for each rule. Run it daily
    #[command(after_help = "Example:\n  annal retention apply --dry-run")]
    Apply {
        #[command(flatten)]
        grace_args: GraceArgs,
        #[command(flatten)]
        erasure_args: ErasureArgs,
        #[command(flatten)]
        scope_args: RetentionScopeArgs,
    },
}

/// The flags that `set` and `unset` share.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("rule_scope").required(true))]
pub struct RuleArgs {
    /// The rule of this account, which may be longer or shorter than the default
    #[arg(long, group = "rule_scope", value_parser = parse_account)]
    account: Option<String>,
    /// The default rule, for every account without its own
    #[arg(long, group = "rule_scope")]
    default: bool,
    /// The reason, which is stored with the change
    #[arg(long, value_name = "TEXT", default_value = "Retention rule changed")]
    reason: String,
    #[command(flatten)]
    erasure_args: ErasureArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

impl RetentionCommand {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Set { keep, rule_args } => rule_args.publish_change(Some(keep)).await,
            Self::Unset(rule_args) => rule_args.publish_change(None).await,
            Self::List(scope_args) | Self::Show(scope_args) if output::is_terminal() => {
                output::write_line(format_report(&scope_args.load_report().await?))
            }
            Self::List(scope_args) => {
                scope_args.load_report().await?.rules.iter().try_for_each(output::write_json)
            }
            Self::Show(scope_args) => output::write_json(&scope_args.load_report().await?),
            Self::Apply {
                grace_args,
                erasure_args,
                scope_args: RetentionScopeArgs { account, connection },
            } => {
                // A scheduled job has no terminal, and the stored rules are its confirmation.
                let erasure_args =
                    if std::io::stdin().is_terminal() { erasure_args } else { erasure_args.into_confirmed() };
                let publish_target = open_publish_target(&connection).await?;
                let account = resolve_account(account.as_deref(), &connection);
                let report = load_report(&publish_target, &connection, &account).await?;
                if !erasure_args.dry_run {
                    publish_target.publish_due_tick().await?;
                }
                let floors = PlannedErasure::plan_rule_floors(&report, &account, grace_args.grace, now());
                publish_floors(&publish_target, &floors, &report, &erasure_args, &connection).await
            }
        }
    }
}

impl RuleArgs {
    /// Sets the rule to `keep`, or removes it if `keep` is `None`.
    async fn publish_change(&self, keep: Option<Period>) -> Result<()> {
        let publish_target = open_publish_target(&self.connection).await?;
        let account = self.account.as_deref().unwrap_or(ALL_ACCOUNTS);
        let directive = match keep {
            Some(keep) => Directive::SetRule { keep },
            None => Directive::UnsetRule {},
        };
        if keep.is_some() && self.account.is_some() {
            warn_if_account_is_unknown(&self.connection, account).await;
        }
        if let Some(report) = publish_target.build_retention_report(account) {
            let has_rule = report.rules.iter().any(|rule| rule.origin.account == account);
            ensure!(keep.is_some() || has_rule, "there is no such rule; see `annal retention list`");
        }
        let change = PlannedErasure::plan_directive(account, directive, &self.reason);
        publish_directive(&publish_target, &change, &self.erasure_args, "Changed the rule, with the notice")
            .await
    }
}

/// Formats the rules of `report`, followed by its pending floors and deferred erasures if it has any.
fn format_report(report: &RetentionReport) -> String {
    let format_ids =
        |ids: &[annal_shared::EntryId]| ids.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ");
    let rule_rows = report.rules.iter().map(|rule| {
        let origin = &rule.origin;
        let account = if origin.account == ALL_ACCOUNTS { "* (default)" } else { &origin.account };
        [account.to_owned(), rule.keep.to_string(), origin.received_at.to_string(), origin.actor.clone()]
    });
    let mut sections = vec![if report.rules.is_empty() {
        "No rules: entries are kept until `annal prune` deletes them.".to_owned()
    } else {
        format_table(["ACCOUNT", "KEEP", "SET AT", "ACTOR"], rule_rows)
    }];
    if !report.pending_floors.is_empty() {
        let floor_rows = report.pending_floors.iter().map(|floor| {
            let deletes_at =
                floor.deletes_at.map_or_else(|| "after release".to_owned(), |time| time.to_string());
            let origin = &floor.origin;
            [
                origin.id.to_string(),
                origin.account.clone(),
                floor.before.to_string(),
                deletes_at,
                format_ids(&floor.deferred_by),
            ]
        });
        sections
            .push(format_table(["PENDING FLOOR", "ACCOUNT", "BEFORE", "DELETES AT", "HOLDS"], floor_rows));
    }
    if !report.deferred_erasures.is_empty() {
        let erasure_rows = report.deferred_erasures.iter().map(|erasure| {
            let origin = &erasure.origin;
            [
                origin.id.to_string(),
                origin.account.clone(),
                erasure.notice_type.clone(),
                format_ids(&erasure.deferred_by),
            ]
        });
        sections.push(format_table(["DEFERRED ERASURE", "ACCOUNT", "TYPE", "HOLDS"], erasure_rows));
    }
    sections.join("\n\n")
}
