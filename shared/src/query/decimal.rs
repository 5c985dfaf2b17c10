//! Exact comparison of decimal numbers of any length. `f64` cannot distinguish integers above 2^53.

use std::cmp::Ordering;

/// A decimal number that borrows its digits. Its absolute value is `0.DIGITS` times 10 to the power of `exponent`.
pub(super) struct Decimal<'t> {
    /// The result of comparing the number with zero.
    sign: Ordering,
    /// The digits from the first nonzero digit to the last. The text may contain a decimal point, which is ignored.
    significant_digits: &'t str,
    exponent: i128,
}

impl<'t> Decimal<'t> {
    /// Parses a JSON number. Also accepts a `+` sign, leading zeros, and a fraction without an integer part.
    pub fn parse(number_text: &'t str) -> Option<Self> {
        let unsigned_text = number_text.strip_prefix(['-', '+']).unwrap_or(number_text);
        let (mantissa, exponent_text) = unsigned_text.split_once(['e', 'E']).unwrap_or((unsigned_text, "0"));
        let (integer_digits, fraction_digits) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let has_only_digits =
            integer_digits.bytes().chain(fraction_digits.bytes()).all(|byte| byte.is_ascii_digit());
        if !has_only_digits || mantissa.is_empty() || mantissa.ends_with('.') {
            return None;
        }
        let written_exponent = i128::from(exponent_text.parse::<i64>().ok()?);
        let leading_zero_count =
            mantissa.bytes().filter(|byte| *byte != b'.').take_while(|digit| *digit == b'0').count();
        let significant_digits = mantissa.trim_matches(['0', '.']);
        let sign = match significant_digits {
            "" => Ordering::Equal,
            _ if number_text.starts_with('-') => Ordering::Less,
            _ => Ordering::Greater,
        };
        let exponent = written_exponent + integer_digits.len() as i128 - leading_zero_count as i128;
        Some(Self { sign, significant_digits, exponent })
    }

    pub fn compare_to(&self, other_number: &Self) -> Ordering {
        let magnitude_order = self
            .exponent
            .cmp(&other_number.exponent)
            .then_with(|| self.iter_digits().cmp(other_number.iter_digits()));
        self.sign.cmp(&other_number.sign).then(match self.sign {
            Ordering::Less => magnitude_order.reverse(),
            Ordering::Equal => Ordering::Equal,
            Ordering::Greater => magnitude_order,
        })
    }

    fn iter_digits(&self) -> impl Iterator<Item = u8> {
        self.significant_digits.bytes().filter(u8::is_ascii_digit)
    }
}

/// Removes the zeros that end the fraction of `number_text`, so that `19.90` becomes `19.9` and `100.0` becomes
/// `100`. Returns any other text unchanged, including a number with an exponent.
pub(crate) fn trim_fraction_zeros(number_text: &str) -> &str {
    match number_text.split_once('.') {
        Some((_, fraction))
            if fraction.ends_with('0') && fraction.bytes().all(|byte| byte.is_ascii_digit()) =>
        {
            number_text.trim_end_matches('0').trim_end_matches('.')
        }
        _ => number_text,
    }
}
