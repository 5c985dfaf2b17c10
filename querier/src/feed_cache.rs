//! The feed cache. It reads new entries once for the entire process, and retains them briefly for the
//! subscribers that have caught up. The cache's head is the cursor at which its latest refresh ended.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use annal_store::read::{FeedCursor, NewEntriesByAccount, SerializedEntry, StackState};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

/// How long an idle account and its entries stay cached, so that the next long poll need not read the store.
const CACHE_TTL: Duration = Duration::from_secs(10);
const MAX_CACHED_BYTES: usize = 16 * 1024 * 1024;
/// Limits how many entries a subscriber scans to find its cursor, because it skips the earlier chunks.
const MAX_CHUNK_ENTRIES: usize = 128;

/// An account's entries from the end of the previous chunk up to `end_cursor`.
pub(crate) struct FeedChunk {
    pub entries: Vec<SerializedEntry>,
    pub end_cursor: FeedCursor,
    cached_at: Instant,
    size_bytes: usize,
}

/// The result of looking up a subscriber's cursor in the cache.
pub(crate) enum CacheLookup {
    /// All entries after the cursor, up to `head_cursor`.
    Hit { chunks: Vec<Arc<FeedChunk>>, head_cursor: Arc<FeedCursor> },
    /// The cache is behind the state that the subscriber has observed. A later refresh will catch up.
    Pending,
    /// The cache does not cover the cursor, so the subscriber must read the store.
    Miss,
}

/// The action with which a refresh advances the cache to the stack's state.
pub(crate) enum RefreshPlan {
    /// The cache is at that state already.
    Unchanged,
    /// Read the entries of `accounts` that follow `head_cursor`.
    Read { accounts: HashSet<String>, head_cursor: Arc<FeedCursor> },
    /// The cache has no head, the epoch has changed, or the database has regressed.
    Invalidate,
}

/// The cached entries of one account that has, or recently had, a subscriber.
struct CachedAccount {
    /// `chunks` has every entry from this cursor to the cache's head.
    complete_from: Option<FeedCursor>,
    chunks: VecDeque<Arc<FeedChunk>>,
    /// Signals the account's subscribers when it has new entries or is invalidated.
    change_sender: watch::Sender<()>,
    last_subscribed_at: Instant,
}

/// The mutable state of the [`FeedCache`], under one lock.
#[derive(Default)]
struct CacheContents {
    accounts: HashMap<String, CachedAccount>,
    /// The epoch, and the cursor at which the last refresh ended.
    head: Option<(Option<String>, Arc<FeedCursor>)>,
    /// The cursor at which the refresh in progress will end. That refresh reads nothing for an account that was
    /// added after it began.
    refresh_end: Option<FeedCursor>,
}

/// The recent entries of all accounts that have subscribers.
#[derive(Default)]
pub(crate) struct FeedCache {
    contents: Mutex<CacheContents>,
    /// Wakes the refresh loop when the first account is added.
    refresh_requested: Notify,
    /// Signals the end of every refresh.
    refresh_sender: watch::Sender<()>,
}

impl FeedCache {
    /// Returns a receiver that signals new entries of `account`, which stays cached while the receiver
    /// exists. `known_state` initializes the head of an empty cache.
    pub(crate) fn subscribe_to_account(
        &self,
        account: &str,
        known_state: Option<&StackState>,
    ) -> watch::Receiver<()> {
        let CacheContents { accounts, head, refresh_end } = &mut *self.contents.lock();
        if accounts.is_empty() {
            *head = known_state
                .map(|state| (state.epoch.clone(), Arc::new(FeedCursor::from_applied_offsets(state))));
            *refresh_end = known_state.map(FeedCursor::from_applied_offsets);
            self.refresh_requested.notify_one();
        }
        let cached_account = accounts.entry(account.to_owned()).or_insert_with(|| CachedAccount {
            complete_from: refresh_end.clone(),
            chunks: VecDeque::new(),
            change_sender: watch::Sender::new(()),
            last_subscribed_at: Instant::now(),
        });
        cached_account.last_subscribed_at = Instant::now();
        cached_account.change_sender.subscribe()
    }

    /// Returns a receiver that signals the end of every refresh.
    pub(crate) fn subscribe_to_refreshes(&self) -> watch::Receiver<()> {
        self.refresh_sender.subscribe()
    }

    /// Returns the chunks of `account` that follow `start_cursor`, once the cache has reached `observed_end`. Before that,
    /// the cache might lack an erasure that the subscriber has observed, and still contain the unredacted entry.
    pub(crate) fn lookup_chunks(
        &self,
        account: &str,
        start_cursor: &FeedCursor,
        observed_end: &FeedCursor,
    ) -> CacheLookup {
        let contents = self.contents.lock();
        let Some((cached_account, (_, head_cursor))) =
            contents.accounts.get(account).zip(contents.head.as_ref())
        else {
            return CacheLookup::Miss;
        };
        if !cached_account
            .complete_from
            .as_ref()
            .is_some_and(|complete_from| start_cursor.covers(complete_from))
        {
            return CacheLookup::Miss;
        } else if !head_cursor.covers(observed_end) {
            return CacheLookup::Pending;
        }
        let first_unread_index =
            cached_account.chunks.partition_point(|chunk| start_cursor.covers(&chunk.end_cursor));
        CacheLookup::Hit {
            chunks: cached_account.chunks.range(first_unread_index..).cloned().collect(),
            head_cursor: head_cursor.clone(),
        }
    }

    /// Waits until an account is added to the empty cache.
    pub(crate) async fn wait_for_first_account(&self) {
        self.refresh_requested.notified().await;
    }

    /// Begins a refresh that ends at `state`. [`Self::apply_refresh`] completes it.
    pub(crate) fn begin_refresh(&self, state: &StackState) -> RefreshPlan {
        let end_cursor = FeedCursor::from_applied_offsets(state);
        let mut contents = self.contents.lock();
        let valid_head = contents
            .head
            .clone()
            .filter(|(epoch, head_cursor)| *epoch == state.epoch && end_cursor.covers(head_cursor));
        let Some((_, head_cursor)) = valid_head else { return RefreshPlan::Invalidate };
        if *head_cursor == end_cursor {
            return RefreshPlan::Unchanged;
        }
        contents.refresh_end = Some(end_cursor);
        RefreshPlan::Read { accounts: contents.accounts.keys().cloned().collect(), head_cursor }
    }

    /// Stores the result of a refresh, and signals the subscribers. If `new_entries` is `None`, every account
    /// is invalidated, so its subscribers read the store. Returns whether any account is still cached.
    pub(crate) fn apply_refresh(
        &self,
        mut new_entries: Option<NewEntriesByAccount>,
        state: Option<&StackState>,
    ) -> bool {
        let CacheContents { accounts, head, refresh_end } = &mut *self.contents.lock();
        *refresh_end = state.map(FeedCursor::from_applied_offsets);
        let new_head = state
            .zip(refresh_end.clone())
            .map(|(state, end_cursor)| (state.epoch.clone(), Arc::new(end_cursor)));
        let previous_head = std::mem::replace(head, new_head);
        accounts.retain(|account, cached_account| {
            // `None`: the account is unchanged. `Some(None)`: its new entries were not loaded.
            let account_update = match &mut new_entries {
                Some(new_entries) => new_entries.remove(account),
                None => Some(None),
            };
            if let Some(entries) = account_update {
                match entries.zip(previous_head.as_ref()) {
                    Some((entries, (_, start_cursor))) => {
                        cached_account.append_entries(entries, start_cursor)
                    }
                    None => {
                        cached_account.complete_from = refresh_end.clone();
                        cached_account.chunks = VecDeque::new();
                    }
                }
                cached_account.change_sender.send_replace(());
            }
            if cached_account.change_sender.receiver_count() > 0 {
                cached_account.last_subscribed_at = Instant::now();
            }
            cached_account.last_subscribed_at.elapsed() < CACHE_TTL
        });
        evict_expired_chunks(accounts);
        self.refresh_sender.send_replace(());
        !accounts.is_empty()
    }
}

impl CachedAccount {
    /// Appends `entries`, which follow the cursor `start_cursor`, as chunks.
    fn append_entries(&mut self, entries: Vec<SerializedEntry>, start_cursor: &FeedCursor) {
        // Entries that were cached before an erasure may be unredacted, and must not be served after it (G5).
        if entries.iter().any(|serialized_entry| serialized_entry.positioned_entry.entry.id.is_notice()) {
            self.evict_chunks(|_| true);
        }
        let mut end_cursor = start_cursor.clone();
        let mut remaining_entries = entries.into_iter();
        while remaining_entries.len() > 0 {
            let chunk_entries: Vec<_> = remaining_entries.by_ref().take(MAX_CHUNK_ENTRIES).collect();
            chunk_entries.iter().for_each(|serialized_entry| {
                end_cursor.advance_past(&serialized_entry.positioned_entry.position)
            });
            let size_bytes = end_cursor.memory_bytes()
                + chunk_entries.iter().map(|serialized_entry| serialized_entry.json.len()).sum::<usize>();
            self.chunks.push_back(Arc::new(FeedChunk {
                entries: chunk_entries,
                end_cursor: end_cursor.clone(),
                cached_at: Instant::now(),
                size_bytes,
            }));
        }
    }

    /// Removes the oldest chunks while `should_evict` is true, and advances `complete_from`.
    fn evict_chunks(&mut self, should_evict: impl Fn(&FeedChunk) -> bool) {
        while let Some(chunk) = self.chunks.pop_front_if(|chunk| should_evict(chunk)) {
            self.complete_from = Some(chunk.end_cursor.clone());
        }
    }
}

/// Evicts the chunks that are older than `CACHE_TTL`, and then the oldest ones that exceed
/// `MAX_CACHED_BYTES`.
fn evict_expired_chunks(accounts: &mut HashMap<String, CachedAccount>) {
    let chunks = accounts.values().flat_map(|cached_account| &cached_account.chunks);
    let mut chunk_sizes: Vec<_> = chunks.map(|chunk| (chunk.cached_at, chunk.size_bytes)).collect();
    chunk_sizes.sort_unstable();
    let mut retained_bytes = 0;
    let newest_evicted_chunk = chunk_sizes.iter().rfind(|(cached_at, size_bytes)| {
        retained_bytes += size_bytes;
        retained_bytes > MAX_CACHED_BYTES || cached_at.elapsed() > CACHE_TTL
    });
    if let Some((eviction_cutoff, _)) = newest_evicted_chunk {
        accounts.values_mut().for_each(|cached_account| {
            cached_account.evict_chunks(|chunk| chunk.cached_at <= *eviction_cutoff)
        });
    }
}
