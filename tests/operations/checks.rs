//! Tests of `annal compare` and `annal verify`.

mod damage;
mod segments;

use serde_json::json;

use self::damage::{load_entry_rows, replace_segments};
use crate::harness::*;

fn build_compare_command(first_database: &Database, second_database: &Database) -> Program {
    build_annal_command(&["compare", &first_database.url, &second_database.url])
}

fn build_verify_command(log: &TestLog, database: &Database) -> Program {
    log.build_annal_command(&["verify", "--database-url", &database.url])
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn checks_pass_when_one_stack_lags_on_entries_duplicates_and_erasures() {
    let log = TestLog::new(2).await;
    let (current_stack, lagging_stack) = tokio::join!(Stack::new(&log), Stack::new(&log));
    let _creator = current_stack.start_creator(&log);
    // Until this transaction ends, a later record with the ID of entry 3 is served as the entry.
    let blocking_transaction = Transaction::begin(&log, 1, &json!("aborted")).await;
    log.publish_entry(1, &build_sample_entry_with(3, json!({"summary": "First"}))).await;
    for entry in build_sample_entries([0, 1, 2, 3, 4, 4]) {
        log.publish_entry(0, &entry).await;
    }
    let invalid_position = log.send_value(0, "not an entry").await;
    log.redact_entry(1).await;
    lagging_stack.start_creator_and_catch_up(&log).await.stop().await;

    blocking_transaction.abort().await;
    log.publish_entries(&build_sample_entries(4..8)).await;
    log.redact_entry(2).await;
    lagging_stack.purge_rejects(&log, &[&invalid_position]).await;
    log.publish_floor("--account=acme", 1).await;
    current_stack.wait_until_caught_up(&log).await;

    for (first_stack, second_stack) in [(&current_stack, &lagging_stack), (&lagging_stack, &current_stack)] {
        build_compare_command(&first_stack.database, &second_stack.database)
            .args(["--common-only"])
            .run()
            .await
            .assert_output(0, &["Checked 7 ", " 0 differences", "8 records are unchecked"]);
    }
    build_verify_command(&log, &current_stack.database)
        .run()
        .await
        .assert_output(0, &["Checked 15 ", " 0 differences"]);
    build_verify_command(&log, &lagging_stack.database)
        .run()
        .await
        .assert_output(0, &["Checked 8 ", " 0 differences"]);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn verify_counts_expired_records_as_unchecked_and_both_checks_exit_with_2_when_inconclusive() {
    let (log, other_log) = tokio::join!(TestLog::new(1), TestLog::new(1));
    let (stack, other_stack) = tokio::join!(Stack::new(&log), Stack::new(&other_log));
    for (stack, log) in [(&stack, &log), (&other_stack, &other_log)] {
        log.publish_entries(&build_sample_entries(0..5)).await;
        stack.start_creator_and_catch_up(log).await.stop().await;
    }
    let database = &stack.database;

    log.delete_records_through(&log.build_position(0, 1)).await;
    build_verify_command(&log, database)
        .run()
        .await
        .assert_output(2, &["Checked 3 ", "2 records are unchecked", "--retained-only"]);
    let retained_only_command = build_verify_command(&log, database).args(["--retained-only"]);
    retained_only_command.run().await.assert_output(0, &["Checked 3 ", "2 records are unchecked"]);

    log.delete_records_through(&log.build_position(0, 4)).await;
    build_verify_command(&log, database).run().await.assert_output(2, &["no record could be checked"]);
    build_compare_command(database, &other_stack.database)
        .args(["--wait=1s"])
        .run()
        .await
        .assert_output(2, &["no record could be checked"]);
    let empty_database = Database::without_schema().await;
    build_compare_command(database, &empty_database).run().await.assert_output(2, &["annal setup"]);
    build_verify_command(&log, &empty_database).run().await.assert_output(2, &["annal setup"]);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn verify_reports_an_undeleted_entry_or_duplicate_below_a_floor() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    log.publish_entries(&build_sample_entries([0, 0, 1])).await;
    stack.start_creator_and_catch_up(&log).await.stop().await;
    let saved_rows = load_entry_rows(&stack.database).await;
    stack.database.run_sql("CREATE TABLE saved_duplicates AS TABLE unserved").await;
    let creator = stack.start_creator(&log);
    log.publish_floor("--account=acme", 1).await;
    // `sweeping` is true while retention deletion is pending for an account.
    stack.database.wait_for_row_count("accounts WHERE floor_at > 0 AND NOT sweeping", 1).await;
    creator.stop().await;

    let mut rows = load_entry_rows(&stack.database).await;
    rows.push(saved_rows[0].clone());
    replace_segments(&stack.database, vec![rows]).await;
    let verify_stack = async || build_verify_command(&log, &stack.database).run().await;
    verify_stack().await.assert_output(1, &[&build_sample_id(0), "below a floor", " 1 differences"]);
    // The entry is correct while its segment awaits a rewrite.
    stack.database.run_sql("UPDATE segments SET change_count = 1").await;
    verify_stack().await.assert_output(0, &[" 0 differences"]);

    stack.database.run_sql("INSERT INTO unserved TABLE saved_duplicates").await;
    verify_stack().await.assert_output(1, &[&build_sample_id(0), "below a floor", " 1 differences"]);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn verify_exits_with_2_when_every_expired_record_was_deleted_from_the_stack() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    log.publish_entry(0, &json!({"id": build_sample_id(0), "account": "other", "type": "note"})).await;
    log.publish_entries(&build_sample_entries(1..3)).await;
    stack.start_creator_and_catch_up(&log).await.stop().await;
    log.delete_records_through(&log.build_position(0, 0)).await;
    let mut rows = load_entry_rows(&stack.database).await;
    rows.retain(|(_, row)| row.get_account_name() != "other");
    replace_segments(&stack.database, vec![rows.clone()]).await;

    build_verify_command(&log, &stack.database)
        .run()
        .await
        .assert_output(2, &["Checked 2 ", "no longer retains 1 offsets"]);

    let (_, changed_row) = &mut rows[0];
    changed_row.received_at = annal_shared::Time::from_millis(changed_row.received_at.millis() + 1);
    replace_segments(&stack.database, vec![rows]).await;
    build_verify_command(&log, &stack.database).run().await.assert_output(1, &[&build_sample_id(1)]);
    build_verify_command(&log, &stack.database)
        .args(["--retained-only"])
        .run()
        .await
        .assert_output(1, &[&build_sample_id(1)]);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn verify_does_not_count_an_accepted_gap_as_unchecked() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    log.publish_entries(&build_sample_entries(0..3)).await;
    log.delete_records_through(&log.build_position(0, 0)).await;
    let _creator = stack.start_creator(&log);
    stack.wait_for_status("a halt", |status| status.state == annal_shared::wire::State::Halted).await;
    stack.accept_gaps(&log, "Expired").await;
    stack.wait_until_caught_up(&log).await;

    build_verify_command(&log, &stack.database).run().await.assert_output(0, &["Checked 2 "]);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn compare_waits_for_a_lagging_stack_and_exits_with_2_on_timeout() {
    let log = TestLog::new(1).await;
    let (current_stack, lagging_stack) = tokio::join!(Stack::new(&log), Stack::new(&log));
    log.publish_entry(0, &build_sample_entry(0)).await;
    lagging_stack.start_creator_and_catch_up(&log).await.stop().await;
    log.publish_entries(&build_sample_entries(1..4)).await;
    current_stack.start_creator_and_catch_up(&log).await.stop().await;

    for (first_stack, second_stack) in [(&current_stack, &lagging_stack), (&lagging_stack, &current_stack)] {
        let compare_output = build_compare_command(&first_stack.database, &second_stack.database)
            .args(["--wait=1s"])
            .run()
            .await;
        compare_output.assert_output(2, &["Checked 1 ", "lacked 3 offsets", "--common-only"]);
    }

    let compare_command =
        build_compare_command(&current_stack.database, &lagging_stack.database).args(["--wait=80s"]);
    let (compare_output, _creator) =
        tokio::join!(compare_command.run(), lagging_stack.start_creator_and_catch_up(&log));
    compare_output.assert_output(0, &["Checked 4 ", " 0 differences"]);
}
