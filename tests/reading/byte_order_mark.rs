//! `annal export` adds a byte order mark (BOM) to a `.csv` file, for Excel. Other CSV exports have a BOM only
//! on request.

use annal_client::{Client, ExportFormat, Query};
use serde_json::json;

use crate::dev::{DevServer, collect_field};
use crate::harness::*;

const BOM: &str = "\u{feff}";
const CSV_PATH: &str = "/v1/accounts/acme/export?format=csv";

/// Starts a server that has one entry with non-ASCII text, and returns it with its default CSV export.
async fn start_server_with_entry() -> (DevServer, String) {
    let dev_server = DevServer::start().await;
    dev_server.publish_entries([build_sample_entry_with(1, json!({"summary": "Zoë"}))]).await;
    let csv = dev_server.api_client.get(CSV_PATH).await.assert_status(200).body_text;
    (dev_server, csv)
}

fn read_file(dev_server: &DevServer, file_name: &str) -> String {
    std::fs::read_to_string(dev_server.working_directory.path().join(file_name)).unwrap()
}

#[tokio::test]
async fn api_adds_a_bom_only_on_request() {
    let (dev_server, csv) = start_server_with_entry().await;
    assert!(csv.starts_with("\"id\",") && csv.contains("Zoë"), "{csv}");
    for (parameter, expected_prefix) in [("", ""), ("&bom=false", ""), ("&bom=true", BOM)] {
        let request =
            dev_server.api_client.build_request(reqwest::Method::GET, &format!("{CSV_PATH}{parameter}"));
        let body = request.send().await.unwrap().bytes().await.unwrap();
        assert_eq!(body, format!("{expected_prefix}{csv}"), "{parameter}");
    }
    dev_server
        .assert_bad_requests("export", &["bom=true", "bom=true&format=ndjson", "bom=yes&format=csv"])
        .await;
}

#[tokio::test]
async fn client_adds_a_bom_only_to_csv() {
    let (dev_server, csv) = start_server_with_entry().await;
    let ndjson = dev_server.api_client.get("/v1/accounts/acme/export").await.assert_status(200).body_text;
    let client = Client::new([&dev_server.api_client.url], &read_file(&dev_server, ".annal/token")).unwrap();
    for (format, expected_body) in
        [(ExportFormat::Csv, format!("{BOM}{csv}")), (ExportFormat::Ndjson, ndjson)]
    {
        let mut export = client.export(&Query::new("acme"), format).await.unwrap().with_bom();
        let mut body = Vec::new();
        while let Some(chunk) = export.chunk().await.unwrap() {
            body.extend(chunk);
        }
        assert_eq!(body, expected_body.as_bytes());
        assert_eq!(export.entries(), 1);
    }
}

#[tokio::test]
async fn export_command_adds_a_bom_to_a_csv_file_and_not_to_standard_output() {
    let (dev_server, csv) = start_server_with_entry().await;
    let run_export = async |flags: &str| {
        dev_server.build_annal_command(&format!("export --account acme {flags}")).run().await
    };
    for (flags, file_name, expected_prefix) in [
        ("", "a.csv", BOM),
        ("", "b.CSV", BOM),
        (" --no-bom", "c.csv", ""),
        (" --format csv", "d.txt", ""),
        (" --format csv --bom", "e.txt", BOM),
    ] {
        run_export(&format!("--output {file_name}{flags}")).await.assert_output(0, &["Exported 1 entry"]);
        assert_eq!(read_file(&dev_server, file_name), format!("{expected_prefix}{csv}"), "{file_name}");
    }
    assert_eq!(run_export("--format csv").await.stdout, csv);
    assert_eq!(run_export("--format csv --bom").await.stdout, format!("{BOM}{csv}"));

    run_export("--format ndjson --output f.csv").await.assert_success();
    assert!(read_file(&dev_server, "f.csv").starts_with('{'));
    run_export("--bom").await.assert_output(1, &["--bom applies only to CSV"]);
}

#[tokio::test]
async fn exported_file_with_a_bom_can_be_imported() {
    let (dev_server, _) = start_server_with_entry().await;
    dev_server.build_annal_command("export --account acme --output acme.csv").run().await.assert_success();
    assert!(read_file(&dev_server, "acme.csv").starts_with(BOM));
    // `id` is the first column, so its name follows the byte order mark.
    dev_server.write_file(
        "map.toml",
        "[entry]\ntype = '.type'\ncreated_at = '.created_at'\nsource_id = '.id'\nsummary = '.summary'\n",
    );

    dev_server
        .build_annal_command("import --account copy --map map.toml acme.csv")
        .run()
        .await
        .assert_success();

    let entries = dev_server.list_entries("/v1/accounts/copy/entries").await;
    assert_eq!(collect_field(&entries, "summary"), json!(["Zoë"]));
    assert_eq!(collect_field(&entries, "source_id"), json!([build_sample_id(1)]));
}
