//! A naive evaluator of queries over JSON values. It uses no code of the product.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde_json::{Value, json};

use super::query::{Condition, Network, Query, SampleTime};
use super::{ReadRequest, TOKEN_TIMELINE};

const REFERENCE_FIELDS: [&str; 4] = ["subject", "actor", "impersonator", "related"];
/// Strings that have escapes, each with the decoded texts that a search matches.
pub const ESCAPED_STRINGS: [(&str, &[&str]); 4] = [
    (r#"{"city":"S\u00e3o\nPaulo","zip":100}"#, &["city sao paulo zip 100"]),
    ("\u{1b}[31mERROR\u{1b}[0m disk", &["error disk"]),
    ("/find?q=disk%20full", &["find q disk 20full", "find q disk full"]),
    (r"C:\new\disk", &["c new disk"]),
];
const MINUTE_MILLIS: i64 = 60_000;
const HOUR_MILLIS: i64 = 60 * MINUTE_MILLIS;
/// Times that are equal or adjacent, in several notations.
pub const SAMPLE_TIMES: [SampleTime; 7] = [
    create_time("2026-03-04T10:00Z", 10 * HOUR_MILLIS, Some(0), MINUTE_MILLIS),
    create_time("2026-03-04T10:00:00Z", 10 * HOUR_MILLIS, Some(0), 1000),
    create_time("2026-03-04T10:00:00.500Z", 10 * HOUR_MILLIS + 500, Some(0), 1),
    create_time("2026-03-04T10:00:01+00:00", 10 * HOUR_MILLIS + 1000, Some(0), 1000),
    create_time("2026-03-04T11:00:00+02:00", 11 * HOUR_MILLIS, Some(120), 1000),
    create_time("2026-03-04T05:00:00-05:00", 5 * HOUR_MILLIS, Some(-300), 1000),
    create_time("2026-03-04T10:00:00", 10 * HOUR_MILLIS, None, 1000),
];

const fn create_time(
    iso_text: &'static str,
    local_millis: i64,
    offset_minutes: Option<i64>,
    precision_millis: i64,
) -> SampleTime {
    SampleTime { iso_text, local_millis, offset_minutes, precision_millis }
}

/// The entries of the account `acme`, by entry number.
#[derive(Default)]
pub struct Model {
    pub entries: BTreeMap<u32, ModelEntry>,
    /// The lowest entry number that is not below the floor.
    pub floor_number: u32,
}

pub struct ModelEntry {
    pub json: Value,
    /// The text of every searchable value.
    searchable_texts: Vec<String>,
    /// The words of each of `searchable_texts`.
    pub word_sequences: Vec<Vec<String>>,
}

impl Model {
    pub fn add_entry(&mut self, entry_number: u32, entry: Value) {
        if entry["account"] != "acme" {
            return;
        }
        let mut searchable_texts = Vec::new();
        for (field_name, value) in entry.as_object().unwrap() {
            if REFERENCE_FIELDS.contains(&field_name.as_str()) {
                for reference in list_field_values(&entry, field_name) {
                    searchable_texts.push(format_reference(&reference).replace(':', " "));
                    searchable_texts.extend(format_scalar(&reference["name"]));
                }
            } else if field_name != "id" && field_name != "account" {
                collect_texts(value, &mut searchable_texts);
            }
        }
        let word_sequences =
            searchable_texts.iter().map(|searchable_text| split_words(searchable_text)).collect();
        self.entries.insert(entry_number, ModelEntry { json: entry, searchable_texts, word_sequences });
    }

    pub fn raise_floor(&mut self, floor_number: u32) {
        self.floor_number = floor_number;
        self.entries.retain(|entry_number, _| *entry_number >= floor_number);
    }

    pub fn redact_entry(&mut self, entry_number: u32, is_full_redaction: bool) {
        let mut entry = self.entries[&entry_number].json.clone();
        entry.as_object_mut().unwrap().retain(|field_name, value| match field_name.as_str() {
            "id" | "account" | "type" => true,
            _ if is_full_redaction => false,
            "subject" | "actor" | "impersonator" => {
                *value = remove_name(value);
                true
            }
            "related" => {
                *value = value.as_array().unwrap().iter().map(remove_name).collect();
                true
            }
            other_name => ["outcome", "correlation_id", "source", "source_id"].contains(&other_name),
        });
        self.add_entry(entry_number, entry);
    }

    /// Returns the IDs of the entries that match `query` and the other filters of `request`, in ascending order.
    pub fn select_ids(&self, query: &Query, request: &ReadRequest) -> Vec<String> {
        let entries = self.entries.range(request.entry_numbers.clone()).map(|(_, entry)| entry);
        entries
            .filter(|entry| {
                !request.has_timeline_token || entry.has_reference(&["subject", "related"], TOKEN_TIMELINE)
            })
            .filter(|entry| {
                request.timeline.is_none_or(|timeline| {
                    entry.has_reference(&["subject", "related", "impersonator"], timeline)
                })
            })
            .filter(|entry| entry.matches_query(query))
            .map(|entry| entry.json["id"].as_str().unwrap().to_owned())
            .collect()
    }
}

impl ModelEntry {
    fn has_reference(&self, field_names: &[&str], reference_key: &str) -> bool {
        let mut references =
            field_names.iter().flat_map(|field_name| list_field_values(&self.json, field_name));
        references.any(|reference| format_reference(&reference) == reference_key)
    }

    fn matches_query(&self, query: &Query) -> bool {
        let mut tokens = self.searchable_texts.iter().flat_map(|searchable_text| searchable_text.split(' '));
        match query {
            Query::And(children) => children.iter().all(|child| self.matches_query(child)),
            Query::Or(children) => children.iter().any(|child| self.matches_query(child)),
            Query::Not(child) => !self.matches_query(child),
            Query::Phrase { words, is_prefix } => {
                let (last_word, leading_words) = words.split_last().unwrap();
                self.word_sequences.iter().flat_map(|sequence| sequence.windows(words.len())).any(|window| {
                    let window_end = window.last().unwrap();
                    window.starts_with(leading_words)
                        && (window_end == last_word || *is_prefix && window_end.starts_with(last_word))
                })
            }
            Query::EmailAddress(address) => tokens.any(|token| token == *address),
            Query::Network(network) => tokens.any(|token| is_in_network(token, network)),
            Query::EntryId(id) => self.json["id"] == *id,
            Query::Field(field_name, condition) => {
                list_field_values(&self.json, field_name).iter().any(|value| match value {
                    _ if is_reference_field(field_name) => matches_reference(condition, value),
                    _ => matches_value(condition, value),
                })
            }
        }
    }
}

pub fn is_reference_field(field_name: &str) -> bool {
    field_name == "ref" || REFERENCE_FIELDS.contains(&field_name)
}

/// Returns the values of the field or path `field_name` in `entry`, with each array flattened into its items.
pub fn list_field_values(entry: &Value, field_name: &str) -> Vec<Value> {
    let path = match field_name {
        "ref" => return REFERENCE_FIELDS.iter().flat_map(|name| list_field_values(entry, name)).collect(),
        "ip" | "user_agent" => format!("context.{field_name}"),
        _ => field_name.to_owned(),
    };
    let get_members = |parent: &Value, key: &str| {
        let embedded_json: Option<Value> =
            parent.as_str().and_then(|json_text| serde_json::from_str(json_text).ok());
        match embedded_json.as_ref().unwrap_or(parent).get(key) {
            Some(Value::Array(items)) => items.clone(),
            member => Vec::from_iter(member.cloned()),
        }
    };
    let (first_key, nested_path) = path.split_once('.').unwrap_or((&path, ""));
    nested_path.split_terminator('.').fold(get_members(entry, first_key), |parents, key| {
        parents.iter().flat_map(|parent| get_members(parent, key)).collect()
    })
}

fn matches_value(condition: &Condition, value: &Value) -> bool {
    let Some(value_text) = format_scalar(value) else {
        return matches!(condition, Condition::Present) && !value.is_null();
    };
    let parsed_number = value_text.parse::<f64>().ok();
    match condition {
        Condition::Present => true,
        Condition::Equal(expected_text) => value_text == *expected_text,
        Condition::Prefix(prefix) => value_text.starts_with(prefix),
        Condition::AtLeast(bound) => parsed_number.is_some_and(|number_value| number_value >= *bound),
        Condition::LessThan(bound) => parsed_number.is_some_and(|number_value| number_value < *bound),
        Condition::Between(lower_bound, upper_bound) => {
            parsed_number.is_some_and(|number_value| (*lower_bound..=*upper_bound).contains(&number_value))
        }
        Condition::AtOrAfter(bound) => {
            get_millis_since(bound, &value_text).is_some_and(|elapsed_millis| elapsed_millis >= 0)
        }
        Condition::After(bound) => get_millis_since(bound, &value_text)
            .is_some_and(|elapsed_millis| elapsed_millis >= bound.precision_millis),
        Condition::Network(network) => value_text.split(' ').any(|token| is_in_network(token, network)),
    }
}

/// Returns the time from `bound` to `value_text`, or `None` if that is not one of `SAMPLE_TIMES`.
fn get_millis_since(bound: &SampleTime, value_text: &str) -> Option<i64> {
    let value_time = SAMPLE_TIMES.iter().find(|sample_time| sample_time.iso_text == value_text)?;
    let offset_difference_minutes = match (value_time.offset_minutes, bound.offset_minutes) {
        (Some(value_offset), Some(bound_offset)) => value_offset - bound_offset,
        _ => 0,
    };
    Some(value_time.local_millis - bound.local_millis - offset_difference_minutes * MINUTE_MILLIS)
}

fn matches_reference(condition: &Condition, reference: &Value) -> bool {
    let reference_key = format_reference(reference);
    let type_bytes = reference["type"].as_str().unwrap().len();
    matches_value(condition, &reference["id"])
        || match condition {
            Condition::Equal(expected_key) => reference_key == *expected_key,
            // A prefix must include the entire type and its colon.
            Condition::Prefix(prefix) => prefix.len() > type_bytes && reference_key.starts_with(prefix),
            _ => false,
        }
}

fn is_in_network(token: &str, network: &Network) -> bool {
    let different_bits =
        match (token.parse().map(|address: IpAddr| address.to_canonical()), network.first_address) {
            (Ok(IpAddr::V4(address)), IpAddr::V4(first_address)) => {
                u128::from(address.to_bits() ^ first_address.to_bits()) << 96
            }
            (Ok(IpAddr::V6(address)), IpAddr::V6(first_address)) => {
                address.to_bits() ^ first_address.to_bits()
            }
            _ => return false,
        };
    different_bits.leading_zeros() >= network.prefix_bits
}

pub fn format_reference(reference: &Value) -> String {
    format!("{}:{}", reference["type"].as_str().unwrap(), reference["id"].as_str().unwrap())
}

/// Returns the text of a string, a number or a Boolean.
pub fn format_scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(string_value) => Some(string_value.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

fn remove_name(reference: &Value) -> Value {
    json!({"type": reference["type"], "id": reference["id"]})
}

/// Appends the text of each scalar in `value` to `searchable_texts`.
fn collect_texts(value: &Value, searchable_texts: &mut Vec<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect_texts(item, searchable_texts)),
        Value::Object(members) => members.values().for_each(|member| collect_texts(member, searchable_texts)),
        Value::Null => searchable_texts.push("null".to_owned()),
        _ => match ESCAPED_STRINGS.iter().find(|(raw_text, _)| value == raw_text) {
            Some((_, decoded_texts)) => {
                searchable_texts.extend(decoded_texts.iter().map(ToString::to_string))
            }
            None => searchable_texts.extend(format_scalar(value)),
        },
    }
}

/// Splits text into lower-case words. It handles only the non-ASCII characters that the generator uses.
fn split_words(searchable_text: &str) -> Vec<String> {
    let normalized_text = searchable_text.to_lowercase().replace('é', "e").replace("数据", " 数 据 ");
    let words = normalized_text.split(|character: char| !character.is_alphanumeric());
    words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
}
