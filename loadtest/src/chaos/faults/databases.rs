//! Faults of PostgreSQL: a primary is killed, paused or restored, or a standby's replay lags.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep};

use super::outage::{KILL_OUTAGE, Outage};
use crate::chaos::constants::{ENTRY_TOPIC, REPLICATED_STACK_INDEX, STEP_TIMEOUT};
use crate::chaos::feed_reader::FOLLOWED_ACCOUNTS;
use crate::chaos::plan::{BackupKind, Fault};
use crate::chaos::proxy::LinkState;
use crate::chaos::run::ChaosRun;
use crate::chaos::stack::{DATABASE_NAME, Primary};
use crate::programs::capture_stdout;
use crate::wait::retry_until_success;
use crate::workload::RecordRoute;

/// A dump is loaded into this database, which is then renamed to `DATABASE_NAME`.
const STAGING_DATABASE_NAME: &str = "staging";
/// The minimum number of batches that are published while one standby's replay lags.
const MIN_BATCHES_PER_STANDBY: u32 = 3;
/// The delay between batches. It is long enough for a batch to reach the current standby, and for each feed
/// reader to poll.
const BATCH_INTERVAL: Duration = Duration::from_secs(1);
/// The time for which the balancer closes all connections.
const REBALANCE_DURATION: Duration = Duration::from_millis(20);
const RELOAD_CONFIGURATION_SQL: &str = "SELECT pg_reload_conf()";

impl ChaosRun<'_> {
    /// Kills or pauses one stack's primary, and recovers that server after the fault's duration.
    pub(super) async fn inject_primary_outage(&self, fault: &Fault, outage: Outage) -> Result<()> {
        let stack = fault.select_stack(&self.environment.stacks);
        let primary_server = stack.primary.lock().await;
        let Outage { inject_command, recover_command } = outage;
        self.log_fault(
            fault,
            format_args!("{inject_command} PostgreSQL of {} for {:.1?}", stack.name, fault.duration),
        );
        primary_server.services.run_script(&[inject_command, "postgres"]).await?;
        sleep(fault.duration).await;
        primary_server.services.run_script(&[recover_command, "postgres"]).await?;
        if outage == KILL_OUTAGE
            && let Some(standby_group) = self.environment.get_standby_group(stack)
        {
            standby_group.wait_for_replay(&primary_server).await?;
        }
        Ok(())
    }

    /// Restores the stack's database from an earlier backup, while its creators and queriers keep running.
    pub(super) async fn restore_database(&self, fault: &Fault, backup_kind: BackupKind) -> Result<()> {
        let stack = fault.select_stack(&self.environment.stacks);
        let mut primary_server = stack.primary.lock().await;
        // Creating and loading a large dump is slow, so the first dump is reused for the entire run.
        let should_refresh = backup_kind == BackupKind::BaseBackup && *fault.select_option(&[true, false]);
        if should_refresh || !primary_server.available_backups.contains(&backup_kind) {
            primary_server.create_backup(backup_kind).await?;
            sleep(fault.duration).await;
        }
        if backup_kind == BackupKind::Dump {
            self.log_fault(fault, format_args!("restore {} from a dump", stack.name));
            // The standbys replay this restore from the WAL.
            return primary_server.restore_dump().await;
        }
        self.log_fault(fault, format_args!("restore {} from a base backup", stack.name));
        let restore_future = primary_server.services.run_script(&["restore", "postgres"]);
        match self.environment.get_standby_group(stack) {
            Some(standby_group) => standby_group.rebuild_after_restore(&primary_server, restore_future).await,
            None => restore_future.await,
        }
    }

    pub(super) async fn pause_standby_replay(&self, fault: &Fault) -> Result<()> {
        let pause_statements = ["SELECT pg_wal_replay_pause()"];
        self.apply_to_each_standby(
            fault,
            "pause replay",
            &pause_statements,
            &["SELECT pg_wal_replay_resume()"],
        )
        .await
    }

    pub(super) async fn delay_standby_replay(&self, fault: &Fault) -> Result<()> {
        let delay_ms = fault.select_option(&[50, 300, 1500]);
        let set_delay_statement = format!("ALTER SYSTEM SET recovery_min_apply_delay = '{delay_ms}ms'");
        let reset_statements = ["ALTER SYSTEM RESET recovery_min_apply_delay", RELOAD_CONFIGURATION_SQL];
        let description = format!("delay replay by {delay_ms} ms");
        self.apply_to_each_standby(
            fault,
            &description,
            &[&set_delay_statement, RELOAD_CONFIGURATION_SQL],
            &reset_statements,
        )
        .await
    }

    /// Affects one standby at a time, so that the querier's connections see different progress.
    async fn apply_to_each_standby(
        &self,
        fault: &Fault,
        description: &str,
        inject_statements: &[&str],
        recover_statements: &[&str],
    ) -> Result<()> {
        let standby_group = &self.environment.standby_group;
        let _fault_guard = standby_group.fault_lock.lock().await;
        let duration = fault.duration / standby_group.standbys.len() as u32;
        for standby in &standby_group.standbys {
            self.log_fault(fault, format_args!("{description} on standby {}", standby.standby_number));
            standby.run_sql(inject_statements).await?;
            self.write_to_followed_accounts(duration).await?;
            standby.run_sql(recover_statements).await?;
        }
        Ok(())
    }

    /// Publishes batches for at least `min_duration`, and waits until the standbys' primary has applied each.
    /// With a plain sleep, a concurrent outage could leave the lagging standby with no WAL to replay.
    async fn write_to_followed_accounts(&self, min_duration: Duration) -> Result<()> {
        let primary_api = &self.environment.stacks[REPLICATED_STACK_INDEX].querier.api_client;
        let mut writer = self.environment.cluster.create_writer(ENTRY_TOPIC, &[])?;
        let started_at = Instant::now();
        let mut batch_count = 0;
        while batch_count < MIN_BATCHES_PER_STANDBY || started_at.elapsed() < min_duration {
            self.rebalance_standby_connections().await;
            for (account, _) in FOLLOWED_ACCOUNTS {
                let mut entry_spec = self.create_probe_spec();
                entry_spec.account = account;
                self.send_entry(&mut writer, RecordRoute::Account(account), &entry_spec).await?;
            }
            let positions = self.flush_writer(&mut writer).await?.format_positions(ENTRY_TOPIC);
            primary_api.wait_for_positions(&positions, STEP_TIMEOUT).await?;
            batch_count += 1;
            sleep(BATCH_INTERVAL).await;
        }
        Ok(())
    }

    /// Closes the querier's connections, so that the balancer reassigns them. The querier reuses its most
    /// recent connections, which could otherwise all stay on one standby.
    async fn rebalance_standby_connections(&self) {
        let proxy_control = self.environment.standby_group.balancer.control.lock().await;
        proxy_control.set_state(LinkState::Disconnected);
        sleep(REBALANCE_DURATION).await;
        proxy_control.set_state(LinkState::Healthy);
    }
}

impl Primary {
    async fn create_backup(&mut self, backup_kind: BackupKind) -> Result<()> {
        match backup_kind {
            BackupKind::BaseBackup => self.services.run_script(&["backup", "postgres"]).await?,
            BackupKind::Dump => {
                let mut command = self.services.build_postgres_command("pg_dump");
                command.args([
                    "--format=custom",
                    "--compress=0",
                    "--dbname",
                    self.server.get_database_url(DATABASE_NAME).as_str(),
                ]);
                capture_stdout(command.arg("--file").arg(self.get_dump_path())).await?;
            }
        }
        self.available_backups.push(backup_kind);
        Ok(())
    }

    async fn restore_dump(&self) -> Result<()> {
        self.server.create_database(STAGING_DATABASE_NAME).await?;
        let mut command = self.services.build_postgres_command("pg_restore");
        command.args([
            "--exit-on-error",
            "--dbname",
            self.server.get_database_url(STAGING_DATABASE_NAME).as_str(),
        ]);
        capture_stdout(command.arg(self.get_dump_path())).await?;
        // Both statements fail while a session is connected to the database.
        retry_until_success("DROP DATABASE to succeed", STEP_TIMEOUT, || {
            self.server.drop_database(DATABASE_NAME)
        })
        .await?;
        retry_until_success("ALTER DATABASE to succeed", STEP_TIMEOUT, || {
            self.server.rename_database(STAGING_DATABASE_NAME, DATABASE_NAME)
        })
        .await
    }

    fn get_dump_path(&self) -> PathBuf {
        self.services.state_directory.join("dump")
    }
}
