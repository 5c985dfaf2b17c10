//! The validation of settings and secrets.

use annal_destinations::{AddressPolicy, validate_destination};
use serde_json::{Value, json};

/// Validates a destination that has `fields`, and by default a public URL and a secret.
fn validate_fields(fields: &Value) -> Result<(), String> {
    let mut destination = json!({"url": "https://example.com", "secret": "private"});
    destination.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let settings = serde_json::from_value(destination.clone()).unwrap();
    let secrets = serde_json::from_value(destination).unwrap();
    validate_destination(&settings, &secrets, &AddressPolicy::default()).map_err(|error| error.to_string())
}

#[test]
fn invalid_fields_are_named_without_their_values() {
    for (fields, expected_prefix) in [
        (json!({"kind": "syslog"}), "`kind` must be"),
        (json!({"kind": "otlp", "format": "xml"}), "`format` must be"),
        (json!({"kind": "otlp", "format": "parquet"}), "`format` can be `parquet` only"),
        (json!({"kind": "otlp", "url": "https://example.com/\nprivate"}), "`url` must not contain"),
        (json!({"kind": "otlp", "index": "main"}), "`index` does not apply"),
        (json!({"kind": "otlp", "headers": {"Host": "private"}}), "`headers` must not contain `host`"),
        (json!({"kind": "otlp", "headers": {"private value": "a"}}), "`headers` has a name"),
        (json!({"kind": "otlp", "headers": {"a": "private\r\nb: c"}}), "`headers` must have"),
        (json!({"kind": "webhook"}), "`secret` must be `whsec_`"),
        (json!({"kind": "datadog", "secret": null}), "`secret` is required"),
        (json!({"kind": "splunk", "index": "a\",\"b"}), "`index` must be"),
        (
            json!({"kind": "splunk", "url": "https://example.com/services/collector/raw"}),
            "`url` must be the event",
        ),
        (json!({"kind": "s3"}), "`access_key_id` is required"),
        (json!({"kind": "s3", "access_key_id": "a", "secret": null}), "`secret` is required"),
        (json!({"kind": "s3", "access_key_id": "a", "region": "example.com/"}), "`region` must be"),
        (json!({"kind": "s3", "access_key_id": "a", "url": "s3://a:private@bucket"}), "`url` must be s3://"),
    ] {
        let message = validate_fields(&fields).expect_err(&fields.to_string());
        assert!(message.starts_with(expected_prefix) && !message.contains("private"), "{fields}: {message}");
    }
}

#[test]
fn optional_fields_may_be_omitted() {
    for fields in [
        json!({"kind": "otlp", "secret": null}),
        json!({"kind": "splunk"}),
        json!({"kind": "s3", "access_key_id": "a", "url": "s3://audit.acme/a/b", "format": "parquet"}),
    ] {
        assert_eq!(validate_fields(&fields), Ok(()), "{fields}");
    }
}
