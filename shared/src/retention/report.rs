//! The response of the retention route: the rules, holds and unfinished erasures that affect an account.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Period;
use crate::{EntryId, Erasure, Time};

/// The record of the erasure topic that created a rule, a hold or an erasure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RecordOrigin {
    /// The ID of the record's notice.
    pub id: EntryId,
    /// An account, or `*` for all accounts.
    pub account: String,
    /// The operator who requested the record.
    pub actor: String,
    pub reason: String,
    /// When a broker appended the record.
    pub received_at: Time,
}

impl RecordOrigin {
    pub(super) fn from_erasure(erasure: &Erasure, received_at: Time) -> Self {
        Self {
            id: erasure.id,
            account: erasure.account.clone(),
            actor: erasure.actor_id.clone(),
            reason: erasure.reason.clone(),
            received_at,
        }
    }
}

/// How long an account's entries are kept. The rule of `*` is the default.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RetentionRule {
    #[serde(flatten)]
    pub origin: RecordOrigin,
    pub keep: Period,
}

/// A legal hold that has not been released.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Hold {
    #[serde(flatten)]
    pub origin: RecordOrigin,
    /// The inclusive start of the range of `created_at`, or null if it has none.
    pub since: Option<Time>,
    /// The exclusive end of that range, or null if it has none.
    pub until: Option<Time>,
}

/// A floor that has not deleted all of its entries, and can therefore be cancelled.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PendingFloor {
    #[serde(flatten)]
    pub origin: RecordOrigin,
    pub before: Time,
    /// The end of the grace period. Null once it has ended, and only a hold prevents the deletion.
    pub deletes_at: Option<Time>,
    /// The holds that defer the floor, entirely or from their `since`.
    pub deferred_by: Vec<EntryId>,
}

/// A redaction or a purge, of which a hold defers all or a part. Its notice has its targets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct DeferredErasure {
    #[serde(flatten)]
    pub origin: RecordOrigin,
    /// The `type` of the erasure's notice.
    #[serde(rename = "type")]
    pub notice_type: String,
    /// The holds that defer the erasure.
    pub deferred_by: Vec<EntryId>,
}

/// The retention state of one account, or of all accounts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Retention)]
pub struct RetentionReport {
    /// The retention period in effect: the account's own, or else the default. Null if there is no rule.
    pub keep: Option<Period>,
    /// Reads omit the entries created before this time. Null if no floor hides any.
    pub hidden_before: Option<Time>,
    /// The entries created before this time are deleted, irreversibly. Null if no floor has deleted any.
    pub deleted_before: Option<Time>,
    /// The default rule and the account's own, by account.
    pub rules: Vec<RetentionRule>,
    pub holds: Vec<Hold>,
    pub pending_floors: Vec<PendingFloor>,
    pub deferred_erasures: Vec<DeferredErasure>,
}
