//! Publishes the workload's entries, mixed with duplicates, conflicts, backdated entries and poison records.

use std::time::Duration;

use anyhow::Result;
use rand::{Rng, RngExt};
use tokio::time::sleep;

use super::constants::{ENTRY_TOPIC, FAULT_INTERVAL, MAX_BACKDATING_MS, PARTITION_COUNT, YEAR_MS};
use super::erasures::replace_closed_account;
use super::publish_log::RecordKind;
use super::run::ChaosRun;
use crate::log::{LastOffsets, LogWriter};
use crate::poison;
use crate::workload::{EntrySpec, RecordRoute, get_unix_time_ms};

const TICK_INTERVAL: Duration = Duration::from_millis(20);
/// Limits the burst after an outage, which would otherwise delay the faults that run on the same task.
const MAX_ENTRIES_PER_TICK: u64 = 1000;
/// The fraction of the entries that is reserved for faults that run later than scheduled.
const RESERVED_FRACTION: f64 = 0.1;
/// The number of invalid records that the load publishes: 5 of each kind.
const POISON_RECORD_COUNT: u64 = 5 * poison::KIND_COUNT;
/// The entry number of the first probe, an entry that is published to test a read or a partition. It is above
/// the entry numbers that the load and the faulty producers use.
const FIRST_PROBE_NUMBER: u64 = 1 << 32;

impl ChaosRun<'_> {
    /// Publishes `args.entry_count` entries, at a rate that extends the load over all faults.
    pub async fn publish_load(&self) -> Result<()> {
        let mut writer = self.environment.proxied_cluster.create_writer(ENTRY_TOPIC, &[])?;
        let mut rng = self.workload.create_rng("load");
        while self.is_load_running() {
            let end_entry_number =
                self.get_scheduled_count().min(self.sent_count.get() + MAX_ENTRIES_PER_TICK);
            for entry_number in self.sent_count.get()..end_entry_number {
                self.publish_workload_entry(&mut writer, entry_number, &mut rng).await?;
                self.sent_count.set(entry_number + 1);
            }
            sleep(TICK_INTERVAL).await;
        }
        self.flush_writer(&mut writer).await.map(drop)
    }

    /// Returns the number of entries that should have been sent by now.
    fn get_scheduled_count(&self) -> u64 {
        // The plan allows two more intervals for the last fault to end.
        let planned_duration = FAULT_INTERVAL * (self.args.fault_count + 2);
        let elapsed_ratio = self.started_at.elapsed().div_duration_f64(planned_duration);
        let scheduled_fraction = match elapsed_ratio {
            ..1.0 => elapsed_ratio * (1.0 - RESERVED_FRACTION),
            _ if self.are_faults_recovered.get() => 1.0,
            // The fraction approaches 1 without reaching it, so entries remain however late the last fault is.
            _ => 1.0 - RESERVED_FRACTION / elapsed_ratio.powi(2),
        };
        (scheduled_fraction * self.args.entry_count as f64) as u64
    }

    async fn publish_workload_entry(
        &self,
        writer: &mut LogWriter,
        entry_number: u64,
        rng: &mut impl Rng,
    ) -> Result<()> {
        let entry_spec = self.workload.generate_spec(entry_number);
        let route = RecordRoute::Account(entry_spec.account);
        let poison_interval = self.args.entry_count / POISON_RECORD_COUNT;
        if entry_number.is_multiple_of(poison_interval) {
            let account = replace_closed_account(entry_spec.account);
            let value = poison::generate_value(entry_number / poison_interval, account);
            self.send_poison_record(writer, RecordRoute::Account(account), value.as_deref()).await?;
        }
        self.send_entry(writer, route, &entry_spec).await?;
        if rng.random_ratio(1, 100) {
            // Floors on all accounts delete about half of the backdated entries.
            let backdated_spec =
                entry_spec.with_id_time(get_unix_time_ms() - rng.random_range(YEAR_MS..MAX_BACKDATING_MS));
            self.send_entry(writer, route, &backdated_spec).await?;
        }
        if rng.random_ratio(1, 50) {
            self.send_duplicate_or_conflict(writer, rng).await?;
        }
        Ok(())
    }

    async fn send_duplicate_or_conflict(&self, writer: &mut LogWriter, rng: &mut impl Rng) -> Result<()> {
        let original_spec = self.workload.generate_spec(self.choose_target_number(rng));
        let route = if rng.random() {
            RecordRoute::Account(original_spec.account)
        } else {
            RecordRoute::Partition(rng.random_range(0..PARTITION_COUNT))
        };
        match rng.random_range(0..4) {
            0 => self.send_entry(writer, route, &original_spec).await,
            1 => {
                // A record with equal JSON and different bytes is also a duplicate.
                let entry: serde_json::Value =
                    serde_json::from_slice(&self.workload.generate_json(&original_spec))?;
                self.send_entry_json(writer, route, &original_spec, &serde_json::to_vec_pretty(&entry)?).await
            }
            _ => {
                self.send_entry(
                    writer,
                    route,
                    &original_spec.with_conflicting_content(rng.random_range(1..=2)),
                )
                .await
            }
        }
    }

    /// Returns the number of a recent, an old or an unsent entry to duplicate, conflict with or erase.
    pub fn choose_target_number(&self, rng: &mut impl Rng) -> u64 {
        let sent_count = self.sent_count.get();
        let entry_number = match rng.random_range(0..3) {
            0 => sent_count.saturating_sub(rng.random_range(0..100)),
            1 => (sent_count as f64 * rng.random::<f64>()) as u64,
            _ => sent_count + rng.random_range(0..1000),
        };
        // Only multiples of 16 are chosen, so that many entries get several copies and a redaction.
        entry_number.min(self.args.entry_count - 1) / 16 * 16
    }

    /// Returns a new entry that the load never duplicates, conflicts with or erases.
    pub fn create_probe_spec(&self) -> EntrySpec {
        let probe_index = self.probe_count.replace(self.probe_count.get() + 1);
        let mut entry_spec =
            self.workload.generate_spec(FIRST_PROBE_NUMBER + probe_index).with_id_time(get_unix_time_ms());
        entry_spec.account = replace_closed_account(entry_spec.account);
        entry_spec
    }

    /// Adds the entry to the publish log, and enqueues its record in `writer`.
    pub async fn send_entry(
        &self,
        writer: &mut LogWriter,
        route: RecordRoute,
        entry_spec: &EntrySpec,
    ) -> Result<()> {
        self.send_entry_json(writer, route, entry_spec, &self.workload.generate_json(entry_spec)).await
    }

    async fn send_entry_json(
        &self,
        writer: &mut LogWriter,
        route: RecordRoute,
        entry_spec: &EntrySpec,
        json: &[u8],
    ) -> Result<()> {
        self.publish_log.borrow_mut().add_entry(entry_spec, json)?;
        writer.send_record(route, Some(json)).await
    }

    /// Enqueues an invalid record. `value` must not name `CLOSED_ACCOUNT`, whose floors would delete the
    /// reject, because the expected state includes every poison record's reject.
    pub async fn send_poison_record(
        &self,
        writer: &mut LogWriter,
        route: RecordRoute,
        value: Option<&[u8]>,
    ) -> Result<()> {
        self.publish_log.borrow_mut().add_record(value, RecordKind::Poison);
        writer.send_record(route, value).await
    }

    /// Waits until Kafka has acknowledged the writer's records, and returns their last offsets.
    pub async fn flush_writer(&self, writer: &mut LogWriter) -> Result<LastOffsets> {
        let last_offsets = writer.flush().await?;
        self.publish_log.borrow_mut().add_acknowledged_offsets(&last_offsets);
        Ok(last_offsets)
    }
}
