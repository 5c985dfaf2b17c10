//! Measures timeline pages over HTTP.

use std::time::Duration;

use anyhow::{Context, Result};
use sqlx::Executor;

use super::annal::Stack;
use super::meter::ResourceMeter;
use super::recorder::ResultRecorder;
use super::results::{Metric, Series};
use super::state::ComparisonBenchmark;
use crate::measure::TimelinePages;
use crate::schedule::RequestSchedule;

const WARM_UP_DURATION: Duration = Duration::from_secs(1);

impl ComparisonBenchmark<'_> {
    /// Measures page reads in a closed loop, and then at half of that rate.
    pub async fn measure_page_reads(&self, stack: &Stack, recorder: &mut ResultRecorder<'_>) -> Result<()> {
        let pages = TimelinePages::from_workload(&self.workload, self.entry_count());
        let client_count = self.args.clients;
        let duration = Duration::from_secs(self.args.seconds);
        let mut connection = self.open_connection().await?;
        // Otherwise autovacuum could run during one measurement and not during another.
        connection.execute("VACUUM (ANALYZE)").await?;

        let Stack { querier, api_client, .. } = stack;
        // Every page is read once first, because the client parses a page on its first read, which would
        // compete with the querier for CPU.
        let mut warm_up_count = 0;
        while warm_up_count < pages.get_page_count() as u64 {
            let warm_up =
                pages.measure_reads(api_client, RequestSchedule::ClosedLoop, client_count, WARM_UP_DURATION);
            warm_up_count += querier.run_while_alive(warm_up).await?.request_count();
        }
        let mut schedule = RequestSchedule::ClosedLoop;
        for series in [Series::Pages, Series::HalfLoad] {
            let read_usage = || querier.read_usage().context("the querier has exited");
            let meter = ResourceMeter::start(&mut connection).await?;
            let initial_cpu_time = read_usage()?.cpu_time;
            let latencies = querier
                .run_while_alive(pages.measure_reads(api_client, schedule, client_count, duration))
                .await?;
            let page_count = latencies.request_count();
            let measurement =
                meter.measure_rate(page_count)?.with_usage(&read_usage()?, initial_cpu_time, page_count);
            let p99_millis = latencies.get_quantile(0.99).as_secs_f64() * 1000.0;
            recorder.add_measurement(series, measurement.with_metric(Metric::P99Millis, p99_millis))?;
            schedule = RequestSchedule::PerSecond((latencies.requests_per_second() / 2.0).ceil() as u32);
        }
        Ok(())
    }
}
