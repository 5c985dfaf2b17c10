//! S3 and compatible stores: one object for each batch.
//!
//! Only `object_store`'s request signer is used. Its client could fall back to the host's own credentials.

use std::io;

use annal_columnar::ParquetEncoder;
use annal_shared::destination_settings::{DestinationFormat, DestinationSecrets, DestinationSettings};
use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::{HttpRequest, HttpRequestBody};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderValue, IF_NONE_MATCH};
use url::Url;

use super::Protocol;
use crate::batch::{Batch, ENTRIES_TYPE};
use crate::fields::require_secret;
use crate::http::{Request, Response, compress_gzip};
use crate::{InvalidDestination, Outcome};

const DEFAULT_REGION: &str = "us-east-1";
/// The characters that a signature's canonical path encodes.
const PATH_ENCODE_SET: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) struct S3 {
    /// The URL of the bucket and prefix, in canonical encoding and without a final `/`.
    prefix_url: String,
    region: String,
    credential: AwsCredential,
    format: DestinationFormat,
}

impl S3 {
    pub fn new(
        url: Url,
        settings: &DestinationSettings,
        secrets: &DestinationSecrets,
    ) -> Result<Self, InvalidDestination> {
        let credential = AwsCredential {
            key_id: require_secret(
                "access_key_id",
                secrets.access_key_id.as_deref(),
                "the ID of the access key",
            )?
            .to_owned(),
            secret_key: require_secret("secret", secrets.secret.as_deref(), "the secret access key")?
                .to_owned(),
            token: None,
        };
        let host = url.host_str().unwrap_or_default();
        let region = settings.region.as_deref().or_else(|| find_region(host)).unwrap_or(DEFAULT_REGION);
        if !is_dns_label(region) {
            return Err(InvalidDestination::new("region", "must be a region's name, such as eu-west-1"));
        }
        if url.query().is_some() {
            return Err(InvalidDestination::new("url", "must not have a query string"));
        }
        let mut prefix_url = match url.scheme() {
            "s3" if url.authority() != host || !host.split('.').all(is_dns_label) => {
                return Err(InvalidDestination::new("url", "must be s3://BUCKET or s3://BUCKET/PREFIX"));
            }
            // AWS's wildcard certificate does not cover a bucket name that contains a dot.
            "s3" if host.contains('.') => format!("https://s3.{region}.amazonaws.com/{host}"),
            "s3" => format!("https://{host}.s3.{region}.amazonaws.com"),
            _ => url.origin().ascii_serialization(),
        };
        for segment in url.path().split('/').filter(|segment| !segment.is_empty()) {
            let segment_bytes: Vec<u8> = percent_decode_str(segment).collect();
            prefix_url.push('/');
            prefix_url.extend(percent_encode(&segment_bytes, PATH_ENCODE_SET));
        }
        Ok(Self { prefix_url, region: region.to_owned(), credential, format: settings.format })
    }

    /// Returns the object's content, its file extension and its media type.
    fn encode_object(&self, batch: &Batch) -> io::Result<(Vec<u8>, &'static str, &'static str)> {
        if self.format == DestinationFormat::Parquet && batch.message_type == ENTRIES_TYPE {
            let mut encoder = ParquetEncoder::new(Vec::new())?;
            for entry in batch.iter_entries() {
                encoder.write_entry(&entry?.to_positioned_entry()?)?;
            }
            encoder.write_footer()?;
            return Ok((
                std::mem::take(encoder.flush_output()?),
                "parquet",
                "application/vnd.apache.parquet",
            ));
        }
        let mut lines = Vec::with_capacity(batch.get_size_bytes());
        batch.write_documents(self.format, b"\n", &mut lines)?;
        lines.push(b'\n');
        if batch.message_type == ENTRIES_TYPE {
            Ok((compress_gzip(&lines)?, "ndjson.gz", "application/gzip"))
        } else {
            Ok((lines, "json", "application/json"))
        }
    }
}

fn is_dns_label(label: &str) -> bool {
    let is_valid_byte = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=63).contains(&label.len()) && label.bytes().all(is_valid_byte)
}

/// Returns the region in a host name such as `bucket.s3.eu-west-1.amazonaws.com`.
fn find_region(host: &str) -> Option<&str> {
    let last_label = host.strip_suffix(".amazonaws.com")?.rsplit('.').next()?;
    Some(last_label.trim_start_matches("s3-")).filter(|region| region.contains('-'))
}

impl Protocol for S3 {
    fn build_request(&self, batch: &Batch) -> io::Result<Request> {
        let (body, extension, media_type) = self.encode_object(batch)?;
        let directory = batch.message_type.trim_start_matches("annal.");
        let batch_time =
            jiff::Timestamp::from_millisecond(batch.get_time()?.millis()).map_err(io::Error::other)?;
        // The key depends on the content, because two regions can divide the same entries into different batches.
        let object_url = format!(
            "{}/{directory}/{}-{:032x}.{extension}",
            self.prefix_url,
            batch_time.strftime("%Y/%m/%d/%Y%m%dT%H%M%SZ"),
            batch.content_hash,
        );
        let body_digest = digest(&SHA256, &body);
        let mut signed_request = HttpRequest::new(HttpRequestBody::empty());
        *signed_request.method_mut() = Method::PUT;
        *signed_request.uri_mut() = object_url.parse().map_err(io::Error::other)?;
        let headers = signed_request.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
        headers.insert(IF_NONE_MATCH, HeaderValue::from_static("*"));
        // A bucket with Object Lock requires a checksum.
        headers.insert(
            "x-amz-checksum-sha256",
            STANDARD.encode(body_digest).try_into().map_err(io::Error::other)?,
        );
        AwsAuthorizer::new(&self.credential, "s3", &self.region)
            .try_authorize(&mut signed_request, Some(body_digest.as_ref()))
            .map_err(io::Error::other)?;
        Ok(Request {
            method: Method::PUT,
            url: object_url.parse().map_err(io::Error::other)?,
            headers: std::mem::take(signed_request.headers_mut()),
            body: body.into(),
        })
    }

    fn classify_response(&self, response: &Response) -> Outcome {
        let status = response.status.as_u16();
        let body_text = String::from_utf8_lossy(&response.body);
        let has_code = |error_code: &str| body_text.contains(&format!("<Code>{error_code}</Code>"));
        let describe = |description: &str| format!("{description} (HTTP {status})");
        let misconfigured = |description: &str| Outcome::Misconfigured { message: describe(description) };
        match status {
            // An earlier attempt stored this key, and so the same entries.
            412 => Outcome::Delivered,
            409 => Outcome::new_retry(describe("another request is writing the same object")),
            400 if has_code("RequestTimeout") || has_code("BadDigest") || has_code("IncompleteBody") => {
                Outcome::new_retry(describe("the upload was interrupted"))
            }
            403 if has_code("RequestTimeTooSkewed") => {
                Outcome::new_retry(describe("the clocks of the forwarder and the store differ"))
            }
            400 if has_code("EntityTooLarge") => {
                Outcome::Refused { message: describe("the object is too large") }
            }
            // A store does not inspect an object's content, so no entry can cause a 400.
            301 | 400 => misconfigured("the store refused the request; check the bucket's region"),
            403 => misconfigured("the store refused the access key, or the key may not write to this prefix"),
            404 if has_code("NoSuchBucket") => misconfigured("the bucket does not exist"),
            _ => Outcome::from_status(response),
        }
    }
}
