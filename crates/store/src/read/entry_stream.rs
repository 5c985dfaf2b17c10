//! The candidates of one account, or of all accounts, in scan order. It lists parts as the merge needs them.

use std::sync::Arc;

use annal_shared::{ALL_ACCOUNTS, EntryFilter, EntryId, Field, FilterTerm};

use super::ReadRequirement;
use super::all_accounts::AllAccountsCursor;
use super::id_range::IdRange;
use super::index::SearchPlan;
use super::listing::{PartListing, list_parts};
use super::part_merger::{Candidate, PartMerger, PartRange};
use crate::{Connection, Result};

/// The size of a stream's first listing: in parts for one account, and in segments for all accounts.
const INITIAL_PART_COUNT: usize = 48;
const INITIAL_SEGMENT_COUNT: usize = 8;
/// Each listing is 8 times as large as the previous one. Above this size it grows only if it did not advance.
const MAX_LISTING_SIZE: usize = 512;

/// A stream stays valid between statements, but not after an error.
pub(super) struct EntryStream {
    account_name: String,
    plan: SearchPlan,
    /// Whether the filter requires a value that no notice has.
    excludes_notices: bool,
    includes_hidden: bool,
    /// Further restricts each account's range, in a read of all accounts.
    all_accounts_cursor: Option<AllAccountsCursor>,
    /// The range of the current listing.
    range: IdRange,
    listing_size: usize,
    first_unlisted_id: Option<EntryId>,
    merger: PartMerger,
}

/// Performs the readiness check, and returns the listing that [`EntryStream::new`] needs.
pub(super) async fn list_first_parts(
    connection: &mut Connection,
    account_name: &str,
    range: IdRange,
    requirement: Option<&ReadRequirement>,
) -> Result<PartListing> {
    list_parts(connection, account_name, range, get_initial_listing_size(account_name), requirement).await
}

fn get_initial_listing_size(account_name: &str) -> usize {
    if account_name == ALL_ACCOUNTS { INITIAL_SEGMENT_COUNT } else { INITIAL_PART_COUNT }
}

impl EntryStream {
    pub fn new(
        account_name: &str,
        filter: &EntryFilter,
        range: IdRange,
        all_accounts_cursor: Option<AllAccountsCursor>,
        first_listing: &PartListing,
    ) -> Self {
        let is_timeline_term = |term: &FilterTerm<'_>| {
            matches!(term.field, Field::Subject | Field::Related | Field::Impersonator)
        };
        let mut stream = Self {
            account_name: account_name.to_owned(),
            plan: SearchPlan::new(filter),
            excludes_notices: filter
                .term_groups
                .iter()
                .any(|term_group| term_group.iter().all(is_timeline_term)),
            includes_hidden: filter.includes_hidden,
            all_accounts_cursor,
            range,
            listing_size: get_initial_listing_size(account_name),
            first_unlisted_id: None,
            merger: PartMerger::new(range.order, Vec::new(), None),
        };
        stream.start_merge(first_listing);
        stream
    }

    fn start_merge(&mut self, listing: &PartListing) {
        let mut part_ranges = Vec::with_capacity(listing.parts.len());
        for part in listing.parts.iter().filter(|part| !(self.excludes_notices && part.min_id.is_notice())) {
            let mut part = part.clone();
            if self.includes_hidden {
                Arc::make_mut(&mut part).floor = part.deletion_floor;
            }
            let mut range = self.range.narrow_to_part(&part);
            if let Some(cursor) = &self.all_accounts_cursor {
                range = range.and_then(|range| cursor.narrow_range(range, &part.account_name));
            }
            part_ranges.extend(range.map(|range| PartRange { part, range }));
        }
        self.first_unlisted_id = listing.first_unlisted_id;
        let end_key = listing.first_unlisted_id.map(|id| self.range.get_sort_key(id));
        self.merger = PartMerger::new(self.range.order, part_ranges, end_key);
    }

    /// Returns the first ID that an unread candidate may have, or `None` if the stream is exhausted.
    pub fn get_next_id(&self) -> Option<EntryId> {
        self.merger.get_next_id()
    }

    /// Returns up to `max_count` of the next candidates, and about `max_bytes` of them. The result may be empty even if
    /// more follow.
    pub async fn read_candidates(
        &mut self,
        connection: &mut Connection,
        max_count: usize,
        max_bytes: usize,
        requirement: Option<&ReadRequirement>,
    ) -> Result<Vec<Candidate>> {
        while let Some(first_unlisted_id) = self.first_unlisted_id
            && self.get_next_id() == Some(first_unlisted_id)
        {
            if self.listing_size < MAX_LISTING_SIZE || first_unlisted_id == self.range.get_start_id() {
                self.listing_size *= 8;
            }
            self.range = self.range.narrow_from(first_unlisted_id).unwrap_or(self.range);
            let listing =
                list_parts(connection, &self.account_name, self.range, self.listing_size, requirement)
                    .await?;
            self.start_merge(&listing);
        }
        self.merger.read_candidates(connection, &self.plan, max_count, max_bytes).await
    }
}
