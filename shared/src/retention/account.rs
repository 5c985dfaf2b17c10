//! The floors, holds and rule of one account, or of `*`.

use std::sync::Arc;

use super::{Hold, Period, RecordOrigin, RetentionRule};
use crate::{ALL_ACCOUNTS, Erasure, ErasureTarget, Time};

/// The two floors of an account. `deletion_floor` is never above `hiding_floor`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AccountFloors {
    /// Reads omit the records before this time. A cancellation, a hold or a longer rule lowers it.
    pub hiding_floor: Time,
    /// Stacks delete the records before this time. It never decreases.
    pub deletion_floor: Time,
    /// Whether the floors of `*` do not apply in addition to these. An account is independent from its first hold,
    /// rule or own floor with a `rule_period` onwards, and each floor of `*` is then copied to it. A floor of `*`
    /// therefore costs nothing for each of the other accounts.
    pub is_independent: bool,
}

/// A floor as it was published. The accounts that it applies to share it.
#[derive(Debug)]
pub(super) struct PublishedFloor {
    pub origin: RecordOrigin,
    pub before: Time,
    pub grace: Period,
    /// The period of the rule that the floor was computed from, if any.
    pub rule_period: Option<Period>,
}

impl PublishedFloor {
    pub fn from_erasure(erasure: &Erasure, before: Time, append_time: Time) -> Self {
        let origin = RecordOrigin::from_erasure(erasure, append_time);
        Self { origin, before, grace: erasure.grace, rule_period: erasure.rule_period }
    }

    /// Whether the floor applies to an account whose rule is `own_rule`.
    ///
    /// A floor that was computed from a rule applies only while the account's rule is no longer than that. Any other
    /// floor overrides the rule of the account that it names, but a floor of `*` never overrides an account's own rule.
    pub fn is_permitted(
        &self,
        own_rule: Option<&RetentionRule>,
        default_rule: Option<&RetentionRule>,
    ) -> bool {
        if self.rule_period.is_some() {
            return own_rule.or(default_rule).is_some_and(|rule| !self.violates_rule(rule.keep));
        }
        own_rule
            .is_none_or(|rule| rule.origin.account == self.origin.account || !self.violates_rule(rule.keep))
    }

    /// Whether the floor deletes entries that a rule with the period `keep` retains. If the floor has a `rule_period`,
    /// the two periods are compared, so that the publisher's clock has no influence.
    fn violates_rule(&self, keep: Period) -> bool {
        let received_at = self.origin.received_at;
        let floor =
            self.rule_period.map_or(self.before, |rule_period| rule_period.subtract_from(received_at));
        keep.subtract_from(received_at) < floor
    }
}

impl RetentionRule {
    /// Whether `erasure` is a floor of `*` that does not apply to this rule's account, if it is appended at the time
    /// in its ID.
    pub fn exempts_from_floor(&self, erasure: &Erasure) -> bool {
        let ErasureTarget::Before(before) = erasure.target else { return false };
        erasure.account == ALL_ACCOUNTS
            && self.origin.account != ALL_ACCOUNTS
            && !PublishedFloor::from_erasure(erasure, before, erasure.id.time())
                .is_permitted(Some(self), None)
    }
}

/// A floor that has not deleted all of its entries in one account.
#[derive(Clone, Debug)]
pub(super) struct UnfinishedFloor {
    pub floor: Arc<PublishedFloor>,
    /// `None` once the grace period has ended.
    pub grace_end: Option<Time>,
}

/// The part of a redaction or a purge that a hold defers.
#[derive(Clone, Debug)]
pub(super) struct HeldErasure {
    pub origin: RecordOrigin,
    pub notice_type: &'static str,
    pub target: ErasureTarget,
}

#[derive(Clone, Debug, Default)]
pub(super) struct AccountState {
    pub floors: AccountFloors,
    pub unfinished_floors: Vec<UnfinishedFloor>,
    pub holds: Vec<Hold>,
    pub rule: Option<Box<RetentionRule>>,
    pub held_erasures: Vec<HeldErasure>,
}

impl AccountState {
    /// Returns the holds that stop floors. A hold whose entire range was already deleted stops none.
    pub fn list_limiting_holds(&self) -> impl Iterator<Item = &Hold> {
        self.holds.iter().filter(|hold| hold.until.is_none_or(|until| until > self.floors.deletion_floor))
    }

    /// Returns the highest floor that the holds permit.
    pub fn get_floor_limit(&self) -> Time {
        self.list_limiting_holds().map(Hold::get_start_time).min().unwrap_or(Time::MAX)
    }

    pub fn get_next_grace_end(&self) -> Option<Time> {
        self.unfinished_floors.iter().filter_map(|unfinished_floor| unfinished_floor.grace_end).min()
    }

    /// Ends the grace periods that have elapsed at `append_time`, and computes `floors` again.
    pub fn update_floors(&mut self, append_time: Time) {
        let floor_limit = self.get_floor_limit();
        let floors = &mut self.floors;
        floors.hiding_floor = floors.deletion_floor;
        self.unfinished_floors.retain_mut(|UnfinishedFloor { floor, grace_end }| {
            let effective_floor = floor.before.min(floor_limit);
            floors.hiding_floor = floors.hiding_floor.max(effective_floor);
            *grace_end = grace_end.filter(|grace_end| *grace_end > append_time);
            if grace_end.is_none() {
                floors.deletion_floor = floors.deletion_floor.max(effective_floor);
            }
            grace_end.is_some() || floor.before > floors.deletion_floor
        });
    }

    /// Restarts the grace period of each floor that `previous_limit` stopped, if a release has raised the limit. The
    /// released entries were never hidden, so nobody could have noticed a mistaken floor.
    pub fn restart_grace_periods(&mut self, previous_limit: Time, append_time: Time) {
        if self.get_floor_limit() == previous_limit {
            return;
        }
        for UnfinishedFloor { floor, grace_end } in &mut self.unfinished_floors {
            if floor.before > previous_limit {
                *grace_end = (*grace_end).max(Some(floor.grace.add_to(append_time)));
            }
        }
    }
}
