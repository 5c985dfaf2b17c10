//! Tests of grace periods, retention rules and legal holds (G15).

mod floors;
mod holds;
mod rules;
mod stacks;

use annal_store::Database;
use serde_json::{Value, json};

use crate::dev::DevServer;
use crate::harness::{build_sample_entry_with, read_segment_text};

/// Starts `annal dev` with the entries 1 to 4 in each of the accounts `acme` and `globex`.
async fn start_with_entries() -> DevServer {
    let dev_server = DevServer::start().await;
    dev_server.publish_entries(build_entries_of_both_accounts()).await;
    dev_server
}

/// Each entry's summary is its account and its number, such as `acme-3`.
fn build_entries_of_both_accounts() -> Vec<Value> {
    let build_entries = |account| {
        (1..=4).map(move |entry_number| {
            build_sample_entry_with(
                entry_number,
                json!({"account": account, "summary": format!("{account}-{entry_number}")}),
            )
        })
    };
    ["acme", "globex"].into_iter().flat_map(build_entries).collect()
}

/// Runs `command_line`, and returns the one JSON object that it prints.
async fn run_command(dev_server: &DevServer, command_line: &str) -> Value {
    let mut json_lines = dev_server.build_annal_command(command_line).run().await.parse_json_lines();
    assert_eq!(json_lines.len(), 1, "`{command_line}` printed {json_lines:?}");
    json_lines.remove(0)
}

async fn list_readable_numbers(dev_server: &DevServer, account: &str) -> Vec<u32> {
    dev_server.list_entry_numbers(&format!("/v1/accounts/{account}/entries?order=asc")).await
}

/// Returns the numbers of the entries of `account` whose summary is in a segment.
async fn list_stored_numbers(dev_server: &DevServer, account: &str) -> Vec<u32> {
    let database = Database::from_sqlite_path(&dev_server.get_data_directory().join("annal.db"));
    let segment_text = read_segment_text(&database).await;
    (0..=4).filter(|entry_number| segment_text.contains(&format!("{account}-{entry_number}"))).collect()
}

fn get_id(output: &Value) -> &str {
    output["id"].as_str().unwrap()
}
