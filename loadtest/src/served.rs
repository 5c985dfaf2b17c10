//! Parses served entries and rejects into the fields and digests that the checks compare.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use ulid::Ulid;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The fields that a redaction removes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RedactionExtent {
    /// The summary, the details and the references' names.
    Content,
    /// Everything except the ID, the account and the type.
    All,
}

/// A hash of a JSON value that ignores whitespace, escape sequences and the order of keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JsonDigest(u64);

impl JsonDigest {
    pub fn from_json(json: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(json)
    }

    /// Returns the digest that the workload entry `json` must have after a redaction of `redaction_extent`.
    pub fn from_json_after_redaction(
        json: &[u8],
        redaction_extent: RedactionExtent,
    ) -> serde_json::Result<Self> {
        let mut entry: Map<String, Value> = serde_json::from_slice(json)?;
        entry.retain(|field, _| match field.as_str() {
            "id" | "account" | "type" => true,
            "subject" | "actor" | "related" | "outcome" | "correlation_id" | "source_id" => {
                redaction_extent == RedactionExtent::Content
            }
            _ => false,
        });
        for reference in entry.values_mut().filter_map(Value::as_object_mut) {
            reference.remove("name");
        }
        Self::from_json(&serde_json::to_vec(&entry)?)
    }

    fn from_scalar(type_tag: u8, bytes: &[u8]) -> Self {
        Self(xxh3_64_with_seed(bytes, type_tag.into()))
    }

    fn from_text(text: &str) -> Self {
        Self::from_scalar(b's', text.as_bytes())
    }

    fn combine_with(self, next_digest: Self) -> Self {
        Self(xxh3_64_with_seed(&next_digest.0.to_le_bytes(), self.0))
    }

    /// Member hashes are summed, so that key order does not affect the digest but a duplicate key does.
    fn add_member(&mut self, key: Self, value: Self) {
        self.0 = self.0.wrapping_add(key.combine_with(value).0);
    }
}

impl<'de> Deserialize<'de> for JsonDigest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(DigestVisitor)
    }
}

/// Computes a `JsonDigest` during parsing, without building the JSON value.
struct DigestVisitor;

impl<'de> Visitor<'de> for DigestVisitor {
    type Value = JsonDigest;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any JSON")
    }

    fn visit_unit<E>(self) -> Result<JsonDigest, E> {
        Ok(JsonDigest::from_scalar(b'n', &[]))
    }

    fn visit_bool<E>(self, value: bool) -> Result<JsonDigest, E> {
        Ok(JsonDigest::from_scalar(b'b', &[value.into()]))
    }

    fn visit_u64<E>(self, value: u64) -> Result<JsonDigest, E> {
        Ok(JsonDigest::from_scalar(b'u', &value.to_le_bytes()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<JsonDigest, E> {
        Ok(JsonDigest::from_scalar(b'i', &value.to_le_bytes()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<JsonDigest, E> {
        Ok(JsonDigest::from_scalar(b'f', &value.to_le_bytes()))
    }

    fn visit_str<E>(self, value: &str) -> Result<JsonDigest, E> {
        Ok(JsonDigest::from_text(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array_elements: A) -> Result<JsonDigest, A::Error> {
        let mut digest = JsonDigest::from_scalar(b'a', &[]);
        while let Some(element_digest) = array_elements.next_element()? {
            digest = digest.combine_with(element_digest);
        }
        Ok(digest)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<JsonDigest, A::Error> {
        let mut digest = JsonDigest::default();
        while let Some((key, value)) = members.next_entry()? {
            digest.add_member(key, value);
        }
        Ok(digest)
    }
}

/// A served entry, with its content reduced to a digest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EntrySummary {
    pub id: Ulid,
    pub position: String,
    pub received_at: String,
    pub is_redacted: bool,
    /// Whether this is a notice, which Annal generates for an erasure.
    pub is_notice: bool,
    /// Excludes the fields that the querier adds, so it equals the digest of the published entry.
    pub content_digest: JsonDigest,
}

impl<'de> Deserialize<'de> for EntrySummary {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(EntrySummaryVisitor)
    }
}

/// Builds an `EntrySummary` during parsing, without storing the entry's content.
struct EntrySummaryVisitor;

impl<'de> Visitor<'de> for EntrySummaryVisitor {
    type Value = EntrySummary;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an entry")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<EntrySummary, A::Error> {
        let mut summary = EntrySummary::default();
        while let Some(key) = members.next_key::<&str>()? {
            match key {
                "position" => summary.position = members.next_value()?,
                "received_at" => summary.received_at = members.next_value()?,
                "redacted" => summary.is_redacted = members.next_value()?,
                "created_at" => _ = members.next_value::<IgnoredAny>()?,
                "id" | "type" => {
                    let member_text: &str = members.next_value()?;
                    if key == "id" {
                        summary.id = member_text.parse().map_err(A::Error::custom)?;
                    } else {
                        summary.is_notice = member_text.starts_with("annal.");
                    }
                    summary
                        .content_digest
                        .add_member(JsonDigest::from_text(key), JsonDigest::from_text(member_text));
                }
                _ => summary.content_digest.add_member(JsonDigest::from_text(key), members.next_value()?),
            }
        }
        Ok(summary)
    }
}

/// A line of `annal rejected list`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct ListedReject {
    pub position: String,
    pub reason: String,
    pub bytes_base64: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compute_digest(json: &str) -> JsonDigest {
        JsonDigest::from_json(json.as_bytes()).unwrap()
    }

    #[test]
    fn digest_ignores_only_formatting_and_key_order() {
        let original_digest = compute_digest(r#"{"a":[1,2],"b":{"c":"x","d":null}}"#);
        assert_eq!(original_digest, compute_digest(r#"{ "b": {"d": null, "c": "\u0078"}, "a": [1, 2] }"#));
        for different_json in [
            r#"{"a":[2,1],"b":{"c":"x","d":null}}"#,
            r#"{"a":[1,"2"],"b":{"c":"x","d":null}}"#,
            r#"{"a":[1,2],"b":{"d":"x","c":null}}"#,
            r#"{"a":[1,2],"b":{"c":"x"},"d":null}"#,
            r#"{"a":[1,2],"a":[1,2],"b":{"c":"x","d":null}}"#,
        ] {
            assert_ne!(original_digest, compute_digest(different_json), "{different_json}");
        }
    }

    #[test]
    fn content_digest_excludes_fields_added_by_querier() {
        let published_fields = r#""id":"01K6B3Z8Q4T0V7N2M5X9C1D3EF","type":"note","details":{"position":1}"#;
        let added_fields = r#""created_at":"t","received_at":"u","position":"log:0:1""#;
        let summary: EntrySummary =
            serde_json::from_str(&format!("{{{added_fields},{published_fields}}}")).unwrap();
        assert_eq!(summary.content_digest, compute_digest(&format!("{{{published_fields}}}")));
        assert_eq!(summary.position, "log:0:1");
    }
}
