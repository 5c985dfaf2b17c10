//! `annal verify`: checks a stack against the log and its Merkle trees.

use std::process::ExitCode;

use annal_kafka::KafkaArgs;
use annal_store::DatabaseArgs;
use anyhow::{Result, ensure};

use super::difference_printer::DifferencePrinter;

/// Checks a live stack against the log and its Merkle trees
///
/// It covers every record that the stack has applied. Exits with 0 if they agree, 1 if they differ, and 2 if it found
/// no difference but could not check every record, as happens once Kafka has deleted one that no tree covers.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  annal verify > differences.ndjson\n  annal verify --retained-only")]
pub struct Verify {
    /// Check only the records that Kafka retains or a tree covers, as a scheduled run should
    #[arg(long)]
    retained_only: bool,
    #[command(flatten)]
    database: DatabaseArgs,
    #[command(flatten)]
    kafka_args: KafkaArgs,
}

impl Verify {
    pub async fn run(self) -> Result<ExitCode> {
        let mut printer = DifferencePrinter::start()?;
        let database = self.database.require_database()?;
        let kafka_settings = self.kafka_args.require_settings()?;
        let check_counts = annal_ops::verify_stack(&database, &kafka_settings, &mut printer).await?;
        let exit_code = printer
            .print_summary(check_counts, "Kafka no longer retains them, so only a tree can check them")?;
        if self.retained_only || check_counts.difference_count > 0 {
            return Ok(exit_code);
        }
        // A deleted row is not among the unchecked records, so only the offsets show that it may have existed.
        let unavailable_count = annal_ops::count_unavailable_offsets(&database, &kafka_settings).await?;
        ensure!(
            unavailable_count == 0,
            "the check is incomplete: Kafka no longer retains {unavailable_count} offsets that the stack has applied \
             and that no tree covers, so a changed, added or deleted entry there would go unnoticed; use `annal compare` against another \
             stack, or pass --retained-only to check only what Kafka still retains"
        );
        Ok(exit_code)
    }
}
