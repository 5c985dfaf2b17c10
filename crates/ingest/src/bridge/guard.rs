//! Prevents a map's expressions from deriving a value from an unknown column.
//!
//! If an optional field depends on one, the change is mapped without that field. If a required field does, the change
//! becomes a reject.

use std::collections::HashMap;
use std::sync::Arc;

use annal_shared::ValidationError;
use parking_lot::Mutex;
use strum::VariantArray;

use super::change::Change;
use super::dependencies::{Dependencies, InputPart};
use super::record::ChangeOperation;
use super::unknown::UnknownCause;
use crate::mapping::Mapping;

/// The entry fields whose expressions cannot be omitted without rejecting the change.
const REQUIRED_FIELDS: [&str; 3] = ["account", "type", "created_at"];
/// The entry fields that contain references, each with a `type` and an `id`.
const REFERENCE_FIELDS: [&str; 4] = ["subject", "actor", "impersonator", "related"];

/// One jq expression of a map.
struct GuardedExpression {
    /// The TOML keys and array indexes that lead to the expression, such as `entry`, `subject`, `id`.
    path: Vec<String>,
    /// What the expression reads for each operation, indexed by `ChangeOperation as usize`.
    dependencies: Vec<Dependencies>,
}

/// An unknown column on which an expression depends.
struct UnknownInput<'c> {
    column: &'c str,
    cause: UnknownCause,
    /// Whether the expression depends on the column only through `.changed`.
    is_via_changed_list: bool,
}

impl GuardedExpression {
    fn find_unknown_input<'c>(&self, change: &'c Change) -> Option<UnknownInput<'c>> {
        let dependencies = &self.dependencies[change.op as usize];
        if dependencies.reads_unknown {
            return None;
        }
        let reads_entire_part = |input_part| dependencies.whole_parts.contains(&input_part);
        let mut changed_list_input = None;
        for (input_part, row) in [
            (InputPart::Before, &change.unknown_columns.before),
            (InputPart::After, &change.unknown_columns.after),
        ] {
            for (column, &cause) in &row.0 {
                let is_named = dependencies
                    .columns
                    .iter()
                    .any(|(read_part, name)| *read_part == input_part && name == column);
                if is_named || reads_entire_part(input_part) || reads_entire_part(InputPart::Root) {
                    return Some(UnknownInput { column, cause, is_via_changed_list: false });
                }
                if change.op == ChangeOperation::Update && reads_entire_part(InputPart::Changed) {
                    changed_list_input.get_or_insert(UnknownInput {
                        column,
                        cause,
                        is_via_changed_list: true,
                    });
                }
            }
        }
        changed_list_input
    }
}

/// How to map one change.
#[derive(Default)]
pub(super) struct GuardDecision {
    /// The map without the expressions that depend on unknown columns, or `None` if no expression does.
    pub reduced_mapping: Option<Arc<Mapping>>,
    /// The error to report if `where` excludes the change, because it did so by an incomplete `.changed`.
    pub exclusion_error: Option<ValidationError>,
    /// The error to report if `where` includes the change, because a required field depends on an unknown column.
    pub inclusion_error: Option<ValidationError>,
}

/// Selects, for each change, the variant of a map that reads none of the change's unknown columns.
pub(super) struct MapGuard {
    map_file: toml::Table,
    expressions: Vec<GuardedExpression>,
    /// The compiled variants of the map, by the indexes of the `expressions` that they omit.
    reduced_mappings: Mutex<HashMap<Vec<usize>, Arc<Mapping>>>,
}

impl MapGuard {
    /// Analyzes `map_file`, which must be a valid map without its `[changes]` table.
    pub fn new(map_file: toml::Table) -> Self {
        let mut expressions = Vec::new();
        for key in ["where", "entry"] {
            if let Some(value) = map_file.get(key) {
                collect_expressions(value, vec![key.to_owned()], &mut expressions);
            }
        }
        Self { map_file, expressions, reduced_mappings: Mutex::default() }
    }

    /// Decides how to map `change`. `mapping` is the complete map. Fails if `where` depends on an unknown column.
    pub fn check_change(&self, change: &Change, mapping: &Mapping) -> Result<GuardDecision, ValidationError> {
        let mut decision = GuardDecision::default();
        let mut omitted_indexes = Vec::new();
        for (index, expression) in self.expressions.iter().enumerate() {
            let Some(input) = expression.find_unknown_input(change) else { continue };
            let build_error = |key| {
                let error_message = format!(
                    "depends on the column `{}`, whose value is unknown: {}",
                    input.column, input.cause
                );
                ValidationError::field(key, error_message)
            };
            // The path of an entry field is `entry`, then the field. The path of `where` has only one element.
            match expression.path.get(1).map(String::as_str) {
                None if input.is_via_changed_list => decision.exclusion_error = Some(build_error("where")),
                None => return Err(build_error("where")),
                Some(field) => {
                    if REQUIRED_FIELDS.contains(&field) {
                        decision.inclusion_error.get_or_insert_with(|| build_error(field));
                    }
                    omitted_indexes.push(index);
                }
            }
        }
        if !omitted_indexes.is_empty() {
            let mut reduced_mappings = self.reduced_mappings.lock();
            let cached_mapping = reduced_mappings.entry(omitted_indexes).or_insert_with_key(|indexes| {
                Arc::new(self.compile_reduced_mapping(indexes).with_mask(mapping.mask()))
            });
            decision.reduced_mapping = Some(cached_mapping.clone());
        }
        Ok(decision)
    }

    /// Compiles the map without the `expressions` at `omitted_indexes`. Each is replaced with jq's `empty`, except
    /// that `details` becomes the object of unknown columns.
    fn compile_reduced_mapping(&self, omitted_indexes: &[usize]) -> Mapping {
        let mut map_file = toml::Value::Table(self.map_file.clone());
        for index in omitted_indexes {
            let mut path = self.expressions[*index].path.as_slice();
            // A reference is invalid without its type or its ID, so all of it is omitted.
            if let [_, field, .., key] = path
                && REFERENCE_FIELDS.contains(&field.as_str())
                && (key == "type" || key == "id")
            {
                path = &path[..path.len() - 1];
            }
            let expression_value = path.iter().try_fold(&mut map_file, |parent, key| match parent {
                toml::Value::Array(elements) => elements.get_mut(key.parse::<usize>().ok()?),
                _ => parent.get_mut(key),
            });
            // `expression_value` is `None` if the enclosing reference has been replaced already.
            if let Some(expression_value) = expression_value {
                *expression_value = if path == ["entry", "details"] { "{unknown}" } else { "empty" }.into();
            }
        }
        let toml::Value::Table(map_file) = map_file else { unreachable!("no path is empty") };
        Mapping::from_table(map_file).expect("a valid map remains valid with `empty` as an expression")
    }
}

/// Appends each expression within `value`, which is at `path` in the map, to `expressions`.
fn collect_expressions(value: &toml::Value, path: Vec<String>, expressions: &mut Vec<GuardedExpression>) {
    let extend_path = |key: String| [path.as_slice(), &[key]].concat();
    match value {
        toml::Value::Table(members) => {
            for (key, member) in members {
                collect_expressions(member, extend_path(key.clone()), expressions);
            }
        }
        toml::Value::Array(elements) => {
            for (index, element) in elements.iter().enumerate() {
                collect_expressions(element, extend_path(index.to_string()), expressions);
            }
        }
        toml::Value::String(expression) => {
            let dependencies =
                ChangeOperation::VARIANTS.iter().map(|op| Dependencies::from_code(expression, *op)).collect();
            expressions.push(GuardedExpression { path, dependencies });
        }
        _ => {}
    }
}
