//! Runs tiering in `annal dev`, on a connection of its own, so that the object store never delays a write.

use annal_shared::Role;
use annal_store::{ConnectionProfile, Database};

use super::TieringSettings;
use super::task::{RETRY_DELAY, TieringLoop};
use crate::EmbeddedCreator;

/// Starts a task that runs tiering for `database`, which `creator` writes to.
pub fn start_embedded_tiering(creator: EmbeddedCreator, database: Database, settings: TieringSettings) {
    annal_server::spawn_supervised_task("tiering", async move {
        while let Err(error) = run_tiering(&creator, &database, settings).await {
            tracing::warn!(%error, "cannot move segments to the object store");
            tokio::time::sleep(RETRY_DELAY).await;
        }
    });
}

async fn run_tiering(
    creator: &EmbeddedCreator,
    database: &Database,
    settings: TieringSettings,
) -> anyhow::Result<()> {
    let mut connection = database.connect(ConnectionProfile::Admin, "annal dev").await?;
    let mut tiering_loop = TieringLoop::new(settings);
    let mut completed_erasure_count = 0;
    loop {
        if !tiering_loop.run_iteration(&mut connection).await? {
            continue;
        }
        while tiering_loop.run_iteration(&mut connection).await? {}
        let erasure_count: i64 =
            connection.fetch_all("SELECT count(*) FROM erasures").await?.remove(0).decode()?;
        if erasure_count != completed_erasure_count {
            // The file's free space may have the resident pages of rewritten objects. `user_version` counts the
            // complete erasures, so the creator rebuilds the file after the next commit to the erasure topic.
            connection.execute_raw("PRAGMA user_version = 0").await?;
            creator.append_records(Role::Erasures, Vec::new()).await?;
            completed_erasure_count = erasure_count;
        }
    }
}
