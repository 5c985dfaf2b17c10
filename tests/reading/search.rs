//! Tests of full-text search with the `q` parameter.

use serde_json::json;

use super::ACME_PATH;
use crate::dev::DevServer;
use crate::harness::*;

#[tokio::test]
async fn q_finds_the_same_entries_alone_and_among_other_entries() {
    let dev_server = DevServer::start().await;
    let searchable_fields = [
        json!({"summary": "Disk FULL on db-1"}),
        json!({"summary": "The full disk was replaced", "actor": {"type": "user", "id": "hidden", "name": "Zoë Ångström"}}),
        json!({"summary": "disk", "details": {"key": ["full", {"to": "Ada.L@example.com"}], "number": 4242}}),
        json!({"summary": "Straße in Łódź", "context": {"ip": "10.1.2.3"}}),
        json!({"details": {"arn": "arn:aws:s3:::logs-2026/a.gz", "ip": "110.1.2.30", "flag": "--force"}}),
        json!({"summary": "数据库连接失败", "related": [{"type": "team", "id": "t", "name": "データベース"}]}),
        json!({"summary": "Cafe\u{301} ＡＢＣ line\nbreak \u{0}nul", "details": {"ipv6": "2001:DB8::1"}}),
        json!({"summary": "🔥 mary.ada.l@example.com ada.l@example.com.au 9.10.1.2.3 10-1-2-3 2001:db8::1:5"}),
        json!({"summary": "Mail <ada.l@example.com>. From 10.1.2.3:443."}),
    ];
    dev_server
        .publish_entries(
            searchable_fields
                .into_iter()
                .zip(0..)
                .map(|(fields, entry_number)| build_sample_entry_with(entry_number, fields)),
        )
        .await;
    // Each case is a value of `q` and the indexes in `searchable_fields` of the matching entries.
    let search_cases: &[(&str, &[u32])] = &[
        ("disk", &[0, 1, 2]),
        ("FULL disk", &[0, 1, 2]),
        ("\"disk full\"", &[0]),
        ("“full disk”", &[1]),
        ("disk -replaced", &[0, 2]),
        ("disk -\"full disk\"", &[0, 2]),
        ("disk -rep*", &[0, 2]),
        ("dis", &[]),
        ("dis*", &[0, 1, 2]),
        ("\"full di*\"", &[1]),
        ("zoe angstrom", &[1]),
        ("hidden", &[1]),
        ("key", &[]),
        ("4242", &[2]),
        ("ada.l@example.com", &[2, 8]),
        ("@example.com", &[2, 7, 8]),
        ("example -🔥", &[2, 8]),
        ("example -ada.l@example.com", &[7]),
        ("STRASSE lodz", &[3]),
        ("10.1.2.3", &[3, 8]),
        ("110.1.*", &[4]),
        ("arn:aws:s3:::logs*", &[4]),
        ("--force", &[4]),
        ("数据库", &[5]),
        ("库数", &[]),
        ("ﾃﾞｰﾀ", &[5]),
        ("テータ", &[]),
        ("café abc", &[6]),
        ("\"line break\" nul", &[6]),
        ("2001:db8::1", &[6]),
        ("'; DROP TABLE entries; --", &[]),
    ];
    for has_filler in [false, true] {
        for (query, expected_numbers) in search_cases {
            let actual_numbers = dev_server
                .list_entry_numbers(&format!("{ENTRIES_PATH}?order=asc&q={}", percent_encode(query)))
                .await;
            assert_eq!(actual_numbers, *expected_numbers, "{query}, has_filler: {has_filler}");
        }
        dev_server
            .publish_entries(
                (100..400)
                    .map(|entry_number| build_sample_entry_with(entry_number, json!({"summary": "filler"}))),
            )
            .await;
    }
    let search_response = dev_server.api_client.get(&format!("{ENTRIES_PATH}?q=disk")).await;
    assert_eq!(search_response.header("annal-search-lag-seconds"), Some("0"));
    assert_eq!(dev_server.api_client.get("/v1/status").await.json()["search_lag_seconds"], 0.0);
    let database = annal_store::Database::from_sqlite_path(&dev_server.get_data_directory().join("annal.db"));
    // The term of the word `angstrom` starts with `wang`.
    let find_stored_forms = async || {
        let segment_text = read_segment_text(&database).await;
        ["Ångström", "wang"].map(|stored_form| segment_text.contains(stored_form))
    };
    assert_eq!(find_stored_forms().await, [true; 2]);

    dev_server.post_erasure(json!({"ids": [build_sample_id(1)]})).await;
    assert_eq!(
        dev_server.list_entry_numbers(&format!("{ACME_PATH}/timelines/incident/P1?q=disk")).await,
        [2, 0]
    );
    assert_eq!(find_stored_forms().await, [false; 2], "a segment still has a redacted word");
}

#[tokio::test]
async fn an_invalid_search_query_is_rejected() {
    // The limits are 1024 bytes and 64 terms.
    let oversized_query = format!("q={}", "a".repeat(1025));
    let query_with_too_many_terms = format!("q={}", "a+".repeat(65));
    DevServer::start()
        .await
        .assert_bad_requests(
            "entries",
            &[
                "q=",
                "q=%20-%20",
                "q=%22open",
                "q=*end",
                "q=a+-%25",
                "q=a*b",
                "q=a&q=b",
                &oversized_query,
                &query_with_too_many_terms,
            ],
        )
        .await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn a_creator_with_least_privileges_builds_and_rebuilds_the_index_while_search_is_served() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    let creator_role = stack.database.create_role("creator").await;
    log.publish_entries(&build_sample_entries(0..300)).await;
    let _creator = log.build_program("annal-creator").env("ANNAL_DATABASE_URL", &creator_role.url).start();
    stack.database.wait_for_entry_count(300).await;
    let initial_key = stack.database.run_sql("SELECT key FROM segments LIMIT 1").await;

    let position = log.publish_entry(0, &build_sample_entry(4242)).await;
    stack.build_annal_command(&log, &["reindex"]).run().await.assert_success();
    for entry_number in [7, 4242] {
        let actual_entries = stack
            .api_client
            .list_all_pages(
                &format!("{ENTRIES_PATH}?q={entry_number}&at_least={position}&wait=60"),
                "entries",
            )
            .await;
        assert_eq!(
            actual_entries.into_iter().map(strip_server_fields).collect::<Vec<_>>(),
            [build_sample_entry(entry_number)]
        );
    }
    stack.database.wait_for_row_count(&format!("segment_pages WHERE segment = {initial_key}"), 0).await;

    let prune_args = ["prune", "--account", "acme", "--yes", "--grace=0s", "--before", "2025-01-01"];
    stack.build_annal_command(&log, &prune_args).run().await.assert_success();
    // Only the floor's notice remains.
    stack.database.wait_for_entry_count(1).await;
    stack.database.wait_for_row_count("segment_pages", 1).await;
}
