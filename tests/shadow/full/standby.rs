//! A snapshot from a standby, restored by an owner that is not a superuser.

use tempfile::NamedTempFile;

use crate::harness::*;
use crate::shadow::build_snapshot_command;

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test --full"]
async fn snapshot_from_a_standby_is_restored_by_a_non_superuser_owner() {
    let (log, primary_server) = tokio::join!(TestLog::new(1), Service::start_postgres());
    let source_stack =
        Stack::with_database(&log, Database::create_on_server(&primary_server.address).await).await;
    log.publish_entries(&build_sample_entries(0..3)).await;
    log.redact_entry(1).await;
    source_stack.start_creator_and_catch_up(&log).await.stop().await;
    let standby_server = primary_server.start_standby().await;
    let snapshot_file = NamedTempFile::new().unwrap();
    let standby_database = source_stack.database.clone_for_server(&standby_server.address);
    build_snapshot_command(&standby_database, snapshot_file.path())
        .run()
        .await
        .assert_output(0, &["4 entries"]);
    crate::shadow::build_restore_command(&standby_database, snapshot_file.path())
        .run()
        .await
        .assert_output(1, &["set ANNAL_DATABASE_URL to the primary"]);

    source_stack.database.run_sql("CREATE ROLE ordinary LOGIN").await;
    source_stack.database.run_sql("CREATE DATABASE copy OWNER ordinary").await;
    let mut url = url::Url::parse(&primary_server.address).unwrap();
    url.set_username("ordinary").unwrap();
    url.set_path("copy");
    for command in [
        build_annal_command(&["setup"]),
        build_annal_command(&["restore"]).args([snapshot_file.path()]),
        log.build_annal_command(&["verify"]),
    ] {
        command.env("ANNAL_DATABASE_URL", url.as_str()).run().await.assert_success();
    }
    build_annal_command(&["compare", &source_stack.database.url, url.as_str()])
        .run()
        .await
        .assert_output(0, &["Checked 4 ", " 0 differences"]);
}
