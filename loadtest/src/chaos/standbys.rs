//! Two hot standbys of one stack, the load balancer in front of them, and the querier that reads through it.

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use tokio::sync::Mutex;
use url::Url;

use super::constants::STEP_TIMEOUT;
use super::proxy::{Proxy, ProxyListeners};
use super::services::ServiceSet;
use super::stack::{Primary, Querier, Stack, format_proxied_url};
use crate::wait::retry_until_success;

/// One PostgreSQL hot standby.
pub struct Standby {
    /// The standby's number in log messages, starting at 1.
    pub standby_number: usize,
    pub services: ServiceSet,
    /// Names the default database, which a restore from a dump does not drop.
    url: Url,
}

/// The standbys of one stack, and a querier that reaches them through `balancer`.
pub struct StandbyGroup {
    pub standbys: Vec<Standby>,
    /// One lock covers both standbys, so that at most one is delayed or paused.
    pub fault_lock: Mutex<()>,
    pub balancer: Proxy,
    pub querier: Querier,
}

impl Standby {
    pub async fn run_sql(&self, statements: &[&str]) -> Result<String> {
        self.services.run_sql(&self.url, statements).await
    }
}

impl StandbyGroup {
    pub async fn start(service_sets: &[ServiceSet], stack: &Stack) -> Result<Self> {
        let primary_database = stack.primary.lock().await;
        let standbys = service_sets.iter().zip(1..).map(async |(services, number)| {
            let url = services.start_postgres().await?;
            services.replicate_from(&primary_database.server.0).await?;
            anyhow::Ok(Standby { standby_number: number, services: services.clone(), url })
        });
        let standbys = try_join_all(standbys).await?;
        let mut addresses = Vec::new();
        for standby in &standbys {
            addresses.extend(standby.url.socket_addrs(|| None)?);
        }
        let balancer = ProxyListeners::bind(1).await?.balance_over_targets(&addresses)?;
        let programs = stack.programs.with_setting("ANNAL_DATABASE_URL", format_proxied_url(&balancer));
        let querier = Querier::start(&programs, &format!("{}-standby-querier", stack.name))?;
        querier.wait_until_serving().await?;
        Ok(Self { standbys, fault_lock: Mutex::new(()), balancer, querier })
    }

    /// Runs `restore`, which replaces the primary's WAL history, and then copies the standbys from it again.
    pub async fn rebuild_after_restore(
        &self,
        primary_database: &Primary,
        restore: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let _fault_guard = self.fault_lock.lock().await;
        // A running standby would append the restored primary's WAL to WAL that diverges from it.
        let stop_commands =
            self.standbys.iter().map(|standby| standby.services.run_script(&["stop", "postgres"]));
        try_join_all(stop_commands).await?;
        restore.await?;
        let replicate_commands =
            self.standbys.iter().map(|standby| standby.services.replicate_from(&primary_database.server.0));
        try_join_all(replicate_commands).await.map(drop)
    }

    /// Waits until each standby has replayed all WAL that the primary has flushed so far.
    pub async fn wait_for_replay(&self, primary_database: &Primary) -> Result<()> {
        let flushed_lsn = primary_database
            .services
            .run_sql(&primary_database.server.0, &["SELECT pg_current_wal_flush_lsn()"])
            .await?;
        let statement = format!("SELECT pg_last_wal_replay_lsn() >= '{flushed_lsn}'");
        for standby in &self.standbys {
            let description = format!("standby {} to replay WAL", standby.standby_number);
            retry_until_success(&description, STEP_TIMEOUT, async || {
                ensure!(
                    standby.run_sql(&[&statement]).await? == "t",
                    "the replay LSN of standby {} is below {flushed_lsn}",
                    standby.standby_number
                );
                Ok(())
            })
            .await?;
        }
        Ok(())
    }
}
