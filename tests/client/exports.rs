//! `annal export`.

use std::path::Path;

use axum::body::Body;
use futures_util::{StreamExt, stream};
use rustix::process::Signal;
use serde_json::Value;

use super::mock_servers::{MockRegionServer, SwitchableProxy, build_response};
use crate::dev::{DevServer, get_entry_numbers};
use crate::harness::{build_sample_entries, wait_until};

fn list_file_names(directory: &Path) -> Vec<String> {
    let names = std::fs::read_dir(directory).unwrap().map(|file| file.unwrap().file_name());
    names.map(|name| name.into_string().unwrap()).collect()
}

/// Starts a server whose responses send `body_prefix` and then stall indefinitely.
async fn start_stalling_server(body_prefix: &'static str) -> MockRegionServer {
    let build_body =
        move || Body::from_stream(stream::iter([std::io::Result::Ok(body_prefix)]).chain(stream::pending()));
    MockRegionServer::new(move |_| build_response(0, build_body())).await
}

#[tokio::test]
async fn export_writes_ndjson_or_csv_to_a_pipe_or_a_file() {
    let dev_server = DevServer::start().await;
    dev_server.publish_entries(build_sample_entries(0..1200)).await;

    let stdout_export = dev_server.build_annal_command("export --account acme --order asc").run().await;
    assert_eq!(get_entry_numbers(&stdout_export.parse_json_lines()), Vec::from_iter(0..1200));

    let file_export =
        dev_server.build_annal_command("export --account acme -q 11* --output found.csv").run().await;
    // The prefix `11` matches the numbers 11, 110 to 119, and 1100 to 1199.
    file_export.assert_output(0, &["Exported 111 entries to found.csv"]);
    let mut csv_reader =
        csv::Reader::from_path(dev_server.working_directory.path().join("found.csv")).unwrap();
    assert_eq!(csv_reader.records().map(Result::unwrap).count(), 111);

    dev_server
        .build_annal_command("export --account acme --output missing/all")
        .run()
        .await
        .assert_output(1, &["cannot write missing/all"]);
}

#[tokio::test]
async fn export_that_disconnects_between_rows_fails_and_leaves_unparsable_output() {
    for (format, rows) in [("ndjson", "{\"id\":1}\n"), ("csv", "\"id\",\"type\"\r\n\"1\",\"a\nb\"\r\n")] {
        let querier = start_stalling_server(rows).await;
        let proxy = SwitchableProxy::new().await;
        proxy.set_target(Some(&querier.url));
        let export = querier.build_annal_command(&format!("export --account acme --format {format}"));
        let export = export.env("ANNAL_URL", &proxy.url).start();
        wait_until("the rows", async || (export.read_stdout() == rows).then_some(())).await;

        proxy.set_target(None);

        wait_until("the error", async || export.read_log().contains("stopped after 1 entry").then_some(()))
            .await;
        let exported_text = export.read_stdout();
        let is_parsable = match format {
            "csv" => csv::Reader::from_reader(exported_text.as_bytes()).records().all(|row| row.is_ok()),
            _ => exported_text.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()),
        };
        assert!(!is_parsable, "expected invalid {format}, got {exported_text}");
        assert_eq!(export.wait_for_exit().await.0, Some(1));
    }
}

#[tokio::test]
async fn truncated_or_interrupted_export_leaves_the_output_file_unchanged() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("all"), "previous export").unwrap();
    let build_export = |querier: &MockRegionServer| {
        querier.build_annal_command("export --account acme --output all").current_dir(&directory)
    };
    let is_file_unchanged = || {
        list_file_names(directory.path()) == ["all"]
            && std::fs::read(directory.path().join("all")).unwrap() == b"previous export"
    };

    let truncating_proxy = MockRegionServer::new(|_| build_response(0, "{\"id\":1}\n{\"id")).await;
    build_export(&truncating_proxy).run().await.assert_output(1, &["cut short", "after 1 entry"]);
    assert!(is_file_unchanged());

    let interrupted_export = build_export(&start_stalling_server("{\"id\":1}\n").await).start();
    wait_until("the partial file", async || (list_file_names(directory.path()).len() == 2).then_some(()))
        .await;
    interrupted_export.send_signal(Signal::INT);
    assert_eq!(interrupted_export.wait_for_exit().await.0, Some(1));
    assert!(is_file_unchanged());
}

#[tokio::test]
async fn parquet_response_without_a_complete_footer_fails_and_leaves_no_file() {
    const EXPORT_COMMAND: &str = "export --account acme --output entries.parquet";
    let dev_server = DevServer::start().await;
    dev_server.publish_entries(build_sample_entries(0..3)).await;
    dev_server.build_annal_command(EXPORT_COMMAND).run().await.assert_output(0, &["Exported 3 entries"]);
    let file_bytes = std::fs::read(dev_server.working_directory.path().join("entries.parquet")).unwrap();

    let output_directory = tempfile::tempdir().unwrap();
    // The first 4 bytes equal the last 4 bytes of a complete file.
    for received_length in [0, 4, file_bytes.len() / 2, file_bytes.len() - 1] {
        let received_bytes = file_bytes[..received_length].to_vec();
        let truncating_proxy =
            MockRegionServer::new(move |_| build_response(0, received_bytes.clone())).await;
        let export = truncating_proxy.build_annal_command(EXPORT_COMMAND).current_dir(&output_directory);
        export.run().await.assert_output(1, &["without a Parquet footer"]);
        assert_eq!(list_file_names(output_directory.path()), [""; 0], "received_length is {received_length}");
    }
}
