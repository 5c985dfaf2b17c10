//! Datadog's log intake API, version 2.

use std::io::{self, Write};

use annal_shared::destination_settings::{DestinationFormat, DestinationSecrets, DestinationSettings};
use reqwest::header::HeaderMap;
use url::Url;

use super::{Protocol, apply_default_path};
use crate::InvalidDestination;
use crate::batch::Batch;
use crate::fields::{create_secret_header, require_secret};
use crate::http::Request;

pub(super) struct Datadog {
    url: Url,
    headers: HeaderMap,
    format: DestinationFormat,
}

impl Datadog {
    pub fn new(
        url: Url,
        settings: &DestinationSettings,
        secrets: &DestinationSecrets,
    ) -> Result<Self, InvalidDestination> {
        let api_key = require_secret("secret", secrets.secret.as_deref(), "the Datadog API key")?;
        let mut headers = HeaderMap::new();
        headers.insert("dd-api-key", create_secret_header("secret", "", api_key)?);
        Ok(Self { url: apply_default_path(url, "/api/v2/logs"), headers, format: settings.format })
    }
}

impl Protocol for Datadog {
    fn build_request(&self, batch: &Batch) -> io::Result<Request> {
        // Datadog drops a log whose `timestamp` is over 18 hours old, so it is the time of delivery.
        let now_millis = jiff::Timestamp::now().as_millisecond();
        let mut body = Vec::with_capacity(batch.get_size_bytes());
        body.push(b'[');
        for (entry_index, entry) in batch.iter_entries().enumerate() {
            let entry = entry?;
            if entry_index > 0 {
                body.push(b',');
            }
            write!(body, r#"{{"ddsource":"annal","service":"annal","timestamp":{now_millis},"#)?;
            write!(body, r#""created_at":"{}","message":"#, entry.created_at)?;
            // Datadog parses a `message` that is a JSON object, whose members could then replace `timestamp`.
            let summary = entry.summary.as_deref().unwrap_or(&entry.kind);
            let message = if summary.trim_start().starts_with('{') { entry.id } else { summary };
            serde_json::to_writer(&mut body, message)?;
            // The entry is nested, because Datadog interprets top-level attributes such as `source` and `date`.
            body.extend_from_slice(br#","entry":"#);
            entry.write_document(self.format, &mut body)?;
            body.push(b'}');
        }
        body.push(b']');
        Request::new_gzipped_json_post(&self.url, self.headers.clone(), &body)
    }
}
