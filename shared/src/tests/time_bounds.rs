//! Tests of the values of `since` and `until`.

use super::NOW;
use crate::{Time, TimeBound};

#[test]
fn resolve_time_subtracts_an_age_and_preserves_a_time() {
    for (bound_text, expected_time) in [
        ("7d", "2024-02-26T05:06:07.089Z"),
        ("-7d", "2024-02-26T05:06:07.089Z"),
        ("7 days ago", "2024-02-26T05:06:07.089Z"),
        ("1w", "2024-02-26T05:06:07.089Z"),
        ("1h30m", "2024-03-04T03:36:07.089Z"),
        ("604800000ms", "2024-02-26T05:06:07.089Z"),
        ("now", "2024-03-04T05:06:07.089Z"),
        ("99999d", "1970-01-01T00:00:00.000Z"),
        ("2020-01-02", "2020-01-02T00:00:00.000Z"),
    ] {
        let actual_time = bound_text.parse::<TimeBound>().map(|bound| bound.resolve_time(NOW));
        assert_eq!(actual_time, expected_time.parse::<Time>(), "{bound_text}");
    }
}

#[test]
fn from_str_rejects_an_ambiguous_or_future_age() {
    for bound_text in
        ["", "7", "2026", "1mo", "1M", "1y", "+7d", "10:30:00", "yesterday", "99999999999999999999d"]
    {
        assert!(bound_text.parse::<TimeBound>().is_err(), "`{bound_text}` was accepted");
    }
}
