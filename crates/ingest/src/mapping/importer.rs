//! Converts one event of an import to a record: maps it, corrects its types, and reduces it if it exceeds a limit.
//!
//! An entry's ID comes from the fields as the map produced them, before any correction or reduction. Otherwise a
//! new correction would assign a second ID to a stored event.

use annal_publisher::{PreparedRecord, now};
use annal_shared::mask::Mask;
use annal_shared::{EntryId, ValidationError, ValidationErrors};
use jaq_json::Val;

use super::cells::{
    check_maskable, convert_id_columns, get_text, has_masked_value, mask_flattened_keys, parse_json_cells,
};
use super::compiled::Mapping;
use super::event::{SourceEvent, new_string_value};
use super::fields::MappedFields;
use super::float_ids::{FloatText, MIN_INEXACT_INTEGER, convert_float_id};
use super::reduce::{REDUCED_FIELD, Reductions};
use super::repeated_keys::EventVersions;

/// The fields that an entry's ID is derived from, apart from a hash of its content.
const IDENTITY_FIELDS: [&str; 4] = ["id", "created_at", "source", "source_id"];
/// The depth of `details` in an entry.
const DETAILS_DEPTH: usize = 2;

/// The record of one imported event.
pub(crate) struct ImportedRecord {
    pub record: PreparedRecord,
    pub is_reduced: bool,
    /// Whether the ID is known to be a hash of the event, so that no different event can have it.
    pub has_content_id: bool,
}

/// The result of importing one event. `None` means that the map's `where` excludes the event.
pub(crate) type ImportResult = Result<Option<ImportedRecord>, ValidationErrors>;

/// A map, with the settings of an import and the properties of one event's source.
#[derive(Clone, Copy)]
pub(crate) struct EventImporter<'a> {
    pub mapping: &'a Mapping,
    pub account: &'a str,
    /// Overrides the map's `source`.
    pub source: Option<&'a str>,
    /// The delimiter of the CSV file that the event is a row of, or `None` for JSON.
    pub delimiter: Option<u8>,
    /// Whether the file's reader has already truncated the event.
    pub is_truncated: bool,
    /// The row as RFC 4180 reads it, if backslash escapes make it differ from the event. The ID is derived from it.
    pub standard_row: Option<&'a SourceEvent>,
}

/// The fields of an event with their types corrected.
struct CorrectedFields<'a> {
    fields: MappedFields<'a>,
    /// Whether a correction may have changed the ID that is derived from the fields.
    may_change_id: bool,
}

impl<'a> EventImporter<'a> {
    pub fn import_event(&self, event: &SourceEvent) -> ImportResult {
        self.mark_seen_paths(event);
        let correction_result = match self.map_and_correct_event(event) {
            Ok(Some(correction_result)) => correction_result,
            Ok(None) => return Ok(None),
            Err(error) => {
                let versions = self.is_tabular().then(|| EventVersions::from_json_cells(event)).flatten();
                return self.import_versions(&versions.ok_or(error)?);
            }
        };
        let mut fields = correction_result.fields;
        if correction_result.may_change_id {
            self.set_uncorrected_id(&mut fields, event);
        }
        self.set_standard_row_id(&mut fields);
        let reductions = Reductions { is_too_large: self.is_truncated, ..Reductions::default() };
        if !self.is_truncated {
            let draft = self.mapping.build_imported_draft(&fields, event);
            // `draft` is already masked, and a second pass would scan its `details` again.
            if let Ok(record) = draft.and_then(|draft| PreparedRecord::from_draft(draft, &Mask::default())) {
                let has_content_id = fields.get_value("id").is_none() && parse_source_id(&fields).is_none();
                return Ok(Some(ImportedRecord { record, is_reduced: false, has_content_id }));
            }
            self.set_uncorrected_id(&mut fields, event);
            self.set_standard_row_id(&mut fields);
        }
        self.import_reduced_fields(fields, event, &[], reductions).map(Some)
    }

    /// Imports an event that is too deep or repeats a key. The entry is mapped from `versions.last_version`.
    pub fn import_versions(&self, versions: &EventVersions) -> ImportResult {
        self.mark_seen_paths(&versions.last_version);
        let Some(mut correction_result) = self.map_and_correct_event(&versions.last_version)? else {
            return Ok(None);
        };
        self.set_standard_row_id(&mut correction_result.fields);
        let reductions = Reductions {
            is_too_large: self.is_truncated,
            is_too_deep: versions.is_too_deep,
            has_repeated_key: !versions.earlier_versions.is_empty(),
        };
        self.import_reduced_fields(
            correction_result.fields,
            &versions.last_version,
            &versions.earlier_versions,
            reductions,
        )
        .map(Some)
    }

    fn mark_seen_paths(&self, event: &SourceEvent) {
        if self.delimiter.is_none() {
            self.mapping.referenced_keys().required_paths.mark_seen_paths(event);
        }
    }

    /// Builds a record from `fields` within the limits of an entry. Fails if they are invalid for another reason.
    fn import_reduced_fields(
        &self,
        mut fields: MappedFields<'a>,
        event: &SourceEvent,
        earlier_versions: &[SourceEvent],
        mut reductions: Reductions,
    ) -> Result<ImportedRecord, ValidationErrors> {
        let mask = self.mapping.mask();
        fields.mask_details(mask)?;
        let earlier_fields: Vec<_> = earlier_versions
            .iter()
            .filter_map(|version| {
                let mut fields = self.map_and_correct_event(version).ok()??.fields;
                fields.mask_details(mask).ok()?;
                Some(fields)
            })
            .collect();
        fields.add_earlier_values(&earlier_fields);

        // As for any entry, a masked value must not affect the ID, under whichever key the event has it.
        let time = fields.get_value("created_at");
        let id_content = if self.has_masked_details(&fields) {
            SourceEvent(fields.to_object()).encode_canonical(mask, time)
        } else {
            earlier_versions
                .iter()
                .chain([event])
                .flat_map(|event| event.encode_canonical(mask, time))
                .collect()
        };
        fields.reduce_to_limits(&mut reductions)?;
        let reasons: Vec<_> = reductions.list_names().into_iter().map(new_string_value).collect();
        let is_reduced = !reasons.is_empty();
        if is_reduced {
            fields.set_value(REDUCED_FIELD, Val::Arr(reasons.into()));
        }
        let record = PreparedRecord::from_draft(fields.build_draft()?.with_import_id(|_| id_content), mask)?;
        Ok(ImportedRecord { record, is_reduced, has_content_id: false })
    }

    fn is_tabular(&self) -> bool {
        self.mapping.is_tabular.unwrap_or(self.delimiter.is_some())
    }

    fn has_masked_details(&self, fields: &MappedFields<'_>) -> bool {
        fields.get_value("details").is_some_and(|details| has_masked_value(details, self.mapping.mask()))
    }

    fn map_event(&self, event: &SourceEvent) -> Result<Option<MappedFields<'a>>, ValidationError> {
        let Some(mut fields) = self.mapping.map_event(event)? else { return Ok(None) };
        fields.set_text("account", self.account);
        if let Some(source) = self.source {
            fields.set_text("source", source);
        }
        Ok(Some(fields))
    }

    /// Maps `event`, converts float IDs to integers, and parses the JSON cells of a row. Returns `None` if the
    /// map's `where` excludes `event`.
    fn map_and_correct_event(
        &self,
        event: &SourceEvent,
    ) -> Result<Option<CorrectedFields<'a>>, ValidationError> {
        let float_text = match self.delimiter {
            _ if !self.is_tabular() => FloatText::Never,
            // A CSV file that is delimited by semicolons may use a decimal comma.
            Some(b';') => FloatText::DecimalPointOrComma,
            _ => FloatText::DecimalPoint,
        };
        let converted_event = convert_id_columns(event, float_text);
        let Some(mut fields) = self.map_event(converted_event.as_ref().unwrap_or(event))? else {
            return Ok(None);
        };
        let mut is_changed = converted_event.is_some();
        is_changed |= self.convert_id_fields(&mut fields, event, float_text)?;
        if self.is_tabular() {
            is_changed |= fields.rewrite_fields(|name, value| match (name, value) {
                ("details", Val::Obj(_)) => parse_json_cells(value, event, DETAILS_DEPTH),
                _ => None,
            });
        }
        let mask = self.mapping.mask();
        if (self.is_tabular() || self.delimiter.is_some()) && !mask.is_empty() {
            is_changed |= fields.rewrite_fields(|name, value| {
                if name == "details" { mask_flattened_keys(value, mask) } else { None }
            });
            if let Some(details) = fields.get_value("details") {
                check_maskable(details, mask)?;
            }
        }
        let may_change_id = is_changed && self.is_id_affected(&fields, event);
        Ok(Some(CorrectedFields { fields, may_change_id }))
    }

    /// Converts each ID in `fields` that is a float to an integer. Returns whether any ID was converted.
    fn convert_id_fields(
        &self,
        fields: &mut MappedFields<'_>,
        event: &SourceEvent,
        float_text: FloatText,
    ) -> Result<bool, ValidationError> {
        // `MappedFields::set_value` removes `.0` from a `source_id` of any size, so check the map's own output.
        if parse_source_id(fields).is_some_and(|id| id >= MIN_INEXACT_INTEGER)
            && let Some(source_id) = self.render_field("source_id", event)
        {
            convert_float_id("source_id", &source_id, float_text)?;
        }
        let mut first_error = None;
        let mut convert_id = |field: &str, value: &Val, float_text| {
            convert_float_id(field, value, float_text).unwrap_or_else(|error| {
                first_error.get_or_insert(error);
                None
            })
        };
        let is_reference_changed =
            fields.rewrite_references(
                |name, key, value| if key == b"id" { convert_id(name, value, float_text) } else { None },
            );
        let is_field_changed = fields.rewrite_fields(|name, value| match (name, float_text) {
            // `set_value` has already converted a JSON number in this field to a string.
            ("correlation_id", FloatText::Never) if get_text(value).contains('.') => {
                let integer_id = convert_id(name, &self.render_field(name, event)?, float_text)?;
                Some(new_string_value(&integer_id.to_string()))
            }
            ("source_id" | "correlation_id", _) => convert_id(name, value, float_text),
            _ => None,
        });
        first_error.map_or(Ok(is_reference_changed || is_field_changed), Err)
    }

    /// Evaluates the map's template for the field `name`. Returns `None` if it is absent, fails or has no output.
    fn render_field(&self, name: &str, event: &SourceEvent) -> Option<Val> {
        let (_, template) = self.mapping.fields.iter().find(|(field, _)| *field == name)?;
        template.render_value(&event.0).ok()?
    }

    /// Returns whether the ID of `corrected_fields` may differ from that of the uncorrected fields of `event`. This avoids
    /// mapping most corrected events twice.
    fn is_id_affected(&self, corrected_fields: &MappedFields<'_>, event: &SourceEvent) -> bool {
        let mut uncorrected_fields = self.mapping.create_empty_fields();
        let is_field_changed = IDENTITY_FIELDS.into_iter().any(|name| {
            if name == "source" && self.source.is_some() {
                return false;
            }
            uncorrected_fields.set_value(name, self.render_field(name, event).unwrap_or_default());
            match (uncorrected_fields.get_value(name), corrected_fields.get_value(name)) {
                (Some(left @ Val::Num(_)), Some(right)) | (Some(right), Some(left @ Val::Num(_))) => {
                    let right_text =
                        if let Val::Num(number) = right { &number.to_string() } else { get_text(right) };
                    left.to_string() != right_text
                }
                (left, right) => left != right,
            }
        });
        is_field_changed
            || (parse_source_id(corrected_fields).is_none() && self.has_masked_details(corrected_fields))
    }

    /// Sets the `id` of `fields` to the ID of `standard_row`, if there is one and its entry is valid.
    fn set_standard_row_id(&self, fields: &mut MappedFields<'_>) {
        if let Some(row) = self.standard_row
            && (parse_source_id(fields).is_none() || self.is_id_affected(fields, row))
        {
            self.set_uncorrected_id(fields, row);
        }
    }

    /// Sets the `id` of `fields` to the ID of the uncorrected, unreduced entry of `event`, if that entry is valid.
    fn set_uncorrected_id(&self, fields: &mut MappedFields<'_>, event: &SourceEvent) {
        if let Ok(Some(uncorrected_fields)) = self.map_event(event)
            && let Ok(draft) = self.mapping.build_imported_draft(&uncorrected_fields, event)
            && let Ok(entry) = draft.into_entry(now(), |_| EntryId::MIN)
        {
            fields.set_text("id", &entry.id.to_string());
        }
    }
}

/// Returns the `source_id` of `fields` if it is an integer in its canonical form, from which the ID is derived.
fn parse_source_id(fields: &MappedFields<'_>) -> Option<u64> {
    match fields.get_value("source_id")? {
        Val::Num(number) => number.to_string().parse().ok(),
        value => {
            let id_text = get_text(value);
            id_text.parse().ok().filter(|_| id_text == "0" || !id_text.starts_with(['0', '+']))
        }
    }
}
