//! Tests of a floor's preview, grace period and cancellation, against `annal dev`.

use serde_json::json;

use super::{get_id, list_readable_numbers, list_stored_numbers, run_command, start_with_entries};
use crate::harness::{build_sample_id, get_entry_time, wait_until};

#[tokio::test]
async fn a_floor_hides_at_once_and_a_cancellation_restores_its_entries_after_a_restart() {
    let dev_server = start_with_entries().await;
    let floor = run_command(&dev_server, "prune --all-accounts --keep 1d --yes").await;
    assert_eq!(floor["floors"][0]["grace"], "7d");
    assert_eq!(list_readable_numbers(&dev_server, "acme").await, [0; 0]);

    let dev_server = dev_server.kill_and_restart().await;
    let retention = dev_server.api_client.get("/v1/accounts/acme/retention").await.assert_status(200).json();
    assert_eq!(retention["pending_floors"][0]["id"], floor["id"]);
    assert_eq!(retention["deleted_before"], json!(null));
    let cancel_command = format!("prune --cancel {}", get_id(&floor));
    run_command(&dev_server, &cancel_command).await;

    assert_eq!(list_readable_numbers(&dev_server, "acme").await, [1, 2, 3, 4]);
    let feed = dev_server.api_client.get("/v1/accounts/acme/feed").await.assert_status(200);
    assert!(feed.body_text.contains("annal.floor_cancellation"), "{}", feed.body_text);
    dev_server.build_annal_command(&cancel_command).run().await.assert_output(1, &["is not pending"]);
}

#[tokio::test]
async fn a_floor_deletes_after_its_grace_period_without_another_erasure() {
    let dev_server = start_with_entries().await;
    let prune_command = format!("prune --account acme --before {} --grace 1s --yes", get_entry_time(3));
    let floor = run_command(&dev_server, &prune_command).await;

    wait_until("the deletion", async || {
        (list_stored_numbers(&dev_server, "acme").await == [3, 4]).then_some(())
    })
    .await;

    let cancel_path = format!("/v1/accounts/acme/floors/{}/cancel", get_id(&floor));
    dev_server.api_client.post(&cancel_path, r#"{"reason": "Too late"}"#).await.assert_status(404);
    assert_eq!(list_stored_numbers(&dev_server, "globex").await, [1, 2, 3, 4]);
}

#[tokio::test]
async fn a_dry_run_counts_each_account_and_publishes_nothing() {
    let dev_server = start_with_entries().await;
    run_command(
        &dev_server,
        &format!("hold create --account acme --since {} --reason Case", get_entry_time(2)),
    )
    .await;

    let preview =
        run_command(&dev_server, &format!("prune --all-accounts --before {} --dry-run", get_entry_time(4)))
            .await;
    let redact_command =
        format!("redact --account globex --id {} --reason Request --dry-run", build_sample_id(1));
    let redaction = run_command(&dev_server, &redact_command).await;

    let expected_accounts = json!({
        "acme": {"entry_count": 1, "held_count": 2, "retained_count": 0},
        "globex": {"entry_count": 3, "held_count": 0, "retained_count": 0},
    });
    assert_eq!(preview["accounts"], expected_accounts);
    assert_eq!(preview["entry_count"], 4);
    assert_eq!([&preview["dry_run"], &redaction["dry_run"]], [true, true]);
    assert_eq!(dev_server.list_entries("/v1/accounts/globex/entries?q=globex").await.len(), 4);
}

#[tokio::test]
async fn a_redaction_by_filter_also_erases_the_entries_that_a_cancellation_restores() {
    let dev_server = start_with_entries().await;
    let floor = run_command(&dev_server, "prune --account acme --keep 1d --yes").await;

    run_command(&dev_server, "redact --account acme --search acme-2 --reason Request --yes").await;
    run_command(&dev_server, &format!("prune --cancel {}", get_id(&floor))).await;

    let entries = dev_server.list_entries("/v1/accounts/acme/entries?type=note&order=asc").await;
    let summaries: Vec<_> = entries.iter().map(|entry| entry["summary"].as_str()).collect();
    assert_eq!(summaries, [Some("acme-1"), None, Some("acme-3"), Some("acme-4")]);
}

#[tokio::test]
async fn include_hidden_lists_hidden_entries_only_for_an_admin() {
    let dev_server = start_with_entries().await;
    let delete_command = format!("prune --account acme --before {} --grace 0s --yes", get_entry_time(2));
    run_command(&dev_server, &delete_command).await;
    run_command(&dev_server, "prune --account acme --keep 1d --yes").await;
    let path = "/v1/accounts/acme/entries?type=note&order=asc&include_hidden=true";

    assert_eq!(dev_server.list_entry_numbers(path).await, [2, 3, 4]);
    assert_eq!(dev_server.list_entries(&path.replace("acme", "*")).await.len(), 3 + 4);
    dev_server.api_client.get(&path.replace("true", "yes")).await.assert_status(400);
    for (scopes, expected_status) in [("read", 403), ("read,erase", 403), ("read,admin", 200)] {
        let token = dev_server
            .build_annal_command(&format!("token --key .annal/signing.key --account acme --scope {scopes}"))
            .run()
            .await;
        dev_server.api_client.with_token(token.stdout.trim()).get(path).await.assert_status(expected_status);
    }
}

#[tokio::test]
async fn a_dry_run_of_a_directive_publishes_nothing() {
    let dev_server = start_with_entries().await;
    let hold = run_command(&dev_server, "hold create --account globex --reason Case").await;
    run_command(&dev_server, "retention set --default --keep 1d").await;
    let floor = run_command(&dev_server, "prune --account acme --keep 1d --yes").await;

    for command_line in [
        "hold create --account acme --reason Case".to_owned(),
        format!("hold release {} --reason Closed", get_id(&hold)),
        "retention set --account acme --keep 2d".to_owned(),
        "retention apply".to_owned(),
        format!("prune --cancel {}", get_id(&floor)),
    ] {
        let output = run_command(&dev_server, &format!("{command_line} --dry-run")).await;
        assert_eq!(output["dry_run"], true, "{command_line}");
    }

    assert_eq!(dev_server.list_entries("/v1/accounts/*/entries?type=annal.*").await.len(), 3);
}

#[tokio::test]
async fn prune_refuses_an_unknown_account() {
    let dev_server = start_with_entries().await;
    let prune_command = "prune --account acne --keep 1d --yes";
    dev_server.build_annal_command(prune_command).run().await.assert_output(1, &["`acne` is unknown"]);
    run_command(&dev_server, &format!("{prune_command} --allow-unknown-account")).await;
}
