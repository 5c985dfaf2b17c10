//! Standard output: tables on a terminal and NDJSON in a pipe, with control characters escaped.

mod atomic_file;
mod progress_meter;

use std::io::{ErrorKind, IsTerminal, Write};

use annal_server::escape_text;
use anyhow::{Result, bail};
pub use atomic_file::AtomicFile;
use comfy_table::{ColumnConstraint, ContentArrangement, Table, presets};
pub use progress_meter::ProgressMeter;

/// The process that reads standard output has closed it, as `head` does. The command then exits with 0.
#[derive(Debug)]
pub struct BrokenPipe;

impl std::fmt::Display for BrokenPipe {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("standard output was closed")
    }
}

impl std::error::Error for BrokenPipe {}

pub fn is_terminal() -> bool {
    std::io::stdout().is_terminal()
}

/// Writes `bytes` to standard output and flushes it. Returns [`BrokenPipe`] if the reader has closed the pipe.
pub fn write_bytes(bytes: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(BrokenPipe.into()),
        result => Ok(result?),
    }
}

pub fn write_line(line: impl std::fmt::Display) -> Result<()> {
    write_bytes(format!("{line}\n").as_bytes())
}

pub fn write_json(value: &impl serde::Serialize) -> Result<()> {
    write_line(serde_json::to_string(value)?)
}

/// Escapes `cell_text`, and truncates it to `MAX_CELL_CHARS` characters.
pub fn format_cell(cell_text: &str) -> String {
    const MAX_CELL_CHARS: usize = 300;
    match cell_text.char_indices().nth(MAX_CELL_CHARS) {
        Some((end_index, _)) => escape_text(&cell_text[..end_index]) + "…",
        None => escape_text(cell_text),
    }
}

/// Formats `rows` as a borderless table below `header`. Each cell is escaped and truncated by [`format_cell`].
pub fn format_table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    const MIN_WIDTH_CHARS: u16 = 120;
    const WRAPPED_COLUMNS: [&str; 4] = ["SUBJECT", "ACTOR", "SUMMARY", "DETAIL"];
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell_text| format_cell(&cell_text))));
    // A pseudo-terminal may report a width of zero.
    if let Some(width) = table.width() {
        table.set_width(width.max(MIN_WIDTH_CHARS));
    }
    for (column, name) in table.column_iter_mut().zip(header) {
        column.set_padding((0, 2));
        // A wrapped ID or position could not be copied.
        if !WRAPPED_COLUMNS.contains(&name) {
            column.set_constraint(ColumnConstraint::ContentWidth);
        }
    }
    table.trim_fmt()
}

/// Formats `count` with its noun: `1 entry`, `2 entries`.
pub fn format_count(count: usize, singular: &str, plural: &str) -> String {
    format!("{count} {}", if count == 1 { singular } else { plural })
}

/// Returns `argument` as one POSIX shell word, in single quotes if it contains a special character.
pub fn quote_for_shell(argument: &str) -> String {
    if argument.chars().all(|character| character.is_ascii_alphanumeric() || "/._-".contains(character)) {
        argument.to_owned()
    } else {
        format!("'{}'", argument.replace('\'', r"'\''"))
    }
}

/// Formats a gap's offsets as `7 to 9`, or as `7 on` if `end_offset` is `None`. `end_offset` is exclusive.
pub fn format_offset_range(start_offset: i64, end_offset: Option<i64>) -> String {
    end_offset.map_or_else(
        || format!("{start_offset} on"),
        |end_offset| format!("{start_offset} to {}", end_offset - 1),
    )
}

/// The `--yes` flag of commands whose effect is irreversible.
#[derive(clap::Args)]
pub struct ConfirmationArgs {
    /// Skip the confirmation prompt
    #[arg(long, short)]
    pub yes: bool,
}

impl ConfirmationArgs {
    /// Prints `preview`, and fails unless `--yes` is set or the user confirms.
    pub fn require_confirmation(&self, preview: &str) -> Result<()> {
        self.confirm_with_prompt(preview, "This cannot be undone. Continue?")
    }

    /// Like [`Self::require_confirmation`], with the question `prompt`.
    pub fn confirm_with_prompt(&self, preview: &str, prompt: &str) -> Result<()> {
        eprintln!("{preview}");
        if self.yes {
            return Ok(());
        }
        eprint!("{prompt} [y/N] ");
        let mut response = String::new();
        std::io::stdin().read_line(&mut response)?;
        if !matches!(response.trim().to_ascii_lowercase().as_str(), "y" | "yes") {
            bail!("nothing was done; answer y, or pass --yes");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_offset_range_prints_an_inclusive_end() {
        assert_eq!(format_offset_range(7, Some(10)), "7 to 9");
        assert_eq!(format_offset_range(7, None), "7 on");
    }

    #[test]
    fn format_cell_truncates_after_300_characters() {
        assert_eq!(format_cell(&"é".repeat(300)), "é".repeat(300));
        assert_eq!(format_cell(&"é".repeat(301)), "é".repeat(300) + "…");
    }

    #[test]
    fn format_table_escapes_control_characters_and_direction_marks() {
        let escaped_table = format_table(["WHAT"], [["\u{1b}[2J\u{202e}gpj.exe\r\n🙂".to_owned()]]);
        assert_eq!(escaped_table, "WHAT\n\\u{1b}[2J\\u{202e}gpj.exe\\r\\n🙂");
    }
}
