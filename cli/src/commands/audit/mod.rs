//! `annal audit`: the commands that fetch and verify proofs.

mod args;
mod export;
mod manifest;
mod proof;
mod start;
mod summary;
mod verify;

use std::process::ExitCode;

use annal_client::AuditError;
use annal_server::escape_text;
use anyhow::Result;

use super::difference_printer::EXIT_CODE_INCONCLUSIVE;

const EXIT_CODE_ALTERED: u8 = 1;

#[derive(clap::Subcommand)]
pub enum AuditCommand {
    Export(export::Export),
    Verify(verify::Verify),
    Manifest(manifest::Manifest),
    Proof(proof::Proof),
    Start(start::Start),
}

impl AuditCommand {
    /// The exit code after an error. The commands that verify reserve 1 for an alteration.
    pub fn get_failure_code(&self) -> ExitCode {
        match self {
            Self::Verify(_) | Self::Manifest(_) | Self::Proof(_) => EXIT_CODE_INCONCLUSIVE.into(),
            _ => ExitCode::FAILURE,
        }
    }

    pub async fn run(self) -> Result<ExitCode> {
        let result = match self {
            Self::Export(command) => command.run().await,
            Self::Verify(command) => return tokio::task::spawn_blocking(|| command.run()).await?,
            Self::Manifest(command) => command.run().await,
            Self::Proof(command) => command.run().await,
            Self::Start(command) => command.run().await,
        };
        match result.map_err(anyhow::Error::downcast) {
            Ok(()) => Ok(ExitCode::SUCCESS),
            Err(Ok(AuditError::Proof(error))) if error.is_alteration() => Ok(report_alteration(&error)),
            Err(Ok(error @ AuditError::RegionsDiffer { .. })) => Ok(report_alteration(&error)),
            // The client's error has a hint.
            Err(Ok(AuditError::Request(error))) => Err(error.into()),
            Err(Ok(error @ AuditError::MissingSignature { .. })) => {
                Err(anyhow::Error::new(error).context("every region in ANNAL_URL must sign"))
            }
            Err(Ok(error)) => Err(error.into()),
            Err(Err(error)) => Err(error),
        }
    }
}

fn report_alteration(error: &dyn std::error::Error) -> ExitCode {
    eprintln!("ALTERED: {}", escape_text(&error.to_string()));
    EXIT_CODE_ALTERED.into()
}
