//! A random sequence of a legal hold, erasures and entries in one account, and the entries that it must leave (G15).

use rand::seq::SliceRandom;
use rand::{Rng, RngExt};

/// One action of a case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CaseStep {
    PublishEntries,
    PlaceHold,
    ReleaseHold,
    /// Covers only [`CaseEntry::Old`].
    SetFloor {
        has_grace: bool,
    },
    CancelFloor,
    RedactId,
    RedactValue,
}

/// The entries of a case, in the order of their IDs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CaseEntry {
    Old,
    RedactedById,
    WithValue,
    Unaffected,
}

impl CaseEntry {
    pub const ALL: [Self; 4] = [Self::Old, Self::RedactedById, Self::WithValue, Self::Unaffected];
}

/// The steps of a case, in the order in which they are acknowledged.
#[derive(Clone, Debug)]
pub struct CasePlan(pub Vec<CaseStep>);

impl CasePlan {
    pub fn generate(rng: &mut impl Rng) -> Self {
        use CaseStep::*;
        let floor_step = SetFloor { has_grace: rng.random() };
        let mut plan = Self(vec![PublishEntries, PlaceHold, floor_step, RedactId]);
        plan.0.shuffle(rng);
        plan.insert_after(PublishEntries, RedactValue, rng);
        if rng.random() {
            plan.insert_after(PlaceHold, ReleaseHold, rng);
        }
        if floor_step == (SetFloor { has_grace: true }) && rng.random() {
            plan.insert_after(floor_step, CancelFloor, rng);
        }
        plan
    }

    fn insert_after(&mut self, earlier_step: CaseStep, step: CaseStep, rng: &mut impl Rng) {
        let min_index = self.find_step(earlier_step).map_or(0, |index| index + 1);
        self.0.insert(rng.random_range(min_index..=self.0.len()), step);
    }

    fn find_step(&self, step: CaseStep) -> Option<usize> {
        self.0.iter().position(|planned_step| *planned_step == step)
    }

    /// Returns each entry that must be served after the last step, and whether it must be redacted.
    pub fn list_expected_entries(&self) -> Vec<(CaseEntry, bool)> {
        use CaseStep::*;
        let is_held = !self.0.contains(&ReleaseHold);
        let takes_effect = |step| {
            self.find_step(step).is_some_and(|index| !is_held || Some(index) < self.find_step(PlaceHold))
        };
        // A hold also stops an earlier floor that is in its grace period.
        let is_hidden =
            self.0.contains(&SetFloor { has_grace: true }) && !self.0.contains(&CancelFloor) && !is_held;
        let mut entries = vec![
            (CaseEntry::RedactedById, takes_effect(RedactId)),
            (CaseEntry::WithValue, takes_effect(RedactValue)),
            (CaseEntry::Unaffected, false),
        ];
        if !is_hidden && !takes_effect(SetFloor { has_grace: false }) {
            entries.insert(0, (CaseEntry::Old, false));
        }
        entries
    }
}
