//! Timestamps with millisecond precision.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::Timestamp;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use crate::InvalidValue;

/// Milliseconds since the Unix epoch, formatted as RFC 3339 in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

const NANOS_PER_MILLI: i128 = 1_000_000;

impl Time {
    pub const EPOCH: Self = Self(0);
    /// A sentinel for comparisons only. It is later than every floor, and has no RFC 3339 form.
    pub const MAX: Self = Self(i64::MAX);

    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    pub const fn millis(self) -> i64 {
        self.0
    }

    /// Returns the duration from `earlier_time` to `self`, or zero if `earlier_time` is after `self`.
    pub fn duration_since(self, earlier_time: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier_time.0).try_into().unwrap_or(0))
    }

    /// Converts a space-separated UTC offset, as in Ruby's `20:50:37 +0000` or `20:50:37 UTC`, to RFC 3339 syntax.
    pub fn normalize_offset(time_text: &str) -> String {
        match time_text.trim().rsplit_once(' ').filter(|(time, _)| time.contains(':')) {
            Some((time, "UTC" | "Z")) => format!("{time}Z"),
            Some((time, offset)) if offset.starts_with(['+', '-']) => format!("{time}{offset}"),
            _ => time_text.trim().to_owned(),
        }
    }

    /// Parses a bound of a time range from user input. A date, or a time without an offset, is interpreted as UTC.
    ///
    /// Rounds up to a millisecond boundary, so that `since` and `until` select the same entries as the exact time
    /// would.
    pub fn parse_bound(time_text: &str) -> Result<Self, InvalidValue> {
        const INVALID_FORMAT: InvalidValue = InvalidValue(
            "must be a date or a time, such as 2026-03-04 or 2026-03-04T05:06:07Z (in a URL, + is %2B)",
        );
        let time_text = Self::normalize_offset(time_text);
        let pieces = Pieces::parse(&time_text).map_err(|_| INVALID_FORMAT)?;
        if pieces.offset().is_none() && pieces.time_zone_annotation().is_some() {
            return Err(INVALID_FORMAT);
        }
        let local_time = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        // `Timestamp` is avoided because its range ends one day before 9999-12-31, a common value for "no upper
        // bound".
        let offset = pieces.to_numeric_offset().unwrap_or(Offset::UTC).duration_since(Offset::UTC);
        let duration_since_epoch = local_time.duration_since(jiff::civil::date(1970, 1, 1).into()) - offset;
        Ok(Self((duration_since_epoch.as_nanos() + NANOS_PER_MILLI - 1).div_euclid(NANOS_PER_MILLI) as i64))
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64)
    }
}

impl FromStr for Time {
    type Err = InvalidValue;

    fn from_str(time_text: &str) -> Result<Self, InvalidValue> {
        let timestamp: Timestamp = time_text.parse().map_err(|_| {
            InvalidValue("must be an RFC 3339 time with an offset, such as 2026-03-04T05:06:07Z")
        })?;
        Ok(Self(timestamp.as_nanosecond().div_euclid(NANOS_PER_MILLI) as i64))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // An ID can encode a year after 9999, which RFC 3339 cannot represent.
        let nearest_limit = if self.0 < 0 { Timestamp::MIN } else { Timestamp::MAX };
        write!(formatter, "{:.3}", Timestamp::from_millisecond(self.0).unwrap_or(nearest_limit))
    }
}

crate::macros::impl_serde_as_text!(Time);
