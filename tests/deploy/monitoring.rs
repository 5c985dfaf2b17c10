//! The alert rules, the dashboard and docs/monitoring.md refer only to exported metrics and labels. promtool tests the
//! rules' logic.

use std::collections::BTreeSet;

use annal_publisher::Outbox;
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use super::{as_items, as_text, parse_yaml, read_repository_file};
use crate::destinations::{deliver_to_new_webhook, start_forwarder};
use crate::harness::*;

const BRIDGE_MAP: &str = r#"
    changes = { columns = ["id", "at"], snapshot_time = ".row.at" }
    entry = { account = '"acme"' }
"#;

async fn read_alert_rules() -> Vec<Value> {
    let rules_document = parse_yaml(read_repository_file("monitoring/alerts.yaml")).await.remove(0);
    as_items(&rules_document["groups"])
        .iter()
        .flat_map(|rule_group| as_items(&rule_group["rules"]))
        .cloned()
        .collect()
}

fn split_words(source_text: &str) -> impl Iterator<Item = &str> {
    source_text
        .split(|character: char| !character.is_ascii_alphanumeric() && character != '_')
        .filter(|word| !word.is_empty())
}

fn find_metric_names(source_text: &str) -> BTreeSet<&str> {
    split_words(source_text).filter(|word| word.starts_with("annal_")).collect()
}

/// Returns the labels that `query` groups by or selects on.
fn find_label_names(query: &str) -> BTreeSet<&str> {
    let grouping_labels =
        query.split(" by (").skip(1).flat_map(|suffix| split_words(suffix.split(')').next().unwrap()));
    let selector_prefixes = query.split('"').step_by(2).filter(|query_part| query_part.ends_with(['=', '~']));
    grouping_labels.chain(selector_prefixes.filter_map(|query_part| split_words(query_part).last())).collect()
}

/// A Prometheus server on loopback that scrapes the programs under test.
struct PrometheusServer {
    api_client: ApiClient,
    _server: Server,
    _directory: TempDir,
}

impl PrometheusServer {
    async fn start_scraping(servers: &[&Server]) -> Self {
        let mut targets = Vec::new();
        for server in servers {
            let log_line: Value =
                serde_json::from_str(&server.wait_for_log_line(&["listening", "admin"]).await).unwrap();
            targets.push(log_line["address"].clone());
        }
        let job =
            json!({"job_name": "annal", "scrape_interval": "1s", "static_configs": [{"targets": targets}]});
        let directory = TempDir::new().unwrap();
        std::fs::write(directory.path().join("config"), json!({"scrape_configs": [job]}).to_string())
            .unwrap();
        let options = "--config.file=config --storage.tsdb.path=data --web.listen-address=127.0.0.1:0 --log.format=json";
        let server = Program::new("prometheus").args(options.split(' ')).current_dir(&directory).start();
        let log_line: Value =
            serde_json::from_str(&server.wait_for_log_line(&["Listening on"]).await).unwrap();
        server.wait_for_log_line(&["ready to receive"]).await;
        Self {
            api_client: ApiClient::new(&format!("http://{}", as_text(&log_line["address"]))),
            _server: server,
            _directory: directory,
        }
    }

    /// Waits until `query` has a result, and returns the labels of each series.
    async fn wait_for_series(&self, query: &str) -> Vec<Value> {
        wait_until(&format!("a result of `{query}`"), async || {
            let response = self
                .api_client
                .get(&format!("/api/v1/query?query={}", percent_encode(query)))
                .await
                .assert_status(200)
                .json();
            let label_sets: Vec<_> = as_items(&response["data"]["result"])
                .iter()
                .map(|time_series| time_series["metric"].clone())
                .collect();
            (!label_sets.is_empty()).then_some(label_sets)
        })
        .await
    }
}

#[tokio::test]
#[ignore = "needs Kafka, PostgreSQL and Prometheus; run scripts/test"]
async fn rules_panels_and_documentation_name_only_metrics_and_labels_that_are_exported() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    let creator = stack.start_creator_and_catch_up(&log).await;
    let gateway = log.build_program("annal-gateway").start();
    let outbox_database = Database::without_schema().await;
    let change_log = TestLog::new(1).await;
    let map_file = NamedTempFile::new().unwrap();
    outbox_database.run_sql(Outbox::SCHEMA).await;
    std::fs::write(&map_file, BRIDGE_MAP).unwrap();
    let relay = log.build_annal_command(&["relay", "--database-url", &outbox_database.url]).start();
    let bridge = log
        .build_annal_command(&["bridge", "--from", &change_log.topic, "--map"])
        .args([map_file.path()])
        .start();
    log.create_admin_client(&gateway)
        .await
        .post("/v1/entries", build_sample_entry(1).to_string())
        .await
        .assert_status(202);
    stack.wait_until_caught_up(&log).await;
    assert_eq!(stack.list_entries().await, [build_sample_entry(1)]);
    let forwarder = start_forwarder(log.build_program("annal-forwarder"), &log, &stack.api_client.url).await;
    deliver_to_new_webhook(&forwarder, &log).await;
    let prometheus =
        PrometheusServer::start_scraping(&[&creator, &stack.querier, &gateway, &relay, &bridge, &forwarder])
            .await;

    let dashboard: Value = serde_json::from_str(&read_repository_file("monitoring/dashboard.json")).unwrap();
    let targets = as_items(&dashboard["panels"]).iter().flat_map(|panel| as_items(&panel["targets"]));
    let panel_queries: Vec<_> = targets.map(|panel_target| as_text(&panel_target["expr"])).collect();
    let alert_rules = read_alert_rules().await;
    assert!(panel_queries.len() > 10 && alert_rules.len() > 10);
    for query in
        panel_queries.iter().copied().chain(alert_rules.iter().map(|alert_rule| as_text(&alert_rule["expr"])))
    {
        let mut exported_labels = BTreeSet::from(["shadow".to_owned()]);
        for metric in find_metric_names(query) {
            let series_labels = prometheus.wait_for_series(metric).await;
            exported_labels
                .extend(series_labels.iter().flat_map(|labels| labels.as_object().unwrap().keys().cloned()));
        }
        for label in find_label_names(query) {
            assert!(exported_labels.contains(label), "no metric of `{query}` has the label {label}");
        }
    }
    for panel_query in panel_queries {
        let query = panel_query.replace("$stack", &log.topic).replace("$__rate_interval", "1m");
        prometheus.wait_for_series(query.trim_end_matches(" > 0")).await;
    }
    for metric in find_metric_names(&read_repository_file("docs/monitoring.md")) {
        prometheus.wait_for_series(&format!("{metric} or {metric}_count")).await;
    }

    // Prometheus renames a label that collides with one of its own.
    let all_labels = Value::from(prometheus.wait_for_series("{__name__=~'annal_.+'}").await).to_string();
    for forbidden_text in ["acme", &build_sample_id(1), "exported_"] {
        assert!(!all_labels.contains(forbidden_text), "a label contains `{forbidden_text}`");
    }
}

#[tokio::test]
#[ignore = "needs yq; run scripts/test"]
async fn every_alert_has_a_runbook_and_a_test_in_which_it_fires() {
    let documentation = read_repository_file("docs/monitoring.md");
    let tests_document = parse_yaml(read_repository_file("monitoring/alerts.test.yaml")).await.remove(0);
    let cases: Vec<_> = as_items(&tests_document["tests"])
        .iter()
        .flat_map(|test| as_items(&test["alert_rule_test"]))
        .collect();
    for alert_rule in read_alert_rules().await {
        let name = as_text(&alert_rule["alert"]);
        assert_eq!(
            alert_rule["annotations"]["runbook"],
            format!("docs/monitoring.md#{}", name.to_lowercase())
        );
        assert!(documentation.contains(&format!("\n### {name}\n")), "{name} has no runbook");
        let expects_alert =
            |case: &&Value| case["alertname"] == name && !as_items(&case["exp_alerts"]).is_empty();
        assert!(cases.iter().any(expects_alert), "{name} has no test");
    }
}
