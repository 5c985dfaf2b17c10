//! The task that delivers one destination's entries. All kinds share its batching, retries and checkpoints.

mod losses;
mod manifests;
mod page_sizer;
mod reader;
mod session;
mod worker;

use std::time::Duration;

use annal_kafka::RETRY_BACKOFF;
use annal_publisher::generate_id;
use annal_shared::destinations::DestinationState;
use annal_shared::{Outcome, Time};
use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::sleep;

use self::manifests::ManifestSchedule;
use self::reader::{EntryHeader, LONG_POLL_DURATION, PageReader};
use self::session::Session;
use self::worker::Interruption;
pub(crate) use self::worker::Worker;
use crate::change_log::Event;

/// The delay between a change of the progress and its write. It bounds the entries that a crash repeats.
const CHECKPOINT_DELAY: Duration = Duration::from_secs(1);
/// How long a stopped worker waits for the response to a request in flight, which the next owner would repeat.
const STOP_GRACE_PERIOD: Duration = Duration::from_secs(2);
/// The backoff after a receiver's failure. Jitter multiplies each delay by a factor from 1 to 2.
const RECEIVER_BACKOFF: ExponentialBuilder =
    RETRY_BACKOFF.with_min_delay(Duration::from_millis(250)).with_max_delay(Duration::from_secs(15));

/// Runs until `worker.stop` is cancelled, and then stores the final progress.
pub(crate) async fn run_worker(worker: &Worker) {
    let mut progress_receiver = worker.progress.subscribe();
    let checkpoint_loop = async {
        while progress_receiver.changed().await.is_ok() {
            sleep(CHECKPOINT_DELAY).await;
            progress_receiver.mark_unchanged();
            if !store_progress(worker).await {
                progress_receiver.mark_changed();
            }
        }
    };
    let delivery_loop = async {
        if !is_paused(worker) {
            deliver_until_interrupted(worker).await;
        }
        if is_paused(worker) {
            worker.stop.run_until_cancelled(inspect_pending_entries(worker)).await;
        }
        worker.stop.cancelled().await;
    };
    let grace_period = async {
        worker.stop.cancelled().await;
        sleep(STOP_GRACE_PERIOD).await;
    };
    let initial_progress = worker.progress.borrow().clone();
    tokio::select! {
        () = delivery_loop => {}
        () = checkpoint_loop => {}
        () = grace_period => {}
    }
    if *worker.progress.borrow() != initial_progress {
        store_progress(worker).await;
    }
}

/// Whether a user has paused the destination, or the forwarder has suspended it.
fn is_paused(worker: &Worker) -> bool {
    let state = worker.configuration.get_state(&worker.progress.borrow());
    matches!(state, DestinationState::Paused | DestinationState::Suspended)
}

/// Writes the current progress, unless the destination has been deleted. Returns `false` if the write failed.
async fn store_progress(worker: &Worker) -> bool {
    if worker.get_latest_configuration().is_none() {
        return true;
    }
    let destination_id = worker.configuration.definition.id;
    let progress = worker.progress.borrow().clone();
    let write_result = worker.context.state.write_record(destination_id, &progress).await;
    if let Err(error) = &write_result {
        tracing::warn!(destination = %destination_id, error = format!("{error:#}"), "cannot store the cursor");
    }
    write_result.is_ok()
}

/// Delivers pages, and retries without limit, until the worker is stopped or the destination is suspended.
async fn deliver_until_interrupted(worker: &Worker) {
    let sender = match worker.context.create_sender(&worker.configuration) {
        Ok(sender) => sender,
        // This is not a suspension, so that delivery resumes once the operator has corrected the forwarder's settings.
        Err(message) => return worker.record_error(&message, None),
    };
    let mut session = Session::new(worker, sender.clone());
    let mut manifest_schedule = ManifestSchedule::default();
    let mut receiver_delays = RECEIVER_BACKOFF.build();
    let mut internal_delays = RETRY_BACKOFF.build();
    loop {
        // Without a long poll, an empty page clears an earlier error at once.
        let has_error = worker.progress.borrow().last_error.is_some();
        let long_poll_duration = if has_error {
            Duration::ZERO
        } else {
            manifest_schedule.send_if_due(worker, &sender).await.min(LONG_POLL_DURATION)
        };
        let delay = match session.deliver_page(long_poll_duration).await {
            Ok(()) => {
                receiver_delays = RECEIVER_BACKOFF.build();
                internal_delays = RETRY_BACKOFF.build();
                continue;
            }
            Err(Interruption::Stopped) => return,
            Err(Interruption::Misconfigured { message }) => {
                return suspend_destination(worker, &message).await;
            }
            Err(Interruption::Retry { message, retry_after }) => {
                worker.record_error(&message, None);
                receiver_delays.next().max(retry_after)
            }
            Err(Interruption::Internal { message, error }) => {
                worker.record_error(message, Some(&error));
                internal_delays.next()
            }
        };
        worker.stop.run_until_cancelled(sleep(delay.unwrap_or_default())).await;
    }
}

/// Stops delivery until a user rotates the secrets or resumes the destination. The cursor does not move.
async fn suspend_destination(worker: &Worker, message: &str) {
    worker.record_error(message, None);
    worker
        .progress
        .send_modify(|progress| progress.suspended_revision = Some(worker.configuration.get_revision()));
    let summary = format!("Suspended the destination: {message}");
    let entry = Event::Suspend.build_entry(generate_id(), &worker.configuration.definition, &summary);
    if let Err(error) = worker.context.change_log.append_entry(entry.outcome(Outcome::Failure)).await {
        tracing::warn!(error = format!("{error:#}"), "cannot record a suspension in the log");
    }
}

/// Follows the feed of a paused destination without sending, to determine its lag and which floors would pass it.
async fn inspect_pending_entries(worker: &Worker) {
    let definition = &worker.configuration.definition;
    let mut reader = PageReader::new(&worker.context, definition);
    let mut page_start = worker.get_page_start(None);
    page_start.cursor = worker.progress.borrow().inspection_cursor.clone().or(page_start.cursor);
    let mut retry_delays = RECEIVER_BACKOFF.build();
    loop {
        let Ok(page) = reader.read_page(&page_start, LONG_POLL_DURATION).await else {
            sleep(retry_delays.next().unwrap_or_default()).await;
            continue;
        };
        worker.record_pending_entries(&page.entries);
        page_start.cursor = Some(page.next_cursor);
        if let Some(header) = page.entries.first().and_then(|entry_json| EntryHeader::parse(entry_json)) {
            worker.progress.send_modify(|progress| {
                progress.pending_since.get_or_insert(header.received_at.max(definition.id.time()));
                progress.inspection_cursor = page_start.cursor.clone();
            });
            // Every floor passes a destination that has never caught up, so its history need not be read.
            if worker.progress.borrow().caught_up_at == Time::EPOCH {
                return;
            }
        }
    }
}
