//! Compares the OpenAPI document with the routers and their responses.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::events::{build_audit_record, build_log_entry, import_event};
use super::{assert_snapshot, build_installed_program, get_tool_path, routes};
use crate::dev::DevServer;
use crate::harness::{
    ApiClient, ApiResponse, build_sample_entries, build_sample_entry_with, build_sample_id,
};

async fn fetch_document(dev_server: &DevServer) -> ApiResponse {
    ApiClient::new(&dev_server.api_client.url).get("/openapi.json").await.assert_status(200)
}

/// Returns each operation of `document`, keyed by its method and path.
fn list_operations(document: &Value) -> impl Iterator<Item = (String, &Value)> {
    document["paths"].as_object().unwrap().iter().flat_map(|(path, path_item)| {
        path_item
            .as_object()
            .unwrap()
            .iter()
            .map(move |(method, operation)| (format!("{} {path}", method.to_uppercase()), operation))
    })
}

#[tokio::test]
async fn openapi_document_in_the_docs_matches_the_served_document() {
    assert_snapshot("docs/openapi.json", &fetch_document(&DevServer::start().await).await.body_text);
}

#[tokio::test]
async fn openapi_document_lists_exactly_the_served_routes_and_parameters() {
    let dev_server = DevServer::start().await;
    let document = fetch_document(&dev_server).await.json();
    let documented_routes: BTreeSet<_> = list_operations(&document).map(|(route, _)| route).collect();
    let mut served_routes = routes::list_served_routes(&dev_server).await;
    served_routes.retain(|route| !route.starts_with("GET /ui"));
    assert_eq!(documented_routes, served_routes);

    for (route, operation) in list_operations(&document).filter(|(route, _)| route.contains(" /v1/")) {
        let parameters = operation["parameters"].as_array().into_iter().flatten();
        let documented_parameters: BTreeSet<_> = parameters
            .filter(|parameter| parameter["in"] == "query")
            .map(|parameter| parameter["name"].as_str().unwrap())
            .collect();
        // The error for an unknown parameter lists the parameters that the route accepts.
        let route_case = routes::ROUTE_CASES.iter().find(|route_case| route_case.route == route).unwrap();
        let error_response = route_case
            .send_request_with_query(&dev_server.api_client, "unknown=1")
            .await
            .assert_status(400)
            .json();
        let accepted_names =
            error_response["detail"].as_str().unwrap().split_once("accepts: ").unwrap().1.split(", ");
        assert_eq!(documented_parameters, accepted_names.filter(|name| *name != "none").collect(), "{route}");
    }
}

#[tokio::test]
#[ignore = "needs Python tools; run scripts/test"]
async fn schemathesis_finds_no_server_error_and_no_mismatch() {
    run_schemathesis(&["--phases", "examples,fuzzing", "--max-examples", "5"]).await;
}

async fn run_schemathesis(options: &[&str]) {
    let dev_server = DevServer::start().await;
    dev_server
        .publish_entries(
            build_sample_entries(1..=30)
                .into_iter()
                .chain([import_event(&build_log_entry()), import_event(&build_audit_record())]),
        )
        .await;
    dev_server.publish_entries([build_sample_entry_with(1, json!({"summary": "A reject"}))]).await;
    dev_server.post_erasure(json!({"ids": [build_sample_id(2)]})).await;
    let token = std::fs::read_to_string(dev_server.get_data_directory().join("token")).unwrap();
    let program = build_installed_program("API_PYTHON")
        .args(["-m", "schemathesis.cli", "--config-file"])
        .args([get_tool_path("schemathesis.toml")]);
    let program = program.args(["run", &format!("{}/openapi.json", dev_server.api_client.url)]).args(options);
    program
        .env("TOKEN", token.trim())
        .current_dir(&dev_server.working_directory)
        .run()
        .await
        .assert_output(0, &["passed"]);
}

mod full {
    #[tokio::test]
    #[ignore = "needs Python tools; run scripts/test --full"]
    async fn schemathesis_finds_no_error_at_boundary_values() {
        super::run_schemathesis(&["--phases", "coverage"]).await;
    }
}
