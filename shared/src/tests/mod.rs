//! Unit tests of the crate's public API, and the fixtures that they share.

mod documents;
mod enum_names;
mod equality;
mod erasures;
mod fields;
mod ids;
mod intervals;
mod parameters;
mod query_fuzz;
mod query_matching;
mod query_syntax;
mod records;
mod time_bounds;

use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::{DecodedRecord, Entry, LogRecord, Position, Reason, Role, Time};

/// 2024-03-04T05:06:07.089Z.
const NOW: Time = Time::from_millis(1_709_528_767_089);
/// An ID at [`NOW`].
const ID: &str = "01HR3XNPKH0000000000000000";

/// Creates a proptest configuration with a fixed seed, so that every run generates the same cases.
fn create_seeded_config(case_count: u32) -> Config {
    Config { cases: case_count, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Returns the JSON of a minimal valid entry, with `fields` added or overwritten.
fn build_entry_json(fields: Value) -> String {
    let mut entry = json!({"id": ID, "account": "acme", "type": "note"});
    entry.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    entry.to_string()
}

/// Returns the JSON of a minimal valid entry followed by `members`, for text that `serde_json` would alter or
/// reject.
fn build_entry_json_with_raw_members(members: &str) -> String {
    format!(r#"{{"id":"{ID}","account":"acme","type":"note",{members}}}"#)
}

#[track_caller]
fn parse_entry(json: &str) -> Entry {
    Entry::from_record(json.as_bytes(), NOW).unwrap()
}

/// Returns the field and reason of each validation error. The result is empty for a valid entry.
fn collect_errors(bytes: impl AsRef<[u8]>) -> Vec<(String, Reason)> {
    let errors = Entry::from_record(bytes.as_ref(), NOW).err().map(|errors| errors.into_vec());
    errors.into_iter().flatten().map(|error| (error.field, error.reason)).collect()
}

fn add_millis_to_now(millis: i64) -> Time {
    Time::from_millis(NOW.millis() + millis)
}

fn get_test_position() -> Position {
    "log:3:42".parse().unwrap()
}

/// Builds a record with `value` that the broker appended at [`NOW`], at the test position.
fn build_record(value: &[u8]) -> LogRecord<'_> {
    LogRecord { position: get_test_position(), received_at: NOW, has_append_time: true, value }
}

fn decode_entry_record(value: impl AsRef<[u8]>) -> DecodedRecord {
    build_record(value.as_ref()).decode_value(Role::Entries)
}
