//! Response bodies of the routes that complete the field names and values of a query.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The field names that start with a prefix.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FieldCompletions {
    /// The built-in fields, and then the paths into `details`, most frequent first.
    pub fields: Vec<FieldCompletion>,
    /// Whether the paths are from only the newest of the matching entries.
    #[serde(rename = "sampled")]
    pub is_sampled: bool,
}

/// A field of the query language.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FieldCompletion {
    /// The name in the syntax of `q` and `group_by`.
    pub name: String,
}

/// The values of one field that start with a prefix.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ValueCompletions {
    /// The values, most frequent first.
    pub values: Vec<ValueCompletion>,
    /// Whether the values and counts are from only the newest of the matching entries.
    #[serde(rename = "sampled")]
    pub is_sampled: bool,
}

/// A value, and the number of entries that have it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ValueCompletion {
    /// The value, without the quotes that `q` may require.
    pub value: String,
    pub count: u64,
}
