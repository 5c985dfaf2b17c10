//! `ANNAL_DATABASE_PASSWORD_FILE`, against a PostgreSQL that checks passwords.

use annal_publisher::Outbox;
use tempfile::TempDir;

use crate::harness::*;

const PASSWORD_FILE_VARIABLE: &str = "ANNAL_DATABASE_PASSWORD_FILE";
/// Like an RDS token, this password has characters that a URL must escape. It includes the
/// trailing space.
const FIRST_PASSWORD: &str = "db:5432/?Action=connect&X-Amz-Credential=a%2Fb ";
const SECOND_PASSWORD: &str = "second-password";

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn every_program_reads_the_password_file_for_each_new_connection() {
    let (log, postgres_server) = tokio::join!(TestLog::new(1), Service::start_postgres());
    let database = Database::create_on_server(&postgres_server.address).await;
    let hba_rules = "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n";
    std::fs::write(postgres_server.get_path("data/pg_hba.conf"), hba_rules).unwrap();
    database.run_sql(&format!("CREATE ROLE rotated SUPERUSER LOGIN PASSWORD '{FIRST_PASSWORD}'")).await;
    database.run_sql("SELECT pg_reload_conf()").await;
    database.run_sql(Outbox::SCHEMA).await;
    let url = database.url.replace("postgres@", "rotated@");
    let directory = TempDir::new().unwrap();
    let password_file = directory.path().join("password");
    let configure_database = |program: Program| {
        program.env("ANNAL_DATABASE_URL", &url).env(PASSWORD_FILE_VARIABLE, &password_file)
    };
    let run_setup = async || configure_database(build_annal_command(&["setup"])).run().await;

    run_setup().await.assert_output(1, &[PASSWORD_FILE_VARIABLE, password_file.to_str().unwrap()]);
    std::fs::write(&password_file, "\n").unwrap();
    run_setup().await.assert_output(1, &[PASSWORD_FILE_VARIABLE, "empty"]);
    std::fs::write(&password_file, SECOND_PASSWORD).unwrap();
    wait_until("PostgreSQL to require a password", async || {
        (run_setup().await.exit_code == Some(1)).then_some(())
    })
    .await;
    run_setup().await.assert_output(1, &["password authentication failed"]);
    std::fs::write(&password_file, format!("{FIRST_PASSWORD}\r\n")).unwrap();
    configure_database(build_annal_command(&["setup"]))
        .env("PGPASSWORD", "ignored")
        .run()
        .await
        .assert_success();

    let servers = [
        log.build_program("annal-querier"),
        log.build_program("annal-creator"),
        log.build_annal_command(&["relay"]),
    ];
    let servers = servers.map(|program| configure_database(program).start());
    let api_client = log.create_admin_client(&servers[0]).await;
    let relay_and_read_entry = async |entry_number: u32| {
        database
            .run_sql(&format!(
                "INSERT INTO annal_outbox (entry) VALUES ('{}')",
                build_sample_entry(entry_number)
            ))
            .await;
        let path = format!("{ENTRIES_PATH}/{}", build_sample_id(entry_number));
        wait_until(&path, async || (api_client.get(&path).await.status == 200).then_some(())).await;
    };
    relay_and_read_entry(1).await;

    database.run_sql(&format!("ALTER ROLE rotated PASSWORD '{SECOND_PASSWORD}'")).await;
    database
        .run_sql("SELECT pg_terminate_backend(pid)::text FROM pg_stat_activity WHERE usename = 'rotated'")
        .await;
    wait_until("a refused read", async || (api_client.get(ENTRIES_PATH).await.status == 503).then_some(()))
        .await;
    for server in &servers[1..] {
        server.wait_for_log_line(&["password authentication failed"]).await;
    }
    let second_url = url.replace("rotated@", &format!("rotated:{SECOND_PASSWORD}@"));
    configure_database(build_annal_command(&["setup", "--database-url", &second_url]))
        .run()
        .await
        .assert_success();
    std::fs::write(&password_file, SECOND_PASSWORD).unwrap();
    relay_and_read_entry(2).await;

    configure_database(build_annal_command(&["compare", &url, &url])).run().await.assert_success();
    let compare_command = build_annal_command(&["compare", &database.url, &url, "--second-password-file"])
        .args([&password_file]);
    compare_command.run().await.assert_success();
    configure_database(build_annal_command(&["snapshot"]))
        .args([directory.path().join("snapshot")])
        .run()
        .await
        .assert_success();
    for server in &servers {
        assert!(!server.read_log().contains("X-Amz") && !server.read_log().contains(SECOND_PASSWORD));
    }
}
