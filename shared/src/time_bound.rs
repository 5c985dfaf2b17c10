//! The value of `since` or `until`: a time, or an age that the caller resolves against its clock.

use std::str::FromStr;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

use crate::{InvalidValue, Time};

/// A bound of a time range, as a user wrote it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TimeBound {
    Absolute(Time),
    /// The time that is this long before the present.
    Age(Duration),
}

impl TimeBound {
    pub fn is_age(self) -> bool {
        matches!(self, Self::Age(_))
    }

    /// Returns the bound's time. An age is subtracted from `now`, down to the Unix epoch.
    pub fn resolve_time(self, now: Time) -> Time {
        match self {
            Self::Absolute(time) => time,
            Self::Age(age) => {
                let age_millis = age.as_millis().try_into().unwrap_or(i64::MAX);
                Time::from_millis(now.millis().saturating_sub(age_millis)).max(Time::EPOCH)
            }
        }
    }
}

/// Parses an age such as `7d` or `1h30m`. Months and years are rejected, because their length varies.
fn parse_age(age_text: &str) -> Option<Duration> {
    let span = age_text.parse::<Span>().ok()?;
    let age = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    // jiff also accepts `01:30:00`, which a user would mean as a time of day. It parses `7d ago` as a
    // negative span, so the sign of `age` is dropped.
    (!age_text.contains(':') && !age_text.starts_with('+')).then(|| age.unsigned_abs())
}

impl FromStr for TimeBound {
    type Err = InvalidValue;

    fn from_str(bound_text: &str) -> Result<Self, InvalidValue> {
        const INVALID_FORMAT: InvalidValue = InvalidValue(
            "must be a date or a time, such as 2026-03-04 or 2026-03-04T05:06:07Z (in a URL, + is %2B), or an age in \
             s, m, h, d or w, such as 7d",
        );
        if bound_text == "now" {
            return Ok(Self::Age(Duration::ZERO));
        }
        let absolute_bound = Time::parse_bound(bound_text).ok().map(Self::Absolute);
        absolute_bound.or_else(|| parse_age(bound_text).map(Self::Age)).ok_or(INVALID_FORMAT)
    }
}
