//! Every Kafka client logs in with OAUTHBEARER, and continues to work after its first token expires.

use std::path::Path;
use std::time::{Duration, SystemTime};

use annal_publisher::{KafkaSettings, Publisher};
use annal_shared::get_erasure_topic;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::json;
use tempfile::TempDir;

use super::{TOPIC, build_redaction_json};
use crate::harness::*;
use crate::secure::broker::{AclResource, SecureBroker};

const USER: &str = "service";
/// Long enough for the servers to start on a slow machine.
const FIRST_TOKEN_LIFETIME: Duration = Duration::from_secs(40);

/// Writes an unsigned JWT, which the test broker accepts for `token_lifetime`, to `path`. Returns the JWT.
fn write_token(path: &Path, token_lifetime: Duration) -> String {
    let time_since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap();
    let claims = json!({"sub": USER, "iat": time_since_epoch.as_secs() - 60, "exp": (time_since_epoch + token_lifetime).as_secs()});
    let jwt_parts =
        [json!({"alg": "none"}), claims].map(|jwt_part| BASE64_URL_SAFE_NO_PAD.encode(jwt_part.to_string()));
    let token = format!("{}.", jwt_parts.join("."));
    std::fs::write(path, format!("{token}\n")).unwrap();
    token
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test --full"]
async fn clients_continue_after_their_token_expires_and_is_replaced() {
    let broker = SecureBroker::start(&[]).await;
    for operation in ["Create", "DescribeConfigs", "Read", "Write"] {
        broker.add_acl(USER, operation, AclResource::Topic(TOPIC));
        broker.add_acl(USER, operation, AclResource::Topic(&get_erasure_topic(TOPIC)));
    }
    broker.add_acl(USER, "Read", AclResource::Group("*"));
    let log = TestLog::create_with_topic(&broker.plaintext_address, TOPIC, 1).await;
    let stack = Stack::new(&log).await;
    let directory = TempDir::new().unwrap();
    let token_path = directory.path().join("token");
    let config_path = directory.path().join("kafka.properties");
    let ca_path = broker.authority.get_certificate_path();
    let config = format!("ssl.ca.location={}\nsasl.oauthbearer.extensions=pool=one\n", ca_path.display());
    std::fs::write(&config_path, config).unwrap();
    let build_program = |program_name| {
        let program =
            stack.build_program(&log, program_name).env("ANNAL_KAFKA_BROKERS", &broker.secure_address);
        program.env("ANNAL_KAFKA_CONFIG", &config_path).env("ANNAL_KAFKA_TOKEN_FILE", &token_path)
    };
    build_program("annal")
        .args(["setup"])
        .run()
        .await
        .assert_output(1, &["ANNAL_KAFKA_TOKEN_FILE", "No such file"]);

    let first_token = write_token(&token_path, FIRST_TOKEN_LIFETIME);
    let first_expiry = tokio::time::Instant::now() + FIRST_TOKEN_LIFETIME;
    let creator = build_program("annal-creator").start();
    let gateway = build_program("annal-gateway").start();
    let api_client = log.create_admin_client(&gateway).await;
    let settings = KafkaSettings::new(&broker.secure_address).unwrap().with_topic(TOPIC).unwrap();
    let settings = settings.with_properties_file(&config_path).unwrap().with_token_file(&token_path).unwrap();
    let publisher = Publisher::new(&settings).unwrap();
    let publish_with_long_lived_clients = async |entry_number| {
        api_client.post("/v1/entries", build_sample_entry(entry_number).to_string()).await.assert_status(202);
        let receipt = publisher.publish(annal_publisher::entry("acme", "note")).unwrap().await.unwrap();
        stack.wait_for_position(&receipt.position).await;
    };
    publish_with_long_lived_clients(0).await;

    // The broker enforces the expiry: a new client is refused, and the creator's lag grows.
    tokio::time::sleep_until(first_expiry + Duration::from_secs(1)).await;
    let refused_output = build_program("annal").args(["setup"]).run().await;
    assert!(!refused_output.stderr.contains(&first_token), "{}", refused_output.stderr);
    refused_output.assert_output(1, &["SASL"]);
    stack.wait_for_http_status("/freshz", 503).await;

    let second_lifetime = Duration::from_secs(20);
    write_token(&token_path, second_lifetime);
    let second_expiry = tokio::time::Instant::now() + second_lifetime;
    publish_with_long_lived_clients(1).await;

    // The second token is replaced before it expires, as in normal operation.
    write_token(&token_path, Duration::from_secs(3600));
    tokio::time::sleep_until(second_expiry + Duration::from_secs(1)).await;
    publish_with_long_lived_clients(2).await;
    api_client.post(super::REDACTIONS_PATH, build_redaction_json(2)).await.assert_status(202);
    build_program("annal")
        .args(["publish", "-"])
        .stdin(build_sample_entry(3).to_string())
        .run()
        .await
        .assert_success();
    stack.wait_until_caught_up(&log).await;
    stack.wait_for_http_status("/freshz", 200).await;
    // Each call of `publish_with_long_lived_clients` published two entries, and `annal publish` published one.
    assert_eq!(stack.list_entries().await.len(), 7);
    for command in ["setup", "verify"] {
        build_program("annal").args([command]).run().await.assert_success();
    }
    for server in [creator, gateway] {
        assert!(!server.read_log().contains(&first_token));
    }
}
