//! Runs the large merges of `annal dev` on a thread and a connection of their own. A merge holds SQLite's write lock
//! only to store each output, so appends continue.

use annal_store::{Database, Result};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::open_connection;
use crate::compaction::{Compactor, MergeQueue, MergeUrgency};

/// The thread that runs the jobs of [`MergeQueue::Large`]. Dropping this value cancels them.
#[derive(Default)]
pub(super) struct BackgroundMerge(Option<(JoinHandle<()>, DropGuard)>);

impl BackgroundMerge {
    /// Starts the thread unless it is running. It ends when no job remains.
    pub async fn start_jobs(&mut self, database: &Database) {
        if self.0.as_ref().is_some_and(|(thread, _)| !thread.is_finished()) {
            return;
        }
        self.cancel_jobs().await;
        let database = database.clone();
        let cancellation = CancellationToken::new();
        let cancellation_guard = cancellation.clone().drop_guard();
        let thread = tokio::task::spawn_blocking(move || {
            // The timers of the main runtime would panic during its shutdown.
            let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
            let jobs_future = cancellation.run_until_cancelled(run_jobs(&database));
            match runtime.map(|runtime| runtime.block_on(jobs_future)) {
                Ok(Some(Err(error))) => tracing::warn!(%error, "cannot merge the large segments"),
                Err(error) => tracing::warn!(%error, "cannot create the runtime for the large merges"),
                Ok(_) => {}
            }
        });
        self.0 = Some((thread, cancellation_guard));
    }

    /// Cancels the running job, and waits until the thread has ended.
    pub async fn cancel_jobs(&mut self) {
        let Some((thread, cancellation_guard)) = self.0.take() else { return };
        drop(cancellation_guard);
        if let Err(join_error) = thread.await
            && join_error.is_panic()
        {
            std::panic::resume_unwind(join_error.into_panic());
        }
    }
}

async fn run_jobs(database: &Database) -> Result<()> {
    let mut connection = open_connection(database).await?;
    let mut compactor = Compactor::new(MergeQueue::Large);
    while compactor.run_step(&mut connection, MergeUrgency::Routine).await? {}
    Ok(())
}
