//! Parses a record of Debezium's PostgreSQL connector, without decoding or interpreting its column values.

use std::collections::BTreeMap;

use annal_shared::{Reason, ValidationError};
use rdkafka::message::{BorrowedMessage, Headers, Message};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::encoding::ConnectSchema;

/// Column values as Debezium encoded them, by column name.
pub(super) type RawRow<'a> = BTreeMap<String, &'a RawValue>;

/// One record of a change topic.
#[derive(Clone, Copy, Default)]
pub struct ChangeRecord<'a> {
    /// Empty for a null key.
    pub key: &'a [u8],
    /// Empty for a tombstone.
    pub value: &'a [u8],
    /// The header `__debezium.newkey`. Debezium splits an update of the key into a delete and an insert, and sets
    /// this header on the delete.
    pub new_key_header: Option<&'a [u8]>,
    /// The header `__debezium.oldkey`, which Debezium sets on the insert of such an update.
    pub old_key_header: Option<&'a [u8]>,
}

impl<'a> ChangeRecord<'a> {
    pub(super) fn from_message(message: &'a BorrowedMessage<'_>) -> Self {
        let find_header = |name| message.headers()?.iter().find(|header| header.key == name)?.value;
        Self {
            key: message.key().unwrap_or_default(),
            value: message.payload().unwrap_or_default(),
            new_key_header: find_header("__debezium.newkey"),
            old_key_header: find_header("__debezium.oldkey"),
        }
    }
}

/// The operation that caused a change. Entry IDs depend on the serialized names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr, strum::VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(super) enum ChangeOperation {
    Snapshot,
    Insert,
    Update,
    Delete,
    Truncate,
}

/// The payload of a Debezium change record.
#[derive(Deserialize)]
struct Envelope<'a> {
    op: String,
    #[serde(borrow)]
    before: Option<RawRow<'a>>,
    #[serde(borrow)]
    after: Option<RawRow<'a>>,
    source: SourceMetadata,
}

/// The `source` member of an envelope, which identifies the table and the transaction.
#[derive(Deserialize)]
pub(super) struct SourceMetadata {
    #[serde(default)]
    pub schema: String,
    pub table: String,
    /// The commit time, in milliseconds since the Unix epoch.
    pub ts_ms: Option<i64>,
    /// The change's log sequence number in PostgreSQL's WAL.
    pub lsn: Option<u64>,
    #[serde(rename = "txId")]
    pub transaction_id: Option<u64>,
    /// Debezium's version.
    pub version: Option<Value>,
    /// `None` only if the member is present and null.
    #[serde(default = "get_absent_snapshot_marker")]
    pub snapshot: Option<Value>,
}

/// Returns the value of `SourceMetadata::snapshot` for a missing member, which must differ from a null member.
fn get_absent_snapshot_marker() -> Option<Value> {
    Some(Value::Null)
}

/// A change with every column of its table, including Debezium's placeholders for unknown values.
pub(super) struct RawChange<'a> {
    pub op: ChangeOperation,
    pub before: Option<RawRow<'a>>,
    pub after: Option<RawRow<'a>>,
    pub source: SourceMetadata,
    /// `None` if the record has no key, or its key is not JSON.
    pub key: Option<RawRow<'a>>,
    /// Whether Debezium split this delete or insert from an update.
    pub is_split_update: bool,
    /// The key before the update, if this is the insert of a split update.
    pub old_key: Option<RawRow<'a>>,
    /// The Kafka Connect schema of each column, by column name. It is empty if the record has no schema.
    pub column_schemas: BTreeMap<String, ConnectSchema>,
}

impl<'a> RawChange<'a> {
    /// Parses `record`. Returns `None` for the tombstone that follows a delete.
    ///
    /// The errors exclude the JSON parser's message, which could quote a column value.
    pub fn parse(record: &ChangeRecord<'a>) -> Result<Option<Self>, ValidationError> {
        let build_error = |error_message| ValidationError::new(Reason::InvalidJson, "record", error_message);
        if record.value.is_empty() {
            return Ok(None);
        }
        let (schema, payload) = split_schema_and_payload(record.value).ok_or_else(|| {
            build_error("is not JSON; set the connector's `value.converter` to JsonConverter")
        })?;
        let envelope: Option<Envelope<'_>> = serde_json::from_str(payload.get()).map_err(|_| {
            build_error(
                "is not a Debezium change with `op` and `source`; remove any transform that flattens it",
            )
        })?;
        let Some(Envelope { op, before, after, source }) = envelope else { return Ok(None) };
        let op = match (op.as_str(), &after) {
            ("r", Some(_)) => ChangeOperation::Snapshot,
            ("c", Some(_)) => ChangeOperation::Insert,
            ("u", Some(_)) => ChangeOperation::Update,
            ("d", _) => ChangeOperation::Delete,
            ("t", _) => ChangeOperation::Truncate,
            _ => return Err(build_error("must have the `op` d or t, or else r, c or u with `after`")),
        };
        let envelope_schema: Option<ConnectSchema> =
            serde_json::from_str(schema.map_or("null", RawValue::get))
                .map_err(|_| build_error("has a `schema` that is not Kafka Connect's"))?;
        Ok(Some(Self {
            op,
            before,
            after,
            source,
            key: parse_key(record.key),
            is_split_update: record.new_key_header.is_some() || record.old_key_header.is_some(),
            old_key: record.old_key_header.and_then(parse_key),
            column_schemas: envelope_schema.map(extract_column_schemas).unwrap_or_default(),
        }))
    }

    pub fn has_schema(&self) -> bool {
        !self.column_schemas.is_empty()
    }

    pub fn is_key_column(&self, column: &str) -> bool {
        self.key.as_ref().is_some_and(|key| key.contains_key(column))
    }

    /// Returns whether the record's schema declares `column` nullable.
    pub fn is_nullable(&self, column: &str) -> bool {
        self.column_schemas.get(column).is_some_and(|schema| schema.optional)
    }

    /// Returns the default of `column` in the record's schema, as JSON.
    pub fn get_default(&self, column: &str) -> Option<&str> {
        Some(self.column_schemas.get(column)?.default.as_ref()?.get())
    }
}

/// Splits the output of Kafka Connect's `JsonConverter` into its optional schema and its payload. Returns `None` if
/// `bytes` is not JSON.
fn split_schema_and_payload(bytes: &[u8]) -> Option<(Option<&RawValue>, &RawValue)> {
    let document: &RawValue = serde_json::from_slice(bytes).ok()?;
    let members: RawRow<'_> = serde_json::from_str(document.get()).unwrap_or_default();
    Some(match (members.get("schema"), members.get("payload")) {
        (Some(&schema), Some(&payload)) if members.len() == 2 && !schema.get().starts_with('"') => {
            (Some(schema), payload)
        }
        _ => (None, document),
    })
}

fn parse_key(bytes: &[u8]) -> Option<RawRow<'_>> {
    let (_, payload) = split_schema_and_payload(bytes)?;
    serde_json::from_str(payload.get()).ok()
}

/// Returns the schemas of the columns, from the `after` field of `envelope_schema`.
fn extract_column_schemas(envelope_schema: ConnectSchema) -> BTreeMap<String, ConnectSchema> {
    let row_schema =
        envelope_schema.fields.into_iter().find(|schema| schema.field.as_deref() == Some("after"));
    let column_schemas = row_schema.into_iter().flat_map(|schema| schema.fields);
    column_schemas.filter_map(|mut schema| Some((schema.field.take()?, schema))).collect()
}
