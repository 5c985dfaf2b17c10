//! The state of the task that owns one destination.

use std::sync::Arc;
use std::time::Duration;

use annal_destinations::{Message, Outcome, Sender};
use annal_publisher::now;
use annal_shared::destinations::DeliveryError;
use bytes::Bytes;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::reader::{EntryHeader, PageStart};
use crate::context::ForwarderContext;
use crate::state::Configuration;
use crate::state::records::{Progress, Replay};

/// The reason why a page or a manifest was not delivered.
pub(super) enum Interruption {
    /// The worker must exit.
    Stopped,
    /// The receiver failed, and may recover.
    Retry { message: String, retry_after: Option<Duration> },
    /// The receiver refuses the credential or the settings.
    Misconfigured { message: String },
    /// Annal failed. The tenant sees `message`, and only the operator sees `error`.
    Internal { message: &'static str, error: anyhow::Error },
}

impl Interruption {
    /// Returns the interruption that `outcome` causes, if any.
    pub fn check_outcome(outcome: Outcome) -> Result<(), Self> {
        match outcome {
            Outcome::Retry { message, retry_after } => Err(Self::Retry { message, retry_after }),
            Outcome::Misconfigured { message } => Err(Self::Misconfigured { message }),
            Outcome::Delivered | Outcome::PartlyRefused { .. } | Outcome::Refused { .. } => Ok(()),
        }
    }
}

/// One destination, in one version of its configuration. The supervisor replaces the worker after any change.
pub(crate) struct Worker {
    pub context: Arc<ForwarderContext>,
    pub configuration: Configuration,
    /// The current progress, which is ahead of the stored progress until the next checkpoint.
    pub progress: watch::Sender<Progress>,
    pub stop: CancellationToken,
}

impl Worker {
    pub fn new(context: Arc<ForwarderContext>, configuration: Configuration) -> Self {
        let progress =
            watch::Sender::new(context.state.replica.read_view().get_progress(&configuration.definition));
        Self { context, configuration, progress, stop: CancellationToken::new() }
    }

    /// Returns the start of the next page of `replay`, or else of the live feed.
    pub(super) fn get_page_start(&self, replay: Option<Replay>) -> PageStart {
        let progress = self.progress.borrow();
        let Some(replay) = replay else { return PageStart { cursor: progress.cursor.clone(), since: None } };
        let replay_progress =
            progress.replay.as_ref().filter(|stored_replay| stored_replay.change_id == replay.change_id);
        PageStart {
            cursor: replay_progress.map(|replay_progress| replay_progress.cursor.clone()),
            since: replay.since,
        }
    }

    /// Returns the destination's latest configuration, or `None` if it has been deleted.
    pub(super) fn get_latest_configuration(&self) -> Option<Configuration> {
        self.context.state.replica.read_view().get_configuration(self.configuration.definition.id)
    }

    /// Makes one attempt, unless the configuration has changed. The supervisor's `stop` may arrive later than the
    /// response to the request that paused or deleted the destination.
    pub(super) async fn send_message(
        &self,
        sender: &Sender,
        message: Message,
    ) -> Result<Outcome, Interruption> {
        let latest_version = self.get_latest_configuration().map(|configuration| configuration.get_version());
        if self.stop.is_cancelled() || latest_version != Some(self.configuration.get_version()) {
            return Err(Interruption::Stopped);
        }
        let outcome = sender.send_message(message).await;
        let outcome_label = match outcome {
            Outcome::Delivered => "delivered",
            Outcome::PartlyRefused { .. } | Outcome::Refused { .. } => "refused",
            Outcome::Retry { .. } => "failed",
            Outcome::Misconfigured { .. } => "misconfigured",
        };
        let kind_label = self.configuration.definition.settings.kind.as_str();
        metrics::counter!("annal_destination_requests_total", "kind" => kind_label, "outcome" => outcome_label).increment(1);
        Ok(outcome)
    }

    /// Records that `entries` await delivery, so that a floor that erases one is reported even if its ID is old.
    pub(super) fn record_pending_entries(&self, entries: &[Bytes]) {
        let headers = entries.iter().filter_map(|entry_json| EntryHeader::parse(entry_json));
        let Some(oldest_time) = headers.map(|header| header.id.retention_time()).min() else { return };
        self.progress.send_modify(|progress| {
            progress.oldest_pending_time = Some(oldest_time.min(progress.get_highest_safe_floor()));
        });
    }

    /// Stores `message` as the destination's last error, and logs the first of consecutive errors with `cause`.
    pub(super) fn record_error(&self, message: &str, cause: Option<&anyhow::Error>) {
        let definition = &self.configuration.definition;
        self.progress.send_modify(|progress| {
            if progress.last_error.is_none() {
                let cause = cause.map(|error| format!("{error:#}"));
                tracing::warn!(account = definition.account, destination = %definition.id, cause, "{message}");
            }
            progress.last_error = Some(DeliveryError { at: now(), message: message.to_owned() });
            progress.pending_since.get_or_insert_with(now);
            progress.suspended_revision = None;
        });
    }
}
