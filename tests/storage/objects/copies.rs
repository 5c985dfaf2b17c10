//! Restored backups and clones keep their entries, and objects that nothing needs are deleted.

use std::time::{Duration, SystemTime};

use super::*;

/// Sets the modification time of every file below `path` to before the default grace period.
fn expire_files(path: &std::path::Path) {
    if path.is_dir() {
        std::fs::read_dir(path).unwrap().for_each(|entry| expire_files(&entry.unwrap().path()));
    } else {
        let expired_time = SystemTime::now() - Duration::from_hours(31 * 24);
        std::fs::File::open(path).unwrap().set_modified(expired_time).unwrap();
    }
}

async fn list_served_entries(tiered_stack: &TieredStack<'_>) -> Vec<Value> {
    let (_querier, api_client) = tiered_stack.start_querier().await;
    api_client.list_all_pages(&format!("{ENTRIES_PATH}?order=asc&limit=1000"), "entries").await
}

#[tokio::test]
#[ignore = "needs Kafka, PostgreSQL and S3; run scripts/test"]
async fn g7_a_restored_dump_adopts_the_versions_that_replaced_its_objects() {
    let log = TestLog::new(2).await;
    let object_store = TestObjectStore::in_s3();
    let tiered_stack = TieredStack::new(&log, &object_store).await;
    let database = &tiered_stack.stack.database;
    let creator = tiered_stack.start_creator().await;
    tiered_stack.add_lineage(0..ENTRY_COUNT).await;
    tiered_stack.add_lineage(ENTRY_COUNT..2 * ENTRY_COUNT).await;
    let original_names = tiered_stack.list_object_names().await;
    let dump_path = object_store.directory.path().join("stack.dump");
    let dump_command = database.build_tool_command("pg_dump").args(["--format=custom", "--file"]);
    dump_command.args([&dump_path]).run().await.assert_success();

    log.redact_entry(ENTRY_COUNT + 20).await;
    log.publish_floor("--account=acme", ENTRY_COUNT + 10).await;
    tiered_stack.compact_stack().await;
    let later_names = tiered_stack.list_object_names().await;
    assert!(later_names.iter().all(|name| !original_names.contains(name)), "{later_names:?}");
    let expected_entries = list_served_entries(&tiered_stack).await;
    // The entries include two notices.
    assert_eq!(expected_entries.len(), ENTRY_COUNT as usize - 10 + 2);

    creator.stop().await;
    database
        .build_tool_command("pg_restore")
        .args(["--clean"])
        .args([&dump_path])
        .run()
        .await
        .assert_success();
    let _creator = tiered_stack.start_creator().await;
    let original_segments =
        format!("segments WHERE object_name IN ('{}', '{}')", original_names[0], original_names[1]);
    database.wait_for_row_count(&original_segments, 0).await;
    assert_eq!(list_served_entries(&tiered_stack).await, expected_entries);
    tiered_stack.compact_stack().await;
    tiered_stack.verify_stack().await;
    assert!(!tiered_stack.has_entry_in_objects(ENTRY_COUNT + 20).await);
    assert!(!tiered_stack.has_entry_in_objects(ENTRY_COUNT + 9).await);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn a_clone_deletes_nothing_that_its_origin_uses_until_the_origins_manifest_expires() {
    let log = TestLog::new(1).await;
    let object_store = TestObjectStore::in_directory();
    let origin = TieredStack::new(&log, &object_store).await;
    let origin_creator = origin.start_creator().await;
    origin.add_lineage(0..ENTRY_COUNT).await;
    origin_creator.stop().await;
    let clone =
        TieredStack::with_database(&log, &object_store, origin.stack.database.create_copy().await).await;
    let origin_creator = origin.start_creator().await;
    origin.add_lineage(ENTRY_COUNT..2 * ENTRY_COUNT).await;
    let origin_names = origin.list_object_names().await;
    origin_creator.stop().await;

    // The origin's objects are now as old as an orphan that may be deleted, and one is superseded in the clone.
    expire_files(&object_store.directory.path().join(&origin.storage_id).join("segments"));
    log.redact_entry(1).await;
    let _clone_creator = clone.start_creator().await;
    clone.compact_stack().await;
    assert!(origin_names.iter().all(|name| origin.get_object_file(*name).exists()));

    let origin_creator = origin.start_creator().await;
    origin.compact_stack().await;
    assert!(!origin.has_entry_in_objects(1).await);
    let expected_entries = list_served_entries(&origin).await;
    assert_eq!(list_served_entries(&clone).await, expected_entries);

    origin_creator.stop().await;
    expire_files(object_store.directory.path());
    clone.compact_stack().await;
    let object_count = clone.stack.database.count_rows("segments WHERE is_in_object_store").await;
    assert_eq!(clone.list_object_names().await.len(), object_count);
    assert_eq!(list_served_entries(&clone).await, expected_entries);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn an_upload_that_did_not_commit_is_deleted_after_the_grace_period() {
    let log = TestLog::new(1).await;
    let object_store = TestObjectStore::in_directory();
    let tiered_stack = TieredStack::new(&log, &object_store).await;
    let database = &tiered_stack.stack.database;
    log.publish_entries(&build_old_entries(0..ENTRY_COUNT)).await;
    let _creator = tiered_stack.start_creator().await;
    database
        .run_sql("ALTER TABLE segment_parts ADD CONSTRAINT refuse_move CHECK (NOT is_in_object_store)")
        .await;
    tiered_stack.build_program("annal").args(["compact"]).run().await.assert_output(1, &["refuse_move"]);
    let orphan_names = tiered_stack.list_object_names().await;
    assert_eq!(orphan_names.len(), 1);

    database.run_sql("ALTER TABLE segment_parts DROP CONSTRAINT refuse_move").await;
    expire_files(object_store.directory.path());
    tiered_stack.compact_stack().await;
    let final_names = tiered_stack.list_object_names().await;
    assert!(final_names.len() == 1 && final_names != orphan_names, "{final_names:?}");
    tiered_stack.verify_stack().await;
}
