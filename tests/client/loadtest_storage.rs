//! The storage benchmarks of `annal-loadtest`, on small workloads.

use super::loadtest::build_loadtest;

const CLEAN_REMAINDER: &str =
    "entries of account-1 remain: 0 lost, 0 served twice, 0 resurrected, 0 differences";

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn live_traffic_leaves_only_the_entries_above_the_last_floor() {
    let live_options = "--live-rate 500 --live-duration 2s --floor-interval 1s --floor-age 1h";
    let options =
        format!("run --preset application --entries 500 --spread 1d --skip reads,check {live_options}");
    build_loadtest(&options).run().await.assert_output(0, &["(400 in all) probed", CLEAN_REMAINDER]);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn prune_step_deletes_the_requested_fraction_of_the_backlog() {
    let options = "run --preset cloudtrail --entries 1000 --seconds 1 --skip visible --prune 0.25";
    build_loadtest(options).run().await.assert_output(0, &["(250 records in", CLEAN_REMAINDER]);
}

mod full {
    use serde_json::Value;

    use super::*;

    #[tokio::test]
    #[ignore = "needs Kafka, PostgreSQL and chdb; run scripts/test --full"]
    async fn clickhouse_and_annal_return_the_same_answers() {
        let python = std::env::var("CLICKHOUSE_PYTHON").unwrap_or_else(|_| "python3".to_owned());
        let directory = tempfile::tempdir().unwrap();
        let build_comparison = |preset: &str, file_options: &str| {
            build_loadtest(&format!(
                "clickhouse --preset {preset} --entries 5000 --query-time 0s {file_options}"
            ))
            .args(["--python", &python])
            .current_dir(directory.path())
        };
        for preset in ["application", "cloudtrail"] {
            build_comparison(preset, "--out results.json").run().await.assert_output(0, &[" 0 differences"]);
        }

        let results_path = directory.path().join("results.json");
        let mut results: Value = serde_json::from_slice(&std::fs::read(&results_path).unwrap()).unwrap();
        let answers = results["annal"]["answers"].as_object().unwrap();
        assert_eq!(answers.len(), 8, "{answers:?}");
        assert!(answers.values().all(|case_answers| case_answers[0] != ""), "{answers:?}");
        results["clickhouse"]["JSON"]["answers"]["path_count"][0] = "-1".into();
        std::fs::write(&results_path, results.to_string()).unwrap();
        let changed_output = build_comparison("cloudtrail", "--with results.json").run().await;
        changed_output.assert_output(1, &[" 1 differences", "of path_count"]);
        let mismatched_output = build_comparison("application", "--with results.json").run().await;
        mismatched_output.assert_output(1, &["omit --with"]);
    }
}
