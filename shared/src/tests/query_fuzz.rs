//! Seeded property tests of the query parser and evaluator.

use proptest::prelude::*;
use serde_json::json;

use super::{ID, create_seeded_config};
use crate::query::{QueryField, QueryNode, quote_query_value};
use crate::{Context, Entry, Reference, SearchQuery};

/// Fragments of the syntax and of escapes, separated by spaces. Random characters would rarely form them.
const FRAGMENTS: &str = "( ) ( ) \" \" “ ” \\ \\\" \\u00e3 \\n * - -- : . .. < >= OR AND NOT type: ip: id: actor: summary: \
    details. details.a: details:* a B é か \u{3099} 数 0 1.50 1e9 2026-03 10.0.0. /8 ::ffff: %2F %4 \u{1b}[ 31m {\" [\" \":\" \"} \"] ,";

/// Generates text of up to `max_fragment_count` fragments, spaces and arbitrary characters.
fn generate_text(max_fragment_count: usize) -> impl Strategy<Value = String> {
    let fragments: Vec<_> = FRAGMENTS.split(' ').map(str::to_owned).collect();
    let fragment = prop_oneof![
        12 => prop::sample::select(fragments),
        3 => Just(" ".to_owned()),
        1 => any::<char>().prop_map(String::from),
    ];
    prop::collection::vec(fragment, 0..=max_fragment_count).prop_map(|fragments| fragments.concat())
}

/// Builds an entry that has `value` in several fields, and in `details` at `key`, both directly and in embedded JSON.
fn build_entry(key: &str, value: &str) -> Entry {
    let details = json!({"plain": {key: value}, "embedded": json!([{key: value}]).to_string()});
    let entry = Entry::new(ID.parse().unwrap(), "acme", "note");
    Entry {
        context: Some(Context { ip: Some(value.to_owned()), ..Context::default() }),
        ..entry.actor(Reference::new("user", value)).summary(value).details(details)
    }
}

proptest! {
    #![proptest_config(create_seeded_config(10_000))]

    #[test]
    fn parsing_never_panics_and_errors_are_within_the_query(query_text in generate_text(12), value in generate_text(8)) {
        match query_text.parse::<SearchQuery>() {
            Ok(query) => {
                let entry = build_entry("a", &value);
                prop_assert_eq!(query.to_string(), query_text.clone());
                if let Ok(negated_query) = format!("-( {query_text} )").parse::<SearchQuery>()
                    && !query_text.contains(['(', ')'])
                    // The added `-` makes an operator of a `NOT` that precedes an upper-case word.
                    && !query_text.split("NOT").skip(1).any(|suffix| suffix.trim_start().starts_with(char::is_uppercase))
                {
                    prop_assert_ne!(query.matches(&entry), negated_query.matches(&entry));
                }
            }
            Err(error) => prop_assert!(error.offset <= query_text.chars().count(), "the offset of {:?} is past the end of `{}`", error, query_text),
        }
    }
}

proptest! {
    #![proptest_config(create_seeded_config(2_000))]

    #[test]
    fn a_quoted_value_matches_exactly_that_value(key in generate_text(3), value in generate_text(8)) {
        let entry = build_entry(&key, &value);
        let other_entry = build_entry(&key, &format!("{value}x"));
        let create_path = |first_key: &str| QueryField::Details(vec![first_key.to_owned(), key.clone()]);
        for field in [QueryField::Summary, QueryField::Actor, create_path("plain"), create_path("embedded")] {
            prop_assert_eq!(field.to_string().parse::<QueryField>(), Ok(field.clone()));
            let query: SearchQuery = format!("({field}:{})", quote_query_value(&value)).parse().unwrap();
            prop_assert!(query.matches(&entry) && !query.matches(&other_entry), "expected `{}` to match only the value {:?}", query, value);
        }
    }

    #[test]
    fn a_matching_entry_contains_the_required_phrase(prefix in generate_text(5), suffix in generate_text(4)) {
        let value = format!("{prefix}{suffix}");
        let entry = build_entry("a", &value);
        let entry_words = entry.tokenize_searchable_text();
        for value_text in [quote_query_value(&value), quote_query_value(&prefix) + "*"] {
            let query: SearchQuery = format!("summary:{value_text}").parse().unwrap();
            let QueryNode::Field(condition) = query.root() else { panic!("`{query}` is not a field condition") };
            prop_assert!(query.matches(&entry), "expected `{}` to match {:?}", query, value);
            let required_phrase = condition.derive_required_phrase();
            prop_assert!(required_phrase.is_none_or(|phrase| phrase.occurs_in(&entry, &entry_words)), "expected the required phrase of `{}` in {:?}", query, entry_words);
        }
    }
}
