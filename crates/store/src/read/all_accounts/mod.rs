//! Reads that span all accounts.

mod cursor;
mod directory;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use annal_shared::{ALL_ACCOUNTS, EntryFilter, Order};
pub use cursor::{AccountCursor, AllAccountsCursor};
pub use directory::{AccountQuery, list_accounts};

use super::entry_stream::{EntryStream, list_first_parts};
use super::id_range::IdRange;
use super::part_merger::Candidate;
use super::readiness_check::read_copy_progress;
use super::{MAX_PAGE_BYTES, ReadRequirement, SerializedEntry, get_min_rows_for_round};
use crate::storage::retry_in_snapshot;
use crate::{Connection, Result};

/// The default of [`AllAccountsReader::max_merge_duration`]. It is well below the querier's timeout for a read.
const DEFAULT_MAX_MERGE_DURATION: Duration = Duration::from_secs(10);

/// One page of the entries of all accounts. It may be short or empty even if more entries follow.
#[derive(Debug, Default)]
pub struct AllAccountsPage {
    pub entries: Vec<SerializedEntry>,
    /// `None` if there are no more entries.
    pub next_cursor: Option<AllAccountsCursor>,
}

/// A merge that a later page can continue.
struct SavedMerge {
    stream: EntryStream,
    /// The candidates that the stream has returned, and that no page has examined.
    unexamined_candidates: VecDeque<Candidate>,
    /// The stack's progress in the erasure topic when the merge began. The merge's parts lack any later erasure.
    erasure_count: i64,
}

/// Reads consecutive pages of the entries of all accounts, sorted by ID and then by account name.
pub struct AllAccountsReader {
    filter: EntryFilter,
    order: Order,
    /// The start of the next page. It is `None` for the first page.
    cursor: Option<AllAccountsCursor>,
    /// The merge at `cursor`. Starting one lists a part for each account in the segments there.
    saved_merge: Option<SavedMerge>,
    /// The work limit: after merging for this long, a read returns a partial page with a cursor.
    pub max_merge_duration: Duration,
}

impl AllAccountsReader {
    pub fn new(filter: EntryFilter, order: Order, cursor: Option<AllAccountsCursor>) -> Self {
        Self { filter, order, cursor, saved_merge: None, max_merge_duration: DEFAULT_MAX_MERGE_DURATION }
    }

    /// Reads the next page. No entry is added once it has `max_entries` entries or `max_bytes` bytes. After an error
    /// or a cancellation, the next call reads the same page.
    pub async fn read_page(
        &mut self,
        connection: &mut Connection,
        max_entries: usize,
        max_bytes: usize,
        requirement: Option<&ReadRequirement>,
    ) -> Result<AllAccountsPage> {
        retry_in_snapshot!(
            connection,
            self.try_read_page(connection, max_entries, max_bytes, requirement).await
        )
    }

    async fn try_read_page(
        &mut self,
        connection: &mut Connection,
        max_entries: usize,
        max_bytes: usize,
        requirement: Option<&ReadRequirement>,
    ) -> Result<AllAccountsPage> {
        let deadline = Instant::now() + self.max_merge_duration;
        let mut page = AllAccountsPage::default();
        let Some(mut merge) = self.take_or_start_merge(connection, requirement).await? else {
            return Ok(page);
        };
        let mut page_bytes = 0;
        let start_id = merge.stream.get_next_id();
        let mut last_examined_id = None;
        'rounds: for round_index in 0.. {
            while let Some(Candidate { row, part, is_certain }) = merge.unexamined_candidates.front() {
                let positioned_entry = connection.unpack_entry(row).await?;
                if *is_certain || self.filter.matches(&positioned_entry.entry) {
                    if page.entries.len() == max_entries || page_bytes >= max_bytes {
                        let first_account = Some(AccountCursor(part.account_name.to_string()));
                        page.next_cursor = Some(AllAccountsCursor { id: row.id, first_account });
                        break 'rounds;
                    }
                    let serialized_entry = SerializedEntry::new(positioned_entry, row.body.len());
                    page_bytes += serialized_entry.json.len();
                    page.entries.push(serialized_entry);
                }
                last_examined_id = Some(row.id);
                merge.unexamined_candidates.pop_front();
            }
            let Some(next_id) = merge.stream.get_next_id() else { break };
            // A partial page ends between two IDs, so its cursor needs no account.
            if Instant::now() >= deadline && ![start_id, last_examined_id].contains(&Some(next_id)) {
                let next_range = IdRange { lower_bound: next_id, upper_bound: next_id, order: self.order };
                if let Some(preceding_id) = next_range.get_preceding_id() {
                    page.next_cursor = Some(AllAccountsCursor::after_id(preceding_id));
                    break;
                }
            }
            // One extra candidate shows whether there is another page.
            let max_count = (max_entries - page.entries.len() + 1).max(get_min_rows_for_round(round_index));
            let candidates =
                merge.stream.read_candidates(connection, max_count, MAX_PAGE_BYTES, requirement).await?;
            merge.unexamined_candidates = candidates.into();
            tokio::task::yield_now().await;
        }
        if page.next_cursor.is_some() {
            self.cursor = page.next_cursor.clone();
        }
        self.saved_merge = Some(merge);
        Ok(page)
    }

    /// Performs the readiness check. Returns `None` if no ID remains.
    async fn take_or_start_merge(
        &mut self,
        connection: &mut Connection,
        requirement: Option<&ReadRequirement>,
    ) -> Result<Option<SavedMerge>> {
        let erasure_count = read_copy_progress(connection, requirement).await?.watermark.erasure_count;
        if let Some(merge) = self.saved_merge.take().filter(|merge| merge.erasure_count == erasure_count) {
            return Ok(Some(merge));
        }
        let full_range = IdRange::from_filter(&self.filter, self.order);
        let Some(range) =
            self.cursor.as_ref().map_or(full_range, |cursor| full_range?.narrow_from(cursor.id))
        else {
            return Ok(None);
        };
        let listing = list_first_parts(connection, ALL_ACCOUNTS, range, requirement).await?;
        let stream = EntryStream::new(ALL_ACCOUNTS, &self.filter, range, self.cursor.clone(), &listing);
        Ok(Some(SavedMerge { stream, unexamined_candidates: VecDeque::new(), erasure_count }))
    }
}
