//! Compiles the TOML document of a map to a [`Mapping`], which evaluates its fields for an event.

use annal_shared::ValidationError;
use annal_shared::mask::Mask;
use jaq_core::ValT;
use serde::Deserialize;

use super::aws::ResourceCatalog;
use super::error::MapError;
use super::escape_style::EscapeStyle;
use super::event::SourceEvent;
use super::expression::Expression;
use super::fields::MappedFields;
use super::forms::{FormFile, Forms, SharedFormsFile};
use super::optional_keys::OptionalKeys;
use super::referenced_keys::ReferencedKeys;
use super::required_paths::RequiredPaths;
use super::template::FieldTemplate;
use crate::times::{DateOrder, DefaultTimeZone, RepeatedHour, TimeParser};

/// The valid keys under `[id_entry]`, which contains the expressions of an earlier map, so that IDs do not change.
/// The other fields of an entry determine its ID in any case, or determine whether the entry is hashed.
const REPLACEABLE_FIELDS: [&str; 9] = [
    "type",
    "subject",
    "actor",
    "impersonator",
    "related",
    "summary",
    "outcome",
    "context",
    "correlation_id",
];

/// The valid keys under `[entry]`. Without this check, a misspelled field would be published as an unknown field,
/// to which masks do not apply.
const ENTRY_FIELDS: [&str; 15] = [
    "id",
    "account",
    "type",
    "created_at",
    "subject",
    "actor",
    "impersonator",
    "related",
    "summary",
    "details",
    "outcome",
    "context",
    "correlation_id",
    "source",
    "source_id",
];

/// The TOML document of a map, before compilation. docs/importing.md describes each key.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MapFile {
    #[serde(default)]
    entry: toml::Table,
    #[serde(default)]
    id_entry: toml::Table,
    #[serde(default)]
    forms: Vec<FormFile>,
    #[serde(default)]
    include: Vec<String>,
    aws_resources: Option<ResourceCatalog>,
    #[serde(rename = "where")]
    condition: Option<String>,
    #[serde(default)]
    mask: Vec<String>,
    #[serde(default)]
    unwrap: Vec<String>,
    #[serde(default)]
    nulls: Vec<String>,
    #[serde(default)]
    sparse: bool,
    #[serde(default)]
    optional_keys: OptionalKeys,
    tabular: Option<bool>,
    escape: Option<EscapeStyle>,
    time_zone: Option<DefaultTimeZone>,
    date_order: Option<DateOrder>,
    repeated_hour: Option<RepeatedHour>,
}

/// A compiled map.
pub struct Mapping {
    /// The name and template of each entry field that the map sets.
    pub(super) fields: Vec<(&'static str, FieldTemplate)>,
    /// The fields of `[id_entry]`, which replace those of `fields` in the entry that is hashed for the ID.
    pub(super) id_fields: Vec<(&'static str, FieldTemplate)>,
    forms: Forms,
    aws_resources: Option<ResourceCatalog>,
    /// The `where` expression.
    condition: Option<Expression>,
    mask: Mask,
    wrapper_keys: Vec<String>,
    null_values: Vec<String>,
    is_sparse: bool,
    pub(super) optional_keys: OptionalKeys,
    /// Whether events are rows, whose cells have lost their types. `None` means that only the events of a CSV file are rows.
    pub(super) is_tabular: Option<bool>,
    escape_style: Option<EscapeStyle>,
    time_parser: TimeParser,
    referenced_keys: ReferencedKeys,
}

impl Mapping {
    /// Parses and compiles `map_toml`, the text of a map.
    pub fn parse(map_toml: &str) -> Result<Self, MapError> {
        Self::from_file(toml::from_str(map_toml)?)
    }

    /// Compiles a parsed map. The bridge uses this after removing its own keys from `table`.
    pub fn from_table(table: toml::Table) -> Result<Self, MapError> {
        Self::from_file(table.try_into()?)
    }

    fn from_file(mut file: MapFile) -> Result<Self, MapError> {
        let mut referenced_keys = ReferencedKeys::default();
        validate_id_entry(&file.id_entry)?;
        let fields = compile_fields("entry", &file.entry, &mut referenced_keys)?;
        let id_fields = compile_fields("id_entry", &file.id_entry, &mut ReferencedKeys::default())?;
        if !id_fields.is_empty() {
            // A row's ID depends on its columns' names, so these come from the keys that the earlier map read.
            referenced_keys = ReferencedKeys::default();
            file.entry.extend(file.id_entry);
            compile_fields("entry", &file.entry, &mut referenced_keys)?;
        }
        for name in &file.include {
            let shared_file = SharedFormsFile::load(name)?;
            file.unwrap.retain(|key| !shared_file.unwrap.contains(key));
            file.unwrap.extend(shared_file.unwrap);
            file.forms.extend(shared_file.forms);
        }
        let condition = file
            .condition
            .map(|jq_code| Expression::from_code("where", &jq_code, &mut referenced_keys))
            .transpose()?;
        let forms = Forms::compile(file.forms, &mut referenced_keys)?;
        if file.sparse {
            referenced_keys.required_paths = RequiredPaths::default();
        }
        let time_parser = TimeParser {
            zone: file.time_zone,
            date_order: file.date_order,
            repeated_hour: file.repeated_hour,
        };
        Ok(Self {
            fields,
            id_fields,
            forms,
            aws_resources: file.aws_resources,
            condition,
            mask: Mask::new(file.mask),
            wrapper_keys: file.unwrap,
            null_values: file.nulls,
            is_sparse: file.sparse,
            optional_keys: file.optional_keys,
            is_tabular: file.tabular,
            escape_style: file.escape,
            time_parser,
            referenced_keys,
        })
    }

    /// Adds the keys of `mask` to the map's `mask`.
    #[must_use]
    pub fn with_mask(self, mask: &Mask) -> Self {
        Self { mask: self.mask.merge_with(mask), ..self }
    }

    /// Overrides the map's timestamp settings with those that are set in `overrides`.
    #[must_use]
    pub fn with_time_settings(self, overrides: TimeParser) -> Self {
        Self { time_parser: overrides.with_defaults(self.time_parser), ..self }
    }

    /// Overrides the map's `escape`, if `escape_style` is set.
    #[must_use]
    pub fn with_escape_style(self, escape_style: Option<EscapeStyle>) -> Self {
        Self { escape_style: escape_style.or(self.escape_style), ..self }
    }

    pub fn escape_style(&self) -> Option<EscapeStyle> {
        self.escape_style
    }

    /// Returns whether any key that the map reads may be missing from a file.
    pub fn is_sparse(&self) -> bool {
        self.is_sparse
    }

    pub fn mask(&self) -> &Mask {
        &self.mask
    }

    pub(crate) fn forms(&self) -> &Forms {
        &self.forms
    }

    /// Returns the map's `unwrap` keys, under which a JSON file may nest its events.
    pub fn wrapper_keys(&self) -> &[String] {
        &self.wrapper_keys
    }

    /// Returns whether a CSV `cell` represents null: it is empty, or listed in the map's `nulls`.
    pub fn is_null(&self, cell: &str) -> bool {
        cell.is_empty() || self.null_values.iter().any(|null_value| null_value == cell)
    }

    pub fn referenced_keys(&self) -> &ReferencedKeys {
        &self.referenced_keys
    }

    /// Returns whether the map has a template for the entry field `field`.
    pub fn has_template(&self, field: &str) -> bool {
        self.fields.iter().any(|(name, _)| *name == field)
    }

    /// Returns an excerpt of the expression for `field`, for use in an error message. Returns `None` unless the
    /// field's template is a single expression.
    pub fn get_expression_excerpt(&self, field: &str) -> Option<String> {
        self.fields.iter().find_map(|(name, template)| match template {
            FieldTemplate::Value(expression) if *name == field => Some(expression.format_excerpt()),
            _ => None,
        })
    }

    /// Returns a set of fields without values, which uses this map's mask and time parser.
    pub(super) fn create_empty_fields(&self) -> MappedFields<'_> {
        MappedFields::new(&self.mask, &self.time_parser)
    }

    /// Evaluates each field for `event`. Returns `None` if the `where` expression excludes the event.
    pub fn map_event(&self, event: &SourceEvent) -> Result<Option<MappedFields<'_>>, ValidationError> {
        if let Some(condition) = &self.condition
            && !condition.evaluate_optional(&event.0)?.is_some_and(|value| value.as_bool())
        {
            return Ok(None);
        }
        let mut fields = self.create_empty_fields();
        for (name, template) in &self.fields {
            if let Some(value) = template.render_value(&event.0)? {
                fields.set_value(name, value);
            }
        }
        if let Some(catalog) = &self.aws_resources {
            catalog.set_references(&event.0, &self.mask, &mut fields);
        }
        Ok(Some(fields))
    }
}

/// Compiles each field of `table`, which is the TOML table `table_name`.
fn compile_fields(
    table_name: &str,
    table: &toml::Table,
    referenced_keys: &mut ReferencedKeys,
) -> Result<Vec<(&'static str, FieldTemplate)>, MapError> {
    let mut fields = Vec::new();
    for (name, value) in table {
        let key = format!("{table_name}.{name}");
        let Some(name) = ENTRY_FIELDS.into_iter().find(|field| field == name) else {
            let error_message =
                format!("is not a field of an entry; the fields are {}", ENTRY_FIELDS.join(", "));
            return Err(MapError::Key { key, rule: error_message });
        };
        fields.push((name, FieldTemplate::from_toml(&key, value, referenced_keys)?));
    }
    Ok(fields)
}

/// Fails if `id_entry` has a key that is not in `REPLACEABLE_FIELDS`.
fn validate_id_entry(id_entry: &toml::Table) -> Result<(), MapError> {
    match id_entry.keys().find(|name| !REPLACEABLE_FIELDS.contains(&name.as_str())) {
        Some(name) => Err(MapError::Key {
            key: format!("id_entry.{name}"),
            rule: format!("cannot be replaced; the replaceable fields are {}", REPLACEABLE_FIELDS.join(", ")),
        }),
        None => Ok(()),
    }
}
