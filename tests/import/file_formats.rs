//! A file yields the same entries in every encoding and layout, and each error names its line.

use annal_ingest::files::InputFormat;
use annal_ingest::times::TimeParser;
use annal_shared::mask::Mask;
use serde_json::{Value, json};

use super::{build_mapped_format, build_pagerduty_format, compress_gzip, import_file};

const MAP: &str = r#"
unwrap = ["data", "events"]
[entry]
created_at = '.loggedAt'
type = '.action'
summary = '."Free text"'
details = 'del(.loggedAt)'
"#;
const CSV_TEXT: &str = "loggedAt,action,Free text,ip_address\n\
                     2026-03-04T05:06:07Z,open,\"Zoë, \"\"the\"\" first\",::1\n\
                     2026-03-04T05:06:08Z,close,,::2\n";

fn build_events() -> [Value; 2] {
    ["open", "close"].map(|action| json!({"loggedAt": "2026-03-04T05:06:07Z", "action": action, "n": [1]}))
}

#[test]
fn csv_yields_the_same_entries_in_every_encoding_and_dialect() {
    let format = build_mapped_format(MAP);
    let rows = CSV_TEXT.split_once('\n').unwrap().1;
    let expected_result = import_file(&format, CSV_TEXT);
    assert_eq!(expected_result.parse_entries()[0]["summary"], "Zoë, \"the\" first");
    assert_eq!(
        expected_result.parse_entries()[1]["details"],
        json!({"action": "close", "Free text": null, "ip_address": "::2"})
    );

    let replace_delimiter =
        |delimiter: &str| CSV_TEXT.replace(',', delimiter).replace(&format!("Zoë{delimiter}"), "Zoë,");
    let file_texts = [
        format!("\u{feff}{CSV_TEXT}"),
        CSV_TEXT.replace('\n', "\r\n"),
        CSV_TEXT.replace('\n', "\r"),
        CSV_TEXT.replace('\n', "\n\n,,,\n"),
        CSV_TEXT.replace('\n', ",\n"),
        CSV_TEXT.trim_end().to_owned(),
        format!("Action\n\"Audit log, March\",,,\n\n{CSV_TEXT}"),
        format!("sep=;\n{}", replace_delimiter(";")),
        replace_delimiter("\t"),
        replace_delimiter("|"),
        format!("LOGGEDAT,ACTION,FREE TEXT,IP_ADDRESS\n{rows}"),
        format!("Logged At,Action,free_text,IP Address\n{rows}"),
        CSV_TEXT.replace("first\",::1\n", "first\",::1\nloggedAt,action,Free text,ip_address\n"),
        CSV_TEXT.replace("2026-03-04T05:06:07Z", "4 Mar 2026 06:06:07 +01:00"),
    ];
    let utf16_bytes = format!("\u{feff}{CSV_TEXT}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in file_texts.map(String::into_bytes).into_iter().chain([utf16_bytes, compress_gzip(CSV_TEXT)]) {
        assert_eq!(import_file(&format, &file), expected_result, "{}", String::from_utf8_lossy(&file));
    }
}

#[test]
fn json_yields_the_same_entries_in_every_layout() {
    let format = build_mapped_format(MAP);
    let [first_event, second_event] = build_events();
    let expected_result = import_file(&format, format!("{first_event}\n{second_event}\n"));
    assert_eq!(expected_result.parse_entries().len(), 2);
    let file_texts = [
        format!("\u{feff}{first_event}\r\n\r\n\u{feff}{second_event}"),
        format!("{first_event:#}{second_event:#}"),
        format!("{:#}", json!([first_event, second_event])),
        format!("[[{first_event}],[],[{second_event}]]"),
        format!(r#"{{"total":{{"events":[7]}},"events":[{first_event},{second_event}],"more":false}}"#),
        format!(
            r#"{{"data":{{"events":[{first_event}]}},"next":"]"}} {{"events":[]}} {{"events":{second_event}}}"#
        ),
        format!(r#"[{{"events":[{first_event}]}},{{"events":[{second_event}]}}]"#),
        format!("{first_event}{second_event}").replace("\"2026-03-04T05:06:07Z\"", "1772600767000"),
    ];
    let multi_member_gzip =
        [compress_gzip(&first_event.to_string()), compress_gzip(&second_event.to_string())].concat();
    for file in file_texts.map(String::into_bytes).into_iter().chain([multi_member_gzip]) {
        assert_eq!(import_file(&format, &file), expected_result, "{}", String::from_utf8_lossy(&file));
    }
}

#[test]
fn invalid_row_is_reported_by_line_and_other_rows_are_imported() {
    let csv_text = "Title\n\nloggedAt,action,Free text\n\
                 1772600767,a,\"two\nlines\"\n\n\
                 2026-03-04 05:06,b,\n\
                 1772600767,,x\n\
                 1772600767,c\n\
                 1772600767,d,x,y\n\
                 1772600767,e,Zo#\n\
                 1772600767,f,x\n\
                 1772600767,g,\"open\n\
                 1772600767,h,x\n";
    for line_ending in ["\n", "\r\n", "\r"] {
        let file: Vec<_> = csv_text
            .replace('\n', line_ending)
            .bytes()
            .map(|byte| if byte == b'#' { 0xEB } else { byte })
            .collect();
        let result = import_file(&build_mapped_format(MAP), file);
        result.assert_errors(&[
            "line 7: `created_at` is 2026-03-04 05:06, which has no time zone",
            "line 8: `type` is required (the map reads `.action`)",
            "line 9: the row has 2 cells and the header 3",
            "line 10: the row has 4 cells",
            "line 11: `Free text` must be UTF-8; name the file's encoding",
            "line 13: a quote is never closed",
        ]);
        assert_eq!(result.records.len(), 2);
    }
}

#[test]
fn unbalanced_quote_is_preserved_or_reported_and_loses_no_row_silently() {
    let csv_text = "loggedAt,Free text,action\n\
                 1772600767,\"Q3\" was renamed,\"a\"\n\
                 1772600767,a 5\" disk,\"b\"\"\"\n\
                 1772600767,\"cut short,c\n\
                 1772600767,x,d\n\
                 1772600767,\"cut too,e\n\
                 \"1772600767\",\"\"\"one\"\", two\" ,f\n";
    for line_ending in ["\n", "\r\n", "\r"] {
        let mut result = import_file(&build_mapped_format(MAP), csv_text.replace('\n', line_ending));
        result.assert_errors(&["line 4: a cell continues after its closing quote"]);
        assert!(result.errors.remove(0).contains("to the end of line 6"));
        let imported_fields =
            result.parse_entries().into_iter().map(|entry| json!([entry["summary"], entry["type"]]));
        let expected = json!([["\"Q3\" was renamed", "a"], ["a 5\" disk", "b\""], ["\"one\", two ", "f"]]);
        assert_eq!(Value::from_iter(imported_fields), expected);
    }
}

#[test]
fn event_retains_a_field_with_the_same_name_as_its_wrapper() {
    let event = json!({"loggedAt": 1772600767, "action": "a", "data": {"n": 1}});
    let expected_result =
        import_file(&build_mapped_format(&MAP.replace("\"data\", ", "")), event.to_string());
    assert_eq!(expected_result.parse_entries()[0]["details"]["data"]["n"], 1);
    for page in [json!({"data": [event]}), json!([{"data": {"data": [event]}}, {"data": []}])] {
        assert_eq!(import_file(&build_mapped_format(MAP), page.to_string()), expected_result);
    }
}

#[test]
fn pagerduty_events_accept_any_time_format() {
    let build_file = |time: &str| format!(r#"{{"id":"R1","type":"x","created_at":{time},"n":1}}"#);
    let expected_result = import_file(&build_pagerduty_format(&[]), build_file("\"2026-03-04T05:06:07Z\""));
    assert_eq!(expected_result.parse_entries().len(), 1);
    for time in ["1772600767", r#""2026\/03\/04 05:06:07 UTC""#] {
        assert_eq!(import_file(&build_pagerduty_format(&[]), build_file(time)), expected_result);
    }
    import_file(&build_pagerduty_format(&[]), build_file("\"2026-03-04 05:06:07\""))
        .assert_errors(&["set `time_zone`"]);
}

#[test]
fn truncated_file_yields_its_complete_entries_and_an_error() {
    let format = build_mapped_format(MAP);
    let [first_event, second_event] = build_events();
    for (file_content, expected_error) in [
        (format!("{{\"events\":[{first_event},\n{second_event}"), "line 2: the input ends inside an array"),
        (
            format!("{{\"events\":[{first_event},\n{second_event}],\"more"),
            "line 2: the object around the array is malformed",
        ),
        (format!("Export of March\n{first_event}\n{second_event}"), "line 1: the entry is not valid JSON"),
    ] {
        let result = import_file(&format, file_content);
        result.assert_errors(&[expected_error]);
        assert_eq!(result.records.len(), 2);
    }
    let gzip_bytes = compress_gzip(&format!("{first_event}\n").repeat(2000));
    let result = import_file(&format, &gzip_bytes[..gzip_bytes.len() - 4]);
    assert_eq!((result.records.len(), result.errors.len()), (2000, 1));
}

#[test]
fn file_of_an_unexpected_format_is_rejected_entirely() {
    import_file(&build_mapped_format(MAP), "1772600767,open,x\n")
        .assert_errors(&["names a column that the map reads (action, loggedAt)"]);
    import_file(&build_mapped_format(MAP), "loggedAt,action,ACTION\n")
        .assert_errors(&["two columns named `action`"]);
    import_file(&build_mapped_format(MAP), b"PK\x03\x04").assert_errors(&["save a workbook as CSV"]);
    let entries_format = InputFormat::Entries { mask: Mask::default(), time_parser: TimeParser::default() };
    import_file(&entries_format, CSV_TEXT).assert_errors(&["such as CSV, with a map"]);
}
