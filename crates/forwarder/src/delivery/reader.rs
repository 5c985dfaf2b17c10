//! Reads one destination's pages, within the memory budget.

use std::time::Duration;

use annal_destinations::get_batch_limits;
use annal_shared::limits::MAX_PAGE_ROWS;
use annal_shared::{EntryId, Time};
use anyhow::Result;
use serde::Deserialize;

use super::page_sizer::PageSizer;
use crate::context::ForwarderContext;
use crate::feed::{Page, PageRequest, PageResponse};
use crate::feed_query::build_feed_query;
use crate::state::records::Definition;

pub(super) const LONG_POLL_DURATION: Duration = Duration::from_secs(30);

/// The fields of a served entry that the forwarder reads.
#[derive(Deserialize)]
pub(super) struct EntryHeader {
    pub id: EntryId,
    #[serde(rename = "type")]
    pub kind: String,
    pub received_at: Time,
}

impl EntryHeader {
    pub fn parse(entry_json: &[u8]) -> Option<Self> {
        serde_json::from_slice(entry_json).ok()
    }
}

/// The start of a page.
#[derive(Clone)]
pub(super) struct PageStart {
    pub cursor: Option<String>,
    /// The lower bound of a replay.
    pub since: Option<Time>,
}

/// The feed of one destination.
pub(super) struct PageReader<'a> {
    context: &'a ForwarderContext,
    account: &'a str,
    query: Option<String>,
    pub sizer: PageSizer,
}

impl<'a> PageReader<'a> {
    pub fn new(context: &'a ForwarderContext, definition: &'a Definition) -> Self {
        let sizer = PageSizer::new(&get_batch_limits(definition.settings.kind));
        Self { context, account: &definition.account, query: build_feed_query(definition), sizer }
    }

    /// Reads the page at `page_start`, and waits up to `long_poll_duration` for an entry.
    pub async fn read_page(&mut self, page_start: &PageStart, long_poll_duration: Duration) -> Result<Page> {
        let memory_budget = &self.context.memory_budget;
        loop {
            let entry_limit = self.sizer.get_entry_limit(memory_budget.get_target_page_bytes());
            let page_request = PageRequest {
                account: self.account,
                query: self.query.as_deref(),
                since: page_start.since,
                cursor: page_start.cursor.as_deref(),
                entry_limit: entry_limit.min(MAX_PAGE_ROWS),
                max_bytes: self.sizer.max_bytes,
                long_poll_duration,
            };
            match self.context.feed.fetch_page(&page_request, memory_budget.create_reservation()).await? {
                PageResponse::Complete(mut page) => {
                    self.extend_page(&mut page, &page_request, entry_limit).await;
                    self.sizer.record_page(page.entries.len(), page.size_bytes);
                    return Ok(page);
                }
                PageResponse::Oversized { size_bytes } => {
                    self.sizer.record_oversized_page(page_request.entry_limit, size_bytes);
                }
            }
        }
    }

    /// Appends the following pages to `page`, for a kind whose `entry_limit` exceeds the feed's. After a failure,
    /// `page` is merely shorter.
    async fn extend_page(&self, page: &mut Page, first_request: &PageRequest<'_>, entry_limit: usize) {
        for _ in 1..entry_limit / MAX_PAGE_ROWS {
            if page.is_caught_up {
                return;
            }
            let page_request = PageRequest {
                cursor: Some(&page.next_cursor),
                max_bytes: first_request.max_bytes.saturating_sub(page.size_bytes),
                long_poll_duration: Duration::ZERO,
                ..*first_request
            };
            let reservation = self.context.memory_budget.create_reservation();
            match self.context.feed.fetch_page(&page_request, reservation).await {
                Ok(PageResponse::Complete(next_page)) => page.append_page(next_page),
                Ok(PageResponse::Oversized { .. }) | Err(_) => return,
            }
        }
    }
}
