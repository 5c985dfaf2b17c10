//! `compare` and `verify`, which merge two streams of records in position order and report their differences.
//!
//! A stack that is ahead cannot be rewound, so the union of both sides' erasures is applied to each, and an
//! entry is treated as equal to a later copy. Each stack is checked separately for having chosen the correct
//! record as the entry (G4), in the scan that sorts its records.

mod catalogue;
mod consistency;
mod difference;
mod erasures;
mod id_check;
mod log;
mod range_reader;
mod record_digest;
mod scan;
mod segment_check;
mod segment_reader;
mod stack_reader;
mod tree_comparison;
mod trees;
mod unreadable;

use std::cmp::Ordering;
use std::sync::Arc;

use annal_audit::sorter::SortedItems;
use annal_kafka::KafkaSettings;
use annal_shared::ErasureSet;
use annal_store::Database;
use anyhow::{Result, ensure};

use self::difference::DifferenceReporter;
pub use self::difference::{CheckCounts, CheckObserver, Difference, DifferenceKind};
use self::log::LogReader;
use self::record_digest::{EncodedDigest, PositionKey, RecordDigest, RecordKind};
use self::scan::scan_stack;
use self::stack_reader::StackReader;
use self::tree_comparison::compare_trees;
use self::trees::check_trees;
use crate::progress::{NextOffsets, count_missing_offsets};

/// Compares two stacks at the positions that both have applied, and checks the internal consistency of each.
///
/// The result counts the offsets below `target_offsets` that either stack lacks: behind a load balancer, the
/// check may reach a different standby than the one whose progress was awaited.
pub async fn compare_stacks(
    first_database: &Database,
    second_database: &Database,
    target_offsets: &NextOffsets,
    observer: &mut dyn CheckObserver,
) -> Result<CheckCounts> {
    let (mut first_stack, mut second_stack) = tokio::try_join!(
        StackReader::open(first_database, "the first stack"),
        StackReader::open(second_database, "the second stack")
    )?;
    for (topic_key, topic) in &first_stack.topics {
        let is_same_topic = second_stack
            .topics
            .get(topic_key)
            .is_none_or(|second_topic| topic.has_identity(&second_topic.cluster_id, &second_topic.topic_id));
        ensure!(is_same_topic, "the stacks read two different topics that are both named `{}`", topic.name);
    }
    let mut all_erasures = first_stack.info.erasures.clone();
    all_erasures.extend(&second_stack.info.erasures);
    let all_erasures = Arc::new(all_erasures);
    let mut reporter = DifferenceReporter::new(observer, 2, second_stack.count_applied_offsets());
    reporter.counts.missing_offset_count =
        count_missing_offsets(target_offsets, &first_stack.progress, &second_stack.progress);
    compare_trees(&mut first_stack.connection, &mut second_stack.connection, &mut reporter).await?;
    let first_records =
        RecordSource::from_stack(first_database, first_stack, &all_erasures, &mut reporter).await?;
    let second_records =
        RecordSource::from_stack(second_database, second_stack, &all_erasures, &mut reporter).await?;
    compare_records(first_records, second_records, &all_erasures, &mut reporter).await?;
    Ok(reporter.counts)
}

/// Compares a stack with the records that Kafka retains and with its trees, and checks the stack's internal consistency.
pub async fn verify_stack(
    database: &Database,
    kafka_settings: &KafkaSettings,
    observer: &mut dyn CheckObserver,
) -> Result<CheckCounts> {
    let mut stack = StackReader::open(database, "the stack").await?;
    let mut reporter = DifferenceReporter::new(observer, 1, stack.count_applied_offsets());
    let (log_reader, all_erasures) = LogReader::open(kafka_settings, &mut stack, &mut reporter).await?;
    let stack_records = RecordSource::from_stack(database, stack, &all_erasures, &mut reporter).await?;
    compare_records(RecordSource::Log(log_reader), stack_records, &all_erasures, &mut reporter).await?;
    check_trees(database, &mut reporter).await?;
    Ok(reporter.counts)
}

/// One side of a check, which yields its records in position order.
enum RecordSource {
    Log(LogReader),
    Stack(Box<StackReader>, SortedItems<EncodedDigest>),
}

impl RecordSource {
    /// Scans `stack`, and reports its inconsistencies.
    async fn from_stack(
        database: &Database,
        mut stack: StackReader,
        all_erasures: &Arc<ErasureSet>,
        reporter: &mut DifferenceReporter<'_>,
    ) -> Result<Self> {
        let digests = scan_stack(database, &mut stack, all_erasures, reporter).await?;
        Ok(Self::Stack(Box::new(stack), digests))
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Log(_) => "the log",
            Self::Stack(stack, _) => stack.info.name,
        }
    }

    fn covers_position(&self, position_key: PositionKey) -> bool {
        match self {
            Self::Log(log_reader) => log_reader.covers_position(position_key),
            Self::Stack(stack, _) => stack.covers_position(position_key),
        }
    }

    /// Whether a damaged segment of this side may contain `record`.
    fn is_unreadable(&self, record: &RecordDigest) -> bool {
        matches!(self, Self::Stack(stack, _) if stack.unreadable_ranges.contains_position(&record.account, record.position_key))
    }

    async fn read_next_record(&mut self) -> Result<Option<RecordDigest>> {
        match self {
            Self::Log(log_reader) => log_reader.read_next_record().await,
            Self::Stack(stack, digests) => {
                Ok(digests.read_next_item()?.map(|digest| digest.into_record(&stack.info)))
            }
        }
    }
}

/// Merges both sides by position, and reports each record that is changed, missing or added. `reference` is the log
/// or the first stack.
async fn compare_records(
    mut reference: RecordSource,
    mut stack: RecordSource,
    all_erasures: &ErasureSet,
    reporter: &mut DifferenceReporter<'_>,
) -> Result<()> {
    let mut expected = reference.read_next_record().await?;
    let mut actual = stack.read_next_record().await?;
    loop {
        // `record` has the lower of the two positions. `order` is `Less` if only `reference` has it, and `Greater` if
        // only `stack` has it.
        let (order, record) = match (&expected, &actual) {
            (None, None) => return Ok(()),
            (Some(expected), Some(actual)) => {
                let order = expected.position_key.cmp(&actual.position_key);
                (order, if order.is_lt() { expected } else { actual })
            }
            (Some(expected), None) => (Ordering::Less, expected),
            (None, Some(actual)) => (Ordering::Greater, actual),
        };
        // A record at a position that its own side has not reached was not written by the creator, so it is
        // reported too.
        let is_checkable = match order {
            Ordering::Equal => true,
            Ordering::Less => {
                stack.covers_position(record.position_key) || !reference.covers_position(record.position_key)
            }
            Ordering::Greater => {
                reference.covers_position(record.position_key) || !stack.covers_position(record.position_key)
            }
        };
        let is_unreadable = (order.is_lt() && stack.is_unreadable(record))
            || (order.is_gt() && reference.is_unreadable(record));
        let difference = match (order, &expected) {
            _ if !is_checkable || is_unreadable => None,
            (Ordering::Equal, Some(expected)) => {
                describe_mismatch(expected, record, all_erasures).map(|differing_property| {
                    (
                        DifferenceKind::Changed,
                        format!(
                            "{differing_property} differs between {} and {}",
                            reference.name(),
                            stack.name()
                        ),
                    )
                })
            }
            (Ordering::Less, _) => Some((
                DifferenceKind::Missing,
                format!("is in {} and not in {}", reference.name(), stack.name()),
            )),
            _ => Some((
                DifferenceKind::Added,
                format!("is in {} and not in {}", stack.name(), reference.name()),
            )),
        };
        if let Some((kind, detail)) = difference {
            reporter.report_difference(record.to_difference(kind, detail));
        }
        if !is_checkable {
            reporter.counts.unchecked_count += 1;
        } else if !is_unreadable {
            reporter.counts.checked_count += 1;
        }
        reporter.advance_progress();
        if order.is_le() {
            expected = reference.read_next_record().await?;
        }
        if order.is_ge() {
            actual = stack.read_next_record().await?;
        }
    }
}

/// Describes what differs between two records at the same position, or returns `None` if they match.
fn describe_mismatch(
    first_record: &RecordDigest,
    second_record: &RecordDigest,
    all_erasures: &ErasureSet,
) -> Option<&'static str> {
    // A purge erases a later copy's bytes, but not those of the same record in a stack where it is still the
    // entry.
    let is_purged_copy = |record: &RecordDigest| {
        record.kind == RecordKind::Copy && all_erasures.is_purged(&record.account, &record.position())
    };
    let get_reject_reason = |record: &RecordDigest| {
        if let RecordKind::Reject(reason) = record.kind { Some(reason) } else { None }
    };
    if (&first_record.account, first_record.id, first_record.received_at)
        != (&second_record.account, second_record.id, second_record.received_at)
    {
        Some("its account, ID or time")
    } else if get_reject_reason(first_record) != get_reject_reason(second_record) {
        Some("whether or why it is rejected")
    } else if first_record.digest != second_record.digest
        && !is_purged_copy(first_record)
        && !is_purged_copy(second_record)
    {
        Some("its content")
    } else if matches!((&first_record.kind, &second_record.kind), (RecordKind::Entry(first_metadata), RecordKind::Entry(second_metadata)) if first_metadata != second_metadata)
    {
        Some("its redaction level")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_record(kind: RecordKind, digest_byte: u8) -> RecordDigest {
        RecordDigest {
            position_key: (1, 0, 7),
            topic: "audit".into(),
            received_at: annal_shared::Time::EPOCH,
            account: "acme".to_owned(),
            id: None,
            kind,
            digest: Some([digest_byte; 32]),
        }
    }

    #[test]
    fn describe_mismatch_treats_an_entry_and_an_identical_copy_as_equal() {
        let digest_byte = 1;
        let entry = create_record(RecordKind::Entry(None), digest_byte);
        let identical_copy = create_record(RecordKind::Copy, digest_byte);
        assert_eq!(describe_mismatch(&entry, &identical_copy, &ErasureSet::default()), None);
    }

    #[test]
    fn describe_mismatch_reports_different_digests() {
        let first_record = create_record(RecordKind::Copy, 1);
        let second_record = create_record(RecordKind::Copy, 2);
        assert_eq!(
            describe_mismatch(&first_record, &second_record, &ErasureSet::default()),
            Some("its content")
        );
    }
}
