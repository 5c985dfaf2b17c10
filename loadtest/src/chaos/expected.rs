//! Computes the expected content of every stack from the publish log and the order of Kafka's records.
//!
//! Kafka supplies only each record's position and append time. The publish log supplies its content.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use ulid::Ulid;

use super::constants::ENTRY_TOPIC;
use super::publish_log::{AcknowledgedErasure, EntryKey, Erasure, Floor, PublishLog, RecordHash, RecordKind};
use crate::cluster::RecordLocation;
use crate::findings::{Finding, Findings};
use crate::served::{JsonDigest, RedactionExtent};
use crate::workload::Account;

/// One committed record of an entry.
#[derive(Clone, Copy, Debug)]
pub struct ExpectedRecord {
    pub id: Ulid,
    pub location: RecordLocation,
    /// The digest before any redaction.
    pub published_digest: JsonDigest,
    /// The digest after a redaction of `RedactionExtent::Content`. `None` if the entry is never redacted.
    pub content_redacted_digest: Option<JsonDigest>,
    /// The digest after all redactions.
    pub final_digest: JsonDigest,
    pub is_on_checked_timeline: bool,
}

impl ExpectedRecord {
    pub fn is_redacted(&self) -> bool {
        self.content_redacted_digest.is_some()
    }

    pub fn format_position(&self) -> String {
        self.location.format_position(ENTRY_TOPIC)
    }
}

/// A record that every stack must list as a reject: an invalid record, or a later one that reuses an ID.
#[derive(Clone, Copy, Debug)]
pub enum ExpectedReject {
    Poison(RecordHash),
    Conflict(ExpectedRecord),
}

/// The entries and erasures that every stack must have for one account.
#[derive(Default)]
pub struct ExpectedAccount {
    /// The first record of each ID that no floor deletes.
    pub entries: HashMap<Ulid, ExpectedRecord>,
    /// Later records of an ID, and records below a floor, by position. A feed may have delivered them
    /// before they were displaced or deleted.
    pub superseded_records: HashMap<String, ExpectedRecord>,
    /// The erasures that apply to the account, by notice ID. A retried request may have added more notices.
    pub erasures: BTreeMap<Ulid, Erasure>,
    /// Entries with an ID time before `floor_ms` are deleted. It is 0 if no floor applies.
    pub floor_ms: u64,
}

/// The content that every stack must have after it has applied the entire log.
#[derive(Default)]
pub struct ExpectedState {
    pub accounts: BTreeMap<Account, ExpectedAccount>,
    /// The rejects, keyed by position.
    pub rejects: BTreeMap<String, ExpectedReject>,
    pub duplicate_count: u64,
    pub below_floor_count: u64,
}

/// Builds an `ExpectedState` from the entry topic's committed records, in any order.
pub struct ExpectedStateBuilder {
    publish_log: PublishLog,
    state: ExpectedState,
    later_copies: Vec<(Account, ExpectedRecord)>,
}

impl ExpectedStateBuilder {
    pub fn new(publish_log: PublishLog, accounts: impl Iterator<Item = Account>) -> Self {
        let accounts =
            accounts.map(|account| (account, build_expected_account(&publish_log, account))).collect();
        Self {
            publish_log,
            state: ExpectedState { accounts, ..Default::default() },
            later_copies: Vec::new(),
        }
    }

    pub fn add_record(&mut self, location: RecordLocation, value: Option<&[u8]>) -> Result<()> {
        let hash = RecordHash::from_value(value);
        if !self.publish_log.records.contains_key(&hash) && is_destination_change(value) {
            return Ok(());
        }
        let published_record = self.publish_log.records.get_mut(&hash).with_context(|| {
            format!(
                "the committed record at {} is not in the publish log",
                location.format_position(ENTRY_TOPIC)
            )
        })?;
        // `build` reports each record whose `publish_count` has not been decremented to 0.
        published_record.publish_count = published_record.publish_count.saturating_sub(1);
        if matches!(published_record.kind, RecordKind::RetentionCase) {
            return Ok(());
        }
        let RecordKind::Entry { key, digest, is_on_checked_timeline } = published_record.kind else {
            self.state.rejects.insert(location.format_position(ENTRY_TOPIC), ExpectedReject::Poison(hash));
            return Ok(());
        };
        let mut record = ExpectedRecord {
            id: key.1,
            location,
            published_digest: digest,
            content_redacted_digest: None,
            final_digest: digest,
            is_on_checked_timeline,
        };
        if let Some(&extent) = self.publish_log.redaction_extents.get(&key) {
            let json = value.unwrap_or_default();
            record.content_redacted_digest =
                Some(JsonDigest::from_json_after_redaction(json, RedactionExtent::Content)?);
            record.final_digest = JsonDigest::from_json_after_redaction(json, extent)?;
            record.is_on_checked_timeline &= extent != RedactionExtent::All;
        }
        self.add_entry_record(key, record);
        Ok(())
    }

    fn add_entry_record(&mut self, (account, id): EntryKey, record: ExpectedRecord) {
        let expected_account = self.state.accounts.entry(account).or_default();
        if id.timestamp_ms() < expected_account.floor_ms {
            expected_account.superseded_records.insert(record.format_position(), record);
            self.state.below_floor_count += 1;
            return;
        }
        let first_record = expected_account.entries.entry(id).or_insert(record);
        if first_record.location != record.location {
            let later_record = if record.location < first_record.location {
                std::mem::replace(first_record, record)
            } else {
                record
            };
            expected_account.superseded_records.insert(later_record.format_position(), later_record);
            self.later_copies.push((account, later_record));
        }
    }

    /// Adds a finding for each acknowledged record that was never passed to `add_record`.
    pub fn build(self, findings: &mut Findings) -> ExpectedState {
        let Self { publish_log, mut state, later_copies } = self;
        for record in publish_log.records.values().filter(|record| record.publish_count > 0) {
            findings.add_finding(
                Finding::Lost,
                format_args!("Kafka acknowledged {:?}, and no longer has it", record.kind),
            );
        }
        for (account, later_copy) in later_copies {
            if later_copy.final_digest == state.accounts[&account].entries[&later_copy.id].final_digest {
                state.duplicate_count += 1;
            } else {
                state.rejects.insert(later_copy.format_position(), ExpectedReject::Conflict(later_copy));
            }
        }
        state
    }
}

/// Whether `value` is an entry that a forwarder publishes.
fn is_destination_change(value: Option<&[u8]>) -> bool {
    let entry: serde_json::Value = serde_json::from_slice(value.unwrap_or_default()).unwrap_or_default();
    entry["type"].as_str().is_some_and(|entry_type| entry_type.starts_with("annal.destination."))
}

/// Returns an account with its erasures and its floor, and no records yet.
fn build_expected_account(publish_log: &PublishLog, account: Account) -> ExpectedAccount {
    let mut expected_account = ExpectedAccount::default();
    for AcknowledgedErasure { erasure, notice_id, .. } in &publish_log.erasures {
        match erasure {
            Erasure::Redaction { key, .. } if key.0 == account => {}
            Erasure::Floor(floor @ Floor { before_ms, .. }) if floor.applies_to(account) => {
                expected_account.floor_ms = expected_account.floor_ms.max(*before_ms);
            }
            _ => continue,
        }
        expected_account.erasures.insert(*notice_id, *erasure);
    }
    expected_account
}
