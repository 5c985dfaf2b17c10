//! The protocols. Each one is only an encoding of requests and a classification of responses.

mod datadog;
mod otlp;
mod s3;
mod splunk;
mod webhook;

use std::future::ready;
use std::io;
use std::pin::Pin;

use annal_shared::destination_settings::{DestinationKind, DestinationSecrets, DestinationSettings};
use url::Url;

pub use self::webhook::generate_webhook_secret;
use crate::batch::Batch;
use crate::http::{Request, Response};
use crate::{GuardedClient, InvalidDestination, Message, Outcome};

type OutcomeFuture<'a> = Pin<Box<dyn Future<Output = Outcome> + Send + 'a>>;

pub(crate) trait Protocol: Send + Sync {
    fn build_request(&self, batch: &Batch) -> io::Result<Request>;

    fn classify_response(&self, response: &Response) -> Outcome {
        Outcome::from_status(response)
    }

    /// Waits until the receiver has stored the batch that `_response` accepted.
    fn confirm_delivery<'a>(
        &'a self,
        _response: &'a Response,
        _client: &'a GuardedClient,
    ) -> OutcomeFuture<'a> {
        Box::pin(ready(Outcome::Delivered))
    }

    /// Returns a message that a correctly configured receiver always accepts.
    fn create_probe(&self) -> Message {
        Message::Test
    }
}

pub(crate) fn create_protocol(
    url: Url,
    settings: &DestinationSettings,
    secrets: &DestinationSecrets,
) -> Result<Box<dyn Protocol>, InvalidDestination> {
    Ok(match settings.kind {
        DestinationKind::Webhook => Box::new(webhook::Webhook::new(url, settings, secrets)?),
        DestinationKind::Splunk => Box::new(splunk::Splunk::new(url, settings, secrets)?),
        DestinationKind::Datadog => Box::new(datadog::Datadog::new(url, settings, secrets)?),
        DestinationKind::Otlp => Box::new(otlp::Otlp::new(url, settings, secrets)?),
        DestinationKind::S3 => Box::new(s3::S3::new(url, settings, secrets)?),
        _ => {
            return Err(InvalidDestination::new(
                "kind",
                "must be `webhook`, `splunk`, `datadog`, `otlp` or `s3`",
            ));
        }
    })
}

/// Returns `url`, with `default_path` if its own path is empty.
fn apply_default_path(mut url: Url, default_path: &str) -> Url {
    if url.path() == "/" {
        url.set_path(default_path);
    }
    url
}
