//! Resolves `since` and `until`, which may be ages such as `7d`.
//!
//! An age is subtracted from the time of the first request, its origin. Each cursor of that read starts with the
//! origin, so the range does not move between pages, regions or reconnections. Otherwise a slow reader would silently
//! miss the entries that have aged out of the range.

use std::time::SystemTime;

use annal_server::{Problem, QueryParams};
use annal_shared::{EntryFilter, Time, TimeBound};

/// Consumes `since` and `until`, and sets them in `filter`. Removes any origin from the `cursor` parameter.
pub(crate) fn take_time_range(params: &mut QueryParams, filter: &mut EntryFilter) -> Result<(), Problem> {
    let since = params.take_optional("since", str::parse::<TimeBound>)?;
    let until = params.take_optional("until", str::parse::<TimeBound>)?;
    let cursor_origin = params.get_value_mut("cursor").and_then(|cursor_text| {
        let (age_origin, cursor_suffix) = split_age_origin(cursor_text)?;
        *cursor_text = cursor_suffix.to_owned();
        Some(age_origin)
    });
    let age_origin = cursor_origin.unwrap_or_else(|| SystemTime::now().into());
    filter.since = since.map(|since| since.resolve_time(age_origin));
    filter.until = until.map(|until| until.resolve_time(age_origin));
    if since.is_some_and(TimeBound::is_age) || until.is_some_and(TimeBound::is_age) {
        filter.age_origin = Some(age_origin);
    }
    if filter.since.zip(filter.until).is_some_and(|(since, until)| until < since) {
        return Err(Problem::invalid_parameter("until", "must not be before `since`"));
    }
    Ok(())
}

/// Returns the text that starts each cursor of a read with `filter`. It is empty unless the filter has an age.
pub(crate) fn format_cursor_prefix(filter: &EntryFilter) -> String {
    filter.age_origin.map(|age_origin| format!("t{}.", age_origin.millis())).unwrap_or_default()
}

/// Splits `cursor_text` into its origin and the remainder. Returns `None` if it has no origin.
pub(crate) fn split_age_origin(cursor_text: &str) -> Option<(Time, &str)> {
    let (millis_text, cursor_suffix) = cursor_text.strip_prefix('t')?.split_once('.')?;
    Some((Time::from_millis(millis_text.parse().ok()?), cursor_suffix))
}
