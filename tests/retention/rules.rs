//! Tests of stored retention rules, against `annal dev`.

use serde_json::json;

use super::{list_readable_numbers, list_stored_numbers, run_command, start_with_entries};
use crate::dev::collect_field;

#[tokio::test]
async fn the_default_rule_does_not_reach_an_account_with_a_longer_rule() {
    let dev_server = start_with_entries().await;
    run_command(&dev_server, "retention set --default --keep 30d").await;
    run_command(&dev_server, "retention set --account acme --keep 50y").await;
    let rules = dev_server.build_annal_command("retention list").run().await.parse_json_lines();
    assert_eq!(collect_field(&rules, "keep"), json!(["30d", "50y"]));

    let output = run_command(&dev_server, "retention apply --grace 0s").await;
    run_command(&dev_server, "prune --all-accounts --keep 1d --grace 0s --yes").await;

    assert_eq!(output["entry_count"], 4);
    assert_eq!(output["accounts"]["acme"]["retained_count"], 4);
    assert_eq!(list_readable_numbers(&dev_server, "acme").await, [1, 2, 3, 4]);
    assert_eq!(list_stored_numbers(&dev_server, "globex").await, [0; 0]);

    run_command(&dev_server, "retention unset --account acme").await;
    run_command(&dev_server, "retention apply --grace 0s").await;
    assert_eq!(list_stored_numbers(&dev_server, "acme").await, [0; 0]);
}

#[tokio::test]
async fn a_longer_default_rule_withdraws_the_floor_that_was_applied_to_one_account() {
    let dev_server = start_with_entries().await;
    run_command(&dev_server, "retention set --default --keep 7d").await;
    run_command(&dev_server, "retention apply --account acme").await;
    assert_eq!(list_readable_numbers(&dev_server, "acme").await, [0; 0]);

    run_command(&dev_server, "retention set --default --keep 50y").await;

    assert_eq!(list_readable_numbers(&dev_server, "acme").await, [1, 2, 3, 4]);
    assert_eq!(run_command(&dev_server, "retention show").await["pending_floors"], json!([]));
}

#[tokio::test]
async fn a_shorter_rule_hides_only_its_account_until_it_is_corrected() {
    let dev_server = start_with_entries().await;
    assert_eq!(run_command(&dev_server, "retention apply").await["floors"], json!([]));
    run_command(&dev_server, "retention set --default --keep 50y").await;
    run_command(&dev_server, "retention set --account acme --keep 7d").await;

    run_command(&dev_server, "retention apply").await;
    assert_eq!(list_readable_numbers(&dev_server, "acme").await, [0; 0]);
    assert_eq!(list_readable_numbers(&dev_server, "globex").await, [1, 2, 3, 4]);

    run_command(&dev_server, "retention set --account acme --keep 40y").await;
    assert_eq!(list_readable_numbers(&dev_server, "acme").await, [1, 2, 3, 4]);
}
