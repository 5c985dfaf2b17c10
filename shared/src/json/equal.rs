//! Equality of JSON values, ignoring key order, string escapes and number notation.

use std::borrow::Cow;

use jiter::{Jiter, Peek};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{JsonNode, JsonReader};
use crate::limits::MAX_JSON_DEPTH;

/// Returns whether two JSON texts have the same value. An invalid text equals only an identical text.
pub(crate) fn is_equal(left: &str, right: &str) -> bool {
    if left == right {
        return true;
    }
    // `JsonNode::parse` accepts a repeated key, and `JsonReader` rejects it.
    let is_valid = |json_text| JsonReader::new(json_text).read_value().is_ok();
    let Ok(left_node) = JsonNode::parse(left) else { return false };
    let Ok(right_node) = JsonNode::parse(right) else { return false };
    left_node == right_node && is_valid(left) && is_valid(right)
}

/// Hashes a JSON text. Texts for which [`is_equal`] is true have the same hash.
pub(crate) fn hash_value(json_text: &str) -> u64 {
    let mut parser = Jiter::new(json_text.as_bytes());
    let value_type = parser.peek().ok();
    value_type
        .and_then(|value_type| hash_next_value(&mut parser, value_type, json_text, MAX_JSON_DEPTH))
        .unwrap_or_else(|| xxh3_64(json_text.as_bytes()))
}

/// Hashes the next value of `parser`, which reads `json_text`, without building a tree. Returns `None` if the value is
/// invalid or has more than `remaining_depth` levels. Each seed is the first character of its JSON type.
fn hash_next_value(
    parser: &mut Jiter,
    value_type: Peek,
    json_text: &str,
    remaining_depth: usize,
) -> Option<u64> {
    match value_type {
        Peek::String => Some(xxh3_64_with_seed(parser.known_str().ok()?.as_bytes(), b'"'.into())),
        Peek::Array => {
            let mut array_hash = u64::from(b'[');
            let mut next_item = parser.known_array().ok()?;
            while let Some(item_type) = next_item {
                let item_hash =
                    hash_next_value(parser, item_type, json_text, remaining_depth.checked_sub(1)?)?;
                array_hash = xxh3_64_with_seed(&item_hash.to_le_bytes(), array_hash);
                next_item = parser.array_step().ok()?;
            }
            Some(array_hash)
        }
        Peek::Object => {
            // A sum does not depend on the order of the members.
            let mut object_hash = u64::from(b'{');
            let mut next_key_hash = parser.known_object().ok()?.map(|key| xxh3_64(key.as_bytes()));
            while let Some(key_hash) = next_key_hash {
                let member_type = parser.peek().ok()?;
                let value_hash =
                    hash_next_value(parser, member_type, json_text, remaining_depth.checked_sub(1)?)?;
                object_hash =
                    object_hash.wrapping_add(xxh3_64_with_seed(&value_hash.to_le_bytes(), key_hash));
                next_key_hash = parser.next_key().ok()?.map(|key| xxh3_64(key.as_bytes()));
            }
            Some(object_hash)
        }
        _ => {
            let start_index = parser.current_index();
            parser.known_skip(value_type).ok()?;
            let scalar_text = &json_text[start_index..parser.current_index()];
            let comparable_text =
                if value_type.is_num() { to_comparable_text(scalar_text) } else { scalar_text.into() };
            Some(xxh3_64(comparable_text.as_bytes()))
        }
    }
}

/// Numbers are compared by their exact value, in any notation.
impl PartialEq for JsonNode {
    fn eq(&self, other_node: &Self) -> bool {
        match (self, other_node) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(left), Self::Bool(right)) => left == right,
            (Self::Number(left), Self::Number(right)) => {
                to_comparable_text(left.get()) == to_comparable_text(right.get())
            }
            (Self::String(left), Self::String(right)) => left == right,
            (Self::Array(left), Self::Array(right)) => left == right,
            (Self::Object(left), Self::Object(right)) => left == right,
            _ => false,
        }
    }
}

/// Returns the normalized notation of `number_text`, or `number_text` itself if it has none.
fn to_comparable_text(number_text: &str) -> Cow<'_, str> {
    normalize_number(number_text).map_or(Cow::Borrowed(number_text), Cow::Owned)
}

/// Formats a number in one lossless notation: `1.50`, `15e-1` and `1.5` all become `15e-1`. Returns `None` if the
/// exponent does not fit in 64 bits.
fn normalize_number(number_text: &str) -> Option<String> {
    let (sign, unsigned_text) =
        number_text.strip_prefix('-').map_or(("", number_text), |magnitude| ("-", magnitude));
    let (mantissa, exponent) = unsigned_text.split_once(['e', 'E']).unwrap_or((unsigned_text, "0"));
    let (integer_part, fraction_part) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [integer_part, fraction_part].concat();
    let significant_digits = digits.trim_end_matches('0');
    let exponent = i128::from(exponent.parse::<i64>().ok()?) + integer_part.len() as i128
        - significant_digits.len() as i128;
    Some(match significant_digits.trim_start_matches('0') {
        "" => "0".to_owned(),
        significant_digits => format!("{sign}{significant_digits}e{exponent}"),
    })
}
