//! Converts IDs that a spreadsheet or a data frame library wrote as floats, such as `7.0` or `1.2E+3`, to integers.

use annal_shared::ValidationError;
use jaq_json::{Num, Val};

use super::event::{get_string_bytes, new_string_value};

/// At and above this value, a 64-bit float cannot represent every integer.
pub(super) const MIN_INEXACT_INTEGER: u64 = 1 << 53;
/// The number of decimal digits in `MIN_INEXACT_INTEGER`.
const MAX_EXACT_DIGIT_COUNT: usize = 16;

/// Which strings may be floats. A JSON number is always examined.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FloatText {
    /// No string is a float, because the source distinguishes strings from numbers.
    Never,
    /// A string such as `7.0` may be a float.
    DecimalPoint,
    /// Also `7,0`, as in a CSV file whose delimiter is a semicolon.
    DecimalPointOrComma,
}

/// The result of parsing an ID in a float's notation.
#[derive(Debug, PartialEq)]
enum FloatId {
    Exact(i64),
    /// The notation may have dropped digits of the original ID.
    Rounded,
}

/// Returns the integer that `value` represents as a float, with the JSON type of `value`. Returns `None` for any
/// other value, and an error for `field` if the float may have lost digits.
pub(super) fn convert_float_id(
    field: &str,
    value: &Val,
    float_text: FloatText,
) -> Result<Option<Val>, ValidationError> {
    let float_id = match value {
        Val::Num(number @ (Num::Dec(_) | Num::Float(_))) => {
            parse_float_id(&number.to_string(), FloatText::Never)
        }
        _ if float_text == FloatText::Never => None,
        _ => get_string_bytes(value)
            .and_then(|bytes| str::from_utf8(bytes).ok())
            .and_then(|id_text| parse_float_id(id_text, float_text)),
    };
    match float_id {
        None => Ok(None),
        Some(FloatId::Exact(integer_id)) if matches!(value, Val::Num(_)) => {
            Ok(Num::from_str_radix(&integer_id.to_string(), 10).map(Val::Num))
        }
        Some(FloatId::Exact(integer_id)) => Ok(Some(new_string_value(&integer_id.to_string()))),
        Some(FloatId::Rounded) => Err(ValidationError::field(
            field,
            "is a floating-point number that may have lost digits of the ID; export the column as text or integers",
        )),
    }
}

/// Returns `None` unless `id_text` is an integer in a float's notation. With `FloatText::Never`, `id_text` is a JSON
/// number. Otherwise it may be a text ID, so only the notations that programs write for floats are accepted.
fn parse_float_id(id_text: &str, float_text: FloatText) -> Option<FloatId> {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let unsigned_text = id_text.strip_prefix('-').unwrap_or(id_text);
    let (integer_digits, suffix) =
        unsigned_text.split_at(unsigned_text.bytes().position(|byte| !byte.is_ascii_digit())?);
    if integer_digits.is_empty() || (integer_digits.len() > 1 && integer_digits.starts_with('0')) {
        return None;
    }
    let (fraction, exponent) = match suffix.split_once(['e', 'E']) {
        Some((fraction, exponent)) => (fraction, Some(exponent)),
        None => (suffix, None),
    };
    let allows_comma = float_text == FloatText::DecimalPointOrComma || exponent.is_some();
    let fraction = match fraction.split_at_checked(1) {
        None if fraction.is_empty() => "",
        Some((".", digits)) if is_digits(digits) => digits,
        Some((",", digits)) if allows_comma && is_digits(digits) => digits,
        _ => return None,
    };
    let is_text = float_text != FloatText::Never;
    let mut exponent_value = 0;
    let mut is_spreadsheet_notation = false;
    if let Some(exponent) = exponent {
        let digits = exponent.strip_prefix('+').unwrap_or(exponent);
        let has_sign = digits.len() < exponent.len();
        // `12e3` and `1e5` may be hexadecimal.
        if !is_digits(digits) || (is_text && !has_sign && fraction.is_empty()) {
            return None;
        }
        exponent_value = digits.parse::<usize>().ok()?;
        is_spreadsheet_notation = is_text && has_sign && digits.len() > 1;
    } else if is_text && fraction.len() == 3 && integer_digits.len() <= 3 {
        // In `1.000`, the point may separate thousands.
        return None;
    }
    let (shifted_digits, remaining_fraction) = fraction.split_at(exponent_value.min(fraction.len()));
    if remaining_fraction.bytes().any(|digit| digit != b'0') {
        return None;
    }
    // A spreadsheet rounds to the digits that it shows: `1.23457E+11` represents a million different IDs.
    let zero_count = exponent_value - shifted_digits.len();
    if zero_count > MAX_EXACT_DIGIT_COUNT || (zero_count > 0 && is_spreadsheet_notation) {
        return Some(FloatId::Rounded);
    }
    let sign = &id_text[..id_text.len() - unsigned_text.len()];
    Some(match [sign, integer_digits, shifted_digits, &"0".repeat(zero_count)].concat().parse::<i64>() {
        Ok(id) if id.unsigned_abs() < MIN_INEXACT_INTEGER => FloatId::Exact(id),
        _ => FloatId::Rounded,
    })
}
