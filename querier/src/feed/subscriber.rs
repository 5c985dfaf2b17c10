//! One client of the feed. It reads from the store until it has caught up, and then from the feed cache.

use std::sync::Arc;
use std::time::Duration;

use annal_server::{Problem, QuotaPermit};
use annal_shared::{ALL_ACCOUNTS, EntryFilter};
use annal_store::read::{self, FeedCursor, FeedPage, FeedQuery, MAX_PAGE_BYTES, StackState, Watermark};
use annal_store::with_pooled_connection;
use tokio::sync::watch;

use crate::feed_cache::{CacheLookup, FeedChunk};
use crate::limits::RequestClass;
use crate::state::Querier;

/// How many lookups may return `CacheLookup::Pending` before a subscriber reads the store instead.
const MAX_CACHE_ATTEMPTS: usize = 3;

/// The start position of a feed request: the current end of the log, or a cursor.
pub(super) enum FeedStart {
    Now,
    At(FeedCursor),
}

/// The cursor and the subscription of one feed request.
pub(super) struct FeedSubscriber {
    querier: Arc<Querier>,
    /// `query.start_cursor` advances with each page.
    pub query: FeedQuery,
    /// The end of the log in the latest stack state that this subscriber has observed.
    observed_end: FeedCursor,
    /// The `erasure_count` of the state from which `observed_end` was derived.
    observed_erasure_count: i64,
    /// The stack state for the first page, which consumes it.
    initial_state: Option<Arc<StackState>>,
    /// How long to wait for a stack that is behind the cursor.
    catch_up_timeout: Duration,
    /// Signals new entries for the account. `None` for a request that will not wait.
    change_receiver: Option<watch::Receiver<()>>,
    is_caught_up: bool,
    _waiter_permit: QuotaPermit,
}

impl FeedSubscriber {
    /// Waits up to `catch_up_timeout` for the stack to reach `feed_start`. If `will_wait`, subscribes to the feed cache,
    /// which [`Self::wait_for_page`] requires.
    pub async fn new(
        querier: Arc<Querier>,
        account: String,
        filter: EntryFilter,
        max_entries: usize,
        feed_start: FeedStart,
        catch_up_timeout: Duration,
        will_wait: bool,
    ) -> Result<Self, Problem> {
        let waiter_permit = querier.limits.waiters.try_acquire(&account, 1)?;
        let change_receiver = will_wait.then(|| {
            querier.feed_cache.subscribe_to_account(&account, querier.tracker.get_serving_state().as_deref())
        });
        let start_cursor = if let FeedStart::At(cursor) = feed_start { Some(cursor) } else { None };
        let state =
            wait_for_cursor(&querier, &start_cursor.clone().unwrap_or_default(), catch_up_timeout).await?;
        let observed_end = FeedCursor::from_applied_offsets(&state);
        let query = FeedQuery {
            account,
            filter,
            max_entries,
            start_cursor: start_cursor.unwrap_or_else(|| observed_end.clone()),
        };
        Ok(Self {
            querier,
            query,
            observed_end,
            observed_erasure_count: Watermark::count_erasures(&state),
            initial_state: Some(state),
            catch_up_timeout,
            change_receiver,
            is_caught_up: false,
            _waiter_permit: waiter_permit,
        })
    }

    /// Returns the entries that are available now, which may be none. It is cancellation safe.
    pub async fn read_page(&mut self) -> Result<FeedPage, Problem> {
        let mut state = self.initial_state.take();
        // Another read may have observed an erasure of an entry that is still cached. The cache has evicted that
        // entry by the time that it reaches the new `observed_end`. `baseline` is the most advanced state that any
        // read of this querier has observed.
        let erasure_count = self.querier.tracker.baseline.get().watermark.erasure_count;
        if state.is_none() && erasure_count > self.observed_erasure_count {
            state = Some(self.refresh_state().await?);
        }
        let page = match self.read_from_cache().await {
            Some(page) => page,
            None => self.read_from_store(state).await?,
        };
        self.query.start_cursor = page.next_cursor.clone();
        self.is_caught_up = page.is_caught_up;
        Ok(page)
    }

    /// Waits for a page that has an entry or a gap. It is cancellation safe.
    pub async fn wait_for_page(&mut self) -> Result<FeedPage, Problem> {
        loop {
            if let Some(change_receiver) = self.change_receiver.as_mut().filter(|_| self.is_caught_up) {
                let _ = change_receiver.changed().await;
                self.is_caught_up = false;
            }
            let page = self.read_page().await?;
            if !page.entries.is_empty() || !page.gaps.is_empty() {
                return Ok(page);
            }
        }
    }

    /// Returns `None` if the page must be read from the store.
    async fn read_from_cache(&mut self) -> Option<FeedPage> {
        let cache = &self.querier.feed_cache;
        let mut refresh_receiver = cache.subscribe_to_refreshes();
        // If the cache stays behind, its database has regressed, which a read from the store will report.
        for _ in 0..MAX_CACHE_ATTEMPTS {
            self.change_receiver.as_mut()?.mark_unchanged();
            match cache.lookup_chunks(&self.query.account, &self.query.start_cursor, &self.observed_end) {
                CacheLookup::Hit { chunks, head_cursor } => {
                    return Some(build_page_from_chunks(&self.query, &chunks, &head_cursor));
                }
                CacheLookup::Pending => refresh_receiver.changed().await.ok()?,
                CacheLookup::Miss => break,
            }
        }
        None
    }

    /// Waits for a fresh stack state that covers the cursor, and records it as observed.
    async fn refresh_state(&mut self) -> Result<Arc<StackState>, Problem> {
        let state = wait_for_cursor(&self.querier, &self.query.start_cursor, self.catch_up_timeout).await?;
        self.observed_end = FeedCursor::from_applied_offsets(&state);
        self.observed_erasure_count = Watermark::count_erasures(&state);
        Ok(state)
    }

    /// Reads the next page from the database, up to `state` or, if that is `None`, up to a fresh state.
    async fn read_from_store(&mut self, state: Option<Arc<StackState>>) -> Result<FeedPage, Problem> {
        let state = match state {
            Some(state) => state,
            None => self.refresh_state().await?,
        };
        let querier = &self.querier;
        let query = &self.query;
        let requirement = querier.tracker.baseline.create_requirement();
        let read_future = with_pooled_connection!(querier.pool, |connection| read::read_feed(
            connection,
            query,
            &state,
            &requirement
        )
        .await);
        // Like an export, the feed of all accounts uses the connections of heavy reads.
        let class = if query.account == ALL_ACCOUNTS { RequestClass::Export } else { RequestClass::Feed };
        let page = querier.run_read_with_permit(&query.account, class, read_future).await?;
        // The cache may have signalled new entries after `state` was read but before this subscriber last
        // cleared the signal.
        if let Some(change_receiver) = &mut self.change_receiver {
            change_receiver.mark_changed();
        }
        Ok(page)
    }
}

/// Returns a fresh state once the stack has applied everything before `cursor`. Otherwise a lagging region
/// could serve an entry unredacted after another region had served the notice of its redaction.
async fn wait_for_cursor(
    querier: &Querier,
    cursor: &FeedCursor,
    catch_up_timeout: Duration,
) -> Result<Arc<StackState>, Problem> {
    // `wait_until` is called with `must_be_fresh`, so only a poll that starts after this call counts.
    let timeout_message =
        "this stack is not serving, or has not yet reached `cursor`; try again, or try another region";
    let state = querier
        .tracker
        .wait_until(|state| FeedCursor::from_applied_offsets(state).covers(cursor), catch_up_timeout, true)
        .await;
    state.ok_or_else(|| Problem::service_unavailable(timeout_message))
}

/// Builds a page from the cached entries that follow `start_cursor` and match `filter`. `head_cursor` is the end of
/// the cache.
fn build_page_from_chunks(
    FeedQuery { filter, start_cursor, max_entries, .. }: &FeedQuery,
    chunks: &[Arc<FeedChunk>],
    head_cursor: &FeedCursor,
) -> FeedPage {
    let mut page = FeedPage { next_cursor: start_cursor.clone(), ..FeedPage::default() };
    let mut page_bytes = 0;
    for chunk in chunks {
        for serialized_entry in &chunk.entries {
            if !start_cursor.has_passed(&serialized_entry.positioned_entry.position)
                && filter.matches(&serialized_entry.positioned_entry.entry)
            {
                if page.entries.len() == *max_entries || page_bytes >= MAX_PAGE_BYTES {
                    return page;
                }
                page_bytes += serialized_entry.json.len();
                page.next_cursor.advance_past(&serialized_entry.positioned_entry.position);
                page.entries.push(serialized_entry.clone());
            }
        }
        page.next_cursor.advance_to(&chunk.end_cursor);
    }
    page.next_cursor.advance_to(head_cursor);
    FeedPage { is_caught_up: true, ..page }
}
