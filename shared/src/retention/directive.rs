//! Directives: the records of the erasure topic that erase nothing, but determine when erasures take effect.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Period;
use crate::erasure::check_rule;
use crate::{ALL_ACCOUNTS, EntryId, ErasureRequest, Time, ValidationError};

/// A change to the floors, holds or rule of one account. The names are part of the stored format.
///
/// The enum is exhaustive, because a stack must apply every variant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Directive {
    /// Cancels the floor whose notice has this `id`, unless it has deleted already.
    CancelFloor {
        id: EntryId,
    },
    /// Places a legal hold on the entries from `since`, inclusive, to `until`, exclusive.
    PlaceHold {
        #[serde(skip_serializing_if = "Option::is_none")]
        since: Option<Time>,
        #[serde(skip_serializing_if = "Option::is_none")]
        until: Option<Time>,
    },
    /// Releases the hold whose notice has this `id`.
    ReleaseHold {
        id: EntryId,
    },
    /// Sets the account's retention rule. The rule of `*` is the default.
    SetRule {
        keep: Period,
    },
    UnsetRule {},
    /// Adds a broker's append time to the topic, which ends the grace periods that have elapsed.
    Tick {},
}

impl Directive {
    /// Returns the `type` of the directive's notice.
    pub(crate) fn get_notice_type(&self) -> &'static str {
        match self {
            Self::CancelFloor { .. } => "annal.floor_cancellation",
            Self::PlaceHold { .. } => "annal.hold",
            Self::ReleaseHold { .. } => "annal.hold_release",
            Self::SetRule { .. } | Self::UnsetRule {} => "annal.retention_rule",
            Self::Tick {} => "annal.tick",
        }
    }

    /// Checks the directive's values, and that it is valid for `account`.
    pub(crate) fn validate_for_account(&self, account: &str) -> Result<(), ValidationError> {
        let is_hold = matches!(self, Self::PlaceHold { .. } | Self::ReleaseHold { .. });
        check_rule(
            !is_hold || account != ALL_ACCOUNTS,
            "account",
            "must be one account for a hold, not `*`",
        )?;
        match self {
            Self::CancelFloor { id } | Self::ReleaseHold { id } => {
                check_rule(id.is_notice(), "id", "must be the ID of a floor or a hold")
            }
            Self::PlaceHold { since, until } => {
                let is_ordered = until.is_none_or(|until| since.unwrap_or_default() < until);
                check_rule(is_ordered, "until", "must be later than `since`")?;
                // `Time::parse_bound` accepts a wider range than the record's format.
                let is_representable = |time: &Time| time.to_string().parse().ok() == Some(*time);
                check_rule(since.iter().all(is_representable), "since", "must be before 9999-12-30")?;
                check_rule(
                    until.iter().all(is_representable),
                    "until",
                    "must be before 9999-12-30, or omitted",
                )
            }
            Self::SetRule { keep } => check_rule(!keep.is_zero(), "keep", "must be longer than zero"),
            Self::UnsetRule {} => Ok(()),
            Self::Tick {} => check_rule(account == ALL_ACCOUNTS, "account", "must be `*` for a tick"),
        }
    }

    /// Returns the request that publishes this directive.
    pub fn into_request(self, reason: String) -> ErasureRequest {
        ErasureRequest { directive: Some(self), reason: Some(reason), ..ErasureRequest::default() }
    }
}

/// The request body that places a legal hold.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct HoldRequest {
    /// The account's readers see it, and it is stored permanently.
    pub reason: String,
    /// The hold covers the entries created at or after this date or time. Without it, the range has no start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<String>,
    /// The hold covers the entries created before this date or time. Without it, it also covers future entries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<String>,
}

impl HoldRequest {
    /// Parses the bounds, and returns the request that places the hold.
    pub fn into_erasure_request(self) -> Result<ErasureRequest, ValidationError> {
        let parse_bound = |field, bound_text: Option<String>| {
            let bound = bound_text.as_deref().map(Time::parse_bound).transpose();
            bound.map_err(|violated_rule| ValidationError::field(field, violated_rule))
        };
        let since = parse_bound("since", self.since)?;
        let until = parse_bound("until", self.until)?;
        Ok(Directive::PlaceHold { since, until }.into_request(self.reason))
    }
}

/// The request body that sets a retention rule.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RuleRequest {
    pub keep: Period,
    /// The account's readers see it, and it is stored permanently.
    pub reason: String,
}

/// The request body that releases a hold, cancels a floor or unsets a rule.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReasonRequest {
    /// The account's readers see it, and it is stored permanently.
    pub reason: String,
}
