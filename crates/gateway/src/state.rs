//! The gateway's shared state, through which every handler publishes.

use std::sync::Arc;

use annal_publisher::PreparedRecord;
use annal_server::Problem;
use annal_shared::mask::Mask;
use annal_shared::{Positions, Role};

use crate::admission::{AdmissionBudget, QueueQuota};
use crate::sink::RecordSink;

/// The state that the request handlers share.
pub(crate) struct GatewayState<S> {
    pub sink: S,
    pub entry_budget: AdmissionBudget,
    pub erasure_budget: AdmissionBudget,
    pub queue_quota: QueueQuota,
    pub mask: Mask,
}

impl<S: RecordSink> GatewayState<S> {
    pub fn new(sink: S, mask: Mask) -> Arc<Self> {
        Arc::new(Self {
            sink,
            entry_budget: AdmissionBudget::for_entries(),
            erasure_budget: AdmissionBudget::for_erasures(),
            queue_quota: QueueQuota::new(),
            mask,
        })
    }

    /// Calls [`append_and_count_records`] on the gateway's sink.
    pub async fn append_records(&self, role: Role, records: &[PreparedRecord]) -> Result<Positions, Problem> {
        append_and_count_records(&self.sink, role, records).await
    }
}

/// Appends `records` to `sink`, counts them in a metric, and converts a failure to a 503.
pub(crate) async fn append_and_count_records(
    sink: &impl RecordSink,
    role: Role,
    records: &[PreparedRecord],
) -> Result<Positions, Problem> {
    let result = sink.append_records(role, records).await;
    let labels = [("role", role.as_str()), ("outcome", if result.is_ok() { "published" } else { "failed" })];
    metrics::counter!("annal_gateway_records_total", &labels).increment(records.len() as u64);
    result.map_err(|cause| {
        tracing::warn!(%cause, records = records.len(), "cannot publish records");
        Problem::service_unavailable(cause.to_string())
    })
}
