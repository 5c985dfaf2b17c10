//! The commands, which discover a running `annal dev` without flags.

use serde_json::{Value, json};

use super::{DevServer, collect_field, get_entry_numbers, parse_reference};
use crate::harness::{
    ENTRIES_PATH, build_annal_command, build_sample_entry, build_sample_entry_with, build_sample_id,
    get_entry_time,
};

fn build_incident_entry(entry_number: u32) -> Value {
    let actor = parse_reference(if entry_number.is_multiple_of(2) { "user:ada" } else { "user:bob" });
    build_sample_entry_with(
        entry_number,
        json!({"subject": parse_reference("incident:A/1"), "actor": actor, "summary": "Zoë 🙂"}),
    )
}

#[tokio::test]
async fn publish_reads_files_with_byte_order_marks_crlf_and_utf16() {
    let dev_server = DevServer::start().await;
    let encode_utf16 = |entry_number, to_bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{}\r\n", build_incident_entry(entry_number))
            .encode_utf16()
            .flat_map(to_bytes)
            .collect::<Vec<_>>()
    };
    dev_server.write_file(
        "windows",
        format!("\u{feff}{}\r\n\r\n{}\r\n", build_incident_entry(0), build_incident_entry(1)),
    );
    dev_server.write_file("array", format!("{:#}", json!([build_incident_entry(2)])));
    dev_server.write_file("le", encode_utf16(3, u16::to_le_bytes));
    dev_server.write_file("be", encode_utf16(4, u16::to_be_bytes));

    let command_output = dev_server
        .build_annal_command("publish windows array le be -")
        .stdin(build_incident_entry(5).to_string())
        .run()
        .await;

    let expected_summary = json!({"published": 6, "refused": 0, "skipped": 0, "last_id": build_sample_id(5), "at_least": "annal.entries.v1:0:5"});
    assert_eq!(command_output.parse_json_lines(), [expected_summary]);
    assert_eq!(
        collect_field(&dev_server.list_entries(ENTRIES_PATH).await, "summary"),
        json!(vec!["Zoë 🙂"; 6])
    );
}

#[tokio::test]
async fn publish_reports_each_error_by_file_and_line_and_publishes_valid_entries() {
    let dev_server = DevServer::start().await;
    let ndjson = format!(
        "{}\n\n{}\n{{\"cut\n{}\n",
        build_incident_entry(1),
        build_sample_entry_with(2, json!({"type": ""})),
        build_incident_entry(3)
    );
    dev_server.write_file("mixed", [ndjson.as_bytes(), b"{\"summary\":\"Zo\xEB\"}"].concat());

    dev_server
        .build_annal_command("publish mixed missing")
        .run()
        .await
        .assert_output(1, &["cannot read missing"]);
    assert!(dev_server.list_entries(ENTRIES_PATH).await.is_empty());

    let expected_errors = [
        "mixed: line 3: `type` must not be empty",
        "mixed: line 4: ",
        "mixed: line 6: the entry must be UTF-8",
    ];
    dev_server
        .build_annal_command("publish mixed")
        .run()
        .await
        .assert_output(1, &[&expected_errors[..], &["2 entries published, 3 not"]].concat());
    assert_eq!(dev_server.list_entry_numbers(ENTRIES_PATH).await, [3, 1]);
}

#[tokio::test]
async fn republishing_served_entries_changes_nothing() {
    let dev_server = DevServer::start().await;
    dev_server.publish_entries([1, 2].map(build_incident_entry)).await;
    dev_server.post_erasure(json!({"ids": [build_sample_id(2)]})).await;
    let served_entries = dev_server.list_entries(ENTRIES_PATH).await;

    dev_server
        .build_annal_command("publish -")
        .stdin(json!(served_entries).to_string())
        .run()
        .await
        .assert_output(0, &["Skipped 1 notice"]);

    assert_eq!(dev_server.list_entries(ENTRIES_PATH).await, served_entries);
    assert_eq!(dev_server.build_annal_command("rejected list").run().await.assert_success(), "");
}

#[tokio::test]
async fn timeline_prints_every_page_as_ndjson() {
    let dev_server = DevServer::start().await;
    dev_server.publish_entries((0..1002).map(build_incident_entry).chain([build_sample_entry(2000)])).await;
    for (flags, expected) in [
        ("--at-least 0:1002", (0..1002).rev().collect()),
        ("--order asc --limit 3", vec![0, 1, 2]),
        ("--actor user:bob --until 2024-01-01T00:00:05Z", vec![3, 1]),
        ("--type other", vec![]),
    ] {
        let command_output = dev_server
            .build_annal_command(&format!("timeline incident:A/1 --account acme {flags}"))
            .run()
            .await;
        assert_eq!(get_entry_numbers(&command_output.parse_json_lines()), expected, "{flags}");
    }
}

#[tokio::test]
async fn status_reports_each_partition_position() {
    let dev_server = DevServer::start().await;
    dev_server.publish_entries([1, 2].map(build_incident_entry)).await;
    let status = dev_server.build_annal_command("status").run().await.parse_json_lines().remove(0);
    assert_eq!([&status["stack"], &status["state"]], ["dev", "running"]);
    assert_eq!(
        collect_field(status["partitions"].as_array().unwrap(), "position"),
        json!(["annal.entries.v1:0:1", null])
    );
}

#[tokio::test]
async fn command_without_a_server_suggests_how_to_start_one() {
    let empty_directory = tempfile::tempdir().unwrap();
    build_annal_command(&["status"])
        .current_dir(&empty_directory)
        .run()
        .await
        .assert_output(1, &["annal dev", "ANNAL_URL"]);
}

/// Asserts that the erasing command `command_line` prints each substring in `expected_preview`, and erases nothing
/// until the user confirms.
async fn assert_requires_confirmation(dev_server: &DevServer, command_line: &str, expected_preview: &[&str]) {
    let entries_before = dev_server.list_entries(ENTRIES_PATH).await;
    for prompt_input in ["", "\n", "no\n"] {
        dev_server
            .build_annal_command(command_line)
            .stdin(prompt_input)
            .run()
            .await
            .assert_output(1, &[expected_preview, &["[y/N]", "nothing was done"]].concat());
    }
    assert_eq!(dev_server.list_entries(ENTRIES_PATH).await, entries_before);
    dev_server
        .build_annal_command(command_line)
        .stdin("y\n")
        .run()
        .await
        .assert_output(0, &["annal.entries.v1.redactions:0:"]);
}

#[tokio::test]
async fn redact_previews_matching_entries_and_requires_confirmation() {
    let dev_server = DevServer::start().await;
    dev_server.publish_entries((0..2004).map(build_incident_entry)).await;
    dev_server
        .build_annal_command("redact --account acme --reason why --yes")
        .run()
        .await
        .assert_output(1, &["pass --id or a filter"]);

    let expected_preview = ["the content of 1002 entries", &build_sample_id(2002)];
    assert_requires_confirmation(
        &dev_server,
        "redact --account acme --reason why --actor user:ada",
        &expected_preview,
    )
    .await;
    dev_server
        .build_annal_command(&format!(
            "redact --account acme --reason why --all --yes --id {}",
            build_sample_id(1)
        ))
        .run()
        .await
        .assert_success();

    let mut entries = dev_server.list_entries(&format!("{ENTRIES_PATH}?order=asc&limit=1000")).await;
    entries.retain(|entry| entry["summary"] == "Zoë 🙂");
    assert_eq!(get_entry_numbers(&entries), Vec::from_iter((3..2004).step_by(2)));
    assert!(
        dev_server.get_entry(0).await["actor"].is_object()
            && dev_server.get_entry(1).await["actor"].is_null()
    );
}

#[tokio::test]
async fn prune_previews_affected_entries_and_requires_confirmation() {
    let dev_server = DevServer::start().await;
    dev_server
        .publish_entries([
            build_incident_entry(1),
            build_incident_entry(2),
            build_sample_entry_with(1, json!({"account": "globex"})),
        ])
        .await;
    dev_server
        .build_annal_command("prune --account acme --keep 6m --yes")
        .run()
        .await
        .assert_output(2, &["ambiguous"]);

    assert_requires_confirmation(
        &dev_server,
        &format!("prune --account acme --before {}", get_entry_time(2)),
        &[&build_sample_id(1)],
    )
    .await;
    assert_eq!(dev_server.list_entry_numbers(ENTRIES_PATH).await, [2]);
    assert_eq!(dev_server.list_entry_numbers("/v1/accounts/globex/entries").await, [1]);

    dev_server
        .publish_entries([build_sample_entry_with(
            0,
            json!({"account": "globex", "id": null, "type": "recent"}),
        )])
        .await;
    assert_requires_confirmation(&dev_server, "prune --all-accounts --keep 1d", &["EVERY account"]).await;
    assert_eq!(
        collect_field(&dev_server.list_entries("/v1/accounts/globex/entries").await, "type"),
        json!(["recent"])
    );
}

#[tokio::test]
async fn reject_can_be_listed_shown_retried_and_purged() {
    let dev_server = DevServer::start().await;
    let conflicting_entry = build_sample_entry_with(1, json!({"summary": "second"}));
    dev_server.publish_entries([build_incident_entry(1), conflicting_entry.clone()]).await;

    assert_eq!(
        collect_field(
            &dev_server.build_annal_command("rejected list").run().await.parse_json_lines(),
            "position"
        ),
        json!(["annal.entries.v1:0:1"])
    );
    assert_eq!(
        dev_server.build_annal_command("rejected show 0:1 --raw").run().await.parse_json_lines(),
        [conflicting_entry]
    );
    dev_server.build_annal_command("rejected retry 0:1").run().await.assert_output(1, &["--new-id"]);
    dev_server.build_annal_command("rejected retry 0:1 --new-id").run().await.assert_success();
    assert_eq!(
        collect_field(&dev_server.list_entries(ENTRIES_PATH).await, "summary"),
        json!(["second", "Zoë 🙂"])
    );

    assert_requires_confirmation(
        &dev_server,
        "rejected purge 0:1",
        &["id_conflict", "the bytes of 1 reject"],
    )
    .await;
    dev_server.build_annal_command("rejected show 0:1 --raw").run().await.assert_output(1, &["were erased"]);
}
