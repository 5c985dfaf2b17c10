//! `annal redact --value`, and what other redactions say that they leave, against `annal dev`.

use annal_store::Database;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::person::*;
use crate::dev::{DevServer, REDACTIONS_PATH, collect_field};
use crate::harness::*;

const NOTES_PATH: &str = "/v1/accounts/acme/entries?order=asc&q=-type:annal.*";

fn build_redact_command(dev_server: &DevServer, options: &str) -> Program {
    dev_server.build_annal_command(&format!("redact --reason Request-118 {options}")).args(VALUE_ARGS)
}

#[tokio::test]
async fn value_redaction_removes_a_person_and_retains_the_rest() {
    let dev_server = DevServer::start().await;
    dev_server.publish_entries(ACCOUNTS.into_iter().flat_map(build_person_entries)).await;
    dev_server.publish_entries([build_sample_entry(20)]).await;

    let dry_run_result =
        build_redact_command(&dev_server, "--account acme --dry-run").run().await.parse_json_lines();
    assert_eq!(dry_run_result[0]["entry_count"], PERSON_ENTRY_COUNT);
    build_redact_command(&dev_server, "--account acme")
        .run()
        .await
        .assert_output(1, &["12 entries", "nothing was done"]);
    assert!(contains_person(&dev_server.get_entry(1).await.to_string()));

    let output = build_redact_command(&dev_server, "--account acme --yes").run().await;
    assert!(output.stderr.contains("No occurrence remains"), "{}", output.stderr);
    assert_eq!(output.parse_json_lines()[0]["remaining_count"], 0);
    let entries = dev_server.list_entries(NOTES_PATH).await;
    let pseudonym = entries[0]["actor"]["id"].as_str().unwrap();
    assert_eq!(entries[1]["actor"]["id"], "bob");
    assert_eq!(entries[3]["summary"], "Bob invited *************** today");
    assert_eq!(entries[4]["details"]["roles"]["bob@example.com"], "viewer");
    assert_eq!(entries[5]["details"]["phones"], json!(["*********", 42]));
    assert_eq!(entries[8]["correlation_id"], "login-********************-7");
    assert_eq!(collect_field(&entries[11..], "redacted"), json!([true, null]));
    assert_eq!(
        dev_server.list_entry_numbers(&format!("/v1/accounts/acme/timelines/user/{pseudonym}")).await,
        [3, 2]
    );
    assert_person_absent(
        &Value::from(dev_server.list_entries(ENTRIES_PATH).await).to_string(),
        "acme's entries",
    );
    let other_entries = Value::from(dev_server.list_entries("/v1/accounts/globex/entries").await);
    assert!(contains_person(&other_entries.to_string()));

    let all_accounts_result =
        build_redact_command(&dev_server, "--all-accounts --yes").run().await.parse_json_lines();
    assert_eq!(all_accounts_result[0]["entry_count"], 2 * PERSON_ENTRY_COUNT);
    let database = Database::from_sqlite_path(&dev_server.get_data_directory().join("annal.db"));
    wait_until("the segments to be rewritten", async || {
        (!contains_person(&read_segment_text(&database).await)).then_some(())
    })
    .await;
    assert_person_absent(&dev_server.server.read_log(), "the server's log");
    build_redact_command(&dev_server, "--all-accounts --yes")
        .run()
        .await
        .assert_output(0, &["No occurrence"]);
}

#[tokio::test]
async fn g5_a_republished_copy_does_not_restore_a_value_or_become_a_conflict() {
    let dev_server = DevServer::start().await;
    dev_server.publish_entries(build_person_entries("acme")).await;
    // Only the conflicting copy of entry 20 has a value, and only the entry of ID 4.
    let conflicts = [(20, "Call 5559876543 back"), (4, "Another text")]
        .map(|(entry_number, summary)| build_sample_entry_with(entry_number, json!({"summary": summary})));
    dev_server.publish_entries([build_sample_entry(20)].into_iter().chain(conflicts.clone())).await;
    build_redact_command(&dev_server, "--account acme --yes").run().await.assert_success();
    let expected_entries = dev_server.list_entries(NOTES_PATH).await;

    dev_server.publish_entries(build_person_entries("acme").into_iter().chain(conflicts)).await;

    assert_eq!(dev_server.list_entries(NOTES_PATH).await, expected_entries);
    assert_eq!(strip_server_fields(dev_server.get_entry(20).await), build_sample_entry(20));
    let rejects =
        dev_server.api_client.list_all_pages("/v1/accounts/acme/rejects?order=asc", "rejects").await;
    let decode_bytes = |reject: &Value| STANDARD.decode(reject["bytes_base64"].as_str().unwrap()).unwrap();
    let rejects_json = String::from_utf8(rejects.iter().flat_map(decode_bytes).collect()).unwrap();
    assert_eq!(rejects.len(), 2, "{rejects_json}");
    assert!(
        rejects_json.contains("Call ********** back") && rejects_json.contains("Another text"),
        "{rejects_json}"
    );
    build_redact_command(&dev_server, "--account acme --yes")
        .run()
        .await
        .assert_output(0, &["No occurrence"]);
}

#[tokio::test]
async fn value_redaction_covers_entries_that_a_floor_hides() {
    let dev_server = DevServer::start().await;
    dev_server.publish_entries(build_person_entries("acme")).await;
    dev_server.publish_entries([build_sample_entry_with(1, json!({"summary": "5559876543"}))]).await;
    let floor = dev_server.post_erasure(json!({"before": get_entry_time(100)})).await;

    let result = build_redact_command(&dev_server, "--account acme --yes").run().await.parse_json_lines();
    let cancel_command = format!("prune --yes --cancel {}", floor["id"].as_str().unwrap());
    dev_server.build_annal_command(&cancel_command).run().await.assert_success();

    assert_eq!([&result[0]["entry_count"], &result[0]["reject_count"]], [PERSON_ENTRY_COUNT, 1]);
    let entries = dev_server.list_entries(NOTES_PATH).await;
    assert_eq!(entries.len(), PERSON_ENTRY_COUNT);
    assert_person_absent(&Value::from(entries).to_string(), "the revealed entries");
    assert_person_absent(
        &dev_server.api_client.get("/v1/accounts/acme/rejects").await.body_text,
        "the revealed rejects",
    );
}

#[tokio::test]
async fn redaction_prints_the_command_that_removes_the_surviving_value() {
    let dev_server = DevServer::start().await;
    let build_entry = |(entry_number, user_id)| {
        build_sample_entry_with(
            entry_number,
            json!({"actor": {"type": "user", "id": user_id}, "summary": "Secret"}),
        )
    };
    dev_server.publish_entries([(1, "U42"), (2, "U421"), (3, "XU42")].map(build_entry)).await;
    let redact_options = "redact --account acme --reason why";
    let run_redaction =
        async |options| dev_server.build_annal_command(&format!("{redact_options} {options}")).run().await;

    run_redaction("--value U42 --dry-run").await.assert_output(0, &["inside a longer word", "--whole-word"]);
    let suggested_options = "--value U42 --whole-word";
    run_redaction("--actor user:U42 --yes")
        .await
        .assert_output(0, &["remains in 1 entry (actor.id)", suggested_options]);
    let unrelated_output = run_redaction("-q Secret --dry-run").await.assert_exit_code(0);
    assert!(!unrelated_output.stderr.contains("remains in"), "{}", unrelated_output.stderr);
    run_redaction("--value U42 --whole-word --yes").await.assert_success();

    assert_ne!(dev_server.get_entry(1).await["actor"]["id"], "U42");
    assert_eq!(dev_server.get_entry(2).await["actor"]["id"], "U421");
    assert_eq!(dev_server.get_entry(3).await["actor"]["id"], "XU42");

    run_redaction("--value U42 --yes").await.assert_success();
    assert_eq!(dev_server.get_entry(2).await["actor"]["id"], "U421");
    assert_ne!(dev_server.get_entry(3).await["actor"]["id"], "XU42");
}

#[tokio::test]
async fn invalid_value_redaction_is_refused_and_a_notice_with_the_value_is_reported() {
    let dev_server = DevServer::start().await;
    dev_server.publish_entries(build_person_entries("acme")).await;
    for (options, expected_code, expected_message) in [
        ("--account acme --value Zyzzyva --reason for-zyzzyva", 1, "--reason contains"),
        ("--account acme --value ab --reason why", 1, "at least 3 bytes"),
        ("--account acme --value *** --reason why", 1, "a letter or a digit"),
        ("--account acme --value Zyzzyva --actor user:U1 --reason why", 1, "cannot be used with"),
        ("--all-accounts --actor user:U1 --reason why", 2, "--value"),
    ] {
        let command = dev_server.build_annal_command(&format!("redact --yes {options}"));
        command.run().await.assert_output(expected_code, &[expected_message]);
    }
    for targets in [
        json!([]),
        json!([{"id": null, "records": []}]),
        json!([{"id": null, "records": [{"position": "log:0:0", "edits": ["x:1-2"]}]}]),
    ] {
        let request = json!({"targets": targets, "reason": "why"}).to_string();
        dev_server.api_client.post(REDACTIONS_PATH, request).await.assert_status(422);
    }
    let response =
        dev_server.api_client.post("/v1/accounts/acme/occurrences", r#"{"values":"zyzzyva"}"#).await;
    assert_person_absent(&response.assert_status(400).body_text, "an error");
    assert_eq!(dev_server.list_entries(ENTRIES_PATH).await.len(), PERSON_ENTRY_COUNT);

    let request = json!({"ids": [build_sample_id(50)], "reason": "For Zyzzyva Müller"}).to_string();
    let notice = dev_server.api_client.post(REDACTIONS_PATH, request).await.assert_status(202).json();
    build_redact_command(&dev_server, "--account acme --yes")
        .run()
        .await
        .assert_output(0, &[notice["id"].as_str().unwrap(), "notice"]);
}

#[tokio::test]
async fn g14_an_export_verifies_after_a_value_redaction_and_counts_its_entries() {
    let dev_server = DevServer::start().await;
    let run_command = async |command_line: &str| dev_server.build_annal_command(command_line).run().await;
    dev_server
        .publish_entries(build_person_entries("acme").into_iter().chain([build_sample_entry(20)]))
        .await;
    dev_server.publish_entries([build_sample_entry_with(20, json!({"summary": "5559876543"}))]).await;
    run_command("audit export --account acme --output old.ndjson").await.assert_success();
    build_redact_command(&dev_server, "--account acme --yes").run().await.assert_success();
    dev_server.publish_entries(build_person_entries("acme")).await;
    run_command("audit export --account acme --output new.ndjson").await.assert_success();

    let verify_output =
        run_command("audit verify new.ndjson --key .annal/checkpoint.pub --previous old.ndjson").await;
    let summary = verify_output.parse_json_lines().remove(0);
    assert_eq!(summary["verdict"], "intact");
    assert_eq!(summary["counts"]["partly_verified"], PERSON_ENTRY_COUNT);
    let export_text =
        std::fs::read_to_string(dev_server.working_directory.path().join("new.ndjson")).unwrap();
    assert_person_absent(&export_text, "the audit export");
}

#[tokio::test]
async fn g15_a_hold_defers_a_value_redaction_until_its_release() {
    let dev_server = DevServer::start().await;
    let run_command = async |command_line: &str| {
        dev_server.build_annal_command(command_line).run().await.parse_json_lines()
    };
    dev_server.publish_entries(ACCOUNTS.into_iter().flat_map(build_person_entries)).await;
    let hold = run_command("hold create --account acme --reason Case-7").await.remove(0);

    let result =
        build_redact_command(&dev_server, "--all-accounts --yes").run().await.parse_json_lines().remove(0);
    assert_eq!([&result["deferred_count"], &result["remaining_count"]], [PERSON_ENTRY_COUNT, 0]);
    assert!(contains_person(&dev_server.get_entry(1).await.to_string()));

    run_command(&format!("hold release --yes {}", hold["id"].as_str().unwrap())).await;
    assert_person_absent(
        &Value::from(dev_server.list_entries(ENTRIES_PATH).await).to_string(),
        "the released entries",
    );
}
