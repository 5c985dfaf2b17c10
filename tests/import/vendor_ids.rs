//! The built-in maps derive the same ID for each event as version 0.1.0, so that a repeated import adds nothing.

use annal_ingest::files::InputFormat;
use annal_ingest::mapping::{EscapeStyle, Mapping};
use annal_ingest::maps::find_built_in_map;
use annal_shared::mask::Mask;
use serde_json::json;

use super::import_file;

const CONSOLE_CSV: &str = "\
    User name,AWS access key,Event time,Event source,Event name,AWS region,Source IP address,User agent,\
    Error code,Resources,Request ID,Event ID,Read-only,Event type,Recipient Account Id,Event category\n\
    pat,AKIA1,2026-03-04T05:06:07Z,iam.amazonaws.com,CreateUser,us-east-1,192.0.2.7,cli,\
    ,,r-1,e-1,false,AwsApiCall,1,Management\n";

/// Each case is a map, a key to mask, a file with one event, and the ID from 0.1.0.
const CASES: &[(&str, &str, &str, &str)] = &[
    (
        "cloudtrail",
        "",
        r#"{"eventID":"e-1","eventTime":"2026-03-04T05:06:07Z",
            "eventName":"RunInstances","responseElements":{"instancesSet":{"items":[{"instanceId":"i-1"}]}}}"#,
        "01KJVKTCGRBTV2MFX03980ZV68",
    ),
    (
        "cloudtrail",
        "",
        r#"{"eventID":"e-1","eventTime":"2026-03-04T05:06:07Z",
            "eventName":"AssumeRole","eventSource":"sts.amazonaws.com","userAgent":"",
            "userIdentity":{"type":"IAMUser","arn":"","principalId":"AIDA1"},
            "resources":[{"type":"AWS::IAM::Role","ARN":"arn:aws:iam::1:role/ci/deploy"}],
            "responseElements":{"credentials":{"sessionToken":"hunter2"}}}"#,
        "01KJVKTCGRRQ5DA4SRBTMBXT61",
    ),
    (
        "cloudtrail",
        "password",
        r#"{"eventID":"e-1","eventTime":"2026-03-04T05:06:07Z",
            "eventName":"CreateDBInstance","errorCode":"",
            "requestParameters":{"dBInstanceIdentifier":"orders","password":"hunter2"}}"#,
        "01KJVKTCGR9N24K51EN913SXB4",
    ),
    ("cloudtrail", "", CONSOLE_CSV, "01KJVKTCGRNSMEXK7KMJB53XJW"),
    ("cloudtrail", "aws_access_key", CONSOLE_CSV, "01KJVKTCGRNGCPZTM1MWE9SXYP"),
    (
        "kubernetes",
        "",
        r#"{"auditID":"k-1","verb":"create","requestReceivedTimestamp":"2026-03-04T05:06:07Z",
            "objectRef":{"resource":"secrets","namespace":"shop"},"responseObject":{"metadata":{"name":"db-x7"}}}"#,
        "01KJVKTCGRQVJSD0ZMNYJ362YM",
    ),
    (
        "okta",
        "phone",
        r#"{"uuid":"o-1","published":"2026-03-04T05:06:07Z","eventType":"user.update","phone":"555",
            "actor":{"id":"00u1","displayName":"","alternateId":"pat"},"target":[{"id":"","alternateId":"sam"}]}"#,
        "01KJVKTCGRRJBC70VXP63GQWKJ",
    ),
    (
        "github",
        "email",
        r#"{"action":"team.add_member","created_at":1772600767000,"org":"o","data":{"team":"o/t","email":"e"}}"#,
        "01KJVKTCGRAGB8G56TH8B8K7XS",
    ),
    (
        "github",
        "",
        "action,actor,org,created_at,data.team,Target Login\nteam.add_member,pat,o,1772600767000,o/t,sam\n",
        "01KJVKTCGRAHE0W52PAEGEHHS1",
    ),
];

fn build_format(map_name: &str, masked_key: &str, escape_style: Option<EscapeStyle>) -> InputFormat {
    let mapping = Mapping::parse(find_built_in_map(map_name).unwrap())
        .unwrap()
        .with_mask(&Mask::new([masked_key]))
        .with_escape_style(escape_style);
    InputFormat::Mapped { account: "acme".to_owned(), source: None, mapping: mapping.into() }
}

#[test]
fn built_in_maps_derive_the_ids_of_version_0_1_0() {
    for (map_name, masked_key, file, expected_id) in CASES {
        let format = build_format(map_name, masked_key, None);
        assert_eq!(import_file(&format, file).parse_entries()[0]["id"], *expected_id, "{map_name}: {file}");
    }
}

#[test]
fn row_with_backslash_escapes_retains_the_id_of_version_0_1_0() {
    let format = build_format("table", "password", Some(EscapeStyle::Backslash));
    for (delimiter, cell, expected_value, expected_id) in [
        (",", "\"say \\\"hi\\\"\"", json!("say \"hi\""), "01KJVKTCGRJBGDYYCYF3TKXADQ"),
        (",", "CORP\\\\pat", json!("CORP\\pat"), "01KJVKTCGRG6NW0V6A72T4RXDX"),
        (",", "one\\\ntwo", json!("one\ntwo"), "01KJVKTCGRBEWR9VHMPZM3PBMA"),
        ("\t", "a\\tb", json!("a\tb"), "01KJVKTCGRN70CHPZST0F3XKVV"),
        ("\t", "\"Q3\"", json!("\"Q3\""), "01KJVKTCGRT971S3KRHXY4C3D8"),
        (
            ",",
            "{\\\"password\\\":\\\"hunter2\\\"}",
            json!({"password": "[masked]"}),
            "01KJVKTCGRZ004J9AGBRMHCA71",
        ),
    ] {
        let header = "id,created_at,action,user_id,object_id,note\n".replace(',', delimiter);
        let row = format!("{}{cell}\n", "a1,1772600767,edit,7,9,".replace(',', delimiter));
        let entries = import_file(&format, format!("{header}{row}{row}")).parse_entries();
        assert_eq!(entries[0]["details"]["columns"]["note"], expected_value);
        assert_eq!([&entries[0]["id"], &entries[1]["id"]], [expected_id; 2], "{cell}");
    }
}

#[test]
fn flattened_column_is_masked_and_retains_the_id_of_version_0_1_0() {
    let csv_text = "action,actor,created_at,data.password,data.password.old,data.team\n\
                 user.edit,pat,1772600767000,hunter2,hunter2,o/t\n";
    let entry = &import_file(&build_format("github", "password", None), csv_text).parse_entries()[0];
    assert!(!entry.to_string().contains("hunter2"), "{entry}");
    assert_eq!(entry["details"]["data.password"], "[masked]");
    assert_eq!(entry["details"]["data.team"], "o/t");
    assert_eq!(entry["id"], "01KJVKTCGR1SDXEBH03JZYS9QW");
}
