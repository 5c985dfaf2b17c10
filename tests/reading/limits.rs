//! Under load, a querier rejects excess requests immediately, and no account starves another.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use reqwest::Method;
use serde_json::json;

use crate::dev::DevServer;
use crate::harness::*;

/// A `FROM` clause for the querier's sessions that are waiting for a lock.
const BLOCKED_SESSIONS: &str = "pg_stat_activity WHERE datname = current_database() \
    AND wait_event_type = 'Lock' AND application_name = 'annal-querier'";

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn one_accounts_searches_do_not_block_timelines_and_are_cancelled_on_disconnect() {
    const MATCH_COUNT: u32 = 2000;
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    let build_search_match = |entry_number| {
        build_sample_entry_with(
            entry_number,
            json!({"type": "match", "subject": {"type": "incident", "id": "P2"}}),
        )
    };
    let mut entries = vec![build_sample_entry(0), build_sample_entry_with(1, json!({"account": "globex"}))];
    entries.extend((2..2 + MATCH_COUNT).map(build_search_match));
    log.publish_entries(&entries).await;
    stack.start_creator_and_catch_up(&log).await.stop().await;
    let assert_timelines_are_served = async || {
        for account in ["globex", "acme"] {
            let timeline_path = format!("/v1/accounts/{account}/timelines/incident/P1");
            assert_eq!(
                stack.api_client.list_all_pages(&timeline_path, "entries").await.len(),
                1,
                "{account}"
            );
        }
    };
    // This caches the timelines' pages, so that only the searches wait for the lock.
    assert_timelines_are_served().await;
    let mut session = stack.database.open_session().await;
    session.run_sql("BEGIN; LOCK TABLE segment_pages").await;

    let path = format!("{ENTRIES_PATH}?q=type:match&limit=1000");
    // One of 65 concurrent searches exceeds the account's limit.
    let mut searches: FuturesUnordered<_> = (0..65).map(|_| stack.api_client.get(&path)).collect();
    let rejected_response = searches.next().await.unwrap().assert_status(429);
    assert_eq!(rejected_response.header("retry-after"), Some("1"));
    // Two of the account's searches run concurrently, and the others are queued.
    stack.database.wait_for_row_count(BLOCKED_SESSIONS, 2).await;
    assert_timelines_are_served().await;
    stack
        .querier
        .wait_for_metric("annal_reads_refused_total", &[("limit", "heavy_reads")], |refused_count| {
            refused_count == 1.0
        })
        .await;

    // Without cancellation, the searches would run until their timeout, which logs `cannot read`.
    drop(searches);
    stack.database.wait_for_row_count(BLOCKED_SESSIONS, 0).await;
    assert!(!stack.querier.read_log().contains("cannot read"), "{}", stack.querier.read_log());
    session.run_sql("ROLLBACK").await;
    assert_eq!(stack.api_client.list_all_pages(&path, "entries").await.len(), MATCH_COUNT as usize);
}

#[tokio::test]
async fn one_account_can_use_at_most_half_of_the_export_permits() {
    let dev_server = DevServer::start().await;
    let build_export_request = |account: &str, query: &str| {
        dev_server.api_client.build_request(Method::GET, &format!("/v1/accounts/{account}/export?{query}"))
    };
    // An account may run 8 concurrent exports, so one of these 9 is rejected.
    let mut pending_exports: FuturesUnordered<_> = (0..9)
        .map(|_| ApiResponse::from_request(build_export_request("acme", "at_least=0:100&wait=60")))
        .collect();
    pending_exports.next().await.unwrap().assert_status(429);
    ApiResponse::from_request(build_export_request("globex", "")).await.assert_status(200);

    // The records of the access log also have offsets, but are too few to reach the awaited one.
    let other_entries = (1..=100).map(|number| build_sample_entry_with(number, json!({"account": "globex"})));
    dev_server.publish_entries([build_sample_entry(0)].into_iter().chain(other_entries)).await;
    assert_eq!(
        pending_exports
            .map(|response| response.assert_status(200).body_text.lines().count())
            .collect::<Vec<_>>()
            .await,
        [1; 8]
    );
    ApiResponse::from_request(build_export_request("acme", "")).await.assert_status(200);
}
