//! Runs `annal compact` during the faults, and observes the merges and the moves to the object store.

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::{join, join_all};
use rand::RngExt;
use tokio::time::{sleep, timeout};

use super::check::merges::{SegmentLayout, count_merges};
use super::constants::STEP_TIMEOUT;
use super::plan::FAULT_KIND_COUNT;
use super::run::ChaosRun;
use super::stack::Stack;
use crate::database::connect_to_database;
use crate::findings::Finding;
use crate::programs::capture_stdout;

/// The delay between two runs of `annal compact`, during which only the creators merge.
const COMPACT_INTERVAL: Duration = Duration::from_secs(8);
/// On average, one in this many runs of `annal compact` is killed within `MAX_KILL_DELAY_MS`.
const RUNS_PER_KILL: u32 = 3;
const MAX_KILL_DELAY_MS: u64 = 1500;
const SAMPLE_INTERVAL: Duration = Duration::from_millis(500);
/// The timeout of one sample, which a paused PostgreSQL server would otherwise block indefinitely.
const SAMPLE_TIMEOUT: Duration = Duration::from_secs(5);
/// Selects a [`SegmentLayout`] as JSON. It returns no row during a restore.
const SELECT_LAYOUT_SQL: &str = "
    SELECT json_build_object(
        'epoch_id', id,
        'entry_count', (SELECT coalesce(sum(entry_count), 0) FROM segment_parts),
        'object_entry_count', (SELECT coalesce(sum(entry_count), 0) FROM segment_parts WHERE is_in_object_store),
        'offset_ranges', (SELECT coalesce(json_agg(segment_offsets), '[]') FROM segment_offsets)
    )::text FROM current_epoch";

impl Stack {
    pub async fn load_layout(&self) -> Result<SegmentLayout> {
        let mut connection = connect_to_database(&self.database_url).await?;
        let layout_json: String = sqlx::query_scalar(SELECT_LAYOUT_SQL).fetch_one(&mut connection).await?;
        serde_json::from_str(&layout_json)
            .with_context(|| format!("cannot parse the layout of {}", self.name))
    }
}

impl ChaosRun<'_> {
    /// Compacts and observes each stack until the load ends.
    pub async fn run_compactions(&self) -> Result<()> {
        let stacks = self.environment.stacks.iter();
        join_all(stacks.map(|stack| join(self.repeat_compact_command(stack), self.observe_layout(stack))))
            .await;
        Ok(())
    }

    async fn repeat_compact_command(&self, stack: &Stack) {
        let mut rng = self.workload.create_rng(&format!("compact {}", stack.name));
        let mut completed_count = 0;
        let mut failed_count = 0;
        let mut killed_count = 0;
        loop {
            let run_timeout = if rng.random_ratio(1, RUNS_PER_KILL) {
                Duration::from_millis(rng.random_range(0..MAX_KILL_DELAY_MS))
            } else {
                STEP_TIMEOUT
            };
            let mut command = stack.programs.build_command("annal");
            // Dropping the future kills the process.
            let delayed_run = async {
                sleep(COMPACT_INTERVAL).await;
                timeout(run_timeout, capture_stdout(command.arg("compact"))).await
            };
            tokio::select! {
                result = delayed_run => match result {
                    Ok(Ok(_)) => completed_count += 1,
                    // The command may fail during a fault. It must succeed in the final verification.
                    Ok(Err(_)) => failed_count += 1,
                    Err(_elapsed) => killed_count += 1,
                },
                () = async { while self.is_load_running() { sleep(SAMPLE_INTERVAL).await } } => break,
            }
        }
        self.log_event(format_args!(
            "`annal compact` on {}: {completed_count} completed, {failed_count} failed, {killed_count} killed",
            stack.name
        ));
    }

    /// Adds a finding if a run with every kind of fault saw no merge or no object, because it would not test them.
    async fn observe_layout(&self, stack: &Stack) {
        let mut previous_layout = SegmentLayout::default();
        let mut merge_count = 0;
        let mut max_object_entry_count = 0;
        while self.is_load_running() {
            sleep(SAMPLE_INTERVAL).await;
            // Errors and timeouts are allowed during faults.
            let Ok(Ok(layout)) = timeout(SAMPLE_TIMEOUT, stack.load_layout()).await else { continue };
            merge_count += count_merges(&previous_layout, &layout);
            max_object_entry_count = max_object_entry_count.max(layout.object_entry_count);
            previous_layout = layout;
        }
        let summary = format!(
            "during the faults, {} ran at least {merge_count} merges, and had up to {max_object_entry_count} \
             entries in objects",
            stack.name
        );
        self.log_event(&summary);
        let lacks_objects = stack.object_store_proxy.is_some() && max_object_entry_count == 0;
        if self.args.fault_count >= FAULT_KIND_COUNT && (merge_count == 0 || lacks_objects) {
            let detail = format!("{summary}; expected more than 0");
            self.findings.borrow_mut().add_finding(Finding::Difference, detail);
        }
    }
}
