//! Reads the rules, holds and pending floors for a command: from the erasure topic if possible, else from a stack.

use std::time::Duration;

use annal_shared::retention::RetentionReport;
use annal_shared::{ALL_ACCOUNTS, Role};
use anyhow::{Context, Result, anyhow, ensure};

use super::token::parse_account_or_wildcard;
use crate::http::get_token_account;
use crate::publish_target::PublishTarget;
use crate::settings::ConnectionArgs;
use crate::source;

/// The timeout of each read from a stack that precedes an erasure.
pub const PREVIEW_TIMEOUT: Duration = Duration::from_secs(10);

/// The account and connection flags of the commands that read the retention state.
#[derive(clap::Args)]
pub struct RetentionScopeArgs {
    /// Only this account [default: the token's account, or all]
    #[arg(long, value_parser = parse_account_or_wildcard)]
    pub account: Option<String>,
    #[command(flatten)]
    pub connection: ConnectionArgs,
}

impl RetentionScopeArgs {
    pub async fn load_report(&self) -> Result<RetentionReport> {
        let publish_target = open_publish_target(&self.connection).await?;
        load_report(
            &publish_target,
            &self.connection,
            &resolve_account(self.account.as_deref(), &self.connection),
        )
        .await
    }
}

/// Returns `account`, or else the account of the configured token, or else `*`.
pub fn resolve_account(account: Option<&str>, connection: &ConnectionArgs) -> String {
    account
        .map(str::to_owned)
        .or_else(|| get_token_account(&connection.http_args))
        .unwrap_or(ALL_ACCOUNTS.to_owned())
}

pub async fn open_publish_target(connection: &ConnectionArgs) -> Result<PublishTarget> {
    PublishTarget::open(&connection.http_args, &connection.kafka_args, Role::Erasures).await
}

/// Returns the retention state that affects `account`, as of the end of the erasure topic.
pub async fn load_report(
    publish_target: &PublishTarget,
    connection: &ConnectionArgs,
    account: &str,
) -> Result<RetentionReport> {
    match publish_target.build_retention_report(account) {
        Some(report) => Ok(report),
        None => load_report_from_stack(connection, account).await,
    }
}

async fn load_report_from_stack(connection: &ConnectionArgs, account: &str) -> Result<RetentionReport> {
    ensure!(
        source::is_configured(&connection.http_args, &connection.database),
        "cannot read the rules and holds; grant this Kafka login Read on the erasure topic, or set ANNAL_URL to a querier"
    );
    let read_report = async {
        let source = source::open_for_entries(&connection.http_args, &connection.database).await?;
        source.wait_until_caught_up(|| {}).await?.get_retention(account).await
    };
    let read_result = tokio::time::timeout(PREVIEW_TIMEOUT, read_report).await;
    read_result
        .unwrap_or_else(|_| {
            Err(anyhow!("the stack did not catch up with the log within {PREVIEW_TIMEOUT:?}"))
        })
        .context("cannot read the rules and holds")
}

/// Returns whether the stack has any record of `account`, or `None` if no stack is
/// configured or readable.
pub async fn is_account_known(connection: &ConnectionArgs, account: &str) -> Option<bool> {
    if !source::is_configured(&connection.http_args, &connection.database) {
        return None;
    }
    let has_account = async |waits_for_log: bool| {
        let mut source = source::open_for_entries(&connection.http_args, &connection.database).await?;
        if waits_for_log {
            source = source.wait_until_caught_up(|| {}).await?;
        }
        source.has_account(account).await
    };
    let is_known = tokio::time::timeout(PREVIEW_TIMEOUT, has_account(false)).await.ok()?.ok()?;
    // The account's first entry may have been published just before.
    Some(is_known || matches!(tokio::time::timeout(PREVIEW_TIMEOUT, has_account(true)).await, Ok(Ok(true))))
}

/// A hold or a rule may precede an account's first entry, but a misspelt one protects nothing.
pub async fn warn_if_account_is_unknown(connection: &ConnectionArgs, account: &str) {
    if is_account_known(connection, account).await == Some(false) {
        eprintln!(
            "warning: the stack has no entries of account `{}`; check its spelling",
            annal_server::escape_text(account)
        );
    }
}
