//! The query language of the `q` parameter: its syntax tree, parser and evaluator. `docs/queries.md` specifies it.

mod condition;
mod date_time;
mod decimal;
mod error;
mod field;
mod lexer;
mod node;
mod parser;
mod path;
mod path_listing;
mod quoting;
mod range;
mod term;
mod value;

use std::cell::OnceCell;
use std::fmt;
use std::str::FromStr;

pub use condition::{FieldCondition, ValueTest};
pub(crate) use decimal::trim_fraction_zeros;
pub use error::QueryError;
pub use field::QueryField;
pub use node::QueryNode;
pub use path_listing::visit_details_paths;
pub use quoting::quote_query_value;
pub use range::ValueRange;

use crate::Entry;
pub use crate::text::SearchClause;

/// The maximum length of a query.
pub const MAX_QUERY_BYTES: usize = 1024;
/// The maximum number of words in a query. A field condition counts as one word.
pub const MAX_QUERY_WORDS: usize = 64;
/// The maximum nesting depth of parentheses.
pub const MAX_QUERY_DEPTH: usize = 16;

/// A parsed query.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SearchQuery {
    /// The unparsed query, which `Display` returns.
    query_text: String,
    root: QueryNode,
}

impl SearchQuery {
    fn new(query_text: String, root: QueryNode) -> Self {
        Self { query_text, root }
    }

    pub fn root(&self) -> &QueryNode {
        &self.root
    }

    /// Returns whether `entry` matches. The entry is tokenized at most once, and only if a text clause is evaluated.
    pub fn matches(&self, entry: &Entry) -> bool {
        self.root.evaluate_entry(entry, &OnceCell::new())
    }

    /// Returns the query that matches any of `type_patterns`, the values of the `type` parameter. A pattern that
    /// ends in `*` is a prefix.
    pub(crate) fn from_type_patterns(type_patterns: &[String]) -> Self {
        let mut condition_texts = Vec::new();
        let mut alternatives = Vec::new();
        for type_pattern in type_patterns {
            let (test, value_text) = match type_pattern.strip_suffix('*') {
                Some("") => (ValueTest::Present, "*".into()),
                Some(prefix) => (ValueTest::Prefix(prefix.to_owned()), quote_query_value(prefix) + "*"),
                None => (ValueTest::Equal(type_pattern.clone()), quote_query_value(type_pattern)),
            };
            condition_texts.push(format!("type:{value_text}"));
            alternatives.push(QueryNode::Field(FieldCondition { field: QueryField::Type, test }));
        }
        Self::new(condition_texts.join(" OR "), QueryNode::from_alternatives(alternatives))
    }

    /// Returns the conjunction of `self` and `other_query`.
    pub(crate) fn intersect_with(self, other_query: Self) -> Self {
        Self::new(
            format!("({self}) ({other_query})"),
            QueryNode::from_conjuncts(vec![self.root, other_query.root]),
        )
    }
}

impl FromStr for SearchQuery {
    type Err = QueryError;

    fn from_str(query_text: &str) -> Result<Self, QueryError> {
        Ok(Self::new(query_text.to_owned(), parser::parse_query(query_text)?))
    }
}

impl fmt::Display for SearchQuery {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.query_text)
    }
}
