//! The input of a map: parsing an event, serializing jq values, and the canonical encoding that imported IDs hash.

use std::collections::BTreeMap;
use std::io::Write;

use annal_shared::limits::MAX_JSON_DEPTH;
use annal_shared::mask::Mask;
use annal_shared::{Reason, ValidationError};
use bytes::Bytes;
use jaq_json::{Map, Num, Val};
use jiter::{Jiter, Peek};

/// The nesting limit of an event, which prevents a stack overflow.
/// It exceeds the limit for entries, because a map may copy a deeply nested part of an event.
pub(super) const MAX_EVENT_DEPTH: usize = 2 * MAX_JSON_DEPTH;
/// The size of the largest event that is parsed without truncation. It bounds memory, because a parsed event
/// uses about 10 times its serialized size.
pub(crate) const MAX_EVENT_BYTES: usize = 4 * 1024 * 1024;
const VEC_WRITE_IS_INFALLIBLE: &str = "writing to a Vec cannot fail";

/// One JSON value or CSV row from another system. Its numbers keep their exact digits.
pub struct SourceEvent(pub(super) Val);

/// Selects one value of each repeated key, while an event is parsed.
struct RepeatedKeySelector {
    /// The index of the value to keep. A key with fewer values keeps its last value.
    value_index: usize,
    /// The highest number of times that a key has been repeated in one object.
    max_repeat_count: usize,
}

impl SourceEvent {
    /// Parses strict JSON. Rejects invalid UTF-8, duplicate keys, and nesting beyond `MAX_EVENT_DEPTH`.
    pub fn parse(json: &[u8]) -> Result<Self, ValidationError> {
        Self::parse_with_selector(json, &mut None)
    }

    /// Like [`Self::parse`], but a repeated key keeps its value at `value_index`, or its last. Also returns the
    /// highest number of times that a key is repeated.
    pub(super) fn parse_version(json: &[u8], value_index: usize) -> Result<(Self, usize), ValidationError> {
        let mut selector = Some(RepeatedKeySelector { value_index, max_repeat_count: 0 });
        let event = Self::parse_with_selector(json, &mut selector)?;
        Ok((event, selector.map_or(0, |selector| selector.max_repeat_count)))
    }

    fn parse_with_selector(
        json: &[u8],
        selector: &mut Option<RepeatedKeySelector>,
    ) -> Result<Self, ValidationError> {
        if let Err(error) = str::from_utf8(json) {
            let error_message = format_args!("must be UTF-8, and byte {} is not", error.valid_up_to());
            return Err(ValidationError::new(Reason::NotUtf8, "", error_message));
        }
        let source = Bytes::copy_from_slice(json);
        let mut jiter = Jiter::new(&source);
        let peek = jiter.peek()?;
        let value = parse_value(&source, &mut jiter, peek, 1, selector)?;
        jiter.finish()?;
        Ok(Self(value))
    }

    /// Builds an object from the `(column, value)` pairs of a CSV row. A value of `None` becomes null.
    pub fn from_row<'a>(cells: impl Iterator<Item = (&'a str, Option<&'a str>)>) -> Self {
        let mut row = Map::with_capacity_and_hasher(cells.size_hint().1.unwrap_or(0), Default::default());
        row.extend(
            cells.map(|(column, cell)| (new_string_value(column), cell.map_or(Val::Null, new_string_value))),
        );
        Self(Val::obj(row))
    }

    /// Returns the canonical encoding of the event, which is hashed into the ID of an imported entry.
    ///
    /// The encoding is independent of key order, white space and string escapes. It omits the values that `mask`
    /// covers. It also omits each value equal to `time`, the event's timestamp, whose format may vary and which
    /// the ID already contains.
    ///
    /// Stored IDs depend on every byte of this encoding. After any change, a repeated import creates duplicates.
    pub(crate) fn encode_canonical(&self, mask: &Mask, time: Option<&Val>) -> Vec<u8> {
        let mut output_buffer = Vec::with_capacity(1024);
        write_canonical_value(&self.0, mask, time, &mut output_buffer);
        output_buffer
    }
}

/// Copies `string_content` into a jq string value.
pub(super) fn new_string_value(string_content: &str) -> Val {
    Val::utf8_str(Bytes::copy_from_slice(string_content.as_bytes()))
}

/// Returns the bytes of a jq text string or byte string, and `None` for any other value.
pub(super) fn get_string_bytes(value: &Val) -> Option<&[u8]> {
    match value {
        Val::TStr(string_content) | Val::BStr(string_content) => Some(string_content),
        _ => None,
    }
}

/// Looks up `key` with a linear scan. For the few keys of an event, that is faster than allocating a `Val` to hash.
pub(super) fn get_member<'a>(json_object: &'a Val, key: &str) -> Option<&'a Val> {
    let Val::Obj(members) = json_object else { return None };
    let key = key.as_bytes();
    let key_length = key.len();
    for (name, value) in members.iter() {
        if let Val::TStr(name) | Val::BStr(name) = name
            && name.len() == key_length
            && ***name == *key
        {
            return Some(value);
        }
    }
    None
}

/// Parses the value that starts at `peek`. `jiter` reads from `source`, and `depth` is 1 for the root value.
///
/// jaq's parser is not used, because it accepts a superset of JSON, has no depth limit, and lets a duplicate key
/// overwrite a value.
fn parse_value(
    source: &Bytes,
    jiter: &mut Jiter<'_>,
    peek: Peek,
    depth: usize,
    selector: &mut Option<RepeatedKeySelector>,
) -> Result<Val, ValidationError> {
    if depth > MAX_EVENT_DEPTH {
        let error_message = format_args!("is more than {MAX_EVENT_DEPTH} levels deep");
        return Err(ValidationError::new(Reason::TooDeep, "", error_message));
    }
    // A string without escapes is a slice of `source`, and shares its buffer instead of being copied.
    let share_or_copy_string = |string_content: &str| {
        let is_in_source = source.as_ptr_range().contains(&string_content.as_ptr());
        if is_in_source {
            Val::utf8_str(source.slice_ref(string_content.as_bytes()))
        } else {
            new_string_value(string_content)
        }
    };
    Ok(match peek {
        Peek::Object => {
            // These initial capacities avoid reallocation for a typical event and its nested objects.
            let capacity = if depth == 1 { 24 } else { 7 };
            let mut members = Map::with_capacity_and_hasher(capacity, Default::default());
            let mut repeat_counts = BTreeMap::new();
            let mut next_key = jiter.known_object()?.map(share_or_copy_string);
            while let Some(key) = next_key {
                let peek = jiter.peek()?;
                let value_offset = jiter.current_index();
                let value = parse_value(source, jiter, peek, depth + 1, selector)?;
                if let (index, Some(previous_value)) = members.insert_full(key, value) {
                    let Some(selector) = selector else {
                        let error_message =
                            format_args!("has a key twice in one object, before byte {value_offset}");
                        return Err(ValidationError::new(Reason::RepeatedKey, "", error_message));
                    };
                    let repeat_count = repeat_counts.entry(index).or_insert(0);
                    *repeat_count += 1;
                    selector.max_repeat_count = selector.max_repeat_count.max(*repeat_count);
                    if *repeat_count > selector.value_index {
                        members[index] = previous_value;
                    }
                }
                next_key = jiter.next_key()?.map(share_or_copy_string);
            }
            Val::obj(members)
        }
        Peek::Array => {
            let mut elements = Vec::new();
            let mut next_item = jiter.known_array()?;
            while let Some(peek) = next_item {
                elements.push(parse_value(source, jiter, peek, depth + 1, selector)?);
                next_item = jiter.array_step()?;
            }
            Val::Arr(elements.into())
        }
        Peek::String => share_or_copy_string(jiter.known_str()?),
        Peek::Null => jiter.known_null().map(|()| Val::Null)?,
        Peek::True | Peek::False => Val::Bool(jiter.known_bool(peek)?),
        _ => {
            let start_offset = jiter.current_index();
            jiter.known_skip(peek)?;
            let digits = String::from_utf8_lossy(&source[start_offset..jiter.current_index()]);
            // As an integer, `-0` would lose its sign.
            let parsed_integer = Num::from_str_radix(&digits, 10).filter(|_| digits != "-0");
            Val::Num(parsed_integer.unwrap_or_else(|| Num::Dec(digits.into_owned().into())))
        }
    })
}

/// Appends `value` to `output_buffer` as JSON. For a jq value that JSON cannot represent, returns the violated rule.
pub(super) fn write_json(value: &Val, output_buffer: &mut Vec<u8>) -> Result<(), &'static str> {
    match value {
        Val::Num(Num::Float(number)) if !number.is_finite() => {
            return Err("must not contain an infinite number or NaN");
        }
        Val::Null | Val::Bool(_) | Val::Num(_) => {
            write!(output_buffer, "{value}").expect(VEC_WRITE_IS_INFALLIBLE)
        }
        Val::TStr(string_content) | Val::BStr(string_content) => {
            let string_content = str::from_utf8(string_content).map_err(|_| "must be UTF-8")?;
            serde_json::to_writer(output_buffer, string_content).expect(VEC_WRITE_IS_INFALLIBLE);
        }
        Val::Arr(elements) => {
            output_buffer.push(b'[');
            for (index, element) in elements.iter().enumerate() {
                if index > 0 {
                    output_buffer.push(b',');
                }
                write_json(element, output_buffer)?;
            }
            output_buffer.push(b']');
        }
        Val::Obj(members) => {
            output_buffer.push(b'{');
            for (index, (key, value)) in members.iter().enumerate() {
                if index > 0 {
                    output_buffer.push(b',');
                }
                get_string_bytes(key).ok_or("must have only strings as keys")?;
                write_json(key, output_buffer)?;
                output_buffer.push(b':');
                write_json(value, output_buffer)?;
            }
            output_buffer.push(b'}');
        }
    }
    Ok(())
}

/// Appends the canonical encoding of `value` to `output_buffer`. See [`SourceEvent::encode_canonical`].
fn write_canonical_value(value: &Val, mask: &Mask, time: Option<&Val>, output_buffer: &mut Vec<u8>) {
    match value {
        // Other numbers are excluded: they are compared as floats, so two different long numbers could be equal.
        Val::TStr(_) | Val::Num(Num::Int(_)) if Some(value) == time => output_buffer.push(b'@'),
        Val::Null | Val::Bool(_) | Val::Num(_) => {
            write!(output_buffer, "{value},").expect(VEC_WRITE_IS_INFALLIBLE)
        }
        Val::TStr(string_content) | Val::BStr(string_content) => {
            let masked_text = if mask.is_empty() {
                None
            } else {
                str::from_utf8(string_content).ok().and_then(|string_content| mask.mask_text(string_content))
            };
            write_canonical_string(
                masked_text.as_ref().map_or(&string_content[..], String::as_bytes),
                output_buffer,
            );
        }
        Val::Arr(elements) => {
            output_buffer.push(b'[');
            for element in elements.iter() {
                write_canonical_value(element, mask, time, output_buffer);
            }
            output_buffer.push(b']');
        }
        Val::Obj(members) => {
            let mut sorted_members: Vec<_> = members
                .iter()
                .map(|(key, value)| (get_string_bytes(key).unwrap_or_default(), value))
                .collect();
            sorted_members.sort_unstable_by_key(|(key, _)| (key.len(), *key));
            output_buffer.push(b'{');
            for (key, value) in sorted_members {
                if mask.is_empty() || !mask.matches_key(&String::from_utf8_lossy(key)) {
                    write_canonical_string(key, output_buffer);
                    write_canonical_value(value, mask, time, output_buffer);
                }
            }
            output_buffer.push(b'}');
        }
    }
}

/// Appends a quote, the length of `string_content` as a big-endian `u32`, and its unescaped bytes.
fn write_canonical_string(string_content: &[u8], output_buffer: &mut Vec<u8>) {
    output_buffer.push(b'"');
    output_buffer.extend_from_slice(&(string_content.len() as u32).to_be_bytes());
    output_buffer.extend_from_slice(string_content);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode_json(json: &str, mask: &Mask, time: Option<&Val>) -> Vec<u8> {
        SourceEvent::parse(json.as_bytes()).unwrap().encode_canonical(mask, time)
    }

    #[test]
    fn encode_canonical_matches_the_encoding_of_stored_ids() {
        let actual = encode_json(r#"{"aa": [1, 1.50, true, null], "b": "\u0078"}"#, &Mask::default(), None);
        assert_eq!(actual, b"{\"\0\0\0\x01b\"\0\0\0\x01x\"\0\0\0\x02aa[1,1.50,true,null,]}");
    }

    #[test]
    fn encode_canonical_omits_the_timestamp_and_masked_keys() {
        let mask = Mask::new(vec!["password".to_owned()]);
        let time = new_string_value("2026-03-04");
        let actual = encode_json(r#"{"t": "2026-03-04", "password": "secret"}"#, &mask, Some(&time));
        assert_eq!(actual, b"{\"\0\0\0\x01t@}");
    }
}
