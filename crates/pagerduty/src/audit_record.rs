//! Converts an entry to a PagerDuty audit record.

use annal_shared::{Entry, JsonNode, Reference};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use crate::origin::{get_served_id, is_original_event, parse_details};
use crate::reference;
use crate::shape::AUDIT_RECORD_SHAPE;

/// The key of an audit record's timestamp.
pub(crate) const TIME_KEY: &str = "execution_time";

/// An audit record, which serializes as PagerDuty's JSON object.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct AuditRecord {
    json: Box<RawValue>,
    /// A copy of `method.type`, so that a caller can filter without parsing the JSON.
    #[serde(skip)]
    pub method_type: Option<String>,
    /// A copy of `method.truncated_token`, for the same purpose.
    #[serde(skip)]
    pub truncated_token: Option<String>,
}

/// Converts `entry` to an audit record. For an imported audit record, the result is based on the original event.
pub fn build_audit_record(entry: &Entry) -> AuditRecord {
    let details = parse_details(entry);
    let mut record = if is_original_event(entry, &details, ["action", TIME_KEY]) {
        details
    } else {
        build_from_entry_fields(entry, details)
    };
    record.set("id", get_served_id(entry));
    AUDIT_RECORD_SHAPE.coerce_node(&mut record);
    let method = record.get("method");
    AuditRecord {
        json: to_raw_value(&record).expect("a JSON tree is always serializable"),
        method_type: method.get("type").as_text().map(str::to_owned),
        truncated_token: method.get("truncated_token").as_text().map(str::to_owned),
    }
}

/// Builds the audit record of an entry that has no original event. Each member of `details` that is not a valid
/// `method`, `fields` or `references` becomes an item of the record's `details.fields`.
fn build_from_entry_fields(entry: &Entry, mut details: JsonNode) -> JsonNode {
    // `root_resource` is required, so an entry without a subject uses its account.
    let account_reference = Reference::new("account", &entry.account);
    let root_resource = reference::serialize_reference(entry.subject.as_ref().unwrap_or(&account_reference));
    let method = details.remove_if("method", |method| method.get("type").as_text().is_some());
    let mut fields = remove_named_items(&mut details, "fields");
    let references = remove_named_items(&mut details, "references");
    for (name, value) in details.into_members() {
        fields.push(JsonNode::from_members([("name", name.into()), ("value", value)]));
    }
    let execution_context = JsonNode::from_members([
        ("request_id", entry.correlation_id.as_deref().into()),
        ("remote_address", entry.context.as_ref().and_then(|context| context.ip.as_deref()).into()),
    ]);
    let changes = JsonNode::from_members([
        ("resource", root_resource.clone()),
        ("fields", JsonNode::Array(fields)),
        ("references", JsonNode::Array(references)),
    ]);
    JsonNode::from_members([
        ("self", JsonNode::Null),
        (TIME_KEY, entry.id.time().to_string().into()),
        ("action", entry.kind.as_str().into()),
        ("summary", entry.summary.as_deref().into()),
        (
            "actors",
            entry.actor.iter().chain(&entry.impersonator).map(reference::serialize_reference).collect(),
        ),
        ("root_resource", root_resource),
        ("method", method.unwrap_or_else(|| JsonNode::from_members([("type", "other".into())]))),
        ("execution_context", execution_context),
        ("details", changes),
    ])
}

/// Removes the array `details[key]` and returns its items, if each item has a `name`. Otherwise leaves `details`
/// unchanged and returns no items.
fn remove_named_items(details: &mut JsonNode, key: &str) -> Vec<JsonNode> {
    let has_name = |item: &JsonNode| item.get("name").as_text().is_some();
    let removed_array =
        details.remove_if(key, |value| matches!(value, JsonNode::Array(items) if items.iter().all(has_name)));
    removed_array.map_or_else(Vec::new, |removed_array| removed_array.as_items().to_vec())
}
