//! Computes a consumer's fetch size.
//!
//! librdkafka decompresses an entire fetch in one step, and a repetitive 200 KiB entry compresses to 60 bytes, so
//! the number of records in a fetch determines memory use (G9). A consumer starts with the minimum fetch
//! size, increases it as far as the fetch latency requires and the record size allows, and decreases it after
//! the first chunk of larger records.

use std::time::{Duration, Instant, SystemTime};

use rdkafka::Message;
use rdkafka::error::KafkaResult;
use rdkafka::message::BorrowedMessage;

use crate::latency::FetchLatency;
use crate::settings::{LogConsumer, MIN_FETCH_BYTES};

/// The fetch size that is sufficient to saturate a consumer whose round trip to its broker is below
/// `LOW_LATENCY_THRESHOLD`.
const LOW_LATENCY_FETCH_BYTES: usize = 16 * 1024;
/// A chunk is a group of consecutive records whose average size is measured. It is full at either of these limits.
const MAX_CHUNK_RECORDS: usize = 512;
const MAX_CHUNK_BYTES: usize = 256 * 1024;
/// The length of a measurement window. `fetch_bytes` increases at most once in each window.
const WINDOW_DURATION: Duration = Duration::from_millis(250);
/// The memory budget for one decompressed fetch.
const MAX_DECOMPRESSED_BYTES: usize = 24 * 1024 * 1024;
/// The size of a record's ID and framing, which no codec removes.
const MIN_COMPRESSED_RECORD_BYTES: usize = 32;
/// The compressed throughput that a consumer with a high latency should reach.
const TARGET_BYTES_PER_SECOND: f64 = 16e6;
/// At or above this latency, the fetch size is computed from `TARGET_BYTES_PER_SECOND`.
const LOW_LATENCY_THRESHOLD: Duration = Duration::from_millis(3);

/// A number of records, and their total uncompressed size.
#[derive(Clone, Copy, Default)]
struct RecordTotals {
    record_count: usize,
    total_bytes: usize,
}

impl RecordTotals {
    /// Returns the largest fetch size that remains within `MAX_DECOMPRESSED_BYTES` for records of this average size.
    fn get_safe_fetch_bytes(self) -> usize {
        let record_bytes = self.total_bytes.checked_div(self.record_count).unwrap_or(0).max(1);
        MAX_DECOMPRESSED_BYTES / record_bytes * MIN_COMPRESSED_RECORD_BYTES
    }
}

/// Adapts the fetch size to the observed record size and latency. The caller reports records in chunks, and
/// re-creates its consumer when the size changes.
pub struct FetchSizeController {
    fetch_bytes: usize,
    window_start: Instant,
    /// The records since the last chunk ended.
    chunk_totals: RecordTotals,
    /// The records of the chunks that have ended in this window.
    window_totals: RecordTotals,
    /// The lowest safe fetch size of any full chunk in this window.
    max_safe_fetch_bytes: usize,
    latency: FetchLatency,
    /// The time spent blocked in `poll` since the last record.
    wait_time: Duration,
}

impl Default for FetchSizeController {
    fn default() -> Self {
        Self {
            fetch_bytes: MIN_FETCH_BYTES,
            window_start: Instant::now(),
            chunk_totals: RecordTotals::default(),
            window_totals: RecordTotals::default(),
            max_safe_fetch_bytes: usize::MAX,
            latency: FetchLatency::default(),
            wait_time: Duration::ZERO,
        }
    }
}

impl FetchSizeController {
    pub fn fetch_bytes(&self) -> usize {
        self.fetch_bytes
    }

    /// Discards the measurements and caps the fetch size. Call this method before reading another partition, whose
    /// records may be much larger. Returns whether [`Self::fetch_bytes`] has changed.
    pub fn reset_for_new_partition(&mut self) -> bool {
        let previous_fetch_bytes = self.fetch_bytes;
        *self = Self { fetch_bytes: previous_fetch_bytes.min(LOW_LATENCY_FETCH_BYTES), ..Self::default() };
        self.fetch_bytes != previous_fetch_bytes
    }

    /// Polls `consumer`, and measures the wait time for each record.
    pub fn poll_consumer<'a>(
        &mut self,
        consumer: &'a LogConsumer,
        timeout: Duration,
    ) -> Option<KafkaResult<BorrowedMessage<'a>>> {
        if timeout.is_zero() {
            return consumer.poll(timeout);
        }
        let started_at = Instant::now();
        let poll_result = consumer.poll(timeout);
        let now = Instant::now();
        self.wait_time += now - started_at;
        if let Some(Ok(message)) = &poll_result {
            let append_millis = message.timestamp().to_millis().unwrap_or_default();
            let appended_at = SystemTime::UNIX_EPOCH + Duration::from_millis(append_millis.max(0) as u64);
            let record_age = appended_at.elapsed().unwrap_or_default();
            self.latency.record_wait(std::mem::take(&mut self.wait_time), record_age, now);
        }
        poll_result
    }

    /// Adds a record whose uncompressed value has `record_bytes` to the current chunk.
    pub fn count_record(&mut self, record_bytes: usize) {
        self.chunk_totals = RecordTotals {
            record_count: self.chunk_totals.record_count + 1,
            total_bytes: self.chunk_totals.total_bytes + record_bytes,
        };
    }

    pub fn is_chunk_full(&self) -> bool {
        self.chunk_totals.record_count >= MAX_CHUNK_RECORDS
            || self.chunk_totals.total_bytes >= MAX_CHUNK_BYTES
    }

    /// Ends the current chunk and recomputes the fetch size. Call this method when the chunk is full or no record is
    /// queued. Returns whether [`Self::fetch_bytes`] has changed. A change requires a new connection, so the size
    /// changes only by a factor of two or more.
    pub fn end_chunk(&mut self, round_trip_time: Duration, now: Instant) -> bool {
        let is_full = self.is_chunk_full();
        let chunk = std::mem::take(&mut self.chunk_totals);
        self.window_totals = RecordTotals {
            record_count: self.window_totals.record_count + chunk.record_count,
            total_bytes: self.window_totals.total_bytes + chunk.total_bytes,
        };
        if is_full {
            self.max_safe_fetch_bytes = self.max_safe_fetch_bytes.min(chunk.get_safe_fetch_bytes());
        }
        let has_estimate_expired = self.latency.expire_estimate(now);
        let fetch_latency = round_trip_time.max(self.latency.get_estimate());
        let required_bytes = if fetch_latency < LOW_LATENCY_THRESHOLD {
            LOW_LATENCY_FETCH_BYTES
        } else {
            (fetch_latency.as_secs_f64() * TARGET_BYTES_PER_SECOND) as usize
        };
        let target_bytes = required_bytes
            .min(self.max_safe_fetch_bytes)
            .min(self.window_totals.get_safe_fetch_bytes())
            .max(MIN_FETCH_BYTES);
        let has_window_ended = now.duration_since(self.window_start) >= WINDOW_DURATION;
        let should_shrink = (is_full || has_estimate_expired) && target_bytes * 2 <= self.fetch_bytes;
        // A window may contain only one slow fetch, whose uncompressed values are smaller than `fetch_bytes`.
        let is_latency_bound = !self.latency.get_estimate().is_zero() && self.window_totals.record_count > 0;
        let has_backlog = is_latency_bound || self.window_totals.total_bytes >= self.fetch_bytes;
        let should_grow = has_window_ended && has_backlog && target_bytes >= self.fetch_bytes * 2;
        if should_shrink || has_window_ended {
            *self = Self {
                fetch_bytes: if should_shrink || should_grow { target_bytes } else { self.fetch_bytes },
                window_start: now,
                latency: std::mem::take(&mut self.latency),
                wait_time: self.wait_time,
                ..Self::default()
            };
        }
        should_shrink || should_grow
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TYPICAL_RECORD_BYTES: usize = 560;
    const BACKLOG_RECORD_AGE: Duration = Duration::from_secs(3600);
    const SHORT_ROUND_TRIP_TIME: Duration = Duration::from_millis(1);

    /// Returns the fetch size after each chunk. A chunk is `(record_count, record_bytes)`, and ends one
    /// window.
    fn simulate_fetch_sizes(round_trip_millis: u64, chunks: &[(usize, usize)]) -> Vec<usize> {
        let mut controller = FetchSizeController::default();
        let process_chunk = |&(record_count, record_bytes): &(usize, usize)| {
            (0..record_count).for_each(|_| controller.count_record(record_bytes));
            controller.end_chunk(
                Duration::from_millis(round_trip_millis),
                controller.window_start + WINDOW_DURATION,
            );
            controller.fetch_bytes
        };
        chunks.iter().map(process_chunk).collect()
    }

    #[test]
    fn end_chunk_grows_fetch_with_round_trip_and_shrinks_it_with_record_size() {
        let typical_chunk = (469, TYPICAL_RECORD_BYTES);
        let large_record_chunk = (2, 200 * 1024);
        assert_eq!(
            simulate_fetch_sizes(1, &[large_record_chunk, typical_chunk, large_record_chunk]),
            [MIN_FETCH_BYTES, LOW_LATENCY_FETCH_BYTES, 3904]
        );
        assert_eq!(
            simulate_fetch_sizes(80, &[typical_chunk, (32, 8192), large_record_chunk]),
            [1_280_000, 98_304, 3904]
        );
    }

    #[test]
    fn end_chunk_grows_fetch_with_measured_latency_when_round_trip_is_short() {
        let mut controller = FetchSizeController::default();
        let wait_time = Duration::from_millis(50);
        let mut now = controller.window_start;
        for _ in 0..40 {
            now += wait_time;
            controller.latency.record_wait(wait_time, BACKLOG_RECORD_AGE, now);
            (0..100).for_each(|_| controller.count_record(TYPICAL_RECORD_BYTES));
            controller.end_chunk(SHORT_ROUND_TRIP_TIME, now);
        }
        assert_eq!(controller.fetch_bytes, 800_000);

        assert!(controller.end_chunk(SHORT_ROUND_TRIP_TIME, now + Duration::from_secs(60)));
        assert_eq!(controller.fetch_bytes, LOW_LATENCY_FETCH_BYTES);
    }

    #[test]
    fn end_chunk_grows_fetch_when_each_window_has_one_slow_fetch() {
        let mut controller =
            FetchSizeController { fetch_bytes: LOW_LATENCY_FETCH_BYTES, ..FetchSizeController::default() };
        let wait_time = Duration::from_secs(1);
        let mut now = controller.window_start;
        for _ in 0..5 {
            now += wait_time;
            controller.latency.record_wait(wait_time, BACKLOG_RECORD_AGE, now);
            (0..25).for_each(|_| controller.count_record(TYPICAL_RECORD_BYTES));
            controller.end_chunk(SHORT_ROUND_TRIP_TIME, now);
        }
        assert!(
            controller.fetch_bytes > 1_000_000,
            "expected over 1000000 bytes, got {}",
            controller.fetch_bytes
        );
    }

    #[test]
    fn reset_for_new_partition_reduces_fetch_size() {
        let mut controller = FetchSizeController { fetch_bytes: 1_280_000, ..FetchSizeController::default() };
        assert_eq!(
            [controller.reset_for_new_partition(), controller.reset_for_new_partition()],
            [true, false]
        );
        assert_eq!(controller.fetch_bytes, LOW_LATENCY_FETCH_BYTES);
    }
}
