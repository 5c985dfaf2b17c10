//! Distinguishes entries that were imported from PagerDuty from other entries.

use annal_shared::{Entry, JsonNode};

/// The `source` of an imported entry.
pub(crate) const SOURCE: &str = "pagerduty";
/// An entry whose subject has this type is served as a log entry. Every other entry is an audit record.
pub const INCIDENT_TYPE: &str = "incident";

/// Returns the ID that the PagerDuty routes use for `entry`: PagerDuty's original ID if the entry was imported,
/// and otherwise Annal's ID.
pub fn get_served_id(entry: &Entry) -> String {
    match &entry.source_id {
        Some(source_id) if is_imported(entry) => source_id.clone(),
        _ => entry.id.to_string(),
    }
}

fn is_imported(entry: &Entry) -> bool {
    entry.source.as_deref() == Some(SOURCE)
}

/// Returns whether `details` is the original imported event. `required_keys` distinguishes a log entry from an
/// audit record.
pub(crate) fn is_original_event(entry: &Entry, details: &JsonNode, required_keys: [&str; 2]) -> bool {
    is_imported(entry) && required_keys.iter().all(|key| details.get(key).as_text().is_some())
}

/// Parses `entry.details`. Returns an empty object if the entry has no details, for example after a redaction.
pub(crate) fn parse_details(entry: &Entry) -> JsonNode {
    let parsed_details = entry.details.as_ref().and_then(|details| JsonNode::parse(details.as_str()).ok());
    parsed_details.unwrap_or_else(|| JsonNode::from_members([]))
}
