//! `annal export`: streams a querier's export to a file or to standard output.

use std::fs::File;
use std::io::{IsTerminal, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use annal_client::{Client, ExportFormat, Query};
use annal_server::{escape_lines, install_shutdown_handler};
use anyhow::{Context, Result, anyhow, ensure};
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

use super::list_args::ListArgs;
use crate::output::{self, AtomicFile, format_count};
use crate::source::{self, print_hints, warn_if_stale};

const EXAMPLES: &str = "\
Examples:
  annal export --account acme --since 2026-01-01 --output acme.csv
  annal export --account acme --output acme.parquet
  annal export --account acme --order asc | gzip > acme.ndjson.gz";

/// The bucket width of the statistics request that counts entries: large enough that no account exceeds the bucket
/// limit.
const COUNT_INTERVAL: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// Writes every entry that matches the filters, as NDJSON, CSV or Parquet
///
/// An interrupted export fails, writes no file, and ends standard output so that it cannot be parsed.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Export {
    /// ndjson, csv or parquet [default: from the extension of --output, a table on a terminal, else ndjson]
    #[arg(long)]
    format: Option<ExportFormat>,
    /// Write this file, once the export is complete; - is standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Start CSV with a byte order mark, which Excel needs to detect UTF-8 [default for a file that ends in .csv]
    #[arg(long)]
    bom: bool,
    /// Write no byte order mark, even to a file that ends in .csv
    #[arg(long, conflicts_with = "bom")]
    no_bom: bool,
    #[command(flatten)]
    list_args: ListArgs,
}

/// The destination of an export. Only a terminal's output is escaped.
enum ExportWriter {
    File(AtomicFile),
    Pipe,
    /// Buffers the last, unterminated line, because escaping works on complete lines.
    Terminal(Vec<u8>),
}

impl ExportWriter {
    fn write_chunk(&mut self, bytes: &[u8]) -> Result<()> {
        match self {
            Self::File(file) => file.write_all(bytes).context("cannot write the file"),
            Self::Pipe => output::write_bytes(bytes),
            Self::Terminal(pending_bytes) => {
                pending_bytes.extend_from_slice(bytes);
                let Some(last_newline_index) = pending_bytes.iter().rposition(|byte| *byte == b'\n') else {
                    return Ok(());
                };
                let lines: Vec<u8> = pending_bytes.drain(..=last_newline_index).collect();
                output::write_line(escape_lines(&String::from_utf8_lossy(&lines)))
            }
        }
    }
}

impl Export {
    pub async fn run(self) -> Result<()> {
        let list_args = &self.list_args;
        let client = source::require_querier(&list_args.http, &list_args.database)?
            .at_least(list_args.at_least.iter().cloned());
        let query = list_args
            .filters
            .build_selection(list_args.account_args.get_account())?
            .query
            .order(list_args.order);
        let path = self.output.as_deref().filter(|path| *path != "-");
        if path.is_none() && output::is_terminal() && self.format.is_none() && !self.bom {
            return list_args.print_entries(None, "pass --output").await;
        }
        let extension_format = path.and_then(infer_format);
        let format = self.format.or(extension_format).unwrap_or(ExportFormat::Ndjson);
        let is_parquet = format == ExportFormat::Parquet;
        ensure!(!self.bom || format == ExportFormat::Csv, "--bom applies only to CSV; pass --format csv");
        ensure!(
            !is_parquet || !path.map_or_else(output::is_terminal, is_terminal_device),
            "Parquet is binary, and is not written to a terminal; pass --output FILE.parquet, or redirect the output"
        );

        let mut export = client.export(&query, format).await?;
        if self.bom || (extension_format == Some(ExportFormat::Csv) && !self.no_bom) {
            export = export.with_bom();
        }
        warn_if_stale(export.lag);
        let shutdown = install_shutdown_handler()?;
        let mut writer = match path {
            Some(path) => ExportWriter::File(AtomicFile::create(path)?),
            None if output::is_terminal() => ExportWriter::Terminal(Vec::new()),
            None => ExportWriter::Pipe,
        };
        let progress_bar = match writer {
            ExportWriter::Terminal(_) => ProgressBar::hidden(),
            // The entry count of a Parquet export is known only from its footer.
            _ if is_parquet => create_spinner("{spinner} {bytes}")?,
            ExportWriter::File(_) | ExportWriter::Pipe => create_progress_bar(client.clone(), query.clone())?,
        };
        let mut written_bytes = 0;
        let copy_future = async {
            while let Some(bytes) = export.chunk().await? {
                writer.write_chunk(&bytes)?;
                written_bytes += bytes.len() as u64;
                progress_bar.set_position(if is_parquet { written_bytes } else { export.entries() });
            }
            Ok(())
        };
        let copy_result = shutdown.run_until_cancelled(copy_future).await;
        progress_bar.finish_and_clear();

        let entry_count_text = format_count(export.entries() as usize, "entry", "entries");
        if let Err(error) = copy_result.unwrap_or_else(|| Err(anyhow!("it was interrupted by a signal"))) {
            // A connection can fail between two rows, and the truncated output would then appear complete.
            _ = writer.write_chunk(export.broken_ending().as_bytes());
            let progress_text =
                if is_parquet { HumanBytes(written_bytes).to_string() } else { entry_count_text };
            return Err(
                error.context(format!("the export stopped after {progress_text}, and must be run again"))
            );
        }
        if let (ExportWriter::File(file), Some(path)) = (writer, path) {
            file.commit()?;
            eprintln!("Exported {entry_count_text} to {}.", path.display());
        }
        if export.entries() == 0 {
            // Only a list has hints. The export is complete, so an error or a signal only omits them.
            let page_query = query.page_size(1);
            if let Some(Ok(page)) = shutdown.run_until_cancelled(client.page(&page_query, None)).await {
                print_hints(&page.value.hints);
            }
        }
        Ok(())
    }
}

/// Returns the format that the extension of `path` names, in any letter case.
fn infer_format(path: &Path) -> Option<ExportFormat> {
    path.extension()?.to_str()?.to_ascii_lowercase().parse().ok()
}

/// Returns whether `path` is a terminal, as `/dev/stdout` may be.
fn is_terminal_device(path: &Path) -> bool {
    // Only a character device is opened, because opening and closing a named pipe would end its reader's input.
    let is_character_device = path.metadata().is_ok_and(|metadata| metadata.file_type().is_char_device());
    is_character_device && File::options().write(true).open(path).is_ok_and(|device| device.is_terminal())
}

fn create_spinner(template: &str) -> Result<ProgressBar> {
    let spinner_style = ProgressStyle::with_template(template)?;
    Ok(ProgressBar::no_length().with_style(spinner_style).with_finish(ProgressFinish::AndClear))
}

/// Creates a progress bar that gets its total from a background request. The export does not wait for that
/// request, and ignores its failure.
fn create_progress_bar(client: Client, query: Query) -> Result<ProgressBar> {
    let bar_style =
        ProgressStyle::with_template("{wide_bar} {human_pos} of {human_len} entries, {eta} left")?;
    let progress_bar = create_spinner("{spinner} {human_pos} entries")?;
    if !progress_bar.is_hidden() {
        let progress_bar = progress_bar.clone();
        tokio::spawn(async move {
            if let Ok(stats) = client.stats(&query, COUNT_INTERVAL, None).await {
                progress_bar.set_length(stats.total);
                progress_bar.set_style(bar_style);
            }
        });
    }
    Ok(progress_bar)
}
