//! The output of `publish` and `import`: progress, each validation error, and the summary.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use annal_ingest::files::ConvertedChunk;
use annal_publisher::PreparedRecord;
use annal_server::escape_text;
use annal_shared::{EntryId, Positions};
use anyhow::{Result, ensure};
use indicatif::{HumanBytes, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::output::{self, format_count};

const MAX_PREVIEW_ENTRIES: usize = 5;
/// The interval between progress lines when standard error is not a terminal.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

/// The summary that is printed as JSON in a pipe. Its field names are public.
#[derive(Default, serde::Serialize)]
struct PublishSummary {
    published: usize,
    refused: usize,
    /// Erasure notices, which cannot be published, or records that a map's `where` or `forms` exclude.
    skipped: usize,
    /// The published entries that contain only a part of their event, because the event exceeds a limit or repeats a
    /// key. `None` for `publish`, which alters no entry.
    #[serde(skip_serializing_if = "Option::is_none")]
    reduced: Option<usize>,
    last_id: Option<EntryId>,
    at_least: Positions,
}

/// Accumulates the counts of a run, and prints its progress.
pub struct PublishReport {
    summary: PublishSummary,
    redacted_count: usize,
    /// The number of files that could not be read to the end; their remaining entry count is unknown.
    incomplete_file_count: usize,
    /// The last file with a record that matches none of the map's `forms`. That error is printed once for each file.
    unknown_form_path: Option<PathBuf>,
    is_check: bool,
    /// Whether the files contain Annal's own entries, which may lack IDs and so are not safe to repeat.
    is_native_format: bool,
    progress_bar: ProgressBar,
    last_progress_at: Instant,
}

impl PublishReport {
    /// Starts the progress display for the files at `paths`. `is_check` is the value of `--check`.
    pub fn new(paths: &[PathBuf], is_check: bool, is_native_format: bool) -> Self {
        let get_file_size = |path: &PathBuf| {
            path.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len())
        };
        let total_bytes = paths.iter().map(get_file_size).sum::<Option<u64>>();
        let template = match total_bytes {
            Some(_) => "{wide_bar} {bytes} of {total_bytes}, {msg}, {eta} left",
            None => "{bytes}, {msg}",
        };
        // A bar would be drawn over entries that are being typed.
        let is_interactive = paths.iter().any(|path| path == "-") && std::io::stdin().is_terminal();
        let draw_target =
            if is_interactive { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr_with_hz(4) };
        let progress_bar = ProgressBar::with_draw_target(total_bytes, draw_target)
            .with_style(ProgressStyle::with_template(template).expect("the template is fixed"))
            .with_message("0 entries")
            .with_finish(ProgressFinish::AndClear);
        Self {
            summary: PublishSummary {
                reduced: (!is_native_format).then_some(0),
                ..PublishSummary::default()
            },
            redacted_count: 0,
            incomplete_file_count: 0,
            unknown_form_path: None,
            is_check,
            is_native_format,
            progress_bar,
            last_progress_at: Instant::now(),
        }
    }

    /// Returns a handle to the bar, whose position is the number of bytes read.
    pub fn clone_progress_bar(&self) -> ProgressBar {
        self.progress_bar.clone()
    }

    /// Counts one chunk of the file at `path`, and prints its errors. `positions` are those of the chunk's batch.
    pub fn record_chunk_result(
        &mut self,
        path: &Path,
        chunk_result: Result<ConvertedChunk>,
        positions: &Positions,
    ) {
        let print_error =
            |message: String| eprintln!("{}", escape_text(&format!("{}: {message}", path.display())));
        let converted_chunk = match chunk_result {
            Ok(converted_chunk) => converted_chunk,
            Err(error) => {
                self.incomplete_file_count += 1;
                self.summary.refused += 1;
                return self.progress_bar.suspend(|| print_error(format!("{error:#}")));
            }
        };
        let preview_count =
            if self.is_check { MAX_PREVIEW_ENTRIES.saturating_sub(self.summary.published) } else { 0 };
        if preview_count > 0 || !converted_chunk.errors.is_empty() {
            self.progress_bar.suspend(|| {
                converted_chunk.records.iter().take(preview_count).for_each(print_preview);
                converted_chunk.errors.iter().for_each(|error| print_error(error.to_string()));
            });
        }
        if let Some(unknown_records) = &converted_chunk.unknown_records {
            self.summary.refused += unknown_records.record_count;
            if self.unknown_form_path.as_deref() != Some(path) {
                self.unknown_form_path = Some(path.to_owned());
                self.progress_bar.suspend(|| print_error(unknown_records.first_error.to_string()));
            }
        }
        for record_summary in converted_chunk.summaries.iter().filter(|summary| summary.is_reduced) {
            *self.summary.reduced.get_or_insert(0) += 1;
            let warning = format!(
                "line {}: the event exceeds a limit or repeats a key, so its entry is reduced",
                record_summary.line_number
            );
            self.progress_bar.suspend(|| print_error(warning));
        }
        let summary = &mut self.summary;
        summary.published += converted_chunk.records.len();
        summary.refused += converted_chunk.errors.len();
        summary.skipped += converted_chunk.skipped_count;
        summary.last_id = converted_chunk.records.last().map(PreparedRecord::id).or(summary.last_id);
        summary.at_least.extend(positions.iter());
        self.redacted_count += converted_chunk.redacted_count;

        self.progress_bar.set_message(self.format_entry_count());
        if self.progress_bar.is_hidden() && self.last_progress_at.elapsed() >= PROGRESS_INTERVAL {
            self.last_progress_at = Instant::now();
            let total_suffix = self
                .progress_bar
                .length()
                .map(|bytes| format!(" of {}", HumanBytes(bytes)))
                .unwrap_or_default();
            eprintln!(
                "{}{total_suffix} read, {} so far",
                HumanBytes(self.progress_bar.position()),
                self.format_entry_count()
            );
        }
    }

    fn format_entry_count(&self) -> String {
        format_count(self.summary.published, "entry", "entries")
    }

    /// Clears the bar, and returns the error context for a failure of Kafka or the gateway.
    pub fn describe_failure(&self) -> String {
        self.progress_bar.finish_and_clear();
        let retry_hint = if self.is_native_format { "" } else { " (importing again creates no duplicates)" };
        format!(
            "stopped after publishing {}, and perhaps some that follow{retry_hint}",
            self.format_entry_count()
        )
    }

    /// Prints the totals, and a warning for each of `missing_keys`. Fails if any entry or file was refused.
    pub fn print_summary(self, missing_keys: &[String]) -> Result<()> {
        self.progress_bar.finish_and_clear();
        for key in missing_keys.iter().map(|key| escape_text(key)) {
            eprintln!(
                "warning: no event has `{key}`, which the map reads; correct the map, or write `{key}?` if it may be missing"
            );
        }
        let entry_count_text = self.format_entry_count();
        let PublishSummary { refused, skipped, .. } = &self.summary;
        if *skipped > 0 && self.is_native_format {
            eprintln!("Skipped {} of erasures.", format_count(*skipped, "notice", "notices"));
        } else if *skipped > 0 {
            eprintln!("Skipped {} that the map excludes.", format_count(*skipped, "record", "records"));
        }
        if let Some(reduced_count @ 1..) = self.summary.reduced {
            let reduced_count_text = format_count(reduced_count, "entry was", "entries were");
            eprintln!(
                "{reduced_count_text} reduced. The field `reduced` of such an entry lists the reasons."
            );
        }
        if self.redacted_count > 0 {
            let redacted_count_text = format_count(self.redacted_count, "entry was", "entries were");
            eprintln!(
                "{redacted_count_text} redacted. The remaining fields are published, without the flag `redacted`."
            );
        }
        let incomplete_note = match self.incomplete_file_count {
            0 => String::new(),
            file_count => {
                format!(", and {} not read to the end", format_count(file_count, "file was", "files were"))
            }
        };
        let refused_entry_count = refused - self.incomplete_file_count;
        if self.is_check {
            ensure!(
                *refused == 0,
                "{entry_count_text} would be published, {refused_entry_count} not{incomplete_note}; nothing was published"
            );
            eprintln!("{entry_count_text} would be published, with no errors. Nothing was published.");
            return Ok(());
        }
        let write_result = match self.summary.last_id {
            _ if !output::is_terminal() => output::write_json(&self.summary),
            None => output::write_line("Published nothing."),
            Some(id) => output::write_line(format_args!(
                "Published {entry_count_text}, the last as {id}. To read them: at_least={}",
                self.summary.at_least
            )),
        };
        let retry_hint = if self.is_native_format {
            "publish again only the omitted entries, as an entry without an ID would be duplicated"
        } else {
            "correct the errors and import again, which creates no duplicates"
        };
        ensure!(
            *refused == 0,
            "{entry_count_text} published, {refused_entry_count} not{incomplete_note}; {retry_hint}"
        );
        write_result
    }
}

/// Prints `record` with an explicit `created_at`, which is the field that is most often mapped incorrectly.
fn print_preview(record: &PreparedRecord) {
    let members = record.value().strip_prefix('{').unwrap_or_default();
    let entry = format!("{{\"created_at\":\"{}\",{members}", record.id().time());
    // A closed pipe must not end the check, because its exit status would then omit later errors.
    let _ = output::write_line(if output::is_terminal() { escape_text(&entry) } else { entry });
}
