//! A test stack: a database and its querier.

use annal_shared::wire::{Reject, State, Status};
use annal_shared::{Position, Reason};
use serde_json::Value;

use super::{ApiClient, Database, Program, Server, TestLog, strip_server_fields, wait_until};

/// The route that lists the entries of the account `acme`.
pub const ENTRIES_PATH: &str = "/v1/accounts/acme/entries";

/// A database and a running querier. Tests start the creators themselves.
pub struct Stack {
    pub querier: Server,
    /// A client of the querier, with a token for every account and scope.
    pub api_client: ApiClient,
    pub database: Database,
}

impl Stack {
    pub async fn new(log: &TestLog) -> Self {
        Self::with_database(log, Database::new().await).await
    }

    pub async fn with_database(log: &TestLog, database: Database) -> Self {
        let querier = log.build_program("annal-querier").env("ANNAL_DATABASE_URL", &database.url);
        let querier = querier.env("ANNAL_LAG_THRESHOLD", "3s").start();
        Self { api_client: log.create_admin_client(&querier).await, querier, database }
    }

    /// Builds a command for the program `name`, with the settings of this stack and of `log`.
    pub fn build_program(&self, log: &TestLog, name: &str) -> Program {
        log.build_program(name).env("ANNAL_DATABASE_URL", &self.database.url)
    }

    pub fn build_annal_command(&self, log: &TestLog, args: &[&str]) -> Program {
        self.build_program(log, "annal").args(args)
    }

    pub fn start_creator(&self, log: &TestLog) -> Server {
        self.build_program(log, "annal-creator").start()
    }

    /// Starts a creator, and waits until it has caught up.
    pub async fn start_creator_and_catch_up(&self, log: &TestLog) -> Server {
        let creator = self.start_creator(log);
        self.wait_until_caught_up(log).await;
        creator
    }

    /// Accepts the gaps at which the stack has halted.
    pub async fn accept_gaps(&self, log: &TestLog, reason: &str) {
        let accept_gap_command = self.build_annal_command(log, &["accept-gap", "--yes", "--reason", reason]);
        accept_gap_command.run().await.assert_success();
    }

    /// Purges the rejects at `positions`, which the stack must have applied.
    pub async fn purge_rejects(&self, log: &TestLog, positions: &[&Position]) {
        let purge_command = self.build_annal_command(log, &["rejected", "purge", "--yes"]);
        purge_command.args(positions.iter().map(ToString::to_string)).run().await.assert_success();
    }

    /// Waits until the stack is running, and has applied every record that is now in `log`.
    pub async fn wait_until_caught_up(&self, log: &TestLog) -> Status {
        let last_positions = log.get_last_positions().await;
        self.wait_for_status("the stack to catch up", |status| {
            status.state == State::Running
                && last_positions.iter().all(|position| has_applied(status, position))
        })
        .await
    }

    /// Waits until the stack has applied the record at `position`, and has left the `Starting` state.
    pub async fn wait_for_position(&self, position: &Position) {
        let is_reached = |status: &Status| status.state != State::Starting && has_applied(status, position);
        self.wait_for_status(&format!("the stack to apply {position}"), is_reached).await;
    }

    pub async fn get_status(&self) -> Status {
        self.wait_for_status("the stack's status", |_| true).await
    }

    pub async fn wait_for_status(&self, description: &str, predicate: impl Fn(&Status) -> bool) -> Status {
        wait_until(description, async || {
            let response = self.api_client.get("/v1/status").await;
            if response.status == 503 {
                return None;
            }
            let status: Status = serde_json::from_str(&response.assert_status(200).body_text).unwrap();
            predicate(&status).then_some(status)
        })
        .await
    }

    /// Waits until a GET of `path` returns `expected_status`.
    pub async fn wait_for_http_status(&self, path: &str, expected_status: u16) {
        let description = format!("{path} to return {expected_status}");
        wait_until(&description, async || {
            (self.api_client.get(path).await.status == expected_status).then_some(())
        })
        .await;
    }

    /// Returns the entries of every page of `path`, oldest first, as the querier serves them.
    pub async fn list_served_entries(&self, path: &str) -> Vec<Value> {
        self.api_client.list_all_pages(&format!("{path}?order=asc&limit=1000"), "entries").await
    }

    /// Returns the entries of `acme`, oldest first, as they were published. Erasure notices are omitted.
    pub async fn list_entries(&self) -> Vec<Value> {
        self.list_served_entries(ENTRIES_PATH)
            .await
            .into_iter()
            .filter(|entry| !is_notice(entry))
            .map(strip_server_fields)
            .collect()
    }

    /// Returns the rejects of every account, oldest first.
    pub async fn list_rejects(&self) -> Vec<Reject> {
        let rejects =
            self.api_client.list_all_pages("/v1/accounts/*/rejects?order=asc&limit=1000", "rejects").await;
        serde_json::from_value(rejects.into()).unwrap()
    }

    pub async fn list_reject_reasons(&self) -> Vec<(Position, Reason)> {
        self.list_rejects().await.into_iter().map(|reject| (reject.position, reject.reason)).collect()
    }
}

/// Returns whether `entry` is an erasure's notice. Only notices have a type with the prefix `annal.`.
pub fn is_notice(entry: &Value) -> bool {
    entry["type"].as_str().unwrap().starts_with("annal.")
}

fn has_applied(status: &Status, position: &Position) -> bool {
    status.partitions.iter().any(|partition_status| {
        (&*partition_status.topic, partition_status.partition) == (&position.topic, position.partition)
            && partition_status.next_offset > position.offset
    })
}
