//! `annal search`, `annal tail`, and `q` in the other commands.

mod exec;
mod status;

use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::mock_servers::{
    MockRegionServer, SwitchableProxy, bind_refusing_port, build_busy_response, build_feed_response,
    build_page_response,
};
use super::read_admin_token;
use crate::dev::{DevServer, get_entry_numbers};
use crate::harness::{
    Server, Stack, TestLog, build_annal_command, build_sample_entries, build_sample_entry,
    build_sample_entry_with, wait_until,
};

fn build_entry_with_summary(entry_number: u32, summary: &str) -> Value {
    build_sample_entry_with(entry_number, json!({"summary": summary}))
}

#[tokio::test]
async fn search_timeline_and_redact_accept_the_same_query() {
    let dev_server = DevServer::start().await;
    dev_server
        .publish_entries([
            build_entry_with_summary(1, "Disk full on staging"),
            build_entry_with_summary(2, "Full disk"),
            build_entry_with_summary(3, "Mail ada@example.com"),
        ])
        .await;
    for (arguments, expected_numbers) in [
        (&["search", "disk", "FULL"][..], vec![2, 1]),
        (&["search", "\"disk full\""], vec![1]),
        (&["search", "dis* -staging"], vec![2]),
        (&["search", "disk", "--order", "asc", "--limit", "1"], vec![1]),
        (&["search", "disk", "--actor-type", "user"], vec![]),
        (&["timeline", "incident:P1", "-q", "ada@example.com", "--subject-type", "incident"], vec![3]),
    ] {
        let command_output = build_annal_command(arguments)
            .args(["--account", "acme"])
            .current_dir(&dev_server.working_directory)
            .run()
            .await;
        assert_eq!(get_entry_numbers(&command_output.parse_json_lines()), expected_numbers, "{arguments:?}");
    }

    // An empty query, such as from an unset shell variable, must not match every entry.
    dev_server
        .build_annal_command("redact --account acme --reason why --yes --q=")
        .run()
        .await
        .assert_output(1, &["the search"]);
    let redact_output = dev_server
        .build_annal_command("redact --account acme --reason why --yes --q ada@example.com")
        .run()
        .await;
    redact_output.assert_output(0, &["the content of 1 entry"]);
    assert_eq!(
        [&dev_server.get_entry(3).await["redacted"], &dev_server.get_entry(2).await["summary"]],
        [&json!(true), &json!("Full disk")]
    );
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn search_reads_the_database_when_no_querier_is_configured() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    log.publish_entries(&[build_entry_with_summary(1, "Disk full"), build_entry_with_summary(2, "All well")])
        .await;
    let _creator = stack.start_creator_and_catch_up(&log).await;

    let command_output =
        stack.build_annal_command(&log, &["search", "disk", "--account", "acme"]).run().await;

    assert_eq!(get_entry_numbers(&command_output.parse_json_lines()), [1]);
    stack
        .build_annal_command(&log, &["tail", "--account", "acme"])
        .run()
        .await
        .assert_output(1, &["needs a querier", "ANNAL_URL"]);
}

#[tokio::test]
async fn command_honours_retry_after_and_continues_past_empty_pages() {
    let querier = MockRegionServer::new(|request_index| match request_index {
        0 => build_page_response(0, &[3], Some("a")),
        1 => build_busy_response(429, 1),
        2 => build_page_response(0, &[], Some("b")),
        3 => build_busy_response(503, 1),
        _ => build_page_response(0, &[1], None),
    });
    let querier = querier.await;

    assert_eq!(
        get_entry_numbers(
            &querier.build_annal_command("search note --account acme").run().await.parse_json_lines()
        ),
        [3, 1]
    );

    let requests = querier.get_requests();
    for rejected_index in [1, 3] {
        let (rejected_at, rejected_uri) = &requests[rejected_index];
        let (retried_at, retried_uri) = &requests[rejected_index + 1];
        assert_eq!(retried_uri, rejected_uri);
        let retry_delay = *retried_at - *rejected_at;
        assert!(
            retry_delay >= Duration::from_secs(1),
            "retried after {retry_delay:?}, expected at least 1 s"
        );
    }
}

/// Waits until `tail` has printed at least `min_count` entries, and returns their numbers.
async fn wait_for_printed_numbers(tail: &Server, min_count: usize) -> Vec<u32> {
    let stdout = wait_until("entries", async || {
        Some(tail.read_stdout()).filter(|stdout| stdout.matches('\n').count() >= min_count)
    });
    get_entry_numbers(
        &stdout.await.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<_>>(),
    )
}

#[tokio::test]
async fn tail_starts_at_the_end_reconnects_and_prints_a_resume_cursor() {
    let dev_server = DevServer::start().await;
    let proxy = SwitchableProxy::new().await;
    dev_server.publish_entries([build_sample_entry(5)]).await;
    proxy.set_target(Some(&dev_server.api_client.url));
    let tail = dev_server
        .build_annal_command("tail --account acme")
        .env("ANNAL_URL", &proxy.url)
        .env("ANNAL_TOKEN", read_admin_token(&dev_server))
        .start();
    tail.wait_for_log_line(&["Following acme"]).await;
    dev_server.publish_entries([build_sample_entry(6)]).await;
    assert_eq!(wait_for_printed_numbers(&tail, 1).await, [6]);

    proxy.set_target(None);
    let dev_server = dev_server.kill_and_restart().await;
    tail.wait_for_log_line(&["unavailable", "waiting"]).await;
    dev_server.publish_entries([build_sample_entry(1)]).await;
    proxy.set_target(Some(&dev_server.api_client.url));
    assert_eq!(wait_for_printed_numbers(&tail, 2).await, [6, 1]);

    tail.send_signal(Signal::INT);
    let (exit_code, log) = tail.wait_for_exit().await;
    assert_eq!(exit_code, Some(0), "{log}");
    dev_server.publish_entries([build_sample_entry(2)]).await;
    let cursor = log.split_once("--cursor ").expect(&log).1.lines().next().unwrap();
    let resumed_output = dev_server
        .build_annal_command(&format!("tail --account acme --no-follow --cursor {cursor}"))
        .run()
        .await;
    assert_eq!(get_entry_numbers(&resumed_output.parse_json_lines()), [2]);
}

#[tokio::test]
async fn tail_with_a_cursor_file_prints_each_entry_once_across_runs() {
    let dev_server = DevServer::start().await;
    let run_tail = async || {
        dev_server
            .build_annal_command("tail --account acme --from-start --no-follow --cursor-file cursor")
            .run()
            .await
    };
    dev_server.publish_entries(build_sample_entries(10..1012)).await;
    assert_eq!(get_entry_numbers(&run_tail().await.parse_json_lines()), Vec::from_iter(10..1012));
    assert_eq!(run_tail().await.assert_success(), "");
    dev_server.publish_entries([build_sample_entry(1)]).await;
    assert_eq!(get_entry_numbers(&run_tail().await.parse_json_lines()), [1]);

    for (invalid_cursor, expected_error) in [("", "contains no cursor"), ("nonsense", "`cursor`")] {
        dev_server.write_file("cursor", invalid_cursor);
        run_tail().await.assert_output(1, &[expected_error]);
    }
}

#[tokio::test]
async fn tail_reports_a_gap_on_stderr() {
    let querier = MockRegionServer::new(|_| build_feed_response(&[4, 7], true)).await;
    let command_output = querier.build_annal_command("tail --account acme --no-follow").run().await;
    assert!(command_output.stderr.contains("a gap in log:0 from offset 5 to 6"), "{}", command_output.stderr);
    assert_eq!(get_entry_numbers(&command_output.parse_json_lines()), [4, 7]);
}

#[tokio::test]
async fn command_tries_each_configured_region_and_fails_if_none_responds() {
    let (_socket, refusing_url) = bind_refusing_port();
    let available_region = MockRegionServer::new(|_| build_page_response(0, &[1], None)).await;
    let command = available_region
        .build_annal_command("search note --account acme")
        .env("ANNAL_URL", format!("{refusing_url},{}", available_region.url));
    assert_eq!(get_entry_numbers(&command.run().await.parse_json_lines()), [1]);
    available_region
        .build_annal_command("tail --account acme")
        .env("ANNAL_URL", &refusing_url)
        .run()
        .await
        .assert_output(1, &[&refusing_url, "ANNAL_URL"]);
}
