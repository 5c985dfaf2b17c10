//! The text encodings of bytes, accounts and blinding values.

use std::fmt;
use std::str::FromStr;

use annal_shared::proof::Blinding;
use base64::Engine;
use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::FormatError;

/// Every byte but the unreserved characters of RFC 3986.
const ENCODED_ACCOUNT_BYTES: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Percent-encodes `account`, which may contain the separators of a note's lines and fields.
pub(crate) fn encode_account(account: &str) -> impl fmt::Display {
    utf8_percent_encode(account, ENCODED_ACCOUNT_BYTES)
}

pub(crate) fn decode_account(encoded_account: &str) -> Option<String> {
    Some(percent_decode_str(encoded_account).decode_utf8().ok()?.into_owned())
}

/// Exactly `N` bytes, whose text form is standard, padded Base64.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Base64<const N: usize>(pub [u8; N]);

impl<const N: usize> fmt::Display for Base64<N> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Base64Display::new(&self.0, &STANDARD).fmt(formatter)
    }
}

impl<const N: usize> FromStr for Base64<N> {
    type Err = FormatError;

    fn from_str(base64_text: &str) -> Result<Self, FormatError> {
        let mut decoded_bytes = [0; N];
        match STANDARD.decode_slice(base64_text, &mut decoded_bytes) {
            Ok(byte_count) if byte_count == N => Ok(Self(decoded_bytes)),
            _ => Err(FormatError::new("Base64 value", format!("expected {N} bytes"))),
        }
    }
}

/// A blinding value, whose text form is `KIND:BASE64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlindingText(pub Blinding);

impl fmt::Display for BlindingText {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Blinding::Salt(salt) => write!(formatter, "salt:{}", Base64(salt)),
            Blinding::ContentDigest(digest) => write!(formatter, "content_digest:{}", Base64(digest)),
            Blinding::ReferenceDigest(digest) => write!(formatter, "reference_digest:{}", Base64(digest)),
            Blinding::HeaderDigest(digest) => write!(formatter, "header_digest:{}", Base64(digest)),
        }
    }
}

impl FromStr for BlindingText {
    type Err = FormatError;

    fn from_str(blinding_text: &str) -> Result<Self, FormatError> {
        let (kind, base64_text) = blinding_text.split_once(':').unwrap_or_default();
        let parse_digest = || base64_text.parse().map(|Base64(digest)| digest);
        Ok(Self(match kind {
            "salt" => Blinding::Salt(base64_text.parse::<Base64<_>>()?.0),
            "content_digest" => Blinding::ContentDigest(parse_digest()?),
            "reference_digest" => Blinding::ReferenceDigest(parse_digest()?),
            "header_digest" => Blinding::HeaderDigest(parse_digest()?),
            _ => {
                let violated_rule =
                    "its kind must be salt, content_digest, reference_digest or header_digest";
                return Err(FormatError::new("blinding value", violated_rule));
            }
        }))
    }
}

/// Deserializes a string through `FromStr`, without copying it.
pub(crate) struct TextVisitor<T>(pub std::marker::PhantomData<T>);

impl<T: FromStr<Err = FormatError>> serde::de::Visitor<'_> for TextVisitor<T> {
    type Value = T;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_str<E: serde::de::Error>(self, value_text: &str) -> Result<T, E> {
        value_text.parse().map_err(E::custom)
    }
}

/// Implements `Serialize` through `Display`, and `Deserialize` through `FromStr`.
macro_rules! impl_serde_with_text {
    ($name:ty $(, const $length:ident)?) => {
        impl<$(const $length: usize)?> serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de, $(const $length: usize)?> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_str($crate::encoding::TextVisitor(std::marker::PhantomData))
            }
        }
    };
}
pub(crate) use impl_serde_with_text;

impl_serde_with_text!(Base64<N>, const N);
impl_serde_with_text!(BlindingText);
