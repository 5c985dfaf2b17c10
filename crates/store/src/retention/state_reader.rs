//! Computes the retention state from the table `erasures`.

use std::collections::HashMap;

use annal_shared::retention::{ErasureEffects, RetentionState};

use super::{ErasureReader, StoredErasure, TopicPartition, list_erasure_partitions};
use crate::{Connection, Result};

/// A [`RetentionState`], and how far it has read `erasures`. Drop it after a rollback or a restore of that table.
#[derive(Default)]
pub struct RetentionStateReader {
    state: RetentionState,
    readers: HashMap<TopicPartition, ErasureReader>,
    /// The epoch in which [`Self::refresh_state`] read the table.
    epoch: Option<String>,
}

impl RetentionStateReader {
    /// Returns the state that results from all stored erasures.
    pub async fn load_state(connection: &mut Connection) -> Result<RetentionState> {
        let mut state_reader = Self::default();
        state_reader.apply_new_erasures(connection, drop).await?;
        Ok(state_reader.state)
    }

    pub fn state(&self) -> &RetentionState {
        &self.state
    }

    /// Returns the state that results from all stored erasures. It reads only the new ones, unless the database was
    /// restored since the previous call.
    pub async fn refresh_state(&mut self, connection: &mut Connection) -> Result<&RetentionState> {
        let epoch_row = connection.fetch_optional("SELECT id FROM current_epoch").await?;
        let epoch = epoch_row.map(|row| row.decode()).transpose()?;
        if epoch != self.epoch {
            *self = Self { epoch, ..Self::default() };
        }
        self.apply_new_erasures(connection, drop).await?;
        Ok(&self.state)
    }

    /// Applies the erasures that were stored since the previous call, and passes the effects of each to `on_effects`.
    /// It skips a corrupt erasure, which `verify` reports.
    pub async fn apply_new_erasures(
        &mut self,
        connection: &mut Connection,
        mut on_effects: impl FnMut(ErasureEffects) + Send,
    ) -> Result<()> {
        for topic_partition in list_erasure_partitions(connection).await? {
            let reader =
                self.readers.entry(topic_partition).or_insert_with(|| ErasureReader::new(topic_partition));
            while let Some(page) = reader.read_page(connection).await? {
                for StoredErasure { erasure, received_at, .. } in page {
                    if let Ok(erasure) = erasure {
                        on_effects(self.state.apply_erasure(&erasure, received_at));
                    }
                }
            }
        }
        Ok(())
    }
}
