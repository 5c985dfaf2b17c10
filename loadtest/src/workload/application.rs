//! Serializes an `EntrySpec` as an entry of a web application, of about 490 bytes.

use std::io::{self, Write};

use super::preset::{Preset, ValuePicker};
use super::spec::EntrySpec;

const USERS_PER_ACCOUNT: u64 = 1000;
const FIRST_NAMES: [&str; 8] = ["Ada", "Grace", "Edsger", "Barbara", "Leslie", "Radia", "Ken", "Frances"];
const LAST_NAMES: [&str; 7] = ["Okafor", "Tanaka", "Novak", "Silva", "Larsen", "Haddad", "Moreau"];
const USER_AGENTS: [&str; 5] =
    ["Chrome/131.0 (Windows)", "Safari/18.1 (iPhone)", "Firefox/133.0 (Linux)", "okhttp/4.12", "curl/8.5.0"];
/// Each type, with the start of its summary. The type's first segment selects the members of `details`.
const ENTRY_TYPES: [(&str, &str); 10] = [
    ("order.view", "Viewed"),
    ("order.status.update", "Updated"),
    ("payment.capture", "Charged"),
    ("document.download", "Downloaded"),
    ("order.create", "Created"),
    ("payment.authorize", "Authorized"),
    ("document.upload", "Uploaded"),
    ("access.role.grant", "Shared"),
    ("payment.refund", "Refunded"),
    ("access.role.revoke", "Unshared"),
];
const CURRENCIES: [&str; 5] = ["USD", "EUR", "GBP", "JPY", "CHF"];
const ORDER_STATES: [&str; 5] = ["open", "paid", "packed", "shipped", "returned"];
const FILE_TYPES: [&str; 3] = ["pdf", "png", "csv"];
const ROLES: [&str; 4] = ["viewer", "editor", "admin", "owner"];

pub fn write_entry(entry_spec: &EntrySpec, json: &mut Vec<u8>) -> io::Result<()> {
    let EntrySpec { id, account, .. } = entry_spec;
    let mut picker = ValuePicker::new(entry_spec);
    let user_number = picker.pick_skewed(USERS_PER_ACCOUNT);
    let first_name = FIRST_NAMES[user_number as usize % FIRST_NAMES.len()];
    let last_name = LAST_NAMES[user_number as usize % LAST_NAMES.len()];
    let user_agent = USER_AGENTS[user_number as usize % USER_AGENTS.len()];
    let address = picker.pick_address(account, user_number);
    let (entry_type, verb) = picker.pick_item(&ENTRY_TYPES);
    let is_failure = picker.pick_uniform(25) == 0;
    let outcome = if is_failure { "failure" } else { "success" };
    let (subject_type, subject_id) = Preset::Application.get_subject(entry_spec.incident_number);
    let (related_type, related_id) = Preset::Application.get_related(entry_spec.service_number);
    write!(json, r#"{{"id":"{id}","account":"{account}","type":"{entry_type}","outcome":"{outcome}","#)?;
    write!(json, r#""actor":{{"type":"user","id":"U{user_number}","name":"{first_name} {last_name}"}},"#)?;
    write!(json, r#""subject":{{"type":"{subject_type}","id":"{subject_id}"}},"#)?;
    write!(json, r#""related":[{{"type":"{related_type}","id":"{related_id}"}}],"#)?;
    write!(json, r#""context":{{"ip":"{address}","user_agent":"{user_agent}"}},"#)?;
    write!(json, r#""summary":"{verb} {subject_id}","details":{{"#)?;
    let request_id = entry_spec.get_request_word();
    let duration_ms = 3 + picker.pick_skewed(900);
    let trace_id = format!("{:016x}{:016x}", picker.pick_uniform(u64::MAX), picker.pick_uniform(u64::MAX));
    write!(json, r#""request":{{"id":"{request_id}","trace":"{trace_id}","duration_ms":{duration_ms}}},"#)?;
    write_type_details(entry_type, &mut picker, json)?;
    write!(json, "}}}}")
}

/// Writes the member of `details` that is specific to `entry_type`.
fn write_type_details(entry_type: &str, picker: &mut ValuePicker, json: &mut Vec<u8>) -> io::Result<()> {
    match entry_type.split('.').next() {
        Some("payment") => {
            let amount_cents = 100 + picker.pick_skewed(50_000);
            let currency = picker.pick_item(&CURRENCIES);
            write!(json, r#""payment":{{"amount":{amount_cents},"currency":"{currency}"}}"#)
        }
        Some("document") => {
            let file_type = picker.pick_item(&FILE_TYPES);
            let size_bytes = 1000 + picker.pick_skewed(5_000_000);
            write!(json, r#""file":{{"name":"receipt.{file_type}","bytes":{size_bytes}}}"#)
        }
        Some("access") => {
            let role = picker.pick_item(&ROLES);
            let grantee_number = picker.pick_uniform(USERS_PER_ACCOUNT);
            write!(json, r#""grant":{{"role":"{role}","users":["U{grantee_number}"]}}"#)
        }
        _ => {
            let old_state = picker.pick_item(&ORDER_STATES);
            let new_state = picker.pick_item(&ORDER_STATES);
            write!(json, r#""state":{{"from":"{old_state}","to":"{new_state}"}}"#)
        }
    }
}
