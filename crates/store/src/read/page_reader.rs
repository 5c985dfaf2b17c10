//! Reads every page of a list, of one account or of all accounts.

use std::time::Duration;

use annal_shared::ALL_ACCOUNTS;

use super::{AllAccountsCursor, AllAccountsReader, PageQuery, ReadRequirement, SerializedEntry, read_pages};
use crate::{Connection, Result};

/// Reads the consecutive pages of one [`PageQuery`], whose account may be `*`.
pub struct PageReader {
    /// For one account, `query.after_id` advances with each page.
    query: PageQuery,
    all_accounts_reader: Option<AllAccountsReader>,
    has_next_page: bool,
}

impl PageReader {
    /// `query.skip_count` must be 0.
    pub fn new(query: PageQuery) -> Self {
        let all_accounts_reader = (query.account == ALL_ACCOUNTS).then(|| {
            let cursor = query.after_id.map(AllAccountsCursor::after_id);
            AllAccountsReader::new(query.filter.clone(), query.order, cursor)
        });
        Self { query, all_accounts_reader, has_next_page: true }
    }

    /// Sets [`AllAccountsReader::max_merge_duration`]. It has no effect for one account.
    #[must_use]
    pub fn with_max_merge_duration(mut self, max_merge_duration: Duration) -> Self {
        if let Some(reader) = &mut self.all_accounts_reader {
            reader.max_merge_duration = max_merge_duration;
        }
        self
    }

    pub fn account(&self) -> &str {
        &self.query.account
    }

    pub fn has_next_page(&self) -> bool {
        self.has_next_page
    }

    /// Reads the next page, which may be empty. No entry is added once it has `max_bytes` bytes. After an error, the
    /// next call reads the same page, and may use another connection.
    pub async fn read_next_page(
        &mut self,
        connection: &mut Connection,
        requirement: Option<&ReadRequirement>,
        max_bytes: usize,
    ) -> Result<Vec<SerializedEntry>> {
        if let Some(reader) = &mut self.all_accounts_reader {
            let page = reader.read_page(connection, self.query.max_entries, max_bytes, requirement).await?;
            self.has_next_page = page.next_cursor.is_some();
            return Ok(page.entries);
        }
        let queries = std::slice::from_ref(&self.query);
        let page = read_pages(connection, queries, requirement, max_bytes).await?.remove(0);
        self.has_next_page = page.next_cursor.is_some();
        self.query.after_id = page.next_cursor;
        Ok(page.entries)
    }
}
