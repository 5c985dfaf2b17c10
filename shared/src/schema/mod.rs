//! JSON Schemas of the types that have custom serialization. All other types derive their schemas.

mod entry;
mod values;

use serde_json::{Map, Value, json};
use utoipa::openapi::schema::{AnyOfBuilder, SchemaType};
use utoipa::openapi::{Object, ObjectBuilder, Ref, RefOr, Schema, Type};
use utoipa::{PartialSchema, ToSchema};

pub use self::entry::ServedEntry;
use crate::Entry;

/// Generates the JSON Schema of an entry as a standalone document.
pub fn generate_entry_schema() -> String {
    let mut definitions = Vec::new();
    Entry::schemas(&mut definitions);
    let definitions: Map<_, _> =
        definitions.into_iter().map(|(name, schema)| (name, json!(schema))).collect();
    let mut document = json!(Entry::schema());
    document["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
    document["title"] = "Annal entry".into();
    document["$defs"] = Value::Object(definitions);
    document.sort_all_objects();
    format!("{document:#}").replace("#/components/schemas/", "#/$defs/")
}

pub fn build_string_schema() -> ObjectBuilder {
    ObjectBuilder::new().schema_type(Type::String)
}

/// Builds the schema of a non-empty string. JSON Schema counts characters, so it accepts some strings that exceed
/// `max_bytes`.
pub fn build_bounded_string_schema(max_bytes: usize) -> ObjectBuilder {
    build_string_schema().min_length(Some(1)).max_length(Some(max_bytes))
}

/// Builds the schema of a string enumeration.
pub fn build_string_enum_schema<const N: usize>(allowed_values: [&str; N]) -> ObjectBuilder {
    build_string_schema().enum_values(Some(allowed_values))
}

/// Returns a `$ref` to the schema of `T`.
pub fn get_schema_ref<T: ToSchema>() -> RefOr<Schema> {
    Ref::from_schema_name(T::name()).into()
}

/// Returns the schema of `T` and the schemas that it refers to, each with its name.
pub fn collect_schemas<T: ToSchema>() -> Vec<(String, RefOr<Schema>)> {
    let mut schemas = vec![(T::name().into_owned(), T::schema())];
    T::schemas(&mut schemas);
    schemas
}

fn build_nullable_schema(schema: impl Into<RefOr<Schema>>) -> AnyOfBuilder {
    AnyOfBuilder::new().item(schema).item(Object::with_type(Type::Null))
}

fn build_any_value_schema() -> ObjectBuilder {
    ObjectBuilder::new().schema_type(SchemaType::AnyValue)
}

/// Adds `"not": excluded_schema` to `schema`, as an extension because utoipa has no field for that keyword.
fn exclude_schema(schema: ObjectBuilder, excluded_schema: Value) -> Object {
    let mut schema = schema.build();
    schema.extensions.get_or_insert_default().insert("not".to_owned(), excluded_schema);
    schema
}
