//! Detects a masked key in serialized text that is not JSON, where a mask cannot replace its value.
//!
//! The formats are Python, Ruby, hstore, PHP's `serialize`, YAML, XML and form encoding. A word is a key only in a
//! position where one of them has keys, so that prose such as `reset password: requested` has none.

use std::borrow::Cow;

use annal_shared::mask::{MASK_PLACEHOLDER, Mask};

/// The characters that may enclose a key or a value. The backslash is included because it may escape a quote.
const QUOTE_CHARACTERS: [char; 3] = ['"', '\'', '\\'];
/// The encoded forms of characters that delimit a key.
const ENCODED_DELIMITERS: [(&str, &str); 5] =
    [("%5B", "["), ("%5b", "["), ("%5D", "]"), ("%5d", "]"), ("\\n", "\n")];

/// Returns whether `mask` matches any segment of `path`, such as `data.password` or `user[password]`.
pub(super) fn matches_any_segment(path: &str, mask: &Mask) -> bool {
    path.split(['.', '[', ']']).any(|segment| mask.matches_key(segment))
}

/// Returns whether `serialized_text` has a key that `mask` matches, with any value but `MASK_PLACEHOLDER`.
pub(super) fn has_exposed_key(serialized_text: &str, mask: &Mask) -> bool {
    let mut serialized_text = Cow::from(serialized_text);
    if serialized_text.contains(['%', '\\']) {
        for (encoded_delimiter, decoded_delimiter) in ENCODED_DELIMITERS {
            serialized_text = serialized_text.replace(encoded_delimiter, decoded_delimiter).into();
        }
    }
    let container_offset = serialized_text.find(['{', '[', '<']).unwrap_or(serialized_text.len());
    serialized_text.match_indices([':', '=', ';', '>']).any(|(separator_offset, _)| {
        let key_candidate =
            KeyCandidate::parse(&serialized_text[..separator_offset], container_offset < separator_offset);
        let (separator, value) = serialized_text[separator_offset..]
            .split_at(if serialized_text[separator_offset..].starts_with("=>") { 2 } else { 1 });
        let last_word = key_candidate.name.rsplit(' ').next().unwrap_or_default();
        let is_single_word = key_candidate.name.trim_start_matches([' ', '-']) == last_word;
        let is_word_masked = matches_any_segment(last_word, mask);
        let is_name_masked = mask.matches_key(key_candidate.name) || (is_single_word && is_word_masked);
        if !is_name_masked && !is_word_masked {
            return false;
        }
        let is_key = match separator {
            ":" => is_name_masked && key_candidate.is_at_member_start(),
            "=>" => {
                is_name_masked
                    && (key_candidate.is_quoted
                        || key_candidate.prefix.ends_with([',', ':'])
                        || key_candidate.is_at_member_start())
            }
            // `password=x` and `password = 'x'` are assignments in any position.
            "=" => {
                !serialized_text[..separator_offset].ends_with(' ')
                    || value.trim_start().starts_with(QUOTE_CHARACTERS)
                    || (is_name_masked && key_candidate.is_at_member_start())
            }
            // In PHP's `s:8:"password";s:1:"x";`, the value starts with a letter for its type.
            ";" => {
                is_name_masked
                    && key_candidate.is_quoted
                    && matches!(value.as_bytes(), [_, b':', ..] | [b'N', b';', ..])
            }
            _ => is_name_masked && key_candidate.prefix.ends_with('<'),
        };
        let value = value.trim_start().trim_start_matches(QUOTE_CHARACTERS);
        is_key && !value.is_empty() && !value.starts_with(MASK_PLACEHOLDER)
    })
}

/// The text before a separator.
struct KeyCandidate<'a> {
    /// All the text before `name`.
    prefix: &'a str,
    name: &'a str,
    /// Whether `name` is followed by a quote or by `]`.
    is_quoted: bool,
    /// Whether an opening bracket precedes the separator.
    is_in_container: bool,
}

impl<'a> KeyCandidate<'a> {
    /// Parses the key at the end of `text_before_separator`.
    fn parse(text_before_separator: &'a str, is_in_container: bool) -> Self {
        let text_before_separator = text_before_separator.trim_end();
        let is_quote = |character| QUOTE_CHARACTERS.contains(&character) || character == ']';
        let unquoted_text = text_before_separator.trim_end_matches(is_quote);
        let is_quoted = unquoted_text.len() < text_before_separator.len();
        let prefix = unquoted_text.trim_end_matches(|character: char| {
            if is_quoted {
                // PHP separates the name of a private property from its class with NUL.
                !is_quote(character) && !matches!(character, '[' | '\0')
            } else {
                character.is_alphanumeric() || matches!(character, '_' | '-' | ' ' | '.')
            }
        });
        Self { prefix, name: &unquoted_text[prefix.len()..], is_quoted, is_in_container }
    }

    /// Returns whether the key starts a line, as in YAML, or a member of a container.
    fn is_at_member_start(&self) -> bool {
        // A Ruby symbol starts with `:`, and an item of a YAML list with `-`.
        let prefix = self.prefix.trim_end_matches(['"', '\'', '\\', ' ', '\t', ':', '-']);
        prefix.is_empty()
            || prefix.ends_with(['\n', '\r'])
            || (self.is_in_container && (self.is_quoted || prefix.ends_with(['{', '[', '(', ','])))
    }
}
