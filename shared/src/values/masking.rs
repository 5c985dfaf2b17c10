//! Overwrites spans of a field without changing its length. Any spans leave text valid UTF-8, and JSON valid JSON.

use super::decoding::decode_backslash_escape;
use super::edit::Span;

pub(super) const MASK_BYTE: u8 = b'*';
/// The digits with which a masked key encodes its index in its object. None needs an escape in JSON.
const KEY_DIGITS: &[u8] = b"*#~^!$&=?@|;:<>()[]{}-.,`'/";
/// The digits repeat with this period, so any three masked bytes have all of them, and two keys of one object remain
/// distinct.
const KEY_DIGIT_COUNT: usize = 3;

/// A key, string or number in JSON text.
pub(super) struct JsonToken {
    /// The bytes of a number, or those between the quotes of a key or string.
    pub span: Span,
    pub kind: TokenKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TokenKind {
    Key { member_index: usize },
    String,
    Number,
}

/// Lists the tokens of `json_bytes`, which is a valid JSON value or a list of members, without whitespace.
pub(super) fn list_json_tokens(json_bytes: &[u8]) -> Vec<JsonToken> {
    let mut tokens = Vec::new();
    let mut member_count = 0;
    let mut outer_member_counts = Vec::new();
    let mut offset = 0;
    while let Some(&byte) = json_bytes.get(offset) {
        let start_offset = offset;
        offset += 1;
        match byte {
            b'{' => outer_member_counts.push(std::mem::take(&mut member_count)),
            b'}' => member_count = outer_member_counts.pop().unwrap_or_default(),
            b'"' => {
                while let Some(&string_byte) = json_bytes.get(offset).filter(|byte| **byte != b'"') {
                    offset += if string_byte == b'\\' { 2 } else { 1 };
                }
                let span = start_offset + 1..offset.min(json_bytes.len());
                offset += 1;
                if json_bytes.get(offset) == Some(&b':') {
                    tokens.push(JsonToken { span, kind: TokenKind::Key { member_index: member_count } });
                    member_count += 1;
                } else {
                    tokens.push(JsonToken { span, kind: TokenKind::String });
                }
            }
            b'-' | b'0'..=b'9' => {
                offset += json_bytes[offset..].iter().take_while(|byte| !b",]}".contains(byte)).count();
                tokens.push(JsonToken { span: start_offset..offset, kind: TokenKind::Number });
            }
            _ => {}
        }
    }
    tokens
}

/// Returns whether any of the sorted and disjoint `spans` overlaps `byte_range`.
fn overlaps_any(spans: &[Span], byte_range: &Span) -> bool {
    let span_index = spans.partition_point(|span| span.end <= byte_range.start);
    spans.get(span_index).is_some_and(|span| span.start < byte_range.end)
}

/// Masks every character of `field_text` that the sorted and disjoint `spans` overlap.
pub(super) fn mask_text(field_text: &mut String, spans: &[Span]) {
    for span in spans {
        let char_range = field_text.floor_char_boundary(span.start)
            ..field_text.ceil_char_boundary(span.end.min(field_text.len()));
        let mask: String = char_range.clone().map(|_| char::from(MASK_BYTE)).collect();
        field_text.replace_range(char_range, &mask);
    }
}

/// Masks every character, escape and number in the tokens of `json_text` that the sorted and disjoint `spans` overlap.
/// A number becomes a string.
pub(super) fn mask_json(json_text: &mut String, spans: &[Span]) {
    let mut json_bytes = json_text.clone().into_bytes();
    for JsonToken { span: token_span, kind } in list_json_tokens(json_text.as_bytes()) {
        if !overlaps_any(spans, &token_span) {
            continue;
        }
        if kind == TokenKind::Number {
            mask_number(&mut json_bytes[token_span]);
            continue;
        }
        let mut offset = token_span.start;
        while let Some(character) = json_text[offset..token_span.end].chars().next() {
            let escape = decode_backslash_escape(&json_text.as_bytes()[offset..token_span.end]);
            let char_range = offset..offset + escape.map_or(character.len_utf8(), |(_, length)| length);
            offset = char_range.end;
            if overlaps_any(spans, &char_range) {
                for masked_offset in char_range {
                    json_bytes[masked_offset] = get_mask_byte(kind, masked_offset - token_span.start);
                }
            }
        }
    }
    *json_text = String::from_utf8(json_bytes).expect("only whole characters are masked");
}

fn mask_number(number_bytes: &mut [u8]) {
    if let [first_byte, inner_bytes @ .., last_byte] = number_bytes {
        *first_byte = b'"';
        inner_bytes.fill(MASK_BYTE);
        *last_byte = b'"';
    } else {
        // One byte is too short for a string.
        number_bytes.fill(b'0');
    }
}

/// Returns the byte that replaces the one at `token_offset` in a token of `token_kind`.
fn get_mask_byte(token_kind: TokenKind, token_offset: usize) -> u8 {
    let TokenKind::Key { member_index } = token_kind else { return MASK_BYTE };
    let digit_weight = KEY_DIGITS.len().pow((token_offset % KEY_DIGIT_COUNT) as u32);
    KEY_DIGITS[member_index / digit_weight % KEY_DIGITS.len()]
}

/// Returns whether `key` may be the result of masking. No field that the entry format defines has such a key.
pub(crate) fn may_be_masked_key(key: &str) -> bool {
    key.bytes().any(|byte| KEY_DIGITS.contains(&byte))
}
