//! The query, entry sample and prefix test that field completion and value completion share.

use std::time::Duration;

use annal_shared::{EntryFilter, Order};

use crate::read::{MAX_PAGE_BYTES, PageQuery, PageReader, ReadRequirement, SerializedEntry};
use crate::{Connection, Result};

/// The maximum number of entries that one completion counts without the search index.
pub(super) const MAX_SAMPLE_ROWS: usize = 5000;
/// The `max_merge_duration` for a sample of all accounts.
const MAX_SAMPLE_DURATION: Duration = Duration::from_secs(2);

/// A request for up to `max_count` completions of `prefix`, from the entries that match `filter`.
#[derive(Clone, Debug)]
pub struct CompletionQuery {
    /// `*` selects all accounts.
    pub account: String,
    pub filter: EntryFilter,
    pub prefix: String,
    pub max_count: usize,
}

impl CompletionQuery {
    /// Reads the newest matching entries, and returns whether more may match. For a timeline token, a page read
    /// examines only that timeline, so other entries cannot affect the sample.
    pub(super) async fn read_sample(
        &self,
        connection: &mut Connection,
        requirement: Option<&ReadRequirement>,
    ) -> Result<(Vec<SerializedEntry>, bool)> {
        let page_query = PageQuery {
            account: self.account.clone(),
            filter: self.filter.clone(),
            order: Order::NewestFirst,
            max_entries: MAX_SAMPLE_ROWS,
            after_id: None,
            skip_count: 0,
        };
        let mut page_reader = PageReader::new(page_query).with_max_merge_duration(MAX_SAMPLE_DURATION);
        let entries = page_reader.read_next_page(connection, requirement, MAX_PAGE_BYTES).await?;
        Ok((entries, page_reader.has_next_page()))
    }

    /// Whether `candidate_text` starts with `prefix`, ignoring letter case.
    pub(super) fn matches_prefix(&self, candidate_text: &str) -> bool {
        let mut candidate_chars = candidate_text.chars().flat_map(char::to_lowercase);
        let mut prefix_chars = self.prefix.chars().flat_map(char::to_lowercase);
        prefix_chars.all(|prefix_char| candidate_chars.next() == Some(prefix_char))
    }
}
