//! Runs the property test on the HTTP API, while the servers index in the background.

use annal_shared::Order;
use serde_json::Value;

use super::{QueryTarget, ReadRequest, TOKEN_TIMELINE, assert_target_agrees_with_model};
use crate::dev::{DevServer, REDACTIONS_PATH};
use crate::harness::{ApiClient, Stack, TestLog, get_entry_time, percent_encode};
use crate::reading::ACME_PATH;

const ROUND_COUNT: u32 = 4;
const QUERIES_PER_ROUND: u32 = 15;

#[tokio::test]
async fn random_queries_agree_with_a_naive_evaluator_over_http_on_sqlite() {
    let dev_server = DevServer::start().await;
    let timeline_token =
        dev_server.create_read_token(&format!("--account acme --timeline {TOKEN_TIMELINE}")).await;
    let mut target =
        HttpTarget::new(dev_server.api_client.clone(), dev_server.api_client.clone(), &timeline_token);
    assert_target_agrees_with_model(&mut target, 3, ROUND_COUNT, QUERIES_PER_ROUND).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn random_queries_agree_with_a_naive_evaluator_over_http_on_postgres() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    let gateway = log.build_program("annal-gateway").start();
    let _creator = stack.start_creator_and_catch_up(&log).await;
    let timeline_token =
        log.create_token(&format!("--account acme --scope read --timeline {TOKEN_TIMELINE}")).await;
    let mut target =
        HttpTarget::new(log.create_admin_client(&gateway).await, stack.api_client.clone(), &timeline_token);
    assert_target_agrees_with_model(&mut target, 4, ROUND_COUNT, QUERIES_PER_ROUND).await;
}

struct HttpTarget {
    gateway_client: ApiClient,
    querier_client: ApiClient,
    timeline_client: ApiClient,
}

impl HttpTarget {
    fn new(gateway_client: ApiClient, querier_client: ApiClient, timeline_token: &str) -> Self {
        Self { gateway_client, timeline_client: querier_client.with_token(timeline_token), querier_client }
    }

    /// Posts `body` to `path`, and waits until the stack has applied it.
    async fn post_and_wait(&self, path: &str, body: Value) {
        let receipt = self.gateway_client.post(path, body.to_string()).await.assert_status(202).json();
        let positions = percent_encode(receipt["at_least"].as_str().unwrap());
        let wait_path = format!("{ACME_PATH}/entries?limit=1&wait=60&at_least={positions}");
        self.querier_client.get(&wait_path).await.assert_status(200);
    }

    fn select_client(&self, request: &ReadRequest) -> &ApiClient {
        if request.has_timeline_token { &self.timeline_client } else { &self.querier_client }
    }
}

impl QueryTarget for HttpTarget {
    async fn publish_entries(&mut self, entries: &[Value]) {
        self.post_and_wait("/v1/entries", entries.into()).await;
    }

    async fn apply_erasure(&mut self, mut erasure: Value) {
        erasure["reason"] = "Requested".into();
        if erasure["before"].is_string() {
            erasure["grace"] = "0s".into();
        }
        self.post_and_wait(REDACTIONS_PATH, erasure).await;
    }

    /// The creator runs its own maintenance.
    async fn run_maintenance(&mut self, _: u32) {}

    async fn list_ids(&mut self, request: &ReadRequest, order: Order, page_size: usize) -> Vec<String> {
        let route = match request.timeline {
            Some(timeline) => format!("timelines/{}", timeline.replace(':', "/")),
            None => "entries".to_owned(),
        };
        let path = format!("{}&order={order}&limit={page_size}", build_path(&route, request));
        self.select_client(request).list_all_pages(&path, "entries").await.iter().map(get_id).collect()
    }

    async fn read_feed_ids(&mut self, request: &ReadRequest, page_size: usize) -> Vec<String> {
        let first_page_path = format!("{}&limit={page_size}", build_path("feed", request));
        let mut page_path = first_page_path.clone();
        let mut ids = Vec::new();
        loop {
            let page = self.select_client(request).get(&page_path).await.assert_status(200).json();
            ids.extend(page["entries"].as_array().unwrap().iter().map(get_id));
            if page["caught_up"] == true {
                return ids;
            }
            page_path =
                format!("{first_page_path}&cursor={}", percent_encode(page["next_cursor"].as_str().unwrap()));
        }
    }

    async fn count_entries(&mut self, request: &ReadRequest) -> u64 {
        let response = self.select_client(request).get(&build_path("stats", request)).await;
        response.assert_status(200).json()["total"].as_u64().unwrap()
    }
}

/// Returns the path of `route` with the filters of `request`. A timeline's own route needs no `timeline` parameter.
fn build_path(route: &str, request: &ReadRequest) -> String {
    let since = get_entry_time(request.entry_numbers.start);
    let until = get_entry_time(request.entry_numbers.end);
    let path =
        format!("{ACME_PATH}/{route}?since={since}&until={until}&q={}", percent_encode(&request.query_text));
    match request.timeline {
        Some(timeline) if !route.starts_with("timelines/") => format!("{path}&timeline={timeline}"),
        _ => path,
    }
}

fn get_id(entry: &Value) -> String {
    entry["id"].as_str().unwrap().to_owned()
}
