//! No peer can occupy a server's connections, memory or handlers indefinitely. Each test lowers one limit.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use annal_server::{Certificate, IsTls, Listener, ListenerLimits, Problem};
use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::routing::{get, post};
use axum::{Extension, Router};
use futures_util::{StreamExt, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::authority::CertificateAuthority;
use crate::harness::{ApiClient, ApiResponse, WAIT_TIMEOUT, wait_until};

const SHORT_TIMEOUT: Duration = Duration::from_millis(200);
const LONG_TIMEOUT: Duration = Duration::from_secs(3600);
/// The default limits of every test, with timeouts that never expire during a test.
const PERMISSIVE_LIMITS: ListenerLimits = ListenerLimits {
    max_connections: 100,
    max_header_bytes: 4096,
    first_request_timeout: LONG_TIMEOUT,
    idle_timeout: LONG_TIMEOUT,
    body_timeout: LONG_TIMEOUT,
    write_timeout: LONG_TIMEOUT,
    shutdown_timeout: LONG_TIMEOUT,
    max_immediate_rejections: u32::MAX,
    release_interval: LONG_TIMEOUT,
};

/// A listener with routes that block, fail or stream indefinitely.
struct TestServer {
    address: SocketAddr,
    /// `/blocked` waits for a permit, and `/infinite` streams indefinitely. Each handler owns a clone of
    /// this `Arc` while it runs, so the strong count is the number of active handlers plus one.
    semaphore: Arc<Semaphore>,
    shutdown: CancellationToken,
    /// Resolves to `true` if the listener shut down without an error.
    serve_task: JoinHandle<bool>,
}

impl TestServer {
    async fn start(limits: ListenerLimits, certificate: Option<Certificate>) -> Self {
        let semaphore = Arc::new(Semaphore::new(0));
        let shutdown = CancellationToken::new();
        let blocked_semaphore = Arc::downgrade(&semaphore);
        let infinite_semaphore = Arc::downgrade(&semaphore);
        let routes = Router::new()
            .route(
                "/",
                get(async |tls: Option<Extension<IsTls>>| if tls.is_some() { "tls." } else { "plain." }),
            )
            .route(
                "/",
                post(async |request: Request| {
                    axum::body::to_bytes(request.into_body(), usize::MAX)
                        .await
                        .map_or("incomplete.", |_| "complete.")
                }),
            )
            .route(
                "/blocked",
                get(async move || {
                    blocked_semaphore.upgrade().unwrap().acquire().await.map(|_| "released.").unwrap()
                }),
            )
            .route("/unavailable", get(async || Problem::service_unavailable("unavailable")))
            .route("/overloaded", get(async || Problem::service_unavailable("overloaded").mark_as_overload()))
            .route(
                "/infinite",
                get(async move || {
                    let chunk = (infinite_semaphore.upgrade(), Bytes::from(vec![b'x'; 65_536]));
                    Body::from_stream(stream::repeat(chunk).map(|(_, bytes)| Ok::<_, Infallible>(bytes)))
                }),
            );
        let listener = Listener::bind_api("127.0.0.1:0", limits, certificate).await.unwrap();
        let address = listener.address();
        let serve_future = listener.serve_until_shutdown(routes, shutdown.clone());
        Self { address, semaphore, shutdown, serve_task: tokio::spawn(async { serve_future.await.is_ok() }) }
    }

    async fn start_with_tls(limits: ListenerLimits) -> (Self, CertificateAuthority) {
        let authority = CertificateAuthority::new().await;
        let issued_certificate = authority.issue_certificate("server", "IP:127.0.0.1").await;
        (
            Self::start(
                limits,
                Some(
                    Certificate::load_and_watch_files(issued_certificate.certificate, issued_certificate.key)
                        .unwrap(),
                ),
            )
            .await,
            authority,
        )
    }

    fn create_client(&self) -> ApiClient {
        ApiClient::new(&format!("http://{}", self.address))
    }

    async fn send_raw_request(&self, request_text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).await.unwrap();
        stream.write_all(request_text.as_bytes()).await.unwrap();
        stream
    }

    async fn send_get_request(&self, path: &str) -> TcpStream {
        self.send_raw_request(&format!("GET {path} HTTP/1.1\r\nHost: annal\r\n\r\n")).await
    }

    async fn wait_for_handler_count(&self, expected_count: usize) {
        let has_expected_count =
            async || (Arc::strong_count(&self.semaphore) == expected_count + 1).then_some(());
        wait_until(&format!("{expected_count} active handlers"), has_expected_count).await;
    }
}

/// Returns everything that `stream` receives until the server closes the connection gracefully.
pub async fn read_until_closed(mut stream: TcpStream) -> String {
    let mut received_text = String::new();
    tokio::time::timeout(WAIT_TIMEOUT, stream.read_to_string(&mut received_text))
        .await
        .unwrap_or_else(|_| panic!("the server did not close the connection within {WAIT_TIMEOUT:?}"))
        .unwrap();
    received_text
}

#[tokio::test]
async fn connection_over_the_limit_gets_503_until_another_closes() {
    let server = TestServer::start(ListenerLimits { max_connections: 2, ..PERMISSIVE_LIMITS }, None).await;
    let first_connection = server.send_get_request("/blocked").await;
    let _second_connection = server.send_get_request("/blocked").await;
    server.wait_for_handler_count(2).await;

    for response in
        [server.create_client().get("/").await, server.create_client().post("/", vec![b'x'; 1 << 20]).await]
    {
        let response = response.assert_status(503);
        assert_eq!(
            (response.header("retry-after"), response.header("connection")),
            (Some("1"), Some("close"))
        );
        assert!(response.json()["detail"].as_str().unwrap().contains("too many connections"));
    }

    drop(first_connection);
    wait_until("the server to accept a new connection", async || {
        (server.create_client().get("/").await.status == 200).then_some(())
    })
    .await;
}

#[tokio::test]
async fn only_overload_responses_above_the_threshold_are_delayed_until_the_release_interval() {
    let server =
        TestServer::start(ListenerLimits { max_immediate_rejections: 1, ..PERMISSIVE_LIMITS }, None).await;
    server.create_client().get("/overloaded").await.assert_status(503);
    let mut delayed_stream = server.send_get_request("/overloaded").await;
    server.create_client().get("/unavailable").await.assert_status(503);
    server.create_client().get("/").await.assert_status(200);
    assert!(tokio::time::timeout(SHORT_TIMEOUT, delayed_stream.read_u8()).await.is_err());

    let server = TestServer::start(
        ListenerLimits { max_immediate_rejections: 0, release_interval: SHORT_TIMEOUT, ..PERMISSIVE_LIMITS },
        None,
    )
    .await;
    assert_eq!(
        server.create_client().get("/overloaded").await.assert_status(503).header("retry-after"),
        Some("1")
    );
}

#[tokio::test]
async fn connection_limit_503_is_also_sent_over_tls() {
    let (server, authority) =
        TestServer::start_with_tls(ListenerLimits { max_connections: 1, ..PERMISSIVE_LIMITS }).await;
    let _first_connection = server.send_raw_request("").await;
    ApiResponse::from_request(authority.build_https_client().get(format!("https://{}/", server.address)))
        .await
        .assert_status(503);
}

#[tokio::test]
async fn handler_can_distinguish_tls_from_plain_http() {
    let (server, authority) = TestServer::start_with_tls(PERMISSIVE_LIMITS).await;
    assert_eq!(
        ApiResponse::from_request(authority.build_https_client().get(format!("https://{}/", server.address)))
            .await
            .body_text,
        "tls."
    );
    assert!(server.create_client().get("/").await.assert_status(400).body_text.contains("use https://"));
    assert_eq!(
        TestServer::start(PERMISSIVE_LIMITS, None).await.create_client().get("/").await.body_text,
        "plain."
    );
}

#[tokio::test]
async fn connection_with_an_incomplete_handshake_or_headers_times_out() {
    let limits = ListenerLimits { first_request_timeout: SHORT_TIMEOUT, ..PERMISSIVE_LIMITS };
    let plain_server = TestServer::start(limits, None).await;
    let (tls_server, _authority) = TestServer::start_with_tls(limits).await;
    for (server, partial_request) in [
        (&plain_server, ""),
        (&plain_server, "GET / HTTP/1.1\r\nHo"),
        (&tls_server, ""),
        (&tls_server, "\x16\x03\x01"),
    ] {
        assert_eq!(read_until_closed(server.send_raw_request(partial_request).await).await, "");
    }
}

#[tokio::test]
async fn idle_connection_is_closed_and_a_pending_request_is_not() {
    let timeout = Duration::from_secs(1);
    let server = TestServer::start(
        ListenerLimits {
            first_request_timeout: timeout,
            idle_timeout: timeout,
            body_timeout: timeout,
            write_timeout: timeout,
            ..PERMISSIVE_LIMITS
        },
        None,
    )
    .await;
    let pending_connection = server.send_get_request("/blocked").await;
    server.wait_for_handler_count(1).await;
    assert!(read_until_closed(server.send_get_request("/").await).await.ends_with("plain."));

    server.semaphore.add_permits(1);
    assert!(read_until_closed(pending_connection).await.ends_with("released."));
}

#[tokio::test]
async fn headers_over_the_limit_get_a_431() {
    let server = TestServer::start(PERMISSIVE_LIMITS, None).await;
    server.create_client().with_token(&"t".repeat(3000)).get("/").await.assert_status(200);
    server.create_client().with_token(&"t".repeat(5000)).get("/").await.assert_status(431);
}

#[tokio::test]
async fn incomplete_request_body_times_out() {
    let server =
        TestServer::start(ListenerLimits { body_timeout: SHORT_TIMEOUT, ..PERMISSIVE_LIMITS }, None).await;
    let stream =
        server.send_raw_request("POST / HTTP/1.1\r\nHost: annal\r\nContent-Length: 9\r\n\r\nhalf").await;
    assert!(read_until_closed(stream).await.ends_with("incomplete."));
}

#[tokio::test]
async fn request_body_that_arrives_slowly_without_pausing_times_out() {
    let server =
        TestServer::start(ListenerLimits { body_timeout: SHORT_TIMEOUT, ..PERMISSIVE_LIMITS }, None).await;
    let mut stream =
        server.send_raw_request("POST / HTTP/1.1\r\nHost: annal\r\nContent-Length: 1000000\r\n\r\n").await;
    // A write fails once the server has closed the connection. An idle timeout would never close it.
    let send_bytes = async {
        while stream.write_all(b"x").await.is_ok() {
            tokio::time::sleep(SHORT_TIMEOUT / 20).await;
        }
    };
    tokio::time::timeout(WAIT_TIMEOUT, send_bytes)
        .await
        .expect("the server still accepts the body after `WAIT_TIMEOUT`");
}

#[tokio::test]
async fn response_stream_is_dropped_when_the_client_stops_reading() {
    let server =
        TestServer::start(ListenerLimits { write_timeout: SHORT_TIMEOUT, ..PERMISSIVE_LIMITS }, None).await;
    let mut stream = server.send_get_request("/infinite").await;
    stream.read_u8().await.unwrap();
    server.wait_for_handler_count(0).await;
}

#[tokio::test]
async fn handler_is_dropped_when_the_client_disconnects() {
    let server = TestServer::start(PERMISSIVE_LIMITS, None).await;
    let streams = (server.send_get_request("/blocked").await, server.send_get_request("/infinite").await);
    server.wait_for_handler_count(2).await;
    drop(streams);
    server.wait_for_handler_count(0).await;

    let (server, authority) = TestServer::start_with_tls(PERMISSIVE_LIMITS).await;
    let request_task = tokio::spawn(
        authority.build_https_client().get(format!("https://{}/blocked", server.address)).send(),
    );
    server.wait_for_handler_count(1).await;
    request_task.abort();
    server.wait_for_handler_count(0).await;
}

#[tokio::test]
async fn shutdown_closes_idle_connections_and_finishes_requests() {
    let server = TestServer::start(PERMISSIVE_LIMITS, None).await;
    let mut idle_connection = server.send_get_request("/").await;
    let pending_connection = server.send_get_request("/blocked").await;
    idle_connection.read_u8().await.unwrap();
    server.wait_for_handler_count(1).await;

    server.shutdown.cancel();

    assert!(read_until_closed(idle_connection).await.ends_with("plain."));
    assert!(!server.serve_task.is_finished());
    server.semaphore.add_permits(1);
    let response = read_until_closed(pending_connection).await;
    assert!(response.contains("connection: close") && response.ends_with("released."), "{response}");
    assert!(server.serve_task.await.unwrap());
}

#[tokio::test]
async fn shutdown_times_out_with_a_request_still_pending() {
    let server =
        TestServer::start(ListenerLimits { shutdown_timeout: SHORT_TIMEOUT, ..PERMISSIVE_LIMITS }, None)
            .await;
    let _pending_connection = server.send_get_request("/blocked").await;
    server.wait_for_handler_count(1).await;
    server.shutdown.cancel();
    assert!(tokio::time::timeout(WAIT_TIMEOUT, server.serve_task).await.unwrap().unwrap());
}

/// Returns the bytes that the kernel has queued for sending at the server's end of `client`'s connection.
#[cfg(target_os = "linux")]
fn get_send_queue_bytes(client: &TcpStream) -> usize {
    let server_port = format!(":{:04X}", client.peer_addr().unwrap().port());
    let client_port = format!(":{:04X}", client.local_addr().unwrap().port());
    let socket_table = std::fs::read_to_string("/proc/net/tcp").unwrap();
    // Columns 1, 2 and 4 are the local address, the remote address and the queue sizes, in hexadecimal.
    let mut rows = socket_table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    // The kernel can skip a row while other sockets open and close.
    let Some(row) = rows.find(|row| row[1].ends_with(&server_port) && row[2].ends_with(&client_port)) else {
        return 0;
    };
    let (send_queue, _receive_queue) = row[4].split_once(':').unwrap();
    usize::from_str_radix(send_queue, 16).unwrap()
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_stalled_response_queues_at_most_256_kib_in_the_kernel() {
    let server = TestServer::start(PERMISSIVE_LIMITS, None).await;
    let client = server.send_get_request("/infinite").await;

    let mut previous_bytes = 0;
    let queued_bytes = wait_until("the send queue to stop growing", async || {
        tokio::time::sleep(SHORT_TIMEOUT).await;
        let queued_bytes = get_send_queue_bytes(&client);
        let is_stable = queued_bytes > 0 && queued_bytes == previous_bytes;
        previous_bytes = queued_bytes;
        is_stable.then_some(queued_bytes)
    })
    .await;

    assert!(queued_bytes <= 256 * 1024, "{queued_bytes} bytes are queued, expected at most 256 KiB");
}
