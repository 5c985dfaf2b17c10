//! The JSON Schemas of an entry as a producer sends it and as a stack serves it.

use serde_json::json;
use utoipa::openapi::schema::{AdditionalProperties, AnyOfBuilder, ArrayBuilder};
use utoipa::openapi::{Object, ObjectBuilder, RefOr, Schema, Type};
use utoipa::{PartialSchema, ToSchema};

use super::{
    build_any_value_schema, build_bounded_string_schema, build_nullable_schema, build_string_schema,
    collect_schemas, exclude_schema, get_schema_ref, values,
};
use crate::limits::{MAX_IDENTIFIER_BYTES, MAX_NAME_BYTES, MAX_RELATED_REFERENCES};
use crate::{ALL_ACCOUNTS, Entry, EntryId, Outcome, Position, Reference, Time};

/// A marker type for the schema of an entry with the fields that a stack adds.
#[non_exhaustive]
pub enum ServedEntry {}

/// A marker type for the schema of a reference in a served entry.
enum ServedReference {}

/// Selects between the schema of a producer's input and the schema of a stack's output.
#[derive(Clone, Copy, PartialEq)]
enum Representation {
    Sent,
    Served,
}

impl Representation {
    /// Builds the schema of an optional field. A producer may send null for an absent field, whereas a stack omits
    /// the field.
    fn build_optional_schema(self, description: &str, schema: impl Into<RefOr<Schema>>) -> RefOr<Schema> {
        let alternatives =
            if self == Self::Sent { build_nullable_schema(schema) } else { AnyOfBuilder::new().item(schema) };
        alternatives.description(Some(description)).into()
    }

    /// Builds the schema of an identifier. A producer may send an identifier as an integer, whereas a stack always
    /// serves a string.
    fn build_identifier_schema(self) -> RefOr<Schema> {
        match self {
            Self::Sent => AnyOfBuilder::new()
                .item(build_bounded_string_schema(MAX_IDENTIFIER_BYTES))
                .item(Object::with_type(Type::Integer))
                .into(),
            Self::Served => build_bounded_string_schema(MAX_IDENTIFIER_BYTES).into(),
        }
    }

    fn build_reference_schema(self) -> RefOr<Schema> {
        build_open_object()
            .description(Some("A user, an incident, a service or any other resource that has a timeline."))
            .property("type", build_bounded_string_schema(MAX_NAME_BYTES))
            .property("id", self.build_identifier_schema())
            .property("name", self.build_optional_schema("The display name.", build_string_schema()))
            .required("type")
            .required("id")
            .into()
    }

    /// Builds an object schema with the fields that both representations have.
    fn build_common_entry_schema(
        self,
        reference_schema: &RefOr<Schema>,
        account_schema: Object,
        type_schema: Object,
    ) -> ObjectBuilder {
        let related_schema =
            ArrayBuilder::new().items(reference_schema.clone()).max_items(Some(MAX_RELATED_REFERENCES));
        let context_schema = build_open_object()
            .property("ip", self.build_optional_schema("The caller's IP address.", build_string_schema()))
            .property(
                "user_agent",
                self.build_optional_schema("The caller's user agent.", build_string_schema()),
            );
        let build_string_id_schema = || build_bounded_string_schema(MAX_IDENTIFIER_BYTES);
        build_open_object()
            .property("account", account_schema)
            .property("type", type_schema)
            .property(
                "subject",
                self.build_optional_schema("The resource that the event affected.", reference_schema.clone()),
            )
            .property(
                "actor",
                self.build_optional_schema(
                    "The user or system that performed the action.",
                    reference_schema.clone(),
                ),
            )
            .property(
                "impersonator",
                self.build_optional_schema("The user who acted as the actor.", reference_schema.clone()),
            )
            .property(
                "related",
                self.build_optional_schema(
                    "Other resources whose timelines include the entry.",
                    related_schema,
                ),
            )
            .property(
                "summary",
                self.build_optional_schema("A human-readable line of text.", build_string_schema()),
            )
            .property(
                "details",
                self.build_optional_schema("Any object. It is served as it was sent.", build_open_object()),
            )
            .property(
                "outcome",
                self.build_optional_schema("Whether the action succeeded.", get_schema_ref::<Outcome>()),
            )
            .property("context", self.build_optional_schema("The origin of the request.", context_schema))
            .property(
                "correlation_id",
                self.build_optional_schema(
                    "Groups the entries of one request or saga.",
                    build_string_id_schema(),
                ),
            )
            .property(
                "source",
                self.build_optional_schema("The system that the entry came from.", build_string_id_schema()),
            )
            .property(
                "source_id",
                self.build_optional_schema(
                    "The event's ID in the source system.",
                    self.build_identifier_schema(),
                ),
            )
            .required("account")
            .required("type")
    }
}

/// Fails to compile when a field is added to `Entry`, as a reminder to add its schema above.
const _: fn(Entry) = |Entry {
                          id: _,
                          account: _,
                          kind: _,
                          subject: _,
                          actor: _,
                          impersonator: _,
                          related: _,
                          summary: _,
                          details: _,
                          outcome: _,
                          context: _,
                          correlation_id: _,
                          source: _,
                          source_id: _,
                          unknown_fields: _,
                      }| ();

/// Builds an object schema that allows unknown members, so that an older stack accepts a newer producer's entries.
fn build_open_object() -> ObjectBuilder {
    ObjectBuilder::new().additional_properties(Some(AdditionalProperties::FreeForm(true)))
}

fn build_account_schema() -> ObjectBuilder {
    build_bounded_string_schema(MAX_NAME_BYTES)
        .description(Some("The account that owns the entry."))
        .examples(["acme"])
}

fn build_type_schema() -> ObjectBuilder {
    build_bounded_string_schema(MAX_NAME_BYTES).description(Some("The event type.")).examples(["acknowledge"])
}

impl PartialSchema for Entry {
    fn schema() -> RefOr<Schema> {
        let account_schema = exclude_schema(build_account_schema(), json!({"const": ALL_ACCOUNTS}));
        let type_schema = exclude_schema(build_type_schema(), json!({"pattern": r"^annal\."}));
        let build_ignored_schema = || {
            build_any_value_schema()
                .description(Some("A stack sets this field. A producer's value is discarded."))
        };
        let id_description =
            "A ULID or a UUIDv7. Required on Kafka; elsewhere it is generated or derived if absent.";
        let time_description = "The time of the event. With an `id`, it must be that ID's millisecond.";
        // The `id` schema accepts only UUIDs whose version digit is 7.
        Representation::Sent
            .build_common_entry_schema(&get_schema_ref::<Reference>(), account_schema, type_schema)
            .description(Some("An audit event, as a producer sends it. Limits on length are in bytes."))
            .property(
                "id",
                Representation::Sent.build_optional_schema(id_description, values::build_id_schema("7")),
            )
            .property(
                "created_at",
                Representation::Sent.build_optional_schema(time_description, get_schema_ref::<Time>()),
            )
            .property("received_at", build_ignored_schema())
            .property("position", build_ignored_schema())
            .property("redacted", build_ignored_schema())
            .into()
    }
}

impl ToSchema for Entry {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        schemas.extend(
            [collect_schemas::<Reference>(), collect_schemas::<Outcome>(), collect_schemas::<Time>()]
                .concat(),
        );
    }
}

impl PartialSchema for ServedEntry {
    fn schema() -> RefOr<Schema> {
        let redacted_schema = Representation::Served
            .build_optional_schema("True after a redaction.", Object::with_type(Type::Boolean));
        let mut entry_schema = Representation::Served
            .build_common_entry_schema(
                &get_schema_ref::<ServedReference>(),
                build_account_schema().build(),
                build_type_schema().build(),
            )
            .description(Some("An entry as it is served."))
            .property("redacted", redacted_schema);
        for (key, schema) in [
            ("id", get_schema_ref::<EntryId>()),
            ("created_at", get_schema_ref::<Time>()),
            ("received_at", get_schema_ref::<Time>()),
            ("position", get_schema_ref::<Position>()),
        ] {
            entry_schema = entry_schema.property(key, schema).required(key);
        }
        entry_schema.into()
    }
}

impl ToSchema for ServedEntry {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        schemas.extend([collect_schemas::<ServedReference>(), collect_schemas::<Outcome>()].concat());
        schemas.extend(
            [collect_schemas::<EntryId>(), collect_schemas::<Time>(), collect_schemas::<Position>()].concat(),
        );
    }
}

impl PartialSchema for Reference {
    fn schema() -> RefOr<Schema> {
        Representation::Sent.build_reference_schema()
    }
}

impl ToSchema for Reference {}

impl PartialSchema for ServedReference {
    fn schema() -> RefOr<Schema> {
        Representation::Served.build_reference_schema()
    }
}

impl ToSchema for ServedReference {}
