//! Generates random entries, and random queries from the values of those entries.

use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};
use serde_json::{Value, json};

use super::Rng;
use super::model::{self, ESCAPED_STRINGS, Model, ModelEntry, SAMPLE_TIMES};
use super::query::{Condition, Network, Query};
use crate::harness::build_sample_id;

const TYPES: [&str; 5] = ["user.login", "user.logout", "User.Login", "user", "page.view"];
/// Both a reference's type and its ID may contain a colon, so `a:b:U1` has two interpretations.
const REFERENCE_TYPES: [&str; 4] = ["user", "incident", "a", "a:b"];
const REFERENCE_IDS: [&str; 7] = ["U1", "U2", "U12", "user:U1", "b:U1", "100", "203.0.113.9"];
/// The last two words have the same first 32 bytes, which is all that the index stores of a word.
const WORDS: [&str; 12] = [
    "disk",
    "Disks",
    "full",
    "déploy",
    "数据",
    "admin",
    "a1b2c3d4e5",
    "ada@example.com",
    "mary.ada@example.com",
    "203.0.113.77",
    "averyveryveryveryverylongwordthatiscut",
    "averyveryveryveryverylongwordthatislonger",
];
const IP_ADDRESSES: [&str; 8] = [
    "203.0.113.9",
    "203.0.113.255",
    "203.0.114.0",
    "10.203.0.113",
    "::ffff:203.0.113.7",
    "2001:db8::1",
    "2001:DB8:0:0::2",
    "2001:db9::1",
];
/// Each network's text in a query, first address and prefix length.
const NETWORKS: [(&str, &str, u32); 8] = [
    ("203.0.113.0/24", "203.0.113.0", 24),
    ("203.0.113.*", "203.0.113.0", 24),
    ("203.0.113.0/28", "203.0.113.0", 28),
    ("203.0.112.0/22", "203.0.112.0", 22),
    ("203.0.113.9", "203.0.113.9", 32),
    ("0.0.0.0/0", "0.0.0.0", 0),
    ("2001:db8::/32", "2001:db8::", 32),
    ("2001:db8::2/128", "2001:db8::2", 128),
];
const FIELD_NAMES: [&str; 21] = [
    "type",
    "actor",
    "subject",
    "related",
    "impersonator",
    "ref",
    "outcome",
    "ip",
    "user_agent",
    "summary",
    "correlation_id",
    "source",
    "source_id",
    "id",
    "details.role",
    "details.amount",
    "details.items",
    "details.items.sku",
    "details.note",
    "details.note.city",
    "details.absent",
];

fn choose_item<T: Clone>(items: &[T], rng: &mut Rng) -> T {
    items.choose(rng).unwrap().clone()
}

fn generate_sentence(rng: &mut Rng) -> String {
    Vec::from_iter((0..rng.random_range(1..4)).map(|_| choose_item(&WORDS, rng))).join(" ")
}

fn generate_reference(rng: &mut Rng) -> Value {
    let mut reference =
        json!({"type": choose_item(&REFERENCE_TYPES, rng), "id": choose_item(&REFERENCE_IDS, rng)});
    if rng.random_bool(0.3) {
        reference["name"] = generate_sentence(rng).into();
    }
    reference
}

/// Removes each member of `object` with a probability of 0.35.
fn remove_random_members(mut object: Value, rng: &mut Rng) -> Value {
    object.as_object_mut().unwrap().retain(|_, _| rng.random_bool(0.65));
    object
}

pub fn generate_entry(entry_number: u32, rng: &mut Rng) -> Value {
    let details = json!({
        "role": choose_item(&[json!("admin"), json!("Admin"), json!("admin user"), json!(["guest", "admin"]), json!(true), json!(null)], rng),
        "amount": choose_item(&[json!(5), json!(100), json!("100"), json!(100.5), json!(-100), json!(48213), json!("full")], rng),
        "items": [{"sku": choose_item(&WORDS, rng)}, {"sku": rng.random_range(0..3)}],
        "note": choose_item(&ESCAPED_STRINGS, rng).0,
        "due": choose_item(&SAMPLE_TIMES, rng).iso_text,
        "peer": choose_item(&IP_ADDRESSES, rng),
        // This key makes a round's entries large enough for a segment. Unlike a value, it is not tokenized.
        ".".repeat(if rng.random_bool(0.4) { 16_000 } else { 1 }): [],
    });
    let context = json!({"ip": choose_item(&IP_ADDRESSES, rng), "user_agent": choose_item(&["curl/8.5", "python-requests/2"], rng)});
    let optional_fields = json!({
        "subject": generate_reference(rng),
        "actor": generate_reference(rng),
        "impersonator": generate_reference(rng),
        "related": [generate_reference(rng), generate_reference(rng)],
        "summary": generate_sentence(rng),
        "details": remove_random_members(details, rng),
        "outcome": choose_item(&["success", "failure"], rng),
        "context": remove_random_members(context, rng),
        "correlation_id": format!("order-{}", rng.random_range(0..12)),
        "source": choose_item(&["billing", "billing-eu"], rng),
        "source_id": format!("s{entry_number}"),
        "unknown_field": {"nested": generate_sentence(rng)},
    });
    let mut entry = remove_random_members(optional_fields, rng);
    entry["id"] = build_sample_id(entry_number).into();
    entry["account"] = if rng.random_bool(0.9) { "acme" } else { "globex" }.into();
    entry["type"] = choose_item(&TYPES, rng).into();
    entry
}

pub fn generate_query(model: &Model, rng: &mut Rng) -> Query {
    generate_subtree(model, rng.random_range(0..=2), rng)
}

/// Generates a query with up to `max_depth` levels of `And` and `Or`.
fn generate_subtree(model: &Model, max_depth: u32, rng: &mut Rng) -> Query {
    if rng.random_bool(0.25) {
        return Query::Not(generate_subtree(model, max_depth, rng).into());
    }
    if max_depth == 0 {
        return generate_leaf(model.entries.values().choose(rng).unwrap(), rng);
    }
    let children = (0..rng.random_range(2..=3))
        .map(|_| generate_subtree(model, rng.random_range(0..max_depth), rng))
        .collect();
    if rng.random_bool(0.5) { Query::And(children) } else { Query::Or(children) }
}

/// Generates a condition that `sample_entry` is likely to match.
fn generate_leaf(sample_entry: &ModelEntry, rng: &mut Rng) -> Query {
    match rng.random_range(0..20) {
        0..5 => generate_phrase(sample_entry, rng),
        5 => generate_exact_text(sample_entry, rng),
        6 => Query::Network(generate_network(rng)),
        7 | 8 => {
            Query::Field(choose_item(&["ip", "ip", "ref"], rng), Condition::Network(generate_network(rng)))
        }
        9 | 10 => {
            let bound = choose_item(&[-100.0, 5.0, 100.0, 100.5], rng);
            let condition = match rng.random_range(0..3) {
                0 => Condition::AtLeast(bound),
                1 => Condition::LessThan(bound),
                _ => Condition::Between(bound, 100.5),
            };
            Query::Field(choose_item(&["details.amount", "details.amount", "actor"], rng), condition)
        }
        12 => {
            let bound = choose_item(&SAMPLE_TIMES, rng);
            let condition =
                if rng.random_bool(0.5) { Condition::AtOrAfter(bound) } else { Condition::After(bound) };
            Query::Field("details.due", condition)
        }
        11 => {
            // The eighth character of an ID changes about every second, so these prefixes span from one entry to all.
            let id_text = sample_entry.json["id"].as_str().unwrap();
            Query::Field("id", Condition::Prefix(id_text[..rng.random_range(5..=8)].to_owned()))
        }
        _ => {
            let field_name = choose_item(&FIELD_NAMES, rng);
            Query::Field(field_name, generate_text_condition(sample_entry, field_name, rng))
        }
    }
}

/// Returns an email address or the ID of `sample_entry`, which both match only exactly.
fn generate_exact_text(sample_entry: &ModelEntry, rng: &mut Rng) -> Query {
    if rng.random_bool(0.5) {
        return Query::EmailAddress("ada@example.com");
    }
    Query::EntryId(sample_entry.json["id"].as_str().unwrap().to_owned())
}

fn generate_phrase(sample_entry: &ModelEntry, rng: &mut Rng) -> Query {
    let sequence =
        sample_entry.word_sequences.iter().filter(|sequence| !sequence.is_empty()).choose(rng).unwrap();
    let start_index = rng.random_range(0..sequence.len());
    let mut words = Vec::from_iter(sequence[start_index..].iter().take(rng.random_range(1..=3)).cloned());
    if rng.random_bool(0.1) {
        words.reverse();
    }
    let is_prefix = rng.random_bool(0.3);
    if is_prefix && let Some(last_word) = words.last_mut() {
        *last_word = choose_prefix(last_word, rng);
    }
    Query::Phrase { words, is_prefix }
}

fn generate_network(rng: &mut Rng) -> Network {
    let (query_text, address_text, prefix_bits) = choose_item(&NETWORKS, rng);
    Network { query_text, first_address: address_text.parse().unwrap(), prefix_bits }
}

/// Generates an equality or a prefix from a value of `field_name` in `sample_entry`, or else a presence test.
fn generate_text_condition(sample_entry: &ModelEntry, field_name: &str, rng: &mut Rng) -> Condition {
    let values = model::list_field_values(&sample_entry.json, field_name);
    let value_text = values.choose(rng).and_then(|value| match value {
        _ if !model::is_reference_field(field_name) => model::format_scalar(value),
        _ if rng.random_bool(0.5) => model::format_scalar(&value["id"]),
        _ => Some(model::format_reference(value)),
    });
    match value_text {
        // An equality on `ip` compares addresses and not their text, which `NETWORKS` covers.
        Some(value_text) if field_name == "ip" || rng.random_bool(0.4) => {
            Condition::Prefix(choose_prefix(&value_text, rng))
        }
        Some(value_text) => Condition::Equal(value_text),
        None => Condition::Present,
    }
}

/// Returns a non-empty prefix of `value_text`.
fn choose_prefix(value_text: &str, rng: &mut Rng) -> String {
    value_text.chars().take(rng.random_range(1..=value_text.chars().count())).collect()
}
