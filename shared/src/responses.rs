//! Request and response bodies of the routes that read entries. The type parameter `E` is the type of a served
//! entry.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::macros::impl_named_enum;
use crate::{ReferenceKey, Time};

/// One page of a list of entries.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Entries<E> {
    pub entries: Vec<E>,
    /// The cursor of the next page. Null if and only if the list has ended.
    #[schema(required)]
    pub next_cursor: Option<String>,
    /// The likely mistakes in the filters. Present only if the first page is empty.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<String>,
}

/// One page of the list of accounts.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Accounts {
    pub accounts: Vec<Account>,
    /// The cursor of the next page. Null if and only if the list has ended.
    #[schema(required)]
    pub next_cursor: Option<String>,
}

/// An account that has at least one entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Account {
    pub name: String,
}

/// One page of the feed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Feed<E> {
    pub entries: Vec<E>,
    pub gaps: Vec<FeedGap>,
    pub next_cursor: String,
    /// Whether the page reaches the last record that the stack has applied.
    pub caught_up: bool,
}

/// An offset range that the feed skipped, because the stack does not have its records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FeedGap {
    pub topic: String,
    pub partition: i32,
    pub from_offset: i64,
    /// The exclusive end offset. Null if the stack switched to another topic.
    #[schema(required)]
    pub to_offset: Option<i64>,
}

/// A request for the first page of each of several timelines.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TimelinesRequest {
    /// 1 to 100 references.
    #[schema(min_items = 1, max_items = 100)]
    pub refs: Vec<ReferenceKey>,
    /// The maximum number of entries per timeline: 1 to 100, and 5 by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(minimum = 1, maximum = 100)]
    pub limit: Option<usize>,
}

/// The first page of each requested timeline.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Timelines<E> {
    /// The timelines, in the order of the request's `refs`.
    pub timelines: Vec<Timeline<E>>,
}

/// The first page of one timeline.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Timeline<E> {
    #[serde(rename = "ref")]
    pub reference: ReferenceKey,
    pub entries: Vec<E>,
    #[schema(required)]
    pub next_cursor: Option<String>,
}

/// Entry counts per time interval.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Stats {
    pub interval_seconds: u64,
    // The sum of the buckets' counts. `total` is a public JSON name.
    pub total: u64,
    /// The non-empty buckets, oldest first.
    pub buckets: Vec<Bucket>,
    /// The likely mistakes in the filters. Present only if `total` is 0.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<String>,
}

/// The number of entries in one time interval.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Bucket {
    pub start: Time,
    pub count: u64,
    /// The count for each value of the `group_by` field. Absent without `group_by`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub groups: Option<BTreeMap<String, u64>>,
}

/// The file format of an export.
///
/// The enum is exhaustive, so that a new format does not compile without its writer and its truncation marker.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case")]
pub enum ExportFormat {
    Ndjson,
    Csv,
    Parquet,
}

impl_named_enum!(ExportFormat);
