//! `POST /v1/accounts/{account}/redactions`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use annal_store::{ConnectionProfile, Database};
use serde_json::{Value, json};

use super::{DevServer, REDACTIONS_PATH, collect_field, parse_reference};
use crate::harness::{
    ENTRIES_PATH, build_sample_entry, build_sample_entry_with, build_sample_id, get_entry_time,
    read_segment_text,
};

#[tokio::test]
async fn redaction_applies_before_or_after_its_entry_and_creates_a_notice() {
    let dev_server = DevServer::start().await;
    let build_secret_entry = |entry_number| {
        build_sample_entry_with(
            entry_number,
            json!({"summary": "secret", "related": [parse_reference("team:A")]}),
        )
    };
    dev_server.publish_entries([build_secret_entry(1), build_secret_entry(2), build_secret_entry(3)]).await;

    let response = dev_server.post_erasure(json!({"ids": [build_sample_id(2), build_sample_id(4)]})).await;
    dev_server.post_erasure(json!({"ids": [build_sample_id(3)], "all": true})).await;
    dev_server.publish_entries([build_secret_entry(2), build_secret_entry(3), build_secret_entry(4)]).await;

    let notes = dev_server.list_entries(&format!("{ENTRIES_PATH}?type=note&order=asc")).await;
    assert_eq!(collect_field(&notes, "summary"), json!(["secret", null, null, null]));
    assert_eq!(collect_field(&notes, "redacted"), json!([null, true, true, true]));
    assert_eq!(dev_server.list_entry_numbers("/v1/accounts/acme/timelines/team/A").await, [4, 2, 1]);
    let path = format!(
        "{ENTRIES_PATH}/{}?at_least={}",
        response["id"].as_str().unwrap(),
        response["at_least"].as_str().unwrap()
    );
    let notice = dev_server.api_client.get(&path).await.assert_status(200).json();
    assert_eq!(
        [&notice["type"], &notice["actor"]],
        [&json!("annal.redaction"), &parse_reference("operator:dev")]
    );
    assert_eq!(
        notice["details"],
        json!({"ids": [build_sample_id(2), build_sample_id(4)], "all": false, "reason": "Request 118", "actor_authenticated": true})
    );
}

#[tokio::test]
async fn floor_deletes_entries_and_rejects_below_it_and_refuses_republication() {
    let dev_server = DevServer::start().await;
    dev_server
        .publish_entries(
            [json!({}), json!({"summary": "conflict"}), json!({"account": "globex"})]
                .map(|fields| build_sample_entry_with(1, fields)),
        )
        .await;

    dev_server.post_erasure(json!({"before": get_entry_time(2), "grace": "0s"})).await;
    dev_server.api_client.post("/v1/entries", build_sample_entry(1).to_string()).await.assert_status(422);
    dev_server.publish_entries([build_sample_entry(2)]).await;

    assert_eq!(dev_server.list_entry_numbers(ENTRIES_PATH).await, [2]);
    assert!(dev_server.api_client.list_all_pages("/v1/accounts/acme/rejects", "rejects").await.is_empty());
    assert_eq!(dev_server.list_entry_numbers("/v1/accounts/globex/entries").await, [1]);
}

#[tokio::test]
async fn invalid_erasure_returns_422_with_the_field_name() {
    let dev_server = DevServer::start().await;
    for (request, expected_field) in [
        (json!({"ids": [build_sample_id(1)]}), "reason"),
        (json!({"ids": [build_sample_id(1), "7"], "reason": "why"}), "ids[1]"),
        (json!({"ids": [build_sample_id(1)], "everything": true, "reason": "why"}), "everything"),
        (json!({"before": "9000-01-01", "reason": "why"}), "before"),
        (json!({"reject": "7", "reason": "why"}), "reject"),
    ] {
        assert_eq!(
            dev_server.api_client.post(REDACTIONS_PATH, request.to_string()).await.assert_status(422).json()
                ["field"],
            expected_field
        );
    }
    assert!(dev_server.list_entries(ENTRIES_PATH).await.is_empty());
}

/// The prefix by which `DiskInspector` recognizes a fragment of a summary.
const SUMMARY_MARKER: &str = "~secret";

/// Returns an entry whose summary repeats `SUMMARY_MARKER` and `entry_number`, `marker_count` times, so that any
/// fragment identifies the entry.
fn build_marked_entry(entry_number: u32, marker_count: usize) -> Value {
    let summary = format!("{SUMMARY_MARKER}{entry_number:06}").repeat(marker_count);
    json!({"id": build_sample_id(entry_number), "account": "acme", "type": "n", "summary": summary})
}

/// Finds the text of entries in a data directory, including in compressed segments.
struct DiskInspector {
    data_directory: PathBuf,
    database: Database,
    /// The checksum of each page that an earlier call has found in `segment_pages`.
    known_checksums: BTreeSet<[u8; 8]>,
}

impl DiskInspector {
    fn new(dev_server: &DevServer) -> Self {
        let data_directory = dev_server.get_data_directory();
        let database = Database::from_sqlite_path(&data_directory.join("annal.db"));
        Self { data_directory, database, known_checksums: BTreeSet::new() }
    }

    /// Adds the checksums of the stored pages to `known_checksums`, and returns them.
    async fn record_checksums(&mut self) -> BTreeSet<[u8; 8]> {
        let mut connection = self.database.connect(ConnectionProfile::Read, "test").await.unwrap();
        let rows = connection.fetch_all("SELECT substr(bytes, -8) FROM segment_pages").await.unwrap();
        let checksums: BTreeSet<_> =
            rows.iter().map(|row| row.get::<&[u8]>(0).unwrap().try_into().unwrap()).collect();
        self.known_checksums.extend(&checksums);
        checksums
    }

    /// Returns the numbers of the entries that have a fragment in a segment or in any file. It asserts that no file has
    /// a page that has been deleted, because a search could not find the text in such a copy.
    async fn find_entries(&mut self) -> BTreeSet<u32> {
        let stored_checksums = self.record_checksums().await;
        let deleted_checksums = &self.known_checksums - &stored_checksums;
        let mut disk_text = read_segment_text(&self.database).await;
        for directory_entry in std::fs::read_dir(&self.data_directory).unwrap() {
            let path = directory_entry.unwrap().path();
            let file_bytes = std::fs::read(&path).unwrap();
            let has_deleted_page =
                file_bytes.array_windows().any(|window| deleted_checksums.contains(window));
            assert!(!has_deleted_page, "{} has a copy of a deleted page", path.display());
            disk_text.push_str(&String::from_utf8_lossy(&file_bytes));
        }
        let digits = disk_text.split(SUMMARY_MARKER).skip(1).filter_map(|suffix| suffix.get(..6));
        digits.filter_map(|digits| digits.parse().ok()).collect()
    }
}

#[tokio::test]
async fn g5_erased_text_is_in_no_file_of_the_data_directory() {
    let dev_server = DevServer::start().await;
    dev_server
        .publish_entries([1, 2, 2, 3, 4].map(|entry_number| build_marked_entry(entry_number, 1000)))
        .await;
    dev_server
        .publish_entries([build_sample_entry_with(
            4,
            json!({"summary": build_marked_entry(5, 10)["summary"]}),
        )])
        .await;
    let mut inspector = DiskInspector::new(&dev_server);
    assert_eq!(inspector.find_entries().await, [1, 2, 3, 4, 5].into());

    for (request, expected_numbers) in [
        (json!({"before": get_entry_time(2), "grace": "0s"}), vec![2, 3, 4, 5]),
        (json!({"ids": [build_sample_id(2)]}), vec![3, 4, 5]),
        (json!({"reject": "0:5"}), vec![3, 4]),
    ] {
        dev_server.post_erasure(request).await;
        assert_eq!(Vec::from_iter(inspector.find_entries().await), expected_numbers);
    }
}

/// When rows are deleted, SQLite moves adjacent rows between pages, and sometimes leaves a copy that
/// `secure_delete` misses. Each of these floors rewrites the segments, and so deletes rows.
#[tokio::test]
async fn g5_erased_text_is_in_no_file_after_its_row_has_been_moved() {
    const PRIME: u32 = 6007;
    let dev_server = DevServer::start().await;
    // The quadratic residues modulo `PRIME` are distinct, and are generated in a pseudorandom order.
    let mut entry_numbers: Vec<u32> = (1..PRIME / 2).map(|root| root * root % PRIME).collect();
    dev_server
        .publish_entries(entry_numbers.iter().map(|&entry_number| {
            build_marked_entry(entry_number, if entry_number % 4 == 3 { 60 } else { 1 })
        }))
        .await;
    let mut inspector = DiskInspector::new(&dev_server);
    inspector.record_checksums().await;
    for floor_entry_number in (120..=4200).step_by(120) {
        dev_server.post_erasure(json!({"before": get_entry_time(floor_entry_number), "grace": "0s"})).await;
        entry_numbers.retain(|entry_number| *entry_number >= floor_entry_number);
        inspector.record_checksums().await;
    }

    dev_server
        .post_erasure(json!({"ids": Vec::from_iter(entry_numbers.into_iter().map(build_sample_id))}))
        .await;

    assert_eq!(inspector.find_entries().await, BTreeSet::new());
}
