//! The forms in which services deliver events: envelopes, consoles' CSV files, and unknown forms.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::{build_mapped_format, compress_gzip, import_file};
use crate::harness::{Program, build_annal_command};

const TIME: &str = "2026-03-04T05:06:07.120000Z";

fn build_cloudtrail_event() -> Value {
    json!({"eventID": "e-1", "eventTime": TIME, "eventName": "AssumeRole", "eventSource": "sts.amazonaws.com",
           "userIdentity": {"type": "IAMUser", "arn": "arn:aws:iam::1:user/pat"},
           "requestParameters": {"roleArn": "arn:aws:iam::1:role/deploy"},
           "responseElements": {"credentials": {"sessionToken": "hunter2"}}})
}

fn build_kubernetes_event() -> Value {
    json!({"kind": "Event", "apiVersion": "audit.k8s.io/v1", "level": "Metadata", "auditID": "k-1",
           "stage": "ResponseComplete", "requestURI": "/api/v1/namespaces/shop/pods/web", "verb": "delete",
           "user": {"username": "pat"}, "sourceIPs": ["192.0.2.7"], "userAgent": "kubectl",
           "objectRef": {"resource": "pods", "namespace": "shop", "name": "web"}, "responseStatus": {"code": 200},
           "requestReceivedTimestamp": TIME, "stageTimestamp": "2026-03-04T05:06:08.000000Z"})
}

fn build_okta_event() -> Value {
    json!({"uuid": "o-1", "published": TIME, "eventType": "group.user_membership.add",
           "actor": {"id": "00u1", "displayName": "Pat"}, "client": {"ipAddress": "192.0.2.7"},
           "outcome": {"result": "SUCCESS"},
           "target": [{"id": "00u2", "type": "User"}, {"id": "00g1", "type": "UserGroup"}]})
}

/// Wraps `messages` in the envelope of a CloudWatch Logs subscription.
fn wrap_in_subscription(messages: &[&str]) -> Value {
    let log_events: Vec<_> =
        messages.iter().map(|message| json!({"id": "1", "timestamp": 1, "message": message})).collect();
    json!({"messageType": "DATA_MESSAGE", "logGroup": "audit", "logEvents": log_events})
}

/// Compresses `value` with gzip, and encodes the result as base64.
fn encode_payload(value: &Value) -> String {
    STANDARD.encode(compress_gzip(&value.to_string()))
}

/// Asserts that `map_name` converts each of `files` to exactly the entry of the bare `event`.
#[track_caller]
fn assert_same_entry(map_name: &str, event: &Value, files: &[impl ToString]) {
    let format = build_mapped_format(map_name);
    let expected = import_file(&format, event.to_string()).parse_entries();
    assert_eq!(expected.len(), 1);
    for file in files.iter().map(ToString::to_string) {
        assert_eq!(import_file(&format, &file).parse_entries(), expected, "{file}");
    }
}

#[test]
fn aws_envelopes_produce_the_entry_of_the_bare_event() {
    let cases = [
        ("cloudtrail", build_cloudtrail_event()),
        ("kubernetes", build_kubernetes_event()),
        ("okta", build_okta_event()),
    ];
    for (map_name, event) in cases {
        let subscription = wrap_in_subscription(&[&event.to_string()]);
        let payload = encode_payload(&subscription);
        let event_bridge = json!({"detail-type": "Event", "resources": [], "detail": event});
        let files = [
            json!({"awslogs": {"data": payload}}),
            json!({"Records": [{"eventID": "shard:1", "eventName": "aws:kinesis:record", "kinesis": {"data": payload}}]}),
            json!({"Records": [{"PartitionKey": "p", "Data": payload}]}),
            json!({"records": [{"recordId": "1", "data": STANDARD.encode(event_bridge.to_string())}]}),
            json!({"events": [{"timestamp": 1, "message": event.to_string(), "eventId": "1"}], "nextToken": "t"}),
            json!({"awslogs": {"data": encode_payload(&wrap_in_subscription(&[&event_bridge.to_string()]))}}),
            subscription,
            event_bridge,
        ];
        assert_same_entry(map_name, &event, &files);
    }
}

#[test]
fn lookup_events_and_event_hooks_produce_the_entry_of_the_bare_event() {
    let event = build_cloudtrail_event();
    let page = json!({"Events": [{"EventId": "e-1", "EventName": "AssumeRole", "CloudTrailEvent": event.to_string()}]});
    assert_same_entry("cloudtrail", &event, &[page]);
    let event = build_okta_event();
    assert_same_entry(
        "okta",
        &event,
        &[json!({"eventType": "com.okta.event_hook", "data": {"events": [event]}})],
    );
}

#[test]
fn firehose_file_preserves_the_order_of_events_and_skips_other_messages() {
    let [first_event, second_event] =
        ["k-1", "k-2"].map(|id| build_kubernetes_event().to_string().replace("k-1", id));
    let control_message =
        wrap_in_subscription(&["CWL CONTROL MESSAGE: Checking health of destination Firehose."]);
    let data_message =
        wrap_in_subscription(&[&first_event, "I0304 05:06:07.000000 10 leader elected", &second_event]);
    let gzip_members = [control_message, json!({"awslogs": {"data": encode_payload(&data_message)}})]
        .map(|record| compress_gzip(&record.to_string()));
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, &gzip_members.concat()).unwrap();
    let result = import_file(&build_mapped_format("kubernetes"), encoder.finish().unwrap());
    let source_ids: Vec<_> = result.parse_entries().iter().map(|entry| entry["source_id"].clone()).collect();
    assert_eq!(source_ids, ["k-1", "k-2"]);
    assert_eq!(result.skipped_count, 2);
}

#[test]
fn compressed_payload_is_split_into_chunks_of_bounded_size() {
    let message = build_cloudtrail_event().to_string();
    let file = json!({"awslogs": {"data": encode_payload(&wrap_in_subscription(&[message.as_str(); 6000]))}});
    let mut chunk_count = 0;
    annal_ingest::files::read_chunks(file.to_string().as_bytes(), &build_mapped_format("cloudtrail"), |_| {
        chunk_count += 1;
        true
    })
    .unwrap();
    assert!(chunk_count >= 3, "the payload has {chunk_count} chunks, expected at least 3");
}

#[test]
fn corrupt_payload_is_an_error() {
    let payload = encode_payload(&wrap_in_subscription(&["{}"]));
    let file = json!({"awslogs": {"data": payload[..24]}}).to_string();
    import_file(&build_mapped_format("cloudtrail"), file)
        .assert_errors(&["not valid JSON", "payload is corrupt"]);
}

#[test]
fn aks_forms_produce_the_entry_of_the_bare_event() {
    let event = build_kubernetes_event();
    let audit_record = json!({"category": "kube-audit", "properties": {"log": event.to_string()}});
    let scheduler_record = json!({"category": "kube-scheduler", "properties": {"log": "bound pod"}});
    let row = json!({"Level": "Metadata", "AuditId": "k-1", "Stage": "ResponseComplete", "Verb": "delete",
        "RequestUri": event["requestURI"], "User": event["user"].to_string(), "SourceIps": event["sourceIPs"],
        "UserAgent": "kubectl", "ObjectRef": event["objectRef"], "ResponseStatus": event["responseStatus"],
        "RequestObject": null, "RequestReceivedTime": "2026-03-04T05:06:07.12Z",
        "StageReceivedTime": "2026-03-04T05:06:08Z", "PodName": "kube-apiserver"});
    let (column_names, cells): (Vec<_>, Vec<_>) = row.as_object().unwrap().iter().unzip();
    let columns: Vec<_> = column_names.iter().map(|name| json!({"name": name})).collect();
    let files = [
        json!({"records": [audit_record, scheduler_record]}),
        json!([{"Category": "kube-audit-admin", "log_s": event.to_string()}]),
        json!({"tables": [{"columns": columns, "rows": [cells]}]}),
        row,
    ];
    assert_same_entry("kubernetes", &event, &files);
}

#[test]
fn gke_entry_produces_the_fields_of_the_bare_event() {
    let build_log_entry = |method: &str, resource: &str, status_code: u8| {
        json!({"insertId": "k-1", "timestamp": TIME, "protoPayload": {
            "serviceName": "k8s.io", "methodName": method, "resourceName": resource, "status": {"code": status_code},
            "authenticationInfo": {"principalEmail": "pat"}, "request": {"data": "hunter2"},
            "requestMetadata": {"callerIp": "192.0.2.7", "callerSuppliedUserAgent": "kubectl"}}})
    };
    let format = build_mapped_format("kubernetes");
    let file = json!([
        build_log_entry("io.k8s.core.v1.pods.delete", "core/v1/namespaces/shop/pods/web", 0),
        build_log_entry("io.k8s.core.v1.secrets.update", "core/v1/namespaces/shop/secrets/db", 7),
        build_log_entry("io.k8s.core.v1.namespaces.delete", "core/v1/namespaces/shop", 0),
    ]);
    let result = import_file(&format, file.to_string());
    let entries = result.parse_entries();
    let expected = &import_file(&format, build_kubernetes_event().to_string()).parse_entries()[0];
    for field in ["type", "actor", "subject", "related", "summary", "outcome", "context", "source_id"] {
        assert_eq!(entries[0][field], expected[field], "{field}");
    }
    assert_eq!(entries[1]["outcome"], "failure");
    assert!(!result.records[1].contains("hunter2"), "{}", result.records[1]);
    assert_eq!(entries[2]["subject"], json!({"type": "namespaces", "id": "shop"}));
}

#[test]
fn okta_console_csv_is_rebuilt_as_the_event() {
    let file = format!(
        "event_type,uuid,timestamp,outcome.result,outcome.reason,actor.id,actor.display_name,client.ip_address,\
         target0.id,target0.type,target1.id,target1.type,target2.id\n\
         group.user_membership.add,o-1,{TIME},SUCCESS,,00u1,Pat,192.0.2.7,00u2,User,00g1,UserGroup,\n"
    );
    assert_same_entry("okta", &build_okta_event(), &[file]);
}

#[test]
fn cloudtrail_console_csv_has_an_actor_and_a_subject() {
    let file = format!(
        r#"User name,Event time,Event source,Event name,Source IP address,Error code,Resources,Event ID
pat,{TIME},s3.amazonaws.com,DeleteBucket,192.0.2.7,AccessDenied,"[{{""resourceType"":""AWS::S3::Bucket"",""resourceName"":""logs""}}]",e-1
,{TIME},kms.amazonaws.com,RotateKey,kms.amazonaws.com,,[],e-2
"#
    );
    let entries = import_file(&build_mapped_format("cloudtrail"), file).parse_entries();
    assert_eq!(entries[0]["actor"]["id"], "pat");
    assert_eq!(entries[0]["subject"], json!({"type": "AWS::S3::Bucket", "id": "arn:aws:s3:::logs"}));
    assert_eq!(entries[0]["outcome"], "failure");
    assert_eq!(entries[1]["actor"], json!({"type": "AWSService", "id": "kms.amazonaws.com"}));
}

#[tokio::test]
async fn trail_directory_imports_insights_and_skips_digests() {
    let insight = json!({"eventID": "i-1", "eventTime": TIME, "insightDetails":
        {"state": "Start", "eventSource": "iam.amazonaws.com", "eventName": "CreateUser", "insightType": "ApiCallRateInsight"}});
    let directory = tempfile::tempdir().unwrap();
    for (path, content) in [
        ("1/CloudTrail/eu-west-1/a.json.gz", json!({"Records": [build_cloudtrail_event()]})),
        ("1/CloudTrail-Digest/eu-west-1/b.json.gz", json!({"digestEndTime": TIME, "logFiles": []})),
        ("1/CloudTrail-Insight/eu-west-1/c.json.gz", json!({"Records": [insight]})),
        ("1/.DS_Store", json!("binary")),
    ] {
        let path = directory.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, compress_gzip(&content.to_string())).unwrap();
    }
    let command_output = build_check_command(directory.path()).run().await;
    assert!(command_output.stdout.contains(r#""type":"ApiCallRateInsight""#), "{}", command_output.stdout);
    command_output.assert_output(0, &["Skipped 1 record", "2 entries would be published"]);
}

#[tokio::test]
async fn unknown_form_is_reported_once_for_a_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "{\"envelope\": {\"eventName\": \"CreateUser\"}}\n".repeat(5000)).unwrap();
    let command_output = build_check_command(file.path()).run().await;
    assert_eq!(command_output.stderr.matches("unknown form").count(), 1, "{}", command_output.stderr);
    command_output.assert_output(1, &["lookup-events", "5000 not"]);
}

#[test]
fn form_that_returns_its_input_is_an_error() {
    let map_toml = "forms = [{name = 'loop', when = '.', events = '.'}]\n[entry]\ntype = '.type'";
    import_file(&build_mapped_format(map_toml), "{}").assert_errors(&["more than 8 nested forms"]);
}

fn build_check_command(path: &std::path::Path) -> Program {
    build_annal_command(&["import", "--account", "acme", "--map", "cloudtrail", "--check"]).args([path])
}

#[test]
fn wrapper_that_repeats_a_key_or_is_too_deep_produces_the_entry_of_its_event() {
    let format = build_mapped_format("cloudtrail");
    let event = format!(r#"{{"eventTime":"{TIME}","eventName":"Ping","note":1,"note":2}}"#);
    let expected = import_file(&format, &event).parse_entries();
    assert_eq!(expected[0]["reduced"], json!(["repeated_key"]));
    let event_string = json!(event);
    let deep_array = "[".repeat(300) + &"]".repeat(300);
    for wrapper in [
        format!(r#"{{"id":"1","id":"2","detail":{event}}}"#),
        format!(r#"{{"before":{deep_array},"detail":{event},"after":{deep_array}}}"#),
        format!(r#"{{"id":"1","id":"2","message":{event_string}}}"#),
        format!(r#"{{"Resources":{deep_array},"CloudTrailEvent":{event_string}}}"#),
        // This form outputs the event as an object, so the repeated key is part of the wrapper.
        format!(r#"{{"CloudTrailEvent":{event}}}"#),
    ] {
        assert_eq!(import_file(&format, &wrapper).parse_entries(), expected, "{wrapper}");
    }
}

#[test]
fn unknown_form_error_lists_each_wrapper_key_once() {
    let result = import_file(&build_mapped_format("cloudtrail"), r#"{"body":"text"}"#);
    assert_eq!(result.errors[0].matches("`Records`").count(), 1, "{result:?}");
}
