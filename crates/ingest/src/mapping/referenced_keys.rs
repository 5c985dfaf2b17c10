//! Collects the keys that a map's expressions refer to.
//!
//! The importer uses them to distinguish a CSV file's header from its title lines, and to name its columns.

use annal_shared::mask::normalize_key;
use jaq_core::load::lex::{Lexer, StrPart, Tok, Token};

use super::required_paths::RequiredPaths;

/// The keys that occur in a map's expressions.
#[derive(Debug, Default)]
pub struct ReferencedKeys {
    /// Names written as `.name`, which are always keys.
    definite_keys: Vec<String>,
    /// Identifiers and string literals, which may be keys, as in `{name}` and `.["First name"]`.
    possible_keys: Vec<String>,
    pub required_paths: RequiredPaths,
}

impl ReferencedKeys {
    /// Adds the keys that occur in the jq expression `jq_code`.
    pub(super) fn add_expression(&mut self, jq_code: &str) {
        for token in Lexer::new(jq_code).lex().iter().flatten() {
            self.add_token(token);
        }
    }

    fn add_token(&mut self, Token(text, kind): &Token<&str>) {
        match kind {
            Tok::Sym => {
                if let Some(key) = text.strip_prefix('.')
                    && !matches!(key, "" | ".")
                {
                    self.definite_keys.push(key.to_owned());
                }
            }
            Tok::Word => self.possible_keys.push((*text).to_owned()),
            Tok::Block(tokens) => {
                for token in tokens {
                    self.add_token(token);
                }
            }
            Tok::Str(parts) => {
                for string_part in parts {
                    match string_part {
                        StrPart::Str(text) => self.possible_keys.push((*text).to_owned()),
                        StrPart::Term(token) => self.add_token(token),
                        StrPart::Char(_) => {}
                    }
                }
            }
            Tok::Var | Tok::Fmt | Tok::Num => {}
        }
    }

    /// Returns the key by which the map refers to `column`, ignoring letter case and separators. Definite keys take
    /// precedence over possible keys, and within each group an exact match takes precedence.
    pub fn find_key_for_column(&self, column: &str) -> Option<&str> {
        let normalized_column = normalize_key(column);
        if normalized_column.is_empty() {
            return None;
        }
        [&self.definite_keys, &self.possible_keys].into_iter().find_map(|keys| {
            let exact_match = keys.iter().find(|key| *key == column);
            exact_match
                .or_else(|| keys.iter().find(|key| normalize_key(key) == normalized_column))
                .map(String::as_str)
        })
    }

    pub(super) fn has_definite_key(&self, key: &str) -> bool {
        self.definite_keys.iter().any(|definite_key| definite_key == key)
    }

    /// Returns the keys written as `.name`, sorted and without duplicates.
    pub fn list_definite_keys(&self) -> Vec<&str> {
        let mut keys: Vec<_> = self.definite_keys.iter().map(String::as_str).collect();
        keys.sort_unstable();
        keys.dedup();
        keys
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn find_key_for_column_ignores_letter_case_and_separators() {
        let mut keys = ReferencedKeys::default();
        keys.add_expression(".user_id");
        assert_eq!(keys.find_key_for_column("User ID"), Some("user_id"));
        assert_eq!(keys.find_key_for_column("user-id"), Some("user_id"));
        assert_eq!(keys.find_key_for_column("user"), None);
    }
}
