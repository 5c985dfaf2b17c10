//! The manual's procedures for rotating keys and denying tokens, on running servers.

use std::path::Path;

use base64::prelude::*;
use serde_json::Value;
use tempfile::TempDir;

use crate::harness::*;

/// Generates a key pair in the subdirectory `name`, and returns a token signed with it.
async fn create_key_and_token(directory: &Path, name: &str) -> String {
    build_annal_command(&["keygen", "--out", name]).current_dir(directory).run().await.assert_success();
    let token_command =
        build_annal_command(&["token", "--account", "acme", "--scope", "read,publish", "--key"]);
    token_command.args([directory.join(name).join("signing.key")]).run().await.assert_success()
}

fn get_token_id(token: &str) -> String {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap();
    serde_json::from_slice::<Value>(&claims).unwrap()["jti"].as_str().unwrap().to_owned()
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn keys_are_rotated_and_tokens_denied_while_the_servers_run() {
    let log = TestLog::new(1).await;
    let directory = TempDir::new().unwrap();
    let stack = Stack::new(&log).await;
    let _creator = stack.start_creator_and_catch_up(&log).await;
    let get_path = |name: &str| directory.path().join(name);
    let directory_path = directory.path();
    let old_token = create_key_and_token(directory_path, "old").await;
    let next_token = create_key_and_token(directory_path, "next").await;
    let web_token = create_key_and_token(directory_path, "web").await;
    let replace_file = |file_name: &str, content: &[u8]| {
        std::fs::write(get_path("partial"), content)
            .and_then(|()| std::fs::rename(get_path("partial"), get_path(file_name)))
            .unwrap();
    };
    let install_key = |file_name, key_directory: &str| {
        replace_file(file_name, &std::fs::read(get_path(key_directory).join("public.key")).unwrap())
    };
    install_key("a.key", "old");
    install_key("b.key", "old");
    replace_file("denied", b"");
    let servers = ["annal-querier", "annal-gateway"].map(|name| {
        let server =
            stack.build_program(&log, name).env("ANNAL_PUBLIC_KEY", "a.key,b.key,web/public.key:read");
        server.env("ANNAL_DENIED_TOKENS", "denied").current_dir(directory_path).start()
    });
    let querier_client = servers[0].wait_for_api().await;
    let gateway_client = servers[1].wait_for_api().await;
    // Returns the HTTP statuses of a read from the querier and of a write to the gateway.
    let get_statuses = async |token: &str| {
        let read_response = querier_client.with_token(token).get(ENTRIES_PATH).await;
        (
            read_response.status,
            gateway_client
                .with_token(token)
                .post("/v1/entries", build_sample_entry(1).to_string())
                .await
                .status,
        )
    };
    let wait_for_statuses = async |token: &str, expected_statuses| {
        wait_until(&format!("HTTP statuses {expected_statuses:?}"), async || {
            (get_statuses(token).await == expected_statuses).then_some(())
        })
        .await;
    };
    wait_for_statuses(&old_token, (200, 202)).await;
    assert_eq!((get_statuses(&next_token).await, get_statuses(&web_token).await), ((401, 401), (200, 403)));

    install_key("b.key", "next");
    wait_for_statuses(&next_token, (200, 202)).await;
    assert_eq!(get_statuses(&old_token).await, (200, 202));
    install_key("a.key", "next");
    wait_for_statuses(&old_token, (401, 401)).await;

    // A missing key file must neither unload the current keys nor delay a token's denial.
    std::fs::remove_file(get_path("a.key")).unwrap();
    replace_file("denied", get_token_id(&web_token).as_bytes());
    wait_for_statuses(&web_token, (401, 401)).await;
    servers[0].wait_for_log_line(&["cannot reload the public keys"]).await;
    assert_eq!(get_statuses(&next_token).await, (200, 202));
}
