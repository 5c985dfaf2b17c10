//! Which region the client selects, and the error that it returns when no region responds.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use annal_client::{Client, Error, Query, Start};
use axum::http::StatusCode;
use axum::response::IntoResponse;

use super::mock_servers::{
    MOCK_TOKEN, MockRegionServer, bind_refusing_port, bind_unresponsive_port, build_busy_response,
    build_feed_response, build_page_response, build_response,
};
use super::{create_client, get_entry_numbers};
use crate::harness::{build_sample_id, wait_until};

async fn read_entry_numbers(client: &Client) -> Result<Vec<u32>, Error> {
    Ok(get_entry_numbers(&client.first(&Query::new("acme"), 25).await?.entries))
}

#[tokio::test]
async fn read_skips_regions_that_refuse_fail_or_time_out() {
    let (_socket, refusing_url) = bind_refusing_port();
    let (_listener, unresponsive_url) = bind_unresponsive_port().await;
    let failing_region =
        MockRegionServer::new(|_| build_response(0, StatusCode::INTERNAL_SERVER_ERROR)).await;
    let non_annal_server = MockRegionServer::new(|_| "<html>Sign in</html>".into_response()).await;
    let healthy_region = MockRegionServer::new(|_| build_page_response(0, &[1], None)).await;
    let client = create_client(
        &[&refusing_url, &unresponsive_url, &failing_region.url, &non_annal_server.url, &healthy_region.url],
        MOCK_TOKEN,
    );

    assert_eq!(read_entry_numbers(&client).await.unwrap(), [1]);
}

#[tokio::test]
async fn failed_or_lagging_region_is_avoided_until_a_probe_succeeds() {
    for build_unhealthy_response in
        [|| build_busy_response(503, 3600), || build_page_response(60, &[1], None)]
    {
        let is_healthy = Arc::new(AtomicBool::new(false));
        let server_is_healthy = is_healthy.clone();
        let preferred_region = MockRegionServer::new(move |_| {
            if server_is_healthy.load(Ordering::SeqCst) {
                build_page_response(0, &[1], None)
            } else {
                build_unhealthy_response()
            }
        })
        .await;
        let fallback_region = MockRegionServer::new(|_| build_page_response(0, &[2], None)).await;
        let client = create_client(&[&preferred_region.url, &fallback_region.url], MOCK_TOKEN);

        for _ in 0..3 {
            assert_eq!(read_entry_numbers(&client).await.unwrap(), [2]);
        }
        assert_eq!(preferred_region.get_requests().len(), 1);

        is_healthy.store(true, Ordering::SeqCst);
        wait_until("the preferred region", async || {
            (read_entry_numbers(&client).await.unwrap() == [1]).then_some(())
        })
        .await;
    }
}

#[tokio::test]
async fn least_stale_region_is_used_and_its_lag_reported_when_all_lag() {
    let more_stale_region = MockRegionServer::new(|_| build_page_response(90, &[1], None)).await;
    let less_stale_region = MockRegionServer::new(|_| build_page_response(30, &[2], None)).await;
    let (_socket, refusing_url) = bind_refusing_port();
    let client = create_client(&[&more_stale_region.url, &less_stale_region.url, &refusing_url], MOCK_TOKEN);
    for _ in 0..2 {
        let response = client.page(&Query::new("acme"), None).await.unwrap();
        assert_eq!((get_entry_numbers(&response.entries), response.lag.as_secs()), (vec![2], 30));
    }
}

#[tokio::test]
async fn unavailable_error_lists_the_cause_for_each_region() {
    let (_listener, unresponsive_url) = bind_unresponsive_port().await;
    let overloaded_region = MockRegionServer::new(|_| build_busy_response(429, 3600)).await;
    let short_deadline_client = create_client(&[&overloaded_region.url, &unresponsive_url], MOCK_TOKEN)
        .with_deadline(Duration::from_secs(3));

    let Err(Error::Unavailable(unavailable)) = read_entry_numbers(&short_deadline_client).await else {
        panic!("expected `Unavailable`")
    };

    let causes: Vec<_> =
        unavailable.causes.iter().map(|(region, cause)| (region.to_string(), &cause[..])).collect();
    let expected_causes = [
        (overloaded_region.url.clone(), "too busy (429 Too Many Requests)"),
        (unresponsive_url, "no response within the deadline"),
    ];
    assert_eq!(causes, expected_causes);
    assert_eq!(overloaded_region.get_requests().len(), 1);
}

#[tokio::test]
async fn forbidden_response_is_not_retried() {
    let forbidding_region = MockRegionServer::new(|_| {
        build_response(0, (StatusCode::FORBIDDEN, r#"{"detail":"another account"}"#))
    })
    .await;
    let client = create_client(&[&forbidding_region.url], "secret-token");

    let Err(Error::Refused(refusal)) = read_entry_numbers(&client).await else {
        panic!("expected `Refused`")
    };

    assert_eq!(
        (refusal.status.as_u16(), &*refusal.detail, forbidding_region.get_requests().len()),
        (403, "another account", 1)
    );
    assert!(!format!("{client:?}").contains("secret-token"));
}

#[tokio::test]
async fn proxy_404_is_not_treated_as_a_missing_entry() {
    let proxy = MockRegionServer::new(|_| StatusCode::NOT_FOUND.into_response()).await;
    let result =
        create_client(&[&proxy.url], MOCK_TOKEN).entry("acme", build_sample_id(1).parse().unwrap()).await;
    assert!(matches!(result, Err(Error::Unavailable(_))), "{result:?}");
}

#[tokio::test]
async fn client_first_continues_past_short_and_empty_pages() {
    let region = MockRegionServer::new(|request_index| match request_index {
        0 => build_page_response(0, &[9], Some("a")),
        1 => build_page_response(0, &[], Some("b")),
        _ => build_page_response(0, &[8, 7], Some("c")),
    });
    let region = region.await;

    let first_entries =
        create_client(&[&region.url], MOCK_TOKEN).first(&Query::new("acme"), 3).await.unwrap();

    assert_eq!(
        (get_entry_numbers(&first_entries.entries), first_entries.next_cursor.as_deref()),
        (vec![9, 8, 7], Some("c"))
    );
    assert_eq!(region.get_requests()[2].1, "/v1/accounts/acme/entries?limit=2&cursor=b");
}

#[tokio::test]
async fn feed_fills_a_gap_from_another_region() {
    let region_with_gap = MockRegionServer::new(|_| build_feed_response(&[4, 7], true)).await;
    let complete_region = MockRegionServer::new(|_| build_feed_response(&[4, 5, 6, 7], false)).await;
    let read_numbers_and_gap_count = async |urls: &[&str]| {
        let page = create_client(urls, MOCK_TOKEN)
            .feed(&Query::new("acme"), &Start::Beginning, Duration::from_secs(60))
            .await;
        page.map(|page| (get_entry_numbers(&page.entries), page.gaps.len())).unwrap()
    };
    assert_eq!(
        read_numbers_and_gap_count(&[&region_with_gap.url, &complete_region.url]).await,
        (vec![4, 5, 6, 7], 0)
    );
    assert_eq!(read_numbers_and_gap_count(&[&region_with_gap.url]).await, (vec![4, 7], 1));
}
