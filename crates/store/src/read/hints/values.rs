//! The hints that compare a condition with the values of sampled entries, none of which satisfies it.

use std::collections::BTreeSet;
use std::sync::Arc;

use annal_shared::Entry;
use annal_shared::query::{QueryField, quote_query_value, visit_details_paths};

use super::comparisons::{check_comparison_operator, check_thousands_separators, check_year_bounds};
use super::conditions::{Condition, REFERENCE_FIELDS};
use super::{build_phrase_query, find_similar_name};

/// The maximum number of distinct paths that are compared with a missing one.
const MAX_COMPARED_PATHS: usize = 2000;

/// Returns the most likely reason why no entry of `sampled_entries` satisfies `condition`.
pub(super) fn explain_condition(condition: Condition<'_>, sampled_entries: &[Arc<Entry>]) -> Option<String> {
    let values: BTreeSet<_> = sampled_entries.iter().flat_map(|entry| condition.list_values(entry)).collect();
    match condition.get_query_field() {
        _ if let Some(hint) = check_letter_case(condition, &values) => Some(hint),
        Some(QueryField::Type) => check_type(condition, &values),
        Some(QueryField::Details(_)) if values.is_empty() => {
            check_path(&condition.get_field_name(), sampled_entries)
        }
        Some(field) if field.is_reference() => check_reference(condition, sampled_entries),
        Some(
            field @ (QueryField::Details(_)
            | QueryField::Summary
            | QueryField::UserAgent
            | QueryField::Source),
        ) => check_comparison_operator(condition)
            .or_else(|| check_thousands_separators(condition))
            .or_else(|| check_year_bounds(condition, &values))
            .or_else(|| check_partial_value(condition, &field, sampled_entries)),
        _ => None,
    }
}

/// Detects a literal that is only a part of a value of `field`, as in `user_agent:curl`.
fn check_partial_value(
    condition: Condition<'_>,
    field: &QueryField,
    sampled_entries: &[Arc<Entry>],
) -> Option<String> {
    // A number is rarely meant as a part of a longer one.
    let literal = condition.get_literal().filter(|literal| literal.contains(char::is_alphabetic))?;
    let lowercase_literal = literal.to_lowercase();
    let phrase_query = build_phrase_query(&literal, condition.is_prefix());
    let mut prefix_suggestion = None;
    let mut phrase_suggestion = None;
    for entry in sampled_entries {
        let mut contains_literal = false;
        for value in condition.list_values(entry) {
            contains_literal |= value.to_lowercase().contains(&lowercase_literal);
            let value_prefix = String::from_iter(value.chars().take(literal.chars().count()));
            if prefix_suggestion.is_none() && value_prefix.to_lowercase() == lowercase_literal {
                prefix_suggestion = Some(format!(
                    "For a prefix, use the query `{field}:{}*`.",
                    quote_query_value(&value_prefix)
                ));
            }
        }
        if contains_literal
            && phrase_suggestion.is_none()
            && let Some(phrase_query) = &phrase_query
            && phrase_query.matches(entry)
        {
            phrase_suggestion =
                Some(format!("For these words in any value, use the query `{phrase_query}`."));
        }
    }
    let suggestions: Vec<_> = prefix_suggestion.into_iter().chain(phrase_suggestion).collect();
    (!suggestions.is_empty())
        .then(|| format!("`{field}` is compared with a whole value. {}", suggestions.join(" ")))
}

fn check_letter_case(condition: Condition<'_>, values: &BTreeSet<String>) -> Option<String> {
    let literal = condition.get_literal()?;
    let lowercase_literal = literal.to_lowercase();
    let compared_char_count = if condition.is_prefix() { literal.chars().count() } else { usize::MAX };
    let case_variant = (values.iter())
        .map(|value| String::from_iter(value.chars().take(compared_char_count)))
        .find(|value| *value != literal && value.to_lowercase() == lowercase_literal)?;
    Some(format!(
        "Values are case-sensitive. Did you mean `{}`?",
        condition.format_with_literal(&case_variant)
    ))
}

/// Detects a part of a dotted type, or a misspelled one.
fn check_type(condition: Condition<'_>, types: &BTreeSet<String>) -> Option<String> {
    let literal = condition.get_literal().filter(|_| !condition.is_prefix())?;
    let dotted_prefix = format!("{literal}.");
    let dotted_suffix = format!(".{literal}");
    let suggestion = if types.iter().any(|entry_type| entry_type.starts_with(&dotted_prefix)) {
        condition.format_with_literal(&dotted_prefix) + "*"
    } else {
        let qualified_type =
            types.iter().map(String::as_str).find(|entry_type| entry_type.ends_with(&dotted_suffix));
        let similar_type =
            qualified_type.or_else(|| find_similar_name(&literal, types.iter().map(String::as_str)))?;
        condition.format_with_literal(similar_type)
    };
    Some(format!("No recent entry has the type `{literal}`. Did you mean `{suggestion}`?"))
}

/// Detects a reference that occurs in another field, and a name in place of an ID.
fn check_reference(condition: Condition<'_>, sampled_entries: &[Arc<Entry>]) -> Option<String> {
    let literal = condition.get_literal().filter(|_| !condition.is_prefix())?;
    let quoted_literal = quote_query_value(&literal);
    let mut terms = sampled_entries.iter().flat_map(|entry| entry.iter_filter_terms());
    if let Some(term) = terms.find(|term| {
        REFERENCE_FIELDS.contains(&term.field) && (term.value == literal || term.to_string() == literal)
    }) {
        return Some(format!(
            "`{literal}` occurs as `{}`. The query `ref:{quoted_literal}` matches a reference in any field.",
            term.field
        ));
    }
    let lowercase_literal = literal.to_lowercase();
    let named_reference = (sampled_entries.iter())
        .flat_map(|entry| {
            [&entry.actor, &entry.subject, &entry.impersonator]
                .into_iter()
                .flatten()
                .chain(entry.related.iter().flatten())
        })
        .find(|reference| {
            let name = reference.name.as_deref().unwrap_or_default().to_lowercase();
            name == lowercase_literal || name.split_whitespace().any(|word| word == lowercase_literal)
        })?;
    Some(format!(
        "`{}` matches IDs, not names. Did you mean `ref:{}`?",
        condition.get_field_name(),
        quote_query_value(&named_reference.key().to_string())
    ))
}

/// Reports that `missing_path` has no value in `sampled_entries`, with a similar path that has.
fn check_path(missing_path: &str, sampled_entries: &[Arc<Entry>]) -> Option<String> {
    let mut paths = BTreeSet::new();
    for entry in sampled_entries {
        visit_details_paths(entry, &mut |path_keys| {
            if paths.len() < MAX_COMPARED_PATHS {
                paths.insert(QueryField::Details(path_keys.to_vec()).to_string());
            }
        });
    }
    let relative_path = missing_path.strip_prefix("details.")?;
    let relative_paths = || paths.iter().filter_map(|path| path.strip_prefix("details."));
    let extends_missing_path = |path: &&str| {
        path.starts_with(&format!("{relative_path}.")) || path.ends_with(&format!(".{relative_path}"))
    };
    let similar_path = find_similar_name(relative_path, relative_paths())
        .or_else(|| relative_paths().find(extends_missing_path));
    let suggestion = similar_path.map(|path| format!(" Did you mean `details.{path}`?")).unwrap_or_default();
    Some(format!("No recent entry has a value at `{missing_path}`.{suggestion}"))
}
