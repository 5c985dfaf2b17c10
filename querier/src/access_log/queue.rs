//! The bounded buffer of access records, and the loop that sends them.

use std::collections::VecDeque;
use std::time::Duration;

use annal_shared::Entry;
use annal_shared::access_log::{AccessLogState, AccessLogStatus, TARGET_ACCESS_BATCH_BYTES};
use backon::{ExponentialBuilder, Retryable};
use tokio::sync::watch;

use super::AccessRecordPublisher;

pub(super) const MAX_QUEUED_BYTES: usize = 64 * 1024 * 1024;
const MIN_RETRY_DELAY: Duration = Duration::from_millis(100);
/// With jitter, a delay is up to twice as long. It is short, so that the flush at shutdown includes a retry.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(1);

/// Decides which records are dropped first when the buffer fills.
#[derive(Clone, Copy)]
pub(super) enum RecordPriority {
    /// The record may use the whole buffer.
    High,
    /// The record is dropped once the buffer is three quarters full, so that reads cannot displace an export's record.
    Low,
}

#[derive(Default)]
struct QueueState {
    /// The JSON of each record that is not acknowledged yet, oldest first.
    records: VecDeque<Box<str>>,
    queued_bytes: usize,
    dropped_count: u64,
    is_failing: bool,
}

/// The records that wait for the gateway's acknowledgement.
pub(super) struct RecordQueue {
    max_bytes: usize,
    state: watch::Sender<QueueState>,
}

impl RecordQueue {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, state: watch::Sender::default() }
    }

    /// Appends `entry`, or counts it as dropped if the buffer has no space for its `priority`.
    pub fn push_record(&self, entry: &Entry, priority: RecordPriority) {
        let record_json = Box::<str>::from(entry.to_json().as_str());
        let max_bytes = match priority {
            RecordPriority::High => self.max_bytes,
            RecordPriority::Low => self.max_bytes / 4 * 3,
        };
        self.state.send_modify(|state| {
            if state.queued_bytes + record_json.len() > max_bytes {
                state.dropped_count += 1;
            } else {
                state.queued_bytes += record_json.len();
                state.records.push_back(record_json);
            }
        });
    }

    pub fn get_status(&self) -> AccessLogStatus {
        let state = self.state.borrow();
        AccessLogStatus {
            state: if state.is_failing { AccessLogState::Failing } else { AccessLogState::Recording },
            pending_records: state.records.len() as u64,
            dropped_records: state.dropped_count,
        }
    }

    pub async fn wait_until_empty(&self) {
        _ = self.state.subscribe().wait_for(|state| state.records.is_empty()).await;
    }

    /// Passes the records to `publisher` in batches, and retries each batch until it succeeds. A retry has the same
    /// IDs, so it stores no second entry (G4). The first batch may be empty, which detects a wrong URL or secret.
    pub async fn send_continuously(&self, publisher: AccessRecordPublisher) {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(MIN_RETRY_DELAY)
            .with_max_delay(MAX_RETRY_DELAY)
            .with_jitter()
            .without_max_times();
        loop {
            let (ndjson_bytes, record_count) = self.encode_next_batch();
            let send_batch = || publisher(ndjson_bytes.clone());
            if send_batch.retry(backoff).notify(|error, _| self.report_failure(error)).await.is_ok() {
                self.remove_batch(record_count);
            }
            _ = self.state.subscribe().wait_for(|state| !state.records.is_empty()).await;
        }
    }

    /// Returns the oldest records as NDJSON, and their number.
    fn encode_next_batch(&self) -> (Vec<u8>, usize) {
        let mut ndjson_bytes = Vec::new();
        let mut record_count = 0;
        for record_json in &self.state.borrow().records {
            if ndjson_bytes.len() >= TARGET_ACCESS_BATCH_BYTES {
                break;
            }
            ndjson_bytes.extend_from_slice(record_json.as_bytes());
            ndjson_bytes.push(b'\n');
            record_count += 1;
        }
        (ndjson_bytes, record_count)
    }

    /// Marks the queue as failing, and logs the first `error` of a series.
    fn report_failure(&self, error: &anyhow::Error) {
        let mut was_failing = false;
        self.state.send_modify(|state| was_failing = std::mem::replace(&mut state.is_failing, true));
        if !was_failing {
            tracing::warn!(error = format!("{error:#}"), "cannot publish access records; buffering them");
        }
    }

    /// Removes the oldest `record_count` records, which the gateway has acknowledged.
    fn remove_batch(&self, record_count: usize) {
        let mut was_failing = false;
        self.state.send_modify(|state| {
            let removed_bytes: usize = state.records.drain(..record_count).map(|json| json.len()).sum();
            state.queued_bytes -= removed_bytes;
            was_failing = std::mem::take(&mut state.is_failing);
        });
        metrics::counter!("annal_access_records_published_total").increment(record_count as u64);
        if was_failing {
            tracing::info!("the gateway accepts access records again");
        }
    }
}

#[cfg(test)]
mod tests {
    use annal_shared::EntryId;

    use super::*;

    #[test]
    fn push_record_drops_low_priority_records_first_and_counts_them() {
        let entry = Entry::new(EntryId::MIN, "acme", "annal.access");
        let queue = RecordQueue::new(entry.to_json().len() * 8);
        let push_ten_records = |priority| {
            (0..10).for_each(|_| queue.push_record(&entry, priority));
            let status = queue.get_status();
            (status.pending_records, status.dropped_records)
        };
        assert_eq!(push_ten_records(RecordPriority::Low), (6, 4));
        assert_eq!(push_ten_records(RecordPriority::High), (8, 12));
        queue.remove_batch(8);
        assert_eq!(push_ten_records(RecordPriority::High), (8, 14));
    }
}
