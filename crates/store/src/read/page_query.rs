//! The parameters of a page read.

use annal_shared::{EntryFilter, EntryId, Order};

use super::id_range::IdRange;

/// A request for up to `max_entries` entries of `account` that match `filter`.
#[derive(Clone, Debug)]
pub struct PageQuery {
    pub account: String,
    pub filter: EntryFilter,
    pub order: Order,
    pub max_entries: usize,
    /// The cursor of the previous page. The page starts after this ID.
    pub after_id: Option<EntryId>,
    /// The number of matching entries to skip before the first one that is returned.
    pub skip_count: usize,
}

impl PageQuery {
    /// Returns the IDs of the filter's range that remain after the cursor.
    pub(super) fn get_remaining_range(&self) -> Option<IdRange> {
        let range = IdRange::from_filter(&self.filter, self.order)?;
        self.after_id.map_or(Some(range), |cursor_id| range.narrow_after(cursor_id))
    }

    /// Returns the cursor that repeats this page.
    pub(super) fn get_start_cursor(&self) -> EntryId {
        self.after_id.unwrap_or(if self.order == Order::NewestFirst { EntryId::MAX } else { EntryId::MIN })
    }
}
