//! `annal reindex`: requests a rewrite of every segment.

use annal_store::{ConnectionProfile, DatabaseArgs};
use anyhow::Result;

use crate::output;

/// Requests a rewrite of every segment, which builds its search index again from its entries
///
/// The creator rewrites them in the background, and reads use each old segment until it is replaced.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  annal reindex --database-url postgres://annal@db/annal")]
pub struct Reindex {
    #[command(flatten)]
    database: DatabaseArgs,
}

impl Reindex {
    pub async fn run(self) -> Result<()> {
        let mut connection = self
            .database
            .require_database()?
            .connect_and_check_schema(ConnectionProfile::Admin, "annal reindex")
            .await?;
        annal_creator::compaction::request_rewrite_of_all_segments(&mut connection).await?;
        output::write_line("The creator will rewrite every segment. To wait for that, run `annal compact`.")
    }
}
