//! Resolves a redaction's filters to IDs, and builds the erasures for redactions, floors and purges.

use std::time::Duration;

use annal_client::Served;
use annal_publisher::generate_notice_id;
use annal_shared::limits::{MAX_PAGE_ROWS, MAX_REDACTION_IDS};
use annal_shared::retention::{Directive, Period, RetentionReport};
use annal_shared::wire::Reject;
use annal_shared::{
    ALL_ACCOUNTS, EntryId, Erasure, ErasureRequest, Order, RedactionLevel, Time, ValidationError,
};
use anyhow::Result;
use futures_util::TryStreamExt;

use crate::{EntrySelection, StackSource, SurvivalCounter};

/// The entries that a redaction's filters select. Notices cannot be redacted, and are excluded.
#[derive(Default)]
pub struct RedactionMatches {
    pub ids: Vec<EntryId>,
    /// The newest matches, for a preview.
    pub sample_entries: Vec<Served>,
}

/// Lists the entries in `selection`, once the stack has applied every record that is in the log now. Without that
/// barrier, an entry that was published before the call could escape the redaction. Each entry is added to
/// `survival_counter`.
///
/// The callbacks are those of [`StackSource::wait_until_caught_up`] and [`StackSource::stream_entries`].
pub async fn resolve_redaction(
    source: StackSource,
    selection: EntrySelection,
    sample_size: usize,
    survival_counter: &mut SurvivalCounter,
    on_slow_wait: impl FnOnce(),
    on_lag: impl Fn(Duration) + 'static,
    on_hints: impl FnOnce(&[String]) + 'static,
) -> Result<RedactionMatches> {
    let source = source.wait_until_caught_up(on_slow_wait).await?;
    let mut entries = source.stream_entries(selection, Order::NewestFirst, MAX_PAGE_ROWS, on_lag, on_hints);
    let mut matches = RedactionMatches::default();
    while let Some(entry) = entries.try_next().await? {
        if !entry.id.is_notice() {
            matches.ids.push(entry.id);
            survival_counter.add_entry(&entry);
            if matches.sample_entries.len() < sample_size {
                matches.sample_entries.push(entry);
            }
        }
    }
    Ok(matches)
}

/// An erasure that has not been validated, and has no ID or actor yet.
pub struct PlannedErasure {
    account: String,
    request: ErasureRequest,
}

impl PlannedErasure {
    /// Plans one redaction for every `MAX_REDACTION_IDS` of `ids`.
    pub fn plan_redactions(
        account: &str,
        ids: &[EntryId],
        redaction_level: RedactionLevel,
        reason: &str,
    ) -> Vec<Self> {
        let plan_redaction = |ids: &[EntryId]| {
            let is_full_redaction = Some(redaction_level == RedactionLevel::All);
            Self::new(
                Some(account),
                reason,
                ErasureRequest { ids: Some(ids.to_vec()), all: is_full_redaction, ..Default::default() },
            )
        };
        ids.chunks(MAX_REDACTION_IDS).map(plan_redaction).collect()
    }

    /// Plans a floor for `account`, or for every account if it is `None`.
    pub fn plan_floor(account: Option<&str>, floor: Time, grace: Period, reason: &str) -> Self {
        let request =
            ErasureRequest { before: Some(floor.to_string()), grace: Some(grace), ..Default::default() };
        Self::new(account, reason, request)
    }

    /// Plans the floors that the rules of `report` require at `now`: for `account`, or for every account if it is `*`.
    /// The floor of `*` is first, and also serves the accounts whose own rule equals the default.
    pub fn plan_rule_floors(report: &RetentionReport, account: &str, grace: Period, now: Time) -> Vec<Self> {
        let mut periods = Vec::from_iter(report.keep.map(|keep| (account, keep)));
        let differing_rules =
            report.rules.iter().filter(|rule| account == ALL_ACCOUNTS && Some(rule.keep) != report.keep);
        periods.extend(differing_rules.map(|rule| (rule.origin.account.as_str(), rule.keep)));
        let plan_floor = |(account, keep): (&str, Period)| {
            let mut floor = Self::plan_floor(
                Some(account),
                keep.subtract_from(now),
                grace,
                &format!("Retention of {keep}"),
            );
            floor.request.rule = Some(keep);
            floor
        };
        periods.into_iter().map(plan_floor).collect()
    }

    /// Plans a hold, a release, a cancellation or a change of a rule. `account` may be `*`.
    pub fn plan_directive(account: &str, directive: Directive, reason: &str) -> Self {
        Self { account: account.to_owned(), request: directive.into_request(reason.to_owned()) }
    }

    /// Plans the purge of `reject`'s bytes.
    pub fn plan_purge(reject: &Reject, reason: &str) -> Self {
        let request = ErasureRequest { reject: Some(reject.position.clone().into()), ..Default::default() };
        Self::new(reject.account.as_deref(), reason, request)
    }

    pub(crate) fn new(account: Option<&str>, reason: &str, request: ErasureRequest) -> Self {
        Self {
            account: account.unwrap_or(ALL_ACCOUNTS).to_owned(),
            request: ErasureRequest { reason: Some(reason.to_owned()), ..request },
        }
    }

    /// Validates the erasure and assigns it a new notice ID. `operator` is recorded as claimed, not authenticated.
    pub fn build_erasure(&self, operator: &str) -> Result<Erasure, ValidationError> {
        Erasure::new(generate_notice_id(), &self.account, operator, self.request.clone(), None)?
            .with_claimed_actor()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plan_redactions_splits_the_ids_at_the_limit() {
        let ids: Vec<_> = (0..=MAX_REDACTION_IDS as u128).map(EntryId::from_u128).collect();

        let redactions = PlannedErasure::plan_redactions("acme", &ids, RedactionLevel::All, "Request 118");

        let planned_ids: Vec<_> =
            redactions.iter().map(|redaction| redaction.request.ids.clone().unwrap()).collect();
        assert_eq!(planned_ids, [&ids[..MAX_REDACTION_IDS], &ids[MAX_REDACTION_IDS..]]);
        assert!(redactions.iter().all(|redaction| redaction.request.all == Some(true)));
    }

    #[test]
    fn plan_floor_without_an_account_applies_to_every_account() {
        assert_eq!(
            PlannedErasure::plan_floor(None, Time::EPOCH, Period::default(), "Pruned").account,
            ALL_ACCOUNTS
        );
    }
}
