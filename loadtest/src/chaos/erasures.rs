//! Publishes redactions and floors during the faults, and checks that no redaction is ever reverted.

use std::collections::HashSet;
use std::time::Duration;

use annal_client::Time;
use anyhow::{Context, Result};
use futures_util::future::join_all;
use rand::{Rng, RngExt};
use serde::Deserialize;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::constants::{MAX_BACKDATING_MS, STEP_TIMEOUT, YEAR_MS};
use super::publish_log::{EntryKey, Erasure, Floor};
use super::run::ChaosRun;
use super::stack::Stack;
use crate::findings::Finding;
use crate::served::{EntrySummary, RedactionExtent};
use crate::wait::retry_until_success;
use crate::workload::{Account, get_unix_time_ms};

/// An account whose floors are near the current time. They cover its earlier notices, which must remain.
pub const CLOSED_ACCOUNT: Account = Account(8);
/// How far before the current time each floor of `CLOSED_ACCOUNT` is.
const CLOSED_ACCOUNT_FLOOR_AGE_MS: u64 = 1000;
/// Accounts whose number is a multiple of this get floors within the workload's time range.
const PRUNED_ACCOUNT_STRIDE: u32 = 3;
/// One in this many erasures is a floor. The others are redactions.
const ERASURES_PER_FLOOR: u64 = 10;
/// On average, one in this many redactions has `RedactionExtent::All`.
const REDACTIONS_PER_FULL_REDACTION: u32 = 4;
const ERASURE_INTERVAL: Duration = Duration::from_millis(100);
const MONITOR_INTERVAL: Duration = Duration::from_millis(25);
/// The timeout of the monitor's reads, which a paused PostgreSQL server would otherwise block indefinitely.
const MONITOR_TIMEOUT: Duration = Duration::from_secs(2);

/// The gateway's response to an erasure: the notice's ID and the erasure's position.
#[derive(Deserialize)]
pub struct ErasureResponse {
    pub id: String,
    pub at_least: String,
}

/// Returns `account`, or account 1 instead of `CLOSED_ACCOUNT`, for a record that no floor may delete.
pub fn replace_closed_account(account: Account) -> Account {
    if account == CLOSED_ACCOUNT { Account(1) } else { account }
}

impl ChaosRun<'_> {
    /// Publishes a redaction or a floor every `ERASURE_INTERVAL` until the load ends.
    pub async fn publish_erasures(&self) -> Result<()> {
        let mut rng = self.workload.create_rng("erasures");
        let mut erasure_count = 0;
        while self.is_load_running() {
            erasure_count += 1;
            let erasure = if erasure_count % ERASURES_PER_FLOOR == 0 {
                Erasure::Floor(self.choose_floor(erasure_count / ERASURES_PER_FLOOR, &mut rng))
            } else {
                let entry_spec = self.workload.generate_spec(self.choose_target_number(&mut rng));
                let redaction_extent = if rng.random_ratio(1, REDACTIONS_PER_FULL_REDACTION) {
                    RedactionExtent::All
                } else {
                    RedactionExtent::Content
                };
                Erasure::Redaction { key: (entry_spec.account, entry_spec.id), extent: redaction_extent }
            };
            self.publish_erasure(erasure).await?;
            sleep(ERASURE_INTERVAL).await;
        }
        Ok(())
    }

    /// Cycles through floors on all accounts, on `CLOSED_ACCOUNT` and on one account that
    /// `PRUNED_ACCOUNT_STRIDE` selects. Floors delete few entries, because the checks cannot detect the loss
    /// of an entry below a floor.
    fn choose_floor(&self, floor_number: u64, rng: &mut impl Rng) -> Floor {
        // Of every 4 floors, 1 is on all accounts, 1 on `CLOSED_ACCOUNT`, and 2 on other accounts.
        match floor_number % 4 {
            0 => Floor {
                account: None,
                before_ms: get_unix_time_ms() - rng.random_range(5 * YEAR_MS..MAX_BACKDATING_MS),
            },
            1 => Floor {
                account: Some(CLOSED_ACCOUNT),
                before_ms: get_unix_time_ms() - CLOSED_ACCOUNT_FLOOR_AGE_MS,
            },
            _ => {
                // The floor has exactly the time of one of the account's entries, which must remain.
                let first_entry_number = self.choose_target_number(rng) % (self.args.entry_count / 2);
                let mut entry_specs =
                    (first_entry_number..).map(|entry_number| self.workload.generate_spec(entry_number));
                let entry_spec =
                    entry_specs.find(|entry_spec| entry_spec.account.0.is_multiple_of(PRUNED_ACCOUNT_STRIDE));
                let entry_spec = entry_spec.expect("the range of entry numbers is unbounded");
                Floor { account: Some(entry_spec.account), before_ms: entry_spec.id.timestamp_ms() }
            }
        }
    }

    /// Retries until the gateway acknowledges `erasure`, and returns its position.
    pub async fn publish_erasure(&self, erasure: Erasure) -> Result<String> {
        let (account, body) = match erasure {
            Erasure::Redaction { key: (account, id), extent } => (
                Some(account),
                json!({"ids": [id.to_string()], "all": extent == RedactionExtent::All, "reason": "chaos"}),
            ),
            Erasure::Floor(Floor { account, before_ms }) => (
                account,
                json!({"before": Time::from_millis(before_ms as i64).to_string(), "grace": "0s", "reason": "chaos"}),
            ),
        };
        let account = account.map_or_else(|| "*".to_owned(), |account| account.to_string());
        let path = format!("accounts/{account}/redactions");
        // A failed request may have reached Kafka, so the outcome is known only after a success.
        let response: ErasureResponse =
            retry_until_success("the gateway to accept an erasure", STEP_TIMEOUT, || {
                self.environment.gateway_api.post_json(&path, &body)
            })
            .await?;
        let notice_id = response.id.parse().ok();
        let notice_id =
            notice_id.with_context(|| format!("the erasure's id is `{}`, expected a ULID", response.id))?;
        self.publish_log.borrow_mut().add_erasure(erasure, notice_id, &response.at_least)?;
        Ok(response.at_least)
    }

    /// Detects a restored stack that serves reads before it has applied the erasures, which the final
    /// verification runs too late to observe.
    pub async fn monitor_redactions(&self) -> Result<()> {
        join_all(self.environment.stacks.iter().map(|stack| self.monitor_stack_redactions(stack))).await;
        Ok(())
    }

    async fn monitor_stack_redactions(&self, stack: &Stack) {
        let mut rng = self.workload.create_rng(stack.name);
        let mut keys_seen_redacted = HashSet::<EntryKey>::new();
        while self.is_load_running() {
            sleep(MONITOR_INTERVAL).await;
            let Some(key @ (account, id)) = self.choose_recent_redaction(&mut rng) else { continue };
            let path = format!("accounts/{account}/entries/{id}");
            // Errors and timeouts are allowed during faults.
            let Ok(Ok(entry)) =
                timeout(MONITOR_TIMEOUT, stack.querier.api_client.get_json::<EntrySummary>(&path, &[])).await
            else {
                continue;
            };
            if entry.is_redacted {
                keys_seen_redacted.insert(key);
            } else if keys_seen_redacted.remove(&key) {
                let detail =
                    format!("{} served {id} of {account} unredacted, after serving it redacted", stack.name);
                self.log_event(&detail);
                self.findings.borrow_mut().add_finding(Finding::ErasureNotApplied, detail);
            }
        }
    }

    /// Prefers recent redactions, which a backup lacks. Returns `None` if the sampled erasure is a floor.
    fn choose_recent_redaction(&self, rng: &mut impl Rng) -> Option<EntryKey> {
        let erasures = &self.publish_log.borrow().erasures;
        // Cubing a uniform value in [0, 1) skews it towards 0, the newest erasure.
        let index_from_end = (rng.random::<f64>().powi(3) * erasures.len() as f64) as usize;
        match erasures.iter().nth_back(index_from_end)?.erasure {
            Erasure::Redaction { key, .. } => Some(key),
            Erasure::Floor(_) => None,
        }
    }
}
