//! `annal compact` completes the applied erasures and merges, and frees their space.

use annal_creator::compaction::{MergeUrgency, complete_compaction};
use annal_store::{ConnectionProfile, Database};
use serde_json::{Value, json};

use super::{TestStore, build_large_entries};
use crate::dev::DevServer;
use crate::harness::*;

async fn run_compact_command(command: Program) -> Value {
    command.run().await.parse_json_lines().remove(0)
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn compact_shrinks_postgres_and_reports_a_role_that_may_not_vacuum() {
    let postgres = crate::harness::Database::new().await;
    let mut store = TestStore::new(&Database::from_postgres_url(&postgres.url).unwrap()).await;
    for start_number in (0..3000).step_by(500) {
        store.append_batch(0, &build_large_entries(start_number..start_number + 500)).await;
    }
    store.apply_erasure(json!({"before": get_entry_time(2200)})).await;
    let expected_entries = store.scan_entries().await;

    let creator_role = postgres.create_role("creator").await;
    let limited_command = build_annal_command(&["compact", "--database-url", &creator_role.url]);
    limited_command.run().await.assert_output(0, &["may not vacuum", r#""is_space_reclaimed":false"#]);
    assert_eq!(postgres.count_rows("segments").await, 1);

    let report =
        run_compact_command(build_annal_command(&["compact", "--database-url", &postgres.url])).await;
    assert_eq!(report["is_space_reclaimed"], true, "{report}");
    assert!(report["bytes_after"].as_i64() < report["bytes_before"].as_i64(), "{report}");
    let block_count: usize =
        postgres.run_sql("SELECT pg_relation_size('segment_pages') / 8192").await.parse().unwrap();
    // A block has two pages. A vacuum leaves up to a sixteenth of a table empty.
    let page_count = postgres.count_rows("segment_pages").await;
    assert!(
        block_count <= page_count / 2 + page_count / 30 + 3,
        "{block_count} blocks have {page_count} pages"
    );
    let uncached_database = Database::from_postgres_url(&postgres.url).unwrap();
    let mut connection = uncached_database.connect(ConnectionProfile::Read, "test").await.unwrap();
    assert_eq!(scan_segments(&mut connection).await, expected_entries);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn complete_compaction_terminates_while_entries_and_erasures_keep_arriving() {
    let postgres = crate::harness::Database::new().await;
    let database = Database::from_postgres_url(&postgres.url).unwrap();
    let mut store = TestStore::new(&database).await;
    for entry_number in 0..20 {
        store.append_batch(0, &[build_sample_entry_with(entry_number, json!({"summary": "hunter2"}))]).await;
    }
    store.apply_erasure(json!({"ids": Vec::from_iter((0..20).map(build_sample_id))})).await;

    let mut connection = database.connect(ConnectionProfile::Admin, "test").await.unwrap();
    let append_continuously = async {
        for entry_number in 20..5000 {
            store.append_batch(0, &[build_sample_entry(entry_number)]).await;
            store.apply_erasure(json!({"ids": [build_sample_id(entry_number)]})).await;
        }
    };
    tokio::select! {
        result = complete_compaction(&mut connection, MergeUrgency::Complete, |_, _| {}) => assert!(result.unwrap() >= 20),
        () = append_continuously => panic!("compaction did not terminate within 5,000 batches"),
    }
    assert!(!postgres.read_segment_text().await.contains("hunter2"), "a segment still has the redacted text");
}

#[tokio::test]
async fn compact_needs_a_stopped_dev_server_and_preserves_its_entries() {
    let dev_server = DevServer::start().await;
    for entry_number in 0..3 {
        dev_server.publish_entries([build_sample_entry(entry_number)]).await;
    }
    let build_command = |directory| dev_server.build_annal_command(&format!("compact --data {directory}"));
    build_command(".annal").run().await.assert_output(1, &["`annal dev` is running"]);
    build_command("missing").run().await.assert_output(1, &["missing/annal.db does not exist"]);

    let compact_command = build_command(".annal");
    dev_server.server.stop().await;
    let report = run_compact_command(compact_command).await;
    assert_eq!(report["replaced_segments"], 3, "{report}");

    let dev_server = DevServer::start_in(dev_server.working_directory, &[]).await;
    assert_eq!(dev_server.list_entry_numbers(ENTRIES_PATH).await, [2, 1, 0]);
}
