//! Background maintenance is fair, yields to a restore, and leaves no erased text in a cache.

use annal_creator::compaction::{Compactor, MergeQueue, MergeUrgency};
use annal_store::{ConnectionProfile, Database};
use serde_json::json;

use super::{TestStore, build_large_entries};
use crate::dev::DevServer;
use crate::harness::*;

#[tokio::test]
async fn a_segment_that_changes_continuously_starves_neither_another_rewrite_nor_a_merge() {
    let directory = tempfile::tempdir().unwrap();
    let database = Database::from_sqlite_path(&directory.path().join("annal.db"));
    let mut store = TestStore::new(&database).await;
    store.append_batch(0, &build_sample_entries(0..200)).await;
    store.append_batch(0, &[build_sample_entry_with(500, json!({"summary": "hunter2"}))]).await;
    store.apply_erasure(json!({"ids": [build_sample_id(500)]})).await;
    let mut compactor = Compactor::new(MergeQueue::Small);
    let mut erase_and_run_step = async |store: &mut TestStore, entry_number, urgency| {
        store.apply_erasure(json!({"ids": [build_sample_id(entry_number)]})).await;
        assert!(compactor.run_step(store.connection(), urgency).await.unwrap());
    };

    for entry_number in 0..3 {
        erase_and_run_step(&mut store, entry_number, MergeUrgency::ErasuresOnly).await;
    }
    assert!(!read_segment_text(&database).await.contains("hunter2"), "the second segment was not rewritten");

    // Each notice is a new segment, so only merges can keep their number below that of the erasures.
    for entry_number in 3..40 {
        erase_and_run_step(&mut store, entry_number, MergeUrgency::Routine).await;
    }
    let segment_count = store.count_rows("segments").await;
    assert!(segment_count < 40, "{segment_count} segments remain after 41 erasures");
}

#[tokio::test]
async fn evict_replaced_segments_evicts_a_rewritten_segment_and_retains_the_others() {
    let directory = tempfile::tempdir().unwrap();
    let database_path = directory.path().join("annal.db");
    let mut store = TestStore::new(&Database::from_sqlite_path(&database_path)).await;
    for entry_number in 0..2 {
        store.append_batch(0, &[build_sample_entry(entry_number)]).await;
    }
    // This database has a cache of its own, like a querier.
    let querier_database = Database::from_sqlite_path(&database_path);
    let mut connection = querier_database.connect(ConnectionProfile::Read, "test").await.unwrap();
    scan_segments(&mut connection).await;
    assert_eq!(connection.evict_replaced_segments().await.unwrap(), 0);

    store.apply_erasure(json!({"ids": [build_sample_id(0)]})).await;
    store.run_compaction_jobs(MergeUrgency::ErasuresOnly).await;
    assert_eq!(connection.evict_replaced_segments().await.unwrap(), 1);
    assert_eq!(connection.evict_replaced_segments().await.unwrap(), 0);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn a_restore_does_not_wait_for_a_slow_compaction_or_retention_step() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    log.publish_entries(&build_sample_entries([1, 1])).await;
    let creator_role = stack.database.create_role("creator").await;
    let creator = log.build_program("annal-creator").env("ANNAL_DATABASE_URL", &creator_role.url).start();
    stack.wait_until_caught_up(&log).await;
    // Each deletion sleeps like a scan of a table whose index the restore has dropped.
    let create_triggers = "CREATE FUNCTION delay_deletion() RETURNS trigger LANGUAGE plpgsql \
            AS 'BEGIN PERFORM pg_sleep(3600); RETURN NULL; END'; \
        CREATE TRIGGER delay BEFORE DELETE ON unserved EXECUTE FUNCTION delay_deletion(); \
        CREATE TRIGGER delay BEFORE DELETE ON segment_pages EXECUTE FUNCTION delay_deletion()";
    stack.database.run_sql(create_triggers).await;
    log.publish_floor("--account=acme", 2).await;
    let sleeping_sessions = "pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    stack.database.wait_for_row_count(sleeping_sessions, 2).await;

    // These statements need the same locks as those of `pg_restore --clean`.
    stack.database.run_sql("DROP TRIGGER delay ON unserved").await;
    stack.database.run_sql("DROP TRIGGER delay ON segment_pages").await;

    creator.wait_for_log_line(&["trying again", "upkeep", "terminating connection"]).await;
    let creator_log = creator.read_log();
    assert!(
        !["timed out", "statement timeout"].iter().any(|message| creator_log.contains(message)),
        "{creator_log}"
    );
    stack.database.wait_for_row_count("unserved", 0).await;
    stack.database.wait_for_entry_count(1).await;
}

#[tokio::test]
async fn dev_runs_a_large_merge_in_the_background() {
    let dev_server = DevServer::start().await;
    // Each request becomes a segment of level 2, and 16 of those are merged.
    for start_number in (0..16 * 300).step_by(300) {
        dev_server.publish_entries(build_large_entries(start_number..start_number + 300)).await;
    }
    let database = Database::from_sqlite_path(&dev_server.get_data_directory().join("annal.db"));
    let mut connection = database.connect(ConnectionProfile::Read, "test").await.unwrap();
    let mut entry_number = 16 * 300;
    wait_until("the merge of the large segments", async || {
        entry_number += 1;
        dev_server.publish_entries([build_sample_entry(entry_number)]).await;
        connection.fetch_optional("SELECT key FROM segments WHERE level > 2").await.unwrap()
    })
    .await;
    assert_eq!(
        dev_server.list_entries(&format!("{ENTRIES_PATH}?limit=1000")).await.len(),
        entry_number as usize
    );
}
