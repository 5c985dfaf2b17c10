//! Erasures: the records that remove content from every stack.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::limits::{MAX_ERASURE_REASON_BYTES, MAX_IDENTIFIER_BYTES, MAX_REDACTION_IDS};
use crate::retention::{Directive, Period};
use crate::values::ValueTarget;
use crate::{
    ALL_ACCOUNTS, Entry, EntryId, Position, PositionSpec, Reason, RedactionLevel, Reference, Time,
    ValidationError,
};

/// The content that an erasure removes.
///
/// The enum is exhaustive, because it defines the erasure record, and a stack must apply every variant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ErasureTarget {
    /// A redaction: removes the content of the entries with these IDs.
    Entries { ids: Vec<EntryId>, redaction: RedactionLevel },
    /// A value redaction: masks parts of these records.
    Values(Vec<ValueTarget>),
    /// A floor: deletes the entries that are older than this time.
    Before(Time),
    /// A purge: removes the bytes of the reject at this position.
    Reject(Position),
    /// Erases nothing itself, but determines when other erasures take effect.
    Directive(Directive),
}

/// The unvalidated request body of the redactions route. Exactly one of `ids`, `targets`, `before`, `reject` and
/// `directive` must be set.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ErasureRequest {
    /// The entries to redact.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ids: Option<Vec<EntryId>>,
    /// Whether a redaction has the level [`RedactionLevel::All`]. Valid only with `ids`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub all: Option<bool>,
    /// The records and spans of a value redaction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub targets: Option<Vec<ValueTarget>>,
    /// The time of a floor, in a format that [`Time::parse_bound`] accepts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<String>,
    /// The delay between hiding and deleting, by default 7 days. Valid only with `before`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace: Option<Period>,
    /// The period of the retention rule that `before` was computed from. The floor then has no effect on an account
    /// whose rule is longer. Valid only with `before`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<Period>,
    /// The redactions route refuses this member, because each directive has its own route and scope.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub directive: Option<Directive>,
    /// The position of the reject to purge.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reject: Option<PositionSpec>,
    pub reason: Option<String>,
}

/// The suffix of `by` that marks the actor as authenticated.
///
/// No argument or environment variable can contain NUL, so no input to a command of any version can forge a suffix.
const AUTHENTICATED_SUFFIX: &str = "\0authenticated";
/// The counterpart of `AUTHENTICATED_SUFFIX` for an unverified actor.
const CLAIMED_SUFFIX: &str = "\0claimed";
/// The maximum length of `actor_id`. It reserves space for either suffix within `MAX_IDENTIFIER_BYTES`.
const MAX_ACTOR_BYTES: usize = 1000;
/// The `version` of every new record. A creator of schema version 1 does not know that member, and stores the record
/// as a reject. It must not apply the erasure, because it would ignore holds and grace periods.
const RECORD_VERSION: u32 = 2;

/// The JSON value of a record in the erasure topic.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ErasureRecord {
    /// `RECORD_VERSION`, or absent in a record of version 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_received_at: Option<Time>,
    /// The ID of the erasure's notice.
    id: EntryId,
    account: String,
    /// The actor's ID, optionally followed by `AUTHENTICATED_SUFFIX` or `CLAIMED_SUFFIX`.
    by: String,
    /// The target and the reason. The field names of this struct are part of the stored format.
    erase: ErasureRequest,
}

/// A validated record of the erasure topic. [`crate::retention::RetentionState`] determines when it takes effect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Erasure {
    /// The ID of the erasure's notice. Publishing the erasure again therefore does not create a second notice.
    pub id: EntryId,
    /// An account, or `*` in a floor, a purge, a value redaction or a directive.
    pub account: String,
    /// The operator who requested the erasure.
    pub actor_id: String,
    /// Whether a gateway read `actor_id` from a verified token. `None` if the record does not specify it.
    pub is_actor_authenticated: Option<bool>,
    pub reason: String,
    pub target: ErasureTarget,
    /// A floor's grace period. It is zero for other targets, and in a record of version 1.
    pub grace: Period,
    /// The period of the retention rule that a floor was computed from.
    pub rule_period: Option<Period>,
    /// The append time in the original log, if `annal switch-log` has copied the record. Grace periods start from it.
    pub first_received_at: Option<Time>,
    /// Whether the record has the format of version 1, which a creator of that version applies.
    pub is_version_1: bool,
}

impl Erasure {
    /// Validates `request`. `id` must come from [`EntryId::new_notice`]. `default_topic` applies to a position that
    /// omits its topic.
    pub fn new(
        id: EntryId,
        account: &str,
        actor_id: &str,
        request: ErasureRequest,
        default_topic: Option<&str>,
    ) -> Result<Self, ValidationError> {
        let has_value_targets = request.targets.is_some();
        let target = match (request.ids, request.before, request.reject) {
            (None, None, None) if let Some(targets) = request.targets => {
                ValueTarget::check_targets(&targets)
                    .map_err(|violated_rule| ValidationError::field("targets", violated_rule))?;
                ErasureTarget::Values(targets)
            }
            (None, None, None) if let Some(directive) = &request.directive => {
                directive.validate_for_account(account)?;
                ErasureTarget::Directive(directive.clone())
            }
            (Some(ids), None, None) => {
                let redaction =
                    if request.all == Some(true) { RedactionLevel::All } else { RedactionLevel::Content };
                check_rule(
                    (1..=MAX_REDACTION_IDS).contains(&ids.len()),
                    "ids",
                    "must contain 1 to 1,000 IDs",
                )?;
                check_rule(
                    !ids.iter().any(|id| id.is_notice()),
                    "ids",
                    "must not name the notice of an erasure",
                )?;
                ErasureTarget::Entries { ids, redaction }
            }
            (None, Some(floor_text), None) => {
                let floor_time = Time::parse_bound(&floor_text)
                    .map_err(|violated_rule| ValidationError::field("before", violated_rule))?;
                check_rule(floor_time <= id.time(), "before", "must be in the past")?;
                ErasureTarget::Before(floor_time)
            }
            (None, None, Some(reject)) => ErasureTarget::Reject(
                reject
                    .to_position(default_topic)
                    .ok_or_else(|| ValidationError::field("reject", "must be topic:partition:offset"))?,
            ),
            _ => {
                return Err(ValidationError::field(
                    "ids",
                    "or `targets`, `before` or `reject` is required, and only one of them",
                ));
            }
        };
        let is_redaction = matches!(target, ErasureTarget::Entries { .. });
        if is_redaction || account != ALL_ACCOUNTS {
            crate::check_account(account)
                .map_err(|violated_rule| ValidationError::field("account", violated_rule))?;
        }
        let is_floor = matches!(target, ErasureTarget::Before(_));
        let is_directive = matches!(target, ErasureTarget::Directive(_));
        check_rule(is_floor || request.grace.is_none(), "grace", "is valid only with `before`")?;
        check_rule(is_floor || request.rule.is_none(), "rule", "is valid only with `before`")?;
        check_rule(
            is_directive || request.directive.is_none(),
            "directive",
            "is valid only without a target",
        )?;
        let is_value_redaction = matches!(target, ErasureTarget::Values(_));
        check_rule(
            is_value_redaction || !has_value_targets,
            "targets",
            "is valid only without another target",
        )?;
        let default_grace = if is_floor { Period::get_default_grace() } else { Period::default() };
        let reason = request.reason.unwrap_or_default();
        check_rule(is_redaction || request.all != Some(true), "all", "is valid only with `ids`")?;
        check_rule(!reason.trim().is_empty(), "reason", "is required")?;
        check_rule(reason.len() <= MAX_ERASURE_REASON_BYTES, "reason", "must be at most 4,096 bytes")?;
        check_rule((1..=MAX_IDENTIFIER_BYTES).contains(&actor_id.len()), "by", "must be 1 to 1,024 bytes")?;
        check_rule(id.is_notice(), "id", "must be in the range that is reserved for erasures")?;
        Ok(Self {
            id,
            account: account.to_owned(),
            actor_id: actor_id.to_owned(),
            is_actor_authenticated: None,
            reason,
            target,
            grace: request.grace.unwrap_or(default_grace),
            rule_period: request.rule,
            first_received_at: None,
            is_version_1: false,
        })
    }

    /// Records that `actor_id` is the subject of a token that the gateway has verified.
    pub fn with_authenticated_actor(self) -> Result<Self, ValidationError> {
        self.with_actor_authentication(true)
    }

    /// Records that `actor_id` is unverified.
    pub fn with_claimed_actor(self) -> Result<Self, ValidationError> {
        self.with_actor_authentication(false)
    }

    fn with_actor_authentication(self, is_authenticated: bool) -> Result<Self, ValidationError> {
        let violated_rule = "(the token's `sub`, or USER) must be at most 1,000 bytes";
        check_rule(self.actor_id.len() <= MAX_ACTOR_BYTES, "by", violated_rule)?;
        Ok(Self { is_actor_authenticated: Some(is_authenticated), ..self })
    }

    /// Parses and validates a record of the erasure topic that the broker appended at `received_at`.
    pub fn from_record(bytes: &[u8], received_at: Time) -> Result<Self, ValidationError> {
        Entry::check_size(bytes.len())?;
        let record: ErasureRecord = serde_json::from_slice(bytes).map_err(|error| {
            ValidationError::new(Reason::InvalidJson, "", format_args!("is not an erasure: {error}"))
        })?;
        let is_version_1 = record.version.is_none();
        let ErasureRequest { grace, rule, directive, .. } = &record.erase;
        let needs_version =
            grace.is_some() || rule.is_some() || directive.is_some() || record.first_received_at.is_some();
        let is_valid_version = record.version.map_or(!needs_version, |version| version == RECORD_VERSION);
        check_rule(is_valid_version, "version", "must be 2")?;
        let mut erasure = Self::new(record.id, &record.account, &record.by, record.erase, None)?;
        erasure.first_received_at = record.first_received_at;
        erasure.is_version_1 = is_version_1;
        if is_version_1 {
            erasure.grace = Period::default();
        }
        for (suffix, is_authenticated) in [(AUTHENTICATED_SUFFIX, true), (CLAIMED_SUFFIX, false)] {
            if let Some(actor) = record.by.strip_suffix(suffix).filter(|actor| !actor.is_empty()) {
                erasure.actor_id = actor.to_owned();
                erasure.is_actor_authenticated = Some(is_authenticated);
            }
        }
        // The floor is capped at the append time, so that a producer whose clock is ahead cannot delete future
        // entries.
        if let ErasureTarget::Before(floor_time) = &mut erasure.target {
            *floor_time = received_at.min(*floor_time);
        }
        Ok(erasure)
    }

    /// Serializes the erasure as the value of a record in the erasure topic.
    pub fn to_json(&self) -> String {
        let suffix = match self.is_actor_authenticated {
            Some(true) => AUTHENTICATED_SUFFIX,
            Some(false) => CLAIMED_SUFFIX,
            None => "",
        };
        let suffixed_actor_id = format!("{}{suffix}", self.actor_id);
        json!(ErasureRecord {
            version: (!self.is_version_1).then_some(RECORD_VERSION),
            first_received_at: self.first_received_at,
            id: self.id,
            account: self.account.clone(),
            by: suffixed_actor_id,
            erase: self.to_request()
        })
        .to_string()
    }

    /// Returns the erasure as `annal switch-log` republishes it. `received_at` is its append time in the old log. A
    /// record of version 1 remains unchanged, because its format has no `first_received_at`.
    #[must_use]
    pub fn into_republished(self, received_at: Time) -> Self {
        let first_received_at = self.first_received_at.map_or(received_at, |time| time.min(received_at));
        Self { first_received_at: (!self.is_version_1).then_some(first_received_at), ..self }
    }

    /// Returns a hash that is equal for all copies of the record.
    pub(crate) fn compute_digest(&self) -> u128 {
        let digest = Sha256::digest(json!([self.id, self.account, self.to_request()]).to_string());
        u128::from_be_bytes(*digest.first_chunk().expect("a SHA-256 digest has 32 bytes"))
    }

    /// Returns the request that produces this erasure.
    pub fn to_request(&self) -> ErasureRequest {
        let mut request = ErasureRequest { reason: Some(self.reason.clone()), ..ErasureRequest::default() };
        match &self.target {
            ErasureTarget::Entries { ids, redaction } => {
                request.ids = Some(ids.clone());
                request.all = Some(*redaction == RedactionLevel::All);
            }
            ErasureTarget::Before(floor_time) => {
                request.before = Some(floor_time.to_string());
                request.grace = (!self.is_version_1).then_some(self.grace);
                request.rule = self.rule_period;
            }
            ErasureTarget::Values(targets) => request.targets = Some(targets.clone()),
            ErasureTarget::Directive(directive) => request.directive = Some(directive.clone()),
            ErasureTarget::Reject(position) => request.reject = Some(position.clone().into()),
        }
        request
    }

    /// Returns the `type` of the erasure's notice.
    pub fn get_notice_type(&self) -> &'static str {
        match &self.target {
            ErasureTarget::Entries { .. } => "annal.redaction",
            ErasureTarget::Values(_) => "annal.value_redaction",
            ErasureTarget::Before(_) => "annal.floor",
            ErasureTarget::Reject(_) => "annal.purge",
            ErasureTarget::Directive(directive) => directive.get_notice_type(),
        }
    }

    /// Builds the notice: the entry that records the erasure's actor, target and reason.
    pub fn to_notice(&self) -> Entry {
        let mut actor = Reference::new("operator", &self.actor_id);
        // Lists show only an actor's name or ID. As a prefix, the label remains visible when a long name is truncated.
        if self.is_actor_authenticated == Some(false) {
            actor = actor.named(format!("claimed: {}", self.actor_id));
        }
        let mut details = json!(self.to_request());
        if let Some(is_authenticated) = self.is_actor_authenticated {
            details["actor_authenticated"] = is_authenticated.into();
        }
        // A verifier has only the notices, and must end the same grace periods as the stack.
        if let Some(first_received_at) = self.first_received_at {
            details["first_received_at"] = json!(first_received_at);
        }
        Entry::new(self.id, &self.account, self.get_notice_type())
            .actor(actor)
            .summary(&self.reason)
            .details(details)
    }
}

/// Returns whether `entry_copy` and `entry` are notices that differ at most in `details.first_received_at`.
pub(crate) fn is_republished_notice(entry_copy: &Entry, entry: &Entry) -> bool {
    let remove_append_time = |notice: &Entry| {
        let notice_details = notice.details.as_ref().filter(|_| notice.id.is_notice())?;
        let mut members: Map<String, Value> = serde_json::from_str(notice_details.as_str()).ok()?;
        members.remove("first_received_at");
        Some(notice.clone().details(Value::Object(members)))
    };
    remove_append_time(entry_copy)
        .zip(remove_append_time(entry))
        .is_some_and(|(notice_copy, notice)| notice_copy.is_json_equal(&notice))
}

/// Unless `is_satisfied`, returns the error that `field` violates `violated_rule`.
pub(crate) fn check_rule(
    is_satisfied: bool,
    field: &str,
    violated_rule: &str,
) -> Result<(), ValidationError> {
    if is_satisfied { Ok(()) } else { Err(ValidationError::field(field, violated_rule)) }
}
