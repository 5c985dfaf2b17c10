//! `annal tail --exec`.

use rustix::process::Signal;
use serde_json::Value;

use super::build_entry_with_summary;
use crate::dev::{DevServer, get_entry_numbers};
use crate::harness::{Program, build_sample_entries, build_sample_entry, wait_until};

/// Builds `annal tail` with the space-separated `options`, and with `consumer` as the command for `--exec`.
fn build_tail_command(dev_server: &DevServer, options: &str, consumer: &[&str]) -> Program {
    dev_server
        .build_annal_command(&format!("tail --account acme --cursor-file cursor {options} --exec"))
        .args(consumer)
}

/// Returns the entries that consumers have written to the file `received`.
fn read_received_entries(dev_server: &DevServer) -> Vec<Value> {
    let ndjson = std::fs::read_to_string(dev_server.working_directory.path().join("received")).unwrap();
    ndjson.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test]
async fn cursor_advances_only_past_batches_for_which_the_consumer_succeeded() {
    let dev_server = DevServer::start().await;
    dev_server.publish_entries(build_sample_entries(0..1002)).await;
    let run_tail = async |script| {
        build_tail_command(&dev_server, "--from-start --no-follow", &["sh", "-c", script]).run().await
    };

    run_tail("cat > /dev/null; exit 3").await.assert_output(1, &["exit status: 3", "did not advance"]);
    run_tail("cat > /dev/null; kill -KILL $$").await.assert_output(1, &["SIGKILL"]);
    // The first batch is larger than a pipe's buffer.
    run_tail("exit 0").await.assert_output(1, &["before reading all"]);
    run_tail("test ! -e received && cat > received").await.assert_output(1, &["exit status: 1"]);
    assert_eq!(get_entry_numbers(&read_received_entries(&dev_server)), Vec::from_iter(0..1000));

    run_tail("cat >> received").await.assert_success();
    assert_eq!(get_entry_numbers(&read_received_entries(&dev_server)), Vec::from_iter(0..1002));
    // No batch remains, so the consumer does not run.
    run_tail("exit 1").await.assert_success();
}

#[tokio::test]
async fn consumer_runs_without_a_shell() {
    let dev_server = DevServer::start().await;
    dev_server.publish_entries([build_entry_with_summary(1, "$(touch expanded)")]).await;
    let options = "--from-start --no-follow";

    build_tail_command(&dev_server, options, &["cat > received"])
        .run()
        .await
        .assert_output(1, &["cannot run", "separate words"]);
    let printed_entries =
        build_tail_command(&dev_server, options, &["tee", "-a", "$HOME; x"]).run().await.parse_json_lines();

    assert_eq!(printed_entries[0]["summary"], "$(touch expanded)");
    assert!(dev_server.working_directory.path().join("$HOME; x").exists());
    assert!(!dev_server.working_directory.path().join("expanded").exists());
}

#[tokio::test]
async fn sigterm_waits_for_the_consumers_batch_and_stores_the_cursor() {
    let dev_server = DevServer::start().await;
    dev_server.publish_entries([build_sample_entry(1)]).await;
    let script =
        "touch started; until test -e resume || test ! -e started; do sleep 0.05; done; cat >> received";
    let tail = build_tail_command(&dev_server, "--from-start", &["sh", "-c", script]).start();
    wait_until("the consumer to start", async || {
        dev_server.working_directory.path().join("started").exists().then_some(())
    })
    .await;

    tail.send_signal(Signal::TERM);
    dev_server.write_file("resume", "");

    assert_eq!(tail.wait_for_exit().await.0, Some(0));
    dev_server.publish_entries([build_sample_entry(2)]).await;
    build_tail_command(&dev_server, "--no-follow", &["sh", "-c", "cat >> received"])
        .run()
        .await
        .assert_success();
    assert_eq!(get_entry_numbers(&read_received_entries(&dev_server)), [1, 2]);
}
