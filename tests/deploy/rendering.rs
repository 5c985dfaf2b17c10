//! The objects that the chart renders, and the values that it rejects.

use serde_json::{Value, json};

use super::chart::{Release, build_all_features_values, build_helm_command, get_component};
use super::{as_items, as_text};
use crate::harness::Program;

#[tokio::test]
#[ignore = "needs helm; run scripts/test"]
async fn shadow_cannot_write_to_the_log_regardless_of_other_values() {
    let mut values = build_all_features_values();
    let list_kafka_components = |release: &Release| {
        let pods =
            release.list_pods().into_iter().filter(|pod| pod.to_string().to_lowercase().contains("kafka"));
        let mut components: Vec<_> = pods.map(|pod| get_component(pod).to_owned()).collect();
        components.sort();
        components
    };
    let production = Release::render("east", &[], &values).await;
    assert_eq!(
        list_kafka_components(&production),
        ["creator", "gateway", "prune", "prune", "retention", "setup"]
    );

    values["shadow"] = true.into();
    let shadow = Release::render("next", &[], &values).await;
    assert_eq!(list_kafka_components(&shadow), ["creator"]);
    for kind in ["CronJob", "HTTPRoute", "PrometheusRule"] {
        assert!(
            shadow.list_objects(kind).is_empty() && !production.list_objects(kind).is_empty(),
            "expected a {kind} in production and none in the shadow"
        );
    }
}

#[tokio::test]
#[ignore = "needs helm; run scripts/test"]
async fn default_values_delete_nothing_and_render_only_the_generated_secrets() {
    let release = Release::render("annal", &[], &json!({})).await;
    assert_eq!(
        (
            release.list_objects("CronJob").len(),
            release.list_objects("Secret").len(),
            release.list_pods().len()
        ),
        (1, 2, 5)
    );
    // Without a stored rule, this job deletes nothing.
    release.get_object("CronJob", "retention");
    release.get_object("Secret", "access-log");
    release.get_object("Secret", "checkpoint-key");
    for pod in release.list_pods() {
        assert_eq!(pod["spec"]["securityContext"]["runAsNonRoot"], true);
        assert_eq!(pod["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"], true);
    }
}

#[tokio::test]
#[ignore = "needs helm; run scripts/test"]
async fn each_pod_may_connect_only_to_its_required_ports() {
    let mut values = build_all_features_values();
    values["networkPolicy"] = json!({"clients": []});
    let release = Release::render("east", &[], &values).await;
    let list_ports = |component: &str, direction: &str| -> Value {
        let policy_rules =
            as_items(&release.get_object("NetworkPolicy", component)["spec"][direction]).iter();
        let ports = policy_rules
            .flat_map(|policy_rule| as_items(&policy_rule["ports"]))
            .map(|port| port["port"].clone());
        // Every pod may use the DNS ports 53 and 5353.
        ports.filter(|port| port != 53 && port != 5353).collect()
    };
    for (component, expected_ingress, expected_egress) in [
        ("creator", json!(["admin"]), json!([9093, 9094, 5432, 4318, 8333])),
        ("querier", json!(["admin"]), json!([5432, 4318, 8080, 8333])),
        ("gateway", json!(["api", "admin"]), json!([9093, 9094, 4318])),
        ("setup", json!([]), json!([9093, 9094, 5432])),
        ("seed", json!([]), json!([5432, 8333])),
        ("prune", json!([]), json!([9093, 9094])),
        ("retention", json!([]), json!([9093, 9094])),
    ] {
        assert_eq!(
            (list_ports(component, "ingress"), list_ports(component, "egress")),
            (expected_ingress, expected_egress),
            "{component}"
        );
    }
}

#[tokio::test]
#[ignore = "needs helm; run scripts/test"]
async fn each_trusted_key_gets_its_scope_cap() {
    let keys =
        json!([{"file": "a"}, {"file": "b", "readOnly": true}, {"file": "c", "scopes": ["read", "publish"]}]);
    let release = Release::render("east", &[], &json!({"tokens": {"keys": keys}})).await;
    let expected = "/etc/annal/tokens/a,/etc/annal/tokens/b:read,/etc/annal/tokens/c:read+publish";
    for component in ["gateway", "querier"] {
        let variables = as_items(&release.get_pod(component)["spec"]["containers"][0]["env"]);
        assert!(
            variables.contains(&json!({"name": "ANNAL_PUBLIC_KEY", "value": expected})),
            "expected ANNAL_PUBLIC_KEY={expected} in {variables:?}"
        );
    }
}

/// Returns whether the HTTPRoute `matcher` selects a request with `method` and `path`.
pub async fn matches_request(matcher: &Value, method: &str, path: &str) -> bool {
    let pattern = as_text(&matcher["path"]["value"]);
    matcher["method"] == method
        && match as_text(&matcher["path"]["type"]) {
            "Exact" => path == pattern,
            "PathPrefix" => path.starts_with(pattern),
            _ => Program::new("grep").args(["-E", pattern]).stdin(path).run().await.exit_code == Some(0),
        }
}

#[tokio::test]
#[ignore = "needs helm; run scripts/test"]
async fn route_splits_reads_by_weight_and_sends_no_writes_to_the_shadow() {
    let east_release = Release::render("east", &["common", "east", "shift"], &json!({})).await;
    let shadow_release = Release::render("next", &["common", "next"], &json!({})).await;
    let get_service_name =
        |release: &Release, component| release.get_object("Service", component)["metadata"]["name"].clone();
    let read_backends = json!([
        {"name": get_service_name(&east_release, "querier"), "port": 8080, "weight": 99},
        {"name": get_service_name(&shadow_release, "querier"), "port": 8080, "weight": 1},
    ]);
    let write_backends = json!([{"name": get_service_name(&east_release, "gateway"), "port": 8080}]);
    for (method, path, expected_backends) in [
        ("POST", "/v1/entries", &write_backends),
        ("POST", "/v1/accounts/acme/redactions", &write_backends),
        ("POST", "/v1/accounts/acme/holds", &write_backends),
        ("POST", "/v1/accounts/acme/holds/1/release", &write_backends),
        ("POST", "/v1/accounts/*/floors/1/cancel", &write_backends),
        ("POST", "/v1/accounts/acme/retention/set", &write_backends),
        ("GET", "/v1/accounts/acme/retention", &read_backends),
        ("POST", "/v1/accounts/timelines/redactions", &write_backends),
        ("POST", "/v1/accounts/redactions/timelines", &read_backends),
        ("GET", "/v1/accounts/acme/timelines/page/redactions", &read_backends),
        ("GET", "/v1/accounts/acme/feed", &read_backends),
        ("OPTIONS", "/v1/accounts/acme/timelines", &read_backends),
        ("GET", "/ui", &read_backends),
    ] {
        let mut matched_rules = Vec::new();
        for route_rule in as_items(&east_release.get_object("HTTPRoute", "api")["spec"]["rules"]) {
            for matcher in as_items(&route_rule["matches"]) {
                if matches_request(matcher, method, path).await {
                    let is_timeout_disabled = route_rule["timeouts"]["request"] == "0s";
                    matched_rules.push((&route_rule["backendRefs"], is_timeout_disabled));
                }
            }
        }
        assert_eq!(
            matched_rules,
            [(expected_backends, *expected_backends == read_backends)],
            "{method} {path}"
        );
    }
}

#[tokio::test]
#[ignore = "needs helm; run scripts/test"]
async fn values_that_would_lose_entries_or_reads_are_rejected() {
    let build_retention_rule =
        |account: Value, retention_days: u32| json!({"account": account, "keepDays": retention_days});
    let build_acme_rule = |retention_days| build_retention_rule("acme".into(), retention_days);
    for (values, expected_error) in [
        (
            json!({"prune": {"keepDays": 30, "accounts": [build_acme_rule(365)]}}),
            "deletes every account's entries after 30",
        ),
        (json!({"prune": {"accounts": [build_acme_rule(30), build_acme_rule(365)]}}), "twice"),
        (json!({"prune": {"accounts": [build_acme_rule(0)]}}), "keepDays"),
        (json!({"prune": {"accounts": [{"keepDays": 30}]}}), "account"),
        (json!({"prune": {"accounts": [build_retention_rule("".into(), 30)]}}), "account"),
        (json!({"prune": {"accounts": [build_retention_rule(false.into(), 30)]}}), "account"),
        (json!({"tokens": {"keys": [{"file": "a.key", "scopes": ["write"]}]}}), "scopes"),
        (json!({"tokens": {"keys": [{"file": "a.key", "scopes": []}]}}), "scopes"),
        (
            json!({"tokens": {"keys": [{"file": "a.key", "scopes": ["erase"], "readOnly": true}]}}),
            "remove one",
        ),
        (json!({"shadow": "true"}), "shadow"),
        (json!({"shaddow": true}), "shaddow"),
        (json!({"accessLog": {"gatewayUrl": "http://annal-east-gateway:8080"}}), "accessLog.secret"),
        (json!({"route": {"enabled": true}}), "name the Gateway"),
        (json!({"route": {"enabled": true, "reads": [{"release": "east", "weight": 0}]}}), "every weight"),
        (json!({"seed": {"host": "other"}}), "seed.secret"),
    ] {
        build_helm_command("template", "east", &[], &values).run().await.assert_output(1, &[expected_error]);
    }
}
