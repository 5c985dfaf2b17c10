//! The settings that resolve an ambiguous timestamp.

use std::str::FromStr;

use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde::de::value::Error as ValueError;

/// The reason why text is not a [`DefaultTimeZone`].
#[derive(Debug, thiserror::Error)]
#[error("must be a time zone, such as UTC, Europe/Paris or +02:00")]
pub struct TimeZoneError(#[source] jiff::Error);

/// An IANA time zone or a fixed UTC offset, which applies to timestamps that specify neither.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct DefaultTimeZone(pub(super) TimeZone);

impl FromStr for DefaultTimeZone {
    type Err = TimeZoneError;

    fn from_str(zone_name: &str) -> Result<Self, TimeZoneError> {
        let zone = DateTimeParser::new().parse_time_zone(zone_name);
        zone.map(Self).map_err(TimeZoneError)
    }
}

impl TryFrom<String> for DefaultTimeZone {
    type Error = TimeZoneError;

    fn try_from(zone_name: String) -> Result<Self, TimeZoneError> {
        zone_name.parse()
    }
}

/// The order of the day and the month in a numeric date such as 03/04/2026.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

impl FromStr for DateOrder {
    type Err = ValueError;

    fn from_str(variant_name: &str) -> Result<Self, ValueError> {
        Self::deserialize(variant_name.into_deserializer())
    }
}

/// Selects the instant for a local time that a daylight saving transition repeats or skips.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RepeatedHour {
    Earlier,
    Later,
}

impl FromStr for RepeatedHour {
    type Err = ValueError;

    fn from_str(variant_name: &str) -> Result<Self, ValueError> {
        Self::deserialize(variant_name.into_deserializer())
    }
}
