//! Every program over TLS and SCRAM, with exactly the ACLs that docs/security.md lists for it.

mod kafka_token;
mod open_topics;

use annal_kafka::KafkaSettings;
use annal_shared::get_erasure_topic;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::{FutureProducer, FutureRecord};
use serde_json::json;
use tempfile::NamedTempFile;

use super::authority::CertificateAuthority;
use super::broker::{AclResource, SecureBroker, get_user_password};
use crate::destinations::{deliver_to_new_webhook, start_forwarder};
use crate::harness::*;

const MANUAL: &str = include_str!("../../docs/security.md");
const TOPIC: &str = "audit";
const CHANGE_TOPIC: &str = "shop.public.orders";
const BRIDGE_MAP: &str = r#"
changes = { columns = ["id"], snapshot_time = '"2026-03-04T00:00:00Z"' }
entry = { type = '"bridged"' }
"#;
/// A substring of "authorization" and "authorized", with either initial case.
const AUTHORIZATION_SUBSTRING: &str = "uthoriz";
/// A login that is not in the manual's table.
const WRITE_ONLY_USER: &str = "writer";
const REDACTIONS_PATH: &str = "/v1/accounts/acme/redactions";

/// Returns the rows of the manual's ACL table: a login, the programs that use it, and its permissions.
fn read_documented_logins() -> Vec<Vec<&'static str>> {
    let table_lines = MANUAL.lines().skip_while(|line| !line.starts_with("| Login |")).skip(2);
    let split_cells = |row: &'static str| row[1..row.len() - 1].split('|').map(str::trim).collect();
    table_lines.take_while(|line| line.starts_with('|')).map(split_cells).collect()
}

/// Adds the ACLs of `row`, which is one row from `read_documented_logins`.
fn grant_documented_acls(broker: &SecureBroker, row: &[&str]) {
    let &[user, _, entry_topic_permissions, erasure_topic_permissions, other_permissions] = row else {
        panic!("expected 5 cells in the ACL table row {row:?}")
    };
    let split_permissions =
        |cell: &str| -> Vec<String> { cell.split_terminator(", ").map(Into::into).collect() };
    for (cell, topic) in
        [(entry_topic_permissions, TOPIC), (erasure_topic_permissions, &get_erasure_topic(TOPIC))]
    {
        split_permissions(cell)
            .iter()
            .for_each(|operation| broker.add_acl(user, operation, AclResource::Topic(topic)));
    }
    for permission in split_permissions(other_permissions) {
        // `TestLog` names the stack after the topic.
        let permission = permission
            .replace('`', "")
            .replace("STACK", TOPIC)
            .replace("TOPIC", TOPIC)
            .replace("CHANGES", CHANGE_TOPIC);
        match permission.split(' ').collect::<Vec<_>>()[..] {
            [operation, "on", "group", name] => broker.add_acl(user, operation, AclResource::Group(name)),
            [operation, "on", "topic", name] => broker.add_acl(user, operation, AclResource::Topic(name)),
            _ => panic!("cannot parse the permission `{permission}`"),
        }
    }
}

/// A secure broker with the documented ACLs, and a log and a stack on it.
struct SecureEnvironment {
    stack: Stack,
    log: TestLog,
    broker: SecureBroker,
}

impl SecureEnvironment {
    async fn start() -> Self {
        let logins = read_documented_logins();
        let broker = SecureBroker::start(
            &logins.iter().map(|row| row[0]).chain([WRITE_ONLY_USER]).collect::<Vec<_>>(),
        )
        .await;
        logins.iter().for_each(|row| grant_documented_acls(&broker, row));
        let setup_command = build_annal_command(&[
            "setup",
            "--partitions",
            "1",
            "--topic",
            TOPIC,
            "--kafka-brokers",
            &broker.secure_address,
        ]);
        setup_command
            .env("ANNAL_KAFKA_CONFIG", broker.write_login_config("setup"))
            .run()
            .await
            .assert_output(0, &["created with 1 partition"]);
        let log = TestLog::create_with_topic(&broker.plaintext_address, TOPIC, 1).await;
        Self { stack: Stack::new(&log).await, log, broker }
    }

    /// Builds the program `name`, which logs in to the secure listener as `user`.
    fn build_program(&self, user: &str, name: &str) -> Program {
        let program =
            self.stack.build_program(&self.log, name).env("ANNAL_KAFKA_BROKERS", &self.broker.secure_address);
        program.env("ANNAL_KAFKA_CONFIG", self.broker.write_login_config(user))
    }

    fn build_annal_command(&self, user: &str, command_line: &str) -> Program {
        self.build_program(user, "annal").args(command_line.split(' '))
    }

    fn build_redact_command(&self, user: &str, entry_number: u32) -> Program {
        self.build_annal_command(
            user,
            &format!("redact --account acme --reason Requested --yes --id {}", build_sample_id(entry_number)),
        )
    }

    async fn is_redacted(&self, entry_number: u32) -> bool {
        self.stack.wait_until_caught_up(&self.log).await;
        let entry = self
            .stack
            .api_client
            .get(&format!("{ENTRIES_PATH}/{}", build_sample_id(entry_number)))
            .await
            .assert_status(200)
            .json();
        entry.get("redacted").is_some()
    }
}

fn build_redaction_json(entry_number: u32) -> String {
    json!({"ids": [build_sample_id(entry_number)], "reason": "Requested"}).to_string()
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test --full"]
async fn documented_acls_are_sufficient_and_a_publisher_cannot_erase() {
    let environment = SecureEnvironment::start().await;
    let creator = environment.build_program("creator", "annal-creator").start();

    environment
        .build_annal_command("publisher", "publish -")
        .stdin(build_sample_entry(1).to_string())
        .run()
        .await
        .assert_success();
    assert_publisher_cannot_erase(&environment, 1).await;
    assert_gateway_and_eraser_can_erase(&environment).await;
    assert_relay_publishes(&environment).await;
    assert_bridge_publishes(&environment).await;
    environment.build_annal_command("verify", "verify").run().await.assert_success();
    environment.build_annal_command("setup", "setup").run().await.assert_output(0, &["exists"]);
    assert_forwarder_delivers(&environment).await;
    assert_unauthorized_clients_are_rejected(&environment).await;
    assert_floors_need_only_read_on_the_erasure_topic(&environment, &creator).await;

    assert!(!creator.read_log().contains(AUTHORIZATION_SUBSTRING), "{}", creator.read_log());
}

async fn assert_forwarder_delivers(environment: &SecureEnvironment) {
    let program = environment.build_program("forwarder", "annal-forwarder");
    let forwarder = start_forwarder(program, &environment.log, &environment.stack.api_client.url).await;
    deliver_to_new_webhook(&forwarder, &environment.log).await;
    assert!(!forwarder.read_log().contains(AUTHORIZATION_SUBSTRING), "{}", forwarder.read_log());
}

async fn assert_publisher_cannot_erase(environment: &SecureEnvironment, entry_number: u32) {
    environment
        .build_redact_command("publisher", entry_number)
        .run()
        .await
        .assert_output(1, &[&get_erasure_topic(TOPIC), "ACL"]);
    environment
        .build_annal_command("publisher", "prune --account acme --keep 1s --yes")
        .run()
        .await
        .assert_output(1, &["ACL"]);

    // The broker enforces the ACL, so a plain Kafka producer is also rejected.
    let settings = KafkaSettings::new(&environment.broker.secure_address).unwrap();
    let settings =
        settings.with_properties_file(&environment.broker.write_login_config("publisher")).unwrap();
    let producer: FutureProducer = settings.build_producer_config(WAIT_TIMEOUT).create().unwrap();
    let topic = get_erasure_topic(TOPIC);
    let erasure = build_redaction_json(entry_number);
    let send_result = producer.send(FutureRecord::<(), _>::to(&topic).payload(&erasure), WAIT_TIMEOUT).await;
    assert_eq!(
        send_result.unwrap_err().0.rdkafka_error_code(),
        Some(RDKafkaErrorCode::TopicAuthorizationFailed)
    );

    // A gateway with the publisher's login cannot erase even for an admin token, but can still publish.
    let gateway = environment.build_program("publisher", "annal-gateway").start();
    let api_client = environment.log.create_admin_client(&gateway).await;
    api_client.post(REDACTIONS_PATH, erasure).await.assert_status(503);
    api_client.post("/v1/entries", build_sample_entry(2).to_string()).await.assert_status(202);

    assert!(!environment.is_redacted(entry_number).await);
    assert!(
        environment.log.get_last_positions().await.iter().all(|last_position| &*last_position.topic == TOPIC)
    );
}

async fn assert_gateway_and_eraser_can_erase(environment: &SecureEnvironment) {
    let gateway = environment.build_program("gateway", "annal-gateway").start();
    let api_client = environment.log.create_admin_client(&gateway).await;
    api_client.post("/v1/entries", build_sample_entry(3).to_string()).await.assert_status(202);
    api_client.post(REDACTIONS_PATH, build_redaction_json(3)).await.assert_status(202);
    assert!(environment.is_redacted(3).await);
    assert!(!gateway.read_log().contains(AUTHORIZATION_SUBSTRING), "{}", gateway.read_log());

    environment.build_redact_command("eraser", 2).run().await.assert_success();
    assert!(environment.is_redacted(2).await);
}

async fn has_entry_of_type(environment: &SecureEnvironment, entry_type: &str) -> bool {
    environment.stack.wait_until_caught_up(&environment.log).await;
    environment.stack.list_entries().await.iter().any(|entry| entry["type"] == entry_type)
}

async fn assert_relay_publishes(environment: &SecureEnvironment) {
    let outbox_database = Database::without_schema().await;
    outbox_database
        .run_sql(&build_annal_command(&["relay", "--print-schema"]).run().await.assert_success())
        .await;
    outbox_database
        .run_sql(r#"INSERT INTO annal_outbox (entry) VALUES ('{"account": "acme", "type": "relayed"}')"#)
        .await;
    environment
        .build_annal_command("importer", "relay --once")
        .env("ANNAL_DATABASE_URL", &outbox_database.url)
        .run()
        .await
        .assert_success();
    assert!(has_entry_of_type(environment, "relayed").await);
}

async fn assert_bridge_publishes(environment: &SecureEnvironment) {
    let change_log = TestLog::create_with_topic(&environment.broker.plaintext_address, CHANGE_TOPIC, 1).await;
    let map_file = NamedTempFile::new().unwrap();
    std::fs::write(&map_file, BRIDGE_MAP).unwrap();
    let source_metadata =
        json!({"schema": "public", "table": "orders", "ts_ms": 1_700_000_000_000_i64, "lsn": 1});
    change_log.publish_entry(0, &json!({"op": "c", "after": {"id": 1}, "source": source_metadata})).await;
    let bridge_command = environment
        .build_annal_command("bridge", &format!("bridge --once --account acme --from {CHANGE_TOPIC} --map"));
    bridge_command.args([map_file.path()]).run().await.assert_success();
    assert!(has_entry_of_type(environment, "bridged").await);
}

async fn assert_floors_need_only_read_on_the_erasure_topic(
    environment: &SecureEnvironment,
    creator: &Server,
) {
    const FLOORS_WARNING: &str = "cannot read floors";
    let floor_time = get_entry_time(10).to_string();
    let below_floor_entry = build_sample_entry_with(9, json!({"account": "pruned"})).to_string();
    let build_publish_command =
        |user| environment.build_annal_command(user, "publish -").stdin(below_floor_entry.clone());

    // A gateway with Write on both topics and nothing else still enforces the floors that it acknowledges.
    for topic in [TOPIC, &get_erasure_topic(TOPIC)] {
        environment.broker.add_acl(WRITE_ONLY_USER, "Write", AclResource::Topic(topic));
    }
    let gateway = environment.build_program(WRITE_ONLY_USER, "annal-gateway").start();
    gateway
        .wait_for_log_line(&[FLOORS_WARNING, "grant this principal Read", &get_erasure_topic(TOPIC)])
        .await;
    let api_client = environment.log.create_admin_client(&gateway).await;
    let request = json!({"before": floor_time, "grace": "0s", "reason": "Retention"});
    api_client.post("/v1/accounts/pruned/redactions", request.to_string()).await.assert_status(202);
    api_client.post("/v1/entries", below_floor_entry.clone()).await.assert_status(422);
    api_client.post("/v1/entries", build_sample_entry(10).to_string()).await.assert_status(202);

    build_publish_command("importer").run().await.assert_output(1, &[&floor_time]);
    build_publish_command("publisher").run().await.assert_output(0, &[FLOORS_WARNING, r#""published":1"#]);
    creator.wait_for_metric("annal_entries_below_floor_total", &[], |entry_count| entry_count == 1.0).await;

    // The Describe permission on the consumer group is optional: it only prevents denials in the broker's log.
    environment.broker.add_acl("publisher", "Read", AclResource::Topic(&get_erasure_topic(TOPIC)));
    let poll_for_refusal =
        async || build_publish_command("publisher").run().await.stderr.contains(&floor_time).then_some(());
    wait_until("the new ACL to apply", poll_for_refusal).await;
}

async fn assert_unauthorized_clients_are_rejected(environment: &SecureEnvironment) {
    let broker = &environment.broker;
    let other_authority = CertificateAuthority::new().await;
    let build_publish_command =
        |user| environment.build_annal_command(user, "publish -").stdin(build_sample_entry(9).to_string());
    let build_publish_with_login = |password: &str, trusted_authority: &CertificateAuthority| {
        build_publish_command("publisher").env(
            "ANNAL_KAFKA_CONFIG",
            broker.write_custom_login_config(
                "publisher",
                password,
                &trusted_authority.get_certificate_path(),
            ),
        )
    };
    let wrong_hostname_command = build_publish_command("publisher")
        .env("ANNAL_KAFKA_BROKERS", broker.secure_address.replace("127.0.0.1", "localhost"));
    let end_positions = environment.log.get_last_positions().await;
    for (program, expected_error) in [
        (build_publish_command("creator"), "ACLs deny this principal access to topic `audit`"),
        (build_publish_with_login("wrong-hunter2", &broker.authority), "Authentication fail"),
        (
            build_publish_with_login(&get_user_password("publisher"), &other_authority),
            "certificate verify failed",
        ),
        (wrong_hostname_command, "certificate verify failed"),
    ] {
        let program_output = program.run().await;
        assert!(!program_output.stderr.contains("hunter2"), "{}", program_output.stderr);
        program_output.assert_output(1, &[expected_error]);
    }
    assert_eq!(environment.log.get_last_positions().await, end_positions);
}
