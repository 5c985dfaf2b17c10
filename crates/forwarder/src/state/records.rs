//! The keys and JSON values of the forwarders' shared state.
//!
//! The last write to a key wins. Each operation writes a key of its own, so concurrent operations in different
//! regions cannot overwrite each other, and only a creation can make a destination exist.

use annal_shared::destination_settings::DestinationSettings;
use annal_shared::destinations::{DeliveryError, Loss};
use annal_shared::{EntryId, Time};
use serde::{Deserialize, Serialize};

/// The type of a record. A record's key is `{kind}.{id}`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum RecordKind {
    Definition,
    Secrets,
    Pause,
    Replay,
    Progress,
    /// Its ID is a forwarder's. Every other kind has a destination's ID.
    Heartbeat,
    /// A record without a value, which is written only to be read back.
    Barrier,
}

impl RecordKind {
    /// The kinds that describe a destination. `Definition` is first, so that a deletion takes effect at once.
    pub const DESTINATION_KINDS: [Self; 5] =
        [Self::Definition, Self::Secrets, Self::Pause, Self::Replay, Self::Progress];

    pub fn format_key(self, id: EntryId) -> String {
        format!("{self}.{id}")
    }

    pub fn parse_key(key: &str) -> Option<(Self, EntryId)> {
        let (kind_text, id_text) = key.split_once('.')?;
        Some((kind_text.parse().ok()?, id_text.parse().ok()?))
    }
}

/// A value that is stored under the keys of one [`RecordKind`].
pub(crate) trait StateRecord: Serialize + Sync {
    const KIND: RecordKind;
}

macro_rules! impl_state_record {
    ($($record_type:ident => $kind:ident),*) => {
        $(impl StateRecord for $record_type {
            const KIND: RecordKind = RecordKind::$kind;
        })*
    };
}

impl_state_record!(
    Definition => Definition,
    EncryptedSecrets => Secrets,
    Pause => Pause,
    Replay => Replay,
    Progress => Progress,
    Heartbeat => Heartbeat
);

/// The immutable settings of a destination.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Definition {
    pub id: EntryId,
    pub account: String,
    pub name: Option<String>,
    pub settings: DestinationSettings,
    pub query: Option<String>,
    pub sends_manifests: bool,
    /// The feed cursor at which delivery starts. `None` is the beginning of the feed.
    pub start_cursor: Option<String>,
}

/// A destination's secrets, encrypted by `SecretCipher`.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct EncryptedSecrets {
    /// The ID of the entry that records the creation or the rotation.
    pub change_id: EntryId,
    /// The nonce, the ciphertext and the tag, in Base64.
    pub ciphertext: String,
}

/// The most recent pause or resumption.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Pause {
    pub change_id: EntryId,
    pub is_paused: bool,
}

/// The most recent request for a replay.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Replay {
    pub change_id: EntryId,
    pub since: Option<Time>,
}

/// The `change_id`s of a destination's secrets and of its pause record. A suspension applies to one revision, so a
/// rotation or a resumption ends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Revision {
    pub secrets_change_id: EntryId,
    pub pause_change_id: Option<EntryId>,
}

/// A destination's cursors and status. Any version that was ever written is safe to resume from, because every entry
/// before its cursor has been delivered or reported. A write by a former owner can therefore only repeat entries.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Progress {
    /// `None` is the beginning of the feed.
    pub cursor: Option<String>,
    /// A replay has its own cursor, because its `since` filter would exclude new entries that have old IDs.
    pub replay: Option<ReplayProgress>,
    /// When `cursor` was last at the end of the feed.
    pub caught_up_at: Time,
    /// The `received_at` of the first entry after `cursor`, if one is known to exist.
    pub pending_since: Option<Time>,
    /// The earliest `created_at` among the entries that were read but not delivered since `caught_up_at`.
    pub oldest_pending_time: Option<Time>,
    /// How far the feed has been read while the destination was paused, to maintain `oldest_pending_time`.
    pub inspection_cursor: Option<String>,
    pub hidden_history: Option<HiddenHistory>,
    pub delivered_count: u64,
    pub last_delivered_at: Option<Time>,
    pub last_error: Option<DeliveryError>,
    pub suspended_revision: Option<Revision>,
    pub loss_count: u64,
    pub last_loss: Option<Loss>,
    /// The hash of the last manifest that was delivered.
    pub manifest_hash: Option<u64>,
    pub manifest_error: Option<DeliveryError>,
}

impl Progress {
    /// Returns the progress of a destination that has delivered nothing.
    pub fn from_definition(definition: &Definition) -> Self {
        let cursor = definition.start_cursor.clone();
        let caught_up_at = if cursor.is_some() { definition.id.time() } else { Time::EPOCH };
        Self { cursor, caught_up_at, ..Self::default() }
    }

    /// Returns the time after which a floor may erase an entry that awaits delivery.
    pub fn get_highest_safe_floor(&self) -> Time {
        self.caught_up_at.min(self.oldest_pending_time.unwrap_or(Time::MAX))
    }

    /// Returns the lag at `current_time`, in seconds.
    pub fn get_lag_seconds(&self, current_time: Time) -> f64 {
        self.pending_since
            .map_or(0.0, |pending_since| current_time.duration_since(pending_since).as_secs_f64())
    }
}

/// The entries that a destination with `from_start` skipped, because floors in their grace period hid them when it
/// was created.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct HiddenHistory {
    /// The highest of those floors.
    pub before: Time,
    /// The latest end of their grace periods, after which the entries are deleted.
    pub grace_end: Time,
}

/// The progress of the replay with `change_id`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ReplayProgress {
    pub change_id: EntryId,
    pub cursor: String,
    pub is_complete: bool,
}

/// The ability of a forwarder to read its stack's feed, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Health {
    Fresh,
    /// The feed is readable, but the stack fails `/freshz`.
    Lagging,
    /// The feed is unreadable, or the forwarder has stopped.
    Unavailable,
}

/// A forwarder's periodic report of its state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Heartbeat {
    pub stack: String,
    /// The index of `stack` in the forwarder's list of delivery stacks.
    pub priority: usize,
    pub health: Health,
    /// The last known epoch of the stack's database. A clone has the name of its stack, but another epoch.
    pub epoch: Option<String>,
    /// When the first forwarder of this database started. Of two databases with one stack name, the earlier delivers.
    pub first_started_at: Time,
}
