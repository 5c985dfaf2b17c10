//! Request and response bodies of the routes under `/v1/accounts/{account}/destinations`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::destination_settings::{DestinationSecrets, DestinationSettings};
use crate::macros::impl_named_enum;
use crate::responses::FeedGap;
use crate::{EntryId, Time};

/// The prefix of the types of the entries that record changes to destinations, and their losses.
pub const DESTINATION_TYPE_PREFIX: &str = "annal.destination.";

/// The header in which `/freshz` reports the epoch of the stack's database. Forwarders recognize a clone by it.
pub const EPOCH_HEADER: &str = "annal-epoch";

/// A request to create a destination.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CreateDestinationRequest {
    #[serde(flatten)]
    pub settings: DestinationSettings,
    #[serde(flatten)]
    pub secrets: DestinationSecrets,
    /// A label of up to 128 bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A query in the language of `q`. Only the entries that match it are sent, and every erasure notice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    /// Whether the account's existing entries are sent too.
    #[serde(default)]
    pub from_start: bool,
    /// Whether the account's signed manifests are sent too.
    #[serde(default)]
    pub manifests: bool,
    /// The members that this version does not define, which are refused. `deny_unknown_fields` does not work with
    /// `flatten`.
    #[serde(flatten)]
    #[schema(ignore)]
    pub unknown_members: BTreeMap<String, serde_json::Value>,
}

/// A request to replace a destination's secrets. A webhook's `secret` is generated if it is absent.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct RotateRequest {
    #[serde(flatten)]
    pub secrets: DestinationSecrets,
    /// The members that this version does not define, which are refused.
    #[serde(flatten)]
    #[schema(ignore)]
    pub unknown_members: BTreeMap<String, serde_json::Value>,
}

/// A request to send entries again. It replaces an unfinished replay.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReplayRequest {
    /// The earliest `created_at` to send: a date, a time, or an age such as `7d`. Without it, every entry is sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<String>,
}

/// A destination, without its secrets.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Destination {
    pub id: EntryId,
    pub account: String,
    #[schema(required)]
    pub name: Option<String>,
    #[serde(flatten)]
    pub settings: DestinationSettings,
    #[schema(required)]
    pub query: Option<String>,
    pub manifests: bool,
    pub created_at: Time,
    pub state: DestinationState,
    /// The stack that delivers. Null if no forwarder can.
    #[schema(required)]
    pub stack: Option<String>,
    /// Seconds since the log received the oldest entry that awaits delivery, or 0 if none does.
    pub lag_seconds: f64,
    /// Whether a replay is unfinished. New entries are sent after it.
    pub replaying: bool,
    /// The number of entries that the destination has accepted, including repetitions.
    pub delivered_count: u64,
    #[schema(required)]
    pub last_delivered_at: Option<Time>,
    /// The most recent failure. Null once delivery has succeeded again.
    #[schema(required)]
    pub last_error: Option<DeliveryError>,
    /// The number of losses since the destination was created. The account's log has an entry for each.
    pub loss_count: u64,
    #[schema(required)]
    pub last_loss: Option<Loss>,
}

/// A destination, with the secret that was generated for it. No later response has that secret.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct DestinationWithSecret {
    #[serde(flatten)]
    pub destination: Destination,
    /// A webhook's signing secret. Absent if the request supplied the secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}

/// All destinations of an account, oldest first.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Destinations {
    pub destinations: Vec<Destination>,
}

/// Whether a destination receives entries.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum DestinationState {
    Active,
    /// The last attempt failed, and is repeated without limit.
    Retrying,
    /// A user has paused the destination.
    Paused,
    /// The forwarder has paused the destination, because the receiver refuses its credential or its settings.
    Suspended,
    /// A value that was added after this version was built.
    Unknown,
}

impl_named_enum!(DestinationState, Unknown);

/// A failed delivery attempt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct DeliveryError {
    pub at: Time,
    pub message: String,
}

/// The reason why a destination lacks entries.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum LossReason {
    /// The receiver refused them.
    Refused,
    /// The delivering stack lacks a range of the log.
    Gap,
    /// A floor may have erased them before they were sent.
    Floor,
    /// A value that was added after this version was built.
    Unknown,
}

impl_named_enum!(LossReason, Unknown);

/// A report of entries that a destination has not received, or may not have received.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Loss {
    pub at: Time,
    pub reason: LossReason,
    pub message: String,
    /// The refused entry, or the entries of a batch of which the receiver refused an unspecified subset.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ids: Vec<EntryId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gap: Option<FeedGap>,
    /// The time of the floor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<Time>,
}

/// The result of sending a test message.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TestResult {
    pub delivered: bool,
    /// The cause of the failure.
    #[schema(required)]
    pub error: Option<String>,
}
