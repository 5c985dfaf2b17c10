//! Records changes to destinations, and their losses, as entries in the account's log.

use std::sync::Arc;

use annal_gateway::{RecordSink, SinkError};
use annal_publisher::{Mask, PreparedRecord};
use annal_shared::destinations::DESTINATION_TYPE_PREFIX;
use annal_shared::{Entry, EntryId, Positions, Reference, Role};
use anyhow::{Result, anyhow};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use crate::state::records::Definition;

/// The type of the reference that is the subject of every recorded event.
pub(crate) const DESTINATION_REFERENCE_TYPE: &str = "destination";

/// An event in a destination's life. Its name follows `DESTINATION_TYPE_PREFIX` in the entry's type.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Event {
    Create,
    Pause,
    Resume,
    Replay,
    Rotate,
    Delete,
    Suspend,
    Loss,
}

impl Event {
    pub fn format_entry_type(self) -> String {
        format!("{DESTINATION_TYPE_PREFIX}{self}")
    }

    /// Builds the entry `entry_id` about the destination with `definition`.
    pub fn build_entry(self, entry_id: EntryId, definition: &Definition, summary: &str) -> Entry {
        let mut subject = Reference::new(DESTINATION_REFERENCE_TYPE, definition.id.to_string());
        if let Some(name) = &definition.name {
            subject = subject.named(name);
        }
        Entry::new(entry_id, &definition.account, self.format_entry_type()).subject(subject).summary(summary)
    }
}

type AppendRecord = dyn Fn(PreparedRecord) -> BoxFuture<'static, Result<Positions, SinkError>> + Send + Sync;

/// A [`RecordSink`] whose type is erased, so that the forwarder is not generic.
pub(crate) struct ChangeLog(Box<AppendRecord>);

impl ChangeLog {
    pub fn new(sink: impl RecordSink) -> Self {
        let sink = Arc::new(sink);
        Self(Box::new(move |record| {
            let sink = sink.clone();
            async move { sink.append_records(Role::Entries, &[record]).await }.boxed()
        }))
    }

    /// Returns once `entry` is durable.
    pub async fn append_entry(&self, entry: Entry) -> Result<Positions> {
        let record = PreparedRecord::from_valid_entry(entry, &Mask::default())?;
        (self.0)(record).await.map_err(|error| anyhow!(error))
    }
}
