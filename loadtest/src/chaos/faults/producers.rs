//! Faulty producers: one has a skewed clock, and one never commits its transaction.

use std::time::Duration;

use anyhow::Result;
use rdkafka::error::KafkaResult;
use rdkafka::producer::{FutureProducer, Producer};
use tokio::time::sleep;

use crate::chaos::constants::{ENTRY_TOPIC, PARTITION_COUNT, STEP_TIMEOUT};
use crate::chaos::erasures::replace_closed_account;
use crate::chaos::plan::Fault;
use crate::chaos::run::ChaosRun;
use crate::log::LogWriter;
use crate::wait::retry_until_success;
use crate::workload::{EntrySpec, RecordRoute, get_unix_time_ms};

/// The number of new entries that each producer fault publishes.
const ENTRIES_PER_FAULT: u64 = 60;
/// Offsets of the producer's clock, from ten years behind to one year (8,766 hours) ahead.
const CLOCK_SKEW_HOURS: [i64; 6] = [-10 * 8766, -1, 1, 23, 25, 8766];
/// A stack rejects a record whose ID time is more than this many hours ahead of the broker's clock.
const MAX_ID_LEAD_HOURS: i64 = 24;
/// The content variant of the conflicts in an aborted transaction. Committed conflicts have variant 1 or 2.
const UNCOMMITTED_VARIANT_NUMBER: u64 = 3;
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);

impl ChaosRun<'_> {
    /// Publishes entries and conflicts with each clock offset in `CLOCK_SKEW_HOURS`.
    pub(super) async fn skew_clock(&self, fault: &Fault) -> Result<()> {
        self.log_fault(fault, "a producer's clock varies from ten years behind to one year ahead");
        let mut writer = self.environment.proxied_cluster.create_writer(ENTRY_TOPIC, &[])?;
        let mut rng = self.workload.create_rng(&format!("skew {}", fault.fault_number));
        for (entry_spec, skew_hours) in self.iter_fault_specs(fault).zip(CLOCK_SKEW_HOURS.into_iter().cycle())
        {
            let clock_ms = get_unix_time_ms().saturating_add_signed(skew_hours * 3_600_000);
            writer.timestamp_override_ms = Some(clock_ms as i64);
            let mut entry_spec = entry_spec.with_id_time(clock_ms);
            entry_spec.account = replace_closed_account(entry_spec.account);
            let route = RecordRoute::Account(entry_spec.account);
            if skew_hours > MAX_ID_LEAD_HOURS {
                self.send_poison_record(&mut writer, route, Some(&self.workload.generate_json(&entry_spec)))
                    .await?;
            } else {
                self.send_entry(&mut writer, route, &entry_spec).await?;
            }
            // If a stack used the producer's timestamp, a backdated conflict would displace the entry.
            let conflict =
                self.workload.generate_spec(self.choose_target_number(&mut rng)).with_conflicting_content(1);
            self.send_entry(&mut writer, route, &conflict).await?;
        }
        self.flush_writer(&mut writer).await.map(drop)
    }

    /// Writes to every partition in a transaction that is never committed.
    ///
    /// The records are not added to the publish log, so the checks report any that a stack serves.
    pub(super) async fn abort_transaction(&self, fault: &Fault) -> Result<()> {
        let is_abandoned = *fault.select_option(&[false, true]);
        let outcome = if is_abandoned { "abandoned for the broker to abort" } else { "aborted" };
        self.log_fault(
            fault,
            format_args!("a transaction is open for {:.1?}, then {outcome}", fault.duration),
        );
        let transactional_id = format!("chaos-{}", fault.fault_number);
        let timeout_ms = TRANSACTION_TIMEOUT.as_millis().to_string();
        let settings = [
            ("transactional.id", &*transactional_id),
            ("transaction.timeout.ms", &timeout_ms),
            ("message.timeout.ms", &timeout_ms),
        ];
        // A retry has the same `transactional.id`, which aborts an attempt that another fault interrupted.
        let write_transaction = async || {
            let mut writer = self.environment.cluster.create_writer(ENTRY_TOPIC, &settings)?;
            run_blocking_operation(&writer, |producer| producer.init_transactions(TRANSACTION_TIMEOUT))
                .await?;
            writer.producer.begin_transaction()?;
            // `conflicts` reuses the IDs of unsent entries, so a stack that applied them would serve them.
            let conflicts = (self.sent_count.get()..).map(|entry_number| {
                self.workload.generate_spec(entry_number).with_conflicting_content(UNCOMMITTED_VARIANT_NUMBER)
            });
            let spec_pairs = self.iter_fault_specs(fault).zip(conflicts);
            for ((new_entry, conflict), partition) in spec_pairs.zip((0..PARTITION_COUNT).cycle()) {
                for entry_spec in [new_entry, conflict] {
                    writer
                        .send_record(
                            RecordRoute::Partition(partition),
                            Some(&self.workload.generate_json(&entry_spec)),
                        )
                        .await?;
                }
            }
            writer.flush().await?;
            sleep(fault.duration).await;
            if !is_abandoned {
                run_blocking_operation(&writer, |producer| producer.abort_transaction(TRANSACTION_TIMEOUT))
                    .await?;
            }
            Ok(())
        };
        retry_until_success("a transaction to be written", STEP_TIMEOUT, write_transaction).await
    }

    /// Generates entries that neither the load nor another fault publishes.
    fn iter_fault_specs(&self, fault: &Fault) -> impl Iterator<Item = EntrySpec> {
        let first_entry_number = self.args.entry_count + u64::from(fault.fault_number) * ENTRIES_PER_FAULT;
        (first_entry_number..first_entry_number + ENTRIES_PER_FAULT)
            .map(|entry_number| self.workload.generate_spec(entry_number))
    }
}

/// Runs `operation` with the producer of `writer`, on a blocking thread.
async fn run_blocking_operation(
    writer: &LogWriter,
    operation: fn(&FutureProducer) -> KafkaResult<()>,
) -> Result<()> {
    let producer = writer.producer.clone();
    Ok(tokio::task::spawn_blocking(move || operation(&producer)).await??)
}
