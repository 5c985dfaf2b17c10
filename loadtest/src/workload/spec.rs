//! The values from which an entry is generated, and the fields that are derived from them.

use std::fmt;

use ulid::Ulid;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::account::Account;

pub const TEAM_COUNT: u64 = 3;
pub const MAX_RELATED_REFERENCES: u64 = 32;
const USER_COUNT: u64 = 40;
const ACTOR_NAMES: [&str; 8] = ["Ada", "Grace", "Edsger", "Barbara", "Leslie", "Radia", "Ken", "Frances"];
const SYMPTOMS: [&str; 4] = ["is down", "is slow", "is out of disk", "returns errors"];
/// The number of low bits of an ID that encode the entry's number.
pub const NUMBER_BITS: u32 = 40;
/// One in this many traced entries is rare.
const RARE_ENTRY_INTERVAL: u64 = 1000;

/// A timeline that entries belong to. `Display` writes the `type/id` part of its URL path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Timeline {
    Incident(u64),
    Service(u64),
    Team(u64),
}

impl fmt::Display for Timeline {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Incident(number) => write!(formatter, "incident/INC-{number}"),
            Self::Service(number) => write!(formatter, "service/service-{number}"),
            Self::Team(number) => write!(formatter, "team/team-{number}"),
        }
    }
}

/// The values from which an entry's JSON is generated.
#[derive(Clone, Copy, Debug)]
pub struct EntrySpec {
    pub id: Ulid,
    pub account: Account,
    pub incident_number: u64,
    pub incident_entry_count: u64,
    pub service_number: u64,
    pub team_number: u64,
    /// Whether the entry has an outcome, a correlation ID and a source ID.
    pub(super) is_traced: bool,
    /// The entry's index within its incident.
    pub(super) index_in_incident: u64,
    /// Determines the related references.
    pub(super) related_seed: u64,
    /// A hash of the entry's number, which determines the remaining fields.
    pub entry_number_hash: u64,
}

impl EntrySpec {
    /// Whether the entry has the rare type, actor and related reference.
    pub fn is_rare(&self) -> bool {
        self.is_traced && (self.entry_number_hash >> 32).is_multiple_of(RARE_ENTRY_INTERVAL)
    }

    pub fn get_type(&self) -> &'static str {
        self.get_type_and_verb().0
    }

    /// Returns the first word of the summary.
    pub fn get_summary_verb(&self) -> &'static str {
        self.get_type_and_verb().1
    }

    fn get_type_and_verb(&self) -> (&'static str, &'static str) {
        // The second value is the number of the incident's remaining entries, including this entry.
        match (self.index_in_incident, self.incident_entry_count - self.index_in_incident) {
            _ if self.is_rare() => ("snooze", "Snoozed"),
            (0, _) => ("trigger", "Triggered"),
            (_, 1) => ("resolve", "Resolved"),
            (_, 2) => ("acknowledge", "Acknowledged"),
            (index, _) if index % 3 == 0 => ("escalate", "Escalated"),
            _ => ("notify", "Notified"),
        }
    }

    /// Returns `None` if the actor is `bot:janitor`.
    pub fn get_user_number(&self) -> Option<u64> {
        (!self.is_rare()).then_some(self.entry_number_hash % USER_COUNT)
    }

    pub fn get_actor_name(&self) -> &'static str {
        self.get_user_number()
            .map_or("Janitor", |user_number| ACTOR_NAMES[user_number as usize % ACTOR_NAMES.len()])
    }

    /// Returns the end of the subject's name.
    pub fn get_symptom(&self) -> &'static str {
        SYMPTOMS[self.incident_number as usize % SYMPTOMS.len()]
    }

    /// Only `notify` entries fail, so `failure` is a common outcome that never occurs with another type.
    pub fn get_outcome(&self) -> Option<&'static str> {
        let has_failed = || self.get_type() == "notify" && (self.entry_number_hash >> 16).is_multiple_of(2);
        self.is_traced.then(|| if has_failed() { "failure" } else { "success" })
    }

    /// Returns the number in the correlation ID: 0 if `service_number` is 0, and otherwise `incident_number + 1`.
    pub fn get_correlation_number(&self) -> Option<u64> {
        self.is_traced.then_some(if self.service_number == 0 { 0 } else { self.incident_number + 1 })
    }

    pub fn get_source_id(&self) -> Option<u64> {
        self.is_traced.then(|| get_entry_number(self.id))
    }

    /// Returns the 12 hexadecimal digits that end the request ID in a preset's entry.
    pub fn get_request_word(&self) -> String {
        // The hash is repeated, so that the digits do not repeat bits of the entry's ID.
        format!("{:012x}", hash_with_seed(self.entry_number_hash, 0) >> 16)
    }

    /// Returns an entry with the same ID and different content. Each `variant_number`, from 1, selects other content.
    pub fn with_conflicting_content(self, variant_number: u64) -> Self {
        Self {
            team_number: (self.team_number + variant_number) % TEAM_COUNT,
            entry_number_hash: self.entry_number_hash.wrapping_add(variant_number),
            ..self
        }
    }

    /// Replaces the time in the ID with `time_ms`.
    pub fn with_id_time(self, time_ms: u64) -> Self {
        Self { id: Ulid::from_parts(time_ms, self.id.random()), ..self }
    }
}

pub fn hash_with_seed(value: u64, seed: u64) -> u64 {
    xxh3_64_with_seed(&value.to_le_bytes(), seed)
}

/// Returns the number of the entry whose ID is `id`.
pub fn get_entry_number(id: Ulid) -> u64 {
    id.random() as u64 & ((1 << NUMBER_BITS) - 1)
}
