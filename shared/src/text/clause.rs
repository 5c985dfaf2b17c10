//! A word, phrase, address or network of a query, which may occur in any value of an entry.

use ipnet::IpNet;

use super::address::AddressToken;
use super::{TokenizedText, escapes, network};
use crate::Entry;

/// One word, or a phrase of consecutive words, in a query.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SearchClause {
    /// The words that a matching entry has in sequence. It is empty only for a network whose addresses have no
    /// word in common, and then every entry is a candidate.
    pub words: TokenizedText,
    /// Whether the last word matches as a prefix (`word*`).
    pub is_prefix: bool,
    /// The pattern that must also occur, because `words` alone would match too much.
    exact_pattern: Option<ExactPattern>,
}

/// A pattern in which punctuation is significant.
#[derive(Clone, Debug, PartialEq, Eq)]
enum ExactPattern {
    Address(AddressToken),
    Network(IpNet),
    /// The start of an IPv4 address or of a version, such as `10.1.`.
    DottedPrefix(String),
}

impl SearchClause {
    fn new(phrase: &str, is_prefix: bool, exact_pattern: Option<ExactPattern>) -> Self {
        let mut words = TokenizedText::new();
        words.append_text(&escapes::strip_control_sequences(phrase));
        Self { words, is_prefix, exact_pattern }
    }

    /// Creates a clause that matches the words of `phrase`. Returns `None` if it has none.
    pub(crate) fn from_phrase(phrase: &str, is_prefix: bool) -> Option<Self> {
        Some(Self::new(phrase, is_prefix, None)).filter(|clause| clause.words.iter_words().next().is_some())
    }

    /// Like [`Self::from_phrase`], but an email or IP address matches only exactly.
    pub(crate) fn from_phrase_or_address(phrase: &str) -> Option<Self> {
        let exact_pattern = AddressToken::from_clause(phrase).map(ExactPattern::Address);
        Some(Self { exact_pattern, ..Self::from_phrase(phrase, false)? })
    }

    pub(crate) fn from_network(network: IpNet) -> Self {
        Self::new(&network::format_common_prefix(&network), false, Some(ExactPattern::Network(network)))
    }

    pub(crate) fn from_dotted_prefix(prefix: &str) -> Self {
        Self::new(prefix, false, Some(ExactPattern::DottedPrefix(prefix.to_owned())))
    }

    /// Returns whether the clause is a single word and no address or network, so that an index match needs no
    /// verification.
    pub fn is_single_word(&self) -> bool {
        self.exact_pattern.is_none() && self.words.iter_words().count() == 1
    }

    /// Returns whether the clause occurs in `entry`, whose tokenized text is `entry_words`.
    pub(crate) fn occurs_in(&self, entry: &Entry, entry_words: &TokenizedText) -> bool {
        let phrase = self.words.as_str();
        // Without its trailing space, the last word also matches the start of a longer word.
        let word_pattern = if self.is_prefix { phrase.trim_end_matches(' ') } else { phrase };
        let has_pattern = |exact_pattern: &ExactPattern| {
            let mut is_found = false;
            entry.visit_searchable_strings(&mut |searched_text, _| {
                is_found = is_found || exact_pattern.occurs_in(searched_text);
            });
            is_found
        };
        entry_words.as_str().contains(word_pattern) && self.exact_pattern.as_ref().is_none_or(has_pattern)
    }
}

impl ExactPattern {
    fn occurs_in(&self, searched_text: &str) -> bool {
        match self {
            Self::Address(address) => address.occurs_in(searched_text),
            Self::Network(network) => network::has_address_in(searched_text, network),
            Self::DottedPrefix(prefix) => {
                network::iter_dotted_tokens(searched_text).any(|token| token.starts_with(prefix))
            }
        }
    }
}
