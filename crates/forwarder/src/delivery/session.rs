//! Delivers one page at a time, for one version of a destination's configuration.
//!
//! No entry is retained for a retry or a split. The page is read again, so an erasure applies to every attempt, and a
//! destination that is down occupies no memory between attempts.

use std::time::{Duration, Instant};

use annal_destinations::{Message, Outcome, Sender, get_batch_limits};
use annal_publisher::now;
use annal_shared::Time;
use annal_shared::destinations::Loss;
use bytes::Bytes;

use super::losses::{
    build_loss_entry, describe_gap, describe_refusal, extend_hidden_history, find_passing_floor,
    find_revealed_history, parse_notices,
};
use super::reader::{EntryHeader, PageReader, PageStart};
use super::worker::{Interruption, Worker};
use crate::feed::Page;
use crate::state::records::{Replay, ReplayProgress};

/// A page that was read ahead is discarded at this age, because an erasure may have been applied since.
const MAX_PAGE_AGE: Duration = Duration::from_secs(1);
/// The maximum number of entry IDs in `Progress::last_loss`. The entry in the log has all of them.
const MAX_STATUS_IDS: usize = 10;

/// The state that consecutive pages share.
pub(super) struct Session<'a> {
    worker: &'a Worker,
    sender: Sender,
    reader: PageReader<'a>,
    /// The page that follows the last delivered one, if it was read during that delivery.
    next_page: Option<Page>,
    /// When the previous page was read, if it reached the end of the feed and was delivered.
    caught_up_at: Option<Instant>,
    /// The earliest time of the next read, which lets entries accumulate for a kind that needs large batches.
    next_read_at: Instant,
}

impl<'a> Session<'a> {
    pub fn new(worker: &'a Worker, sender: Sender) -> Self {
        let reader = PageReader::new(&worker.context, &worker.configuration.definition);
        Self { worker, sender, reader, next_page: None, caught_up_at: None, next_read_at: Instant::now() }
    }

    /// Reads a page, sends it, records its losses, and only then advances the cursor.
    pub async fn deliver_page(&mut self, long_poll_duration: Duration) -> Result<(), Interruption> {
        let worker = self.worker;
        // A floor cannot pass a destination that reads again as soon as it has reached the end of the feed.
        let read_start = self.next_read_at.max(Instant::now());
        let is_following =
            self.caught_up_at.take().is_some_and(|caught_up_at| read_start < caught_up_at + MAX_PAGE_AGE);
        let replay = worker.configuration.get_unfinished_replay(&worker.progress.borrow());
        let page_start = worker.get_page_start(replay);
        let page = match self.next_page.take().filter(|page| page.fetched_at.elapsed() < MAX_PAGE_AGE) {
            Some(page) => page,
            None => {
                self.read_page(
                    &page_start,
                    if replay.is_some() { Duration::ZERO } else { long_poll_duration },
                )
                .await?
            }
        };
        let read_at = now();
        if let Some(first_entry) = page.entries.first() {
            worker
                .progress
                .send_modify(|progress| progress.pending_since = self.get_pending_time(first_entry, replay));
        }

        let mut losses = Vec::new();
        let mut delivered_count = 0;
        let mut next_page = None;
        if !page.entries.is_empty() {
            let outcome;
            (outcome, next_page) = self.send_page(&page, page_start.since, replay).await?;
            let entry_count = page.entries.len();
            let (refused_count, cause) = match outcome {
                Outcome::Refused { .. } if entry_count > 1 => {
                    self.reader.sizer.record_refusal(entry_count);
                    return Ok(());
                }
                Outcome::Refused { message } => (1, Some(message)),
                Outcome::PartlyRefused { refused_count, message } => (refused_count, Some(message)),
                outcome => Interruption::check_outcome(outcome).map(|()| (0, None))?,
            };
            losses.extend(cause.and_then(|cause| describe_refusal(&page.entries, refused_count, &cause)));
            delivered_count = (entry_count as u64).saturating_sub(refused_count);
            self.reader.sizer.record_delivery(entry_count);
        }
        losses.extend(page.gaps.iter().map(describe_gap));
        if replay.is_none() {
            losses.extend(self.find_floor_losses(&page, is_following));
        }
        for loss in losses {
            self.record_loss(loss).await?;
        }
        self.advance_cursor(page, replay, read_at, delivered_count);
        self.next_page = next_page;
        Ok(())
    }

    /// Returns the losses that the notices in `page` indicate, and updates `Progress::hidden_history`.
    fn find_floor_losses(&self, page: &Page, is_following: bool) -> Vec<Loss> {
        let created_at = self.worker.configuration.definition.id.time();
        let notices = parse_notices(&page.entries);
        let mut losses = Vec::new();
        self.worker.progress.send_modify(|progress| {
            if !is_following {
                losses.extend(find_passing_floor(&notices, created_at, progress.get_highest_safe_floor()));
            }
            progress.hidden_history = extend_hidden_history(progress.hidden_history, &notices, created_at);
            if let Some(hidden_history) = progress.hidden_history {
                losses.extend(find_revealed_history(&notices, created_at, hidden_history));
            }
        });
        losses
    }

    async fn read_page(
        &mut self,
        page_start: &PageStart,
        long_poll_duration: Duration,
    ) -> Result<Page, Interruption> {
        let read_future = async {
            if self.next_read_at > Instant::now() {
                tokio::time::sleep_until(self.next_read_at.into()).await;
            }
            self.reader.read_page(page_start, long_poll_duration).await
        };
        let read_result =
            self.worker.stop.run_until_cancelled(read_future).await.ok_or(Interruption::Stopped)?;
        read_result
            .map_err(|error| Interruption::Internal { message: "the forwarder cannot read the log", error })
    }

    /// Sends `page`. If more entries follow it, concurrently reads and returns the next page.
    async fn send_page(
        &mut self,
        page: &Page,
        since: Option<Time>,
        replay: Option<Replay>,
    ) -> Result<(Outcome, Option<Page>), Interruption> {
        let generation = replay.map_or(0, |replay| replay.change_id.as_u128() as u64);
        let sender = self.sender.clone().with_generation(generation);
        let started_at = Instant::now();
        let send_future = self.worker.send_message(&sender, Message::Entries(page.entries.clone()));
        // After a failure the next page would probably be discarded, and would occupy memory during a timeout.
        let should_read_ahead = !page.is_caught_up && self.reader.sizer.is_at_maximum();
        let read_future = async {
            if !should_read_ahead {
                return None;
            }
            let next_start = PageStart { cursor: Some(page.next_cursor.clone()), since };
            tokio::time::timeout(MAX_PAGE_AGE, self.reader.read_page(&next_start, Duration::ZERO))
                .await
                .ok()?
                .ok()
        };
        let (outcome, next_page) = tokio::join!(send_future, read_future);
        let outcome = outcome?;
        if matches!(outcome, Outcome::Retry { .. }) {
            self.reader.sizer.record_failure(page.entries.len(), started_at.elapsed());
        }
        if replay.is_none() && matches!(outcome, Outcome::Retry { .. } | Outcome::Misconfigured { .. }) {
            self.worker.record_pending_entries(&page.entries);
        }
        Ok((outcome, next_page))
    }

    /// Returns the time since which `entry_json` has awaited delivery. History counts from when it was requested.
    fn get_pending_time(&self, entry_json: &Bytes, replay: Option<Replay>) -> Option<Time> {
        let request_id = replay.map_or(self.worker.configuration.definition.id, |replay| replay.change_id);
        EntryHeader::parse(entry_json).map(|header| header.received_at.max(request_id.time()))
    }

    async fn record_loss(&self, mut loss: Loss) -> Result<(), Interruption> {
        let definition = &self.worker.configuration.definition;
        let append_result =
            self.worker.context.change_log.append_entry(build_loss_entry(definition, &loss)).await;
        append_result.map_err(|error| Interruption::Internal {
            message: "the forwarder cannot write to the log",
            error,
        })?;
        tracing::warn!(account = definition.account, destination = %definition.id, "{}", loss.message);
        metrics::counter!("annal_destination_losses_total", "reason" => loss.reason.as_str()).increment(1);
        loss.ids.truncate(MAX_STATUS_IDS);
        self.worker.progress.send_modify(|progress| {
            progress.loss_count += 1;
            progress.last_loss = Some(loss);
        });
        Ok(())
    }

    /// Moves the cursor of `replay`, or else the live cursor, past `page`, which was read at `read_at`.
    fn advance_cursor(&mut self, page: Page, replay: Option<Replay>, read_at: Time, delivered_count: u64) {
        let kind = self.worker.configuration.definition.settings.kind;
        metrics::counter!("annal_destination_entries_total", "kind" => kind.as_str())
            .increment(delivered_count);
        let is_caught_up = page.is_caught_up && replay.is_none();
        if is_caught_up {
            self.caught_up_at = Some(page.fetched_at);
            if delivered_count > 0 {
                self.next_read_at = page.fetched_at + get_batch_limits(kind).max_delay;
            }
        }
        self.worker.progress.send_modify(|progress| {
            match replay {
                Some(Replay { change_id, .. }) => {
                    let is_complete = page.is_caught_up;
                    progress.replay =
                        Some(ReplayProgress { change_id, cursor: page.next_cursor, is_complete });
                }
                None => progress.cursor = Some(page.next_cursor),
            }
            if is_caught_up {
                progress.caught_up_at = read_at;
                progress.oldest_pending_time = None;
                progress.inspection_cursor = None;
            }
            if page.is_caught_up {
                progress.pending_since = None;
            }
            if delivered_count > 0 {
                progress.delivered_count += delivered_count;
                progress.last_delivered_at = Some(now());
            }
            progress.last_error = None;
            progress.suspended_revision = None;
        });
    }
}
