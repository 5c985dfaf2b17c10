//! The reference model: a stack's expected content, computed from the entire log without the creator's code.

use std::collections::{BTreeMap, BTreeSet};

use annal_shared::{EntryId, Position, Time};
use serde_json::{Value, json};

use super::directives::list_effective_requests;
use super::records::{GeneratedLog, GeneratedRecord, ParsedRecord};
use super::value_redactions::ValueEffect;

/// A stack's content, in a form that does not depend on the database engine.
#[derive(Default)]
pub struct StackContent {
    pub records: BTreeMap<Position, StoredRecord>,
    /// The account, the timeline's reference and the entry's ID, for each entry of each timeline.
    pub timeline_entries: BTreeSet<(String, String, EntryId)>,
}

/// The data that a stack stores for one record.
#[derive(Debug, PartialEq)]
pub struct StoredRecord {
    pub account: String,
    pub id: Option<EntryId>,
    pub received_at: Time,
    /// `unredacted`, `values`, `content` or `all` for an entry; the reason for any other record.
    pub state: String,
    /// An entry, duplicate or conflict as JSON, and any other reject as text. `None` if the record was erased.
    pub body: Option<Value>,
}

/// Computes the content that a stack must have after it has applied all of `log`.
pub fn compute_expected_content(log: &GeneratedLog) -> StackContent {
    let mut ordered_records: Vec<&GeneratedRecord> = log.0.iter().flatten().collect();
    ordered_records.sort_by_key(|record| (record.received_at, &record.position));
    let mut content = StackContent::default();
    let mut first_entries = BTreeMap::new();
    for GeneratedRecord { position, received_at, value, parsed_record } in ordered_records {
        let (account, id, entry_result) = match parsed_record {
            ParsedRecord::Entry(entry) => {
                (expect_str(&entry["account"]), expect_str(&entry["id"]).parse().ok(), Ok(entry.clone()))
            }
            ParsedRecord::Erasure { account, id, request } => {
                (*account, Some(*id), Ok(build_notice(account, *id, request)))
            }
            ParsedRecord::Invalid { account, id, reason } => (*account, *id, Err(*reason)),
        };
        let erasure_requests = list_effective_requests(log, account);
        let is_purged = erasure_requests.iter().any(|request| request["reject"] == json!(position));
        let is_full_redaction = (erasure_requests.iter())
            .filter(|request| request["ids"].as_array().is_some_and(|ids| ids.contains(&json!(id))))
            .map(|request| request["all"] == true)
            .max();
        let id_time = id.map_or(*received_at, EntryId::time);
        let retention_time = if entry_result.is_ok() { id_time } else { id_time.min(*received_at) };
        let is_below_floor = erasure_requests.iter().any(|request| {
            request["before"].as_str().is_some_and(|floor| *retention_time.to_string() < *floor)
        });
        if is_below_floor && !matches!(parsed_record, ParsedRecord::Erasure { .. }) {
            continue;
        }

        let mut value_effect = ValueEffect::default();
        for target in erasure_requests.iter().filter_map(|request| request.get("target")) {
            value_effect.add_target(target, id, position, entry_result.is_ok());
        }
        let is_full_redaction = if value_effect.is_omitted { Some(true) } else { is_full_redaction };
        let unredacted_state = if value_effect.has_edits() { "values" } else { "unredacted" };
        let redact_entry = |entry| value_effect.apply_edits(apply_redaction(entry, is_full_redaction));
        let redact_bytes = || value_effect.apply_edits(json!({"bytes": value}))["bytes"].take();

        let (state, body) = match entry_result.map(redact_entry) {
            Err(reason) => (reason, (!is_purged && is_full_redaction.is_none()).then(redact_bytes)),
            Ok(entry) => match first_entries.get(&(account, id)) {
                Some(_) if is_purged => ("purged", None),
                Some(first_entry) if *first_entry == entry || value_effect.is_omitted => {
                    ("duplicate", Some(entry))
                }
                Some(_) => ("id_conflict", Some(entry)),
                None => {
                    content.timeline_entries.extend(
                        list_timelines(&entry).map(|reference| (account.to_owned(), reference, id.unwrap())),
                    );
                    first_entries.insert((account, id), entry.clone());
                    (
                        is_full_redaction
                            .map_or(unredacted_state, |is_full| if is_full { "all" } else { "content" }),
                        Some(entry),
                    )
                }
            },
        };
        let stored_record = StoredRecord {
            account: account.to_owned(),
            id,
            received_at: *received_at,
            state: state.to_owned(),
            body,
        };
        content.records.insert(position.clone(), stored_record);
    }
    content
}

fn build_notice(account: &str, id: EntryId, request: &Value) -> Value {
    let notice_types = [
        ("/ids", "annal.redaction"),
        ("/targets", "annal.value_redaction"),
        ("/before", "annal.floor"),
        ("/reject", "annal.purge"),
        ("/directive/place_hold", "annal.hold"),
        ("/directive/release_hold", "annal.hold_release"),
        ("/directive/cancel_floor", "annal.floor_cancellation"),
        ("/directive/tick", "annal.tick"),
    ];
    let (_, notice_type) =
        notice_types.into_iter().find(|(pointer, _)| request.pointer(pointer).is_some()).unwrap();
    let actor = json!({"type": "operator", "id": "ada"});
    json!({"id": id, "account": account, "type": notice_type, "actor": actor, "summary": "why", "details": request})
}

/// Returns the fields of `entry` that remain after its redaction.
/// `is_full_redaction` is the request's `all` flag, or `None` if the entry is not redacted.
fn apply_redaction(entry: Value, is_full_redaction: Option<bool>) -> Value {
    let Some(is_full_redaction) = is_full_redaction else { return entry };
    let strip_name = |reference: &Value| json!({"type": reference["type"], "id": reference["id"]});
    let mut redacted_entry = json!({"id": entry["id"], "account": entry["account"], "type": entry["type"]});
    if !is_full_redaction {
        redacted_entry["subject"] = strip_name(&entry["subject"]);
        redacted_entry["related"] = entry["related"].as_array().unwrap().iter().map(strip_name).collect();
    }
    redacted_entry
}

/// Returns the references of `entry` whose timelines contain it, as `type:id`.
fn list_timelines(entry: &Value) -> impl Iterator<Item = String> {
    let references = entry["related"].as_array().into_iter().flatten().chain(entry.get("subject"));
    references.map(|reference| format!("{}:{}", expect_str(&reference["type"]), expect_str(&reference["id"])))
}

fn expect_str(value: &Value) -> &str {
    value.as_str().unwrap()
}
