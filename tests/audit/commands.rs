//! The `annal audit` commands against `annal dev`, and Go's libraries on its proofs.

use serde_json::{Value, json};

use crate::dev::DevServer;
use crate::harness::{
    ENTRIES_PATH, Program, build_sample_entries, build_sample_entry_with, build_sample_id, get_entry_time,
    percent_encode,
};

const KEY_FLAG: &str = "--key .annal/checkpoint.pub";

fn read_file(dev_server: &DevServer, file_name: &str) -> String {
    std::fs::read_to_string(dev_server.working_directory.path().join(file_name)).unwrap()
}

/// Runs `annal audit` with `command_line`, asserts `expected_code`, and returns the JSON lines that it printed.
async fn run_audit(dev_server: &DevServer, command_line: &str, expected_code: i32) -> Vec<Value> {
    let command = dev_server.build_annal_command(&format!("audit {command_line}"));
    let stdout = command.run().await.assert_exit_code(expected_code).stdout;
    stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test]
async fn g14_an_export_has_the_served_entries_and_its_verdict_is_the_exit_code() {
    let dev_server = DevServer::start().await;
    dev_server.publish_entries(build_sample_entries(0..10)).await;
    dev_server.publish_entries([build_sample_entry_with(20, json!({"account": "beta"}))]).await;
    run_audit(&dev_server, "export --account acme --output old.ndjson", 0).await;
    let redact_command = format!("redact --account acme --reason test --yes --id {}", build_sample_id(2));
    dev_server.build_annal_command(&redact_command).run().await.assert_success();
    let served_entries =
        dev_server.api_client.list_all_pages(&format!("{ENTRIES_PATH}?order=asc"), "entries").await;
    run_audit(&dev_server, "export --account acme --output new.ndjson", 0).await;

    let export_text = read_file(&dev_server, "new.ndjson");
    let export_lines = export_text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let exported_entries =
        export_lines.filter(|line| line.get("id").is_some() && line["type"] != "annal.access");
    assert_eq!(Vec::from_iter(exported_entries), served_entries);
    let output_lines =
        run_audit(&dev_server, &format!("verify new.ndjson {KEY_FLAG} --previous old.ndjson"), 0).await;
    let [summary] = &output_lines[..] else { panic!("expected only a summary: {output_lines:?}") };
    assert_eq!((&summary["verdict"], &summary["counts"]["redacted"]), (&json!("intact"), &json!(1)));
    let output_lines =
        run_audit(&dev_server, &format!("verify old.ndjson {KEY_FLAG} --previous new.ndjson"), 1).await;
    assert_eq!(output_lines[0]["finding"], "rollback");

    dev_server.write_file("altered.ndjson", export_text.replace("Note 5", "Note 6"));
    let output_lines = run_audit(&dev_server, &format!("verify altered.ndjson {KEY_FLAG}"), 1).await;
    assert_eq!(
        (&output_lines[0]["finding"], &output_lines[0]["id"]),
        (&json!("changed"), &json!(build_sample_id(5)))
    );
    assert_eq!(output_lines.len(), 2, "{output_lines:?}");

    let truncated_text = export_text.trim_end().rsplit_once('\n').unwrap().0;
    let verify_command = dev_server.build_annal_command(&format!("audit verify - {KEY_FLAG}"));
    verify_command.stdin(truncated_text).run().await.assert_output(2, &["truncated"]);
    for (command_line, expected_text) in [
        ("audit verify new.ndjson --key .annal/checkpoint.key", "it is a private key"),
        ("audit verify missing.ndjson --key .annal/checkpoint.pub", "cannot verify missing.ndjson"),
        ("audit verify new.ndjson --key .annal/checkpoint.pub --min-signers 2", "2 signers are required"),
    ] {
        dev_server.build_annal_command(command_line).run().await.assert_output(2, &[expected_text]);
    }
}

#[tokio::test]
async fn g14_a_range_an_empty_account_and_an_unusual_account_name_verify() {
    let dev_server = DevServer::start().await;
    let account = "a/b+c:%,é";
    dev_server
        .publish_entries((0..10).map(|number| build_sample_entry_with(number, json!({"account": account}))))
        .await;
    let range_flags = format!("--since {} --until {}", get_entry_time(3), get_entry_time(7));
    run_audit(&dev_server, &format!("export --account {account} {range_flags} --output range.ndjson"), 0)
        .await;
    let summary =
        &run_audit(&dev_server, &format!("verify range.ndjson {range_flags} {KEY_FLAG}"), 0).await[0];
    assert_eq!((&summary["account"], &summary["counts"]["verified"]), (&json!(account), &json!(4)));
    run_audit(&dev_server, &format!("verify range.ndjson --since {} {KEY_FLAG}", get_entry_time(3)), 2).await;
    run_audit(&dev_server, &format!("manifest --account {account} --previous range.ndjson {KEY_FLAG}"), 0)
        .await;

    run_audit(&dev_server, "export --account nobody --output empty.ndjson", 0).await;
    let summary = &run_audit(&dev_server, &format!("verify {KEY_FLAG} empty.ndjson"), 0).await[0];
    assert_eq!(summary["counts"]["verified"], 0);
}

#[tokio::test]
async fn g14_manifest_and_proof_check_growth_and_one_entry() {
    let dev_server = DevServer::start().await;
    dev_server.publish_entries(build_sample_entries(0..5)).await;
    run_audit(&dev_server, "manifest --account acme --output acme.manifest", 0).await;
    dev_server.publish_entries(build_sample_entries(5..9)).await;
    let update_command =
        format!("manifest --account acme {KEY_FLAG} --previous acme.manifest --output acme.manifest");
    run_audit(&dev_server, &update_command, 0).await;
    let proof_command =
        |entry_number| format!("proof {} --account acme {KEY_FLAG}", build_sample_id(entry_number));
    assert_eq!(run_audit(&dev_server, &proof_command(3), 0).await[0]["proved_fields"], "all");
    run_audit(&dev_server, &proof_command(99), 2).await;

    // The operator replaces the stack with one that has other entries, and signs with the same key.
    let forged_directory = tempfile::TempDir::new().unwrap();
    std::fs::create_dir(forged_directory.path().join(".annal")).unwrap();
    for file_name in [".annal/checkpoint.key", ".annal/checkpoint.pub", "acme.manifest"] {
        std::fs::copy(
            dev_server.working_directory.path().join(file_name),
            forged_directory.path().join(file_name),
        )
        .unwrap();
    }
    let forged_server = DevServer::start_in(forged_directory, &[]).await;
    forged_server.publish_entries(build_sample_entries(1..40)).await;
    forged_server
        .build_annal_command(&format!("audit {update_command}"))
        .run()
        .await
        .assert_output(1, &["rewritten"]);
    assert_eq!(read_file(&forged_server, "acme.manifest"), read_file(&dev_server, "acme.manifest"));
}

#[tokio::test]
#[ignore = "needs Go; run scripts/test"]
async fn g14_go_libraries_accept_checkpoints_and_proofs() {
    let dev_server = DevServer::start().await;
    let get_json = async |route: String| {
        dev_server.api_client.get(&format!("/v1/accounts/acme/{route}")).await.assert_status(200).json()
    };
    dev_server.publish_entries(build_sample_entries(0..300)).await;
    let previous = get_json("manifest".to_owned()).await;
    dev_server.publish_entries(build_sample_entries(300..700)).await;
    let previous_sizes =
        format!("{}:{}", previous["trees"][0]["origin"].as_str().unwrap(), previous["trees"][0]["size"]);
    let consistency = get_json(format!("consistency?from={}", percent_encode(&previous_sizes))).await;
    let mut inclusions = Vec::new();
    for entry_number in [0, 255, 256, 600, 699] {
        inclusions.push(
            get_json(format!("entries/{}/proof", build_sample_id(entry_number))).await["inclusion"].take(),
        );
    }
    let key = read_file(&dev_server, ".annal/checkpoint.pub");
    let mut bundle = json!({"key": key.trim(), "previous": previous, "consistency": consistency, "inclusions": inclusions});

    let verifier_path =
        std::env::var("PROOFS_GO_VERIFIER").expect("PROOFS_GO_VERIFIER is not set; run scripts/test");
    let verifier_output = Program::new(&verifier_path).stdin(bundle.to_string()).run().await;
    verifier_output.assert_output(0, &["2 checkpoints, 1 consistency proofs, 5 inclusion proofs"]);
    bundle["inclusions"][0]["index"] = json!(1);
    Program::new(&verifier_path)
        .stdin(bundle.to_string())
        .run()
        .await
        .assert_output(1, &["inclusion proof of leaf 1"]);
}
