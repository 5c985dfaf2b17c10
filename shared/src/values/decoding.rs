//! Decodes backslash escapes and percent-encoding, and tracks which stored bytes each decoded byte came from.

use super::edit::Span;
use crate::text::MAX_EMBEDDED_JSON_DEPTH;

/// A URL in the parameter of another URL is encoded twice.
const MAX_PERCENT_DECODING_PASSES: usize = 2;

/// A text that was derived from a field's stored text.
#[derive(Default)]
pub(super) struct MappedText {
    pub text_bytes: Vec<u8>,
    /// For each byte of `text_bytes`, the start and end offset of the stored character or escape that it came from.
    pub origins: Vec<(u32, u32)>,
}

/// Returns the character or byte that starts the input, and the length of its escape.
type Decoder<T> = fn(&[u8]) -> Option<(T, usize)>;

impl MappedText {
    /// Copies the `span` of `field_bytes`.
    pub fn from_span(field_bytes: &[u8], span: Span) -> Self {
        let origins = (span.start as u32..span.end as u32).map(|offset| (offset, offset + 1)).collect();
        Self { text_bytes: field_bytes[span].to_vec(), origins }
    }

    /// Returns the stored bytes that the non-empty `text_range` came from.
    pub fn get_origin(&self, text_range: Span) -> (u32, u32) {
        (self.origins[text_range.start].0, self.origins[text_range.end - 1].1)
    }

    pub fn append_bytes(&mut self, new_bytes: &[u8], origin: (u32, u32)) {
        self.text_bytes.extend_from_slice(new_bytes);
        self.origins.resize(self.text_bytes.len(), origin);
    }

    /// Decodes one level of JSON escapes. Returns `None` if there is none.
    pub fn decode_backslashes(&self) -> Option<Self> {
        self.decode_escapes(b'\\', decode_backslash_escape, |decoded_text, character, origin| {
            decoded_text.append_bytes(character.encode_utf8(&mut [0; 4]).as_bytes(), origin);
        })
    }

    /// Decodes one level of percent-encoding. Returns `None` if there is none.
    fn decode_percents(&self) -> Option<Self> {
        self.decode_escapes(b'%', decode_percent_escape, |decoded_text, byte, origin| {
            decoded_text.append_bytes(&[byte], origin);
        })
    }

    /// Removes NUL bytes, which converts UTF-16 text in the Latin-1 range. Returns `None` if there is none.
    pub fn remove_nul_bytes(&self) -> Option<Self> {
        self.decode_escapes(0, |_| Some(((), 1)), |_, (), _| {})
    }

    /// Replaces each escape that starts with `marker_byte` and that `decode_escape` accepts.
    fn decode_escapes<T>(
        &self,
        marker_byte: u8,
        decode_escape: Decoder<T>,
        append_decoded: impl Fn(&mut Self, T, (u32, u32)),
    ) -> Option<Self> {
        memchr::memchr(marker_byte, &self.text_bytes)?;
        let mut decoded_text = Self::default();
        let mut offset = 0;
        while let Some(&byte) = self.text_bytes.get(offset) {
            if byte == marker_byte
                && let Some((decoded_item, escape_length)) = decode_escape(&self.text_bytes[offset..])
            {
                append_decoded(
                    &mut decoded_text,
                    decoded_item,
                    self.get_origin(offset..offset + escape_length),
                );
                offset += escape_length;
            } else {
                decoded_text.append_bytes(&[byte], self.origins[offset]);
                offset += 1;
            }
        }
        (decoded_text.text_bytes.len() < self.text_bytes.len()).then_some(decoded_text)
    }

    /// Calls `visit_form` with this text, and with its result after every sequence of decodings. The undecoded forms
    /// are visited too, because `\` and `%` may be literal, as in `CORP\nancy`.
    pub fn visit_decoded_forms(&self, visit_form: &mut impl FnMut(&Self)) {
        self.visit_forms_within(MAX_EMBEDDED_JSON_DEPTH, MAX_PERCENT_DECODING_PASSES, visit_form);
    }

    fn visit_forms_within(
        &self,
        backslash_passes: usize,
        percent_passes: usize,
        visit_form: &mut impl FnMut(&Self),
    ) {
        visit_form(self);
        if backslash_passes > 0
            && let Some(decoded_text) = self.decode_backslashes()
        {
            decoded_text.visit_forms_within(backslash_passes - 1, percent_passes, visit_form);
        }
        if percent_passes > 0
            && let Some(decoded_text) = self.decode_percents()
        {
            decoded_text.visit_forms_within(backslash_passes, percent_passes - 1, visit_form);
        }
    }
}

/// Returns the character of the JSON escape that starts `input`, and the escape's length.
pub(super) fn decode_backslash_escape(input: &[u8]) -> Option<(char, usize)> {
    let character = match input.strip_prefix(b"\\")?.first()? {
        b'u' => {
            let code_unit = parse_hex_digits(input.get(2..6)?)?;
            if let Some(character) = char::from_u32(code_unit.into()) {
                return Some((character, 6));
            }
            let low_surrogate = parse_hex_digits(input.get(6..12)?.strip_prefix(b"\\u")?)?;
            return Some((char::decode_utf16([code_unit, low_surrogate]).next()?.ok()?, 12));
        }
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        byte @ (b'"' | b'\\' | b'/') => char::from(*byte),
        _ => return None,
    };
    Some((character, 2))
}

/// Returns the byte of the percent escape that starts `input`, and the escape's length.
pub(super) fn decode_percent_escape(input: &[u8]) -> Option<(u8, usize)> {
    Some((parse_hex_digits(input.strip_prefix(b"%")?.get(..2)?)? as u8, 3))
}

fn parse_hex_digits(digits: &[u8]) -> Option<u16> {
    digits.iter().try_fold(0, |number, digit| Some(number << 4 | char::from(*digit).to_digit(16)? as u16))
}
