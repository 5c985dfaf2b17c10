//! Access records: the entries of type `annal.access`, which record who read or exported an account's entries.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::macros::impl_named_enum;
use crate::query::{FieldCondition, QueryField, QueryNode, ValueTest};
use crate::{Entry, EntryFilter, EntryId, Field, Time};

/// The `type` of an access record.
pub const ACCESS_RECORD_TYPE: &str = "annal.access";
/// The gateway's route to which queriers post access records, as NDJSON.
pub const ACCESS_RECORDS_PATH: &str = "/v1/access-records";
/// A querier ends a request to [`ACCESS_RECORDS_PATH`] with the record with which it reaches this size.
pub const TARGET_ACCESS_BATCH_BYTES: usize = 512 * 1024;

/// `acc` in ASCII, with which the suffix of an access record's ID starts. Producers may use such IDs too.
const ID_MARKER: u128 = 0x61_63_63;
const ID_MARKER_MASK: u128 = 0xFF_FF_FF;
/// The number of suffix bits that follow `ID_MARKER`.
const ID_RANDOM_BITS: u32 = 56;

impl EntryId {
    /// Creates the ID of an access record, from `time` and the low bits of the random number `entropy`.
    pub fn new_access_record(time: Time, entropy: u64) -> Self {
        let random_bits = u128::from(entropy) & ((1 << ID_RANDOM_BITS) - 1);
        Self::from_parts(time, ID_MARKER << ID_RANDOM_BITS | random_bits)
    }

    /// Returns `false` if no access record can have this ID.
    pub fn may_be_access_record(self) -> bool {
        (self.as_u128() >> ID_RANDOM_BITS) & ID_MARKER_MASK == ID_MARKER
    }
}

impl Entry {
    pub fn is_access_record(&self) -> bool {
        self.kind == ACCESS_RECORD_TYPE
    }
}

impl EntryFilter {
    /// Returns whether the filter has an equality on [`ACCESS_RECORD_TYPE`]. A prefix or a negation does not count.
    pub fn names_access_record_type(&self) -> bool {
        let mut terms = self.term_groups.iter().flatten();
        terms.any(|term| term.field == Field::Type && term.value == ACCESS_RECORD_TYPE)
            || self.search_query.as_ref().is_some_and(|search_query| has_type_equality(search_query.root()))
    }
}

/// Returns whether `node` compares `type` with [`ACCESS_RECORD_TYPE`] outside every negation.
fn has_type_equality(node: &QueryNode) -> bool {
    match node {
        QueryNode::And(children) | QueryNode::Or(children) => children.iter().any(has_type_equality),
        QueryNode::Field(FieldCondition { field: QueryField::Type, test: ValueTest::Equal(type_name) }) => {
            type_name == ACCESS_RECORD_TYPE
        }
        QueryNode::Field(_) | QueryNode::Not(_) | QueryNode::Text(_) => false,
    }
}

/// Whether a querier's access records reach the log.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum AccessLogState {
    Recording,
    /// The last request to the gateway failed. Records are buffered.
    Failing,
    /// The querier has no gateway, and records nothing.
    Disabled,
    /// A value that was added after this version was built.
    Unknown,
}

impl_named_enum!(AccessLogState, Unknown);

/// The access log of the querier that responded.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AccessLogStatus {
    pub state: AccessLogState,
    /// The number of records that the gateway has not acknowledged yet.
    pub pending_records: u64,
    /// The number of records that have been lost since the querier started.
    pub dropped_records: u64,
}
