//! The conversions of `annal-pagerduty`, with no server.

use annal_pagerduty::{LogEntryOptions, RequestTimeZone};
use annal_shared::{Entry, Time};
use serde_json::{Value, json};

use super::events::{
    build_audit_record, build_log_entry, build_pagerduty_reference, import_event, merge_fields,
};
use crate::harness::build_sample_entry_with;

fn build_named_reference(reference_type: &str, id: &str, name: &str) -> Value {
    json!({"type": reference_type, "id": id, "name": name})
}

fn get_id_time(entry: &Value) -> String {
    entry["id"].as_str().unwrap().parse::<annal_shared::EntryId>().unwrap().time().to_string()
}

#[test]
fn log_entry_maps_to_actor_subject_service_teams_and_time() {
    let entry = import_event(&build_log_entry());
    let related = [
        build_named_reference("service", "PS1", "Storage"),
        build_named_reference("team", "PT1", "Platform"),
        build_named_reference("team", "PT2", "Night shift"),
    ];
    let expected = json!({
        "id": entry["id"], "account": "acme", "type": "acknowledge", "summary": "Acknowledged by Grace",
        "subject": build_named_reference("incident", "PI9", "Disk is full"), "actor": build_named_reference("user", "PU7", "Grace"),
        "related": related, "details": build_log_entry(), "source": "pagerduty", "source_id": "R2XQ7LM",
    });
    assert_eq!((&entry, get_id_time(&entry).as_str()), (&expected, "2022-07-01T09:30:00.000Z"));
}

#[test]
fn audit_record_maps_to_actor_subject_request_and_time() {
    let entry = import_event(&build_audit_record());
    let expected = json!({
        "id": entry["id"], "account": "acme", "type": "update", "summary": "Updated Weekends by Grace",
        "subject": build_named_reference("escalation_policy", "PE4", "Weekends"), "actor": build_named_reference("user", "PU7", "Grace"),
        "related": [build_named_reference("team", "PT1", "Platform")], "details": build_audit_record(), "context": {"ip": "192.0.2.7"},
        "correlation_id": "r-17", "source": "pagerduty", "source_id": "k3-Vb_9",
    });
    assert_eq!((&entry, get_id_time(&entry).as_str()), (&expected, "2022-07-01T09:31:00.250Z"));
}

#[test]
fn id_depends_on_content_and_not_on_formatting() {
    let derive_id = |json: &str| annal_pagerduty::import_entry("acme", json).unwrap().id;
    let original_id = derive_id(
        r#"{"id":"A","type":"x","created_at":"2022-01-01T00:00:00Z","n":100000000000000000000001}"#,
    );
    let reformatted_json = "{\r\n \"n\": 100000000000000000000001, \"created_at\": \"2022-01-01T00:00:00Z\",\n \"type\": \"\\u0078\", \"id\": \"A\"}";
    assert_eq!(derive_id(reformatted_json), original_id);
    assert_eq!(derive_id(&reformatted_json.replace("T00:00:00Z", "T01:00:00+01:00")), original_id);
    assert_ne!(derive_id(&reformatted_json.replace("001", "002")), original_id);
}

#[test]
fn event_with_missing_fields_or_too_many_teams_is_accepted() {
    let agent = json!({"id": "PU7", "self": "https://pagerduty.invalid/users/PU7"});
    let teams: Vec<_> = (0..40)
        .map(|team_number| build_pagerduty_reference("team", &format!("T{team_number}"), "Team"))
        .collect();
    let entry = import_event(&merge_fields(
        build_log_entry(),
        json!({"id": null, "agent": agent, "incident": null, "teams": teams}),
    ));
    assert_eq!(entry["actor"], json!({"type": "user", "id": "PU7"}));
    assert_eq!((entry.get("subject"), entry.get("source_id")), (None, None));
    // An entry has at most 32 related references.
    assert_eq!(entry["related"].as_array().unwrap().len(), 32);
}

#[test]
fn invalid_event_is_rejected_with_the_field_name() {
    let build_event_json = |fields| merge_fields(build_log_entry(), fields).to_string();
    for (json, expected_message) in [
        (build_event_json(json!({"created_at": null})), "`created_at` is required"),
        (
            build_event_json(json!({"created_at": "2022-07-01 09:30"})),
            "`created_at` must be an RFC 3339 time",
        ),
        (
            build_event_json(json!({"created_at": "1969-07-01T09:30:00Z"})),
            "`created_at` must not be before 1970",
        ),
        (build_event_json(json!({"type": null})), "`type` is required"),
        (merge_fields(build_audit_record(), json!({"action": ""})).to_string(), "`action` is required"),
        (build_event_json(json!({})).replacen('{', r#"{"id":"twice","#, 1), "is repeated"),
        (build_event_json(json!({})) + r#","account":"globex""#, "is not valid JSON"),
        ("[]".to_owned(), "must be a JSON object"),
        ("[".repeat(100_000), "levels deep"),
    ] {
        let message = annal_pagerduty::import_entry("acme", &json).unwrap_err().to_string();
        assert!(message.contains(expected_message), "expected `{expected_message}` in `{message}`");
    }
}

#[test]
fn date_formats_of_collectors_are_parsed() {
    let paris_zone: RequestTimeZone = "Europe/Paris".parse().unwrap();
    for (bound_text, expected_utc) in [
        ("2022-07-01T17:00Z", "2022-07-01T17:00:00Z"),
        ("2022-07-01T03:30-07", "2022-07-01T10:30:00Z"),
        ("2022-07-01T17:00:00+0000", "2022-07-01T17:00:00Z"),
        ("2022-07-01T17:00:42.511+00:00", "2022-07-01T17:00:42.511Z"),
        ("2022-07-01T17:00:42.511001Z", "2022-07-01T17:00:42.512Z"),
        ("2022-07-01 17:00:37 +0000", "2022-07-01T17:00:37Z"),
        ("2022-07-01 17:00:37 -0700", "2022-07-02T00:00:37Z"),
        ("2022-07-01 17:00:37 UTC", "2022-07-01T17:00:37Z"),
        // An unescaped `+` in a query string is decoded as a space.
        ("2022-07-01T17:00:00 01:00", "2022-07-01T16:00:00Z"),
        ("2022-07-01 17:00:00  0100", "2022-07-01T16:00:00Z"),
        ("2022-07-01 17:00", "2022-07-01T15:00:00Z"),
        ("2022-01-01", "2021-12-31T23:00:00Z"),
    ] {
        assert_eq!(paris_zone.parse_range_bound(bound_text), expected_utc.parse::<Time>(), "{bound_text}");
    }
    assert!(
        paris_zone.parse_range_bound("9999-12-31").is_ok()
            && paris_zone.parse_range_bound("07/01/2022").is_err()
    );
}

#[test]
fn details_of_any_type_are_converted_to_types_that_the_go_client_decodes() {
    let details = r#"{"channel":{"type":7,"huge":1e400,"long":123456789012345678901234567890},"teams":3,
        "acknowledgement_timeout":1.5,"contexts":[{"href":{},"HREF":1},"x",null],"event_details":{"n":[1]}}"#;
    let json = build_sample_entry_with(1, json!({"details": 0}))
        .to_string()
        .replace(r#""details":0"#, &format!(r#""details":{details}"#));
    let entry = Entry::from_stored(json.as_bytes()).unwrap();

    let log_entry_json = serde_json::to_string(&annal_pagerduty::build_log_entry(
        &entry,
        &LogEntryOptions::default(),
        str::to_owned,
    ))
    .unwrap();
    assert!(
        log_entry_json
            .contains(r#""channel":{"huge":"1e400","long":123456789012345678901234567890,"type":"7"}"#),
        "{log_entry_json}"
    );
    let log_entry: Value = serde_json::from_str(&log_entry_json).unwrap();
    assert_eq!(log_entry["contexts"], json!([{"href": "{}"}]));
    assert_eq!(
        log_entry["event_details"],
        json!({"acknowledgement_timeout": "1.5", "n": "[1]", "teams": "3"})
    );
    assert_eq!((log_entry.get("acknowledgement_timeout"), &log_entry["teams"]), (None, &json!([])));

    let record = json!(annal_pagerduty::build_audit_record(&entry));
    assert!(record["details"]["fields"].as_array().unwrap().iter().all(|field| field["value"].is_string()));
}
