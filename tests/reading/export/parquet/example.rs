//! Runs the query in `examples/duckdb`.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::query_duckdb;
use crate::dev::DevServer;
use crate::harness::*;

const EXAMPLE_SQL: &str = include_str!("../../../../examples/duckdb/time_to_acknowledge.sql");

/// Exports the account `acme`, and returns the rows of the example's query.
async fn run_example(dev_server: &DevServer) -> Vec<Value> {
    let export = dev_server.build_annal_command("export --account acme --output entries.parquet");
    export.run().await.assert_success();
    query_duckdb(&dev_server.working_directory, EXAMPLE_SQL).await
}

/// Builds an incident's entries. `steps` is a comma-separated list of `SECOND TYPE [OUTCOME]`.
fn build_incident_entries(incident_index: usize, teams: &[&str], steps: &str) -> Vec<Value> {
    let mut related = vec![json!({"type": "service", "id": "checkout"})];
    related.extend(teams.iter().map(|team| json!({"type": "team", "id": team})));
    let build_entry = |step: &str| {
        let step_fields: Vec<_> = step.split(' ').collect();
        json!({
            "account": "acme",
            "created_at": get_entry_time(step_fields[0].parse().unwrap()),
            "type": step_fields[1],
            "outcome": step_fields.get(2),
            "subject": {"type": "incident", "id": format!("P{incident_index}")},
            "related": related,
        })
    };
    steps.split(", ").map(build_entry).collect()
}

#[tokio::test]
#[ignore = "needs DuckDB; run scripts/test"]
async fn example_ignores_failed_actions_and_measures_a_reopened_incident_again() {
    let dev_server = DevServer::start().await;
    // Each comment has the expected times to acknowledge, in seconds.
    let incidents: [(&[&str], &str); 9] = [
        // 30
        (&["payments"], "0 trigger, 2 notify success, 30 acknowledge, 40 acknowledge, 90 resolve"),
        // 100
        (&["payments"], "0 trigger, 10 acknowledge failure, 20 trigger, 100 acknowledge success"),
        // 20 and 250
        (
            &["payments"],
            "0 trigger, 20 acknowledge, 50 resolve, 60 acknowledge, 100 trigger, 350 acknowledge",
        ),
        // None, and 7 after the incident is reopened
        (&["identity"], "0 trigger, 50 resolve, 100 trigger, 107 acknowledge, 200 resolve"),
        // 60
        (&["identity"], "0 trigger, 10 resolve failure, 20 trigger, 60 acknowledge"),
        // 5, for both teams
        (&["identity", "platform"], "0 trigger, 5 acknowledge"),
        // None
        (&["messaging"], "0 trigger, 5 acknowledge failure, 10 resolve, 15 acknowledge"),
        // No row, because the export has no trigger
        (&["discovery"], "5 acknowledge, 10 resolve"),
        // 9
        (&[], "0 trigger, 9 acknowledge"),
    ];
    for (incident_index, (teams, steps)) in incidents.into_iter().enumerate() {
        dev_server.publish_entries(build_incident_entries(incident_index, teams, steps)).await;
    }

    let columns = ["team", "triggered", "acknowledged", "mean_seconds", "median_seconds", "max_seconds"];
    let rows = run_example(&dev_server).await;
    let row_values: Vec<_> = rows.iter().map(|row| json!(columns.map(|column| &row[column]))).collect();
    let expected_values = [
        json!(["identity", 4, 3, 24.0, 7.0, 60.0]),
        json!(["messaging", 1, 0, null, null, null]),
        json!(["payments", 4, 4, 100.0, 65.0, 250.0]),
        json!(["platform", 1, 1, 5.0, 5.0, 5.0]),
        json!([null, 1, 1, 9.0, 9.0, 9.0]),
    ];
    assert_eq!(row_values, expected_values);
}

#[tokio::test]
#[ignore = "needs DuckDB; run scripts/test"]
async fn example_finds_the_team_and_acknowledgement_of_each_demo_incident() {
    let dev_server = DevServer::start_in(TempDir::new().unwrap(), &["--demo"]).await;
    let rows = run_example(&dev_server).await;
    assert!(rows.iter().all(|row| row["team"].is_string()), "{rows:?}");
    // The demo's history has 61 incidents, and the demo adds more while it runs.
    let acknowledged_count: u64 = rows.iter().map(|row| row["acknowledged"].as_u64().unwrap()).sum();
    assert!(acknowledged_count >= 61, "{rows:?}");
}
