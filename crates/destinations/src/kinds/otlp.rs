//! OTLP/HTTP logs, in the JSON encoding.

use std::io::{self, Write};

use annal_shared::destination_settings::{DestinationFormat, DestinationSecrets, DestinationSettings};
use reqwest::header::{AUTHORIZATION, HeaderMap};
use serde_json::Value;
use url::Url;

use super::{Protocol, apply_default_path};
use crate::batch::Batch;
use crate::fields::create_secret_header;
use crate::http::{Request, Response};
use crate::{InvalidDestination, Outcome};

const BODY_PREFIX: &str = concat!(
    r#"{"resourceLogs":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"annal"}}]},"#,
    r#""scopeLogs":[{"scope":{"name":"annal"},"logRecords":["#,
);
const BODY_SUFFIX: &str = "]}]}]}";
const NANOS_PER_MILLI: i128 = 1_000_000;
const INFO_SEVERITY_NUMBER: u8 = 9;

pub(super) struct Otlp {
    url: Url,
    headers: HeaderMap,
    format: DestinationFormat,
}

impl Otlp {
    pub fn new(
        url: Url,
        settings: &DestinationSettings,
        secrets: &DestinationSecrets,
    ) -> Result<Self, InvalidDestination> {
        let mut headers = HeaderMap::new();
        if let Some(token) = &secrets.secret {
            headers.insert(AUTHORIZATION, create_secret_header("secret", "Bearer ", token)?);
        }
        Ok(Self { url: apply_default_path(url, "/v1/logs"), headers, format: settings.format })
    }
}

impl Protocol for Otlp {
    fn build_request(&self, batch: &Batch) -> io::Result<Request> {
        let mut body = Vec::with_capacity(batch.get_size_bytes());
        let mut document = Vec::new();
        body.extend_from_slice(BODY_PREFIX.as_bytes());
        for (entry_index, entry) in batch.iter_entries().enumerate() {
            let entry = entry?;
            if entry_index > 0 {
                body.push(b',');
            }
            let created_nanos = i128::from(entry.created_at.millis()) * NANOS_PER_MILLI;
            let received_nanos = i128::from(entry.received_at.millis()) * NANOS_PER_MILLI;
            write!(body, r#"{{"timeUnixNano":"{created_nanos}","observedTimeUnixNano":"{received_nanos}","#)?;
            write!(
                body,
                r#""attributes":[{{"key":"log.record.uid","value":{{"stringValue":"{}"}}}}],"#,
                entry.id
            )?;
            write!(body, r#""severityNumber":{INFO_SEVERITY_NUMBER},"eventName":"#)?;
            serde_json::to_writer(&mut body, &entry.kind)?;
            // The body is JSON text, because OTLP's structured values cannot represent every JSON number.
            body.extend_from_slice(br#","body":{"stringValue":"#);
            document.clear();
            entry.write_document(self.format, &mut document)?;
            serde_json::to_writer(&mut body, str::from_utf8(&document).map_err(io::Error::other)?)?;
            body.extend_from_slice(b"}}");
        }
        body.extend_from_slice(BODY_SUFFIX.as_bytes());
        Request::new_gzipped_json_post(&self.url, self.headers.clone(), &body)
    }

    fn classify_response(&self, response: &Response) -> Outcome {
        if !response.status.is_success() || response.body.is_empty() {
            return Outcome::from_status(response);
        }
        // A login page, for example, has status 200 and stores nothing.
        if response.body.trim_ascii_start().starts_with(b"<") {
            return Outcome::new_retry("the response is not from an OTLP receiver; check the URL");
        }
        let response_json: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        // The JSON encoding allows a 64-bit integer to be a string or a number.
        let count_value = &response_json["partialSuccess"]["rejectedLogRecords"];
        match count_value.as_u64().or_else(|| count_value.as_str()?.parse().ok()) {
            None | Some(0) => Outcome::Delivered,
            Some(refused_count) => Outcome::PartlyRefused {
                refused_count,
                message: format!("the receiver rejected {refused_count} of the batch's log records"),
            },
        }
    }
}
