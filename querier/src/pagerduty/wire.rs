//! The response bodies of the PagerDuty-compatible routes. Field names are PagerDuty's, and type names are public,
//! because they name schemas in the OpenAPI document.

use annal_pagerduty::{AuditRecord, LogEntry};
use serde::Serialize;
use utoipa::ToSchema;

/// One page of log entries.
#[derive(Serialize, ToSchema)]
pub(crate) struct LogEntries {
    pub log_entries: Vec<LogEntry>,
    pub limit: usize,
    pub offset: usize,
    /// Whether another page follows. If so, this page has `limit` entries.
    pub more: bool,
    /// Null without `total=true`.
    #[schema(required)]
    pub total: Option<u64>,
}

// go-pagerduty decodes every member of this object as a log entry, so it must have no other member.
/// The response for a single log entry.
#[derive(Serialize, ToSchema)]
pub(crate) struct OneLogEntry {
    pub log_entry: LogEntry,
}

/// One page of audit records.
#[derive(Serialize, ToSchema)]
pub(crate) struct AuditRecords {
    pub records: Vec<AuditRecord>,
    pub limit: usize,
    /// Null if and only if this is the last page.
    #[schema(required)]
    pub next_cursor: Option<String>,
}

/// An error, in PagerDuty's format.
#[derive(Serialize, ToSchema)]
pub(crate) struct Failure {
    #[schema(inline)]
    pub error: PagerDutyErrorDetails,
}

// The `error` member of `Failure`. A doc comment here would become part of the OpenAPI document.
#[derive(Serialize, ToSchema)]
pub(crate) struct PagerDutyErrorDetails {
    /// PagerDuty's error code, which is not the HTTP status.
    pub code: u16,
    pub message: &'static str,
    /// The violated rule, or the remedy.
    pub errors: Vec<String>,
}
