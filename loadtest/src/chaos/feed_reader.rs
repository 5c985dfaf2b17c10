//! Follows several accounts' feeds through the standbys' querier, for the entire run.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep};

use super::constants::STEP_TIMEOUT;
use super::erasures::CLOSED_ACCOUNT;
use super::run::ChaosRun;
use crate::api::PageResponse;
use crate::served::EntrySummary;
use crate::workload::Account;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Determines whether a feed request waits for new entries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PollMode {
    /// Each request reads the database.
    ShortPoll,
    /// Requests have `wait`, so they also read from the querier's cache of new entries.
    LongPoll,
}

/// The accounts whose feeds are read: large and small ones, with and without floors of their own.
pub const FOLLOWED_ACCOUNTS: [(Account, PollMode); 6] = [
    (Account(1), PollMode::ShortPoll),
    (Account(2), PollMode::LongPoll),
    (Account(3), PollMode::ShortPoll),
    (Account(6), PollMode::LongPoll),
    (CLOSED_ACCOUNT, PollMode::ShortPoll),
    (Account(40), PollMode::LongPoll),
];

/// The items that one account's feed delivered during the run.
pub struct RecordedFeed {
    pub account: Account,
    /// Entries and notices, in order of delivery.
    pub deliveries: Vec<EntrySummary>,
}

impl ChaosRun<'_> {
    /// Returns when every feed has caught up with `final_positions`.
    pub async fn follow_feeds(&self) -> Result<Vec<RecordedFeed>> {
        try_join_all(FOLLOWED_ACCOUNTS.map(|(account, mode)| self.follow_feed(account, mode))).await
    }

    async fn follow_feed(&self, account: Account, mode: PollMode) -> Result<RecordedFeed> {
        let api_client = &self.environment.standby_group.querier.api_client;
        let path = format!("accounts/{account}/feed");
        let mut deliveries = Vec::new();
        let mut cursor: Option<String> = None;
        let mut deadline = None;
        loop {
            let final_positions = self.final_positions.get();
            let mut query = vec![("limit", "1000")];
            if let Some(cursor) = &cursor {
                query.push(("cursor", cursor));
            }
            if let Some(positions) = final_positions {
                query.push(("at_least", positions));
                deadline.get_or_insert_with(|| Instant::now() + STEP_TIMEOUT);
            } else if mode == PollMode::LongPoll {
                query.push(("wait", "1"));
            }
            let result = self.environment.http_client.send_get(api_client, &path, &query).await;
            ensure!(
                deadline.is_none_or(|deadline| Instant::now() < deadline),
                "{path} did not catch up within {STEP_TIMEOUT:?} of the last fault; last error: {:?}",
                result.err()
            );
            let Ok(response) = result else {
                sleep(POLL_INTERVAL).await;
                continue;
            };
            ensure!(response.status.is_success(), "{path} returned {}: {}", response.status, response.body);
            let page: PageResponse<EntrySummary> = serde_json::from_str(&response.body)?;
            deliveries.extend(page.entries);
            cursor = Some(page.next_cursor.with_context(|| format!("{path} returned no next_cursor"))?);
            if page.caught_up {
                if final_positions.is_some() {
                    return Ok(RecordedFeed { account, deliveries });
                }
                sleep(POLL_INTERVAL).await;
            }
        }
    }
}
