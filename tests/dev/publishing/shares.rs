//! One tenant cannot exhaust the gateway's memory, connections or producer queue, and publishing cannot block
//! an erasure.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::dev::{DevServer, REDACTIONS_PATH};
use crate::harness::{WAIT_TIMEOUT, build_sample_entry, build_sample_id, wait_until};

const MIB: usize = 1 << 20;
const ACCEPTED: &str = "HTTP/1.1 202 Accepted";
const TOO_MANY_REQUESTS: &str = "HTTP/1.1 429 Too Many Requests";

/// Runs `annal token` with the scope `publish` and the space-separated `token_options`, and returns the token.
async fn create_publish_token(dev_server: &DevServer, token_options: &str) -> String {
    let command = dev_server
        .build_annal_command(&format!("token --key .annal/signing.key --scope publish {token_options}"));
    command.run().await.assert_success().trim().to_owned()
}

/// Sends a request except for the last byte of its body, which is a space.
async fn start_upload(dev_server: &DevServer, path: &str, token: &str, body: &str) -> TcpStream {
    let request_head = format!(
        "POST {path} HTTP/1.1\r\nHost: annal\r\nAuthorization: Bearer {token}\r\nContent-Length: {}\r\n\r\n",
        body.len() + 1
    );
    let mut stream =
        TcpStream::connect(dev_server.api_client.url.trim_start_matches("http://")).await.unwrap();
    // On a slow machine, the gateway may close a refused connection before the entire body is sent.
    let _ = stream.write_all((request_head + body).as_bytes()).await;
    stream
}

async fn read_status_line(stream: TcpStream) -> String {
    BufReader::new(stream).lines().next_line().await.unwrap().unwrap()
}

/// Starts `upload_count` uploads of `body_bytes` that never finish, and waits until `refused_count` of them are
/// refused with 429. The other uploads stay open until the result is dropped.
async fn stall_uploads(
    dev_server: &DevServer,
    token: &str,
    body_bytes: usize,
    upload_count: usize,
    refused_count: usize,
) -> impl Sized + use<> {
    let body = " ".repeat(body_bytes - 1);
    let mut responses = FuturesUnordered::new();
    for _ in 0..upload_count {
        responses.push(read_status_line(start_upload(dev_server, "/v1/entries", token, &body).await));
    }
    for _ in 0..refused_count {
        let status_line = tokio::time::timeout(WAIT_TIMEOUT, responses.next()).await.unwrap();
        assert_eq!(status_line.unwrap(), TOO_MANY_REQUESTS);
    }
    responses
}

async fn assert_other_tenant_can_publish_and_erase(dev_server: &DevServer) {
    dev_server
        .api_client
        .post("/v1/entries", build_sample_entry(1).to_string() + &" ".repeat(MIB))
        .await
        .assert_status(202);
    dev_server.post_erasure(json!({"ids": [build_sample_id(1)]})).await;
}

#[tokio::test]
async fn slow_uploads_of_one_account_or_token_subject_do_not_exhaust_memory() {
    for token_options in ["--account other", "--account * --sub batch-job"] {
        let dev_server = DevServer::start().await;
        let token = create_publish_token(&dev_server, token_options).await;

        // One tenant's share of memory admits 4 of the 9 uploads, so 5 are refused.
        let uploads = stall_uploads(&dev_server, &token, 16 * MIB, 9, 5).await;

        assert_other_tenant_can_publish_and_erase(&dev_server).await;
        drop(uploads);
        let api_client = dev_server.api_client.with_token(&token);
        let body = json!({"account": "other", "type": "note"}).to_string() + &" ".repeat(MIB);
        wait_until("the share to be released", async || {
            (api_client.post("/v1/entries", body.clone()).await.status == 202).then_some(())
        })
        .await;
    }
}

#[tokio::test]
async fn slow_uploads_of_one_account_do_not_exhaust_connections() {
    let dev_server = DevServer::start_in(TempDir::new().unwrap(), &["--clients", "40"]).await;
    let token = create_publish_token(&dev_server, "--account other").await;

    // Publishing may use 30 of the 40 connections, and one account half of those.
    let _uploads = stall_uploads(&dev_server, &token, 2, 20, 5).await;

    assert_other_tenant_can_publish_and_erase(&dev_server).await;
}

#[tokio::test]
async fn an_account_that_has_exhausted_its_publishing_share_can_still_erase() {
    let dev_server = DevServer::start().await;
    let token = std::fs::read_to_string(dev_server.get_data_directory().join("token")).unwrap();
    let _uploads = stall_uploads(&dev_server, token.trim(), 16 * MIB, 9, 5).await;

    let erasure = json!({"ids": [build_sample_id(1)], "reason": "Request 118"}).to_string();
    let mut stream = start_upload(&dev_server, REDACTIONS_PATH, token.trim(), &erasure).await;
    stream.write_all(b" ").await.unwrap();

    assert_eq!(read_status_line(stream).await, ACCEPTED);
}

mod full {
    use super::*;

    #[tokio::test]
    #[ignore = "slow; run scripts/test --full"]
    async fn unread_error_lists_count_against_the_share_of_memory() {
        let dev_server = DevServer::start().await;
        let token = create_publish_token(&dev_server, "--account other").await;
        // This 30 KB body gets a response of about 800 KB.
        let body = "{}\n".repeat(10_000);
        let mut unread_responses = Vec::new();
        loop {
            let mut stream = BufReader::new(start_upload(&dev_server, "/v1/entries", &token, &body).await);
            stream.write_all(b" ").await.unwrap();
            let mut status_line = String::new();
            stream.read_line(&mut status_line).await.unwrap();
            if status_line.trim_end() == TOO_MANY_REQUESTS {
                break;
            }
            assert!(
                status_line.contains("422") && unread_responses.len() < 300,
                "expected at most 300 responses with 422 before a 429, got {status_line:?} after {}",
                unread_responses.len()
            );
            unread_responses.push(stream);
        }

        assert_other_tenant_can_publish_and_erase(&dev_server).await;
    }
}

mod queue {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use annal_gateway::{RecordSink, SinkError};
    use annal_publisher::PreparedRecord;
    use annal_server::{Listener, TokenVerifier};
    use annal_shared::mask::Mask;
    use annal_shared::{Positions, Role};
    use tokio_util::sync::CancellationToken;

    use super::*;
    use crate::harness::ApiClient;

    /// A sink that never acknowledges a batch of several records, like a producer whose partition has no leader.
    struct StalledSink {
        queued_record_count: Arc<AtomicUsize>,
        floors: annal_publisher::Floors,
    }

    impl RecordSink for StalledSink {
        fn topic(&self) -> &str {
            "entries"
        }

        fn floors(&self) -> &annal_publisher::Floors {
            &self.floors
        }

        async fn append_records(&self, _: Role, records: &[PreparedRecord]) -> Result<Positions, SinkError> {
            if records.len() > 1 {
                self.queued_record_count.fetch_add(records.len(), Ordering::Relaxed);
                std::future::pending::<()>().await;
            }
            Ok(Positions::default())
        }
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
    async fn unacknowledged_entries_of_one_account_fill_about_half_of_the_producer_queue() {
        let dev_server = DevServer::start().await;
        let queued_record_count = Arc::new(AtomicUsize::new(0));
        let sink =
            StalledSink { queued_record_count: queued_record_count.clone(), floors: Default::default() };
        let public_key_path = dev_server.get_data_directory().join("public.key");
        let verifier =
            TokenVerifier::load_and_watch_files(vec![public_key_path.to_str().unwrap().into()], None)
                .unwrap();
        let routes =
            annal_server::build_api_router(annal_gateway::build_routes(sink, Mask::default()), verifier);
        let listener = Listener::bind_plain_api("127.0.0.1:0").await.unwrap();
        let api_client = ApiClient::new(&format!("http://{}", listener.address()));
        tokio::spawn(listener.serve_until_shutdown(routes, CancellationToken::new()));
        let stalled_client =
            api_client.with_token(&create_publish_token(&dev_server, "--account other").await);
        let body = format!("{}\n", json!({"account": "other", "type": "note"})).repeat(10_000);

        let mut responses: FuturesUnordered<_> =
            (0..6).map(|_| stalled_client.post("/v1/entries", body.clone())).collect();
        responses.next().await.unwrap().assert_status(429);

        assert_eq!(queued_record_count.load(Ordering::Relaxed), 50_000);
        let api_client = api_client.with_token(&create_publish_token(&dev_server, "--account acme").await);
        api_client.post("/v1/entries", build_sample_entry(1).to_string()).await.assert_status(202);
    }
}
