//! PagerDuty's own clients, against `annal dev` over TLS on loopback.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::events::{build_audit_record, build_log_entry, merge_fields};
use super::{build_installed_program, get_tool_path};
use crate::dev::DevServer;
use crate::harness::{Program, build_sample_entry_with, build_sample_id};

/// The number of log entries, and of audit records. This number exceeds PagerDuty's paging limit of 10,000.
const ENTRIES_PER_KIND: u32 = 10_050;

/// The value of `entry_number % 2` for each kind of entry.
const LOG_ENTRY_PARITY: u32 = 0;
const AUDIT_RECORD_PARITY: u32 = 1;

/// A populated `annal dev` that serves TLS, with the arguments that a client needs to read from it.
struct TlsServer {
    _dev_server: DevServer,
    port: String,
    certificate_path: PathBuf,
    token: String,
}

/// Returns copies of `event` in which one node at a time is replaced by a value of each JSON type.
fn generate_type_mutations(event: &Value) -> Vec<Value> {
    let mut mutations = vec![
        json!(null),
        json!(-1.5),
        json!("text"),
        json!(true),
        json!([7]),
        json!({"ID": 7, "type": null}),
    ];
    let children: Vec<(String, &Value)> = match event {
        Value::Object(members) => members.iter().map(|(key, value)| (format!("/{key}"), value)).collect(),
        Value::Array(items) => {
            items.first().map(|first_item| ("/0".to_owned(), first_item)).into_iter().collect()
        }
        _ => Vec::new(),
    };
    for (pointer, value) in children {
        mutations.extend(generate_type_mutations(value).into_iter().map(|mutation| {
            let mut event = event.clone();
            *event.pointer_mut(&pointer).unwrap() = mutation;
            event
        }));
    }
    mutations
}

impl TlsServer {
    /// Publishes log entries (even numbers) and audit records (odd numbers), then restarts with TLS.
    /// The `details` of the lowest-numbered entries have values of unexpected types.
    async fn start() -> Self {
        let user = json!({"id": "U", "invitation_sent": true, "notification_rules": [{"start_delay_in_minutes": 1}]});
        let incident = json!({
            "id": "I", "incident_number": 1, "is_mergeable": true, "body": {"details": "text"},
            "assignments": [{"at": "now", "assignee": {"id": "U"}}], "alert_counts": {"all": 1},
            "first_trigger_log_entry": {"channel": {"type": "api"}}, "responder_requests": [{"requester": user}],
        });
        let additional_fields =
            json!({"incident": incident, "contexts": [{"href": "x"}], "event_details": {"description": "x"}});
        let mutated_fields =
            [merge_fields(build_log_entry(), additional_fields), build_audit_record()].map(|event| {
                let objects = generate_type_mutations(&event).into_iter().filter(Value::is_object);
                let build_fields_for_each_source = |details| {
                    ["pagerduty", "app"].map(|source| json!({"details": details, "source": source}))
                };
                objects.flat_map(build_fields_for_each_source).collect::<Vec<_>>()
            });
        let build_mutated_entry = |entry_number: u32| {
            let subject = json!({"type": (["incident", "service"][entry_number as usize % 2]), "id": "P1"});
            let fields = mutated_fields[entry_number as usize % 2]
                .get(entry_number as usize / 2)
                .cloned()
                .unwrap_or(json!({}));
            build_sample_entry_with(entry_number, merge_fields(fields, json!({"subject": subject})))
        };
        let dev_server = DevServer::start().await;
        // Each request of 5,000 entries is within the gateway's limits.
        for entry_numbers in Vec::from_iter(0..2 * ENTRIES_PER_KIND).chunks(5000) {
            dev_server.publish_entries(entry_numbers.iter().copied().map(build_mutated_entry)).await;
        }
        let token = dev_server
            .build_annal_command("token --key .annal/signing.key --account acme --scope read")
            .run()
            .await
            .assert_success();

        let openssl_arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=loopback \
            -addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out tls.crt";
        Program::new("openssl")
            .args(openssl_arguments.split_whitespace())
            .current_dir(&dev_server.working_directory)
            .run()
            .await
            .assert_success();
        drop(dev_server.server);
        let dev_server = DevServer::start_in(
            dev_server.working_directory,
            &["--tls-cert", "tls.crt", "--tls-key", "tls.key"],
        )
        .await;
        let port = dev_server.api_client.url.rsplit(':').next().unwrap().to_owned();
        Self {
            port,
            certificate_path: dev_server.working_directory.path().join("tls.crt"),
            token: token.trim().to_owned(),
            _dev_server: dev_server,
        }
    }
}

/// Returns the IDs of the entries for which `entry_number % 2` equals `parity`, newest first.
fn list_expected_ids(parity: u32) -> Vec<Value> {
    (0..ENTRIES_PER_KIND)
        .rev()
        .map(|index_in_kind| build_sample_id(2 * index_in_kind + parity).into())
        .collect()
}

/// Asserts that `client_ids` equals `list_expected_ids(parity)`.
#[track_caller]
fn assert_ids(client_ids: &Value, parity: u32) {
    let client_ids = client_ids.as_array().unwrap();
    assert!(
        *client_ids == list_expected_ids(parity),
        "the client's {} IDs differ from the {ENTRIES_PER_KIND} expected IDs",
        client_ids.len()
    );
}

#[tokio::test]
#[ignore = "needs Python tools; run scripts/test"]
async fn python_client_pages_through_more_than_ten_thousand_entries() {
    let server = TlsServer::start().await;
    let client = build_installed_program("API_PYTHON")
        .args([get_tool_path("page.py")])
        .args([&server.port])
        .args([&server.certificate_path]);
    let mut client_ids = client.args([&server.token]).run().await.parse_json_lines().remove(0);
    // The Python client reads the older half of a time range first, so its result needs sorting.
    client_ids["log_entries"]
        .as_array_mut()
        .unwrap()
        .sort_by(|left, right| right.as_str().cmp(&left.as_str()));
    assert_ids(&client_ids["log_entries"], LOG_ENTRY_PARITY);
    assert_ids(&client_ids["records"], AUDIT_RECORD_PARITY);
}

mod full {
    use super::*;

    #[tokio::test]
    #[ignore = "needs Go and Node.js; run scripts/test --full"]
    async fn go_and_javascript_clients_page_through_more_than_ten_thousand_entries() {
        let server = TlsServer::start().await;
        let go_client =
            build_installed_program("API_GO_CLIENT").env("SSL_CERT_FILE", &server.certificate_path);
        let client_ids =
            go_client.args([&server.port, &server.token]).run().await.parse_json_lines().remove(0);
        assert_ids(&client_ids["log_entries"], LOG_ENTRY_PARITY);
        assert_ids(&client_ids["records"], AUDIT_RECORD_PARITY);

        let javascript_client = Program::new("node")
            .args([get_tool_path("page.js")])
            .env("NODE_EXTRA_CA_CERTS", &server.certificate_path);
        assert_ids(
            &javascript_client.args([&server.port, &server.token]).run().await.parse_json_lines()[0]["log_entries"],
            LOG_ENTRY_PARITY,
        );
    }
}
