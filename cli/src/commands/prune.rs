//! `annal prune`: hides and later deletes entries by publishing a floor, or cancels one.

pub(super) mod preview;

use annal_ops::PlannedErasure;
use annal_publisher::now;
use annal_server::escape_text;
use annal_shared::retention::{Directive, Period};
use annal_shared::{ALL_ACCOUNTS, EntryId, InvalidValue, Time};
use anyhow::{Context, Result, ensure};

use self::preview::{GraceArgs, publish_floors};
use super::erasure::{ErasureArgs, publish_directive};
use super::retention_state::{is_account_known, load_report, open_publish_target, resolve_account};
use crate::publish_target::PublishTarget;
use crate::settings::{ConnectionArgs, parse_account};

const EXAMPLES: &str = "\
Examples:
  annal prune --keep 365d --all-accounts --dry-run
  annal prune --before now --account acme
  annal prune --cancel 01K6B3Z8Q4C5Q6WRBC5RN4X9C1";

/// Hides old entries at once, and deletes them after a grace period, in every stack
///
/// The floor also applies to older entries that arrive later. A legal hold defers it.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group = clap::ArgGroup::new("floor").required(true), group = clap::ArgGroup::new("account_scope"))]
pub struct Prune {
    /// Delete entries from before this date or time, or `now`; UTC unless it has an offset
    #[arg(long, value_name = "TIME", group = "floor", requires = "account_scope", value_parser = parse_time_or_now)]
    before: Option<Time>,
    /// Delete entries older than this, such as 365d
    #[arg(long, value_name = "TIME", group = "floor", requires = "account_scope", value_parser = parse_retention)]
    keep: Option<Period>,
    /// Cancel the floor with this ID during its grace period, so that its entries are readable again
    #[arg(long, value_name = "ID", group = "floor", conflicts_with = "grace")]
    cancel: Option<EntryId>,
    /// Prune this account, regardless of its retention rule
    #[arg(long, group = "account_scope", value_parser = parse_account)]
    account: Option<String>,
    /// Prune every account, including any that is created later, except those whose own retention rule is longer
    #[arg(long, group = "account_scope")]
    all_accounts: bool,
    /// Prune --account even if the stack has no record of it
    #[arg(long, requires = "account")]
    allow_unknown_account: bool,
    /// The reason, which is stored with the erasure [default: Pruned, or Cancelled]
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    grace_args: GraceArgs,
    #[command(flatten)]
    erasure_args: ErasureArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

impl Prune {
    pub async fn run(self) -> Result<()> {
        let publish_target = open_publish_target(&self.connection).await?;
        if let Some(floor_id) = self.cancel {
            return self.cancel_floor(&publish_target, floor_id).await;
        }
        let retention_floor = self.keep.map(|keep| keep.subtract_from(now()));
        let floor_time = self.before.or(retention_floor).context("pass --before or --keep")?;
        let reason = self.reason.as_deref().unwrap_or("Pruned");
        if let Some(account) = self.account.as_deref().filter(|_| !self.allow_unknown_account) {
            ensure!(
                is_account_known(&self.connection, account).await != Some(false),
                "nothing was erased: account `{}` is unknown to the stack, or a floor hides all its entries; see `annal accounts`, or pass --allow-unknown-account",
                escape_text(account)
            );
        }
        // A floor needs no stack and no scope but `erase`. The stacks apply the holds and rules regardless.
        let account = self.account.as_deref().unwrap_or(ALL_ACCOUNTS);
        let report = load_report(&publish_target, &self.connection, account).await.unwrap_or_default();
        if let Some(keep) = report.keep.filter(|keep| keep.subtract_from(now()) < floor_time) {
            eprintln!("warning: this floor deletes entries that the retention rule of {keep} keeps");
        }
        let floor =
            PlannedErasure::plan_floor(self.account.as_deref(), floor_time, self.grace_args.grace, reason);
        publish_floors(&publish_target, &[floor], &report, &self.erasure_args, &self.connection).await
    }

    async fn cancel_floor(&self, publish_target: &PublishTarget, id: EntryId) -> Result<()> {
        let named_account = if self.all_accounts { Some(ALL_ACCOUNTS) } else { self.account.as_deref() };
        let account = resolve_account(named_account, &self.connection);
        let floor_account = match load_report(publish_target, &self.connection, &account).await {
            Ok(report) => {
                let floor = report.pending_floors.into_iter().find(|floor| floor.origin.id == id);
                let floor = floor.with_context(|| {
                    format!("floor {id} is not pending: it is unknown, was cancelled, or its grace period has ended; see `annal retention show`")
                })?;
                floor.origin.account
            }
            // A gateway refuses a floor that is not pending, and requires only the scope `erase`.
            Err(_) if matches!(publish_target, PublishTarget::Gateway(_)) => account,
            Err(error) => return Err(error),
        };
        let reason = self.reason.as_deref().unwrap_or("Cancelled");
        let cancellation =
            PlannedErasure::plan_directive(&floor_account, Directive::CancelFloor { id }, reason);
        publish_directive(
            publish_target,
            &cancellation,
            &self.erasure_args,
            "Cancelled the floor, with the notice",
        )
        .await
    }
}

fn parse_retention(retention_text: &str) -> Result<Period, InvalidValue> {
    let period: Period = retention_text.parse()?;
    if period.is_zero() {
        Err(InvalidValue("must be a positive duration, such as 365d or 7y"))
    } else {
        Ok(period)
    }
}

fn parse_time_or_now(time_text: &str) -> Result<Time, InvalidValue> {
    if time_text == "now" { Ok(now()) } else { Time::parse_bound(time_text) }
}
