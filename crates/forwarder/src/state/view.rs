//! The latest value of each key of the shared state, in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use annal_shared::destinations::DestinationState;
use annal_shared::{EntryId, Time};
use serde::de::DeserializeOwned;

use super::records::{
    Definition, EncryptedSecrets, Heartbeat, Pause, Progress, RecordKind, Replay, Revision,
};

/// The records that have one destination's ID.
#[derive(Default)]
struct DestinationRecords {
    definition: Option<Arc<Definition>>,
    secrets: Option<Arc<EncryptedSecrets>>,
    pause: Option<Pause>,
    replay: Option<Replay>,
    progress: Option<Progress>,
    /// Whether a definition exists, including one that this version cannot parse.
    is_defined: bool,
    written_at: Time,
}

/// Everything that users have set for a destination.
#[derive(Clone)]
pub(crate) struct Configuration {
    pub definition: Arc<Definition>,
    pub secrets: Arc<EncryptedSecrets>,
    pub pause: Option<Pause>,
    pub replay: Option<Replay>,
}

impl Configuration {
    pub fn get_revision(&self) -> Revision {
        let pause_change_id = self.pause.map(|pause| pause.change_id);
        Revision { secrets_change_id: self.secrets.change_id, pause_change_id }
    }

    /// Returns a value that differs after every change to the configuration.
    pub fn get_version(&self) -> (Revision, Option<EntryId>) {
        (self.get_revision(), self.replay.map(|replay| replay.change_id))
    }

    pub fn get_state(&self, progress: &Progress) -> DestinationState {
        if self.pause.is_some_and(|pause| pause.is_paused) {
            DestinationState::Paused
        } else if progress.suspended_revision == Some(self.get_revision()) {
            DestinationState::Suspended
        } else if progress.last_error.is_some() && progress.suspended_revision.is_none() {
            DestinationState::Retrying
        } else {
            DestinationState::Active
        }
    }

    /// Returns the requested replay, unless `progress` shows that it is complete.
    pub fn get_unfinished_replay(&self, progress: &Progress) -> Option<Replay> {
        let completed_replay = progress.replay.as_ref().filter(|replay_progress| replay_progress.is_complete);
        let completed_change_id = completed_replay.map(|replay_progress| replay_progress.change_id);
        self.replay.filter(|replay| Some(replay.change_id) != completed_change_id)
    }
}

/// The shared state, as of the last record that this forwarder has read.
#[derive(Default)]
pub(crate) struct StateView {
    destinations: BTreeMap<EntryId, DestinationRecords>,
    /// Each forwarder's last heartbeat, with its append time.
    pub heartbeats: BTreeMap<EntryId, (Heartbeat, Time)>,
    /// The latest append time. Ages are measured against it, so that no forwarder's clock affects ownership.
    pub log_time: Time,
}

impl StateView {
    /// Applies one record. A `value` of `None` deletes `key`. Returns whether a configuration may have changed.
    pub fn apply_record(&mut self, key: &str, value: Option<&[u8]>, written_at: Time) -> bool {
        self.log_time = self.log_time.max(written_at);
        let Some((kind, id)) = RecordKind::parse_key(key) else { return false };
        if kind == RecordKind::Heartbeat {
            match parse_value(key, value) {
                Some(heartbeat) => self.heartbeats.insert(id, (heartbeat, written_at)),
                None => self.heartbeats.remove(&id),
            };
        }
        if !RecordKind::DESTINATION_KINDS.contains(&kind) {
            return false;
        }
        let records = self.destinations.entry(id).or_default();
        records.written_at = written_at;
        match kind {
            RecordKind::Definition => {
                records.is_defined = value.is_some();
                records.definition = parse_value(key, value).map(Arc::new);
            }
            RecordKind::Secrets => records.secrets = parse_value(key, value).map(Arc::new),
            RecordKind::Pause => records.pause = parse_value(key, value),
            RecordKind::Replay => records.replay = parse_value(key, value),
            _ => records.progress = parse_value(key, value),
        }
        let has_options = records.pause.is_some() || records.replay.is_some();
        if !records.is_defined && !has_options && records.secrets.is_none() && records.progress.is_none() {
            self.destinations.remove(&id);
        }
        kind != RecordKind::Progress
    }

    pub fn get_configuration(&self, id: EntryId) -> Option<Configuration> {
        let records = self.destinations.get(&id)?;
        Some(Configuration {
            definition: records.definition.clone()?,
            secrets: records.secrets.clone()?,
            pause: records.pause,
            replay: records.replay,
        })
    }

    /// Returns every destination's configuration, oldest first.
    pub fn list_configurations(&self) -> impl Iterator<Item = Configuration> {
        self.destinations.keys().filter_map(|id| self.get_configuration(*id))
    }

    /// Returns the stored progress of the destination with `definition`, or else its initial progress.
    pub fn get_progress(&self, definition: &Definition) -> Progress {
        let stored_progress =
            self.destinations.get(&definition.id).and_then(|records| records.progress.clone());
        stored_progress.unwrap_or_else(|| Progress::from_definition(definition))
    }

    /// Returns the IDs that have records but no definition, and were last written before `cutoff_time`. An interrupted
    /// creation leaves such records, and so does a write that races with a deletion.
    pub fn list_orphan_ids(&self, cutoff_time: Time) -> Vec<EntryId> {
        let is_orphan =
            |records: &DestinationRecords| !records.is_defined && records.written_at < cutoff_time;
        self.destinations.iter().filter(|(_, records)| is_orphan(records)).map(|(id, _)| *id).collect()
    }
}

/// Parses a record's `value`. An invalid value is logged without its content, and treated as absent.
fn parse_value<T: DeserializeOwned>(key: &str, value: Option<&[u8]>) -> Option<T> {
    serde_json::from_slice(value?)
        .inspect_err(|error| tracing::warn!(key, column = error.column(), "ignoring an invalid state record"))
        .ok()
}
