//! Tests of splitting input into JSON documents.

use crate::DocumentReader;
use crate::limits::MAX_REQUEST_BYTES;

/// Returns each document formatted as `{line_number} {text}`, followed by the error that stopped the reader, if any.
fn read_all_documents(input_text: &str) -> Vec<String> {
    let mut document_reader = DocumentReader::new(input_text.as_bytes());
    let mut formatted_documents = Vec::new();
    loop {
        match document_reader.read_document() {
            Ok(Some(document)) => {
                formatted_documents.push(format!(
                    "{} {}",
                    document.line_number,
                    String::from_utf8_lossy(document.bytes).trim_end()
                ));
            }
            Ok(None) => return formatted_documents,
            Err(error) => return [formatted_documents, vec![error.to_string()]].concat(),
        }
    }
}

#[track_caller]
fn assert_documents(input_text: &str, expected: &[&str]) {
    assert_eq!(read_all_documents(input_text), expected, "{input_text:?}");
}

#[test]
fn every_input_layout_yields_documents_with_line_numbers() {
    assert_documents(" \r\n", &[]);
    assert_documents("[ ]", &[]);
    assert_documents("\n{\n \"a\": \"}\\\"\"\n}\n", &["2 {\n \"a\": \"}\\\"\"\n}"]);
    assert_documents("[{\"a\":[1]},\n {}]", &["1 {\"a\":[1]}", "2 {}"]);
    assert_documents("{\"a\":1}\n{}", &["1 {\"a\":1}", "2 {}"]);
    assert_documents("{\"a\":1}\r\n\r\n{}\r\n", &["1 {\"a\":1}", "3 {}"]);
    assert_documents("{\"a\":1}{} {}", &["1 {\"a\":1}", "1 {}", "1 {}"]);
    assert_documents("[{}]\n[null,7]", &["1 {}", "2 null", "2 7"]);
}

#[test]
fn a_malformed_line_does_not_affect_following_lines() {
    for malformed_line in [
        "{\"a\":1",
        "{\"a\":\"truncated",
        "{\"a\":1,",
        "{\"a\" 1}",
        "not json",
        "{\"a\":",
        "{\"a\":[",
        "{\"a\":tru",
    ] {
        assert_documents(
            &format!("{{}}\n{malformed_line}\n{{\"b\":2}}\n{{}}"),
            &["1 {}", &format!("2 {malformed_line}"), "3 {\"b\":2}", "4 {}"],
        );
    }
}

#[test]
fn reading_resumes_at_equally_indented_objects_but_not_at_nested_objects() {
    assert_documents(" {}\n {\"a\":invalid}\n {\"b\":2}", &["1 {}", "2 {\"a\":invalid}", "3 {\"b\":2}"]);
    assert_documents("{\"a\":invalid,\"b\":\n  {}\n}\n{}", &["1 {\"a\":invalid,\"b\":\n  {}\n}", "4 {}"]);
}

#[test]
fn a_malformed_document_reports_its_line_range() {
    let mut document_reader = DocumentReader::new(&b"{}\n{\"a\":\n\n{}\n\n{}"[..]);
    let mut line_ranges = Vec::new();
    while let Some(document) = document_reader.read_document().unwrap() {
        line_ranges.push((document.line_number, document.last_line_number(), document.is_complete));
    }
    assert_eq!(line_ranges, [(1, 1, true), (2, 4, false), (6, 6, true)]);
}

#[test]
fn a_malformed_array_reports_the_line_of_the_error() {
    assert_documents("[{},\n", &["1 {}", "line 2: the input ends inside an array; it must close with `]`"]);
    assert_documents("[{}\n{}]", &["1 {}", "line 2: a `,` or `]` must follow each entry of an array"]);
    assert_documents(
        "[{\"a\" 1},\n{}]",
        &["1 {\"a\" 1},", "line 2: the remainder of the malformed array was not read"],
    );
}

#[test]
fn documents_that_span_buffer_refills_are_read_completely() {
    // The input is over twice `MAX_REQUEST_BYTES`, and the odd document size varies where each refill splits it.
    let build_document = |line_number| format!("{{\"{line_number}\":\"{}\"}}", "x".repeat(100_003));
    let document_count = 2 * MAX_REQUEST_BYTES / 100_000 + 10;
    let input_text =
        format!("[{}]", (1..=document_count).map(build_document).collect::<Vec<_>>().join(",\n"));
    let actual_documents = read_all_documents(&input_text);
    assert_eq!(actual_documents.len(), document_count);
    for (line_number, actual_document) in (1..=document_count).zip(actual_documents) {
        let expected_document = format!("{line_number} {}", build_document(line_number));
        // `assert_eq!` would print both documents in full.
        assert!(
            actual_document == expected_document,
            "expected {expected_document:.40} ({} bytes), got {actual_document:.40} ({} bytes)",
            expected_document.len(),
            actual_document.len()
        );
    }
}
