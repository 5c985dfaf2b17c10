//! A constant-size summary of one database copy's progress, by which standbys and restored copies are
//! compared.

use std::str::FromStr;
use std::time::Duration;

use annal_shared::{Role, Time};

use super::StackState;
use crate::{Result, StoreError};

/// A copy may serve if it was last verified at most this long before `server_started_at` (G7). The tolerance
/// allows for a quick restart, and for clock skew between a primary and its standbys.
const RESTART_TOLERANCE_MILLIS: i64 = 10_000;
/// A copy with fewer erasures than a watermark supersedes it only if it was confirmed this much later. The
/// missing erasures are then no longer in the log, as after the loss of a Kafka cluster.
const LOG_REPLACEMENT_MARGIN_MILLIS: i64 = 5_000;
/// A standby stops serving when it has replayed no creator's activity for this long (G7).
const MAX_STANDBY_IDLE_TIME: Duration = Duration::from_mins(15);

/// A summary of the records that a database copy has applied. A primary and its standbys replay one WAL, so
/// each field only increases along their shared history. The derived order is the order of that history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Watermark {
    /// When a creator last confirmed that this copy had applied the entire erasure topic.
    pub confirmed_at: Time,
    /// The sum of `next_offset + 1` over all partitions, so that adding a partition also increases it.
    pub record_count: i64,
    /// The same sum over the partitions of erasure topics.
    pub erasure_count: i64,
    /// Whether the copy has reached the end of the log since it was created or restored.
    pub has_caught_up: bool,
}

impl Watermark {
    /// Computes the `erasure_count` of a copy from its `state`.
    pub fn count_erasures(state: &StackState) -> i64 {
        let erasure_partitions = state.partitions.iter().filter(|partition| partition.role == Role::Erasures);
        erasure_partitions.map(|partition| partition.next_offset + 1).sum()
    }

    /// Whether a reader that has read the watermark `observed_watermark` may read this copy. A restored
    /// database has fewer records than its predecessor until it has caught up. If it still has fewer then,
    /// the log has lost them.
    pub(super) fn covers(&self, observed_watermark: &Self) -> bool {
        let confirmation_lead_millis = self.confirmed_at.millis() - observed_watermark.confirmed_at.millis();
        if self.erasure_count < observed_watermark.erasure_count {
            return confirmation_lead_millis > LOG_REPLACEMENT_MARGIN_MILLIS;
        }
        self.record_count >= observed_watermark.record_count
            || (confirmation_lead_millis > 0 && self.has_caught_up)
    }
}

/// The progress of the database copy that one connection reads.
#[derive(Clone, Copy, Debug, Default)]
pub struct CopyProgress {
    pub watermark: Watermark,
    pub server_started_at: Time,
    pub is_standby: bool,
    /// Whether this is a standby that has been idle for over [`MAX_STANDBY_IDLE_TIME`]. Its replication may
    /// be broken, and its primary may have erased entries that it still stores.
    pub is_stale_standby: bool,
}

/// Parses the result of the SQL function `get_copy_progress`. It is one column, because a read's first
/// statement repeats it in every row.
impl FromStr for CopyProgress {
    type Err = StoreError;

    fn from_str(progress_text: &str) -> Result<Self> {
        Self::parse_fields(progress_text)
            .ok_or_else(|| StoreError::Corrupt(format!("the database's progress `{progress_text}`")))
    }
}

impl CopyProgress {
    /// The SQL condition that the column `copy_progress` is of an epoch that has applied its erasures.
    pub(super) const HAS_APPLIED_ERASURES: &str = "copy_progress LIKE 'true %'";

    fn parse_fields(progress_text: &str) -> Option<Self> {
        let parse_time = |field: &str| field.parse().ok().map(Time::from_millis);
        // The first field is tested in SQL, by `HAS_APPLIED_ERASURES`.
        let mut fields = progress_text.split(' ').skip(1);
        let has_caught_up = fields.next()?.parse().ok()?;
        let record_count = fields.next()?.parse().ok()?;
        let erasure_count = fields.next()?.parse().ok()?;
        let confirmed_at = parse_time(fields.next()?)?;
        let server_started_at = parse_time(fields.next()?)?;
        let standby_idle_time = match (fields.next(), fields.next()) {
            (Some(last_activity_at), Some(now)) => {
                Some(parse_time(now)?.duration_since(parse_time(last_activity_at)?))
            }
            // A primary has neither field. A server that is promoted during the call has only the current time.
            _ => None,
        };
        Some(Self {
            watermark: Watermark { confirmed_at, record_count, erasure_count, has_caught_up },
            server_started_at,
            is_standby: standby_idle_time.is_some(),
            is_stale_standby: standby_idle_time.is_some_and(|idle_time| idle_time > MAX_STANDBY_IDLE_TIME),
        })
    }

    /// Whether a check at `checked_at` is also valid for this run of the server. After a longer interval,
    /// the server may have been started on an old copy of its files.
    pub fn is_valid_since_start(&self, checked_at: Time) -> bool {
        checked_at.millis() >= self.server_started_at.millis() - RESTART_TOLERANCE_MILLIS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_watermark(confirmed_millis: i64, record_count: i64, erasure_count: i64) -> Watermark {
        Watermark {
            confirmed_at: Time::from_millis(confirmed_millis),
            record_count,
            erasure_count,
            has_caught_up: true,
        }
    }

    #[test]
    fn covers_rejects_a_copy_that_lacks_a_record_or_an_erasure() {
        let observed_watermark = create_watermark(1000, 50, 5);
        assert!(observed_watermark.covers(&observed_watermark));
        assert!(!create_watermark(1000, 49, 5).covers(&observed_watermark));
        assert!(!create_watermark(1500, 90, 4).covers(&observed_watermark));
    }

    #[test]
    fn covers_accepts_a_restored_copy_once_a_creator_has_confirmed_it() {
        let observed_watermark = create_watermark(1000, 50, 5);
        assert!(create_watermark(1001, 10, 5).covers(&observed_watermark));
        assert!(!create_watermark(6000, 10, 1).covers(&observed_watermark));
        assert!(create_watermark(6001, 10, 1).covers(&observed_watermark));
    }

    #[test]
    fn covers_rejects_a_restored_copy_that_is_still_catching_up() {
        let observed_watermark = create_watermark(1000, 50, 5);
        assert!(
            !Watermark { has_caught_up: false, ..create_watermark(2000, 49, 5) }.covers(&observed_watermark)
        );
        assert!(
            Watermark { has_caught_up: false, ..create_watermark(2000, 50, 5) }.covers(&observed_watermark)
        );
    }

    /// The fields are `erasures_applied`, `has_caught_up`, `record_count`, `erasure_count`, `confirmed_at` and
    /// `server_started_at`. A standby appends `last_activity_at` and `now`.
    #[test]
    fn from_str_parses_the_progress_of_a_primary() {
        let copy_progress: CopyProgress = "true true 50 5 1000 700".parse().unwrap();
        assert_eq!(copy_progress.watermark, create_watermark(1000, 50, 5));
        assert_eq!(copy_progress.server_started_at, Time::from_millis(700));
        assert!(!copy_progress.is_standby && !copy_progress.is_stale_standby);
        assert!("true true 50 5 1000".parse::<CopyProgress>().is_err());
    }

    #[test]
    fn from_str_treats_a_server_promoted_during_the_call_as_a_primary() {
        let copy_progress: CopyProgress = "false true 50 5 1000 700 2000".parse().unwrap();
        assert!(!copy_progress.is_standby);
    }

    #[test]
    fn from_str_marks_a_standby_as_stale_after_15_idle_minutes() {
        for (now_millis, is_stale) in [(0, false), (902_000, false), (902_001, true)] {
            let copy_progress: CopyProgress =
                format!("true true 50 5 1000 700 2000 {now_millis}").parse().unwrap();
            assert!(copy_progress.is_standby);
            assert_eq!(copy_progress.is_stale_standby, is_stale, "now_millis is {now_millis}");
        }
    }

    #[test]
    fn is_valid_since_start_tolerates_ten_seconds() {
        let copy_progress =
            CopyProgress { server_started_at: Time::from_millis(60_000), ..CopyProgress::default() };
        assert!(copy_progress.is_valid_since_start(Time::from_millis(50_000)));
        assert!(!copy_progress.is_valid_since_start(Time::from_millis(49_999)));
    }
}
