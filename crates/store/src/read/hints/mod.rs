//! Explains an empty result: finds the likely mistakes in its filter.
//!
//! Hints are derived from the filter, and from a few pages of entries. Each page is an ordinary read with the
//! filter's account and token scope, so a hint reveals only what the caller could list.

mod comparisons;
mod conditions;
mod syntax;
mod values;

use std::sync::Arc;

use annal_shared::query::QueryField;
use annal_shared::{Entry, EntryFilter, Field, FilterTerm, Order, SearchQuery};
pub use syntax::list_syntax_hints;

use self::conditions::{Condition, list_conditions};
use super::{PageQuery, PageReader, ReadRequirement};
use crate::{Connection, Result};

const MAX_HINT_COUNT: usize = 5;
/// The maximum number of conditions that are compared with the sampled entries.
const MAX_CHECKED_CONDITIONS: usize = 8;
/// The maximum number of pages that are read for conditions that no recent entry satisfies.
const MAX_PROBE_COUNT: usize = 2;
/// The limits of one sampled page.
const MAX_SAMPLE_ENTRIES: usize = 256;
const MAX_SAMPLE_BYTES: usize = 512 * 1024;
/// Longer names are not compared by edit distance, whose cost is quadratic.
const MAX_COMPARED_NAME_BYTES: usize = 128;

/// Returns the hints for an empty result of `filter` in `account`. The list is empty if no mistake is detected.
pub async fn find_hints(
    connection: &mut Connection,
    account: &str,
    filter: &EntryFilter,
    requirement: Option<&ReadRequirement>,
) -> Result<Vec<String>> {
    let mut hints = list_syntax_hints(filter);
    let mut conditions = list_conditions(filter);
    conditions.truncate(MAX_CHECKED_CONDITIONS);
    if !hints.is_empty() || (conditions.is_empty() && filter.since.or(filter.until).is_none()) {
        return Ok(hints);
    }
    let mut sampler = EntrySampler { connection, account, filter, requirement };
    let mut sampled_entries =
        sampler.read_sample(EntryFilter::default(), Order::NewestFirst, MAX_SAMPLE_ENTRIES).await?;
    let Some(newest_time) = sampled_entries.first().map(|entry| entry.id.time()) else { return Ok(hints) };
    if filter.since.is_some_and(|since| since > newest_time) {
        hints.push(format!("The newest entry is from {newest_time}, which is before `since`."));
    } else if let Some(until) = filter.until
        && let Some(oldest_entry) =
            sampler.read_sample(EntryFilter::default(), Order::OldestFirst, 1).await?.first()
        && until <= oldest_entry.id.time()
    {
        hints.push(format!(
            "The oldest entry is from {}, which is not before `until`.",
            oldest_entry.id.time()
        ));
    }

    let retain_unmatched = |conditions: &mut Vec<Condition<'_>>, entries: &[Arc<Entry>]| {
        conditions.retain(|condition| !entries.iter().any(|entry| condition.matches_entry(entry)));
    };
    retain_unmatched(&mut conditions, &sampled_entries);
    let probe_filters: Vec<_> =
        conditions.iter().copied().filter_map(build_probe_filter).take(MAX_PROBE_COUNT).collect();
    for probe_filter in probe_filters {
        sampled_entries
            .extend(sampler.read_sample(probe_filter, Order::NewestFirst, MAX_SAMPLE_ENTRIES).await?);
    }
    retain_unmatched(&mut conditions, &sampled_entries);
    hints.extend(
        conditions.into_iter().filter_map(|condition| values::explain_condition(condition, &sampled_entries)),
    );
    Ok(limit_hints(hints))
}

/// Reads entries on behalf of the caller whose read of `account` with `filter` was empty.
struct EntrySampler<'a> {
    connection: &'a mut Connection,
    account: &'a str,
    filter: &'a EntryFilter,
    requirement: Option<&'a ReadRequirement>,
}

impl EntrySampler<'_> {
    /// Reads one page of the entries that match `sample_filter` and are in the scope of the caller's token.
    async fn read_sample(
        &mut self,
        mut sample_filter: EntryFilter,
        order: Order,
        max_entries: usize,
    ) -> Result<Vec<Arc<Entry>>> {
        sample_filter.includes_access_log = self.filter.includes_access_log;
        if let Some(scope_index) = self.filter.token_scope {
            sample_filter.token_scope = Some(sample_filter.term_groups.len());
            sample_filter.term_groups.push(self.filter.term_groups[scope_index].clone());
        }
        let account = self.account.to_owned();
        let query =
            PageQuery { account, filter: sample_filter, order, max_entries, after_id: None, skip_count: 0 };
        let entries = PageReader::new(query)
            .read_next_page(self.connection, self.requirement, MAX_SAMPLE_BYTES)
            .await?;
        Ok(entries.into_iter().map(|serialized_entry| serialized_entry.positioned_entry.entry).collect())
    }
}

/// Returns a filter for entries of any age that may have the value that `condition` was meant to match.
fn build_probe_filter(condition: Condition<'_>) -> Option<EntryFilter> {
    match condition {
        // An empty timeline is common, so it must not cost a text search. A timeline omits the entries of an actor.
        Condition::Parameter(term, _)
            if matches!(
                term.field,
                Field::Subject
                    | Field::Related
                    | Field::Impersonator
                    | Field::CorrelationId
                    | Field::SourceId
            ) =>
        {
            let actor_term = FilterTerm { field: Field::Actor, ..term.clone() };
            (term.field == Field::Subject)
                .then(|| EntryFilter { term_groups: vec![vec![actor_term]], ..EntryFilter::default() })
        }
        _ if matches!(condition.get_query_field(), Some(QueryField::Id | QueryField::Outcome)) => None,
        // A text search ignores letter case and the field.
        _ => {
            let search_query = build_phrase_query(&condition.get_literal()?, condition.is_prefix())?;
            Some(EntryFilter { search_query: Some(search_query), ..EntryFilter::default() })
        }
    }
}

/// Returns the text search for the words of `literal`, or `None` if it has no words or too many.
fn build_phrase_query(literal: &str, is_prefix: bool) -> Option<SearchQuery> {
    let words = literal.replace(|character: char| !character.is_alphanumeric(), " ");
    let phrase = words.trim();
    let needs_quotes = phrase.contains(' ') || matches!(phrase, "AND" | "OR" | "NOT");
    let quote = if needs_quotes { "\"" } else { "" };
    let wildcard = if is_prefix { "*" } else { "" };
    format!("{quote}{phrase}{quote}{wildcard}").parse().ok()
}

/// Returns the nearest of `known_names` that differs from `name` only by letter case or by a typing error.
fn find_similar_name<'a>(name: &str, known_names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let max_distance = match name.len() {
        0..=2 => 0,
        3..=6 => 1,
        7..=MAX_COMPARED_NAME_BYTES => 2,
        _ => return None,
    };
    let lowercase_name = name.to_lowercase();
    (known_names.into_iter())
        .filter(|known_name| known_name.len().abs_diff(name.len()) <= max_distance)
        .map(|known_name| (strsim::osa_distance(&lowercase_name, &known_name.to_lowercase()), known_name))
        .filter(|(distance, _)| *distance <= max_distance)
        .min()
        .map(|(_, known_name)| known_name)
}

/// Returns the first [`MAX_HINT_COUNT`] distinct `hints`.
fn limit_hints(mut hints: Vec<String>) -> Vec<String> {
    let mut seen_hints = std::collections::HashSet::new();
    hints.retain(|hint| seen_hints.insert(hint.clone()));
    hints.truncate(MAX_HINT_COUNT);
    hints
}
