//! The read queries: pages of entries, the feed, stats, rejects, and the stack's state.

mod all_accounts;
mod copy_state;
mod disk_full;
mod entry_stream;
mod feed;
mod hints;
mod id_range;
mod index;
mod listing;
mod occurrences;
mod page;
mod page_query;
mod page_reader;
mod part_merger;
mod readiness_check;
mod rejects;
mod requirement;
mod serialized_entry;
mod state;
mod stats;
mod watermark;

pub use crate::dialect::version_1::{RowAddress, Version1Entry};
pub use all_accounts::{
    AccountCursor, AccountQuery, AllAccountsCursor, AllAccountsPage, AllAccountsReader, list_accounts,
};
pub use copy_state::{CopyState, get_command_status, get_status};
pub use disk_full::DISK_FULL_MARKER_SUFFIX;
pub use feed::{
    FeedCursor, FeedPage, FeedQuery, LocatedOffset, NewEntriesByAccount, PartitionReader, read_feed,
    read_new_entries,
};
pub use hints::{find_hints, list_syntax_hints};
pub use occurrences::{OccurrenceQuery, find_occurrences};
pub use page::{EntryPage, read_page, read_pages};
pub use page_query::PageQuery;
pub use page_reader::PageReader;
pub use readiness_check::check_serving;
pub use rejects::{RejectCursor, RejectPage, RejectQuery, get_reject, list_rejects};
pub use requirement::{ReadRequirement, SharedBaseline, WatermarkBaseline};
pub use serialized_entry::SerializedEntry;
pub use state::{PartitionState, StackState, read_stack_state};
pub use stats::{
    CompletionQuery, GroupField, STATS_TIMEOUT, StatsLimitExceeded, StatsQuery, complete_fields,
    complete_values, compute_stats,
};
pub use watermark::{CopyProgress, Watermark};

/// No entry is added to a page that has reached this size, regardless of the query's `limit`.
pub const MAX_PAGE_BYTES: usize = 8 * 1024 * 1024;

/// A page is filled in rounds, each of which loads at most this many entries.
const MAX_ROWS_PER_ROUND: usize = 2048;

/// Returns the minimum number of entries to read in round `round_index`, counted from 0. It starts at 16 and
/// quadruples in each round up to [`MAX_ROWS_PER_ROUND`], because a filter that has matched few entries so
/// far needs many more candidates.
fn get_min_rows_for_round(round_index: usize) -> usize {
    (16 << (2 * round_index).min(8)).min(MAX_ROWS_PER_ROUND)
}
