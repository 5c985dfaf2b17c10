//! `annal rejected`: lists, shows, retries and purges rejected records.

mod display;

use std::io::Read;
use std::path::PathBuf;

use annal_ops::{PlannedErasure, StackSource};
use annal_server::{MaskArgs, escape_text};
use annal_shared::mask::Mask;
use annal_shared::wire::{PublishResponse, Reject};
use annal_shared::{ALL_ACCOUNTS, PositionSpec, Role};
use anyhow::{Result, bail};

use self::display::{format_reject_table, list_rejects, require_bytes, show_reject};
use super::erasure::{ErasureArgs, confirm_and_publish_erasures};
use super::token::parse_account_or_wildcard;
use crate::output::{self, format_count};
use crate::publish_target::PublishTarget;
use crate::settings::ConnectionArgs;
use crate::source;

// The subcommands of `annal rejected`. clap prints the doc comments below as help text.
#[derive(clap::Subcommand)]
pub enum RejectedCommand {
    /// Lists rejects, newest first: a table on a terminal, NDJSON in a pipe
    #[command(after_help = "Example:\n  annal rejected list --account acme")]
    List(AccountArgs),
    /// Shows one reject, with its bytes
    #[command(after_help = "Example:\n  annal rejected show 3:1042 --raw > record.json")]
    Show {
        position: PositionSpec,
        /// Print only the record's bytes
        #[arg(long)]
        raw: bool,
        #[command(flatten)]
        account_args: AccountArgs,
    },
    /// Publishes a corrected record through the log, so that every region receives it
    #[command(after_help = "Example:\n  annal rejected retry 3:1042 record.json")]
    Retry {
        position: PositionSpec,
        /// The corrected entry; - is standard input [default: the reject's own bytes]
        file: Option<PathBuf>,
        /// Assign the entry a new ID with the same timestamp; required for a reject that lost an ID conflict
        #[arg(long)]
        new_id: bool,
        #[command(flatten)]
        mask: MaskArgs,
        #[command(flatten)]
        account_args: AccountArgs,
    },
    /// Erases the bytes of rejects, in every stack
    #[command(after_help = "Example:\n  annal rejected purge 3:1042 --reason 'Contained a password'")]
    Purge {
        #[arg(value_name = "POSITION", required = true)]
        positions: Vec<PositionSpec>,
        /// The reason, which is stored with the erasure
        #[arg(long, value_name = "TEXT", default_value = "Purged")]
        reason: String,
        #[command(flatten)]
        erasure_args: ErasureArgs,
        #[command(flatten)]
        account_args: AccountArgs,
    },
}

/// The account and connection flags that every `annal rejected` subcommand has.
#[derive(clap::Args)]
pub struct AccountArgs {
    /// Only the rejects of this account; required with a token for one account
    #[arg(long, default_value = ALL_ACCOUNTS, value_parser = parse_account_or_wildcard)]
    account: String,
    #[command(flatten)]
    connection: ConnectionArgs,
}

impl AccountArgs {
    async fn open_source(&self) -> Result<StackSource> {
        source::open_for_administration(&self.connection.http_args, &self.connection.database).await
    }

    async fn open_target(&self, role: Role) -> Result<PublishTarget> {
        PublishTarget::open(&self.connection.http_args, &self.connection.kafka_args, role).await
    }
}

impl RejectedCommand {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::List(account_args) => {
                list_rejects(account_args.open_source().await?, &account_args.account).await
            }
            Self::Show { position, raw, account_args } => show_reject(
                &account_args.open_source().await?.get_reject(&account_args.account, &position).await?,
                raw,
            ),
            Self::Retry { position, file, new_id, mask, account_args } => {
                let reject =
                    account_args.open_source().await?.get_reject(&account_args.account, &position).await?;
                retry_reject(&reject, file, new_id, &mask.to_mask(), &account_args).await
            }
            Self::Purge { positions, reason, erasure_args, account_args } => {
                let mut source = account_args.open_source().await?;
                let mut rejects = Vec::new();
                for position in &positions {
                    rejects.push(source.get_reject(&account_args.account, position).await?);
                }
                let preview = format!(
                    "{}\n\nThis erases the bytes of {}, in every stack.",
                    format_reject_table(&rejects),
                    format_count(rejects.len(), "reject", "rejects")
                );
                let erasures: Vec<_> =
                    rejects.iter().map(|reject| PlannedErasure::plan_purge(reject, &reason)).collect();
                let publish_target = account_args.open_target(Role::Erasures).await?;
                confirm_and_publish_erasures(
                    &publish_target,
                    &erasures,
                    &erasure_args,
                    &account_args.connection,
                    &preview,
                )
                .await
            }
        }
    }
}

/// Publishes the entry in `file`, or the reject's own bytes if `file` is `None`. The reject is not deleted.
async fn retry_reject(
    reject: &Reject,
    file: Option<PathBuf>,
    should_replace_id: bool,
    mask: &Mask,
    account_args: &AccountArgs,
) -> Result<()> {
    let mut entry_json = Vec::new();
    match file {
        Some(path) => _ = super::publish::open_decoded_input(&path)?.read_to_end(&mut entry_json)?,
        None => entry_json = require_bytes(reject)?,
    }
    let record = annal_ops::prepare_retry(reject, &entry_json, should_replace_id, mask)?;
    let outcome = account_args.open_target(Role::Entries).await?.publish_entries(&[&record]).await?;
    if let Some(error) = outcome.errors_by_index.values().next() {
        bail!("nothing was published: {}", escape_text(&error.to_string()));
    }
    let publish_response = PublishResponse { ids: vec![record.id()], at_least: outcome.positions };
    if output::is_terminal() {
        output::write_line(format_args!(
            "Published as {} at {}. The reject remains stored until it is purged.",
            publish_response.ids[0], publish_response.at_least
        ))
    } else {
        output::write_json(&publish_response)
    }
}
