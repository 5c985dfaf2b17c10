//! The size and the delay of a batch for each kind.

use std::time::Duration;

use annal_shared::destination_settings::DestinationKind;

const KIB: usize = 1024;

/// The bounds of one [`crate::Message::Entries`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchLimits {
    pub max_entry_count: usize,
    /// The total size of the entries as served. It is above the size of the largest entry.
    pub max_bytes: usize,
    /// How long to wait for more entries before sending a batch that is not full.
    pub max_delay: Duration,
}

pub fn get_batch_limits(kind: DestinationKind) -> BatchLimits {
    let (max_entry_count, max_bytes, max_delay) = match kind {
        // Datadog accepts 1,000 logs and 5 MB. The encoding can triple the size of an entry that is mostly summary.
        DestinationKind::Datadog => (1000, 1024 * KIB, Duration::ZERO),
        // Each batch is an object, and buckets charge by the request.
        DestinationKind::S3 => (10_000, 4096 * KIB, Duration::from_secs(10)),
        // Many proxies limit a body to 1 MB.
        _ => (1000, 768 * KIB, Duration::ZERO),
    };
    BatchLimits { max_entry_count, max_bytes, max_delay }
}
