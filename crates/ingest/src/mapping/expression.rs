//! Compiles and evaluates one jq expression of a map.

use annal_shared::ValidationError;
use jaq_core::data::JustLut;
use jaq_core::load::{self, Arena, File, Loader};
use jaq_core::native::{self, bome};
use jaq_core::{Compiler, Ctx, Exn, Filter, Vars};
use jaq_json::Val;

use super::error::MapError;
use super::event::{SourceEvent, get_string_bytes};
use super::fast_path::FastPathExpression;
use super::fields::is_null_or_empty;
use super::referenced_keys::ReferencedKeys;

/// The jq functions that a map cannot call, because they read the host's state, write to the log or exit the process.
const FORBIDDEN_FUNCTIONS: [&str; 10] = [
    "env",
    "now",
    "localtime",
    "strflocaltime",
    "debug",
    "debug_empty",
    "stderr",
    "stderr_empty",
    "halt",
    "halt_error",
];
/// The error of `fromjson` and `tonumber`.
const INVALID_JSON_MESSAGE: &str = "a string that it parses is not JSON or a number";
/// The limit on outputs, which stops an infinite generator such as `repeat(1)`. Each value needs at least 2 bytes of
/// JSON, so more values cannot fit in an entry.
const MAX_OUTPUT_COUNT: usize = annal_shared::limits::MAX_ENTRY_BYTES / 2;

/// A jq expression, compiled for both the interpreter and the fast path.
pub(super) struct Expression {
    /// The name of the entry field, or `where`, for error messages.
    key: String,
    jq_code: String,
    filter: Filter<JustLut<Val>>,
    fast_path: FastPathExpression,
}

impl Expression {
    /// Compiles `jq_code`, the value of the TOML key `key`, and adds the keys that it reads to `referenced_keys`.
    pub fn from_code(
        key: &str,
        jq_code: &str,
        referenced_keys: &mut ReferencedKeys,
    ) -> Result<Self, MapError> {
        let filter = compile_filter(jq_code).map_err(|rule| MapError::Key { key: key.to_owned(), rule })?;
        referenced_keys.add_expression(jq_code);
        let term = load::parse(jq_code, |parser| parser.term());
        if let Some(term) = &term {
            referenced_keys.required_paths.add_term(term);
        }
        let fast_path = term.as_ref().map_or(FastPathExpression::Other, FastPathExpression::new);
        let key = key.strip_prefix("entry.").unwrap_or(key).to_owned();
        Ok(Self { key, jq_code: jq_code.to_owned(), filter, fast_path })
    }

    /// Returns the only output for `event`, or `None` if there is none. More than one output is an error.
    pub fn evaluate_optional(&self, event: &Val) -> Result<Option<Val>, ValidationError> {
        if let Ok(output_value) = self.fast_path.try_evaluate(event) {
            return Ok(output_value);
        }
        let mut outputs = self.run_interpreter(event);
        let first_output = outputs.next().transpose()?;
        match outputs.next().transpose()? {
            None => Ok(first_output),
            Some(_) => {
                Err(ValidationError::field(&self.key, "got several values from the map; use first(…) or […]"))
            }
        }
    }

    /// Returns every output for `event`. More than `MAX_OUTPUT_COUNT` outputs is an error.
    pub fn evaluate_all(&self, event: &Val) -> Result<Vec<Val>, ValidationError> {
        if let Ok(output_value) = self.fast_path.try_evaluate(event) {
            return Ok(output_value.into_iter().collect());
        }
        let outputs: Vec<_> =
            self.run_interpreter(event).take(MAX_OUTPUT_COUNT + 1).collect::<Result<_, _>>()?;
        if outputs.len() > MAX_OUTPUT_COUNT {
            return Err(ValidationError::field(
                &self.key,
                format_args!("got over {MAX_OUTPUT_COUNT} values from the map"),
            ));
        }
        Ok(outputs)
    }

    fn run_interpreter(&self, event: &Val) -> impl Iterator<Item = Result<Val, ValidationError>> {
        let context = Ctx::<JustLut<Val>>::new(&self.filter.lut, Vars::new([]));
        let outputs = self.filter.id.run((context, event.clone()));
        outputs.map(|output_value| output_value.map_err(|error| self.sanitize_error(error)))
    }

    /// Replaces jq's error message with a generic one, because jq quotes the input, which may contain a secret.
    /// A message is kept only if it is a literal in the expression, as in `error("has no author")`.
    fn sanitize_error(&self, error: Exn<'_, Val>) -> ValidationError {
        let message = error.get_err().map(|error| error.to_string()).unwrap_or_default();
        let message = message.trim_matches('"');
        let cause = match message {
            _ if !message.is_empty() && self.jq_code.contains(&format!("error(\"{message}\")")) => message,
            INVALID_JSON_MESSAGE => INVALID_JSON_MESSAGE,
            _ if message.starts_with("cannot index") => {
                "it indexes a value that cannot be indexed with that key"
            }
            _ if message.starts_with("cannot calculate") => "it calculates with values of incompatible types",
            _ if message.starts_with("cannot use null") => "a required value is null or missing",
            _ if message.starts_with("cannot use") => "a value does not have the required type",
            _ => "a value is not in the format that it requires",
        };
        ValidationError::field(
            &self.key,
            format_args!("cannot be mapped by `{}`: {cause}", self.format_excerpt()),
        )
    }

    /// Returns the first 80 characters of the code, with white space collapsed, for use in an error message.
    pub fn format_excerpt(&self) -> String {
        format!("{:.80}", self.jq_code.split_whitespace().collect::<Vec<_>>().join(" "))
    }
}

/// Compiles `jq_code` for the interpreter, without `FORBIDDEN_FUNCTIONS` or imports. The error is the violated rule.
fn compile_filter(jq_code: &str) -> Result<Filter<JustLut<Val>>, String> {
    let definitions = jaq_core::defs().chain(jaq_std::defs()).chain(jaq_json::defs());
    let functions = jaq_core::funs().chain(jaq_std::funs()).chain(jaq_json::funs());
    // In jaq, `native::v(0)` declares no arguments, and `bome` converts one result to a stream of outputs.
    let strict_fromjson =
        native::run::<JustLut<Val>>(("fromjson", native::v(0), |(_, value)| bome(parse_json_string(&value))));
    let nonempty = native::run::<JustLut<Val>>(("nonempty", native::v(0), |(_, value)| {
        Box::new(Some(value).filter(|value| !is_null_or_empty(value)).map(Ok).into_iter())
    }));
    let functions = functions.filter(|(name, ..)| *name != "fromjson").chain([strict_fromjson, nonempty]);
    let arena = Arena::default();
    let modules =
        Loader::new(definitions.filter(|definition| !FORBIDDEN_FUNCTIONS.contains(&definition.name)))
            .load(&arena, File { code: jq_code, path: () })
            .and_then(|modules| load::import(&modules, |_| Err(String::new())).map(|()| modules))
            .map_err(|errors| {
                errors.first().map(|(_, error)| describe_load_error(error)).unwrap_or_default()
            })?;
    let compiler =
        Compiler::default().with_funs(functions.filter(|(name, ..)| !FORBIDDEN_FUNCTIONS.contains(name)));
    compiler.compile(modules).map_err(|errors| {
        let name = errors
            .iter()
            .flat_map(|(_, undefined_symbols)| undefined_symbols)
            .next()
            .map_or("", |(name, _)| name);
        if FORBIDDEN_FUNCTIONS.contains(&name) || name == "$ENV" {
            format!("uses `{name}`, which a map cannot call: an entry must depend only on its event")
        } else {
            format!(
                "uses `{name}`, which jq does not define; write a key as '.{name}' and text as '\"{name}\"'"
            )
        }
    })
}

/// Implements `fromjson` with the limits of [`SourceEvent::parse`], so that a deeply nested value cannot overflow the stack.
fn parse_json_string(value: &Val) -> jaq_json::ValR {
    let json = get_string_bytes(value).ok_or_else(|| jaq_core::Error::typ(value.clone(), "string"))?;
    // `tonumber` also calls `fromjson`, and must accept `007`, which is not valid JSON.
    match jaq_json::read::parse_single_num(json.trim_ascii()) {
        Some(number) => Ok(Val::Num(number)),
        None => SourceEvent::parse(json)
            .map(|event| event.0)
            .map_err(|_| jaq_core::Error::str(INVALID_JSON_MESSAGE)),
    }
}

fn describe_load_error(error: &load::Error<&str>) -> String {
    let first_error = match error {
        load::Error::Io(_) => {
            return "cannot import a file: an entry must depend only on its event".to_owned();
        }
        load::Error::Lex(errors) => {
            errors.first().map(|(expected, remaining_code)| (expected.as_str(), *remaining_code))
        }
        load::Error::Parse(errors) => {
            errors.first().map(|(expected, remaining_code)| (expected.as_str(), *remaining_code))
        }
    };
    match first_error.unwrap_or_default() {
        (expected, "") => format!("is not a jq expression: expected {expected} at its end"),
        (expected, remaining_code) => {
            format!("is not a jq expression: expected {expected} at `{remaining_code:.20}`")
        }
    }
}
