//! The built-in maps, on events in each source system's format.

use serde_json::{Value, json};

use super::{build_mapped_format, get_id_time, import_file};

const EVENT_TIME: &str = "2026-03-04T05:06:07.000Z";

/// Asserts that `map_name` converts `file_content` to entries at [`EVENT_TIME`] that match `expected_lines`, whose format is
/// `type by actor on subject [related] outcome`. Returns the entries.
#[track_caller]
fn assert_mapped(map_name: &str, file_content: Value, expected_lines: &[&str]) -> Vec<Value> {
    let format_field = |value: &Value| value.as_str().unwrap_or("-").to_owned();
    let format_reference = |reference: &Value| {
        format!("{}={}", format_field(&reference["type"]), format_field(&reference["id"]))
    };
    let entries = import_file(&build_mapped_format(map_name), file_content.to_string()).parse_entries();
    let lines = entries.iter().map(|entry| {
        assert_eq!(get_id_time(entry), EVENT_TIME);
        let related: Vec<_> =
            entry["related"].as_array().into_iter().flatten().map(format_reference).collect();
        let actor = format_reference(&entry["actor"]);
        let subject = format_reference(&entry["subject"]);
        format!(
            "{} by {actor} on {subject} [{}] {}",
            format_field(&entry["type"]),
            related.join(" "),
            format_field(&entry["outcome"])
        )
    });
    assert_eq!(lines.collect::<Vec<_>>(), expected_lines);
    entries
}

#[test]
fn cloudtrail_map_extracts_actor_resources_and_outcome() {
    let user = json!({"type": "IAMUser", "accountId": "1", "userName": "kim"});
    let role = json!({"type": "AssumedRole", "arn": "arn:aws:sts::1:assumed-role/ci/run"});
    let records = json!([
        {"eventTime": EVENT_TIME, "eventName": "ConsoleLogin", "userIdentity": user, "responseElements": {"ConsoleLogin": "Failure"}},
        {"eventTime": EVENT_TIME, "eventName": "AddUserToGroup", "userIdentity": role, "errorCode": "AccessDenied",
         "requestParameters": {"userName": "lee", "groupName": "ops"}},
        {"eventTime": EVENT_TIME, "eventName": "StopInstances", "userIdentity": role,
         "requestParameters": {"instancesSet": {"items": [{"instanceId": "i-1"}, {"instanceId": "i-2"}]}}},
        {"eventTime": EVENT_TIME, "eventName": "AssumeRole", "userIdentity": {"invokedBy": "ec2.amazonaws.com"},
         "resources": [{"type": "AWS::IAM::Role", "ARN": "arn:r"}, {"ARN": "arn:k"}],
         "responseElements": {"credentials": {"sessionToken": "hunter2"}}},
        {"eventTime": EVENT_TIME, "eventName": "Odd", "requestParameters": "too large", "responseElements": "text"},
    ]);
    let entries = assert_mapped(
        "cloudtrail",
        json!({"Records": records}),
        &[
            "ConsoleLogin by IAMUser=arn:aws:iam::1:user/kim on -=- [] failure",
            "AddUserToGroup by AssumedRole=arn:aws:sts::1:assumed-role/ci/run on AWS::IAM::User=lee [AWS::IAM::Group=ops] failure",
            "StopInstances by AssumedRole=arn:aws:sts::1:assumed-role/ci/run on AWS::EC2::Instance=i-1 [AWS::EC2::Instance=i-2] success",
            "AssumeRole by AWSService=ec2.amazonaws.com on AWS::IAM::Role=arn:r [AWS::Resource=arn:k] success",
            "Odd by -=- on -=- [] success",
        ],
    );
    assert_eq!(entries[0]["details"], records[0]);
    assert_eq!(entries[3]["details"]["responseElements"]["credentials"]["sessionToken"], "[masked]");
}

#[test]
fn okta_map_extracts_actor_targets_and_outcome() {
    let events = json!([
        {"published": EVENT_TIME, "eventType": "group.user_membership.add", "actor": {"type": "User", "id": "00u1"},
         "target": [{"type": "User", "id": "00u2"}, {"type": "UserGroup", "id": "00g1"}], "outcome": {"result": "SUCCESS"}},
        {"published": EVENT_TIME, "eventType": "user.session.start", "actor": {"type": "User", "id": "00u1"},
         "target": null, "outcome": {"result": "DENY"}},
        {"published": EVENT_TIME, "eventType": "policy.evaluate_sign_on", "target": [], "outcome": {"result": "CHALLENGE"}},
    ]);
    assert_mapped(
        "okta",
        events,
        &[
            "group.user_membership.add by User=00u1 on User=00u2 [UserGroup=00g1] success",
            "user.session.start by User=00u1 on -=- [] failure",
            "policy.evaluate_sign_on by -=- on -=- [] -",
        ],
    );
}

#[test]
fn github_map_extracts_actor_repository_and_organization() {
    let events = json!([
        {"@timestamp": 1772600767000_u64, "action": "repo.add_member", "actor": "kim", "user": "lee", "repo": "o/r", "org": "o"},
        {"created_at": 1772600767000_u64, "action": "org.update", "user": "", "org": "o"},
    ]);
    assert_mapped(
        "github",
        events,
        &[
            "repo.add_member by user=kim on repository=o/r [user=lee organization=o] -",
            "org.update by -=- on organization=o [] -",
        ],
    );
}

#[test]
fn kubernetes_map_extracts_user_object_and_impersonator() {
    let audit_events = json!([
        {"requestReceivedTimestamp": EVENT_TIME, "stageTimestamp": "2026-03-04T05:06:09Z", "verb": "create", "user": {"username": "root"},
         "impersonatedUser": {"username": "kim"}, "objectRef": {"resource": "secrets", "namespace": "shop", "name": "db"},
         "requestObject": {"data": {"key": "hunter2"}}, "responseStatus": {"code": 201}},
        {"timestamp": EVENT_TIME, "verb": "list", "user": {"username": "lee"}, "objectRef": {"resource": "nodes"}, "responseStatus": {"code": 403}},
        {"requestReceivedTimestamp": EVENT_TIME, "verb": "get", "user": {"username": "lee"}, "stage": "RequestReceived"},
    ]);
    let entries = assert_mapped(
        "kubernetes",
        json!({"kind": "EventList", "items": audit_events}),
        &[
            "create by user=kim on secrets=shop/db [namespaces=shop] success",
            "list by user=lee on nodes=* [] failure",
            "get by user=lee on -=- [] -",
        ],
    );
    assert_eq!(entries[0]["impersonator"]["id"], "root");
    assert_eq!(entries[0]["details"]["requestObject"], "[masked]");
    assert_eq!((&entries[1]["details"], entries[1].get("impersonator")), (&audit_events[1], None));
}

#[test]
fn table_map_extracts_references_and_preserves_other_columns() {
    let csv_text = format!(
        "id,created_at,action,user_id,object_type,object_id,details,shop\n\
         9,{EVENT_TIME},ship,4,order,71,\"{{\"\"total\"\": 1.10}}\",north\n\
         10,{EVENT_TIME},sweep,NULL,,,by hand,\\N\n"
    );
    let result = import_file(&build_mapped_format("table"), csv_text);
    let entries = result.parse_entries();
    assert!(
        result.records[0].contains(r#""details":{"total":1.10,"columns":{"shop":"north"}}"#),
        "{result:?}"
    );
    assert_eq!([&entries[0]["actor"]["id"], &entries[0]["subject"]["id"]], ["4", "71"]);
    assert_eq!((entries[1].get("actor"), &entries[1]["details"]["text"]), (None, &json!("by hand")));
}
