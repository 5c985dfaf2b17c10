//! Parses and formats timestamps in the forms that PagerDuty's clients use.

use std::str::FromStr;

use annal_shared::{InvalidValue, Time, parse_time_zone};
use jiff::Timestamp;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};

/// A value of the query parameter `time_zone`. The time zone database is compiled in, so every region interprets
/// a date identically.
#[derive(Clone, Debug)]
pub struct RequestTimeZone(TimeZone);

impl FromStr for RequestTimeZone {
    type Err = InvalidValue;

    fn from_str(name: &str) -> Result<Self, InvalidValue> {
        parse_time_zone(name).map(Self)
    }
}

impl RequestTimeZone {
    pub const UTC: Self = Self(TimeZone::UTC);

    /// Parses the query parameter `since` or `until`. A value without a UTC offset is interpreted in this zone.
    pub fn parse_range_bound(&self, time_text: &str) -> Result<Time, InvalidValue> {
        let time_text = restore_plus_sign(Time::normalize_offset(time_text));
        // `parse_bound` interprets a value without an offset as UTC, which `zone_correction` then corrects.
        let parsed_time = Time::parse_bound(&time_text)?;
        let local_pieces = Pieces::parse(&time_text).ok().filter(|pieces| pieces.offset().is_none());
        let zone_correction = local_pieces.and_then(|pieces| {
            let local_time = pieces.date().to_datetime(pieces.time().unwrap_or_default());
            let zoned_timestamp = self.0.to_timestamp(local_time).ok()?;
            let utc_timestamp = Offset::UTC.to_timestamp(local_time).ok()?;
            Some(zoned_timestamp.duration_since(utc_timestamp))
        });
        let correction_millis = zone_correction.unwrap_or_default().as_secs() * 1000;
        Ok(Time::from_millis(parsed_time.millis() + correction_millis))
    }

    /// Formats `time` as RFC 3339 in this zone, with a precision of seconds, like the `created_at` of PagerDuty's log
    /// entries.
    pub(crate) fn format_time(&self, time: Time) -> String {
        let timestamp = Timestamp::from_millisecond(time.millis()).unwrap_or(Timestamp::MAX);
        let offset = self.0.to_offset(timestamp);
        // RFC 3339 cannot express an offset with seconds, and rounding the offset would change the instant.
        if offset.is_zero() || offset.seconds() % 60 != 0 {
            format!("{timestamp:.0}")
        } else {
            format!("{:.0}", timestamp.display_with_offset(offset))
        }
    }
}

/// Restores the `+` of a UTC offset. URL decoding converts it to a space if the client did not percent-encode it.
fn restore_plus_sign(time_text: String) -> String {
    match time_text.rsplit_once(' ') {
        Some((time, offset)) if time.contains(':') => format!("{}+{offset}", time.trim_end()),
        _ => time_text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_time(time_text: &str) -> Time {
        time_text.parse().unwrap()
    }

    #[test]
    fn parse_range_bound_applies_the_zone_only_without_an_offset() {
        let zone: RequestTimeZone = "America/New_York".parse().unwrap();
        assert_eq!(
            zone.parse_range_bound("2026-01-15T00:00:00").unwrap(),
            parse_time("2026-01-15T05:00:00Z")
        );
        assert_eq!(
            zone.parse_range_bound("2026-01-15T00:00:00Z").unwrap(),
            parse_time("2026-01-15T00:00:00Z")
        );
    }

    #[test]
    fn format_time_uses_the_offset_of_the_zone() {
        let zone: RequestTimeZone = "America/New_York".parse().unwrap();
        let time = parse_time("2026-01-15T05:00:00.250Z");
        assert_eq!(zone.format_time(time), "2026-01-15T00:00:00-05:00");
        assert_eq!(RequestTimeZone::UTC.format_time(time), "2026-01-15T05:00:00Z");
    }
}
