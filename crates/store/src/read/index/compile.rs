//! Compiles a filter and its query's syntax tree into a [`SearchPlan`].

use std::net::IpAddr;

use annal_shared::query::{FieldCondition, QueryField, QueryNode, SearchClause, ValueTest};
use annal_shared::text::PathValue;
use annal_shared::{EntryFilter, EntryId, Field, FilterTerm};

use super::plan::{PlanNode, SearchPlan};
use super::term_range::TermRange;
use crate::segment::terms;

/// The maximum number of lookups for one reference literal in one field. A literal with more colons reads all values
/// of the field instead.
const MAX_LOOKUPS_PER_REFERENCE: usize = 10;
/// The length of an ID's text form.
const ID_TEXT_LENGTH: usize = 26;

impl SearchPlan {
    pub fn new(filter: &EntryFilter) -> Self {
        let mut plan = Self { includes_access_log: filter.includes_access_log, ..Self::default() };
        let mut conjuncts: Vec<_> =
            filter.term_groups.iter().map(|term_group| plan.compile_term_group(term_group)).collect();
        if !filter.excluded_terms.is_empty() {
            plan.has_negation = true;
            conjuncts.push(PlanNode::Not(plan.compile_term_group(&filter.excluded_terms).into()));
        }
        if !filter.ids.is_empty() {
            conjuncts.push(plan.add_id_set(filter.ids.iter().map(|id| (*id, *id)).collect()));
        }
        if let Some(search_query) = &filter.search_query {
            conjuncts.push(plan.compile_node(search_query.root()));
        }
        plan.value_keys = plan.term_ranges.iter().filter_map(|term_range| term_range.value_key).collect();
        plan.value_keys.sort_unstable();
        plan.value_keys.dedup();
        plan.root = PlanNode::And(conjuncts);
        plan
    }

    fn add_id_set(&mut self, id_ranges: Vec<(EntryId, EntryId)>) -> PlanNode {
        self.id_sets.push(id_ranges);
        PlanNode::Id(self.id_sets.len() - 1)
    }

    /// Compiles a test of the entry's own ID. IDs sort like their text, so a prefix is a range.
    fn compile_id_test(&mut self, test: &ValueTest) -> PlanNode {
        let (ValueTest::Equal(id_prefix) | ValueTest::Prefix(id_prefix)) = test else {
            return PlanNode::Unknown;
        };
        let min_id = format!("{id_prefix:0<ID_TEXT_LENGTH$}").parse().ok();
        let max_id = format!("{id_prefix:Z<ID_TEXT_LENGTH$}").parse().unwrap_or(EntryId::MAX);
        self.add_id_set(min_id.map(|min_id| (min_id, max_id)).into_iter().collect())
    }

    /// Returns the node for `range`, after appending the range to `term_ranges` if it is new.
    fn add_lookup(&mut self, range: TermRange) -> PlanNode {
        let existing_index = self.term_ranges.iter().position(|existing_range| *existing_range == range);
        PlanNode::Lookup(existing_index.unwrap_or_else(|| {
            self.term_ranges.push(range);
            self.term_ranges.len() - 1
        }))
    }

    /// Compiles the condition that an entry has any term of `term_group`.
    fn compile_term_group(&mut self, term_group: &[FilterTerm<'_>]) -> PlanNode {
        PlanNode::Or(
            term_group.iter().map(|term| self.add_lookup(TermRange::from_field_value(term))).collect(),
        )
    }

    fn compile_node(&mut self, node: &QueryNode) -> PlanNode {
        let mut compile_children =
            |children: &[QueryNode]| children.iter().map(|child| self.compile_node(child)).collect();
        match node {
            QueryNode::And(children) => PlanNode::And(compile_children(children)),
            QueryNode::Or(children) => PlanNode::Or(compile_children(children)),
            QueryNode::Not(child) => {
                self.has_negation = true;
                PlanNode::Not(self.compile_node(child).into())
            }
            QueryNode::Text(clause) => self.compile_clause(clause),
            QueryNode::Field(condition) => self.compile_condition(condition),
        }
    }

    /// Requires each word of `clause`. The dictionary has no positions, so a phrase must be verified.
    fn compile_clause(&mut self, clause: &SearchClause) -> PlanNode {
        let (term_ranges, is_exact) = list_word_ranges(clause);
        let mut conjuncts: Vec<_> =
            term_ranges.into_iter().map(|term_range| self.add_lookup(term_range)).collect();
        if !is_exact {
            conjuncts.push(PlanNode::Unknown);
        }
        PlanNode::And(conjuncts)
    }

    /// Compiles a condition on a field whose values are indexed only by their words. `phrase` has those words.
    fn compile_unindexed_condition(&mut self, condition: &FieldCondition, phrase: &SearchClause) -> PlanNode {
        let (mut term_ranges, _) = list_word_ranges(phrase);
        let mut alternatives = Vec::new();
        if let Some(first_range) = term_ranges.first_mut() {
            let encode_term = |path_value: PathValue<'_>| {
                let mut encoded_term = first_range.lower_bound.clone();
                terms::append_path_value(path_value, &mut encoded_term);
                encoded_term
            };
            if let Some(encoded_term) = condition.map_path_value(encode_term) {
                alternatives.push(self.add_lookup(TermRange::from_encoded_term(encoded_term)));
                *first_range = TermRange::from_encoded_term(first_range.lower_bound.clone());
            }
        }
        let lookups = term_ranges.into_iter().map(|term_range| self.add_lookup(term_range));
        alternatives.push(PlanNode::And(lookups.chain([PlanNode::Unknown]).collect()));
        PlanNode::Or(alternatives)
    }

    fn compile_condition(&mut self, condition: &FieldCondition) -> PlanNode {
        let FieldCondition { field, test } = condition;
        let indexed_fields: &[Field] = match field {
            QueryField::Type => &[Field::Type],
            QueryField::Outcome => &[Field::Outcome],
            QueryField::CorrelationId => &[Field::CorrelationId],
            QueryField::SourceId => &[Field::SourceId],
            QueryField::Subject => &[Field::Subject],
            QueryField::Actor => &[Field::Actor],
            QueryField::Related => &[Field::Related],
            QueryField::Impersonator => &[Field::Impersonator],
            QueryField::Ref => &[Field::Subject, Field::Actor, Field::Related, Field::Impersonator],
            QueryField::Id => return self.compile_id_test(test),
            QueryField::Ip if let ValueTest::Network(network) = test => {
                let lower_bound = encode_address(network.network());
                let upper_bound = encode_address(network.broadcast());
                return self.add_lookup(TermRange::new(lower_bound, upper_bound));
            }
            QueryField::Ip
            | QueryField::UserAgent
            | QueryField::Summary
            | QueryField::Source
            | QueryField::Details(_) => {
                let Some(phrase) = condition.derive_required_phrase() else { return PlanNode::Unknown };
                return self.compile_unindexed_condition(condition, &phrase);
            }
        };
        let mut alternatives = Vec::new();
        for &indexed_field in indexed_fields {
            for term_range in list_value_ranges(indexed_field, test, field.is_reference()) {
                alternatives.push(self.add_lookup(term_range));
            }
        }
        PlanNode::Or(alternatives)
    }
}

/// Returns a range for each word of `clause`, and whether an entry that has a term in each certainly matches.
fn list_word_ranges(clause: &SearchClause) -> (Vec<TermRange>, bool) {
    let mut words = clause.words.iter_words().peekable();
    let mut term_ranges = Vec::new();
    let mut is_exact = clause.is_single_word();
    while let Some(word) = words.next() {
        let mut encoded_word = Vec::new();
        is_exact &= terms::encode_word(word.as_bytes(), &mut encoded_word);
        term_ranges.push(if clause.is_prefix && words.peek().is_none() {
            TermRange::from_prefix(encoded_word)
        } else {
            TermRange::new(
                encoded_word.clone(),
                [&encoded_word[..], &[terms::PATH_VALUE_UPPER_BOUND]].concat(),
            )
        });
    }
    (term_ranges, is_exact)
}

/// Returns ranges that together contain exactly the terms of `field` that pass `test`.
fn list_value_ranges(field: Field, test: &ValueTest, is_reference: bool) -> Vec<TermRange> {
    if let ValueTest::Equal(literal) | ValueTest::Prefix(literal) = test {
        let mut values = vec![literal.as_str()];
        if is_reference {
            // Any colon may separate a reference's type from its ID, because both may contain colons.
            values.extend(literal.match_indices(':').map(|(colon_index, _)| &literal[colon_index + 1..]));
        }
        if values.len() <= MAX_LOOKUPS_PER_REFERENCE {
            return values.into_iter().map(|value| TermRange::from_value(field, test, value)).collect();
        }
    }
    vec![TermRange::from_field(field, test)]
}

fn encode_address(address: IpAddr) -> Vec<u8> {
    let mut encoded_address = Vec::new();
    terms::encode_address(address, &mut encoded_address);
    encoded_address
}
