//! `annal verify` compares `segment_offsets`, by which the feed finds segments, with the entries.

use serde_json::{Value, json};

use crate::harness::*;

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g10_verify_reports_an_entry_that_the_feed_would_skip() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    for entry in [
        build_sample_entry(0),
        build_sample_entry_with(1, json!({"account": "other"})),
        build_sample_entry(2),
    ] {
        log.publish_entry(0, &entry).await;
    }
    stack.start_creator_and_catch_up(&log).await.stop().await;
    stack.build_annal_command(&log, &["verify"]).run().await.assert_output(0, &["Checked 3 "]);

    let update_sql = "UPDATE segment_offsets SET max_offset = 1 WHERE max_offset = 2 RETURNING segment";
    let segment_key = stack.database.run_sql(update_sql).await;
    let difference: Value = serde_json::from_str(
        &stack.build_annal_command(&log, &["verify"]).run().await.assert_exit_code(1).stdout,
    )
    .unwrap();
    let expected_detail = format!(
        "in the stack, segment {segment_key} has a missing or incorrect row in `segment_offsets`, so reads may miss \
         its entries"
    );
    assert_eq!(difference["detail"], expected_detail);
}
