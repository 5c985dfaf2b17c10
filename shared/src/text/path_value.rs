//! The short values of `details`, which the search index records with their paths.

use crate::query::trim_fraction_zeros;

/// Longer values are mostly unique, so their words alone select few entries.
const MAX_VALUE_BYTES: usize = 16;

/// A scalar in `details` that equals only a query's value with the same text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PathValue<'a> {
    /// The keys that lead to the value, each followed by a dot.
    pub path: &'a str,
    pub value: &'a str,
}

impl<'a> PathValue<'a> {
    /// Returns `None` if `value` is long, or has escapes, nested JSON or another notation.
    pub(crate) fn new(path: &'a str, value: &'a str) -> Option<Self> {
        let is_plain_byte = |byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'\\' | b'%' | b'{' | b'[');
        let is_plain = value.len() <= MAX_VALUE_BYTES && value.bytes().all(is_plain_byte);
        (is_plain && (!value.ends_with('0') || trim_fraction_zeros(value) == value))
            .then_some(Self { path, value })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_accepts_only_short_values_with_one_notation() {
        for (value, is_accepted) in [
            ("m6i.large", true),
            ("100", true),
            ("19.90", false),
            ("[1]", false),
            ("a%20b", false),
            ("é", false),
        ] {
            assert_eq!(PathValue::new("key.", value).is_some(), is_accepted, "{value}");
        }
    }
}
