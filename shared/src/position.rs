//! Positions of records in the log, and validation of topic names.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::InvalidValue;

const ERASURE_TOPIC_SUFFIX: &str = ".redactions";
/// Kafka's limit on the length of a topic name.
const MAX_TOPIC_BYTES: usize = 249;

/// Returns the name of the topic that contains the erasures for `entry_topic`.
pub fn get_erasure_topic(entry_topic: &str) -> String {
    format!("{entry_topic}{ERASURE_TOPIC_SUFFIX}")
}

fn is_topic_name(name: &str) -> bool {
    (1..=MAX_TOPIC_BYTES).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

/// Checks that both `name` and the name of its erasure topic are valid Kafka topic names.
pub fn check_topic(name: &str) -> Result<(), InvalidValue> {
    if name.ends_with(ERASURE_TOPIC_SUFFIX) {
        Err(InvalidValue("must name the entry topic; names that end in `.redactions` are for erasures"))
    } else if matches!(name, "" | "." | "..") || !is_topic_name(&get_erasure_topic(name)) {
        Err(InvalidValue("must be 1 to 238 letters, digits, dots, dashes and underscores"))
    } else {
        Ok(())
    }
}

/// The location of a record, formatted as `topic:partition:offset`. It identifies the same record in every region.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub topic: Arc<str>,
    pub partition: i32,
    pub offset: i64,
}

impl fmt::Display for Position {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}:{}", self.topic, self.partition, self.offset)
    }
}

impl FromStr for Position {
    type Err = InvalidValue;

    fn from_str(position_text: &str) -> Result<Self, InvalidValue> {
        position_text
            .parse::<PositionSpec>()?
            .to_position(None)
            .ok_or(InvalidValue("must be topic:partition:offset"))
    }
}

crate::macros::impl_serde_as_text!(Position);

/// A position in user input, which may omit the topic: `partition:offset` refers to the current entry topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PositionSpec {
    topic: Option<Arc<str>>,
    partition: i32,
    offset: i64,
}

impl PositionSpec {
    /// Returns the full position, or `None` if the topic was omitted and `default_topic` is `None`.
    pub fn to_position(&self, default_topic: Option<&str>) -> Option<Position> {
        let topic = self.topic.clone().or_else(|| default_topic.map(Arc::from))?;
        Some(Position { topic, partition: self.partition, offset: self.offset })
    }
}

impl From<Position> for PositionSpec {
    fn from(position: Position) -> Self {
        Self { topic: Some(position.topic), partition: position.partition, offset: position.offset }
    }
}

impl FromStr for PositionSpec {
    type Err = InvalidValue;

    fn from_str(position_text: &str) -> Result<Self, InvalidValue> {
        const INVALID_FORMAT: InvalidValue =
            InvalidValue("must be topic:partition:offset, or partition:offset");
        // The parts are read from right to left: the offset, the partition, and the optional topic.
        let mut position_parts = position_text.trim().rsplitn(3, ':');
        let offset = position_parts
            .next()
            .and_then(|offset_text| offset_text.parse().ok())
            .filter(|offset| *offset >= 0);
        let partition = position_parts
            .next()
            .and_then(|partition_text| partition_text.parse().ok())
            .filter(|partition| *partition >= 0);
        let topic = position_parts.next();
        if topic.is_some_and(|topic| !is_topic_name(topic)) {
            return Err(INVALID_FORMAT);
        }
        Ok(Self {
            topic: topic.map(Arc::from),
            partition: partition.ok_or(INVALID_FORMAT)?,
            offset: offset.ok_or(INVALID_FORMAT)?,
        })
    }
}

impl fmt::Display for PositionSpec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(topic) = &self.topic {
            write!(formatter, "{topic}:")?;
        }
        write!(formatter, "{}:{}", self.partition, self.offset)
    }
}

crate::macros::impl_serde_as_text!(PositionSpec);

/// The highest offset of each partition. Its string form is a valid value of the `at_least` parameter.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Positions(BTreeMap<(Arc<str>, i32), i64>);

impl Positions {
    /// Adds `position`, unless its partition already has a higher offset.
    pub fn insert(&mut self, position: Position) {
        let highest_offset = self.0.entry((position.topic, position.partition)).or_default();
        *highest_offset = position.offset.max(*highest_offset);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = Position> {
        self.0.iter().map(|((topic, partition), offset)| Position {
            topic: topic.clone(),
            partition: *partition,
            offset: *offset,
        })
    }
}

impl Extend<Position> for Positions {
    fn extend<I: IntoIterator<Item = Position>>(&mut self, positions: I) {
        positions.into_iter().for_each(|position| self.insert(position));
    }
}

impl FromIterator<Position> for Positions {
    fn from_iter<I: IntoIterator<Item = Position>>(positions: I) -> Self {
        let mut highest_positions = Self::default();
        highest_positions.extend(positions);
        highest_positions
    }
}

impl fmt::Display for Positions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.iter().map(|position| position.to_string()).collect::<Vec<_>>().join(","))
    }
}

impl FromStr for Positions {
    type Err = InvalidValue;

    fn from_str(positions_text: &str) -> Result<Self, InvalidValue> {
        positions_text.split_terminator(',').map(str::parse).collect()
    }
}

crate::macros::impl_serde_as_text!(Positions);
