//! Reads pages of one account's entries. The search index finds candidates, and the filter is evaluated on those that
//! the index cannot decide.
//!
//! A token's scope is the filter group of the one timeline that the token may read.

use annal_shared::{Entry, EntryId};

use super::entry_stream::{EntryStream, list_first_parts};
use super::id_range::IdRange;
use super::listing::PartListing;
use super::part_merger::Candidate;
use super::{
    MAX_PAGE_BYTES, PageQuery, ReadRequirement, SerializedEntry, check_serving, get_min_rows_for_round,
};
use crate::storage::retry_in_snapshot;
use crate::{Connection, Result};

/// A round is one iteration that loads and filters candidates. After this many rounds a partial page is returned with
/// a cursor, which bounds the cost of a filter that matches few of its candidates.
const MAX_ROUND_COUNT: usize = 16;
/// The maximum number of matches that one round skips.
const MAX_SKIPS_PER_ROUND: usize = 16_384;

/// The result of a [`PageQuery`]. It may have fewer than `max_entries` entries even if more follow.
#[derive(Debug, Default)]
pub struct EntryPage {
    pub entries: Vec<SerializedEntry>,
    /// The number of matches that were skipped. It is less than the query's `skip_count` if the page ended
    /// first.
    pub skipped_count: usize,
    /// The `after_id` of the next page, or `None` if there are no more entries.
    pub next_cursor: Option<EntryId>,
}

impl EntryPage {
    /// Serializes the entries as a JSON array.
    pub fn to_json(&self) -> Vec<u8> {
        let mut json = Vec::new();
        SerializedEntry::write_array(&self.entries, &mut json);
        json
    }
}

/// Reads one page of up to [`MAX_PAGE_BYTES`]. The page is empty if the account does not exist.
pub async fn read_page(
    connection: &mut Connection,
    query: &PageQuery,
    requirement: Option<&ReadRequirement>,
) -> Result<EntryPage> {
    Ok(read_pages(connection, std::slice::from_ref(query), requirement, MAX_PAGE_BYTES).await?.remove(0))
}

/// Reads one page for each of `queries`, which must all have the same account. No entry is added once the
/// pages together reach `max_bytes`.
pub async fn read_pages(
    connection: &mut Connection,
    queries: &[PageQuery],
    requirement: Option<&ReadRequirement>,
    max_bytes: usize,
) -> Result<Vec<EntryPage>> {
    retry_in_snapshot!(connection, try_read_pages(connection, queries, requirement, max_bytes).await)
}

async fn try_read_pages(
    connection: &mut Connection,
    queries: &[PageQuery],
    requirement: Option<&ReadRequirement>,
    max_bytes: usize,
) -> Result<Vec<EntryPage>> {
    let mut pages = Vec::new();
    let mut remaining_bytes = max_bytes;
    // Consecutive queries with the same range share a listing.
    let mut shared_listing: Option<(IdRange, PartListing)> = None;
    for query in queries {
        let Some(range) = query.get_remaining_range() else {
            check_serving(connection, requirement).await?;
            pages.push(EntryPage::default());
            continue;
        };
        let listing = match shared_listing.take().filter(|(listed_range, _)| *listed_range == range) {
            Some((_, listing)) => listing,
            None => list_first_parts(connection, &query.account, range, requirement).await?,
        };
        let stream = EntryStream::new(&query.account, &query.filter, range, None, &listing);
        shared_listing = Some((range, listing));
        let page = EntryPage { next_cursor: Some(query.get_start_cursor()), ..EntryPage::default() };
        let mut builder = PageBuilder { query, page, remaining_bytes, has_advanced: false };
        builder.fill_page(connection, stream, range, requirement).await?;
        remaining_bytes = builder.remaining_bytes;
        pages.push(builder.page);
    }
    Ok(pages)
}

/// Fills one page.
struct PageBuilder<'a> {
    query: &'a PageQuery,
    page: EntryPage,
    /// The unused part of `max_bytes`, which all pages of the request share.
    remaining_bytes: usize,
    /// Whether `page.next_cursor` has moved to an entry.
    has_advanced: bool,
}

impl PageBuilder<'_> {
    async fn fill_page(
        &mut self,
        connection: &mut Connection,
        mut stream: EntryStream,
        range: IdRange,
        requirement: Option<&ReadRequirement>,
    ) -> Result<()> {
        for round_index in 0.. {
            let Some(next_id) = stream.get_next_id() else { break };
            if round_index >= MAX_ROUND_COUNT && self.try_end_partial_page(range, next_id) {
                return Ok(());
            }
            let min_count = if round_index == 0 { 0 } else { get_min_rows_for_round(round_index) };
            let skip_count = self.get_remaining_skip_count().min(MAX_SKIPS_PER_ROUND);
            // One extra match shows whether there is another page.
            let required_count = skip_count + self.query.max_entries - self.page.entries.len() + 1;
            let max_bytes = self.remaining_bytes.max(if skip_count > 0 { MAX_PAGE_BYTES } else { 1 });
            let candidates = stream
                .read_candidates(connection, required_count.max(min_count), max_bytes, requirement)
                .await?;
            for candidate in candidates {
                if !self.try_add_candidate(connection, candidate).await? {
                    return Ok(());
                }
            }
        }
        self.page.next_cursor = None;
        Ok(())
    }

    /// Sets the cursor of a page that ends before `next_id`. Returns `false` if the page has not advanced yet.
    fn try_end_partial_page(&mut self, range: IdRange, next_id: EntryId) -> bool {
        // `next_id` may be another timeline's, which a token for one timeline must not reveal.
        if self.query.filter.token_scope.is_some() {
            return self.has_advanced;
        }
        let preceding_id = range.narrow_from(next_id).and_then(IdRange::get_preceding_id);
        let Some(cursor_id) = preceding_id.filter(|id| range.contains(*id)) else { return false };
        self.page.next_cursor = Some(cursor_id);
        true
    }

    fn get_remaining_skip_count(&self) -> usize {
        self.query.skip_count - self.page.skipped_count
    }

    /// Skips or appends `candidate` if it matches. Returns `false` instead if it matches and the page is full.
    async fn try_add_candidate(&mut self, connection: &mut Connection, candidate: Candidate) -> Result<bool> {
        let Candidate { row, is_certain, .. } = candidate;
        let positioned_entry = connection.unpack_entry(&row).await?;
        if !is_certain && !self.query.filter.matches(&positioned_entry.entry) {
            if self.is_in_token_scope(&positioned_entry.entry) {
                self.advance_cursor(row.id);
            }
            return Ok(true);
        }
        if self.get_remaining_skip_count() > 0 {
            self.page.skipped_count += 1;
        } else if self.page.entries.len() == self.query.max_entries || self.remaining_bytes == 0 {
            // Which other candidates were examined depends on the segments, and so differs between stacks.
            self.page.next_cursor = self
                .page
                .entries
                .last()
                .map(|entry| entry.positioned_entry.entry.id)
                .or(self.page.next_cursor);
            return Ok(false);
        } else {
            let serialized_entry = SerializedEntry::new(positioned_entry, row.body.len());
            self.remaining_bytes = self.remaining_bytes.saturating_sub(serialized_entry.json.len());
            self.page.entries.push(serialized_entry);
        }
        self.advance_cursor(row.id);
        Ok(true)
    }

    /// Whether the caller's token is restricted to a timeline that has `entry`.
    fn is_in_token_scope(&self, entry: &Entry) -> bool {
        let filter = &self.query.filter;
        let scope_group = filter.token_scope.map(|scope_index| &filter.term_groups[scope_index]);
        scope_group
            .is_some_and(|scope_group| entry.iter_filter_terms().any(|term| scope_group.contains(&term)))
    }

    fn advance_cursor(&mut self, id: EntryId) {
        self.page.next_cursor = Some(id);
        self.has_advanced = true;
    }
}
