//! Generates a week of synthetic entries for `annal dev --demo`.

mod fixtures;
mod incidents;
mod routine;

use std::time::Duration;

use annal_gateway::RecordSink;
use annal_publisher::{PreparedRecord, generate_id_at, now};
use annal_shared::mask::Mask;
use annal_shared::{Entry, EntryDraft, Reference, Role, Time};
use anyhow::{Error, Result};

pub use self::fixtures::ACCOUNT;

const PAST_INCIDENT_COUNT: usize = 60;
const PAST_ROUTINE_COUNT: usize = 500;
const HOUR_MILLIS: i64 = 3_600_000;
const HISTORY_MILLIS: i64 = 7 * 24 * HOUR_MILLIS;
const ESCALATION_PROBABILITY: f64 = 0.3;
const PUBLISH_INTERVAL: Duration = Duration::from_secs(3);

/// Returns a random time between one week and one hour ago, weighted towards noon UTC.
fn generate_past_time_millis() -> i64 {
    loop {
        let time_millis = now().millis() - rand::random_range(HOUR_MILLIS..HISTORY_MILLIS);
        let hours_from_noon = (time_millis / HOUR_MILLIS % 24 - 12).abs();
        // The probability of acceptance falls linearly from 1 at noon to 1/13 at midnight.
        if rand::random_range(0..13) >= hours_from_noon {
            return time_millis;
        }
    }
}

/// Assigns each of `entries` an ID for its time, and publishes those that are not below a floor.
async fn publish_entries(sink: &impl RecordSink, mask: &Mask, entries: Vec<(Time, Entry)>) -> Result<()> {
    let build_record = |(time, entry)| {
        PreparedRecord::from_draft(
            EntryDraft::parse(Entry { id: generate_id_at(time), ..entry }.to_json().as_bytes())?,
            mask,
        )
    };
    let mut records = entries.into_iter().map(build_record).collect::<Result<Vec<_>, _>>()?;
    // The data directory may contain a floor from an earlier run.
    records.retain(|record| record.check_floor(sink.floors()).is_ok());
    sink.append_records(Role::Entries, &records).await.map(drop).map_err(Error::msg)
}

/// Publishes a week of incidents and routine work, and returns the latest incident, which was escalated.
pub async fn publish_history(sink: &impl RecordSink, mask: &Mask) -> Result<Reference> {
    let is_escalated = true;
    let (latest_incident, latest_incident_steps) = incidents::generate_incident(is_escalated);
    let past_incidents = (0..PAST_INCIDENT_COUNT)
        .map(|_| incidents::generate_incident(rand::random_bool(ESCALATION_PROBABILITY)).1);
    let past_sequences = past_incidents
        .chain((0..PAST_ROUTINE_COUNT).map(|_| routine::generate_activity()))
        .map(|sequence_steps| (generate_past_time_millis(), sequence_steps));
    let should_fail = true;
    // Each pair is a sequence's age in minutes, and the sequence.
    let recent_sequences = [
        (35, latest_incident_steps),
        (33, routine::generate_config_change()),
        (29, routine::generate_sign_in()),
        (26, routine::generate_deployment(should_fail)),
    ];
    let recent_sequences = recent_sequences
        .map(|(minutes_ago, sequence_steps)| (now().millis() - minutes_ago * 60_000, sequence_steps));
    let mut entries = Vec::new();
    for (mut time_millis, sequence_steps) in past_sequences.chain(recent_sequences) {
        for (delay_seconds, entry) in sequence_steps {
            time_millis += delay_seconds * 1000 + rand::random_range(0..1000);
            entries.push((Time::from_millis(time_millis), entry));
        }
    }
    publish_entries(sink, mask, entries).await.map(|()| latest_incident)
}

/// Alternates between incidents and routine activity indefinitely, and publishes one entry every `PUBLISH_INTERVAL`.
pub async fn publish_continuously(sink: impl RecordSink, mask: Mask) -> Result<()> {
    loop {
        let (_, incident_steps) = incidents::generate_incident(rand::random_bool(ESCALATION_PROBABILITY));
        for (_, entry) in incident_steps.into_iter().chain(routine::generate_activity()) {
            tokio::time::sleep(PUBLISH_INTERVAL).await;
            publish_entries(&sink, &mask, vec![(now(), entry)]).await?;
        }
    }
}
