//! Tests of snapshots, upgrades, and traffic shifts between stacks.

mod conversion;
mod failures;
mod feed_check;
pub mod fixtures;
mod full;
mod notices;
mod old_cursors;
mod search_index;
mod skipped_erasures;
mod snapshots;
mod trees;
mod upgrades;

use std::path::Path;

use crate::harness::*;

fn build_snapshot_command(database: &Database, snapshot_path: &Path) -> Program {
    build_annal_command(&["snapshot", "--database-url", &database.url]).args([snapshot_path])
}

fn build_restore_command(database: &Database, snapshot_path: &Path) -> Program {
    build_annal_command(&["restore", "--database-url", &database.url]).args([snapshot_path])
}

/// Returns the output of `pg_dump`, without comments and the random `\restrict` key.
async fn dump_database(database: &Database, options: &[&str]) -> String {
    let dump = database.build_tool_command("pg_dump").args(options).run().await.assert_success();
    let is_volatile =
        |line: &&str| ["--", "\\restrict", "\\unrestrict"].iter().any(|prefix| line.starts_with(prefix));
    dump.lines()
        .filter(|line| !line.is_empty() && !is_volatile(line))
        .map(|line| format!("{line}\n"))
        .collect()
}

/// Publishes enough data to fill several blocks of a snapshot.
async fn publish_large_entries(log: &TestLog) {
    let details = serde_json::json!({"details": {"padding": ".".repeat(250_000)}});
    log.publish_entries(&Vec::from_iter(
        (0..20).map(|entry_number| build_sample_entry_with(entry_number, details.clone())),
    ))
    .await;
}

/// Switches a stack whose original log no longer exists to `log`, and starts its creator.
async fn switch_to_log(log: &TestLog, database: Database) -> (Stack, Server) {
    let switch_command = log.build_annal_command(&[
        "switch-log",
        "--reason",
        "Moved",
        "--yes",
        "--database-url",
        &database.url,
    ]);
    switch_command.run().await.assert_success();
    let stack = Stack::with_database(log, database).await;
    let creator = stack.start_creator_and_catch_up(log).await;
    (stack, creator)
}

/// Returns all entries in the feed of `acme`.
async fn read_feed(api_client: &ApiClient) -> Vec<serde_json::Value> {
    let mut entries = Vec::new();
    let mut path = "/v1/accounts/acme/feed".to_owned();
    loop {
        let mut page = api_client.get(&path).await.assert_status(200).json();
        entries.append(page["entries"].as_array_mut().unwrap());
        if page["caught_up"] == true {
            return entries;
        }
        path = format!("/v1/accounts/acme/feed?cursor={}", page["next_cursor"].as_str().unwrap());
    }
}
