//! Random entries, erasures and filters for accounts of very different sizes, whose IDs overlap.

use annal_shared::{EntryFilter, EntryId, Field, FilterTerm};
use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use crate::harness::{build_sample_entry_with, build_sample_id, get_entry_time};

pub const ENTRY_NUMBER_LIMIT: u32 = 1500;
/// The accounts that have most of the entries.
const LARGE_ACCOUNTS: [&str; 2] = ["acme", "Zeta"];
/// These names sort on both sides of `*`, and some are prefixes of others.
const SMALL_ACCOUNTS: [&str; 8] = ["!", "*a", "a", "acme\0", "acme-eu", "a~b/c", "é", "数据"];

/// Returns every account of the random log, including `*`, sorted by name.
pub fn list_account_names() -> Vec<&'static str> {
    let mut account_names = [&LARGE_ACCOUNTS[..], &SMALL_ACCOUNTS, &["*"]].concat();
    account_names.sort_unstable();
    account_names
}

fn choose_account(rng: &mut Rng) -> &'static str {
    let account_names = if rng.random_bool(0.75) { &LARGE_ACCOUNTS[..] } else { &SMALL_ACCOUNTS };
    account_names.choose(rng).unwrap()
}

pub fn generate_entry(rng: &mut Rng) -> Value {
    let is_rare = rng.random_bool(0.01);
    let fields = json!({
        "account": choose_account(rng),
        "type": if rng.random_bool(0.7) { "login" } else { "logout" },
        "subject": {"type": "incident", "id": format!("P{}", rng.random_range(0..150))},
        "actor": {"type": "user", "id": if is_rare { "rare" } else { "common" }},
        "summary": if is_rare { "disk full" } else { "disk ok" },
    });
    build_sample_entry_with(rng.random_range(0..ENTRY_NUMBER_LIMIT), fields)
}

/// Returns a redaction, a floor of one account, or a floor of all accounts. The floor and the notice have the times of
/// random entry numbers below `max_floor_number`, so that some notices are below a later floor.
pub fn generate_erasure(rng: &mut Rng, max_floor_number: u32) -> Value {
    let floor = json!({"before": get_entry_time(rng.random_range(0..max_floor_number))});
    let ids: Vec<_> = (0..50).map(|_| build_sample_id(rng.random_range(0..ENTRY_NUMBER_LIMIT))).collect();
    let (account, mut request) = match rng.random_range(0..4) {
        0 => ("*", floor),
        1 => (choose_account(rng), floor),
        _ => (choose_account(rng), json!({"ids": ids, "all": rng.random_bool(0.5)})),
    };
    request["reason"] = "disk replaced".into();
    let notice_id = EntryId::new_notice(get_entry_time(rng.random_range(0..max_floor_number)), rng.random());
    json!({"id": notice_id, "account": account, "by": "tester", "erase": request})
}

pub fn generate_filter(rng: &mut Rng) -> EntryFilter {
    let mut filter = EntryFilter::default();
    let terms = [
        (Field::Type, "logout"),
        (Field::Type, "annal.floor"),
        (Field::Actor, "user:rare"),
        (Field::Subject, "incident:P7"),
        (Field::Related, "service:checkout"),
    ];
    for (field, value) in terms {
        if rng.random_bool(0.12) {
            filter.term_groups.push(vec![FilterTerm::parse(field, value).unwrap()]);
        }
    }
    if rng.random_bool(0.4) {
        let search_text = [
            "disk",
            "full",
            "-ok",
            "\"disk full\"",
            "absent",
            "type:logout",
            "type:annal.floor",
            "subject:P7 OR actor:rare",
            "id:* -type:login",
        ]
        .choose(rng)
        .unwrap();
        filter.search_query = Some(search_text.parse().unwrap());
    }
    if rng.random_bool(0.15) {
        let entry_numbers = (0..8).map(|_| rng.random_range(0..ENTRY_NUMBER_LIMIT));
        filter.ids =
            entry_numbers.map(|entry_number| build_sample_id(entry_number).parse().unwrap()).collect();
    }
    if rng.random_bool(0.3) {
        filter.since = Some(get_entry_time(rng.random_range(0..ENTRY_NUMBER_LIMIT / 2)));
    }
    if rng.random_bool(0.3) {
        filter.until = Some(get_entry_time(rng.random_range(ENTRY_NUMBER_LIMIT / 2..ENTRY_NUMBER_LIMIT)));
    }
    filter
}
