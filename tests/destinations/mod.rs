//! Tests of each kind of destination against real receivers and loopback mocks, and of `annal destination`.

mod addresses;
mod commands;
mod formats;
mod full;
pub mod mock_receiver;
mod responses;
mod s3;
mod validation;
mod webhook;

use annal_destinations::{GuardedClient, Message, Sender, generate_webhook_secret};
use annal_shared::destination_settings::{DestinationKind, DestinationSecrets, DestinationSettings};
use serde_json::{Value, json};

use crate::harness::{Program, Server, TestLog, build_sample_entry_with, get_entry_time};

const LOOPBACK_NETWORK: &str = "127.0.0.0/8";
const SAMPLE_SECRET: &str = "sample-secret";

/// Builds entry `entry_number` as the feed serves it, with `fields` added or replaced.
fn build_served_entry(entry_number: u32, fields: Value) -> String {
    let mut entry = build_sample_entry_with(entry_number, fields);
    entry["created_at"] = json!(get_entry_time(entry_number));
    entry["received_at"] = json!(get_entry_time(entry_number + 1));
    entry["position"] = format!("entries:0:{entry_number}").into();
    entry.to_string()
}

fn build_served_entries(entry_count: u32) -> Vec<String> {
    (0..entry_count).map(|entry_number| build_served_entry(entry_number, json!({}))).collect()
}

fn build_message(served_entries: &[String]) -> Message {
    Message::Entries(served_entries.iter().map(|entry_json| entry_json.clone().into()).collect())
}

fn parse_json(json_text: &str) -> Value {
    serde_json::from_str(json_text).expect(json_text)
}

/// Returns valid secrets for `kind`.
fn build_secrets(kind: DestinationKind) -> DestinationSecrets {
    let secret =
        if kind == DestinationKind::Webhook { generate_webhook_secret() } else { SAMPLE_SECRET.to_owned() };
    let access_key_id = (kind == DestinationKind::S3).then(|| "sample-key".to_owned());
    DestinationSecrets { secret: Some(secret), access_key_id, ..Default::default() }
}

/// Creates a sender for the account `acme` that may connect to loopback.
fn create_sender(settings: &DestinationSettings, secrets: &DestinationSecrets) -> Sender {
    let client = GuardedClient::new(LOOPBACK_NETWORK.parse().unwrap());
    Sender::new(&client, "acme", "D1", settings, secrets).unwrap()
}

fn create_default_sender(kind: DestinationKind, url: &str) -> Sender {
    create_sender(&DestinationSettings::new(kind, url), &build_secrets(kind))
}

fn get_required_variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run scripts/test"))
}

/// Runs the Python program `file_name` of `tools` with one of `inputs` on each line, and parses its output.
async fn run_python_tool(file_name: &str, inputs: &[Value]) -> Vec<Value> {
    let tool_path = format!("{}/destinations/tools/{file_name}", env!("CARGO_MANIFEST_DIR"));
    let input_lines: String = inputs.iter().map(|input| format!("{input}\n")).collect();
    let program = Program::new(&get_required_variable("DESTINATION_PYTHON")).args([tool_path]);
    program.stdin(input_lines).run().await.parse_json_lines()
}

/// Starts `program`, which is `annal-forwarder`, as the only forwarder of `log`. It reads the feed at `querier_url`.
pub async fn start_forwarder(program: Program, log: &TestLog, querier_url: &str) -> Server {
    let key_path = log.get_key_directory().join("destination.key");
    annal_forwarder::ensure_destination_key(&key_path).unwrap();
    let forwarder = program
        .env("ANNAL_DELIVERY_STACKS", &log.topic)
        .env("ANNAL_URL", querier_url)
        .env("ANNAL_TOKEN", log.create_token("--account * --scope read").await.trim())
        .env("ANNAL_DESTINATION_KEY", key_path)
        .env("ANNAL_ALLOWED_DESTINATION_NETWORKS", LOOPBACK_NETWORK)
        .start();
    forwarder.wait_for_metric("annal_forwarder_eligible", &[], |value| value == 1.0).await;
    forwarder
}

/// Creates a webhook for `acme` through `forwarder`, and waits until the account's entries have been delivered to it.
pub async fn deliver_to_new_webhook(forwarder: &Server, log: &TestLog) {
    let receiver = mock_receiver::MockReceiver::start().await;
    let request = json!({"kind": "webhook", "url": receiver.url, "from_start": true});
    let api_client = log.create_admin_client(forwarder).await;
    api_client.post("/v1/accounts/acme/destinations", request.to_string()).await.assert_status(201);
    forwarder.wait_for_metric("annal_destination_entries_total", &[], |entry_count| entry_count > 0.0).await;
}
