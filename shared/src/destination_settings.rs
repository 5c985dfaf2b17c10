//! The settings and secrets that determine where and how a destination's entries are sent.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::macros::impl_named_enum;

/// The protocol of a destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum DestinationKind {
    Webhook,
    Splunk,
    Datadog,
    Otlp,
    S3,
    /// A kind that only a newer version defines.
    Unknown,
}

impl_named_enum!(DestinationKind, Unknown);

/// The representation of each entry that a destination receives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum DestinationFormat {
    /// The entry's JSON, as the API serves it.
    #[default]
    Annal,
    /// An OCSF API Activity event.
    Ocsf,
    /// A row of a Parquet file. Only for [`DestinationKind::S3`].
    Parquet,
    /// A format that only a newer version defines.
    Unknown,
}

impl_named_enum!(DestinationFormat, Unknown);

/// The settings of a destination that the API returns.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct DestinationSettings {
    pub kind: DestinationKind,
    /// The receiver's URL. For `splunk`, `datadog` and `otlp`, an empty path means the protocol's standard path. For
    /// `s3`, it is `s3://BUCKET/PREFIX`, or the HTTPS URL of the bucket and prefix.
    pub url: String,
    #[serde(default)]
    pub format: DestinationFormat,
    /// For `splunk`: the index. The default is the token's default index.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<String>,
    /// For `s3`: the bucket's region. The default is the region in an AWS host name, or else `us-east-1`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
}

impl DestinationSettings {
    pub fn new(kind: DestinationKind, url: impl Into<String>) -> Self {
        Self { kind, url: url.into(), format: DestinationFormat::default(), index: None, region: None }
    }
}

/// The credentials of a destination. They are stored encrypted, and `Debug` omits them.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct DestinationSecrets {
    /// The webhook's signing secret, Splunk's token, Datadog's API key, OTLP's bearer token or S3's secret access key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    /// For `webhook`: a second signing secret, which adds a signature during a rotation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous_secret: Option<String>,
    /// For `s3`: the access key ID.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub access_key_id: Option<String>,
    /// For every kind except `s3`: additional request headers.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
}

impl fmt::Debug for DestinationSecrets {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("DestinationSecrets").finish_non_exhaustive()
    }
}
