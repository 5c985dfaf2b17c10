//! The form of a [`Message`] that the kinds encode: a list of entries, with an ID.
//!
//! A manifest or a test becomes a notification: one entry that is not in the log, and so
//! has no position. Every kind and format can therefore send it.

use std::borrow::Cow;
use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use annal_shared::destination_settings::DestinationFormat;
use annal_shared::{Entry, EntryId, Position, PositionedEntry, RedactionLevel, Time};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Message, ocsf};

pub(crate) const ENTRIES_TYPE: &str = "annal.entries";
const MANIFEST_TYPE: &str = "annal.manifest";
const TEST_TYPE: &str = "annal.test";

/// The destination that a batch is for.
pub(crate) struct Recipient {
    pub account: String,
    pub destination_id: String,
}

pub(crate) struct Batch {
    /// `ENTRIES_TYPE`, or the type of the notification.
    pub message_type: &'static str,
    /// A hash of the destination and the content. It is the same for every attempt to send the same entries.
    pub content_hash: u128,
    /// The number that each replay of the destination changes.
    pub generation: u64,
    entries: Vec<Bytes>,
}

impl Batch {
    pub fn new(message: Message, recipient: &Recipient, generation: u64) -> Self {
        let (message_type, entries) = match message {
            Message::Entries(entries) => (ENTRIES_TYPE, entries),
            Message::Manifest(manifest) => {
                let summary = "The signed manifest of the audit log";
                (
                    MANIFEST_TYPE,
                    vec![build_notification(
                        recipient,
                        MANIFEST_TYPE,
                        summary,
                        json!({"manifest": manifest}),
                    )],
                )
            }
            Message::Test => (
                TEST_TYPE,
                vec![build_notification(recipient, TEST_TYPE, "A test of this destination", json!({}))],
            ),
        };
        Self { message_type, content_hash: hash_content(recipient, &entries), generation, entries }
    }

    /// Returns the total size of the entries as served, with one separator for each.
    pub fn get_size_bytes(&self) -> usize {
        self.entries.iter().map(|entry_bytes| entry_bytes.len() + 1).sum()
    }

    pub fn iter_entries(&self) -> impl Iterator<Item = io::Result<ServedEntry<'_>>> {
        self.entries.iter().map(|entry_bytes| ServedEntry::parse(entry_bytes))
    }

    /// Returns the `received_at` of the first entry, or the current time if there is none.
    pub fn get_time(&self) -> io::Result<Time> {
        let first_entry = self.iter_entries().next().transpose()?;
        Ok(first_entry.map_or_else(|| SystemTime::now().into(), |entry| entry.received_at))
    }

    /// Writes each entry as JSON in `format`, with `separator` between entries.
    pub fn write_documents(
        &self,
        format: DestinationFormat,
        separator: &[u8],
        output: &mut Vec<u8>,
    ) -> io::Result<()> {
        for (entry_index, entry_bytes) in self.entries.iter().enumerate() {
            if entry_index > 0 {
                output.extend_from_slice(separator);
            }
            match format {
                DestinationFormat::Ocsf => ocsf::write_event(&ServedEntry::parse(entry_bytes)?, output)?,
                _ => output.extend_from_slice(entry_bytes),
            }
        }
        Ok(())
    }
}

fn build_notification(recipient: &Recipient, entry_type: &str, summary: &str, details: Value) -> Bytes {
    let now = Time::from(SystemTime::now());
    let notification = json!({
        "id": EntryId::from_parts(now, rand::random()),
        "account": recipient.account,
        "type": entry_type,
        "subject": {"type": "destination", "id": recipient.destination_id},
        "summary": summary,
        "details": details,
        "created_at": now,
        "received_at": now,
    });
    notification.to_string().into()
}

/// Hashes with SHA-256, because receivers discard a batch whose hash they have seen.
fn hash_content(recipient: &Recipient, documents: &[Bytes]) -> u128 {
    let mut hasher = aws_lc_rs::digest::Context::new(&aws_lc_rs::digest::SHA256);
    hasher.update(recipient.destination_id.as_bytes());
    documents.iter().for_each(|document| hasher.update(document));
    u128::from_be_bytes(*hasher.finish().as_ref().first_chunk().expect("a SHA-256 digest has 32 bytes"))
}

/// An entry's JSON, and the fields of it that the kinds copy into their envelopes.
#[derive(Deserialize)]
pub(crate) struct ServedEntry<'a> {
    #[serde(skip)]
    json_bytes: &'a [u8],
    pub id: &'a str,
    #[serde(borrow, rename = "type")]
    pub kind: Cow<'a, str>,
    pub summary: Option<String>,
    pub created_at: Time,
    pub received_at: Time,
    /// `None` in a notification.
    pub position: Option<&'a str>,
    #[serde(default)]
    pub redacted: bool,
}

impl<'a> ServedEntry<'a> {
    fn parse(json_bytes: &'a [u8]) -> io::Result<Self> {
        Ok(Self { json_bytes, ..serde_json::from_slice(json_bytes)? })
    }

    /// Writes the entry as one JSON object in `format`.
    pub fn write_document(&self, format: DestinationFormat, output: &mut Vec<u8>) -> io::Result<()> {
        if format == DestinationFormat::Ocsf {
            return ocsf::write_event(self, output);
        }
        output.extend_from_slice(self.json_bytes);
        Ok(())
    }

    /// Parses every field.
    pub fn to_entry(&self) -> io::Result<Entry> {
        Entry::from_response(self.json_bytes).map_err(|errors| io::Error::other(errors.to_string()))
    }

    pub fn to_positioned_entry(&self) -> io::Result<PositionedEntry> {
        let position: Position = self.position.unwrap_or_default().parse().map_err(io::Error::other)?;
        // The API does not serve the level, and a Parquet row records only that there is one.
        let redaction = self.redacted.then_some(RedactionLevel::Content);
        Ok(PositionedEntry {
            entry: Arc::new(self.to_entry()?),
            position,
            received_at: self.received_at,
            redaction,
            blinding: None,
        })
    }
}
