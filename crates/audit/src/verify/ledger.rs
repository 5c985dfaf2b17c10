//! Determines from notices which erasures are in force, so that a deletion cannot pass as an erasure.

use std::collections::HashMap;

use annal_shared::proof::Blinding;
use annal_shared::retention::RetentionState;
use annal_shared::values::ProofLoss;
use annal_shared::{
    Entry, EntryId, Erasure, ErasureRequest, ErasureSet, Position, PositionedEntry, RedactionLevel, Time,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::finding::{Finding, FindingKind, FindingSink};
use super::scan::DisclosedNotice;
use super::served_entry::ProvedFields;
use crate::FormatError;

/// The erasure that an entry and its blinding value imply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct ErasureClaim {
    pub proved_fields: ProvedFields,
    pub is_marked_redacted: bool,
    pub has_unproved_fields: bool,
}

impl ErasureClaim {
    pub const NONE: Self =
        Self { proved_fields: ProvedFields::All, is_marked_redacted: false, has_unproved_fields: false };

    pub fn new(entry: &PositionedEntry, blinding: Blinding) -> Self {
        let proved_fields = ProvedFields::from(blinding);
        let has_unproved_fields = proved_fields.is_exceeded_by(&entry.entry);
        Self { proved_fields, is_marked_redacted: entry.redaction.is_some(), has_unproved_fields }
    }
}

/// The erasures in force after a sequence of notices. It omits cancelled floors, and what a legal hold has deferred.
#[derive(Clone, Debug, Default)]
pub struct ErasureLedger {
    retention_state: RetentionState,
    erasures: ErasureSet,
}

impl ErasureLedger {
    /// Applies `notices` in the order of the log, and reports each that is invalid.
    pub(super) fn from_notices(mut notices: Vec<DisclosedNotice>, findings: &mut FindingSink<'_>) -> Self {
        // After a switch of logs, the old topic's notices precede the new one's.
        let mut topic_start_times = HashMap::new();
        for DisclosedNotice { position, received_at, .. } in &notices {
            let start_time = topic_start_times.entry(position.topic.clone()).or_insert(*received_at);
            *start_time = (*received_at).min(*start_time);
        }
        notices.sort_by_cached_key(|notice| {
            (topic_start_times[&notice.position.topic], notice.position.clone())
        });
        let mut ledger = Self::default();
        for DisclosedNotice { notice, position, received_at } in notices {
            if let Err(error) = ledger.add_notice(&notice, received_at) {
                let finding = Finding::new(FindingKind::Invalid, error.to_string());
                findings.report_finding(finding.with_record(Some(notice.id), position));
            }
        }
        ledger
    }

    /// Applies the log's next notice, which a broker appended at `received_at`.
    pub fn add_notice(&mut self, notice: &Entry, received_at: Time) -> Result<(), FormatError> {
        let erasure = parse_notice(notice)
            .ok_or_else(|| FormatError::new("notice", "it describes no erasure that this version knows"))?;
        self.add_erasure(&erasure, received_at);
        Ok(())
    }

    /// Like [`Self::add_notice`], for a caller that has the erasure's record.
    pub fn add_erasure(&mut self, erasure: &Erasure, received_at: Time) {
        self.erasures.add_effects(&self.retention_state.apply_erasure(erasure, received_at));
    }

    /// Returns the time below which the entries of `account` are hidden or deleted.
    pub fn get_floor(&self, account: &str) -> Time {
        let floors = self.retention_state.get_floors(account);
        floors.hiding_floor.max(floors.deletion_floor)
    }

    /// Returns the time below which a stack may have deleted the entries of `account`.
    pub fn get_deletion_floor(&self, account: &str) -> Time {
        self.retention_state.get_floors(account).deletion_floor
    }

    pub fn is_expired(&self, account: &str, created_at: Time) -> bool {
        (Time::EPOCH..self.get_floor(account)).contains(&created_at)
    }

    pub fn is_purged(&self, account: &str, position: &Position) -> bool {
        self.erasures.is_purged(account, position)
    }

    /// Checks that an erasure in force accounts for every field of `entry` that `blinding` does not prove. The error
    /// describes the erasure that is missing.
    pub fn check_entry(&self, entry: &PositionedEntry, blinding: Blinding) -> Result<(), &'static str> {
        self.check_claim(
            &entry.entry.account,
            entry.entry.id,
            &entry.position,
            ErasureClaim::new(entry, blinding),
        )
    }

    pub(super) fn check_claim(
        &self,
        account: &str,
        id: EntryId,
        position: &Position,
        claim: ErasureClaim,
    ) -> Result<(), &'static str> {
        let proved_after_redaction = match self.erasures.get_redaction(account, id) {
            Some(RedactionLevel::All) => ProvedFields::Header,
            Some(RedactionLevel::Content) => ProvedFields::References,
            _ => ProvedFields::All,
        };
        let proved_after_value_redaction =
            self.get_fields_proved_after_value_redaction(account, id, position);
        if claim.is_marked_redacted != (claim.proved_fields != ProvedFields::All) {
            Err("its `redacted` member contradicts its blinding value")
        } else if claim.proved_fields > proved_after_redaction.max(proved_after_value_redaction) {
            Err("it is marked as redacted, but no redaction in force removes those fields")
        } else if claim.has_unproved_fields && claim.proved_fields > proved_after_value_redaction {
            Err("it has fields that its redaction removed, and that are therefore not proved")
        } else {
            Ok(())
        }
    }

    /// Returns the fields that remain proved after the value redactions of the record at `position`.
    pub(super) fn get_fields_proved_after_value_redaction(
        &self,
        account: &str,
        id: EntryId,
        position: &Position,
    ) -> ProvedFields {
        let targets = self.erasures.get_value_targets(account, id);
        match targets
            .filter_map(|target| target.get_proof_loss(|listed_position| listed_position == position))
            .max()
        {
            None => ProvedFields::All,
            Some(ProofLoss::Content) => ProvedFields::References,
            Some(ProofLoss::References) => ProvedFields::Header,
            Some(ProofLoss::Header) => ProvedFields::None,
        }
    }
}

/// Returns the erasure whose request is the `details` of `notice`.
fn parse_notice(notice: &Entry) -> Option<Erasure> {
    let mut request_members: Map<String, Value> =
        serde_json::from_str(notice.details.as_ref()?.as_str()).ok()?;
    request_members.remove("actor_authenticated");
    let first_received_at =
        request_members.remove("first_received_at").map(serde_json::from_value::<Time>).transpose().ok()?;
    let request: ErasureRequest = serde_json::from_value(request_members.into()).ok()?;
    // Only a floor of version 1 has no `grace`, and it takes effect at once.
    let is_version_1_floor = request.before.is_some() && request.grace.is_none();
    let mut erasure =
        Erasure::new(notice.id, &notice.account, &notice.actor.as_ref()?.id, request, None).ok()?;
    erasure.first_received_at = first_received_at;
    if is_version_1_floor {
        erasure.is_version_1 = true;
        erasure.grace = Default::default();
    }
    Some(erasure)
}
