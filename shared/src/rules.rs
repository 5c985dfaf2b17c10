//! Conflict resolution (G4) and erasure (G5): which record becomes the entry, and which of its fields remain after
//! erasures.
//!
//! Each result depends only on the set of records, never on their order or batching (G3).

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use crate::erasure::is_republished_notice;
use crate::retention::ErasureEffects;
use crate::values::{ValueTarget, ValueTargetIndex};
use crate::{
    ALL_ACCOUNTS, Entry, EntryId, ErasureTarget, Position, PositionedEntry, Reason, RedactionLevel,
    RejectedRecord, Time,
};

/// The combined effect of the erasures that have taken effect: either all erasures, or those that affect one batch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ErasureSet {
    accounts: HashMap<String, AccountErasures>,
}

/// The deletion floor, the highest redaction level of each ID, the purged positions and the value redactions of one
/// account.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct AccountErasures {
    floor: Time,
    /// Whether the floor of `*` does not apply to the account.
    has_independent_floor: bool,
    redactions: HashMap<EntryId, RedactionLevel>,
    purges: HashSet<Position>,
    value_targets: ValueTargetIndex,
}

impl ErasureSet {
    /// Adds the redactions, purges and deletion floors of `effects`.
    pub fn add_effects(&mut self, effects: &ErasureEffects) {
        for (account, target) in &effects.targets {
            self.add_target(account, target);
        }
        for (account, floors) in &effects.floors {
            self.add_floor(account, floors.deletion_floor, floors.is_independent);
        }
    }

    /// Raises the deletion floor of `account` to `floor`. If `is_independent`, the floor of `*` no longer applies to it.
    pub fn add_floor(&mut self, account: &str, floor: Time, is_independent: bool) {
        let erasures = self.accounts.entry(account.to_owned()).or_default();
        erasures.floor = erasures.floor.max(floor);
        erasures.has_independent_floor |= is_independent;
    }

    /// Adds the erasure of `erasure_target` in `account`. A floor or a redaction level can only increase.
    pub fn add_target(&mut self, account: &str, erasure_target: &ErasureTarget) {
        let erasures = self.accounts.entry(account.to_owned()).or_default();
        match erasure_target {
            ErasureTarget::Before(floor_time) => erasures.floor = erasures.floor.max(*floor_time),
            ErasureTarget::Directive(_) => {}
            ErasureTarget::Values(targets) => {
                targets.iter().for_each(|target| erasures.value_targets.insert_target(target))
            }
            ErasureTarget::Reject(position) => drop(erasures.purges.insert(position.clone())),
            ErasureTarget::Entries { ids, redaction } => {
                for id in ids {
                    let highest_level = erasures.redactions.entry(*id).or_insert(*redaction);
                    *highest_level = (*redaction).max(*highest_level);
                }
            }
        }
    }

    /// Adds all erasures of `other_set`.
    pub fn extend(&mut self, other_set: &Self) {
        for (account, erasures) in &other_set.accounts {
            for (id, redaction) in &erasures.redactions {
                self.add_target(account, &ErasureTarget::Entries { ids: vec![*id], redaction: *redaction });
            }
            for position in &erasures.purges {
                self.add_target(account, &ErasureTarget::Reject(position.clone()));
            }
            self.add_target(
                account,
                &ErasureTarget::Values(erasures.value_targets.iter_targets().cloned().collect()),
            );
            self.add_floor(account, erasures.floor, erasures.has_independent_floor);
        }
    }

    /// Returns the erasures of `account` and those of the wildcard account.
    fn get_applicable_erasures(&self, account: &str) -> impl Iterator<Item = &AccountErasures> {
        [account, ALL_ACCOUNTS].into_iter().filter_map(|name| self.accounts.get(name))
    }

    /// Returns whether a floor deletes the records of `account` whose retention time is `time`.
    pub fn is_below_floor(&self, account: &str, time: Time) -> bool {
        let own_erasures = self.accounts.get(account);
        let mut floor = own_erasures.map_or(Time::EPOCH, |erasures| erasures.floor);
        if own_erasures.is_none_or(|erasures| !erasures.has_independent_floor)
            && let Some(inherited_erasures) = self.accounts.get(ALL_ACCOUNTS)
        {
            floor = floor.max(inherited_erasures.floor);
        }
        floor > Time::EPOCH && time < floor
    }

    /// Returns the highest redaction level of the entry with this `account` and `id`, if it is redacted.
    pub fn get_redaction(&self, account: &str, id: EntryId) -> Option<RedactionLevel> {
        self.accounts.get(account)?.redactions.get(&id).copied()
    }

    /// Returns the targets of the value redactions of the records with this `account` and `id`.
    pub fn get_value_targets(
        &self,
        account: &str,
        id: EntryId,
    ) -> impl Iterator<Item = &ValueTarget> + use<'_> {
        self.accounts.get(account).into_iter().flat_map(move |erasures| erasures.value_targets.find_by_id(id))
    }

    /// Like [`Self::get_value_targets`] for a rejected record. It includes the targets that name only its `position`.
    pub fn list_record_targets(
        &self,
        account: &str,
        id: Option<EntryId>,
        position: &Position,
    ) -> Vec<&ValueTarget> {
        let id_targets = id.into_iter().flat_map(|id| self.get_value_targets(account, id));
        let erasures = self.accounts.get(account).into_iter();
        id_targets
            .chain(erasures.flat_map(|erasures| erasures.value_targets.find_by_position(position)))
            .collect()
    }

    /// Returns whether a purge, in `account` or in the wildcard account, targets `position`.
    pub fn is_purged(&self, account: &str, position: &Position) -> bool {
        self.get_applicable_erasures(account).any(|erasures| erasures.purges.contains(position))
    }

    /// Returns whether no floor or redaction applies to the entry with this `account` and `id`.
    pub fn is_unaffected(&self, account: &str, id: EntryId) -> bool {
        !self.is_below_floor(account, id.retention_time())
            && self.get_redaction(account, id).is_none()
            && self.get_value_targets(account, id).next().is_none()
    }

    /// Returns the entry with any pending redaction applied, or `None` if a floor deletes it.
    pub fn apply_to_entry(&self, mut positioned_entry: PositionedEntry) -> Option<PositionedEntry> {
        let (account, id) = positioned_entry.key();
        if self.is_below_floor(account, id.retention_time()) {
            return None;
        }
        let value_targets = self.get_value_targets(account, id);
        if let Some(redaction) = self.get_redaction(account, id)
            && Some(redaction) > positioned_entry.redaction
        {
            positioned_entry.blinding = positioned_entry
                .blinding
                .map(|blinding| blinding.apply_redaction(&positioned_entry.entry, redaction));
            Arc::make_mut(&mut positioned_entry.entry).apply_redaction(redaction);
            positioned_entry.redaction = Some(redaction);
        }
        for target in value_targets {
            let PositionedEntry { entry, position, redaction, blinding, .. } = &mut positioned_entry;
            let target_level = target.apply_to_entry(
                |listed_position| listed_position == position,
                Arc::make_mut(entry),
                blinding,
            );
            *redaction = target_level.max(*redaction);
        }
        Some(positioned_entry)
    }

    /// Returns `record` with purges and redactions applied, or `None` if a floor deletes it.
    ///
    /// If `entry`, the current entry with the record's ID, is provided, a copy is classified again. Classifying it
    /// only on arrival would cause stacks to diverge after a third record replaces the entry.
    pub fn apply_to_rejected_record(
        &self,
        mut record: RejectedRecord,
        entry: Option<&Entry>,
    ) -> Option<RejectedRecord> {
        if self.is_below_floor(&record.account, record.retention_time()) {
            return None;
        }
        let redaction = record.id.and_then(|id| self.get_redaction(&record.account, id));
        let is_purged = self.is_purged(&record.account, &record.position);
        let value_targets = self.list_record_targets(&record.account, record.id, &record.position);
        if !record.reason.is_copy() {
            value_targets.iter().for_each(|target| target.apply_to_reject(&mut record));
            // The content of an invalid record cannot be identified, so all of its bytes are removed.
            if is_purged || redaction.is_some() {
                record.detail = None;
                record.bytes = None;
            }
        } else if is_purged {
            record.reason = Reason::Purged;
            record.discard_copy_bytes();
        } else if (redaction.is_some() || entry.is_some() || !value_targets.is_empty())
            && let Some(mut entry_copy) = record.bytes.as_deref().and_then(Entry::from_packed_bytes)
        {
            if let Some(redaction) = redaction {
                record.blinding =
                    record.blinding.map(|blinding| blinding.apply_redaction(&entry_copy, redaction));
                entry_copy.apply_redaction(redaction);
            }
            // A target without an ID applies only to a reject.
            for target in value_targets.iter().filter(|target| target.id.is_some()) {
                target.apply_to_entry(
                    |position| *position == record.position,
                    &mut entry_copy,
                    &mut record.blinding,
                );
            }
            record.bytes = Some(entry_copy.to_packed_bytes());
            record.reason = self.classify_copy(&entry_copy, &record.position, entry).unwrap_or(record.reason);
        }
        Some(record)
    }

    /// Returns `Duplicate` if a value redaction omits `entry_copy` at `copy_position`, if it equals `entry` as a JSON
    /// value, or if it is the republished notice of `entry`, and otherwise `IdConflict`. Returns `None` if the result
    /// depends on `entry`, and that is `None`.
    fn classify_copy(
        &self,
        entry_copy: &Entry,
        copy_position: &Position,
        entry: Option<&Entry>,
    ) -> Option<Reason> {
        let omits_copy =
            |target: &ValueTarget| target.find_edits(|position| position == copy_position).is_none();
        let is_duplicate = self.get_value_targets(&entry_copy.account, entry_copy.id).any(omits_copy)
            || entry_copy.is_json_equal(entry?)
            || is_republished_notice(entry_copy, entry?);
        Some(if is_duplicate { Reason::Duplicate } else { Reason::IdConflict })
    }
}

/// The changes that a store must write to apply a batch of records.
#[derive(Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Resolution {
    /// Entries whose keys the store did not have, grouped by account and sorted by ID within each account.
    pub added_entries: Vec<PositionedEntry>,
    /// Entries that replace a stored entry. The existing copies of that entry must then be classified again.
    pub replaced_entries: Vec<PositionedEntry>,
    /// Records that were not selected as the entry, including replaced entries. Purges have not been applied to them
    /// yet.
    pub later_copies: Vec<RejectedRecord>,
}

/// Determines the entry for each key. `stored_entries` must contain the store's entry for every key in
/// `incoming_entries` that the store has, and any other entries that new erasures refer to.
pub fn resolve_conflicts(
    stored_entries: Vec<PositionedEntry>,
    erasures: &ErasureSet,
    incoming_entries: Vec<PositionedEntry>,
) -> Resolution {
    let stored_candidates =
        stored_entries.into_iter().filter_map(|record| Candidate::new(record, true, erasures));
    let incoming_candidates =
        incoming_entries.into_iter().filter_map(|record| Candidate::new(record, false, erasures));
    let mut candidates: Vec<Candidate> = stored_candidates.chain(incoming_candidates).collect();
    candidates.sort_unstable_by(|left, right| {
        left.sort_prefix
            .cmp(&right.sort_prefix)
            .then_with(|| left.record.key().cmp(&right.record.key()))
            .then_with(|| left.record.rank().cmp(&right.record.rank()))
    });

    let mut resolution = Resolution::default();
    let mut candidates = candidates.into_iter().peekable();
    while let Some(selected_candidate) = candidates.next() {
        let mut is_key_stored = selected_candidate.is_stored;
        while let Some(Candidate { record, is_stored, .. }) =
            candidates.next_if(|candidate| candidate.has_same_key(&selected_candidate))
        {
            is_key_stored |= is_stored;
            resolution.later_copies.push(RejectedRecord {
                reason: erasures
                    .classify_copy(&record.entry, &record.position, Some(&selected_candidate.record.entry))
                    .expect("the entry is provided"),
                bytes: Some(record.entry.to_packed_bytes()),
                id: Some(record.entry.id),
                account: record.entry.account.clone(),
                position: record.position,
                received_at: record.received_at,
                detail: None,
                blinding: record.blinding,
            });
        }
        if !is_key_stored {
            resolution.added_entries.push(selected_candidate.record);
        } else if !selected_candidate.is_stored || selected_candidate.is_newly_redacted {
            resolution.replaced_entries.push(selected_candidate.record);
        }
    }
    resolution
}

/// A stored or incoming record that may become the entry for its key.
struct Candidate {
    /// The hash of the account, and the ID. This prefix determines almost every comparison without dereferencing the
    /// entry, which would be a CPU cache miss.
    sort_prefix: (u64, EntryId),
    record: PositionedEntry,
    /// Whether `record` came from the store rather than from the incoming batch.
    is_stored: bool,
    /// Whether [`Self::new`] raised the redaction level, so that a stored entry must be rewritten.
    is_newly_redacted: bool,
}

impl Candidate {
    /// Applies `erasures` to `record`. Returns `None` if a floor deletes it.
    fn new(record: PositionedEntry, is_stored: bool, erasures: &ErasureSet) -> Option<Self> {
        let previous_redaction = record.redaction;
        let (account, id) = record.key();
        let account_hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(account);
        let record = erasures.apply_to_entry(record)?;
        let is_newly_redacted = record.redaction != previous_redaction;
        Some(Self { sort_prefix: (account_hash, id), record, is_stored, is_newly_redacted })
    }

    fn has_same_key(&self, other_candidate: &Self) -> bool {
        self.sort_prefix == other_candidate.sort_prefix && self.record.key() == other_candidate.record.key()
    }
}
