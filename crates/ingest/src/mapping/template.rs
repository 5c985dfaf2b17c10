//! Compiles and evaluates the TOML value of one entry field in a map.

use annal_shared::ValidationError;
use jaq_json::Val;

use super::error::MapError;
use super::event::new_string_value;
use super::expression::Expression;
use super::referenced_keys::ReferencedKeys;

/// A tree of objects and arrays whose leaves are jq expressions.
pub(super) enum FieldTemplate {
    Value(Expression),
    Object(Vec<(String, Self)>),
    Array(Vec<Self>),
}

impl FieldTemplate {
    /// Compiles `value`, the value of the TOML key `key`, and adds the keys that it reads to `referenced_keys`.
    pub fn from_toml(
        key: &str,
        value: &toml::Value,
        referenced_keys: &mut ReferencedKeys,
    ) -> Result<Self, MapError> {
        match value {
            toml::Value::String(jq_code) => {
                Expression::from_code(key, jq_code, referenced_keys).map(Self::Value)
            }
            toml::Value::Table(table) => {
                let mut members = Vec::new();
                for (name, member) in table {
                    members.push((
                        name.clone(),
                        Self::from_toml(&format!("{key}.{name}"), member, referenced_keys)?,
                    ));
                }
                Ok(Self::Object(members))
            }
            toml::Value::Array(array) => {
                let mut element_templates = Vec::new();
                for (index, toml_element) in array.iter().enumerate() {
                    element_templates.push(Self::from_toml(
                        &format!("{key}[{index}]"),
                        toml_element,
                        referenced_keys,
                    )?);
                }
                Ok(Self::Array(element_templates))
            }
            _ => Err(MapError::Key {
                key: key.to_owned(),
                rule: "must be a jq expression in quotes, such as '.user.id' or '7'".to_owned(),
            }),
        }
    }

    /// Evaluates the template for `event`. Returns `None` if the template is an expression with no output. Inside
    /// an array, an expression may have any number of outputs.
    pub fn render_value(&self, event: &Val) -> Result<Option<Val>, ValidationError> {
        match self {
            Self::Value(expression) => expression.evaluate_optional(event),
            Self::Object(members) => {
                let mut rendered_members =
                    jaq_json::Map::with_capacity_and_hasher(members.len(), Default::default());
                for (name, template) in members {
                    if let Some(value) = template.render_value(event)? {
                        rendered_members.insert(new_string_value(name), value);
                    }
                }
                Ok(Some(Val::obj(rendered_members)))
            }
            Self::Array(element_templates) => {
                let mut array = Vec::new();
                for element_template in element_templates {
                    match element_template {
                        Self::Value(expression) => array.extend(expression.evaluate_all(event)?),
                        _ => array.extend(element_template.render_value(event)?),
                    }
                }
                Ok(Some(Val::Arr(array.into())))
            }
        }
    }
}
