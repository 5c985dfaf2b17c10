//! Excludes stored bytes that cannot contain a value, at a few bytes a CPU cycle and without parsing them.
//!
//! Each value has an anchor: a piece that every occurrence contains. An anchor is either stored literally, in some
//! ASCII letter case, or one of its characters is stored indirectly: as an escape, or as a non-ASCII character that
//! folds to it.

use std::collections::BTreeSet;

use memchr::memmem::Finder;

use super::decoding::{decode_backslash_escape, decode_percent_escape};
use super::folding::fold_char;

/// A shorter ASCII anchor is less selective than one non-ASCII character.
const MIN_ASCII_ANCHOR_BYTES: usize = 4;
/// No character above this one has a case folding or a decomposition.
const MAX_FOLDED_CHAR: char = '\u{2fa1d}';
/// The non-ASCII characters whose folded form starts or ends with an ASCII character that no accent follows.
pub(super) const ASCII_FOLDING_CHARS: &str = "ßİıŉſẚẞ\u{212a}ﬀﬁﬂﬃﬄﬅﬆ\u{37e}\u{1fef}";

/// A test that has no false negatives for [`ValueMatcher::match_entry`](super::ValueMatcher::match_entry).
pub struct Prefilter {
    ascii_anchors: Vec<Finder<'static>>,
    /// The characters that fold to a part of an anchor, and those that start a nested escape.
    source_chars: BTreeSet<char>,
    /// The distinct first bytes of the non-ASCII `source_chars`.
    lead_bytes: Vec<u8>,
    unicode_escape_finder: Finder<'static>,
    /// Whether some value has no anchor, so that nothing can be excluded.
    accepts_all: bool,
}

impl Prefilter {
    pub(super) fn new(folded_values: &[String]) -> Self {
        let mut ascii_anchors = Vec::new();
        let mut anchor_chars = BTreeSet::new();
        let mut accepts_all = false;
        for folded_value in folded_values {
            let ascii_anchor = select_ascii_anchor(folded_value);
            match folded_value.chars().find(|character| !character.is_ascii()) {
                Some(character) if ascii_anchor.len() < MIN_ASCII_ANCHOR_BYTES => {
                    anchor_chars.insert(character);
                }
                _ => {
                    accepts_all |= ascii_anchor.is_empty();
                    anchor_chars.extend(ascii_anchor.chars());
                    ascii_anchors.push(Finder::new(ascii_anchor).into_owned());
                }
            }
        }
        let source_chars = list_source_chars(&anchor_chars);
        let non_ascii_chars = source_chars.iter().filter(|character| !character.is_ascii());
        let mut lead_bytes: Vec<_> =
            non_ascii_chars.map(|character| character.encode_utf8(&mut [0; 4]).as_bytes()[0]).collect();
        lead_bytes.dedup();
        Self {
            ascii_anchors,
            source_chars,
            lead_bytes,
            unicode_escape_finder: Finder::new(b"\\u"),
            accepts_all,
        }
    }

    /// Returns false if no text within `stored_bytes` contains a value. `lowercase_buffer` is scratch space.
    pub fn may_match(&self, stored_bytes: &[u8], lowercase_buffer: &mut Vec<u8>) -> bool {
        lowercase_buffer.clear();
        lowercase_buffer.extend(stored_bytes.iter().map(u8::to_ascii_lowercase));
        self.accepts_all
            || self.ascii_anchors.iter().any(|anchor| anchor.find(lowercase_buffer).is_some())
            || self.has_source_escape(stored_bytes)
            || self.has_non_ascii_source_char(stored_bytes)
    }

    fn has_source_escape(&self, stored_bytes: &[u8]) -> bool {
        let is_source_unicode_escape = |offset: usize| match decode_backslash_escape(&stored_bytes[offset..])
        {
            Some((character, _)) => self.source_chars.contains(&character),
            // A surrogate pair in embedded JSON has several backslashes between its halves.
            None => matches!(stored_bytes.get(offset + 2), Some(b'd' | b'D')),
        };
        let is_source_percent_escape = |offset: usize| {
            decode_percent_escape(&stored_bytes[offset..]).is_some_and(|(byte, _)| {
                self.source_chars.contains(&char::from(byte)) || self.lead_bytes.contains(&byte)
            })
        };
        self.unicode_escape_finder.find_iter(stored_bytes).any(is_source_unicode_escape)
            || memchr::memchr_iter(b'%', stored_bytes).any(is_source_percent_escape)
    }

    fn has_non_ascii_source_char(&self, stored_bytes: &[u8]) -> bool {
        let is_source_char = |offset: usize| {
            let char_length = stored_bytes[offset].leading_ones() as usize;
            let char_text =
                stored_bytes[offset..].get(..char_length).and_then(|bytes| str::from_utf8(bytes).ok());
            char_text.is_some_and(|char_text| {
                char_text.chars().all(|character| self.source_chars.contains(&character))
            })
        };
        self.lead_bytes.chunks(3).any(|lead_bytes| {
            let get_lead_byte = |index: usize| lead_bytes[index % lead_bytes.len()];
            memchr::memchr3_iter(get_lead_byte(0), get_lead_byte(1), get_lead_byte(2), stored_bytes)
                .any(is_source_char)
        })
    }
}

/// Returns the longest run of ASCII characters in `folded_value` that have no short escape. It omits a character that
/// a non-ASCII one follows, because the two may be stored as one accented letter.
fn select_ascii_anchor(folded_value: &str) -> &str {
    let is_separator = |character: char| !character.is_ascii_graphic() || "\"\\/".contains(character);
    let runs = folded_value.split_inclusive(is_separator).map(|piece| match piece.chars().next_back() {
        Some(separator) if is_separator(separator) => {
            let run_length = piece.len() - separator.len_utf8();
            &piece[..run_length.saturating_sub(usize::from(!separator.is_ascii()))]
        }
        _ => piece,
    });
    runs.max_by_key(|run| run.len()).unwrap_or_default()
}

/// Returns every character that can be stored in place of one of `anchor_chars`.
fn list_source_chars(anchor_chars: &BTreeSet<char>) -> BTreeSet<char> {
    let folds_to = |character: char, is_eligible: fn(&char) -> bool| {
        let mut is_source = false;
        fold_char(character, |folded_char| {
            is_source |= is_eligible(&folded_char) && anchor_chars.contains(&folded_char)
        });
        is_source
    };
    let mut source_chars = BTreeSet::from(['%', '\\']);
    source_chars.extend(anchor_chars);
    let ascii_candidates = ('\0'..='\x7f').chain(ASCII_FOLDING_CHARS.chars());
    source_chars.extend(ascii_candidates.filter(|character| folds_to(*character, char::is_ascii)));
    if anchor_chars.iter().any(|character| !character.is_ascii()) {
        let candidates = '\u{80}'..=MAX_FOLDED_CHAR;
        source_chars.extend(
            candidates.filter(|character| folds_to(*character, |folded_char| !folded_char.is_ascii())),
        );
    }
    source_chars
}
