//! Converts an entry to an event of OCSF's class API Activity. Fields that the class lacks go in `unmapped`.

use std::io;
use std::net::IpAddr;

use annal_shared::{Entry, Outcome, Reference};
use serde::Serialize;

use crate::batch::ServedEntry;

const SCHEMA_VERSION: &str = "1.8.0";
const CLASS_UID: u32 = 6003;
const OTHER_ACTIVITY_ID: u32 = 99;
/// The placeholder for a required attribute that the entry does not have.
const UNKNOWN_NAME: &str = "unknown";
/// Each `activity_id`, with its name and the words of an entry's `type` that select it.
const ACTIVITIES: [(u32, &str, &[&str]); 4] = [
    (1, "Create", &["create", "created", "add", "added", "insert", "inserted"]),
    (2, "Read", &["read", "get", "list", "listed", "view", "viewed", "describe", "export", "exported"]),
    (3, "Update", &["update", "updated", "edit", "edited", "change", "changed", "modify", "modified"]),
    (4, "Delete", &["delete", "deleted", "remove", "removed", "destroy", "destroyed"]),
];

/// Writes one JSON object. It does not build a `serde_json::Value`, which would round the numbers in `details`.
struct ObjectWriter<'a> {
    output: &'a mut Vec<u8>,
    is_empty: bool,
}

impl ObjectWriter<'_> {
    fn write_key(&mut self, key: &'static str) -> &mut Vec<u8> {
        self.output.extend_from_slice(if self.is_empty { b"\"" } else { b",\"" });
        self.output.extend_from_slice(key.as_bytes());
        self.output.extend_from_slice(b"\":");
        self.is_empty = false;
        self.output
    }

    fn write_value(&mut self, key: &'static str, value: impl Serialize) -> io::Result<()> {
        Ok(serde_json::to_writer(self.write_key(key), &value)?)
    }

    fn write_optional(&mut self, key: &'static str, value: Option<impl Serialize>) -> io::Result<()> {
        value.map_or(Ok(()), |value| self.write_value(key, value))
    }

    fn write_raw_json(&mut self, key: &'static str, json_text: Option<&str>) {
        if let Some(json_text) = json_text {
            self.write_key(key).extend_from_slice(json_text.as_bytes());
        }
    }
}

fn write_object(
    output: &mut Vec<u8>,
    write_members: impl FnOnce(&mut ObjectWriter<'_>) -> io::Result<()>,
) -> io::Result<()> {
    output.push(b'{');
    write_members(&mut ObjectWriter { output, is_empty: true })?;
    output.push(b'}');
    Ok(())
}

/// A reference, as OCSF's objects `user` and `resource_details`.
#[derive(Serialize)]
struct Resource<'a> {
    uid: &'a str,
    r#type: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<&'static str>,
}

impl<'a> Resource<'a> {
    fn new(reference: &'a Reference, role: Option<&'static str>) -> Self {
        Self { uid: &reference.id, r#type: &reference.kind, name: reference.name.as_deref(), role }
    }
}

pub(crate) fn write_event(served_entry: &ServedEntry<'_>, output: &mut Vec<u8>) -> io::Result<()> {
    let entry = served_entry.to_entry()?;
    let (activity_id, activity_name) = classify_activity(&entry.kind);
    let ip_text = entry.context.as_ref().and_then(|context| context.ip.as_deref());
    let ip_address = ip_text.and_then(|ip_text| ip_text.parse::<IpAddr>().ok());
    write_object(output, |event| {
        event.write_value("class_uid", CLASS_UID)?;
        event.write_value("category_uid", CLASS_UID / 1000)?;
        event.write_value("activity_id", activity_id)?;
        event.write_value("activity_name", activity_name)?;
        event.write_value("type_uid", CLASS_UID * 100 + activity_id)?;
        // 1 is Informational.
        event.write_value("severity_id", 1)?;
        event.write_value("time", served_entry.created_at.millis())?;
        event.write_optional("message", entry.summary.as_ref())?;
        let status_id = match entry.outcome {
            Some(Outcome::Success) => 1,
            Some(Outcome::Failure) => 2,
            _ => 0,
        };
        event.write_value("status_id", status_id)?;
        write_object(event.write_key("metadata"), |metadata| write_metadata(metadata, served_entry, &entry))?;
        write_object(event.write_key("api"), |api| api.write_value("operation", &entry.kind))?;
        write_object(event.write_key("actor"), |actor| match &entry.actor {
            Some(reference) => actor.write_value("user", Resource::new(reference, None)),
            None => actor.write_value("app_name", entry.source.as_deref().unwrap_or(UNKNOWN_NAME)),
        })?;
        write_object(event.write_key("src_endpoint"), |endpoint| match ip_address {
            Some(ip_address) => endpoint.write_value("ip", ip_address),
            None => endpoint.write_value("name", ip_text.unwrap_or(UNKNOWN_NAME)),
        })?;
        if let Some(user_agent) = entry.context.as_ref().and_then(|context| context.user_agent.as_ref()) {
            write_object(event.write_key("http_request"), |request| {
                request.write_value("user_agent", user_agent)
            })?;
        }
        let subjects = entry.subject.iter().map(|subject| Resource::new(subject, Some("Target")));
        let related = entry.related.iter().flatten().map(|related| Resource::new(related, Some("Related")));
        let resources: Vec<_> = subjects.chain(related).collect();
        if !resources.is_empty() {
            event.write_value("resources", resources)?;
        }
        write_object(event.write_key("unmapped"), |unmapped| {
            unmapped.write_raw_json("details", entry.details.as_ref().map(|details| details.as_str()));
            let impersonator = entry.impersonator.as_ref().map(|reference| Resource::new(reference, None));
            unmapped.write_optional("impersonator", impersonator)?;
            unmapped.write_optional("position", served_entry.position)?;
            if served_entry.redacted {
                unmapped.write_value("redacted", true)?;
            }
            unmapped.write_raw_json("unknown_fields", entry.unknown_fields_to_json().as_deref());
            Ok(())
        })
    })
}

fn write_metadata(
    metadata: &mut ObjectWriter<'_>,
    served_entry: &ServedEntry<'_>,
    entry: &Entry,
) -> io::Result<()> {
    metadata.write_value("version", SCHEMA_VERSION)?;
    metadata.write_raw_json("product", Some(r#"{"name":"Annal"}"#));
    metadata.write_value("uid", served_entry.id)?;
    metadata.write_value("tenant_uid", &entry.account)?;
    metadata.write_value("logged_time", served_entry.received_at.millis())?;
    metadata.write_optional("correlation_uid", entry.correlation_id.as_ref())?;
    metadata.write_optional("source", entry.source.as_ref())?;
    metadata.write_optional("original_event_uid", entry.source_id.as_ref())
}

/// Returns the `activity_id` and `activity_name` for the first or last word of the last segment of `entry_type`.
/// Words are separated by punctuation or by camel case.
fn classify_activity(entry_type: &str) -> (u32, &str) {
    let is_same_word = |left: &u8, right: &u8| {
        left.is_ascii_alphabetic()
            && right.is_ascii_alphabetic()
            && !(left.is_ascii_lowercase() && right.is_ascii_uppercase())
    };
    let find_activity = |word: &[u8]| {
        let is_word = |verb: &&str| verb.as_bytes().eq_ignore_ascii_case(word);
        ACTIVITIES.iter().find(|(_, _, verbs)| verbs.iter().any(is_word))
    };
    // Earlier segments name the resource, as in `list.archive`.
    let action_name = entry_type.rsplit(['.', ':']).next().unwrap_or(entry_type);
    let mut words = action_name.as_bytes().chunk_by(is_same_word);
    let activity = words.next().and_then(find_activity).or_else(|| words.next_back().and_then(find_activity));
    activity.map_or((OTHER_ACTIVITY_ID, entry_type), |(activity_id, name, _)| (*activity_id, name))
}
