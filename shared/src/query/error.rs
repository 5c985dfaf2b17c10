//! The error of parsing a query, and the input cursor that locates it.

/// A syntax error, or an exceeded limit. `Display` completes a sentence that starts with the parameter's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("is invalid at column {}: {message}", offset + 1)]
pub struct QueryError {
    /// The number of Unicode code points in the query before the error.
    pub offset: usize,
    pub message: String,
}

/// A position in a query's text.
#[derive(Clone, Copy)]
pub(super) struct QueryCursor<'q> {
    query_text: &'q str,
    /// The suffix of `query_text` that starts at the position.
    pub remaining_text: &'q str,
}

impl<'q> QueryCursor<'q> {
    pub fn new(query_text: &'q str) -> Self {
        Self { query_text, remaining_text: query_text }
    }

    /// Advances by `byte_count`, and returns the consumed text.
    pub fn consume_bytes(&mut self, byte_count: usize) -> &'q str {
        let (consumed_text, remaining_text) = self.remaining_text.split_at(byte_count);
        self.remaining_text = remaining_text;
        consumed_text
    }

    /// Advances past `prefix` if the remaining text starts with it, and returns whether it did.
    pub fn consume_prefix(&mut self, prefix: &str) -> bool {
        self.remaining_text.strip_prefix(prefix).map(|suffix| self.remaining_text = suffix).is_some()
    }

    pub fn consume_char(&mut self) -> Option<char> {
        let character = self.remaining_text.chars().next()?;
        self.consume_bytes(character.len_utf8());
        Some(character)
    }

    /// Creates an error at this position.
    pub fn create_error(self, message: impl Into<String>) -> QueryError {
        let consumed_text = &self.query_text[..self.query_text.len() - self.remaining_text.len()];
        QueryError { offset: consumed_text.chars().count(), message: message.into() }
    }
}
