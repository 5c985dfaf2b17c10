//! Finds values in an entry or a reject, and converts their occurrences to edits.

use std::collections::BTreeSet;

use memchr::memmem::Finder;
use unicode_normalization::char::is_combining_mark;

use super::decoding::MappedText;
use super::edit::{FieldChange, FieldEdit, Span, merge_spans};
use super::field_path::{FieldPath, visit_fields};
use super::folding::{fold_mapped_text, fold_text};
use super::masking::list_json_tokens;
use super::pseudonym::Pseudonym;
use super::target::{MAX_RECORD_EDITS, REDACTED_DETAIL};
use super::{Prefilter, PseudonymSeed};
use crate::limits::MAX_IDENTIFIER_BYTES;
use crate::{Entry, InvalidValue, RejectedRecord};

/// The maximum number of values in one scan.
const MAX_VALUE_COUNT: usize = 32;
/// A shorter substring would match most entries.
const MIN_SUBSTRING_BYTES: usize = 3;

/// The occurrences of values in one record.
#[derive(Debug, Default)]
pub struct RecordMatch {
    /// Empty if the record has no occurrence.
    pub edits: Vec<FieldEdit>,
    /// Whether some occurrence adjoins a letter or digit, as `U42` does in `xU42`.
    pub is_inside_word: bool,
}

/// Finds any of some values as a substring, in any letter case, and through escapes. It does not implement `Debug`, so
/// that no log line can contain the values.
pub struct ValueMatcher {
    folded_values: Vec<String>,
    finders: Vec<Finder<'static>>,
    matches_whole_words: bool,
}

/// The occurrences in one field, as the offsets of their stored bytes.
#[derive(Default)]
struct FieldOccurrences {
    whole_words: BTreeSet<(u32, u32)>,
    partial_words: BTreeSet<(u32, u32)>,
}

impl ValueMatcher {
    /// Validates `values`. If `matches_whole_words`, an occurrence that adjoins a letter or digit is ignored.
    pub fn new(values: &[String], matches_whole_words: bool) -> Result<Self, InvalidValue> {
        if !(1..=MAX_VALUE_COUNT).contains(&values.len()) {
            return Err(InvalidValue("must be 1 to 32 values"));
        }
        if values
            .iter()
            .any(|value| value.len() > MAX_IDENTIFIER_BYTES || !value.contains(char::is_alphanumeric))
        {
            return Err(InvalidValue("must have a letter or a digit, and at most 1,024 bytes"));
        }
        if !matches_whole_words && values.iter().any(|value| value.trim().len() < MIN_SUBSTRING_BYTES) {
            return Err(InvalidValue("must have at least 3 bytes, unless only whole words match"));
        }
        let folded_values: Vec<_> = values.iter().map(|value| fold_text(value.trim())).collect();
        let finders =
            folded_values.iter().map(|folded_value| Finder::new(folded_value).into_owned()).collect();
        Ok(Self { folded_values, finders, matches_whole_words })
    }

    pub fn build_prefilter(&self) -> Prefilter {
        Prefilter::new(&self.folded_values)
    }

    /// Returns whether `plain_text` contains a value.
    pub fn matches_text(&self, plain_text: &str) -> bool {
        !self.find_spans(plain_text.as_bytes(), FieldPath::REJECT_DETAIL, &mut false).is_empty()
    }

    /// Returns the edits that remove the values from `entry`.
    pub fn match_entry(&self, entry: &Entry, pseudonym_seed: PseudonymSeed) -> RecordMatch {
        let mut record_match = RecordMatch::default();
        let mut spans_by_field = Vec::new();
        visit_fields(&mut entry.clone(), |path, field_text| {
            // A pseudonym's random digits may contain a value by chance.
            if path.is_reference_id() && field_text.parse::<Pseudonym>().is_ok() {
                return;
            }
            let spans = self.find_spans(field_text.as_bytes(), path, &mut record_match.is_inside_word);
            if path.is_reference_id() && !spans.is_empty() {
                let pseudonym = Pseudonym::from_seed(pseudonym_seed, &entry.account, &fold_text(field_text));
                record_match.edits.push(FieldEdit { path, change: FieldChange::Replace(pseudonym) });
            } else {
                spans_by_field.push((path, spans));
            }
        });
        append_span_edits(&mut record_match.edits, spans_by_field);
        record_match
    }

    /// Returns the edits that remove the values from `record`, which is a later copy or a reject.
    pub fn match_rejected_record(
        &self,
        record: &RejectedRecord,
        pseudonym_seed: PseudonymSeed,
    ) -> RecordMatch {
        let record_bytes = record.bytes.as_deref().unwrap_or_default();
        if record.reason.is_copy() {
            let entry_copy = Entry::from_packed_bytes(record_bytes);
            return entry_copy
                .map(|entry_copy| self.match_entry(&entry_copy, pseudonym_seed))
                .unwrap_or_default();
        }
        let mut record_match = RecordMatch::default();
        let detail = record.detail.as_deref().filter(|detail| *detail != REDACTED_DETAIL).unwrap_or_default();
        let spans_by_field =
            [(FieldPath::REJECT_BYTES, record_bytes), (FieldPath::REJECT_DETAIL, detail.as_bytes())].map(
                |(path, field_bytes)| {
                    (path, self.find_spans(field_bytes, path, &mut record_match.is_inside_word))
                },
            );
        append_span_edits(&mut record_match.edits, spans_by_field.into());
        record_match
    }

    /// Returns the spans of the occurrences in `field_bytes`, and sets `is_inside_word` if one is inside a word.
    fn find_spans(&self, field_bytes: &[u8], path: FieldPath, is_inside_word: &mut bool) -> Vec<Span> {
        let mut occurrences = FieldOccurrences::default();
        let mut search_text = |field_text: &MappedText| {
            field_text
                .visit_decoded_forms(&mut |decoded_text| self.search_form(decoded_text, &mut occurrences));
        };
        if path.is_json() {
            for token in list_json_tokens(field_bytes) {
                let token_text = MappedText::from_span(field_bytes, token.span);
                search_text(&token_text.decode_backslashes().unwrap_or(token_text));
            }
        } else {
            let field_text = MappedText::from_span(field_bytes, 0..field_bytes.len());
            search_text(&field_text);
            if path == FieldPath::REJECT_BYTES
                && let Some(text_without_nul) = field_text.remove_nul_bytes()
            {
                search_text(&text_without_nul);
            }
        }
        let FieldOccurrences { mut whole_words, partial_words } = occurrences;
        if !self.matches_whole_words {
            // An occurrence after `\n` or `%20` is a whole word in the decoded form only.
            *is_inside_word |= !partial_words.is_subset(&whole_words);
            whole_words.extend(partial_words);
        }
        whole_words
            .into_iter()
            .map(|(start_offset, end_offset)| start_offset as usize..end_offset as usize)
            .collect()
    }

    fn search_form(&self, decoded_text: &MappedText, occurrences: &mut FieldOccurrences) {
        let mapped_text = fold_mapped_text(decoded_text);
        let folded_text = str::from_utf8(&mapped_text.text_bytes).expect("folding returns UTF-8");
        let is_char_boundary = |offset: usize| {
            offset == 0 || mapped_text.origins.get(offset) != Some(&mapped_text.origins[offset - 1])
        };
        let is_word_char = |character: char| character.is_alphanumeric() || is_combining_mark(character);
        for finder in &self.finders {
            let mut search_offset = 0;
            while let Some(relative_offset) = finder.find(&mapped_text.text_bytes[search_offset..]) {
                let start_offset = search_offset + relative_offset;
                let end_offset = start_offset + finder.needle().len();
                // Without this test, `jose` would match a part of the decomposed `é` in `José`.
                if !is_char_boundary(start_offset) || !is_char_boundary(end_offset) {
                    search_offset = start_offset + 1;
                    continue;
                }
                let (leading_text, matched_text) = folded_text[..end_offset].split_at(start_offset);
                let trailing_text = &folded_text[end_offset..];
                if is_other_identifier(leading_text, matched_text, trailing_text) {
                    search_offset = start_offset + 1;
                    continue;
                }
                search_offset = end_offset;
                let is_inside_word = (leading_text.ends_with(is_word_char)
                    && matched_text.starts_with(is_word_char))
                    || (matched_text.ends_with(is_word_char) && trailing_text.starts_with(is_word_char));
                let origins = if is_inside_word {
                    &mut occurrences.partial_words
                } else {
                    &mut occurrences.whole_words
                };
                origins.insert(mapped_text.get_origin(start_offset..end_offset));
            }
        }
    }
}

/// Returns whether `matched_text` is the end of a longer email address (`nada@example.com`), or the start of a longer
/// number (`U421`, `10.0.0.12`). Only ASCII extends an address, because Chinese and Japanese put no space before one.
fn is_other_identifier(leading_text: &str, matched_text: &str, trailing_text: &str) -> bool {
    let is_alphanumeric = |character: char| character.is_ascii_alphanumeric();
    let is_digit = |character: char| character.is_ascii_digit();
    let is_address = matched_text.contains('@') && matched_text.starts_with(is_alphanumeric);
    (is_address && leading_text.ends_with(is_alphanumeric))
        || (matched_text.ends_with(is_digit) && trailing_text.starts_with(is_digit))
}

/// Appends an edit for each span. Beyond `MAX_RECORD_EDITS`, the nearest spans are joined with the text between them.
fn append_span_edits(edits: &mut Vec<FieldEdit>, mut spans_by_field: Vec<(FieldPath, Vec<Span>)>) {
    let mut max_gap_bytes = 0;
    loop {
        let mut edit_count = edits.len();
        for (_, spans) in &mut spans_by_field {
            merge_spans(spans, max_gap_bytes);
            edit_count += spans.len();
        }
        if edit_count <= MAX_RECORD_EDITS {
            break;
        }
        max_gap_bytes = max_gap_bytes * 2 + 1;
    }
    for (path, spans) in spans_by_field {
        edits.extend(spans.into_iter().map(|span| FieldEdit::from_span(path, span)));
    }
}
