//! Converts an entry to a PagerDuty log entry.

use annal_shared::{Entry, JsonNode};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use crate::origin::{get_served_id, is_original_event, parse_details};
use crate::shape::LOG_ENTRY_SHAPE;
use crate::{RequestTimeZone, reference};

/// The key of a log entry's timestamp.
pub(crate) const TIME_KEY: &str = "created_at";
const TYPE_SUFFIX: &str = "_log_entry";
/// The members of `details` that are served as PagerDuty's fields of the same name.
const PASS_THROUGH_FIELDS: [&str; 9] = [
    "channel",
    "contexts",
    "event_details",
    "note",
    "user",
    "assignees",
    "acknowledgement_timeout",
    "changed_actions",
    "changeset",
];

/// A log entry, which serializes as PagerDuty's JSON object. It is stored as JSON text, because a parsed tree
/// can use 100 times as much memory.
#[derive(Clone, Debug, Serialize)]
pub struct LogEntry(Box<RawValue>);

/// A value of the query parameter `include[]`, which selects the references to expand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IncludeOption {
    Incidents,
    Services,
    Teams,
    /// Has no effect, because a channel is always expanded.
    Channels,
}

impl IncludeOption {
    /// Parses a plural or singular `name`, because log collectors send both forms.
    pub fn from_name(name: &str) -> Option<Self> {
        match reference::get_resource_type(name).as_str() {
            "incident" => Some(Self::Incidents),
            "service" => Some(Self::Services),
            "team" => Some(Self::Teams),
            "channel" => Some(Self::Channels),
            _ => None,
        }
    }
}

/// The request parameters that control how log entries are rendered.
#[derive(Clone, Debug, Default)]
pub struct LogEntryOptions {
    /// The value of `time_zone`. If `None`, an imported entry retains its original timestamp, and other entries use
    /// UTC.
    pub zone: Option<RequestTimeZone>,
    pub includes: Vec<IncludeOption>,
}

/// Removes the suffix `_log_entry` from `kind`, unless the result would be empty.
pub(crate) fn strip_type_suffix(kind: &str) -> &str {
    kind.strip_suffix(TYPE_SUFFIX).filter(|stem| !stem.is_empty()).unwrap_or(kind)
}

/// Converts `entry` to a log entry. For an imported log entry, the result is based on the original event.
///
/// `build_url` receives the log entry's ID and returns its `self` URL.
pub fn build_log_entry(
    entry: &Entry,
    options: &LogEntryOptions,
    build_url: impl FnOnce(&str) -> String,
) -> LogEntry {
    let details = parse_details(entry);
    let has_original_event = is_original_event(entry, &details, ["type", TIME_KEY]);
    let mut log_entry = if has_original_event { details } else { build_from_entry_fields(entry, details) };
    if !has_original_event || options.zone.is_some() {
        let zone = options.zone.as_ref();
        log_entry.set(TIME_KEY, zone.unwrap_or(&RequestTimeZone::UTC).format_time(entry.id.time()));
    }
    let id = get_served_id(entry);
    log_entry.set("self", build_url(&id));
    log_entry.set("id", id);
    for include in &options.includes {
        match include {
            IncludeOption::Incidents => {
                if let Some(incident) = log_entry.get_mut("incident") {
                    expand_reference(incident, "title");
                }
            }
            IncludeOption::Services => {
                if let Some(service) = log_entry.get_mut("service") {
                    expand_reference(service, "name");
                }
            }
            IncludeOption::Teams => {
                if let Some(JsonNode::Array(teams)) = log_entry.get_mut("teams") {
                    for team in teams {
                        expand_reference(team, "name");
                    }
                }
            }
            IncludeOption::Channels => {}
        }
    }
    LOG_ENTRY_SHAPE.coerce_node(&mut log_entry);
    LogEntry(to_raw_value(&log_entry).expect("a JSON tree is always serializable"))
}

/// Builds the log entry of an entry that has no original event. Each member of `details` that is not a valid
/// pass-through field is moved to `event_details`.
fn build_from_entry_fields(entry: &Entry, mut details: JsonNode) -> JsonNode {
    let find_related = |kind| {
        entry
            .related
            .iter()
            .flatten()
            .filter(move |related| related.kind == kind)
            .map(reference::serialize_reference)
    };
    let base_type = strip_type_suffix(&entry.kind);
    let mut log_entry = JsonNode::from_members([
        ("type", format!("{base_type}{TYPE_SUFFIX}").into()),
        ("summary", entry.summary.as_deref().into()),
        ("html_url", JsonNode::Null),
        ("incident", entry.subject.as_ref().map(reference::serialize_reference).into()),
        ("service", find_related("service").next().into()),
        ("teams", find_related("team").collect()),
        ("contexts", JsonNode::Array(Vec::new())),
    ]);
    if let Some(actor) = &entry.actor {
        log_entry.set("agent", reference::serialize_reference(actor));
    }
    for key in PASS_THROUGH_FIELDS {
        let is_valid = |value: &JsonNode| {
            !matches!(value, JsonNode::Null) && LOG_ENTRY_SHAPE.get_member_shape(key).can_coerce(value)
        };
        if let Some(value) = details.remove_if(key, is_valid) {
            log_entry.set(key, value);
        }
    }
    let mut channel = log_entry.remove_if("channel", |_| true).unwrap_or_else(|| JsonNode::from_members([]));
    if matches!(channel.get("type"), JsonNode::Null) {
        channel.set("type", "api");
    }
    // PagerDuty's clients read the text of a note from `channel.summary`.
    if base_type == "annotate" && matches!(channel.get("summary"), JsonNode::Null) {
        channel.set("summary", log_entry.get("note").as_text().or(entry.summary.as_deref()));
    }
    log_entry.set("channel", channel);

    let mut event_details = details.into_members();
    if let Some(explicit_details) = log_entry.remove_if("event_details", |_| true) {
        event_details.extend(explicit_details.into_members());
    }
    event_details.retain(|_, value| !matches!(value, JsonNode::Null));
    log_entry.set("event_details", JsonNode::Object(event_details));
    log_entry
}

/// Converts the reference `node` to an object: removes `_reference` from its type, and copies its `summary` to
/// `name_key`. A node that was imported as a full object is not changed.
fn expand_reference(node: &mut JsonNode, name_key: &str) {
    if let Some(kind) = node.get("type").as_text().and_then(|kind| kind.strip_suffix(reference::TYPE_SUFFIX))
    {
        node.set("type", kind.to_owned());
        node.set(name_key, node.get("summary").clone());
    }
}
