//! Delivery results: tracks queued records until Kafka acknowledges them or they fail.

use std::error::Error;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use annal_shared::{Entry, EntryId, Position, Positions, ValidationErrors};
use parking_lot::Mutex;
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientContext, Message};
use tokio::sync::oneshot;

/// The reason that a record was not published.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PublishErrorKind {
    #[error("{0}")]
    Invalid(ValidationErrors),
    #[error("the queue is full, because Kafka is slow or unreachable; try again later")]
    QueueFull,
    /// The record may still have been appended to the log.
    #[error("Kafka did not acknowledge the record ({0}); publishing it again under the same ID is safe")]
    Unacknowledged(#[source] Arc<dyn Error + Send + Sync>),
}

impl PublishErrorKind {
    pub(crate) fn new_unacknowledged(source: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::Unacknowledged(Arc::from(source.into()))
    }
}

/// A failure to publish, which returns the entry so that the caller can retry it.
#[derive(thiserror::Error)]
#[error("entry {} was not published: {cause}", entry.id)]
pub struct PublishError {
    pub entry: Box<Entry>,
    pub cause: PublishErrorKind,
}

/// Omits the entry's content, because errors are often logged.
impl std::fmt::Debug for PublishError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("PublishError")
            .field("id", &self.entry.id)
            .field("cause", &self.cause)
            .finish()
    }
}

/// Kafka's acknowledgement that the log contains an entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub id: EntryId,
    /// Pass this position as `at_least`, in any region, to guarantee that a read includes the entry.
    pub position: Position,
}

/// A future that resolves when Kafka acknowledges a queued entry. Dropping it does not cancel the publish, but a
/// failure is then only logged.
#[must_use = "only the `Delivery` reports whether Kafka acknowledged the entry"]
pub struct Delivery {
    pub(crate) id: EntryId,
    /// The entry to return in an error. `None` after the future has resolved.
    pub(crate) entry: Option<Box<Entry>>,
    pub(crate) outcome_receiver: oneshot::Receiver<DeliveryOutcome>,
}

impl Delivery {
    pub fn id(&self) -> EntryId {
        self.id
    }
}

impl Future for Delivery {
    type Output = Result<Receipt, PublishError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = ready!(Pin::new(&mut self.outcome_receiver).poll(context))
            .unwrap_or_else(|_| Err(build_closed_error()));
        let position = outcome.and_then(|positions| positions.iter().next().ok_or_else(build_closed_error));
        let entry = self.entry.take().expect("a `Delivery` must not be polled after it has resolved");
        Poll::Ready(
            position
                .map(|position| Receipt { id: self.id, position })
                .map_err(|cause| PublishError { entry, cause }),
        )
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        self.outcome_receiver.close();
        if let Ok(Err(cause)) = self.outcome_receiver.try_recv() {
            log_unobserved_failure(Some(self.id), &cause);
        }
    }
}

/// Logs a failure whose receiver was dropped, so that the loss of the record is not silent.
fn log_unobserved_failure(id: Option<EntryId>, cause: &PublishErrorKind) {
    tracing::error!(id = id.map(|id| id.to_string()), %cause, "a delivery failed, and no caller awaited its result");
}

/// Builds the error for a record whose publisher was dropped before the delivery report.
pub(crate) fn build_closed_error() -> PublishErrorKind {
    PublishErrorKind::new_unacknowledged("the publisher was closed")
}

/// The positions of a group of records, or its first error.
pub(crate) type DeliveryOutcome = Result<Positions, PublishErrorKind>;

/// Collects the delivery reports of a group of records. Each queued record owns a reference to the tracker, and
/// dropping the last reference sends the outcome.
pub(crate) struct DeliveryTracker {
    /// The entry's ID if the group is a single entry. It is used only for logging.
    id: Option<EntryId>,
    topic: Arc<str>,
    outcome: Mutex<DeliveryOutcome>,
    sender: Option<oneshot::Sender<DeliveryOutcome>>,
}

impl DeliveryTracker {
    pub fn new(topic: Arc<str>, id: Option<EntryId>) -> (Arc<Self>, oneshot::Receiver<DeliveryOutcome>) {
        let (sender, receiver) = oneshot::channel();
        let outcome = Mutex::new(Ok(Positions::default()));
        (Arc::new(Self { id, topic, outcome, sender: Some(sender) }), receiver)
    }

    pub fn topic(&self) -> &str {
        &self.topic
    }
}

impl Drop for DeliveryTracker {
    fn drop(&mut self) {
        let outcome = std::mem::replace(self.outcome.get_mut(), Ok(Positions::default()));
        if let Some(sender) = self.sender.take()
            && let Err(Err(cause)) = sender.send(outcome)
        {
            log_unobserved_failure(self.id, &cause);
        }
    }
}

/// The librdkafka callback that records each delivery report in the record's tracker.
pub(crate) struct DeliveryContext;

impl ClientContext for DeliveryContext {}

impl ProducerContext for DeliveryContext {
    type DeliveryOpaque = Arc<DeliveryTracker>;

    fn delivery(&self, result: &DeliveryResult<'_>, tracker: Arc<DeliveryTracker>) {
        let mut outcome = tracker.outcome.lock();
        match (result, &mut *outcome) {
            (_, Err(_)) => {}
            (Ok(message), Ok(positions)) if message.offset() >= 0 => {
                positions.insert(Position {
                    topic: tracker.topic.clone(),
                    partition: message.partition(),
                    offset: message.offset(),
                });
            }
            // The broker's response has no offset if it recognizes a retry only as a duplicate.
            (Ok(_), _) => {
                *outcome = Err(PublishErrorKind::new_unacknowledged("the broker returned no offset"))
            }
            (Err((error, _)), _) => *outcome = Err(PublishErrorKind::new_unacknowledged(error.clone())),
        }
    }
}
