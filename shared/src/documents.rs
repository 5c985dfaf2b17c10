//! Splits input into one JSON document per entry. The input may be a single object, an array, NDJSON or concatenated
//! objects.

use std::io::{self, Read};

use jiter::{Jiter, Peek};
use serde::de::IgnoredAny;

use crate::limits::{MAX_JSON_DEPTH, MAX_REQUEST_BYTES};

/// The size of the lookahead in which a document must end. It bounds memory use for input of any length.
const LOOKAHEAD_BYTES: usize = MAX_REQUEST_BYTES;

/// The unvalidated bytes of one entry, or of one malformed part of the input.
#[derive(Debug, PartialEq, Eq)]
pub struct JsonDocument<'a> {
    /// The 1-based number of the line on which the document starts.
    pub line_number: usize,
    pub bytes: &'a [u8],
    /// False if the end of the document could not be found. `bytes` may then contain valid entries too.
    pub is_complete: bool,
}

impl JsonDocument<'_> {
    /// Returns the number of the last line of the document that is not blank.
    pub fn last_line_number(&self) -> usize {
        self.line_number + count_line_breaks(self.bytes.trim_ascii_end())
    }
}

fn count_line_breaks(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| **byte == b'\n').count()
}

fn count_indent_bytes(line: &[u8]) -> usize {
    line.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count()
}

/// The position of the reader relative to the arrays and wrapper objects that enclose the entries.
#[derive(Clone, Copy, PartialEq)]
enum ParserState {
    TopLevel,
    BeforeItem,
    AfterItem,
    /// The next token is the value of a wrapper key.
    BeforeWrappedValue,
    AfterWrappedValue,
    /// An array item was malformed, so the start of the next item is unknown.
    MalformedArray,
}

impl ParserState {
    /// Returns the state that follows one complete value.
    fn get_state_after_value(self) -> Self {
        match self {
            Self::BeforeItem => Self::AfterItem,
            Self::BeforeWrappedValue => Self::AfterWrappedValue,
            unchanged_state => unchanged_state,
        }
    }
}

/// The token at which a scan of an object's members stopped. `length_bytes` is the number of bytes scanned.
enum ScanResult {
    /// The scan stopped at the array or object under a wrapper key. `array_key_index` is the key's index if the value
    /// is an array.
    WrappedValue { length_bytes: usize, array_key_index: Option<usize> },
    /// The scan stopped after the closing brace, and found no wrapped value.
    ObjectEnd { length_bytes: usize },
}

/// An array or a wrapper object whose closing bracket has not been read yet.
struct OpenContainer {
    /// The state to restore after the closing bracket.
    resume_state: ParserState,
    /// For a wrapper object, the index in `wrapper_keys` of the key whose array is being read.
    array_key_index: Option<usize>,
}

/// Reads one [`JsonDocument`] at a time from a stream, in bounded memory.
pub struct DocumentReader<R> {
    /// `None` after the end of the input or a read error.
    input_reader: Option<R>,
    /// A read error, deferred until every document that precedes it has been returned.
    read_error: Option<io::Error>,
    buffer: Vec<u8>,
    /// The index in `buffer` of the first unconsumed byte.
    offset: usize,
    /// The 1-based number of the line that contains `offset`.
    line_number: usize,
    state: ParserState,
    /// The enclosing arrays and wrapper objects, outermost first.
    open_containers: Vec<OpenContainer>,
    /// The keys under which an object contains entries. `None` disables unwrapping.
    wrapper_keys: Option<Vec<String>>,
}

impl<R: Read> DocumentReader<R> {
    pub fn new(input_reader: R) -> Self {
        Self {
            input_reader: Some(input_reader),
            read_error: None,
            buffer: Vec::new(),
            offset: 0,
            line_number: 1,
            state: ParserState::TopLevel,
            open_containers: Vec::new(),
            wrapper_keys: None,
        }
    }

    /// Also reads entries from saved API pages: from nested arrays, and from the array or object that an object has
    /// under one of `wrapper_keys`.
    #[must_use]
    pub fn with_wrapper_keys(self, wrapper_keys: Vec<String>) -> Self {
        Self { wrapper_keys: Some(wrapper_keys), ..self }
    }

    /// Returns the next document, or `None` at the end of the input. Fails on a read error, or if an enclosing array
    /// or wrapper object is malformed.
    pub fn read_document(&mut self) -> io::Result<Option<JsonDocument<'_>>> {
        use ParserState::{
            AfterItem, AfterWrappedValue, BeforeItem, BeforeWrappedValue, MalformedArray, TopLevel,
        };
        loop {
            let can_unwrap = self.wrapper_keys.is_some() && self.open_containers.len() < MAX_JSON_DEPTH;
            match (self.state, self.skip_whitespace()?) {
                (TopLevel | MalformedArray, None) => return Ok(None),
                (MalformedArray, _) => {
                    return Err(self.create_syntax_error("the remainder of the malformed array was not read"));
                }
                (TopLevel, Some(b'[')) => self.enter_container(BeforeItem, 1),
                (BeforeItem | BeforeWrappedValue, Some(b'[')) if can_unwrap => {
                    self.enter_container(BeforeItem, 1)
                }
                (BeforeItem | AfterItem, Some(b']')) => self.leave_container(1),
                (AfterItem, Some(b',')) => {
                    self.state = BeforeItem;
                    self.consume_bytes(1);
                }
                (AfterWrappedValue, _) => match self.scan_object() {
                    Some(ScanResult::ObjectEnd { length_bytes }) => self.leave_container(length_bytes),
                    Some(ScanResult::WrappedValue { length_bytes, array_key_index }) => {
                        self.enter_wrapped_value(length_bytes, array_key_index)
                    }
                    None => {
                        return Err(
                            self.create_syntax_error("the object around the array is malformed or truncated")
                        );
                    }
                },
                (_, None) => {
                    return Err(
                        self.create_syntax_error("the input ends inside an array; it must close with `]`")
                    );
                }
                (AfterItem, _) => {
                    return Err(self.create_syntax_error("a `,` or `]` must follow each entry of an array"));
                }
                (_, Some(b'{')) if can_unwrap => match self.scan_object() {
                    Some(ScanResult::WrappedValue { length_bytes, array_key_index }) => {
                        self.enter_container(BeforeWrappedValue, 0);
                        self.enter_wrapped_value(length_bytes, array_key_index);
                    }
                    Some(ScanResult::ObjectEnd { length_bytes }) => {
                        return Ok(Some(self.consume_document(length_bytes, true)));
                    }
                    None => return Ok(Some(self.split_next_document())),
                },
                (TopLevel | BeforeItem | BeforeWrappedValue, _) => {
                    return Ok(Some(self.split_next_document()));
                }
            }
        }
    }

    /// Opens an array or a wrapper object, sets the state to `inner_state`, and advances by `length_bytes`.
    fn enter_container(&mut self, inner_state: ParserState, length_bytes: usize) {
        let resume_state = self.state.get_state_after_value();
        self.open_containers.push(OpenContainer { resume_state, array_key_index: None });
        self.state = inner_state;
        self.consume_bytes(length_bytes);
    }

    /// Advances by `length_bytes` bytes, to the value under a key of the innermost wrapper object.
    fn enter_wrapped_value(&mut self, length_bytes: usize, array_key_index: Option<usize>) {
        self.state = ParserState::BeforeWrappedValue;
        let wrapper = self.open_containers.last_mut().expect("a wrapper object is open");
        wrapper.array_key_index = array_key_index;
        self.consume_bytes(length_bytes);
    }

    /// Closes the innermost container, and advances by `length_bytes`, to the end of its closing bracket.
    fn leave_container(&mut self, length_bytes: usize) {
        let container = self.open_containers.pop();
        self.state = container.map_or(ParserState::TopLevel, |container| container.resume_state);
        self.consume_bytes(length_bytes);
    }

    /// Scans the members of an object, or the remaining members of a wrapper object, without consuming them. Returns
    /// `None` if they are malformed.
    fn scan_object(&self) -> Option<ScanResult> {
        let unread_bytes = &self.buffer[self.offset..];
        let mut parser = Jiter::new(unread_bytes);
        // The offset in `unread_bytes` at which `parser` starts.
        let mut parser_offset = 0;
        let is_resumed = self.state == ParserState::AfterWrappedValue;
        let ancestor_count = self.open_containers.len() - usize::from(is_resumed);
        let ancestors = &self.open_containers[..ancestor_count];
        // A key whose array is being read is not a wrapper key inside that array: an event in the array `items` may
        // have its own `items`, which are not events.
        let find_wrapper_key = |key: &str| {
            let index = self.wrapper_keys.iter().flatten().position(|wrapper_key| wrapper_key == key)?;
            let is_being_read = ancestors.iter().any(|ancestor| ancestor.array_key_index == Some(index));
            if is_being_read { None } else { Some(index) }
        };
        let first_key = if is_resumed { parser.next_key() } else { parser.next_object() };
        let mut next_member = first_key.ok()?.map(find_wrapper_key);
        while let Some(key_index) = next_member {
            let value_type = parser.peek().ok()?;
            if key_index.is_some() && matches!(value_type, Peek::Array | Peek::Object) {
                let array_key_index = if value_type == Peek::Array { key_index } else { None };
                return Some(ScanResult::WrappedValue {
                    length_bytes: parser_offset + parser.current_index(),
                    array_key_index,
                });
            }
            let value_offset = parser_offset + parser.current_index();
            if parser.known_skip(value_type).is_err() {
                // `Jiter` has a depth limit, and `serde_json` skips a value of any depth.
                let mut values = serde_json::Deserializer::from_slice(&unread_bytes[value_offset..])
                    .into_iter::<IgnoredAny>();
                values.next()?.ok()?;
                parser_offset = value_offset + values.byte_offset();
                parser = Jiter::new(&unread_bytes[parser_offset..]);
            }
            next_member = parser.next_key().ok()?.map(find_wrapper_key);
        }
        Some(ScanResult::ObjectEnd { length_bytes: parser_offset + parser.current_index() })
    }

    fn create_syntax_error(&self, violated_rule: &str) -> io::Error {
        io::Error::new(io::ErrorKind::InvalidData, format!("line {}: {violated_rule}", self.line_number))
    }

    /// Advances to the next byte that is not whitespace and returns it. Refills `buffer` so that `LOOKAHEAD_BYTES`
    /// follow that byte, unless the input ends first.
    fn skip_whitespace(&mut self) -> io::Result<Option<u8>> {
        loop {
            if self.buffer.len() - self.offset < LOOKAHEAD_BYTES
                && let Some(input_reader) = &mut self.input_reader
            {
                self.buffer.drain(..self.offset);
                self.offset = 0;
                let read_result = input_reader.take(LOOKAHEAD_BYTES as u64).read_to_end(&mut self.buffer);
                if !matches!(read_result, Ok(LOOKAHEAD_BYTES)) {
                    self.input_reader = None;
                    self.read_error = read_result.err();
                }
            }
            let remaining_input = &self.buffer[self.offset..];
            // Each of several concatenated files may start with a byte order mark.
            let without_bom = remaining_input.strip_prefix("\u{feff}".as_bytes()).unwrap_or(remaining_input);
            let skipped_bytes = remaining_input.len() - without_bom.trim_ascii_start().len();
            if skipped_bytes == 0 {
                if remaining_input.is_empty()
                    && let Some(error) = self.read_error.take()
                {
                    return Err(error);
                }
                return Ok(remaining_input.first().copied());
            }
            self.consume_bytes(skipped_bytes);
        }
    }

    fn consume_bytes(&mut self, length_bytes: usize) {
        self.line_number += count_line_breaks(&self.buffer[self.offset..][..length_bytes]);
        self.offset += length_bytes;
    }

    /// Consumes the JSON value at `offset`. If it is malformed, consumes the input up to the next probable document.
    fn split_next_document(&mut self) -> JsonDocument<'_> {
        let (consumed_input, remaining_input) = self.buffer.split_at(self.offset);
        let mut values = serde_json::Deserializer::from_slice(remaining_input).into_iter::<IgnoredAny>();
        let Some(Err(error)) = values.next() else {
            return self.consume_document(values.byte_offset(), true);
        };
        let line_prefix = consumed_input.rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
        let length_bytes =
            measure_malformed_document(remaining_input, error.line(), count_indent_bytes(line_prefix));
        self.consume_document(length_bytes, false)
    }

    /// Consumes `length_bytes` of the input and returns them as a document.
    fn consume_document(&mut self, length_bytes: usize, is_complete: bool) -> JsonDocument<'_> {
        let start_offset = self.offset;
        let line_number = self.line_number;
        let can_continue = is_complete || self.state == ParserState::TopLevel;
        self.state =
            if can_continue { self.state.get_state_after_value() } else { ParserState::MalformedArray };
        self.consume_bytes(length_bytes);
        JsonDocument { line_number, bytes: &self.buffer[start_offset..self.offset], is_complete }
    }
}

/// Returns the length in bytes of the malformed document at the start of `unread_bytes`.
///
/// The document extends to the next line that starts an object and is indented by at most `document_indent`, so that
/// the lines after a malformed NDJSON line are still read. The parser reads the line after a truncated line as
/// its missing value, so the search starts one line before `error_line_number`. An earlier start would make the
/// total time quadratic.
fn measure_malformed_document(
    unread_bytes: &[u8],
    error_line_number: usize,
    document_indent: usize,
) -> usize {
    let is_document_start = |line: &[u8]| {
        let indent = count_indent_bytes(line);
        indent <= document_indent && line.get(indent) == Some(&b'{')
    };
    // Line 1 is the start of the malformed document itself.
    let first_candidate_line_number = error_line_number.saturating_sub(1).max(2);
    unread_bytes
        .split_inclusive(|byte| *byte == b'\n')
        .zip(1..)
        .take_while(|(line, line_number)| {
            *line_number < first_candidate_line_number || !is_document_start(line)
        })
        .map(|(line, _)| line.len())
        .sum()
}
