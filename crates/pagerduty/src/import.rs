//! Converts a PagerDuty log entry or audit record to an entry.

use std::iter;

use annal_shared::limits::MAX_RELATED_REFERENCES;
use annal_shared::{
    Context, Entry, EntryId, Json, JsonNode, Reason, Reference, Time, ValidationError, ValidationErrors,
};
use serde_json::value::RawValue;

use crate::origin::{INCIDENT_TYPE, SOURCE};
use crate::reference;

/// The keys under which a saved API response contains its events. The value is an array, except that `log_entry`
/// contains one object.
pub const RESPONSE_WRAPPER_KEYS: [&str; 3] = ["log_entries", "records", "log_entry"];

/// Converts the JSON text of one log entry or audit record to an entry of `account`.
///
/// `json` is stored as `details`, so a redaction removes all of it. The ID is derived from the timestamp and the
/// entire content, ignoring whitespace and key order. A repeated import therefore adds no entry, and two different
/// events with the same PagerDuty ID are both stored.
pub fn import_entry(account: &str, json: &str) -> Result<Entry, ValidationErrors> {
    let mut event = JsonNode::parse(json)?;
    if !matches!(event, JsonNode::Object(_)) {
        return Err(ValidationError::field("", "must be a JSON object").into());
    }
    let is_audit_record = !matches!(event.get(crate::audit_record::TIME_KEY), JsonNode::Null);
    let time_key = if is_audit_record { crate::audit_record::TIME_KEY } else { crate::log_entry::TIME_KEY };
    let time = parse_time(&event, time_key)?;
    // Normalize the timestamp before hashing, so that a page saved with another `time_zone` produces the same IDs.
    event.set(time_key, time.to_string());
    let mut entry = Entry::new(EntryId::derived(time, SOURCE, &event.to_json()), account, "");
    if is_audit_record {
        copy_audit_record_fields(&event, &mut entry)?;
    } else {
        copy_log_entry_fields(&event, &mut entry)?;
    }
    entry.source = Some(SOURCE.to_owned());
    entry.source_id = event.get("id").as_text().map(str::to_owned);
    let details = serde_json::from_str::<&RawValue>(json).and_then(|raw_value| Json::new(&raw_value));
    entry.details =
        Some(details.map_err(|_| ValidationError::new(Reason::InvalidJson, "", "is not valid JSON"))?);
    // Parsing the entry again validates every field and removes the whitespace from `details`.
    Entry::from_stored(entry.to_json().as_bytes())
}

/// Returns the string or number `event[key]`, or a validation error if it is missing or empty.
fn get_required_text<'a>(event: &'a JsonNode, key: &str) -> Result<&'a str, ValidationError> {
    let violated_rule =
        "is required: a log entry has `type` and `created_at`, an audit record `action` and `execution_time`";
    event.get(key).as_text().ok_or_else(|| ValidationError::field(key, violated_rule))
}

/// Parses `event[key]` as an RFC 3339 time that is not before 1970.
fn parse_time(event: &JsonNode, key: &str) -> Result<Time, ValidationError> {
    let time: Time = get_required_text(event, key)?
        .parse()
        .map_err(|violated_rule| ValidationError::field(key, violated_rule))?;
    if time < Time::EPOCH {
        return Err(ValidationError::field(key, "must not be before 1970"));
    }
    Ok(time)
}

/// Sets the type, subject, actor, summary and related references of `entry` from the log entry `event`.
fn copy_log_entry_fields(event: &JsonNode, entry: &mut Entry) -> Result<(), ValidationError> {
    let event_type = get_required_text(event, "type")?;
    entry.kind =
        crate::log_entry::strip_type_suffix(reference::strip_reference_suffix(event_type)).to_owned();
    entry.subject = reference::parse_reference(event.get("incident"), INCIDENT_TYPE)
        .map(|incident| Reference { kind: INCIDENT_TYPE.to_owned(), ..incident });
    entry.actor = reference::parse_reference(event.get("agent"), "agent");
    entry.summary = event.get("summary").as_text().map(str::to_owned);
    let service = reference::parse_reference(event.get("service"), "service");
    let teams =
        event.get("teams").as_items().iter().filter_map(|team| reference::parse_reference(team, "team"));
    set_related(entry, service.into_iter().chain(teams));
    Ok(())
}

/// Sets the type, references, summary, correlation ID and context of `entry` from the audit record `event`.
fn copy_audit_record_fields(event: &JsonNode, entry: &mut Entry) -> Result<(), ValidationError> {
    entry.kind = get_required_text(event, "action")?.to_owned();
    entry.subject = reference::parse_reference(event.get("root_resource"), "resource");
    // The first actor becomes `entry.actor`. The remaining actors become related references.
    let mut actors =
        event.get("actors").as_items().iter().filter_map(|actor| reference::parse_reference(actor, "actor"));
    entry.actor = actors.next();
    entry.summary = Some(build_summary(entry));

    let execution_context = event.get("execution_context");
    entry.correlation_id = execution_context.get("request_id").as_text().map(str::to_owned);
    entry.context = execution_context
        .get("remote_address")
        .as_text()
        .map(|ip| Context { ip: Some(ip.to_owned()), ..Context::default() });

    let details = event.get("details");
    let reference_changes = details.get("references").as_items().iter();
    let changed_references = reference_changes
        .flat_map(|change| change.get("added").as_items().iter().chain(change.get("removed").as_items()));
    let affected_resources = iter::once(details.get("resource"))
        .chain(changed_references)
        .filter_map(|node| reference::parse_reference(node, "resource"));
    set_related(entry, actors.chain(affected_resources));
    Ok(())
}

/// Builds a summary such as `Updated Checkout by Ada`, because PagerDuty's audit records have none.
fn build_summary(entry: &Entry) -> String {
    let get_label = |reference: &Reference| reference.name.clone().unwrap_or_else(|| reference.id.clone());
    let verb = match entry.kind.as_str() {
        "create" => "Created",
        "update" => "Updated",
        "delete" => "Deleted",
        unknown_action => unknown_action,
    };
    let mut summary = verb.to_owned();
    if let Some(subject) = &entry.subject {
        summary.push(' ');
        summary.push_str(&get_label(subject));
    }
    if let Some(actor) = &entry.actor {
        summary.push_str(" by ");
        summary.push_str(&get_label(actor));
    }
    summary
}

/// Sets `entry.related` to `references`, without duplicates and without the subject.
///
/// References beyond `MAX_RELATED_REFERENCES` remain only in `details`, because a validation error would lose the
/// entire event.
fn set_related(entry: &mut Entry, references: impl Iterator<Item = Reference>) {
    let mut related: Vec<Reference> = Vec::new();
    for reference in references {
        let is_same_resource = |existing_reference: &Reference| {
            existing_reference.kind == reference.kind && existing_reference.id == reference.id
        };
        if related.len() < MAX_RELATED_REFERENCES
            && !related.iter().chain(&entry.subject).any(is_same_resource)
        {
            related.push(reference);
        }
    }
    entry.related = if related.is_empty() { None } else { Some(related) };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn import_entry_id_ignores_key_order_whitespace_and_utc_offset() {
        let utc_json = r#"{"id":"R1","type":"trigger_log_entry","created_at":"2026-03-04T05:06:07Z"}"#;
        let offset_json =
            r#"{ "created_at": "2026-03-04T06:06:07+01:00", "type": "trigger_log_entry", "id": "R1" }"#;
        assert_eq!(import_entry("acme", utc_json).unwrap().id, import_entry("acme", offset_json).unwrap().id);
    }

    #[test]
    fn import_entry_id_differs_for_different_events_with_one_pagerduty_id() {
        let trigger_json = r#"{"id":"R1","type":"trigger_log_entry","created_at":"2026-03-04T05:06:07Z"}"#;
        let resolve_json = r#"{"id":"R1","type":"resolve_log_entry","created_at":"2026-03-04T05:06:07Z"}"#;
        assert_ne!(
            import_entry("acme", trigger_json).unwrap().id,
            import_entry("acme", resolve_json).unwrap().id
        );
    }
}
