//! The chart's forwarder, and its route.

use serde_json::{Value, json};

use super::chart::{Release, build_helm_command};
use super::rendering::matches_request;
use super::{as_items, as_text, read_repository_file};

fn build_forwarder_values() -> Value {
    json!({
        "forwarder": {"enabled": true, "stacks": ["east", "west"]},
        "route": {"enabled": true, "parentRefs": [{"name": "front"}]},
    })
}

#[tokio::test]
#[ignore = "needs helm; run scripts/test"]
async fn shadow_has_no_forwarder_and_a_production_release_requires_the_list_of_stacks() {
    let mut values = build_forwarder_values();
    let production = Release::render("east", &[], &values).await;
    let variables = as_items(&production.get_pod("forwarder")["spec"]["containers"][0]["env"]);
    assert!(
        variables.contains(&json!({"name": "ANNAL_DELIVERY_STACKS", "value": "east,west"})),
        "{variables:?}"
    );

    values["forwarder"]["stacks"] = json!([]);
    let render_output = build_helm_command("template", "east", &[], &values).run().await;
    render_output.assert_output(1, &["forwarder.stacks is empty"]);

    values["shadow"] = true.into();
    let shadow_text = Value::from(Release::render("next", &[], &values).await.0).to_string();
    assert!(!shadow_text.contains("forwarder"), "the shadow has a forwarder: {shadow_text}");
}

/// The rule for reads cannot exclude `destinations` exactly, so this checks it against every documented operation.
#[tokio::test]
#[ignore = "needs helm; run scripts/test"]
async fn each_operation_matches_one_rule_and_reaches_the_program_that_serves_it() {
    let release = Release::render("east", &[], &build_forwarder_values()).await;
    let openapi: Value = serde_json::from_str(&read_repository_file("docs/openapi.json")).unwrap();
    let path_items = openapi["paths"].as_object().unwrap();
    let mut requests = vec![("GET", "/"), ("GET", "/ui")];
    // No program accepts the one documented `PUT`.
    for method in ["GET", "POST", "DELETE"] {
        let paths = path_items.iter().filter(|(_, item)| item.get(method.to_lowercase()).is_some());
        requests.extend(paths.map(|(path, _)| (method, path.as_str())));
    }
    for (method, path) in requests {
        let mut backend_names = Vec::new();
        for route_rule in as_items(&release.get_object("HTTPRoute", "api")["spec"]["rules"]) {
            for matcher in as_items(&route_rule["matches"]) {
                if matches_request(matcher, method, path).await {
                    backend_names.push(as_text(&route_rule["backendRefs"][0]["name"]));
                }
            }
        }
        let is_read = method == "GET" || path.ends_with("/timelines") || path.ends_with("/occurrences");
        let expected_name = match (path.contains("/destinations"), is_read) {
            (true, _) => "annal-east-forwarder",
            (false, true) => "annal-east-querier",
            (false, false) => "annal-east-gateway",
        };
        assert_eq!(backend_names, [expected_name], "{method} {path}");
    }
}
