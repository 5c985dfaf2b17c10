//! Sends one message to one destination.

use std::sync::Arc;

use annal_shared::destination_settings::{DestinationSecrets, DestinationSettings};

use crate::batch::{Batch, Recipient};
use crate::http::Request;
use crate::kinds::Protocol;
use crate::validation::parse_destination;
use crate::{GuardedClient, InvalidDestination, Message, Outcome};

/// A larger batch is encoded on a blocking thread, so that it does not delay other destinations.
const MAX_INLINE_BATCH_BYTES: usize = 16 * 1024;

/// The encoder and credentials of one destination. It is cheap to create and to clone.
#[derive(Clone)]
pub struct Sender {
    client: GuardedClient,
    recipient: Arc<Recipient>,
    protocol: Arc<dyn Protocol>,
    generation: u64,
}

impl Sender {
    pub fn new(
        client: &GuardedClient,
        account: &str,
        destination_id: &str,
        settings: &DestinationSettings,
        secrets: &DestinationSecrets,
    ) -> Result<Self, InvalidDestination> {
        let (protocol, additional_headers) = parse_destination(settings, secrets, &client.policy)?;
        let recipient =
            Arc::new(Recipient { account: account.to_owned(), destination_id: destination_id.to_owned() });
        let client = client.with_additional_headers(additional_headers);
        Ok(Self { client, recipient, protocol: protocol.into(), generation: 0 })
    }

    /// Sets the number that each replay changes. It is part of `webhook-id`, so that a receiver does not discard a
    /// replayed batch as a retry.
    #[must_use]
    pub fn with_generation(self, generation: u64) -> Self {
        Self { generation, ..self }
    }

    /// Attempts once to deliver `message`.
    ///
    /// A single entry is [`Outcome::Refused`] only if the receiver then accepts a probe. Otherwise a receiver that
    /// returns 400 for a wrong secret would cause every entry to be skipped.
    pub async fn send_message(&self, message: Message) -> Outcome {
        let is_single_entry = matches!(&message, Message::Entries(entries) if entries.len() == 1);
        let outcome = self.send_request(message).await;
        if !is_single_entry || !matches!(outcome, Outcome::Refused { .. }) {
            return outcome;
        }
        match self.send_request(self.protocol.create_probe()).await {
            Outcome::Delivered => outcome,
            Outcome::Refused { message } | Outcome::PartlyRefused { message, .. } => Outcome::Misconfigured {
                message: format!(
                    "{message}, even for a request without entries; check the secret and the format"
                ),
            },
            probe_outcome => probe_outcome,
        }
    }

    async fn send_request(&self, message: Message) -> Outcome {
        let is_large = matches!(&message, Message::Entries(entries)
            if entries.iter().map(|entry| entry.len()).sum::<usize>() > MAX_INLINE_BATCH_BYTES);
        let request = if is_large {
            let sender = self.clone();
            tokio::task::spawn_blocking(move || sender.build_request(message)).await.ok().flatten()
        } else {
            self.build_request(message)
        };
        // The feed serves only valid entries, so this is a defect of the forwarder, and nothing may be skipped.
        let Some(request) = request else {
            return Outcome::new_retry("the forwarder cannot encode the batch");
        };
        let response = match self.client.send_request(request).await {
            Ok(response) => response,
            Err(outcome) => return outcome,
        };
        match self.protocol.classify_response(&response) {
            Outcome::Delivered => self.protocol.confirm_delivery(&response, &self.client).await,
            outcome => outcome,
        }
    }

    /// Returns `None` if encoding fails. The error is dropped, because a parser's error can quote an entry.
    fn build_request(&self, message: Message) -> Option<Request> {
        let batch = Batch::new(message, &self.recipient, self.generation);
        self.protocol.build_request(&batch).ok()
    }
}
