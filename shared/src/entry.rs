//! The entry type and its JSON form, which is the same in Kafka records, HTTP requests and API responses.

use crate::json::{self, ObjectWriter};
use crate::limits::MAX_NAME_BYTES;
use crate::macros::impl_named_enum;
use crate::{EntryId, InvalidValue, Json, Reference, UnknownFields};

/// The wildcard that means every account, in a token and in an erasure.
pub const ALL_ACCOUNTS: &str = "*";

/// The initial buffer size for serializing an entry. A typical entry needs no reallocation.
const INITIAL_JSON_CAPACITY_BYTES: usize = 1024;

/// Checks that `name` is a valid account name for an entry.
pub fn check_account(name: &str) -> Result<(), InvalidValue> {
    match name {
        ALL_ACCOUNTS => Err(InvalidValue("must name one account; `*` is the wildcard for all accounts")),
        _ if (1..=MAX_NAME_BYTES).contains(&name.len()) => Ok(()),
        _ => Err(InvalidValue("must be 1 to 128 bytes")),
    }
}

/// Whether the action that an entry records succeeded.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    Success,
    Failure,
}

impl_named_enum!(Outcome);

/// The extent to which a redaction removes an entry's fields. If several redactions apply, the highest level takes
/// effect.
///
/// The enum is exhaustive, because erasure records and the `redactions` table store it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RedactionLevel {
    /// Retains every field. A value redaction has masked parts of some.
    Values,
    /// Retains the ID, type, outcome, source and correlation IDs, and the references without their names.
    Content,
    /// Retains only the account, ID and type.
    All,
}

/// The origin of the request that an entry records.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Context {
    pub ip: Option<String>,
    pub user_agent: Option<String>,
    /// The fields that this version does not define.
    pub unknown_fields: UnknownFields,
}

/// One audit event. `docs/entry.md` specifies the validation rule of each field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub id: EntryId,
    pub account: String,
    /// The event type, named `type` in JSON.
    pub kind: String,
    /// The resource that the event affected.
    pub subject: Option<Reference>,
    /// The user or system that performed the action.
    pub actor: Option<Reference>,
    /// The user who acted as `actor`.
    pub impersonator: Option<Reference>,
    /// Other resources whose timelines include the entry.
    pub related: Option<Vec<Reference>>,
    pub summary: Option<String>,
    pub details: Option<Json>,
    pub outcome: Option<Outcome>,
    pub context: Option<Context>,
    /// Groups the entries of one request or distributed transaction.
    pub correlation_id: Option<String>,
    /// The system that the entry came from.
    pub source: Option<String>,
    /// The event's ID in `source`.
    pub source_id: Option<String>,
    /// The fields that this version does not define.
    pub unknown_fields: UnknownFields,
}

impl Entry {
    /// Creates an entry that has only the required fields.
    pub fn new(id: EntryId, account: impl Into<String>, kind: impl Into<String>) -> Self {
        Self {
            id,
            account: account.into(),
            kind: kind.into(),
            subject: None,
            actor: None,
            impersonator: None,
            related: None,
            summary: None,
            details: None,
            outcome: None,
            context: None,
            correlation_id: None,
            source: None,
            source_id: None,
            unknown_fields: UnknownFields::default(),
        }
    }

    #[must_use]
    pub fn subject(self, subject: Reference) -> Self {
        Self { subject: Some(subject), ..self }
    }

    #[must_use]
    pub fn actor(self, actor: Reference) -> Self {
        Self { actor: Some(actor), ..self }
    }

    /// Adds one related reference.
    #[must_use]
    pub fn related(mut self, related: Reference) -> Self {
        self.related.get_or_insert_default().push(related);
        self
    }

    #[must_use]
    pub fn summary(self, summary: impl Into<String>) -> Self {
        Self { summary: Some(summary.into()), ..self }
    }

    #[must_use]
    pub fn details(self, details: impl Into<Json>) -> Self {
        Self { details: Some(details.into()), ..self }
    }

    #[must_use]
    pub fn outcome(self, outcome: Outcome) -> Self {
        Self { outcome: Some(outcome), ..self }
    }

    #[must_use]
    pub fn correlation_id(self, correlation_id: impl Into<String>) -> Self {
        Self { correlation_id: Some(correlation_id.into()), ..self }
    }

    /// Serializes the entry as one line of JSON, with its fields in a fixed order.
    pub fn to_json(&self) -> String {
        let mut json_buffer = Vec::with_capacity(INITIAL_JSON_CAPACITY_BYTES);
        self.write_json(&mut json_buffer);
        String::from_utf8(json_buffer).expect("every field of an entry is valid UTF-8")
    }

    /// Appends the result of [`Self::to_json`] to `json_buffer`.
    pub fn write_json(&self, json_buffer: &mut Vec<u8>) {
        self.write_redacted_json(None, json_buffer);
    }

    /// Appends the JSON that the entry would have after `redaction`. Proofs hash these bytes, so they must never change.
    pub(crate) fn write_redacted_json(&self, redaction: Option<RedactionLevel>, json_buffer: &mut Vec<u8>) {
        let mut object_writer = ObjectWriter::new(json_buffer);
        object_writer.write_optional_string("id", Some(self.id.format_into(&mut Default::default())));
        object_writer.write_optional_string("account", Some(&self.account));
        object_writer.write_optional_string("type", Some(&self.kind));
        let no_fields = UnknownFields::default();
        if redaction == Some(RedactionLevel::All) {
            return object_writer.finish(&no_fields);
        }
        let has_content = redaction < Some(RedactionLevel::Content);
        for (key, reference) in
            [("subject", &self.subject), ("actor", &self.actor), ("impersonator", &self.impersonator)]
        {
            if let Some(reference) = reference {
                reference.write_json(has_content, object_writer.write_key(key));
            }
        }
        if let Some(related) = &self.related {
            Reference::write_json_list(related, has_content, object_writer.write_key("related"));
        }
        if has_content {
            object_writer.write_optional_string("summary", self.summary.as_deref());
            if let Some(details) = &self.details {
                object_writer.write_key("details").extend_from_slice(details.as_str().as_bytes());
            }
        }
        object_writer.write_optional_string("outcome", self.outcome.map(Outcome::as_str));
        if has_content && let Some(context) = &self.context {
            let mut context_object = ObjectWriter::new(object_writer.write_key("context"));
            context_object.write_optional_string("ip", context.ip.as_deref());
            context_object.write_optional_string("user_agent", context.user_agent.as_deref());
            context_object.finish(&context.unknown_fields);
        }
        object_writer.write_optional_string("correlation_id", self.correlation_id.as_deref());
        object_writer.write_optional_string("source", self.source.as_deref());
        object_writer.write_optional_string("source_id", self.source_id.as_deref());
        object_writer.finish(if has_content { &self.unknown_fields } else { &no_fields });
    }

    /// Returns whether the entries are equal as JSON values, ignoring key order, escapes and number notation.
    pub fn is_json_equal(&self, other_entry: &Self) -> bool {
        self == other_entry || json::is_equal(&self.to_json(), &other_entry.to_json())
    }

    /// Hashes `json`, the output of [`Self::to_json`], so that entries that are equal as JSON have the same hash.
    /// The hash may differ between builds, and must not be stored.
    pub fn hash_json(json: &str) -> u64 {
        json::hash_value(json)
    }

    /// Removes every field that `redaction` does not retain. The code lists the retained fields, so that a new field
    /// is erased by default.
    pub fn apply_redaction(&mut self, redaction: RedactionLevel) {
        if redaction == RedactionLevel::Values {
            return;
        }
        let minimal_entry = Self::new(self.id, self.account.clone(), self.kind.clone());
        let original_entry = std::mem::replace(self, minimal_entry);
        if redaction == RedactionLevel::Content {
            let remove_name = |reference: Reference| Reference::new(reference.kind, reference.id);
            self.subject = original_entry.subject.map(remove_name);
            self.actor = original_entry.actor.map(remove_name);
            self.impersonator = original_entry.impersonator.map(remove_name);
            self.related =
                original_entry.related.map(|related| related.into_iter().map(remove_name).collect());
            self.outcome = original_entry.outcome;
            self.correlation_id = original_entry.correlation_id;
            self.source = original_entry.source;
            self.source_id = original_entry.source_id;
        }
    }
}
