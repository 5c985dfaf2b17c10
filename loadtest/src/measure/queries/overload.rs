//! Measures a querier's throughput at ten times its capacity.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::benchmark::{QueryBenchmark, format_peak_memory, format_target_result};
use super::load_generator::{LoadGenerator, LoadRates};
use crate::report::print_report_line;
use crate::workload::Timeline;

/// Twice the size of the querier's database pool, so that no pooled connection is idle.
const CAPACITY_CONNECTIONS: usize = 16;
/// Closed-loop client counts: ten times `CAPACITY_CONNECTIONS`, and more than the querier's queue capacity.
const CLOSED_LOOP_CLIENT_COUNTS: [usize; 2] = [160, 900];
/// Enough to sustain a fixed rate while requests are queued, and below the querier's connection limit.
const FIXED_RATE_CONNECTIONS: usize = 6000;
/// The offered load of a fixed-rate run, as a multiple of the measured capacity.
const OVERLOAD_FACTOR: f64 = 10.0;
/// The fraction of its capacity that a querier should still serve under overload.
const TARGET_SERVED_FRACTION: f64 = 0.8;
/// Only the accounts up to this rank in size are read.
const MAX_ACCOUNT_RANK: u32 = 64;
/// The maximum number of those accounts' newest entries whose service timelines are read.
const MAX_SAMPLED_ENTRIES: usize = 100_000;

impl QueryBenchmark<'_> {
    /// Measures three page sizes. A rejection has a constant cost, so its share of the CPU depends on the size.
    pub async fn measure_overload(&self) -> Result<()> {
        self.manifest.ensure_supports_queries()?;
        let file_limit = getrlimit(Resource::Nofile);
        setrlimit(
            Resource::Nofile,
            Rlimit { current: file_limit.maximum.or(file_limit.current), ..file_limit },
        )?;
        // Many accounts are read, because per-account limits stop one account from saturating a querier.
        let entry_specs = self
            .generate_specs()
            .filter(|entry_spec| entry_spec.account.0 <= MAX_ACCOUNT_RANK)
            .take(MAX_SAMPLED_ENTRIES);
        let timelines: BTreeSet<_> =
            entry_specs.map(|entry_spec| (entry_spec.service_number, entry_spec.account)).collect();
        ensure!(
            !timelines.is_empty(),
            "the {MAX_ACCOUNT_RANK} largest accounts are empty; increase --entries"
        );
        // A delayed rejection occupies its connection for up to a second, so only the largest page size
        // reaches the full offered load.
        for page_entries in [25, 250, 500] {
            let (querier, api_client) = self.start_new_querier("overloaded").await?;
            let paths = timelines.iter().map(|(service_number, account)| {
                format!(
                    "accounts/{account}/timelines/{}?limit={page_entries}",
                    Timeline::Service(*service_number)
                )
            });
            let generator = Arc::new(LoadGenerator::new(&api_client.create_raw_client()?, paths));
            // Each run lasts `duration_factor` times `base_duration`.
            let run_load = async |connection_count, requests_per_second, duration_factor| {
                let duration = self.base_duration.mul_f64(duration_factor);
                querier
                    .run_while_alive(generator.clone().generate_load(
                        connection_count,
                        requests_per_second,
                        duration,
                    ))
                    .await
            };

            let measure_capacity = async || {
                // The first run warms up the querier, and lets it close the previous run's connections.
                run_load(CAPACITY_CONNECTIONS, None, 0.1).await?;
                let served_per_second = run_load(CAPACITY_CONNECTIONS, None, 0.2).await?.served_per_second;
                ensure!(
                    served_per_second > 0.0,
                    "the querier served no page of {page_entries} entries; increase --seconds"
                );
                Ok(served_per_second)
            };

            let initial_capacity = measure_capacity().await?;
            let mut latest_capacity = initial_capacity;
            let peak_rss = format_peak_memory(&querier);
            print_report_line(
                "overload",
                format!(
                    "pages of {page_entries}: capacity {initial_capacity:.0} a second, peak RSS {peak_rss}"
                ),
            );
            let closed_loop_runs = CLOSED_LOOP_CLIENT_COUNTS.map(|client_count| (client_count, None));
            // The fixed-rate run is repeated, to show whether memory keeps growing.
            let fixed_rate_runs = [(FIXED_RATE_CONNECTIONS, Some(OVERLOAD_FACTOR)); 2];
            for (connection_count, target_factor) in closed_loop_runs.into_iter().chain(fixed_rate_runs) {
                let requests_per_second = target_factor.map(|factor| latest_capacity * factor);
                let LoadRates {
                    served_per_second,
                    refused_per_second,
                    offered_per_second,
                    generator_core_count,
                } = run_load(connection_count, requests_per_second, 0.4).await?;
                // The machine's speed drifts, so `capacity` is the mean of the values before and after the run.
                let capacity_after = measure_capacity().await?;
                let capacity = f64::midpoint(latest_capacity, capacity_after);
                latest_capacity = capacity_after;
                let served_fraction = served_per_second / capacity;
                let load_factor = offered_per_second / capacity;
                let is_met = served_fraction >= TARGET_SERVED_FRACTION;
                // A fixed-rate run is conclusive only if it offered at least 90% of the intended load.
                let outcome =
                    if is_met && requests_per_second.is_some() && load_factor < OVERLOAD_FACTOR * 0.9 {
                        "inconclusive, the offered load is too low"
                    } else {
                        format_target_result(is_met)
                    };
                print_report_line(
                    "",
                    format!(
                        "{connection_count} clients, {load_factor:.1} times a capacity of {capacity:.0} offered: \
                         {served_per_second:.0} served and {refused_per_second:.0} refused a second, peak RSS {}, generator \
                         {generator_core_count:.2} cores; {:.0}% of capacity: {outcome}",
                        format_peak_memory(&querier),
                        served_fraction * 100.0,
                    ),
                );
            }
            let final_percentage = latest_capacity / initial_capacity * 100.0;
            print_report_line(
                "",
                format!("after the overload, {final_percentage:.0}% of the initial capacity"),
            );
        }
        Ok(())
    }
}
