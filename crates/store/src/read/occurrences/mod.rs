//! Finds every stored occurrence of some values, for a value redaction. The search index has only words, so it cannot
//! prove that a substring is absent: this scan reads every block, and then every reject.
//!
//! It includes the records that a floor hides during its grace period, because a cancellation would reveal them. It
//! omits duplicates, and the displaced rows that a segment retains, because their entry or their row in `unserved` has
//! the same ID and content.

mod block_scan;
mod cursor;
mod entry_scan;
mod reject_scan;
mod targets;

use std::sync::Arc;

use annal_shared::values::{OccurrenceRequest, Occurrences, Prefilter, PseudonymSeed, ValueMatcher};
use annal_shared::{EntryId, InvalidValue};

use self::cursor::{ScanCursor, ScanPhase};
use super::ReadRequirement;
use crate::{Connection, Result, TransactionMode};

/// A validated request for one page of a scan.
pub struct OccurrenceQuery {
    /// `*` selects every account, and the rejects without one.
    account: String,
    scanner: Arc<ValueScanner>,
    phase: ScanPhase,
}

/// The state that the threads of a scan share.
struct ValueScanner {
    matcher: ValueMatcher,
    prefilter: Prefilter,
    pseudonym_seed: PseudonymSeed,
}

impl OccurrenceQuery {
    /// Validates `request`. An error has the name of the invalid member, and never its value.
    pub fn new(account: &str, request: &OccurrenceRequest) -> Result<Self, (&'static str, InvalidValue)> {
        let matcher =
            ValueMatcher::new(&request.values, request.whole_words).map_err(|error| ("values", error))?;
        let ScanCursor { pseudonym_seed, phase } = match &request.cursor {
            Some(cursor_text) => cursor_text.parse().map_err(|error| ("cursor", error))?,
            None => ScanCursor {
                pseudonym_seed: PseudonymSeed(rand::random()),
                phase: ScanPhase::Entries(EntryId::MIN),
            },
        };
        let scanner =
            Arc::new(ValueScanner { prefilter: matcher.build_prefilter(), matcher, pseudonym_seed });
        Ok(Self { account: account.to_owned(), scanner, phase })
    }
}

/// Reads one page of a scan. Its cursor is an ID or a reject's position, so it remains valid after a merge and in
/// another region.
pub async fn find_occurrences(
    connection: &mut Connection,
    query: &OccurrenceQuery,
    requirement: Option<&ReadRequirement>,
) -> Result<Occurrences> {
    let mut transaction = connection.begin_transaction(TransactionMode::Snapshot).await?;
    let mut page = Occurrences::default();
    let scan_result = match &query.phase {
        ScanPhase::Entries(start_id) => {
            entry_scan::scan_entries(&mut transaction, query, *start_id, requirement, &mut page)
                .await
                .map(Some)
        }
        ScanPhase::Rejects(after_cursor) => {
            reject_scan::scan_rejects(&mut transaction, query, after_cursor.clone(), requirement, &mut page)
                .await
        }
    };
    let next_phase = transaction.finish_read(scan_result).await?;
    let pseudonym_seed = query.scanner.pseudonym_seed;
    page.next_cursor = next_phase.map(|phase| ScanCursor { pseudonym_seed, phase }.to_string());
    Ok(page)
}

/// Waits for a blocking task of the scan, and resumes its panic.
async fn join_scan_task<T>(task: tokio::task::JoinHandle<T>) -> T {
    task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
