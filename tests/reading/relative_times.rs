//! Tests of ages, such as `7d`, in `since` and `until`.

use std::time::{Duration, SystemTime};

use annal_shared::{EntryId, Time};
use serde_json::{Value, json};

use crate::dev::{DevServer, get_entry_numbers};
use crate::harness::*;

const HOUR: Duration = Duration::from_secs(3600);

fn build_entry_with_age(entry_number: u32, age: Duration) -> Value {
    let entry_id = EntryId::from_parts(Time::from(SystemTime::now() - age), entry_number.into());
    build_sample_entry_with(entry_number, json!({"id": entry_id}))
}

/// Starts a server with the entries 1 to 4, which are 30 days, 3 days, 5 hours and 0 seconds old.
async fn start_server_with_entries() -> DevServer {
    let dev_server = DevServer::start().await;
    let entries = [720, 72, 5, 0].into_iter().zip(1..);
    dev_server
        .publish_entries(
            entries.map(|(age_hours, entry_number)| build_entry_with_age(entry_number, HOUR * age_hours)),
        )
        .await;
    dev_server
}

/// Returns the `next_cursor` of `page` as it would be if the first request had been sent 30 days earlier.
fn backdate_cursor(page: &Value) -> String {
    // The cursor starts with `t`, the time of the first request in Unix milliseconds, and `.`.
    let (origin_text, cursor_suffix) = page["next_cursor"].as_str().unwrap()[1..].split_once('.').unwrap();
    format!("t{}.{cursor_suffix}", origin_text.parse::<u128>().unwrap() - (HOUR * 720).as_millis())
}

#[tokio::test]
async fn the_api_and_the_commands_accept_ages() {
    let dev_server = start_server_with_entries().await;
    assert_eq!(dev_server.list_entry_numbers(&format!("{ENTRIES_PATH}?since=7d&limit=1")).await, [4, 3, 2]);
    assert_eq!(dev_server.list_entry_numbers(&format!("{ENTRIES_PATH}?since=1w&until=90m")).await, [3, 2]);
    assert_eq!(dev_server.get_json("stats?until=1d").await["total"], 2);
    dev_server.assert_bad_requests("entries", &["since=7", "since=1mo", "until=7d&since=1d"]).await;

    for (command_line, expected_numbers) in
        [("search note --since 7d --until 1h", [3, 2]), ("tail --no-follow --since 1d", [3, 4])]
    {
        let command_output =
            dev_server.build_annal_command(&format!("{command_line} --account acme")).run().await;
        assert_eq!(get_entry_numbers(&command_output.parse_json_lines()), expected_numbers, "{command_line}");
    }
}

#[tokio::test]
async fn a_cursor_retains_the_time_range_of_the_first_page() {
    let dev_server = start_server_with_entries().await;
    let list_cursor = backdate_cursor(&dev_server.get_json("entries?since=7d&limit=2").await);
    let list_page = dev_server.get_json(&format!("entries?since=7d&cursor={list_cursor}")).await;
    assert_eq!(get_entry_numbers(list_page["entries"].as_array().unwrap()), [2, 1]);

    // The entry was in the range when the reader started, and became older than `since` while the reader was stopped.
    let feed_cursor = backdate_cursor(&dev_server.get_json("feed?since=1d").await);
    dev_server.publish_entries([build_entry_with_age(5, HOUR * 48)]).await;
    dev_server.write_file("acme.cursor", &feed_cursor);
    let tail_command = "tail --account acme --no-follow --since 1d --cursor-file acme.cursor";
    let tail_output = dev_server.build_annal_command(tail_command).run().await;
    assert_eq!(get_entry_numbers(&tail_output.parse_json_lines()), [5]);

    let resume_request = dev_server
        .api_client
        .build_request(reqwest::Method::GET, "/v1/accounts/acme/feed?since=1d&cursor=now")
        .header("last-event-id", &feed_cursor);
    let feed_page = ApiResponse::from_request(resume_request).await.assert_status(200).json();
    assert_eq!(get_entry_numbers(feed_page["entries"].as_array().unwrap()), [5]);
}
