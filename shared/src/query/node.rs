//! The syntax tree of a query, and its evaluation.

use std::cell::OnceCell;

use super::FieldCondition;
use crate::Entry;
use crate::text::{SearchClause, TokenizedText};

/// A node of a query's syntax tree. `And` and `Or` have at least two children, in the order of the query's text.
///
/// An entry's own ID is not among its words. The parser expands text that may be an entry ID to an `Or` of the text
/// and a condition on [`QueryField::Id`](super::QueryField::Id).
///
/// The enum is exhaustive, so that a new variant does not compile until the store can plan it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum QueryNode {
    And(Vec<QueryNode>),
    Or(Vec<QueryNode>),
    Not(Box<QueryNode>),
    Text(SearchClause),
    Field(FieldCondition),
}

impl QueryNode {
    /// Returns the conjunction of `conjuncts`, which must not be empty. Nested conjunctions are flattened.
    pub(super) fn from_conjuncts(conjuncts: Vec<Self>) -> Self {
        let flatten_node = |node| if let Self::And(children) = node { children } else { vec![node] };
        let children: Vec<_> = conjuncts.into_iter().flat_map(flatten_node).collect();
        <[Self; 1]>::try_from(children).map_or_else(Self::And, |[only_child]| only_child)
    }

    /// Returns the disjunction of `alternatives`, which must not be empty.
    pub(super) fn from_alternatives(alternatives: Vec<Self>) -> Self {
        <[Self; 1]>::try_from(alternatives).map_or_else(Self::Or, |[only_child]| only_child)
    }

    /// Returns whether `entry` matches. `entry_words` caches the entry's tokenized text.
    pub(super) fn evaluate_entry(&self, entry: &Entry, entry_words: &OnceCell<TokenizedText>) -> bool {
        let evaluate_child = |child: &Self| child.evaluate_entry(entry, entry_words);
        match self {
            Self::And(children) => Self::iter_fields_first(children).all(evaluate_child),
            Self::Or(children) => Self::iter_fields_first(children).any(evaluate_child),
            Self::Not(child) => !evaluate_child(child),
            Self::Text(clause) => {
                clause.occurs_in(entry, entry_words.get_or_init(|| entry.tokenize_searchable_text()))
            }
            Self::Field(condition) => condition.matches(entry),
        }
    }

    /// Iterates over `children`, starting with the field conditions, whose result may make tokenization unnecessary.
    fn iter_fields_first(children: &[Self]) -> impl Iterator<Item = &Self> {
        let field_conditions = children.iter().filter(|child| child.is_field_condition());
        field_conditions.chain(children.iter().filter(|child| !child.is_field_condition()))
    }

    /// Returns whether the node is a field condition or its negation.
    fn is_field_condition(&self) -> bool {
        match self {
            Self::Not(child) => child.is_field_condition(),
            _ => matches!(self, Self::Field(_)),
        }
    }
}
