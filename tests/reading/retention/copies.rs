//! A redaction of an ID with many copies takes effect at once, and rewrites the copies in short steps.

use annal_creator::run_retention_step;
use annal_shared::{Order, Reason};
use annal_store::Database;
use annal_store::read::{self, RejectQuery};
use serde_json::{Value, json};

use super::{TestStore, complete_retention};
use crate::harness::*;

const SECRET: &str = "hunter2-0451";
const COPY_COUNT: usize = 1200;
const PENDING_REDACTIONS: &str = "redactions WHERE is_pending";

/// Builds entry 1 and its later copies. A redaction turns each copy into a duplicate, except the last two: one has
/// another type, and one is invalid.
fn build_records_with_one_id() -> Vec<Value> {
    let build_copy =
        |copy_index| build_sample_entry_with(1, json!({"summary": format!("{SECRET} {copy_index}")}));
    let mut records = Vec::from_iter((0..COPY_COUNT - 1).map(build_copy));
    records.push(build_sample_entry_with(1, json!({"type": "other", "summary": SECRET})));
    records.push(build_sample_entry_with(1, json!({"type": 5, "summary": SECRET})));
    records
}

/// Returns the number of rows of `unserved` whose body has [`SECRET`].
async fn count_rows_with_secret(store: &mut TestStore) -> usize {
    let rows =
        store.connection().fetch_all("SELECT body FROM unserved WHERE body IS NOT NULL").await.unwrap();
    rows.iter().filter(|row| String::from_utf8_lossy(row.get(0).unwrap()).contains(SECRET)).count()
}

/// Asserts that only the last two records of [`build_records_with_one_id`] are served as rejects, and that both are
/// redacted.
async fn assert_rejects_are_redacted(store: &mut TestStore) {
    let mut query = RejectQuery {
        account: "acme".to_owned(),
        order: Order::OldestFirst,
        max_rejects: 1,
        after_cursor: None,
    };
    let mut reasons = Vec::new();
    loop {
        let page = read::list_rejects(&mut store.reader, &query, None).await.unwrap();
        assert_eq!(page.rejects.len(), 1, "the page after {:?}", query.after_cursor);
        let reject = &page.rejects[0];
        let reject_text = String::from_utf8_lossy(reject.bytes.as_deref().unwrap_or_default());
        assert!(!reject_text.contains(SECRET), "the reject at {} is not redacted", reject.position);
        reasons.push(reject.reason);
        query.after_cursor = page.next_cursor;
        if query.after_cursor.is_none() {
            break;
        }
    }
    assert_eq!(reasons, [Reason::IdConflict, Reason::InvalidField]);
    let duplicate_position = "log:0:1000".parse().unwrap();
    assert_eq!(read::get_reject(&mut store.reader, "acme", &duplicate_position, None).await.unwrap(), None);
}

async fn assert_copies_are_rewritten_in_steps(database: &Database) {
    let mut store = TestStore::new(database).await;
    store.append_batch(0, &build_records_with_one_id()).await;

    store.apply_erasure(json!({"ids": [build_sample_id(1)]})).await;
    assert_eq!(
        count_rows_with_secret(&mut store).await,
        COPY_COUNT,
        "the erasure's transaction rewrote copies"
    );
    assert_rejects_are_redacted(&mut store).await;

    assert!(run_retention_step(store.connection()).await.unwrap());
    assert_eq!(count_rows_with_secret(&mut store).await, COPY_COUNT - 512);
    assert_rejects_are_redacted(&mut store).await;

    complete_retention(&mut store).await;
    assert_eq!(count_rows_with_secret(&mut store).await, 0);
    assert_eq!(store.count_rows(PENDING_REDACTIONS).await, 0);
    assert_eq!(store.count_rows("unserved WHERE reason = 'duplicate'").await as usize, COPY_COUNT - 2);
    assert_rejects_are_redacted(&mut store).await;
}

#[tokio::test]
async fn g5_many_copies_are_served_redacted_and_rewritten_in_steps_on_sqlite() {
    let directory = tempfile::tempdir().unwrap();
    assert_copies_are_rewritten_in_steps(&Database::from_sqlite_path(&directory.path().join("annal.db")))
        .await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g5_many_copies_are_served_redacted_and_rewritten_in_steps_on_postgres() {
    let postgres = crate::harness::Database::new().await;
    assert_copies_are_rewritten_in_steps(&Database::from_postgres_url(&postgres.url).unwrap()).await;
}

#[tokio::test]
async fn g3_a_displacement_during_a_pending_redaction_reclassifies_every_copy() {
    let directory = tempfile::tempdir().unwrap();
    let mut store = TestStore::new(&Database::from_sqlite_path(&directory.path().join("annal.db"))).await;
    store.append_batch(0, &build_records_with_one_id()).await;
    store.apply_erasure(json!({"ids": [build_sample_id(1)]})).await;
    assert!(run_retention_step(store.connection()).await.unwrap());

    store.append_batch(1, &[build_sample_entry_with(1, json!({"type": "other"}))]).await;
    complete_retention(&mut store).await;

    assert_eq!(store.count_rows("unserved WHERE reason = 'duplicate'").await, 1);
    assert_eq!(store.count_rows("unserved WHERE reason = 'id_conflict'").await as usize, COPY_COUNT - 1);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn writes_checks_and_snapshots_are_unaffected_by_a_pending_redaction() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    log.publish_entries(&build_records_with_one_id()).await;
    let creator_role = stack.database.create_role("creator").await;
    let _creator = log.build_program("annal-creator").env("ANNAL_DATABASE_URL", &creator_role.url).start();
    stack.wait_until_caught_up(&log).await;
    // Rewriting the copies waits for these row locks.
    let mut blocking_session = stack.database.open_session().await;
    blocking_session.run_sql("BEGIN; SELECT reason FROM unserved FOR SHARE").await;

    log.redact_entry(1).await;
    stack.database.wait_for_row_count(PENDING_REDACTIONS, 1).await;
    log.publish_entries(&[build_sample_entry(2), build_sample_entry_with(3, json!({"account": "globex"}))])
        .await;
    stack.wait_until_caught_up(&log).await;
    assert_eq!(stack.list_rejects().await.len(), 2);
    stack.build_annal_command(&log, &["verify"]).run().await.assert_success();

    let directory = tempfile::tempdir().unwrap();
    let snapshot_path = directory.path().join("annal.snapshot");
    stack.build_annal_command(&log, &["snapshot"]).args([&snapshot_path]).run().await.assert_success();
    let restored_database = crate::harness::Database::new().await;
    let restore_command = build_annal_command(&["restore", "--database-url", &restored_database.url]);
    restore_command.args([&snapshot_path]).run().await.assert_success();
    let rows_with_secret = format!("unserved WHERE position('{SECRET}' IN body) > 0");
    assert_eq!(restored_database.count_rows(&rows_with_secret).await, 0);
    assert_eq!(restored_database.count_rows("unserved").await, COPY_COUNT);
    build_annal_command(&["compare", &stack.database.url, &restored_database.url])
        .run()
        .await
        .assert_success();

    assert_eq!(stack.database.count_rows(&rows_with_secret).await, COPY_COUNT);
    blocking_session.run_sql("COMMIT").await;
    stack.database.wait_for_row_count(PENDING_REDACTIONS, 0).await;
    assert_eq!(stack.database.count_rows(&rows_with_secret).await, 0);
}
