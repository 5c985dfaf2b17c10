//! Reports the retention state in metrics, and publishes a tick if no gateway has ended a grace period.

use std::time::Duration;

use annal_kafka::KafkaSettings;
use annal_publisher::{PreparedRecord, Publisher, TickSchedule, now};
use annal_shared::Role;
use annal_shared::retention::RetentionState;
use annal_store::Connection;
use annal_store::retention::RetentionStateReader;
use metrics::gauge;

use crate::error::CreatorError;
use crate::topics::load_current_topics;

/// Gateways publish a tick sooner, so a creator that may only read Kafka normally attempts no write.
const TICK_DELAY: Duration = Duration::from_secs(3);
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(5);

/// Runs in the leader of each stack.
pub(crate) struct GracePeriodMonitor {
    kafka_settings: KafkaSettings,
    state_reader: RetentionStateReader,
    schedule: TickSchedule,
}

impl GracePeriodMonitor {
    pub fn new(kafka_settings: KafkaSettings) -> Self {
        Self {
            kafka_settings,
            state_reader: RetentionStateReader::default(),
            schedule: TickSchedule::new(TICK_DELAY),
        }
    }

    /// Reads the new erasures, sets the gauges, and publishes a tick if one is due.
    pub async fn run_step(&mut self, connection: &mut Connection) -> Result<(), CreatorError> {
        // During a replay, the tick of an old grace period may be among the records that are not applied yet.
        if connection
            .fetch_optional("SELECT 1 FROM current_epoch WHERE has_applied_erasures")
            .await?
            .is_none()
        {
            return Ok(());
        }
        let state = self.state_reader.refresh_state(connection).await?;
        record_gauges(state);
        match self.schedule.create_due_tick(state.get_next_grace_end()) {
            Some(tick) => self.publish_tick(connection, tick).await,
            None => Ok(()),
        }
    }

    async fn publish_tick(
        &self,
        connection: &mut Connection,
        tick: PreparedRecord,
    ) -> Result<(), CreatorError> {
        // After `annal switch-log`, the stack follows another topic than the configured one.
        let topics = load_current_topics(connection).await?;
        let Some(entry_topic) = topics.iter().find(|topic| topic.role == Role::Entries) else {
            return Ok(());
        };
        let kafka_settings = self.kafka_settings.clone().with_topic(&entry_topic.name)?;
        let publisher = Publisher::with_delivery_timeout(&kafka_settings, DELIVERY_TIMEOUT)?;
        if let Err(error) = publisher.append_records(Role::Erasures, [&tick]).await {
            tracing::warn!(%error, "a floor's grace period has ended, but this creator cannot publish the tick that \
                starts the deletion; run a gateway, or `annal retention apply`");
        }
        Ok(())
    }
}

/// Sets the gauges from `state`. A creator that is no longer the leader passes the default state.
pub(crate) fn record_gauges(state: &RetentionState) {
    let overdue_time = state.get_next_grace_end().map(|grace_end| now().duration_since(grace_end));
    gauge!("annal_floor_overdue_seconds").set(overdue_time.unwrap_or_default());
    gauge!("annal_holds").set(state.count_holds() as f64);
    gauge!("annal_unsafe_version_1_erasures").set(state.count_unsafe_version_1_erasures() as f64);
}
