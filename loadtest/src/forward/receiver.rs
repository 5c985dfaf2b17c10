//! A webhook receiver on loopback that records when each entry arrives.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::net::TcpSocket;
use tokio::task::JoinSet;
use ulid::Ulid;

use crate::findings::{Finding, Findings};

/// Large enough for a burst of connections from every destination.
const LISTEN_BACKLOG: u32 = 4096;

/// An unreliable receiver fails this many consecutive requests, each in another way, once in every `FAILURE_PERIOD`.
const FAILURE_KIND_COUNT: u64 = 4;
const FAILURE_PERIOD: u64 = 40;
/// Every second hang ends after this duration, and the others at the forwarder's timeout.
const SHORT_HANG_DURATION: Duration = Duration::from_secs(3);

/// How a URL of the receiver responds.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum ReceiverBehavior {
    Accept,
    /// Never responds.
    Hang,
    /// Periodically fails, throttles and hangs.
    Unreliable,
}

/// The body of a webhook.
#[derive(Deserialize)]
struct WebhookBody<'a> {
    #[serde(borrow)]
    data: Vec<DeliveredEntry<'a>>,
}

#[derive(Deserialize)]
struct DeliveredEntry<'a> {
    id: &'a str,
    #[serde(rename = "type")]
    kind: &'a str,
}

/// The deliveries of generated entries.
#[derive(Default)]
pub struct Arrivals {
    /// The first arrival of each entry.
    pub times_by_id: HashMap<Ulid, Instant>,
    pub repeated_count: u64,
    /// The numbers of all requests to the unreliable URL, and of those that it failed.
    request_count: u64,
    failure_count: u64,
    has_stopped_failing: bool,
}

/// A running receiver, which stops when it is dropped.
pub struct WebhookReceiver {
    base_url: String,
    arrivals: Arc<Mutex<Arrivals>>,
    _server_task: JoinSet<std::io::Result<()>>,
}

impl WebhookReceiver {
    pub fn start() -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let listener = socket.listen(LISTEN_BACKLOG)?;
        let base_url = format!("http://{}", listener.local_addr()?);
        let arrivals = Arc::<Mutex<Arrivals>>::default();
        let routes = axum::Router::new()
            .route("/accept", post(record_entries))
            .route("/hang", post(std::future::pending::<StatusCode>))
            .route("/unreliable", post(respond_unreliably))
            .layer(DefaultBodyLimit::disable())
            .with_state(arrivals.clone());
        let mut server_task = JoinSet::new();
        server_task.spawn(axum::serve(listener, routes).into_future());
        Ok(Self { base_url, arrivals, _server_task: server_task })
    }

    pub fn get_url(&self, behavior: ReceiverBehavior) -> String {
        format!("{}/{behavior}", self.base_url)
    }

    /// Makes the unreliable URL accept every later request.
    pub fn stop_failing(&self) {
        self.arrivals.lock().has_stopped_failing = true;
    }

    pub fn count_repetitions(&self) -> u64 {
        self.arrivals.lock().repeated_count
    }

    pub fn count_failures(&self) -> u64 {
        self.arrivals.lock().failure_count
    }

    /// Waits up to `timeout` for `expected_ids`, and returns those that have not arrived.
    pub async fn wait_for_ids(
        &self,
        expected_ids: impl Iterator<Item = &Ulid>,
        timeout: Duration,
    ) -> Vec<Ulid> {
        let mut missing_ids: Vec<_> = expected_ids.copied().collect();
        let started_at = Instant::now();
        while !missing_ids.is_empty() && started_at.elapsed() < timeout {
            tokio::time::sleep(Duration::from_millis(200)).await;
            let arrivals = self.arrivals.lock();
            missing_ids.retain(|id| !arrivals.times_by_id.contains_key(id));
        }
        missing_ids
    }

    /// Waits for `expected_count` distinct entries, and then removes and returns the arrivals. Adds a finding if none
    /// arrives for `idle_timeout`.
    pub async fn take_arrivals(
        &self,
        expected_count: usize,
        idle_timeout: Duration,
        findings: &mut Findings,
    ) -> Arrivals {
        let mut arrived_count = 0;
        let mut last_arrival_at = Instant::now();
        while arrived_count < expected_count && last_arrival_at.elapsed() < idle_timeout {
            tokio::time::sleep(Duration::from_millis(20)).await;
            let current_count = self.arrivals.lock().times_by_id.len();
            if current_count > arrived_count {
                arrived_count = current_count;
                last_arrival_at = Instant::now();
            }
        }
        for _ in arrived_count..expected_count {
            findings.add_finding(
                Finding::Lost,
                format_args!("{arrived_count} of {expected_count} entries arrived"),
            );
        }
        std::mem::take(&mut self.arrivals.lock())
    }
}

async fn respond_unreliably(state: State<Arc<Mutex<Arrivals>>>, body: Bytes) -> Response {
    let (period_index, failure_index) = {
        let mut arrivals = state.lock();
        let request_index = arrivals.request_count;
        arrivals.request_count += 1;
        let index_in_period = request_index % FAILURE_PERIOD;
        let should_fail = index_in_period < FAILURE_KIND_COUNT && !arrivals.has_stopped_failing;
        arrivals.failure_count += u64::from(should_fail);
        (request_index / FAILURE_PERIOD, should_fail.then_some(index_in_period))
    };
    match failure_index {
        None => return record_entries(state, body).await.into_response(),
        Some(0) => return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response(),
        Some(1) if period_index.is_multiple_of(2) => tokio::time::sleep(SHORT_HANG_DURATION).await,
        Some(1) => std::future::pending().await,
        // The entries are stored, but the response reports a failure.
        Some(2) => _ = record_entries(state, body).await,
        Some(_) => {}
    }
    StatusCode::INTERNAL_SERVER_ERROR.into_response()
}

async fn record_entries(State(arrivals): State<Arc<Mutex<Arrivals>>>, body: Bytes) -> StatusCode {
    let arrived_at = Instant::now();
    let Ok(WebhookBody { data: entries }) = serde_json::from_slice(&body) else {
        return StatusCode::INTERNAL_SERVER_ERROR;
    };
    let generated_entries = entries.iter().filter(|entry| !entry.kind.starts_with("annal."));
    let Arrivals { times_by_id, repeated_count, .. } = &mut *arrivals.lock();
    for id in generated_entries.filter_map(|entry| Ulid::from_string(entry.id).ok()) {
        let first_arrival_at = *times_by_id.entry(id).or_insert(arrived_at);
        *repeated_count += u64::from(first_arrival_at != arrived_at);
    }
    StatusCode::OK
}
