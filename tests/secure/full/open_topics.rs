//! With `allow.everyone.if.no.acl.found`, Amazon MSK's default, any login can use a topic without ACLs.

use super::{TOPIC, grant_documented_acls, read_documented_logins};
use crate::harness::*;
use crate::secure::broker::SecureBroker;

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test --full"]
async fn setup_warns_of_topics_without_acls_and_the_documented_acls_restrict_access() {
    let broker = SecureBroker::start(&["unlisted"]).await;
    broker.restart_with_property("allow.everyone.if.no.acl.found=true").await;
    let log = TestLog::create_with_topic(&broker.plaintext_address, TOPIC, 1).await;
    let prune_as_unlisted_user = async || {
        let prune_command = log.build_annal_command(&["prune", "--account", "acme", "--keep", "1s", "--yes"]);
        let prune_command = prune_command.env("ANNAL_KAFKA_BROKERS", &broker.secure_address);
        prune_command.env("ANNAL_KAFKA_CONFIG", broker.write_login_config("unlisted")).run().await
    };
    prune_as_unlisted_user().await.assert_success();
    log.build_annal_command(&["setup"])
        .run()
        .await
        .assert_output(0, &["has no ACL", "every Kafka login can erase"]);

    for row in read_documented_logins() {
        grant_documented_acls(&broker, &row);
    }

    wait_until("setup to find the ACLs", async || {
        (!log.build_annal_command(&["setup"]).run().await.assert_success().contains("has no ACL"))
            .then_some(())
    })
    .await;
    prune_as_unlisted_user().await.assert_output(1, &["ACL"]);
}
