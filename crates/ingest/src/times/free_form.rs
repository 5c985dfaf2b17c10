//! Parses dates in non-standard formats, such as `3/4/2026 5:06 PM`, `04-Mar-26` and
//! `Wed Mar  4 05:06:07 UTC 2026`.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{Disambiguation, Offset, TimeZone};

use super::settings::{DateOrder, DefaultTimeZone};

/// The error for text that matches no supported format.
pub(super) const INVALID_TIME_RULE: &str =
    "must be a date and time, such as 2026-03-04T05:06:07Z, or a Unix time";
/// A longer timestamp is rejected before it is tokenized.
const MAX_TIMESTAMP_BYTES: usize = 80;
const MAX_ZONE_ABBREVIATION_BYTES: usize = 5;

/// The classified tokens of a timestamp, excluding its time of day.
#[derive(Default)]
struct DateTokens<'a> {
    /// The numeric tokens in input order: the year, the day, and the month unless it is written as a name.
    numeric_tokens: Vec<&'a str>,
    /// The month, if it is written as a name.
    month: Option<i8>,
    /// `None` if the text has neither `am` nor `pm`.
    is_pm: Option<bool>,
    zone: Option<TimeZone>,
    /// An abbreviation such as CST, which several time zones may use.
    zone_abbreviation: Option<&'a str>,
}

/// Parses `timestamp_text` into a local time, and the time zone if `timestamp_text` specifies one. The error is the
/// violated rule.
pub(super) fn parse_free_form_time(
    timestamp_text: &str,
    default_zone: Option<&DefaultTimeZone>,
    date_order: Option<DateOrder>,
) -> Result<(DateTime, Option<TimeZone>), String> {
    let lowercase_text =
        timestamp_text.to_lowercase().replace("a.m.", "am").replace("p.m.", "pm").replace("sept ", "sep ");
    let normalized_text = normalize_time_separators(lowercase_text);
    let (tokens, time_of_day) = tokenize_timestamp(&normalized_text).ok_or(INVALID_TIME_RULE)?;
    let local_time = resolve_date(timestamp_text, &tokens, date_order)?.to_datetime(time_of_day);
    let (Some(abbreviation), None) = (tokens.zone_abbreviation, &tokens.zone) else {
        return Ok((local_time, tokens.zone));
    };
    if let Some(default_zone) = default_zone
        && let Some(offset) = find_offset_by_abbreviation(abbreviation, &default_zone.0, local_time)
    {
        return Ok((local_time, Some(TimeZone::fixed(offset))));
    }
    // RFC 2822 defines the offsets of EST and the other North American abbreviations.
    let zoned_time = jiff::fmt::rfc2822::DateTimeParser::new().parse_zoned_datetime(timestamp_text).ok();
    let zoned_time = zoned_time.filter(|zoned_time| zoned_time.offset() != Offset::UTC).ok_or(
        "has a time zone abbreviation, which several zones share; set `time_zone` to the zone that used it at that \
         time, such as Europe/Paris for CET",
    )?;
    Ok((zoned_time.datetime(), Some(zoned_time.time_zone().clone())))
}

/// Builds the date in the configured `order`. Without an `order`, the date must be unambiguous. `timestamp_text` is
/// used only in the error.
fn resolve_date(
    timestamp_text: &str,
    tokens: &DateTokens<'_>,
    order: Option<DateOrder>,
) -> Result<Date, String> {
    if let Some(order) = order {
        let violated_rule = "must be a date that exists, with its day and month in the configured order";
        return build_date(tokens, order).ok_or_else(|| violated_rule.to_owned());
    }
    let day_first_date = build_date(tokens, DateOrder::DayFirst);
    let month_first_date = build_date(tokens, DateOrder::MonthFirst);
    let date = day_first_date.or(month_first_date).ok_or(INVALID_TIME_RULE)?;
    let has_two_interpretations = month_first_date.is_some_and(|month_first_date| month_first_date != date);
    // With a two-digit year, even 25/03/26 is ambiguous, because the year may come first.
    let has_ambiguous_year =
        tokens.month.is_none() && tokens.numeric_tokens.iter().all(|numeric_token| numeric_token.len() < 4);
    if has_two_interpretations || has_ambiguous_year {
        return Err(format!(
            "is {timestamp_text}, where the day or the month may come first; set `date_order` to day-first or month-first"
        ));
    }
    Ok(date)
}

/// Returns the UTC offset of `zone` at `local_time`, if the zone used `abbreviation` then. In an hour that a
/// daylight saving transition repeats, the abbreviation selects one of the two offsets.
fn find_offset_by_abbreviation(abbreviation: &str, zone: &TimeZone, local_time: DateTime) -> Option<Offset> {
    [Disambiguation::Earlier, Disambiguation::Later].into_iter().find_map(|disambiguation| {
        let timestamp = zone.to_ambiguous_timestamp(local_time).disambiguate(disambiguation).ok()?;
        let offset_info = zone.to_offset_info(timestamp);
        offset_info.abbreviation().eq_ignore_ascii_case(abbreviation).then(|| offset_info.offset())
    })
}

/// Replaces the dots in Oracle's time of day with colons, as in `04-MAR-26 05.06.07.000000 AM`.
fn normalize_time_separators(timestamp_text: String) -> String {
    match timestamp_text.split_once(' ') {
        Some((date, time))
            if date.contains('-') && matches!(time.as_bytes(), [_, _, b'.', _, _, b'.', ..]) =>
        {
            format!("{date} {}", time.replacen('.', ":", 2))
        }
        _ => timestamp_text,
    }
}

/// Extracts the time of day from the lowercase `timestamp_text`, and classifies the tokens before and after it. A date
/// without a time of day gets midnight.
fn tokenize_timestamp(timestamp_text: &str) -> Option<(DateTokens<'_>, Time)> {
    if timestamp_text.len() > MAX_TIMESTAMP_BYTES {
        return None;
    }
    // JavaScript appends the zone's name in parentheses, after the UTC offset.
    let timestamp_text = match timestamp_text.split_once('(') {
        Some((prefix, _)) if prefix.contains(['+', '-']) => prefix,
        _ => timestamp_text,
    };
    let mut tokens = DateTokens::default();
    let Some(time_start) = find_time_of_day(timestamp_text) else {
        tokens.add_tokens(timestamp_text)?;
        return if tokens.is_pm.is_none() { Some((tokens, Time::midnight())) } else { None };
    };
    let before_time = &timestamp_text[..time_start];
    let after_time = timestamp_text[time_start..]
        .trim_start_matches(|character| is_digit(character) || matches!(character, ':' | '.' | ','));
    let time_text = timestamp_text[time_start..timestamp_text.len() - after_time.len()].trim_end_matches(',');

    // A `t` directly after a digit is the ISO 8601 separator between the date and the time.
    let date_text =
        before_time.strip_suffix('t').filter(|date| date.ends_with(is_digit)).unwrap_or(before_time);
    tokens.add_tokens(date_text)?;
    for word in after_time.split_whitespace() {
        let offset_text = word.trim_start_matches("gmt").trim_start_matches("utc");
        if offset_text.starts_with(['+', '-']) {
            tokens.zone = Some(parse_utc_offset(offset_text)?);
        } else if word.contains('/')
            && word.starts_with(char::is_alphabetic)
            && let Ok(zone) = TimeZone::get(word)
        {
            tokens.zone.get_or_insert(zone);
        } else {
            tokens.add_tokens(word)?;
        }
    }
    let time_of_day = parse_time_of_day(time_text, tokens.is_pm)?;
    Some((tokens, time_of_day))
}

fn is_digit(character: char) -> bool {
    character.is_ascii_digit()
}

/// Returns the byte index of the hour: the first number of one or two digits that a colon follows.
fn find_time_of_day(timestamp_text: &str) -> Option<usize> {
    // The first colon is not sufficient, because web server logs also have one after the year.
    timestamp_text.match_indices(':').find_map(|(colon_index, _)| {
        let number_start = timestamp_text[..colon_index].trim_end_matches(is_digit).len();
        (1..=2).contains(&(colon_index - number_start)).then_some(number_start)
    })
}

/// Parses a signed offset such as `+02:00`, `-0500` or `+2`.
fn parse_utc_offset(offset: &str) -> Option<TimeZone> {
    let padded_offset =
        if offset.len() == 2 { format!("{}0{}", &offset[..1], &offset[1..]) } else { offset.to_owned() };
    Some(padded_offset.parse::<DefaultTimeZone>().ok()?.0)
}

/// Parses a time such as `5:06` or `05:06:07.5`. If `is_pm` is set, the hour must be from 1 to 12.
fn parse_time_of_day(time_of_day_text: &str, is_pm: Option<bool>) -> Option<Time> {
    let has_one_digit_hour = time_of_day_text.find(':') == Some(1);
    let time: Time = if has_one_digit_hour {
        format!("0{time_of_day_text}").parse().ok()?
    } else {
        time_of_day_text.parse().ok()?
    };
    let hour = match (is_pm, time.hour()) {
        (None, hour) => hour,
        (Some(false), hour @ 1..=12) => hour % 12,
        (Some(true), hour @ 1..=12) => hour % 12 + 12,
        (Some(_), _) => return None,
    };
    time.with().hour(hour).build().ok()
}

impl<'a> DateTokens<'a> {
    /// Classifies and stores each token of `date_text`. Returns `None` for an unrecognized token or a second month
    /// name.
    fn add_tokens(&mut self, date_text: &'a str) -> Option<()> {
        let is_separator = |character: char| character.is_whitespace() || "/-.,:".contains(character);
        for word in date_text.split(is_separator).filter(|word| !word.is_empty()) {
            let parse_name = |formats: [&str; 2]| {
                formats.iter().find_map(|format| BrokenDownTime::parse(format, word).ok())
            };
            let numeric_token =
                ["st", "nd", "rd", "th"].iter().find_map(|suffix| word.strip_suffix(suffix)).unwrap_or(word);
            if !numeric_token.is_empty() && numeric_token.bytes().all(|byte| byte.is_ascii_digit()) {
                self.numeric_tokens.push(numeric_token);
                continue;
            }
            match word {
                "am" | "pm" => self.is_pm = Some(word == "pm"),
                "z" | "utc" | "gmt" => {
                    self.zone.get_or_insert(TimeZone::UTC);
                }
                "at" | "@" | "of" => {}
                // The name of a weekday is redundant.
                _ if parse_name(["%a", "%A"]).is_some() => {}
                _ => match parse_name(["%b", "%B"]) {
                    Some(month_name) if self.month.is_none() => self.month = month_name.month(),
                    None if word.len() <= MAX_ZONE_ABBREVIATION_BYTES
                        && word.bytes().all(|byte| byte.is_ascii_alphabetic()) =>
                    {
                        self.zone_abbreviation = Some(word);
                    }
                    _ => return None,
                },
            }
        }
        Some(())
    }
}

/// Builds the date from `tokens`. `order` applies only if the month is numeric and the year is not first.
fn build_date(tokens: &DateTokens<'_>, order: DateOrder) -> Option<Date> {
    let (year, month, day) = match (tokens.month, tokens.numeric_tokens.as_slice(), order) {
        (Some(month), [year, day], _) if year.len() == 4 => (year, month, day),
        (Some(month), [day, year], _) => (year, month, day),
        (None, [year, month, day], _) if year.len() == 4 => (year, month.parse().ok()?, day),
        (None, [day, month, year], DateOrder::DayFirst)
        | (None, [month, day, year], DateOrder::MonthFirst) => (year, month.parse().ok()?, day),
        _ => return None,
    };
    // A two-digit year is in the range from 1970 to 2069.
    let year = match (year.len(), year.parse::<i16>().ok()?) {
        (4, year) => year,
        (2, year @ 70..) => 1900 + year,
        (2, year) => 2000 + year,
        _ => return None,
    };
    Date::new(year, month, day.parse().ok()?).ok()
}
