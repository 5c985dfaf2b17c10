//! `annal-loadtest chaos`: injects seeded faults into two stacks under load, then verifies both.

mod args;
mod check;
mod compaction;
mod constants;
mod environment;
mod erasures;
mod expected;
mod faults;
mod feed_reader;
mod forwarding;
mod history_probes;
mod http;
mod load;
mod object_store;
mod plan;
mod proofs;
pub mod proxy;
mod publish_log;
mod read_probes;
mod retention;
mod retention_case;
mod run;
pub mod services;
mod stack;
mod standbys;
mod verification;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use tokio::time::sleep_until;

use crate::findings::Findings;
use crate::wait::run_until_interrupted;
pub use args::Args;
use constants::FAULT_INTERVAL;
use environment::TestEnvironment;
use plan::FaultKind;
use run::ChaosRun;
use services::RunServices;

/// Starts the servers, runs the load and the faults, prints the findings, and deletes the servers' data.
pub async fn run_chaos_test(args: &Args) -> Result<Findings> {
    ensure!(
        args.broker_count == 1 || args.fault_count > 0,
        "--faults is 0, but --brokers {} needs at least 1 to kill a partition leader",
        args.broker_count
    );
    let services = RunServices::new(args.services_script.as_deref())?;
    let run_result = run_until_interrupted(async {
        let environment = TestEnvironment::start(&services, args).await?;
        let run_result = ChaosRun::new(args, &environment).run_to_completion().await;
        if !run_result.as_ref().is_ok_and(Findings::is_clean) {
            // CI retains this output, but not the log files.
            environment.iter_servers().for_each(|server| eprintln!("\n{}", server.read_log_tail()));
        }
        run_result
    })
    .await;
    let cleanup_result = services.tear_down(run_result.as_ref().is_ok_and(Findings::is_clean)).await;
    let findings = run_result?;
    println!("{findings}");
    cleanup_result.map(|()| findings)
}

impl ChaosRun<'_> {
    async fn run_to_completion(self) -> Result<Findings> {
        let Args { seed, entry_count, fault_count, broker_count, .. } = self.args;
        self.log_event(format_args!(
            "{entry_count} entries, {fault_count} faults, {broker_count} broker(s), seed {seed}"
        ));
        let ((), feeds) = tokio::try_join!(self.run_load_and_faults(), self.follow_feeds())?;
        self.verify_results(&feeds).await?;
        for server in self.environment.iter_servers() {
            let crash_count = server.state.borrow().crash_count;
            if crash_count > 0 {
                self.log_event(format_args!(
                    "{} exited unexpectedly {crash_count} time(s), and was restarted",
                    server.name
                ));
            }
        }
        Ok(self.findings.into_inner())
    }

    async fn run_load_and_faults(&self) -> Result<()> {
        tokio::try_join!(
            self.publish_load(),
            self.publish_erasures(),
            self.monitor_redactions(),
            self.run_read_probes(),
            self.run_history_probes(),
            self.run_compactions(),
            self.run_retention_cases(),
            self.sample_manifests(),
            self.inject_faults(),
        )?;
        self.final_positions.get_or_init(|| self.publish_log.borrow().format_last_positions());
        Ok(())
    }

    async fn inject_faults(&self) -> Result<()> {
        let mut fault_plan =
            plan::generate_plan(self.args.fault_count, &mut self.workload.create_rng("faults"));
        if !self.args.uses_object_store {
            fault_plan.retain(|fault| !matches!(fault.kind, FaultKind::ObjectStore(_)));
        }
        let injections = fault_plan.iter().map(async |fault| {
            sleep_until(self.started_at + FAULT_INTERVAL * fault.fault_number).await;
            self.inject_fault(fault).await
        });
        try_join_all(injections).await?;
        self.are_faults_recovered.set(true);
        self.log_event("all faults have ended");
        Ok(())
    }
}
