//! Writing to the outbox, from Rust and from SQL.

use annal_publisher::{EntryId, Mask, Outbox, OutboxError, entry, now};
use annal_shared::Entry;
use serde_json::json;
use sqlx::{Connection, PgConnection};

use super::{VECTOR_TIME, build_relay, create_outbox_database, read_id_vectors};
use crate::harness::TestLog;

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn outbox_writer_masks_validates_and_uses_the_callers_transaction() {
    let database = create_outbox_database().await;
    let writer = Outbox::new().masking(Mask::new(["password"]));
    let mut connection = PgConnection::connect(&database.url).await.unwrap();

    let mut transaction = connection.begin().await.unwrap();
    writer.write(&mut transaction, entry("acme", "rolled_back")).await.unwrap();
    transaction.rollback().await.unwrap();

    let mut transaction = connection.begin().await.unwrap();
    let invalid_result = writer.write(&mut transaction, entry("acme", "annal.forged")).await;
    assert!(matches!(invalid_result, Err(OutboxError::Invalid(_))));
    let committed_entry = entry("acme", "sign_up").details(json!({"form": {"password": "hunter2"}}));
    let id = writer.write(&mut transaction, committed_entry).await.unwrap();
    transaction.commit().await.unwrap();

    assert_eq!(
        database.run_sql("SELECT entry FROM annal_outbox").await,
        format!(
            r#"{{"id":"{id}","account":"acme","type":"sign_up","details":{{"form":{{"password":"[masked]"}}}}}}"#
        )
    );
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn plain_insert_gets_the_same_id_as_the_gateway_assigns() {
    let database = create_outbox_database().await;
    let mut connection = PgConnection::connect(&database.url).await.unwrap();
    let mut insert_row = async |json: String| {
        let insert_query = sqlx::query_scalar("INSERT INTO annal_outbox (entry) VALUES ($1) RETURNING entry");
        let row: String = insert_query.bind(json).fetch_one(&mut connection).await.unwrap();
        Entry::from_record(row.as_bytes(), now()).expect(&row)
    };

    for [source, source_id, expected_id] in read_id_vectors() {
        let source = Some(source).filter(|source| !source.is_empty());
        for time in [VECTOR_TIME, "2024-03-04T06:06:07.089999999+01:00"] {
            let row = json!({"account": "acme", "type": "t", "created_at": time, "source": source, "source_id": source_id});
            assert_eq!(insert_row(row.to_string()).await.id.to_string(), expected_id, "{row}");
        }
    }

    let explicit_id = annal_publisher::generate_id();
    assert_eq!(
        insert_row(format!(r#"{{ "type": "t", "account": "acme", "id": "{explicit_id}" }}"#)).await.id,
        explicit_id
    );

    let mut backdated_ids: Vec<EntryId> = Vec::new();
    for _ in 0..20 {
        backdated_ids.push(
            insert_row(json!({"account": "a", "type": "t", "created_at": VECTOR_TIME}).to_string()).await.id,
        );
    }
    assert!(
        backdated_ids.is_sorted_by(|left, right| left < right)
            && backdated_ids[0].time().to_string() == VECTOR_TIME
    );

    let exact_json = r#"{"z":1.10,"a":123456789012345678901234567890}"#;
    for (id_member, details) in [("\"id\": null,", exact_json), ("", exact_json), ("", r#"{"nul":"\u0000"}"#)]
    {
        let started_at = now();
        let entry = insert_row(format!(
            "\n{{{id_member} \"account\": \"a\", \"type\": \"t\", \"details\": {details}}}"
        ))
        .await;
        assert!((started_at..=now()).contains(&entry.id.time()));
        assert_eq!(entry.details.unwrap().as_str(), details);
    }
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn documented_grants_allow_returning_and_relaying() {
    let log = TestLog::new(1).await;
    let database = create_outbox_database().await;
    let documentation = include_str!("../../docs/outbox.md");
    let grants = documentation.split("```").find(|block| block.starts_with("sql\nGRANT")).unwrap();
    let mut grants = grants["sql\n".len()..].to_owned();
    let mut role_urls = Vec::new();
    // The harness drops roles with these suffixes.
    for (documented_role, suffix) in [("shop", "creator"), ("relay", "querier")] {
        let mut url = url::Url::parse(&database.url).unwrap();
        let role = format!("{}_{suffix}", &url.path()[1..]);
        database.run_sql(&format!("CREATE ROLE {role} LOGIN PASSWORD '{role}'")).await;
        grants = grants.replace(&format!("TO {documented_role};"), &format!("TO {role};"));
        url.set_username(&role).unwrap();
        url.set_password(Some(&role)).unwrap();
        role_urls.push(url);
    }
    database.run_sql(&grants).await;
    let writer_role = database.clone_for_server(role_urls[0].as_str());
    let relay_role = database.clone_for_server(role_urls[1].as_str());

    let insert_sql =
        r#"INSERT INTO annal_outbox (entry) VALUES ('{"account": "acme", "type": "t"}') RETURNING entry"#;
    assert!(writer_role.run_sql(insert_sql).await.starts_with(r#"{"id":""#));
    writer_role.run_sql("INSERT INTO annal_outbox (entry) VALUES ('invalid')").await;
    let mut connection = PgConnection::connect(&writer_role.url).await.unwrap();
    Outbox::new().write(&mut connection, entry("acme", "t")).await.unwrap();
    writer_role.assert_denied("DELETE FROM annal_outbox").await;

    build_relay(&log, &relay_role)
        .args(["--once"])
        .run()
        .await
        .assert_output(1, &[r#""published":2"#, "1 invalid row"]);
    assert_eq!(database.count_rows("annal_outbox").await, 0);
}
