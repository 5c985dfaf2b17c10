//! The objects retain the leaves that the trees need, also for a backup that adopts their later versions.

use super::*;

const SELECT_TREE_STATES: &str =
    "SELECT string_agg(encode(state, 'hex'), ' ' ORDER BY log_topic, log_partition) FROM trees";

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g14_a_restored_dump_gets_tombstones_from_the_objects_that_it_adopts() {
    // The expired prefix is the first two tiles.
    let tombstone_count = 310 - 256;
    assert_eq!(count_tombstones_around_restore(300).await, [tombstone_count, tombstone_count]);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g14_a_restored_dump_retains_the_state_of_a_tree_that_expired_between_two_tiles() {
    // The restored stack applies both floors before any new entry, so its expired prefix ends at the second floor.
    assert_eq!(count_tombstones_around_restore(ENTRY_COUNT).await, [10, 0]);
}

/// Dumps a stack with one lineage. It then applies a floor at entry `floor_entry_number`, a second lineage and a floor
/// 10 entries later, and restores the dump. Returns the number of tombstones before and after that restore.
async fn count_tombstones_around_restore(floor_entry_number: u32) -> [usize; 2] {
    let log = TestLog::with_proofs(1).await;
    let object_store = TestObjectStore::in_directory();
    let tiered_stack = TieredStack::new(&log, &object_store).await;
    let database = &tiered_stack.stack.database;
    let creator = tiered_stack.start_creator().await;
    tiered_stack.add_lineage(0..ENTRY_COUNT).await;
    let original_names = tiered_stack.list_object_names().await;
    let dump_path = object_store.directory.path().join("stack.dump");
    let dump_command = database.build_tool_command("pg_dump").args(["--format=custom", "--file"]);
    dump_command.args([&dump_path]).run().await.assert_success();

    log.publish_floor("--account=acme", floor_entry_number).await;
    tiered_stack.compact_stack().await;
    tiered_stack.add_lineage(ENTRY_COUNT..2 * ENTRY_COUNT).await;
    log.publish_floor("--account=acme", floor_entry_number + 10).await;
    tiered_stack.compact_stack().await;
    assert!(!tiered_stack.has_entry_in_objects(floor_entry_number + 5).await);
    let store_database = annal_store::Database::from_postgres_url(&database.url).unwrap();
    let store_database = store_database.with_object_store(Some(&object_store.url)).unwrap();
    let original_tombstone_count = recompute_trees(&store_database).await.tombstone_count;
    let expected_states = database.run_sql(SELECT_TREE_STATES).await;

    creator.stop().await;
    database
        .build_tool_command("pg_restore")
        .args(["--clean"])
        .args([&dump_path])
        .run()
        .await
        .assert_success();
    let _creator = tiered_stack.start_creator().await;
    database.wait_for_row_count(&format!("segments WHERE object_name = '{}'", original_names[0]), 0).await;
    tiered_stack.compact_stack().await;
    assert_eq!(database.run_sql(SELECT_TREE_STATES).await, expected_states);
    tiered_stack.verify_stack().await;
    [original_tombstone_count, recompute_trees(&store_database).await.tombstone_count]
}
