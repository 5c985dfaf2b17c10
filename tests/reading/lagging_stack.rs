//! Commands report that a stack is lagging, so that users do not assume that the results are complete.

use annal_creator::topics;
use annal_store::Database;
use annal_store::read::read_stack_state;

use super::test_store::TestStore;
use crate::harness::*;

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn redact_rejects_filters_and_search_warns_when_the_stack_is_lagging() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    log.publish_entry(0, &build_sample_entry(0)).await;
    stack.start_creator_and_catch_up(&log).await.stop().await;
    // Backdate `fresh_at` by 10 minutes, only for the entry topic. If every confirmation time preceded the
    // server's start, the database would be treated as an old copy, which serves nothing.
    let entry_topic_condition = "log_topic IN (SELECT key FROM topics WHERE role = 'entries')";
    stack
        .database
        .run_sql(&format!("UPDATE partitions SET fresh_at = fresh_at - 600000 WHERE {entry_topic_condition}"))
        .await;
    // A feed request causes the querier to sample the stack's state again.
    stack.api_client.get("/v1/accounts/acme/feed").await.assert_status(200);
    let token = log.create_token("--account acme --scope read,admin").await;
    // With an empty `ANNAL_URL`, a command reads the database directly.
    for url in ["", &stack.api_client.url] {
        let build_command = |arguments: &str| {
            stack
                .build_annal_command(&log, &[])
                .args(arguments.split(' '))
                .env("ANNAL_URL", url)
                .env("ANNAL_TOKEN", &token)
        };
        build_command("redact --account acme -q note --reason Requested --yes")
            .run()
            .await
            .assert_output(1, &["nothing was done", "behind the log"]);
        build_command("search --account acme note")
            .run()
            .await
            .assert_output(0, &["warning", "behind the log"]);
    }
    assert_eq!(log.get_last_positions().await.len(), 1);
    stack
        .build_annal_command(&log, &["search", "--account", "acme", "note", "-queue"])
        .run()
        .await
        .assert_output(2, &["-q"]);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn a_new_partition_inherits_the_lag_of_its_topics_last_poll() {
    let database = crate::harness::Database::new().await;
    let mut store = TestStore::new(&Database::from_postgres_url(&database.url).unwrap()).await;
    database.run_sql("UPDATE partitions SET fresh_at = now_millis() - 60000").await;
    topics::add_partition(store.connection(), "log", 2).await.unwrap();

    let state = read_stack_state(&mut store.reader).await.unwrap();
    let lag = state.current_partitions().find(|partition_state| partition_state.partition == 2).unwrap().lag;
    assert!(lag.as_secs() >= 60, "partition 2 has a lag of {lag:?}, expected at least 60 s");
}
