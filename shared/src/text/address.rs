//! Exact matching of email and IP addresses. With word matching alone, `ada@example.com` would also match
//! `mary.ada@example.com.au`, and a redaction by search would erase another person's entries.

use std::net::IpAddr;

/// An email or IP address in a search query.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct AddressToken {
    /// The address in lowercase.
    lowercase_address: String,
    /// The separators within this kind of address. A match that is adjacent to a separator and then a letter or a
    /// digit is part of a longer address.
    separators: &'static str,
}

impl AddressToken {
    /// Returns `None` unless `clause_text` is an IP address or resembles an email address.
    pub fn from_clause(clause_text: &str) -> Option<Self> {
        let trimmed_clause = clause_text.trim_matches(|character: char| !character.is_alphanumeric());
        let (address_text, separators) = match clause_text.parse() {
            Ok(IpAddr::V4(_)) => (clause_text, "."),
            Ok(IpAddr::V6(_)) => (clause_text, ".:"),
            Err(_) if trimmed_clause.contains('@') && !trimmed_clause.contains(char::is_whitespace) => {
                (trimmed_clause, "._+-")
            }
            Err(_) => return None,
        };
        Some(Self { lowercase_address: address_text.to_lowercase(), separators })
    }

    /// Returns whether `searched_text` contains this address other than as part of a longer address.
    pub fn occurs_in(&self, searched_text: &str) -> bool {
        let searched_text = searched_text.to_lowercase();
        searched_text.match_indices(&self.lowercase_address).any(|(match_start, matched_text)| {
            !self.is_continued_by(searched_text[..match_start].chars().rev())
                && !self.is_continued_by(searched_text[match_start + matched_text.len()..].chars())
        })
    }

    /// Returns whether `adjacent_chars`, the characters before or after a match in outward order, extend the address.
    fn is_continued_by(&self, mut adjacent_chars: impl Iterator<Item = char>) -> bool {
        let mut next_char = adjacent_chars.next();
        if next_char.is_some_and(|character| self.separators.contains(character)) {
            next_char = adjacent_chars.next();
        }
        next_char.is_some_and(|character| character.is_ascii_alphanumeric())
    }
}
