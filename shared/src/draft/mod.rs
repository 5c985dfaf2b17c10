//! Converts bytes to a valid entry. This is the only validation code, and every ingestion path uses it.

mod fields;
mod served;

use self::fields::{ParsedFields, StackFields, TimeParser};
pub use self::served::StackMetadata;
use crate::destinations::DESTINATION_TYPE_PREFIX;
use crate::limits::MAX_ENTRY_BYTES;
use crate::mask::{MASK_PLACEHOLDER, Mask};
use crate::{Entry, EntryId, Reason, Time, ValidationError, ValidationErrors};

/// The maximum ratio of an escape's length to that of its character: `\u0061` encodes `a`.
const MAX_ESCAPE_EXPANSION: usize = 6;

/// A parsed entry that may still lack an ID and may have invalid fields. [`Self::into_entry`] completes the
/// validation.
#[derive(Clone, Debug)]
pub struct EntryDraft {
    id: Option<EntryId>,
    /// The ID derived from the content of an imported event. If `id` is absent, it takes precedence over any other
    /// derived ID.
    content_id: Option<EntryId>,
    created_at: Option<Time>,
    /// The parsed fields. `entry.id` is a placeholder until the draft is converted to an entry.
    entry: Entry,
    /// Errors in individual fields, deferred so that they are reported together with those that `into_entry` finds.
    errors: Vec<ValidationError>,
    stack_fields: StackFields,
    /// Whether the draft may be an access record or the record of a destination, which no producer may publish.
    allows_internal_types: bool,
}

impl EntryDraft {
    /// Parses the JSON of one entry. Fails only if `bytes` is not a well-formed JSON object. [`Self::into_entry`]
    /// reports invalid fields.
    pub fn parse(bytes: &[u8]) -> Result<Self, ValidationErrors> {
        Self::parse_bytes(bytes, false, None)
    }

    /// Like [`Self::parse`], but also applies `mask` to `details`.
    pub fn parse_masked(bytes: &[u8], mask: &Mask) -> Result<Self, ValidationErrors> {
        Self::apply_mask(Self::parse_bytes(bytes, false, None), mask)
    }

    /// Like [`Self::parse_masked`], for imported files: `time_parser` parses `created_at`, which may be a string or
    /// a number.
    pub fn parse_with_time_parser(
        bytes: &[u8],
        mask: &Mask,
        time_parser: TimeParser<'_>,
    ) -> Result<Self, ValidationErrors> {
        Self::apply_mask(Self::parse_bytes(bytes, false, Some(time_parser)), mask)
    }

    /// Masks the `details` of a parsed draft, or removes the keys inside masked values from the error paths.
    fn apply_mask(
        parse_result: Result<Self, ValidationErrors>,
        mask: &Mask,
    ) -> Result<Self, ValidationErrors> {
        let mut draft = parse_result.map_err(|errors| mask.truncate_error_paths(errors))?;
        mask.mask_entry(&mut draft.entry);
        Ok(draft)
    }

    fn parse_bytes(
        bytes: &[u8],
        is_stored: bool,
        time_parser: Option<TimeParser<'_>>,
    ) -> Result<Self, ValidationErrors> {
        if bytes.trim_ascii().is_empty() {
            return Err(ValidationError::new(Reason::Empty, "", "is empty; it must be a JSON object").into());
        }
        // Input of more than `MAX_ESCAPE_EXPANSION` times the size limit cannot be within the limit after
        // normalization.
        if bytes.len() > MAX_ENTRY_BYTES {
            let non_whitespace_bytes = bytes.iter().filter(|byte| !byte.is_ascii_whitespace()).count();
            if non_whitespace_bytes > MAX_ESCAPE_EXPANSION * MAX_ENTRY_BYTES {
                Entry::check_size(non_whitespace_bytes)?;
            }
        }
        let json = str::from_utf8(bytes).map_err(|error| {
            ValidationError::new(
                Reason::NotUtf8,
                "",
                format_args!("must be UTF-8, and byte {} is not", error.valid_up_to()),
            )
        })?;
        let ParsedFields { id, created_at, entry, errors, stack_fields } =
            fields::parse_fields(json.strip_prefix('\u{feff}').unwrap_or(json), is_stored, time_parser)?;
        Ok(Self {
            id,
            content_id: None,
            created_at,
            entry,
            errors,
            stack_fields,
            allows_internal_types: false,
        })
    }

    pub fn account(&self) -> &str {
        &self.entry.account
    }

    /// Returns whether the draft is an erasure notice that a stack served.
    pub fn is_notice(&self) -> bool {
        self.id.is_some_and(EntryId::is_notice) && self.entry.kind.starts_with(RESERVED_TYPE_PREFIX)
    }

    /// Returns whether the input had `"redacted": true`, which a stack adds and no producer can publish.
    pub fn was_redacted(&self) -> bool {
        self.stack_fields.is_redacted
    }

    /// Assigns an event from another system an ID that is the same in every import. Source systems reuse and omit
    /// IDs, so unless `source_id` is an integer, the ID also depends on the bytes that `get_content` returns.
    ///
    /// If `details` contains `MASK_PLACEHOLDER`, `get_content` receives the entry and must use it instead of the
    /// source event. The event contains the masked value, possibly under another key, so its hash would allow a
    /// brute-force search for that value.
    #[must_use]
    pub fn with_import_id(mut self, get_content: impl FnOnce(Option<&Entry>) -> Vec<u8>) -> Self {
        let entry = &self.entry;
        let has_integer_id =
            entry.source_id.as_deref().and_then(crate::id::parse_integer_source_id).is_some();
        match (self.id, self.created_at) {
            (None, Some(time)) if !has_integer_id => {
                let is_masked =
                    entry.details.as_ref().is_some_and(|details| details.as_str().contains(MASK_PLACEHOLDER));
                let masked_entry = if is_masked { Some(entry) } else { None };
                let content = get_content(masked_entry);
                self.content_id = Some(EntryId::from_content_hash(
                    time,
                    entry.source.as_deref().unwrap_or_default(),
                    &content,
                ));
            }
            (None, None) if self.errors.iter().all(|error| error.field != "created_at") => {
                let violated_rule = "is required, so that a repeated import creates no duplicates";
                self.errors.push(ValidationError::field("created_at", violated_rule));
            }
            _ => {}
        }
        self
    }

    /// Replaces the ID, whether valid or not, with one that `generate_id` creates for the entry's time, capped at
    /// `max_time`.
    #[must_use]
    pub fn with_new_id(mut self, max_time: Time, generate_id: impl FnOnce(Time) -> EntryId) -> Self {
        let entry_time = self.created_at.take().or(self.id.map(EntryId::time));
        let time = entry_time.map_or(max_time, |time| time.min(max_time));
        self.errors.retain(|error| error.field != "id");
        Self { id: Some(generate_id(time)), ..self }
    }

    /// Assigns an ID if the draft has none, and validates the entry for publication at `now`. `generate_id` is
    /// called with `created_at`, if present, when no ID can be derived.
    pub fn into_entry(
        mut self,
        now: Time,
        generate_id: impl FnOnce(Option<Time>) -> EntryId,
    ) -> Result<Entry, ValidationErrors> {
        let entry = &mut self.entry;
        entry.id = match (self.id.or(self.content_id), self.created_at, &entry.source_id) {
            (Some(id), ..) => id,
            (None, Some(time), Some(source_id)) => {
                EntryId::derived(time, entry.source.as_deref().unwrap_or_default(), source_id)
            }
            (None, time, _) => generate_id(time),
        };
        let is_access_record =
            self.allows_internal_types && entry.is_access_record() && entry.id.may_be_access_record();
        let is_destination_record =
            self.allows_internal_types && entry.kind.starts_with(DESTINATION_TYPE_PREFIX);
        if entry.kind.starts_with(RESERVED_TYPE_PREFIX) && !is_access_record && !is_destination_record {
            self.errors
                .push(ValidationError::field("type", "must not start with `annal.`, which is reserved"));
        }
        if entry.id.is_notice() {
            self.errors.push(ValidationError::field("id", "is in the range that is reserved for erasures"));
        }
        if entry.account == crate::ALL_ACCOUNTS
            && !is_access_record
            && let Err(violated_rule) = crate::check_account(&entry.account)
        {
            self.errors.push(ValidationError::field("account", violated_rule));
        }
        if self.id.is_some() && self.created_at.is_some_and(|time| time != entry.id.time()) {
            let violated_rule =
                format_args!("must agree with the time in `id`, {}, or be omitted", entry.id.time());
            self.errors.push(ValidationError::field("created_at", violated_rule));
        }
        if entry.id.is_too_far_ahead_of(now) {
            let field = if self.id.is_some() { "id" } else { "created_at" };
            self.errors.push(ValidationError::new(
                Reason::IdAhead,
                field,
                "must be at most 24 hours ahead of the clock",
            ));
        }
        self.into_result()
    }

    /// Records an error if `id` is absent, unless an error already refers to `id`.
    fn require_id(mut self) -> Self {
        if self.id.is_none() && self.errors.iter().all(|error| error.field != "id") {
            self.errors
                .push(ValidationError::field("id", "is required on Kafka; generate a ULID or a UUIDv7"));
        }
        self
    }

    /// Returns the entry, or all recorded errors if there are any.
    fn into_result(self) -> Result<Entry, ValidationErrors> {
        if self.errors.is_empty() { Ok(self.entry) } else { Err(ValidationErrors(self.errors)) }
    }
}

/// The prefix of the `type` of erasure notices, which producers must not use.
const RESERVED_TYPE_PREFIX: &str = "annal.";

impl Entry {
    /// Parses and validates the value of a Kafka record that the broker appended at `received_at`.
    pub fn from_record(bytes: &[u8], received_at: Time) -> Result<Self, ValidationErrors> {
        Self::parse_record(bytes, received_at, true)
    }

    /// Like [`Self::from_record`], for a record that a producer is about to publish. It refuses the internal types.
    pub fn from_producer_record(bytes: &[u8], now: Time) -> Result<Self, ValidationErrors> {
        Self::parse_record(bytes, now, false)
    }

    fn parse_record(bytes: &[u8], now: Time, allows_internal_types: bool) -> Result<Self, ValidationErrors> {
        Self::check_size(bytes.len())?;
        let draft = EntryDraft { allows_internal_types, ..EntryDraft::parse(bytes)? };
        draft.require_id().into_entry(now, |_| EntryId::MIN)
    }

    /// Checks `size_bytes`, the length of a serialized entry, against `MAX_ENTRY_BYTES`.
    pub fn check_size(size_bytes: usize) -> Result<(), ValidationError> {
        if size_bytes > MAX_ENTRY_BYTES {
            let violated_rule =
                format_args!("is {size_bytes} bytes; the limit is {MAX_ENTRY_BYTES} (256 KiB)");
            return Err(ValidationError::new(Reason::TooLarge, "", violated_rule));
        }
        Ok(())
    }
}
