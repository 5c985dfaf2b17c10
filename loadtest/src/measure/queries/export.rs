//! Measures the rate and the querier's peak memory when exporting an entire account.

use std::time::{Duration, Instant};

use annal_client::{Client, ExportFormat, Query};
use anyhow::Result;

use super::account_entries::AccountEntries;
use super::benchmark::{QueryBenchmark, format_peak_memory, format_target_result};
use crate::findings::Finding;
use crate::report::print_report_line;

const TARGET_ENTRIES_PER_SECOND: f64 = 100_000.0;
const MEMORY_TARGET_BYTES: u64 = 128 * 1024 * 1024;

impl QueryBenchmark<'_> {
    pub(super) async fn measure_export(&mut self, account_entries: &AccountEntries) -> Result<()> {
        let (querier, api_client) = self.start_new_querier("exporting").await?;
        let client = Client::new([format!("http://{}", api_client.get_address()?)], &api_client.token)?
            .with_http(reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?)
            .with_deadline(Duration::from_secs(60));
        for &format in ExportFormat::ALL {
            let started_at = Instant::now();
            let mut export = client.export(&Query::new(account_entries.account.to_string()), format).await?;
            while export.chunk().await?.is_some() {}
            let entry_count = export.entries();
            let elapsed_seconds = started_at.elapsed().as_secs_f64();

            let expected_count = account_entries.specs_newest_first.len() as u64;
            if entry_count != expected_count {
                self.findings.add_finding(
                    Finding::Difference,
                    format_args!("the {format} export has {entry_count} entries, expected {expected_count}"),
                );
            }
            let entries_per_second = entry_count as f64 / elapsed_seconds;
            let meets_memory_target =
                querier.read_usage().is_some_and(|usage| usage.peak_rss_bytes < MEMORY_TARGET_BYTES);
            print_report_line(
                "export",
                format!(
                    "{format}: {entries_per_second:.0} a second ({entry_count} in {elapsed_seconds:.2} s), querier's peak RSS {}; \
                     {TARGET_ENTRIES_PER_SECOND} a second in 128 MiB: {}",
                    format_peak_memory(&querier),
                    format_target_result(
                        entries_per_second >= TARGET_ENTRIES_PER_SECOND && meets_memory_target
                    )
                ),
            );
        }
        Ok(())
    }
}
