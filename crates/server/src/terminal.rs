//! Escapes untrusted text for a terminal.

/// Escapes control characters, which a terminal would interpret, and bidirectional marks, which reorder text.
pub fn escape_text(untrusted_text: &str) -> String {
    let is_direction_mark = |character| matches!(character, '\u{061c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut escaped_text = String::with_capacity(untrusted_text.len());
    for character in untrusted_text.chars() {
        if character.is_control() || is_direction_mark(character) {
            escaped_text.extend(character.escape_default())
        } else {
            escaped_text.push(character)
        }
    }
    escaped_text
}

/// Like `escape_text`, but preserves line breaks.
pub fn escape_lines(untrusted_text: &str) -> String {
    untrusted_text.lines().map(escape_text).collect::<Vec<_>>().join("\n")
}
