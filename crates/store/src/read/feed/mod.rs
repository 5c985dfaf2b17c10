//! The feed: the entries of one account, or of all accounts, in log order (G10).
//!
//! A read ends at offsets that were applied before it began. So if it returns an erasure's notice, that
//! erasure was applied before any entry was loaded, and no entry follows its notice unredacted.

mod cursor;
mod merge;
mod new_entries;
mod partition_reader;

use annal_shared::responses::FeedGap;
use annal_shared::{ALL_ACCOUNTS, EntryFilter, PositionedEntry};
pub use cursor::FeedCursor;
pub use new_entries::{NewEntriesByAccount, read_new_entries};
pub use partition_reader::{LocatedOffset, PartitionReader};

use self::cursor::CLOSED_PARTITION_OFFSET;
use self::merge::{FeedRecord, PartitionMerger};
use super::{
    MAX_PAGE_BYTES, MAX_ROWS_PER_ROUND, ReadRequirement, SerializedEntry, StackState, check_serving,
};
use crate::storage::retry_in_snapshot;
use crate::{Connection, Result, define_row};

/// A partial page is returned after this many records that are not in it, which bounds the cost of a filter that
/// matches few entries.
const MAX_OMITTED_RECORDS: usize = 16_384;

/// A request for up to `max_entries` entries of `account` that match `filter`, starting at the cursor `start_cursor`.
#[derive(Clone, Debug)]
pub struct FeedQuery {
    /// `*` selects all accounts.
    pub account: String,
    pub filter: EntryFilter,
    pub start_cursor: FeedCursor,
    pub max_entries: usize,
}

/// The result of a [`FeedQuery`]. It may have fewer than `max_entries` entries even if more follow.
#[derive(Debug, Default)]
pub struct FeedPage {
    pub entries: Vec<SerializedEntry>,
    /// The accepted gaps in the log that this page's cursor has moved past.
    pub gaps: Vec<FeedGap>,
    pub next_cursor: FeedCursor,
    /// Whether `next_cursor` has reached the offsets that the stack had applied when the read began.
    pub is_caught_up: bool,
}

/// Reads one page, up to the applied offsets of `state`. Those offsets must cover `query.start_cursor`, and may have
/// been read on another connection.
pub async fn read_feed(
    connection: &mut Connection,
    query: &FeedQuery,
    state: &StackState,
    requirement: &ReadRequirement,
) -> Result<FeedPage> {
    // The page's cursor advances to the end of `state`, so it would skip any row that this connection lacks.
    let requirement = requirement.clone().with_offsets(&FeedCursor::from_applied_offsets(state));
    check_serving(connection, Some(&requirement)).await?;
    retry_in_snapshot!(connection, try_read_feed(connection, query, state).await)
}

async fn try_read_feed(
    connection: &mut Connection,
    query: &FeedQuery,
    state: &StackState,
) -> Result<FeedPage> {
    let mut merger = PartitionMerger::new(&query.account, &query.start_cursor, state);
    if query.account != ALL_ACCOUNTS {
        merger.retain_partitions_of_account(connection, &query.account).await?;
    }
    let mut page = FeedPage { next_cursor: query.start_cursor.clone(), ..FeedPage::default() };
    let mut page_bytes = 0;
    let mut omitted_count = 0;
    while omitted_count < MAX_OMITTED_RECORDS {
        // One extra record shows whether the page has caught up.
        let read_ahead_count =
            (query.max_entries - page.entries.len() + 1).max(omitted_count.min(MAX_ROWS_PER_ROUND));
        let Some(FeedRecord { partition_key, offset, row }) =
            merger.read_record(connection, read_ahead_count).await?
        else {
            page.next_cursor.advance_to(&FeedCursor::from_applied_offsets(state));
            page.is_caught_up = true;
            break;
        };
        if let Some(row) = row
            && query.filter.matches_id(row.id)
            && let positioned_entry = connection.unpack_entry(&row).await?
            && matches_query(query, &positioned_entry)
        {
            if page.entries.len() == query.max_entries || page_bytes >= MAX_PAGE_BYTES {
                break;
            }
            let serialized_entry = SerializedEntry::new(positioned_entry, row.body.len());
            page_bytes += serialized_entry.json.len();
            page.entries.push(serialized_entry);
        } else {
            omitted_count += 1;
        }
        page.next_cursor.raise_offset(partition_key, offset + 1);
    }
    page.gaps = read_gaps(connection, &query.start_cursor, &page.next_cursor).await?;
    Ok(page)
}

/// Whether `query` selects the entry. Among the notices of the account `*`, each account's feed has those that hide
/// its entries or may reveal them: floors, their cancellations, and default rules.
fn matches_query(query: &FeedQuery, PositionedEntry { entry, .. }: &PositionedEntry) -> bool {
    let is_in_feed = query.account == ALL_ACCOUNTS
        || entry.account == query.account
        || matches!(&*entry.kind, "annal.floor" | "annal.floor_cancellation" | "annal.retention_rule");
    is_in_feed && query.filter.matches(entry)
}

define_row! {
    /// The offsets of a row of `gaps`.
    struct GapRangeRow {
        topic_key: i32,
        partition: i32,
        from_offset: i64,
        to_offset: Option<i64>,
    }
}

/// Returns the gaps whose end offset is after `start_cursor` and at or before `end_cursor`.
async fn read_gaps(
    connection: &mut Connection,
    start_cursor: &FeedCursor,
    end_cursor: &FeedCursor,
) -> Result<Vec<FeedGap>> {
    let mut gaps = Vec::new();
    let sql = "SELECT log_topic, log_partition, from_offset, to_offset FROM gaps ORDER BY 1, 2, 3";
    for row in connection.fetch_all(sql).await? {
        let GapRangeRow { topic_key, partition, from_offset, to_offset } = row.decode()?;
        let end_offset = to_offset.unwrap_or(CLOSED_PARTITION_OFFSET);
        if start_cursor.get_offset((topic_key, partition)) < end_offset
            && end_offset <= end_cursor.get_offset((topic_key, partition))
        {
            let topic = connection.get_topic_name(topic_key).await?.to_string();
            gaps.push(FeedGap { topic, partition, from_offset, to_offset });
        }
    }
    Ok(gaps)
}
