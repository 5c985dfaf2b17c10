//! The bridge's conversion of one change record. `debezium.rs` checks these formats against the real connector.

use annal_ingest::bridge::{ChangeMap, ChangeRecord, ConvertedChange};
use annal_publisher::{Mask, now};
use serde_json::{Value, json};

/// A map for the table `users`. Its `summary` expression fails for a row whose name is `unmappable`.
pub const CHANGE_MAP: &str = r#"
    mask = ["token"]
    [changes]
    columns = ["id", "name", "plan", "extra"]
    snapshot_time = '"2020-01-01T00:00:00Z"'
    [entry]
    account = '"acme"'
    subject = { type = '"user"', id = '.row.id' }
    summary = 'if .row.name == "unmappable" then .row.name + 1 else .row.name end'
"#;

/// Builds a change record. The outer `ts_ms` is random, because Debezium sets a new one at every delivery.
/// `op` is `c` (insert), `u` (update), `d` (delete) or `r` (snapshot read), and `lsn` is the WAL position.
pub fn build_change(op: &str, lsn: u64, old_row: Value, new_row: Value) -> Value {
    let source =
        json!({"schema": "public", "table": "users", "ts_ms": 1_709_528_767_089_i64, "lsn": lsn, "txId": 9});
    json!({"op": op, "before": old_row, "after": new_row, "source": source, "ts_ms": rand::random::<u32>()})
}

pub fn build_insert(id: u64, name: &str) -> Value {
    build_change("c", 100 + id, Value::Null, json!({"id": id, "name": name, "password": "hunter2"}))
}

fn parse_map(map_toml: &str) -> ChangeMap {
    ChangeMap::parse(map_toml, None, &Mask::default()).unwrap_or_else(|error| panic!("{error}"))
}

/// Converts a record that has `value`, and the row's `id` as its key.
fn convert_change(map_toml: &str, value: &Value) -> ConvertedChange {
    let change = value.get("payload").unwrap_or(value);
    let row = if change["after"].is_null() { &change["before"] } else { &change["after"] };
    let key = row.get("id").map(|id| json!({"id": id}).to_string()).unwrap_or_default();
    let value = value.to_string();
    let record = ChangeRecord { key: key.as_bytes(), value: value.as_bytes(), ..ChangeRecord::default() };
    parse_map(map_toml).convert_record(&record, now())
}

#[track_caller]
fn convert_to_json(map_toml: &str, value: &Value) -> String {
    match convert_change(map_toml, value) {
        ConvertedChange::Entry { record, .. } => record.value().to_owned(),
        ConvertedChange::Skipped => panic!("expected an entry, but the change was skipped: {value}"),
        ConvertedChange::NullsReplaced => {
            panic!("expected an entry, but the converter replaced nulls in {value}")
        }
        ConvertedChange::Unmapped(unmapped) => panic!("{}", unmapped.errors),
    }
}

#[track_caller]
fn convert_to_entry(value: &Value) -> Value {
    serde_json::from_str(&convert_to_json(CHANGE_MAP, value)).unwrap()
}

#[test]
fn update_records_the_listed_columns_that_changed() {
    let build_row = |name, password| json!({"id": 7, "name": name, "plan": "free", "password": password});
    let update_change = build_change("u", 1, build_row("a", "old"), build_row("b", "new"));
    let expected = json!({
        "id": "01HR3XNPKH0000000Y2ZWWBNE2",
        "account": "acme", "type": "users.update", "subject": {"type": "user", "id": "7"}, "summary": "b",
        "details": {"changed": ["name"], "before": {"name": "a"}, "after": {"name": "b"}},
        "source": "public.users",
    });
    assert_eq!(
        convert_to_entry(&update_change),
        expected,
        "an ID must never change, or a redelivery creates a duplicate"
    );

    let unlisted_column_update = build_change("u", 2, build_row("a", "old"), build_row("a", "new"));
    assert_eq!(
        convert_to_entry(&unlisted_column_update)["details"],
        json!({"changed": [], "before": {}, "after": {}})
    );
    assert!(!convert_to_json(&format!("{CHANGE_MAP}details = '.'"), &update_change).contains("password"));
}

#[test]
fn expressions_receive_the_documented_keys() {
    let map_toml = format!("{CHANGE_MAP}details = '{{op, schema, table, transaction, row, changed}}'");
    let entry: Value = serde_json::from_str(&convert_to_json(&map_toml, &build_insert(7, "a"))).unwrap();
    let expected_details = json!({
        "op": "insert", "schema": "public", "table": "users", "transaction": 9,
        "row": {"id": 7, "name": "a"}, "changed": null,
    });
    assert_eq!(entry["details"], expected_details);
}

#[test]
fn old_values_are_omitted_when_postgres_did_not_log_them() {
    let row_with_unavailable_value = json!({"id": 7, "name": "b", "extra": "__debezium_unavailable_value"});
    assert_eq!(
        convert_to_entry(&build_change("u", 1, Value::Null, row_with_unavailable_value.clone()))["details"],
        json!({"after": {"id": 7, "name": "b"}, "unknown": {"after": ["extra"]}})
    );

    let full_row = json!({"id": 7, "name": "a", "extra": "long", "updated_at": "2024-03-04T05:06:07.089Z"});
    assert_eq!(
        convert_to_entry(&build_change("u", 1, full_row.clone(), row_with_unavailable_value))["details"]["changed"],
        json!(["name"])
    );

    let placeholder_row = json!({"id": 7, "name": "", "plan": 0, "extra": null});
    assert_eq!(
        convert_to_entry(&build_change("d", 1, placeholder_row, Value::Null))["details"],
        json!({"before": {"id": 7}, "unknown": {"before": ["extra", "name", "plan"]}})
    );
    assert_eq!(
        convert_to_entry(&build_change("d", 1, full_row.clone(), Value::Null))["details"],
        json!({"before": {"id": 7, "name": "a", "extra": "long"}})
    );
}

#[test]
fn changes_in_one_millisecond_get_distinct_ordered_ids() {
    let get_change_id = |op, lsn, id: u32| {
        let row = json!({"id": id + 1, "name": "n", "updated_at": "2024-03-04T05:06:07.089Z"});
        let (old_row, new_row) = if op == "d" { (row, Value::Null) } else { (Value::Null, row) };
        convert_to_entry(&build_change(op, lsn, old_row, new_row))["id"].as_str().unwrap().to_owned()
    };
    for row_index in 0..50 {
        assert!(
            [
                get_change_id("c", 8, row_index),
                get_change_id("u", 16, row_index),
                get_change_id("d", 24, row_index),
                get_change_id("c", 24, row_index + 1)
            ]
            .is_sorted_by(|left, right| left < right)
        );
        assert_ne!(get_change_id("c", 8, row_index), get_change_id("c", 8, row_index + 1));
        assert_eq!(get_change_id("u", 16, row_index), get_change_id("u", 16, row_index));
    }
    let get_keyless_id =
        |name| convert_to_entry(&build_change("c", 8, Value::Null, json!({"name": name})))["id"].clone();
    assert_ne!(get_keyless_id("a"), get_keyless_id("b"));
}

#[test]
fn repeated_snapshot_adds_only_rows_that_differ() {
    let convert_snapshot_row = |snapshot_number: u64, name, token| {
        let mut value = build_change(
            "r",
            snapshot_number,
            Value::Null,
            json!({"id": 7, "name": name, "extra": {"token": token}}),
        );
        (value["source"]["ts_ms"], value["source"]["txId"]) =
            (snapshot_number.into(), snapshot_number.into());
        convert_to_entry(&value)
    };
    assert_eq!(convert_snapshot_row(1, "a", "x"), convert_snapshot_row(2, "a", "x"));
    assert_eq!(
        convert_snapshot_row(1, "a", "x"),
        convert_snapshot_row(2, "a", "y"),
        "the ID must not reveal a masked value"
    );
    assert_ne!(convert_snapshot_row(1, "a", "x")["id"], convert_snapshot_row(2, "b", "x")["id"]);
}

#[test]
fn encoded_values_are_decoded_by_the_schema_or_the_map() {
    let build_decimal_schema =
        |scale| json!({"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": scale}});
    let build_named_schema = |name| json!({"name": format!("io.debezium.{name}")});
    let cases = [
        ("decimal(2)", build_decimal_schema("2"), json!("+x4="), "-12.50"),
        ("decimal(4)", build_decimal_schema("4"), json!("BQ=="), "0.0005"),
        (
            "decimal(0)",
            build_decimal_schema("0"),
            json!("AQAAAAAAAAAAAAAAAAAAAAA="),
            "340282366920938463463374607431768211456",
        ),
        (
            "decimal",
            build_named_schema("data.VariableScaleDecimal"),
            json!({"scale": 1, "value": "Cw=="}),
            "1.1",
        ),
        ("json", build_named_schema("data.Json"), json!(r#"{"a": 1.10}"#), r#"{"a":1.10}"#),
        ("date", build_named_schema("time.Date"), json!(-1), r#""1969-12-31""#),
        ("date", build_named_schema("time.Date"), json!(2_932_896), r#""9999-12-31""#),
        ("date", build_named_schema("time.Date"), json!(2_146_033_979), r#""infinity""#),
        (
            "date[]",
            json!({"items": build_named_schema("time.Date")}),
            json!([19786, null]),
            r#"["2024-03-04",null]"#,
        ),
        (
            "timestamp-ms",
            build_named_schema("time.Timestamp"),
            json!(1_709_528_767_089_i64),
            r#""2024-03-04T05:06:07.089""#,
        ),
        (
            "timestamp-us",
            build_named_schema("time.MicroTimestamp"),
            json!(1_709_528_767_089_123_i64),
            r#""2024-03-04T05:06:07.089123""#,
        ),
        ("timestamp-us", build_named_schema("time.MicroTimestamp"), json!(i64::MIN), r#""-infinity""#),
        ("time-us", build_named_schema("time.MicroTime"), json!(18_367_500_000_i64), r#""05:06:07.5""#),
        ("time-ms", build_named_schema("time.Time"), json!(86_400_000), r#""24:00:00""#),
    ];
    for (declared_type, mut field_schema, encoded_value, expected_json) in cases {
        let schemaless_change = build_change("c", 1, Value::Null, json!({"id": 7, "extra": encoded_value}));
        let schemaless_entry_json = convert_to_json(
            &format!("{CHANGE_MAP}[changes.types]\nextra = '{declared_type}'"),
            &schemaless_change,
        );
        assert!(
            schemaless_entry_json.contains(&format!(r#""extra":{expected_json},"#)),
            "expected the {declared_type} value {expected_json} in {schemaless_entry_json}"
        );

        field_schema["field"] = "extra".into();
        let schema = json!({"fields": [{"field": "after", "fields": [field_schema]}]});
        assert_eq!(
            convert_to_json(CHANGE_MAP, &json!({"schema": schema, "payload": schemaless_change})),
            schemaless_entry_json
        );
    }
}

#[test]
fn mask_applies_to_json_in_a_text_column() {
    let convert_extra_column = |column_text| {
        convert_to_entry(&build_change("c", 1, Value::Null, json!({"id": 7, "extra": column_text})))["details"]["after"]["extra"]
            .clone()
    };
    assert_eq!(convert_extra_column(r#"{"token": "hunter2"}"#), r#"{"token":"[masked]"}"#);
    assert_eq!(convert_extra_column("[1]"), "[1]");
}

#[test]
fn map_that_would_lose_or_duplicate_entries_is_rejected() {
    let cases = [
        (CHANGE_MAP.replace(".row.id", ".after.user_id"), "must list `user_id`"),
        (CHANGE_MAP.replace("snapshot_time", "#"), "`changes.snapshot_time` is required"),
        (CHANGE_MAP.replace("columns =", "colums ="), "colums"),
        (CHANGE_MAP.replace("account =", "#"), "no default account"),
        (format!("{CHANGE_MAP}created_at = '.row.plan'"), "`entry.created_at` comes from"),
        (format!("{CHANGE_MAP}[changes.types]\nextra = 'money'"), "a type must be"),
        ("[entry]\naccount = '.after.tenant'".to_owned(), "`changes` is required"),
    ];
    for (map_toml, expected_error) in cases {
        let error = ChangeMap::parse(&map_toml, None, &Mask::default()).err().expect(&map_toml).to_string();
        assert!(error.contains(expected_error), "expected {expected_error:?} in {error:?}");
    }
}

#[test]
fn event_table_yields_derived_ids_and_only_referenced_columns() {
    let map_toml = "[entry]\naccount = '\"acme\"'\ntype = '.action'\ncreated_at = '.at'\nsource = '\"orders\"'\n\
        source_id = '.id'\ndetails = '.'";
    let row = json!({"id": 7, "action": "paid", "at": 1_709_528_767_089_123_i64, "password": "hunter2"});
    let inserted_entry_json = convert_to_json(map_toml, &build_change("c", 1, Value::Null, row.clone()));
    let derived_id = "01HR3XNPKH3GB0000000000007";
    assert!(
        inserted_entry_json.contains(derived_id) && !inserted_entry_json.contains("hunter2"),
        "expected the ID {derived_id} and no password in {inserted_entry_json}"
    );
    assert_eq!(
        convert_to_json(map_toml, &build_change("r", 2, Value::Null, row.clone())),
        inserted_entry_json
    );
    assert!(matches!(
        convert_change(map_toml, &build_change("d", 3, row.clone(), Value::Null)),
        ConvertedChange::Skipped
    ));
    assert!(matches!(
        convert_change(map_toml, &build_change("u", 4, Value::Null, row)),
        ConvertedChange::Unmapped(_)
    ));
    let change_without_time = build_change("c", 5, Value::Null, json!({"id": 8, "action": "paid"}));
    assert!(matches!(convert_change(map_toml, &change_without_time), ConvertedChange::Unmapped(_)));
}
