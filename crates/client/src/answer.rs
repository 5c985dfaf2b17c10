//! The types that reads return.

use std::ops::Deref;
use std::time::Duration;

use annal_shared::{Entry, Position, StackMetadata, Time};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::BaseUrl;

/// A successful response, with the region that sent it. It dereferences to `value`.
///
/// `Answer` and [`Served`] are public names of the released API.
#[derive(Clone, Debug)]
pub struct Answer<T> {
    pub value: T,
    pub region: BaseUrl,
    /// How far that region was behind the log, in whole seconds.
    pub lag: Duration,
}

impl<T> Deref for Answer<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// An entry with the metadata that a stack adds. It dereferences to `entry`, and serializes as the JSON that was
/// received.
#[derive(Clone, Debug)]
pub struct Served {
    pub entry: Entry,
    pub position: Position,
    pub received_at: Time,
    pub is_redacted: bool,
    json: Box<RawValue>,
}

impl Served {
    /// Returns the entry's JSON exactly as it was received, so that no number is rounded.
    pub fn json(&self) -> &str {
        self.json.get()
    }

    /// Returns the time of the event, which is encoded in its ID.
    pub fn created_at(&self) -> Time {
        self.entry.id.time()
    }
}

impl Deref for Served {
    type Target = Entry;

    fn deref(&self) -> &Entry {
        &self.entry
    }
}

impl<'de> Deserialize<'de> for Served {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let (entry, StackMetadata { position, received_at, is_redacted, .. }) =
            Entry::from_response_with_metadata(json.get().as_bytes()).map_err(D::Error::custom)?;
        Ok(Self { entry, position, received_at, is_redacted, json })
    }
}

impl Serialize for Served {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}
