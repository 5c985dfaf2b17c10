//! JSON values stored as text, because `serde_json::Value` would round long numbers and discard duplicate keys.

mod equal;
mod node;
mod reader;
mod unknown_fields;

use std::io::Write;

pub(crate) use equal::{hash_value, is_equal};
pub use node::JsonNode;
pub(crate) use reader::JsonReader;

/// The text of a JSON value as the producer sent it, without the whitespace between tokens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Json(pub(crate) String);

impl Json {
    pub fn new(value: &impl serde::Serialize) -> serde_json::Result<Self> {
        serde_json::to_string(value).map(Self)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<serde_json::Value> for Json {
    fn from(value: serde_json::Value) -> Self {
        Self(value.to_string())
    }
}

/// The members of an object that this version does not define, preserved so that they can be served. Each is stored
/// as `,"key":value`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UnknownFields(pub(crate) String);

impl UnknownFields {
    /// Appends the member `key` with its `value`.
    pub fn push(&mut self, key: &str, value: &Json) {
        self.0.push(',');
        self.0.push_str(&to_json_string(key));
        self.0.push(':');
        self.0.push_str(&value.0);
    }
}

/// Returns `unescaped_text` as a quoted and escaped JSON string literal.
fn to_json_string(unescaped_text: &str) -> String {
    let mut json_buffer = Vec::with_capacity(unescaped_text.len() + 2);
    write_json_string(unescaped_text, &mut json_buffer);
    String::from_utf8(json_buffer).expect("escaping preserves UTF-8")
}

/// Returns whether `text_bytes` has a control character, a quote or a backslash. Most strings are too short for a
/// vectorized loop, so it tests 8 bytes at a time, in groups that may overlap.
#[inline(always)]
fn needs_escape(text_bytes: &[u8]) -> bool {
    const LOW_BITS: u64 = u64::from_le_bytes([1; 8]);
    let flag_bytes_below = |group: u64, bound: u8| group.wrapping_sub(LOW_BITS * u64::from(bound)) & !group;
    let flag_bytes = |group: u64| {
        let flag_equal_bytes = |byte: u8| flag_bytes_below(group ^ (LOW_BITS * u64::from(byte)), 1);
        (flag_bytes_below(group, b' ') | flag_equal_bytes(b'"') | flag_equal_bytes(b'\\')) & LOW_BITS << 7
    };
    if let Some(last_group) = text_bytes.last_chunk() {
        let groups = text_bytes.as_chunks().0.iter().chain([last_group]);
        groups.fold(0, |flags, group| flags | flag_bytes(u64::from_le_bytes(*group))) != 0
    } else if let (Some(&first_half), Some(&last_half)) = (text_bytes.first_chunk(), text_bytes.last_chunk())
    {
        let [low_half, high_half] = [first_half, last_half].map(|half| u64::from(u32::from_le_bytes(half)));
        flag_bytes(high_half << 32 | low_half) != 0
    } else {
        text_bytes.iter().any(|byte| matches!(byte, ..b' ' | b'"' | b'\\'))
    }
}

/// Appends `unescaped_text` as a quoted and escaped JSON string literal.
fn write_json_string(unescaped_text: &str, json_buffer: &mut Vec<u8>) {
    if needs_escape(unescaped_text.as_bytes()) {
        return serde_json::to_writer(json_buffer, unescaped_text).expect("writing to a Vec cannot fail");
    }
    json_buffer.push(b'"');
    json_buffer.extend_from_slice(unescaped_text.as_bytes());
    json_buffer.push(b'"');
}

/// Appends a JSON object to a buffer, one member at a time.
pub(crate) struct ObjectWriter<'a> {
    json_buffer: &'a mut Vec<u8>,
    /// The index in `json_buffer` of the object's first byte.
    start_index: usize,
}

impl<'a> ObjectWriter<'a> {
    pub fn new(json_buffer: &'a mut Vec<u8>) -> Self {
        Self { start_index: json_buffer.len(), json_buffer }
    }

    /// Writes `key`, which must need no escaping, and returns the buffer to append its value to.
    #[inline(always)]
    pub fn write_key(&mut self, key: &'static str) -> &mut Vec<u8> {
        self.json_buffer.extend_from_slice(b",\"");
        self.json_buffer.extend_from_slice(key.as_bytes());
        self.json_buffer.extend_from_slice(b"\":");
        self.json_buffer
    }

    /// Writes a string member, or nothing if `value` is `None`.
    #[inline(always)]
    pub fn write_optional_string(&mut self, key: &'static str, value: Option<&str>) {
        if let Some(value) = value {
            write_json_string(value, self.write_key(key));
        }
    }

    /// Writes a string member whose `value` needs no escaping.
    pub fn write_unescaped(&mut self, key: &'static str, value: impl std::fmt::Display) {
        write!(self.write_key(key), "\"{value}\"").expect("writing to a Vec cannot fail");
    }

    /// Appends `unknown_fields` and the closing brace.
    pub fn finish(self, unknown_fields: &UnknownFields) {
        self.json_buffer.extend_from_slice(unknown_fields.0.as_bytes());
        // Every member starts with a comma. The first comma is replaced with the opening brace.
        match self.json_buffer.get_mut(self.start_index) {
            Some(comma) => *comma = b'{',
            None => self.json_buffer.push(b'{'),
        }
        self.json_buffer.push(b'}');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn needs_escape_classifies_every_byte_at_every_index() {
        for (length, index) in (1..20).flat_map(|length| (0..length).map(move |index| (length, index))) {
            for byte in 0..=u8::MAX {
                let mut text_bytes = vec![b' '; length];
                text_bytes[index] = byte;
                let is_escaped = byte < b' ' || byte == b'"' || byte == b'\\';
                assert_eq!(needs_escape(&text_bytes), is_escaped, "{text_bytes:?}");
            }
        }
    }
}
