//! Counts the entries that a floor would hide, and reads a stack's retention state.

use std::collections::BTreeMap;

use annal_client::StatsOptions;
use annal_shared::retention::RetentionReport;
use annal_shared::{Erasure, ErasureTarget, Interval, Time, TimeBound};
use annal_store::read::{self, GroupField, StatsQuery};
use annal_store::retention::RetentionStateReader;
use anyhow::{Result, anyhow, bail};
use serde::Serialize;

use crate::{EntrySelection, StackSource};

/// A preview lists this many accounts at most: those with the most entries.
const MAX_LISTED_ACCOUNTS: usize = 10_000;

/// The effect of a floor on one account's readable entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct AccountCounts {
    /// The entries that the floor hides, and later deletes.
    pub entry_count: u64,
    /// The entries below the floor that a hold retains.
    pub held_count: u64,
    /// The entries below the floor that the account's longer rule retains.
    pub retained_count: u64,
}

/// The effect of one or more floors on a stack's readable entries.
#[derive(Clone, Debug, Default, Serialize)]
pub struct FloorPreview {
    /// The sum of `entry_count` over all accounts, including those that `accounts` omits.
    pub entry_count: u64,
    pub accounts: BTreeMap<String, AccountCounts>,
}

impl StackSource {
    /// Reads the retention state that affects `account`, or that of every account if it is `*`.
    pub async fn get_retention(&mut self, account: &str) -> Result<RetentionReport> {
        match self {
            Self::Querier(client) => Ok(client.get_retention(account).await?.value),
            Self::Database(connection) => {
                read::check_serving(connection, None).await?;
                Ok(RetentionStateReader::load_state(connection).await?.build_report(account))
            }
        }
    }

    /// Whether the stack has an entry, a notice or a reject of `account`.
    pub async fn has_account(&mut self, account: &str) -> Result<bool> {
        let (entry_count, _) = self.count_by_account(EntrySelection::new(account)).await?;
        // A token without the scope `admin` cannot list rejects.
        Ok(entry_count > 0
            || self.list_rejects(account, 1, None).await.is_ok_and(|page| !page.rejects.is_empty()))
    }

    /// Counts the entries that `floor` would hide if it were appended now. `retention` has the holds and rules.
    pub async fn preview_floor(
        &mut self,
        floor: &Erasure,
        retention: &RetentionReport,
    ) -> Result<FloorPreview> {
        let ErasureTarget::Before(before) = floor.target else {
            bail!("erasure {} is not a floor", floor.id)
        };
        let (entry_count, counts_by_account) = self.count_entries_before(&floor.account, before).await?;
        let to_counts =
            |(account, entry_count)| (account, AccountCounts { entry_count, ..AccountCounts::default() });
        let mut preview =
            FloorPreview { entry_count, accounts: counts_by_account.into_iter().map(to_counts).collect() };
        for rule in retention.rules.iter().filter(|rule| rule.exempts_from_floor(floor)) {
            if let Some(counts) = preview.accounts.get_mut(&rule.origin.account) {
                counts.retained_count = std::mem::take(&mut counts.entry_count);
                preview.entry_count -= counts.retained_count;
            }
        }
        for hold in retention.holds.iter().filter(|hold| hold.defers_erasure(floor)) {
            let Some(counts) = preview.accounts.get_mut(&hold.origin.account) else { continue };
            let unheld_count = match hold.since {
                Some(since) => self.count_entries_before(&hold.origin.account, since).await?.0,
                None => 0,
            };
            let held_count = counts.entry_count.saturating_sub(unheld_count);
            counts.entry_count -= held_count;
            counts.held_count += held_count;
            preview.entry_count -= held_count;
        }
        Ok(preview)
    }

    /// Counts the entries of `account` that were created before `end_time`, except notices, which no floor deletes.
    pub async fn count_entries_before(
        &mut self,
        account: &str,
        end_time: Time,
    ) -> Result<(u64, BTreeMap<String, u64>)> {
        let selection = EntrySelection::new(account).with_end_time(TimeBound::Absolute(end_time), end_time);
        self.count_by_account(selection.with_search("-type:annal.*")?).await
    }

    /// Returns the number of selected entries, and that of each of the `MAX_LISTED_ACCOUNTS` largest accounts.
    async fn count_by_account(&mut self, selection: EntrySelection) -> Result<(u64, BTreeMap<String, u64>)> {
        let stats = match self {
            Self::Querier(client) => {
                let options = StatsOptions::default().interval(Interval::All).group_by("account");
                client.stats_with(&selection.query, &options.top(MAX_LISTED_ACCOUNTS)).await?.value
            }
            Self::Database(connection) => {
                let mut query = StatsQuery::new(selection.account, selection.filter);
                query.group_by = Some(GroupField::Account);
                query.top_group_count = Some(MAX_LISTED_ACCOUNTS);
                let stats_result = read::compute_stats(connection, &query, None).await?;
                stats_result.map_err(|limit| anyhow!("counting the entries exceeded a limit: {limit:?}"))?
            }
        };
        Ok((stats.total, stats.buckets.into_iter().filter_map(|bucket| bucket.groups).flatten().collect()))
    }
}
