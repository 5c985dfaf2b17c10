//! G10: the feed skips no entry, whether a client polls, long-polls or streams it.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::ACME_PATH;
use super::events::EventStream;
use crate::dev::{DevServer, collect_field, get_entry_numbers};
use crate::harness::*;

const FEED_PATH: &str = "/v1/accounts/acme/feed";

fn get_entries(page: &Value) -> &[Value] {
    page["entries"].as_array().unwrap()
}

/// Returns the feed route that continues after `page`.
fn build_next_route(page: &Value) -> String {
    format!("feed?cursor={}", page["next_cursor"].as_str().unwrap())
}

#[tokio::test]
async fn g10_polling_returns_backdated_entries_and_notices_in_log_order() {
    let dev_server = DevServer::start().await;
    let empty_page = dev_server.get_json("feed").await;
    assert_eq!((get_entries(&empty_page).len(), &empty_page["caught_up"]), (0, &json!(true)));
    dev_server
        .publish_entries([
            build_sample_entry(5),
            build_sample_entry(9),
            build_sample_entry_with(6, json!({"account": "globex"})),
            build_sample_entry(1),
            build_sample_entry(5),
        ])
        .await;

    let first_page = dev_server.get_json(&format!("{}&limit=2", build_next_route(&empty_page))).await;
    assert_eq!(
        (get_entry_numbers(get_entries(&first_page)), &first_page["caught_up"]),
        (vec![5, 9], &json!(false))
    );
    let second_page = dev_server.get_json(&format!("{}&limit=1", build_next_route(&first_page))).await;
    assert_eq!(
        (get_entry_numbers(get_entries(&second_page)), &second_page["caught_up"]),
        (vec![1], &json!(true))
    );

    let now_page = dev_server.get_json("feed?cursor=now").await;
    dev_server.publish_entries([build_sample_entry_with(0, json!({"type": "late"}))]).await;
    dev_server.post_erasure(json!({"ids": [build_sample_id(9)]})).await;
    for erasure in [
        json!({"before": "2020-01-01", "reason": "Retention"}),
        json!({"reject": "0:77", "reason": "Not visible to acme"}),
    ] {
        dev_server.api_client.post("/v1/accounts/*/redactions", erasure.to_string()).await.assert_status(202);
    }
    for page in [&now_page, &second_page] {
        assert_eq!(
            collect_field(get_entries(&dev_server.get_json(&build_next_route(page)).await), "type"),
            json!(["late", "annal.redaction", "annal.floor"])
        );
    }
    let filtered_page = dev_server.get_json(&format!("feed?type=note&since={}", get_entry_time(2))).await;
    assert_eq!(collect_field(get_entries(&filtered_page), "redacted"), json!([null, true]));

    let cursor_parameter = build_next_route(&now_page).replace("feed?", "");
    dev_server
        .assert_bad_requests(
            "feed",
            &[
                "cursor=",
                "cursor=desc.1",
                &cursor_parameter[..cursor_parameter.len() - 4],
                "limit=0",
                "wait=61",
                "order=asc",
                "since=soon",
            ],
        )
        .await;
}

#[tokio::test]
async fn g10_a_long_poll_returns_only_for_entries_that_match_its_account_and_filter() {
    let dev_server = DevServer::start().await;
    let now_page = dev_server.get_json("feed?cursor=now").await;
    assert_eq!(dev_server.get_json(&format!("{}&wait=1", build_next_route(&now_page))).await, now_page);

    let route = format!("{}&wait=60&type=matching&limit=1", build_next_route(&now_page));
    let publish_future = async {
        dev_server
            .publish_entries([
                build_sample_entry(1),
                build_sample_entry_with(2, json!({"account": "globex", "type": "matching"})),
            ])
            .await;
        dev_server.get_json(&format!("{}&wait=1&type=never", build_next_route(&now_page))).await;
        dev_server
            .publish_entries(
                [3, 4].map(|entry_number| build_sample_entry_with(entry_number, json!({"type": "matching"}))),
            )
            .await;
    };
    let (page, ()) = tokio::join!(dev_server.get_json(&route), publish_future);
    assert_eq!((get_entry_numbers(get_entries(&page)), &page["caught_up"]), (vec![3], &json!(false)));
    assert_eq!(
        get_entry_numbers(get_entries(
            &dev_server.get_json(&format!("{}&wait=60", build_next_route(&page))).await
        )),
        [4]
    );
}

#[tokio::test]
async fn g10_a_stream_resumes_at_its_last_event_and_ends_when_its_token_expires() {
    let dev_server = DevServer::start().await;
    dev_server.publish_entries(build_sample_entries([3, 1])).await;
    let mut event_stream = EventStream::open(&dev_server.api_client, FEED_PATH, "").await;
    assert_eq!(event_stream.read_next_entry_id().await, build_sample_id(3));
    let mut event_stream = EventStream::open(
        &dev_server.api_client,
        &format!("{FEED_PATH}?cursor=now"),
        &event_stream.last_event_id,
    )
    .await;
    assert_eq!(event_stream.read_next_entry_id().await, build_sample_id(1));

    dev_server
        .publish_entries([build_sample_entry_with(2, json!({"summary": "a\n\nevent: gap\ndata: {}\n\n"}))])
        .await;
    assert_eq!(event_stream.read_next_entry_id().await, build_sample_id(2));
    // These entries do not fit in one page.
    dev_server.publish_entries(build_sample_entries(10..700)).await;
    for entry_number in 10..700 {
        assert_eq!(event_stream.read_next_entry_id().await, build_sample_id(entry_number));
    }

    let short_lived_client =
        dev_server.api_client.with_token(&dev_server.create_read_token("--account acme --ttl 5s").await);
    assert_eq!(
        EventStream::open(&short_lived_client, &format!("{FEED_PATH}?cursor=now"), "")
            .await
            .read_next_event()
            .await,
        None
    );
    dev_server.server.stop().await;
    assert_eq!(event_stream.read_next_event().await, None);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g10_a_region_behind_a_cursor_returns_503_and_one_with_a_gap_reports_it() {
    let log = TestLog::new(1).await;
    let (east_stack, west_stack) = tokio::join!(Stack::new(&log), Stack::new(&log));
    log.publish_entry(0, &build_sample_entry(0)).await;
    west_stack.start_creator_and_catch_up(&log).await.stop().await;
    let start_page = west_stack.api_client.get(FEED_PATH).await.assert_status(200).json();
    log.publish_entries(&build_sample_entries(1..4)).await;
    let _east_creator = east_stack.start_creator_and_catch_up(&log).await;
    let east_page = east_stack
        .api_client
        .get(&format!("{ACME_PATH}/{}", build_next_route(&start_page)))
        .await
        .assert_status(200)
        .json();
    assert_eq!((get_entry_numbers(get_entries(&east_page)), &east_page["gaps"]), (vec![1, 2, 3], &json!([])));
    let lagging_response = west_stack
        .api_client
        .get(&format!("{ACME_PATH}/{}&wait=0", build_next_route(&east_page)))
        .await
        .assert_status(503);
    assert_eq!(lagging_response.header("retry-after"), Some("1"));

    let mut event_stream = EventStream::open(
        &west_stack.api_client,
        &format!("{ACME_PATH}/{}", build_next_route(&start_page)),
        "",
    )
    .await;
    log.delete_records_through(&log.build_position(0, 2)).await;
    let _west_creator = west_stack.start_creator(&log);
    west_stack.wait_for_status("a halt", |status| status.partitions[0].halted.is_some()).await;
    west_stack.accept_gaps(&log, "Lost").await;
    west_stack.wait_until_caught_up(&log).await;
    let gap = json!({"topic": log.topic, "partition": 0, "from_offset": 1, "to_offset": 3});
    let page_with_gap = west_stack
        .api_client
        .get(&format!("{ACME_PATH}/{}", build_next_route(&start_page)))
        .await
        .assert_status(200)
        .json();
    assert_eq!(
        (get_entry_numbers(get_entries(&page_with_gap)), &page_with_gap["gaps"]),
        (vec![3], &json!([gap]))
    );
    assert_eq!(event_stream.read_next_event().await, Some(("gap".to_owned(), gap)));
    assert_eq!(event_stream.read_next_entry_id().await, build_sample_id(3));
    assert_eq!(
        west_stack
            .api_client
            .get(&format!("{ACME_PATH}/{}", build_next_route(&east_page)))
            .await
            .assert_status(200)
            .json()["gaps"],
        json!([])
    );
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn a_new_entry_is_read_from_the_database_once_for_any_number_of_waiting_readers() {
    const READER_COUNT: usize = 100;
    const BURST_ENTRY_COUNT: u32 = 250;
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    let creator = stack.start_creator_and_catch_up(&log).await;
    let path = format!("{FEED_PATH}?cursor=now");
    let mut readers =
        join_all((0..READER_COUNT).map(|_| EventStream::open(&stack.api_client, &path, ""))).await;
    for entry_number in 0..3 {
        log.publish_entry(0, &build_sample_entry(entry_number)).await;
        for id in join_all(readers.iter_mut().map(EventStream::read_next_entry_id)).await {
            assert_eq!(id, build_sample_id(entry_number));
        }
    }
    let mut page =
        stack.api_client.get(&format!("{FEED_PATH}?cursor=now&wait=0")).await.assert_status(200).json();
    log.publish_entries(&build_sample_entries(3..3 + BURST_ENTRY_COUNT)).await;
    // The feed cache also serves the entries that a long poll missed between its requests.
    let poll_future = async {
        let mut received_count = 0;
        while received_count < BURST_ENTRY_COUNT as usize {
            page = stack
                .api_client
                .get(&format!("{ACME_PATH}/{}&wait=60", build_next_route(&page)))
                .await
                .assert_status(200)
                .json();
            received_count += get_entries(&page).len();
        }
    };
    let stream_futures = readers.iter_mut().map(async |event_stream| {
        for _ in 0..BURST_ENTRY_COUNT {
            event_stream.read_next_entry_id().await;
        }
    });
    tokio::join!(poll_future, join_all(stream_futures));
    // PostgreSQL flushes a session's statistics when the session ends.
    tokio::join!(creator.stop(), stack.querier.stop());
    let sessions_from_clause =
        "pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'annal%'";
    stack.database.wait_for_row_count(sessions_from_clause, 0).await;
    let get_statistic = async |column: &str, table: &str| -> usize {
        let sql = format!("SELECT {column} FROM pg_stat_user_tables WHERE relname = '{table}'");
        stack.database.run_sql(&sql).await.parse().unwrap()
    };
    let scan_count = get_statistic("idx_scan", "segment_parts").await;
    let segment_count = get_statistic("n_tup_ins", "segments").await;
    // The writer, the feed cache and a merge each list a segment's parts. Without the cache, every reader would too.
    assert!(
        (4..segment_count * READER_COUNT / 10).contains(&scan_count),
        "`segment_parts` had {scan_count} index scans for {segment_count} segments, expected under 10 for each"
    );
}

#[tokio::test]
async fn g5_the_feed_serves_no_unredacted_entry_to_a_cursor_that_is_past_its_redaction() {
    let (east_server, west_server) = tokio::join!(DevServer::start(), DevServer::start());
    let build_redaction = || json!({"ids": [build_sample_id(1)]});
    let _open_stream = EventStream::open(&west_server.api_client, FEED_PATH, "").await;
    east_server.post_erasure(build_redaction()).await;
    let page_with_notice = east_server.get_json("feed").await;

    // `west_server` has applied neither the entry nor its redaction yet.
    let route = format!("{}&wait=60", build_next_route(&page_with_notice));
    let apply_future = async {
        west_server.publish_entries([build_sample_entry(1)]).await;
        assert_eq!(get_entries(&west_server.get_json("feed?wait=60").await)[0]["summary"], "Note 1");
        west_server.post_erasure(build_redaction()).await;
        west_server.get_json("feed?wait=60").await
    };
    for page in <[Value; 2]>::from(tokio::join!(west_server.get_json(&route), apply_future)) {
        assert_eq!(get_entries(&page)[0]["redacted"], true, "{page}");
    }
}
