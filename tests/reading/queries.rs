//! Tests of the query language on every route and command. They run the worked examples of docs/queries.md.

use serde_json::{Value, json};

use super::ACME_PATH;
use crate::dev::{DevServer, get_entry_numbers};
use crate::harness::*;

const MANUAL: &str = include_str!("../../docs/queries.md");

/// Starts a server with the manual's example entries, numbered from 1.
async fn start_server_with_examples() -> DevServer {
    let (_, examples_text) = MANUAL.split_once("```json\n").unwrap();
    let entries =
        examples_text.lines().take_while(|line| *line != "```").zip(1..).map(|(line, entry_number)| {
            let mut entry: Value = serde_json::from_str(line).unwrap();
            entry["id"] = build_sample_id(entry_number).into();
            entry["account"] = "acme".into();
            entry
        });
    let dev_server = DevServer::start().await;
    dev_server.publish_entries(entries).await;
    dev_server
}

/// Returns each query of the manual's table of incident questions, with the numbers of the entries that it finds.
fn read_worked_examples() -> Vec<(&'static str, Vec<u32>)> {
    let (_, table_text) = MANUAL.split_once("| Question | `q` | Entries |\n|---|---|---|\n").unwrap();
    let parse_row = |row_text: &'static str| {
        let cells: Vec<_> = row_text.split('|').map(str::trim).collect();
        (cells[2].trim_matches('`'), cells[3].split(", ").map(|number| number.parse().unwrap()).collect())
    };
    let examples: Vec<_> = table_text.lines().take_while(|line| !line.is_empty()).map(parse_row).collect();
    assert!(examples.len() >= 10, "docs/queries.md has {} examples, expected at least 10", examples.len());
    examples
}

#[tokio::test]
async fn every_route_returns_the_entries_that_the_manual_lists() {
    let dev_server = start_server_with_examples().await;
    for (query_text, expected_numbers) in read_worked_examples() {
        let query_parameter = format!("q={}", percent_encode(query_text));
        for route in ["entries?order=asc&", "feed?"] {
            let page = dev_server.get_json(&format!("{route}{query_parameter}")).await;
            assert_eq!(
                get_entry_numbers(page["entries"].as_array().unwrap()),
                expected_numbers,
                "{route}{query_text}"
            );
        }
        let stats = dev_server.get_json(&format!("stats?{query_parameter}")).await;
        assert_eq!(stats["total"], expected_numbers.len(), "stats of {query_text}");
        let export = dev_server
            .api_client
            .get(&format!("{ACME_PATH}/export?{query_parameter}"))
            .await
            .assert_status(200);
        assert_eq!(export.body_text.lines().count(), expected_numbers.len(), "export of {query_text}");
    }
    assert_eq!(
        dev_server.list_entry_numbers(&format!("{ACME_PATH}/timelines/user/U7?q=details.role:*")).await,
        [3]
    );
}

#[tokio::test]
async fn the_type_parameter_accepts_prefixes_as_alternatives() {
    let dev_server = start_server_with_examples().await;
    for (parameters, expected_numbers) in [
        ("type=user.*", &[1, 2, 3][..]),
        ("type=user.l*&type=job.failed", &[1, 2, 6]),
        ("type=user.*&q=outcome:failure+OR+type:job.failed", &[1]),
        ("type=*&outcome=failure", &[1, 6]),
        ("type=user", &[]),
    ] {
        let actual_numbers =
            dev_server.list_entry_numbers(&format!("{ENTRIES_PATH}?order=asc&{parameters}")).await;
        assert_eq!(actual_numbers, expected_numbers, "{parameters}");
    }
}

#[tokio::test]
async fn commands_accept_a_leading_negation_but_not_a_flag_as_the_query() {
    let dev_server = start_server_with_examples().await;
    for (command_line, expected_numbers) in [
        ("search -type:user.* outcome:failure --account acme", &[6][..]),
        ("search --account acme -- --export", &[6]),
        ("search --account acme --q=--export", &[6]),
        ("search --account acme login OR refund --q U7", &[4]),
        ("tail --account acme --from-start --no-follow --type user.* -q -outcome:failure", &[2, 3]),
    ] {
        let command_output = dev_server.build_annal_command(command_line).run().await;
        assert_eq!(get_entry_numbers(&command_output.parse_json_lines()), expected_numbers, "{command_line}");
    }
    for command_line in
        ["redact --account acme --reason why --yes -q --all", "search --sinse 7d --account acme"]
    {
        dev_server.build_annal_command(command_line).run().await.assert_output(2, &["found a flag"]);
    }

    let redact_command = "redact --account acme --reason why --yes -q ip:203.0.113.0/24";
    dev_server
        .build_annal_command(redact_command)
        .run()
        .await
        .assert_output(0, &["the content of 2 entries"]);
    assert_eq!(dev_server.get_json("entries?q=203.0.113.*+OR+python").await["entries"], json!([]));
}

#[tokio::test]
async fn the_error_for_a_malformed_query_has_its_offset() {
    let dev_server = DevServer::start().await;
    for route in ["entries", "timelines/user/U7", "feed", "stats", "export"] {
        let path = format!("{ACME_PATH}/{route}?q={}", percent_encode("é (a OR b"));
        let problem = dev_server.api_client.get(&path).await.assert_status(400).json();
        assert_eq!([&problem["parameter"], &problem["offset"]], [&json!("q"), &json!(2)], "{route}");
        assert_eq!(problem["detail"], "`q` is invalid at column 3: this group has no closing `)`", "{route}");
    }
    let command_output = dev_server.build_annal_command("search --account acme é (a OR b").run().await;
    command_output.assert_output(1, &["column 3", "\n  é (a OR b\n    ^"]);
}
