//! S3 destinations, against the SeaweedFS of `scripts/services`.

use annal_destinations::{Message, Outcome, Sender};
use annal_shared::destination_settings::{
    DestinationFormat, DestinationKind, DestinationSecrets, DestinationSettings,
};
use futures_util::TryStreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use serde_json::json;

use super::mock_receiver::decode_body;
use super::{build_message, build_served_entries, create_sender, get_required_variable, parse_json};
use crate::harness::Program;

/// A unique prefix in the test bucket. Its characters need encoding in a signature.
struct BucketPrefix(String);

impl BucketPrefix {
    fn new() -> Self {
        Self(format!("{:016x}/tenant=a+b", rand::random::<u64>()))
    }

    fn create_sender(&self, format: DestinationFormat, secret_key: String) -> Sender {
        let bucket = get_required_variable("ANNAL_TEST_BUCKET");
        let url = format!("{}/{bucket}/{}/", get_required_variable("AWS_ENDPOINT"), self.0);
        let secrets = DestinationSecrets {
            secret: Some(secret_key),
            access_key_id: Some(get_required_variable("AWS_ACCESS_KEY_ID")),
            ..Default::default()
        };
        create_sender(
            &DestinationSettings { format, ..DestinationSettings::new(DestinationKind::S3, url) },
            &secrets,
        )
    }

    /// Returns each object's key below the prefix and its content, sorted by key.
    async fn read_objects(&self) -> Vec<(String, Vec<u8>)> {
        let builder =
            AmazonS3Builder::from_env().with_bucket_name(get_required_variable("ANNAL_TEST_BUCKET"));
        let store = builder.build().unwrap();
        let listing: Vec<_> = store.list(Some(&Path::parse(&self.0).unwrap())).try_collect().await.unwrap();
        let mut objects = Vec::new();
        for metadata in listing {
            let content = store.get(&metadata.location).await.unwrap().bytes().await.unwrap();
            objects.push((metadata.location.as_ref()[self.0.len()..].to_owned(), content.to_vec()));
        }
        objects.sort();
        objects
    }
}

#[tokio::test]
#[ignore = "needs S3; run scripts/test"]
async fn repeated_batch_is_stored_as_one_gzipped_object() {
    let prefix = BucketPrefix::new();
    let sender =
        prefix.create_sender(DestinationFormat::Annal, get_required_variable("AWS_SECRET_ACCESS_KEY"));
    let entries = build_served_entries(100);
    for _ in 0..2 {
        assert_eq!(sender.send_message(build_message(&entries)).await, Outcome::Delivered);
    }
    let [(key, content)] = prefix.read_objects().await.try_into().unwrap();
    assert!(key.starts_with("/entries/2024/01/01/20240101T000001Z-") && key.ends_with(".ndjson.gz"), "{key}");
    assert_eq!(decode_body(&content), entries.join("\n") + "\n");
}

#[tokio::test]
#[ignore = "needs S3 and DuckDB; run scripts/test"]
async fn duckdb_reads_a_parquet_object_and_a_manifest_is_stored_as_json() {
    let prefix = BucketPrefix::new();
    let sender =
        prefix.create_sender(DestinationFormat::Parquet, get_required_variable("AWS_SECRET_ACCESS_KEY"));
    assert_eq!(sender.send_message(build_message(&build_served_entries(10))).await, Outcome::Delivered);
    assert_eq!(sender.send_message(Message::Manifest("note\n".to_owned())).await, Outcome::Delivered);

    let [(_, parquet_bytes), (manifest_key, manifest_bytes)] =
        prefix.read_objects().await.try_into().unwrap();
    assert!(manifest_key.starts_with("/manifest/") && manifest_key.ends_with(".json"), "{manifest_key}");
    assert_eq!(parse_json(&decode_body(&manifest_bytes))["details"]["manifest"], "note\n");
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("entries.parquet"), parquet_bytes).unwrap();
    let query = "SELECT count(*) AS row_count, max(position) AS position, min(summary) AS summary FROM 'entries.parquet'";
    let program = Program::new(&get_required_variable("DUCKDB_CLI")).args(["-json", "-c", query]);
    let rows = parse_json(&program.current_dir(&directory).run().await.assert_success());
    assert_eq!(rows, json!([{"row_count": 10, "position": "entries:0:9", "summary": "Note 0"}]));
}

#[tokio::test]
#[ignore = "needs S3; run scripts/test"]
async fn wrong_key_is_a_configuration_error_although_the_environment_has_a_valid_key() {
    let prefix = BucketPrefix::new();
    let outcome =
        prefix.create_sender(DestinationFormat::Annal, "wrong".to_owned()).send_message(Message::Test).await;
    assert!(matches!(outcome, Outcome::Misconfigured { .. }), "{outcome:?}");
    assert_eq!(prefix.read_objects().await.len(), 0);
}
