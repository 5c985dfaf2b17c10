//! Runs the manual's restore commands between two stacks that each have their own roles.

use tempfile::TempDir;
use url::Url;

use crate::harness::*;

fn get_role_name(database: &Database) -> String {
    Url::parse(&database.url).unwrap().username().to_owned()
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn the_manuals_commands_restore_another_stacks_dump_under_running_servers() {
    let manual = include_str!("../../../docs/operations.md");
    let command_block = manual.split("```").find(|block| block.starts_with("sh\npg_dump")).unwrap();
    let (dump_command, restore_commands) = command_block["sh\n".len()..].split_once('\n').unwrap();
    let log = TestLog::new(1).await;
    // The source's dump contains no grant to any of the target's roles.
    let source_stack = Stack::new(&log).await;
    let source_creator_role = source_stack.database.create_role("creator").await;
    let target_database = Database::new().await;
    let creator_role = target_database.create_role("creator").await;
    let querier_role = target_database.create_role("querier").await;
    let restore_commands = restore_commands
        .replace("annal_creator", &get_role_name(&creator_role))
        .replace("annal_querier", &get_role_name(&querier_role));
    let directory = TempDir::new().unwrap();
    let program_directory = get_executable_directory();
    let search_path = format!("{}:{}", program_directory.display(), std::env::var("PATH").unwrap());
    let run_shell = async |commands: &str, database: &Database| {
        let shell = Program::new("sh").args(["-ec", commands]).current_dir(&directory);
        shell.env("PATH", &search_path).env("ANNAL_DATABASE_URL", &database.url).run().await.assert_success();
    };

    log.publish_entries(&build_sample_entries(0..4)).await;
    let _source_creator = source_stack.start_creator_and_catch_up(&log).await;
    run_shell(dump_command, &source_stack.database).await;
    let _creator = super::start_creator(&log, &creator_role);
    let stack = Stack::with_database(&log, querier_role).await;
    log.publish_entries(&build_sample_entries(4..8)).await;
    stack.wait_until_caught_up(&log).await;

    run_shell(&restore_commands, &target_database).await;

    log.publish_entries(&build_sample_entries(8..12)).await;
    stack.wait_until_caught_up(&log).await;
    assert_eq!(stack.list_entries().await, build_sample_entries(0..12));
    stack.database.assert_denied("DELETE FROM leases").await;
    let source_role_name = get_role_name(&source_creator_role);
    assert_eq!(
        target_database
            .run_sql(&format!("SELECT has_table_privilege('{source_role_name}', 'segments', 'SELECT')"))
            .await,
        "f"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run scripts/test"]
async fn a_role_without_grants_gets_an_error_that_names_annal_setup() {
    let database = Database::new().await;
    let role = database.create_role("querier").await;
    database
        .run_sql(&format!("REVOKE ALL ON ALL TABLES IN SCHEMA public FROM {}", get_role_name(&role)))
        .await;
    let status_output = build_annal_command(&["status", "--database-url", &role.url]).run().await;
    assert!(status_output.stderr.contains("annal setup --creator-role"), "{status_output:?}");
}
