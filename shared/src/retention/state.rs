//! The state machine that consumes the erasure topic.
//!
//! An account's floors and redactions depend only on its own records and those of `*`, in their order and with their
//! append times. A reader that has no other account's records therefore computes the same result.

mod reporting;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::account::{AccountState, HeldErasure, PublishedFloor, UnfinishedFloor};
use super::hold::split_target;
use super::{AccountFloors, Directive, Hold, RecordOrigin, RetentionRule};
use crate::{ALL_ACCOUNTS, EntryId, Erasure, ErasureTarget, Time};

/// The append time for an intermediate update, which must end no grace period.
const BEFORE_ALL_GRACE_ENDS: Time = Time::EPOCH;

/// The changes that a stack must apply after one or more records.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ErasureEffects {
    /// The redactions and purges that take effect, each with its account. None is a floor or a directive.
    pub targets: Vec<(String, ErasureTarget)>,
    /// The new floors of each account whose floors have changed.
    pub floors: BTreeMap<String, AccountFloors>,
}

impl ErasureEffects {
    /// Adds the effects of later records.
    pub fn extend(&mut self, later_effects: Self) {
        self.targets.extend(later_effects.targets);
        self.floors.extend(later_effects.floors);
    }
}

/// The floors, rules and holds that result from a prefix of the erasure topic.
#[derive(Clone, Debug, Default)]
pub struct RetentionState {
    accounts: HashMap<String, AccountState>,
    /// The accounts whose floors have `is_independent`.
    independent_accounts: BTreeSet<String>,
    /// The next end of a grace period in each account that has one.
    grace_ends: BTreeSet<(Time, String)>,
    /// The `Erasure::compute_digest` of each applied record. A repeated record must not undo a later one.
    applied_digests: HashSet<u128>,
    /// The IDs of the directives for which [`Self::lacks_target`] was true.
    ineffective_ids: HashSet<EntryId>,
    unsafe_version_1_count: u64,
    /// The effects of the record that is being applied.
    effects: ErasureEffects,
}

impl RetentionState {
    /// Applies the next record of the erasure topic, which a broker appended at `received_at`.
    pub fn apply_erasure(&mut self, erasure: &Erasure, received_at: Time) -> ErasureEffects {
        if !self.applied_digests.insert(erasure.compute_digest()) {
            return ErasureEffects::default();
        }
        let append_time = erasure.first_received_at.map_or(received_at, |time| time.min(received_at));
        let origin = RecordOrigin::from_erasure(erasure, append_time);
        if self.lacks_target(erasure) {
            self.ineffective_ids.insert(erasure.id);
        }
        if erasure.is_version_1 && self.is_restricted(erasure) {
            self.unsafe_version_1_count += 1;
        }
        match &erasure.target {
            ErasureTarget::Before(before) => {
                self.add_floor(PublishedFloor::from_erasure(erasure, *before, append_time))
            }
            ErasureTarget::Directive(directive) => self.apply_directive(directive, origin),
            target => {
                let notice_type = erasure.get_notice_type();
                self.apply_or_defer(HeldErasure { origin, notice_type, target: target.clone() });
            }
        }
        // Grace periods end after the record has been applied, so a hold or a cancellation stops every floor that no
        // earlier record has ended.
        if erasure.account == ALL_ACCOUNTS {
            self.end_grace_periods(append_time);
        } else {
            self.update_account(&erasure.account, append_time, |_| {});
        }
        std::mem::take(&mut self.effects)
    }

    /// Returns the floors that apply to `account`, including those that it inherits from `*`.
    pub fn get_floors(&self, account: &str) -> AccountFloors {
        let get_own_floors = |name| self.accounts.get(name).map(|state| state.floors).unwrap_or_default();
        let mut floors = get_own_floors(account);
        if !floors.is_independent {
            let inherited_floors = get_own_floors(ALL_ACCOUNTS);
            floors.hiding_floor = floors.hiding_floor.max(inherited_floors.hiding_floor);
            floors.deletion_floor = floors.deletion_floor.max(inherited_floors.deletion_floor);
        }
        floors
    }

    /// Returns the earliest append time at which a [`Directive::Tick`] would end a grace period.
    pub fn get_next_grace_end(&self) -> Option<Time> {
        self.grace_ends.first().map(|(grace_end, _)| *grace_end)
    }

    /// Calls `modify_state` on the state of `account`, computes its floors at `append_time`, and records their change.
    fn update_account(
        &mut self,
        account: &str,
        append_time: Time,
        modify_state: impl FnOnce(&mut AccountState),
    ) {
        let state = self.accounts.entry(account.to_owned()).or_default();
        let previous_floors = state.floors;
        let previous_grace_end = state.get_next_grace_end();
        modify_state(state);
        state.update_floors(append_time);
        if state.floors != previous_floors {
            self.effects.floors.insert(account.to_owned(), state.floors);
        }
        let next_grace_end = state.get_next_grace_end();
        if next_grace_end != previous_grace_end {
            if let Some(grace_end) = previous_grace_end {
                self.grace_ends.remove(&(grace_end, account.to_owned()));
            }
            if let Some(grace_end) = next_grace_end {
                self.grace_ends.insert((grace_end, account.to_owned()));
            }
        }
    }

    /// Updates the account of `origin`, and if that is `*`, also every independent account.
    fn update_affected_accounts(&mut self, origin: &RecordOrigin, modify_state: impl Fn(&mut AccountState)) {
        self.update_account(&origin.account, origin.received_at, &modify_state);
        if origin.account == ALL_ACCOUNTS {
            let independent_accounts = std::mem::take(&mut self.independent_accounts);
            for account in &independent_accounts {
                self.update_account(account, origin.received_at, &modify_state);
            }
            self.independent_accounts = independent_accounts;
        }
    }

    fn end_grace_periods(&mut self, append_time: Time) {
        while let Some((grace_end, account)) = self.grace_ends.first().cloned()
            && grace_end <= append_time
        {
            self.update_account(&account, append_time, |_| {});
        }
    }

    fn add_floor(&mut self, floor: PublishedFloor) {
        // A change of the default rule must be able to withdraw the floor, and it updates only independent accounts.
        if floor.rule_period.is_some() {
            self.detach_account(&floor.origin.account);
        }
        let floor = Arc::new(floor);
        let grace_end = Some(floor.grace.add_to(floor.origin.received_at));
        let default_rule = self.get_default_rule().cloned();
        self.update_affected_accounts(&floor.origin, |state| {
            if floor.is_permitted(state.rule.as_deref(), default_rule.as_ref()) {
                state.unfinished_floors.push(UnfinishedFloor { floor: floor.clone(), grace_end });
            }
        });
    }

    fn get_default_rule(&self) -> Option<&RetentionRule> {
        self.accounts.get(ALL_ACCOUNTS)?.rule.as_deref()
    }

    fn apply_directive(&mut self, directive: &Directive, origin: RecordOrigin) {
        let account = &origin.account;
        let append_time = origin.received_at;
        match *directive {
            Directive::CancelFloor { id } => self.update_affected_accounts(&origin, |state| {
                state.unfinished_floors.retain(|UnfinishedFloor { floor, .. }| {
                    (floor.origin.id, &floor.origin.account) != (id, account)
                });
            }),
            Directive::PlaceHold { since, until } => {
                self.detach_account(account);
                let hold = Hold { origin: origin.clone(), since, until };
                self.update_account(account, append_time, |state| state.holds.push(hold));
            }
            Directive::ReleaseHold { id } => {
                self.update_account(account, append_time, |state| {
                    let previous_limit = state.get_floor_limit();
                    state.holds.retain(|hold| hold.origin.id != id);
                    state.restart_grace_periods(previous_limit, append_time);
                });
                self.retry_held_erasures(account);
                self.retry_held_erasures(ALL_ACCOUNTS);
            }
            Directive::SetRule { keep } => {
                self.detach_account(account);
                self.replace_rule(&origin, Some(RetentionRule { origin: origin.clone(), keep }));
            }
            Directive::UnsetRule {} => self.replace_rule(&origin, None),
            Directive::Tick {} => {}
        }
    }

    /// Makes `account` independent, and copies the floors of `*` to it.
    fn detach_account(&mut self, account: &str) {
        if account == ALL_ACCOUNTS || !self.independent_accounts.insert(account.to_owned()) {
            return;
        }
        let deletion_floor = self.get_floors(account).deletion_floor;
        let inherited_floors =
            self.accounts.get(ALL_ACCOUNTS).map(|state| state.unfinished_floors.clone()).unwrap_or_default();
        self.update_account(account, BEFORE_ALL_GRACE_ENDS, |state| {
            state.floors.is_independent = true;
            state.floors.deletion_floor = deletion_floor;
            state.unfinished_floors.extend(inherited_floors);
        });
    }

    /// Replaces the rule of the account of `origin`, and removes the unfinished floors that the rules now forbid.
    fn replace_rule(&mut self, origin: &RecordOrigin, rule: Option<RetentionRule>) {
        self.update_account(&origin.account, BEFORE_ALL_GRACE_ENDS, |state| state.rule = rule.map(Box::new));
        let default_rule = self.get_default_rule().cloned();
        self.update_affected_accounts(origin, |AccountState { unfinished_floors, rule, .. }| {
            unfinished_floors.retain(|UnfinishedFloor { floor, .. }| {
                floor.is_permitted(rule.as_deref(), default_rule.as_ref())
            });
        });
    }

    /// Returns the holds that can defer a redaction or a purge in `account`. A purge in `*` can target any account's
    /// record.
    fn list_holds(&self, account: &str) -> Vec<&Hold> {
        let get_holds = |name: &str| self.accounts.get(name).into_iter().flat_map(|state| &state.holds);
        if account == ALL_ACCOUNTS {
            self.independent_accounts.iter().flat_map(|name| get_holds(name)).collect()
        } else {
            get_holds(account).collect()
        }
    }

    /// Adds the part of `erasure` that no hold covers to the effects, and stores the other part.
    fn apply_or_defer(&mut self, erasure: HeldErasure) {
        let account = erasure.origin.account.clone();
        let holds = self.list_holds(&account);
        let split = split_target(&erasure.target, |time| holds.iter().any(|hold| hold.covers_time(time)));
        if let Some(target) = split.held_target {
            self.accounts
                .entry(account.clone())
                .or_default()
                .held_erasures
                .push(HeldErasure { target, ..erasure });
        }
        if let Some(target) = split.effective_target {
            self.effects.targets.push((account, target));
        }
    }

    fn retry_held_erasures(&mut self, account: &str) {
        let Some(state) = self.accounts.get_mut(account) else { return };
        for erasure in std::mem::take(&mut state.held_erasures) {
            self.apply_or_defer(erasure);
        }
    }
}
