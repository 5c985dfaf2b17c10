//! `annal setup` neither creates nor accepts a topic that can lose acknowledged records.

use annal_shared::get_erasure_topic;

use crate::harness::*;
use crate::operations::kafka::cluster::TestCluster;

fn build_setup_command(cluster: &TestCluster, topic: &str) -> Program {
    build_annal_command(&[
        "setup",
        "--partitions",
        "1",
        "--kafka-brokers",
        &cluster.direct_brokers,
        "--topic",
        topic,
    ])
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test --full"]
async fn setup_rejects_unsafe_topics_and_creates_three_replicas_while_a_broker_is_down() {
    let cluster = TestCluster::start(3).await;
    assert_unsafe_topics_are_reported(&cluster).await;
    cluster.stop_broker(3).await;
    wait_until("broker 3 to leave the metadata", async || {
        (cluster.fetch_metadata("absent").brokers().len() == 2).then_some(())
    })
    .await;

    let setup_output = build_setup_command(&cluster, "audit").run().await.assert_success();

    for topic in ["audit".to_owned(), get_erasure_topic("audit")] {
        let replica_count = wait_until("the topic's metadata", async || {
            Some(cluster.fetch_metadata(&topic).topics()[0].partitions().first()?.replicas().len())
        });
        assert_eq!(replica_count.await, 3, "{topic}");
    }
    assert!(setup_output.contains("3 replicas, min.insync.replicas=2"), "{setup_output}");
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test --full"]
async fn setup_requires_an_explicit_replica_count_on_two_brokers() {
    let cluster = TestCluster::start(2).await;
    // On some clusters, two brokers are indistinguishable from three with one down.
    build_setup_command(&cluster, "audit").run().await.assert_output(1, &["3 replicas", "--replicas"]);
    let setup_command = build_setup_command(&cluster, "audit").args(["--replicas", "2"]);
    setup_command.run().await.assert_output(0, &["created", "2 replicas", "stops while any replica is down"]);
}

/// Asserts that `annal setup` rejects each unsafe topic setting, and that a creator warns about it.
async fn assert_unsafe_topics_are_reported(cluster: &TestCluster) {
    build_setup_command(cluster, "single")
        .args(["--replicas", "1"])
        .run()
        .await
        .assert_output(0, &["1 replica"]);
    build_setup_command(cluster, "single")
        .run()
        .await
        .assert_output(1, &["has 1 replica, expected 3", "--replicas 1"]);

    let log = TestLog::create_with_topic(&cluster.direct_brokers, "triple", 1).await;
    let stack = Stack::new(&log).await;
    let creator = stack.start_creator_and_catch_up(&log).await;
    let labels = [("topic", "triple")];
    creator.wait_for_metric("annal_topic_unsafe", &labels, |gauge_value| gauge_value == 0.0).await;

    for (config_key, config_value, expected_hint) in [
        ("min.insync.replicas", "1", "--add-config min.insync.replicas=2"),
        ("min.insync.replicas", "4", "--add-config min.insync.replicas=2"),
        ("unclean.leader.election.enable", "true", "--add-config unclean.leader.election.enable=false"),
    ] {
        log.configure_topic(&[("message.timestamp.type", "LogAppendTime"), (config_key, config_value)]).await;
        let setting = format!("{config_key}={config_value}");
        // Retry, because each broker applies the change independently.
        let setup_output = wait_until("setup to reject the topic", async || {
            Some(build_setup_command(cluster, "triple").run().await)
                .filter(|setup_output| setup_output.stderr.contains(&setting))
        });
        setup_output.await.assert_output(1, &[expected_hint]);
        creator.wait_for_log_line(&["WARN", &setting]).await;
        creator.wait_for_metric("annal_topic_unsafe", &labels, |gauge_value| gauge_value == 1.0).await;
    }
    // The creator continues to consume, because halting a consumer would prevent no data loss.
    stack.wait_for_position(&log.publish_entry(0, &build_sample_entry(0)).await).await;
}
