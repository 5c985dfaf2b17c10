//! Data from version 1 gets its erasure trees, and proofs cover only its later entries.

use std::collections::BTreeMap;

use super::fixtures::{get_version_1_fixture_path, load_dump, load_dump_without_upgrade, load_sqlite};
use super::*;

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g14_an_upgrade_and_a_restore_of_version_1_build_the_same_erasure_trees() {
    let upgraded_database = load_dump(&get_version_1_fixture_path("database.sql")).await;
    let restored_database = Database::new().await;
    build_restore_command(&restored_database, &get_version_1_fixture_path("stack.snapshot"))
        .run()
        .await
        .assert_success();
    let states = upgraded_database.recompute_trees().await.states;
    assert_eq!(restored_database.recompute_trees().await.states, states);
    assert_eq!(states.values().map(|state| state.size()).sum::<u64>(), 3);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn upgrade_deletes_the_refresh_seeds_that_version_1_rejected() {
    use annal_shared::proof::{SeedKind, SeedRecord};

    let database = load_dump_without_upgrade(&get_version_1_fixture_path("database.sql")).await;
    let seed_json = SeedRecord { kind: SeedKind::Refresh, random_bytes: [1; 32] }.to_json();
    database
        .run_sql(&format!("UPDATE unserved SET body = '{seed_json}' WHERE reason = 'invalid_json'"))
        .await;
    let reject_count = database.count_rows("unserved").await;
    build_annal_command(&["setup", "--database-url", &database.url]).run().await.assert_success();
    assert_eq!(database.count_rows("unserved").await, reject_count - 1);
}

#[tokio::test]
async fn g14_annal_dev_covers_the_entries_after_its_upgrade() {
    let dev_server = load_sqlite(&get_version_1_fixture_path("annal.db.gz")).await;
    dev_server.publish_entries(build_sample_entries([100, 101])).await;
    let dev_server = dev_server.kill_and_restart().await;
    dev_server.publish_entries(build_sample_entries([102, 100])).await;
    let database = annal_store::Database::from_sqlite_path(&dev_server.get_data_directory().join("annal.db"));
    let states = recompute_trees(&database).await.states;
    let mut leaf_counts = BTreeMap::new();
    for ((account, topic, _), state) in states {
        if account == "acme" {
            leaf_counts.insert(topic.ends_with(".redactions"), state.size());
        }
    }
    assert_eq!(leaf_counts, [(false, 4), (true, 3)].into());
}
