//! Reads the entries that follow a cursor for many accounts, in a constant number of statements.

use std::collections::{HashMap, HashSet};

use annal_shared::ALL_ACCOUNTS;

use super::{FeedCursor, read_gaps};
use crate::read::{MAX_PAGE_BYTES, ReadRequirement, SerializedEntry, StackState, check_serving};
use crate::segment::column::OffsetColumn;
use crate::storage::{
    ACCOUNT_SELECT, EntryLocation, PART_SELECT, Part, decode_joined_parts, load_rows, load_sections,
    retry_in_snapshot,
};
use crate::{Connection, Result};

/// The maximum number of parts that one call reads, over all accounts.
const MAX_PART_COUNT: usize = 4096;
/// The maximum number of entries that one call loads. It exceeds the number of entries in one gateway
/// request.
const MAX_ENTRY_COUNT: usize = 16_384;

/// Each account's new entries in log order. The value is `None` if they exceed this read's limits, in which
/// case that account's subscribers must query the feed themselves.
pub type NewEntriesByAccount = HashMap<String, Option<Vec<SerializedEntry>>>;

/// Reads the entries of `accounts` between `start_cursor` and the applied offsets of `state`. Returns `None`
/// if every subscriber must query the feed itself: after a gap, an erasure for all accounts, or
/// [`MAX_PART_COUNT`] parts.
pub async fn read_new_entries(
    connection: &mut Connection,
    accounts: &HashSet<String>,
    start_cursor: &FeedCursor,
    state: &StackState,
    requirement: &ReadRequirement,
) -> Result<Option<NewEntriesByAccount>> {
    let end_cursor = FeedCursor::from_applied_offsets(state);
    check_serving(connection, Some(&requirement.clone().with_offsets(&end_cursor))).await?;
    if !read_gaps(connection, start_cursor, &end_cursor).await?.is_empty() {
        return Ok(None);
    }
    retry_in_snapshot!(
        connection,
        try_read_new_entries(connection, accounts, start_cursor, &end_cursor).await
    )
}

async fn try_read_new_entries(
    connection: &mut Connection,
    accounts: &HashSet<String>,
    start_cursor: &FeedCursor,
    end_cursor: &FeedCursor,
) -> Result<Option<NewEntriesByAccount>> {
    let mut parts = list_new_parts(connection, start_cursor, end_cursor).await?;
    if parts.len() >= MAX_PART_COUNT || parts.iter().any(|part| &*part.account_name == ALL_ACCOUNTS) {
        return Ok(None);
    }
    let mut new_entries = NewEntriesByAccount::new();
    // The entries of all accounts are not cached, because they would evict those of every other subscriber.
    if accounts.contains(ALL_ACCOUNTS) && !parts.is_empty() {
        new_entries.insert(ALL_ACCOUNTS.to_owned(), None);
    }
    parts.retain(|part| accounts.contains(&*part.account_name));
    let segment_keys: Vec<_> = parts.iter().map(|part| part.segment_key).collect();
    let columns = load_sections::<OffsetColumn>(connection, &segment_keys).await?;
    let mut locations_by_account: HashMap<&str, Vec<_>> = HashMap::new();
    for part in &parts {
        let partition_key = (part.topic_key, part.partition);
        let new_offsets = start_cursor.get_offset(partition_key)..end_cursor.get_offset(partition_key);
        let locations = locations_by_account.entry(&part.account_name).or_default();
        let part_offsets = columns[&part.segment_key].0.iter().skip(part.ordinals.start as usize);
        for (offset, ordinal) in part_offsets.zip(part.ordinals.clone()) {
            if new_offsets.contains(offset) && locations.len() <= MAX_ENTRY_COUNT {
                locations.push((
                    (part.min_id.is_notice(), partition_key, *offset),
                    EntryLocation { part, ordinal },
                ));
            }
        }
    }
    // Accounts with the fewest entries load first, so that one account's burst cannot exhaust
    // `MAX_ENTRY_COUNT` or `MAX_PAGE_BYTES` for the other accounts.
    let mut locations_by_account = Vec::from_iter(locations_by_account);
    locations_by_account.sort_by_key(|(_, locations)| locations.len());
    let mut all_locations = Vec::new();
    for (_, locations) in &mut locations_by_account {
        // Sort by offset and not by time, because a subscriber that stops midway resumes after the last offset
        // that it received.
        locations.sort_by_key(|(sort_key, _)| *sort_key);
        all_locations.extend(locations.iter().map(|(_, location)| *location));
    }
    all_locations.truncate(MAX_ENTRY_COUNT);
    let mut rows = load_rows(connection, &all_locations, MAX_PAGE_BYTES).await?.into_iter();
    for (account_name, locations) in locations_by_account {
        let mut account_entries = None;
        if locations.len() <= rows.len() {
            let entries = account_entries.insert(Vec::with_capacity(locations.len()));
            for row in rows.by_ref().take(locations.len()).flatten() {
                entries.push(SerializedEntry::new(connection.unpack_entry(&row).await?, row.body.len()));
            }
        }
        new_entries.insert(account_name.to_owned(), account_entries);
    }
    Ok(Some(new_entries))
}

/// Returns up to [`MAX_PART_COUNT`] parts whose offsets overlap those between the cursors.
async fn list_new_parts(
    connection: &mut Connection,
    start_cursor: &FeedCursor,
    end_cursor: &FeedCursor,
) -> Result<Vec<Part>> {
    let input_rows = (start_cursor.get_ranges_to(end_cursor).into_iter())
        .map(|((topic_key, partition), start_offset, end_offset)| {
            [topic_key.into(), partition.into(), start_offset.into(), end_offset.into()]
        })
        .collect();
    let build_condition = |alias: &str| {
        format!(
            "{alias}.log_topic = topic_key AND {alias}.log_partition = partition_id \
             AND {alias}.max_offset >= start_offset AND {alias}.min_offset < end_offset"
        )
    };
    let select_parts = connection.build_lookup(
        "segment_offsets o CROSS JOIN segment_parts p CROSS JOIN accounts a",
        &format!("{PART_SELECT}, {ACCOUNT_SELECT}"),
        &format!(
            "{} AND p.segment = o.segment AND {} AND a.key = p.account",
            build_condition("o"),
            build_condition("p")
        ),
    );
    let input_columns = ["topic_key", "partition_id", "start_offset", "end_offset"];
    let statement = format!("{select_parts} LIMIT {MAX_PART_COUNT}");
    let mut parts = Vec::new();
    connection
        .stream_with_rows(input_columns, input_rows, &statement, decode_joined_parts(&mut parts))
        .await?;
    Ok(parts)
}
