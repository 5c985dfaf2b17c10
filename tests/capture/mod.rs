//! The outbox, the relay and the bridge, and the examples that use them.

mod bridge;
mod changes;
mod connect;
mod debezium;
mod examples;
mod full;
mod outbox;
mod preflight;
mod relay;
mod unknown;

use std::path::{Path, PathBuf};

use annal_publisher::Outbox;
use serde_json::Value;

use crate::harness::{Database, Program, Stack, TestLog, wait_until};

fn get_example_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples").join(path)
}

fn read_example(path: &str) -> String {
    std::fs::read_to_string(get_example_path(path)).unwrap()
}

/// Creates an application database that contains only the outbox.
async fn create_outbox_database() -> Database {
    let database = Database::without_schema().await;
    database.run_sql(Outbox::SCHEMA).await;
    database
}

fn build_relay(log: &TestLog, outbox: &Database) -> Program {
    log.build_annal_command(&["relay", "--database-url", &outbox.url])
}

/// Returns SQL that inserts an entry for each number of `series_bounds`, such as `1, 10`, with the number in its
/// summary.
fn build_outbox_insert(label: &str, series_bounds: &str) -> String {
    format!(
        "INSERT INTO annal_outbox (entry) SELECT json_build_object('account', 'acme', 'type', 'note', \
         'summary', '{label} ' || n) FROM generate_series({series_bounds}) AS n;"
    )
}

fn format_labels(label: &str, entry_numbers: impl IntoIterator<Item = u32>) -> Vec<String> {
    entry_numbers.into_iter().map(|entry_number| format!("{label} {entry_number}")).collect()
}

fn get_field_texts(entries: &[Value], field: &str) -> Vec<String> {
    entries.iter().map(|entry| entry[field].as_str().unwrap().to_owned()).collect()
}

async fn wait_for_min_entry_count(stack: &Stack, min_count: usize) {
    let description = format!("at least {min_count} stored entries");
    wait_until(&description, async || (stack.database.count_entries().await >= min_count).then_some(()))
        .await;
}

/// Waits until `stack` has at least `min_count` rejects and duplicates.
async fn wait_for_min_rejected_count(stack: &Stack, min_count: usize) {
    let description = format!("at least {min_count} rows in unserved");
    wait_until(&description, async || {
        (stack.database.count_rows("unserved").await >= min_count).then_some(())
    })
    .await;
}

/// Returns the value of every record in the entry topic, including duplicates and rejects.
async fn read_raw_records(log: &TestLog) -> String {
    Program::new("kcat")
        .args(["-C", "-b", &log.brokers, "-t", &log.topic, "-e", "-q"])
        .run()
        .await
        .assert_success()
}

/// The `created_at` of every ID test vector.
const VECTOR_TIME: &str = "2024-03-04T05:06:07.089Z";

/// Returns the test vectors in docs/entry.md for IDs derived at `VECTOR_TIME`, as `[source, source_id, id]`.
fn read_id_vectors() -> Vec<[&'static str; 3]> {
    let table =
        include_str!("../../docs/entry.md").split_once("| `source` | `source_id` | ID |\n").unwrap().1;
    let rows = table.lines().skip(1).take_while(|line| line.starts_with('|'));
    let split_cells =
        |row: &'static str| row.split('|').skip(1).take(3).map(|cell| cell.trim().trim_matches('`'));
    let vectors: Vec<_> = rows.map(|row| split_cells(row).collect::<Vec<_>>().try_into().unwrap()).collect();
    assert!(vectors.len() >= 8, "docs/entry.md has {} ID vectors, expected at least 8", vectors.len());
    vectors
}
