//! Forwarders on Kafka and PostgreSQL: takeover, restores, shadows, clones and gaps.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::destination::TestDestination;
use super::regions::Deployment;
use crate::harness::{build_sample_entries, build_sample_entry};

const SHORT_TIMEOUT: &str = "4s";
/// Long enough that an overloaded machine causes no takeover.
const LONG_TIMEOUT: &str = "30s";

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g16_another_region_takes_over_and_hands_back() {
    let deployment = Deployment::new().await;
    let log = &deployment.log;
    let (east, west) = tokio::join!(deployment.start_region(), deployment.start_region());
    let east_forwarder = deployment.start_forwarder(&east, "east", SHORT_TIMEOUT).await;
    let west_forwarder = deployment.start_forwarder(&west, "west", SHORT_TIMEOUT).await;
    let destination =
        TestDestination::create(&west_forwarder.api_client, json!({"query": "type:note"})).await;
    log.publish_entries(&build_sample_entries(1..=10)).await;
    destination.wait_for_member("stack", "east").await;
    destination
        .wait_for_status("a checkpoint", |status| status["delivered_count"].as_u64() >= Some(10))
        .await;

    east_forwarder.kill().await;
    let request_count = destination.receiver.list_entry_numbers().len();
    log.publish_entries(&build_sample_entries(11..=20)).await;
    destination.receiver.wait_for_entries(1..=20).await;
    let repeated_count = destination.receiver.list_entry_numbers()[request_count..]
        .iter()
        .filter(|number| **number <= 10)
        .count();
    assert_eq!(repeated_count, 0, "expected west to resume from the cursor of east");
    destination.wait_for_member("stack", "west").await;

    let _east_forwarder = deployment.start_forwarder(&east, "east", SHORT_TIMEOUT).await;
    destination.wait_for_member("stack", "east").await;
    // The stack's lag grows while its querier and its forwarder still respond.
    east.creator.send_signal(Signal::STOP);
    log.publish_entries(&build_sample_entries(21..=30)).await;
    destination.receiver.wait_for_entries(1..=30).await;
    destination.wait_for_member("stack", "west").await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g16_forwarders_of_a_stack_share_destinations_and_hand_them_over() {
    let deployment = Deployment::new().await;
    let region = deployment.start_region().await;
    let leaving_forwarder = deployment.start_forwarder(&region, "east", LONG_TIMEOUT).await;
    let remaining_forwarder = deployment.start_forwarder(&region, "east", LONG_TIMEOUT).await;
    let mut destinations = Vec::new();
    for _ in 0..24 {
        destinations.push(
            TestDestination::create(&remaining_forwarder.api_client, json!({"query": "type:note"})).await,
        );
    }
    for forwarder in [&leaving_forwarder, &remaining_forwarder] {
        forwarder.wait_for_active_count(|active_count| (1.0..24.0).contains(&active_count)).await;
    }
    deployment.log.publish_entries(&build_sample_entries([1])).await;
    for destination in &destinations {
        destination.receiver.wait_for_entries([1]).await;
    }

    leaving_forwarder.server.stop().await;
    deployment.log.publish_entries(&build_sample_entries([2])).await;
    for destination in &destinations {
        destination.receiver.wait_for_entries([2]).await;
        assert_eq!(destination.receiver.list_entry_numbers(), [1, 2]);
    }
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g16_shadow_and_clone_deliver_nothing() {
    let deployment = Deployment::new().await;
    let original = deployment.start_region().await;
    let database_copy = original.stack.database.create_copy().await;
    original.stack.wait_for_http_status("/freshz", 200).await;
    let clone = deployment.start_region_on(database_copy).await;
    let shadow_forwarder = deployment.start_forwarder(&clone, "shadow", LONG_TIMEOUT).await;
    let mut destinations = Vec::new();
    for _ in 0..12 {
        destinations.push(TestDestination::create(&shadow_forwarder.api_client, json!({})).await);
    }
    deployment.log.publish_entries(&build_sample_entries([1])).await;
    destinations[0].wait_for_member("stack", Value::Null).await;
    shadow_forwarder.server.wait_for_metric("annal_destinations_unowned", &[], |count| count == 12.0).await;

    let original_forwarder = deployment.start_forwarder(&original, "east", LONG_TIMEOUT).await;
    original_forwarder.wait_for_active_count(|active_count| active_count == 12.0).await;
    let clone_forwarder = deployment.start_forwarder(&clone, "east", LONG_TIMEOUT).await;
    clone_forwarder.server.wait_for_metric("annal_forwarder_eligible", &[], |value| value == 1.0).await;
    // A restart does not make the clone the earlier database.
    original_forwarder.server.stop().await;
    deployment.log.publish_entries(&build_sample_entries([2])).await;
    let _original_forwarder = deployment.start_forwarder(&original, "east", LONG_TIMEOUT).await;
    for destination in &destinations {
        destination.receiver.wait_for_entries(1..=2).await;
    }
    assert!(!shadow_forwarder.has_sent_requests().await, "the shadow sent a request");
    assert!(!clone_forwarder.has_sent_requests().await, "the clone sent a request");
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g16_cursor_survives_the_restore_of_the_database() {
    let deployment = Deployment::new().await;
    let region = deployment.start_region().await;
    let backup = region.stack.database.create_copy().await;
    region.stack.wait_for_http_status("/freshz", 200).await;
    let forwarder = deployment.start_forwarder(&region, "east", SHORT_TIMEOUT).await;
    let destination = TestDestination::create(&forwarder.api_client, json!({"query": "type:note"})).await;
    deployment.log.publish_entries(&build_sample_entries(1..=10)).await;
    destination.wait_for_member("delivered_count", 10).await;
    forwarder.kill().await;
    drop(region);

    deployment.log.publish_entries(&build_sample_entries(11..=20)).await;
    let restored_region = deployment.start_region_on(backup).await;
    let _forwarder = deployment.start_forwarder(&restored_region, "east", SHORT_TIMEOUT).await;
    destination.receiver.wait_for_entries(1..=20).await;
    assert_eq!(destination.receiver.list_entry_numbers().len(), 20);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g16_gap_is_reported_to_the_destination() {
    let deployment = Deployment::new().await;
    let log = &deployment.log;
    let region = deployment.start_region().await;
    let forwarder = deployment.start_forwarder(&region, "east", LONG_TIMEOUT).await;
    let destination = TestDestination::create(&forwarder.api_client, json!({"query": "type:note"})).await;
    region.stack.wait_until_caught_up(log).await;
    region.creator.stop().await;
    let lost_position = log.publish_entry(0, &build_sample_entry(1)).await;
    log.delete_records_through(&lost_position).await;
    log.publish_entry(0, &build_sample_entry(2)).await;
    let _creator = region.stack.start_creator(log);
    region
        .stack
        .wait_for_status("a halt", |status| {
            status.partitions.iter().any(|partition| partition.halted.is_some())
        })
        .await;
    region.stack.accept_gaps(log, "Expired").await;

    let report = destination.receiver.wait_for_entry_type("annal.destination.loss").await;
    assert_eq!(report["details"]["reason"], "gap");
    assert_eq!(report["details"]["gap"]["from_offset"], lost_position.offset);
    destination.receiver.wait_for_entries([2]).await;
}
