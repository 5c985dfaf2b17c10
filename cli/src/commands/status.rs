//! `annal status`: prints the state of a stack and of each partition.

use annal_server::escape_text;
use annal_shared::access_log::{AccessLogState, AccessLogStatus};
use annal_shared::proof::TreeMismatch;
use annal_shared::wire::{Gap, PartitionStatus};
use annal_store::DatabaseArgs;
use anyhow::Result;

use crate::output::{self, format_count};
use crate::settings::HttpArgs;
use crate::source;

/// Shows a stack's state, and each partition's position, lag and gaps
#[derive(clap::Args)]
#[command(after_help = "Example:\n  annal status | jq .lag_seconds")]
pub struct Status {
    #[command(flatten)]
    http_args: HttpArgs,
    #[command(flatten)]
    database: DatabaseArgs,
}

impl Status {
    pub async fn run(self) -> Result<()> {
        let status =
            source::open_for_administration(&self.http_args, &self.database).await?.get_status().await?;
        if !output::is_terminal() {
            let mut json = serde_json::to_value(&status)?;
            if status.stack.is_empty() {
                json["stack"] = serde_json::Value::Null;
            }
            return output::write_json(&json);
        }
        if status.partitions.is_empty() {
            return output::write_line("No creator has run on this stack yet; start `annal-creator`.");
        }
        let state = status.state.as_str().replace('_', " ");
        let stack_label = match status.stack.as_str() {
            "" => "The stack".to_owned(),
            name => format!("Stack {}", escape_text(name)),
        };
        let unowned_count = status.partitions.iter().filter(|partition| is_unowned(partition)).count();
        let warning = match unowned_count {
            0 => String::new(),
            _ => {
                format!(", but has no creator for {}", format_count(unowned_count, "partition", "partitions"))
            }
        };
        output::write_line(format_args!(
            "{stack_label} is {state}{warning}. It is {:.1} s behind the log.\n",
            status.lag_seconds
        ))?;
        output::write_line(format_partition_table(&status.partitions))?;
        if let Some(access_log) = &status.access_log {
            output::write_line(format_args!("\n{}", describe_access_log(access_log)))?;
        }
        if unowned_count > 0 {
            output::write_line(
                "\nStart `annal-creator`. If one is running, its log shows why it has no lease.",
            )?;
        }
        let is_uncovered =
            |partition: &&PartitionStatus| partition.current && partition.proof_start_offset.is_none();
        let uncovered_count = status.partitions.iter().filter(is_uncovered).count();
        if uncovered_count > 0 {
            output::write_line(format_args!(
                "\nProofs do not cover {}. Run `annal audit start` once every stack is upgraded.",
                format_count(uncovered_count, "partition", "partitions")
            ))?;
        }
        for TreeMismatch { account, topic, partition, offset, detail } in &status.tree_mismatches {
            let mismatch_text =
                format!("Account {account} is altered at {topic}:{partition}:{offset}: {detail}");
            output::write_line(format_args!("\n{}. Run `annal verify`.", escape_text(&mismatch_text)))?;
        }
        for partition in &status.partitions {
            let partition_name = format!("{}:{}", partition.topic, partition.partition);
            if let Some(halt) = &partition.halted {
                output::write_line(format_args!(
                    "\n{partition_name} is halted: {}",
                    escape_text(&halt.detail)
                ))?;
            }
            for Gap { from_offset, to_offset, accepted_at, accepted_by, reason } in &partition.gaps {
                let offsets = output::format_offset_range(*from_offset, *to_offset);
                let acceptance =
                    escape_text(&format!("accepted by {accepted_by} at {accepted_at}: {reason}"));
                output::write_line(format_args!(
                    "\n{partition_name} has a gap from offset {offsets}, {acceptance}"
                ))?;
            }
        }
        Ok(())
    }
}

fn describe_access_log(access_log: &AccessLogStatus) -> String {
    let AccessLogStatus { state, pending_records, dropped_records } = access_log;
    let mut description = match state {
        AccessLogState::Disabled => {
            "This querier records no reads or exports; set its ANNAL_ACCESS_LOG_URL to a gateway.".to_owned()
        }
        AccessLogState::Failing => format!(
            "The access log is failing, with {} buffered; the querier's log has the cause.",
            format_count(*pending_records as usize, "record", "records")
        ),
        _ => format!("The access log is {state}."),
    };
    if *dropped_records > 0 {
        description +=
            &format!(" It has lost {}.", format_count(*dropped_records as usize, "record", "records"));
    }
    description
}

/// Whether `partition` belongs to a current topic, and no creator has a lease on it.
fn is_unowned(partition: &PartitionStatus) -> bool {
    partition.current && partition.owner.is_none()
}

/// Formats each partition's next offset, lag, state, coverage by proofs and creator as a table.
pub fn format_partition_table<'a>(partitions: impl IntoIterator<Item = &'a PartitionStatus>) -> String {
    let rows = partitions.into_iter().map(|partition| {
        let state = match &partition.halted {
            Some(halt) => format!("halted: {}", halt.cause),
            None if is_unowned(partition) => "no creator".to_owned(),
            None if partition.current => "ok".to_owned(),
            // `left` is the public name for a partition of a topic that `annal switch-log` has replaced.
            None => "left".to_owned(),
        };
        [
            format!("{}:{}", partition.topic, partition.partition),
            partition.next_offset.to_string(),
            // Only the owner samples the high watermark.
            if is_unowned(partition) { "unknown".to_owned() } else { partition.lag_records.to_string() },
            format!("{:.1}", partition.lag_seconds),
            state,
            partition.proof_start_offset.map_or_else(|| "none".to_owned(), |offset| format!("from {offset}")),
            partition.owner.clone().unwrap_or_default(),
        ]
    });
    output::format_table(
        ["PARTITION", "NEXT OFFSET", "RECORDS BEHIND", "SECONDS BEHIND", "STATE", "PROOFS", "CREATOR"],
        rows,
    )
}
