//! Splunk HEC, Datadog and OTLP deliveries to an OpenTelemetry Collector.

use std::net::TcpListener;

use annal_destinations::{Message, Outcome};
use annal_shared::destination_settings::DestinationKind::{Datadog, Otlp, Splunk};
use serde_json::{Value, json};

use super::{build_message, build_served_entry, create_default_sender, get_required_variable, parse_json};
use crate::harness::{Program, build_sample_id, get_entry_time, wait_until};

const ENTRY_COUNT: u32 = 500;

/// Returns the log records in the complete lines of a file exporter's output.
fn parse_log_records(output_text: &str) -> Vec<Value> {
    let get_items = |value: &Value, key: &str| value[key].as_array().unwrap().clone();
    (output_text.split_inclusive('\n').filter(|line| line.ends_with('\n')))
        .flat_map(|line| get_items(&parse_json(line), "resourceLogs"))
        .flat_map(|resource_logs| get_items(&resource_logs, "scopeLogs"))
        .flat_map(|scope_logs| get_items(&scope_logs, "logRecords"))
        .collect()
}

#[tokio::test]
#[ignore = "needs an OpenTelemetry Collector; run scripts/test --full"]
async fn collector_receives_every_entry_from_splunk_datadog_and_otlp_destinations() {
    let directory = tempfile::tempdir().unwrap();
    let output_path = directory.path().join("logs.ndjson");
    let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let endpoints = listeners.map(|listener| listener.local_addr().unwrap().to_string());
    let config = json!({
        "receivers": {
            "splunk_hec": {"endpoint": endpoints[0]},
            "datadog": {"endpoint": endpoints[1]},
            "otlp": {"protocols": {"http": {"endpoint": endpoints[2]}}},
        },
        "exporters": {"file": {"path": output_path, "flush_interval": "50ms"}},
        "service": {
            "telemetry": {"metrics": {"level": "none"}},
            "pipelines": {"logs": {"receivers": ["splunk_hec", "datadog", "otlp"], "exporters": ["file"]}},
        },
    });
    std::fs::write(directory.path().join("config.yaml"), config.to_string()).unwrap();
    let program = Program::new(&get_required_variable("OTLP_COLLECTOR")).args(["--config", "config.yaml"]);
    let collector = program.current_dir(&directory).start();
    collector.wait_for_log_line(&["Everything is ready"]).await;

    let fields = json!({"summary": "\"Größe\"\n🙂", "details": {"level": 2}, "timestamp": 1});
    let entries: Vec<_> =
        (0..ENTRY_COUNT).map(|entry_number| build_served_entry(entry_number, fields.clone())).collect();
    let mut previous_record_count = 0;
    for (kind, endpoint) in [Splunk, Datadog, Otlp].into_iter().zip(endpoints) {
        let sender = create_default_sender(kind, &format!("http://{endpoint}"));
        let started_nanos = jiff::Timestamp::now().as_nanosecond() - 1_000_000;
        assert_eq!(sender.send_message(build_message(&entries)).await, Outcome::Delivered, "{kind}");
        assert_eq!(sender.send_message(Message::Test).await, Outcome::Delivered, "{kind}");
        let mut records = wait_until("the exported log records", async || {
            let output_bytes = std::fs::read(&output_path).ok()?;
            let records =
                parse_log_records(&String::from_utf8_lossy(&output_bytes)).split_off(previous_record_count);
            (records.len() == entries.len() + 1).then_some(records)
        })
        .await;
        previous_record_count += records.len();

        let test_record = records.pop().unwrap();
        assert!(test_record.to_string().contains("annal.test"), "{kind}: {test_record}");
        for (entry_number, record) in (0..).zip(&records) {
            let record_text = record.to_string();
            for expected_text in [build_sample_id(entry_number).as_str(), "Größe", "level"] {
                assert!(record_text.contains(expected_text), "{kind}: no {expected_text} in {record_text}");
            }
            let record_nanos: i128 = record["timeUnixNano"].as_str().unwrap().parse().unwrap();
            if kind == Datadog {
                assert!(record_nanos >= started_nanos, "expected the delivery time in {record_text}");
            } else {
                assert_eq!(
                    record_nanos / 1_000_000,
                    i128::from(get_entry_time(entry_number).millis()),
                    "{kind}"
                );
            }
            if kind == Otlp {
                assert_eq!(record["body"]["stringValue"], entries[entry_number as usize]);
            }
        }
    }
}
