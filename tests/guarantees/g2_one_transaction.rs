//! G2: rows and positions commit together, and Kafka's group offsets are never read.

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use crate::harness::*;

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g2_a_write_that_fails_at_any_step_commits_neither_rows_nor_progress() {
    const COUNTS_SQL: &str = "SELECT concat_ws(' ', (SELECT sum(next_offset) FROM progress), \
        (SELECT count(*) FROM segments), (SELECT count(*) FROM segment_parts), (SELECT count(*) FROM segment_offsets), \
        (SELECT count(*) FROM segment_pages), (SELECT count(*) FROM unserved))";
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    let creator = stack.start_creator_and_catch_up(&log).await;

    // `expected_counts` is the next offset, then the row counts of the four tables of segments and of `unserved`.
    for (table, record, expected_counts) in [
        ("progress", build_sample_entry(1).to_string(), "1 1 1 1 1 0"),
        ("segment_pages", build_sample_entry(2).to_string(), "2 2 2 2 2 0"),
        ("segments", build_sample_entry(3).to_string(), "3 3 3 3 3 0"),
        ("segment_parts", build_sample_entry(4).to_string(), "4 4 4 4 4 0"),
        ("segment_offsets", build_sample_entry(5).to_string(), "5 5 5 5 5 0"),
        ("unserved", "not an entry".to_owned(), "6 5 5 5 5 1"),
    ] {
        let counts_before = stack.database.run_sql(COUNTS_SQL).await;
        stack.database.block_writes(table).await;
        log.send_value(0, record).await;
        creator.wait_for_log_line(&[&format!("{table}_is_refused")]).await;
        assert_eq!(stack.database.run_sql(COUNTS_SQL).await, counts_before, "while writes to {table} fail");

        stack.database.unblock_writes(table).await;
        stack.wait_until_caught_up(&log).await;
        assert_eq!(
            stack.database.run_sql(COUNTS_SQL).await,
            expected_counts,
            "after writes to {table} succeed"
        );
    }
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g2_group_offsets_are_written_and_never_read() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    let consumer: BaseConsumer =
        build_kafka_config(&log.brokers).set("group.id", format!("annal-{}", log.topic)).create().unwrap();
    let build_offset_list = |offset| {
        let mut offset_list = TopicPartitionList::new();
        offset_list.add_partition_offset(&log.topic, 0, Offset::Offset(offset)).unwrap();
        offset_list
    };
    log.publish_entries(&build_sample_entries(0..3)).await;
    let creator = stack.start_creator_and_catch_up(&log).await;
    wait_until("the group's offset to reach 3", async || {
        let committed_offsets = consumer.committed_offsets(build_offset_list(0), WAIT_TIMEOUT).ok()?;
        (committed_offsets.elements()[0].offset() == Offset::Offset(3)).then_some(())
    })
    .await;
    creator.stop().await;

    log.publish_entries(&build_sample_entries(3..6)).await;
    consumer.commit(&build_offset_list(5), CommitMode::Sync).unwrap();
    let _creator = stack.start_creator_and_catch_up(&log).await;

    assert_eq!(stack.list_entries().await, build_sample_entries(0..6));
}
