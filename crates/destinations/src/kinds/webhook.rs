//! Webhooks, signed as the Standard Webhooks specification says.

use std::io::{self, Write};
use std::ops::RangeInclusive;

use annal_shared::destination_settings::{DestinationFormat, DestinationSecrets, DestinationSettings};
use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::header::HeaderMap;
use url::Url;

use super::Protocol;
use crate::batch::Batch;
use crate::fields::require_secret;
use crate::http::Request;
use crate::{InvalidDestination, Message};

const SECRET_PREFIX: &str = "whsec_";
const KEY_BYTES: RangeInclusive<usize> = 24..=64;
/// The capacity to reserve for the members that surround `data`.
const ENVELOPE_BYTES: usize = 128;

/// Generates a signing secret from 32 random bytes.
pub fn generate_webhook_secret() -> String {
    format!("{SECRET_PREFIX}{}", STANDARD.encode(rand::random::<[u8; 32]>()))
}

pub(super) struct Webhook {
    url: Url,
    format: DestinationFormat,
    signing_keys: Vec<hmac::Key>,
}

impl Webhook {
    pub fn new(
        url: Url,
        settings: &DestinationSettings,
        secrets: &DestinationSecrets,
    ) -> Result<Self, InvalidDestination> {
        let secret = require_secret("secret", secrets.secret.as_deref(), "the signing secret")?;
        let mut signing_keys = vec![parse_signing_key("secret", secret)?];
        if let Some(previous_secret) = &secrets.previous_secret {
            signing_keys.push(parse_signing_key("previous_secret", previous_secret)?);
        }
        Ok(Self { url, format: settings.format, signing_keys })
    }
}

fn parse_signing_key(field: &'static str, secret: &str) -> Result<hmac::Key, InvalidDestination> {
    match secret.strip_prefix(SECRET_PREFIX).and_then(|encoded_key| STANDARD.decode(encoded_key).ok()) {
        Some(key_bytes) if KEY_BYTES.contains(&key_bytes.len()) => {
            Ok(hmac::Key::new(hmac::HMAC_SHA256, &key_bytes))
        }
        _ => Err(InvalidDestination::new(field, "must be `whsec_` followed by the base64 of 24 to 64 bytes")),
    }
}

impl Protocol for Webhook {
    fn build_request(&self, batch: &Batch) -> io::Result<Request> {
        let mut body = Vec::with_capacity(batch.get_size_bytes() + ENVELOPE_BYTES);
        write!(body, r#"{{"type":"{}","timestamp":"{}","data":["#, batch.message_type, batch.get_time()?)?;
        batch.write_documents(self.format, b",", &mut body)?;
        body.extend_from_slice(b"]}");

        let webhook_id = format!("msg_{:032x}_{}", batch.content_hash, batch.generation);
        let timestamp_seconds = jiff::Timestamp::now().as_second();
        let sign_body = |signing_key| {
            let mut context = hmac::Context::with_key(signing_key);
            context.update(format!("{webhook_id}.{timestamp_seconds}.").as_bytes());
            context.update(&body);
            format!("v1,{}", STANDARD.encode(context.sign()))
        };
        let signatures: Vec<_> = self.signing_keys.iter().map(sign_body).collect();
        let mut headers = HeaderMap::new();
        headers.insert("webhook-id", webhook_id.try_into().map_err(io::Error::other)?);
        headers.insert("webhook-timestamp", timestamp_seconds.into());
        headers.insert("webhook-signature", signatures.join(" ").try_into().map_err(io::Error::other)?);
        Ok(Request::new_json_post(&self.url, headers, body))
    }

    fn create_probe(&self) -> Message {
        Message::Entries(Vec::new())
    }
}
