//! Coerces served JSON to the types that the go-pagerduty client decodes.
//!
//! That client fails to decode an entire page if one value has an unexpected type.

use annal_shared::JsonNode;

use self::JsonShape::{Any, Boolean, Channel, Object, ObjectArray, Text, TextMap, Unsigned};

/// Returns the expected shape of an object's member by key, or `None` if the client does not decode that key.
type MemberLookup = fn(&str) -> Option<JsonShape>;

/// The type that the client expects for a JSON value. Null is valid for every shape.
#[derive(Clone, Copy)]
pub(crate) enum JsonShape {
    /// Any value whose numbers are finite as `f64`.
    Any,
    Text,
    /// A non-negative integer that fits in an `i64`.
    Unsigned,
    Boolean,
    /// An object whose values are all strings.
    TextMap,
    /// A log entry's `channel`: an object whose `type`, if present, is a string.
    Channel,
    Object(MemberLookup),
    /// An array of objects.
    ObjectArray(MemberLookup),
}

pub(crate) const LOG_ENTRY_SHAPE: JsonShape = Object(get_log_entry_member_shape);
pub(crate) const AUDIT_RECORD_SHAPE: JsonShape = Object(get_audit_record_member_shape);

impl JsonShape {
    /// Modifies `node` to match this shape, and returns `false` if that is impossible.
    ///
    /// Where a string is expected, any other value is replaced with its JSON text. Nested values that cannot be
    /// coerced are removed.
    pub fn coerce_node(self, node: &mut JsonNode) -> bool {
        match (self, &mut *node) {
            (_, JsonNode::Null) | (Text, JsonNode::String(_)) | (Boolean, JsonNode::Bool(_)) => {}
            (Text, _) => *node = node.to_json().into(),
            (Unsigned, JsonNode::Number(number_text)) => {
                return number_text.get().bytes().all(|byte| byte.is_ascii_digit())
                    && number_text.get().parse::<i64>().is_ok();
            }
            (TextMap, JsonNode::Object(members)) => members.retain(|_, value| Text.coerce_node(value)),
            (Channel, JsonNode::Object(members)) => {
                // The client panics if `type` is not a string, even if it is null.
                members.retain(|key, value| match key.as_str() {
                    "type" => !matches!(value, JsonNode::Null) && Text.coerce_node(value),
                    _ => Any.coerce_node(value),
                });
            }
            (Object(get_shape), JsonNode::Object(members)) => {
                members.retain(|key, value| match get_shape(key) {
                    Some(shape) => shape.coerce_node(value),
                    // Go matches keys case-insensitively, so `ID` must be removed or it would overwrite `id`.
                    None => get_shape(&key.to_uppercase().to_lowercase()).is_none() && Any.coerce_node(value),
                })
            }
            (ObjectArray(get_shape), JsonNode::Array(items)) => {
                items.retain_mut(|array_element| {
                    !matches!(array_element, JsonNode::Null) && Object(get_shape).coerce_node(array_element)
                });
            }
            (Any, JsonNode::Number(number_text)) if !number_text.get().parse().is_ok_and(f64::is_finite) => {
                return Text.coerce_node(node);
            }
            (Any, JsonNode::Array(items)) => items.retain_mut(|array_element| Any.coerce_node(array_element)),
            (Any, JsonNode::Object(members)) => members.retain(|_, value| Any.coerce_node(value)),
            (Any, _) => {}
            _ => return false,
        }
        true
    }

    /// Returns whether `node` can be coerced to this shape. Nested values do not affect the result.
    pub fn can_coerce(self, node: &JsonNode) -> bool {
        self.coerce_node(&mut node.clone())
    }

    /// Returns the expected shape of the member `key`, or `Any` if the client does not decode it.
    pub fn get_member_shape(self, key: &str) -> Self {
        match self {
            Object(get_shape) => get_shape(key).unwrap_or(Any),
            _ => Any,
        }
    }
}

fn get_reference_member_shape(key: &str) -> Option<JsonShape> {
    matches!(key, "id" | "type" | "summary" | "self" | "html_url").then_some(Text)
}

fn get_log_entry_member_shape(key: &str) -> Option<JsonShape> {
    Some(match key {
        "created_at" => Text,
        "agent" | "service" | "user" => Object(get_reference_member_shape),
        "incident" => Object(get_incident_member_shape),
        "channel" => Channel,
        "teams" => ObjectArray(get_team_member_shape),
        "contexts" => {
            ObjectArray(|key| matches!(key, "alt" | "href" | "src" | "text" | "type").then_some(Text))
        }
        "acknowledgement_timeout" => Unsigned,
        "event_details" => TextMap,
        "assignees" => ObjectArray(get_reference_member_shape),
        _ => return get_reference_member_shape(key),
    })
}

fn get_team_member_shape(key: &str) -> Option<JsonShape> {
    Some(match key {
        "name" | "description" => Text,
        "parent" => Object(get_reference_member_shape),
        _ => return get_reference_member_shape(key),
    })
}

/// Returns the shape of an incident's member `key`. All members of a full incident are listed, because a page saved
/// with `include[]=incidents` contains them.
fn get_incident_member_shape(key: &str) -> Option<JsonShape> {
    Some(match key {
        "title" | "description" | "incident_key" | "urgency" | "status" | "assigned_via" => Text,
        "created_at" | "last_status_change_at" | "resolved_at" | "updated_at" => Text,
        "incident_number" => Unsigned,
        "is_mergeable" => Boolean,
        "service" | "last_status_change_by" | "escalation_policy" => Object(get_reference_member_shape),
        "teams" => ObjectArray(get_reference_member_shape),
        "first_trigger_log_entry" => Object(get_log_entry_member_shape),
        "pending_actions" | "assignments" | "acknowledgements" | "incidents_responders" => {
            ObjectArray(get_nested_object_member_shape)
        }
        "responder_requests" => ObjectArray(get_nested_object_member_shape),
        "priority" | "resolve_reason" | "alert_counts" | "body" | "conference_bridge" | "occurrence" => {
            Object(get_nested_object_member_shape)
        }
        _ => return get_reference_member_shape(key),
    })
}

/// Returns the shape of the member `key` of any object that is nested in an incident, including a user. One lookup is
/// sufficient, because a key has the same type in all of them.
fn get_nested_object_member_shape(key: &str) -> Option<JsonShape> {
    Some(match key {
        "at" | "name" | "description" | "details" | "category" | "since" | "until" | "state" | "message" => {
            Text
        }
        "conference_number" | "conference_url" | "created_at" | "updated_at" | "requested_at"
        | "request_at" => Text,
        "email" | "time_zone" | "color" | "role" | "avatar_url" | "job_title" | "label" | "address"
        | "urgency" => Text,
        "triggered"
        | "resolved"
        | "all"
        | "count"
        | "frequency"
        | "country_code"
        | "start_delay_in_minutes" => Unsigned,
        "invitation_sent" | "send_short_email" | "send_html_email" | "blacklisted" | "enabled" => Boolean,
        "assignee" | "acknowledger" | "user" => Object(get_reference_member_shape),
        "incident" => Object(get_incident_member_shape),
        "teams" => ObjectArray(get_team_member_shape),
        "requester" | "responder_request_target" | "contact_method" => Object(get_nested_object_member_shape),
        "responder_request_targets" | "incidents_responders" | "contact_methods" | "notification_rules" => {
            ObjectArray(get_nested_object_member_shape)
        }
        _ => return get_reference_member_shape(key),
    })
}

fn get_audit_record_member_shape(key: &str) -> Option<JsonShape> {
    Some(match key {
        "id" | "self" | "execution_time" | "action" => Text,
        "execution_context" => Object(|key| matches!(key, "request_id" | "remote_address").then_some(Text)),
        "method" => Object(|key| matches!(key, "type" | "description" | "truncated_token").then_some(Text)),
        "actors" => ObjectArray(get_reference_member_shape),
        "root_resource" => Object(get_reference_member_shape),
        "details" => Object(get_audit_details_member_shape),
        _ => return None,
    })
}

fn get_audit_details_member_shape(key: &str) -> Option<JsonShape> {
    Some(match key {
        "resource" => Object(get_reference_member_shape),
        "fields" => ObjectArray(|key| {
            matches!(key, "name" | "description" | "value" | "before_value").then_some(Text)
        }),
        "references" => ObjectArray(|key| match key {
            "name" | "description" => Some(Text),
            "added" | "removed" => Some(ObjectArray(get_reference_member_shape)),
            _ => None,
        }),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn coerce_log_entry(json: &str) -> String {
        let mut node = JsonNode::parse(json).unwrap();
        assert!(LOG_ENTRY_SHAPE.coerce_node(&mut node));
        node.to_json()
    }

    #[test]
    fn coerce_node_converts_event_details_to_strings() {
        let coerced_json = coerce_log_entry(r#"{"event_details":{"count":3,"ids":[1,2]}}"#);
        assert_eq!(coerced_json, r#"{"event_details":{"count":"3","ids":"[1,2]"}}"#);
    }

    #[test]
    fn coerce_node_removes_members_that_the_client_would_decode_incorrectly() {
        let coerced_json = coerce_log_entry(r#"{"ID":"b","acknowledgement_timeout":-1,"id":"a","teams":7}"#);
        assert_eq!(coerced_json, r#"{"id":"a"}"#);
    }
}
