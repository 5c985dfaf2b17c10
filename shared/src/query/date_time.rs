//! Compares ISO 8601 dates and times at the precision of a range's bound.

use std::cmp::Ordering;

use jiff::SignedDuration;
use jiff::civil::DateTime;

const DATE_BYTES: usize = "2026-03-04".len();
/// The length of a local time with nanoseconds, the highest precision that `jiff` parses.
const MAX_LOCAL_BYTES: usize = "2026-03-04T10:00:00.000000000".len();
/// The digits that complete a date without a day. Every later missing digit is 0.
const DEFAULT_DATE_DIGITS: &[u8] = b"00000101";

/// Compares `value` with `bound_text`, which both start with a date. If both have a UTC offset, it compares instants,
/// and otherwise local times. `value` is truncated to the bound's precision, so `<=2026-03-04` includes that day.
pub(super) fn compare_date_times(value: &str, bound_text: &str) -> Ordering {
    let (local_value, value_suffix) = split_local_part(value);
    let (local_bound, bound_suffix) = split_local_part(bound_text);
    let bound_offset = parse_offset(bound_suffix);
    if bound_offset.is_none() && !bound_suffix.is_empty() {
        // A bound that is not ISO 8601, such as `2026-03-04_10-00`, is compared as text.
        return value.bytes().take(bound_text.len()).cmp(bound_text.bytes());
    }
    let converted_value = bound_offset
        .and_then(|bound_offset| shift_local_time(local_value, bound_offset - parse_offset(value_suffix)?));
    let value_digits = || iter_digits(converted_value.as_deref().unwrap_or(local_value));
    let padding_digits = DEFAULT_DATE_DIGITS.iter().copied().chain(std::iter::repeat(b'0'));
    let padded_digits = value_digits().chain(padding_digits.skip(value_digits().count()));
    padded_digits.take(iter_digits(local_bound).count()).cmp(iter_digits(local_bound))
}

fn iter_digits(local_text: &str) -> impl Iterator<Item = u8> {
    local_text.bytes().filter(u8::is_ascii_digit)
}

/// Splits `date_text` after its date and optional time of day. A space may replace the `T` between them.
fn split_local_part(date_text: &str) -> (&str, &str) {
    let is_date_byte = |byte: &u8| byte.is_ascii_digit() || *byte == b'-';
    let is_time_byte = |byte: &u8| byte.is_ascii_digit() || b":.,".contains(byte);
    let date_bytes = date_text.bytes().take(DATE_BYTES).take_while(is_date_byte).count();
    let time_bytes = match &date_text.as_bytes()[date_bytes..] {
        [b'T' | b't' | b' ', time_text @ ..] if time_text.first().is_some_and(u8::is_ascii_digit) => {
            1 + time_text.iter().copied().take_while(is_time_byte).count()
        }
        _ => 0,
    };
    date_text.split_at(date_bytes + time_bytes)
}

/// Parses the UTC offset that starts `zone_suffix`: `Z`, `UTC`, `+02`, `+0200` or `+02:00`, after optional spaces.
fn parse_offset(zone_suffix: &str) -> Option<SignedDuration> {
    let mut suffix_words = zone_suffix.split([' ', '[']);
    let offset_text = suffix_words.find(|word| !word.is_empty())?;
    if matches!(offset_text, "Z" | "z" | "UTC") {
        return Some(SignedDuration::ZERO);
    }
    let offset_digits = offset_text.strip_prefix(['+', '-'])?.replacen(':', "", 1);
    let (hour_text, minute_text) = offset_digits.split_at_checked(2)?;
    let hour_count: u8 = hour_text.parse().ok()?;
    let minute_count: u8 = if minute_text.is_empty() { 0 } else { minute_text.parse().ok()? };
    let offset = SignedDuration::from_mins(i64::from(hour_count) * 60 + i64::from(minute_count));
    Some(if offset_text.starts_with('-') { -offset } else { offset })
}

/// Adds `offset_difference` to the ASCII `local_text`. Returns `None` if either time is not a valid `DateTime`.
fn shift_local_time(local_text: &str, offset_difference: SignedDuration) -> Option<String> {
    let local_time: DateTime = local_text[..local_text.len().min(MAX_LOCAL_BYTES)].parse().ok()?;
    Some(local_time.checked_add(offset_difference).ok()?.to_string())
}
