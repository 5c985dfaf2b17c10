//! Handles CSV cells that start with a quote but are not valid quoted cells, which the CSV reader accepts silently.
//!
//! That reader would drop the quotes of `"Q3" was renamed`, and would merge all rows between two unbalanced quotes
//! into one cell.

use csv::ByteRecord;

/// Returns `row` with each malformed quoted cell replaced by its literal text from `raw_row`, the bytes that
/// `row` was parsed from. Returns `None` if such a cell contains a delimiter or a line break, because its end is then
/// unknown.
pub(super) fn restore_literal_quotes(row: &ByteRecord, raw_row: &[u8], delimiter: u8) -> Option<ByteRecord> {
    let is_cell_end = |byte: &u8| [delimiter, b'\n', b'\r'].contains(byte);
    let mut restored_row = ByteRecord::with_capacity(row.as_slice().len(), row.len());
    let mut remaining_bytes = raw_row;
    for parsed_cell in row {
        let valid_length = match remaining_bytes.first() {
            Some(b'"') => get_quoted_cell_length(remaining_bytes, is_cell_end),
            _ => Some(parsed_cell.len()),
        };
        let (cell, raw_length) = match valid_length {
            Some(length) => (parsed_cell, length),
            None if parsed_cell.iter().any(is_cell_end) => return None,
            None => {
                let raw_cell = remaining_bytes.split(is_cell_end).next()?;
                (raw_cell, raw_cell.len())
            }
        };
        restored_row.push_field(cell);
        remaining_bytes = remaining_bytes.get(raw_length + 1..).unwrap_or_default();
    }
    Some(restored_row)
}

/// Finds the first quoted cell of `raw_row` that is malformed. Returns the offset after its closing quote, or the
/// length of `raw_row` if the cell has no closing quote.
pub(super) fn find_unquoted_suffix(row: &ByteRecord, raw_row: &[u8], delimiter: u8) -> Option<usize> {
    let mut offset = 0;
    for parsed_cell in row {
        let remaining_bytes = raw_row.get(offset..)?;
        if remaining_bytes.first() != Some(&b'"') {
            offset += parsed_cell.len() + 1;
        } else if let Some(length) =
            get_quoted_cell_length(remaining_bytes, |byte| [delimiter, b'\n', b'\r'].contains(byte))
        {
            offset += length + 1;
        } else {
            return Some(offset + find_quoted_text_end(remaining_bytes).unwrap_or(remaining_bytes.len()));
        }
    }
    None
}

/// Returns the offset after the quote that closes the quote at the start of `remaining_bytes`.
fn find_quoted_text_end(remaining_bytes: &[u8]) -> Option<usize> {
    let mut end_offset = 0;
    // An escaped quote, `""`, is handled as a closing quote followed by an opening quote.
    while remaining_bytes.get(end_offset) == Some(&b'"') {
        end_offset += remaining_bytes[end_offset + 1..].iter().position(|byte| *byte == b'"')? + 2;
    }
    Some(end_offset)
}

/// Returns the byte length of the quoted cell at the start of `remaining_bytes`, including trailing spaces. Returns
/// `None` if the closing quote is missing, or if the cell has anything but spaces after it.
fn get_quoted_cell_length(remaining_bytes: &[u8], is_cell_end: impl Fn(&u8) -> bool) -> Option<usize> {
    let mut end_offset = find_quoted_text_end(remaining_bytes)?;
    end_offset += remaining_bytes[end_offset..].iter().take_while(|byte| **byte == b' ').count();
    remaining_bytes.get(end_offset).is_none_or(is_cell_end).then_some(end_offset)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_and_restore_row(raw_row: &str) -> Option<ByteRecord> {
        let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(raw_row.as_bytes());
        let row = reader.byte_records().next().unwrap().unwrap();
        restore_literal_quotes(&row, raw_row.as_bytes(), b',')
    }

    #[test]
    fn restore_literal_quotes_keeps_the_quotes_of_a_partly_quoted_cell() {
        let actual = parse_and_restore_row("\"a,\"\"b\",\"Q3\" was renamed,c\n");
        assert_eq!(actual, Some(ByteRecord::from(vec!["a,\"b", "\"Q3\" was renamed", "c"])));
    }

    #[test]
    fn restore_literal_quotes_rejects_unbalanced_quotes_that_span_rows() {
        assert_eq!(parse_and_restore_row("1,\"first\n2,\"second\n"), None);
    }
}
