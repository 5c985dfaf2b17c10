//! `annal accounts` and `--all-accounts`.

use super::routes::{collect_strings, start_with_three_accounts};

#[tokio::test]
async fn commands_read_all_accounts() {
    let dev_server = start_with_three_accounts().await;
    for (command_line, field, expected_values) in [
        ("accounts", "name", &["acme", "acme-eu", "globex"][..]),
        ("accounts --prefix acme- --limit 5", "name", &["acme-eu"]),
        ("accounts --limit 1", "name", &["acme"]),
        ("search 2 --all-accounts", "account", &["globex", "acme"]),
        ("timeline incident:P1 --all-accounts --limit 2", "account", &["acme-eu", "globex"]),
        ("export --all-accounts --order asc", "account", &["acme", "acme", "globex", "acme-eu"]),
        ("tail --all-accounts --from-start --no-follow", "account", &["globex", "acme", "acme-eu", "acme"]),
    ] {
        let output_lines = dev_server.build_annal_command(command_line).run().await.parse_json_lines();
        assert_eq!(collect_strings(&output_lines, field), expected_values, "{command_line}");
    }
    let stats_command =
        dev_server.build_annal_command("stats --all-accounts --group-by account --top 1 --interval all");
    let stats = stats_command.run().await.parse_json_lines().remove(0);
    assert_eq!(stats["total"], 4);
    assert_eq!(stats["buckets"][0]["groups"], serde_json::json!({"acme": 2}));
}

#[tokio::test]
async fn commands_require_either_one_account_or_all_accounts() {
    let dev_server = start_with_three_accounts().await;
    for command_line in ["search note", "tail", "export --account acme --all-accounts"] {
        dev_server.build_annal_command(command_line).run().await.assert_output(2, &["--all-accounts"]);
    }
    let account_token = dev_server.create_read_token("--account acme").await;
    for command_line in ["accounts", "search note --all-accounts"] {
        let command = dev_server.build_annal_command(command_line).env("ANNAL_TOKEN", account_token.trim());
        command.run().await.assert_output(1, &["the account `*`"]);
    }
}
