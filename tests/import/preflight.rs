//! A configuration error that would affect many events stops an import before anything is published.

use annal_ingest::files::Preflight;
use serde_json::json;

use super::{build_mapped_format, compress_gzip};
use crate::dev::{DevServer, collect_field};
use crate::harness::*;

const MAP: &str = "[entry]\ncreated_at = '.time'\nsource_id = '.id'\ntype = '\"login\"'\n";

#[test]
fn key_is_required_unless_it_is_optional_or_has_an_alternative() {
    let files =
        [r#"{"id":1,"time":1,"owner":null,"user":null}"#, r#"{"user":{"name":"Ada"}} {"late":1,"late":2}"#];
    for (expression, expected_paths) in [
        (".late", None),
        (".user.name", None),
        (".owner.name", None),
        (".usr?", None),
        (".usr // .late", None),
        (".late // .usr", None),
        (".usr // \"system\"", None),
        (".usr", Some("`.usr`")),
        (".usr.name", Some("`.usr`")),
        (".user.nme", Some("`.user.nme`")),
        (".usr // .login", Some("`.login` or `.usr`")),
    ] {
        let format = build_mapped_format(&format!("{MAP}summary = '{expression}'"));
        let mut preflight = Preflight::new(&format, false).unwrap();
        for file in files {
            preflight.check_file(|| Ok(file.as_bytes())).unwrap();
        }
        let message = preflight.finish().err().map(|error| error.to_string());
        let paths =
            message.as_deref().and_then(|message| message.strip_prefix("no event has ")?.split(',').next());
        assert_eq!(paths, expected_paths, "{expression}");
    }
}

#[tokio::test]
async fn key_that_no_event_has_stops_the_import_and_a_late_key_does_not() {
    let dev_server = DevServer::start().await;
    dev_server.write_file("map.toml", format!("{MAP}actor = {{ type = '\"user\"', id = '.user' }}"));
    // The events total 35 MiB, which exceeds the limit for buffering standard input in memory.
    let padding = "x".repeat(1024 * 1024);
    let events: String = (1..=35)
        .map(|id| format!("{{\"id\":{id},\"time\":1772600767,\"padding\":\"{padding}\"}}\n"))
        .collect();
    dev_server.write_file("events", &events);
    let build_import =
        |file: &str| dev_server.build_annal_command(&format!("import --account acme --map map.toml {file}"));

    for command in [build_import("events"), build_import("-").stdin(events.clone())] {
        command.run().await.assert_output(1, &["no event has `.user`", "nothing was published"]);
    }
    assert!(dev_server.list_entries(ENTRIES_PATH).await.is_empty());

    let last_event = json!({"id": 36, "time": 1772600767, "user": "pat"});
    let command_output = build_import("-").stdin(format!("{events}{last_event}")).run().await;
    assert_eq!(command_output.parse_json_lines()[0]["published"], 36);
    assert_eq!(dev_server.list_entries(ENTRIES_PATH).await[0]["actor"]["id"], "pat");
}

#[tokio::test]
async fn backslash_escape_in_the_last_row_stops_the_import_until_its_style_is_passed() {
    let dev_server = DevServer::start().await;
    let rows: String = (1..3000).map(|id| format!("{id},1772600767,a,7,9,\n")).collect();
    let last_row = r#"3000,1772600767,a,7,9,"{\"password\":\"hunter2\"}""#;
    let gzip_bytes =
        compress_gzip(&format!("id,created_at,action,user_id,object_id,details\n{rows}{last_row}"));
    let build_import = |flags: &str| {
        dev_server
            .build_annal_command(&format!("import --account acme --map table --mask password {flags}-"))
            .stdin(gzip_bytes.clone())
    };

    build_import("").run().await.assert_output(1, &["line 3001", "backslash", "--escape"]);
    assert!(dev_server.list_entries(ENTRIES_PATH).await.is_empty());

    assert_eq!(build_import("--escape backslash ").run().await.parse_json_lines()[0]["published"], 3000);
    assert_eq!(dev_server.list_entries(ENTRIES_PATH).await[0]["details"], json!({"password": "[masked]"}));
}

#[tokio::test]
async fn csv_that_produces_no_actor_under_a_sparse_map_is_refused() {
    let dev_server = DevServer::start().await;
    let build_import = |flags: &str, csv_text: &str| {
        dev_server
            .build_annal_command(&format!("import --account acme --map github {flags}-"))
            .stdin(csv_text.to_owned())
    };
    let csv_text = "action,created_at,login\nrepo.create,1772600767,\nrepo.destroy,1772600768,pat\n";

    build_import("", csv_text)
        .run()
        .await
        .assert_output(1, &["no row of the table produces an actor", "--allow-no-actor"]);
    assert!(dev_server.list_entries(ENTRIES_PATH).await.is_empty());

    build_import("--check --allow-no-actor ", csv_text).run().await.assert_success();
    build_import("", &csv_text.replace("login", "actor")).run().await.assert_success();
    assert_eq!(
        collect_field(&dev_server.list_entries(ENTRIES_PATH).await, "actor"),
        json!([{"type": "user", "id": "pat"}, null])
    );
}

#[tokio::test]
async fn reduced_event_is_counted_and_served_and_a_repeated_import_adds_nothing() {
    let dev_server = DevServer::start().await;
    let csv_text = format!(
        "id,created_at,action,user_id,object_id,note\na,1772600767,a,7,9,\nb,1772600768,a,7,9,{}\n",
        "x".repeat(300_000)
    );
    dev_server.write_file("table", csv_text);
    for _ in 0..2 {
        let command_output =
            dev_server.build_annal_command("import --account acme --map table table").run().await;
        command_output.assert_output(0, &["table: line 3: ", "1 entry was reduced", r#""reduced":1"#]);
    }
    assert_eq!(
        collect_field(&dev_server.list_entries(ENTRIES_PATH).await, "reduced"),
        json!([["too_large"], null])
    );
    assert_eq!(dev_server.build_annal_command("rejected list").run().await.assert_success(), "");
}

#[test]
fn table_map_requires_an_optional_key_only_if_an_event_has_a_probable_substitute() {
    let format = build_mapped_format("table");
    for (members, missing_key) in [
        (r#""user_id":7"#, None),
        (r#""user_id":7,"ip":"::1","session_id":"s","object_type":null"#, None),
        (r#""summary":"nightly""#, None),
        (r#""user_id":7,"ojbect_id":4"#, Some("object_id")),
        (r#""user_id":7,"objectId":4"#, Some("object_id")),
        (r#""user_id":7,"target_id":4"#, Some("object_id")),
        (r#""user_id":7,"object_type":"doc","doc":4"#, Some("object_id")),
        (r#""by":7"#, Some("user_id")),
    ] {
        let event_json_prefix = r#"{"id":1,"created_at":1772600767,"action":"login""#;
        let file = format!("{event_json_prefix}}}\n{event_json_prefix},{members}}}");
        let mut preflight = Preflight::new(&format, false).unwrap();
        preflight.check_file(|| Ok(file.as_bytes())).unwrap();
        let message = preflight.finish().err().map(|error| error.to_string());
        assert_eq!(
            message.as_deref().and_then(|message| message.split('`').nth(1)?.strip_prefix('.')),
            missing_key,
            "{members}"
        );
    }
}
