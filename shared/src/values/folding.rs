//! Case folding for value matching. Unlike the search index, it retains accents: `Müller` and `Muller` are two names.

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;

use super::decoding::MappedText;

/// Calls `visit_char` with the characters that `character` is compared as: its decomposition, case-folded.
pub(super) fn fold_char(character: char, mut visit_char: impl FnMut(char)) {
    match character {
        // A form-encoded URL has `+` for a space.
        '+' => visit_char(' '),
        // Turkish pairs the letter cases of `i` differently.
        'İ' | 'ı' => visit_char('i'),
        _ if character.is_ascii() => visit_char(character.to_ascii_lowercase()),
        _ => std::iter::once(character).nfd().default_case_fold().nfd().for_each(visit_char),
    }
}

pub(super) fn fold_text(source_text: &str) -> String {
    let mut folded_text = String::with_capacity(source_text.len());
    for character in source_text.chars() {
        fold_char(character, |folded_char| folded_text.push(folded_char));
    }
    folded_text
}

/// Folds `source_text`, and returns valid UTF-8. A byte that is not UTF-8 is read as Latin-1.
pub(super) fn fold_mapped_text(source_text: &MappedText) -> MappedText {
    let mut folded_text = MappedText::default();
    let mut offset = 0;
    for chunk in source_text.text_bytes.utf8_chunks() {
        let valid_chars = chunk.valid().chars().map(|character| (character, character.len_utf8()));
        for (character, length) in
            valid_chars.chain(chunk.invalid().iter().map(|byte| (char::from(*byte), 1)))
        {
            let origin = source_text.get_origin(offset..offset + length);
            fold_char(character, |folded_char| {
                folded_text.append_bytes(folded_char.encode_utf8(&mut [0; 4]).as_bytes(), origin);
            });
            offset += length;
        }
    }
    folded_text
}
