//! Kafka client connection and trust settings. The `full` module tests real TLS handshakes.

use std::net::TcpListener;

use annal_kafka::KafkaSettings;
use tempfile::NamedTempFile;

use super::authority::CertificateAuthority;
use crate::harness::*;

/// A test cannot add to the system's trust store, so this test checks librdkafka's log for the
/// loaded CA location.
#[tokio::test]
async fn system_authorities_are_trusted_only_when_no_ca_is_configured() {
    let unresponsive_listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let authority = CertificateAuthority::new().await;
    let is_system_store_trusted = async |property: &str| {
        let config_file = NamedTempFile::new().unwrap();
        std::fs::write(&config_file, format!("security.protocol=ssl\ndebug=security\n{property}")).unwrap();
        let setup_command = build_annal_command(&[
            "setup",
            "--kafka-brokers",
            &unresponsive_listener.local_addr().unwrap().to_string(),
        ]);
        let program_output =
            setup_command.env("ANNAL_KAFKA_CONFIG", config_file.path()).env("ANNAL_LOG", "debug").run().await;
        program_output.assert_exit_code(1).stderr.contains("Setting default CA certificate location")
    };
    let ca_property = format!("ssl.ca.location={}", authority.get_certificate_path().display());
    assert_eq!(
        tokio::join!(is_system_store_trusted(""), is_system_store_trusted(&ca_property)),
        (true, false)
    );
}

#[test]
fn explicit_property_overrides_eager_connection() {
    let property_name = "enable.sparse.connections";
    let default_settings = KafkaSettings::new("127.0.0.1:9092").unwrap();
    let sparse_settings = default_settings.clone().with_property(property_name, "true").unwrap();
    for (settings, expected_value) in [(default_settings, "false"), (sparse_settings, "true")] {
        assert_eq!(
            settings.with_eager_connections().build_admin_config().get(property_name),
            Some(expected_value)
        );
    }
}
