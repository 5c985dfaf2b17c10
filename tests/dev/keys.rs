//! Trusted keys and denied tokens. `annal dev` has only one key, so most of these tests serve their own route.

use std::path::PathBuf;

use annal_server::{Caller, KeyFile, Listener, Scope, SigningKey, TokenVerifier, build_api_router};
use axum::Router;
use axum::routing::get;
use serde_json::json;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::tokens::sign_token;
use super::{DevServer, REDACTIONS_PATH};
use crate::harness::{ApiClient, wait_until};

/// A server with one route, which returns the scopes that the caller's token is granted.
struct AuthServer {
    directory: TempDir,
    api_client: ApiClient,
}

impl AuthServer {
    /// Starts a server that trusts the key `main` and three keys with a cap (a list of the scopes that the key may
    /// grant), but not the key `next`.
    async fn start() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let get_path = |name: &str| directory.path().join(name);
        for name in ["main", "capped", "publisher", "service", "next"] {
            SigningKey::generate_in_directory(&get_path(name)).unwrap();
        }
        std::fs::write(get_path("denied"), "").unwrap();
        let keys = [
            "main/public.key",
            "capped/public.key:read",
            "publisher/public.key:publish",
            "service/public.key:publish+read",
        ]
        .map(|name| KeyFile::from(get_path(name).to_str().unwrap()));
        let verifier = TokenVerifier::load_and_watch_files(keys.into(), Some(get_path("denied"))).unwrap();
        let list_scopes = async |caller: Caller| {
            let granted_scopes = Scope::ALL.into_iter().filter(|scope| caller.require_scope(*scope).is_ok());
            granted_scopes.map(Scope::as_str).collect::<Vec<_>>().join(" ")
        };
        let listener = Listener::bind_plain_api("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.address());
        tokio::spawn(listener.serve_until_shutdown(
            build_api_router(Router::new().route("/", get(list_scopes)), verifier),
            CancellationToken::new(),
        ));
        Self { directory, api_client: ApiClient::new(&url) }
    }

    fn get_path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    async fn create_client(&self, key_name: &str, token_id: &str) -> ApiClient {
        let claims = json!({"jti": token_id, "scope": "read publish admin erase"});
        self.api_client.with_token(&sign_token(&self.get_path(key_name).join("signing.key"), claims).await)
    }
}

async fn wait_until_unauthorized(api_client: &ApiClient) {
    wait_until("a 401", async || (api_client.get("/").await.status == 401).then_some(())).await;
}

#[tokio::test]
async fn g12_capped_key_grants_no_scope_outside_its_cap() {
    let server = AuthServer::start().await;
    for (key_name, expected_scopes) in [
        ("main", "read publish admin erase"),
        ("capped", "read"),
        ("publisher", "publish"),
        ("service", "read publish"),
    ] {
        assert_eq!(
            server.create_client(key_name, "1").await.get("/").await.assert_status(200).body_text,
            expected_scopes
        );
    }
}

#[test]
fn g12_malformed_cap_error_lists_the_valid_scopes() {
    let directory = tempfile::tempdir().unwrap();
    SigningKey::generate_in_directory(directory.path()).unwrap();
    for scope_cap in ["", "reed", "READ", "read+", "read+write", "read publish", "erase:read"] {
        let setting = format!("{}/public.key:{scope_cap}", directory.path().display());
        let error = TokenVerifier::load_and_watch_files(vec![setting.as_str().into()], None)
            .err()
            .unwrap_or_else(|| panic!("the malformed scope cap `{scope_cap}` was accepted"));
        assert!(
            format!("{error:#}").contains("read, publish, admin or erase"),
            "expected the valid scopes in {error:#}"
        );
    }
}

#[tokio::test]
async fn dev_replaces_a_stored_token_that_lacks_the_erase_scope() {
    let dev_server = DevServer::start().await;
    let claims = json!({"account": "*", "scope": "read publish admin"});
    let old_token = sign_token(&dev_server.get_data_directory().join("signing.key"), claims).await;
    dev_server.write_file(".annal/token", &old_token);

    let dev_server = dev_server.kill_and_restart().await;

    let request = json!({"before": "2000-01-01", "reason": "Retention"}).to_string();
    let response = dev_server
        .api_client
        .with_token(&old_token)
        .post(REDACTIONS_PATH, request.clone())
        .await
        .assert_status(403);
    assert!(response.body_text.contains("`erase`"), "expected `erase` in {}", response.body_text);
    dev_server.api_client.post(REDACTIONS_PATH, request).await.assert_status(202);
}

#[tokio::test]
async fn g12_replaced_key_applies_without_a_restart() {
    let server = AuthServer::start().await;
    let old_key_client = server.create_client("main", "1").await;
    let new_key_client = server.create_client("next", "1").await;
    old_key_client.get("/").await.assert_status(200);
    new_key_client.get("/").await.assert_status(401);

    std::fs::rename(server.get_path("next/public.key"), server.get_path("main/public.key")).unwrap();

    wait_until_unauthorized(&old_key_client).await;
    new_key_client.get("/").await.assert_status(200);
}

#[tokio::test]
async fn g12_token_in_use_is_denied_without_a_restart() {
    let server = AuthServer::start().await;
    let denied_client = server.create_client("main", "1").await;
    let allowed_client = server.create_client("main", "12").await;
    denied_client.get("/").await.assert_status(200);

    std::fs::write(server.get_path("denied"), "\u{feff}1\r\n7\r\n").unwrap();

    wait_until_unauthorized(&denied_client).await;
    allowed_client.get("/").await.assert_status(200);
}
