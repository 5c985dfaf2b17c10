//! Decodes the escapes that would otherwise be tokenized as part of a word: those of JSON inside a string, terminal
//! control sequences such as colour codes, and percent-encoding.

use std::borrow::Cow;

use jiter::Jiter;
use percent_encoding::percent_decode_str;

/// The maximum number of levels of JSON inside strings that a search decodes, and that a path enters.
pub const MAX_EMBEDDED_JSON_DEPTH: usize = 4;
/// The number of times that percent-encoding is decoded. A URL in the parameter of another URL is encoded twice.
const MAX_PERCENT_DECODING_PASSES: usize = 2;
/// The start of an ANSI control sequence.
const CONTROL_SEQUENCE_INTRODUCER: &str = "\u{1b}[";

/// Calls `visit_form` with each searchable form of `raw_text`, and with whether it is the first form.
///
/// Percent-encoded text is visited both encoded and decoded, because `%` may be literal, as in `50%done`, and because
/// users search for URLs as they see them.
pub fn visit_decoded_forms(raw_text: &str, visit_form: &mut impl FnMut(&str, bool)) {
    if memchr::memchr3(b'\\', b'%', 0x1b, raw_text.as_bytes()).is_none() {
        return visit_form(raw_text, true);
    }
    let unescaped_text = unescape_embedded_json(raw_text, MAX_EMBEDDED_JSON_DEPTH);
    let mut visible_text = strip_control_sequences(&unescaped_text);
    visit_form(&visible_text, true);
    for _ in 0..MAX_PERCENT_DECODING_PASSES {
        let Cow::Owned(decoded_text) = percent_decode_str(&visible_text).decode_utf8_lossy() else { break };
        visit_form(&decoded_text, false);
        visible_text = decoded_text.into();
    }
}

/// Returns whether all of `candidate_text` is a valid JSON object or array.
pub fn is_json_container(candidate_text: &str) -> bool {
    candidate_text.trim_start().starts_with(['{', '[']) && is_valid_json(candidate_text)
}

fn is_valid_json(candidate_text: &str) -> bool {
    let mut parser = Jiter::new(candidate_text.as_bytes());
    parser.next_skip().and_then(|()| parser.finish()).is_ok()
}

/// Replaces each ANSI control sequence in `raw_text` with a space.
pub fn strip_control_sequences(raw_text: &str) -> Cow<'_, str> {
    let Some((leading_text, suffix)) = raw_text.split_once(CONTROL_SEQUENCE_INTRODUCER) else {
        return raw_text.into();
    };
    let mut visible_text = leading_text.to_owned();
    for sequence_and_text in suffix.split(CONTROL_SEQUENCE_INTRODUCER) {
        let after_parameters =
            sequence_and_text.trim_start_matches(|character| matches!(character, '0'..='?'));
        let after_command = after_parameters.strip_prefix(|character: char| character.is_ascii_alphabetic());
        visible_text.extend([" ", after_command.unwrap_or(sequence_and_text)]);
    }
    visible_text.into()
}

/// Returns the index at which JSON starts in `raw_text`. The JSON may follow other text, and may be truncated.
/// Backslashes elsewhere are literal, as in `C:\new`.
fn find_json_start(raw_text: &str) -> Option<usize> {
    // A quoted Windows path can be a valid JSON string, so a string needs an escape that a path would not have.
    let is_json_string = raw_text.starts_with('"')
        && (raw_text.contains("\\u") || raw_text.contains("\\\""))
        && is_valid_json(raw_text);
    if is_json_string || is_json_container(raw_text) {
        return Some(0);
    }
    let mut bracket_indexes = raw_text.match_indices(['{', '[']).map(|(index, _)| index);
    bracket_indexes.find(|index| raw_text[index + 1..].trim_start().starts_with('"'))
}

/// Decodes the string literals of any JSON in `raw_text`, to `remaining_depth` levels of embedding.
fn unescape_embedded_json(raw_text: &str, remaining_depth: usize) -> Cow<'_, str> {
    let needs_decoding = remaining_depth > 0 && raw_text.contains('\\');
    let Some(json_start) = needs_decoding.then(|| find_json_start(raw_text)).flatten() else {
        return raw_text.into();
    };
    let (leading_text, mut remaining_text) = raw_text.split_at(json_start);
    let mut unescaped_text = leading_text.to_owned();
    while let Some(quote_index) = remaining_text.find('"') {
        let (punctuation, suffix) = remaining_text.split_at(quote_index);
        let (literal, suffix) = suffix.split_at(get_string_literal_length(suffix));
        unescaped_text.push_str(punctuation);
        match Jiter::new(literal.as_bytes()).with_allow_partial_strings().next_str() {
            Ok(string_value) => {
                unescaped_text.extend([
                    "\"",
                    &unescape_embedded_json(string_value, remaining_depth - 1),
                    "\"",
                ]);
            }
            Err(_) => unescaped_text.push_str(literal),
        }
        remaining_text = suffix;
    }
    unescaped_text.push_str(remaining_text);
    unescaped_text.into()
}

/// Returns the length of the string literal that starts `json_text`, or the length of `json_text` if it is unclosed.
fn get_string_literal_length(json_text: &str) -> usize {
    let mut is_escaped = false;
    let closing_index = json_text.bytes().skip(1).position(|byte| {
        let is_closing_quote = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_closing_quote
    });
    closing_index.map_or(json_text.len(), |closing_index| closing_index + 2)
}
