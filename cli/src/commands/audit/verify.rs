//! `annal audit verify`: checks an export offline.

use std::fs::File;
use std::io::Read;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;

use annal_audit::verify::{Finding, Verdict, VerifyOptions, verify_export};
use annal_server::{escape_lines, escape_text};
use anyhow::{Context, Result};

use super::args::{RangeArgs, read_keys, read_previous};
use super::summary::{format_summary, format_verdict};
use super::{EXIT_CODE_ALTERED, EXIT_CODE_INCONCLUSIVE};
use crate::output;
use crate::settings::parse_account;

const EXAMPLES: &str = "\
Examples:
  annal audit verify acme.ndjson --key checkpoint.pub
  annal audit verify acme.ndjson --key east.pub west.pub --previous acme-last-year.ndjson";

/// Checks that an audit export is what the regions signed; needs no server
///
/// Exits with 0 if it is intact, 1 if it was altered, and 2 if that cannot be determined. It prints each alteration,
/// and then a summary; in a pipe, each is a line of JSON.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = "annal audit verify <FILE> --key <FILE>... [OPTIONS]")]
pub struct Verify {
    /// The export, optionally compressed with gzip; - is standard input
    #[arg(value_name = "FILE")]
    export_path: Option<PathBuf>,
    /// The public keys that you trust (checkpoint.pub). Each signer must have signed; keys with one name are one signer
    #[arg(long = "key", value_name = "FILE", num_args = 1.., required = true)]
    key_paths: Vec<PathBuf>,
    /// An earlier export or manifest, which this export must extend
    #[arg(long = "previous", value_name = "FILE")]
    previous_path: Option<PathBuf>,
    /// Require only this many of the signers
    #[arg(long = "min-signers", value_name = "COUNT")]
    min_signer_count: Option<NonZero<usize>>,
    /// Require an export of this account
    #[arg(long, value_parser = parse_account)]
    account: Option<String>,
    /// Require an export that includes the access log
    #[arg(long)]
    with_access_log: bool,
    #[command(flatten)]
    range_args: RangeArgs,
}

impl Verify {
    pub fn run(mut self) -> Result<ExitCode> {
        // In `--key KEY FILE`, clap assigns both values to `--key`.
        let export_path = match self.export_path.take() {
            None if self.key_paths.len() > 1 => self.key_paths.pop(),
            export_path => export_path,
        };
        let export_path =
            export_path.context("no export was named; run `annal audit verify FILE --key FILE`")?;
        let options = self.build_options()?;
        let verify_file = || {
            let input: Box<dyn Read> = match &export_path {
                export_path if export_path == "-" => Box::new(std::io::stdin().lock()),
                export_path => Box::new(File::open(export_path)?),
            };
            verify_export(input, options, print_finding)
        };
        let report = verify_file().with_context(|| format!("cannot verify {}", export_path.display()))?;
        // Write errors are ignored: the exit code must report the verdict even if standard output is closed.
        if output::is_terminal() {
            _ = output::write_line(escape_lines(&format_summary(&report)));
        } else {
            _ = output::write_json(&report);
            eprintln!("{}", escape_lines(&format_verdict(&report)));
        }
        Ok(match report.verdict {
            Verdict::Intact => ExitCode::SUCCESS,
            Verdict::Altered => EXIT_CODE_ALTERED.into(),
            Verdict::Inconclusive => EXIT_CODE_INCONCLUSIVE.into(),
        })
    }

    fn build_options(&self) -> Result<VerifyOptions> {
        let trusted_keys = read_keys(&self.key_paths)?;
        let mut options = VerifyOptions::new(trusted_keys.clone());
        if let Some(previous_path) = &self.previous_path {
            options = options.with_previous(read_previous(previous_path, &trusted_keys)?);
        }
        if let Some(min_signer_count) = self.min_signer_count {
            options = options.with_min_signers(min_signer_count.get());
        }
        if let Some(account) = &self.account {
            options = options.with_account(account);
        }
        if self.with_access_log {
            options = options.with_access_log();
        }
        let (since, until) = self.range_args.resolve_bounds()?;
        if since.or(until).is_some() {
            options = options.with_time_range(since, until);
        }
        Ok(options)
    }
}

fn print_finding(finding: &Finding) {
    _ = if output::is_terminal() {
        output::write_line(escape_text(&finding.to_string()))
    } else {
        output::write_json(finding)
    };
}
