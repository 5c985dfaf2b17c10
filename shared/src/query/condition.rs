//! Conditions on one field, such as `type:user.*`, and their evaluation.

use ipnet::IpNet;

use super::decimal::trim_fraction_zeros;
use super::path::ValueKind;
use super::{QueryField, ValueRange};
use crate::text::{PathValue, SearchClause, network};
use crate::{Entry, FilterTerm, Reference};

/// A condition that an entry satisfies if any value of `field` passes `test`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldCondition {
    pub field: QueryField,
    pub test: ValueTest,
}

/// A predicate on one value. Letter case is significant.
///
/// For a reference, `Equal` and `Prefix` match its ID, or its entire type followed by `:` and its ID. The type may be
/// percent-encoded as in a [`ReferenceKey`](crate::ReferenceKey), or not. The other tests apply to its ID.
///
/// The enum is exhaustive, so that a new test does not compile until the store can plan it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ValueTest {
    /// Any value other than `null`, including an object or an array.
    Present,
    /// Exactly this text. For a JSON number, the zeros that end a fraction are ignored.
    Equal(String),
    /// Any value other than `null` that starts with this text.
    Prefix(String),
    Range(ValueRange),
    /// Text that contains an IP address in this network.
    Network(IpNet),
}

impl FieldCondition {
    pub fn matches(&self, entry: &Entry) -> bool {
        if self.field.is_reference() {
            return self.field.iter_references(entry).any(|reference| self.test.matches_reference(reference));
        }
        let mut has_match = false;
        self.field.visit_typed_values(entry, &mut |value, value_kind| {
            has_match = has_match || self.test.matches_value(value, value_kind);
        });
        has_match
    }

    /// If this is an equality on a path, calls `visit` with the [`PathValue`] that proves a match, if there is one.
    /// Any other matching entry has the first word of [`Self::derive_required_phrase`] outside a `PathValue`.
    pub fn map_path_value<T>(&self, visit: impl FnOnce(PathValue<'_>) -> T) -> Option<T> {
        let (QueryField::Details(path_keys), ValueTest::Equal(value)) = (&self.field, &self.test) else {
            return None;
        };
        // A key that contains a dot does not match nested keys, although their joined path is the same.
        if path_keys.iter().any(|key| key.contains('.')) {
            return None;
        }
        let path: String = path_keys.iter().flat_map(|key| [key, "."]).collect();
        PathValue::new(&path, value).map(visit)
    }

    /// Returns a phrase that occurs in the tokenized text of every matching entry, if one is known. An index can use
    /// it to find candidates, which [`Self::matches`] must then verify.
    pub fn derive_required_phrase(&self) -> Option<SearchClause> {
        let (literal, is_prefix) = match (&self.field, &self.test) {
            // Only the addresses of `context.ip` are also tokenized in their canonical form, so a network in any other
            // field has no required phrase.
            (QueryField::Ip, ValueTest::Network(network))
                if network.prefix_len() == network.max_prefix_len() =>
            {
                return SearchClause::from_phrase(&network.addr().to_string(), false);
            }
            (QueryField::Ip, ValueTest::Network(network)) => {
                return SearchClause::from_phrase(&network::format_common_prefix(network), false);
            }
            (QueryField::Id, _) | (_, ValueTest::Present | ValueTest::Range(_) | ValueTest::Network(_)) => {
                return None;
            }
            (QueryField::Details(_), ValueTest::Equal(value))
                if super::decimal::Decimal::parse(value).is_some() =>
            {
                let trimmed_number = trim_fraction_zeros(value);
                (trimmed_number, trimmed_number.contains('.'))
            }
            (_, ValueTest::Equal(value)) => (value.as_str(), false),
            // A non-ASCII character may be normalized together with the character that follows the prefix.
            (_, ValueTest::Prefix(prefix)) => {
                (prefix.trim_end_matches(|character: char| !character.is_ascii()), true)
            }
        };
        // The words of an escape sequence depend on the surrounding text.
        let has_escape =
            literal.contains(['\\', '\u{1b}']) || self.field.is_reference() && literal.contains('%');
        if has_escape { None } else { SearchClause::from_phrase(literal, is_prefix) }
    }
}

impl ValueTest {
    /// Returns whether a field's string value passes the test.
    pub fn matches_string(&self, value: &str) -> bool {
        self.matches_value(value, ValueKind::String)
    }

    /// Returns whether the value of `term`, which is a string or a reference, passes the test.
    pub fn matches_term(&self, term: &FilterTerm<'_>) -> bool {
        if term.kind.is_empty() {
            return self.matches_string(&term.value);
        }
        self.matches_reference(&Reference::new(&*term.kind, &*term.value))
    }

    fn matches_value(&self, value: &str, value_kind: ValueKind) -> bool {
        match (self, value_kind) {
            (Self::Present, _) => value_kind != ValueKind::Null,
            (_, ValueKind::Container) => false,
            (Self::Equal(expected_value), ValueKind::Number) => {
                trim_fraction_zeros(value) == trim_fraction_zeros(expected_value)
            }
            (Self::Equal(expected_value), _) => value == expected_value,
            (_, ValueKind::Null) => false,
            (Self::Prefix(prefix), _) => value.starts_with(prefix),
            (Self::Range(range), _) => range.contains_value(value, value_kind),
            (Self::Network(network), _) => network::has_address_in(value, network),
        }
    }

    fn matches_reference(&self, reference: &Reference) -> bool {
        if self.matches_value(&reference.id, ValueKind::String) {
            return true;
        }
        let (Self::Equal(literal) | Self::Prefix(literal)) = self else { return false };
        let matches_with_type = |reference_type: &str| {
            let id_literal = literal.strip_prefix(reference_type).and_then(|suffix| suffix.strip_prefix(':'));
            id_literal.is_some_and(|id_literal| match self {
                Self::Prefix(_) => reference.id.starts_with(id_literal),
                _ => reference.id == id_literal,
            })
        };
        matches_with_type(&reference.kind)
            || literal.contains('%') && matches_with_type(&crate::reference::encode_type(&reference.kind))
    }
}
