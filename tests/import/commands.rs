//! `annal import` and `annal publish`, run as commands.

use serde_json::{Value, json};

use super::compress_gzip;
use crate::dev::{DevServer, collect_field, get_entry_numbers};
use crate::harness::*;

/// Returns a CSV file whose rows have the same timestamp and IDs from 1 to `row_count`.
fn build_csv(row_count: usize) -> String {
    let rows = (1..=row_count).map(|id| format!("{id},2026-03-04 05:06:07,edit,7,9\n"));
    rows.fold("id,created_at,action,user_id,object_id\n".to_owned(), |csv_text, row| csv_text + &row)
}

fn get_source_ids(entries: &[Value]) -> Vec<usize> {
    entries.iter().map(|entry| entry["source_id"].as_str().unwrap().parse().unwrap()).collect()
}

#[tokio::test]
async fn resumed_import_preserves_row_order_without_duplicates() {
    let dev_server = DevServer::start().await;
    dev_server.write_file("start.csv", build_csv(50));
    dev_server.write_file("complete.csv.gz", compress_gzip(&build_csv(300)));
    dev_server.write_file(
        "custom.toml",
        dev_server.build_annal_command("import --print-map table").run().await.assert_success(),
    );

    dev_server
        .build_annal_command("import --account acme --map table --time-zone UTC start.csv")
        .run()
        .await
        .assert_success();
    let summary = dev_server
        .build_annal_command("import --account acme --map custom.toml --time-zone UTC complete.csv.gz")
        .run()
        .await;

    assert_eq!(summary.parse_json_lines()[0]["published"], 300);
    assert_eq!(
        get_source_ids(&dev_server.list_entries(&format!("{ENTRIES_PATH}?order=asc&limit=1000")).await),
        Vec::from_iter(1..=300)
    );
    assert_eq!(dev_server.build_annal_command("rejected list").run().await.assert_success(), "");
}

#[tokio::test]
async fn small_files_share_one_request_and_an_error_names_its_file() {
    let dev_server = DevServer::start().await;
    let file_names = Vec::from_iter((0..200).map(|entry_number| format!("{entry_number}.json")));
    for (name, entry_number) in file_names.iter().zip(0..) {
        dev_server.write_file(
            name,
            if entry_number == 77 { "{}".to_owned() } else { build_sample_entry(entry_number).to_string() },
        );
    }

    let command_output =
        dev_server.build_annal_command(&format!("publish {}", file_names.join(" "))).run().await;

    command_output.assert_output(1, &["77.json: line 1", "199 entries published, 1 not"]);
    let feed = dev_server.api_client.get("/v1/accounts/acme/feed?limit=1000").await.json();
    let mut feed_entries = feed["entries"].as_array().unwrap().clone();
    assert_eq!(
        get_entry_numbers(&feed_entries),
        Vec::from_iter((0..200).filter(|entry_number| *entry_number != 77))
    );
    feed_entries.dedup_by_key(|entry| entry["received_at"].clone());
    assert_eq!(feed_entries.len(), 1, "the entries of one request must have the same `received_at`");
}

#[tokio::test]
async fn check_prints_the_first_entries_and_every_error_and_publishes_nothing() {
    let dev_server = DevServer::start().await;
    dev_server.write_file(
        "t.csv",
        [build_csv(7).as_bytes(), b"8,03/04/2026,edit,,\n9,2026-03-04,,,\n10,2026-03-04,caf\xE9,,\n"]
            .concat(),
    );
    let build_import = |flags: &str| {
        dev_server.build_annal_command(&format!(
            "import --account acme --map table --time-zone -01:00 {flags}t.csv"
        ))
    };

    let check_output = build_import("--check ").run().await;
    let preview_entries: Vec<Value> =
        check_output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        (get_source_ids(&preview_entries), &preview_entries[0]["created_at"]),
        (vec![1, 2, 3, 4, 5], &json!("2026-03-04T06:06:07.000Z"))
    );
    let expected_errors =
        ["t.csv: line 9: `created_at` is 03/04/2026", "t.csv: line 10: `type`", "t.csv: line 11: `action`"];
    check_output.assert_output(1, &[&expected_errors[..], &["7 entries would be published, 3 not"]].concat());
    assert!(dev_server.list_entries(ENTRIES_PATH).await.is_empty());

    let import_output = build_import("--date-order day-first --encoding windows-1252 ").run().await;
    import_output.assert_output(1, &[expected_errors[1], "9 entries published, 1 not"]);
    assert_eq!(
        get_source_ids(&dev_server.list_entries(&format!("{ENTRIES_PATH}?type=caf%C3%A9")).await),
        [10]
    );
}

#[tokio::test]
async fn key_that_the_map_reads_but_the_file_lacks_is_reported() {
    let dev_server = DevServer::start().await;
    let build_import =
        || dev_server.build_annal_command("import --account acme --map table --time-zone UTC -");

    let command_output = build_import().stdin(build_csv(3).replace("user_id", "author")).run().await;
    command_output.assert_output(1, &["has no column `user_id`", "0 entries published"]);
    assert!(dev_server.list_entries(ENTRIES_PATH).await.is_empty());

    let event =
        json!({"id": 1, "created_at": get_entry_time(1), "action": "edit", "author": 7, "object_id": 9});
    build_import()
        .stdin(event.to_string())
        .run()
        .await
        .assert_output(1, &["no event has `.user_id`", "nothing was published"]);
}

#[tokio::test]
async fn pagerduty_pages_arrays_and_lines_import_as_the_same_entries() {
    let dev_server = DevServer::start().await;
    let [first_entry, second_entry] = ["R1", "R2"].map(|id| {
        json!({"id": id, "type": "trigger_log_entry", "created_at": get_entry_time(1), "incident": {"id": "Q1"}})
    });
    let record = json!({"id": "A1", "action": "update", "execution_time": get_entry_time(2)});
    dev_server.write_file(
        "page",
        format!("{:#}", json!({"limit": 2, "log_entries": [first_entry, second_entry], "more": false})),
    );
    dev_server.write_file("audit", json!({"records": [record], "next_cursor": null}).to_string());
    dev_server
        .write_file("again", format!("[{first_entry}]\n{record}\n{}", json!({"log_entry": second_entry})));

    dev_server
        .build_annal_command("import --account acme --format pagerduty page audit again")
        .run()
        .await
        .assert_success();

    assert_eq!(
        collect_field(&dev_server.list_entries(ENTRIES_PATH).await, "type"),
        json!(["update", "trigger", "trigger"])
    );
    assert_eq!(dev_server.build_annal_command("rejected list").run().await.assert_success(), "");
}

#[tokio::test]
async fn publish_copies_an_export_to_another_stack() {
    let (source, destination) = tokio::join!(DevServer::start(), DevServer::start());
    source
        .publish_entries(
            [1, 2].map(|entry_number| {
                build_sample_entry_with(entry_number, json!({"summary": "Private words"}))
            }),
        )
        .await;
    source.post_erasure(json!({"ids": [build_sample_id(2)]})).await;
    let export =
        source.api_client.get("/v1/accounts/acme/export?format=ndjson").await.assert_status(200).body_text;

    destination
        .build_annal_command("publish -")
        .stdin(compress_gzip(&export))
        .run()
        .await
        .assert_output(0, &["Skipped 1 notice", "1 entry was redacted"]);

    let copied_entries = destination.list_entries(ENTRIES_PATH).await;
    assert_eq!(collect_field(&copied_entries, "id"), json!([build_sample_id(2), build_sample_id(1)]));
    assert_eq!(collect_field(&copied_entries, "summary"), json!([null, "Private words"]));
}

#[tokio::test]
async fn publish_accepts_other_time_formats() {
    let dev_server = DevServer::start().await;
    let times = [json!(1772600767), json!("Wed, 04 Mar 2026 05:06:07 GMT"), json!("2026-03-04 06:06:07")];
    let entry_array =
        Value::from_iter(times.map(|time| json!({"account": "acme", "type": "a", "created_at": time})));
    dev_server.write_file("file", entry_array.to_string());

    dev_server.build_annal_command("publish --check file").run().await.assert_output(1, &["--time-zone"]);
    dev_server.build_annal_command("publish --time-zone Europe/Paris file").run().await.assert_success();

    assert_eq!(
        collect_field(&dev_server.list_entries(ENTRIES_PATH).await, "created_at"),
        json!(vec!["2026-03-04T05:06:07.000Z"; 3])
    );
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn long_file_is_appended_to_the_log_in_order() {
    const ROW_COUNT: usize = 9000;
    let log = TestLog::new(1).await;
    let import = log.build_annal_command(&[
        "import",
        "--account",
        "acme",
        "--map",
        "table",
        "--time-zone",
        "UTC",
        "-",
    ]);

    let summary = import.stdin(build_csv(ROW_COUNT)).run().await.parse_json_lines().remove(0);

    assert_eq!(summary["at_least"], log.build_position(0, ROW_COUNT as i64 - 1).to_string());
    let records = log.build_kcat_command().args(["-C", "-e", "-q"]).run().await.parse_json_lines();
    assert_eq!(get_source_ids(&records), Vec::from_iter(1..=ROW_COUNT));
}
