//! The OpenAPI schemas of log entries and audit records.
//!
//! A schema lists only the fields that are always present. The other fields depend on the source of the entry.

use annal_shared::schema::build_string_schema;
use utoipa::openapi::schema::AdditionalProperties;
use utoipa::openapi::{ObjectBuilder, RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use crate::{AuditRecord, LogEntry};

/// Builds the schema of an object that has a string under each of `required_keys`, and any other properties.
fn build_object_schema(description: &str, required_keys: &[&str]) -> RefOr<Schema> {
    let mut object_builder = ObjectBuilder::new().description(Some(description));
    for key in required_keys {
        object_builder = object_builder.property(*key, build_string_schema()).required(*key);
    }
    object_builder.additional_properties(Some(AdditionalProperties::FreeForm(true))).into()
}

impl PartialSchema for LogEntry {
    fn schema() -> RefOr<Schema> {
        build_object_schema(
            "A log entry, with PagerDuty's fields.",
            &["id", "type", "self", crate::log_entry::TIME_KEY],
        )
    }
}

impl ToSchema for LogEntry {}

impl PartialSchema for AuditRecord {
    fn schema() -> RefOr<Schema> {
        build_object_schema(
            "An audit record, with PagerDuty's fields.",
            &["id", "action", crate::audit_record::TIME_KEY],
        )
    }
}

impl ToSchema for AuditRecord {}
