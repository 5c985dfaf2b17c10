//! The gateway's sink in `annal dev`.

use std::sync::Arc;

use annal_creator::EmbeddedCreator;
use annal_creator::tiering::{TieringSettings, start_embedded_tiering};
use annal_gateway::{RecordSink, SinkError, publish_access_records};
use annal_kafka::DEFAULT_TOPIC;
use annal_publisher::{Floors, PreparedRecord};
use annal_querier::AccessRecordPublisher;
use annal_shared::{Positions, Role};
use annal_store::retention::RetentionStateReader;
use annal_store::{ConnectionProfile, Database, StoreError};
use anyhow::Result;
use tokio::sync::Mutex;

use crate::commands::upgrade::upgrade_with_progress;

/// A sink that passes records directly to the in-process creator, instead of to Kafka.
#[derive(Clone)]
pub struct EmbeddedSink {
    creator: EmbeddedCreator,
    database: Database,
    floors: Floors,
    state_reader: Arc<Mutex<RetentionStateReader>>,
}

impl EmbeddedSink {
    /// Upgrades `database`, and starts its creator.
    pub async fn open(database: &Database, tiering_settings: TieringSettings) -> Result<Self> {
        upgrade_with_progress(database).await?;
        let creator = EmbeddedCreator::open(database.clone(), DEFAULT_TOPIC).await?;
        start_embedded_tiering(creator.clone(), database.clone(), tiering_settings);
        let sink = Self {
            creator,
            database: database.clone(),
            floors: Floors::default(),
            state_reader: Arc::default(),
        };
        sink.reload_floors().await?;
        Ok(sink)
    }

    /// Updates `floors` from the stored erasures, whose order and append times determine their effect.
    async fn reload_floors(&self) -> Result<(), StoreError> {
        let mut state_reader = self.state_reader.lock().await;
        let mut connection =
            self.database.connect_and_check_schema(ConnectionProfile::Read, "annal dev").await?;
        self.floors.replace_state(state_reader.refresh_state(&mut connection).await?.clone());
        Ok(())
    }

    /// Returns the publisher that passes the querier's access records to this sink.
    pub fn build_access_record_publisher(&self) -> AccessRecordPublisher {
        let sink = self.clone();
        Box::new(move |ndjson_bytes| {
            let sink = sink.clone();
            Box::pin(async move {
                let result = publish_access_records(&sink, &ndjson_bytes).await;
                result.map_err(|problem| anyhow::anyhow!(problem.detail()))
            })
        })
    }

    /// Applies the erasure records `values`, and then updates the cached floors.
    async fn append_erasures(self, values: Vec<String>) -> Result<Positions, SinkError> {
        // The records may have committed even if removing their text from the file failed.
        let append_result = self.creator.append_records(Role::Erasures, values).await;
        self.reload_floors().await?;
        Ok(append_result?)
    }
}

impl RecordSink for EmbeddedSink {
    fn topic(&self) -> &str {
        DEFAULT_TOPIC
    }

    fn floors(&self) -> &Floors {
        &self.floors
    }

    async fn append_records(&self, role: Role, records: &[PreparedRecord]) -> Result<Positions, SinkError> {
        let values = records.iter().map(|record| record.value().to_owned()).collect();
        match role {
            Role::Entries => Ok(self.creator.append_records(role, values).await?),
            // The append runs in its own task, because a disconnect cancels this future but not the commit of its
            // floor.
            Role::Erasures => tokio::spawn(self.clone().append_erasures(values)).await?,
        }
    }
}
