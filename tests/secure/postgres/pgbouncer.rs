//! Tests of the programs with a real PgBouncer, in each pooling mode.

use std::fs::Permissions;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use annal_publisher::Outbox;
use annal_store::ConnectionProfile;
use rustix::process::Signal;
use tempfile::TempDir;
use url::Url;

use crate::harness::*;

/// A `FROM` clause for the sessions of the test's database.
const SESSIONS_FROM_CLAUSE: &str = "pg_stat_activity WHERE datname = current_database()";

/// A running PgBouncer on a loopback port, which is stopped on drop.
struct PgBouncer {
    port: u16,
    _server: Server,
    _directory: TempDir,
}

impl PgBouncer {
    /// Starts a pooler for the server and the roles of `logins`, with default settings except for `settings`.
    async fn start(logins: &[&Database], settings: &str) -> Self {
        let directory = TempDir::new().unwrap();
        std::fs::set_permissions(&directory, Permissions::from_mode(0o755)).unwrap();
        let urls: Vec<_> = logins.iter().map(|login| Url::parse(&login.url).unwrap()).collect();
        let user_lines = urls.iter().map(|url| format!("\"{}\" \"{}\"\n", url.username(), get_password(url)));
        let auth_file = directory.path().join("userlist.txt");
        std::fs::write(&auth_file, user_lines.collect::<String>()).unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let config = format!(
            "[databases]\n* = host={} port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = {}\n{settings}\n",
            urls[0].host_str().unwrap(),
            urls[0].port().unwrap_or(5432),
            auth_file.display()
        );
        let config_file = directory.path().join("pgbouncer.ini");
        std::fs::write(&config_file, config).unwrap();
        let mut program = Program::new("pgbouncer");
        // PgBouncer refuses to run as root.
        if rustix::process::geteuid().is_root() {
            program = program.args(["--user", "nobody"]);
        }
        let server = program.args([config_file]).start();
        server.wait_for_log_line(&["process up"]).await;
        Self { port, _server: server, _directory: directory }
    }

    /// Returns `database` with a URL that connects through this pooler.
    fn get_pooled_database(&self, database: &Database) -> Database {
        let mut url = Url::parse(&database.url).unwrap();
        let password = get_password(&url).to_owned();
        url.set_password(Some(&password)).unwrap();
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(self.port)).unwrap();
        database.clone_for_server(url.as_str())
    }
}

/// Returns the password in `url`, or a default, because the pooler requires a password for every login.
fn get_password(url: &Url) -> &str {
    url.password().unwrap_or("pooler-password")
}

#[tokio::test]
#[ignore = "needs Kafka, PostgreSQL and PgBouncer; run scripts/test"]
async fn session_mode_runs_setup_the_servers_and_the_commands() {
    let log = TestLog::new(2).await;
    let database = Database::new().await;
    let creator_role = database.create_role("creator").await;
    let querier_role = database.create_role("querier").await;
    let empty_database = Database::without_schema().await;
    let pooler = PgBouncer::start(&[&database, &creator_role, &querier_role], "").await;

    let setup_command =
        build_annal_command(&["setup", "--database-url", &pooler.get_pooled_database(&empty_database).url]);
    setup_command.run().await.assert_success();
    assert_eq!(empty_database.count_entries().await, 0);

    log.publish_entries(&build_sample_entries(0..10)).await;
    let _creator = log
        .build_program("annal-creator")
        .env("ANNAL_DATABASE_URL", &pooler.get_pooled_database(&creator_role).url)
        .start();
    let stack = Stack::with_database(&log, pooler.get_pooled_database(&querier_role)).await;
    stack.wait_until_caught_up(&log).await;
    assert_eq!(stack.list_entries().await, build_sample_entries(0..10));
    build_annal_command(&["compare", &stack.database.url, &database.url])
        .run()
        .await
        .assert_output(0, &["0 differences"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer; run scripts/test"]
async fn session_mode_applies_each_connections_own_settings() {
    let database = Database::new().await;
    let pooler = PgBouncer::start(&[&database], "").await;
    let store = annal_store::Database::from_postgres_url(&pooler.get_pooled_database(&database).url).unwrap();
    let sql = "SELECT concat_ws(' ', current_setting('transaction_read_only'), \
        current_setting('statement_timeout'), current_setting('enable_seqscan'), current_setting('application_name'))";

    // Each connection reuses a server session that an earlier one has released.
    for (profile, expected_settings) in [
        (ConnectionProfile::Read, r"on 10s off it's a \name"),
        (ConnectionProfile::Write, r"off 30s off it's a \name"),
        (ConnectionProfile::Admin, r"off 0 on it's a \name"),
    ] {
        let mut connection = store.connect_and_check_schema(profile, r"it's a \name").await.unwrap();
        assert_eq!(connection.fetch_all(sql).await.unwrap()[0].get::<&str>(0).unwrap(), expected_settings);
    }
}

#[tokio::test]
#[ignore = "needs Kafka, PostgreSQL and PgBouncer; run scripts/test"]
async fn in_session_mode_a_creator_terminates_a_suspended_creators_sessions() {
    // With the second setting, PgBouncer appends the client's address to the names that leases depend on.
    for settings in ["", "application_name_add_host = 1"] {
        let log = TestLog::new(2).await;
        let stack = Stack::new(&log).await;
        let creator_role = stack.database.create_role("creator").await;
        let pooler = PgBouncer::start(&[&creator_role], settings).await;
        let pooled_url = pooler.get_pooled_database(&creator_role).url.clone();
        let start_creator =
            || log.build_program("annal-creator").env("ANNAL_DATABASE_URL", &pooled_url).start();
        log.publish_entry(0, &build_sample_entry(0)).await;
        let suspended_creator = start_creator();
        stack.wait_until_caught_up(&log).await;
        let mut blocking_session = stack.database.open_session().await;
        blocking_session.run_sql("BEGIN; LOCK segment_pages IN SHARE MODE").await;
        log.publish_entries(&build_sample_entries(1..40)).await;
        let blocked_sessions = format!("{SESSIONS_FROM_CLAUSE} AND wait_event_type = 'Lock'");
        stack.database.wait_for_row_count(&blocked_sessions, 2).await;
        let blocked_pids_sql = format!("SELECT string_agg(pid::text, ',') FROM {blocked_sessions}");
        let blocked_pids = stack.database.run_sql(&blocked_pids_sql).await;

        suspended_creator.send_signal(Signal::STOP);
        blocking_session.run_sql("COMMIT").await;
        let _replacement_creator = start_creator();

        stack
            .database
            .wait_for_row_count(&format!("{SESSIONS_FROM_CLAUSE} AND pid IN ({blocked_pids})"), 0)
            .await;
        stack.wait_until_caught_up(&log).await;
        assert_eq!(stack.list_entries().await, build_sample_entries(0..40));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer; run scripts/test"]
async fn session_mode_with_one_free_server_connection_is_accepted() {
    let database = Database::new().await;
    let pooler = PgBouncer::start(&[&database], "default_pool_size = 1").await;
    build_annal_command(&["setup", "--database-url", &pooler.get_pooled_database(&database).url])
        .run()
        .await
        .assert_success();
}

#[tokio::test]
#[ignore = "needs Kafka, PostgreSQL and PgBouncer; run scripts/test"]
async fn transaction_mode_is_refused_with_a_pool_mode_error_and_leaves_the_shared_sessions_unchanged() {
    let log = TestLog::new(1).await;
    let database = Database::new().await;
    for settings in [
        "pool_mode = transaction",
        "pool_mode = transaction\ndefault_pool_size = 1",
        "pool_mode = transaction\nserver_round_robin = 1\nmin_pool_size = 2",
        "pool_mode = statement",
    ] {
        let pooler = PgBouncer::start(&[&database], settings).await;
        let pooled_database = pooler.get_pooled_database(&database);
        for program in [
            log.build_program("annal-querier"),
            log.build_program("annal-creator"),
            build_annal_command(&["setup"]),
        ] {
            let program =
                program.env("ANNAL_DATABASE_URL", &pooled_database.url).env("ANNAL_LISTEN", "127.0.0.1:0");
            program.run().await.assert_output(1, &["transaction mode", "pool_mode = session"]);
        }
        let show_command =
            pooled_database.build_tool_command("psql").args(["-XAtc", "SHOW default_transaction_read_only"]);
        assert_eq!(show_command.run().await.assert_success().trim(), "off");
    }
}

#[tokio::test]
#[ignore = "needs Kafka, PostgreSQL and PgBouncer; run scripts/test"]
async fn the_relay_works_in_session_mode_and_in_transaction_mode() {
    let log = TestLog::new(1).await;
    let database = Database::without_schema().await;
    database.run_sql(Outbox::SCHEMA).await;
    for settings in ["", "pool_mode = transaction\ndefault_pool_size = 1"] {
        let pooler = PgBouncer::start(&[&database], settings).await;
        // The second run reuses the server session of the first, and would collide with its prepared statements.
        for _ in 0..2 {
            database
                .run_sql(r#"INSERT INTO annal_outbox (entry) VALUES ('{"account": "a", "type": "t"}')"#)
                .await;
            let relay_command = log.build_annal_command(&[
                "relay",
                "--once",
                "--database-url",
                &pooler.get_pooled_database(&database).url,
            ]);
            assert_eq!(relay_command.run().await.parse_json_lines()[0]["published"], 1);
            assert_eq!(database.count_rows("annal_outbox").await, 0);
        }
    }
}
