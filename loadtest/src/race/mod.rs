//! `annal-loadtest race`: compares Annal with a JDBC sink into PostgreSQL.

mod annal;
mod args;
mod chart;
mod checksum;
mod jdbc_sink;
mod meter;
mod reads;
mod recorder;
mod results;
mod state;
mod tables;
mod targets;

use annal_store::PostgresEndpoint;
use anyhow::{Result, ensure};

use crate::measure::RunResources;
use crate::report::print_report_line;
use crate::wait::run_until_interrupted;
pub use args::Args;
use args::BenchmarkVariant;
use jdbc_sink::JdbcSink;
use recorder::ResultRecorder;
use results::Series;
use state::ComparisonBenchmark;

pub async fn run_race_command(args: &Args) -> Result<()> {
    ensure!(
        !PostgresEndpoint::parse(args.servers.database_url.as_str())?.requires_tls(),
        "--database-url requires TLS, but the benchmark's JDBC sink does not verify the server; use a \
         local PostgreSQL, or add `sslmode=disable` on a trusted network"
    );
    let resources = RunResources::new(&args.servers).await?;
    let result =
        run_until_interrupted(async { ComparisonBenchmark::new(args, &resources).await?.run_rounds().await })
            .await;
    let sink_cleanup_result =
        resources.cluster.delete_topics(&[&jdbc_sink::get_sink_topic(&resources)]).await;
    let cleanup_result = resources.delete_from_servers().await;
    result.and(sink_cleanup_result).and(cleanup_result)
}

impl ComparisonBenchmark<'_> {
    /// Measures each variant in `--sides` once per round, and then prints the medians and the targets.
    async fn run_rounds(&self) -> Result<()> {
        let args = self.args;
        let mut recorder = ResultRecorder::start(self).await?;
        let mut jdbc_sink = None;
        if args.has_any_variant(&[BenchmarkVariant::Peer, BenchmarkVariant::PeerText]) {
            jdbc_sink = Some(JdbcSink::prepare(self).await?);
        }
        let mut positions = None;
        if args.has_any_variant(&[BenchmarkVariant::Annal, BenchmarkVariant::Pages]) {
            let (_, last_offsets) = self
                .resources
                .cluster
                .publish_records(&self.resources.name, self.workload.generate_backlog())
                .await?;
            positions = Some(last_offsets.format_positions(&self.resources.name));
        }

        // The variants are interleaved, so that a temporary slowdown of the machine affects all of them.
        for round_number in 1..=args.runs {
            print_report_line("round", format!("{round_number} of {}", args.runs));
            if let Some(positions) = &positions {
                let stack = self.measure_annal_drain(positions, &mut recorder).await?;
                if args.has_any_variant(&[BenchmarkVariant::Pages]) {
                    self.measure_page_reads(&stack, &mut recorder).await?;
                }
            }
            for (variant, series) in
                [(BenchmarkVariant::Peer, Series::Peer), (BenchmarkVariant::PeerText, Series::PeerText)]
            {
                if let Some(jdbc_sink) = jdbc_sink.as_ref().filter(|_| args.has_any_variant(&[variant])) {
                    let (measurement, statement) =
                        jdbc_sink.measure_drain(variant == BenchmarkVariant::PeerText).await?;
                    recorder.results.statements.insert(series, statement);
                    recorder.add_measurement(series, measurement)?;
                }
            }
            if args.has_any_variant(&[BenchmarkVariant::InsertSelect]) {
                recorder
                    .add_measurement(Series::InsertSelect, jdbc_sink::measure_insert_select(self).await?)?;
            }
        }
        print!("\n{}\n{}", recorder.results, targets::TargetReport(&recorder.results));
        Ok(())
    }
}
