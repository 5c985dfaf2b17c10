//! Unknown column values, in synthetic records. `full.rs` checks the same cases with real Debezium.

use annal_ingest::bridge::{ChangeMap, ChangeRecord, ConvertedChange, SourceAssumptions};
use annal_publisher::{Mask, now};
use serde_json::{Value, json};

use super::changes::build_change;

const MAP_HEADER: &str = r#"
    [changes]
    columns = ["id", "tenant", "email", "credit", "status", "scores"]
    snapshot_time = '"2020-01-01T00:00:00Z"'
    [entry]
"#;
const FULL_IDENTITY: SourceAssumptions =
    SourceAssumptions { is_replica_identity_full: true, are_nulls_preserved: false };
const NULLS_PRESERVED: SourceAssumptions =
    SourceAssumptions { is_replica_identity_full: false, are_nulls_preserved: true };

/// One record of the table `users`, and the map and assumptions with which to convert it.
struct ChangeCase {
    payload: Value,
    has_schema: bool,
    /// The header that Debezium adds to the delete when it splits a key update into a delete and an insert.
    new_key_header: Option<&'static str>,
    /// The header that Debezium adds to the insert of such a split update.
    old_key_header: Option<&'static str>,
    map_toml: String,
    assumptions: SourceAssumptions,
}

impl ChangeCase {
    /// Builds a change as a converter with `replace.null.with.default=false` writes it.
    fn new(op: &str, old_row: Value, new_row: Value) -> Self {
        let mut payload = build_change(op, 1, old_row, new_row);
        payload["source"]["version"] = "3.8.0.Final".into();
        payload["source"]["snapshot"] = if op == "r" { "true".into() } else { Value::Null };
        let assumptions = SourceAssumptions::default();
        Self {
            payload,
            has_schema: true,
            new_key_header: None,
            old_key_header: None,
            map_toml: MAP_HEADER.to_owned(),
            assumptions,
        }
    }

    /// Sets `source.snapshot` to its default, as a converter with `replace.null.with.default=true` does.
    fn with_replaced_nulls(mut self) -> Self {
        self.payload["source"]["snapshot"] = "false".into();
        self
    }

    /// Sets the content of the map's `[entry]` table to `entry_toml`.
    fn with_fields(self, entry_toml: &str) -> Self {
        Self { map_toml: format!("{MAP_HEADER}{entry_toml}"), ..self }
    }

    fn with_condition(self, condition: &str) -> Self {
        Self { map_toml: format!("where = '{condition}'{MAP_HEADER}"), ..self }
    }

    fn convert_record(&self) -> ConvertedChange {
        let columns = json!([
            {"field": "id", "type": "int32", "optional": false},
            {"field": "tenant", "type": "string", "optional": false, "default": "acme"},
            {"field": "email", "type": "string", "optional": false},
            {"field": "credit", "type": "int32", "optional": false},
            {"field": "status", "type": "string", "optional": true, "default": "new"},
            {"field": "scores", "type": "array", "optional": true, "items": {"type": "int16"}},
            {"field": "token", "type": "string", "optional": false, "name": "io.debezium.data.Uuid"},
            {"field": "updated_at", "type": "string", "optional": false, "name": "io.debezium.time.ZonedTimestamp"},
        ]);
        let value_with_schema =
            json!({"schema": {"fields": [{"field": "after", "fields": columns}]}, "payload": self.payload});
        let value = if self.has_schema { &value_with_schema } else { &self.payload }.to_string();
        let row = &self.payload[if self.payload["after"].is_null() { "before" } else { "after" }];
        let key = json!({"id": row["id"]}).to_string();
        let record = ChangeRecord {
            key: key.as_bytes(),
            value: value.as_bytes(),
            new_key_header: self.new_key_header.map(str::as_bytes),
            old_key_header: self.old_key_header.map(str::as_bytes),
        };
        let change_map = ChangeMap::parse(&self.map_toml, Some("fallback"), &Mask::default()).unwrap();
        change_map.with_assumptions(self.assumptions).convert_record(&record, now())
    }

    #[track_caller]
    fn expect_entry(&self) -> Value {
        match self.convert_record() {
            ConvertedChange::Entry { record, .. } => serde_json::from_str(record.value()).unwrap(),
            ConvertedChange::Unmapped(unmapped) => panic!("{}: {}", self.map_toml, unmapped.errors),
            _ => panic!("{}: expected an entry", self.map_toml),
        }
    }

    #[track_caller]
    fn assert_rejected(&self, expected_substrings: &[&str]) {
        let ConvertedChange::Unmapped(unmapped) = self.convert_record() else {
            panic!("{}: expected a reject", self.map_toml)
        };
        let message = unmapped.errors.to_string();
        assert!(
            expected_substrings.iter().all(|substring| message.contains(substring)),
            "expected {expected_substrings:?} in: {message}"
        );
    }
}

/// Returns a row of Debezium's placeholders, except for the columns of `known_values`.
fn build_row(known_values: Value) -> Value {
    let mut row =
        json!({"id": 0, "tenant": "acme", "email": "", "credit": 0, "status": null, "scores": null});
    row.as_object_mut().unwrap().extend(known_values.as_object().unwrap().clone());
    row
}

fn build_delete(known_values: Value) -> ChangeCase {
    ChangeCase::new("d", build_row(known_values), Value::Null)
}

#[test]
fn delete_under_the_default_identity_records_only_the_key() {
    let expected = json!({"before": {"id": 7}, "unknown": {"before": ["credit", "email", "scores", "status", "tenant"]}});
    let zero_point = json!({"x": 0.0, "y": 0.0, "wkb": "AQEAAAAAAAAAAAAAAAAAAAAAAAAA", "srid": null});
    for known_values in [json!({"id": 7}), json!({"id": 7, "token": "", "location": zero_point})] {
        for assumptions in [SourceAssumptions::default(), FULL_IDENTITY] {
            assert_eq!(
                ChangeCase { assumptions, ..build_delete(known_values.clone()) }.expect_entry()["details"],
                expected
            );
        }
    }
}

#[test]
fn account_that_depends_on_an_unknown_column_is_a_reject() {
    for expression in [
        r#".row.tenant // "acme""#,
        ".row.tenant",
        r#".before["tenant"]? // "acme""#,
        r#".row | .tenant // "acme""#,
        r#".row as $row | $row.tenant // "acme""#,
        r#".row as {$tenant} | $tenant // "acme""#,
        r#"(.after // .before).tenant // "acme""#,
        r#"{row} | .row.tenant // "acme""#,
        r#"if .row.tenant == "globex" then "globex" else "acme" end"#,
        r#"try (.row.tenant | ascii_downcase) catch "acme""#,
        r#"getpath(["row", "tenant"]) // "acme""#,
        r#"def f: .row.tenant; f // "acme""#,
        r#""tenant-\(.row.tenant)""#,
    ] {
        let delete_case = build_delete(json!({"id": 7})).with_fields(&format!("account = '{expression}'"));
        delete_case.assert_rejected(&["`account` depends on the column", "REPLICA IDENTITY FULL"]);
    }
}

#[test]
fn account_expression_that_skips_or_tests_for_an_unknown_column_yields_an_entry() {
    for expression in [
        r#"if .op == "delete" then "deleted" else .row.tenant end"#,
        r#"if .op != "delete" and .row.tenant then .row.tenant else "deleted" end"#,
        r#".after.tenant // "deleted""#,
        r#"if .unknown.before then "deleted" else .row.tenant end"#,
    ] {
        let delete_case = build_delete(json!({"id": 7})).with_fields(&format!("account = '{expression}'"));
        assert_eq!(delete_case.expect_entry()["account"], "deleted", "{expression}");
    }
}

#[test]
fn optional_field_that_depends_on_an_unknown_column_is_omitted() {
    let entry_toml = r#"
        subject = { type = '"user"', id = '.row.id', name = '.row.email // "nobody"' }
        actor = { type = '"user"', id = '.row.email // "system"' }
        related = [{ type = '"tenant"', id = '.row.tenant // "acme"' }, { type = '"row"', id = '.row.id' }]
        summary = '"had \(.row.credit // 0)"'
        details = { credit = '.row.credit', row = '.row' }
    "#;
    let entry = build_delete(json!({"id": 7})).with_fields(entry_toml).expect_entry();
    assert_eq!(entry["subject"], json!({"type": "user", "id": "7"}));
    assert_eq!(entry["related"], json!([{"type": "row", "id": "7"}]));
    assert_eq!(entry["details"], json!({"row": {"id": 7}}));
    assert!(entry.get("actor").is_none() && entry.get("summary").is_none(), "{entry}");

    let entry =
        build_delete(json!({"id": 7})).with_fields("details = '{credit: .row.credit}'").expect_entry();
    assert_eq!(
        entry["details"],
        json!({"unknown": {"before": ["credit", "email", "scores", "status", "tenant"]}})
    );
}

#[test]
fn condition_cannot_skip_or_select_a_change_by_an_unknown_column() {
    let build_update = || ChangeCase::new("u", Value::Null, build_row(json!({"id": 7, "credit": 5})));
    build_update()
        .with_condition(".after.credit != .before.credit")
        .assert_rejected(&["`where`", "`credit`"]);
    build_update().with_condition(r#".changed // [] | index("credit")"#).assert_rejected(&["`where`"]);
    assert_eq!(build_update().with_condition(".changed != []").expect_entry()["type"], "users.update");

    let delete_case =
        build_delete(json!({"id": 7})).with_condition(r#".op == "delete" or .before.credit == 0"#);
    assert_eq!(delete_case.expect_entry()["type"], "users.delete");
    let map_toml = format!("where = '.op != \"delete\"'{MAP_HEADER}account = '.row.tenant'");
    assert!(matches!(
        ChangeCase { map_toml, ..build_delete(json!({"id": 7})) }.convert_record(),
        ConvertedChange::Skipped
    ));
}

#[test]
fn update_under_an_index_identity_lists_only_known_changes() {
    let new_row =
        json!({"id": 7, "tenant": "initech", "email": "a@x", "credit": 5, "status": "paid", "scores": null});
    let update_case = ChangeCase::new("u", build_row(json!({"id": 7, "tenant": "globex"})), new_row);
    let expected = json!({
        "changed": ["tenant"],
        "before": {"tenant": "globex"},
        "after": {"tenant": "initech", "email": "a@x", "credit": 5, "status": "paid"},
        "unknown": {"before": ["credit", "email", "scores", "status"], "after": ["scores"]},
    });
    assert_eq!(update_case.expect_entry()["details"], expected);
}

#[test]
fn split_update_with_a_placeholder_key_rejects_the_delete_and_converts_the_insert_to_an_update() {
    let delete_case =
        ChangeCase { new_key_header: Some(r#"{"id":7}"#), ..build_delete(json!({"email": "a@x"})) };
    delete_case.assert_rejected(&["derived from an update", "REPLICA IDENTITY FULL"]);

    let build_insert = |old_key_header| {
        ChangeCase { old_key_header, ..ChangeCase::new("c", Value::Null, build_row(json!({"id": 7}))) }
            .expect_entry()
    };
    assert_eq!(build_insert(Some(r#"{"id":0}"#))["type"], "users.update");
    assert_eq!(build_insert(Some(r#"{"id":6}"#))["type"], "users.insert");
    assert_eq!(build_insert(Some(r#"{"id":0}"#))["id"], build_insert(None)["id"]);
}

#[test]
fn delete_under_an_index_identity_has_no_placeholder_as_its_subject() {
    let delete_case =
        build_delete(json!({"email": "a@x"})).with_fields(r#"subject = { type = '"user"', id = '.row.id' }"#);
    let entry = delete_case.expect_entry();
    assert_eq!(entry.get("subject"), None);
    assert_eq!(entry["details"]["before"], json!({"email": "a@x"}));
}

#[test]
fn zeros_and_defaults_are_known_values_in_a_complete_old_row() {
    let get_old_tenant = |case: ChangeCase| case.expect_entry()["details"]["before"]["tenant"].clone();
    let sparse_row = json!({"id": 7, "email": "a@x"});
    assert_eq!(get_old_tenant(build_delete(sparse_row.clone())), Value::Null);
    assert_eq!(
        get_old_tenant(ChangeCase { assumptions: FULL_IDENTITY, ..build_delete(sparse_row.clone()) }),
        "acme"
    );
    assert_eq!(get_old_tenant(build_delete(json!({"id": 7, "status": "paid"}))), "acme");
    assert_eq!(get_old_tenant(build_delete(json!({"id": 7, "updated_at": "2024-03-04T05:06:07Z"}))), "acme");
    let contradicting_row = json!({"id": 7, "email": "a@x", "updated_at": "1970-01-01T00:00:00Z"});
    assert_eq!(
        get_old_tenant(ChangeCase { assumptions: FULL_IDENTITY, ..build_delete(contradicting_row) }),
        Value::Null
    );

    let update_case =
        ChangeCase::new("u", build_row(sparse_row), build_row(json!({"id": 7, "email": "a@x", "credit": 5})));
    assert_eq!(
        update_case.expect_entry()["details"],
        json!({"changed": ["credit"], "before": {"credit": 0}, "after": {"credit": 5}})
    );
}

#[test]
fn unchanged_large_value_is_unknown_in_every_encoding() {
    let placeholder_bytes: Vec<u8> = b"__debezium_unavailable_value".to_vec();
    for value in [
        Value::Null,
        json!("__debezium_unavailable_value"),
        json!("X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="),
        json!(r#"{"__debezium_unavailable_value":"__debezium_unavailable_value"}"#),
        json!({"__debezium_unavailable_value": "__debezium_unavailable_value"}),
        json!(["__debezium_unavailable_value"]),
        // Debezium's placeholder in a `uuid[]` column.
        json!(["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]),
        json!(placeholder_bytes),
    ] {
        let new_row = build_row(json!({"id": 7, "scores": value}));
        let split_insert = ChangeCase {
            old_key_header: Some(r#"{"id":6}"#),
            ..ChangeCase::new("c", Value::Null, new_row.clone())
        };
        for case in [ChangeCase::new("u", Value::Null, new_row), split_insert] {
            let details = &case.expect_entry()["details"];
            assert_eq!(details["unknown"], json!({"after": ["scores"]}), "{value}");
            assert_eq!(
                details["after"],
                json!({"id": 7, "tenant": "acme", "email": "", "credit": 0, "status": null})
            );
        }
    }
}

#[test]
fn multidimensional_array_is_unknown() {
    let insert_case = ChangeCase::new("c", Value::Null, build_row(json!({"id": 7, "scores": [null, null]})));
    assert_eq!(insert_case.expect_entry()["details"]["unknown"], json!({"after": ["scores"]}));
}

#[test]
fn default_is_unknown_if_it_may_have_replaced_a_null() {
    let build_case = |op| ChangeCase::new(op, Value::Null, build_row(json!({"id": 7, "status": "new"})));
    let get_status = |case: ChangeCase| case.expect_entry()["details"]["after"].get("status").cloned();
    assert_eq!(get_status(build_case("c")), Some("new".into()));
    assert_eq!(get_status(build_case("c").with_replaced_nulls()), None);
    assert_eq!(
        get_status(ChangeCase { assumptions: NULLS_PRESERVED, ..build_case("c").with_replaced_nulls() }),
        None
    );
    assert_eq!(get_status(build_case("r")), None);
    assert_eq!(
        get_status(ChangeCase { assumptions: NULLS_PRESERVED, ..build_case("r") }),
        Some("new".into())
    );
    let insert_case = build_case("c").with_replaced_nulls().with_fields("type = '.row.status'");
    insert_case.assert_rejected(&["`type`", "`status`", "replace.null.with.default=false"]);

    let map_toml =
        "[entry]\ntype = '.status'\ncreated_at = '\"2020-01-01T00:00:00Z\"'\nsource_id = '.id'".to_owned();
    ChangeCase { map_toml, ..build_case("c").with_replaced_nulls() }
        .assert_rejected(&["replace.null.with.default=false"]);
}

#[test]
fn record_without_a_schema_is_not_converted_if_a_value_may_be_a_substituted_default() {
    let build_insert =
        || ChangeCase { has_schema: false, ..ChangeCase::new("c", Value::Null, build_row(json!({"id": 7}))) };
    assert!(matches!(build_insert().with_replaced_nulls().convert_record(), ConvertedChange::NullsReplaced));
    let case_with_assumption =
        ChangeCase { assumptions: NULLS_PRESERVED, ..build_insert().with_replaced_nulls() };
    assert_eq!(case_with_assumption.expect_entry(), build_insert().expect_entry());

    let build_case = |known_values| ChangeCase { has_schema: false, ..build_delete(known_values) };
    build_case(json!({"id": 7})).assert_rejected(&["schemas.enable=true", "REPLICA IDENTITY FULL"]);
    let key_only_case = build_case(json!({"id": 7, "updated_at": "1970-01-01T00:00:00.000000Z"}));
    assert_eq!(key_only_case.expect_entry()["details"]["before"], json!({"id": 7}));
    let case_with_assumption =
        ChangeCase { assumptions: FULL_IDENTITY, ..build_case(json!({"id": 7, "email": "a@x"})) };
    assert_eq!(case_with_assumption.expect_entry()["details"]["before"]["email"], "a@x");
}

/// The expected IDs are those that version 0.1.0 derives from the same records.
#[test]
fn unknown_values_do_not_change_ids() {
    let snapshot = ChangeCase::new("r", Value::Null, build_row(json!({"id": 7, "status": "new"})));
    assert_eq!(snapshot.expect_entry()["id"], "01DXF6DT00YQJ7GJPDB9QJ76QK");
    assert_eq!(
        ChangeCase { assumptions: NULLS_PRESERVED, ..snapshot }.expect_entry()["id"],
        "01DXF6DT00YQJ7GJPDB9QJ76QK"
    );
    assert_eq!(build_delete(json!({"email": "a@x"})).expect_entry()["id"], "01HR3XNPKH0000000HZTA7HSRT");
}
