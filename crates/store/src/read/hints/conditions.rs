//! A common interface to a filter's parameters and to its query's field conditions.

use annal_shared::query::{FieldCondition, QueryField, QueryNode, ValueTest, quote_query_value};
use annal_shared::{Entry, EntryFilter, Field, FilterTerm};

/// A condition on one field that the caller wrote, and did not negate.
#[derive(Clone, Copy)]
pub(super) enum Condition<'a> {
    /// A parameter's value, and the group of alternatives that contains it.
    Parameter(&'a FilterTerm<'static>, &'a [FilterTerm<'static>]),
    Query(&'a FieldCondition),
}

/// Returns the conditions of `filter`, except the token's scope, which the caller cannot change.
pub(super) fn list_conditions(filter: &EntryFilter) -> Vec<Condition<'_>> {
    let mut conditions = Vec::new();
    if let Some(search_query) = &filter.search_query {
        collect_query_conditions(search_query.root(), &mut conditions);
    }
    for (group_index, term_group) in filter.term_groups.iter().enumerate() {
        if filter.token_scope != Some(group_index) {
            conditions.extend(term_group.iter().map(|term| Condition::Parameter(term, term_group)));
        }
    }
    conditions
}

fn collect_query_conditions<'a>(node: &'a QueryNode, conditions: &mut Vec<Condition<'a>>) {
    match node {
        QueryNode::And(children) | QueryNode::Or(children) => {
            children.iter().for_each(|child| collect_query_conditions(child, conditions));
        }
        QueryNode::Field(field_condition) => conditions.push(Condition::Query(field_condition)),
        QueryNode::Not(_) | QueryNode::Text(_) => {}
    }
}

impl Condition<'_> {
    pub fn get_field_name(self) -> String {
        match self {
            Self::Parameter(term, _) => term.field.to_string(),
            Self::Query(condition) => condition.field.to_string(),
        }
    }

    /// Returns the query language's name for the field. `subject_type` and `actor_type` have none.
    pub fn get_query_field(self) -> Option<QueryField> {
        match self {
            Self::Parameter(term, _) => term.field.as_str().parse().ok(),
            Self::Query(condition) => Some(condition.field.clone()),
        }
    }

    /// Returns the value of an equality, or the prefix of a prefix test.
    pub fn get_literal(self) -> Option<String> {
        match self {
            Self::Parameter(term, _) => Some(term.to_string()),
            Self::Query(FieldCondition {
                test: ValueTest::Equal(literal) | ValueTest::Prefix(literal),
                ..
            }) => Some(literal.clone()),
            Self::Query(_) => None,
        }
    }

    pub fn is_prefix(self) -> bool {
        matches!(self, Self::Query(FieldCondition { test: ValueTest::Prefix(_), .. }))
    }

    /// Whether this is a term of a timeline, the only group that has several fields.
    pub fn is_timeline(self) -> bool {
        matches!(self, Self::Parameter(term, term_group) if term_group.iter().any(|other_term| other_term.field != term.field))
    }

    /// Whether `entry` satisfies the condition, or an alternative value of the same parameter.
    pub fn matches_entry(self, entry: &Entry) -> bool {
        match self {
            Self::Parameter(_, term_group) => {
                entry.iter_filter_terms().any(|term| term_group.contains(&term))
            }
            Self::Query(condition) => condition.matches(entry),
        }
    }

    /// Returns the values of the field in `entry`, in each form that the literal may have.
    pub fn list_values(self, entry: &Entry) -> Vec<String> {
        let mut values = Vec::new();
        match self {
            Self::Parameter(FilterTerm { field, .. }, _) => {
                values.extend(
                    entry
                        .iter_filter_terms()
                        .filter(|term| term.field == *field)
                        .map(|term| term.to_string()),
                );
            }
            Self::Query(FieldCondition { field, .. }) => field.visit_values(entry, &mut |value| {
                let reference_id = value.split_once(':').filter(|_| field.is_reference());
                values.extend(reference_id.map(|(_, id)| id.to_owned()));
                values.push(value.to_owned());
            }),
        }
        values
    }

    /// Formats the condition with `literal` in place of its own, in the syntax that the caller used.
    pub fn format_with_literal(self, literal: &str) -> String {
        match self {
            _ if self.is_timeline() => literal.to_owned(),
            Self::Parameter(term, _) => format!("{}={literal}", term.field),
            Self::Query(FieldCondition { field, .. }) => {
                format!("{field}:{}{}", quote_query_value(literal), if self.is_prefix() { "*" } else { "" })
            }
        }
    }
}

/// The fields whose values are references.
pub(super) const REFERENCE_FIELDS: [Field; 4] =
    [Field::Actor, Field::Subject, Field::Related, Field::Impersonator];
