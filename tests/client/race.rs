//! The benchmark `annal-loadtest race` on a small backlog, with every system under test that `--sides` can select.

mod full {
    use serde_json::Value;

    use crate::client::loadtest::build_loadtest;

    #[tokio::test]
    #[ignore = "needs Kafka, PostgreSQL, Java and Maven; run scripts/test --full"]
    async fn every_system_stores_all_entries_and_its_results_are_saved_and_charted() {
        let directory = tempfile::tempdir().unwrap();
        let build_benchmark_command = |options: &str| {
            build_loadtest(&format!("race --accounts 20 --seconds 1 --clients 2 {options}"))
                .current_dir(directory.path())
        };
        let read_output_file = |name| std::fs::read_to_string(directory.path().join(name)).unwrap();
        let read_results = || serde_json::from_str::<Value>(&read_output_file("race.json")).unwrap();

        // The systems under test run in three invocations, so that none exceeds the harness's timeout for a program.
        let benchmark_output =
            build_benchmark_command("--entries 5000 --runs 2 --sides insert-select,pages --out race.json")
                .run()
                .await;
        benchmark_output.assert_output(0, &["readable, against INSERT", "p99 at half the load"]);
        for system in ["peer", "peer-text"] {
            let options = "--entries 5000 --runs 1 --with race.json --out race.json --chart race.svg";
            build_benchmark_command(&format!("{options} --sides {system}"))
                .run()
                .await
                .assert_output(0, &["readable, against the sink"]);
        }

        let results = read_results();
        let runs = results["runs"].as_object().unwrap();
        assert_eq!(runs.len(), 7, "{results}");
        for (series_name, series_runs) in runs {
            let series_runs = series_runs.as_array().unwrap();
            assert_eq!(
                series_runs.len(),
                if series_name.starts_with("peer") { 1 } else { 2 },
                "{series_name}"
            );
            assert!(
                series_runs.iter().all(|run_result| run_result["per_second"].as_f64().unwrap() > 0.0),
                "{series_name}"
            );
        }
        let get_disk_bytes_per_entry =
            |series_name: &str| runs[series_name][0]["disk_bytes"].as_f64().unwrap();
        assert!(
            get_disk_bytes_per_entry("peer") > 560.0
                && get_disk_bytes_per_entry("peer_text") > get_disk_bytes_per_entry("peer"),
            "{results}"
        );
        assert!(get_disk_bytes_per_entry("searchable") > 10.0, "{results}");
        assert!(results["statements"]["peer"].as_str().unwrap().contains("UNNEST"), "{results}");
        // Each bar of the chart is one `rect` element.
        assert_eq!(read_output_file("race.svg").matches("<rect").count(), 6);

        let mismatched_output =
            build_benchmark_command("--entries 4000 --with race.json --out race.json").run().await;
        mismatched_output.assert_output(1, &["does not compare"]);
        assert_eq!(read_results(), results);
    }
}
