//! Splunk's HTTP Event Collector (HEC), with indexer acknowledgment if the token has it enabled.

use std::collections::HashMap;
use std::io::{self, Write};
use std::time::Duration;

use annal_shared::destination_settings::{DestinationFormat, DestinationSecrets, DestinationSettings};
use reqwest::header::{AUTHORIZATION, COOKIE, HeaderMap, HeaderValue, SET_COOKIE};
use serde::Deserialize;
use url::Url;

use super::{OutcomeFuture, Protocol, apply_default_path};
use crate::batch::Batch;
use crate::fields::{create_secret_header, require_secret};
use crate::http::{Request, Response};
use crate::{GuardedClient, InvalidDestination, Outcome};

const COLLECTOR_PATH: &str = "/services/collector";
const MAX_INDEX_BYTES: usize = 80;
const ACK_TIMEOUT: Duration = Duration::from_secs(120);
const MIN_ACK_POLL_INTERVAL: Duration = Duration::from_millis(100);
const MAX_ACK_POLL_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default, Deserialize)]
struct EventResponse {
    code: Option<u32>,
    #[serde(rename = "ackId", alias = "ackID")]
    ack_id: Option<u64>,
}

impl EventResponse {
    fn parse(response: &Response) -> Self {
        serde_json::from_slice(&response.body).unwrap_or_default()
    }
}

#[derive(Deserialize)]
struct AckResponse {
    acks: HashMap<u64, bool>,
}

pub(super) struct Splunk {
    event_url: Url,
    ack_url: Url,
    headers: HeaderMap,
    format: DestinationFormat,
    /// The JSON members that every event has, each followed by a comma.
    common_members: String,
}

impl Splunk {
    pub fn new(
        url: Url,
        settings: &DestinationSettings,
        secrets: &DestinationSecrets,
    ) -> Result<Self, InvalidDestination> {
        let token = require_secret("secret", secrets.secret.as_deref(), "the HEC token")?;
        let mut headers = HeaderMap::new();
        headers.insert(AUTHORIZATION, create_secret_header("secret", "Splunk ", token)?);
        // A token with acknowledgment requires a channel, and other tokens ignore it.
        let channel_id = uuid::Builder::from_random_bytes(rand::random()).into_uuid().to_string();
        headers.insert("x-splunk-request-channel", channel_id.try_into().expect("a UUID is a valid header"));

        let source_type =
            if settings.format == DestinationFormat::Ocsf { "annal:ocsf" } else { "annal:entry" };
        let mut common_members = format!(r#""source":"annal","sourcetype":"{source_type}","#);
        if let Some(index) = &settings.index {
            let has_valid_characters =
                index.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
            if index.is_empty() || index.len() > MAX_INDEX_BYTES || !has_valid_characters {
                let rule = format!("must be 1 to {MAX_INDEX_BYTES} letters, digits, `_` or `-`");
                return Err(InvalidDestination::new("index", rule));
            }
            common_members += &format!(r#""index":"{index}","#);
        }

        let event_url = apply_default_path(url, &format!("{COLLECTOR_PATH}/event"));
        let (path_prefix, path_suffix) = event_url.path().rsplit_once(COLLECTOR_PATH).unwrap_or_default();
        if path_suffix.starts_with("/raw") {
            return Err(InvalidDestination::new(
                "url",
                "must be the event endpoint, not /services/collector/raw",
            ));
        }
        let mut ack_url = event_url.clone();
        ack_url.set_path(&format!("{path_prefix}{COLLECTOR_PATH}/ack"));
        Ok(Self { event_url, ack_url, headers, format: settings.format, common_members })
    }

    /// Polls until Splunk reports that it has indexed the request of `event_response`.
    async fn poll_acknowledgment(
        &self,
        ack_id: u64,
        event_response: &Response,
        client: &GuardedClient,
    ) -> Outcome {
        let mut headers = self.headers.clone();
        // A load balancer's cookie routes the poll to the indexer that assigned `ack_id`.
        let cookies: Vec<_> = (event_response.headers.get_all(SET_COOKIE).iter())
            .filter_map(|header| header.to_str().ok()?.split(';').next())
            .collect();
        if !cookies.is_empty()
            && let Ok(cookie_header) = HeaderValue::try_from(cookies.join("; "))
        {
            headers.insert(COOKIE, cookie_header);
        }
        let mut poll_interval = MIN_ACK_POLL_INTERVAL;
        loop {
            tokio::time::sleep(poll_interval).await;
            poll_interval = MAX_ACK_POLL_INTERVAL.min(poll_interval * 2);
            let body = format!(r#"{{"acks":[{ack_id}]}}"#).into_bytes();
            let response =
                match client.send_request(Request::new_json_post(&self.ack_url, headers.clone(), body)).await
                {
                    Ok(response) => response,
                    Err(outcome) => return outcome,
                };
            let Ok(AckResponse { acks }) = serde_json::from_slice(&response.body) else {
                let status = response.status.as_u16();
                return Outcome::new_retry(format!(
                    "Splunk returned no acknowledgment status (HTTP {status})"
                ));
            };
            if acks.get(&ack_id) == Some(&true) {
                return Outcome::Delivered;
            }
        }
    }
}

impl Protocol for Splunk {
    fn build_request(&self, batch: &Batch) -> io::Result<Request> {
        let mut body = Vec::with_capacity(batch.get_size_bytes());
        for entry in batch.iter_entries() {
            let entry = entry?;
            let millis = entry.created_at.millis();
            write!(
                body,
                r#"{{"time":{}.{:03},{}"event":"#,
                millis / 1000,
                millis % 1000,
                self.common_members
            )?;
            entry.write_document(self.format, &mut body)?;
            body.extend_from_slice(b"}\n");
        }
        Request::new_gzipped_json_post(&self.event_url, self.headers.clone(), &body)
    }

    fn classify_response(&self, response: &Response) -> Outcome {
        let status = response.status.as_u16();
        let code = EventResponse::parse(response).code;
        let describe = |description: &str| match code {
            Some(code) => format!("{description} (HTTP {status}, Splunk code {code})"),
            None => format!("{description} (HTTP {status})"),
        };
        let misconfigured = |description: &str| Outcome::Misconfigured { message: describe(description) };
        match (status, code) {
            // Codes 24 and 25 warn that a queue is almost full. The events were accepted.
            (200..=299, Some(0 | 24 | 25)) => Outcome::Delivered,
            (200..=299, _) => Outcome::new_retry(describe(
                "the response is not from an HTTP Event Collector; check the URL",
            )),
            (400, Some(6 | 12 | 13 | 15)) => {
                Outcome::Refused { message: describe("Splunk refused the data as invalid") }
            }
            (400, Some(7)) => misconfigured("the index does not exist, or the token may not write to it"),
            (400, Some(21 | 22)) => misconfigured("the token is invalid or disabled"),
            (400, Some(_)) => misconfigured("Splunk refused the request; check the token's settings"),
            _ => Outcome::from_status(response),
        }
    }

    fn confirm_delivery<'a>(
        &'a self,
        response: &'a Response,
        client: &'a GuardedClient,
    ) -> OutcomeFuture<'a> {
        Box::pin(async move {
            let Some(ack_id) = EventResponse::parse(response).ack_id else { return Outcome::Delivered };
            let poll_result =
                tokio::time::timeout(ACK_TIMEOUT, self.poll_acknowledgment(ack_id, response, client)).await;
            poll_result.unwrap_or_else(|_| {
                let timeout_seconds = ACK_TIMEOUT.as_secs();
                Outcome::new_retry(format!(
                    "Splunk did not acknowledge indexing within {timeout_seconds} seconds"
                ))
            })
        })
    }
}
