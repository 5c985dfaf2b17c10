//! Parses the timestamp formats found in imported files.
//!
//! An ambiguous timestamp is rejected unless a setting selects one interpretation.

mod free_form;
mod settings;

use annal_shared::Time;
use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Disambiguation, TimeZone};

use self::free_form::{INVALID_TIME_RULE, parse_free_form_time};
pub use self::settings::{DateOrder, DefaultTimeZone, RepeatedHour, TimeZoneError};

/// A timestamp parser, with the settings that resolve ambiguous input.
#[derive(Clone, Debug, Default)]
pub struct TimeParser {
    pub zone: Option<DefaultTimeZone>,
    pub date_order: Option<DateOrder>,
    pub repeated_hour: Option<RepeatedHour>,
}

impl TimeParser {
    /// Copies each setting that is `None` in `self` from `defaults`.
    #[must_use]
    pub fn with_defaults(self, defaults: Self) -> Self {
        Self {
            zone: self.zone.or(defaults.zone),
            date_order: self.date_order.or(defaults.date_order),
            repeated_hour: self.repeated_hour.or(defaults.repeated_hour),
        }
    }

    /// Parses `time_text` as RFC 3339, a Unix time, ISO 8601 without an offset, or a free-form date, in that order.
    ///
    /// The error is the violated rule. It quotes `time_text` only if `time_text` is known to be a date, and therefore
    /// cannot be a secret.
    pub fn parse_time(&self, time_text: &str) -> Result<Time, String> {
        let time_text = time_text.trim();
        if let Some(time) = time_text.parse().ok().or_else(|| parse_unix_time(time_text)) {
            return Ok(time);
        }
        let (local_time, explicit_zone) = match parse_iso_local_time(time_text) {
            Some(time_and_zone) => time_and_zone,
            None => parse_free_form_time(time_text, self.zone.as_ref(), self.date_order)?,
        };
        let default_zone = self.zone.as_ref().map(|zone| &zone.0);
        let Some(zone) = explicit_zone.as_ref().or(default_zone) else {
            return Err(format!("is {time_text}, which has no time zone; set `time_zone`"));
        };
        let ambiguous_timestamp = zone.to_ambiguous_timestamp(local_time);
        let disambiguation = match self.repeated_hour {
            None if ambiguous_timestamp.is_ambiguous() => {
                return Err(format!(
                    "is {time_text}, which a daylight saving transition repeats or skips; set `repeated_hour` to \
                     earlier or later"
                ));
            }
            Some(RepeatedHour::Later) => Disambiguation::Later,
            Some(RepeatedHour::Earlier) | None => Disambiguation::Earlier,
        };
        let timestamp = ambiguous_timestamp.disambiguate(disambiguation).map_err(|_| INVALID_TIME_RULE)?;
        Ok(Time::from_millis(timestamp.as_millisecond()))
    }
}

/// Parses a Unix time in seconds, milliseconds, microseconds or nanoseconds.
///
/// From 1973 to 2286, the digit count determines the unit. Any other digit count returns `None`, because the text
/// may be a date such as 20260304.
fn parse_unix_time(time_text: &str) -> Option<Time> {
    let (integer_part, fraction) = time_text.split_once('.').unwrap_or((time_text, ""));
    let millis_digit_count = match integer_part.len() {
        // 202603040506 is more likely a date than a Unix time in 1976.
        12 if integer_part.starts_with("19") || integer_part.starts_with("20") => return None,
        9 | 12 | 15 | 18 => 12,
        10 | 13 | 16 | 19 => 13,
        _ => return None,
    };
    let digits = [integer_part, fraction, "000"].concat();
    if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    digits[..millis_digit_count].parse().ok().map(Time::from_millis)
}

/// Parses ISO 8601 without a UTC offset, with or without separators. Also returns the zone of an annotation such
/// as `[Europe/Paris]`.
fn parse_iso_local_time(time_text: &str) -> Option<(DateTime, Option<TimeZone>)> {
    // `YYYYMMDDhhmmss` needs a `T` between the date and the time.
    let is_compact_date_time = time_text.len() == 14 && time_text.bytes().all(|byte| byte.is_ascii_digit());
    let time_text = if is_compact_date_time {
        format!("{}T{}", &time_text[..8], &time_text[8..])
    } else {
        time_text.to_owned()
    };
    let pieces = Pieces::parse(&time_text).ok().filter(|pieces| pieces.offset().is_none())?;
    let local_time = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    Some((local_time, pieces.to_time_zone().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_unix_time_infers_the_unit_from_the_digit_count() {
        for time_text in ["1772600767.25", "1772600767250", "1772600767250000", "1772600767250000000"] {
            assert_eq!(parse_unix_time(time_text), Some(Time::from_millis(1_772_600_767_250)), "{time_text}");
        }
    }

    #[test]
    fn parse_unix_time_rejects_compact_dates_and_spreadsheet_day_numbers() {
        for time_text in ["20260304", "202603040506", "20260304050607", "46085.21"] {
            assert_eq!(parse_unix_time(time_text), None, "{time_text}");
        }
    }
}
