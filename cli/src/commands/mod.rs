//! The subcommands of `annal`, and their dispatch.

mod accept_gap;
mod access_log;
mod account_args;
mod accounts;
mod audit;
mod bridge;
mod capture;
mod compact;
mod compare;
mod completions;
mod decision_args;
mod destination;
mod dev;
mod difference_printer;
mod entry_format;
mod erasure;
mod error_hints;
mod export;
mod filter_args;
mod hold;
mod import;
mod keygen;
mod list_args;
mod prune;
mod publish;
mod query_argument;
mod redact;
mod reindex;
mod rejected;
mod relay;
mod restore;
mod retention;
mod retention_state;
mod schema;
mod search;
mod setup;
mod snapshot;
mod snapshot_report;
mod stats;
mod stats_table;
mod status;
mod switch_log;
mod tail;
mod timeline;
mod token;
mod upgrade;
mod verify;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

/// A multi-region audit log and timeline service.
#[derive(Parser)]
#[command(name = "annal", version, after_help = "To try it:\n  annal dev --demo")]
pub enum Command {
    Dev(dev::DevArgs),
    Keygen(keygen::Keygen),
    Token(token::Token),
    Setup(setup::Setup),
    Publish(publish::Publish),
    Import(import::Import),
    Relay(relay::Relay),
    Bridge(bridge::Bridge),
    Accounts(accounts::Accounts),
    Timeline(timeline::Timeline),
    Search(search::Search),
    Tail(tail::Tail),
    Export(export::Export),
    Stats(stats::Stats),
    AccessLog(access_log::AccessLog),
    Status(status::Status),
    /// Lists, shows, corrects and purges records that were rejected
    #[command(subcommand)]
    Rejected(rejected::RejectedCommand),
    /// Streams an account's entries to a webhook, Splunk, Datadog, OTLP or S3
    #[command(subcommand)]
    Destination(destination::DestinationCommand),
    Redact(redact::Redact),
    Prune(prune::Prune),
    /// Sets, lists and applies the retention rules
    #[command(subcommand)]
    Retention(retention::RetentionCommand),
    /// Places, lists and releases legal holds
    #[command(subcommand)]
    Hold(hold::HoldCommand),
    AcceptGap(accept_gap::AcceptGap),
    SwitchLog(switch_log::SwitchLog),
    Compare(compare::Compare),
    Verify(verify::Verify),
    /// Exports and verifies the proofs that an account's entries are unaltered
    #[command(subcommand)]
    Audit(audit::AuditCommand),
    Snapshot(snapshot::Snapshot),
    Restore(restore::Restore),
    Compact(compact::Compact),
    Reindex(reindex::Reindex),
    Schema(schema::Schema),
    Completions(completions::Completions),
}

impl Command {
    /// The exit code after an error. `compare` and `verify` reserve 1 for differences.
    pub fn get_failure_code(&self) -> ExitCode {
        match self {
            Self::Compare(_) | Self::Verify(_) => difference_printer::EXIT_CODE_INCONCLUSIVE.into(),
            Self::Audit(command) => command.get_failure_code(),
            _ => ExitCode::FAILURE,
        }
    }

    /// Runs the subcommand, and appends a hint, if there is one, to its error.
    pub async fn run(self) -> Result<ExitCode> {
        self.dispatch_subcommand().await.map_err(error_hints::append_hint)
    }

    async fn dispatch_subcommand(self) -> Result<ExitCode> {
        match self {
            Self::Compare(command) => return command.run().await,
            Self::Verify(command) => return command.run().await,
            Self::Audit(command) => return command.run().await,
            Self::Dev(command) => command.run().await,
            Self::Keygen(command) => command.run(),
            Self::Token(command) => command.run(),
            Self::Setup(command) => command.run().await,
            Self::Publish(command) => command.run().await,
            Self::Accounts(command) => command.run().await,
            Self::Timeline(command) => command.run().await,
            Self::Search(command) => command.run().await,
            Self::Tail(command) => command.run().await,
            Self::Export(command) => command.run().await,
            Self::Stats(command) => command.run().await,
            Self::AccessLog(command) => command.run().await,
            Self::Import(command) => command.run().await,
            Self::Relay(command) => command.run().await,
            Self::Bridge(command) => command.run().await,
            Self::Snapshot(command) => command.run().await,
            Self::Restore(command) => command.run().await,
            Self::Completions(command) => command.run(Self::command()),
            Self::Schema(command) => command.run().await,
            Self::Compact(command) => command.run().await,
            Self::Reindex(command) => command.run().await,
            Self::Status(command) => command.run().await,
            Self::Rejected(command) => command.run().await,
            Self::Destination(command) => command.run().await,
            Self::Redact(command) => command.run().await,
            Self::Prune(command) => command.run().await,
            Self::Retention(command) => command.run().await,
            Self::Hold(command) => command.run().await,
            Self::AcceptGap(command) => command.run().await,
            Self::SwitchLog(command) => command.run().await,
        }
        .map(|()| ExitCode::SUCCESS)
    }
}
