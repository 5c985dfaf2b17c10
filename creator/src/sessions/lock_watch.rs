//! Ends a maintenance step that blocks a schema change. `pg_restore --clean` drops the indexes first, after which a
//! step's statements scan whole tables, and the next `DROP` would wait for them.

use std::time::Duration;

use annal_store::{Result, Sql};

use super::{SessionFactory, terminate_sessions};

/// A step is watched once it has run this long, and then at this interval.
const WATCH_INTERVAL: Duration = Duration::from_millis(500);
/// Selects the session named `$1` if a request for a table's exclusive lock waits for it.
const BLOCKER_CONDITION: &str = "application_name = $1 AND pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_locks \
    WHERE NOT granted AND locktype = 'relation' AND mode = 'AccessExclusiveLock')";

/// Runs `step`, which uses the writer connection of `task_name`. That session is terminated, which fails `step`, if
/// it blocks a schema change.
pub(crate) async fn run_preemptible_step<T>(
    sessions: &SessionFactory,
    task_name: &str,
    step: impl Future<Output = T>,
) -> T {
    let watch_future = async {
        loop {
            tokio::time::sleep(WATCH_INTERVAL).await;
            if let Err(error) = watch_session(sessions, task_name).await {
                tracing::debug!(%error, task_name, "cannot watch the locks of a maintenance step");
            }
        }
    };
    tokio::select! {
        biased;
        output = step => output,
        output = watch_future => output,
    }
}

/// Polls on a connection of its own until that fails.
async fn watch_session(sessions: &SessionFactory, task_name: &str) -> Result<()> {
    let application_name = sessions.format_writer_name(task_name);
    let mut connection = sessions.open_lock_watch_connection().await?;
    loop {
        terminate_sessions(&mut connection, |sql| Sql::new(sql).bind(&*application_name), BLOCKER_CONDITION)
            .await?;
        tokio::time::sleep(WATCH_INTERVAL).await;
    }
}
