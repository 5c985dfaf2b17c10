//! Access records are served only to an admin's query that names their type, and no producer can publish one.

use annal_publisher::now;
use annal_shared::{Entry, EntryId};
use serde_json::json;

use super::{ACCESS_TYPE, create_client, start_dev_server, wait_for_records};
use crate::dev::{DevServer, collect_field};

/// Starts a server on which `ada` has exported `acme`, and returns the ID of that export's record.
async fn start_with_record() -> (DevServer, String) {
    let dev_server = start_dev_server(&[]).await;
    let reader = create_client(&dev_server, "--account * --scope read --sub ada").await;
    for account in ["misspelt", "*", "acme"] {
        reader.get(&format!("/v1/accounts/{account}/export")).await.assert_status(200);
    }
    let records = wait_for_records(&dev_server.api_client, "acme", "ada", 2).await;
    (dev_server, records[0]["id"].as_str().unwrap().to_owned())
}

#[tokio::test]
async fn records_are_absent_from_every_read_that_does_not_name_their_type() {
    let (dev_server, record_id) = start_with_record().await;
    let admin_client = &dev_server.api_client;
    for account in ["acme", "*"] {
        for route in [
            "entries",
            "entries?type=annal.*",
            "entries?type=annal.acces",
            "entries?q=type:annal.access*",
            "entries?q=-type:note",
            "entries?q=-(-type:annal.access)",
            "entries?q=export",
            "entries?actor=reader:ada",
            &format!("entries?id={record_id}"),
            "feed",
            "export",
            "stats?group_by=type",
            "stats?group_by=actor",
            "fields",
            "values?field=type",
            "values?field=actor",
        ] {
            let response =
                admin_client.get(&format!("/v1/accounts/{account}/{route}")).await.assert_status(200);
            for forbidden_text in [ACCESS_TYPE, "reader", "token_id"] {
                assert!(
                    !response.body_text.contains(forbidden_text),
                    "{account}/{route}: {}",
                    response.body_text
                );
            }
        }
        assert_eq!(admin_client.get(&format!("/v1/accounts/{account}/stats")).await.json()["total"], 3);
        admin_client.get(&format!("/v1/accounts/{account}/entries/{record_id}")).await.assert_status(404);
    }
    let audit_records = admin_client.get("/audit/records?account=acme&actions[]=annal.access").await.json();
    assert_eq!(audit_records["records"], json!([]));
    assert_eq!(admin_client.get("/v1/accounts").await.json()["accounts"], json!([{"name": "acme"}]));
}

#[tokio::test]
async fn only_an_admin_of_the_account_can_name_the_type() {
    let (dev_server, record_id) = start_with_record().await;
    let admin_client = create_client(&dev_server, "--account acme --scope read,admin").await;
    let mut refused_clients = Vec::new();
    for token_options in [
        "--account acme --scope read,publish,erase",
        "--account acme --scope read,admin --timeline incident:P1",
        "--account globex --scope read,admin",
    ] {
        refused_clients.push(create_client(&dev_server, token_options).await);
    }
    for (route, expected_text) in [
        ("entries?type=annal.access", record_id.as_str()),
        ("entries?type=annal.access&type=user.*", &record_id),
        ("entries?q=type:note+OR+type:annal.access", &record_id),
        ("feed?type=annal.access", &record_id),
        ("export?type=annal.access", &record_id),
        ("stats?type=annal.access&group_by=actor", "reader:ada"),
        ("values?type=annal.access&field=actor", "reader:ada"),
    ] {
        let path = format!("/v1/accounts/acme/{route}");
        let response_text = admin_client.get(&path).await.assert_status(200).body_text;
        assert!(
            response_text.contains(expected_text),
            "expected {expected_text} in {route}: {response_text}"
        );
        assert!(!response_text.contains(r#""account":"*""#), "expected no record of `*` in {route}");
        for refused_client in &refused_clients {
            refused_client.get(&path).await.assert_status(403);
        }
    }
}

#[tokio::test]
async fn producers_cannot_publish_an_access_record() {
    let dev_server = start_dev_server(&[]).await;
    let record_id = EntryId::new_access_record(now(), 1);
    let record_json = Entry::new(record_id, "acme", ACCESS_TYPE).to_json();
    dev_server.api_client.post("/v1/entries", record_json.clone()).await.assert_status(422);
    assert!(Entry::from_producer_record(record_json.as_bytes(), now()).is_err());

    // Only the type is reserved, so an entry that was stored with such an ID is still served.
    dev_server.publish_entries([json!({"id": record_id, "account": "globex", "type": "note"})]).await;
    assert_eq!(
        collect_field(&dev_server.list_entries("/v1/accounts/globex/entries").await, "id"),
        json!([record_id])
    );
    let accounts = dev_server.api_client.get("/v1/accounts").await.json();
    assert_eq!(accounts["accounts"], json!([{"name": "acme"}, {"name": "globex"}]));
}
