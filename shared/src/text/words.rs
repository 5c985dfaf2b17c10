//! Normalizes text and splits it into words. Entries and queries use the same tokenization.

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// The token between two strings, which prevents a phrase from matching across them.
const STRING_SEPARATOR: &str = "\n";

/// The initial buffer size for the words of one entry or clause.
const INITIAL_CAPACITY_BYTES: usize = 512;

/// Normalized words, each with a space before and after it, so that phrase matching is a substring search.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenizedText(String);

impl TokenizedText {
    pub(super) fn new() -> Self {
        let mut words = String::with_capacity(INITIAL_CAPACITY_BYTES);
        words.push(' ');
        Self(words)
    }

    /// Prevents a phrase from continuing from the words so far into the next ones.
    pub(super) fn end_phrase(&mut self) {
        // The buffer contains more than its initial space only if an earlier string had words.
        if self.0.len() > 1 {
            self.0.push_str(STRING_SEPARATOR);
            self.0.push(' ');
        }
    }

    /// Appends the words of `source_text`.
    pub(super) fn append_text(&mut self, source_text: &str) {
        if source_text.is_ascii() {
            for byte in source_text.bytes() {
                if byte.is_ascii_alphanumeric() {
                    self.0.push(byte.to_ascii_lowercase().into());
                } else {
                    self.end_word();
                }
            }
        } else {
            // The final NFC step recomposes kana and Hangul, which NFKD decomposes although they have no accents to
            // remove.
            source_text
                .nfkd()
                .default_case_fold()
                .nfkd()
                .filter(|character| !is_accent_or_invisible(*character))
                .nfc()
                .for_each(|character| self.append_char(character));
        }
        self.end_word();
    }

    /// Appends one normalized character. An emoji, or a character of a script without spaces, is a word by itself.
    fn append_char(&mut self, character: char) {
        let is_emoji = matches!(character, '\u{2600}'..='\u{27bf}' | '\u{1f300}'..='\u{1faff}');
        if is_emoji
            || is_written_without_spaces(character)
                && (character.is_alphanumeric() || is_combining_mark(character))
        {
            self.end_word();
            self.0.push(character);
            self.end_word();
        } else if let Some(ascii_letters) = transliterate_letter(character) {
            self.0.push_str(ascii_letters);
        } else if character.is_alphanumeric() || is_combining_mark(character) {
            self.0.push(character);
        } else {
            self.end_word();
        }
    }

    /// Appends the space that terminates the current word, unless there is no current word.
    fn end_word(&mut self) {
        if !self.0.ends_with(' ') {
            self.0.push(' ');
        }
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }

    pub fn iter_words(&self) -> impl Iterator<Item = &str> {
        self.0.split_ascii_whitespace()
    }
}

/// Returns whether `character` is an accent or is invisible. The vowel signs of Indic scripts count as letters and
/// are retained.
fn is_accent_or_invisible(character: char) -> bool {
    // The ranges contain the combining diacritics, the Hebrew and Arabic vowel marks, and the variation selectors.
    let is_accent = matches!(character,
        '\u{300}'..='\u{36f}' | '\u{591}'..='\u{5c7}' | '\u{64b}'..='\u{65f}' | '\u{670}' | '\u{1ab0}'..='\u{1aff}'
        | '\u{1dc0}'..='\u{1dff}' | '\u{20d0}'..='\u{20ff}' | '\u{fe00}'..='\u{fe2f}' | '\u{e0100}'..='\u{e01ef}');
    // The invisible characters are the soft hyphen, and the zero-width and bidirectional format characters.
    (is_accent && is_combining_mark(character))
        || matches!(character, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// Returns the ASCII form of a letter that users commonly type in ASCII but that Unicode does not decompose.
fn transliterate_letter(character: char) -> Option<&'static str> {
    Some(match character {
        'æ' => "ae",
        'đ' | 'ð' => "d",
        'ħ' => "h",
        'ı' => "i",
        'ł' => "l",
        'ø' => "o",
        'œ' => "oe",
        'þ' => "th",
        _ => return None,
    })
}

/// Returns whether `character` is Thai, Lao, Myanmar, Khmer, kana, Han or Hangul. Hangul is included because Korean
/// attaches particles to words.
fn is_written_without_spaces(character: char) -> bool {
    matches!(character,
        '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{2e80}'..='\u{9fff}'
        | '\u{ac00}'..='\u{d7ff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}
