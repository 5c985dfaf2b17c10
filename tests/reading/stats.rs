//! Tests of the stats route, which counts entries by interval and by group.

use serde_json::json;

use crate::dev::{DevServer, collect_field, parse_reference};
use crate::harness::*;

#[tokio::test]
async fn stats_count_the_filtered_entries_by_interval_and_group() {
    const SECONDS_PER_DAY: u32 = 86_400;
    let dev_server = DevServer::start().await;
    let build_actor_entry = |entry_number, entry_type: &str| {
        build_sample_entry_with(
            entry_number,
            json!({"type": entry_type, "actor": parse_reference("user:ada")}),
        )
    };
    dev_server
        .publish_entries([
            build_actor_entry(0, "open"),
            build_actor_entry(59, "close"),
            build_sample_entry(60),
            build_actor_entry(6 * SECONDS_PER_DAY, "open"),
            build_actor_entry(7 * SECONDS_PER_DAY, "open"),
        ])
        .await;

    let expected_stats = json!({"interval_seconds": 60, "total": 3, "buckets": [
        {"start": get_entry_time(0), "count": 2, "groups": {"user:ada": 2}},
        {"start": get_entry_time(60), "count": 1, "groups": {}},
    ]});
    assert_eq!(
        dev_server.get_json("stats?interval=minute&group_by=actor&until=2024-01-02").await,
        expected_stats
    );
    // 2024-01-01 was a Monday.
    let weekly_stats = dev_server.get_json("stats?interval=week&group_by=type&actor=user:ada").await;
    assert_eq!(
        collect_field(weekly_stats["buckets"].as_array().unwrap(), "groups"),
        json!([{"open": 2, "close": 1}, {"open": 1}])
    );
    let expected_stats = json!({"interval_seconds": 86_400, "total": 1, "buckets": [{"start": get_entry_time(0), "count": 1}]});
    assert_eq!(
        dev_server.get_json("stats?q=note+59&since=2023-12-31%2019:00%20-05:00").await,
        expected_stats
    );
    assert_eq!(dev_server.get_json("stats?timeline=incident:other").await["total"], 0);

    dev_server.publish_entries(build_sample_entries(100..10_100)).await;
    dev_server
        .assert_bad_requests(
            "stats",
            &[
                "interval=1s",
                "interval=0h",
                "interval=year",
                "interval=99999999999999999w",
                "group_by=tpye",
                "group_by=details.",
                "top=3",
                "top=0&group_by=type",
                "time_zone=Mars/Olympus_Mons",
                "limit=1",
            ],
        )
        .await;
}

#[tokio::test]
async fn stats_align_buckets_in_a_time_zone() {
    let dev_server = DevServer::start().await;
    // Berlin's 2024-03-31 has 23 hours, and its 2024-10-27 has 25.
    let entry_times = [
        "2024-03-30T22:59:59Z",
        "2024-03-30T23:00:00Z",
        "2024-03-31T21:59:59Z",
        "2024-03-31T22:00:00Z",
        "2024-10-26T22:00:00Z",
        "2024-10-27T22:59:59Z",
    ];
    dev_server
        .publish_entries(
            entry_times.map(|time| json!({"account": "acme", "type": "note", "created_at": time})),
        )
        .await;

    #[rustfmt::skip]
    let cases: [(&str, &[(&str, u64)]); 6] = [
        ("time_zone=Europe/Berlin",
            &[("2024-03-29T23:00", 1), ("2024-03-30T23:00", 2), ("2024-03-31T22:00", 1), ("2024-10-26T22:00", 2)]),
        ("time_zone=Europe/Berlin&interval=week",
            &[("2024-03-24T23:00", 3), ("2024-03-31T22:00", 1), ("2024-10-20T22:00", 2)]),
        ("time_zone=Europe/Berlin&interval=month",
            &[("2024-02-29T23:00", 3), ("2024-03-31T22:00", 1), ("2024-09-30T22:00", 2)]),
        ("time_zone=Asia/Kolkata&interval=hour&until=2024-04-01", &[("2024-03-30T22:30", 2), ("2024-03-31T21:30", 2)]),
        ("interval=all", &[("1970-01-01T00:00", 6)]),
        ("interval=all&since=2024-03-31", &[("2024-03-31T00:00", 4)]),
    ];
    for (parameters, expected_buckets) in cases {
        let expected_buckets: Vec<_> = (expected_buckets.iter())
            .map(|(start_minute, count)| json!({"start": format!("{start_minute}:00.000Z"), "count": count}))
            .collect();
        let stats = dev_server.get_json(&format!("stats?{parameters}")).await;
        assert_eq!(stats["buckets"], json!(expected_buckets), "{parameters}");
    }
}

#[tokio::test]
async fn top_is_exact_for_more_values_than_a_response_may_have() {
    const VALUES_PER_ENTRY: u32 = 1000;
    let dev_server = DevServer::start().await;
    // Each entry has its own values, and "common" twice. "late" is only in the last three entries.
    let entries = (0..103).map(|entry_number| {
        let mut values: Vec<_> = (0..VALUES_PER_ENTRY)
            .map(|value_index| json!(entry_number * VALUES_PER_ENTRY + value_index))
            .collect();
        values.extend([json!("common"), json!("common")]);
        if entry_number >= 100 {
            values.push(json!("late"));
        }
        build_sample_entry_with(entry_number, json!({"details": {"x": values}}))
    });
    dev_server.publish_entries(entries).await;

    dev_server.assert_bad_requests("stats", &["group_by=details.x"]).await;
    let stats = dev_server.get_json("stats?group_by=details.x&top=3&interval=minute").await;
    let expected_buckets = json!([
        {"start": get_entry_time(0), "count": 60, "groups": {"common": 60, "0": 1}},
        {"start": get_entry_time(60), "count": 43, "groups": {"common": 43, "late": 3}},
    ]);
    assert_eq!(stats["buckets"], expected_buckets);
}

#[tokio::test]
async fn stats_command_prints_json_when_standard_output_is_a_pipe() {
    let dev_server = DevServer::start().await;
    let entries = ["10.0.0.1", "10.0.0.2", "10.0.0.2", "10.0.0.1", "10.0.0.1"].into_iter().zip(0..);
    dev_server
        .publish_entries(
            entries.map(|(ip, entry_number)| {
                build_sample_entry_with(entry_number, json!({"context": {"ip": ip}}))
            }),
        )
        .await;

    let command_line = "stats --account acme --group-by ip --top 1 --interval month --time-zone America/New_York \
        --until 2024-01-01T00:00:03Z";
    let expected_stats = json!({"interval_seconds": 0, "total": 3, "buckets": [
        {"start": "2023-12-01T05:00:00.000Z", "count": 3, "groups": {"10.0.0.2": 2}},
    ]});
    assert_eq!(dev_server.build_annal_command(command_line).run().await.parse_json_lines(), [expected_stats]);
    for (flags, exit_code, expected_message) in [
        ("--top 3", 2, "--group-by"),
        ("--time-zone Berlin", 2, "must be an IANA time zone"),
        ("--group-by tpye", 1, "details.role"),
    ] {
        let command_output =
            dev_server.build_annal_command(&format!("stats --account acme {flags}")).run().await;
        command_output.assert_output(exit_code, &[expected_message]);
    }
}
