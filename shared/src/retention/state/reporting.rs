//! The queries of a [`RetentionState`]: its reports, and the outcome of a record.

use std::collections::BTreeMap;

use super::RetentionState;
use crate::retention::account::{AccountState, HeldErasure, UnfinishedFloor};
use crate::retention::{DeferredErasure, Directive, PendingFloor, RetentionReport};
use crate::{ALL_ACCOUNTS, EntryId, Erasure, ErasureTarget, Time};

impl RetentionState {
    /// Returns the state that affects `account`, or the state of every account if it is `*`.
    pub fn build_report(&self, account: &str) -> RetentionReport {
        let floors = self.get_floors(account);
        let is_all_accounts = account == ALL_ACCOUNTS;
        let mut states: Vec<_> = if is_all_accounts {
            self.accounts.iter().collect()
        } else {
            [ALL_ACCOUNTS, account].iter().filter_map(|name| self.accounts.get_key_value(*name)).collect()
        };
        states.sort_unstable_by_key(|(name, _)| (*name != ALL_ACCOUNTS, *name));
        let own_rule = self.accounts.get(account).and_then(|state| state.rule.as_deref());
        let mut report = RetentionReport {
            keep: own_rule.or(self.get_default_rule()).map(|rule| rule.keep),
            hidden_before: Some(floors.hiding_floor).filter(|floor| *floor > Time::EPOCH),
            deleted_before: Some(floors.deletion_floor).filter(|floor| *floor > Time::EPOCH),
            ..RetentionReport::default()
        };
        let mut pending_floors = BTreeMap::new();
        for (name, state) in states {
            report.rules.extend(state.rule.as_deref().cloned());
            report.holds.extend(state.holds.iter().cloned());
            let is_requested_account = is_all_accounts || name == account;
            if is_requested_account || !floors.is_independent {
                add_pending_floors(&mut pending_floors, state);
            }
            // A purge in `*` would reveal the holds of other accounts.
            if is_requested_account {
                let erasures = state.held_erasures.iter().map(|erasure| self.describe_held_erasure(erasure));
                report.deferred_erasures.extend(erasures);
            }
        }
        report.pending_floors = pending_floors.into_values().collect();
        report
    }

    /// Returns the IDs of the holds that defer all or a part of `erasure`, which must have been applied.
    pub fn list_deferring_holds(&self, erasure: &Erasure) -> Vec<EntryId> {
        let mut holds = self.list_holds(&erasure.account);
        holds.retain(|hold| hold.defers_erasure(erasure));
        if let ErasureTarget::Before(_) = erasure.target {
            holds.retain(|hold| {
                let state = &self.accounts[&hold.origin.account];
                state.list_limiting_holds().any(|limiting_hold| limiting_hold == *hold)
                    && state
                        .unfinished_floors
                        .iter()
                        .any(|unfinished| unfinished.floor.origin.id == erasure.id)
            });
        }
        holds.iter().map(|hold| hold.origin.id).collect()
    }

    /// Whether `erasure` is a release, a cancellation or the removal of a rule whose hold, pending floor or rule does
    /// not exist.
    pub fn lacks_target(&self, erasure: &Erasure) -> bool {
        let own_state = self.accounts.get(&erasure.account);
        match erasure.target {
            ErasureTarget::Directive(Directive::ReleaseHold { id }) => {
                !own_state.is_some_and(|state| state.holds.iter().any(|hold| hold.origin.id == id))
            }
            ErasureTarget::Directive(Directive::UnsetRule {}) => {
                own_state.is_none_or(|state| state.rule.is_none())
            }
            ErasureTarget::Directive(Directive::CancelFloor { id }) => !self
                .list_affected_states(&erasure.account)
                .flat_map(|state| &state.unfinished_floors)
                .any(|UnfinishedFloor { floor, .. }| {
                    floor.origin.id == id && floor.origin.account == erasure.account
                }),
            _ => false,
        }
    }

    /// Whether the applied directive `id` had no effect, because its target did not exist at its position in the log.
    pub fn is_ineffective(&self, id: EntryId) -> bool {
        self.ineffective_ids.contains(&id)
    }

    /// Counts the records in the format of version 1 that a hold or a rule restricts. A stack of that version has
    /// applied them without the restriction.
    pub fn count_unsafe_version_1_erasures(&self) -> u64 {
        self.unsafe_version_1_count
    }

    /// Whether a hold or a rule would prevent a part of `erasure`.
    pub(super) fn is_restricted(&self, erasure: &Erasure) -> bool {
        self.list_affected_states(&erasure.account).any(|state| {
            state.holds.iter().any(|hold| hold.defers_erasure(erasure))
                || state.rule.as_ref().is_some_and(|rule| rule.exempts_from_floor(erasure))
        })
    }

    /// Returns the state of `account`, and if that is `*`, also those of the independent accounts.
    fn list_affected_states(&self, account: &str) -> impl Iterator<Item = &AccountState> {
        let other_count = if account == ALL_ACCOUNTS { usize::MAX } else { 0 };
        let other_states =
            self.independent_accounts.iter().take(other_count).map(|name| &self.accounts[name]);
        self.accounts.get(account).into_iter().chain(other_states)
    }

    pub fn count_holds(&self) -> usize {
        self.list_holds(ALL_ACCOUNTS).len()
    }

    fn describe_held_erasure(&self, erasure: &HeldErasure) -> DeferredErasure {
        let mut holds = self.list_holds(&erasure.origin.account);
        holds.retain(|hold| hold.defers_target(&erasure.target));
        DeferredErasure {
            origin: erasure.origin.clone(),
            notice_type: erasure.notice_type.to_owned(),
            deferred_by: holds.iter().map(|hold| hold.origin.id).collect(),
        }
    }
}

/// Adds the unfinished floors of `state`. The copies of a floor of `*` are combined, with the earliest `deletes_at`.
fn add_pending_floors<'a>(
    pending_floors: &mut BTreeMap<(EntryId, &'a str), PendingFloor>,
    state: &'a AccountState,
) {
    for UnfinishedFloor { floor, grace_end } in &state.unfinished_floors {
        let floor_key = (floor.origin.id, floor.origin.account.as_str());
        let pending_floor = pending_floors.entry(floor_key).or_insert_with(|| PendingFloor {
            origin: floor.origin.clone(),
            before: floor.before,
            deletes_at: None,
            deferred_by: Vec::new(),
        });
        pending_floor.deletes_at = pending_floor.deletes_at.into_iter().chain(*grace_end).min();
        let holds = state.list_limiting_holds().filter(|hold| hold.get_start_time() < floor.before);
        pending_floor.deferred_by.extend(holds.map(|hold| hold.origin.id));
    }
}
