//! Parses and checks the configuration of a Debezium connector.

use std::collections::BTreeMap;

use serde_json::Value;

const JSON_CONVERTER: &str = "org.apache.kafka.connect.json.JsonConverter";
const UNAVAILABLE_PLACEHOLDER: &str = "__debezium_unavailable_value";

/// The reason why text is not a connector's configuration.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectorConfigError {
    #[error("is not valid JSON")]
    Json(#[from] serde_json::Error),
    #[error(
        "has no `connector.class`; expected a connector's properties, or its JSON from Kafka Connect's API"
    )]
    MissingClass,
}

/// A connector's settings. It does not implement `Debug`, because they include a password.
pub struct ConnectorConfig(BTreeMap<String, String>);

impl ConnectorConfig {
    /// Parses a Java properties file, or the JSON of `GET /connectors/NAME` or `GET /connectors/NAME/config`.
    pub fn parse(config_text: &str) -> Result<Self, ConnectorConfigError> {
        let settings = if config_text.trim_start().starts_with('{') {
            parse_json(config_text)?
        } else {
            parse_properties(config_text)
        };
        if !settings.contains_key("connector.class") {
            return Err(ConnectorConfigError::MissingClass);
        }
        Ok(Self(settings))
    }

    /// Returns a message, with a hint, for each setting that corrupts or drops change events.
    pub fn list_problems(&self) -> Vec<String> {
        let get_setting = |name: &str| self.0.get(name).map(String::as_str);
        let mut problems = Vec::new();
        let mut require_setting = |name: &str, default: Option<&str>, expected: &str, consequence: &str| {
            if !get_setting(name).or(default).is_some_and(|value| value.eq_ignore_ascii_case(expected)) {
                let actual = get_setting(name).map_or("not set".to_owned(), |value| format!("`{value}`"));
                problems.push(format!("`{name}` is {actual}, so {consequence}; set `{name}={expected}`"));
            }
        };
        require_setting(
            "value.converter",
            None,
            JSON_CONVERTER,
            "the connector's settings for JsonConverter have no effect",
        );
        require_setting(
            "value.converter.replace.null.with.default",
            None,
            "false",
            "a NULL is written as the column's default",
        );
        require_setting(
            "unavailable.value.placeholder",
            Some(UNAVAILABLE_PLACEHOLDER),
            UNAVAILABLE_PLACEHOLDER,
            "the placeholder would be recorded as a value",
        );
        require_setting(
            "event.processing.failure.handling.mode",
            Some("fail"),
            "fail",
            "a change that Debezium cannot convert is dropped",
        );
        require_setting(
            "errors.tolerance",
            Some("none"),
            "none",
            "a change that Kafka Connect cannot write is dropped",
        );
        // An explicit list is the operator's decision, whereas the default, `t` (skip truncates), is easily overlooked.
        if get_setting("skipped.operations").is_none() {
            require_setting("skipped.operations", None, "none", "a TRUNCATE is not recorded");
        }
        problems
    }
}

fn parse_json(config_text: &str) -> Result<BTreeMap<String, String>, serde_json::Error> {
    let document: Value = serde_json::from_str(config_text)?;
    let members = document.get("config").unwrap_or(&document).as_object().into_iter().flatten();
    let format_value = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Ok(members.map(|(name, value)| (name.clone(), format_value(value))).collect())
}

/// Parses `name=value` and `name: value` lines. Escapes are kept, because no checked setting contains one.
fn parse_properties(config_text: &str) -> BTreeMap<String, String> {
    let lines = config_text.lines().map(str::trim).filter(|line| !line.starts_with(['#', '!']));
    let logical_lines = lines.collect::<Vec<_>>().join("\n").replace("\\\n", "");
    let pairs = logical_lines.lines().filter_map(|line| line.split_once(['=', ':']));
    pairs.map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned())).collect()
}
