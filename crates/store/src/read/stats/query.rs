//! The parameters of a stats query, and the limits that it can exceed.

use std::fmt::Write;
use std::str::FromStr;
use std::time::Duration;

use annal_shared::query::QueryField;
use annal_shared::{Entry, EntryFilter, Field, Interval, InvalidValue};
use jiff::tz::TimeZone;

use crate::read::index::TermRange;
use crate::segment::terms;

/// The default of [`StatsQuery::timeout`].
pub const STATS_TIMEOUT: Duration = Duration::from_secs(25);

/// A request to count the entries of `account` that match `filter`.
#[derive(Clone, Debug)]
pub struct StatsQuery {
    pub account: String,
    pub filter: EntryFilter,
    pub interval: Interval,
    /// The time zone in which buckets are aligned.
    pub time_zone: TimeZone,
    pub group_by: Option<GroupField>,
    /// If set, only this many groups are returned: those with the most entries over all buckets.
    pub top_group_count: Option<usize>,
    /// The time after which no further batch of entries is read, and the query fails.
    pub timeout: Duration,
}

impl StatsQuery {
    /// Creates a query for only the total.
    pub fn new(account: String, filter: EntryFilter) -> Self {
        Self {
            account,
            filter,
            interval: Interval::All,
            time_zone: TimeZone::UTC,
            group_by: None,
            top_group_count: None,
            timeout: STATS_TIMEOUT,
        }
    }
}

/// The field whose values are the groups.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum GroupField {
    /// A field that has its own terms in the search index.
    Indexed(Field),
    /// `context.ip`, whose addresses are in the search index too.
    Ip,
    /// A field or path whose values are only in the entries.
    Unindexed(QueryField),
    /// The account's name, for a query over several accounts.
    Account,
}

impl GroupField {
    /// Whether the values have the form `type:id`.
    pub(super) fn is_reference(&self) -> bool {
        match self {
            Self::Indexed(field) => {
                field.as_str().parse().is_ok_and(|field: QueryField| field.is_reference())
            }
            Self::Unindexed(field) => field.is_reference(),
            Self::Ip | Self::Account => false,
        }
    }

    /// Whether the groups can be counted from the search index, without loading entries.
    pub(super) fn is_indexed(&self) -> bool {
        match self {
            Self::Indexed(field) => !terms::is_abbreviated_field(*field),
            Self::Ip => true,
            Self::Unindexed(_) | Self::Account => false,
        }
    }

    /// Returns the ranges of the search index that have this field's values.
    pub(super) fn list_term_ranges(&self) -> Vec<TermRange> {
        match self {
            Self::Indexed(field) => vec![TermRange::from_prefix(terms::encode_value_prefix(*field, ""))],
            Self::Ip => vec![TermRange::new(
                vec![terms::IPV4_TAG],
                vec![terms::IP_TEXT_TAG, terms::PREFIX_UPPER_BOUND],
            )],
            Self::Unindexed(_) | Self::Account => Vec::new(),
        }
    }

    /// Replaces `value` with the group of `term`, which is in one of [`Self::list_term_ranges`].
    pub(super) fn decode_term(&self, term: &[u8], value: &mut String) {
        value.clear();
        match self {
            Self::Indexed(field) => _ = write!(value, "{}", terms::decode_value(*field, term)),
            _ => terms::decode_ip(term, value),
        }
    }

    /// Calls `visit` with each value of this field in `entry`. A value may be repeated.
    pub(super) fn visit_values(&self, entry: &Entry, mut visit: impl FnMut(&str)) {
        match self {
            Self::Indexed(field) => entry
                .iter_filter_terms()
                .filter(|term| term.field == *field)
                .for_each(|term| visit(&term.to_string())),
            // The text of `ip` may have a port, a list or any notation, which would split one address's count.
            Self::Ip if entry.iter_ip_addresses().next().is_some() => {
                entry.iter_ip_addresses().for_each(|address| visit(&address.to_string()));
            }
            Self::Ip => QueryField::Ip.visit_values(entry, &mut visit),
            Self::Unindexed(field) => field.visit_values(entry, &mut visit),
            Self::Account => visit(&entry.account),
        }
    }
}

impl FromStr for GroupField {
    type Err = InvalidValue;

    fn from_str(field_name: &str) -> Result<Self, InvalidValue> {
        if field_name == "account" {
            return Ok(Self::Account);
        }
        if let Ok(field) = field_name.parse() {
            return Ok(Self::Indexed(field));
        }
        field_name
            .parse()
            .map(|field| if field == QueryField::Ip { Self::Ip } else { Self::Unindexed(field) })
    }
}

/// The limit that a stats query exceeded. It is exhaustive, so that the querier cannot omit the response for
/// a new limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatsLimitExceeded {
    /// The result has more than `MAX_BUCKET_COUNT` buckets.
    Buckets,
    /// The buckets of the result together have more than `MAX_GROUP_COUNT` groups.
    Groups,
    /// The groups need more than `MAX_GROUP_BYTES`, during counting or in the result.
    Memory,
    /// [`StatsQuery::timeout`] expired.
    Timeout,
}
