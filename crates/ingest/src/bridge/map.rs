//! Parses and validates a bridge map: an import map with an optional `[changes]` table.
//!
//! With `[changes]`, each insert, update, delete and truncate becomes an entry. Without it, each inserted row does.

use std::collections::{BTreeMap, BTreeSet};

use annal_shared::mask::Mask;
use serde::Deserialize;

use super::change::ColumnSelection;
use super::encoding::ColumnEncoding;
use super::guard::MapGuard;
use super::settings::SourceAssumptions;
use crate::mapping::{MapError, Mapping};

/// The jq path prefixes that are followed by a column name.
const ROW_PATH_PREFIXES: [&str; 3] = [".row.", ".before.", ".after."];

/// The `[changes]` table of a map.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ChangesConfig {
    /// The columns that the map may read. All other columns are discarded.
    columns: BTreeSet<String>,
    /// A jq expression for the `created_at` of a snapshot's rows. `apply_to_map` requires it.
    snapshot_time: Option<String>,
    /// Column encodings, which override those in a record's schema.
    #[serde(default)]
    types: BTreeMap<String, ColumnEncoding>,
}

/// A compiled bridge map, which converts the records of one change topic.
pub struct ChangeMap {
    pub(super) mapping: Mapping,
    /// `None` if each row of the source table is an event, which is mapped as in an import.
    pub(super) changes: Option<ChangesConfig>,
    /// The account of entries for which the map produces none.
    pub(super) default_account: Option<String>,
    pub(super) guard: MapGuard,
    pub(super) assumptions: SourceAssumptions,
}

fn build_key_error(key: &str, error_message: impl Into<String>) -> MapError {
    MapError::Key { key: key.to_owned(), rule: error_message.into() }
}

impl ChangeMap {
    /// Parses `map_toml`, the text of a map. `default_account` applies to entries for which the map produces no account,
    /// and the keys of `mask` are added to the map's mask.
    pub fn parse(map_toml: &str, default_account: Option<&str>, mask: &Mask) -> Result<Self, MapError> {
        let mut map_file: toml::Table = toml::from_str(map_toml.trim_start_matches('\u{feff}'))?;
        let changes: Option<ChangesConfig> =
            map_file.remove("changes").map(toml::Value::try_into).transpose()?;
        if let Some(changes) = &changes {
            changes.apply_to_map(&mut map_file)?;
        }
        let mapping = Mapping::from_table(map_file.clone())?.with_mask(mask);
        let has_deterministic_id = mapping.has_template("id")
            || (mapping.has_template("created_at") && mapping.has_template("source_id"));
        if changes.is_none() && !has_deterministic_id {
            let error_message = "is required, with the `columns` to copy; a map of a table whose rows are events sets \
                `entry.created_at` and `entry.source_id` instead";
            return Err(build_key_error("changes", error_message));
        }
        if default_account.is_none() && !mapping.has_template("account") {
            return Err(build_key_error("entry.account", "is required, because there is no default account"));
        }
        Ok(Self {
            mapping,
            changes,
            default_account: default_account.map(str::to_owned),
            guard: MapGuard::new(map_file),
            assumptions: SourceAssumptions::default(),
        })
    }

    #[must_use]
    pub fn with_assumptions(self, assumptions: SourceAssumptions) -> Self {
        Self { assumptions, ..self }
    }
}

impl ChangesConfig {
    /// Validates the other keys of `map_file` against this table, and inserts an `entry.created_at` expression that
    /// evaluates `snapshot_time`.
    fn apply_to_map(&self, map_file: &mut toml::Table) -> Result<(), MapError> {
        let Some(snapshot_time) = &self.snapshot_time else {
            let error_message = "is required, so that a repeated snapshot adds nothing; set a column, as in \
                '.row.updated_at', or a fixed time, as in '\"2026-03-04T00:00:00Z\"'";
            return Err(build_key_error("changes.snapshot_time", error_message));
        };
        let entry = map_file.entry("entry").or_insert_with(|| toml::Table::new().into());
        let entry = entry.as_table_mut().ok_or_else(|| build_key_error("entry", "must be a table"))?;
        if let Some(field) = ["id", "created_at"].into_iter().find(|field| entry.contains_key(*field)) {
            let error_message = "comes from the change's commit; remove it, and see `changes.snapshot_time`";
            return Err(build_key_error(&format!("entry.{field}"), error_message));
        }
        // The line break terminates any trailing jq comment in `snapshot_time`.
        let created_at = format!("if .op == \"snapshot\" then ({snapshot_time}\n) else null end");
        entry.insert("created_at".to_owned(), created_at.into());

        // An unlisted column would evaluate to null, and an actor or a subject would be omitted silently.
        let mut used_columns: Vec<&str> = self.types.keys().map(String::as_str).collect();
        for value in map_file.values() {
            collect_used_columns(value, &mut used_columns);
        }
        if let Some(column) = used_columns.into_iter().find(|column| !self.columns.contains(*column)) {
            return Err(build_key_error(
                "changes.columns",
                format!("must list `{column}`, which the map uses"),
            ));
        }
        Ok(())
    }
}

/// Appends to `columns` each name that follows one of `ROW_PATH_PREFIXES` in any string within `value`.
fn collect_used_columns<'a>(value: &'a toml::Value, columns: &mut Vec<&'a str>) {
    match value {
        toml::Value::Table(table) => table.values().for_each(|member| collect_used_columns(member, columns)),
        toml::Value::Array(elements) => {
            elements.iter().for_each(|element| collect_used_columns(element, columns))
        }
        toml::Value::String(jq_code) => {
            let is_identifier_char = |character: char| character.is_ascii_alphanumeric() || character == '_';
            for (index, prefix) in
                ROW_PATH_PREFIXES.into_iter().flat_map(|prefix| jq_code.match_indices(prefix))
            {
                // In `.row.notes.before.text`, `.before.` is not a prefix but a key inside the column `notes`.
                if jq_code[..index].ends_with(is_identifier_char) {
                    continue;
                }
                let after_prefix = &jq_code[index + prefix.len()..];
                if let Some(column) = after_prefix.split(|character| !is_identifier_char(character)).next()
                    && !column.is_empty()
                {
                    columns.push(column);
                }
            }
        }
        _ => {}
    }
}

impl ColumnSelection for ChangeMap {
    fn get_mapped_name<'a>(&'a self, column: &'a str) -> Option<&'a str> {
        match &self.changes {
            Some(changes) => changes.columns.contains(column).then_some(column),
            None => self.mapping.referenced_keys().find_key_for_column(column),
        }
    }

    fn get_encoding(&self, column: &str) -> Option<&ColumnEncoding> {
        self.changes.as_ref()?.types.get(column)
    }

    fn list_columns(&self) -> impl Iterator<Item = &str> {
        self.changes.iter().flat_map(|changes| &changes.columns).map(String::as_str)
    }
}
