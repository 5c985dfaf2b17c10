//! Determines which part of an erasure a legal hold defers.

use super::Hold;
use crate::{ALL_ACCOUNTS, Erasure, ErasureTarget, Time};

impl Hold {
    /// Whether the hold covers its account's records that were created at `time`. A record whose time is unknown
    /// (`None`) is covered by every hold.
    pub fn covers_time(&self, time: Option<Time>) -> bool {
        time.is_none_or(|time| time >= self.get_start_time() && self.until.is_none_or(|until| time < until))
    }

    /// Returns the time at which the hold stops a floor.
    pub(super) fn get_start_time(&self) -> Time {
        self.since.unwrap_or_default().max(Time::EPOCH)
    }

    /// Whether the hold would defer all or a part of `erasure`.
    pub fn defers_erasure(&self, erasure: &Erasure) -> bool {
        [ALL_ACCOUNTS, &self.origin.account].contains(&&*erasure.account)
            && self.defers_target(&erasure.target)
    }

    /// Whether the hold defers all or a part of `target`, which must apply to the hold's account.
    pub(super) fn defers_target(&self, target: &ErasureTarget) -> bool {
        match target {
            ErasureTarget::Before(floor) => self.get_start_time() < *floor,
            _ => split_target(target, |time| self.covers_time(time)).held_target.is_some(),
        }
    }
}

/// The two parts of a redaction or a purge. A part without a target is `None`.
#[derive(Default)]
pub(super) struct SplitTarget {
    pub effective_target: Option<ErasureTarget>,
    pub held_target: Option<ErasureTarget>,
}

/// Splits `target` by `is_held`, which receives each targeted record's creation time, or `None` if it is unknown.
pub(super) fn split_target(target: &ErasureTarget, is_held: impl Fn(Option<Time>) -> bool) -> SplitTarget {
    match target {
        ErasureTarget::Entries { ids, redaction } => {
            let (held_ids, effective_ids) = ids.iter().partition(|id| is_held(Some(id.time())));
            let build_target = |ids: Vec<_>| {
                (!ids.is_empty()).then_some(ErasureTarget::Entries { ids, redaction: *redaction })
            };
            SplitTarget { effective_target: build_target(effective_ids), held_target: build_target(held_ids) }
        }
        ErasureTarget::Values(targets) => {
            let (held_targets, effective_targets) =
                targets.iter().cloned().partition(|target| is_held(target.id.map(crate::EntryId::time)));
            let build_target =
                |targets: Vec<_>| (!targets.is_empty()).then_some(ErasureTarget::Values(targets));
            SplitTarget {
                effective_target: build_target(effective_targets),
                held_target: build_target(held_targets),
            }
        }
        ErasureTarget::Reject(_) if is_held(None) => {
            SplitTarget { effective_target: None, held_target: Some(target.clone()) }
        }
        ErasureTarget::Reject(_) => SplitTarget { effective_target: Some(target.clone()), held_target: None },
        ErasureTarget::Before(_) | ErasureTarget::Directive(_) => SplitTarget::default(),
    }
}
