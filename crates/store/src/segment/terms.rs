//! The byte encoding of dictionary terms. Changing it requires a migration that rewrites every segment.

use std::fmt::Write;
use std::iter::once;
use std::net::IpAddr;

use annal_shared::text::{PathValue, Word};
use annal_shared::{Field, FilterTerm};
use strum::VariantArray;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// The first byte of an encoded word.
const WORD_TAG: u8 = b'w';
/// The first byte of an encoded IPv4 address.
pub const IPV4_TAG: u8 = b'4';
/// The first byte of an encoded IPv6 address.
const IPV6_TAG: u8 = b'6';
/// The first byte of a `context.ip` that contains no address. It follows the tags of addresses, with no other between.
pub const IP_TEXT_TAG: u8 = b'7';
/// Longer words are truncated to this length.
const MAX_WORD_BYTES: usize = 32;
/// The byte that terminates a truncated word, and a field's value. The bytes 0xFE and 0xFF never occur in
/// UTF-8.
const DELIMITER: u8 = 0xFE;
/// The byte between a word and the hash of a [`PathValue`].
const PATH_VALUE_SEPARATOR: u8 = 0;
/// A word followed by this byte sorts after its terms with a [`PathValue`], and before every longer word.
pub const PATH_VALUE_UPPER_BOUND: u8 = 1;
/// A prefix followed by this byte sorts after every term that starts with the prefix.
pub const PREFIX_UPPER_BOUND: u8 = 0xFF;

/// Returns the first byte of the encoded values of `field`.
fn get_field_tag(field: Field) -> u8 {
    match field {
        Field::Subject => 1,
        Field::Actor => 2,
        Field::Related => 3,
        Field::Type => 4,
        Field::Outcome => 5,
        Field::CorrelationId => 6,
        Field::SourceId => 7,
        Field::SubjectType => 8,
        Field::ActorType => 9,
        Field::Impersonator => 10,
    }
}

/// Replaces `term_buffer` with the encoding of `word`, in lower case. Returns `false` if the word was truncated.
#[inline]
pub fn encode_word(word: &[u8], term_buffer: &mut Vec<u8>) -> bool {
    let is_complete = word.len() <= MAX_WORD_BYTES;
    term_buffer.clear();
    term_buffer.push(WORD_TAG);
    term_buffer.extend_from_slice(&word[..word.len().min(MAX_WORD_BYTES)]);
    term_buffer[1..].make_ascii_lowercase();
    if !is_complete {
        term_buffer.push(DELIMITER);
    }
    is_complete
}

/// Appends a hash of `path_value` to `encoded_word`, its first word. One posting then serves both a search for the word,
/// which reads all terms up to [`PATH_VALUE_UPPER_BOUND`], and an equality on the path.
#[inline]
pub fn append_path_value(path_value: PathValue<'_>, encoded_word: &mut Vec<u8>) {
    encoded_word.push(PATH_VALUE_SEPARATOR);
    encoded_word.extend_from_slice(&hash_path_value(path_value).to_le_bytes());
}

/// Whether the values of `field` are mostly unique. They are abbreviated, so they cannot be read from a dictionary.
pub fn is_abbreviated_field(field: Field) -> bool {
    matches!(field, Field::CorrelationId | Field::SourceId)
}

/// Whether the dictionary may store only a prefix of `encoded_term`.
pub fn may_abbreviate(encoded_term: &[u8]) -> bool {
    let tag = encoded_term[0];
    tag == WORD_TAG
        || Field::VARIANTS.iter().any(|field| is_abbreviated_field(*field) && get_field_tag(*field) == tag)
}

/// Returns the term of [`encode_word`] as a little-endian integer. `word` must be shorter than 16 bytes.
#[inline(always)]
pub fn encode_short_word(word: Word<'_>) -> u128 {
    word.prefix << 8 | u128::from(WORD_TAG)
}

fn hash_path_value(PathValue { path, value }: PathValue<'_>) -> u64 {
    xxh3_64_with_seed(value.as_bytes(), xxh3_64(path.as_bytes()))
}

/// Replaces `term_buffer` with the encoding of `term`. The value is neither hashed nor truncated, so a match
/// is exact. A reference's ID precedes its type, so that one range has an ID under every type.
pub fn encode_value(term: &FilterTerm<'_>, term_buffer: &mut Vec<u8>) {
    term_buffer.clear();
    term_buffer.push(get_field_tag(term.field));
    term_buffer.extend_from_slice(term.value.as_bytes());
    term_buffer.push(DELIMITER);
    term_buffer.extend_from_slice(term.kind.as_bytes());
}

/// Returns the common prefix of the encoded terms of `field` whose value starts with `value_prefix`.
pub fn encode_value_prefix(field: Field, value_prefix: &str) -> Vec<u8> {
    [&[get_field_tag(field)], value_prefix.as_bytes()].concat()
}

/// Replaces `term_buffer` with the encoding of `address`. The addresses of a network are consecutive terms.
pub fn encode_address(address: IpAddr, term_buffer: &mut Vec<u8>) {
    term_buffer.clear();
    match address {
        IpAddr::V4(address) => term_buffer.extend(once(IPV4_TAG).chain(address.octets())),
        IpAddr::V6(address) => term_buffer.extend(once(IPV6_TAG).chain(address.octets())),
    }
}

/// Replaces `term_buffer` with the encoding of a `context.ip` that contains no address.
pub fn encode_ip_text(ip_text: &str, term_buffer: &mut Vec<u8>) {
    term_buffer.clear();
    term_buffer.extend(once(IP_TEXT_TAG).chain(ip_text.bytes()));
}

/// Appends the text of a term that [`encode_address`] or [`encode_ip_text`] returned to `ip_text`.
pub fn decode_ip(encoded_term: &[u8], ip_text: &mut String) {
    let term_bytes = &encoded_term[1..];
    let address = match encoded_term[0] {
        IPV4_TAG => <[u8; 4]>::try_from(term_bytes).ok().map(IpAddr::from),
        IPV6_TAG => <[u8; 16]>::try_from(term_bytes).ok().map(IpAddr::from),
        _ => None,
    };
    match address {
        Some(address) => _ = write!(ip_text, "{address}"),
        None => ip_text.push_str(&String::from_utf8_lossy(term_bytes)),
    }
}

/// Decodes the output of [`encode_value`].
pub fn decode_value(field: Field, encoded_term: &[u8]) -> FilterTerm<'_> {
    let mut term_parts = encoded_term[1..].split(|byte| *byte == DELIMITER).map(String::from_utf8_lossy);
    let value = term_parts.next().unwrap_or_default();
    let kind = term_parts.next().unwrap_or_default();
    FilterTerm { field, kind, value }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::segment::encoding::load_short_bytes;

    #[test]
    fn encode_short_word_equals_the_general_encoding() {
        for bytes in ["a", "zz09", "ωé中", "abcdefghijklmno"].map(str::as_bytes) {
            let mut expected_term = Vec::new();
            encode_word(bytes, &mut expected_term);
            let word = Word { bytes, prefix: load_short_bytes(bytes) };
            assert_eq!(encode_short_word(word), load_short_bytes(&expected_term), "{bytes:?}");
        }
    }
}
