//! Tests of parsing references, positions and times from request parameters.

use proptest::prelude::*;

use super::create_seeded_config;
use crate::{Position, PositionSpec, Positions, ReferenceKey, Time, check_topic};

#[test]
fn a_reference_splits_at_the_first_colon_and_decodes_only_its_type() {
    for (reference_text, expected) in [
        ("incident:P1", Some(("incident", "P1"))),
        ("bucket:arn:aws:s3:::a%2Fb", Some(("bucket", "arn:aws:s3:::a%2Fb"))),
        ("aws%3As3%25:x", Some(("aws:s3%", "x"))),
        ("incident", None),
        ("incident:", None),
        (":P1", None),
        ("%FF:P1", None),
    ] {
        let key = reference_text.parse::<ReferenceKey>().ok();
        assert_eq!(key.as_ref().map(|key| (&*key.kind, &*key.id)), expected, "{reference_text}");
    }
}

#[test]
fn a_position_may_omit_the_current_topic() {
    for (position_text, expected) in [
        ("a.b-c_1:3:42", Some("a.b-c_1:3:42")),
        ("3:42", Some("current:3:42")),
        ("2147483647:9223372036854775807", Some("current:2147483647:9223372036854775807")),
        ("2147483648:0", None),
        ("0:9223372036854775808", None),
        ("0:-1", None),
        ("-1:0", None),
        ("42", None),
        ("", None),
        (":0:1", None),
        ("a:b:0:1", None),
        ("a b:0:1", None),
    ] {
        let position = position_text
            .parse::<PositionSpec>()
            .ok()
            .and_then(|position_spec| position_spec.to_position(Some("current")));
        assert_eq!(position.map(|position| position.to_string()).as_deref(), expected, "{position_text}");
    }
    assert!("3:42".parse::<Position>().is_err());
}

#[test]
fn positions_retain_the_highest_offset_of_each_partition() {
    let positions: Positions = "b:0:1,a:1:9,a:1:4,a:0:0".parse().unwrap();
    assert_eq!(positions.to_string(), "a:0:0,a:1:9,b:0:1");
}

#[test]
fn topic_validation_reserves_space_for_the_erasure_suffix() {
    // Kafka's limit is 249 characters, and the suffix `.redactions` has 11.
    assert_eq!(check_topic(&"a".repeat(238)), Ok(()));
    for topic_name in [&"a".repeat(239), "", ".", "..", "a:b", "log.redactions"] {
        assert!(check_topic(topic_name).is_err(), "`{topic_name}` was accepted");
    }
}

#[test]
fn a_time_rounds_down_and_a_bound_rounds_up_and_defaults_to_utc() {
    const EXACT_SECOND: Option<&str> = Some("2024-03-04T05:06:07.000Z");
    for (time_text, expected_time, expected_bound) in [
        ("2024-03-04T05:06:07Z", EXACT_SECOND, EXACT_SECOND),
        ("2024-03-04 10:36:07+05:30", EXACT_SECOND, EXACT_SECOND),
        ("2024-03-04T05:06:07.000001Z", EXACT_SECOND, Some("2024-03-04T05:06:07.001Z")),
        ("2024-03-04T05:06:07", None, EXACT_SECOND),
        ("2024-03-04", None, Some("2024-03-04T00:00:00.000Z")),
        ("2024-03-04T05:06:07[Europe/Oslo]", None, None),
        ("2024-03-04T05:06:07 01:00", None, None),
        ("2023-02-29T00:00:00Z", None, None),
        ("03/04/2024", None, None),
        ("1709528767", None, None),
    ] {
        let actual_times = [time_text.parse(), Time::parse_bound(time_text)]
            .map(|result| result.ok().map(|time| time.to_string()));
        assert_eq!(
            [actual_times[0].as_deref(), actual_times[1].as_deref()],
            [expected_time, expected_bound],
            "{time_text}"
        );
    }
}

proptest! {
    #![proptest_config(create_seeded_config(500))]

    #[test]
    fn any_reference_round_trips_through_its_string(kind in "[:%3A25é /]{1,8}", id in "[:%3A25é /]{1,8}") {
        let key = ReferenceKey { kind, id };
        prop_assert_eq!(key.to_string().parse(), Ok(key));
    }

    #[test]
    fn any_time_round_trips_through_its_string(millis in 0..250_000_000_000_000_i64) {
        let time = Time::from_millis(millis);
        prop_assert_eq!(time.to_string().parse(), Ok(time));
    }
}
