//! Exports of real stacks, which two regions sign.

mod full {
    use std::path::Path;

    use annal_audit::SignerKey;
    use serde_json::json;
    use tempfile::TempDir;

    use super::super::tampering::assert_alterations_are_detected;
    use crate::harness::{
        Database, Server, Stack, TestLog, build_annal_command, build_sample_entry, build_sample_entry_with,
        get_entry_time,
    };

    /// A stack with its own checkpoint key, whose public key is the file `NAME.pub`.
    struct Region {
        stack: Stack,
        signer_key: SignerKey,
        _creator: Server,
    }

    impl Region {
        async fn start(log: &TestLog, key_directory: &Path, name: &str) -> Self {
            let signer_key = SignerKey::generate(name).unwrap();
            let key_path = key_directory.join(format!("{name}.key"));
            std::fs::write(&key_path, signer_key.to_secret_text()).unwrap();
            std::fs::write(key_path.with_extension("pub"), signer_key.verifier_key().to_string()).unwrap();
            let database = Database::new().await;
            let querier = log.build_program("annal-querier").env("ANNAL_DATABASE_URL", &database.url);
            let querier = querier.env("ANNAL_CHECKPOINT_KEY", key_path).start();
            let stack = Stack { api_client: log.create_admin_client(&querier).await, querier, database };
            Self { _creator: stack.start_creator_and_catch_up(log).await, stack, signer_key }
        }
    }

    #[tokio::test]
    async fn g14_two_regions_sign_an_export_in_which_every_random_alteration_is_detected() {
        let directory = TempDir::new().unwrap();
        let log = TestLog::new(2).await;
        for entry_number in [500, 501] {
            log.publish_entry(0, &build_sample_entry(entry_number)).await;
        }
        log.build_annal_command(&["audit", "start", "--yes"]).run().await.assert_success();
        // The first two tiles of partition 0 expire as a prefix, and the other expired entries leave tombstones.
        for entry_number in 0..300 {
            log.publish_entry(
                i32::from(entry_number >= 265 && entry_number % 2 == 1),
                &build_sample_entry(entry_number),
            )
            .await;
        }
        log.publish_entry(1, &build_sample_entry(280)).await;
        log.publish_entry(0, &build_sample_entry_with(281, json!({"summary": "conflict"}))).await;
        let purged_position =
            log.publish_entry(0, &build_sample_entry_with(282, json!({"summary": "purged"}))).await;
        log.publish_entry(0, &build_sample_entry_with(283, json!({"account": "beta"}))).await;
        log.send_value(1, r#"{"account":"acme"}"#).await;
        let east = Region::start(&log, directory.path(), "east").await;
        let west = Region::start(&log, directory.path(), "west").await;

        let token = log.create_token("--account acme --scope read").await;
        let build_audit_command = |command_line: &str| {
            let command =
                build_annal_command(&["audit"]).args(command_line.split(' ')).current_dir(&directory);
            let urls = format!("{},{}", east.stack.api_client.url, west.stack.api_client.url);
            command.env("ANNAL_URL", urls).env("ANNAL_TOKEN", token.trim())
        };
        build_audit_command("export --account acme --output old.ndjson").run().await.assert_success();

        east.stack.purge_rejects(&log, &[&purged_position]).await;
        log.redact_entry(290).await;
        log.redact_entry_fully(291).await;
        let floor_time = get_entry_time(270).to_string();
        let prune_args = ["prune", "--all-accounts", "--yes", "--grace", "0s", "--before", &floor_time];
        east.stack.build_annal_command(&log, &prune_args).run().await.assert_success();
        east.stack.wait_until_caught_up(&log).await;
        east.stack.build_annal_command(&log, &["compact"]).run().await.assert_success();
        west.stack.wait_until_caught_up(&log).await;
        let export_output = build_audit_command("export --account acme --output new.ndjson").run().await;
        export_output.assert_output(0, &["east+", "west+"]);

        let verify_command =
            build_audit_command("verify new.ndjson --key east.pub west.pub --previous old.ndjson");
        let summary = &verify_command.run().await.parse_json_lines()[0];
        assert_eq!(summary["signers"], json!(["east", "west"]));
        for (count_name, expected_count) in
            [("redacted", 2), ("not_covered", 2), ("expired", 270), ("copies", 3)]
        {
            assert_eq!(summary["counts"][count_name], expected_count, "{count_name} in {summary}");
        }
        let export_text = std::fs::read_to_string(directory.path().join("new.ndjson")).unwrap();
        assert!(export_text.contains("expired_prefix") && !export_text.contains("beta"), "{export_text}");
        // Only the trusted key's signature is verified, so the export that is altered has no other.
        let east_text =
            east.stack.api_client.get("/v1/accounts/acme/audit-export").await.assert_status(200).body_text;
        assert_alterations_are_detected(&east_text, east.signer_key.verifier_key(), 300);
    }
}
