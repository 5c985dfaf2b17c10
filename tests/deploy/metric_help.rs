//! Every metric has `# HELP` text.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::harness::*;

const HELP_TABLE_PATH: &str = "crates/server/src/metric_help.rs";

fn list_rust_files(directory: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for directory_entry in std::fs::read_dir(directory).unwrap() {
        let path = directory_entry.unwrap().path();
        if path.is_dir() {
            files.extend(list_rust_files(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    files
}

/// Returns the string literals of `source` that have the form of a metric's name.
fn find_metric_names(source: &str) -> BTreeSet<String> {
    let is_metric_name = |literal: &&str| {
        literal.starts_with("annal_")
            && literal.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    source.split('"').filter(is_metric_name).map(str::to_owned).collect()
}

/// This test reads the source code, because some metrics are exported only after a failure.
#[test]
fn help_table_lists_exactly_the_metrics_that_the_programs_record() {
    let repository_root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let table_path = repository_root.join(HELP_TABLE_PATH);
    let mut recorded_names = BTreeSet::new();
    for directory in ["cli/src", "crates", "creator/src", "querier/src"] {
        for path in list_rust_files(&repository_root.join(directory)) {
            let source = std::fs::read_to_string(&path).unwrap();
            let has_metric_macro =
                ["counter!", "gauge!", "histogram!"].iter().any(|macro_name| source.contains(macro_name));
            if has_metric_macro && path != table_path {
                recorded_names.extend(find_metric_names(&source));
            }
        }
    }
    let described_names = find_metric_names(&std::fs::read_to_string(table_path).unwrap());
    assert!(recorded_names.contains("annal_lag_seconds"));
    assert_eq!(Vec::from_iter(recorded_names.symmetric_difference(&described_names)), [""; 0]);
}

#[tokio::test]
async fn every_exported_metric_has_help_text() {
    let working_directory = TempDir::new().unwrap();
    let server =
        build_annal_command(&["dev"]).env("ANNAL_LOG", "info").current_dir(&working_directory).start();
    server.wait_for_api().await.get("/healthz").await.assert_status(200);
    server.wait_for_metric("annal_ready", &[], |_| true).await;

    let metrics = server.get_metrics().await;

    let list_metric_names = |prefix: &str| -> BTreeSet<&str> {
        metrics.lines().filter_map(|line| Some(line.strip_prefix(prefix)?.split_once(' ')?.0)).collect()
    };
    let exported_names = list_metric_names("# TYPE ");
    for name in ["annal_reads_refused_total", "annal_http_connections", "annal_http_request_seconds"] {
        assert!(exported_names.contains(name), "{name} is not exported");
    }
    assert_eq!(list_metric_names("# HELP "), exported_names);
}
