//! Compares filtered, paged lists on PostgreSQL with an in-memory filter over the published entries.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::harness::*;

/// With this many entries, a common value has more matches than the querier reads in its first index scan.
const ENTRY_COUNT: u32 = 1200;

/// A query parameter and its value. The name `timeline` selects the timeline route instead.
type Condition = (&'static str, String);

/// Generates entry `entry_number` with random filter values. Each optional field is null with probability 1/8.
fn generate_entry(entry_number: u32, rng: &mut StdRng) -> Value {
    // Value 0 is common, and value 2 is rare.
    let mut choose_value = || *[0, 0, 0, 0, 0, 0, 1, 1, 1, 2].choose(rng).unwrap();
    let build_reference =
        |reference_type: &str, id: i32| json!({"type": reference_type, "id": id.to_string()});
    let outcome = ["success", "failure", "success"][choose_value() as usize];
    let account = ["acme", "acme", "globex"][choose_value() as usize];
    let mut fields = json!({
        "account": account, "type": format!("t{}", choose_value()), "outcome": outcome,
        "subject": build_reference("incident", choose_value()),
        "actor": build_reference("user", choose_value()),
        "related": [build_reference("incident", choose_value()), build_reference("team", choose_value())],
        "correlation_id": format!("c{}", choose_value()),
        "source": "billing", "source_id": choose_value().to_string(),
    });
    for optional_field in ["subject", "actor", "related", "outcome", "correlation_id"] {
        if rng.random_ratio(1, 8) {
            fields[optional_field] = Value::Null;
        }
    }
    build_sample_entry_with(entry_number, fields)
}

/// Evaluates one condition in memory. `entry_number` determines the time of `entry`.
fn matches_condition(entry: &Value, entry_number: u32, (name, value): &Condition) -> bool {
    let (reference_type, reference_id) = value.split_once(':').unwrap_or_default();
    let is_target =
        |reference: &Value| reference["type"] == reference_type && reference["id"] == reference_id;
    let is_related = || entry["related"].as_array().into_iter().flatten().any(is_target);
    match *name {
        "subject" | "actor" => is_target(&entry[name]),
        "related" => is_related(),
        "timeline" => is_target(&entry["subject"]) || is_related(),
        "since" => get_entry_time(entry_number).to_string() >= *value,
        "until" => get_entry_time(entry_number).to_string() < *value,
        _ => entry[name] == *value,
    }
}

/// Asserts that paging with `conditions` returns exactly the matching entries of `published_entries`, in `order`.
async fn assert_filtered_list(
    stack: &Stack,
    published_entries: &[Value],
    conditions: &[Condition],
    order: &str,
) {
    // Values of one filter are combined with OR, and different filters with AND.
    let is_expected = |(entry_number, entry): &(u32, &Value)| {
        let is_satisfied = |name| {
            conditions
                .iter()
                .any(|condition| condition.0 == name && matches_condition(entry, *entry_number, condition))
        };
        entry["account"] == "acme" && conditions.iter().all(|(name, _)| is_satisfied(*name))
    };
    let mut expected_ids: Vec<_> =
        (0..).zip(published_entries).filter(is_expected).map(|(_, entry)| &entry["id"]).collect();
    if order == "desc" {
        expected_ids.reverse();
    }

    let mut route = "entries".to_owned();
    let mut query = format!("order={order}&limit={}", expected_ids.len() / 3 + 1);
    for (name, value) in conditions {
        match *name {
            "timeline" => route = format!("timelines/{}", value.replace(':', "/")),
            _ => query += &format!("&{name}={}", percent_encode(value)),
        }
    }
    let served_entries =
        stack.api_client.list_all_pages(&format!("/v1/accounts/acme/{route}?{query}"), "entries").await;
    assert_eq!(
        served_entries.iter().map(|entry| &entry["id"]).collect::<Vec<_>>(),
        expected_ids,
        "{route}?{query}"
    );
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn every_filter_and_pair_of_filters_matches_an_in_memory_filter() {
    let mut rng = StdRng::seed_from_u64(7);
    let published_entries: Vec<_> =
        (0..ENTRY_COUNT).map(|entry_number| generate_entry(entry_number, &mut rng)).collect();
    let log = TestLog::new(3).await;
    let stack = Stack::new(&log).await;
    log.publish_entries(&published_entries).await;
    let _creator = stack.start_creator_and_catch_up(&log).await;
    let field_conditions = [
        ("subject", "incident:0"),
        ("subject", "incident:2"),
        ("actor", "user:1"),
        ("related", "incident:2"),
        ("related", "team:0"),
        ("related", "team:unknown"),
        ("timeline", "incident:1"),
        ("type", "t0"),
        ("type", "t2"),
        ("outcome", "failure"),
        ("correlation_id", "c0"),
        ("source_id", "2"),
    ];
    let mut conditions = field_conditions.map(|(name, value)| (name, value.to_owned())).to_vec();
    conditions.extend([("id", build_sample_id(600)), ("id", build_sample_id(601))]);
    conditions
        .extend([("since", get_entry_time(600).to_string()), ("until", get_entry_time(601).to_string())]);

    let mut orders = ["asc", "desc"].into_iter().cycle();
    for order in ["asc", "desc"] {
        assert_filtered_list(&stack, &published_entries, &[], order).await;
    }
    for (index, first_condition) in conditions.iter().enumerate() {
        assert_filtered_list(
            &stack,
            &published_entries,
            std::slice::from_ref(first_condition),
            orders.next().unwrap(),
        )
        .await;
        for second_condition in &conditions[..index] {
            assert_filtered_list(
                &stack,
                &published_entries,
                &[first_condition.clone(), second_condition.clone()],
                orders.next().unwrap(),
            )
            .await;
        }
    }
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn a_redaction_by_filter_waits_until_the_stack_has_applied_earlier_entries() {
    let log = TestLog::new(2).await;
    let stack = Stack::new(&log).await;
    let build_typed_entry =
        |entry_number, entry_type| build_sample_entry_with(entry_number, json!({"type": entry_type}));
    log.publish_entries(&[build_typed_entry(1, "by_database"), build_typed_entry(2, "by_querier")]).await;
    stack.start_creator_and_catch_up(&log).await.stop().await;
    log.publish_entries(&[
        build_typed_entry(3, "by_database"),
        build_typed_entry(4, "by_querier"),
        build_typed_entry(5, "unaffected"),
    ])
    .await;

    let token = log.create_token("--account acme --scope read,admin").await;
    let commands = [("by_database", ""), ("by_querier", &stack.api_client.url)].map(|(entry_type, url)| {
        let redact_command = stack.build_annal_command(
            &log,
            &["redact", "--account=acme", "--reason=Requested", "--yes", "--type", entry_type],
        );
        redact_command.env("ANNAL_URL", url).env("ANNAL_TOKEN", &token).start()
    });
    for command in &commands {
        command.wait_for_log_line(&["Waiting for the stack to catch up"]).await;
    }
    let _creator = stack.start_creator(&log);
    for command in commands {
        let (exit_code, stderr) = command.wait_for_exit().await;
        assert_eq!(exit_code, Some(0), "{stderr}");
    }

    stack.wait_until_caught_up(&log).await;
    let entries = stack.list_served_entries(ENTRIES_PATH).await.into_iter().filter(|entry| !is_notice(entry));
    assert_eq!(
        Value::from_iter(entries.map(|entry| entry["redacted"].clone())),
        json!([true, true, true, true, null])
    );
}
