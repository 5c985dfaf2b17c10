//! A broker without topic IDs reports the zero UUID, and starts to report a nonzero ID after an upgrade.

use annal_shared::wire::HaltCause;

use crate::harness::*;

/// The zero UUID in Kafka's base64 encoding.
const ZERO_TOPIC_ID: &str = "AAAAAAAAAAAAAAAAAAAAAA";

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn a_stack_replaces_a_stored_zero_topic_id_with_the_brokers_topic_id() {
    let mut log = TestLog::new(1).await;
    let (stack, other_stack) = tokio::join!(Stack::new(&log), Stack::new(&log));
    log.publish_entries(&build_sample_entries(0..2)).await;
    stack.start_creator_and_catch_up(&log).await.stop().await;
    other_stack.start_creator_and_catch_up(&log).await.stop().await;
    stack.database.run_sql(&format!("UPDATE topics SET topic_id = '{ZERO_TOPIC_ID}'")).await;

    let verify_output = stack.build_annal_command(&log, &["verify"]).run().await.assert_success();
    assert!(!verify_output.contains("unchecked"), "{verify_output}");
    build_annal_command(&["compare", &stack.database.url, &other_stack.database.url])
        .run()
        .await
        .assert_success();

    log.publish_entry(0, &build_sample_entry(2)).await;
    let creator_role = stack.database.create_role("creator").await;
    let _creator = log.build_program("annal-creator").env("ANNAL_DATABASE_URL", &creator_role.url).start();
    stack.wait_until_caught_up(&log).await;
    assert_eq!(stack.list_entries().await, build_sample_entries(0..3));
    stack.database.wait_for_row_count(&format!("topics WHERE topic_id = '{ZERO_TOPIC_ID}'"), 0).await;

    log.recreate_topic().await;
    stack
        .wait_for_status("a halt of the re-created topic", |status| {
            status.partitions[0].halted.as_ref().is_some_and(|halt| halt.cause == HaltCause::Recreated)
        })
        .await;
}
