//! `annal-loadtest`, on real stacks.

use std::collections::HashSet;

use annal_shared::{EntryId, Position};
use serde_json::Value;

use crate::harness::{
    Program, Stack, TestLog, build_annal_command, build_sample_entries, build_sample_entry, build_sample_id,
    wait_until,
};

const LOADTEST_PROGRAM: &str = "annal-loadtest";
const NO_ERRORS_SUMMARY: &str = ": 0 lost, 0 served twice, 0 resurrected, 0 differences";

/// Builds `annal-loadtest` with the space-separated `options`, for the shared Kafka and PostgreSQL.
pub(super) fn build_loadtest(options: &str) -> Program {
    let server_variables = ["ANNAL_KAFKA_BROKERS", "ANNAL_DATABASE_URL"].into_iter();
    let program = Program::new(LOADTEST_PROGRAM).args(options.split(' '));
    server_variables.fold(program, |program, name| program.env(name, std::env::var(name).unwrap()))
}

/// Builds a one-second `annal-loadtest mirror` run that compares the reads of two stacks.
async fn build_mirror_command(
    log: &TestLog,
    first_stack: &Stack,
    second_stack: &Stack,
    wait_seconds: &str,
) -> Program {
    let token = log.create_token("--account acme --scope read,admin").await;
    let options = ["--account", "acme", "--seconds", "1", "--rate", "20", "--wait-seconds", wait_seconds];
    Program::new(LOADTEST_PROGRAM)
        .args(["mirror", &first_stack.api_client.url, &second_stack.api_client.url])
        .args(options)
        .env("ANNAL_TOKEN", token.trim())
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn mirror_distinguishes_a_difference_from_lag() {
    let log = TestLog::new(2).await;
    let (production_stack, shadow_stack) = tokio::join!(Stack::new(&log), Stack::new(&log));
    log.publish_entries(&build_sample_entries(10..20)).await;
    let (_production_creator, shadow_creator) = tokio::join!(
        production_stack.start_creator_and_catch_up(&log),
        shadow_stack.start_creator_and_catch_up(&log)
    );

    // These entries sort before all others, so nearly every read now differs between the stacks.
    drop(shadow_creator);
    log.publish_entries(&build_sample_entries(0..2)).await;
    production_stack.wait_until_caught_up(&log).await;
    let initial_last_positions = log.get_last_positions().await;
    build_mirror_command(&log, &production_stack, &shadow_stack, "3")
        .await
        .run()
        .await
        .assert_output(2, &[" 0 differences"]);

    let count_shadow_reads = async || -> u64 {
        let metrics = shadow_stack.querier.get_metrics().await;
        let count_lines =
            metrics.lines().filter(|line| line.contains("_count{") && line.contains("/accounts/"));
        count_lines.filter_map(|line| line.rsplit_once(' ')?.1.parse::<u64>().ok()).sum()
    };
    let initial_read_count = count_shadow_reads().await;
    let catch_up_concurrently = async {
        // Sampling uses 10 reads, so any later read belongs to the comparison.
        wait_until("mirrored reads", async || {
            (count_shadow_reads().await > initial_read_count + 10).then_some(())
        })
        .await;
        shadow_stack.start_creator_and_catch_up(&log).await
    };
    let (lagging_output, _shadow_creator) = tokio::join!(
        build_mirror_command(&log, &production_stack, &shadow_stack, "60").await.run(),
        catch_up_concurrently
    );
    lagging_output
        .assert_output(0, &[" 0 differences, 0 undecided", &format!("{}: p50", shadow_stack.api_client.url)]);

    shadow_stack.database.run_sql("DELETE FROM segment_parts WHERE max_offset >= 5").await;
    let data_loss_output =
        build_mirror_command(&log, &production_stack, &shadow_stack, "60").await.run().await;
    assert!(
        [0, 1].iter().any(|entry_number| data_loss_output.stdout.contains(&build_sample_id(*entry_number)))
            || data_loss_output.stdout.contains("the hour"),
        "expected the ID of entry 0 or 1, or `the hour`, in {}",
        data_loss_output.stdout
    );
    data_loss_output.assert_output(1, &["differences: "]);
    assert_eq!(log.get_last_positions().await, initial_last_positions);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn rehearse_measures_the_backlog_and_requires_a_stack_without_a_creator() {
    let log = TestLog::new(2).await;
    let shadow_stack = Stack::new(&log).await;
    let build_rehearsal =
        || shadow_stack.build_program(&log, LOADTEST_PROGRAM).args(["rehearse", "--outage-seconds", "3"]);
    let creator = shadow_stack.start_creator_and_catch_up(&log).await;
    let rehearsal = async {
        build_rehearsal().run().await.assert_output(1, &["a creator is running on this stack"]);
        drop(creator);
        build_rehearsal().run().await.assert_success()
    };
    let mut published_count = 0;
    let publish_continuously = async {
        loop {
            log.publish_entry((published_count % 2) as i32, &build_sample_entry(published_count)).await;
            published_count += 1;
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    };
    let report = tokio::select! { report = rehearsal => report, _ = publish_continuously => unreachable!() };

    let get_value_after_label =
        |label| report.split_once(label).expect(&report).1.split_whitespace().next().unwrap();
    let backlog_count: u32 = get_value_after_label("\nbacklog").parse().unwrap();
    assert!((1..=published_count + 1).contains(&backlog_count), "{report}");
    assert!(get_value_after_label("\ncatch-up").parse::<u32>().is_ok(), "{report}");
    assert!(shadow_stack.list_entries().await.len() >= backlog_count as usize);
    // The lag rises because the rehearsal's creator has exited.
    shadow_stack.wait_for_status("the lag to rise", |status| status.lag_seconds > 2.0).await;
    assert_eq!(shadow_stack.list_rejects().await, []);
}

/// Runs `annal-loadtest dev` and returns the bulk entries of `account`, oldest first. Single-entry requests are omitted.
async fn run_dev_workload(entry_count: usize, options: &str, account: &str) -> Vec<Value> {
    let options = format!("dev --keep --seconds 1 --clients 1 --entries {entry_count} {options}");
    let report = Program::new(LOADTEST_PROGRAM).args(options.split(' ')).run().await.assert_success();
    assert!(
        report.contains(NO_ERRORS_SUMMARY) && report.contains(&format!("on {entry_count} entries: median")),
        "{report}"
    );
    let data_directory = std::path::Path::new(report.trim().rsplit_once("--data ").unwrap().1);
    let dev_server = build_annal_command(&["dev", "--data"]).args([data_directory]).start();
    wait_until("the startup banner", async || dev_server.read_stdout().contains("/timelines/").then_some(()))
        .await;
    let export = build_annal_command(&["export", "--account", account, "--data"]).args([data_directory]);
    let mut stored_entries = export.run().await.parse_json_lines();
    drop(dev_server);
    std::fs::remove_dir_all(data_directory.parent().unwrap()).unwrap();
    stored_entries.retain(|entry| get_offset(entry) < entry_count as i64);
    stored_entries.sort_by_key(|entry| entry["id"].to_string());
    stored_entries
}

fn get_offset(entry: &Value) -> i64 {
    entry["position"].as_str().unwrap().parse::<Position>().unwrap().offset
}

#[tokio::test]
async fn scattered_backfill_has_the_requested_references_time_span_and_order() {
    let stored_entries =
        run_dev_workload(1000, "--accounts 1 --related 32 --traced 1 --scattered --spread 10y", "account-1")
            .await;
    assert_eq!(stored_entries.len(), 1000);
    assert!(stored_entries.iter().all(|entry| entry["related"].as_array().unwrap().len() == 32));
    let count_distinct_values = |pointer: &str| {
        stored_entries
            .iter()
            .map(|entry| entry.pointer(pointer).unwrap().to_string())
            .collect::<HashSet<_>>()
            .len()
    };
    assert_eq!([count_distinct_values("/related/0"), count_distinct_values("/related/3")], [8, 4]);
    assert!(count_distinct_values("/related/4") > 990 && count_distinct_values("/subject/id") < 250);

    let get_time_millis =
        |entry: &Value| entry["id"].as_str().unwrap().parse::<EntryId>().unwrap().time().millis();
    // `--spread 10y` is 3,650 days, and the last of 1,000 entries is at 99.9% of that span.
    assert_eq!(
        (get_time_millis(&stored_entries[999]) - get_time_millis(&stored_entries[0])) / 86_400_000,
        3646
    );
    let ascending_pair_count = stored_entries
        .windows(2)
        .filter(|entry_pair| get_offset(&entry_pair[0]) < get_offset(&entry_pair[1]))
        .count();
    assert!(
        (450..550).contains(&ascending_pair_count),
        "{ascending_pair_count} ascending pairs, expected 450..550"
    );
    // Without `--scattered`, every 64th entry belongs to the same incident until that incident ends.
    let repeated_subject_count = stored_entries
        .windows(65)
        .filter(|window| window[0]["subject"]["id"] == window[64]["subject"]["id"])
        .count();
    assert!(
        repeated_subject_count < 30,
        "{repeated_subject_count} repeated subjects, expected fewer than 30"
    );
}

#[tokio::test]
async fn small_entry_size_and_even_account_distribution_are_applied() {
    let stored_entries =
        run_dev_workload(300, "--entry-bytes 100 --accounts 100 --even", "account-100").await;
    assert_eq!(stored_entries.len(), 3);
    for mut entry in stored_entries {
        let fields = entry.as_object_mut().unwrap();
        fields.retain(|field, _| !["position", "created_at", "received_at"].contains(&field.as_str()));
        assert!(entry.to_string().len() < 130 && entry["subject"].is_object(), "{entry}");
    }
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn run_verifies_redacted_entries_and_entries_published_at_a_fixed_rate() {
    let workload = "--entries 2000 --accounts 20 --redactions 300 --spread 1y --duplicates 0.1 --poison";
    let loadtest_output =
        build_loadtest(&format!("run {workload} --seconds 1 --publish-rate 500")).run().await;
    loadtest_output.assert_output(
        0,
        &[
            "(300 records in",
            "closed loop: p50",
            "(200 in all) probed",
            &format!("2500 entries{NO_ERRORS_SUMMARY}"),
        ],
    );
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn entries_acknowledged_by_the_gateway_are_in_the_log() {
    let loadtest_output = build_loadtest("gateway --entries 2500 --seconds 1 --clients 2").run().await;
    loadtest_output.assert_output(
        0,
        &["(2500 records in", "\nsingles", &format!("entries in the log{NO_ERRORS_SUMMARY}")],
    );
}

mod full {
    use super::*;

    #[tokio::test]
    #[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
    async fn visibility_latency_includes_the_broker_delay() {
        let options = "run --entries 3000 --partitions 64 --broker-delay 200ms --seconds 1 --publish-rate 20 --skip reads";
        let report = build_loadtest(options).run().await.assert_success();
        let median_millis = report.split_once("a second: p50 ").expect(&report).1.split_once(' ').unwrap().0;
        assert!(
            median_millis.parse::<f64>().unwrap() >= 100.0 && report.contains(NO_ERRORS_SUMMARY),
            "{report}"
        );
    }

    #[tokio::test]
    #[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
    async fn queries_step_finds_no_incorrect_response() {
        let options = "run --entries 5000 --accounts 20 --scattered --spread 10y --related 5 --queries --seconds 2 --skip reads,visible";
        // The run takes over a minute on an idle machine.
        let loadtest_output =
            build_loadtest(options).exit_timeout(std::time::Duration::from_mins(5)).run().await;
        loadtest_output.assert_output(
            0,
            &[
                "\npairs",
                "\nexport",
                "\noverload",
                "\nanswers  0 lost, 0 served twice, 0 resurrected, 0 differences",
            ],
        );
    }
}
