//! The sum of one reader's requests, other than exports, in one interval.

use annal_shared::{Entry, Outcome, Time};
use axum::extract::MatchedPath;
use axum::http::StatusCode;
use serde_json::json;

use super::reader::{FilterNameSet, ReadRequest, Reader, format_count, truncate_user_agent};

/// The requests of one [`Reader`] since the last record.
pub(super) struct ReadSummary {
    first_request_at: Time,
    last_request_at: Time,
    /// The `User-Agent` of the first request.
    user_agent: Option<String>,
    request_counts: Vec<(MatchedPath, u64)>,
    filter_names: FilterNameSet,
    /// The number of responses with the status 403.
    denied_count: u64,
    /// The number of responses with any other error status.
    failed_count: u64,
}

impl ReadSummary {
    /// Creates an empty summary, to which the caller adds `first_request`.
    pub fn new(first_request: &ReadRequest) -> Self {
        Self {
            first_request_at: first_request.received_at,
            last_request_at: first_request.received_at,
            user_agent: truncate_user_agent(first_request.user_agent.as_ref()),
            request_counts: Vec::new(),
            filter_names: FilterNameSet::default(),
            denied_count: 0,
            failed_count: 0,
        }
    }

    pub fn add_read(&mut self, request: ReadRequest, status: StatusCode) {
        self.first_request_at = self.first_request_at.min(request.received_at);
        self.last_request_at = self.last_request_at.max(request.received_at);
        self.filter_names.0 |= request.filter_names.0;
        match self.request_counts.iter_mut().find(|(route, _)| route.as_str() == request.route.as_str()) {
            Some((_, request_count)) => *request_count += 1,
            None => self.request_counts.push((request.route, 1)),
        }
        if status == StatusCode::FORBIDDEN {
            self.denied_count += 1;
        } else if !status.is_success() {
            self.failed_count += 1;
        }
    }

    /// Builds the access record, whose time is that of the last request.
    pub fn to_entry(&self, reader: &Reader, stack: &str) -> Entry {
        let total_count: u64 = self.request_counts.iter().map(|(_, request_count)| request_count).sum();
        let routes: Vec<_> = (self.request_counts.iter())
            .map(|(route, request_count)| json!({"route": route.as_str(), "requests": request_count}))
            .collect();
        let details = json!({
            "action": "read",
            "requests": total_count,
            "denied": self.denied_count,
            "failed": self.failed_count,
            "routes": routes,
            "filters": self.filter_names.list_names(),
            "first_request_at": self.first_request_at,
        });
        let mut summary_text = format_count(total_count, "read", "reads");
        if self.denied_count > 0 {
            summary_text += &format!(", {} denied", self.denied_count);
        }
        let has_success = total_count > self.denied_count + self.failed_count;
        reader
            .build_entry(self.last_request_at, self.user_agent.clone(), stack, details)
            .summary(summary_text)
            .outcome(if has_success { Outcome::Success } else { Outcome::Failure })
    }
}
