//! IDs that were saved as floats and JSON that was saved as text regain their types, and entry IDs do not change.

use annal_ingest::maps::find_built_in_map;
use serde_json::{Value, json};

use super::{ImportResult, build_mapped_format, import_file};

const TIME: &str = "2025-03-04T05:06:07Z";

/// Imports a CSV file with one row, which has `id` in every ID column.
fn import_id(id: &str) -> ImportResult {
    let csv_text = format!("id;created_at;action;user_id;object_id;team_id\n{id};{TIME};a;{id};{id};{id}\n");
    import_file(&build_mapped_format("table"), csv_text)
}

#[test]
fn float_in_any_id_column_becomes_an_integer_and_a_text_id_is_unchanged() {
    let float_cases = [
        ("7.0", "7"),
        ("7.00", "7"),
        ("7,0", "7"),
        ("-7.0", "-7"),
        ("1.2E+3", "1200"),
        ("1.2345e+04", "12345"),
    ];
    let text_ids = ["1.10", "1.0.0", "1.000", "12e3", "1e5", "v7.0", "1.25E+1", "18446744073709551615"];
    for (cell, expected) in float_cases.into_iter().chain(text_ids.map(|id_text| (id_text, id_text))) {
        let entry = import_id(cell).parse_entries().remove(0);
        let id_pointers = ["/source_id", "/actor/id", "/subject/id", "/details/columns/team_id"];
        assert_eq!(id_pointers.map(|pointer| entry.pointer(pointer).unwrap()), [expected; 4]);
    }
}

#[test]
fn float_that_may_have_lost_digits_is_refused() {
    for cell in
        ["1.23457E+11", "1,23457E+11", "1.23E+03", "1e+16", "1.2345678901234568e+17", "9007199254740992.0"]
    {
        import_id(cell).assert_errors(&["may have lost digits"]);
    }
    let csv_text = format!("id,created_at,action,user_id,object_id\n9007199254740992.0,{TIME},a,1,1\n");
    import_file(&build_mapped_format("table"), csv_text)
        .assert_errors(&["`source_id` is a floating-point number"]);
}

#[test]
fn json_number_in_an_id_becomes_an_integer_and_a_json_string_is_unchanged() {
    let map_toml = r#"[entry]
        created_at = '1772600767'
        type = '"a"'
        correlation_id = '.request'
        actor = { type = '"user"', id = '.user.number' }
        subject = { type = '"order"', id = '"order-\(.order_id)"' }
        related = [{ type = '"release"', id = '.release_id' }]"#;
    let event = r#"{"request":9.0,"user":{"number":1.2e3},"order_id":7.0,"release_id":"1.0"}"#;
    let entry = import_file(&build_mapped_format(map_toml), event).parse_entries().remove(0);
    let id_pointers = ["/correlation_id", "/actor/id", "/subject/id", "/related/0/id"];
    assert_eq!(id_pointers.map(|pointer| entry.pointer(pointer).unwrap()), ["9", "1200", "order-7", "1.0"]);

    let csv_text = "request,user,order_id,release_id\n,,7.0,1.0\n";
    let entries =
        import_file(&build_mapped_format(&format!("tabular = false\n{map_toml}")), csv_text).parse_entries();
    assert_eq!(entries[0]["related"][0]["id"], "1.0");
}

#[test]
fn cell_that_contains_json_becomes_json_and_is_masked() {
    let map_toml = format!("mask = ['password']\n{}", find_built_in_map("table").unwrap());
    // Within an entry, 62 more levels exceed the limit on nesting depth.
    let too_deep_json = "[".repeat(62) + &"]".repeat(62);
    for (cell, expected) in [
        (r#"{"name": ["Jo\u00e3o", "one\ntwo"]}"#, json!({"name": ["João", "one\ntwo"]})),
        (r#" [{"Password": "hunter2"}]"#, json!([{"Password": "[masked]"}])),
        (r#"{"a":1,"a":2}"#, json!(r#"{"a":1,"a":2}"#)),
        ("[draft] Plan", json!("[draft] Plan")),
        ("7", json!("7")),
        (&too_deep_json, json!(too_deep_json)),
    ] {
        let quoted_cell = cell.replace('"', "\"\"");
        let csv_text =
            format!("id,created_at,action,user_id,object_id,changes\n1,{TIME},a,7,9,\"{quoted_cell}\"");
        let event = json!({"id": 1, "created_at": TIME, "action": "a", "user_id": 7, "object_id": 9, "changes": cell});
        for file in [csv_text, event.to_string()] {
            let entry = import_file(&build_mapped_format(&map_toml), file).parse_entries().remove(0);
            assert_eq!((&entry["details"]["columns"]["changes"], entry.get("reduced")), (&expected, None));
        }
    }
}

/// The expected IDs are those that version 0.1.0 derives, which corrected no types.
#[test]
fn corrected_entries_retain_their_released_ids() {
    let csv_text = format!(
        r#"id,created_at,action,user_id,object_id,changes,password
101.0,{TIME},a,7.0,42.0,"{{""n"": [""Jo\u00e3o""]}}",x
7.00,{TIME},a,7,42,,x
1.2E+3,{TIME},a,7,42,,x
u-1,{TIME},a,7.0,42.0,"{{""n"": 1}}",x
u-2,{TIME},a,7,42,"{{""password"": ""x""}}",x
"#
    );
    let event = format!(
        r#"{{"id":"u-3","created_at":"{TIME}","action":"a","user_id":"7.0","object_id":1,"team_id":2.0,"changes":"{{\"password\":1}}"}}"#
    );
    for (mask, expected_suffixes) in [
        (
            "",
            "RJFG000000000035 J83QKFMW3Q0MEF82 FPH6DN46QVQHWKB8 FSHNY5EFVP7893A2 RBYAHVNZGSTYX2YY A9P4DYG0G2PWYWS8",
        ),
        (
            "mask = ['password']",
            "RJFG000000000035 HTG2SGD7R71A3ZQ7 ASH4A6GQE78H4W09 428QA5P0TSNAZX8J RC46W02T1FF665F8 D6DM76A2CCRABQ7H",
        ),
    ] {
        let format = build_mapped_format(&format!("{mask}\n{}", find_built_in_map("table").unwrap()));
        let entries =
            [&csv_text, &event].into_iter().flat_map(|file| import_file(&format, file).parse_entries());
        let ids: Vec<Value> = entries.map(|entry| entry["id"].clone()).collect();
        let expected_ids: Vec<_> =
            expected_suffixes.split(' ').map(|suffix| format!("01JNFRR1GR{suffix}")).collect();
        assert_eq!(ids, expected_ids, "{mask}");
    }
}
