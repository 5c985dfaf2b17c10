//! The length of a grace period or of a retention rule.

use std::fmt;
use std::str::FromStr;

use jiff::fmt::friendly::{Spacing, SpanPrinter};
use jiff::tz::TimeZone;
use jiff::{Span, SpanFieldwise, Timestamp};
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};

use crate::{InvalidValue, Time};

/// A non-negative length of time, such as `90d` or `7y`. Months and years follow the UTC calendar.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Period(SpanFieldwise);

impl Period {
    /// Returns the grace period of a floor that specifies none.
    pub fn get_default_grace() -> Self {
        Self(Span::new().days(7).fieldwise())
    }

    pub fn is_zero(self) -> bool {
        self.0.0.is_zero()
    }

    /// Returns the time that is this period after `time`, or `Time::MAX` if the calendar has no such time.
    pub fn add_to(self, time: Time) -> Time {
        shift_time(time, self.0.0).unwrap_or(Time::MAX)
    }

    /// Returns the time that is this period before `time`, but not before the Unix epoch.
    pub fn subtract_from(self, time: Time) -> Time {
        shift_time(time, self.0.0.negate()).unwrap_or_default().max(Time::EPOCH)
    }
}

fn shift_time(time: Time, span: Span) -> Option<Time> {
    let zoned_time = Timestamp::from_millisecond(time.millis()).ok()?.to_zoned_datetime(TimeZone::UTC);
    Some(Time::from_millis(zoned_time.checked_add(span).ok()?.timestamp().as_millisecond()))
}

impl FromStr for Period {
    type Err = InvalidValue;

    fn from_str(period_text: &str) -> Result<Self, InvalidValue> {
        const INVALID_FORMAT: InvalidValue =
            InvalidValue("must be a duration, such as 0s, 12h, 90d, 18mo or 7y");
        if period_text == "0" {
            return Ok(Self::default());
        }
        let span: Span = period_text.parse().map_err(|_| INVALID_FORMAT)?;
        // jiff parses `6m` as minutes, but a user may intend months.
        if period_text.ends_with(['m', 'M']) && span.get_minutes() != 0 && span.get_hours() == 0 {
            return Err(InvalidValue("is ambiguous; write `mo` for months or `min` for minutes"));
        }
        if span.is_negative() || period_text.contains(':') {
            return Err(INVALID_FORMAT);
        }
        Ok(Self(span.fieldwise()))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let period_text = SpanPrinter::new().spacing(Spacing::None).span_to_string(&self.0.0);
        // `from_str` rejects the unit `m` as ambiguous.
        let unit_suffix = if period_text.ends_with('m') { "in" } else { "" };
        write!(formatter, "{period_text}{unit_suffix}")
    }
}

crate::macros::impl_serde_as_text!(Period);

impl utoipa::PartialSchema for Period {
    fn schema() -> RefOr<Schema> {
        let description = "A duration in `s`, `min`, `h`, `d`, `w`, `mo` or `y`.";
        ObjectBuilder::new().schema_type(Type::String).description(Some(description)).examples(["90d"]).into()
    }
}

impl utoipa::ToSchema for Period {}
