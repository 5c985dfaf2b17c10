//! A webhook receiver on loopback, whose responses a test controls.

use std::collections::BTreeSet;
use std::sync::Arc;

use annal_shared::EntryId;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use crate::harness::{is_notice, wait_until};

/// Returns the response status for a request's body, or `None` to send no response.
type Responder = Box<dyn Fn(&str) -> Option<u16> + Send>;

/// One request, and the status of its response.
#[derive(Clone)]
pub struct ReceivedRequest {
    pub headers: HeaderMap,
    pub body_text: String,
    pub status: Option<u16>,
}

impl ReceivedRequest {
    pub fn get_header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    /// Returns the `data` of a message of `message_type`, and nothing for any other message.
    pub fn parse_documents(&self, message_type: &str) -> Vec<Value> {
        let body: Value = serde_json::from_str(&self.body_text).unwrap();
        if body["type"] == message_type { body["data"].as_array().unwrap().clone() } else { Vec::new() }
    }
}

/// The state that the server and the test share.
struct ReceiverState {
    responder: Responder,
    requests: Vec<ReceivedRequest>,
}

/// A running receiver. Dropping it closes its listener.
pub struct Receiver {
    pub url: String,
    state: Arc<Mutex<ReceiverState>>,
    server_task: JoinHandle<std::io::Result<()>>,
}

impl Receiver {
    /// Starts a receiver that accepts every request.
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/hook", listener.local_addr().unwrap());
        let state =
            Arc::new(Mutex::new(ReceiverState { responder: Box::new(|_| Some(200)), requests: Vec::new() }));
        let routes = axum::Router::new().fallback(handle_request).with_state(state.clone());
        Self { url, state, server_task: tokio::spawn(axum::serve(listener, routes).into_future()) }
    }

    pub fn set_responder(&self, responder: impl Fn(&str) -> Option<u16> + Send + 'static) {
        self.state.lock().responder = Box::new(responder);
    }

    pub fn set_status(&self, status: u16) {
        self.set_responder(move |_| Some(status));
    }

    pub fn list_requests(&self) -> Vec<ReceivedRequest> {
        self.state.lock().requests.clone()
    }

    /// Returns the entries of the accepted requests, in order of arrival.
    pub fn list_entries(&self) -> Vec<Value> {
        let accepted_requests =
            self.list_requests().into_iter().filter(|request| request.status == Some(200));
        accepted_requests.flat_map(|request| request.parse_documents("annal.entries")).collect()
    }

    /// Returns the numbers of the accepted sample entries, in order of arrival.
    pub fn list_entry_numbers(&self) -> Vec<u32> {
        let sample_entries = self.list_entries().into_iter().filter(|entry| !is_notice(entry));
        sample_entries
            .map(|entry| entry["id"].as_str().unwrap().parse::<EntryId>().unwrap().as_u128() as u32)
            .collect()
    }

    /// Waits until each of `entry_numbers` has been accepted.
    pub async fn wait_for_entries(&self, entry_numbers: impl IntoIterator<Item = u32>) {
        let expected_numbers: BTreeSet<_> = entry_numbers.into_iter().collect();
        let description = format!(
            "entries {:?} to {:?} at the receiver",
            expected_numbers.first(),
            expected_numbers.last()
        );
        wait_until(&description, async || {
            expected_numbers.is_subset(&self.list_entry_numbers().into_iter().collect()).then_some(())
        })
        .await;
    }

    /// Waits for an accepted entry of `entry_type`, and returns the first.
    pub async fn wait_for_entry_type(&self, entry_type: &str) -> Value {
        let description = format!("an entry of type {entry_type} at the receiver");
        wait_until(&description, async || {
            self.list_entries().into_iter().find(|entry| entry["type"] == entry_type)
        })
        .await
    }

    /// Waits until at least `request_count` requests have arrived, and returns all requests.
    pub async fn wait_for_requests(&self, request_count: usize) -> Vec<ReceivedRequest> {
        let description = format!("{request_count} requests at the receiver");
        wait_until(&description, async || {
            Some(self.list_requests()).filter(|requests| requests.len() >= request_count)
        })
        .await
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.server_task.abort();
    }
}

async fn handle_request(
    State(state): State<Arc<Mutex<ReceiverState>>>,
    headers: HeaderMap,
    body_text: String,
) -> StatusCode {
    let status = (state.lock().responder)(&body_text);
    state.lock().requests.push(ReceivedRequest { headers, body_text, status });
    match status {
        Some(status) => StatusCode::from_u16(status).unwrap(),
        None => std::future::pending().await,
    }
}
