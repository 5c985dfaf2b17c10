//! Quotes and unquotes field values and the keys of paths.

use std::borrow::Cow;

use super::error::{QueryCursor, QueryError};

/// The accepted quotation marks. Keyboards and editors often replace `"` with a typographic one.
pub(super) const QUOTES: [char; 4] = ['"', '“', '”', '„'];
pub(super) const UNCLOSED_QUOTE_MESSAGE: &str = "this quote is not closed";

/// Formats `value` as a literal that can follow `field:`. It is quoted only if necessary.
pub fn quote_query_value(value: &str) -> Cow<'_, str> {
    let is_plain_char = |character: char| character.is_alphanumeric() || "._-:@+".contains(character);
    if !value.is_empty() && value.chars().all(is_plain_char) && !value.contains("..") {
        value.into()
    } else {
        add_quotes(value).into()
    }
}

/// Returns `value` in quotes, with `\` and `"` escaped.
pub(super) fn add_quotes(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
}

/// Reads and unescapes the quoted value at `cursor`. A value that starts with `"` ends only at another `"`, so it
/// may contain typographic quotes. A backslash is literal unless it precedes `"` or another backslash.
pub(super) fn read_quoted_value(cursor: &mut QueryCursor<'_>) -> Result<String, QueryError> {
    let start_cursor = *cursor;
    let closing_quotes = if cursor.consume_char() == Some('"') { &['"'][..] } else { &QUOTES };
    let mut value = String::new();
    loop {
        match cursor.consume_char() {
            None => return Err(start_cursor.create_error(UNCLOSED_QUOTE_MESSAGE)),
            Some('\\') if cursor.remaining_text.starts_with(['"', '\\']) => {
                value.extend(cursor.consume_char())
            }
            Some(character) if closing_quotes.contains(&character) => return Ok(value),
            Some(character) => value.push(character),
        }
    }
}
