//! A filter as a Boolean expression over dictionary lookups, and its evaluation on one segment.
//!
//! Every node evaluates to two sets: the entries that may match, and the subset that certainly match. Only the
//! entries in the difference must be loaded to decide the filter.

use std::ops::Range;

use annal_shared::EntryId;

use super::ordinal_set::OrdinalSet;
use super::term_range::TermRange;
use crate::segment::Ordinal;
use crate::segment::bloom_filter::FilterKey;
use crate::segment::postings::Postings;

/// A compiled filter, without its time range. `compile.rs` builds it.
#[derive(Default)]
pub(in crate::read) struct SearchPlan {
    /// The distinct dictionary lookups.
    pub(super) term_ranges: Vec<TermRange>,
    /// The distinct `value_key`s of `term_ranges`, sorted.
    pub(super) value_keys: Vec<FilterKey>,
    /// The conditions on the entry's own ID. Each is a union of inclusive ranges.
    pub(super) id_sets: Vec<Vec<(EntryId, EntryId)>>,
    pub(super) has_negation: bool,
    pub(super) includes_access_log: bool,
    pub(super) root: PlanNode,
}

#[derive(Default)]
pub(super) enum PlanNode {
    /// The entries that have a term of the range at this index of [`SearchPlan::term_ranges`].
    Lookup(usize),
    /// The entries whose ID may be in the set at this index of [`SearchPlan::id_sets`].
    Id(usize),
    /// A condition that the dictionary cannot decide: every entry may match, and none certainly does.
    #[default]
    Unknown,
    And(Vec<PlanNode>),
    Or(Vec<PlanNode>),
    Not(Box<PlanNode>),
}

/// The entries of a segment that may match, and the subset of them that certainly match.
#[derive(Clone)]
pub(in crate::read) struct SegmentMatches {
    pub possible_ordinals: OrdinalSet,
    pub certain_ordinals: OrdinalSet,
}

impl SegmentMatches {
    fn new_uncertain(possible_ordinals: OrdinalSet) -> Self {
        Self { certain_ordinals: OrdinalSet::new_empty(possible_ordinals.get_window()), possible_ordinals }
    }

    pub(super) fn new_exact(matching_ordinals: OrdinalSet) -> Self {
        Self { possible_ordinals: matching_ordinals.clone(), certain_ordinals: matching_ordinals }
    }

    pub(super) fn add_postings(&mut self, postings: Postings<'_>) {
        postings.for_each_in(self.possible_ordinals.get_window(), |ordinal| {
            self.possible_ordinals.insert(ordinal);
            if postings.is_certain {
                self.certain_ordinals.insert(ordinal);
            }
        });
    }

    /// Applies the bitwise `operator` to both pairs of sets.
    fn combine_with(mut self, other_matches: Self, operator: impl Fn(u64, u64) -> u64) -> Self {
        self.possible_ordinals.combine_with(&other_matches.possible_ordinals, &operator);
        self.certain_ordinals.combine_with(&other_matches.certain_ordinals, &operator);
        self
    }
}

impl SearchPlan {
    /// Whether a segment can have a match, if it has terms only in the ranges for which `may_have_terms` is true.
    pub(super) fn may_match(&self, may_have_terms: &[bool]) -> bool {
        self.root.may_match(may_have_terms)
    }

    /// Evaluates the plan on the ordinals in `window`. The slices have an element for each of `term_ranges` and
    /// `id_sets`. `None` is the empty set.
    pub(super) fn evaluate_plan(
        &self,
        window: Range<Ordinal>,
        postings_by_range: &[Option<SegmentMatches>],
        ordinals_by_id_set: &[OrdinalSet],
    ) -> SegmentMatches {
        SegmentEvaluator { window, postings_by_range, ordinals_by_id_set }.evaluate_node(&self.root)
    }
}

impl PlanNode {
    fn may_match(&self, may_have_terms: &[bool]) -> bool {
        match self {
            Self::Lookup(range_index) => may_have_terms[*range_index],
            Self::And(children) => children.iter().all(|child| child.may_match(may_have_terms)),
            Self::Or(children) => children.iter().any(|child| child.may_match(may_have_terms)),
            Self::Id(_) | Self::Unknown | Self::Not(_) => true,
        }
    }
}

/// The arguments of [`SearchPlan::evaluate_plan`].
struct SegmentEvaluator<'a> {
    window: Range<Ordinal>,
    postings_by_range: &'a [Option<SegmentMatches>],
    ordinals_by_id_set: &'a [OrdinalSet],
}

impl SegmentEvaluator<'_> {
    fn evaluate_node(&self, node: &PlanNode) -> SegmentMatches {
        let create_full_matches = || SegmentMatches::new_exact(OrdinalSet::new_full(self.window.clone()));
        let create_empty_matches = || SegmentMatches::new_exact(OrdinalSet::new_empty(self.window.clone()));
        match node {
            PlanNode::Lookup(range_index) => {
                self.postings_by_range[*range_index].clone().unwrap_or_else(create_empty_matches)
            }
            PlanNode::Id(set_index) => {
                SegmentMatches::new_uncertain(self.ordinals_by_id_set[*set_index].clone())
            }
            PlanNode::Unknown => SegmentMatches::new_uncertain(OrdinalSet::new_full(self.window.clone())),
            PlanNode::And(children) => (children.iter().map(|child| self.evaluate_node(child)))
                .reduce(|matches, child_matches| {
                    matches.combine_with(child_matches, |bits, child_bits| bits & child_bits)
                })
                .unwrap_or_else(create_full_matches),
            PlanNode::Or(children) => (children.iter().map(|child| self.evaluate_node(child)))
                .reduce(|matches, child_matches| {
                    matches.combine_with(child_matches, |bits, child_bits| bits | child_bits)
                })
                .unwrap_or_else(create_empty_matches),
            PlanNode::Not(child) => {
                // `possible_ordinals` is the complement of the child's `certain_ordinals`, and vice versa.
                let SegmentMatches { possible_ordinals, certain_ordinals } = self.evaluate_node(child);
                let swapped_matches = SegmentMatches {
                    possible_ordinals: certain_ordinals,
                    certain_ordinals: possible_ordinals,
                };
                create_full_matches().combine_with(swapped_matches, |bits, child_bits| bits & !child_bits)
            }
        }
    }
}
