//! Tests of `Interval`: parsing, and bucket boundaries around changes of the UTC offset.

use crate::{Interval, Time, parse_time_zone};

#[test]
fn interval_parses_unit_names_and_counts_with_suffixes() {
    for (interval_text, expected_seconds) in
        [("hour", 3600), ("week", 604_800), ("1s", 1), ("15m", 900), ("3660d", 316_224_000)]
    {
        let interval: Interval = interval_text.parse().unwrap();
        assert_eq!(interval.get_seconds(), Some(expected_seconds), "{interval_text}");
        assert_eq!(interval.to_string().parse(), Ok(interval));
    }
}

#[test]
fn interval_rejects_malformed_and_out_of_range_values() {
    for interval_text in ["", "15", "m", "1.5h", "0s", "3661d", "2month", "18446744073709551615w"] {
        assert!(interval_text.parse::<Interval>().is_err(), "`{interval_text}` was accepted");
    }
}

#[test]
fn get_bucket_start_follows_local_time() {
    #[rustfmt::skip]
    let cases = [
        // Days of 23 and 25 hours.
        ("Europe/Berlin", "day", "2024-03-31T23:59:59.999+02:00", "2024-03-31T00:00+01:00"),
        ("Europe/Berlin", "day", "2024-04-01T00:00+02:00", "2024-04-01T00:00+02:00"),
        ("Europe/Berlin", "day", "2024-10-27T23:30+01:00", "2024-10-27T00:00+02:00"),
        // The repeated hour is two buckets, and a longer bucket includes both.
        ("Europe/Berlin", "hour", "2024-10-27T02:30+02:00", "2024-10-27T02:00+02:00"),
        ("Europe/Berlin", "hour", "2024-10-27T02:30+01:00", "2024-10-27T02:00+01:00"),
        ("Europe/Berlin", "6h", "2024-10-27T05:59+01:00", "2024-10-27T00:00+02:00"),
        // The boundary at 02:00 does not exist.
        ("Europe/Berlin", "2h", "2024-03-31T03:30+02:00", "2024-03-31T03:00+02:00"),
        ("Europe/Berlin", "week", "2024-03-31T12:00+02:00", "2024-03-25T00:00+01:00"),
        ("Europe/Berlin", "month", "2024-03-31T12:00+02:00", "2024-03-01T00:00+01:00"),
        // Midnight is skipped in Sao Paulo, and repeated in Havana.
        ("America/Sao_Paulo", "day", "2018-11-04T12:00-02:00", "2018-11-04T01:00-02:00"),
        ("America/Havana", "day", "2024-11-03T00:30-05:00", "2024-11-03T00:00-04:00"),
        ("Asia/Kolkata", "hour", "2024-01-01T10:20+05:30", "2024-01-01T10:00+05:30"),
        ("Asia/Kathmandu", "month", "2024-03-01T00:00+05:45", "2024-03-01T00:00+05:45"),
        ("UTC", "month", "2024-02-29T23:59:59.999Z", "2024-02-01T00:00Z"),
        ("America/New_York", "month", "1970-01-01T00:00Z", "1969-12-01T00:00-05:00"),
    ];
    for (zone_name, interval_text, time_text, expected_start) in cases {
        let interval: Interval = interval_text.parse().unwrap();
        let bucket_start =
            interval.get_bucket_start(time_text.parse().unwrap(), &parse_time_zone(zone_name).unwrap());
        assert_eq!(Ok(bucket_start), expected_start.parse(), "{interval_text} of {time_text} in {zone_name}");
    }
}

/// The aggregator finds a bucket's entries by binary search, which requires this property.
#[test]
fn get_bucket_start_partitions_time_into_consecutive_buckets() {
    const STEP_MILLIS: usize = 15 * 60 * 1000;
    const TESTED_RANGE_MILLIS: i64 = 4 * 24 * 60 * 60 * 1000;
    // Each range includes a transition: of 30 minutes, across a whole day, at 00:01, and at midnight.
    for (zone_name, first_date) in [
        ("Australia/Lord_Howe", "2024-04-05"),
        ("Australia/Lord_Howe", "2024-10-04"),
        ("Pacific/Apia", "2011-12-28"),
        ("America/St_Johns", "2010-11-05"),
        ("America/Havana", "2024-11-01"),
    ] {
        let time_zone = parse_time_zone(zone_name).unwrap();
        let first_millis = Time::parse_bound(first_date).unwrap().millis();
        for interval_text in ["15m", "45m", "hour", "3h", "day", "36h", "week", "month", "3660d"] {
            let interval: Interval = interval_text.parse().unwrap();
            let mut previous_start = Time::EPOCH;
            for millis in (first_millis..first_millis + TESTED_RANGE_MILLIS).step_by(STEP_MILLIS) {
                let time = Time::from_millis(millis);
                let bucket_start = interval.get_bucket_start(time, &time_zone);
                assert!(
                    (previous_start..=time).contains(&bucket_start)
                        && interval.get_bucket_start(bucket_start, &time_zone) == bucket_start,
                    "expected the {interval_text} bucket of {time} in {zone_name} to start at a boundary from \
                     {previous_start} to {time}, got {bucket_start}"
                );
                previous_start = bucket_start;
            }
        }
    }
}
