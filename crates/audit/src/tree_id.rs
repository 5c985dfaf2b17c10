//! The identity of a tree, and the list of tree sizes that the routes accept.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use annal_shared::{Position, get_erasure_topic};

use crate::FormatError;
use crate::encoding::{decode_account, encode_account, impl_serde_with_text};

/// Identifies a tree. Its text form, `annal/ACCOUNT/TOPIC/PARTITION`, is the origin line of the tree's checkpoints.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TreeId {
    /// An account, or `*` for the erasures that apply to all accounts.
    pub account: String,
    pub topic: Arc<str>,
    pub partition: i32,
}

impl TreeId {
    /// Returns the ID of the tree that has `account`'s record at `position`.
    pub fn from_position(account: &str, position: &Position) -> Self {
        Self { account: account.to_owned(), topic: position.topic.clone(), partition: position.partition }
    }

    /// Returns whether the tree's leaves are notices.
    pub fn is_erasure_tree(&self) -> bool {
        self.topic.ends_with(&get_erasure_topic(""))
    }

    pub fn to_position(&self, offset: i64) -> Position {
        Position { topic: self.topic.clone(), partition: self.partition, offset }
    }
}

impl fmt::Display for TreeId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "annal/{}/{}/{}", encode_account(&self.account), self.topic, self.partition)
    }
}

impl FromStr for TreeId {
    type Err = FormatError;

    fn from_str(origin: &str) -> Result<Self, FormatError> {
        let parse_origin = || {
            let ["annal", account, topic, partition] = origin.split('/').collect::<Vec<_>>()[..] else {
                return None;
            };
            let position = format!("{topic}:{partition}:0").parse().ok()?;
            Some(Self::from_position(&decode_account(account)?, &position))
        };
        parse_origin()
            .filter(|tree_id| tree_id.to_string() == origin)
            .ok_or_else(|| FormatError::new("origin", "expected annal/ACCOUNT/TOPIC/PARTITION"))
    }
}

impl_serde_with_text!(TreeId);

/// The size of each of an account's trees; an absent tree is empty. Its text form is `ORIGIN:SIZE,ORIGIN:SIZE`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TreeSizes(pub BTreeMap<TreeId, u64>);

impl fmt::Display for TreeSizes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size_texts: Vec<_> = self.0.iter().map(|(tree_id, size)| format!("{tree_id}:{size}")).collect();
        formatter.write_str(&size_texts.join(","))
    }
}

impl FromStr for TreeSizes {
    type Err = FormatError;

    fn from_str(sizes_text: &str) -> Result<Self, FormatError> {
        let create_error = || FormatError::new("tree sizes", "expected ORIGIN:SIZE once for each tree");
        let mut tree_sizes = BTreeMap::new();
        for size_text in sizes_text.split_terminator(',') {
            let (origin, size) = size_text.rsplit_once(':').ok_or_else(create_error)?;
            if tree_sizes.insert(origin.parse()?, size.parse().map_err(|_| create_error())?).is_some() {
                return Err(create_error());
            }
        }
        Ok(Self(tree_sizes))
    }
}

impl_serde_with_text!(TreeSizes);
