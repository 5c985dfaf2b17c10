//! `annal timeline`: lists the entries of one reference.

use std::num::NonZeroUsize;

use annal_shared::ReferenceKey;
use anyhow::Result;

use super::list_args::ListArgs;

/// Shows the timeline of one reference: a table on a terminal, NDJSON in a pipe
#[derive(clap::Args)]
#[command(mut_arg("timeline", |arg| arg.hide(true)))]
#[command(after_help = "Example:\n  annal timeline incident:PT4KHLK --account acme --order asc")]
pub struct Timeline {
    /// The reference, as type:id
    #[arg(value_name = "REF", conflicts_with = "timeline")]
    reference: ReferenceKey,
    /// Stop after this many entries [default: 50 on a terminal, all in a pipe]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    #[command(flatten)]
    list_args: ListArgs,
}

impl Timeline {
    pub async fn run(mut self) -> Result<()> {
        self.list_args.filters.timeline = Some(self.reference);
        self.list_args.print_entries(self.limit, "raise --limit").await
    }
}
