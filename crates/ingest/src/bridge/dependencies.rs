//! Determines from the syntax of a jq expression which parts of a change can affect its result.
//!
//! jq reads an absent column as null, so `.row.tenant // "acme"` cannot distinguish an unknown value from a NULL. The
//! analysis is conservative: an operation that it does not model depends on its entire input.

use jaq_core::load::lex::StrPart;
use jaq_core::load::parse::{BinaryOp, Pattern, Term};
use jaq_core::ops::{Cmp, Math};
use jaq_core::path::Part;

use super::record::ChangeOperation;

/// A part of a map's input that can contain unknown values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum InputPart {
    /// The entire input, `.`
    Root,
    Before,
    After,
    /// The list `.changed`
    Changed,
}

/// What an expression reads, for changes of one operation.
#[derive(Debug, Default)]
pub(super) struct Dependencies {
    /// Each element is `Before` or `After`, with a column that the expression reads by name.
    pub columns: Vec<(InputPart, String)>,
    /// The parts from which the expression computes as a whole. A part that it only copies is not included.
    pub whole_parts: Vec<InputPart>,
    /// Whether the expression reads `.unknown`, and so handles unknown values itself.
    pub reads_unknown: bool,
}

impl Dependencies {
    /// Analyzes the jq expression `jq_code` for changes of the operation `op`.
    pub fn from_code(jq_code: &str, op: ChangeOperation) -> Self {
        let mut analyzer = Analyzer { op, variables: Vec::new(), dependencies: Self::default() };
        let root = AbstractValue::from_part(InputPart::Root);
        match jaq_core::load::parse(jq_code, |parser| parser.term()) {
            Some(term) => _ = analyzer.evaluate_term(&term, &root),
            None => analyzer.consume_value(&root),
        }
        analyzer.dependencies
    }
}

/// The parts of the input that a jq value may be or contain.
#[derive(Clone, Default)]
struct AbstractValue {
    input_parts: Vec<InputPart>,
    /// Whether `input_parts` may be inside the value, so that the value's keys are not the keys of those parts.
    is_nested: bool,
}

impl AbstractValue {
    fn from_part(input_part: InputPart) -> Self {
        Self { input_parts: vec![input_part], is_nested: false }
    }

    fn merge_with(mut self, other_value: Self) -> Self {
        self.is_nested |= other_value.is_nested && !other_value.input_parts.is_empty();
        self.input_parts.extend(other_value.input_parts);
        self
    }

    fn into_nested(self) -> Self {
        Self { is_nested: !self.input_parts.is_empty(), ..self }
    }
}

/// An abstract interpreter of jq terms, which accumulates `dependencies` for changes of the operation `op`.
struct Analyzer<'s> {
    op: ChangeOperation,
    /// The variables in scope, innermost last.
    variables: Vec<(&'s str, AbstractValue)>,
    dependencies: Dependencies,
}

impl<'s> Analyzer<'s> {
    /// Records what `term` reads from `input_value`, and returns its output.
    fn evaluate_term(&mut self, term: &Term<&'s str>, input_value: &AbstractValue) -> AbstractValue {
        let mut output_value = AbstractValue::default();
        match term {
            Term::Id => output_value = input_value.clone(),
            Term::Num(_) | Term::Arr(None) => {}
            Term::Var(name) => {
                let binding = self.variables.iter().rfind(|(bound_name, _)| bound_name == name);
                output_value = binding.map(|(_, value)| value.clone()).unwrap_or_default();
            }
            Term::Str(_, string_parts) => {
                for string_part in string_parts {
                    if let StrPart::Term(term) = string_part {
                        self.consume_term(term, input_value);
                    }
                }
            }
            Term::Neg(operand) => self.consume_term(operand, input_value),
            Term::TryCatch(body, None) => output_value = self.evaluate_term(body, input_value),
            Term::Arr(Some(items)) => output_value = self.evaluate_term(items, input_value).into_nested(),
            Term::Obj(members) => {
                for (key, value) in members {
                    let member = match (value, get_string_literal(key)) {
                        (None, Some(key)) => self.index_value(input_value, key),
                        (None, None) if matches!(key, Term::Var(_)) => self.evaluate_term(key, input_value),
                        (None, None) => self.consume_scope(input_value),
                        (Some(value), _) => {
                            self.consume_term(key, input_value);
                            self.evaluate_term(value, input_value)
                        }
                    };
                    output_value = output_value.merge_with(member.into_nested());
                }
            }
            Term::Path(base, path) => {
                output_value = self.evaluate_term(base, input_value);
                for (path_part, _) in &path.0 {
                    output_value = self.evaluate_path_part(path_part, &output_value, input_value);
                }
            }
            Term::IfThenElse(branches, else_branch) => {
                for (condition, body) in branches {
                    self.consume_term(condition, input_value);
                    match self.resolve_condition(condition, input_value) {
                        Some(false) => {}
                        Some(true) => return output_value.merge_with(self.evaluate_term(body, input_value)),
                        None => output_value = output_value.merge_with(self.evaluate_term(body, input_value)),
                    }
                }
                output_value = output_value
                    .merge_with(self.evaluate_term(else_branch.as_deref().unwrap_or(&Term::Id), input_value));
            }
            Term::BinOp(left, operator, right) => {
                output_value = self.evaluate_operator(left, operator, right, input_value)
            }
            Term::Call(name, arguments) => output_value = self.evaluate_call(name, arguments, input_value),
            _ => output_value = self.consume_scope(input_value),
        }
        output_value
    }

    /// Applies one index or slice, `path_part`, to `parent`. An expression within `path_part` is evaluated against
    /// `input_value`.
    fn evaluate_path_part(
        &mut self,
        path_part: &Part<Term<&'s str>>,
        parent: &AbstractValue,
        input_value: &AbstractValue,
    ) -> AbstractValue {
        match path_part {
            Part::Index(key) => match get_string_literal(key) {
                Some(key) => return self.index_value(parent, key),
                None => self.consume_term(key, input_value),
            },
            Part::Range(start, end) => {
                start.iter().chain(end).for_each(|bound| self.consume_term(bound, input_value))
            }
        }
        self.consume_value(parent);
        AbstractValue::default()
    }

    fn evaluate_operator(
        &mut self,
        left: &Term<&'s str>,
        operator: &BinaryOp<&'s str>,
        right: &Term<&'s str>,
        input_value: &AbstractValue,
    ) -> AbstractValue {
        let left_value = self.evaluate_term(left, input_value);
        match operator {
            BinaryOp::Pipe(None) if self.is_rejecting_select(left, input_value) => AbstractValue::default(),
            BinaryOp::Pipe(None) => self.evaluate_term(right, &left_value),
            BinaryOp::Pipe(Some(Pattern::Var(name))) => {
                self.variables.push((name, left_value));
                let output_value = self.evaluate_term(right, input_value);
                self.variables.pop();
                output_value
            }
            BinaryOp::Comma | BinaryOp::Alt | BinaryOp::Math(Math::Add) => {
                left_value.merge_with(self.evaluate_term(right, input_value))
            }
            BinaryOp::And | BinaryOp::Or | BinaryOp::Cmp(_) | BinaryOp::Math(_) => {
                self.consume_value(&left_value);
                let is_short_circuited = matches!(
                    (operator, self.resolve_condition(left, input_value)),
                    (BinaryOp::And, Some(false)) | (BinaryOp::Or, Some(true))
                );
                if !is_short_circuited {
                    self.consume_term(right, input_value);
                }
                AbstractValue::default()
            }
            _ => self.consume_scope(input_value),
        }
    }

    fn evaluate_call(
        &mut self,
        name: &str,
        arguments: &[Term<&'s str>],
        input_value: &AbstractValue,
    ) -> AbstractValue {
        match (name, arguments) {
            ("empty" | "null" | "true" | "false", []) | ("error", [_]) => AbstractValue::default(),
            ("tojson", []) => input_value.clone().into_nested(),
            ("first", [generator]) => self.evaluate_term(generator, input_value),
            ("del", [_]) => input_value.clone(),
            ("select", [condition]) => {
                self.consume_term(condition, input_value);
                input_value.clone()
            }
            _ => {
                self.consume_value(input_value);
                arguments.iter().for_each(|argument| self.consume_term(argument, input_value));
                AbstractValue::default()
            }
        }
    }

    /// Records the read of the member `key` of `parent`, and returns that member.
    fn index_value(&mut self, parent: &AbstractValue, key: &str) -> AbstractValue {
        let mut member = AbstractValue::default();
        for input_part in &parent.input_parts {
            match (input_part, key) {
                _ if parent.is_nested => self.dependencies.whole_parts.push(*input_part),
                (InputPart::Root, "before") => member.input_parts.push(InputPart::Before),
                (InputPart::Root, "row") if self.op == ChangeOperation::Delete => {
                    member.input_parts.push(InputPart::Before)
                }
                (InputPart::Root, "row" | "after") => member.input_parts.push(InputPart::After),
                (InputPart::Root, "changed") => member.input_parts.push(InputPart::Changed),
                (InputPart::Root, "unknown") => self.dependencies.reads_unknown = true,
                (InputPart::Root | InputPart::Changed, _) => {}
                (InputPart::Before | InputPart::After, _) => {
                    self.dependencies.columns.push((*input_part, key.to_owned()))
                }
            }
        }
        member
    }

    /// Evaluates `term`, and records that the result depends on all of its output.
    fn consume_term(&mut self, term: &Term<&'s str>, input_value: &AbstractValue) {
        let value = self.evaluate_term(term, input_value);
        self.consume_value(&value);
    }

    /// Records that the result depends on all of each input part in `value`.
    fn consume_value(&mut self, value: &AbstractValue) {
        self.dependencies.whole_parts.extend(&value.input_parts);
    }

    /// Records that a term may read `input_value` and every variable, and returns a value that is derived from them.
    fn consume_scope(&mut self, input_value: &AbstractValue) -> AbstractValue {
        self.consume_value(input_value);
        self.dependencies.whole_parts.extend(self.variables.iter().flat_map(|(_, value)| &value.input_parts));
        AbstractValue::default()
    }

    /// Returns whether `term` is a `select` that has no output for this operation.
    fn is_rejecting_select(&self, term: &Term<&str>, input_value: &AbstractValue) -> bool {
        matches!(term, Term::Call("select", arguments)
            if arguments.first().and_then(|condition| self.resolve_condition(condition, input_value)) == Some(false))
    }

    /// Returns the value of `condition`, if comparisons of `.op` with string literals determine it.
    fn resolve_condition(&self, condition: &Term<&str>, input_value: &AbstractValue) -> Option<bool> {
        let Term::BinOp(left, operator, right) = condition else { return None };
        match operator {
            BinaryOp::And | BinaryOp::Or => {
                let decisive_value = matches!(operator, BinaryOp::Or);
                let operands = [left, right].map(|operand| self.resolve_condition(operand, input_value));
                if operands.contains(&Some(decisive_value)) {
                    Some(decisive_value)
                } else {
                    operands[0].and(operands[1])
                }
            }
            BinaryOp::Cmp(comparison @ (Cmp::Eq | Cmp::Ne))
                if input_value.input_parts == [InputPart::Root] && !input_value.is_nested =>
            {
                let Term::Path(base, path) = &**left else { return None };
                let (Term::Id, [(Part::Index(key), _)]) = (&**base, path.0.as_slice()) else { return None };
                let is_equal = get_string_literal(right)? == <&str>::from(self.op);
                (get_string_literal(key)? == "op").then_some(is_equal == matches!(comparison, Cmp::Eq))
            }
            _ => None,
        }
    }
}

fn get_string_literal<'s>(term: &Term<&'s str>) -> Option<&'s str> {
    match term {
        Term::Str(None, string_parts) if let [StrPart::Str(text)] = string_parts.as_slice() => Some(text),
        _ => None,
    }
}
