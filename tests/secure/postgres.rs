//! Connecting to PostgreSQL: verified TLS, password files and poolers.

mod password_file;
mod pgbouncer;

use std::os::unix::fs::{MetadataExt, chown};
use std::path::Path;

use super::authority::CertificateAuthority;
use crate::harness::*;

/// Replaces the loopback address in `url` with a non-local host name. Because `hostaddr` is set, that name
/// is never resolved.
fn build_remote_url(url: &str) -> String {
    format!("{}?hostaddr=127.0.0.1", url.replace("127.0.0.1", "db.invalid"))
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn every_program_refuses_plain_text_to_a_remote_host_by_default() {
    let (log, postgres_server) = tokio::join!(TestLog::new(1), Service::start_postgres());
    let database = Database::create_on_server(&postgres_server.address).await;
    let remote_url = build_remote_url(&database.url);
    for program in [
        build_annal_command(&["setup"]),
        build_annal_command(&["status"]),
        build_annal_command(&["snapshot", "-"]),
        build_annal_command(&["compare", &database.url, &remote_url]),
        log.build_annal_command(&["verify"]),
        log.build_annal_command(&["relay", "--once"]),
        log.build_program("annal-creator"),
        log.build_program("annal-querier"),
        log.build_program("annal-loadtest").args(["run", "--entries=100"]),
    ] {
        let program = program.env("ANNAL_DATABASE_URL", &remote_url).env("ANNAL_LISTEN", "127.0.0.1:0");
        let program_output = program.run().await;
        assert_ne!(program_output.exit_code, Some(0), "{program_output:?}");
        for expected_substring in ["db.invalid", "does not support TLS", "sslmode=disable"] {
            assert!(program_output.stderr.contains(expected_substring), "{program_output:?}");
        }
    }

    build_annal_command(&["setup", "--database-url", &format!("{remote_url}&sslmode=disable")])
        .run()
        .await
        .assert_success();
    let build_setup_command = || build_annal_command(&["setup", "--database-url", &remote_url]);
    build_setup_command().env("PGSSLMODE", "disable").run().await.assert_success();
    build_setup_command()
        .env("PGSSLMODE", "verify_full")
        .run()
        .await
        .assert_output(1, &["PGSSLMODE is `verify_full`"]);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn stack_runs_on_a_verified_connection_and_rejects_a_wrong_certificate() {
    let (log, postgres_server) = tokio::join!(TestLog::new(1), Service::start_postgres());
    let authority = CertificateAuthority::new().await;
    let other_authority = CertificateAuthority::new().await;
    let mut database = Database::create_on_server(&postgres_server.address).await;
    let base_url = database.url.clone();
    let build_verified_url =
        |ca_path: &Path| format!("{base_url}?sslmode=verify-full&sslrootcert={}", ca_path.display());
    let run_setup = async |url: String| build_annal_command(&["setup", "--database-url", &url]).run().await;
    let trusted_url = build_verified_url(&authority.get_certificate_path());

    run_setup(trusted_url.clone()).await.assert_output(1, &["does not support TLS"]);

    let issued_certificate = authority.issue_certificate("server", "IP:127.0.0.1,DNS:db.invalid").await;
    let owner_uid = postgres_server.get_path("data").metadata().unwrap().uid();
    for (source_path, target_path) in
        [(&issued_certificate.certificate, "data/server.crt"), (&issued_certificate.key, "data/server.key")]
    {
        std::fs::copy(source_path, postgres_server.get_path(target_path)).unwrap();
        chown(postgres_server.get_path(target_path), Some(owner_uid), None).unwrap();
    }
    std::fs::write(postgres_server.get_path("data/pg_hba.conf"), "hostssl all all 127.0.0.1/32 trust\n")
        .unwrap();
    let mut session = database.open_session().await;
    session.run_sql("ALTER SYSTEM SET ssl = on").await;
    session.run_sql("SELECT pg_reload_conf()").await;
    wait_until("PostgreSQL to accept TLS", async || {
        (run_setup(trusted_url.clone()).await.exit_code == Some(0)).then_some(())
    })
    .await;

    run_setup(format!("{base_url}?sslmode=disable")).await.assert_output(1, &["no encryption"]);
    let unverified_url = trusted_url.replace("verify-full", "require");
    run_setup(unverified_url).await.assert_output(1, &["needs `sslmode=verify-full`"]);
    run_setup(build_verified_url(&other_authority.get_certificate_path()))
        .await
        .assert_output(1, &["certificate"]);
    run_setup(format!("{base_url}?sslmode=verify-full")).await.assert_output(1, &["certificate"]);
    run_setup(trusted_url.replace("127.0.0.1", "localhost"))
        .await
        .assert_output(1, &["certificate", "localhost"]);

    // With no `sslmode`, a remote host's certificate and name are both verified.
    let remote_url = build_remote_url(&base_url);
    let url_with_ca = format!("{remote_url}&sslrootcert={}", authority.get_certificate_path().display());
    run_setup(remote_url.clone()).await.assert_output(1, &["certificate", "sslrootcert=FILE"]);
    run_setup(url_with_ca.clone()).await.assert_success();
    let wrong_hostname_url = url_with_ca.replace("db.invalid", "other.invalid");
    run_setup(wrong_hostname_url.clone()).await.assert_output(1, &["certificate", "other.invalid"]);
    run_setup(format!("{wrong_hostname_url}&sslmode=verify-ca")).await.assert_success();
    run_setup(format!("{remote_url}&sslmode=require")).await.assert_success();

    database.url = trusted_url;
    let stack = Stack::with_database(&log, database).await;
    log.publish_entry(0, &build_sample_entry(1)).await;
    let _creator = stack.start_creator_and_catch_up(&log).await;
    assert_eq!(stack.list_entries().await, [build_sample_entry(1)]);
}
