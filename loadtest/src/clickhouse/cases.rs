//! The queries that both systems run, in a form that is independent of either.

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::workload::{Account, Preset, Workload};

/// The largest account, which every query reads.
pub const QUERIED_ACCOUNT: Account = Account(1);
pub const PAGE_ENTRIES: usize = 25;
pub const TOP_ADDRESS_COUNT: usize = 10;
/// The number of entries whose references and request IDs are queried.
const SAMPLE_SIZE: usize = 20;

/// A query. Its answer is a list of rows: `value count` for each group, a count, or a page's IDs.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Query {
    CountByActor,
    TopAddresses,
    PathCount { path: &'static str, value: &'static str },
    PathPage { path: &'static str, value: &'static str },
    TimelinePage { reference_type: &'static str, reference_id: String },
    SearchPage { word: String },
}

/// One row of the results, whose `queries` are sent round-robin.
#[derive(Serialize)]
pub struct QueryCase {
    pub name: &'static str,
    pub queries: Vec<Query>,
}

pub fn build_cases(workload: &Workload) -> Result<Vec<QueryCase>> {
    let preset = workload.options.preset.context("the comparison needs --preset")?;
    let random_specs = workload.generate_sample(workload.options.entries);
    let sampled_specs: Vec<_> =
        random_specs.filter(|entry_spec| entry_spec.account == QUERIED_ACCOUNT).take(SAMPLE_SIZE).collect();
    ensure!(!sampled_specs.is_empty(), "{QUERIED_ACCOUNT} has no entries; increase --entries");
    // The value of `path` is in 1 to 3% of the entries. No word is also a key, because Annal searches only values.
    let (path, value, common_words) = match preset {
        Preset::Application => ("payment.currency", "CHF", ["refunded", "okafor", "downloaded", "shipped"]),
        Preset::Cloudtrail => (
            "requestParameters.instanceType",
            "m6i.large",
            ["terraform", "auditor", "unauthorizedoperation", "terminateinstances"],
        ),
    };
    let build_timeline_query =
        |(reference_type, reference_id)| Query::TimelinePage { reference_type, reference_id };
    let subjects = sampled_specs.iter().map(|entry_spec| preset.get_subject(entry_spec.incident_number));
    let related = sampled_specs.iter().map(|entry_spec| preset.get_related(entry_spec.service_number));
    let rare_words = sampled_specs.iter().map(|entry_spec| entry_spec.get_request_word());
    let cases = [
        ("count_by_actor", vec![Query::CountByActor]),
        ("top_addresses", vec![Query::TopAddresses]),
        ("path_count", vec![Query::PathCount { path, value }]),
        ("path_page", vec![Query::PathPage { path, value }]),
        ("subject_timeline", subjects.map(build_timeline_query).collect()),
        ("related_timeline", related.map(build_timeline_query).collect()),
        ("common_word", common_words.map(|word| Query::SearchPage { word: word.to_owned() }).into()),
        ("rare_word", rare_words.map(|word| Query::SearchPage { word }).collect()),
    ];
    Ok(cases.map(|(name, queries)| QueryCase { name, queries }).into())
}
