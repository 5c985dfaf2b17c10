//! Truncates JSON text to a size and a depth. It builds no tree, so its memory use is that of its output.

use annal_shared::{Reason, ValidationError};
use jiter::{Jiter, Peek};
use serde::de::IgnoredAny;

/// Ends a truncated string or array, and is the last key of a truncated object.
pub(crate) const TRUNCATION_MARKER: &str = "[truncated]";
/// The smallest limit on a string's length that [`shrink_json`] tries.
const MIN_STRING_BYTES: usize = 8;
/// A member is omitted if its key is longer than both this value and `max_string_bytes`.
const MIN_KEY_LIMIT_BYTES: usize = 1024;
/// An array keeps at most `max_string_bytes / STRING_BYTES_PER_ITEM` items.
const STRING_BYTES_PER_ITEM: usize = 8;
/// An object keeps at most `max_string_bytes / STRING_BYTES_PER_MEMBER` members.
const STRING_BYTES_PER_MEMBER: usize = 2;

/// Returns `json` with each array or object below level `max_depth` replaced by a string of its JSON text.
pub(crate) fn limit_depth(json: &[u8], max_depth: usize) -> Result<Vec<u8>, ValidationError> {
    Truncator::truncate_json(json, usize::MAX, max_depth)
}

/// Like [`limit_depth`], and also truncates the longest strings, arrays and objects as little as needed for the
/// result to fit in `max_bytes`.
pub(crate) fn shrink_json(
    json: &[u8],
    max_bytes: usize,
    max_depth: usize,
) -> Result<Vec<u8>, ValidationError> {
    let mut best_output = None;
    // Binary search for the largest `max_string_bytes` whose output fits in `max_bytes`.
    let mut lower_bound_bytes = MIN_STRING_BYTES;
    let mut upper_bound_bytes = max_bytes;
    while lower_bound_bytes <= upper_bound_bytes {
        let max_string_bytes = lower_bound_bytes.midpoint(upper_bound_bytes);
        let truncated_json = Truncator::truncate_json(json, max_string_bytes, max_depth)?;
        if truncated_json.len() <= max_bytes {
            best_output = Some(truncated_json);
            lower_bound_bytes = max_string_bytes + 1;
        } else {
            upper_bound_bytes = max_string_bytes - 1;
        }
    }
    best_output.ok_or_else(|| {
        ValidationError::new(Reason::TooLarge, "", format_args!("cannot be truncated to {max_bytes} bytes"))
    })
}

/// Returns `original_text` truncated to at most `max_bytes`, followed by `TRUNCATION_MARKER`. Returns it unchanged if
/// its length is at most `max_bytes` plus that of the marker.
pub(super) fn truncate_text(original_text: &str, max_bytes: usize) -> std::borrow::Cow<'_, str> {
    if original_text.len() <= max_bytes.saturating_add(TRUNCATION_MARKER.len()) {
        return original_text.into();
    }
    [&original_text[..original_text.floor_char_boundary(max_bytes)], TRUNCATION_MARKER].concat().into()
}

/// Copies JSON text to `output_buffer`, with the limits that `max_string_bytes` implies.
struct Truncator<'j> {
    /// The input of `jiter`, which is a suffix of the entire text.
    source: &'j [u8],
    jiter: Jiter<'j>,
    max_string_bytes: usize,
    output_buffer: Vec<u8>,
}

impl<'j> Truncator<'j> {
    fn truncate_json(
        source: &'j [u8],
        max_string_bytes: usize,
        max_depth: usize,
    ) -> Result<Vec<u8>, ValidationError> {
        let mut truncator =
            Self { source, jiter: Jiter::new(source), max_string_bytes, output_buffer: Vec::new() };
        truncator.copy_value(max_depth)?;
        truncator.jiter.finish()?;
        Ok(truncator.output_buffer)
    }

    fn copy_value(&mut self, remaining_depth: usize) -> Result<(), ValidationError> {
        match self.jiter.peek()? {
            Peek::Object | Peek::Array if remaining_depth == 0 => {
                let nested_json = String::from_utf8_lossy(self.skip_value()?);
                write_string(&mut self.output_buffer, &truncate_text(&nested_json, self.max_string_bytes));
            }
            Peek::Object => self.copy_object(remaining_depth - 1)?,
            Peek::Array => self.copy_array(remaining_depth - 1)?,
            Peek::String => {
                write_string(
                    &mut self.output_buffer,
                    &truncate_text(self.jiter.known_str()?, self.max_string_bytes),
                );
            }
            _ => {
                let scalar = self.skip_value()?;
                self.output_buffer.extend_from_slice(scalar);
            }
        }
        Ok(())
    }

    fn copy_object(&mut self, remaining_depth: usize) -> Result<(), ValidationError> {
        let max_member_count = self.max_string_bytes / STRING_BYTES_PER_MEMBER;
        let mut member_count = 0;
        let mut is_truncated = false;
        self.output_buffer.push(b'{');
        let mut next_key = self.jiter.known_object()?;
        while let Some(key) = next_key {
            // A key is never truncated, because it could then equal another key or stop matching a mask.
            let is_key_too_long = key.len() > self.max_string_bytes.max(MIN_KEY_LIMIT_BYTES);
            if member_count == max_member_count
                || is_key_too_long
                || (is_truncated && key == TRUNCATION_MARKER)
            {
                is_truncated = true;
                self.skip_value()?;
            } else {
                member_count += 1;
                write_string(&mut self.output_buffer, key);
                self.output_buffer.push(b':');
                self.copy_value(remaining_depth)?;
                self.output_buffer.push(b',');
            }
            next_key = self.jiter.next_key()?;
        }
        if is_truncated {
            write_string(&mut self.output_buffer, TRUNCATION_MARKER);
            self.output_buffer.extend_from_slice(b":true");
        }
        self.close_container(b'}');
        Ok(())
    }

    fn copy_array(&mut self, remaining_depth: usize) -> Result<(), ValidationError> {
        let max_item_count = self.max_string_bytes / STRING_BYTES_PER_ITEM;
        let mut item_count = 0;
        self.output_buffer.push(b'[');
        let mut next_item = self.jiter.known_array()?;
        while next_item.is_some() {
            if item_count < max_item_count {
                self.copy_value(remaining_depth)?;
                self.output_buffer.push(b',');
            } else {
                self.skip_value()?;
            }
            item_count += 1;
            next_item = self.jiter.array_step()?;
        }
        if item_count > max_item_count {
            write_string(&mut self.output_buffer, TRUNCATION_MARKER);
        }
        self.close_container(b']');
        Ok(())
    }

    /// Removes a trailing comma from `output_buffer`, and appends the closing `bracket`.
    fn close_container(&mut self, bracket: u8) {
        self.output_buffer.pop_if(|byte| *byte == b',');
        self.output_buffer.push(bracket);
    }

    /// Consumes the next value and returns its text. It uses serde_json, which skips values of any depth.
    fn skip_value(&mut self) -> Result<&'j [u8], ValidationError> {
        self.jiter.peek()?;
        let remaining_input = &self.source[self.jiter.current_index()..];
        let mut values = serde_json::Deserializer::from_slice(remaining_input).into_iter::<IgnoredAny>();
        if let Some(Err(error)) = values.next() {
            return Err(ValidationError::new(
                Reason::InvalidJson,
                "",
                format_args!("is not valid JSON: {error}"),
            ));
        }
        let (value, suffix) = remaining_input.split_at(values.byte_offset());
        self.source = suffix;
        self.jiter = Jiter::new(suffix);
        Ok(value)
    }
}

fn write_string(output_buffer: &mut Vec<u8>, string_content: &str) {
    serde_json::to_writer(output_buffer, string_content).expect("writing to a Vec cannot fail");
}
