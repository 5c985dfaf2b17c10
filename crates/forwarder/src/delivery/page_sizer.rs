//! Chooses the number of entries in each page. A page is sent as one batch, so this is also how batches are split.

use std::time::Duration;

use annal_destinations::BatchLimits;

use crate::memory_budget::UNRESERVED_PAGE_BYTES;

/// The first page is small, so that a destination that has never responded reserves little memory.
const INITIAL_ENTRY_LIMIT: usize = 64;
const INITIAL_ENTRY_BYTES: usize = 512;
const MAX_PAGE_BYTES: usize = 4 * 1024 * 1024;
/// A failed attempt that takes at least this long counts as a timeout.
const SLOW_FAILURE_DURATION: Duration = Duration::from_secs(5);

/// The limit on a destination's next page, and the history that determines it.
pub(super) struct PageSizer {
    max_entry_count: usize,
    pub max_bytes: usize,
    entry_limit: usize,
    /// The estimated size of one entry.
    entry_bytes: usize,
    /// The undelivered entries of the last refused batch. `entry_limit` does not grow until they have passed.
    suspect_count: usize,
    /// The number of consecutive timeouts.
    timeout_count: usize,
}

impl PageSizer {
    pub fn new(limits: &BatchLimits) -> Self {
        let max_entry_count = limits.max_entry_count;
        Self {
            max_entry_count,
            max_bytes: limits.max_bytes.min(MAX_PAGE_BYTES),
            entry_limit: INITIAL_ENTRY_LIMIT.min(max_entry_count),
            entry_bytes: INITIAL_ENTRY_BYTES,
            suspect_count: 0,
            timeout_count: 0,
        }
    }

    /// Returns the entry limit of a page that should be smaller than `target_bytes`.
    pub fn get_entry_limit(&self, target_bytes: usize) -> usize {
        // The margin of one eighth allows for entries that are larger than the estimate.
        let expected_bytes = target_bytes.min(self.max_bytes) / 8 * 7;
        (expected_bytes / self.entry_bytes).min(self.entry_limit).max(1)
    }

    /// Whether the limit has grown to its maximum, which shows that recent batches were delivered.
    pub fn is_at_maximum(&self) -> bool {
        self.entry_limit == self.max_entry_count && self.timeout_count == 0
    }

    pub fn record_page(&mut self, entry_count: usize, size_bytes: usize) {
        if entry_count > 0 {
            self.entry_bytes = size_bytes.div_ceil(entry_count);
        }
    }

    /// Records that a request for `entry_limit` entries returned at least `size_bytes`, which was too large.
    pub fn record_oversized_page(&mut self, entry_limit: usize, size_bytes: usize) {
        self.entry_limit = (entry_limit / 2).max(1);
        self.entry_bytes = self.entry_bytes.max(size_bytes / entry_limit);
    }

    pub fn record_delivery(&mut self, entry_count: usize) {
        self.timeout_count = 0;
        self.suspect_count = self.suspect_count.saturating_sub(entry_count);
        if self.suspect_count == 0 {
            self.entry_limit = (self.entry_limit * 2).min(self.max_entry_count);
        }
    }

    /// Halves a refused batch of `entry_count` entries.
    pub fn record_refusal(&mut self, entry_count: usize) {
        self.suspect_count = entry_count;
        self.entry_limit = (entry_count / 2).max(1);
    }

    /// Makes the retry repeat the failed batch, so that it has the same ID. After two timeouts the batch shrinks to
    /// the size that needs no reservation, which frees the shared budget and also suits a slow link.
    pub fn record_failure(&mut self, entry_count: usize, attempt_duration: Duration) {
        self.entry_limit = entry_count;
        if attempt_duration >= SLOW_FAILURE_DURATION {
            self.timeout_count += 1;
        }
        if self.timeout_count >= 2 {
            self.entry_limit = self.get_entry_limit(UNRESERVED_PAGE_BYTES);
        }
    }
}

#[cfg(test)]
mod tests {
    use annal_destinations::get_batch_limits;
    use annal_shared::destination_settings::DestinationKind;

    use super::*;

    fn create_sizer() -> PageSizer {
        let mut sizer = PageSizer::new(&get_batch_limits(DestinationKind::Webhook));
        sizer.record_page(1, 100);
        (0..10).for_each(|_| sizer.record_delivery(1));
        sizer
    }

    #[test]
    fn record_refusal_isolates_any_entry_in_a_logarithmic_number_of_requests() {
        for refused_index in [0, 1, 499, 500, 998, 999] {
            let mut sizer = create_sizer();
            let mut start_index = 0;
            let mut request_count = 0;
            loop {
                request_count += 1;
                let entry_count = sizer.get_entry_limit(usize::MAX);
                if start_index + entry_count <= refused_index {
                    sizer.record_delivery(entry_count);
                    start_index += entry_count;
                } else if entry_count > 1 {
                    sizer.record_refusal(entry_count);
                } else {
                    break;
                }
            }
            assert!(
                request_count <= 32,
                "expected at most 32 requests for index {refused_index}, got {request_count}"
            );
        }
    }

    #[test]
    fn record_failure_repeats_the_batch_until_the_second_timeout() {
        let mut sizer = create_sizer();
        sizer.record_failure(700, Duration::ZERO);
        sizer.record_failure(700, SLOW_FAILURE_DURATION);
        assert_eq!(sizer.get_entry_limit(usize::MAX), 700);
        sizer.record_failure(700, SLOW_FAILURE_DURATION);
        assert!(sizer.get_entry_limit(usize::MAX) * 100 < UNRESERVED_PAGE_BYTES);
    }
}
