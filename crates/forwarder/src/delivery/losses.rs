//! Detects the entries that a destination misses, and records each loss in the account's log (G16).
//!
//! The destination receives that record through its feed, like any other entry.

use annal_publisher::{generate_id, now};
use annal_shared::destinations::{Loss, LossReason};
use annal_shared::responses::FeedGap;
use annal_shared::retention::Period;
use annal_shared::{Entry, EntryId, Json, Outcome, Time};
use bytes::Bytes;
use serde::Deserialize;

use super::reader::EntryHeader;
use crate::change_log::Event;
use crate::feed_query::{FLOOR_NOTICE_TYPE, REVEALING_NOTICE_TYPES};
use crate::state::records::{Definition, HiddenHistory};

fn create_loss(reason: LossReason, message: String) -> Loss {
    Loss { at: now(), reason, message, ids: Vec::new(), gap: None, before: None }
}

/// Describes the refusal of `refused_count` of `entries`. Returns `None` if all of them are records of losses, because
/// a record of their refusal could be refused in turn, without end.
pub(super) fn describe_refusal(entries: &[Bytes], refused_count: u64, cause: &str) -> Option<Loss> {
    let headers: Vec<_> = entries.iter().filter_map(|entry_json| EntryHeader::parse(entry_json)).collect();
    let loss_type = Event::Loss.format_entry_type();
    if headers.iter().all(|header| header.kind == loss_type) {
        return None;
    }
    let message = match headers.as_slice() {
        [header] => format!("entry {} was skipped: {cause}", header.id),
        _ => format!("{refused_count} of a batch of {} entries were skipped: {cause}", headers.len()),
    };
    let ids = headers.iter().map(|header| header.id).collect();
    Some(Loss { ids, ..create_loss(LossReason::Refused, message) })
}

pub(super) fn describe_gap(gap: &FeedGap) -> Loss {
    let FeedGap { topic, partition, from_offset, to_offset } = gap;
    let end_text = to_offset.map_or_else(|| "its end".to_owned(), |offset| offset.to_string());
    let message = format!(
        "entries may be missing: the stack lacks partition {partition} of `{topic}` from offset {from_offset} to \
         {end_text}"
    );
    Loss { gap: Some(gap.clone()), ..create_loss(LossReason::Gap, message) }
}

/// The fields of a notice that determine which entries a floor hides.
#[derive(Deserialize)]
pub(super) struct Notice {
    id: EntryId,
    #[serde(rename = "type")]
    kind: String,
    received_at: Time,
    #[serde(default)]
    details: NoticeDetails,
}

#[derive(Default, Deserialize)]
struct NoticeDetails {
    before: Option<Time>,
    grace: Option<Period>,
}

impl Notice {
    /// Returns the time of the floor, or `None` for a notice of another type.
    fn get_floor(&self) -> Option<Time> {
        self.details.before.filter(|_| self.kind == FLOOR_NOTICE_TYPE)
    }
}

/// Returns the notices among `entries`.
pub(super) fn parse_notices(entries: &[Bytes]) -> Vec<Notice> {
    entries
        .iter()
        // The substring search avoids parsing the ordinary entries.
        .filter(|entry_json| {
            str::from_utf8(entry_json).is_ok_and(|entry_text| entry_text.contains(r#""type":"annal."#))
        })
        .filter_map(|entry_json| serde_json::from_slice::<Notice>(entry_json).ok())
        .filter(|notice| notice.id.is_notice())
        .collect()
}

/// Adds to `hidden_history` the floors among `notices` that were in their grace period at `created_at`.
pub(super) fn extend_hidden_history(
    mut hidden_history: Option<HiddenHistory>,
    notices: &[Notice],
    created_at: Time,
) -> Option<HiddenHistory> {
    for notice in notices {
        let Some(floor) = notice.get_floor() else { continue };
        let grace_end = notice.details.grace.unwrap_or_default().add_to(notice.received_at);
        if (notice.received_at..grace_end).contains(&created_at) {
            let history = hidden_history.get_or_insert(HiddenHistory { before: floor, grace_end });
            history.before = history.before.max(floor);
            history.grace_end = history.grace_end.max(grace_end);
        }
    }
    hidden_history
}

/// Describes `hidden_history` if one of `notices` that was published after `created_at` may have made it readable.
/// The feed does not return to those entries.
pub(super) fn find_revealed_history(
    notices: &[Notice],
    created_at: Time,
    hidden_history: HiddenHistory,
) -> Option<Loss> {
    let HiddenHistory { before, grace_end } = hidden_history;
    let notice = notices.iter().find(|notice| {
        REVEALING_NOTICE_TYPES.contains(&notice.kind.as_str())
            && (created_at..=grace_end).contains(&notice.received_at)
    })?;
    let message = format!(
        "entries may be missing: those before {before} were hidden when the destination was created, and notice {} \
         may have made them readable; a replay sends them",
        notice.id
    );
    Some(Loss { before: Some(before), ..create_loss(LossReason::Floor, message) })
}

/// Describes the highest floor among `notices` that is later than `highest_safe_floor`, and was published after
/// `created_at`. Such a floor may have erased entries that awaited delivery.
pub(super) fn find_passing_floor(
    notices: &[Notice],
    created_at: Time,
    highest_safe_floor: Time,
) -> Option<Loss> {
    let floor = notices
        .iter()
        .filter(|notice| notice.received_at >= created_at)
        .filter_map(Notice::get_floor)
        .max()
        .filter(|floor| *floor > highest_safe_floor)?;
    let message =
        format!("entries may be missing: those before {floor} were erased while the destination was behind");
    Some(Loss { before: Some(floor), ..create_loss(LossReason::Floor, message) })
}

/// Builds the entry that records `loss`.
pub(super) fn build_loss_entry(definition: &Definition, loss: &Loss) -> Entry {
    let entry = Event::Loss.build_entry(generate_id(), definition, &loss.message);
    entry.outcome(Outcome::Failure).details(Json::from(serde_json::json!(loss)))
}
