//! The servers serve HTTPS and reload their certificates, and the commands verify those certificates.

use tempfile::TempDir;

use super::authority::CertificateAuthority;
use crate::harness::*;

async fn get_https_url(server: &Server) -> String {
    server.wait_for_api().await.url.replace("http://", "https://")
}

#[tokio::test]
async fn renewed_certificate_is_served_without_a_restart() {
    let old_authority = CertificateAuthority::new().await;
    let new_authority = CertificateAuthority::new().await;
    let directory = TempDir::new().unwrap();
    let active_certificate = old_authority.issue_certificate("old", "IP:127.0.0.1").await;
    let renewed_certificate = new_authority.issue_certificate("new", "IP:127.0.0.1").await;
    let server = active_certificate
        .configure_tls(build_annal_command(&["dev"]))
        .env("ANNAL_LOG", "info")
        .current_dir(&directory)
        .start();
    let url = get_https_url(&server).await + "/healthz";
    ApiResponse::from_request(old_authority.build_https_client().get(&url)).await.assert_status(200);
    assert!(new_authority.build_https_client().get(&url).send().await.is_err());

    // The new certificate does not match the old key, so the server must continue to use the old pair.
    std::fs::rename(&renewed_certificate.certificate, &active_certificate.certificate).unwrap();
    server.wait_for_log_line(&["cannot reload the TLS certificate and key"]).await;
    ApiResponse::from_request(old_authority.build_https_client().get(&url)).await.assert_status(200);

    std::fs::rename(&renewed_certificate.key, &active_certificate.key).unwrap();
    wait_until("the new certificate", async || {
        new_authority.build_https_client().get(&url).send().await.ok()
    })
    .await;
    assert!(old_authority.build_https_client().get(&url).send().await.is_err());
}

#[tokio::test]
async fn invalid_certificate_or_key_stops_the_server_without_printing_the_key() {
    let authority = CertificateAuthority::new().await;
    let directory = TempDir::new().unwrap();
    let server_certificate = authority.issue_certificate("one", "DNS:one").await;
    let other_certificate = authority.issue_certificate("other", "DNS:other").await;
    let private_key = std::fs::read_to_string(&server_certificate.key).unwrap();
    let [certificate_path, key_path, other_key_path] =
        [&server_certificate.certificate, &server_certificate.key, &other_certificate.key]
            .map(|path| path.to_str().unwrap());
    for (certificate_path, key_path, expected_error) in [
        (certificate_path, "", "needs both ANNAL_TLS_CERT and ANNAL_TLS_KEY"),
        ("", key_path, "needs both ANNAL_TLS_CERT and ANNAL_TLS_KEY"),
        ("absent.pem", key_path, "ANNAL_TLS_CERT: cannot read absent.pem"),
        (key_path, key_path, "contains no PEM certificate"),
        (certificate_path, certificate_path, "contains no PEM private key"),
        (certificate_path, other_key_path, "key of the first certificate"),
        (certificate_path, &private_key, "ANNAL_TLS_KEY must be the name of a file"),
    ] {
        let dev_command = build_annal_command(&["dev", "--listen", "127.0.0.1:0"]).current_dir(&directory);
        let program_output =
            dev_command.env("ANNAL_TLS_CERT", certificate_path).env("ANNAL_TLS_KEY", key_path).run().await;
        assert!(!program_output.stderr.contains(private_key.lines().nth(1).unwrap()));
        program_output.assert_output(1, &[expected_error]);
    }
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn commands_connect_over_https_only_if_they_trust_the_authority() {
    let log = TestLog::new(1).await;
    let authority = CertificateAuthority::new().await;
    let other_authority = CertificateAuthority::new().await;
    let stack = Stack::new(&log).await;
    let issued_certificate = authority.issue_certificate("server", "IP:127.0.0.1").await;
    let _creator = stack.start_creator_and_catch_up(&log).await;
    let servers = ["annal-gateway", "annal-querier"]
        .map(|name| issued_certificate.configure_tls(stack.build_program(&log, name)).start());
    let gateway_url = get_https_url(&servers[0]).await;
    let querier_url = get_https_url(&servers[1]).await;
    let token = log.create_token("--account acme --scope read,publish").await;
    let build_command = |args: &[&str], url: &str, trusted_authority: &CertificateAuthority| {
        build_annal_command(args)
            .env("ANNAL_URL", url)
            .env("ANNAL_TOKEN", token.trim())
            .env("SSL_CERT_FILE", trusted_authority.get_certificate_path())
    };
    let build_publish_command = |trusted_authority| {
        build_command(&["publish", "-"], &gateway_url, trusted_authority).stdin(
            build_sample_entry_with(1, serde_json::json!({"subject": {"type": "incident", "id": "P1"}}))
                .to_string(),
        )
    };
    let build_timeline_command = |url, trusted_authority| {
        build_command(&["timeline", "incident:P1", "--account", "acme"], url, trusted_authority)
    };

    build_publish_command(&authority).run().await.assert_success();
    let entries = wait_until("the entry", async || {
        Some(build_timeline_command(&querier_url, &authority).run().await.parse_json_lines())
            .filter(|entries| !entries.is_empty())
    });
    assert_eq!(entries.await[0]["id"], build_sample_id(1));

    build_publish_command(&other_authority).run().await.assert_output(1, &["certificate"]);
    build_timeline_command(&querier_url, &other_authority).run().await.assert_output(1, &["certificate"]);
    build_timeline_command(&querier_url.replace("127.0.0.1", "localhost"), &authority)
        .run()
        .await
        .assert_output(1, &["certificate"]);
}
