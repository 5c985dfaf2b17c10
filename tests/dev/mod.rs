//! The API and the commands, against `annal dev`. None of these tests needs Kafka or PostgreSQL.

mod commands;
mod erasing;
mod filters;
mod keys;
mod lifecycle;
mod paging;
mod publishing;
mod tokens;
mod tutorial;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use annal_shared::EntryId;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{
    ApiClient, ENTRIES_PATH, Program, Server, build_annal_command, build_sample_id, wait_until,
};

pub const REDACTIONS_PATH: &str = "/v1/accounts/acme/redactions";

/// A running `annal dev` in a temporary directory.
pub struct DevServer {
    pub server: Server,
    /// A client with the admin token.
    pub api_client: ApiClient,
    /// The server's working directory. Its subdirectory `.annal` is the data directory.
    pub working_directory: TempDir,
}

impl DevServer {
    pub async fn start() -> Self {
        Self::start_in(TempDir::with_prefix("annal's dev ").unwrap(), &[]).await
    }

    /// Starts `annal dev` with `args` in `working_directory`, and waits for its startup banner.
    pub async fn start_in(working_directory: TempDir, args: &[&str]) -> Self {
        let server = build_annal_command(&["dev"]).args(args).current_dir(&working_directory).start();
        wait_until("the startup banner", async || server.read_stdout().contains("/timelines/").then_some(()))
            .await;
        let read_data_file =
            |name| std::fs::read_to_string(working_directory.path().join(".annal").join(name)).unwrap();
        Self {
            api_client: ApiClient::new(&read_data_file("url")).with_token(&read_data_file("token")),
            server,
            working_directory,
        }
    }

    /// Kills the server with SIGKILL and starts a new one on the same data directory.
    pub async fn kill_and_restart(self) -> Self {
        drop(self.server);
        Self::start_in(self.working_directory, &[]).await
    }

    pub fn get_data_directory(&self) -> PathBuf {
        self.working_directory.path().join(".annal")
    }

    /// Builds an `annal` command that discovers this server from its working directory. `command_line` is split at
    /// spaces.
    pub fn build_annal_command(&self, command_line: &str) -> Program {
        build_annal_command(&[]).args(command_line.split(' ')).current_dir(&self.working_directory)
    }

    pub fn write_file(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.working_directory.path().join(name), bytes).unwrap();
    }

    /// Publishes `entries`. A repeated `id` starts a new request, because the gateway refuses conflicting
    /// entries in one request.
    /// Returns the entry IDs from all requests, and the last request's `at_least`.
    pub async fn publish_entries(&self, entries: impl IntoIterator<Item = Value>) -> Value {
        let mut requests = vec![Vec::new()];
        let mut ids_in_request = HashSet::new();
        for entry in entries {
            if let Some(id) = entry["id"].as_str()
                && !ids_in_request.insert(id.to_owned())
            {
                requests.push(Vec::new());
                ids_in_request = HashSet::from([id.to_owned()]);
            }
            requests.last_mut().unwrap().push(entry);
        }
        let mut ids = Vec::new();
        let mut response = Value::Null;
        for request in requests {
            response = self
                .api_client
                .post("/v1/entries", Value::from(request).to_string())
                .await
                .assert_status(202)
                .json();
            ids.append(response["ids"].as_array_mut().unwrap());
        }
        response["ids"] = ids.into();
        response
    }

    /// Posts the erasure `request` for `acme` with a fixed reason, and returns the response body.
    pub async fn post_erasure(&self, mut request: Value) -> Value {
        request["reason"] = "Request 118".into();
        self.api_client.post(REDACTIONS_PATH, request.to_string()).await.assert_status(202).json()
    }

    pub async fn get_entry(&self, entry_number: u32) -> Value {
        self.api_client
            .get(&format!("{ENTRIES_PATH}/{}", build_sample_id(entry_number)))
            .await
            .assert_status(200)
            .json()
    }

    pub async fn list_entries(&self, path: &str) -> Vec<Value> {
        self.api_client.list_all_pages(path, "entries").await
    }

    pub async fn list_entry_numbers(&self, path: &str) -> Vec<u32> {
        get_entry_numbers(&self.list_entries(path).await)
    }
}

/// Converts `type:id` to a JSON reference.
pub fn parse_reference(reference_text: &str) -> Value {
    let (reference_type, id) = reference_text.split_once(':').unwrap();
    json!({"type": reference_type, "id": id})
}

/// Returns the number from which each entry's ID was generated. Notices are omitted.
pub fn get_entry_numbers(entries: &[Value]) -> Vec<u32> {
    let ids = entries.iter().map(|entry| entry["id"].as_str().unwrap().parse::<EntryId>().unwrap());
    ids.filter(|id| !id.is_notice()).map(|id| id.as_u128() as u32).collect()
}

/// Returns `field` of each of `json_objects`, as a JSON array.
pub fn collect_field(json_objects: &[Value], field: &str) -> Value {
    json_objects.iter().map(|json_object| json_object[field].clone()).collect()
}
