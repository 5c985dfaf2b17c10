//! The value redactions of one account, by the records that they apply to.

use std::collections::{BTreeMap, BTreeSet};

use super::ValueTarget;
use crate::{EntryId, Position};

/// Two indexes are equal if they have the same targets, regardless of their order and of repetitions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ValueTargetIndex {
    by_id: BTreeMap<EntryId, BTreeSet<ValueTarget>>,
    /// The targets without an ID.
    by_position: BTreeMap<Position, BTreeSet<ValueTarget>>,
}

impl ValueTargetIndex {
    pub fn insert_target(&mut self, target: &ValueTarget) {
        let targets = match (target.id, target.records.first()) {
            (Some(id), _) => self.by_id.entry(id).or_default(),
            (None, Some(record)) => self.by_position.entry(record.position.clone()).or_default(),
            (None, None) => return,
        };
        targets.insert(target.clone());
    }

    pub fn iter_targets(&self) -> impl Iterator<Item = &ValueTarget> {
        self.by_id.values().chain(self.by_position.values()).flatten()
    }

    pub fn find_by_id(&self, id: EntryId) -> impl Iterator<Item = &ValueTarget> + use<'_> {
        self.by_id.get(&id).into_iter().flatten()
    }

    pub fn find_by_position(&self, position: &Position) -> impl Iterator<Item = &ValueTarget> + use<'_> {
        self.by_position.get(position).into_iter().flatten()
    }
}
