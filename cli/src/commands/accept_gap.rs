//! `annal accept-gap`: resumes partitions whose next records have expired from the log.

use annal_shared::Role;
use annal_store::{ConnectionProfile, DatabaseArgs};
use anyhow::{Result, ensure};

use super::decision_args::DecisionArgs;
use crate::output;

/// Skips the records that expired before this stack applied them, and stores each skipped range as a gap
#[derive(clap::Args)]
#[command(after_help = "Example:\n  annal accept-gap --reason 'New stack; older history is not needed here'")]
pub struct AcceptGap {
    /// Only this partition [default: every partition that is halted as expired]
    #[arg(long, value_name = "N")]
    partition: Option<i32>,
    /// Also skip lost erasures. The content that they erased may then be served
    #[arg(long)]
    including_erasures: bool,
    #[command(flatten)]
    decision_args: DecisionArgs,
    #[command(flatten)]
    database: DatabaseArgs,
}

impl AcceptGap {
    pub async fn run(self) -> Result<()> {
        let mut connection = self
            .database
            .require_database()?
            .connect_and_check_schema(ConnectionProfile::Admin, "annal accept-gap")
            .await?;
        let mut expired_partitions = annal_ops::list_expired_partitions(&mut connection).await?;
        expired_partitions
            .retain(|state| self.partition.is_none_or(|partition| partition == state.partition));
        ensure!(
            !expired_partitions.is_empty(),
            "{} is halted by expiry; `annal status` shows each halt and its remedy",
            self.partition.map_or("no partition".to_owned(), |partition| format!(
                "no partition with the number {partition}"
            ))
        );
        ensure!(
            self.including_erasures || expired_partitions.iter().all(|state| state.role == Role::Entries),
            "erasures have expired, so this stack may contain content that was erased; restore a newer backup, or pass --including-erasures"
        );
        let rows = expired_partitions.iter().map(|state| {
            [
                format!("{}:{}", state.topic, state.partition),
                output::format_offset_range(state.next_offset, Some(state.low_offset)),
            ]
        });
        let table = output::format_table(["PARTITION", "OFFSETS"], rows);
        let decision = self.decision_args.confirm_decision(&format!(
            "{table}\n\nThis stack will never contain the records at these offsets."
        ))?;
        annal_ops::accept_gaps(&mut connection, &expired_partitions, &decision).await?;
        output::write_line("Accepted. The creators resume automatically.")
    }
}
