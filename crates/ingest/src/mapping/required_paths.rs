//! Finds the paths that a map requires, and reports those that the input lacks.
//!
//! jq evaluates a misspelled key to null, which would silently omit the field from every entry.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};

use jaq_core::load::lex::StrPart;
use jaq_core::load::parse::{BinaryOp, Term};
use jaq_core::path::{Opt, Part};

use super::event::{SourceEvent, get_member};
use super::fast_path::get_string_literal;

/// The jq functions that evaluate their arguments on their own input. Others, such as `map`, evaluate them on the
/// input's elements, so the paths in their arguments are unknown.
const SAME_INPUT_FUNCTIONS: [&str; 7] = ["select", "first", "last", "limit", "isempty", "del", "pick"];

/// A sequence of object keys, starting at the root of an event.
pub(super) type KeyPath = Vec<String>;

/// The paths that a map reads without `?`.
#[derive(Debug, Default)]
pub struct RequiredPaths {
    /// Each path, with a flag that is set once an event has contained it.
    paths: BTreeMap<KeyPath, AtomicBool>,
    /// The JSON events of an import must contain at least one path of each list. A chain of `//` has one list.
    requirements: BTreeSet<Vec<KeyPath>>,
}

impl RequiredPaths {
    /// Adds the paths that `term` requires of an event.
    pub(super) fn add_term(&mut self, term: &Term<&str>) {
        self.visit_term(term, &[]);
    }

    /// Adds the paths that `term` requires when its input is the value at `input_path`. Returns the path of the
    /// term's output, if that is statically known.
    fn visit_term(&mut self, term: &Term<&str>, input_path: &[String]) -> Option<KeyPath> {
        match term {
            Term::Id => return Some(input_path.to_vec()),
            Term::Path(base, segments) => {
                let base_path = self.visit_term(base, input_path)?;
                return segments.0.iter().try_fold(base_path, |path, segment| match segment {
                    (Part::Index(key), Opt::Essential) => self.add_child_path(&path, key),
                    _ => None,
                });
            }
            Term::BinOp(left, BinaryOp::Pipe(None), right) => {
                let left_output_path = self.visit_term(left, input_path)?;
                return self.visit_term(right, &left_output_path);
            }
            // The left side of an assignment is not required, because it may be a new key.
            Term::BinOp(_, BinaryOp::Assign | BinaryOp::UpdateMath(_) | BinaryOp::UpdateAlt, right) => {
                self.visit_term(right, input_path);
            }
            Term::BinOp(left, BinaryOp::Update, _) => {
                self.visit_term(left, input_path);
            }
            Term::BinOp(left, BinaryOp::Alt, right) => self.visit_alternatives(left, right, input_path),
            Term::BinOp(left, _, right) => {
                self.visit_term(left, input_path);
                self.visit_term(right, input_path);
            }
            Term::Call(name, arguments) if SAME_INPUT_FUNCTIONS.contains(name) => {
                for argument in arguments {
                    self.visit_term(argument, input_path);
                }
                if *name == "select" {
                    return Some(input_path.to_vec());
                }
            }
            Term::IfThenElse(branches, else_branch) => {
                for (condition, if_true) in branches {
                    self.visit_term(condition, input_path);
                    self.visit_term(if_true, input_path);
                }
                if let Some(else_branch) = else_branch {
                    self.visit_term(else_branch, input_path);
                }
            }
            Term::Arr(Some(inner)) | Term::Neg(inner) | Term::Def(_, inner) | Term::Fold(_, inner, ..) => {
                self.visit_term(inner, input_path);
            }
            Term::Str(_, string_parts) => {
                for string_part in string_parts {
                    if let StrPart::Term(term) = string_part {
                        self.visit_term(term, input_path);
                    }
                }
            }
            Term::Obj(members) => {
                for (key, value) in members {
                    match value {
                        Some(value) => self.visit_term(value, input_path),
                        // `{key}` is short for `{key: .key}`.
                        None => self.add_child_path(input_path, key),
                    };
                }
            }
            _ => {}
        }
        None
    }

    /// Adds the paths of `left // right`. Only `right` has requirements, and the output of `left` also meets them.
    fn visit_alternatives(&mut self, left: &Term<&str>, right: &Term<&str>, input_path: &[String]) {
        let outer_requirements = std::mem::take(&mut self.requirements);
        self.visit_term(left, input_path);
        let left_paths: Vec<_> = std::mem::take(&mut self.requirements).into_iter().flatten().collect();
        let is_leaf = |path: &&KeyPath| {
            left_paths.iter().all(|other_path| other_path == *path || !other_path.starts_with(path))
        };
        let left_outputs: Vec<_> = left_paths.iter().filter(is_leaf).cloned().collect();
        self.visit_term(right, input_path);
        let right_requirements = std::mem::replace(&mut self.requirements, outer_requirements);
        // If `left` has no known path, as in `.name?`, the search cannot determine whether `right` is needed.
        if !left_outputs.is_empty() {
            let requirements =
                right_requirements.into_iter().map(|paths| [left_outputs.clone(), paths].concat());
            self.requirements.extend(requirements);
        }
    }

    /// Adds and returns `parent_path` extended by `key`, if `key` is a string literal.
    fn add_child_path(&mut self, parent_path: &[String], key: &Term<&str>) -> Option<KeyPath> {
        let path = [parent_path, &[get_string_literal(key)?]].concat();
        self.paths.entry(path.clone()).or_default();
        self.requirements.insert(vec![path.clone()]);
        Some(path)
    }

    pub(super) fn list_requirements(&self) -> impl Iterator<Item = &[KeyPath]> {
        self.requirements.iter().map(Vec::as_slice)
    }

    /// Returns the required top-level keys that are not among the `columns` of a CSV file.
    pub fn find_missing_columns(&self, columns: &[String]) -> Vec<&str> {
        let missing_paths = self.paths.keys().filter(|path| path.len() == 1 && !columns.contains(&path[0]));
        missing_paths.map(|path| path[0].as_str()).collect()
    }

    /// Marks each required path that `event` contains as seen, even if its value is null.
    pub fn mark_seen_paths(&self, event: &SourceEvent) {
        for (path, is_seen) in self.paths.iter().filter(|(_, is_seen)| !is_seen.load(Ordering::Relaxed)) {
            if path.iter().try_fold(&event.0, |value, key| get_member(value, key)).is_some() {
                is_seen.store(true, Ordering::Relaxed);
            }
        }
    }

    /// Returns the paths that no event has contained, in jq syntax, each truncated after its first missing key.
    /// Returns no paths if none has been seen at all, as when the input has no events.
    pub fn list_unseen_paths(&self) -> Vec<String> {
        // The empty path is not in the map, and counts as seen.
        let is_seen = |path: &[String]| self.paths.get(path).is_none_or(|flag| flag.load(Ordering::Relaxed));
        if !self.paths.keys().any(|path| is_seen(path)) {
            return Vec::new();
        }
        let unseen_paths =
            self.paths.keys().filter(|path| !is_seen(path) && is_seen(&path[..path.len() - 1]));
        unseen_paths.map(|path| format_path(path)).collect()
    }
}

pub(super) fn format_path(path: &[String]) -> String {
    format!(".{}", path.join("."))
}
