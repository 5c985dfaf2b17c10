//! Applies value redactions to stored rows.

use std::sync::Arc;

use annal_shared::values::ValueTarget;
use annal_shared::{Entry, ErasureSet, Position, RedactionLevel};

use super::{EntryRow, compute_topic_key};
use crate::{Result, StoreError};

/// A [`ValueTarget`] as JSON. Every read decodes its parts' patches, but only a read of the entry needs the target.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EncodedValueTarget(pub(crate) Arc<[u8]>);

impl EncodedValueTarget {
    pub fn from_target(target: &ValueTarget) -> Self {
        Self(target.to_json_bytes().into())
    }

    pub fn decode_bytes(json_bytes: &[u8]) -> Result<ValueTarget> {
        ValueTarget::from_json_bytes(json_bytes)
            .ok_or_else(|| StoreError::Corrupt("the target of a value redaction".to_owned()))
    }
}

impl EntryRow {
    fn has_position(&self, position: &Position) -> bool {
        (position.offset, position.partition) == (self.offset, self.partition)
            && compute_topic_key(&position.topic) == self.topic_key
    }

    /// Applies `encoded_target`. A corrupt target redacts every field, because the value could be in any.
    pub(crate) fn apply_encoded_target(&mut self, encoded_target: &EncodedValueTarget) {
        match ValueTarget::from_json_bytes(&encoded_target.0) {
            Some(target) => self.apply_value_target(&target),
            None => self.raise_redaction(Some(RedactionLevel::All)),
        }
    }

    fn apply_value_target(&mut self, target: &ValueTarget) {
        let Some(mut entry) = Entry::from_packed_bytes(&self.body) else {
            return self.raise_redaction(Some(RedactionLevel::All));
        };
        let mut blinding = self.blinding;
        let redaction =
            target.apply_to_entry(|position| self.has_position(position), &mut entry, &mut blinding);
        self.body = entry.to_packed_bytes().into();
        self.blinding = blinding;
        self.redaction = self.redaction.max(redaction);
    }

    /// Returns the level that the redactions and value redactions of `erasures` give this row of `account`.
    pub fn compute_redaction(&self, account: &str, erasures: &ErasureSet) -> Option<RedactionLevel> {
        let value_levels = (erasures.get_value_targets(account, self.id))
            .map(|target| target.get_redaction(|position| self.has_position(position)));
        value_levels.fold(erasures.get_redaction(account, self.id), Option::max)
    }

    /// Applies the redactions and value redactions of `erasures` to this row of `account`, and returns whether that
    /// changed it.
    pub fn apply_redactions(&mut self, account: &str, erasures: &ErasureSet) -> bool {
        if self.compute_redaction(account, erasures).is_none() {
            return false;
        }
        let previous_row = self.clone();
        self.raise_redaction(erasures.get_redaction(account, self.id));
        erasures.get_value_targets(account, self.id).for_each(|target| self.apply_value_target(target));
        self.redaction != previous_row.redaction || self.body != previous_row.body
    }
}
