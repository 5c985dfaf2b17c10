//! Builds search cases: words, phrases, prefixes and exclusions that are common, rare, absent, or common but
//! never in the same entry.

use serde_json::{Map, Value};

use super::account_entries::AccountEntries;
use super::case::QueryCase;
use crate::workload::{EntrySpec, Workload};

/// Returns one case for each search query, with the predicate that selects the same entries.
pub fn build_search_cases(account_entries: &AccountEntries, workload: &Workload) -> Vec<QueryCase> {
    let build_case = |search_text: &str, predicate: &dyn Fn(&EntrySpec) -> bool| {
        QueryCase::for_entry_list(
            account_entries,
            &format!("q={search_text}"),
            vec![("q", search_text.to_owned())],
            predicate,
        )
    };
    let build_filtered_case =
        |search_text: &str, parameter, value: &str, predicate: &dyn Fn(&EntrySpec) -> bool| {
            let query = vec![("q", search_text.to_owned()), (parameter, value.to_owned())];
            QueryCase::for_entry_list(
                account_entries,
                &format!("q={search_text}&{parameter}={value}"),
                query,
                predicate,
            )
        };
    let is_by_grace = |entry_spec: &EntrySpec| entry_spec.get_actor_name() == "Grace";
    let has_type = |entry_spec: &EntrySpec, entry_type: &str| entry_spec.get_type() == entry_type;
    let contains_text =
        |entry_spec: &EntrySpec, search_text: &str| extract_words(workload, entry_spec).contains(search_text);
    let match_nothing = |_: &EntrySpec| false;
    let oldest_spec = account_entries.get_oldest_spec();
    let request_id = format!("{:016x}", oldest_spec.entry_number_hash);
    // Every entry contains `mobile`, only rare entries contain `janitor`, and no entry contains `zebra`.
    vec![
        build_case("mobile", &|_| true),
        build_case("GRÂCE", &is_by_grace),
        build_case("janitor", &EntrySpec::is_rare),
        build_case(&request_id, &|entry_spec| entry_spec.id == oldest_spec.id),
        build_case("zebra", &match_nothing),
        build_case("grace resolved", &|entry_spec| {
            is_by_grace(entry_spec) && has_type(entry_spec, "resolve")
        }),
        build_case("mobile janitor", &EntrySpec::is_rare),
        build_case("mobile zebra", &match_nothing),
        build_case("triggered resolved", &match_nothing),
        build_case("grace barbara", &match_nothing),
        build_case("\"out of disk\"", &|entry_spec| entry_spec.get_symptom() == "is out of disk"),
        build_case("\"resolved by grace\"", &|entry_spec| {
            is_by_grace(entry_spec) && has_type(entry_spec, "resolve")
        }),
        build_case("\"timeout upstream\"", &|entry_spec| contains_text(entry_spec, " timeout upstream ")),
        build_case("\"snoozed by\"", &EntrySpec::is_rare),
        build_case("\"by zebra\"", &match_nothing),
        build_case("\"grace by\"", &match_nothing),
        build_case("ack*", &|entry_spec| has_type(entry_spec, "acknowledge")),
        build_case("a*", &|entry_spec| contains_text(entry_spec, " a")),
        build_case("jan*", &EntrySpec::is_rare),
        build_case(&format!("{}*", &request_id[..14]), &|entry_spec| entry_spec.id == oldest_spec.id),
        build_case("zeb*", &match_nothing),
        build_case("mobile -grace", &|entry_spec| !is_by_grace(entry_spec)),
        build_case("grace -notified", &|entry_spec| {
            is_by_grace(entry_spec) && !has_type(entry_spec, "notify")
        }),
        build_case("janitor -resolved", &EntrySpec::is_rare),
        build_case("grace -mobile", &match_nothing),
        build_filtered_case("grace", "type", "trigger", &|entry_spec| {
            is_by_grace(entry_spec) && has_type(entry_spec, "trigger")
        }),
        build_filtered_case("mobile", "type", "snooze", &EntrySpec::is_rare),
        build_filtered_case("zebra", "type", "trigger", &match_nothing),
        build_filtered_case("resolved", "type", "trigger", &match_nothing),
    ]
}

/// Returns the lowercase words of an entry's searchable values, each between spaces, with `|` between values.
fn extract_words(workload: &Workload, entry_spec: &EntrySpec) -> String {
    let mut entry: Map<String, Value> =
        serde_json::from_slice(&workload.generate_json(entry_spec)).expect("the workload writes JSON");
    entry.retain(|key, _| !matches!(key.as_str(), "id" | "account" | "created_at"));
    entry.values().map(extract_value_words).collect()
}

fn extract_value_words(value: &Value) -> String {
    match value {
        Value::Object(members) => members.values().map(extract_value_words).collect(),
        Value::Array(items) => items.iter().map(extract_value_words).collect(),
        Value::String(string_value) => {
            let words = string_value
                .split(|character: char| !character.is_alphanumeric())
                .filter(|word| !word.is_empty());
            format!(" {} |", words.collect::<Vec<_>>().join(" ").to_lowercase())
        }
        scalar_value => format!(" {scalar_value} |"),
    }
}
