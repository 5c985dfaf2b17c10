//! The interface between the gateway and the log.

use annal_publisher::{Floors, PreparedRecord, Publisher};
use annal_shared::{Positions, Role};

/// The cause of a failed append. Its message is the `detail` of the 503 response.
pub type SinkError = Box<dyn std::error::Error + Send + Sync>;

/// The destination of records: Kafka, or the embedded stack of `annal dev`.
pub trait RecordSink: Send + Sync + 'static {
    /// Returns the name of the entry topic.
    fn topic(&self) -> &str;

    /// Returns the known floors, including every floor for which `append_records` has returned `Ok`.
    fn floors(&self) -> &Floors;

    /// Appends `records` to the topic of `role`, and returns once they are durable.
    /// After an error, any of them may have been stored.
    fn append_records(
        &self,
        role: Role,
        records: &[PreparedRecord],
    ) -> impl Future<Output = Result<Positions, SinkError>> + Send;
}

impl RecordSink for Publisher {
    fn topic(&self) -> &str {
        Publisher::topic(self)
    }

    fn floors(&self) -> &Floors {
        Publisher::floors(self)
    }

    async fn append_records(&self, role: Role, records: &[PreparedRecord]) -> Result<Positions, SinkError> {
        Ok(Publisher::append_records(self, role, records).await?)
    }
}
