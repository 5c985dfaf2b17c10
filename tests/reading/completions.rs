//! Tests of the routes `fields` and `values`, and of their client calls.

use annal_client::{Client, Query};
use serde_json::{Value, json};

use crate::dev::{DevServer, collect_field, parse_reference};
use crate::harness::*;

async fn list_field_names(dev_server: &DevServer, parameters: &str) -> Value {
    let completions = dev_server.get_json(&format!("fields?{parameters}")).await;
    collect_field(completions["fields"].as_array().unwrap(), "name")
}

#[tokio::test]
async fn completions_match_a_prefix_within_the_filters() {
    let dev_server = DevServer::start().await;
    let entry_fields = [
        json!({"type": "user.login", "actor": parse_reference("user:Ada"), "details": {"role": "admin"}}),
        json!({"type": "user.login", "actor": parse_reference("bot:ci"), "details": {"role": "viewer"}}),
        json!({"type": "User.logout", "details": {"items": [{"sku": 1}, {"sku": 1}], "a.b": {"c": true}}}),
        json!({"type": "page.view", "details": {"reason": "confidential"}}),
    ];
    let entries = entry_fields.into_iter().zip(0..);
    dev_server
        .publish_entries(entries.map(|(fields, entry_number)| build_sample_entry_with(entry_number, fields)))
        .await;

    for (parameters, expected_names) in [
        ("prefix=source", json!(["source", "source_id"])),
        (
            "prefix=details.",
            json!(["details.role", "details.\"a.b\".c", "details.items.sku", "details.reason"]),
        ),
        ("prefix=R", json!(["related", "ref", "details.role", "details.reason"])),
        ("prefix=det&limit=1", json!(["details.role"])),
        ("prefix=det&type=page.view", json!(["details.reason"])),
    ] {
        assert_eq!(list_field_names(&dev_server, parameters).await, expected_names, "{parameters}");
    }
    for (parameters, expected_values) in [
        ("field=type&prefix=us", vec![("user.login", 2), ("User.logout", 1)]),
        ("field=type&limit=1", vec![("user.login", 2)]),
        ("field=actor&prefix=ad", vec![("user:Ada", 1)]),
        ("field=ref&prefix=bot:", vec![("bot:ci", 1)]),
        ("field=details.role&actor=bot:ci", vec![("viewer", 1)]),
        ("field=details.items.sku", vec![("1", 1)]),
        ("field=details.%22a.b%22.c", vec![("true", 1)]),
        ("field=ip", vec![]),
    ] {
        let expected_values: Vec<_> = expected_values
            .into_iter()
            .map(|(value, count)| json!({"value": value, "count": count}))
            .collect();
        let completions = dev_server.get_json(&format!("values?{parameters}")).await;
        assert_eq!(completions, json!({"values": expected_values, "sampled": false}), "{parameters}");
    }
    dev_server.assert_bad_requests("values", &["field=tpye", "limit=0&field=type", "top=1&field=type"]).await;
    dev_server.api_client.get("/v1/accounts/acme/values").await.assert_status(400);

    dev_server.post_erasure(json!({"ids": [build_sample_id(3)]})).await;
    dev_server.post_erasure(json!({"before": get_entry_time(2)})).await;
    assert_eq!(list_field_names(&dev_server, "prefix=details.r&until=2025-01-01").await, json!([]));
    for field_name in ["details.reason", "details.role", "actor"] {
        let completions = dev_server.get_json(&format!("values?field={field_name}&until=2025-01-01")).await;
        assert_eq!(completions["values"], json!([]), "{field_name}");
    }
}

#[tokio::test]
async fn fields_include_paths_into_embedded_json() {
    let dev_server = DevServer::start().await;
    let body_json = json!({"owner": json!([{"name": "Lee"}]).to_string()}).to_string();
    let fields = json!({"details": {"body": body_json, "truncated": r#"{"key":1"#}});
    dev_server.publish_entries([build_sample_entry_with(1, fields)]).await;

    let expected_names =
        json!(["details.body", "details.body.owner", "details.body.owner.name", "details.truncated"]);
    assert_eq!(list_field_names(&dev_server, "prefix=details.").await, expected_names);
}

#[tokio::test]
async fn values_and_groups_of_ip_are_canonical_addresses() {
    let dev_server = DevServer::start().await;
    let ip_texts = [
        "203.0.113.9:5000",
        "[::ffff:203.0.113.9]:5001",
        "2001:DB8:0::1, 203.0.113.9",
        "2001:db8::1",
        "unknown",
    ];
    let entries = (ip_texts.into_iter().zip(0..)).map(|(ip_text, entry_number)| {
        build_sample_entry_with(entry_number, json!({"context": {"ip": ip_text}}))
    });
    dev_server.publish_entries(entries).await;

    let expected_values = json!([
        {"value": "203.0.113.9", "count": 3}, {"value": "2001:db8::1", "count": 2}, {"value": "unknown", "count": 1},
    ]);
    assert_eq!(dev_server.get_json("values?field=ip").await["values"], expected_values);
    let stats = dev_server.get_json("stats?interval=all&group_by=ip&top=1").await;
    assert_eq!(stats["buckets"][0]["groups"], json!({"203.0.113.9": 3}));
}

#[tokio::test]
async fn completions_report_a_sample_and_a_timeline_token_samples_only_its_timeline() {
    // The maximum number of entries in the sample of a completion.
    const SAMPLE_ENTRY_COUNT: u32 = 5000;
    let dev_server = DevServer::start().await;
    let own_fields = json!({"subject": parse_reference("incident:A"), "details": {"own": "value"}});
    dev_server.publish_entries([build_sample_entry_with(0, own_fields)]).await;
    let other_fields = json!({"type": "other", "details": {"other": "value"}});
    let other_entries = (1..=SAMPLE_ENTRY_COUNT)
        .map(|entry_number| build_sample_entry_with(entry_number, other_fields.clone()));
    dev_server.publish_entries(other_entries).await;

    assert_eq!(
        dev_server.get_json("values?field=details.other").await,
        json!({"values": [{"value": "value", "count": SAMPLE_ENTRY_COUNT}], "sampled": true})
    );
    assert_eq!(
        dev_server.get_json("fields?prefix=details").await,
        json!({"fields": [{"name": "details.other"}], "sampled": true})
    );
    // Once the entries are indexed, the dictionaries have every type.
    let expected_types = json!({"values": [{"value": "other", "count": SAMPLE_ENTRY_COUNT}, {"value": "note", "count": 1}], "sampled": false});
    wait_until("exact counts of the types", async || {
        (dev_server.get_json("values?field=type").await == expected_types).then_some(())
    })
    .await;

    let timeline_token = dev_server.create_read_token("--account acme --timeline incident:A").await;
    let server_url = std::fs::read_to_string(dev_server.get_data_directory().join("url")).unwrap();
    let client = Client::new([server_url.trim()], timeline_token.trim()).unwrap();
    let client = client.with_deadline(std::time::Duration::from_secs(60));
    let query = Query::new("acme");
    assert_eq!(
        json!(client.fields(&query, "details").await.unwrap().value),
        json!({"fields": [{"name": "details.own"}], "sampled": false})
    );
    for (field_name, expected_values) in
        [("type", json!([{"value": "note", "count": 1}])), ("details.other", json!([]))]
    {
        let completions = client.values(&query, field_name, "").await.unwrap().value;
        assert_eq!(json!(completions), json!({"values": expected_values, "sampled": false}), "{field_name}");
    }
}
