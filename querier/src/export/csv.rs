//! Encodes entries as CSV that is safe to open in a spreadsheet.

use std::borrow::Cow;

use annal_shared::{PositionedEntry, Reference};
use annal_store::read::SerializedEntry;
use csv::{QuoteStyle, Terminator, Writer, WriterBuilder};

use annal_columnar::columns::{COLUMNS, Cell, ColumnSource, borrow_cell, format_cell};

const INFALLIBLE_WRITE_MESSAGE: &str = "writing to a Vec cannot fail";
/// The characters that start a formula, including the full-width forms that spreadsheets evaluate in some
/// locales.
const FORMULA_PREFIXES: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

fn get_cell(source: ColumnSource, row: &PositionedEntry) -> Cell<'_> {
    match source {
        ColumnSource::Text(get_text) => get_text(row),
        ColumnSource::Timestamp(get_time) => format_cell(get_time(row)),
        ColumnSource::Boolean(get_boolean) => borrow_cell(if get_boolean(row) { "true" } else { "false" }),
        ColumnSource::References => Some(Reference::list_to_json(row.entry.related.as_ref()?).into()),
    }
}

fn create_writer(csv_bytes: &mut Vec<u8>) -> Writer<&mut Vec<u8>> {
    WriterBuilder::new().quote_style(QuoteStyle::Always).terminator(Terminator::CRLF).from_writer(csv_bytes)
}

/// Returns the header row. `has_bom` adds a byte order mark, without which Excel decodes the file in the system's
/// legacy code page.
pub(super) fn encode_header(has_bom: bool) -> Vec<u8> {
    let mut csv_bytes = if has_bom { "\u{feff}".into() } else { Vec::new() };
    create_writer(&mut csv_bytes)
        .write_record(COLUMNS.map(|(name, _)| name))
        .expect(INFALLIBLE_WRITE_MESSAGE);
    csv_bytes
}

/// Appends one row for each of `entries` to `csv_bytes`.
pub(super) fn write_rows(entries: &[SerializedEntry], csv_bytes: &mut Vec<u8>) {
    let mut writer = create_writer(csv_bytes);
    for serialized_entry in entries {
        let cells = COLUMNS.map(|(_, source)| {
            escape_formulas(get_cell(source, &serialized_entry.positioned_entry).unwrap_or_default())
        });
        writer.write_record(cells.iter().map(|cell| cell.as_bytes())).expect(INFALLIBLE_WRITE_MESSAGE);
    }
}

/// Prevents CSV injection by prefixing every formula with `'`.
///
/// In a locale whose list separator is `;`, a spreadsheet ignores this file's quotes. A new cell then also starts
/// after each `;` and each line break, so each of those parts is escaped too.
fn escape_formulas(cell: Cow<'_, str>) -> Cow<'_, str> {
    let split_parts = || cell.split_inclusive([';', '\n', '\r', '\t']);
    // A spreadsheet may strip the whitespace before a formula, and then evaluate it.
    let is_blank =
        |character: char| character.is_whitespace() || character.is_control() || character == '\u{feff}';
    let is_formula = |cell_part: &str| cell_part.trim_start_matches(is_blank).starts_with(FORMULA_PREFIXES);
    let must_escape_start = is_formula(&cell) || cell.starts_with(['\t', '\r']);
    // `fold` with `|` has no branches, unlike `any`, so the compiler can vectorize it.
    let may_have_separator =
        cell.bytes().fold(false, |has_separator, byte| has_separator | (byte == b';') | (byte < b' '));
    let must_escape = must_escape_start || (may_have_separator && split_parts().any(is_formula));
    if !must_escape {
        return cell;
    }
    let mut escaped_cell = String::new();
    for (index, cell_part) in split_parts().enumerate() {
        if (index == 0 && must_escape_start) || is_formula(cell_part) {
            escaped_cell.push('\'');
        }
        escaped_cell.push_str(cell_part);
    }
    escaped_cell.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_formulas_prefixes_formulas_at_the_start_and_after_separators() {
        for (cell, expected) in
            [("=1+1", "'=1+1"), (" @a", "' @a"), ("\ta", "'\ta"), ("a;=1", "a;'=1"), ("a\n-1", "a\n'-1")]
        {
            assert_eq!(escape_formulas(cell.into()), expected);
        }
    }

    #[test]
    fn escape_formulas_leaves_other_text_unchanged() {
        for cell in ["", "a=1", "a;b", "user@example.com"] {
            assert_eq!(escape_formulas(cell.into()), cell);
        }
    }
}
