//! Parses the terms of a query that name no field: words, phrases, addresses and networks.

use std::net::{IpAddr, Ipv6Addr};

use super::error::{QueryCursor, QueryError};
use super::{FieldCondition, QueryField, QueryNode, ValueTest, value};
use crate::EntryId;
use crate::text::{SearchClause, network};

/// The minimum length of a prefix that also matches an entry's own ID: the length of a ULID's timestamp.
const MIN_ID_PREFIX_BYTES: usize = 10;

/// A parsed word, phrase, address or network.
pub(super) struct TextTerm {
    pub node: QueryNode,
    /// The number of words that count towards `MAX_QUERY_WORDS`.
    pub word_count: usize,
}

/// Parses unquoted text that starts at `start_cursor`. Returns `None` if it contains no word.
pub(super) fn parse_word(word: &str, start_cursor: QueryCursor<'_>) -> Result<Option<TextTerm>, QueryError> {
    let network_clause = match network::parse_octet_wildcard(word) {
        // `3.12.*` may also be a version, which a network would not match.
        Some(_) if word.matches('.').count() == 2 && !word.ends_with("*.*") => {
            Some(SearchClause::from_dotted_prefix(word.trim_end_matches('*')))
        }
        wildcard_network => {
            wildcard_network.or_else(|| network::parse_cidr(word)).map(SearchClause::from_network)
        }
    };
    if let Some(clause) = network_clause {
        return Ok(Some(TextTerm { node: QueryNode::Text(clause), word_count: 1 }));
    }
    value::check_wildcard_position(word, start_cursor)?;
    Ok(parse_phrase(word, false))
}

/// Parses a sequence of words. `precedes_wildcard` is whether a `*` follows its closing quote. Returns `None` if
/// `phrase` contains no word.
pub(super) fn parse_phrase(phrase: &str, precedes_wildcard: bool) -> Option<TextTerm> {
    let ends_with_word_character = |stem: &&str| {
        stem.ends_with(|character: char| !character.is_ascii() || character.is_ascii_alphanumeric())
    };
    let prefix =
        phrase.strip_suffix('*').filter(ends_with_word_character).or(precedes_wildcard.then_some(phrase));
    let clause = match prefix {
        Some(prefix) => SearchClause::from_phrase(prefix, true)?,
        None => SearchClause::from_phrase_or_address(phrase)?,
    };
    let word_count = clause.words.iter_words().count();
    let id_test = match prefix {
        Some(prefix) => is_id_prefix(prefix).then(|| ValueTest::Prefix(prefix.to_ascii_uppercase())),
        None => {
            let id_text = phrase.trim_matches(|character: char| !character.is_alphanumeric());
            id_text.parse::<EntryId>().ok().map(|entry_id| ValueTest::Equal(entry_id.to_string()))
        }
    };
    let mut alternatives = vec![QueryNode::Text(clause)];
    if let Some(test) = id_test {
        alternatives.push(QueryNode::Field(FieldCondition { field: QueryField::Id, test }));
    }
    // An IPv6 address has several notations, and the network of only that address matches all of them.
    if let Ok(address) = phrase.parse::<Ipv6Addr>()
        && prefix.is_none()
    {
        let host_network = IpAddr::V6(address).to_canonical().into();
        alternatives.push(QueryNode::Text(SearchClause::from_network(host_network)));
    }
    Some(TextTerm { node: QueryNode::from_alternatives(alternatives), word_count })
}

/// Returns whether `prefix` can start the ULID of an entry from before the year 3084.
fn is_id_prefix(prefix: &str) -> bool {
    (MIN_ID_PREFIX_BYTES..=ulid::ULID_LEN).contains(&prefix.len())
        && prefix.starts_with('0')
        && prefix.bytes().all(|byte| byte.is_ascii_alphanumeric())
}
