//! The run's own record of the entries, poison records and erasures that it published.

use std::collections::HashMap;

use anyhow::{Context, Result};
use ulid::Ulid;
use xxhash_rust::xxh3::xxh3_64;

use super::constants::{ENTRY_TOPIC, ERASURE_TOPIC};
use crate::log::{LastOffsets, format_position};
use crate::served::{JsonDigest, RedactionExtent};
use crate::workload::{Account, EntrySpec, Timeline};

/// The team whose timeline is checked in every account. A conflicting record has a different team.
pub const CHECKED_TEAM: u64 = 0;
pub const CHECKED_TIMELINE: Timeline = Timeline::Team(CHECKED_TEAM);

/// The account and the ID that together identify an entry.
pub type EntryKey = (Account, Ulid);

/// A hash of a record's bytes. A null value and an empty value have the same hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RecordHash(u64);

impl RecordHash {
    pub fn from_value(value: Option<&[u8]>) -> Self {
        Self(xxh3_64(value.unwrap_or_default()))
    }
}

/// The content of a published record: a valid entry, or an invalid value that stacks must reject.
#[derive(Clone, Copy, Debug)]
pub enum RecordKind {
    Entry {
        key: EntryKey,
        digest: JsonDigest,
        is_on_checked_timeline: bool,
    },
    Poison,
    /// An entry of a retention case, which `retention.rs` checks.
    RetentionCase,
}

/// One distinct record value, and the number of times that it was published.
#[derive(Debug)]
pub struct PublishedRecord {
    pub kind: RecordKind,
    pub publish_count: u32,
}

/// An erasure of all entries whose ID time is before `before_ms`.
#[derive(Clone, Copy, Debug)]
pub struct Floor {
    /// `None` for a floor on all accounts.
    pub account: Option<Account>,
    pub before_ms: u64,
}

impl Floor {
    pub fn applies_to(&self, account: Account) -> bool {
        self.account.is_none_or(|floor_account| floor_account == account)
    }
}

/// An erasure that the run publishes through the gateway.
#[derive(Clone, Copy, Debug)]
pub enum Erasure {
    Redaction { key: EntryKey, extent: RedactionExtent },
    Floor(Floor),
}

/// An erasure, with the notice ID and the position that the gateway returned for it.
pub struct AcknowledgedErasure {
    pub erasure: Erasure,
    /// Identifies the notice. `position` does not: a producer that retries after a timeout may append the
    /// record twice and report the second position, while the notice has the first.
    pub notice_id: Ulid,
    pub position: String,
}

/// The records and erasures that the run has published. The run fails unless Kafka acknowledges every record,
/// so all of them are acknowledged before verification starts.
#[derive(Default)]
pub struct PublishLog {
    pub records: HashMap<RecordHash, PublishedRecord>,
    pub last_offsets: LastOffsets,
    /// The greatest extent of each entry's redactions.
    pub redaction_extents: HashMap<EntryKey, RedactionExtent>,
    /// The erasures, in order of acknowledgement.
    pub erasures: Vec<AcknowledgedErasure>,
    last_erasure_offset: Option<i64>,
}

impl PublishLog {
    pub fn add_entry(&mut self, entry_spec: &EntrySpec, json: &[u8]) -> serde_json::Result<()> {
        let kind = RecordKind::Entry {
            key: (entry_spec.account, entry_spec.id),
            digest: JsonDigest::from_json(json)?,
            is_on_checked_timeline: entry_spec.team_number == CHECKED_TEAM,
        };
        self.add_record(Some(json), kind);
        Ok(())
    }

    pub fn add_record(&mut self, value: Option<&[u8]>, kind: RecordKind) {
        let hash = RecordHash::from_value(value);
        self.records.entry(hash).or_insert(PublishedRecord { kind, publish_count: 0 }).publish_count += 1;
    }

    pub fn add_acknowledged_offsets(&mut self, offsets: &LastOffsets) {
        for (&partition, &offset) in &offsets.0 {
            self.last_offsets.advance_partition(partition, offset);
        }
    }

    /// Extends [`Self::format_last_positions`] to `position`, which is in the erasure topic.
    pub fn add_erasure_position(&mut self, position: &str) -> Result<()> {
        let offset = position.rsplit_once(':').and_then(|(_, offset)| offset.parse().ok());
        let offset =
            offset.with_context(|| format!("position is `{position}`, expected topic:partition:offset"))?;
        self.last_erasure_offset = self.last_erasure_offset.max(Some(offset));
        Ok(())
    }

    pub fn add_erasure(&mut self, erasure: Erasure, notice_id: Ulid, position: &str) -> Result<()> {
        self.add_erasure_position(position)?;
        if let Erasure::Redaction { key, extent } = erasure {
            let max_extent = self.redaction_extents.entry(key).or_insert(extent);
            *max_extent = extent.max(*max_extent);
        }
        self.erasures.push(AcknowledgedErasure { erasure, notice_id, position: position.to_owned() });
        Ok(())
    }

    /// Returns each floor with its position, in order of acknowledgement.
    pub fn iter_floors(&self) -> impl DoubleEndedIterator<Item = (Floor, &str)> {
        self.erasures.iter().filter_map(|AcknowledgedErasure { erasure, position, .. }| match erasure {
            Erasure::Floor(floor) => Some((*floor, position.as_str())),
            Erasure::Redaction { .. } => None,
        })
    }

    /// Returns an `at_least` value that covers every acknowledged record and erasure.
    pub fn format_last_positions(&self) -> String {
        let entry_positions = self.last_offsets.format_positions(ENTRY_TOPIC);
        // The erasure topic has only partition 0.
        match self.last_erasure_offset {
            Some(offset) => format!("{entry_positions},{}", format_position(ERASURE_TOPIC, 0, offset)),
            None => entry_positions,
        }
    }
}
