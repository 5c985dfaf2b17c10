//! Scans the rejects and the conflicting copies.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use annal_shared::values::Occurrences;
use annal_shared::{EntryId, Order};

use super::cursor::ScanPhase;
use super::targets::{OccurrenceBuilder, add_rejected_records};
use super::{OccurrenceQuery, join_scan_task};
use crate::read::rejects::read_page_with_hidden_rejects;
use crate::read::{ReadRequirement, RejectCursor, RejectQuery, check_serving};
use crate::rows::AccountKey;
use crate::storage::{EntryLocation, Part, find_entries, load_rows};
use crate::{Connection, Result, Sql};

const REJECTS_PER_STATEMENT: usize = 1000;
/// A page ends with the statement after which it has taken this long, or has an occurrence.
const PAGE_DURATION: Duration = Duration::from_secs(1);

/// Adds the occurrences in the rejects after `after_cursor` to `page`. Returns where the scan continues, if it does.
pub(super) async fn scan_rejects(
    connection: &mut Connection,
    query: &OccurrenceQuery,
    mut after_cursor: Option<RejectCursor>,
    requirement: Option<&ReadRequirement>,
    page: &mut Occurrences,
) -> Result<Option<ScanPhase>> {
    check_serving(connection, requirement).await?;
    let started_at = Instant::now();
    loop {
        let account = query.account.clone();
        let reject_query = RejectQuery {
            account,
            order: Order::OldestFirst,
            max_rejects: REJECTS_PER_STATEMENT,
            after_cursor,
        };
        let reject_page = read_page_with_hidden_rejects(connection, &reject_query).await?;
        after_cursor = reject_page.next_cursor;
        let scanner = query.scanner.clone();
        let match_task = tokio::task::spawn_blocking(move || {
            let mut matches = Vec::new();
            for reject in reject_page.rejects {
                let record_match = scanner.matcher.match_rejected_record(&reject, scanner.pseudonym_seed);
                if !record_match.edits.is_empty() {
                    matches.push((reject, record_match));
                }
            }
            matches
        });
        let mut matched_ids = Vec::new();
        for (reject, record_match) in join_scan_task(match_task).await {
            match reject.id {
                Some(id) if !id.is_notice() => matched_ids.push((reject.account, id)),
                Some(id) if reject.reason.is_copy() => page.notice_ids.push(id),
                _ => {
                    let mut builder = OccurrenceBuilder::new(&reject.account, None);
                    builder.add_rejected_record(reject.position, record_match);
                    page.occurrences.push(builder.into_occurrence());
                }
            }
        }
        add_occurrences_of_ids(connection, query, matched_ids, page).await?;
        if after_cursor.is_none() {
            return Ok(None);
        }
        if !page.occurrences.is_empty() || started_at.elapsed() >= PAGE_DURATION {
            return Ok(Some(ScanPhase::Rejects(after_cursor)));
        }
    }
}

/// Adds the occurrence of each `(account, ID)` in `matched_ids`, unless its entry contains a value too: the scan of the
/// entries has then reported it.
async fn add_occurrences_of_ids(
    connection: &mut Connection,
    query: &OccurrenceQuery,
    matched_ids: Vec<(String, EntryId)>,
    page: &mut Occurrences,
) -> Result<()> {
    let mut account_keys = BTreeMap::<&str, AccountKey>::new();
    let mut builders = BTreeMap::new();
    for (account, id) in &matched_ids {
        if !account_keys.contains_key(&**account) {
            let select_key = Sql::new("SELECT key FROM accounts WHERE name = $1").bind(account.as_bytes());
            account_keys.insert(account, connection.fetch_all(select_key).await?.remove(0).decode()?);
        }
        builders.insert((account_keys[&**account], *id), OccurrenceBuilder::new(account, Some(*id)));
    }
    let entry_keys = Vec::from_iter(builders.keys().copied());
    for found_entry in find_entries(connection, &entry_keys).await? {
        let part = Part { floor: found_entry.part.deletion_floor, ..(*found_entry.part).clone() };
        let location = EntryLocation { part: &part, ordinal: found_entry.ordinal };
        let Some(row) = load_rows(connection, &[location], usize::MAX).await?.pop().flatten() else {
            continue;
        };
        let stored_entry = connection.unpack_entry(&row).await?;
        let record_match =
            query.scanner.matcher.match_entry(&stored_entry.entry, query.scanner.pseudonym_seed);
        if !record_match.edits.is_empty() {
            builders.remove(&found_entry.key);
        } else if let Some(builder) = builders.get_mut(&found_entry.key) {
            builder.add_entry(stored_entry.position, record_match);
        }
    }
    add_rejected_records(connection, &query.scanner, &mut builders).await?;
    page.occurrences.extend(builders.into_values().map(OccurrenceBuilder::into_occurrence));
    Ok(())
}
