//! The chart, the compose file, the alert rules and the dashboard, against the real programs.

mod chart;
mod compose;
mod database;
mod forwarder;
mod full;
mod kafka;
mod metric_help;
mod monitoring;
mod node;
mod object_store;
mod programs;
mod rendering;

use serde_json::Value;

use crate::harness::Program;

/// Returns the absolute path of `relative_path`, which is relative to the repository root.
fn get_repository_path(relative_path: &str) -> String {
    format!("{}/../{relative_path}", env!("CARGO_MANIFEST_DIR"))
}

fn read_repository_file(relative_path: &str) -> String {
    std::fs::read_to_string(get_repository_path(relative_path))
        .unwrap_or_else(|error| panic!("cannot read {relative_path}: {error}"))
}

/// Returns a variable that `scripts/services` exports for its S3 server.
fn read_s3_variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run `eval \"$(scripts/services up)\"`"))
}

/// Returns each non-empty document of `yaml` as JSON.
async fn parse_yaml(yaml: String) -> Vec<Value> {
    let yq = Program::new("yq").args(["--output-format=json", "--indent=0", "select(. != null)"]);
    yq.stdin(yaml).run().await.parse_json_lines()
}

/// Returns the items of a JSON array, or an empty slice if `json_array` is absent.
fn as_items(json_array: &Value) -> &[Value] {
    json_array.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
fn as_text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a JSON string"))
}

/// Creates tls.key and a self-signed tls.crt for 127.0.0.1 in `directory`.
async fn generate_certificate(directory: &std::path::Path) {
    let openssl_arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout tls.key -out tls.crt";
    Program::new("openssl")
        .args(openssl_arguments.split(' '))
        .current_dir(directory)
        .run()
        .await
        .assert_success();
}
