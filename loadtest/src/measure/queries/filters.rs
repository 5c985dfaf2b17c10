//! Builds cases for each filter with common, rare and absent values, alone and in pairs.
//!
//! The pairs include common values that never occur together: `outcome=failure` and `type=trigger`, and
//! `correlation_id=saga-0` and `related=service:service-1`.

use annal_client::Time;
use ulid::Ulid;

use super::account_entries::AccountEntries;
use super::case::QueryCase;
use crate::workload::EntrySpec;

/// A query parameter, and the predicate that selects the same entries.
struct Condition {
    parameter: &'static str,
    value: String,
    predicate: Box<dyn Fn(&EntrySpec) -> bool>,
}

impl Condition {
    fn new(
        parameter: &'static str,
        value: impl ToString,
        predicate: impl Fn(&EntrySpec) -> bool + 'static,
    ) -> Self {
        Self { parameter, value: value.to_string(), predicate: Box::new(predicate) }
    }
}

/// Returns conditions whose values are common, rare or absent in `account_entries`.
fn build_conditions(account_entries: &AccountEntries) -> Vec<Condition> {
    let entry_specs = &account_entries.specs_newest_first;
    let oldest_spec = account_entries.get_oldest_spec();
    let middle_ms = entry_specs[entry_specs.len() / 2].id.timestamp_ms();
    let longest_incident = entry_specs
        .iter()
        .max_by_key(|entry_spec| entry_spec.incident_entry_count)
        .unwrap_or(&oldest_spec)
        .incident_number;
    let correlation_number = entry_specs
        .iter()
        .rev()
        .find_map(|entry_spec| {
            entry_spec.get_correlation_number().filter(|correlation_number| *correlation_number > 0)
        })
        .unwrap_or(1);
    let source_id = entry_specs.iter().rev().find_map(EntrySpec::get_source_id).unwrap_or(0);
    let middle_time = Time::from_millis(middle_ms as i64);
    let newest_incident = entry_specs[0].incident_number;
    let build_unmatched_condition = |parameter, value: &str| Condition::new(parameter, value, |_| false);
    vec![
        Condition::new("subject", format!("incident:INC-{longest_incident}"), move |entry_spec| {
            entry_spec.incident_number == longest_incident
        }),
        Condition::new("subject", format!("incident:INC-{newest_incident}"), move |entry_spec| {
            entry_spec.incident_number == newest_incident
        }),
        build_unmatched_condition("subject", "incident:absent"),
        Condition::new("actor", "user:U1", |entry_spec| entry_spec.get_user_number() == Some(1)),
        Condition::new("actor", "bot:janitor", EntrySpec::is_rare),
        build_unmatched_condition("actor", "user:absent"),
        Condition::new("related", "service:service-1", |entry_spec| entry_spec.service_number == 1),
        Condition::new("related", "runbook:disk", EntrySpec::is_rare),
        build_unmatched_condition("related", "service:absent"),
        Condition::new("type", "trigger", |entry_spec| entry_spec.get_type() == "trigger"),
        Condition::new("type", "snooze", EntrySpec::is_rare),
        build_unmatched_condition("type", "absent"),
        Condition::new("outcome", "success", |entry_spec| entry_spec.get_outcome() == Some("success")),
        Condition::new("outcome", "failure", |entry_spec| entry_spec.get_outcome() == Some("failure")),
        Condition::new("correlation_id", "saga-0", |entry_spec| {
            entry_spec.get_correlation_number() == Some(0)
        }),
        Condition::new("correlation_id", format!("saga-{correlation_number}"), move |entry_spec| {
            entry_spec.get_correlation_number() == Some(correlation_number)
        }),
        build_unmatched_condition("correlation_id", "absent"),
        Condition::new("source_id", source_id, move |entry_spec| {
            entry_spec.get_source_id() == Some(source_id)
        }),
        build_unmatched_condition("source_id", "absent"),
        Condition::new("subject_type", "incident", |_| true),
        build_unmatched_condition("subject_type", "absent"),
        Condition::new("actor_type", "user", |entry_spec| !entry_spec.is_rare()),
        Condition::new("actor_type", "bot", EntrySpec::is_rare),
        build_unmatched_condition("actor_type", "absent"),
        Condition::new("id", oldest_spec.id, move |entry_spec| entry_spec.id == oldest_spec.id),
        build_unmatched_condition("id", &Ulid::from_parts(middle_ms, 0).to_string()),
        Condition::new("since", middle_time, move |entry_spec| entry_spec.id.timestamp_ms() >= middle_ms),
        Condition::new("until", middle_time, move |entry_spec| entry_spec.id.timestamp_ms() < middle_ms),
    ]
}

fn build_case(account_entries: &AccountEntries, conditions: &[&Condition]) -> QueryCase {
    let query: Vec<_> =
        conditions.iter().map(|condition| (condition.parameter, condition.value.clone())).collect();
    let name_parts: Vec<_> = query.iter().map(|(parameter, value)| format!("{parameter}={value}")).collect();
    QueryCase::for_entry_list(account_entries, &name_parts.join("&"), query, |entry_spec| {
        conditions.iter().all(|condition| (condition.predicate)(entry_spec))
    })
}

pub fn build_single_filter_cases(account_entries: &AccountEntries) -> Vec<QueryCase> {
    build_conditions(account_entries)
        .iter()
        .map(|condition| build_case(account_entries, &[condition]))
        .collect()
}

/// Returns a case for each pair of conditions on different parameters.
pub fn build_filter_pair_cases(account_entries: &AccountEntries) -> Vec<QueryCase> {
    let conditions = build_conditions(account_entries);
    let condition_pairs = conditions.iter().flat_map(|left_condition| {
        conditions.iter().map(move |right_condition| [left_condition, right_condition])
    });
    condition_pairs
        .filter(|[left_condition, right_condition]| left_condition.parameter < right_condition.parameter)
        .map(|condition_pair| build_case(account_entries, &condition_pair))
        .collect()
}
