//! The JSON Schemas of the types that serialize as strings, and of the erasure request.

use utoipa::openapi::schema::OneOfBuilder;
use utoipa::openapi::schema::{AdditionalProperties, AnyOfBuilder, ArrayBuilder};
use utoipa::openapi::{KnownFormat, Object, ObjectBuilder, RefOr, Schema, SchemaFormat, Type};
use utoipa::{PartialSchema, ToSchema};

use super::{build_bounded_string_schema, build_nullable_schema, build_string_schema, get_schema_ref};
use crate::limits::{MAX_ERASURE_REASON_BYTES, MAX_REDACTION_IDS};
use crate::{EntryId, ErasureRequest, Position, Positions, ReferenceKey, Time};

/// Implements `ToSchema` for `$name` with the schema builder `$schema`.
macro_rules! impl_schema {
    ($name:ty, $description:literal, $schema:expr) => {
        impl PartialSchema for $name {
            fn schema() -> RefOr<Schema> {
                $schema.description(Some($description)).into()
            }
        }

        impl ToSchema for $name {}
    };
}

impl_schema!(
    EntryId,
    "A ULID or a UUID. It is served as an upper-case ULID.",
    build_id_schema("[0-9A-Fa-f]")
);
impl_schema!(
    Time,
    "An RFC 3339 time.",
    build_string_schema().format(Some(SchemaFormat::KnownFormat(KnownFormat::DateTime)))
);
impl_schema!(
    Position,
    "The location of a record in the log.",
    build_string_schema().pattern(Some("^[A-Za-z0-9._-]+:[0-9]+:[0-9]+$"))
);
impl_schema!(Positions, "Comma-separated positions: a value for `at_least`.", build_string_schema());
impl_schema!(
    ReferenceKey,
    "A reference as `type:id`. A `:` or `%` in the type is percent-encoded.",
    build_string_schema().pattern(Some(r"^[^:]+:[\s\S]+$")).examples(["incident:P1"])
);
impl_schema!(
    ErasureRequest,
    "A redaction (`ids`), a value redaction (`targets`), a floor (`before`) or a purge (`reject`).",
    OneOfBuilder::new()
        .item(
            build_erasure_schema(
                "ids",
                ArrayBuilder::new()
                    .items(get_schema_ref::<EntryId>())
                    .min_items(Some(1))
                    .max_items(Some(MAX_REDACTION_IDS))
            )
            .property(
                "all",
                build_nullable_schema(Object::with_type(Type::Boolean))
                    .description(Some("Also removes the references."))
            )
        )
        .item(build_erasure_schema(
            "before",
            build_string_schema().description(Some("A past date or time.")).examples(["2001-01-01"])
        )
        .property("grace", build_period_schema("The delay between hiding and deleting. The default is `7d`."))
        .property(
            "rule",
            build_period_schema("The retention period that `before` was computed from. The floor then skips every account without a rule of at most that length.")
        ))
        .item(build_erasure_schema(
            "targets",
            ArrayBuilder::new()
                .items(get_schema_ref::<crate::values::ValueTarget>())
                .min_items(Some(1))
                .max_items(Some(MAX_REDACTION_IDS))
        ))
        .item(build_erasure_schema(
            "reject",
            build_string_schema().description(Some("A reject's position."))
        ))
);

/// Builds the schema of an optional `Period`.
fn build_period_schema(description: &str) -> AnyOfBuilder {
    build_nullable_schema(Object::with_type(Type::String)).description(Some(description))
}

/// Builds the schema of an ID in any accepted format. `version_pattern` is the pattern of a UUID's version digit.
pub(super) fn build_id_schema(version_pattern: &str) -> ObjectBuilder {
    let build_hex_pattern = |digit_count| format!("[0-9A-Fa-f]{{{digit_count}}}");
    let uuid_groups = [
        build_hex_pattern(8),
        build_hex_pattern(4),
        format!("{version_pattern}{}", build_hex_pattern(3)),
        build_hex_pattern(4),
        build_hex_pattern(12),
    ];
    let unhyphenated_pattern = uuid_groups.concat();
    let hyphenated_pattern = uuid_groups.join("-");
    let ulid_pattern = "[0-7][0-9A-HJKMNP-TV-Za-hjkmnp-tv-z]{25}";
    let uuid_pattern =
        format!(r"{unhyphenated_pattern}|(urn:uuid:)?{hyphenated_pattern}|\{{{hyphenated_pattern}\}}");
    build_string_schema().pattern(Some(format!("^({ulid_pattern}|{uuid_pattern})$")))
}

/// Builds the schema of an erasure request in which `required_key` is required and the other two target keys are
/// null or absent.
fn build_erasure_schema(required_key: &str, target_schema: impl Into<RefOr<Schema>>) -> ObjectBuilder {
    let mut object_builder = ObjectBuilder::new();
    for target_key in ["ids", "targets", "before", "reject"] {
        object_builder = object_builder.property(target_key, Object::with_type(Type::Null));
    }
    object_builder
        .property(required_key, target_schema)
        .required(required_key)
        .property(
            "all",
            build_nullable_schema(ObjectBuilder::new().schema_type(Type::Boolean).enum_values(Some([false]))),
        )
        .property(
            "reason",
            build_bounded_string_schema(MAX_ERASURE_REASON_BYTES)
                .description(Some("The reason, which is retained permanently.")),
        )
        .required("reason")
        .additional_properties(Some(AdditionalProperties::FreeForm(false)))
}
