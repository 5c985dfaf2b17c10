//! The creator's metrics and log lines. They never contain an account name or an entry's content.

use std::time::Duration;

use annal_shared::Reason;
use annal_shared::wire::Halt;
use annal_store::read::StackState;
use metrics::{counter, gauge, histogram};

use crate::apply::WriteBatch;

/// Exports the counters as 0, because Prometheus's `increase` omits an increment before the first sample.
fn register_counters() {
    for name in ["annal_records_total", "annal_erasures_total", "annal_indexed_entries_total"] {
        counter!(name).increment(0);
    }
    for reason in Reason::ALL.iter().filter(|reason| !reason.is_copy()) {
        counter!("annal_rejects_total", "reason" => reason.as_str()).increment(0);
    }
    // `lane` is the public label of the partition workers.
    counter!("annal_retries_total", "task" => "lane").increment(0);
}

/// Sets the gauges of every partition in `state`.
pub(crate) fn record_stack_state(state: &StackState) {
    register_counters();
    for partition in &state.partitions {
        let labels = [("topic", partition.topic.to_string()), ("partition", partition.partition.to_string())];
        // A topic that the stack no longer follows must not trigger an alert.
        let get_gauge_value = |value: f64| if partition.is_current { value } else { 0.0 };
        gauge!("annal_partition_next_offset", &labels).set(partition.next_offset as f64);
        gauge!("annal_partition_low_offset", &labels).set(partition.low_offset as f64);
        gauge!("annal_partition_lag_records", &labels).set(get_gauge_value(partition.lag_records() as f64));
        gauge!("annal_partition_lag_seconds", &labels).set(get_gauge_value(partition.lag.as_secs_f64()));
        gauge!("annal_partition_halted", &labels).set(get_gauge_value(partition.halt.is_some().into()));
        gauge!("annal_partition_uncovered", &labels)
            .set(get_gauge_value(partition.proof_start_offset.is_none().into()));
        if !partition.is_current {
            set_partition_unreachable(&partition.topic, partition.partition, false);
            set_topic_unsafe(&partition.topic, false);
        }
    }
}

/// Sets the gauge that reports whether the partition lacks a leader that responds.
pub(crate) fn set_partition_unreachable(topic: &str, partition: i32, is_unreachable: bool) {
    let labels = [("topic", topic.to_owned()), ("partition", partition.to_string())];
    gauge!("annal_partition_unreachable", &labels).set(f64::from(is_unreachable));
}

/// Sets the gauge that reports whether the replication settings of `topic` can lose acknowledged records.
pub(crate) fn set_topic_unsafe(topic: &str, is_unsafe: bool) {
    gauge!("annal_topic_unsafe", "topic" => topic.to_owned()).set(f64::from(is_unsafe));
}

pub(crate) fn record_lag(lag: Duration) {
    gauge!("annal_lag_seconds").set(lag);
}

/// Records the metrics of a committed batch, and logs its first reject.
pub(crate) fn record_batch(batch: &WriteBatch, duration: Duration) {
    histogram!("annal_batch_seconds").record(duration);
    counter!("annal_records_total").increment(batch.record_count() as u64);
    counter!("annal_erasures_total").increment(batch.erasures.len() as u64);
    for reject in &batch.rejects {
        counter!("annal_rejects_total", "reason" => reject.reason.as_str()).increment(1);
    }
    // Only the first reject is logged, so that a broken producer cannot flood the log.
    if let Some(reject) = batch.rejects.first() {
        tracing::warn!(position = %reject.position, reason = %reject.reason, "rejected a record; see `annal rejected list`");
    }
}

pub(crate) fn record_retry(task: &'static str) {
    // The label is `task` because Prometheus reserves `job`.
    counter!("annal_retries_total", "task" => task).increment(1);
}

/// Logs that a partition has halted, or that it has resumed if `halt` is `None`.
pub(crate) fn log_halt_change(topic: &str, partition: i32, halt: Option<&Halt>) {
    match halt {
        Some(Halt { cause, detail }) => {
            tracing::error!(topic, partition, %cause, detail, "halted a partition")
        }
        None => tracing::info!(topic, partition, "resumed a partition"),
    }
}
