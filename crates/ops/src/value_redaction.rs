//! Resolves values to the targets of a value redaction, and builds its erasures.

use std::collections::{BTreeMap, BTreeSet};

use annal_shared::limits::MAX_REDACTION_IDS;
use annal_shared::values::{MAX_TARGETS_BYTES, Occurrence, OccurrenceRequest, Occurrences, ValueTarget};
use annal_shared::{EntryId, ErasureRequest};
use annal_store::read::{self, OccurrenceQuery};
use anyhow::{Result, anyhow};

use crate::{PlannedErasure, StackSource, check_lag};

/// The result of a complete scan.
#[derive(Default)]
pub struct ValueOccurrences {
    /// Each account's occurrences, sorted by target. The account `*` has the rejects without an account.
    pub by_account: BTreeMap<String, Vec<Occurrence>>,
    /// The notices whose reason or actor contains a value.
    pub notice_ids: BTreeSet<EntryId>,
}

impl StackSource {
    /// Finds every occurrence of the values of `request` in `account`, which may be `*`. It fails if the stack falls
    /// behind the log. Call [`Self::wait_until_caught_up`] first, so that no published record escapes the scan.
    pub async fn find_occurrences(
        &mut self,
        account: &str,
        request: &OccurrenceRequest,
    ) -> Result<ValueOccurrences> {
        let mut request = request.clone();
        let mut occurrences = ValueOccurrences::default();
        loop {
            let page = self.read_occurrence_page(account, &request).await?;
            occurrences.notice_ids.extend(page.notice_ids);
            for occurrence in page.occurrences {
                occurrences.by_account.entry(occurrence.account.clone()).or_default().push(occurrence);
            }
            request.cursor = page.next_cursor;
            if request.cursor.is_none() {
                break;
            }
        }
        // Two rejects of one ID can be on different pages, each of which then has the same target.
        for account_occurrences in occurrences.by_account.values_mut() {
            account_occurrences.sort_unstable_by(|left, right| left.target.cmp(&right.target));
            account_occurrences.dedup_by(|left, right| left.target == right.target);
        }
        Ok(occurrences)
    }

    async fn read_occurrence_page(
        &mut self,
        account: &str,
        request: &OccurrenceRequest,
    ) -> Result<Occurrences> {
        match self {
            Self::Querier(client) => {
                let response = client.find_occurrences(account, request).await?;
                check_lag(response.lag).map(|()| response.value)
            }
            Self::Database(connection) => {
                check_lag(read::read_stack_state(connection).await?.max_lag())?;
                let query = OccurrenceQuery::new(account, request)
                    .map_err(|(member, error)| anyhow!("`{member}` {error}"))?;
                Ok(read::find_occurrences(connection, &query, None).await?)
            }
        }
    }
}

impl ValueOccurrences {
    pub fn iter_occurrences(&self) -> impl Iterator<Item = &Occurrence> {
        self.by_account.values().flatten()
    }

    /// Plans the fewest erasures that have every target, within the limits of one erasure.
    pub fn plan_redactions(&self, reason: &str) -> Vec<PlannedErasure> {
        let mut erasures = Vec::new();
        for (account, occurrences) in &self.by_account {
            for targets in split_targets(occurrences.iter().map(|occurrence| occurrence.target.clone())) {
                let request = ErasureRequest { targets: Some(targets), ..Default::default() };
                erasures.push(PlannedErasure::new(Some(account), reason, request));
            }
        }
        erasures
    }
}

/// Splits `targets` into lists of at most `MAX_REDACTION_IDS` targets and `MAX_TARGETS_BYTES`.
fn split_targets(targets: impl Iterator<Item = ValueTarget>) -> Vec<Vec<ValueTarget>> {
    let mut target_lists = Vec::<Vec<ValueTarget>>::new();
    let mut list_bytes = 0;
    for target in targets {
        let target_bytes = target.to_json_bytes().len();
        list_bytes += target_bytes;
        match target_lists.last_mut() {
            Some(list) if list.len() < MAX_REDACTION_IDS && list_bytes <= MAX_TARGETS_BYTES => {
                list.push(target)
            }
            _ => {
                list_bytes = target_bytes;
                target_lists.push(vec![target]);
            }
        }
    }
    target_lists
}
