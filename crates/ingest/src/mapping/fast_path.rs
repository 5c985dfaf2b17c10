//! A fast path for the simple expressions that most maps consist of. It bypasses the jq interpreter, which
//! allocates at every step.
//!
//! The fast path supports only expressions with at most one output, and reports no errors of its own. In every
//! other case it returns [`Unsupported`], and the caller runs the interpreter.

use jaq_core::ValT;
use jaq_core::load::lex::StrPart;
use jaq_core::load::parse::{BinaryOp, Term};
use jaq_core::ops::{Cmp, Math};
use jaq_core::path::Part;
use jaq_json::{Map, Val};

use super::event::{SourceEvent, get_member, get_string_bytes, new_string_value};
use super::fields::is_null_or_empty;

/// The fast path cannot evaluate this expression for this input.
pub(super) struct Unsupported;

/// The syntax tree of an expression, in the subset of jq that the fast path evaluates.
pub(super) enum FastPathExpression {
    /// `.`
    Identity,
    /// `empty`
    Empty,
    /// A function that outputs its input or nothing: `nonempty` or `strings`.
    Filter(fn(&Val) -> bool),
    /// `isstring`
    IsString,
    /// `startswith("prefix")`
    StartsWith(String),
    /// `fromjson`, for the text of an object.
    ParseObject,
    /// `length`, for an object.
    MemberCount,
    /// `del(.first, .second)`, with the keys.
    DeleteKeys(Vec<String>),
    /// `left + right`
    Sum {
        left: Box<Self>,
        right: Box<Self>,
    },
    Null,
    IntegerLiteral(usize),
    StringLiteral(String),
    /// A string with escapes or `\(…)`, as the parts to concatenate.
    Interpolation(Vec<Self>),
    /// `.key[0]`
    Path(Vec<PathSegment>),
    Object(Vec<(String, Self)>),
    /// `[first, second]`
    Array(Vec<Self>),
    /// `.[start:]`
    Slice {
        start_index: usize,
    },
    /// `left | right`
    Pipe {
        left: Box<Self>,
        right: Box<Self>,
    },
    /// `left // right`
    Alternative {
        left: Box<Self>,
        right: Box<Self>,
    },
    Comparison {
        operator: Cmp,
        left: Box<Self>,
        right: Box<Self>,
    },
    /// `if`. `select`, `and` and `or` also compile to this.
    Conditional {
        condition: Box<Self>,
        if_true: Box<Self>,
        if_false: Box<Self>,
    },
    Bool(bool),
    /// A term outside the subset. Evaluation falls back to the interpreter only if it reaches this term.
    Other,
}

/// One step of a jq path: an object key or an array index.
pub(super) enum PathSegment {
    Key(String),
    Index(usize),
}

impl FastPathExpression {
    pub fn new(term: &Term<&str>) -> Self {
        Self::compile_term(term).unwrap_or(Self::Other)
    }

    /// Returns `None` if the outermost operation of `term` is outside the subset.
    fn compile_term(term: &Term<&str>) -> Option<Self> {
        Some(match term {
            Term::Id => Self::Identity,
            Term::Call("empty", arguments) if arguments.is_empty() => Self::Empty,
            Term::Call("null", arguments) if arguments.is_empty() => Self::Null,
            Term::Call("false", arguments) if arguments.is_empty() => Self::Bool(false),
            Term::Call("nonempty", arguments) if arguments.is_empty() => {
                Self::Filter(|value| !is_null_or_empty(value))
            }
            Term::Call("strings", arguments) if arguments.is_empty() => {
                Self::Filter(|value| get_string_bytes(value).is_some())
            }
            Term::Call("isstring", arguments) if arguments.is_empty() => Self::IsString,
            Term::Call("fromjson", arguments) if arguments.is_empty() => Self::ParseObject,
            Term::Call("length", arguments) if arguments.is_empty() => Self::MemberCount,
            Term::Call("startswith", arguments) if arguments.len() == 1 => {
                Self::StartsWith(get_string_literal(&arguments[0])?)
            }
            Term::Call("del", arguments) if arguments.len() == 1 => {
                let keys = Self::compile_items(&arguments[0]).into_iter().map(|path| match path {
                    Self::Path(segments) => match segments.as_slice() {
                        [PathSegment::Key(key)] => Some(key.clone()),
                        _ => None,
                    },
                    _ => None,
                });
                Self::DeleteKeys(keys.collect::<Option<_>>()?)
            }
            Term::Num(digits) => Self::IntegerLiteral(digits.parse().ok()?),
            Term::Arr(Some(items)) => Self::Array(Self::compile_items(items)),
            Term::Call("select", arguments) if arguments.len() == 1 => {
                Self::new_conditional(Self::new(&arguments[0]), Self::Identity, Self::Empty)
            }
            Term::Str(None, parts) => match get_string_literal(term) {
                Some(string) => Self::StringLiteral(string),
                None => Self::Interpolation(parts.iter().map(Self::compile_string_part).collect()),
            },
            Term::Path(base, path) if matches!(**base, Term::Id) => {
                if let [(Part::Range(Some(Term::Num(digits)), None), _)] = path.0.as_slice() {
                    return Some(Self::Slice { start_index: digits.parse().ok()? });
                }
                // `?` can be ignored: it affects only errors, and every error falls back to the interpreter.
                let segments = path.0.iter().map(|(path_part, _)| match path_part {
                    Part::Index(Term::Num(digits)) => digits.parse().ok().map(PathSegment::Index),
                    Part::Index(key) => get_string_literal(key).map(PathSegment::Key),
                    Part::Range(..) => None,
                });
                Self::Path(segments.collect::<Option<_>>()?)
            }
            Term::Obj(members) => {
                let members = members.iter().map(|(key, value)| {
                    let key = get_string_literal(key)?;
                    let value = match value {
                        Some(value) => Self::new(value),
                        // `{key}` is short for `{key: .key}`.
                        None => Self::Path(vec![PathSegment::Key(key.clone())]),
                    };
                    Some((key, value))
                });
                Self::Object(members.collect::<Option<_>>()?)
            }
            Term::IfThenElse(branches, else_branch) => {
                let mut expression = else_branch.as_deref().map_or(Self::Identity, Self::new);
                for (condition, if_true) in branches.iter().rev() {
                    expression = Self::new_conditional(Self::new(condition), Self::new(if_true), expression);
                }
                expression
            }
            Term::BinOp(left, operator, right) => {
                let left = Self::new(left);
                let right = Self::new(right);
                let convert_to_bool =
                    |operand| Self::new_conditional(operand, Self::Bool(true), Self::Bool(false));
                match operator {
                    BinaryOp::Pipe(None) => Self::Pipe { left: Box::new(left), right: Box::new(right) },
                    BinaryOp::Alt => Self::Alternative { left: Box::new(left), right: Box::new(right) },
                    BinaryOp::Math(Math::Add) => Self::Sum { left: Box::new(left), right: Box::new(right) },
                    BinaryOp::Cmp(operator) => {
                        Self::Comparison { operator: *operator, left: Box::new(left), right: Box::new(right) }
                    }
                    BinaryOp::And => Self::new_conditional(left, convert_to_bool(right), Self::Bool(false)),
                    BinaryOp::Or => Self::new_conditional(left, Self::Bool(true), convert_to_bool(right)),
                    _ => return None,
                }
            }
            _ => return None,
        })
    }

    /// Compiles each operand of `first, second, …`.
    fn compile_items(term: &Term<&str>) -> Vec<Self> {
        match term {
            Term::BinOp(left, BinaryOp::Comma, right) => {
                [left, right].into_iter().flat_map(|operand| Self::compile_items(operand)).collect()
            }
            _ => vec![Self::new(term)],
        }
    }

    fn compile_string_part(string_part: &StrPart<&str, Term<&str>>) -> Self {
        match string_part {
            StrPart::Str(string) => Self::StringLiteral((*string).to_owned()),
            StrPart::Char(character) => Self::StringLiteral(character.to_string()),
            StrPart::Term(term) => Self::new(term),
        }
    }

    fn new_conditional(condition: Self, if_true: Self, if_false: Self) -> Self {
        Self::Conditional {
            condition: Box::new(condition),
            if_true: Box::new(if_true),
            if_false: Box::new(if_false),
        }
    }

    /// Evaluates the expression for `input_value`. Returns `Ok(None)` where jq would produce no output.
    pub fn try_evaluate(&self, input_value: &Val) -> Result<Option<Val>, Unsupported> {
        match self {
            Self::Other => Err(Unsupported),
            Self::Empty => Ok(None),
            Self::Identity => Ok(Some(input_value.clone())),
            Self::Filter(predicate) => Ok(predicate(input_value).then(|| input_value.clone())),
            Self::IsString => Ok(Some(Val::Bool(get_string_bytes(input_value).is_some()))),
            Self::StartsWith(prefix) => {
                let string_bytes = get_string_bytes(input_value).ok_or(Unsupported)?;
                Ok(Some(Val::Bool(string_bytes.starts_with(prefix.as_bytes()))))
            }
            Self::ParseObject => {
                let object_json =
                    get_string_bytes(input_value).filter(|json| json.starts_with(b"{")).ok_or(Unsupported)?;
                Ok(Some(SourceEvent::parse(object_json).map_err(|_| Unsupported)?.0))
            }
            Self::MemberCount => match input_value {
                Val::Obj(members) => Ok(Some(Val::from(members.len()))),
                _ => Err(Unsupported),
            },
            Self::DeleteKeys(deleted_keys) => {
                let Val::Obj(members) = input_value else { return Err(Unsupported) };
                let retained_members = members.iter().filter(|(key, _)| {
                    !deleted_keys
                        .iter()
                        .any(|deleted_key| get_string_bytes(key) == Some(deleted_key.as_bytes()))
                });
                Ok(Some(Val::obj(
                    retained_members.map(|(key, value)| (key.clone(), value.clone())).collect(),
                )))
            }
            Self::Sum { left, right } => {
                let left = left.try_evaluate(input_value)?.ok_or(Unsupported)?;
                let right = right.try_evaluate(input_value)?.ok_or(Unsupported)?;
                (left + right).map(Some).map_err(|_| Unsupported)
            }
            Self::Null => Ok(Some(Val::Null)),
            Self::IntegerLiteral(integer) => Ok(Some(Val::from(*integer))),
            Self::Array(items) => {
                let values = items.iter().filter_map(|element_expression| {
                    element_expression.try_evaluate(input_value).transpose()
                });
                values.collect::<Result<Val, _>>().map(Some)
            }
            Self::Slice { start_index } => match input_value {
                Val::Arr(items) => Ok(Some(items.iter().skip(*start_index).cloned().collect())),
                _ => Err(Unsupported),
            },
            Self::Bool(value) => Ok(Some(Val::Bool(*value))),
            Self::StringLiteral(string) => Ok(Some(new_string_value(string))),
            Self::Path(segments) => Ok(Some(segments.iter().try_fold(input_value, get_child)?.clone())),
            Self::Interpolation(parts) => {
                let mut string_bytes = Vec::with_capacity(64);
                for string_part in parts {
                    let string_part =
                        string_part.try_evaluate(input_value)?.ok_or(Unsupported)?.into_string();
                    string_bytes.extend_from_slice(get_string_bytes(&string_part).ok_or(Unsupported)?);
                }
                Ok(Some(Val::utf8_str(string_bytes)))
            }
            Self::Object(members) => {
                let mut object_members = Map::with_capacity_and_hasher(members.len(), Default::default());
                for (key, value) in members {
                    object_members
                        .insert(new_string_value(key), value.try_evaluate(input_value)?.ok_or(Unsupported)?);
                }
                Ok(Some(Val::obj(object_members)))
            }
            Self::Pipe { left, right } => match left.try_evaluate(input_value)? {
                Some(value) => right.try_evaluate(&value),
                None => Ok(None),
            },
            Self::Alternative { left, right } => match left.try_evaluate(input_value)?.filter(Val::as_bool) {
                Some(value) => Ok(Some(value)),
                None => right.try_evaluate(input_value),
            },
            Self::Comparison { operator, left, right } => {
                let left = left.try_evaluate(input_value)?.ok_or(Unsupported)?;
                let right = right.try_evaluate(input_value)?.ok_or(Unsupported)?;
                Ok(Some(Val::Bool(operator.run(&left, &right))))
            }
            Self::Conditional { condition, if_true, if_false } => {
                match condition.try_evaluate(input_value)? {
                    Some(value) if value.as_bool() => if_true.try_evaluate(input_value),
                    Some(_) => if_false.try_evaluate(input_value),
                    None => Ok(None),
                }
            }
        }
    }
}

/// Returns the text of `term` if it is a non-empty string literal without escapes or interpolation.
pub(super) fn get_string_literal(term: &Term<&str>) -> Option<String> {
    match term {
        Term::Str(None, parts) => match parts.as_slice() {
            [StrPart::Str(string)] => Some((*string).to_owned()),
            _ => None,
        },
        _ => None,
    }
}

/// Indexes `parent` as jq does: a missing child, or any child of null, is null.
fn get_child<'a>(parent: &'a Val, segment: &PathSegment) -> Result<&'a Val, Unsupported> {
    let child = match (parent, segment) {
        (Val::Null, _) => None,
        (Val::Obj(_), PathSegment::Key(key)) => get_member(parent, key),
        (Val::Arr(items), PathSegment::Index(index)) => items.get(*index),
        _ => return Err(Unsupported),
    };
    Ok(child.unwrap_or(&Val::Null))
}
