//! Collects manifests during the faults, and afterwards checks both stacks' proofs against them (G14).

use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use rand::seq::IndexedRandom;
use serde::Deserialize;
use tokio::time::sleep;

use super::constants::STEP_TIMEOUT;
use super::feed_reader::FOLLOWED_ACCOUNTS;
use super::run::ChaosRun;
use crate::findings::{Finding, Findings};
use crate::programs::{Programs, capture_stdout};
use crate::wait::retry_until_success;
use crate::workload::Account;

const SAMPLE_INTERVAL: Duration = Duration::from_secs(2);
/// The time in which the stacks must apply the records that the programs publish by themselves.
const AGREEMENT_TIMEOUT: Duration = Duration::from_secs(30);
/// Part of the error for a manifest that has no consistency proof, because its last leaf has expired.
const EXPIRED_LEAVES_MESSAGE: &str = "a floor has deleted the leaves";

/// The response of the manifest route.
#[derive(Deserialize)]
struct ManifestResponse {
    /// The text, an empty line, and the signatures.
    manifest: String,
}

/// Generates a checkpoint key for the stack `stack_name`, and returns `programs` with that key.
pub async fn add_checkpoint_key(programs: &Programs, stack_name: &str) -> Result<Programs> {
    let keygen_args = ["keygen", "--checkpoint-only", "--name", stack_name, "--out", stack_name];
    capture_stdout(programs.build_command("annal").args(keygen_args)).await?;
    Ok(programs.with_setting("ANNAL_CHECKPOINT_KEY", format!("{stack_name}/checkpoint.key")))
}

impl ChaosRun<'_> {
    /// Adds a random querier's manifest of a random account to `sampled_manifests`, until the load ends.
    pub async fn sample_manifests(&self) -> Result<()> {
        let mut rng = self.workload.create_rng("manifests");
        while self.is_load_running() {
            sleep(SAMPLE_INTERVAL).await;
            let querier = *self.environment.get_queriers().choose(&mut rng).expect("there are queriers");
            let (account, _) = *FOLLOWED_ACCOUNTS.choose(&mut rng).expect("there are accounts");
            let path = format!("accounts/{account}/manifest");
            // A read may fail during a fault.
            let Ok(response) = self.environment.http_client.send_get(&querier.api_client, &path, &[]).await
            else {
                continue;
            };
            if response.status.is_success() {
                self.sampled_manifests.borrow_mut().push((account, response.body));
            } else {
                let detail =
                    format!("{} {path} returned {}: {}", querier.server.name, response.status, response.body);
                self.findings.borrow_mut().add_finding(Finding::Difference, detail);
            }
        }
        Ok(())
    }

    /// Checks that both stacks sign the same manifest for each of `accounts`, that it extends every sampled manifest,
    /// and that the exports of `audited_accounts` verify.
    pub async fn verify_proofs(&self, accounts: &[Account], audited_accounts: &[Account]) -> Result<()> {
        let mut findings = Findings::default();
        let mut record_result = |description: String, result: Result<()>| {
            if let Err(error) = result {
                findings.add_finding(Finding::Difference, format_args!("{description}: {error:#}"));
            }
        };
        for &account in accounts {
            let comparison =
                retry_until_success("equal manifests", AGREEMENT_TIMEOUT, || self.compare_manifests(account));
            record_result(format!("the manifests of {account}"), comparison.await);
        }
        let programs = self.create_auditor_programs()?;
        let sampled_manifests = self.sampled_manifests.take();
        let mut expired_count = 0;
        for (account, manifest_json) in &sampled_manifests {
            std::fs::write(programs.directory.join("previous.manifest"), manifest_json)?;
            let account_name = account.to_string();
            let args = ["manifest", "--account", &account_name, "--previous", "previous.manifest"];
            match self.run_audit_check(&programs, &args).await {
                Err(error) if error.to_string().contains(EXPIRED_LEAVES_MESSAGE) => expired_count += 1,
                result => record_result(format!("an earlier manifest of {account}"), result),
            }
        }
        if expired_count == sampled_manifests.len() {
            let error = anyhow::anyhow!("none of {expired_count} could be checked");
            record_result("the earlier manifests".to_owned(), Err(error));
        }
        for account in audited_accounts {
            let account_name = account.to_string();
            let export_args = ["audit", "export", "--account", &account_name, "--output", "audit.ndjson"];
            let audit_future = async {
                capture_stdout(programs.build_command("annal").args(export_args)).await?;
                self.run_audit_check(&programs, &["verify", "audit.ndjson"]).await
            };
            record_result(format!("the audit export of {account}"), audit_future.await);
        }
        for stack in &self.environment.stacks {
            let verify_result = capture_stdout(stack.programs.build_command("annal").arg("verify")).await;
            record_result(format!("`annal verify` on {}", stack.name), verify_result.map(drop));
        }
        let description = format!(
            "{} pairs of manifests, {} earlier manifests ({expired_count} below a floor) and {} audit exports",
            accounts.len(),
            sampled_manifests.len(),
            audited_accounts.len()
        );
        self.report_findings(description, findings);
        Ok(())
    }

    async fn compare_manifests(&self, account: Account) -> Result<()> {
        let path = format!("accounts/{account}/manifest");
        let manifest_texts = try_join_all(self.environment.stacks.iter().map(async |stack| {
            let ManifestResponse { manifest } =
                retry_until_success(&path, STEP_TIMEOUT, || stack.querier.api_client.get_json(&path, &[]))
                    .await?;
            anyhow::Ok(manifest.split("\n\n").next().unwrap_or_default().to_owned())
        }))
        .await?;
        ensure!(manifest_texts[0].contains("\ntree "), "the manifest has no tree: {}", manifest_texts[0]);
        ensure!(manifest_texts[0] == manifest_texts[1], "the stacks signed {manifest_texts:?}");
        Ok(())
    }

    /// Returns programs that read from both stacks, so that each signs.
    fn create_auditor_programs(&self) -> Result<Programs> {
        let stacks = &self.environment.stacks;
        let mut urls = Vec::new();
        for stack in stacks {
            urls.push(format!("http://{}", stack.querier.api_client.get_address()?));
        }
        let programs = &stacks[0].programs;
        Ok(programs.with_setting("ANNAL_URL", urls.join(",")).with_setting("ANNAL_TOKEN", &programs.token))
    }

    /// Runs `annal audit` with `args` and both stacks' public keys. Fails unless it exits with 0.
    async fn run_audit_check(&self, programs: &Programs, args: &[&str]) -> Result<()> {
        let key_paths = self.environment.stacks.iter().map(|stack| format!("{}/checkpoint.pub", stack.name));
        let mut command = programs.build_command("annal");
        let output = command.arg("audit").args(args).arg("--key").args(key_paths).output().await?;
        ensure!(
            output.status.success(),
            "`annal audit {}` failed with {}: {:.1000} {}",
            args[0],
            output.status,
            String::from_utf8_lossy(&output.stdout),
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(())
    }
}
