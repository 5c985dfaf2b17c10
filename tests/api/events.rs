//! Synthetic events in PagerDuty's formats.

use serde_json::{Value, json};

pub fn build_pagerduty_reference(resource_type: &str, id: &str, summary: &str) -> Value {
    let link = format!("https://pagerduty.invalid/{resource_type}s/{id}");
    json!({"id": id, "type": format!("{resource_type}_reference"), "summary": summary, "self": link, "html_url": null})
}

pub fn build_log_entry() -> Value {
    json!({
        "id": "R2XQ7LM",
        "type": "acknowledge_log_entry",
        "summary": "Acknowledged by Grace",
        "self": "https://pagerduty.invalid/log_entries/R2XQ7LM",
        "html_url": null,
        "created_at": "2022-07-01T09:30:00Z",
        "agent": build_pagerduty_reference("user", "PU7", "Grace"),
        "channel": {"type": "mobile", "summary": "From the train"},
        "service": build_pagerduty_reference("service", "PS1", "Storage"),
        "incident": build_pagerduty_reference("incident", "PI9", "Disk is full"),
        "teams": [build_pagerduty_reference("team", "PT1", "Platform"), build_pagerduty_reference("team", "PT2", "Night shift")],
        "contexts": [],
        "acknowledgement_timeout": 1800,
        "event_details": {},
    })
}

pub fn build_audit_record() -> Value {
    json!({
        "id": "k3-Vb_9",
        "execution_time": "2022-07-01T09:31:00.250Z",
        "action": "update",
        "actors": [build_pagerduty_reference("user", "PU7", "Grace")],
        "method": {"type": "api_token", "truncated_token": "9fQx"},
        "execution_context": {"request_id": "r-17", "remote_address": "192.0.2.7"},
        "root_resource": build_pagerduty_reference("escalation_policy", "PE4", "Weekends"),
        "details": {
            "resource": build_pagerduty_reference("escalation_policy", "PE4", "Weekends"),
            "fields": [{"name": "num_loops", "value": "2", "before_value": null}],
            "references": [{"name": "teams", "added": [build_pagerduty_reference("team", "PT1", "Platform")]}],
        },
    })
}

/// Returns `event` with `fields` added or replaced.
pub fn merge_fields(mut event: Value, fields: Value) -> Value {
    event.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    event
}

/// Converts `event` to an entry of the account `acme`, as an import does.
pub fn import_event(event: &Value) -> Value {
    serde_json::from_str(&annal_pagerduty::import_entry("acme", &event.to_string()).unwrap().to_json())
        .unwrap()
}
