//! The state that all forwarders share: destinations, their progress, and heartbeats.
//!
//! It is outside every stack's database, which would lose it with the region or rewind it at a restore.

mod directory;
pub(crate) mod records;
mod replica;
mod topic;
mod topic_reader;
mod view;

use std::path::Path;
use std::sync::Arc;

use annal_kafka::{KafkaError, KafkaSettings};
use annal_shared::EntryId;
use anyhow::Result;

use self::directory::StateDirectory;
use self::records::{RecordKind, StateRecord};
use self::replica::StateReplica;
use self::topic::StateTopic;
pub(crate) use self::view::{Configuration, StateView};

/// The durable storage of the state.
enum Backend {
    Topic(StateTopic),
    Directory(StateDirectory),
}

/// Reads and writes the shared state. A write returns once it is stored and `replica` reflects it.
pub(crate) struct StateStore {
    pub replica: Arc<StateReplica>,
    backend: Backend,
}

impl StateStore {
    /// Creates `topic` if it is missing, and reads it to its end.
    pub async fn open_topic(settings: &KafkaSettings, topic: &str) -> Result<Self, KafkaError> {
        let replica = Arc::<StateReplica>::default();
        let state_topic = StateTopic::open(settings, topic, replica.clone()).await?;
        Ok(Self { replica, backend: Backend::Topic(state_topic) })
    }

    /// Reads the files in `directory`, which need not exist.
    pub fn open_directory(directory: &Path) -> Result<Self> {
        let replica = Arc::<StateReplica>::default();
        let state_directory = StateDirectory::open(directory, replica.clone())?;
        Ok(Self { replica, backend: Backend::Directory(state_directory) })
    }

    pub async fn write_record<R: StateRecord>(&self, id: EntryId, record: &R) -> Result<()> {
        self.write_value(R::KIND, id, Some(serde_json::to_string(record)?)).await
    }

    pub async fn delete_record(&self, kind: RecordKind, id: EntryId) -> Result<()> {
        self.write_value(kind, id, None).await
    }

    /// Deletes every record of the destination `id`.
    pub async fn delete_destination(&self, id: EntryId) -> Result<()> {
        for kind in RecordKind::DESTINATION_KINDS {
            self.delete_record(kind, id).await?;
        }
        Ok(())
    }

    /// Waits until `replica` reflects every write that any forwarder completed before this call.
    pub async fn wait_until_current(&self) -> Result<()> {
        match &self.backend {
            Backend::Topic(_) => self.delete_record(RecordKind::Barrier, EntryId::MIN).await,
            Backend::Directory(_) => Ok(()),
        }
    }

    async fn write_value(&self, kind: RecordKind, id: EntryId, value: Option<String>) -> Result<()> {
        let key = kind.format_key(id);
        match &self.backend {
            Backend::Topic(state_topic) => state_topic.write_value(&key, value.as_deref()).await,
            Backend::Directory(state_directory) => {
                // The loss of a progress record only repeats entries.
                state_directory.write_value(key, value, kind != RecordKind::Progress).await
            }
        }
    }
}
