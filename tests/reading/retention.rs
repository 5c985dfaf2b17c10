//! Erasures complete in the background without disturbing other work, and repeat none of their own.

mod compact;
mod copies;
mod full_disk;
mod maintenance;

use annal_creator::run_retention_step;
use annal_shared::{EntryId, Time};
use annal_store::{ConnectionProfile, Database};
use serde_json::{Value, json};

use super::test_store::{ERASURE_PARTITION_INDEX, TestStore};
use crate::harness::{self, build_sample_entries, build_sample_entry_with, get_entry_time};

/// Builds entries of `acme` with about 1,000 bytes each that do not compress well.
fn build_large_entries(entry_numbers: std::ops::Range<u32>) -> Vec<Value> {
    let build_entry = |entry_number: u32| {
        let mut random_state = u64::from(entry_number) + 1;
        let words = (0..60).map(|_| {
            random_state = random_state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            format!("{random_state:016x}")
        });
        build_sample_entry_with(entry_number, json!({"summary": words.collect::<Vec<_>>().join(" ")}))
    };
    entry_numbers.map(build_entry).collect()
}

/// Builds the erasure record of a floor for `account` at the time of entry `entry_number`.
fn build_floor(account: &str, entry_number: u32) -> Value {
    let id = EntryId::new_notice(Time::from_millis(1_800_000_000_000), entry_number.into());
    json!({"id": id, "account": account, "by": "tester", "erase": {"before": get_entry_time(entry_number), "reason": "Retention"}})
}

/// Runs retention steps until none has work, and returns their number.
async fn complete_retention(store: &mut TestStore) -> usize {
    let mut step_count = 0;
    while run_retention_step(store.connection()).await.unwrap() {
        step_count += 1;
    }
    step_count
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn two_concurrent_deletions_leave_no_copy_below_a_floor() {
    let postgres = harness::Database::new().await;
    let database = Database::from_postgres_url(&postgres.url).unwrap();
    let mut store = TestStore::new(&database).await;
    // The second pass stores duplicates in `unserved`.
    for _ in 0..2 {
        store.append_batch(0, &build_sample_entries(0..4500)).await;
    }
    store.apply_erasure(json!({"before": get_entry_time(4400)})).await;

    let mut other_connection =
        database.connect_and_check_schema(ConnectionProfile::Write, "test").await.unwrap();
    let delete_expired_rows =
        async |connection: &mut _| while run_retention_step(connection).await.unwrap() {};
    tokio::join!(delete_expired_rows(store.connection()), delete_expired_rows(&mut other_connection));
    assert_eq!(store.count_rows("unserved").await, 100);
}

/// Stores two entries and their duplicates in each of 600 accounts, and applies floors that arrive unordered in one
/// batch. Every account except `a7` retains its second entry.
async fn apply_floors_to_many_accounts(store: &mut TestStore) {
    let build_account_entry = |entry_number| {
        build_sample_entry_with(entry_number, json!({"account": format!("a{}", entry_number % 600)}))
    };
    for _ in 0..2 {
        store.append_batch(0, &Vec::from_iter((0..1200).map(build_account_entry))).await;
    }
    let floors = [("*", 600), ("a7", 1200), ("*", 300), ("a7", 1), ("a8", 2)];
    let floors = floors.map(|(account, entry_number)| build_floor(account, entry_number));
    store.append_batch(ERASURE_PARTITION_INDEX, &floors).await;
}

/// Asserts that one step applies the floor of `*`, and another those of `a7` and `a8`.
async fn assert_floors_complete_in_two_steps(store: &mut TestStore) {
    assert_eq!(complete_retention(store).await, 2);
    assert_eq!(store.count_rows("unserved").await, 599);
    store.compact_segments().await;
    // 599 entries and the notices of the 5 floors remain.
    assert_eq!(store.count_entries().await, 599 + 5);
}

#[tokio::test]
async fn floors_for_many_accounts_complete_in_two_steps_on_sqlite() {
    let directory = tempfile::tempdir().unwrap();
    let mut store = TestStore::new(&Database::from_sqlite_path(&directory.path().join("annal.db"))).await;
    apply_floors_to_many_accounts(&mut store).await;
    assert_floors_complete_in_two_steps(&mut store).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn a_floor_for_all_accounts_neither_updates_nor_waits_for_their_rows() {
    let postgres = harness::Database::new().await;
    let mut store = TestStore::new(&Database::from_postgres_url(&postgres.url).unwrap()).await;
    apply_floors_to_many_accounts(&mut store).await;
    // This session locks the other accounts, as their writers would.
    let mut writer_session = postgres.open_session().await;
    writer_session
        .run_sql("BEGIN; SELECT key::text FROM accounts WHERE floor_at = 0 FOR NO KEY UPDATE")
        .await;

    assert_floors_complete_in_two_steps(&mut store).await;
    assert_eq!(store.count_rows("accounts WHERE floor_at > 0 OR swept_at > 0").await, 3);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn a_later_floor_does_not_rescan_the_rows_that_an_earlier_one_deleted() {
    let database = harness::Database::new().await;
    let mut store = TestStore::new(&Database::from_postgres_url(&database.url).unwrap()).await;
    // The second pass stores duplicates in `unserved`.
    for _ in 0..2 {
        store.append_batch(0, &build_sample_entries(0..1000)).await;
    }
    // This snapshot retains deleted rows in the indexes, so that reading them again is counted.
    let mut snapshot_session = database.open_session().await;
    snapshot_session.run_sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 'begun'").await;

    let mut tuple_counts = Vec::new();
    for floor_number in [990, 1000] {
        store.apply_erasure(json!({"before": get_entry_time(floor_number)})).await;
        complete_retention(&mut store).await;
        store.connection().execute_raw("SELECT pg_stat_force_next_flush()").await.unwrap();
        let sql = "SELECT sum(idx_tup_read)::bigint FROM pg_stat_user_indexes WHERE relname = 'unserved'";
        tuple_counts.push(store.connection().fetch_all(sql).await.unwrap()[0].get::<i64>(0).unwrap());
    }
    assert_eq!(store.count_rows("unserved").await, 0);
    assert!(
        (10..200).contains(&(tuple_counts[1] - tuple_counts[0])),
        "expected a difference of 10..200 between the cumulative counts {tuple_counts:?}"
    );
}
