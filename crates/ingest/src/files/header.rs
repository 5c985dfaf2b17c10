//! Detects a CSV file's header line, delimiter and column names, and converts its rows to events.

use anyhow::{Result, bail};
use csv::{ByteRecord, ReaderBuilder};

use crate::mapping::{Mapping, ReferencedKeys, SourceEvent};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The maximum number of non-blank lines above the header.
const MAX_TITLE_LINE_COUNT: usize = 50;
/// The hint that ends each error about invalid UTF-8.
pub(super) const ENCODING_HINT: &str = "name the file's encoding, such as windows-1252";

/// The header line of a CSV or similar file.
pub(super) struct CsvHeader {
    pub delimiter: u8,
    /// The byte offset of the header line in the file.
    pub offset: usize,
    /// The header's cells, untrimmed.
    raw_cells: Vec<String>,
    /// The key that each column has in an event.
    column_names: Vec<String>,
    /// Whether the header's cells are padded with spaces. Only then are data cells trimmed; otherwise their spaces
    /// are data.
    is_padded: bool,
}

/// A line that may be the header, split at the delimiter that matches the most columns.
struct HeaderCandidate {
    offset: usize,
    delimiter: u8,
    cells: Vec<String>,
    /// The number of cells that name a key that the map reads.
    match_count: usize,
}

impl CsvHeader {
    /// Finds the header in a file's `prefix`, by matching cells against the keys that the map reads. The lines above
    /// the header are treated as a title and skipped.
    pub fn from_prefix(prefix: &[u8], referenced_keys: &ReferencedKeys) -> Result<Self> {
        let candidates = list_header_candidates(prefix, referenced_keys);
        let max_match_count = candidates.iter().map(|candidate| candidate.match_count).max().unwrap_or(0);
        // Select the first line with over half the best match count. The best line may be the header of a later section.
        let Some(HeaderCandidate { offset, delimiter, cells, .. }) =
            candidates.into_iter().find(|candidate| candidate.match_count * 2 > max_match_count)
        else {
            bail!(
                "is neither JSON nor a table with a header; no line near its start names a column that the map reads ({})",
                referenced_keys.list_definite_keys().join(", ")
            );
        };
        let column_names: Vec<_> = cells
            .iter()
            .zip(1..)
            .map(|(cell, column_number)| normalize_column_name(cell.trim(), column_number, referenced_keys))
            .collect();
        for (index, name) in column_names.iter().enumerate() {
            if column_names[..index].contains(name) {
                bail!("has two columns named `{name}`; rename one");
            }
        }
        if column_names.iter().any(|name| name.contains(char::REPLACEMENT_CHARACTER)) {
            bail!("has a header that is not UTF-8; {ENCODING_HINT}");
        }
        let missing_columns = referenced_keys.required_paths.find_missing_columns(&column_names);
        if let Some(first_column) = missing_columns.first() {
            bail!(
                "has no column `{}`, which the map reads; correct the map, or write `.{first_column}?` if it may be missing",
                missing_columns.join("` or `")
            );
        }
        let padded_cell_count = cells.iter().filter(|cell| cell.trim() != *cell).count();
        let is_padded = padded_cell_count * 2 >= cells.len();
        Ok(Self { delimiter, offset, raw_cells: cells, column_names, is_padded })
    }

    pub fn count_columns(&self) -> usize {
        self.raw_cells.len()
    }

    /// Returns whether `row` repeats the header, as happens in concatenated files.
    pub fn is_repeated_by(&self, row: &ByteRecord) -> bool {
        fn trim_bom_and_spaces(cell: &[u8]) -> &[u8] {
            cell.strip_prefix("\u{feff}".as_bytes()).unwrap_or(cell).trim_ascii()
        }
        row.len() == self.raw_cells.len()
            && row.iter().zip(&self.raw_cells).all(|(cell, header_cell)| {
                trim_bom_and_spaces(cell).eq_ignore_ascii_case(header_cell.trim().as_bytes())
            })
    }

    /// Converts `row` to an event whose keys are the column names. The error is the rule that the row violates.
    pub fn build_event(&self, row: &ByteRecord, mapping: &Mapping) -> Result<SourceEvent, String> {
        // Trailing columns with a blank header are optional.
        let last_named_index = self.raw_cells.iter().rposition(|cell| !cell.trim().is_empty());
        let required_cell_count = last_named_index.map_or(0, |index| index + 1);
        let has_extra_cells =
            row.iter().skip(self.column_names.len()).any(|cell| !cell.trim_ascii().is_empty());
        if row.len() < required_cell_count || has_extra_cells {
            return Err(format!(
                "the row has {} cells and the header {required_cell_count}; put a cell that contains `{}` in double quotes",
                row.len(),
                self.delimiter.escape_ascii()
            ));
        }
        let mut members = Vec::with_capacity(row.len());
        for ((column, header_cell), cell) in self.column_names.iter().zip(&self.raw_cells).zip(row) {
            let cell =
                str::from_utf8(cell).map_err(|_| format!("`{column}` must be UTF-8; {ENCODING_HINT}"))?;
            let cell = if self.is_padded { cell.trim() } else { cell };
            let value = if mapping.is_null(cell) { None } else { Some(cell) };
            if value.is_some() || !header_cell.trim().is_empty() {
                members.push((column.as_str(), value));
            }
        }
        Ok(SourceEvent::from_row(members.into_iter()))
    }
}

/// Returns a candidate for each of the first non-blank lines of `prefix`.
fn list_header_candidates(prefix: &[u8], referenced_keys: &ReferencedKeys) -> Vec<HeaderCandidate> {
    let definite_keys = referenced_keys.list_definite_keys();
    let is_referenced = |cell: &&String| {
        let key = referenced_keys.find_key_for_column(cell.trim());
        key.is_some_and(|key| definite_keys.is_empty() || definite_keys.contains(&key))
    };
    let mut candidates = Vec::new();
    let mut offset = 0;
    for line in prefix.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
        if !line.trim_ascii().is_empty() && candidates.len() <= MAX_TITLE_LINE_COUNT {
            // `max_by_key` returns the last maximum, so the reversal lets the first of `DELIMITERS` win a tie.
            let alternatives = DELIMITERS.into_iter().rev().map(|delimiter| {
                let cells = split_line(line, delimiter);
                let match_count = cells.iter().filter(is_referenced).count();
                HeaderCandidate { offset, delimiter, cells, match_count }
            });
            candidates
                .extend(alternatives.max_by_key(|candidate| (candidate.match_count, candidate.cells.len())));
        }
        offset += line.len();
    }
    candidates
}

fn split_line(line: &[u8], delimiter: u8) -> Vec<String> {
    let mut reader = ReaderBuilder::new().has_headers(false).delimiter(delimiter).from_reader(line);
    let cells = reader.byte_records().next().and_then(Result::ok).unwrap_or_default();
    cells.iter().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect()
}

/// Returns the canonical name of a column, so that exports whose headers differ only in letter case or separators
/// produce the same entries. `column_number` starts at 1.
fn normalize_column_name(
    header_cell: &str,
    column_number: usize,
    referenced_keys: &ReferencedKeys,
) -> String {
    match referenced_keys.find_key_for_column(header_cell) {
        Some(key) => key.to_owned(),
        None if header_cell.is_empty() => format!("column_{column_number}"),
        None => header_cell.to_lowercase().replace([' ', '-'], "_"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn from_prefix_skips_the_title_and_detects_the_delimiter() {
        let mapping = Mapping::parse("[entry]\ntype = '.action'\nsummary = '.user_id'").unwrap();
        let header = CsvHeader::from_prefix(
            b"Export\nAction;User ID;Client-IP;\nlogin;7;::1;\n",
            mapping.referenced_keys(),
        )
        .unwrap();
        assert_eq!(header.offset, "Export\n".len());
        assert_eq!(header.delimiter, b';');
        assert_eq!(header.column_names, ["action", "user_id", "client_ip", "column_4"]);
    }
}
