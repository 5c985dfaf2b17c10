//! A Parquet export that is in progress: its memory quota, its keep-alive padding and its truncation.

use annal_shared::wire::TRUNCATION_MARKER;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::{Method, Response};
use serde_json::{Value, json};

use super::{build_duckdb_command, query_duckdb};
use crate::dev::DevServer;
use crate::harness::*;

const EXPORT_PATH: &str = "/v1/accounts/acme/export?format=parquet";
/// Enough entries for three row groups. One row group exceeds the socket buffers, so the export pauses while its
/// response is not being read.
const LARGE_ENTRY_COUNT: u32 = 100;
const SUMMARY_BYTES: usize = 240_000;
/// The number of consecutive zero bytes by which the test detects keep-alive padding.
const PADDING_BYTES: usize = 4096;

/// Builds `LARGE_ENTRY_COUNT` entries whose summaries are random, and so barely compress.
fn build_large_entries() -> Vec<Value> {
    let mut random_bytes = vec![0u8; SUMMARY_BYTES / 4 * 3];
    let build_entry = |entry_number| {
        rand::fill(&mut random_bytes[..]);
        build_sample_entry_with(entry_number, json!({"summary": STANDARD.encode(&random_bytes)}))
    };
    (0..LARGE_ENTRY_COUNT).map(build_entry).collect()
}

async fn start_export(api_client: &ApiClient) -> Response {
    let response = api_client.build_request(Method::GET, EXPORT_PATH).send().await.unwrap();
    assert_eq!(response.headers()["content-type"], "application/vnd.apache.parquet");
    assert_eq!(response.headers()["content-disposition"], "attachment; filename=\"entries.parquet\"");
    response
}

#[tokio::test]
#[ignore = "needs DuckDB; run scripts/test"]
async fn parquet_export_is_aborted_without_a_footer_when_its_token_becomes_invalid() {
    let dev_server = DevServer::start().await;
    for entries in build_large_entries().chunks(50) {
        dev_server.publish_entries(entries.to_vec()).await;
    }
    let mut response = start_export(&dev_server.api_client).await;
    dev_server.replace_public_key().await;

    let mut file_bytes = Vec::new();
    while let Ok(chunk) = response.chunk().await {
        file_bytes.extend(chunk.expect("the export ended normally, but must be aborted"));
    }
    // An abort can discard the last bytes that were sent, including `TRUNCATION_MARKER`.
    let encoded_bytes = file_bytes.strip_suffix(TRUNCATION_MARKER.as_bytes()).unwrap_or(&file_bytes);
    dev_server.write_file("entries.parquet", encoded_bytes);
    let duckdb_output =
        build_duckdb_command(&dev_server.working_directory, "FROM 'entries.parquet'").run().await;
    duckdb_output.assert_output(1, &["entries.parquet"]);
}

mod full {
    use super::*;

    #[tokio::test]
    #[ignore = "needs Kafka, PostgreSQL and DuckDB; run scripts/test --full"]
    async fn parquet_export_sends_padding_while_no_row_group_is_ready_and_stays_valid() {
        let log = TestLog::new(1).await;
        let stack = Stack::new(&log).await;
        log.publish_entries(&build_large_entries()).await;
        stack.start_creator_and_catch_up(&log).await.stop().await;
        let mut session = stack.database.open_session().await;
        let mut response = start_export(&stack.api_client).await;
        session.run_sql("BEGIN; LOCK TABLE segment_parts").await;

        let mut file_bytes = Vec::new();
        while !file_bytes.ends_with(&[0; PADDING_BYTES]) {
            file_bytes.extend(response.chunk().await.unwrap().expect("the export ended without padding"));
        }
        session.run_sql("ROLLBACK").await;
        file_bytes.extend(response.bytes().await.unwrap());

        let output_directory = tempfile::tempdir().unwrap();
        std::fs::write(output_directory.path().join("entries.parquet"), file_bytes).unwrap();
        let count_sql = format!(
            "SELECT count(DISTINCT id) AS entry_count FROM 'entries.parquet' WHERE len(summary) = {SUMMARY_BYTES}"
        );
        assert_eq!(
            query_duckdb(&output_directory, &count_sql).await,
            [json!({"entry_count": LARGE_ENTRY_COUNT})]
        );
    }

    #[tokio::test]
    async fn parquet_export_is_rejected_while_unread_responses_exhaust_the_accounts_memory_share() {
        let dev_server = DevServer::start().await;
        for entries in build_large_entries().chunks(50) {
            dev_server.publish_entries(entries.to_vec()).await;
        }
        // These exports reserve 84 MiB of the account's 128 MiB, and leave one export permit.
        let mut unread_responses = Vec::new();
        for _ in 0..7 {
            unread_responses.push(start_export(&dev_server.api_client).await);
        }
        let page_path = format!("{ENTRIES_PATH}?limit=1000");
        let mut page_bytes = 0;
        loop {
            let response = dev_server.api_client.build_request(Method::GET, &page_path).send().await.unwrap();
            if response.status() == 429 {
                break;
            }
            page_bytes += response.content_length().unwrap();
            assert!(
                page_bytes < 100 << 20,
                "{page_bytes} bytes of pages were accepted during 7 exports, expected under 100 MiB"
            );
            unread_responses.push(response);
        }
        let rejection = dev_server.api_client.get(EXPORT_PATH).await.assert_status(429);
        assert!(
            rejection.body_text.contains("unsent answers"),
            "expected `unsent answers` in {}",
            rejection.body_text
        );

        drop(unread_responses);
        wait_until("the memory to be released", async || {
            let response = dev_server.api_client.get(&format!("{EXPORT_PATH}&type=absent")).await;
            (response.status == 200).then_some(())
        })
        .await;
    }
}
