//! The compose file's own services, run as processes.

use serde_json::Value;
use tempfile::TempDir;

use super::{as_items, as_text, get_repository_path, read_s3_variable};
use crate::harness::*;

#[tokio::test]
#[ignore = "needs Kafka, PostgreSQL and docker-compose; run scripts/test"]
async fn entry_sent_to_the_compose_gateway_is_served_by_both_regions() {
    publish_and_read_entry(&["compose.yaml"]).await;
}

#[tokio::test]
#[ignore = "needs Kafka, PostgreSQL, S3 and docker-compose; run scripts/test"]
async fn both_compose_regions_move_an_entry_to_the_object_store() {
    publish_and_read_entry(&["compose.yaml", "object-store.yaml"]).await;
}

/// Runs the Annal services of the merged `compose_files`, and reads one entry from both regions.
async fn publish_and_read_entry(compose_files: &[&str]) {
    let has_object_store = compose_files.contains(&"object-store.yaml");
    // `docker-compose config` only reads the file, and does not contact a container engine.
    let file_arguments =
        compose_files.iter().map(|name| format!("--file={}/{name}", get_repository_path("examples/compose")));
    let compose = Program::new("docker-compose").args(file_arguments).args(["config", "--format=json"]);
    let mut config = compose.run().await.assert_success();
    let log = TestLog::new(1).await;
    if has_object_store {
        let prefix_url = format!("s3://{}/{}/", read_s3_variable("ANNAL_TEST_BUCKET"), log.topic);
        config = config
            .replace("http://seaweedfs:8333", &read_s3_variable("AWS_ENDPOINT"))
            .replace("evaluation-only", &read_s3_variable("AWS_SECRET_ACCESS_KEY"))
            .replace("s3://annal/", &prefix_url)
            .replace(r#""1m""#, r#""1s""#);
    }
    let volume_directory = TempDir::new().unwrap();
    let east_database = Database::without_schema().await;
    let west_database = Database::without_schema().await;
    let [private_directory, public_directory, east_key_directory, west_key_directory] =
        ["private", "public", "east", "west"]
            .map(|name| format!("{}/{name}", volume_directory.path().display()));
    std::fs::create_dir(&public_directory).unwrap();
    // The host names are retained, because they determine the default TLS mode. `hostaddr` bypasses their resolution.
    let [east_database_url, west_database_url] =
        [("east", &east_database), ("west", &west_database)].map(|(stack, database)| {
            let mut url = url::Url::parse(&database.url).unwrap();
            let host_address = url.socket_addrs(|| Some(5432)).unwrap()[0].ip();
            url.set_host(Some(&format!("{stack}-postgres"))).unwrap();
            url.set_query(Some(&format!("hostaddr={host_address}&")));
            String::from(url)
        });
    let delivery_directory = TempDir::new().unwrap();
    let replacements = [
        ("/delivery/", &format!("{}/", delivery_directory.path().display())),
        ("/private", &private_directory),
        ("/public/", &format!("{public_directory}/")),
        ("/east-key", &east_key_directory),
        ("/west-key", &west_key_directory),
        ("kafka:9092", &log.brokers),
        ("postgres://annal@east-postgres:5432/annal?", &east_database_url),
        ("postgres://annal@west-postgres:5432/annal?", &west_database_url),
    ];
    let config = replacements.iter().fold(config, |config, (original_text, replacement_text)| {
        config.replace(original_text, replacement_text)
    });
    let config: Value = serde_json::from_str(&config).unwrap();
    let binary_directory = get_executable_directory();
    let build_service = |name: &str| {
        let service = &config["services"][name];
        let mut arguments = as_items(&service["command"]).iter().map(as_text);
        let program = Program::new(arguments.next().unwrap()).args(arguments).env("ANNAL_TOPIC", &log.topic);
        let program = program.env("PATH", format!("{}:/usr/bin:/bin", binary_directory.display()));
        let variables = service["environment"].as_object().into_iter().flatten();
        variables.fold(program, |program, (name, value)| program.env(name, as_text(value)))
    };

    // Every `docker-compose up` reruns these jobs, so the jobs must be idempotent.
    for name in ["keys", "forwarder-keys", "east-setup", "west-setup"].repeat(2) {
        build_service(name).run().await.assert_success();
    }
    let token_arguments = [
        "token",
        "--key",
        &format!("{private_directory}/signing.key"),
        "--account=acme",
        "--scope=read,publish,admin",
    ];
    let token = build_annal_command(&token_arguments).run().await.assert_success();
    let [gateway, _east_creator, _west_creator] =
        ["gateway", "east-creator", "west-creator"].map(|name| build_service(name).start());
    let gateway_url = gateway.wait_for_api().await.url;
    let queriers = ["east-querier", "west-querier"].map(|name| {
        assert_eq!(config["services"][name]["environment"]["ANNAL_ACCESS_LOG_URL"], "http://gateway:8080");
        build_service(name).env("ANNAL_ACCESS_LOG_URL", &gateway_url).start()
    });

    let publish_response = gateway
        .wait_for_api()
        .await
        .with_token(&token)
        .post("/v1/entries", build_sample_entry(1).to_string())
        .await;
    let at_least = publish_response.assert_status(202).json()["at_least"].take();
    if has_object_store {
        for database in [&east_database, &west_database] {
            wait_until("a segment in the object store", async || {
                (database.count_rows("segment_parts WHERE is_in_object_store").await > 0).then_some(())
            })
            .await;
        }
    }
    for querier in &queriers {
        let path = format!("{ENTRIES_PATH}/{}?wait=60&at_least={}", build_sample_id(1), as_text(&at_least));
        assert_eq!(
            strip_server_fields(
                querier.wait_for_api().await.with_token(&token).get(&path).await.assert_status(200).json()
            ),
            build_sample_entry(1)
        );
    }
    assert_eq!((east_database.count_entries().await, west_database.count_entries().await), (1, 1));

    if !has_object_store {
        let east_querier_url = queriers[0].wait_for_api().await.url;
        let forwarder = build_service("east-forwarder").env("ANNAL_URL", east_querier_url);
        assert_forwarder_can_deliver(&forwarder.start(), &token).await;
    }

    let east_client = queriers[0].wait_for_api().await.with_token(&token);
    let west_client = queriers[1].wait_for_api().await.with_token(&token);
    for (api_client, key_name) in [(&east_client, "east"), (&west_client, "west")] {
        let response = api_client.get("/v1/accounts/acme/manifest").await.assert_status(200);
        assert!(response.body_text.contains(&format!("— {key_name} ")), "{}", response.body_text);
    }
    east_client.get("/v1/accounts/acme/export").await.assert_status(200);
    wait_until("the access record of east's export in west", async || {
        west_client.list_all_pages(&format!("{ENTRIES_PATH}?type=annal.access"), "entries").await.pop()
    })
    .await;
}

/// A forwarder is eligible once it has written its topic, and has read the feed with its token.
async fn assert_forwarder_can_deliver(forwarder: &Server, token: &str) {
    let api_client = forwarder.wait_for_api().await.with_token(token);
    let path = "/v1/accounts/acme/destinations";
    api_client.get(path).await.assert_status(200);
    forwarder.wait_for_metric("annal_forwarder_eligible", &[], |value| value == 1.0).await;
}
