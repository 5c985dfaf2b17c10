//! Each of the client's calls, against `annal dev`.

use std::time::Duration;

use annal_client::{Error, ExportFormat, GroupBy, Order, Query, Served, Start};
use annal_shared::wire::PublishResponse;
use futures_util::TryStreamExt;
use serde_json::json;

use super::{create_client, get_entry_numbers, read_admin_token};
use crate::dev::{DevServer, parse_reference};
use crate::harness::{build_sample_entries, build_sample_entry_with, build_sample_id, get_entry_time};

#[tokio::test]
async fn every_route_has_a_typed_call() {
    let dev_server = DevServer::start().await;
    let multiline_entry = build_sample_entry_with(
        7,
        json!({"type": "page", "subject": parse_reference("incident:P2"), "summary": "Disk\n\"full\""}),
    );
    let conflicting_entry = build_sample_entry_with(7, json!({}));
    let publish_response = dev_server
        .publish_entries(build_sample_entries(0..5).into_iter().chain([multiline_entry, conflicting_entry]))
        .await;
    let publish_response: PublishResponse = serde_json::from_value(publish_response).unwrap();
    let client = create_client(&[&dev_server.api_client.url], &read_admin_token(&dev_server))
        .at_least(publish_response.at_least.iter());
    let build_query = || Query::new("acme");
    let list_entry_numbers =
        async |query| get_entry_numbers(&client.entries(&query).try_collect::<Vec<Served>>().await.unwrap());

    assert_eq!(list_entry_numbers(build_query().page_size(2)).await, [7, 4, 3, 2, 1, 0]);
    assert_eq!(
        list_entry_numbers(
            build_query().timeline("incident", "P1").since(get_entry_time(3)).order(Order::OldestFirst)
        )
        .await,
        [3, 4]
    );
    assert_eq!(
        list_entry_numbers(build_query().search("disk -note").kind("page").related("service", "checkout"))
            .await,
        [7]
    );
    assert!(list_entry_numbers(build_query().actor("user", "nobody")).await.is_empty());

    let get_entry = async |entry_number| {
        client.entry("acme", build_sample_id(entry_number).parse().unwrap()).await.unwrap().value
    };
    assert_eq!(
        get_entry(3).await.map(|entry| (entry.position.offset, entry.created_at())),
        Some((3, get_entry_time(3)))
    );
    assert!(get_entry(6).await.is_none());

    let references = ["incident:P2", "incident:P1"].map(|reference_text| reference_text.parse().unwrap());
    let timelines = client.timelines(&build_query(), references, 2).await.unwrap().value.timelines;
    assert_eq!(
        Vec::from_iter(timelines.iter().map(|timeline| get_entry_numbers(&timeline.entries))),
        [vec![7], vec![4, 3]]
    );

    let stats = client.stats(&build_query(), Duration::from_secs(3600), Some(GroupBy::Type)).await.unwrap();
    assert_eq!(json!([stats.total, stats.buckets[0].groups]), json!([6, {"note": 5, "page": 1}]));

    let feed = client.feed(&build_query().kind("page"), &Start::Beginning, Duration::ZERO).await.unwrap();
    assert_eq!((get_entry_numbers(&feed.entries), feed.caught_up), (vec![7], true));

    for &format in ExportFormat::ALL {
        let mut export = client.export(&build_query().timeline("service", "checkout"), format).await.unwrap();
        while export.chunk().await.unwrap().is_some() {}
        assert_eq!(export.entries(), 6, "{format}");
    }

    let position = client.rejects("*", 10, None).await.unwrap().rejects[0].position.clone();
    assert_eq!(position.offset, 6);
    assert!(client.reject("acme", &position.into()).await.unwrap().is_some());
    assert_eq!(client.status().await.unwrap().stack, "dev");
}

#[tokio::test]
async fn large_numbers_and_special_characters_are_preserved() {
    const DETAILS: &str = r#"{"big":123456789012345678901234567890,"exact":0.10}"#;
    let dev_server = DevServer::start().await;
    let special_name = "a/b?c#d %2F\t\n+é";
    let entry = build_sample_entry_with(
        1,
        json!({"account": special_name, "subject": {"type": "a:b", "id": special_name}, "details": "DETAILS"}),
    );
    dev_server
        .api_client
        .post("/v1/entries", entry.to_string().replace("\"DETAILS\"", DETAILS))
        .await
        .assert_status(202);
    let client = create_client(&[&dev_server.api_client.url], &read_admin_token(&dev_server));

    let page = client
        .first(&Query::new(special_name).timeline("a:b", special_name).subject("a:b", special_name), 5)
        .await
        .unwrap();

    assert_eq!(page.entries[0].details.as_ref().unwrap().as_str(), DETAILS);
    assert!(serde_json::to_string(&page.value).unwrap().contains(DETAILS));
}

#[tokio::test]
async fn invalid_query_and_invalid_cursor_return_errors() {
    let dev_server = DevServer::start().await;
    let client = create_client(&[&dev_server.api_client.url], &read_admin_token(&dev_server));

    assert!(matches!(client.first(&Query::new(".."), 1).await, Err(Error::Invalid(_))));
    let Err(Error::Refused(refusal)) = client.page(&Query::new("acme"), Some("nonsense")).await else {
        panic!("expected `Error::Refused` for the cursor `nonsense`")
    };
    assert_eq!(refusal.parameter.as_deref(), Some("cursor"));
}
