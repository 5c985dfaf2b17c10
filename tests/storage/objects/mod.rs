//! Tests of the object store tier, against the S3 server of `scripts/services` and against a directory.

mod copies;
mod failures;
mod lineages;
mod proxy;
mod reads;
mod trees;
mod value_redaction;

use std::path::PathBuf;

use annal_store::objects::{ObjectName, ObjectStore};
use annal_store::segment::decompress_segment;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::*;

/// A page that starts at entry 300. The first entries of a segment can be in its last resident page.
const OLD_PAGE_PATH: &str = "/v1/accounts/acme/entries?order=asc&limit=5&since=2024-01-01T00:05:00Z";
/// The number of entries with which a segment has pages that are not resident.
const ENTRY_COUNT: u32 = 600;

/// Returns a word that only entry `entry_number` has.
fn build_unique_word(entry_number: u32) -> String {
    format!("w{:016x}", u64::from(entry_number + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15))
}

/// Builds sample entries, which are years old, each with its unique word.
fn build_old_entries(entry_numbers: impl IntoIterator<Item = u32>) -> Vec<Value> {
    let build_entry = |entry_number| {
        let actor = json!({"type": "user", "id": format!("U{}", entry_number % 7)});
        build_sample_entry_with(
            entry_number,
            json!({"summary": build_unique_word(entry_number), "actor": actor}),
        )
    };
    entry_numbers.into_iter().map(build_entry).collect()
}

/// Builds an entry of the account `acme` whose ID has the current time.
fn build_recent_entry() -> Value {
    let id =
        annal_shared::EntryId::from_parts(std::time::SystemTime::now().into(), rand::random::<u64>().into());
    build_sample_entry_with(0, json!({"id": id, "summary": "Recent"}))
}

/// An object store that belongs to one test. Its objects are in a temporary directory or below a unique prefix.
struct TestObjectStore {
    url: String,
    directory: TempDir,
}

impl TestObjectStore {
    fn in_directory() -> Self {
        let directory = TempDir::new().unwrap();
        Self { url: format!("file://{}", directory.path().display()), directory }
    }

    fn in_s3() -> Self {
        // Without these variables, the client would request credentials from a cloud's metadata service.
        for variable in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"] {
            assert!(std::env::var(variable).is_ok(), "{variable} is not set; run scripts/test");
        }
        get_s3_port();
        let bucket = std::env::var("ANNAL_TEST_BUCKET").unwrap();
        Self {
            url: format!("s3://{bucket}/{:016x}", rand::random::<u64>()),
            directory: TempDir::new().unwrap(),
        }
    }

    /// Returns the names of the segments' objects, sorted.
    async fn list_names(&self, storage_id: &str) -> Vec<ObjectName> {
        let client = ObjectStore::from_url(&self.url).unwrap();
        let objects = client.list_objects(&format!("{storage_id}/segments")).await.unwrap();
        objects.into_iter().map(|object| object.name).collect()
    }

    /// Returns whether any object's decompressed entries, dictionary or terms have the word of `entry_number`.
    async fn contains_entry(&self, storage_id: &str, entry_number: u32) -> bool {
        let client = ObjectStore::from_url(&self.url).unwrap();
        for name in self.list_names(storage_id).await.into_iter().filter(|name| !name.is_empty()) {
            let Some(pages) = client.get_object(&name.format_path(storage_id)).await.unwrap() else {
                continue;
            };
            let content = decompress_segment(name.segment_key, &pages).unwrap();
            if String::from_utf8_lossy(&content).contains(&build_unique_word(entry_number)) {
                return true;
            }
        }
        false
    }
}

/// Returns the port of the shared S3 server, which must listen on loopback.
fn get_s3_port() -> u16 {
    let endpoint = std::env::var("AWS_ENDPOINT").expect("AWS_ENDPOINT is not set; run scripts/test");
    endpoint.strip_prefix("http://127.0.0.1:").and_then(|port| port.parse().ok()).expect(&endpoint)
}

/// A stack whose programs use an object store. The querier of `stack` has none, and serves only the status.
struct TieredStack<'a> {
    log: &'a TestLog,
    object_store: &'a TestObjectStore,
    stack: Stack,
    storage_id: String,
    /// Further environment variables of every program.
    variables: Vec<(&'static str, String)>,
}

impl<'a> TieredStack<'a> {
    async fn new(log: &'a TestLog, object_store: &'a TestObjectStore) -> Self {
        Self::with_database(log, object_store, Database::new().await).await
    }

    async fn with_database(log: &'a TestLog, object_store: &'a TestObjectStore, database: Database) -> Self {
        let storage_id = database.run_sql("SELECT storage_id FROM object_storage").await;
        let stack = Stack::with_database(log, database).await;
        Self { log, object_store, stack, storage_id, variables: Vec::new() }
    }

    fn build_program(&self, name: &str) -> Program {
        let program =
            self.stack.build_program(self.log, name).env("ANNAL_OBJECT_STORE_URL", &self.object_store.url);
        self.variables.iter().fold(program, |program, (name, value)| program.env(name, value))
    }

    async fn start_creator(&self) -> Server {
        let creator = self.build_program("annal-creator").start();
        self.stack.wait_until_caught_up(self.log).await;
        creator
    }

    /// Starts a querier, whose cache is empty, and waits until it is ready.
    async fn start_querier(&self) -> (Server, ApiClient) {
        let querier = self.build_program("annal-querier").start();
        let api_client = self.log.create_admin_client(&querier).await;
        wait_until("the querier to be ready", async || {
            (api_client.get("/readyz").await.status == 200).then_some(())
        })
        .await;
        (querier, api_client)
    }

    /// Waits until the stack has caught up, and runs `annal compact`.
    async fn compact_stack(&self) {
        self.stack.wait_until_caught_up(self.log).await;
        self.build_program("annal").args(["compact"]).run().await.assert_success();
    }

    /// Publishes the old entries `entry_numbers`, and moves them to a new lineage.
    async fn add_lineage(&self, entry_numbers: std::ops::Range<u32>) {
        self.log.publish_entries(&build_old_entries(entry_numbers)).await;
        self.compact_stack().await;
    }

    async fn verify_stack(&self) {
        self.build_program("annal").args(["verify"]).run().await.assert_success();
    }

    async fn list_object_names(&self) -> Vec<ObjectName> {
        self.object_store.list_names(&self.storage_id).await
    }

    async fn has_entry_in_objects(&self, entry_number: u32) -> bool {
        self.object_store.contains_entry(&self.storage_id, entry_number).await
    }

    async fn wait_until_erased_from_objects(&self, entry_number: u32) {
        let description = format!("entry {entry_number} to leave the objects");
        wait_until(&description, async || (!self.has_entry_in_objects(entry_number).await).then_some(()))
            .await;
    }

    /// Returns the file of `name`, for an object store in a directory.
    fn get_object_file(&self, name: ObjectName) -> PathBuf {
        self.object_store.directory.path().join(name.format_path(&self.storage_id))
    }
}
