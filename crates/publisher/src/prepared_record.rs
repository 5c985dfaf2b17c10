//! Serialized, masked records that are ready to be appended to the log.
//!
//! Kafka, the gateway and the embedded stack are sent only a `PreparedRecord`, and every constructor for the entry
//! topic requires the mask. No code path can therefore publish an unmasked entry.

use annal_shared::mask::Mask;
use annal_shared::{Entry, EntryDraft, EntryId, Erasure, ValidationError, ValidationErrors};

use crate::{Floors, generate_id, generate_id_at, now};

/// A Kafka record: `account` is its key, and `value` is its JSON payload.
#[derive(Clone, Debug)]
pub struct PreparedRecord {
    id: EntryId,
    account: String,
    value: String,
}

impl PreparedRecord {
    /// Validates and masks an entry that was parsed from JSON, and generates its ID if it has none.
    pub fn from_draft(draft: EntryDraft, mask: &Mask) -> Result<Self, ValidationErrors> {
        let entry =
            draft.into_entry(now(), |created_at| created_at.map_or_else(generate_id, generate_id_at))?;
        Self::from_valid_entry(entry, mask)
    }

    /// Masks an entry that has passed validation. Only its serialized size is checked.
    pub fn from_valid_entry(mut entry: Entry, mask: &Mask) -> Result<Self, ValidationErrors> {
        let value = mask_and_serialize_entry(&mut entry, mask);
        Entry::check_size(value.len())?;
        Ok(Self { id: entry.id, account: entry.account, value })
    }

    /// Masks `entry` in place, so that an error can return it to the caller, and validates it.
    pub(crate) fn from_unvalidated_entry(entry: &mut Entry, mask: &Mask) -> Result<Self, ValidationErrors> {
        let value = mask_and_serialize_entry(entry, mask);
        let validated_entry = Entry::from_producer_record(value.as_bytes(), now())?;
        Ok(Self { id: entry.id, account: validated_entry.account, value })
    }

    /// Builds a record without validation; it becomes a reject unless it is a valid entry. `content` is JSON, which
    /// is masked and then passed to `build_value`. `build_value` must add no data from the source.
    pub fn from_unchecked_content(
        id: EntryId,
        account: String,
        content: &str,
        mask: &Mask,
        build_value: impl FnOnce(&str) -> String,
    ) -> Self {
        let value = build_value(mask.mask_text(content).as_deref().unwrap_or(content));
        Self { id, account, value }
    }

    /// Builds a record for the erasure topic. An erasure has no `details`, so it needs no mask.
    pub fn from_erasure(erasure: &Erasure) -> Self {
        Self { id: erasure.id, account: erasure.account.clone(), value: erasure.to_json() }
    }

    /// Fails if this entry is older than its account's floor or the floor of `*`.
    pub fn check_floor(&self, floors: &Floors) -> Result<(), ValidationError> {
        floors.check_entry(&self.account, self.id)
    }

    pub fn id(&self) -> EntryId {
        self.id
    }

    pub fn account(&self) -> &str {
        &self.account
    }

    pub fn value(&self) -> &str {
        &self.value
    }
}

fn mask_and_serialize_entry(entry: &mut Entry, mask: &Mask) -> String {
    mask.mask_entry(entry);
    entry.to_json()
}
