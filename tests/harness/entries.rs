//! Numbered sample entries, as JSON values. An entry's number determines its ID and its time.

use annal_shared::{EntryId, Time};
use serde_json::{Value, json};

/// The time of entry 0: 2024-01-01T00:00:00Z. Entry `n` is `n` seconds later.
const START_MILLIS: i64 = 1_704_067_200_000;

pub fn get_entry_time(entry_number: u32) -> Time {
    Time::from_millis(START_MILLIS + i64::from(entry_number) * 1000)
}

/// Returns the ID of entry `entry_number`. The ID's low bits are `entry_number`, so a test can recover the number.
pub fn build_sample_id(entry_number: u32) -> String {
    EntryId::from_parts(get_entry_time(entry_number), entry_number.into()).to_string()
}

/// Builds an entry of the account `acme`, on the timelines `incident:P1` and `service:checkout`.
pub fn build_sample_entry(entry_number: u32) -> Value {
    json!({
        "id": build_sample_id(entry_number),
        "account": "acme",
        "type": "note",
        "subject": {"type": "incident", "id": "P1"},
        "related": [{"type": "service", "id": "checkout"}],
        "summary": format!("Note {entry_number}"),
    })
}

pub fn build_sample_entries(entry_numbers: impl IntoIterator<Item = u32>) -> Vec<Value> {
    entry_numbers.into_iter().map(build_sample_entry).collect()
}

/// Builds entry `entry_number`, with `fields` added or replaced.
pub fn build_sample_entry_with(entry_number: u32, fields: Value) -> Value {
    let mut entry = build_sample_entry(entry_number);
    entry.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    entry
}

/// Removes the timestamps and the position that the querier adds, and returns the entry as published.
pub fn strip_server_fields(mut served_entry: Value) -> Value {
    for field in ["created_at", "received_at", "position"] {
        served_entry.as_object_mut().unwrap().remove(field).expect(field);
    }
    served_entry
}
