//! The cursors that Annal 0.1.0 returned for its SQLite fixture continue at the same entry after an upgrade.

use super::fixtures::{SQLITE_FILE_NAME, get_version_1_fixture_path, load_sqlite};
use crate::dev::{collect_field, get_entry_numbers};
use crate::harness::*;

const FEED_CURSOR_AFTER_ENTRY_2: &str = "fZGU0NjAxYTowPTNXvRnb";
const FEED_CURSOR_AT_END: &str = "fZDU4ZWY2ZGE6MD0zIGRlNDYwMWE6MD03LEKEmg";

#[tokio::test]
async fn version_1_list_and_feed_cursors_continue_after_an_upgrade() {
    let dev_server = load_sqlite(&get_version_1_fixture_path(SQLITE_FILE_NAME)).await;
    let read_page = async |path: &str| {
        let response = dev_server.api_client.get(&format!("/v1/accounts/acme/{path}")).await;
        response.assert_status(200).json()["entries"].as_array().unwrap().clone()
    };
    for (path, expected_numbers) in [
        ("entries?order=asc&cursor=asc.01HK153YYG0000000000000002", [3, 4]),
        ("entries?cursor=desc.01HK153ZXR0000000000000003", [2, 1]),
        ("timelines/service/checkout?cursor=desc.01HK1540X00000000000000004", [3, 1]),
    ] {
        assert_eq!(get_entry_numbers(&read_page(path).await), expected_numbers, "{path}");
    }

    let feed_entries = read_page(&format!("feed?cursor={FEED_CURSOR_AFTER_ENTRY_2}")).await;
    assert_eq!(get_entry_numbers(&feed_entries), [3, 4]);
    let expected_types =
        serde_json::json!(["note", "note", "annal.floor", "annal.redaction", "annal.redaction"]);
    assert_eq!(collect_field(&feed_entries, "type"), expected_types);

    dev_server.publish_entries([build_sample_entry(5)]).await;
    let new_entries = read_page(&format!("feed?cursor={FEED_CURSOR_AT_END}")).await;
    assert_eq!(collect_field(&new_entries, "id"), serde_json::json!([build_sample_id(5)]));
}
