//! Tests of which entries a query matches.

use serde_json::{Value, json};

use super::{ID, build_entry_json, build_entry_json_with_raw_members, parse_entry};
use crate::query::{QueryField, QueryNode};
use crate::{Entry, RedactionLevel, SearchQuery};

fn build_entry(fields: Value) -> Entry {
    parse_entry(&build_entry_json(fields))
}

/// Asserts that `entry` matches every line of `matching_queries`, and no line of `non_matching_queries`. A line may
/// have several queries, separated by ` | `.
#[track_caller]
fn assert_matches(entry: &Entry, matching_queries: &str, non_matching_queries: &str) {
    for (query_lines, is_match_expected) in [(matching_queries, true), (non_matching_queries, false)] {
        for query_text in query_lines.lines().flat_map(|query_line| query_line.split(" | ")) {
            let query: SearchQuery =
                query_text.parse().unwrap_or_else(|error| panic!("{query_text} {error}"));
            assert_eq!(query.matches(entry), is_match_expected, "{query_text}");
            if let QueryNode::Field(condition) = query.root()
                && let Some(phrase) = condition.derive_required_phrase().filter(|_| is_match_expected)
            {
                assert!(
                    phrase.occurs_in(entry, &entry.tokenize_searchable_text()),
                    "expected the entry to contain {phrase:?}, the required phrase of `{query_text}`"
                );
            }
        }
    }
}

fn build_refund_entry() -> Entry {
    build_entry(json!({
        "type": "order.refund",
        "actor": {"type": "user", "id": "lee@example.net", "name": "Lee Park", "team": "payments"},
        "impersonator": {"type": "staff", "id": "S7"},
        "subject": {"type": "AWS::IAM::User", "id": "arn:aws:iam::1:user/x"},
        "related": [{"type": "order", "id": "ORD-77"}, {"type": "shop", "id": "Main Street"}],
        "summary": "Refund of 12 items",
        "outcome": "failure",
        "context": {"ip": "198.51.100.7", "user_agent": "curl/8.5", "city": "Lyon"},
        "correlation_id": "req-9",
        "source": "shopdb",
        "source_id": "5150",
        "details": {"total": 90210, "is_partial": true},
        "ticket": {"labels": ["urgent"]},
    }))
}

#[test]
fn words_match_in_every_value_but_not_in_keys() {
    let own_id_queries =
        format!("{ID} | {} | {}* | 018e07da-da71-0000-0000-000000000000", ID.to_lowercase(), &ID[..12]);
    assert_matches(&build_refund_entry(), &own_id_queries, "01HR3XNPKH0000000000000001 | 01HR3XNPKJ*");
    assert_matches(
        &build_refund_entry(),
        "lee@example.net | ord-77 | order:ORD-77 | order.refund | staff | failure | curl | 90210 | 902* | true
        req-9 | shopdb | 5150 | payments | lyon | urgent",
        r#"total | ticket | labels | city | acme | ee@example.net | "curl lyon" | 9021"#,
    );
}

#[test]
fn fields_match_by_exact_value_prefix_or_presence() {
    assert_matches(
        &build_refund_entry(),
        r#"type:order.refund | type:order.* | type:"order."* | type:* | outcome:failure | source:shopdb
        source_id:5150 | correlation_id:req-* | user_agent:curl/8.5 | summary:"Refund of 12 items" | details:*
        actor:lee@example.net | actor:user:lee@example.net | actor:user:* | actor:lee* | impersonator:* | ref:S7
        subject:arn:aws:iam::1:user/x | subject:AWS::IAM::User:arn:aws:iam::1:user/x | subject:arn:aws:*
        subject:AWS%3A%3AIAM%3A%3AUser:arn:* | related:shop:"Main Street" | related:“Main Street” | ref:ORD-77
        id:01hr3xnpkh0000000000000000 | id:01hr*"#,
        r#"type:order | type:Order.refund | type:"order.*" | summary:Refund | actor:u* | actor:user | actor:S7
        actor:staff:lee@example.net | subject:ORD-77 | actor:"Lee Park" | tpye:order.refund | outcome:success"#,
    );
    assert_matches(
        &build_entry(json!({})),
        "-impersonator:* -ref:* -ip:* -details:* -outcome:failure",
        "summary:*",
    );
}

#[test]
fn operators_follow_boolean_logic() {
    assert_matches(
        &build_entry(json!({"summary": "a b"})),
        "a OR x | x y OR a | a OR x y | (x OR a) -y | a AND b | NOT x | -x -y | -(a x) | NOT(x) | NOT -a
        (x OR a)(y OR b) | (x)OR(a) | type:(x OR note) | type:(no* -x) | -type:(x OR y) | ((a) OR (x))",
        "x OR y | (a OR x) y | a or b | a AND x | a NOT b | -(x OR a) | type:(a OR b) | a \"OR\" b",
    );
}

#[test]
fn pasted_text_is_not_parsed_as_syntax() {
    let summary =
        "foo(bar) f(x y) :) (555)123-4567 404 NOT FOUND --force arn:aws:s3:::logs-1 type: x Python 3.12.1";
    assert_matches(
        &build_entry(json!({"summary": summary})),
        r#"foo(bar) | foo() | foo :) | (foo | bar) | f(x y) OR z | (z OR foo(bar)) | type:note :) | (555)123-4567
        404 NOT FOUND | --force | arn:aws:s3:::logs* | „foo bar“ | "type: x" | foo - bar | 3.12.*"#,
        "bar(foo) | (555)4567 | NOT NULL | 12.1.*",
    );
}

#[test]
fn paths_pass_through_arrays_dotted_keys_and_embedded_json() {
    let inner_json = json!({"name": "João", "lines": "one\ntwo"}).to_string().replace('ã', "\\u00e3");
    let entry = build_entry(json!({"details": {
        "items": [[{"sku": "A"}], {"sku": ["B", "C"]}],
        "http.status": 503,
        "a b": {"c:d": "../etc"},
        "body": json!({"user": inner_json}).to_string(),
        "is_mfa": false,
        "reason": null,
        "empty": {},
        "note": "",
        "from": "<lee@example.net>",
    }}));
    assert_matches(
        &entry,
        r#"details.items.sku:A | details.items.sku:C | details.http.status:503 | details."http.status":5*
        details."a b"."c:d":../etc | details.body.user.name:João | details.is_mfa:false | details.reason:null
        details.empty:* | details.items:* | details.note:"" | details.from:<lee@example.net> | joao | two"#,
        r#"details.sku:A | details.items:A | details.http:* | details.reason:* | details.reason:n* | details.empty:""
        details.is_mfa:true | details.is_mfa:>a | u00e3o | ntwo"#,
    );
    let mut actual_values = Vec::new();
    let field: QueryField = "details.items.sku".parse().unwrap();
    field.visit_values(&entry, &mut |value| actual_values.push(value.to_owned()));
    assert_eq!(actual_values, ["A", "B", "C"]);
}

#[test]
fn ranges_compare_numbers_exactly_and_dates_at_the_precision_of_the_bound() {
    let details = r#""details":{"big":9007199254740993,"huge":1e400,"price":19.90,"text":"250","debt":-0.5,"zero":-0.0,
        "list":[1,100],"due":"2026-03-04T10:00:00Z","word":"never"}"#;
    assert_matches(
        &parse_entry(&build_entry_json_with_raw_members(details)),
        r#"details.big:>9007199254740992 | details.big:<9007199254740994 | details.huge:>9e399 | details.text:>=99
        details.price:19.9 | details.price:19.900 | details.price:19.9..19.9 | details.price:<100 | details.text:250
        details.debt:-1..0 | details.debt:<-.05 | details.zero:0..0 | details.list:50..* | details.list:..1
        details.due:<=2026-03-04 | details.due:2026-03..2026-03 | details.due:>"2026-03-04 09:59" | details.word:>m
        details.word:"a".."o""#,
        r#"details.big:9007199254740992 | details.big:>9007199254740993 | details.price:19 | details.price:>19.9
        details.list:2..99 | details.due:>2026-03-04 | details.due:<2026-03-04 | details.word:>2026-01-01
        details.word:>0 | details.text:250.0 | details.zero:<0 | details.debt:>-0.5"#,
    );
}

#[test]
fn time_ranges_compare_instants_if_both_times_have_an_offset() {
    let build_time_entry = |time_text: &str| build_entry(json!({"details": {"t": time_text}}));
    for time_text in [
        "2026-03-04T10:00:00Z",
        "2026-03-04T10:00Z",
        "2026-03-04T10:00:00.500Z",
        "2026-03-04T10:00:00.1234567891Z",
        "2026-03-04T10:00:00+00:00",
        "2026-03-04 15:30:00 +0530 IST",
        "2026-03-03T23:00:00-11",
        "2026-03-04T11:00:00+01:00[Europe/Berlin]",
    ] {
        assert_matches(
            &build_time_entry(time_text),
            "details.t:>=2026-03-04T10:00:00Z | details.t:<=2026-03-04T10:00:00Z | details.t:>=2026-03-04T10:00Z
            details.t:>=2026-03-04T10:00:00.000Z | details.t:2026-03-04T15:30+05:30..2026-03-04T10:00Z
            details.t:<=2026-03-04T15+05:30",
            "details.t:>2026-03-04T10:00:00Z | details.t:<2026-03-04T10:00Z | details.t:>=2026-03-04T10:00-01:00",
        );
    }
    assert_matches(
        &build_time_entry("2026-03-04 10:00:00"),
        "details.t:>=2026-03-04T10:00:00+02:00 | details.t:>=2026-03-04T10:00:00.000Z",
        "details.t:>2026-03-04T10:00:00+02:00 | details.t:<2026-03-04T10:00:00Z",
    );
    assert_matches(
        &build_time_entry("2026-03-04T23:00:00-05:00"),
        "details.t:<=2026-03-04 | details.t:>=2026-03-04T23:00:00.0 | details.t:>=2026-03-05T04:00Z",
        "details.t:>=2026-03-05 | details.t:>2026-03-04T23:00:00",
    );
}

#[test]
fn not_before_an_upper_case_word_is_an_operator_in_a_query_with_other_syntax() {
    let operator_queries = "type:note NOT ERROR | deploy AND NOT ERROR | deploy NOT ERROR -x | x OR NOT ERROR
        deploy NOT x NOT ERROR";
    let word_query = "deploy NOT ERROR";
    assert_matches(&build_entry(json!({"summary": "deploy done"})), operator_queries, word_query);
    assert_matches(&build_entry(json!({"summary": "deploy not error"})), word_query, operator_queries);
}

#[test]
fn ipv6_addresses_and_group_wildcards_match_any_notation() {
    for ip_text in ["2001:db8:0:0:0:0:0:2", "[2001:0DB8::0002]:443", "2001:db8::2"] {
        assert_matches(
            &build_entry(json!({"details": {"peer": ip_text}})),
            r#"2001:db8::2 | "2001:db8::2" | 2001:db8:0::2"#,
            "2001:db8::20 | 2001:db8::2:1",
        );
        assert_matches(
            &build_entry(json!({"context": {"ip": ip_text}})),
            "ip:2001:db8::* | ip:2001:DB8:* | ip:2001:db8:0:* | ip:2001:*",
            "ip:2001:db::* | ip:2001:db8:1:* | ip:::* | ip:2001::db8:*",
        );
    }
}

#[test]
fn networks_match_addresses_in_any_notation() {
    let build_ip_entry = |ip_text: &str| build_entry(json!({"context": {"ip": ip_text}}));
    let ipv4_queries = "ip:203.0.113.0/24 | ip:203.0.113.* | ip:203.0.113.9 | ip:\"203.0.112.0/23\" | ip:203.*
        ip:::ffff:203.0.113.0/120 | 203.0.113.0/24 | 203.0.113.* | 203.0.* | 203.0.*.* | 203.0.113.9 | 200.0.0.0/6";
    for ip_text in
        ["203.0.113.9", "203.0.113.9:443", "::ffff:203.0.113.9", "::FFFF:cb00:7109", "10.0.0.1, 203.0.113.9"]
    {
        assert_matches(
            &build_ip_entry(ip_text),
            ipv4_queries,
            "ip:203.0.113.128/25 | 203.0.11.* | ip:2001:db8::/32",
        );
    }
    assert_matches(&build_ip_entry("10.203.0.113"), "10.*", ipv4_queries);
    for ip_text in ["2001:db8::1", "[2001:db8::1]:443", "2001:0DB8:0:0:0:0:0:1", "2001:db8::1%eth0"] {
        let ipv6_queries =
            "ip:2001:db8::/32 | 2001:db8::/32 | ip:2001:db8:0::1 | 2001:db8::1 | 2001:db8:0::1";
        assert_matches(
            &build_ip_entry(ip_text),
            ipv6_queries,
            "ip:2001:db9::/32 | 0.0.0.0/0 | ip:2001:db8::2",
        );
    }
    assert_matches(
        &build_entry(
            json!({"summary": "Blocked 203.0.113.9.", "details": {"peer": "addr:2001:db8::5", "cidr": "10.1.0.0/16"}}),
        ),
        r#"203.0.113.* | 2001:db8::/64 | details.peer:2001:db8::/32 | details.cidr:"10.1.0.0/16" | "10.1.0.0/16""#,
        r#"ip:203.0.113.* | details.cidr:"10.0.0.0/8" | "10.0.0.0/8""#,
    );
}

#[test]
fn words_match_after_escapes() {
    let entry = build_entry(json!({"summary": "\u{1b}[1;33mWARN\u{1b}[0m 50%done", "details": {
        "url": "/in?to=%2Fpayroll&mail=lee%40example.net&back=%252Fhome&city=K%C3%B6ln",
        "truncated": r#"body={"text":"first\nsecond Zo\u00eb"#,
        "paths": [r"C:\new\table", r#""D:\temp\run""#],
    }}));
    assert_matches(
        &entry,
        "warn | done | payroll | to=%2Fpayroll | lee@example.net | home | koln | second | zoe | new | table | temp",
        "33mWARN | 0m | nsecond | u00eb",
    );
}

#[test]
fn a_redacted_entry_does_not_match_erased_values() {
    let mut entry = build_refund_entry();
    entry.apply_redaction(RedactionLevel::Content);
    let erased_queries =
        "park | payments | items | curl | lyon | urgent | 90210 | 198.51.100.* | ip:* | details:*";
    assert_matches(&entry, "ord-77 | actor:lee@example.net | -summary:*", erased_queries);
    entry.apply_redaction(RedactionLevel::All);
    assert_matches(&entry, "refund", "ord-77 | lee | ref:* | failure | shopdb | source_id:5150");
}
