//! Completes the value of a field, from the dictionaries of the newest segments if the field is indexed, and
//! otherwise from a sample of the newest entries.

use annal_shared::completions::{ValueCompletion, ValueCompletions};
use annal_shared::{ALL_ACCOUNTS, Order};

use super::aggregator::StatsAggregator;
use super::completions::CompletionQuery;
use super::query::{GroupField, StatsQuery};
use crate::read::ReadRequirement;
use crate::read::id_range::IdRange;
use crate::read::listing::list_parts;
use crate::{Connection, Result, TransactionMode};

/// The maximum number of parts whose dictionaries one completion reads.
const MAX_SAMPLE_PARTS: usize = 64;
/// No further part is read once the sample has this many entries.
const MAX_SAMPLE_ENTRIES: usize = 500_000;
/// Longer values are not suggested. Every reference is shorter.
const MAX_VALUE_BYTES: usize = 2048;

/// Returns the most frequent values of `field` that start with the query's prefix. A reference also matches
/// if its ID does.
pub async fn complete_values(
    connection: &mut Connection,
    query: &CompletionQuery,
    field: &GroupField,
    requirement: Option<&ReadRequirement>,
) -> Result<ValueCompletions> {
    let stats_query = StatsQuery {
        group_by: Some(field.clone()),
        top_group_count: Some(query.max_count),
        ..StatsQuery::new(String::new(), query.filter.clone())
    };
    let is_reference = field.is_reference();
    let mut aggregator = StatsAggregator::new(&stats_query);
    aggregator.value_predicate = Some(Box::new(move |value| {
        let reference_id = value.split_once(':').filter(|_| is_reference).map(|(_, id)| id);
        value.len() <= MAX_VALUE_BYTES
            && (query.matches_prefix(value) || reference_id.is_some_and(|id| query.matches_prefix(id)))
    }));
    // A search query may need every entry to be loaded. Segments contain other timelines, so for a timeline token
    // those would determine what the sample covers.
    let may_use_dictionaries = field.is_indexed()
        && query.filter.search_query.is_none()
        && query.account != ALL_ACCOUNTS
        && query.filter.ids.is_empty()
        && query.filter.token_scope.is_none();
    let mut is_sampled = if may_use_dictionaries
        && let Some(range) = IdRange::from_filter(&query.filter, Order::NewestFirst)
    {
        let mut transaction = connection.begin_transaction(TransactionMode::Snapshot).await?;
        let result =
            add_newest_parts(&mut aggregator, &mut transaction, &query.account, range, requirement).await;
        !transaction.finish_read(result).await?
    } else {
        let (sampled_entries, has_more_entries) = query.read_sample(connection, requirement).await?;
        for serialized_entry in &sampled_entries {
            aggregator.add_matching_entry(&serialized_entry.positioned_entry.entry);
        }
        has_more_entries
    };
    is_sampled |= aggregator.should_stop();
    let group_counts = &aggregator.group_counts;
    let values = group_counts
        .rank_groups(query.max_count)
        .into_iter()
        .map(|(group_index, count)| ValueCompletion {
            value: group_counts.get_value(group_index).to_owned(),
            count,
        })
        .collect();
    Ok(ValueCompletions { values, is_sampled })
}

/// Counts the newest parts of `account_name` in `range`, and returns whether there are no others.
async fn add_newest_parts(
    aggregator: &mut StatsAggregator<'_>,
    connection: &mut Connection,
    account_name: &str,
    range: IdRange,
    requirement: Option<&ReadRequirement>,
) -> Result<bool> {
    let listing = list_parts(connection, account_name, range, MAX_SAMPLE_PARTS, requirement).await?;
    let mut parts = listing.parts;
    parts.sort_unstable_by_key(|part| range.get_sort_key(part.max_id));
    let listed_count = parts.len();
    let mut entry_count = 0;
    parts.retain(|part| {
        let is_sampled = entry_count < MAX_SAMPLE_ENTRIES;
        entry_count += part.ordinals.len();
        is_sampled
    });
    let is_complete = listing.first_unlisted_id.is_none() && parts.len() == listed_count;
    aggregator.add_parts(connection, parts, range).await.map(|()| is_complete)
}
