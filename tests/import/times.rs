//! Every common time format is parsed, and an ambiguous time is an error.

use annal_ingest::times::{DateOrder, RepeatedHour, TimeParser};

fn build_zoned_parser(zone: &str) -> TimeParser {
    TimeParser { zone: Some(zone.parse().unwrap()), ..TimeParser::default() }
}

/// Parses `time_text`, and asserts that the time, or the error message, contains `expected_substring`.
#[track_caller]
fn assert_parse_result(parser: &TimeParser, time_text: &str, expected_substring: &str) {
    let result = parser.parse_time(time_text).map_or_else(|message| message, |time| time.to_string());
    assert!(
        result.contains(expected_substring),
        "{time_text}: expected {expected_substring:?} in {result:?}"
    );
}

#[test]
fn time_with_a_zone_needs_no_setting() {
    for time_text in [
        "2026-03-04T17:06:07Z",
        " 2026-03-04 18:06:07+01 ",
        "2026-03-04 17:06:07 UTC",
        "2026-03-04 12:06:07.000 -0500",
        "20260304T170607Z",
        "2026/03/04 17:06:07Z",
        "2026/3/4 5:06:07 p.m. GMT",
        "Wed, 04 Mar 2026 17:06:07 GMT",
        "Wed, 4 Mar 2026 12:06:07 EST",
        "Wed Mar  4 17:06:07 UTC 2026",
        "Wed Mar 04 2026 18:06:07 GMT+0100 (Central European Standard Time)",
        "March 4th, 2026 at 5:06:07PM UTC",
        "04/Mar/2026:19:06:07 +0200",
        "04-Mar-26 20:06:07 UTC+3",
        "04-MAR-26 06.06.07.000000 PM +01:00",
        "Mar 4, 2026 @ 17:06:07.000 UTC",
        "2026-03-04 12:06:07 America/New_York",
        "1772643967",
        "1772643967.0004",
        "1772643967000",
        "1772643967000999",
        "1772643967000999999",
    ] {
        assert_parse_result(&TimeParser::default(), time_text, "2026-03-04T17:06:07.000Z");
    }
    assert_parse_result(&TimeParser::default(), "25/03/2026 12:00 AM UTC", "2026-03-25T00:00:00.000Z");
    assert_parse_result(&TimeParser::default(), "3/25/2026 12:00 PM UTC", "2026-03-25T12:00:00.000Z");
}

#[test]
fn ambiguous_time_error_names_the_setting_that_resolves_it() {
    for time_text in ["2026-03-04 18:06:07", "20260304180607", "4 March 2026 18:06:07"] {
        assert_parse_result(&TimeParser::default(), time_text, "set `time_zone`");
        assert_parse_result(&build_zoned_parser("Europe/Paris"), time_text, "2026-03-04T17:06:07.000Z");
    }
    for time_text in ["03/04/2026", "3.4.2026 0:00", "03-04-26"] {
        assert_parse_result(&build_zoned_parser("UTC"), time_text, "set `date_order`");
        assert_parse_result(
            &TimeParser { date_order: Some(DateOrder::DayFirst), ..build_zoned_parser("UTC") },
            time_text,
            "2026-04-03T00:00",
        );
        assert_parse_result(
            &TimeParser { date_order: Some(DateOrder::MonthFirst), ..build_zoned_parser("UTC") },
            time_text,
            "2026-03-04T00:00",
        );
    }
    assert_parse_result(
        &TimeParser { date_order: Some(DateOrder::MonthFirst), ..build_zoned_parser("UTC") },
        "25/03/2026",
        "a date that exists",
    );
    assert_parse_result(&build_zoned_parser("UTC"), "2026-03-04 17:06:07 IST", "set `time_zone`");
    assert_parse_result(
        &build_zoned_parser("Asia/Kolkata"),
        "2026-03-04 22:36:07 IST",
        "2026-03-04T17:06:07.000Z",
    );
    assert_parse_result(
        &build_zoned_parser("Europe/Paris"),
        "Sun Oct 26 02:30:00 CEST 2025",
        "2025-10-26T00:30",
    );
    assert_parse_result(
        &build_zoned_parser("Europe/Paris"),
        "Sun Oct 26 02:30:00 CET 2025",
        "2025-10-26T01:30",
    );
    assert_parse_result(
        &build_zoned_parser("Europe/Paris"),
        "2026-03-04 17:06:07 CEST",
        "several zones share",
    );

    let build_paris_parser =
        |repeated_hour| TimeParser { repeated_hour, ..build_zoned_parser("Europe/Paris") };
    assert_parse_result(&build_paris_parser(None), "2025-10-26 02:30", "set `repeated_hour`");
    assert_parse_result(
        &build_paris_parser(Some(RepeatedHour::Earlier)),
        "2025-10-26 02:30",
        "2025-10-26T00:30",
    );
    assert_parse_result(
        &build_paris_parser(Some(RepeatedHour::Later)),
        "2025-10-26 02:30",
        "2025-10-26T01:30",
    );
}

#[test]
fn invalid_time_is_rejected_without_being_quoted() {
    for time_text in
        ["", "hunter2", "46085.71", "202603041706", "2026-02-30", "4 Mar 2026 13:00 PM", "é:é", "1:2:3:4 -é"]
    {
        assert_parse_result(&build_zoned_parser("UTC"), time_text, "must be a date and time, such as");
    }
}
