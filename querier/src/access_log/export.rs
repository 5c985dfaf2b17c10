//! Records each export when its response ends, and also at its start if it runs for long.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use annal_server::spawn_supervised_task;
use annal_shared::responses::ExportFormat;
use annal_shared::{ALL_ACCOUNTS, Entry, EntryId, Outcome, Time};
use annal_store::read::SerializedEntry;
use axum::body::Body;
use axum::response::Response;
use parking_lot::Mutex;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::AccessRecorder;
use super::queue::RecordPriority;
use super::reader::{ReadRequest, Reader, format_count, truncate_user_agent};

/// An export that still runs after this delay gets a `started` record, which survives a crash of the querier.
const STARTED_RECORD_DELAY: Duration = Duration::from_secs(2);

/// A response extension: the number of entries of each account that an export has passed to its encoder.
#[derive(Clone, Default)]
pub(crate) struct ExportedEntryCounts(Arc<Mutex<BTreeMap<String, u64>>>);

impl ExportedEntryCounts {
    pub fn add_count(&self, account: &str, entry_count: u64) {
        *self.0.lock().entry(account.to_owned()).or_default() += entry_count;
    }

    pub fn add_entries(&self, entries: &[SerializedEntry]) {
        let mut counts_by_account = self.0.lock();
        for serialized_entry in entries {
            let account = &serialized_entry.positioned_entry.entry.account;
            match counts_by_account.get_mut(account) {
                Some(entry_count) => *entry_count += 1,
                None => drop(counts_by_account.insert(account.clone(), 1)),
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum ExportState {
    Started,
    Completed,
    /// The connection closed before the end of the body.
    Aborted,
    /// The querier ended the body with an error.
    Failed,
}

/// The fields that all records of one export share.
pub(super) struct ExportDescription {
    pub recorder: Arc<AccessRecorder>,
    pub reader: Reader,
    pub request: ReadRequest,
    pub format: ExportFormat,
}

/// A running export, which queues its final record when it is dropped.
struct ExportGuard {
    description: Arc<ExportDescription>,
    /// The `correlation_id` of the export's records.
    export_id: EntryId,
    entry_counts: Option<ExportedEntryCounts>,
    sent_bytes: usize,
    final_state: ExportState,
    /// Cancels the `started` record.
    has_ended: CancellationToken,
}

impl ExportDescription {
    /// Returns `response` with a body that records the export.
    pub fn observe_response(self, mut response: Response) -> Response {
        let guard = ExportGuard {
            export_id: EntryId::from_parts(self.request.received_at, rand::random()),
            description: Arc::new(self),
            entry_counts: response.extensions_mut().remove(),
            sent_bytes: 0,
            final_state: ExportState::Aborted,
            has_ended: CancellationToken::new(),
        };
        let description = guard.description.clone();
        let export_id = guard.export_id;
        spawn_supervised_task(
            "started export record",
            guard.has_ended.clone().run_until_cancelled_owned(async move {
                tokio::time::sleep(STARTED_RECORD_DELAY).await;
                let entry =
                    description.build_entry(&description.reader, export_id, ExportState::Started, None, None);
                description.recorder.queue.push_record(&entry, RecordPriority::High);
            }),
        );
        response.map(|body| guard.observe_body(body))
    }

    fn build_entry(
        &self,
        reader: &Reader,
        export_id: EntryId,
        state: ExportState,
        entry_count: Option<u64>,
        sent_bytes: Option<usize>,
    ) -> Entry {
        let state_name: &str = state.into();
        let mut details = json!({
            "action": "export",
            "state": state_name,
            "format": self.format,
            "routes": [{"route": self.request.route.as_str(), "requests": 1}],
            "filters": self.request.filter_names.list_names(),
            "all_accounts": self.reader.account == ALL_ACCOUNTS,
            "first_request_at": self.request.received_at,
        });
        let mut summary_text = format!("Export {state_name}");
        if let Some(entry_count) = entry_count {
            details["entries"] = entry_count.into();
            summary_text += &format!(": {}", format_count(entry_count, "entry", "entries"));
        }
        if let Some(sent_bytes) = sent_bytes {
            details["bytes"] = sent_bytes.into();
        }
        let (time, outcome) = match state {
            ExportState::Started => (self.request.received_at, None),
            ExportState::Completed => (Time::from(SystemTime::now()), Some(Outcome::Success)),
            ExportState::Aborted | ExportState::Failed => (SystemTime::now().into(), Some(Outcome::Failure)),
        };
        let user_agent = truncate_user_agent(self.request.user_agent.as_ref());
        let entry = reader.build_entry(time, user_agent, &self.recorder.stack, details);
        Entry { outcome, ..entry }.summary(summary_text).correlation_id(export_id.to_string())
    }
}

impl ExportGuard {
    fn observe_body(self, body: Body) -> Body {
        Body::from_stream(async_stream::stream! {
            let mut guard = self;
            for await chunk_result in body.into_data_stream() {
                match &chunk_result {
                    Ok(chunk) => guard.sent_bytes += chunk.len(),
                    Err(_) => guard.final_state = ExportState::Failed,
                }
                yield chunk_result;
            }
            if guard.final_state != ExportState::Failed {
                guard.final_state = ExportState::Completed;
            }
        })
    }
}

impl Drop for ExportGuard {
    fn drop(&mut self) {
        self.has_ended.cancel();
        let ExportDescription { recorder, reader, .. } = &*self.description;
        let counts_by_account =
            self.entry_counts.as_ref().map(|counts| std::mem::take(&mut *counts.0.lock()));
        let total_count = counts_by_account.as_ref().map(|counts| counts.values().sum());
        let build_entry = |reader: &Reader, entry_count, sent_bytes| {
            self.description.build_entry(reader, self.export_id, self.final_state, entry_count, sent_bytes)
        };
        recorder
            .queue
            .push_record(&build_entry(reader, total_count, Some(self.sent_bytes)), RecordPriority::High);
        if reader.account != ALL_ACCOUNTS {
            return;
        }
        // An account's admins cannot read the records of `*`, so each exported account gets a record with its own count.
        for (account, entry_count) in counts_by_account.into_iter().flatten() {
            if account != ALL_ACCOUNTS {
                let account_reader = Reader { account, ..reader.clone() };
                recorder
                    .queue
                    .push_record(&build_entry(&account_reader, Some(entry_count), None), RecordPriority::Low);
            }
        }
    }
}
