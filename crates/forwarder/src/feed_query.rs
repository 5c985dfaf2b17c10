//! Builds the `q` parameter of a destination's feed.

use crate::change_log::{DESTINATION_REFERENCE_TYPE, Event};
use crate::state::records::Definition;

pub(crate) const FLOOR_NOTICE_TYPE: &str = "annal.floor";
/// The notices that can erase entries. The release of a hold applies the erasures that the hold deferred.
const ERASING_NOTICE_TYPES: [&str; 5] =
    ["annal.redaction", "annal.value_redaction", FLOOR_NOTICE_TYPE, "annal.purge", "annal.hold_release"];
/// The notices that can make the entries below a floor readable again.
pub(crate) const REVEALING_NOTICE_TYPES: [&str; 3] =
    ["annal.floor_cancellation", "annal.hold", "annal.retention_rule"];

/// Returns the destination's query, extended to match the destination's own losses, and the notices that concern
/// entries that it may have stored or missed.
pub(crate) fn build_feed_query(definition: &Definition) -> Option<String> {
    let query = definition.query.as_ref()?;
    let notice_types = ERASING_NOTICE_TYPES.iter().chain(&REVEALING_NOTICE_TYPES);
    let notice_terms =
        notice_types.map(|notice_type| format!("type:{notice_type}")).collect::<Vec<_>>().join(" OR ");
    let loss_type = Event::Loss.format_entry_type();
    let subject = format!("{DESTINATION_REFERENCE_TYPE}:{}", definition.id);
    Some(format!("( {query} ) OR {notice_terms} OR (type:{loss_type} subject:{subject})"))
}
