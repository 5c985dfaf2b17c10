//! One command erases a person from two regions, from their objects, and from a restored backup.

use super::*;
use crate::values::person::*;

/// Returns everything that `region` stores or serves: its tables, its segments, its objects and its responses.
async fn read_region_content(region: &TieredStack<'_>) -> String {
    let database = &region.stack.database;
    let dump_text = database.build_tool_command("pg_dump").args(["--data-only"]).run().await.assert_success();
    let mut content = database.read_segment_text().await;
    // A dump has each `bytea` value in hexadecimal.
    for hex_value in dump_text.split("\\\\x").skip(1) {
        let parse_byte = |digits: &[u8]| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
        content +=
            &String::from_utf8_lossy(&Vec::from_iter(hex_value.as_bytes().chunks(2).map_while(parse_byte)));
    }
    [content, dump_text, read_object_content(region).await, read_responses(region).await].concat()
}

/// Returns the decompressed entries and terms of every object.
async fn read_object_content(region: &TieredStack<'_>) -> String {
    let mut content = String::new();
    for name in region.list_object_names().await.into_iter().filter(|name| !name.is_empty()) {
        let pages = std::fs::read(region.get_object_file(name)).unwrap();
        content += &String::from_utf8_lossy(&decompress_segment(name.segment_key, &pages).unwrap());
    }
    content
}

/// Returns the responses of each kind of read.
async fn read_responses(region: &TieredStack<'_>) -> String {
    let (_querier, api_client) = region.start_querier().await;
    let mut content = String::new();
    for route in [
        "*/export",
        "*/rejects?limit=1000",
        "*/feed?limit=1000",
        "*/stats?group_by=actor&interval=all",
        "*/entries?q=bob",
        "*/fields?prefix=details.roles",
        "*/values?field=actor",
        "*/values?field=type",
        "acme/timelines/user/bob",
    ] {
        content += &api_client.get(&format!("/v1/accounts/{route}")).await.assert_status(200).body_text;
    }
    content
}

/// Returns the number of entries that a search for the person's words finds.
async fn count_search_results(region: &TieredStack<'_>) -> usize {
    let (_querier, api_client) = region.start_querier().await;
    let path = "/v1/accounts/*/entries?limit=1000&q=quixotic+OR+zyzzyva";
    api_client.list_all_pages(path, "entries").await.len()
}

mod full {
    use super::*;

    #[tokio::test]
    #[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
    async fn g5_one_command_erases_a_person_from_two_regions_and_a_restored_backup() {
        let log = TestLog::new(2).await;
        let object_stores = [TestObjectStore::in_directory(), TestObjectStore::in_directory()];
        let east_region = TieredStack::new(&log, &object_stores[0]).await;
        let west_region = TieredStack::new(&log, &object_stores[1]).await;
        let east_creator = east_region.start_creator().await;
        let _west_creator = west_region.start_creator().await;
        let person_entries: Vec<_> = ACCOUNTS.into_iter().flat_map(build_person_entries).collect();
        log.publish_entries(&person_entries).await;
        log.publish_entries(&build_old_entries(100..100 + ENTRY_COUNT)).await;
        log.publish_entry(1, &person_entries[0]).await;
        log.publish_entry(1, &build_sample_entry_with(100, json!({"summary": "Call 5559876543"}))).await;
        log.send_value(1, r#"{"account":"acme","details":{"Zyzzyva Müller":1,"Zyzzyva Müller":2}}"#).await;
        log.send_value(
            1,
            json!({"account": "acme", "id": build_sample_id(101), "by": "5559876543"}).to_string(),
        )
        .await;
        log.send_value(1, b"from Zyzzyva M\xfcller").await;
        for region in [&east_region, &west_region] {
            region.compact_stack().await;
            assert!(contains_person(&read_object_content(region).await));
            assert!(contains_person(&read_responses(region).await));
            assert_ne!(count_search_results(region).await, 0);
        }
        let database = &east_region.stack.database;
        let dump_path = object_stores[0].directory.path().join("stack.dump");
        let dump_command = database.build_tool_command("pg_dump").args(["--format=custom", "--file"]);
        dump_command.args([&dump_path]).run().await.assert_success();

        let redact_command =
            east_region.build_program("annal").args(["redact", "--all-accounts", "--yes", "--reason=118"]);
        let result = redact_command.args(VALUE_ARGS).run().await.parse_json_lines().remove(0);
        assert_eq!(
            [&result["entry_count"], &result["reject_count"], &result["remaining_count"]],
            [person_entries.len(), 4, 0]
        );
        log.publish_entries(&person_entries).await;

        for region in [&east_region, &west_region] {
            region.stack.wait_until_caught_up(&log).await;
            assert_person_absent(&read_responses(region).await, "a response before compaction");
            assert_eq!(count_search_results(region).await, 0);
            region.compact_stack().await;
            assert_person_absent(&read_region_content(region).await, "a region");
            region.verify_stack().await;
        }
        let erasure_topic = annal_shared::get_erasure_topic(&log.topic);
        let erasure_records = Program::new("kcat")
            .args(["-C", "-e", "-b", &log.brokers, "-t", &erasure_topic])
            .run()
            .await
            .assert_success();
        assert!(erasure_records.contains("targets"), "{erasure_records}");
        assert_person_absent(&erasure_records, "the erasure topic");

        east_creator.stop().await;
        let restore_command = database.build_tool_command("pg_restore").args(["--clean"]);
        restore_command.args([&dump_path]).run().await.assert_success();
        let _east_creator = east_region.start_creator().await;
        east_region.compact_stack().await;
        assert_person_absent(&read_region_content(&east_region).await, "the restored backup");
        east_region.verify_stack().await;
        let mut entries_by_region = Vec::new();
        for region in [&east_region, &west_region] {
            let (_querier, api_client) = region.start_querier().await;
            entries_by_region
                .push(api_client.list_all_pages("/v1/accounts/*/entries?limit=1000", "entries").await);
        }
        assert_eq!(entries_by_region[0], entries_by_region[1]);
    }
}
