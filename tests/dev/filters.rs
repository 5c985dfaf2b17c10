//! Filters on entry lists and timelines.

use serde_json::json;

use super::{DevServer, parse_reference};
use crate::harness::{
    ENTRIES_PATH, build_sample_entry, build_sample_entry_with, build_sample_id, percent_encode,
};

/// Asserts that `path` lists the entries with `ascending_numbers` in both sort orders, with page sizes 1 and 1000.
async fn assert_listed_entries(dev_server: &DevServer, path: &str, ascending_numbers: &[u32]) {
    let descending_numbers: Vec<_> = ascending_numbers.iter().rev().copied().collect();
    for page_limit in [1, 1000] {
        assert_eq!(
            dev_server.list_entry_numbers(&format!("{path}&limit={page_limit}")).await,
            descending_numbers,
            "{path}"
        );
        assert_eq!(
            dev_server.list_entry_numbers(&format!("{path}&limit={page_limit}&order=asc")).await,
            ascending_numbers,
            "{path}"
        );
    }
}

#[tokio::test]
async fn repeated_filter_returns_the_union_and_different_filters_return_the_intersection() {
    let dev_server = DevServer::start().await;
    let [incident_a, incident_b, ada, bob, team] =
        ["incident:A", "incident:B", "user:ada", "user:bob", "team:A"].map(parse_reference);
    dev_server.publish_entries([
        build_sample_entry_with(1, json!({"type": "trigger", "subject": incident_a, "related": [team], "source_id": 7})),
        build_sample_entry_with(2, json!({"subject": incident_a, "actor": ada, "related": [incident_a, team, team], "outcome": "success"})),
        build_sample_entry_with(
            3,
            json!({"subject": incident_b, "actor": bob, "related": [incident_a], "outcome": "failure", "correlation_id": "c"}),
        ),
        build_sample_entry_with(4, json!({"type": "sign_in", "actor": ada, "impersonator": bob, "correlation_id": "c"})),
        build_sample_entry_with(5, json!({"account": "globex", "subject": incident_a, "actor": ada, "related": [team]})),
    ])
    .await;
    let id_filter_path = format!(
        "entries?id={0}&id={1}&id={0}&id={2}",
        build_sample_id(1),
        build_sample_id(3),
        build_sample_id(5)
    );
    for (path, expected) in [
        ("entries?", &[1, 2, 3, 4][..]),
        ("entries?subject=incident:A", &[1, 2]),
        ("entries?subject=incident:a", &[]),
        ("entries?subject=team:A", &[]),
        ("entries?actor=user:bob", &[3]),
        ("entries?related=incident:A", &[2, 3]),
        ("entries?type=trigger", &[1]),
        ("entries?outcome=failure", &[3]),
        ("entries?correlation_id=c", &[3, 4]),
        ("entries?source_id=7", &[1]),
        (&id_filter_path, &[1, 3]),
        (&format!("{id_filter_path}&type=note"), &[3]),
        ("entries?type=trigger&type=sign_in", &[1, 4]),
        ("entries?related=incident:A&related=team:A", &[1, 2, 3]),
        ("entries?actor=user:ada&related=team:A", &[2]),
        ("entries?actor=user:ada&actor=user:bob&correlation_id=c&type=note", &[3]),
        ("entries?outcome=failure&actor=user:ada", &[]),
        ("entries?since=2024-01-01T00:00:02Z&until=2024-01-01T00:00:04Z", &[2, 3]),
        ("entries?since=2024-01-01T00:00:02.0001Z&until=2024-01-01T01:00:04.0001%2B01:00", &[3, 4]),
        ("entries?since=2024-01-01T00:00:02Z&until=2024-01-01T00:00:02Z", &[]),
        ("entries?since=1900-01-01&until=9000-01-01", &[1, 2, 3, 4]),
        ("entries?until=1900-01-01", &[]),
        ("timelines/incident/A?", &[1, 2, 3]),
        ("timelines/incident/A?outcome=success&outcome=failure", &[2, 3]),
        ("timelines/incident/A?related=team:A&since=2024-01-01T00:00:02Z", &[2]),
        ("timelines/user/ada?", &[]),
    ] {
        assert_listed_entries(&dev_server, &format!("/v1/accounts/acme/{path}"), expected).await;
    }
    assert_listed_entries(&dev_server, "/v1/accounts/unknown/entries?", &[]).await;
    dev_server.api_client.get(&format!("{ENTRIES_PATH}/{}", build_sample_id(5))).await.assert_status(404);
}

#[tokio::test]
async fn special_characters_are_valid_in_paths_and_filters() {
    let dev_server = DevServer::start().await;
    let names =
        ["a/b", "a%2Fb", "100%", "a b", "a+b", "arn:aws:s3:::a?b=c&d#e", "nul\0", "🙂", "' OR 1=1 --"];
    for (name, entry_number) in names.into_iter().zip(0..) {
        let entry_reference = json!({"type": name, "id": name});
        let fields = json!({"account": name, "type": name, "subject": entry_reference, "related": [entry_reference], "source_id": name});
        dev_server.publish_entries([build_sample_entry_with(entry_number, fields)]).await;

        let reference_key =
            percent_encode(&format!("{}:{name}", name.replace('%', "%25").replace(':', "%3A")));
        let name = percent_encode(name);
        let filters = format!("subject={reference_key}&related={reference_key}&type={name}&source_id={name}");
        assert_listed_entries(
            &dev_server,
            &format!("/v1/accounts/{name}/timelines/{name}/{name}?{filters}"),
            &[entry_number],
        )
        .await;
    }
}

#[tokio::test]
async fn sparse_intersection_of_frequent_terms_is_complete() {
    let dev_server = DevServer::start().await;
    let matching_numbers = [0, 510, 512, 514, 2998];
    dev_server
        .publish_entries((0..3000).map(|entry_number| {
            let team = if entry_number % 2 == 1 || matching_numbers.contains(&entry_number) {
                "team:A"
            } else {
                "team:B"
            };
            build_sample_entry_with(
                entry_number,
                json!({"type": format!("t{}", entry_number % 2), "related": [parse_reference(team)]}),
            )
        }))
        .await;
    assert_listed_entries(&dev_server, &format!("{ENTRIES_PATH}?type=t0&related=team:A"), &matching_numbers)
        .await;
}

#[tokio::test]
async fn invalid_parameter_returns_400_with_its_name() {
    let dev_server = DevServer::start().await;
    let max_filters_query = (0..100)
        .map(|reference_number| format!("related=a:{reference_number}"))
        .collect::<Vec<_>>()
        .join("&");
    dev_server
        .api_client
        .get(&format!("/v1/accounts/acme/timelines/a/1?{max_filters_query}"))
        .await
        .assert_status(200);
    let cases = [
        "subjects=a:1",
        "subject=incident",
        "actor=:1",
        "related=",
        "type=",
        "type=%FF",
        "outcome=ok",
        "id=7",
        "since=yesterday",
        "since=2024-01-01T00:00:00+01:00",
        "until=2024-01-01&since=2024-01-02",
        "limit=0",
        "limit=1001",
        "limit=1&limit=2",
        "order=newest",
        "cursor=7",
        "at_least=7",
        "at_least=0:1,",
        "wait=61",
        "wait=0.5",
        &format!("type=a&{max_filters_query}"),
    ];
    let list_cases = cases.map(|query| (format!("{ENTRIES_PATH}?{query}"), query.split('=').next().unwrap()));
    let other_cases = [
        (format!("{ENTRIES_PATH}/7"), "id"),
        (format!("{ENTRIES_PATH}/{}?limit=1", build_sample_id(0)), "limit"),
        (format!("/v1/accounts/{}/entries", "a".repeat(129)), "account"),
        ("/v1/accounts/acme/rejects?type=note".to_owned(), "type"),
        ("/v1/accounts/acme/rejects/7".to_owned(), "position"),
        ("/v1/status?verbose".to_owned(), "verbose"),
    ];
    for (path, expected_parameter) in list_cases.into_iter().chain(other_cases) {
        assert_eq!(
            dev_server.api_client.get(&path).await.assert_status(400).json()["parameter"],
            expected_parameter,
            "{path}"
        );
    }
    let response =
        dev_server.api_client.post("/v1/entries?dry_run=1", build_sample_entry(0).to_string()).await;
    assert_eq!(response.assert_status(400).json()["parameter"], "dry_run");
}

#[tokio::test]
async fn maximum_date_is_a_valid_bound() {
    let dev_server = DevServer::start().await;
    dev_server.publish_entries([build_sample_entry(0)]).await;
    assert_eq!(dev_server.list_entry_numbers(&format!("{ENTRIES_PATH}?until=9999-12-31")).await, [0]);
}
