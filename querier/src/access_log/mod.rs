//! The access log: records who read or exported an account's entries, and sends the records to a gateway.
//!
//! A request only updates memory, so no failure to record can fail or delay it.

mod args;
mod client_address;
mod export;
mod gateway;
mod middleware;
mod pinned_certificate;
mod queue;
mod reader;
mod summary;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use annal_server::spawn_supervised_task;
use annal_shared::access_log::{AccessLogState, AccessLogStatus};
use futures_util::future::BoxFuture;
use ipnet::IpNet;
use parking_lot::Mutex;

pub use self::args::AccessLogArgs;
pub(crate) use self::args::AccessLogGatewayArgs;
pub(crate) use self::export::ExportedEntryCounts;
pub(crate) use self::middleware::record_access;
use self::queue::{RecordPriority, RecordQueue};
use self::reader::{ReadRequest, Reader};
use self::summary::ReadSummary;

/// At this number of summaries, they are queued before their interval ends, which bounds their memory.
const MAX_SUMMARY_COUNT: usize = 4096;
/// How long shutdown waits for the gateway. With the listener's timeouts, it fits the chart's grace period.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

/// Publishes NDJSON of access records. After an error, it is called again with the same records.
pub type AccessRecordPublisher = Box<dyn Fn(Vec<u8>) -> BoxFuture<'static, anyhow::Result<()>> + Send + Sync>;

/// A querier's access log. The default records nothing.
#[derive(Clone, Default)]
pub struct AccessLog(Option<Arc<AccessRecorder>>);

/// The state of an enabled [`AccessLog`].
struct AccessRecorder {
    stack: String,
    trusted_proxies: Vec<IpNet>,
    /// The reads since the last call of `queue_summaries`.
    summaries: Mutex<HashMap<Reader, ReadSummary>>,
    queue: RecordQueue,
}

impl AccessLog {
    /// Starts the tasks that pass the records of `stack` to `publisher`.
    pub fn start_recording(args: AccessLogArgs, stack: &str, publisher: AccessRecordPublisher) -> Self {
        let recorder = Arc::new(AccessRecorder {
            stack: stack.to_owned(),
            trusted_proxies: args.trusted_proxies.into_iter().flatten().collect(),
            summaries: Mutex::default(),
            queue: RecordQueue::new(queue::MAX_QUEUED_BYTES),
        });
        let sending_recorder = recorder.clone();
        spawn_supervised_task("access log sender", async move {
            sending_recorder.queue.send_continuously(publisher).await
        });
        let summing_recorder = recorder.clone();
        spawn_supervised_task("access log summaries", async move {
            loop {
                tokio::time::sleep(args.access_log_interval).await;
                summing_recorder.queue_summaries();
            }
        });
        Self(Some(recorder))
    }

    /// Sends all records and summaries, for up to `FLUSH_TIMEOUT`. Call it after the last request has ended.
    pub async fn flush_records(&self) {
        let Some(recorder) = &self.0 else { return };
        recorder.queue_summaries();
        if tokio::time::timeout(FLUSH_TIMEOUT, recorder.queue.wait_until_empty()).await.is_err() {
            let record_count = recorder.queue.get_status().pending_records;
            tracing::error!(
                record_count,
                "access records are lost: the gateway did not accept them before shutdown"
            );
        }
    }

    pub(crate) fn get_status(&self) -> AccessLogStatus {
        match &self.0 {
            Some(recorder) => recorder.queue.get_status(),
            None => {
                AccessLogStatus { state: AccessLogState::Disabled, pending_records: 0, dropped_records: 0 }
            }
        }
    }

    /// Sets the metrics that mirror [`Self::get_status`].
    pub(crate) fn publish_metrics(&self) {
        let AccessLogStatus { state, pending_records, dropped_records } = self.get_status();
        metrics::gauge!("annal_access_log_enabled").set(u8::from(state != AccessLogState::Disabled));
        metrics::gauge!("annal_access_log_failing").set(u8::from(state == AccessLogState::Failing));
        metrics::gauge!("annal_access_records_pending").set(pending_records as f64);
        metrics::counter!("annal_access_records_dropped_total").absolute(dropped_records);
        metrics::counter!("annal_access_records_published_total").increment(0);
    }
}

impl AccessRecorder {
    /// Adds `request`, whose response had `status`, to the summary of `reader`.
    fn add_read(&self, reader: Reader, request: ReadRequest, status: axum::http::StatusCode) {
        let mut summaries = self.summaries.lock();
        summaries.entry(reader).or_insert_with(|| ReadSummary::new(&request)).add_read(request, status);
        if summaries.len() >= MAX_SUMMARY_COUNT {
            let full_summaries = std::mem::take(&mut *summaries);
            drop(summaries);
            self.queue_each_summary(full_summaries);
        }
    }

    /// Converts every summary to a record, and starts a new interval.
    fn queue_summaries(&self) {
        let summaries = std::mem::take(&mut *self.summaries.lock());
        self.queue_each_summary(summaries);
    }

    fn queue_each_summary(&self, summaries: HashMap<Reader, ReadSummary>) {
        for (reader, summary) in summaries {
            self.queue.push_record(&summary.to_entry(&reader, &self.stack), RecordPriority::Low);
        }
    }
}
