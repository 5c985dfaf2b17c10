//! The feed cursor: an offset for each partition of each topic. It is valid in every region.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::str::FromStr;

use annal_shared::{InvalidValue, Position};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::read::{PartitionState, StackState};
use crate::rows::compute_topic_key;

/// The seed of the checksum. Clients store cursors, so a new format needs a new version, and this one must
/// stay readable.
const FORMAT_VERSION: u64 = 1;
/// An offset past every record, for a partition of a topic that the stack no longer consumes.
pub(super) const CLOSED_PARTITION_OFFSET: i64 = i64::MAX;

/// A topic key and a partition number.
pub(super) type PartitionKey = (i32, i32);

/// The next offset to read in each partition. A partition that is absent has offset 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FeedCursor(BTreeMap<PartitionKey, i64>);

pub(super) fn get_partition_key(partition: &PartitionState) -> PartitionKey {
    (compute_topic_key(&partition.topic), partition.partition)
}

impl FeedCursor {
    /// Returns the cursor that follows every record that the stack has applied.
    pub fn from_applied_offsets(state: &StackState) -> Self {
        let mut cursor = Self::default();
        for partition in &state.partitions {
            let offset = if partition.is_current { partition.next_offset } else { CLOSED_PARTITION_OFFSET };
            cursor.raise_offset(get_partition_key(partition), offset);
        }
        cursor
    }

    /// Estimates the cursor's memory use, which exceeds that of an entry if there are many partitions.
    pub fn memory_bytes(&self) -> usize {
        // The factor 2 allows for B-tree nodes that are half empty.
        2 * self.0.len() * size_of::<(PartitionKey, i64)>()
    }

    /// Whether this cursor is at or past `other_cursor` in every partition.
    pub fn covers(&self, other_cursor: &Self) -> bool {
        other_cursor.0.iter().all(|(partition_key, offset)| self.get_offset(*partition_key) >= *offset)
    }

    /// Whether the record at `position` precedes this cursor.
    pub fn has_passed(&self, position: &Position) -> bool {
        self.get_offset((compute_topic_key(&position.topic), position.partition)) > position.offset
    }

    pub fn advance_past(&mut self, position: &Position) {
        self.raise_offset((compute_topic_key(&position.topic), position.partition), position.offset + 1);
    }

    /// Raises each partition's offset to at least that of `other_cursor`.
    pub fn advance_to(&mut self, other_cursor: &Self) {
        for (partition_key, offset) in &other_cursor.0 {
            self.raise_offset(*partition_key, *offset);
        }
    }

    /// Formats the topic keys, partitions and offsets as PostgreSQL array literals. Returns `None` for an
    /// empty cursor.
    pub(in crate::read) fn format_sql_arrays(&self) -> Option<[String; 3]> {
        if self.0.is_empty() {
            return None;
        }
        let mut columns: [Vec<String>; 3] = Default::default();
        for ((topic_key, partition), offset) in &self.0 {
            columns[0].push(topic_key.to_string());
            columns[1].push(partition.to_string());
            columns[2].push(offset.to_string());
        }
        Some(columns.map(|values| format!("{{{}}}", values.join(","))))
    }

    pub(super) fn get_offset(&self, partition_key: PartitionKey) -> i64 {
        self.0.get(&partition_key).copied().unwrap_or(0)
    }

    /// Sets the partition's offset to `offset`, unless it is already higher.
    pub(super) fn raise_offset(&mut self, partition_key: PartitionKey, offset: i64) {
        if offset > self.get_offset(partition_key) {
            self.0.insert(partition_key, offset);
        }
    }

    /// Returns `(partition_key, start_offset, end_offset)` for each partition in which `end_cursor` is
    /// ahead.
    pub(super) fn get_ranges_to(&self, end_cursor: &Self) -> Vec<(PartitionKey, i64, i64)> {
        end_cursor
            .0
            .iter()
            .map(|(partition_key, end_offset)| (*partition_key, self.get_offset(*partition_key), *end_offset))
            .filter(|(_, start_offset, end_offset)| start_offset < end_offset)
            .collect()
    }
}

/// The checksum prevents a truncated cursor from being parsed as an earlier one.
fn compute_checksum(bytes: &[u8]) -> [u8; 4] {
    (xxh3_64_with_seed(bytes, FORMAT_VERSION) as u32).to_be_bytes()
}

/// The text form is `f`, then the Base64 of hexadecimal text such as `1a2b3c4d:0=7f,3=1c 5e6f7a8b:0=2`
/// followed by its checksum.
impl fmt::Display for FeedCursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut cursor_text = String::new();
        let mut previous_topic_key = None;
        for ((topic_key, partition), offset) in &self.0 {
            match previous_topic_key.replace(topic_key) {
                Some(previous_key) if previous_key == topic_key => cursor_text.push(','),
                Some(_) => write!(cursor_text, " {topic_key:x}:")?,
                None => write!(cursor_text, "{topic_key:x}:")?,
            }
            write!(cursor_text, "{partition:x}={offset:x}")?;
        }
        let mut bytes = cursor_text.into_bytes();
        bytes.extend(compute_checksum(&bytes));
        // Base64 can start with `-`, which a command line would parse as an option.
        write!(formatter, "f{}", URL_SAFE_NO_PAD.encode(bytes))
    }
}

impl FromStr for FeedCursor {
    type Err = InvalidValue;

    fn from_str(cursor_text: &str) -> Result<Self, InvalidValue> {
        let parse_cursor = || {
            let bytes = URL_SAFE_NO_PAD.decode(cursor_text.strip_prefix('f')?).ok()?;
            let (body, _) =
                bytes.split_last_chunk().filter(|(body, checksum)| compute_checksum(body) == **checksum)?;
            let mut cursor = Self::default();
            for topic_text in str::from_utf8(body).ok()?.split_whitespace() {
                let (key_text, partitions_text) = topic_text.split_once(':')?;
                let topic_key = u32::from_str_radix(key_text, 16).ok()? as i32;
                for partition_text in partitions_text.split(',') {
                    let (partition, offset) = partition_text.split_once('=')?;
                    let partition = i32::from_str_radix(partition, 16).ok()?;
                    let offset = i64::from_str_radix(offset, 16).ok()?;
                    cursor.raise_offset((topic_key, partition), offset);
                }
            }
            Some(cursor)
        };
        parse_cursor().ok_or(InvalidValue(
            "must be `now`, or the complete `next_cursor` of an earlier page of the feed",
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_cursor(offsets: &[(PartitionKey, i64)]) -> FeedCursor {
        FeedCursor(offsets.iter().copied().collect())
    }

    #[test]
    fn from_str_parses_the_text_that_display_writes() {
        let cursor = create_cursor(&[((-5, 0), 127), ((-5, 3), 28), ((9, 0), CLOSED_PARTITION_OFFSET)]);
        for cursor in [cursor, FeedCursor::default()] {
            assert_eq!(cursor.to_string().parse::<FeedCursor>().ok(), Some(cursor));
        }
    }

    #[test]
    fn from_str_rejects_every_truncation() {
        let cursor_text = create_cursor(&[((7, 0), 4096), ((7, 1), 12)]).to_string();
        for prefix_length in 0..cursor_text.len() {
            assert!(
                cursor_text[..prefix_length].parse::<FeedCursor>().is_err(),
                "expected an error for the first {prefix_length} bytes of {cursor_text}"
            );
        }
    }

    #[test]
    fn advance_to_keeps_the_higher_offset_of_each_partition() {
        let mut cursor = create_cursor(&[((1, 0), 10), ((1, 1), 5)]);
        let other_cursor = create_cursor(&[((1, 0), 3), ((1, 2), 8)]);
        assert!(!cursor.covers(&other_cursor));
        cursor.advance_to(&other_cursor);
        assert_eq!(cursor, create_cursor(&[((1, 0), 10), ((1, 1), 5), ((1, 2), 8)]));
        assert!(cursor.covers(&other_cursor));
    }

    #[test]
    fn get_ranges_to_omits_partitions_that_are_not_behind() {
        let start_cursor = create_cursor(&[((1, 0), 10), ((1, 1), 5)]);
        let end_cursor = create_cursor(&[((1, 0), 10), ((1, 1), 6), ((1, 2), 8)]);
        assert_eq!(start_cursor.get_ranges_to(&end_cursor), [((1, 1), 5, 6), ((1, 2), 0, 8)]);
    }
}
