//! A masked value must not appear in the log or in an error message, or affect an ID.

use annal_publisher::{PreparedRecord, Publisher};
use annal_shared::mask::Mask;
use annal_shared::{EntryDraft, Role};
use serde_json::json;
use tempfile::TempDir;

use super::{build_mapped_format, build_pagerduty_format, import_file};
use crate::dev::{DevServer, collect_field};
use crate::harness::*;

fn build_entry_json(details: &str) -> String {
    format!(r#"{{"account":"acme","type":"note","details":{details}}}"#)
}

#[test]
fn mask_replaces_matching_keys_at_any_depth_and_preserves_other_content() {
    let mask = Mask::new(["password", "api_key", "Straße"]);
    // An empty `expected` means that the mask must not change `input_details`.
    for (input_details, expected) in [
        (r#"{"PassWord":"x","n":1.10}"#, r#"{"PassWord":"[masked]","n":1.10}"#),
        (
            r#"{"a":[{"API-Key":{"b":["}"]}},{"apiKey":7}]}"#,
            r#"{"a":[{"API-Key":"[masked]"},{"apiKey":"[masked]"}]}"#,
        ),
        (r#"{"p\u0061ssword" : null,"STRASSE":true}"#, r#"{"password":"[masked]","STRASSE":"[masked]"}"#),
        (
            r#"{"a":" [{\"password\": \"x\", \"n\": 1.10}]"}"#,
            r#"{"a":" [{\"password\":\"[masked]\", \"n\": 1.10}]"}"#,
        ),
        (
            r#"{"a":["{\"b\":\"{\\\"password\\\":7}\"}"]}"#,
            r#"{"a":["{\"b\":\"{\\\"password\\\":\\\"[masked]\\\"}\"}"]}"#,
        ),
        (r#"{"a":"{\"password\":\"cut sho","b":1}"#, r#"{"a":"{\"password\":\"[masked]\"","b":1}"#),
        (r#"{"a":"[\"é\", {\"b\": \"password\"}] \"open"}"#, ""),
        (r#"{"a":"password","b":"\\","c":"\"password\":1","passwords":2}"#, ""),
    ] {
        let record = EntryDraft::parse_masked(build_entry_json(input_details).as_bytes(), &mask)
            .and_then(|draft| PreparedRecord::from_draft(draft, &mask))
            .unwrap();
        let expected = if expected.is_empty() { input_details } else { expected };
        assert!(record.value().ends_with(&format!("\"details\":{expected}}}")), "{}", record.value());
    }
    let repeated_key_json = build_entry_json(r#"{"password":{"hunter2":1,"hunter2":2}}"#);
    let error_message =
        EntryDraft::parse_masked(repeated_key_json.as_bytes(), &mask).unwrap_err().to_string();
    assert!(error_message.starts_with("`details.password` is repeated"), "{error_message}");
}

#[test]
fn imported_entry_and_its_id_do_not_depend_on_the_masked_value() {
    let build_format = |details| {
        build_mapped_format(&format!(
            "mask = ['password']\n[entry]\ncreated_at = '.at'\ntype = '.type'\n{details}"
        ))
    };
    let event = json!({"at": 1772600767, "type": "a", "user": {"Password": "hunter2"}});
    let log_entry =
        json!({"created_at": "2026-03-04T05:06:07Z", "type": "a", "channel": {"password": "hunter2"}});
    let json_in_csv = "at,type,new_values\n1772600767,a,\"{\"\"password\"\":\"\"hunter2\"\"}\"";
    for (format, file) in [
        (build_format("details = '.'"), event.to_string()),
        (build_format(""), event.to_string()),
        (
            build_format("details.password = '.pin | ascii_upcase'"),
            "at,type,pin\n1772600767,a,hunter2".to_owned(),
        ),
        (build_format("details = '.'"), "at,type,PASS WORD\n1772600767,a,hunter2".to_owned()),
        (build_format("details = '.'"), json_in_csv.to_owned()),
        (build_format(""), json_in_csv.to_owned()),
        (build_format("details = '.user = \"[masked]\"'"), event.to_string().replace("Password", "secret")),
        (build_pagerduty_format(&["password"]), log_entry.to_string()),
    ] {
        let [first_result, second_result] = ["hunter2", "hunter3"]
            .map(|secret| import_file(&format, file.replace("hunter2", secret)).parse_entries());
        assert_eq!((first_result.len(), &first_result), (1, &second_result), "{file}");
        assert_ne!(
            import_file(&format, file.replace("\"a\"", "\"b\"").replace(",a,", ",b,")).parse_entries()[0]["id"],
            first_result[0]["id"]
        );
    }
}

#[test]
fn masked_event_retains_its_id_when_its_keys_are_reordered() {
    let members = [r#""created_at":"2026-03-04T05:06:07Z""#, r#""type":"a""#, r#""pin":1"#];
    let map_toml = "mask = ['pin']\n[entry]\ncreated_at = '.created_at'\ntype = '.type'\ndetails = '.'";
    for format in [build_mapped_format(map_toml), build_pagerduty_format(&["pin"])] {
        let [first_result, second_result] = [[0, 1, 2], [2, 1, 0]].map(|order| {
            import_file(&format, format!("{{{}}}", order.map(|index| members[index]).join(",")))
                .parse_entries()
                .remove(0)
        });
        assert_eq!((&first_result, &first_result["details"]["pin"]), (&second_result, &json!("[masked]")));
    }
}

#[tokio::test]
async fn gateway_and_commands_apply_the_mask() {
    let dev_server = DevServer::start_in(TempDir::new().unwrap(), &["--mask", "password,pin"]).await;
    let details = json!({"PIN": 1, "a": [{"card": 2}]});
    let build_sent_entry = |entry_number| build_sample_entry_with(entry_number, json!({"details": details}));
    dev_server.publish_entries([build_sent_entry(1)]).await;
    dev_server
        .build_annal_command("publish --mask card -")
        .stdin(build_sent_entry(2).to_string())
        .run()
        .await
        .assert_success();
    let row = json!({"id": 1, "created_at": get_entry_time(3), "action": "a", "user_id": 7, "object_id": 9, "details": details});
    let import =
        dev_server.build_annal_command("import --account acme --map table -").env("ANNAL_MASK", "x, card");
    import.stdin(row.to_string()).run().await.assert_success();

    let fully_masked = json!({"PIN": "[masked]", "a": [{"card": "[masked]"}]});
    let served_details = collect_field(&dev_server.list_entries(ENTRIES_PATH).await, "details");
    assert_eq!(served_details, json!([fully_masked, fully_masked, {"PIN": "[masked]", "a": [{"card": 2}]}]));
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn publisher_applies_the_mask_before_sending_to_kafka() {
    let log = TestLog::new(1).await;
    let publisher = Publisher::new(&log.build_kafka_settings()).unwrap().masking(Mask::new(["password"]));
    let entry = annal_publisher::entry("acme", "note").details(json!({"password": "hunter2"}));
    let record =
        PreparedRecord::from_draft(EntryDraft::parse(entry.to_json().as_bytes()).unwrap(), &Mask::default())
            .unwrap();

    publisher.publish(entry).unwrap().await.unwrap();
    publisher.append_records(Role::Entries, &[record]).await.unwrap();

    let records = log.build_kcat_command().args(["-C", "-e", "-q"]).run().await.parse_json_lines();
    assert_eq!(collect_field(&records, "details"), json!(vec![json!({"password": "[masked]"}); 2]));
}
