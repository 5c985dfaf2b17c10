//! The `annal` command: its arguments and output. The logic is in the crates that it calls.

mod commands;
mod demo;
mod http;
mod output;
mod publish_target;
mod settings;
mod source;

use std::process::ExitCode;

use annal_ingest::relay::RelayError;
use annal_server::{LogFormat, run_program};
use annal_store::{append_database_hint, get_database_hint};
use clap::Parser;

use crate::commands::Command;

/// Parses the command line, runs the subcommand, and returns the process's exit code.
pub fn run_annal() -> ExitCode {
    let command = Command::parse();
    let failure_code = command.get_failure_code();
    let (log_format, service_name) = match command {
        Command::Dev(_) => (LogFormat::Command, Some("annal-dev")),
        Command::Relay(_) => (LogFormat::Server, Some("annal-relay")),
        Command::Bridge(_) => (LogFormat::Server, Some("annal-bridge")),
        _ => (LogFormat::Command, None),
    };
    let program = async {
        match command.run().await {
            Err(error) if error.is::<output::BrokenPipe>() => Ok(ExitCode::SUCCESS),
            result => result.map_err(append_database_setting),
        }
    };
    run_program(log_format, service_name, program).unwrap_or(failure_code)
}

/// Names the database setting to correct. A `RelayError` is transparent, so its cause needs a separate downcast.
fn append_database_setting(error: anyhow::Error) -> anyhow::Error {
    if let Some(RelayError::Database(cause)) = error.downcast_ref()
        && let Some(hint) = get_database_hint(cause)
    {
        return anyhow::anyhow!("{error:#}; {hint}");
    }
    append_database_hint(error)
}
