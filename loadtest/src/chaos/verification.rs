//! After the faults: waits for the stacks and standbys to catch up, reads all their content, and checks it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;

use super::check::feed::check_feed;
use super::check::progress::StatusSample;
use super::check::{ListKind, check_list, check_rejects, compare_lists};
use super::constants::{ENTRY_TOPIC, REPLICATED_STACK_INDEX, STEP_TIMEOUT};
use super::expected::{ExpectedReject, ExpectedState, ExpectedStateBuilder};
use super::feed_reader::{FOLLOWED_ACCOUNTS, RecordedFeed};
use super::publish_log::CHECKED_TIMELINE;
use super::run::ChaosRun;
use super::stack::Querier;
use crate::findings::{Finding, Findings};
use crate::served::EntrySummary;
use crate::wait::retry_until_success;

/// The time in which the gateway must read every floor, once no fault is active.
const FLOOR_PROPAGATION_TIMEOUT: Duration = Duration::from_secs(60);

impl ChaosRun<'_> {
    /// Computes the expected state from Kafka, and checks `feeds`, the lists, the rejects and the gateway
    /// against it.
    pub async fn verify_results(&self, feeds: &[RecordedFeed]) -> Result<()> {
        let publish_log = self.publish_log.take();
        let positions = publish_log.format_last_positions();
        let last_offsets = publish_log.last_offsets.clone();
        let floor_count = publish_log.iter_floors().count();
        let redaction_count = publish_log.erasures.len() - floor_count;

        let builder = ExpectedStateBuilder::new(publish_log, self.workload.list_accounts());
        let cluster = &self.environment.cluster;
        let log_replay = cluster.for_each_record(
            ENTRY_TOPIC,
            last_offsets,
            STEP_TIMEOUT,
            builder,
            ExpectedStateBuilder::add_record,
        );
        let (builder, ()) = tokio::try_join!(log_replay, self.wait_for_recovery(&positions))?;
        let expected = builder.build(&mut self.findings.borrow_mut());

        let entry_count: usize = expected.accounts.values().map(|account| account.entries.len()).sum();
        let conflict_count =
            expected.rejects.values().filter(|reject| matches!(reject, ExpectedReject::Conflict(_))).count();
        self.log_event(format_args!(
            "checking {entry_count} entries, {} duplicates, {conflict_count} conflicts, {} poison records, \
             {redaction_count} redactions, and {floor_count} floors that delete {} records",
            expected.duplicate_count,
            expected.rejects.len() - conflict_count,
            expected.below_floor_count,
        ));
        self.verify_feeds(feeds, &expected);
        self.verify_destinations(&expected).await;
        self.verify_lists(&expected).await?;
        try_join_all(self.environment.stacks.iter().map(async |stack| {
            retry_until_success("`annal compact`", STEP_TIMEOUT, || stack.programs.run_compact()).await?;
            self.verify_objects_are_used(stack).await
        }))
        .await?;
        self.log_event("checking the entries again, after compaction");
        self.verify_lists(&expected).await?;
        self.verify_rejects(&expected).await?;
        let retention_cases = self.retention_cases.take();
        self.verify_retention_cases(&retention_cases).await?;
        let case_accounts = || retention_cases.iter().map(|case| case.account);
        let accounts: Vec<_> = expected.accounts.keys().copied().chain(case_accounts()).collect();
        let audited_accounts: Vec<_> =
            FOLLOWED_ACCOUNTS.map(|(account, _)| account).into_iter().chain(case_accounts()).collect();
        self.verify_proofs(&accounts, &audited_accounts).await?;
        self.verify_gateway_enforces_floors(&expected).await;
        self.log_event("checked both stacks, the standbys and the gateway");
        Ok(())
    }

    async fn wait_for_recovery(&self, positions: &str) -> Result<()> {
        let stacks = &self.environment.stacks;
        try_join_all(stacks.iter().map(|stack| self.wait_until_caught_up(&stack.querier, positions))).await?;
        let standby_group = &self.environment.standby_group;
        self.wait_until_caught_up(&standby_group.querier, positions).await?;
        // The wait above covers only one standby, and the lists may be read from either.
        standby_group.wait_for_replay(&*stacks[REPLICATED_STACK_INDEX].primary.lock().await).await
    }

    async fn wait_until_caught_up(&self, querier: &Querier, positions: &str) -> Result<()> {
        let name = &querier.server.name;
        let recovery_wait = async {
            // A transaction marker at the end of a partition must not be reported as lag.
            retry_until_success("a status with no lag", STEP_TIMEOUT, async || {
                let StatusSample { partitions } = querier.api_client.get_json("status", &[]).await?;
                let is_current = partitions.iter().all(|partition_status| {
                    partition_status.lag_records == 0 && partition_status.halted.is_none()
                });
                ensure!(
                    !partitions.is_empty() && is_current,
                    "expected partitions with no lag and no halt, found {partitions:?}"
                );
                Ok(())
            })
            .await?;
            querier.api_client.wait_for_positions(positions, STEP_TIMEOUT).await
        };
        recovery_wait.await.with_context(|| format!("{name} did not recover"))?;
        self.log_event(format_args!("{name} has caught up"));
        Ok(())
    }

    fn verify_feeds(&self, feeds: &[RecordedFeed], expected: &ExpectedState) {
        let mut findings = Findings::default();
        for RecordedFeed { account, deliveries } in feeds {
            check_feed(&format!("feed of {account}"), deliveries, &expected.accounts[account], &mut findings);
        }
        let delivery_count: usize = feeds.iter().map(|feed| feed.deliveries.len()).sum();
        self.report_findings(format_args!("{delivery_count} deliveries in {} feeds", feeds.len()), findings);
    }

    async fn verify_lists(&self, expected: &ExpectedState) -> Result<()> {
        let queriers = self.environment.get_queriers();
        for (account, expected_account) in &expected.accounts {
            for (list_kind, path) in [
                (ListKind::AllEntries, format!("accounts/{account}/entries")),
                (ListKind::CheckedTimeline, format!("accounts/{account}/timelines/{CHECKED_TIMELINE}")),
            ] {
                let entry_lists =
                    try_join_all(queriers.map(|querier| read_all_pages(querier, &path))).await?;
                let findings = &mut self.findings.borrow_mut();
                for (querier, served_entries) in queriers.iter().zip(&entry_lists) {
                    let source = format!("{} {path}", querier.server.name);
                    check_list(&source, list_kind, served_entries, expected_account, findings);
                    compare_lists(
                        &format!("{} and {source}", queriers[0].server.name),
                        &entry_lists[0],
                        served_entries,
                        findings,
                    );
                }
            }
        }
        Ok(())
    }

    async fn verify_rejects(&self, expected: &ExpectedState) -> Result<()> {
        let stacks = &self.environment.stacks;
        let reject_lists = try_join_all(stacks.iter().map(|stack| stack.programs.list_rejects())).await?;
        let findings = &mut self.findings.borrow_mut();
        for (stack, rejects) in stacks.iter().zip(&reject_lists) {
            check_rejects(&format!("{} rejects", stack.name), rejects, &expected.rejects, findings);
        }
        compare_lists("the stacks' rejects", &reject_lists[0], &reject_lists[1], findings);
        Ok(())
    }

    /// A gateway that stopped reading the erasure topic in a fault would acknowledge entries that stacks drop.
    async fn verify_gateway_enforces_floors(&self, expected: &ExpectedState) {
        let environment = self.environment;
        for (&account, expected_account) in
            expected.accounts.iter().filter(|(_, account)| account.floor_ms > 0)
        {
            let mut entry_spec = self.create_probe_spec().with_id_time(expected_account.floor_ms - 1);
            entry_spec.account = account;
            let refusal_wait = retry_until_success(
                "a refusal that names the floor",
                FLOOR_PROPAGATION_TIMEOUT,
                async || {
                    let json = self.workload.generate_json(&entry_spec);
                    let response =
                        environment.http_client.send_post(&environment.gateway_api, "entries", json).await?;
                    let is_refused = response.status.is_client_error() && response.body.contains("floor");
                    ensure!(is_refused, "the response is {}: {}", response.status, response.body);
                    Ok(())
                },
            );
            if let Err(error) = refusal_wait.await {
                let detail =
                    format!("the gateway did not refuse an entry below the floor of {account}: {error:#}");
                self.findings.borrow_mut().add_finding(Finding::Lost, detail);
                return;
            }
        }
    }
}

pub async fn read_all_pages(querier: &Querier, path: &str) -> Result<Vec<EntrySummary>> {
    let mut entries = Vec::new();
    querier.api_client.for_each_page(path, |page| entries.extend(page)).await?;
    Ok(entries)
}
