//! Sends the account's signed manifest to a destination that asks for it.

use std::time::{Duration, Instant};

use annal_destinations::{Message, Sender};
use annal_publisher::now;
use annal_shared::destinations::DeliveryError;
use xxhash_rust::xxh3::xxh3_64;

use super::worker::Worker;

/// The minimum interval between two manifests.
const MIN_INTERVAL: Duration = Duration::from_secs(15);
/// The interval while no entry is delivered. A manifest also changes with the entries that a query excludes.
const IDLE_INTERVAL: Duration = Duration::from_secs(600);

/// The last attempt to send a manifest.
struct Attempt {
    finished_at: Instant,
    /// The destination's `delivered_count` at that time. `None` if the attempt failed.
    delivered_count: Option<u64>,
}

/// Determines when a destination's next manifest is due.
#[derive(Default)]
pub(super) struct ManifestSchedule {
    last_attempt: Option<Attempt>,
}

impl ManifestSchedule {
    /// Sends the manifest if it is due, and returns the time until the next one is. A failure does not stop entries.
    pub async fn send_if_due(&mut self, worker: &Worker, sender: &Sender) -> Duration {
        if !worker.configuration.definition.sends_manifests {
            return Duration::MAX;
        }
        let delivered_count = worker.progress.borrow().delivered_count;
        if let Some(attempt) = &self.last_attempt {
            let interval =
                if attempt.delivered_count == Some(delivered_count) { IDLE_INTERVAL } else { MIN_INTERVAL };
            if let Some(remaining_time) = interval.checked_sub(attempt.finished_at.elapsed()) {
                // A long poll lasts a whole number of seconds.
                return remaining_time + Duration::from_secs(1);
            }
        }
        let error_message = send_changed_manifest(worker, sender).await.err();
        let delivered_count = error_message.is_none().then_some(delivered_count);
        self.last_attempt = Some(Attempt { finished_at: Instant::now(), delivered_count });
        let manifest_error = error_message.map(|message| DeliveryError { at: now(), message });
        worker.progress.send_modify(|progress| progress.manifest_error = manifest_error);
        MIN_INTERVAL
    }
}

/// Sends the current manifest, unless the destination has it. The error is a message for the tenant.
async fn send_changed_manifest(worker: &Worker, sender: &Sender) -> Result<(), String> {
    let account = &worker.configuration.definition.account;
    let manifest = worker.context.feed.fetch_manifest(account).await.map_err(|error| {
        if worker.progress.borrow().manifest_error.is_none() {
            tracing::warn!(account, error = format!("{error:#}"), "cannot fetch a manifest");
        }
        "the stack did not return a signed manifest; entries are still sent"
    })?;
    let manifest_hash = Some(xxh3_64(manifest.as_bytes()));
    if worker.progress.borrow().manifest_hash == manifest_hash {
        return Ok(());
    }
    // A worker that is stopping leaves the manifest to its successor.
    let Ok(outcome) = worker.send_message(sender, Message::Manifest(manifest)).await else { return Ok(()) };
    if let Some(message) = outcome.get_message() {
        return Err(format!("the manifest was not delivered: {message}"));
    }
    worker.progress.send_modify(|progress| progress.manifest_hash = manifest_hash);
    Ok(())
}
