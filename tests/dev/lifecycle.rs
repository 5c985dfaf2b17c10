//! Starting and stopping `annal dev`.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::json;
use tempfile::TempDir;

use super::DevServer;
use crate::harness::{ENTRIES_PATH, Program, build_sample_entry, build_sample_entry_with, build_sample_id};

#[tokio::test]
async fn acknowledged_writes_survive_sigkill() {
    let mut dev_server = DevServer::start().await;
    for round_index in 0..3 {
        let entry_numbers = round_index * 10..(round_index + 1) * 10;
        let requests = entry_numbers.map(|entry_number| {
            dev_server.publish_entries([build_sample_entry_with(entry_number, json!({"summary": "durable"}))])
        });
        futures_util::future::join_all(requests).await;
        dev_server = dev_server.kill_and_restart().await;
    }
    dev_server.post_erasure(json!({"ids": [build_sample_id(0)]})).await;
    let token = std::fs::read_to_string(dev_server.get_data_directory().join("token")).unwrap();
    let dev_server = dev_server.kill_and_restart().await;

    assert_eq!(
        dev_server.list_entry_numbers(&format!("{ENTRIES_PATH}?order=asc")).await,
        Vec::from_iter(0..30)
    );
    assert_eq!(dev_server.get_entry(0).await["redacted"], true);
    assert_eq!(
        dev_server.publish_entries([build_sample_entry(30)]).await["at_least"],
        "annal.entries.v1:0:30"
    );
    dev_server.api_client.with_token(&token).get(ENTRIES_PATH).await.assert_status(200);
}

#[tokio::test]
async fn commands_printed_by_the_demo_work_from_another_directory() {
    let dev_server = DevServer::start_in(TempDir::with_prefix("annal's demo ").unwrap(), &["--demo"]).await;
    let other_directory = tempfile::tempdir().unwrap();
    let mut command_outputs = Vec::new();
    for command in dev_server.server.read_stdout().lines().filter(|line| line.starts_with("  ")) {
        command_outputs.push(
            Program::new("sh")
                .args(["-c", command])
                .current_dir(&other_directory)
                .run()
                .await
                .assert_success(),
        );
    }
    let [publish_output, annal_output, curl_output] = &command_outputs[..] else {
        panic!("expected the output of 3 commands, got {command_outputs:?}")
    };

    assert!(publish_output.contains("at_least"), "expected `at_least` in {publish_output}");
    for timeline_output in [annal_output, curl_output] {
        let expected_substrings = ["Hello, Annal", r#""type":"trigger""#, r#""type":"resolve""#];
        assert!(
            expected_substrings.iter().all(|substring| timeline_output.contains(substring)),
            "expected {expected_substrings:?} in {timeline_output}"
        );
    }
}

#[tokio::test]
async fn data_directory_is_private_and_locked_by_one_process() {
    let dev_server = DevServer::start().await;
    // The mask 0o077 selects the permissions of the group and of other users.
    for name in [".", "signing.key", "token"] {
        assert_eq!(
            dev_server.get_data_directory().join(name).metadata().unwrap().permissions().mode() & 0o077,
            0,
            "{name}"
        );
    }
    dev_server
        .build_annal_command("dev --listen 127.0.0.1:0")
        .run()
        .await
        .assert_output(1, &["another `annal dev`", "--data"]);
    dev_server.build_annal_command("status").run().await.assert_success();
}

#[tokio::test]
async fn sigint_stops_dev_with_exit_code_zero() {
    let dev_server = DevServer::start().await;
    dev_server.server.send_signal(Signal::INT);
    let (exit_code, log) = dev_server.server.wait_for_exit().await;
    assert_eq!(exit_code, Some(0), "{log}");
}
