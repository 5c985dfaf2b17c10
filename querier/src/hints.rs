//! Adds `hints` to the empty results of lists and stats.

use std::time::Duration;

use annal_shared::EntryFilter;
use annal_store::read::{self, ReadRequirement};
use annal_store::with_pooled_connection;

use crate::limits::RequestClass;
use crate::state::Querier;

/// The maximum time by which hints delay a response.
const HINT_TIMEOUT: Duration = Duration::from_secs(3);

impl Querier {
    /// Returns the likely mistakes in `filter`, which must already be restricted to the token. The result is valid
    /// without hints, so a refused, failed or slow read only omits those that need the database.
    pub(crate) async fn find_hints(
        &self,
        account: &str,
        filter: &EntryFilter,
        requirement: &ReadRequirement,
    ) -> Vec<String> {
        let read_future = with_pooled_connection!(self.pool, |connection| read::find_hints(
            connection,
            account,
            filter,
            Some(requirement)
        )
        .await);
        // The future is large, and most requests never create it.
        let admitted_future =
            Box::pin(self.admit_and_run_read(account, RequestClass::from_filter(filter), read_future));
        match tokio::time::timeout(HINT_TIMEOUT, admitted_future).await {
            Ok(Ok(hints)) => hints,
            Ok(Err(_)) | Err(_) => read::list_syntax_hints(filter),
        }
    }
}

/// Prepends the member `hints` to `json_suffix`, the JSON that follows a page's `entries`, unless there are no hints.
pub(crate) fn insert_hints(json_suffix: &mut String, hints: Vec<String>) {
    if !hints.is_empty() {
        json_suffix.insert_str(0, &format!(r#","hints":{}"#, serde_json::Value::from(hints)));
    }
}
