//! An invalid setting stops a server at start-up, with an error that names it and contains no password.

use std::net::TcpListener;

use tempfile::TempDir;
use url::Url;

use crate::harness::*;

const PASSWORD: &str = "hunter2-0451";
const CREATOR: &str = "annal-creator";
const QUERIER: &str = "annal-querier";
const GATEWAY: &str = "annal-gateway";

/// Runs `program`, and asserts its exit code, its output, and that the output omits `PASSWORD`.
async fn assert_exits_without_password(
    program: Program,
    expected_exit_code: i32,
    expected_substrings: &[&str],
) {
    let program_output = program.run().await;
    assert!(!format!("{program_output:?}").contains(PASSWORD), "{program_output:?}");
    program_output.assert_output(expected_exit_code, expected_substrings);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn an_invalid_setting_stops_each_server_with_its_name_and_no_password() {
    let log = TestLog::new(1).await;
    let (stack, empty_database) = tokio::join!(Stack::new(&log), Database::without_schema());
    let directory = TempDir::new().unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let bound_address = &listener.local_addr().unwrap().to_string();
    let write_file = |name: &str, content: &str| {
        let path = directory.path().join(name);
        std::fs::write(&path, content).unwrap();
        path.display().to_string()
    };
    let missing_path = &directory.path().join("absent").display().to_string();
    let mut unknown_user_url = Url::parse(&stack.database.url).unwrap();
    unknown_user_url.set_username("annal_test_unknown_user").unwrap();
    unknown_user_url.set_password(Some(PASSWORD)).unwrap();
    let build_server_command = |name| stack.build_program(&log, name).env("ANNAL_LISTEN", "127.0.0.1:0");

    // Each case lists the programs, an environment variable, and an invalid value for that variable.
    let cases: [(&[&str], &str, &str); _] = [
        (&[CREATOR, QUERIER], "ANNAL_DATABASE_URL", ""),
        (&[CREATOR, QUERIER], "ANNAL_DATABASE_URL", &format!("mysql://annal:{PASSWORD}@127.0.0.1/annal")),
        (
            &[CREATOR, QUERIER],
            "ANNAL_DATABASE_URL",
            &format!("postgres://annal:{PASSWORD}@127.0.0.1:port/annal"),
        ),
        (&[CREATOR, QUERIER], "ANNAL_DATABASE_URL", unknown_user_url.as_str()),
        (
            &[CREATOR, QUERIER],
            "ANNAL_DATABASE_URL",
            &format!("{}?sslpassword={PASSWORD}", stack.database.url),
        ),
        (&[CREATOR, GATEWAY], "ANNAL_KAFKA_BROKERS", &format!("annal:{PASSWORD}@{}", log.brokers)),
        (&[QUERIER, GATEWAY], "ANNAL_PUBLIC_KEY", &format!("-----BEGIN PRIVATE KEY----- {PASSWORD}")),
        (&[QUERIER, GATEWAY], "ANNAL_TLS_CERT", missing_path),
        (&[CREATOR, QUERIER, GATEWAY], "ANNAL_LOG", "warning"),
        (&[CREATOR, GATEWAY], "ANNAL_KAFKA_BROKERS", ""),
        (&[CREATOR, GATEWAY], "ANNAL_KAFKA_BROKERS", "127.0.0.1"),
        (&[CREATOR, GATEWAY], "ANNAL_KAFKA_CONFIG", missing_path),
        (&[CREATOR, GATEWAY], "ANNAL_KAFKA_CONFIG", &write_file("typo", &format!("sasl.pasword={PASSWORD}"))),
        (
            &[CREATOR, GATEWAY],
            "ANNAL_KAFKA_CONFIG",
            &write_file("no-equals", &format!("sasl.password {PASSWORD}")),
        ),
        (&[CREATOR, GATEWAY], "ANNAL_KAFKA_CONFIG", &write_file("unsafe", "auto.offset.reset=earliest")),
        (&[CREATOR, GATEWAY], "ANNAL_TOPIC", "no spaces"),
        (&[CREATOR, GATEWAY], "ANNAL_TOPIC", &format!("{}_absent", log.topic)),
        (&[QUERIER, GATEWAY], "ANNAL_PUBLIC_KEY", ""),
        (&[QUERIER, GATEWAY], "ANNAL_PUBLIC_KEY", missing_path),
        (&[QUERIER, GATEWAY], "ANNAL_PUBLIC_KEY", &write_file("no-key", PASSWORD)),
        (&[QUERIER, GATEWAY], "ANNAL_DENIED_TOKENS", missing_path),
        (&[QUERIER, GATEWAY], "ANNAL_LISTEN", bound_address),
        (&[CREATOR, QUERIER, GATEWAY], "ANNAL_ADMIN_LISTEN", bound_address),
        (&[CREATOR, QUERIER, GATEWAY], "ANNAL_LOG", "annal=loud"),
    ];
    for (programs, setting, value) in cases {
        for program in programs {
            assert_exits_without_password(build_server_command(program).env(setting, value), 1, &[setting])
                .await;
        }
    }
    for (program, setting) in
        [(CREATOR, "ANNAL_WRITERS"), (QUERIER, "ANNAL_CONNECTIONS"), (QUERIER, "ANNAL_LAG_THRESHOLD")]
    {
        assert_exits_without_password(build_server_command(program).env(setting, "0"), 2, &[setting]).await;
    }
    assert_exits_without_password(
        build_server_command(QUERIER).env("ANNAL_CLIENTS", "100000"),
        2,
        &["ANNAL_CLIENTS", "1 to 65535"],
    )
    .await;
    for program in [CREATOR, QUERIER] {
        assert_exits_without_password(
            build_server_command(program).env("ANNAL_DATABASE_URL", &empty_database.url),
            1,
            &["run `annal setup`"],
        )
        .await;
        let help_command = build_server_command(program)
            .env("ANNAL_DATABASE_URL", unknown_user_url.as_str())
            .args(["--help"]);
        assert_exits_without_password(help_command, 0, &["ANNAL_DATABASE_URL"]).await;
    }
}
