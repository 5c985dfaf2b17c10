//! `annal audit export`: writes an account's entries with their proofs.

use std::io::Write;
use std::path::PathBuf;

use annal_client::Query;
use annal_server::{escape_text, install_shutdown_handler};
use anyhow::{Context, Result, anyhow, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::args::{RangeArgs, SourceArgs};
use crate::output::{self, AtomicFile};
use crate::source::warn_if_stale;

const EXAMPLES: &str = "\
Examples:
  annal audit export --account acme --output acme.ndjson
  annal audit export --account acme --since 2026-01-01 --until 2026-04-01 | gzip > acme-q1.ndjson.gz";

/// Writes an account's entries with the proofs that `annal audit verify` checks
///
/// Every region in ANNAL_URL signs. An interrupted export fails, and writes no file.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Export {
    /// Write this file, once the export is complete; - is standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    range_args: RangeArgs,
    #[command(flatten)]
    source_args: SourceArgs,
}

impl Export {
    pub async fn run(self) -> Result<()> {
        let output_path = self.output.as_deref().filter(|output_path| *output_path != "-");
        ensure!(
            output_path.is_some() || !output::is_terminal(),
            "an audit export is not written to a terminal; pass --output FILE, or redirect the output"
        );
        let (since, until) = self.range_args.resolve_bounds()?;
        let query = Query::new(&self.source_args.account);
        let query = until.into_iter().fold(since.into_iter().fold(query, Query::since), Query::until);
        let mut export = self.source_args.create_client()?.audit_export(&query).await?;
        warn_if_stale(export.lag);

        let shutdown = install_shutdown_handler()?;
        let mut output_file = output_path.map(AtomicFile::create).transpose()?;
        let spinner_style = ProgressStyle::with_template("{spinner} {bytes}")?;
        let spinner =
            ProgressBar::no_length().with_style(spinner_style).with_finish(ProgressFinish::AndClear);
        let copy_future = async {
            while let Some(line_bytes) = export.chunk().await? {
                match &mut output_file {
                    Some(file) => file.write_all(&line_bytes).context("cannot write the file")?,
                    None => output::write_bytes(&line_bytes)?,
                }
                spinner.inc(line_bytes.len() as u64);
            }
            Ok(())
        };
        let copy_result = shutdown.run_until_cancelled(copy_future).await;
        copy_result.unwrap_or_else(|| Err(anyhow!("the export was interrupted by a signal")))?;
        spinner.finish_and_clear();

        if let (Some(file), Some(output_path), Some(manifest)) =
            (output_file, output_path, export.signed_manifest())
        {
            file.commit()?;
            let signers = escape_text(&manifest.list_signers().join(", "));
            eprintln!("Exported to {}, signed by {signers}.", output_path.display());
        }
        Ok(())
    }
}
