//! Distributes a stack's partitions among its creators (G8).
//!
//! Each creator holds one expiring lease in the stack's database. Partitions are assigned round-robin to the
//! lease holders, sorted by name. Leases only distribute the work: compare-and-set on progress ensures
//! correctness.

use std::time::{Duration, Instant};

use annal_store::{Connection, Result, Sql};
use tokio::sync::watch;

use crate::error::CreatorError;
use crate::sessions::{SessionFactory, terminate_sessions};
use crate::task::Task;

const LEASE_DURATION: Duration = Duration::from_secs(5);
const RENEWAL_INTERVAL: Duration = Duration::from_millis(500);
/// A creator that has not reached Kafka for this long stops renewing its lease, so that its partitions are
/// reassigned.
const KAFKA_UNREACHABLE_TIMEOUT: Duration = Duration::from_secs(10);

/// Selects the creators with a valid lease. A lease is valid only while the session that renews it exists, so
/// a killed creator, or a lease restored from a backup, blocks no partition.
const SELECT_LEASE_HOLDERS: &str = "SELECT creator FROM leases WHERE expires_at > now_millis() AND 'annal-lease ' || creator IN \
    (SELECT application_name FROM pg_stat_activity WHERE datname = current_database())";

/// This creator's `creator_index` among the `creator_count` creators that hold a lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Membership {
    pub creator_index: usize,
    pub creator_count: usize,
}

impl Membership {
    /// Whether this creator runs the tasks that only one creator of a stack runs.
    pub fn is_leader(membership: &Option<Self>) -> bool {
        membership.is_some_and(|membership| membership.creator_index == 0)
    }

    /// Whether this creator applies the partition at `partition_index` among the stack's current partitions.
    pub fn owns_partition(self, partition_index: usize) -> bool {
        partition_index % self.creator_count == self.creator_index
    }
}

/// Renews this creator's lease, and publishes its [`Membership`] to the other tasks.
pub(crate) struct LeaseTask {
    pub sessions: SessionFactory,
    /// `None` while this creator holds no lease.
    pub membership: watch::Sender<Option<Membership>>,
    /// The start time of the monitor's last successful poll of the topics.
    pub confirmed_at: watch::Receiver<Instant>,
}

impl Task for LeaseTask {
    const LABEL: &str = "lease";

    /// Renews the lease until the connection fails. The connection is dedicated, so no batch can delay a renewal.
    async fn run_attempt(&mut self) -> std::result::Result<(), CreatorError> {
        let creator_name = &self.sessions.creator_name;
        let mut connection = self.sessions.open_lease_connection().await?;
        loop {
            let confirmation_age = self.confirmed_at.borrow().elapsed();
            let membership = renew_lease(&mut connection, creator_name, confirmation_age).await?;
            if self.membership.send_if_modified(|current_membership| {
                std::mem::replace(current_membership, membership) != membership
            }) {
                tracing::info!(
                    creator = creator_name,
                    creators = membership.map_or(0, |membership| membership.creator_count),
                    "the stack's creators changed"
                );
            }
            // A lease requires an epoch, which a new stack lacks until the monitor's first poll.
            self.confirmed_at.mark_unchanged();
            tokio::select! {
                _ = self.confirmed_at.changed(), if membership.is_none() => {}
                () = tokio::time::sleep(RENEWAL_INTERVAL) => {}
            }
        }
    }
}

/// Renews the lease, and returns the resulting membership. Each statement commits separately, because a
/// creator that is suspended inside a transaction would block the other creators. `confirmation_age` is the
/// time since the monitor last reached Kafka.
async fn renew_lease(
    connection: &mut Connection,
    creator_name: &str,
    confirmation_age: Duration,
) -> Result<Option<Membership>> {
    if confirmation_age < KAFKA_UNREACHABLE_TIMEOUT
        && crate::progress::load_epoch(connection).await?.is_some()
    {
        let sql = "INSERT INTO leases VALUES ($1, now_millis() + $2) \
            ON CONFLICT (creator) DO UPDATE SET expires_at = excluded.expires_at";
        connection.execute(Sql::new(sql).bind(creator_name).bind(LEASE_DURATION.as_millis() as i64)).await?;
    }
    connection.execute("DELETE FROM leases WHERE expires_at < now_millis()").await?;
    let lease_holders =
        connection.fetch_all(format!("{SELECT_LEASE_HOLDERS} ORDER BY creator COLLATE \"C\"")).await?;
    let creator_index =
        lease_holders.iter().position(|row| row.decode::<&str>().is_ok_and(|holder| holder == creator_name));
    if creator_index.is_some() {
        // A writer that is suspended during a `COPY` holds its locks, and no server timeout releases them.
        let orphan_condition = format!(
            "application_name LIKE 'annal-writer %' AND split_part(application_name, ' ', 2) NOT IN ({SELECT_LEASE_HOLDERS})"
        );
        terminate_sessions(connection, Sql::new, &orphan_condition).await?;
    }
    Ok(creator_index.map(|creator_index| Membership { creator_index, creator_count: lease_holders.len() }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn owns_partition_assigns_round_robin() {
        let membership = Membership { creator_index: 1, creator_count: 3 };
        let owned_partitions: Vec<_> =
            (0..8).filter(|partition_index| membership.owns_partition(*partition_index)).collect();
        assert_eq!(owned_partitions, [1, 4, 7]);
    }
}
