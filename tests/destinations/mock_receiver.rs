//! A loopback HTTP server that records requests, and returns queued responses.

use std::collections::VecDeque;
use std::io::Read;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, Uri};
use axum::response::Response;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::JoinHandle;

/// A success for every kind.
const DEFAULT_RESPONSE_BODY: &str = r#"{"text":"Success","code":0}"#;

#[derive(Clone, Debug)]
pub struct RecordedRequest {
    pub path: String,
    pub headers: HeaderMap,
    /// The body, decompressed if it is gzip.
    pub body: String,
}

impl RecordedRequest {
    pub fn get_header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    pub fn parse_body(&self) -> Value {
        super::parse_json(&self.body)
    }
}

#[derive(Default)]
struct ReceiverState {
    requests: Vec<RecordedRequest>,
    queued_responses: VecDeque<Response>,
}

pub struct MockReceiver {
    pub url: String,
    state: Arc<Mutex<ReceiverState>>,
    server_task: JoinHandle<()>,
}

impl MockReceiver {
    pub async fn start() -> Self {
        let state = Arc::new(Mutex::new(ReceiverState::default()));
        let handler_state = state.clone();
        let handle_request = move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let mut state = handler_state.lock();
            state.requests.push(RecordedRequest {
                path: uri.path().to_owned(),
                headers,
                body: decode_body(&body),
            });
            state.queued_responses.pop_front().unwrap_or_else(|| Response::new(DEFAULT_RESPONSE_BODY.into()))
        };
        let router = axum::Router::new().fallback(handle_request).layer(DefaultBodyLimit::disable());
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server_task = tokio::spawn(async move { axum::serve(listener, router).await.unwrap() });
        Self { url, state, server_task }
    }

    pub fn queue_response(&self, status: u16, headers: &[(&str, &str)], body: impl Into<axum::body::Body>) {
        let mut builder = Response::builder().status(status);
        for (name, value) in headers {
            builder = builder.header(*name, *value);
        }
        self.state.lock().queued_responses.push_back(builder.body(body.into()).unwrap());
    }

    /// Removes and returns the requests that have arrived.
    pub fn drain_requests(&self) -> Vec<RecordedRequest> {
        std::mem::take(&mut self.state.lock().requests)
    }
}

impl Drop for MockReceiver {
    fn drop(&mut self) {
        self.server_task.abort();
    }
}

/// Converts `body` to text, and decompresses it first if it starts with gzip's magic number.
pub fn decode_body(body: &[u8]) -> String {
    if !body.starts_with(&[0x1f, 0x8b]) {
        return String::from_utf8_lossy(body).into_owned();
    }
    let mut body_text = String::new();
    flate2::read::GzDecoder::new(body).read_to_string(&mut body_text).unwrap();
    body_text
}
