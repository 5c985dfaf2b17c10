//! Converts one record of a change topic to an entry. A redelivered change produces an identical entry.

use annal_publisher::{Floors, PreparedRecord};
use annal_shared::mask::Mask;
use annal_shared::{Entry, EntryId, Json, Position, Time, ValidationError, ValidationErrors};
use serde::Serialize;

use super::change::{Change, DecodedRow, to_json};
use super::details::DefaultDetails;
use super::id::compute_id_suffix;
use super::map::ChangeMap;
use super::record::{ChangeOperation, ChangeRecord, RawChange};
use super::unknown::InferredSourceSettings;
use crate::mapping::{MappedFields, Mapping, SourceEvent};

/// The largest change that a reject includes. Kafka refuses a record over 1 MB, which would block the bridge.
const MAX_REJECTED_CHANGE_BYTES: usize = 900 * 1024;
/// The length to which the error message of a reject is truncated.
const MAX_ERROR_MESSAGE_CHARS: usize = 4096;

/// The result of converting one record of a change topic.
///
/// It is exhaustive, so that the compiler finds every caller that would drop a new kind of result.
#[must_use]
pub enum ConvertedChange {
    Entry {
        record: PreparedRecord,
        has_unknown_columns: bool,
    },
    /// A tombstone, or a change that the map excludes.
    Skipped,
    Unmapped(UnmappedChange),
    /// The converter replaced NULLs with defaults, and no schema identifies the affected columns. The same is true of
    /// the records that follow, so the bridge must stop.
    NullsReplaced,
}

impl ConvertedChange {
    /// Replaces an entry that is older than its floor with a reject. The reject omits the change's columns,
    /// because a stack would otherwise store content that the floor is meant to remove.
    pub(super) fn reject_below_floor(self, floors: &Floors) -> Self {
        if let Self::Entry { record, .. } = &self
            && let Err(error) = record.check_floor(floors)
        {
            return Self::Unmapped(UnmappedChange { errors: error.into(), change: None });
        }
        self
    }
}

/// A change that could not be converted, or a range of lost changes. It is published as a reject.
pub struct UnmappedChange {
    pub errors: ValidationErrors,
    /// The masked change, with only the columns that the map uses.
    change: Option<Json>,
}

impl UnmappedChange {
    /// Describes changes that were deleted from the topic before the bridge read them.
    pub(super) fn from_loss(error_message: String) -> Self {
        Self { errors: ValidationError::field("topic", error_message).into(), change: None }
    }

    /// Builds a record that every stack stores as a reject. It has no account, so only operators can read it.
    pub fn build_reject_record(&self, position: &Position, mask: &Mask) -> PreparedRecord {
        let change =
            self.change.as_ref().map(Json::as_str).filter(|change| change.len() <= MAX_REJECTED_CHANGE_BYTES);
        // `fault` is the public name of the field for the error message.
        let build_value = |masked_change: &str| {
            format!(
                r#"{{"type":"annal.unmapped","from":{},"fault":{},"change":{masked_change}}}"#,
                to_json(position),
                to_json(&format!("{:.MAX_ERROR_MESSAGE_CHARS$}", self.errors.to_string())),
            )
        };
        PreparedRecord::from_unchecked_content(
            EntryId::MIN,
            position.topic.to_string(),
            change.unwrap_or("null"),
            mask,
            build_value,
        )
    }
}

/// The input of a map's expressions: the fields of the change, plus `row` and `changed`.
#[derive(Serialize)]
struct MapInput<'a> {
    #[serde(flatten)]
    change: &'a Change,
    row: Option<&'a DecodedRow>,
    changed: Option<Vec<&'a str>>,
}

impl ChangeMap {
    /// Converts `record` with this map. `now` is the current time, against which timestamps are validated.
    pub fn convert_record(&self, record: &ChangeRecord<'_>, now: Time) -> ConvertedChange {
        let raw_change = match RawChange::parse(record) {
            Ok(Some(raw_change)) => raw_change,
            Ok(None) => return ConvertedChange::Skipped,
            // The reject omits the record, because columns that the map does not use cannot be removed from it.
            Err(error) => {
                return ConvertedChange::Unmapped(UnmappedChange { errors: error.into(), change: None });
            }
        };
        let is_removal = matches!(raw_change.op, ChangeOperation::Delete | ChangeOperation::Truncate);
        // Deleting old rows from a table of events does not remove their entries.
        if self.changes.is_none() && is_removal {
            return ConvertedChange::Skipped;
        }
        let source_settings = InferredSourceSettings::new(&raw_change, self.assumptions);
        if source_settings.has_undetectable_replacements() {
            return ConvertedChange::NullsReplaced;
        }
        let change = Change::from_raw(&raw_change, &source_settings, self);
        let entry = match (&change.error, &self.changes) {
            (Some(error), _) => Err(error.clone().into()),
            (None, Some(_)) => self.build_entry_from_change(&change, now),
            (None, None) => self.build_entry_from_row(&change, now),
        };
        let record = entry.and_then(|entry| match entry {
            Some(entry) => PreparedRecord::from_valid_entry(entry, self.mapping.mask()).map(Some),
            None => Ok(None),
        });
        match record {
            Ok(Some(record)) => {
                ConvertedChange::Entry { record, has_unknown_columns: !change.unknown_columns.is_empty() }
            }
            Ok(None) => ConvertedChange::Skipped,
            Err(errors) => {
                ConvertedChange::Unmapped(UnmappedChange { errors, change: self.serialize_masked(&change) })
            }
        }
    }

    /// Serializes `value` and applies the map's mask to it.
    fn serialize_masked(&self, value: &impl Serialize) -> Option<Json> {
        // A mask applies only to the `details` of an entry, so wrap the value in a temporary entry.
        let mut wrapper = Entry::new(EntryId::MIN, "", "").details(Json::new(value).ok()?);
        self.mapping.mask().mask_entry(&mut wrapper);
        wrapper.details
    }

    /// Evaluates `mapping` for `event`, and sets the default account. Returns `None` if `where` excludes the event.
    fn evaluate_fields<'m>(
        &self,
        mapping: &'m Mapping,
        event: &impl Serialize,
    ) -> Result<Option<MappedFields<'m>>, ValidationError> {
        let event = SourceEvent::parse(to_json(event).as_bytes())?;
        let mut fields = mapping.map_event(&event)?;
        if let (Some(fields), Some(account)) = (&mut fields, &self.default_account)
            && !fields.has_field("account")
        {
            fields.set_text("account", account);
        }
        Ok(fields)
    }

    /// For a map without `[changes]`: converts an inserted row to an entry, with the same ID that an import or a
    /// producer would assign.
    fn build_entry_from_row(&self, change: &Change, now: Time) -> Result<Option<Entry>, ValidationErrors> {
        if change.op == ChangeOperation::Update {
            let error_message =
                "is an update, and an entry cannot change; to record updates, add `[changes]` to the map";
            return Err(ValidationError::field("op", error_message).into());
        }
        // An entry without the column would conflict with the one that an import or a producer derives from the row.
        if let Some((column, cause)) = change.unknown_columns.after.0.first_key_value() {
            return Err(ValidationError::field(column, format_args!("has an unknown value: {cause}")).into());
        }
        let Some(fields) = self.evaluate_fields(&self.mapping, &change.after)? else { return Ok(None) };
        if let Some(field) = ["created_at", "source_id"]
            .into_iter()
            .find(|field| !fields.has_field(field) && !fields.has_field("id"))
        {
            return Err(
                ValidationError::field(field, "is required, so that a redelivery adds nothing").into()
            );
        }
        fields.build_draft()?.into_entry(now, |_| EntryId::MIN).map(Some)
    }

    /// For a map with `[changes]`: converts the change to an entry, with a default `type`, `source` and `details`.
    fn build_entry_from_change(&self, change: &Change, now: Time) -> Result<Option<Entry>, ValidationErrors> {
        let map_input =
            MapInput { change, row: change.get_latest_row(), changed: change.list_changed_columns() };
        let decision = self.guard.check_change(change, &self.mapping)?;
        let mapping = decision.reduced_mapping.as_deref().unwrap_or(&self.mapping);
        let Some(mut fields) = self.evaluate_fields(mapping, &map_input)? else {
            return decision.exclusion_error.map_or(Ok(None), |error| Err(error.into()));
        };
        if let Some(error) = decision.inclusion_error {
            return Err(error.into());
        }
        match change.commit {
            Some(commit) => fields.set_created_at(commit.time),
            None if change.op != ChangeOperation::Snapshot => {
                return Err(ValidationError::field(
                    "source",
                    "must have `ts_ms` and `lsn`, as PostgreSQL's connector writes them",
                )
                .into());
            }
            None if fields.has_field("created_at") => {}
            None => {
                return Err(
                    ValidationError::field("changes.snapshot_time", "produced no time for this row").into()
                );
            }
        }
        if !self.mapping.has_template("type") {
            fields.set_text("type", &format!("{}.{}", change.table, <&str>::from(change.op)));
        }
        if !self.mapping.has_template("source") {
            fields.set_text("source", &format!("{}.{}", change.schema, change.table));
        }
        if !self.mapping.has_template("details") && change.op != ChangeOperation::Truncate {
            fields
                .set_json("details", &to_json(&DefaultDetails::new(change, map_input.changed.as_deref())))?;
        }
        // The ID's suffix is 0 until `compute_id_suffix` replaces it below.
        let mut entry =
            fields.build_draft()?.into_entry(now, |time| EntryId::from_parts(time.unwrap_or(now), 0))?;
        let masked_rows = change.identity.rows.as_ref().and_then(|rows| self.serialize_masked(rows));
        let id_suffix = compute_id_suffix(change, masked_rows.as_ref().map(Json::as_str));
        entry.id = EntryId::from_parts(entry.id.time(), id_suffix);
        Ok(Some(entry))
    }
}
