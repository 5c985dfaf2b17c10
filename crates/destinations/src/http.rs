//! The requests that the kinds build, and the responses that they classify.

use std::io::{self, Write};

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, StatusCode};
use url::Url;

pub(crate) struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub(crate) struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// The start of the body. It must never be copied into a message or a log.
    pub body: Vec<u8>,
}

impl Request {
    pub fn new_json_post(url: &Url, mut headers: HeaderMap, json_body: Vec<u8>) -> Self {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Self { method: Method::POST, url: url.clone(), headers, body: json_body.into() }
    }

    pub fn new_gzipped_json_post(url: &Url, mut headers: HeaderMap, json_body: &[u8]) -> io::Result<Self> {
        headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        Ok(Self::new_json_post(url, headers, compress_gzip(json_body)?))
    }
}

pub(crate) fn compress_gzip(input: &[u8]) -> io::Result<Vec<u8>> {
    // Level 1 uses fixed Huffman codes, and so compresses much less.
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(2));
    encoder.write_all(input)?;
    encoder.finish()
}
