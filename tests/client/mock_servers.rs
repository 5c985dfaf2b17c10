//! Mock servers and a TCP proxy that simulate failing regions.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;

use crate::harness::{Program, build_annal_command, build_sample_entry_with, get_entry_time};

/// The bearer token for requests to a `MockRegionServer`, which does not validate tokens.
pub const MOCK_TOKEN: &str = "t";

async fn bind_loopback_port() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

/// An HTTP server that returns the responses that a test supplies, and records the API requests.
pub struct MockRegionServer {
    pub url: String,
    requests: Arc<Mutex<Vec<(Instant, String)>>>,
}

impl MockRegionServer {
    /// `handle_request` receives the number of earlier `/v1/` requests. It also handles health probes, which are not
    /// counted.
    pub async fn new(handle_request: impl Fn(usize) -> Response + Clone + Send + Sync + 'static) -> Self {
        let (listener, url) = bind_loopback_port().await;
        let requests = Arc::new(Mutex::new(Vec::new()));
        let request_log = requests.clone();
        let routes = Router::new().fallback(move |uri: Uri| async move {
            let mut request_log = request_log.lock();
            let response = handle_request(request_log.len());
            if uri.path().starts_with("/v1/") {
                request_log.push((Instant::now(), uri.to_string()));
            }
            response
        });
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { url, requests }
    }

    /// Returns the arrival time and URI of each `/v1/` request so far.
    pub fn get_requests(&self) -> Vec<(Instant, String)> {
        self.requests.lock().clone()
    }

    /// Builds an `annal` command that uses this server. `command_line` is split at spaces.
    pub fn build_annal_command(&self, command_line: &str) -> Program {
        build_annal_command(&[])
            .args(command_line.split(' '))
            .env("ANNAL_URL", &self.url)
            .env("ANNAL_TOKEN", MOCK_TOKEN)
    }
}

/// Builds the entries `entry_numbers` as a JSON array, with the fields that a querier adds.
pub fn build_served_entries(entry_numbers: &[u32]) -> Value {
    let build_server_fields = |entry_number| json!({"position": format!("log:0:{entry_number}"), "received_at": get_entry_time(entry_number)});
    entry_numbers
        .iter()
        .map(|&entry_number| build_sample_entry_with(entry_number, build_server_fields(entry_number)))
        .collect()
}

/// Builds a response with `body` and a querier's `annal-lag-seconds` header.
pub fn build_response(lag_seconds: u32, body: impl IntoResponse) -> Response {
    ([("annal-lag-seconds", lag_seconds.to_string())], body).into_response()
}

pub fn build_page_response(lag_seconds: u32, entry_numbers: &[u32], next_cursor: Option<&str>) -> Response {
    build_response(
        lag_seconds,
        json!({"entries": build_served_entries(entry_numbers), "next_cursor": next_cursor}).to_string(),
    )
}

/// Returns a feed page. If `has_gap` is set, the page reports a gap at offsets 5 and 6.
pub fn build_feed_response(entry_numbers: &[u32], has_gap: bool) -> Response {
    let mut gaps = Vec::new();
    if has_gap {
        gaps.push(json!({"topic": "log", "partition": 0, "from_offset": 5, "to_offset": 7}));
    }
    build_response(
        0,
        json!({"entries": build_served_entries(entry_numbers), "gaps": gaps, "next_cursor": "c", "caught_up": true})
            .to_string(),
    )
}

/// Builds an overload response with the HTTP `status` and a `retry-after` header.
pub fn build_busy_response(status: u16, retry_after_seconds: u32) -> Response {
    let status = StatusCode::from_u16(status).unwrap();
    build_response(
        0,
        (status, [("retry-after", retry_after_seconds.to_string())], r#"{"detail":"too busy"}"#),
    )
}

/// Binds a port that refuses connections until the returned socket is dropped.
pub fn bind_refusing_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

/// Binds a port that accepts connections and never responds, until the returned listener is dropped.
pub async fn bind_unresponsive_port() -> (TcpListener, String) {
    bind_loopback_port().await
}

/// A TCP proxy with a fixed address, whose target a test can change or remove.
pub struct SwitchableProxy {
    pub url: String,
    target_address: watch::Sender<Option<String>>,
}

impl SwitchableProxy {
    /// Starts the proxy without a target, so the proxy closes every connection.
    pub async fn new() -> Self {
        let (listener, url) = bind_loopback_port().await;
        let target_address = watch::Sender::new(None::<String>);
        let target_sender = target_address.clone();
        tokio::spawn(async move {
            while let Ok((mut client_stream, _)) = listener.accept().await {
                let mut target_receiver = target_sender.subscribe();
                let Some(address) = target_receiver.borrow_and_update().clone() else { continue };
                let forward_bytes = async move {
                    tokio::io::copy_bidirectional(&mut client_stream, &mut TcpStream::connect(address).await?)
                        .await
                };
                tokio::spawn(async move {
                    tokio::select! { biased; _ = target_receiver.changed() => {}, _ = forward_bytes => {} }
                });
            }
        });
        Self { url, target_address }
    }

    /// Closes all open connections, and forwards new ones to the server at `url`, if any.
    pub fn set_target(&self, url: Option<&str>) {
        self.target_address.send_replace(url.map(|url| url.trim().trim_start_matches("http://").to_owned()));
    }
}
