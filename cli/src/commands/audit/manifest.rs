//! `annal audit manifest`: fetches an account's signed manifest.

use std::io::Write;
use std::path::PathBuf;

use annal_audit::verify::verify_manifest;
use annal_client::AuditError;
use annal_server::escape_lines;
use anyhow::{Context, Result, ensure};

use super::args::{SourceArgs, read_keys, read_previous};
use super::summary::format_growth;
use crate::output::{self, AtomicFile};

const EXAMPLES: &str = "\
Examples:
  annal audit manifest --account acme --output acme.manifest
  annal audit manifest --account acme --key checkpoint.pub --previous acme.manifest --output acme.manifest";

/// Fetches an account's manifest, which a later audit can pass as --previous
///
/// Every region in ANNAL_URL signs. Exits with 1 if it does not extend --previous, and with 2 after any other error.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Manifest {
    /// Write this file, if every check passes; - is standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Check that one of these public keys (checkpoint.pub) has signed
    #[arg(long = "key", value_name = "FILE", num_args = 1..)]
    key_paths: Vec<PathBuf>,
    /// Check that the manifest extends this earlier export or manifest
    #[arg(long = "previous", value_name = "FILE", requires = "key_paths")]
    previous_path: Option<PathBuf>,
    #[command(flatten)]
    source_args: SourceArgs,
}

impl Manifest {
    pub async fn run(self) -> Result<()> {
        let account = &self.source_args.account;
        let client = self.source_args.create_client()?;
        let trusted_keys = read_keys(&self.key_paths)?;
        let response = match &self.previous_path {
            Some(previous_path) => {
                let previous = read_previous(previous_path, &trusted_keys)?;
                let previous_account = previous.manifest().account();
                ensure!(
                    previous_account == account,
                    "--previous is of the account {previous_account:?}, not {account:?}"
                );
                let (response, growth) = client.verify_growth(previous.manifest(), &trusted_keys).await?;
                eprintln!("The previous manifest is {}.", format_growth(growth));
                response
            }
            None => client.manifest(account).await?,
        };
        if !trusted_keys.is_empty() {
            verify_manifest(&response.manifest, account, &trusted_keys).map_err(AuditError::from)?;
        }
        match self.output.as_deref().filter(|output_path| *output_path != "-") {
            Some(output_path) => {
                let mut file = AtomicFile::create(output_path)?;
                writeln!(file, "{}", serde_json::to_string(&response)?).context("cannot write the file")?;
                file.commit()
            }
            None if output::is_terminal() => {
                output::write_line(escape_lines(response.manifest.to_string().trim_end()))
            }
            None => output::write_json(&response),
        }
    }
}
