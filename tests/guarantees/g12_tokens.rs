//! G12: no token reads or writes outside its account, timeline or scope.

use annal_server::SigningKey;
use serde_json::json;

use crate::api::tokens::{
    EVERY_SCOPE, READ_ACCESS, TokenCase, build_token_cases, build_two_account_entries, check_every_route,
    sign_token,
};
use crate::harness::*;

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g12_the_querier_and_the_gateway_restrict_each_token_to_its_account_timeline_and_scope() {
    let log = TestLog::new(1).await;
    let directory = tempfile::tempdir().unwrap();
    let stack = Stack::new(&log).await;
    for entry in build_two_account_entries() {
        log.publish_entry(0, &entry).await;
    }
    let _creator = stack.start_creator_and_catch_up(&log).await;

    let [main_key, read_only_key] = ["main", "read-only"].map(|name| {
        SigningKey::generate_in_directory(&directory.path().join(name)).unwrap();
        directory.path().join(name).join("signing.key")
    });
    std::fs::write(directory.path().join("denied"), "revoked\n").unwrap();
    let [querier, gateway] = ["annal-querier", "annal-gateway"].map(|name| {
        let server =
            stack.build_program(&log, name).current_dir(&directory).env("ANNAL_DENIED_TOKENS", "denied");
        server
            .env("ANNAL_PUBLIC_KEY", "main/public.key,read-only/public.key:read")
            .env("ANNAL_LAG_THRESHOLD", "1h")
            .start()
    });
    let mut token_cases = build_token_cases(&main_key).await;
    let token = Some(sign_token(&read_only_key, json!({"scope": EVERY_SCOPE})).await);
    token_cases.push(TokenCase {
        name: "signed by a read-only key".to_owned(),
        token,
        granted_access: Some(READ_ACCESS),
        forbidden_texts: &["@globex"],
    });
    token_cases.push(TokenCase::invalid(
        "denied",
        Some(sign_token(&main_key, json!({"jti": "revoked", "scope": EVERY_SCOPE})).await),
    ));

    check_every_route(
        &querier.wait_for_api().await.url,
        &gateway.wait_for_api().await.url,
        None,
        &token_cases,
    )
    .await;

    // Only the permitted requests wrote records: two tokens could publish, and two could erase (one of them
    // on two routes).
    let record_count: i64 = log.get_last_positions().await.iter().map(|position| position.offset + 1).sum();
    assert_eq!(record_count, build_two_account_entries().len() as i64 + 2 + 3);
}
