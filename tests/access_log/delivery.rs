//! The path of access records from a querier, through a gateway and Kafka, to a stack.

use annal_shared::access_log::{ACCESS_RECORDS_PATH, AccessLogState};
use tempfile::NamedTempFile;

use super::wait_for_records;
use crate::harness::*;
use crate::secure::authority::CertificateAuthority;

const SECRET_VARIABLE: &str = "ANNAL_ACCESS_LOG_SECRET_FILE";
const SECRET: &str = "0123456789abcdef0123456789abcdef";

fn create_secret_file(secret_text: &str) -> NamedTempFile {
    let secret_file = NamedTempFile::new().unwrap();
    std::fs::write(&secret_file, secret_text).unwrap();
    secret_file
}

/// Builds a querier of `stack` that sends its records to `gateway_url`.
fn build_querier(log: &TestLog, stack: &Stack, gateway_url: &str, secret_file: &NamedTempFile) -> Program {
    let querier = stack.build_program(log, "annal-querier");
    querier.env("ANNAL_ACCESS_LOG_URL", gateway_url).env(SECRET_VARIABLE, secret_file.path())
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn records_are_buffered_while_the_gateway_refuses_them() {
    let log = TestLog::new(2).await;
    let stack = Stack::new(&log).await;
    log.publish_entries(&build_sample_entries(1..=3)).await;
    let _creator = stack.start_creator_and_catch_up(&log).await;
    assert_eq!(stack.get_status().await.access_log.unwrap().state, AccessLogState::Disabled);
    stack.querier.wait_for_metric("annal_access_log_enabled", &[], |value| value == 0.0).await;

    let other_secret = "f".repeat(32);
    let gateway_secret_file = create_secret_file(&other_secret);
    let gateway = log.build_program("annal-gateway").env(SECRET_VARIABLE, gateway_secret_file.path()).start();
    let gateway_client = log.create_admin_client(&gateway).await;
    gateway_client.post(ACCESS_RECORDS_PATH, "").await.assert_status(401);
    let entry_json = build_sample_entry(4).to_string();
    gateway_client.with_token(&other_secret).post(ACCESS_RECORDS_PATH, entry_json).await.assert_status(422);

    let querier_secret_file = create_secret_file(SECRET);
    let querier = build_querier(&log, &stack, &gateway_client.url, &querier_secret_file).start();
    let reader = log.create_admin_client(&querier).await;
    querier.wait_for_metric("annal_access_log_failing", &[], |value| value == 1.0).await;
    querier.wait_for_log_line(&["cannot publish access records", SECRET_VARIABLE]).await;
    reader.get("/v1/accounts/*/export").await.assert_status(200);
    reader.get(ENTRIES_PATH).await.assert_status(200);
    querier.wait_for_metric("annal_access_records_pending", &[], |value| value >= 2.0).await;
    assert_eq!(reader.get("/v1/status").await.json()["access_log"]["state"], "failing");

    std::fs::write(&gateway_secret_file, format!("{other_secret}\n{SECRET}\n")).unwrap();
    wait_for_records(&stack.api_client, "*", "tester", 2).await;
    querier.wait_for_metric("annal_access_log_failing", &[], |value| value == 0.0).await;
    querier.stop().await;
    let records = wait_for_records(&stack.api_client, "acme", "tester", 2).await;
    assert_eq!(records.last().unwrap()["summary"], "1 read");
    stack.wait_until_caught_up(&log).await;
    assert_eq!(stack.list_reject_reasons().await, []);
    stack.build_annal_command(&log, &["verify"]).run().await.assert_success();

    let list_from_database = async |args: &[&str]| {
        stack.build_annal_command(&log, args).args(["--account=acme"]).run().await.parse_json_lines()
    };
    assert_eq!(list_from_database(&["access-log", "--order=asc"]).await, records);
    assert_eq!(list_from_database(&["search", "type:*"]).await.len(), 3);
}

#[tokio::test]
#[ignore = "needs Kafka, PostgreSQL and openssl; run scripts/test"]
async fn querier_accepts_only_the_pinned_certificate_of_the_gateway() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    let _creator = stack.start_creator_and_catch_up(&log).await;
    let authority = CertificateAuthority::new().await;
    let gateway_identity = authority.issue_certificate("gateway", "DNS:annal.example").await;
    let other_identity = authority.issue_certificate("other", "IP:127.0.0.1").await;
    let secret_file = create_secret_file(SECRET);
    let gateway = log.build_program("annal-gateway").env(SECRET_VARIABLE, secret_file.path());
    let gateway = gateway_identity.configure_tls(gateway).start();
    let gateway_url = gateway.wait_for_api().await.url.replace("http:", "https:");

    let querier = build_querier(&log, &stack, &gateway_url, &secret_file);
    let querier = querier.env("ANNAL_ACCESS_LOG_GATEWAY_CERT", &other_identity.certificate).start();
    log.create_admin_client(&querier).await.get("/v1/accounts/acme/export").await.assert_status(200);
    querier.wait_for_log_line(&["cannot publish access records", "certificate differs"]).await;
    std::fs::copy(&gateway_identity.certificate, &other_identity.certificate).unwrap();
    wait_for_records(&stack.api_client, "acme", "tester", 1).await;
}
