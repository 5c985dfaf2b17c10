//! CSV files that escape with a backslash are refused until their style is named, and standard CSV is not.

use annal_ingest::files::{InputFormat, Preflight};
use serde_json::{Value, json};

use super::{build_mapped_format, import_file};

/// The number of rows before the cell under test, which is more than one chunk.
const PLAIN_ROW_COUNT: usize = 2100;

fn build_format(settings: &str) -> InputFormat {
    build_mapped_format(&format!(
        "{settings}\nmask = ['password']\n[entry]\ncreated_at = '1772600767'\ntype = '.action'\ndetails = '{{cell}}'"
    ))
}

/// Returns CSV files that have `cell` in the middle and at the end of a row, after `PLAIN_ROW_COUNT` rows.
fn build_csv_files(delimiter: char, cell: &str) -> [String; 2] {
    [("action,cell,last", "a,#,z"), ("action,first,cell", "a,z,#")].map(|(header, row)| {
        let csv_text = format!("{header}\n{}{row}\nb,\"y\",y\n", "b,y,y\n".repeat(PLAIN_ROW_COUNT));
        csv_text.replace(',', &delimiter.to_string()).replace('#', cell)
    })
}

/// Runs the preflight check on `csv_text`, and returns its error message.
fn run_preflight(format: &InputFormat, csv_text: &str) -> Result<(), String> {
    let mut preflight = Preflight::new(format, false).unwrap();
    preflight.check_file(|| Ok(csv_text.as_bytes())).map_err(|error| error.to_string())
}

/// Imports `csv_text` from `build_csv_files`, and returns the cell under test.
fn import_cell(format: &InputFormat, csv_text: &str) -> Value {
    let entries = import_file(format, csv_text).parse_entries();
    assert_eq!(entries.len(), PLAIN_ROW_COUNT + 2);
    entries[PLAIN_ROW_COUNT]["details"]["cell"].clone()
}

#[test]
fn escaped_csv_is_refused_by_default_and_read_in_its_style() {
    let masked_cell = json!({"note": "a \"b\"", "password": "[masked]"});
    for (style, delimiter, cell, expected) in [
        ("backslash", ',', r#""Renamed \"Old\" to \"New\"""#, json!(r#"Renamed "Old" to "New""#)),
        ("backslash", ',', r#""a 5\"""#, json!("a 5\"")),
        ("backslash", ',', r#""a \", b""#, json!("a \", b")),
        ("backslash", ',', r"one\, two", json!("one, two")),
        ("backslash", ',', "one\\\ntwo", json!("one\ntwo")),
        ("backslash", ',', r#""C:\\logs\\""#, json!(r"C:\logs\")),
        ("backslash", ';', r#"{\"password\":\"hunter2\"}"#, json!({"password": "[masked]"})),
        ("backslash", '\t', r"one\ttwo\nthree", json!("one\ttwo\nthree")),
        ("backslash", '\t', r#""Q3" is in C:\\logs"#, json!(r#""Q3" is in C:\logs"#)),
        ("backslash", '\t', r#"{"note":"a \\"b\\"","password":"hunter2"}"#, masked_cell.clone()),
        ("spark", ',', r#""{\"note\":\"a \\\"b\\\"\",\"password\":\"hunter2\"}""#, masked_cell.clone()),
        ("php", ',', r#""{""note"":""a \"b\""",""password"":""hunter2""}""#, masked_cell.clone()),
    ] {
        for csv_text in build_csv_files(delimiter, cell) {
            let error = run_preflight(&build_format(""), &csv_text).expect_err(cell);
            let expected_prefix = format!("line {}: ", PLAIN_ROW_COUNT + 2);
            assert!(error.starts_with(&expected_prefix) && error.contains("backslash"), "{cell}: {error}");
            let format = build_format(&format!("escape = '{style}'"));
            assert_eq!(run_preflight(&format, &csv_text), Ok(()));
            assert_eq!(import_cell(&format, &csv_text), expected, "{cell}");
        }
    }
}

#[test]
fn standard_csv_preserves_its_backslashes() {
    for (delimiter, cell, expected) in [
        (',', r#""C:\logs\""#, json!(r"C:\logs\")),
        (',', r"C:\logs\", json!(r"C:\logs\")),
        (',', r#""in ""C:\logs\"", too""#, json!(r#"in "C:\logs\", too"#)),
        (',', r"\\nas\temp", json!(r"\\nas\temp")),
        (',', r"CORP\nancy", json!(r"CORP\nancy")),
        (',', r"\N", json!(r"\N")),
        ('\t', r"C:\temp\new", json!(r"C:\temp\new")),
        ('\t', r#"{"a":"one\ntwo \"2\""}"#, json!({"a": "one\ntwo \"2\""})),
        (',', r#""{""a"":""C:\\new\\"",""b"":""\""""}""#, json!({"a": r"C:\new\", "b": "\""})),
        (',', r#""{""a"":""C:\\new"",""b"":""""}""#, json!({"a": r"C:\new", "b": ""})),
    ] {
        for csv_text in build_csv_files(delimiter, cell) {
            assert_eq!(run_preflight(&build_format(""), &csv_text), Ok(()), "{cell}");
            assert_eq!(import_cell(&build_format(""), &csv_text), expected);
        }
    }
}

#[test]
fn row_is_refused_if_the_mask_cannot_parse_a_cell_with_a_masked_key() {
    for cell in [
        r#""{\"password\":\"hunter2\"}""#,
        r#"{\"password\":\"hunter2\"}"#,
        r#"{'password': 'hunter2'}"#,
        r#""{""password""=>""hunter2""}""#,
        r#""""a""=>""1"", ""password""=>""hunter2""""#,
        r#""{:a=>1, :password => 'hunter2'}""#,
        r#""{a: 1, password: 'hunter2'}""#,
        r#""a:1:{s:8:""password"";s:7:""hunter2"";}""#,
        "\"---\nname: pat\npassword:\n- old\n- hunter2\n\"",
        "\"--- !ruby/hash\nuser:\n  :password: hunter2\n\"",
        "name=pat&password=hunter2",
        "user%5Bpassword%5D=hunter2&name=pat",
        "<user><password>hunter2</password></user>",
        r#""{""a"":""5\\"""",""password"":""hunter2""}""#,
    ] {
        let result = import_file(&build_format("escape = 'none'"), format!("action,cell\na,{cell}\n"));
        assert!(!format!("{result:?}").contains("hunter2"), "{result:?}");
        result.assert_errors(&["the mask cannot find its value"]);
    }
}

#[test]
fn prose_that_mentions_a_masked_key_is_imported() {
    for cell in
        ["reset password: requested", "failed, password: expired", "changed 'password'; ok", "old_password=1"]
    {
        let result = import_file(&build_format(""), format!("action,cell\na,\"{cell}\"\n"));
        assert_eq!(result.parse_entries()[0]["details"]["cell"], cell);
    }
}
