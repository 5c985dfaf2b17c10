//! Finds the values at a path in a JSON text, without building a tree.

use jiter::{Jiter, JiterResult, Peek};

use crate::text::{MAX_EMBEDDED_JSON_DEPTH, is_json_container};

/// The JSON type of a field's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ValueKind {
    String,
    Number,
    Boolean,
    Null,
    /// An object or an array. Its text is empty.
    Container,
}

/// Calls `visit_value` with each value at `path_keys` in `json_text`. The path continues through every item of an
/// array, and into a string that contains a JSON object or array.
pub(super) fn visit_path_values(
    json_text: &str,
    path_keys: &[String],
    visit_value: &mut impl FnMut(&str, ValueKind),
) {
    let embedding_depth = 0;
    PathReader::read_document(json_text, embedding_depth, path_keys, visit_value);
}

/// A pull parser over one JSON text, which skips the members that are not on the path.
struct PathReader<'j, V> {
    json_text: &'j str,
    parser: Jiter<'j>,
    /// The number of JSON strings that enclose `json_text`.
    embedding_depth: usize,
    visit_value: &'j mut V,
}

impl<V: FnMut(&str, ValueKind)> PathReader<'_, V> {
    /// Visits the values at `path_keys` in `json_text`, which is enclosed in `embedding_depth` JSON strings.
    fn read_document(json_text: &str, embedding_depth: usize, path_keys: &[String], visit_value: &mut V) {
        let parser = Jiter::new(json_text.as_bytes());
        let mut reader = PathReader { json_text, parser, embedding_depth, visit_value };
        // The error is ignored because every caller has validated `json_text`.
        let _ = reader.parser.peek().and_then(|value_type| reader.read_value(value_type, path_keys));
    }

    /// Consumes the next value, which has the type `value_type`, and visits the values at `path_keys` within it.
    fn read_value(&mut self, value_type: Peek, path_keys: &[String]) -> JiterResult<()> {
        let is_path_end = path_keys.is_empty();
        if is_path_end && matches!(value_type, Peek::Array | Peek::Object) {
            (self.visit_value)("", ValueKind::Container);
        }
        match value_type {
            Peek::Array => {
                let mut next_item = self.parser.known_array()?;
                while let Some(item_type) = next_item {
                    self.read_value(item_type, path_keys)?;
                    next_item = self.parser.array_step()?;
                }
            }
            Peek::Object if is_path_end => self.parser.known_skip(value_type)?,
            Peek::Object => {
                let match_key = |key: &str| strip_path_prefix(path_keys, key);
                let mut next_member = self.parser.known_object()?.map(match_key);
                while let Some(remaining_keys) = next_member {
                    let member_type = self.parser.peek()?;
                    match remaining_keys {
                        Some(remaining_keys) => self.read_value(member_type, remaining_keys)?,
                        None => self.parser.known_skip(member_type)?,
                    }
                    next_member = self.parser.next_key()?.map(match_key);
                }
            }
            Peek::String => {
                let string_value = self.parser.known_str()?;
                if is_path_end {
                    (self.visit_value)(string_value, ValueKind::String);
                } else if self.embedding_depth < MAX_EMBEDDED_JSON_DEPTH && is_json_container(string_value) {
                    Self::read_document(string_value, self.embedding_depth + 1, path_keys, self.visit_value);
                }
            }
            _ => {
                let start_index = self.parser.current_index();
                self.parser.known_skip(value_type)?;
                let value_kind = match value_type {
                    Peek::Null => ValueKind::Null,
                    Peek::True | Peek::False => ValueKind::Boolean,
                    _ => ValueKind::Number,
                };
                if is_path_end {
                    (self.visit_value)(&self.json_text[start_index..self.parser.current_index()], value_kind);
                }
            }
        }
        Ok(())
    }
}

/// Returns the keys of `path_keys` that follow those that `member_key` matches. A member key that contains dots,
/// such as `http.status`, matches several consecutive keys of the path.
fn strip_path_prefix<'p>(path_keys: &'p [String], member_key: &str) -> Option<&'p [String]> {
    let (first_key, remaining_keys) = path_keys.split_first()?;
    match member_key.strip_prefix(first_key.as_str())? {
        "" => Some(remaining_keys),
        key_suffix => strip_path_prefix(remaining_keys, key_suffix.strip_prefix('.')?),
    }
}
