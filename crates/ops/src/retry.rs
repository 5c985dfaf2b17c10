//! Converts a reject, or its correction, to a record that can be published.

use annal_publisher::{PreparedRecord, generate_id_at};
use annal_shared::mask::Mask;
use annal_shared::wire::Reject;
use annal_shared::{EntryDraft, Reason};

use crate::OpsError;

/// Validates and masks `entry_json` as the replacement for `reject`. If `should_replace_id` is set, the entry gets a
/// new ID whose time is the entry's own, capped at `reject.received_at`.
pub fn prepare_retry(
    reject: &Reject,
    entry_json: &[u8],
    should_replace_id: bool,
    mask: &Mask,
) -> Result<PreparedRecord, OpsError> {
    let convert_errors = |source| OpsError::InvalidRetry { position: reject.position.clone(), source };
    let mut draft = EntryDraft::parse_masked(entry_json, mask).map_err(convert_errors)?;
    if should_replace_id {
        draft = draft.with_new_id(reject.received_at, generate_id_at);
    }
    let record = PreparedRecord::from_draft(draft, mask).map_err(convert_errors)?;
    // The first write of an ID wins (G4), so this record would be rejected again.
    if reject.reason == Reason::IdConflict && reject.id == Some(record.id()) {
        return Err(OpsError::RetryIdConflict);
    }
    Ok(record)
}
