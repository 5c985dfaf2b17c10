//! A single-pass JSON reader that also validates what other parsers may skip: escapes, depth and duplicate keys.

use std::borrow::Cow;

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use super::{Json, to_json_string};
use crate::limits::MAX_JSON_DEPTH;
use crate::{Reason, ValidationError};

/// The initial capacity of `open_keys`, which is sufficient for a typical entry.
const INITIAL_KEY_CAPACITY: usize = 32;
/// Up to this many keys, comparing every pair is faster than sorting, because most pairs differ in length.
const MAX_PAIRWISE_KEY_COUNT: usize = 16;
/// The maximum initial capacity of the buffer for one value.
const INITIAL_VALUE_CAPACITY_BYTES: usize = 256;

/// A pull parser over one JSON text. Its errors contain the path of the invalid value.
pub(crate) struct JsonReader<'j> {
    /// The entire JSON text that `parser` reads.
    source: &'j str,
    parser: Jiter<'j>,
    /// The number of unclosed objects and arrays.
    depth: usize,
    /// The keys read so far in each unclosed object, outermost first. They are used to detect duplicates.
    open_keys: Vec<Cow<'j, str>>,
    /// Whether a key that a value redaction may have masked can be repeated. Masking can make it equal to another key.
    pub allows_repeated_masked_keys: bool,
}

impl<'j> JsonReader<'j> {
    pub fn new(source: &'j str) -> Self {
        Self {
            source,
            parser: Jiter::new(source.as_bytes()),
            depth: 0,
            open_keys: Vec::with_capacity(INITIAL_KEY_CAPACITY),
            allows_repeated_masked_keys: false,
        }
    }

    /// Returns the type of the next value without consuming it.
    pub fn peek_type(&mut self) -> Result<Peek, ValidationError> {
        Ok(self.parser.peek()?)
    }

    /// Fails if anything other than whitespace remains.
    pub fn finish(&mut self) -> Result<(), ValidationError> {
        Ok(self.parser.finish()?)
    }

    /// Reads the next value, which `peek_type` must have identified as a string.
    pub fn read_string(&mut self) -> Result<&str, ValidationError> {
        Ok(self.parser.known_str()?)
    }

    /// Reads the next value, which `peek_type` must have identified as an object. Calls `read_member` with each key,
    /// and `read_member` must consume that key's value.
    pub fn read_object(
        &mut self,
        mut read_member: impl FnMut(&mut Self, &str) -> Result<(), ValidationError>,
    ) -> Result<(), ValidationError> {
        self.increase_depth()?;
        let source = self.source;
        let first_key_index = self.open_keys.len();
        let mut next_key = self.parser.known_object()?.map(|key| borrow_from_source(source, key));
        while let Some(key) = next_key {
            read_member(self, &key).map_err(|error| error.with_parent_path(&key))?;
            self.open_keys.push(key);
            next_key = self.parser.next_key()?.map(|key| borrow_from_source(source, key));
        }
        self.require_distinct_keys(first_key_index)?;
        self.open_keys.truncate(first_key_index);
        self.depth -= 1;
        Ok(())
    }

    /// Fails if `open_keys` has a key twice from `first_key_index` onwards.
    fn require_distinct_keys(&mut self, first_key_index: usize) -> Result<(), ValidationError> {
        let open_keys = &mut self.open_keys[first_key_index..];
        if open_keys.len() <= MAX_PAIRWISE_KEY_COUNT
            && (1..open_keys.len()).all(|key_index| !open_keys[..key_index].contains(&open_keys[key_index]))
        {
            return Ok(());
        }
        open_keys.sort_unstable_by(|left, right| left.len().cmp(&right.len()).then_with(|| left.cmp(right)));
        let is_allowed =
            |key: &str| self.allows_repeated_masked_keys && crate::values::may_be_masked_key(key);
        if let Some(key_pair) =
            open_keys.windows(2).find(|key_pair| key_pair[0] == key_pair[1] && !is_allowed(&key_pair[0]))
        {
            return Err(ValidationError::new(Reason::RepeatedKey, "", "is repeated; a key may appear once")
                .with_parent_path(&key_pair[0]));
        }
        Ok(())
    }

    /// Reads the next value, which `peek_type` must have identified as an array. Calls `read_item` with each index,
    /// and `read_item` must consume that item.
    pub fn read_array(
        &mut self,
        mut read_item: impl FnMut(&mut Self, usize) -> Result<(), ValidationError>,
    ) -> Result<(), ValidationError> {
        self.increase_depth()?;
        let mut has_item = self.parser.known_array()?.is_some();
        let mut index = 0;
        while has_item {
            read_item(self, index).map_err(|error| error.with_parent_path(&format!("[{index}]")))?;
            has_item = self.parser.array_step()?.is_some();
            index += 1;
        }
        self.depth -= 1;
        Ok(())
    }

    /// Validates the next value, of any type, and returns its text.
    pub fn read_value(&mut self) -> Result<Json, ValidationError> {
        let mut compact_json = String::with_capacity(
            (self.source.len() - self.parser.current_index()).min(INITIAL_VALUE_CAPACITY_BYTES),
        );
        self.copy_value(&mut compact_json)?;
        Ok(Json(compact_json))
    }

    /// Appends the next value to `compact_json`, without the whitespace between tokens.
    fn copy_value(&mut self, compact_json: &mut String) -> Result<(), ValidationError> {
        let value_type = self.peek_type()?;
        let start_index = self.parser.current_index();
        match value_type {
            Peek::Object => {
                compact_json.push('{');
                let source = self.source;
                self.read_object(|reader, key| {
                    match borrow_from_source(source, key) {
                        Cow::Borrowed(unescaped_key) => compact_json.extend(["\"", unescaped_key, "\":"]),
                        Cow::Owned(key) => compact_json.extend([&to_json_string(&key), ":"]),
                    }
                    reader.copy_value(compact_json).map(|()| compact_json.push(','))
                })?;
                close_container(compact_json, '}');
            }
            Peek::Array => {
                compact_json.push('[');
                self.read_array(|reader, _| {
                    reader.copy_value(compact_json).map(|()| compact_json.push(','))
                })?;
                close_container(compact_json, ']');
            }
            // Strings are decoded because skipping one would accept a lone surrogate.
            Peek::String => {
                self.read_string()?;
                compact_json.push_str(&self.source[start_index..self.parser.current_index()]);
            }
            _ => {
                self.parser.known_skip(value_type)?;
                compact_json.push_str(&self.source[start_index..self.parser.current_index()]);
            }
        }
        Ok(())
    }

    /// Increments `depth`, and fails if it exceeds `MAX_JSON_DEPTH`.
    fn increase_depth(&mut self) -> Result<(), ValidationError> {
        self.depth += 1;
        if self.depth > MAX_JSON_DEPTH {
            return Err(ValidationError::new(
                Reason::TooDeep,
                "",
                format_args!("is more than {MAX_JSON_DEPTH} levels deep"),
            ));
        }
        Ok(())
    }
}

/// Appends `bracket` to `compact_json`, replacing the trailing comma if there is one.
fn close_container(compact_json: &mut String, bracket: char) {
    if compact_json.ends_with(',') {
        compact_json.pop();
    }
    compact_json.push(bracket);
}

/// Extends the lifetime of `key` from that of the parser to that of `source`. Only a key with escapes is not a slice
/// of `source` and must be copied.
fn borrow_from_source<'j>(source: &'j str, key: &str) -> Cow<'j, str> {
    let start_index = key.as_ptr().addr().wrapping_sub(source.as_ptr().addr());
    let source_slice = source.get(start_index..).and_then(|source_suffix| source_suffix.get(..key.len()));
    source_slice.map_or_else(|| Cow::Owned(key.to_owned()), Cow::Borrowed)
}

impl From<JiterError> for ValidationError {
    fn from(error: JiterError) -> Self {
        use JsonErrorType::{LoneLeadingSurrogateInHexEscape, NumberOutOfRange, UnexpectedEndOfHexEscape};
        let violated_rule = match &error.error_type {
            JiterErrorType::JsonError(LoneLeadingSurrogateInHexEscape | UnexpectedEndOfHexEscape) => {
                "has a lone surrogate; \\uD800 to \\uDFFF must occur in pairs".to_owned()
            }
            JiterErrorType::JsonError(NumberOutOfRange) => {
                "has over 4,300 digits before its decimal point".to_owned()
            }
            error_type => format!("is not valid JSON: {error_type} at byte {}", error.index),
        };
        Self::new(Reason::InvalidJson, "", violated_rule)
    }
}
