//! Decodes Debezium's JSON encodings of column values to readable JSON, such as a day count to an ISO 8601 date.

use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jaq_json::Num;
use jiff::{SignedDuration, civil};
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};

/// A `date` with at least this absolute value is outside PostgreSQL's range, and represents infinity.
const MIN_INFINITE_DAYS: u64 = 2_145_042_906;
/// The same threshold for a `timestamp`, in any unit.
const MIN_INFINITE_TICKS: u64 = 9_223_372_000_000_000_000;
const NANOS_PER_DAY: i64 = 86_400_000_000_000;

/// A node of a Kafka Connect schema, with only the attributes that the bridge reads.
#[derive(Deserialize)]
pub(super) struct ConnectSchema {
    /// The name of this node within its parent struct.
    pub field: Option<String>,
    #[serde(default)]
    pub fields: Vec<Self>,
    #[serde(default)]
    pub optional: bool,
    pub default: Option<Box<RawValue>>,
    /// The physical type, such as `int32` or `array`.
    #[serde(rename = "type")]
    pub physical_type: Option<String>,
    /// The logical type, such as `io.debezium.time.Date`.
    pub name: Option<String>,
    /// The schema of the items, if this node is an array.
    items: Option<Box<Self>>,
    parameters: Option<SchemaParameters>,
}

#[derive(Deserialize)]
struct SchemaParameters {
    scale: Option<String>,
}

/// How Debezium encodes a column's values. It is parsed from `changes.types` or derived from a record's schema.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) enum ColumnEncoding {
    /// The value needs no decoding.
    Plain,
    /// JSON text in a string.
    Json,
    /// Days since 1970-01-01.
    Date,
    /// Ticks since 1970-01-01T00:00:00.
    Timestamp {
        nanos_per_tick: i64,
    },
    /// Ticks since midnight.
    Time {
        nanos_per_tick: i64,
    },
    /// A base64 integer, to be divided by 10 to the power of `scale`. If `scale` is `None`, each value has its own.
    Decimal {
        scale: Option<i16>,
    },
    Array(Box<Self>),
}

impl FromStr for ColumnEncoding {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        const INVALID_TYPE_MESSAGE: &str = "a type must be json, date, timestamp-ms, timestamp-us, timestamp-ns, time-ms, time-us, \
            time-ns, decimal or decimal(SCALE), with [] after it for an array";
        if let Some(element_type_name) = name.strip_suffix("[]") {
            return Ok(Self::Array(Box::new(element_type_name.parse()?)));
        }
        if let Some(scale) = name.strip_prefix("decimal(").and_then(|scale| scale.strip_suffix(')')) {
            return Ok(Self::Decimal { scale: Some(scale.parse().map_err(|_| INVALID_TYPE_MESSAGE)?) });
        }
        Ok(match name {
            "json" => Self::Json,
            "date" => Self::Date,
            "timestamp-ms" => Self::Timestamp { nanos_per_tick: 1_000_000 },
            "timestamp-us" => Self::Timestamp { nanos_per_tick: 1000 },
            "timestamp-ns" => Self::Timestamp { nanos_per_tick: 1 },
            "time-ms" => Self::Time { nanos_per_tick: 1_000_000 },
            "time-us" => Self::Time { nanos_per_tick: 1000 },
            "time-ns" => Self::Time { nanos_per_tick: 1 },
            "decimal" => Self::Decimal { scale: None },
            _ => return Err(INVALID_TYPE_MESSAGE),
        })
    }
}

impl TryFrom<String> for ColumnEncoding {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        name.parse()
    }
}

impl ColumnEncoding {
    pub fn from_schema(schema: &ConnectSchema) -> Self {
        if let Some(element_schema) = &schema.items {
            return Self::Array(Box::new(Self::from_schema(element_schema)));
        }
        let name = match schema.name.as_deref().unwrap_or_default() {
            "io.debezium.data.Json" => "json",
            "io.debezium.time.Date" | "org.apache.kafka.connect.data.Date" => "date",
            "io.debezium.time.Timestamp" | "org.apache.kafka.connect.data.Timestamp" => "timestamp-ms",
            "io.debezium.time.MicroTimestamp" => "timestamp-us",
            "io.debezium.time.NanoTimestamp" => "timestamp-ns",
            "io.debezium.time.Time" | "org.apache.kafka.connect.data.Time" => "time-ms",
            "io.debezium.time.MicroTime" => "time-us",
            "io.debezium.time.NanoTime" => "time-ns",
            "io.debezium.data.VariableScaleDecimal" | "org.apache.kafka.connect.data.Decimal" => {
                let scale =
                    schema.parameters.as_ref().and_then(|parameters| parameters.scale.as_ref()?.parse().ok());
                return Self::Decimal { scale };
            }
            _ => return Self::Plain,
        };
        name.parse().expect("each name above is a valid encoding")
    }

    /// Decodes `value`. Returns `None` if it is not valid in this encoding.
    pub fn decode_value(&self, value: &RawValue) -> Option<Box<RawValue>> {
        let json = value.get();
        if json == "null" {
            return Some(value.to_owned());
        }
        let formatted_value = match self {
            Self::Plain => return Some(value.to_owned()),
            Self::Json => return RawValue::from_string(serde_json::from_str(json).ok()?).ok(),
            Self::Decimal { scale } => return decode_decimal(value, *scale),
            Self::Array(item_encoding) => {
                let elements: Vec<&RawValue> = serde_json::from_str(json).ok()?;
                let decoded_items: Option<Vec<_>> =
                    elements.into_iter().map(|element| item_encoding.decode_value(element)).collect();
                return to_raw_value(&decoded_items?).ok();
            }
            Self::Date => {
                let days = json.parse().ok()?;
                format_infinity(days, MIN_INFINITE_DAYS)
                    .or_else(|| Some(add_to_unix_epoch(days, NANOS_PER_DAY)?.date().to_string()))
            }
            // PostgreSQL's `timestamp` has no time zone, so the result has no UTC offset.
            Self::Timestamp { nanos_per_tick } => {
                let ticks = json.parse().ok()?;
                format_infinity(ticks, MIN_INFINITE_TICKS)
                    .or_else(|| Some(add_to_unix_epoch(ticks, *nanos_per_tick)?.to_string()))
            }
            // PostgreSQL's `time` includes 24:00:00, which falls on the day after the epoch.
            Self::Time { nanos_per_tick } => add_to_unix_epoch(json.parse().ok()?, *nanos_per_tick)
                .map(|time| if time.day() == 1 { time.time().to_string() } else { "24:00:00".to_owned() }),
        };
        // A value after the year 9999 cannot be formatted, and remains a number.
        Some(
            formatted_value
                .and_then(|value_text| to_raw_value(&value_text).ok())
                .unwrap_or_else(|| value.to_owned()),
        )
    }
}

/// Returns `infinity` or `-infinity` if the absolute value of `tick_count` is at least `threshold`.
fn format_infinity(tick_count: i64, threshold: u64) -> Option<String> {
    if tick_count.unsigned_abs() < threshold {
        return None;
    }
    Some(if tick_count < 0 { "-infinity" } else { "infinity" }.to_owned())
}

/// Returns the date and time `ticks` after 1970-01-01T00:00:00, or `None` if that is out of range.
fn add_to_unix_epoch(ticks: i64, nanos_per_tick: i64) -> Option<civil::DateTime> {
    let duration = SignedDuration::try_from_nanos_i128(i128::from(ticks) * i128::from(nanos_per_tick))?;
    civil::date(1970, 1, 1).at(0, 0, 0, 0).checked_add(duration).ok()
}

/// Decodes a decimal to an exact JSON number. Debezium encodes the unscaled value as a big-endian two's-complement
/// integer in base64.
fn decode_decimal(value: &RawValue, column_scale: Option<i16>) -> Option<Box<RawValue>> {
    #[derive(Deserialize)]
    struct EncodedDecimal {
        scale: i16,
        value: String,
    }
    let EncodedDecimal { scale, value: unscaled_base64 } = match value.get().as_bytes().first()? {
        b'"' => EncodedDecimal { scale: column_scale?, value: serde_json::from_str(value.get()).ok()? },
        b'{' => serde_json::from_str(value.get()).ok()?,
        // With `decimal.format=NUMERIC`, the converter has already written a JSON number.
        b'-' | b'0'..=b'9' => return Some(value.to_owned()),
        _ => return None,
    };
    let bytes = STANDARD.decode(unscaled_base64).ok()?;
    let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    let unsigned = Num::from_str_radix(&hex, 16)?;
    let is_negative = *bytes.first()? >= 0x80;
    let magnitude = if is_negative {
        let modulus = Num::from_str_radix(&format!("1{}", "0".repeat(hex.len())), 16)?;
        modulus - unsigned
    } else {
        unsigned
    };
    let sign = if is_negative { "-" } else { "" };
    let absolute_scale = usize::from(scale.unsigned_abs());
    let number = match scale {
        ..0 => format!("{sign}{magnitude}e{absolute_scale}"),
        0 => format!("{sign}{magnitude}"),
        1.. => {
            let digits = format!("{:0>width$}", magnitude.to_string(), width = absolute_scale + 1);
            let (integer_part, fraction) = digits.split_at(digits.len() - absolute_scale);
            format!("{sign}{integer_part}.{fraction}")
        }
    };
    RawValue::from_string(number).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode_json(type_name: &str, json: &str) -> Option<String> {
        let encoding: ColumnEncoding = type_name.parse().unwrap();
        let value = RawValue::from_string(json.to_owned()).unwrap();
        encoding.decode_value(&value).map(|decoded| decoded.get().to_owned())
    }

    #[test]
    fn decode_value_converts_decimals_exactly() {
        // The bytes 0x30 0x39 are 12345, and the byte 0xFF is -1.
        assert_eq!(decode_json("decimal(2)", r#""MDk=""#).unwrap(), "123.45");
        assert_eq!(decode_json("decimal(2)", r#""/w==""#).unwrap(), "-0.01");
        assert_eq!(decode_json("decimal", r#"{"scale":1,"value":"MDk="}"#).unwrap(), "1234.5");
    }

    #[test]
    fn decode_value_formats_dates_and_timestamps_without_an_offset() {
        assert_eq!(decode_json("date[]", "[0,null,365]").unwrap(), r#"["1970-01-01",null,"1971-01-01"]"#);
        assert_eq!(
            decode_json("timestamp-us", "1709528767089123").unwrap(),
            r#""2024-03-04T05:06:07.089123""#
        );
    }

    #[test]
    fn decode_value_rejects_a_value_in_another_encoding() {
        assert_eq!(decode_json("date", r#""2024-03-04""#), None);
    }
}
