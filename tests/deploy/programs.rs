//! Each program, started with the arguments, variables and files that the chart specifies.

use std::os::unix::fs::{MetadataExt, chown};

use annal_publisher::now;
use annal_shared::{EntryId, Time};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::chart::{Release, get_component};
use super::node::{SimulatedNode, wait_for_probes};
use super::{as_items, as_text, generate_certificate, read_s3_variable};
use crate::harness::*;

/// A password with characters that are special in a URL and in Kubernetes's variable expansion.
const PASSWORD: &str = "p@ss/word?#%$(PGUSER)";
/// An account name with characters that are special in flags, YAML and Kubernetes's variable expansion.
const SPECIAL_CHARACTER_ACCOUNT: &str = "-a: \"$(USER)\" $$";

/// Starts PostgreSQL as the examples configure it: Annal has no superuser, and needs TLS and a password to log in.
async fn start_database_server(node: &mut SimulatedNode, stacks: &[&str]) -> Service {
    let server = Service::start_postgres().await;
    let data_directory = server.get_path("data");
    generate_certificate(&data_directory).await;
    chown(data_directory.join("tls.key"), Some(data_directory.metadata().unwrap().uid()), None).unwrap();
    let hba_rules = "host all postgres 127.0.0.1/32 trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n";
    std::fs::write(data_directory.join("pg_hba.conf"), hba_rules).unwrap();
    let ca_certificate = std::fs::read_to_string(data_directory.join("tls.crt")).unwrap();
    let address = format!("127.0.0.1:{}", url::Url::parse(&server.address).unwrap().port().unwrap());

    let settings = ["ssl_cert_file = 'tls.crt'", "ssl_key_file = 'tls.key'", "ssl = on"];
    let mut statements = settings.map(|setting| format!("ALTER SYSTEM SET {setting}")).to_vec();
    statements.push("SELECT pg_reload_conf()".to_owned());
    for stack in stacks {
        for role_suffix in ["app", "creator", "querier"] {
            let role = format!("{stack}_{role_suffix}");
            statements.push(format!("CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'"));
            node.add_secret(
                &format!("annal-{stack}-db-{role_suffix}"),
                &[("username", &role), ("password", PASSWORD)],
            );
        }
        statements.push(format!("CREATE DATABASE {stack} OWNER {stack}_app"));
        node.add_secret(&format!("annal-{stack}-db-ca"), &[("ca.crt", &ca_certificate)]);
        node.add_address(&format!("annal-{stack}-db-rw:5432/annal"), &format!("{address}/{stack}"));
    }
    let commands = statements.iter().map(|statement| format!("--command={statement}"));
    Program::new("psql")
        .args(["--set=ON_ERROR_STOP=1", &server.address])
        .args(commands)
        .run()
        .await
        .assert_success();
    server
}

/// Builds an entry whose ID is `age_days` old, and whose `details` contain a password.
fn build_aged_entry(account: &str, age_days: i64) -> Value {
    let id = EntryId::from_parts(Time::from_millis(now().millis() - age_days * 86_400_000), 1).to_string();
    json!({"id": id, "account": account, "type": format!("aged-{age_days}"), "details": {"password": "hunter2"}})
}

/// Returns the entry types of `account` without notices, and asserts that the gateway masked the password.
async fn list_entry_types(querier: &ApiClient, account: &str, at_least: &str) -> Vec<String> {
    let path = format!("/v1/accounts/{}/entries?wait=60&at_least={at_least}", percent_encode(account));
    let page = querier.get(&path).await.assert_status(200);
    assert!(!page.body_text.contains("hunter2"), "expected a masked password in {}", page.body_text);
    let page = page.json();
    as_items(&page["entries"])
        .iter()
        .filter(|entry| !is_notice(entry))
        .map(|entry| as_text(&entry["type"]).into())
        .collect()
}

#[tokio::test]
#[ignore = "needs Kafka, PostgreSQL, S3 and helm; run scripts/test"]
async fn stack_and_shadow_run_with_the_chart_configuration() {
    let log = TestLog::new(2).await;
    let kafka_values =
        json!({"brokers": log.brokers, "topic": log.topic, "security": "properties", "caSecret": ""});
    run_stack_and_shadow(&log, kafka_values, &[("kafka.properties", "client.id=chart")]).await;
}

/// Runs the jobs and servers of a stack and its shadow. `kafka_values` is the chart's `kafka` section, and
/// `kafka_secret_files` is the content of each Kafka Secret.
pub async fn run_stack_and_shadow(log: &TestLog, kafka_values: Value, kafka_secret_files: &[(&str, &str)]) {
    let mut node = SimulatedNode::new();
    let directory = TempDir::new().unwrap();
    let postgres = start_database_server(&mut node, &["east", "next"]).await;
    generate_certificate(directory.path()).await;
    let certificate = directory.path().join("tls.crt");
    let read_file = |name: &str| std::fs::read_to_string(directory.path().join(name)).unwrap();
    let mut tokens = Vec::new();
    for signer in ["main", "web"] {
        build_annal_command(&["keygen", "--out", signer])
            .current_dir(&directory)
            .run()
            .await
            .assert_success();
        let token_command = build_annal_command(&[
            "token",
            "--account=*",
            "--scope=read,publish,admin,erase",
            "--key=signing.key",
        ]);
        tokens.push(token_command.current_dir(directory.path().join(signer)).run().await.assert_success());
    }
    let (main_token, read_only_token) = (&tokens[0], &tokens[1]);
    let [main_key, web_key] = ["main/public.key", "web/public.key"].map(read_file);
    node.add_secret("annal-keys", &[("public.key", &main_key), ("web.key", &web_key), ("denied", "")]);
    node.add_secret("certificate", &[("tls.crt", &read_file("tls.crt")), ("tls.key", &read_file("tls.key"))]);
    for name in ["creator", "gateway", "setup", "prune", "log-cluster-ca-cert"] {
        node.add_secret(&format!("annal-{name}"), kafka_secret_files);
    }
    let [access_key, secret_key] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(read_s3_variable);
    node.add_secret("objects", &[("AWS_ACCESS_KEY_ID", &access_key), ("AWS_SECRET_ACCESS_KEY", &secret_key)]);
    let mut values = json!({
        "kafka": kafka_values,
        "objectStore": {
            "url": format!("s3://{}/{}", read_s3_variable("ANNAL_TEST_BUCKET"), log.topic),
            "after": "1s",
            "s3": {"endpoint": read_s3_variable("AWS_ENDPOINT"), "region": read_s3_variable("AWS_REGION")},
            "writer": {"secret": "objects"},
        },
        "tokens": {"keys": [{"file": "public.key"}, {"file": "web.key", "readOnly": true}], "deniedFile": "denied"},
        "setup": {"createTopics": true},
        "querier": {"publicUrl": "https://annal.example.com", "allowedOrigins": ["https://app.example.com"]},
        "gateway": {"mask": ["password"]},
        "prune": {"keepDays": 365, "accounts": [{"account": SPECIAL_CHARACTER_ACCOUNT, "keepDays": 30}]},
        "verify": {"schedule": "43 4 * * 0"},
    });

    let east_release = Release::render("east", &["common", "east"], &values).await;
    node.add_rendered_secret(east_release.get_object("Secret", "checkpoint-key"));
    node.run_job(east_release.get_pod("setup")).await;
    node.add_secret("annal-east-access-log", &[("secret", &"s".repeat(48))]);
    let gateway_server = node.start_server(east_release.get_pod("gateway"));
    node.add_address("http://annal-east-gateway:8080", &gateway_server.wait_for_api().await.url);
    let [creator, querier] = ["creator", "querier"]
        .map(|name| (east_release.get_pod(name), node.start_server(east_release.get_pod(name))));
    let servers = [creator, querier, (east_release.get_pod("gateway"), gateway_server)];
    for (pod, server) in &servers {
        wait_for_probes(pod, server, &certificate).await;
        server
            .wait_for_metric("annal_http_connections", &[("stack", "east")], |connection_count| {
                connection_count > 0.0
            })
            .await;
    }
    let [_, (_, querier_server), (_, gateway_server)] = &servers;
    let querier = querier_server.wait_for_api().await.with_token(main_token);
    let gateway = gateway_server.wait_for_api().await.with_token(main_token);
    let request_body = json!(
        [1, 100, 400]
            .map(|age_days| [
                build_aged_entry("acme", age_days),
                build_aged_entry(SPECIAL_CHARACTER_ACCOUNT, age_days)
            ])
            .concat()
    )
    .to_string();
    gateway.with_token(read_only_token).post("/v1/entries", request_body.clone()).await.assert_status(403);
    let publish_response = gateway.post("/v1/entries", request_body).await.assert_status(202).json();
    let at_least = as_text(&publish_response["at_least"]);
    assert_eq!(
        list_entry_types(&querier, SPECIAL_CHARACTER_ACCOUNT, at_least).await,
        ["aged-1", "aged-100", "aged-400"]
    );

    querier.get("/v1/accounts/globex/export").await.assert_status(200);
    querier_server.wait_for_metric("annal_access_records_published_total", &[], |count| count > 0.0).await;

    for pod in east_release.list_pods().into_iter().filter(|pod| get_component(pod) == "prune") {
        node.run_job(pod).await;
    }
    let end_positions = log.get_last_positions().await;
    let at_least = end_positions.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
    assert_eq!(list_entry_types(&querier, "acme", &at_least).await, ["aged-1", "aged-100"]);
    assert_eq!(list_entry_types(&querier, SPECIAL_CHARACTER_ACCOUNT, &at_least).await, ["aged-1"]);
    let rule = r#"{"keep": "50d", "reason": "Plan"}"#;
    gateway.post("/v1/accounts/acme/retention/set", rule).await.assert_status(202);
    node.run_job(east_release.get_pod("retention")).await;
    let end_positions = log.get_last_positions().await;
    let at_least = end_positions.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
    assert_eq!(list_entry_types(&querier, "acme", &at_least).await, ["aged-1"]);
    let manifest_response = querier.get("/v1/accounts/acme/manifest").await.assert_status(200);
    assert!(manifest_response.body_text.contains("— east-"), "{}", manifest_response.body_text);
    // `helm upgrade` reruns the setup job.
    node.run_job(east_release.get_pod("setup")).await;

    // The verify and seed jobs must read objects.
    let mut east_url = url::Url::parse(&postgres.address).unwrap();
    east_url.set_path("east");
    wait_until("a segment in the object store", async || {
        let select_count = "--command=SELECT count(*) > 0 FROM segment_parts WHERE is_in_object_store";
        let psql = Program::new("psql").args(["--tuples-only", select_count, east_url.as_str()]);
        (psql.run().await.assert_success().trim() == "t").then_some(())
    })
    .await;

    // After this deletion, a new stack can obtain these entries only from the seed job.
    for end_position in end_positions.iter().filter(|end_position| *end_position.topic == log.topic) {
        log.delete_records_through(end_position).await;
    }
    // The scheduled check succeeds although Kafka no longer contains those entries.
    node.run_job(east_release.get_pod("verify")).await;
    values["tls"] = json!({"secret": "certificate"});
    let shadow_release = Release::render("next", &["common", "next"], &values).await;
    node.add_rendered_secret(shadow_release.get_object("Secret", "checkpoint-key"));
    node.run_job(shadow_release.get_pod("setup")).await;
    node.run_job(shadow_release.get_pod("seed")).await;
    let shadow_servers = ["creator", "querier"]
        .map(|name| (shadow_release.get_pod(name), node.start_server(shadow_release.get_pod(name))));
    for (pod, server) in &shadow_servers {
        wait_for_probes(pod, server, &certificate).await;
    }
    let path = "/v1/accounts/acme/entries";
    let [_, (_, shadow_querier)] = &shadow_servers;
    let url = shadow_querier.wait_for_api().await.url.replace("http:", "https:") + path;
    let curl = Program::new("curl").args(["--fail", &url, "--oauth2-bearer", main_token.trim(), "--cacert"]);
    assert_eq!(
        curl.args([&certificate]).run().await.assert_success(),
        querier.get(path).await.assert_status(200).body_text
    );
    assert_eq!(log.get_last_positions().await, end_positions);
}

/// Programs ignore unknown variables, so a misspelt or renamed variable would otherwise go undetected.
#[tokio::test]
#[ignore = "needs helm; run scripts/test"]
async fn each_program_recognizes_every_variable_that_the_chart_sets() {
    let mut values = super::chart::build_all_features_values();
    values["creator"]["env"] = json!([]);
    for pod in Release::render("east", &[], &values).await.list_pods() {
        for container in
            as_items(&pod["spec"]["initContainers"]).iter().chain(as_items(&pod["spec"]["containers"]))
        {
            let command: Vec<_> = as_items(&container["command"]).iter().map(as_text).collect();
            let help_text =
                Program::new(command[0]).args(&command[1..]).args(["--help"]).run().await.assert_success();
            for name in as_items(&container["env"]).iter().map(|variable| as_text(&variable["name"])) {
                assert!(
                    !name.starts_with("ANNAL_") || help_text.contains(name),
                    "{command:?} does not list {name} in its help text"
                );
            }
        }
    }
}
