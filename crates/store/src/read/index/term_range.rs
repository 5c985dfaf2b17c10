//! Ranges of terms to look up in a segment's dictionary.

use annal_shared::query::ValueTest;
use annal_shared::{Field, FilterTerm};

use crate::segment::bloom_filter::FilterKey;
use crate::segment::terms::{self, PREFIX_UPPER_BOUND};

/// An inclusive range of encoded terms.
#[derive(Debug, PartialEq, Eq)]
pub(in crate::read) struct TermRange {
    pub lower_bound: Vec<u8>,
    pub upper_bound: Vec<u8>,
    /// The hash of the field value that every term of the range has, if there is one.
    pub(super) value_key: Option<FilterKey>,
    /// The field of the range's terms, and a test that each must also pass.
    value_filter: Option<(Field, ValueTest)>,
}

impl TermRange {
    pub fn new(lower_bound: Vec<u8>, upper_bound: Vec<u8>) -> Self {
        Self { lower_bound, upper_bound, value_key: None, value_filter: None }
    }

    pub fn from_prefix(prefix: Vec<u8>) -> Self {
        let upper_bound = [&prefix[..], &[PREFIX_UPPER_BOUND]].concat();
        Self::new(prefix, upper_bound)
    }

    pub fn from_encoded_term(term: Vec<u8>) -> Self {
        Self::new(term.clone(), term)
    }

    pub fn from_field_value(term: &FilterTerm<'_>) -> Self {
        let mut encoded_term = Vec::new();
        terms::encode_value(term, &mut encoded_term);
        let value_key = Some(FilterKey::from_value(term.value.as_bytes()));
        Self { value_key, ..Self::from_encoded_term(encoded_term) }
    }

    /// Returns the range of the terms of `field` that pass `test`, among those whose value is `literal` if `test` is
    /// an equality, and otherwise starts with it.
    pub fn from_value(field: Field, test: &ValueTest, literal: &str) -> Self {
        let mut prefix = terms::encode_value_prefix(field, literal);
        let mut value_key = None;
        if let ValueTest::Equal(_) = test {
            value_key = Some(FilterKey::from_value(literal.as_bytes()));
            // With an empty reference type, the encoding is a prefix of the encodings with every other type.
            terms::encode_value(&FilterTerm { field, kind: "".into(), value: literal.into() }, &mut prefix);
        }
        Self { value_key, value_filter: Some((field, test.clone())), ..Self::from_prefix(prefix) }
    }

    /// Returns the range of all terms of `field` that pass `test`.
    pub fn from_field(field: Field, test: &ValueTest) -> Self {
        Self {
            value_filter: Some((field, test.clone())),
            ..Self::from_prefix(terms::encode_value_prefix(field, ""))
        }
    }

    pub fn has_value_test(&self) -> bool {
        self.value_filter.is_some()
    }

    /// Whether `encoded_term`, which must be within the bounds, passes the range's value test.
    pub fn accepts_term(&self, encoded_term: &[u8]) -> bool {
        (self.value_filter.as_ref())
            .is_none_or(|(field, test)| test.matches_term(&terms::decode_value(*field, encoded_term)))
    }
}
